//! What a list of `[[files]]` puts where.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Inputs;
use super::description::{self, Content, Input, Source};
use crate::support::error::{Annotate, at_line, fail, failure};
use crate::support::{parallel, text};
use crate::system::accounts::Accounts;
use crate::tree::{Entry, File, Kind, Listing, Tree, path, pattern};

/// Each entry of the list, with what it expands to.
pub struct Placed<'a>(Vec<(&'a description::File, Listing)>);

impl<'a> Placed<'a> {
    /// Every path that is written, with its entry of the list. Of two for one path the later counts.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Entry, &'a description::File)> {
        let all = self.0.iter().flat_map(|(file, entries)| entries.iter().map(|(path, entry)| (&**path, entry, *file)));
        all.filter(|(path, _, file)| !file.without.iter().any(|removed| pattern::covers(removed, path)))
    }

    /// Gives each file its entry's owner, from the accounts of `tree`.
    pub fn set_owners(&mut self, tree: &Tree) -> Result<()> {
        for (file, entries) in &mut self.0 {
            let Some(owner) = &file.owner else { continue };
            let ids = owner_ids(&Accounts::read(tree)?, owner).map_err(|error| at_line(&file.line, error))?;
            entries.iter_mut().for_each(|(_, entry)| (entry.uid, entry.gid) = ids);
        }
        Ok(())
    }
    /// Only the regular files of at least this size, unless the way to one leads through a link of the list.
    pub fn at_least(&self, size: u64) -> Self {
        let entries = self.0.iter().flat_map(|(_, entries)| entries);
        let links: BTreeSet<&str> =
            entries.filter(|(_, entry)| matches!(entry.kind, Kind::Symlink(_))).map(|(path, _)| &**path).collect();
        let is_large = |(path, entry): &&(String, Entry)| {
            entry.as_file().is_some_and(|file| file.blob.size >= size)
                && !path::ancestors(path).any(|above| links.contains(above))
        };
        Self(self.0.iter().map(|(file, entries)| (*file, entries.iter().filter(is_large).cloned().collect())).collect())
    }

    /// Whether a path of a child recipe's `remove.paths` is in one of the directories, and is therefore left out.
    pub fn has_left_out(&self, removed: &String) -> bool {
        self.0.iter().any(|(file, entries)| {
            file.without.contains(removed) && entries.iter().any(|(path, _)| pattern::covers(removed, path))
        })
    }

    pub fn put_in(&self, tree: &mut Tree) -> Result<()> {
        let mut writers = BTreeMap::new();
        for (path, entry, file) in self.iter() {
            let mut put = || {
                if entry.is_directory() {
                    return put_directory(tree, path, entry, file);
                }
                // By the real path, since `/bin/x` and `/usr/bin/x` are one file.
                let real = tree.locate(path).unwrap_or_else(|| path.to_owned());
                if let Some(first) = writers.insert((file.generation, real.clone()), &file.path) {
                    fail!("the entries for {first} and {} both write {real}", file.path, hint = "remove one");
                }
                if tree.entry(path).is_some_and(Entry::is_directory) {
                    let inside = text::list(tree.children(path).take(3).map(|(path, _)| path));
                    fail!(
                        "{path} is a directory in the image ({inside})",
                        hint = "name a file in it, or list it in `remove.paths`"
                    );
                }
                tree.insert(path, entry.clone()).hint(format!("change the entry for {}", file.path))
            };
            put().map_err(|error| at_line(&file.line, error))?;
        }
        Ok(())
    }
}

/// A directory that exists keeps its mode and owner, unless its entry is about that very directory and names them.
fn put_directory(tree: &mut Tree, path: &str, entry: &Entry, file: &description::File) -> Result<()> {
    tree.insert(path, entry.clone()).hint(format!("change the entry for {}", file.path))?;
    if let Some(directory) = tree.resolve(path).filter(|_| path == file.path).and_then(|real| tree.entry_mut(&real)) {
        directory.mode = file.mode.filter(|_| matches!(file.content, Content::Directory)).unwrap_or(directory.mode);
        if file.owner.is_some() {
            (directory.uid, directory.gid) = (entry.uid, entry.gid);
        }
    }
    Ok(())
}

/// A user alone means that user's own group too.
fn owner_ids(accounts: &Accounts, owner: &str) -> Result<(u32, u32)> {
    let (user, group) = owner.split_once(':').map_or((owner, None), |(user, group)| (user, Some(group)));
    let [users, groups] = accounts.names();
    let unknown = |kind: &str, name: &str, known: &[&str]| {
        let advice = text::did_you_mean(name, known, "add it with [[users]], or write its number");
        failure!("the owner is unknown: the image has no {kind} `{name}`", hint = "{advice}")
    };
    let uid = accounts.uid(user).ok_or_else(|| unknown("user", user, &users))?;
    let gid = match group {
        Some(group) => accounts.gid(group).ok_or_else(|| unknown("group", group, &groups))?,
        None => accounts.user_name(uid).and_then(|name| accounts.primary_gid(name)).unwrap_or(uid),
    };
    Ok((uid, gid))
}

impl Inputs<'_> {
    pub fn placed<'a>(&self, files: &'a [description::File]) -> Result<Placed<'a>> {
        Ok(Placed(files.iter().zip(parallel::map(files, |file| self.entries(file))?).collect()))
    }

    fn entries(&self, file: &description::File) -> Result<Listing> {
        let store = &self.fetcher.store;
        let with_mode = |content: File| {
            let runs = || anyhow::Ok(content.elf_machine.is_some() || store.head(&content.blob)?.starts_with(b"#!"));
            let mode = file.mode.map_or_else(|| runs().map(|runs| if runs { 0o755 } else { 0o644 }), Ok)?;
            anyhow::Ok(Entry::file(content, mode))
        };
        let alone = |entry: Entry| Ok(vec![(file.path.clone(), entry)]);
        let Source { input, member } = match &file.content {
            Content::Text(text) => return alone(with_mode(File::from_stream(store, text.as_bytes())?)?),
            Content::Directory => return alone(Entry::directory(file.mode.unwrap_or(0o755))),
            Content::Link(target) => return alone(Entry::symlink(target)),
            Content::Source(Source { input: input @ (Input::Url { .. } | Input::File { .. }), member: None }) => {
                return alone(with_mode(File::from_blob(store, self.blob(input)?)?)?);
            }
            Content::Source(source) => source,
        };
        let tree = self.tree(input, "", &[])?;
        let member = member.as_deref().unwrap_or("/");
        let copy = |entry: &Entry| match (&entry.kind, input) {
            // The host's modes are never read.
            (Kind::File(content), Input::Directory { .. }) => with_mode(*content),
            (Kind::File(content), _) => {
                let content = File { hard_linked: false, ..*content };
                Ok(Entry { xattrs: portable(&entry.xattrs), ..Entry::file(content, file.mode.unwrap_or(entry.mode)) })
            }
            _ => Ok(Entry {
                uid: 0,
                gid: 0,
                mtime: crate::tree::CONSTANT_TIME,
                xattrs: portable(&entry.xattrs),
                ..entry.clone()
            }),
        };
        match (tree.follow(member), tree.resolve(member)) {
            (Some(entry), _) if !entry.is_directory() => alone(copy(entry)?),
            (found, Some(root)) if found.is_some() || root == "/" => {
                let below = tree.below(&root).map(|(path, entry)| {
                    Ok((path::join(&file.path, path.strip_prefix(&root).unwrap_or(path)), copy(entry)?))
                });
                alone(Entry::directory(0o755))?.into_iter().map(Ok).chain(below).collect()
            }
            _ if tree.entry(member).is_some() => {
                fail!(
                    "the member `{}` of {} is a link that leads nowhere",
                    path::relative(member),
                    input.name(),
                    hint = "name the file itself"
                )
            }
            _ => {
                let same_name = self.find(&tree, None, path::name(member));
                let advice = same_name.or_else(|| text::closest(member, tree.iter().map(|(path, _)| path.to_owned())));
                let advice = advice.map_or("check the `member`".to_owned(), |meant| {
                    format!("did you mean `{}`?", path::relative(&meant))
                });
                fail!(
                    "{} has no member `{}`, which {} should come from",
                    input.name(),
                    path::relative(member),
                    file.path,
                    hint = "{advice}"
                )
            }
        }
    }
}

/// The attributes that every engine can set. One of macOS's own, such as `com.apple.provenance`, fails a pull.
fn portable(xattrs: &BTreeMap<String, Vec<u8>>) -> BTreeMap<String, Vec<u8>> {
    let mut xattrs = xattrs.clone();
    xattrs.retain(|name, _| {
        name == "security.capability" || (name.starts_with("user.") && !name.starts_with("user.overlay."))
    });
    xattrs
}
