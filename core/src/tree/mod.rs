//! An in-memory file tree whose contents stay in the store. Nothing is ever unpacked onto the host.

pub mod archive;
mod changes;
pub mod decompress;
mod entry;
pub mod path;
pub mod pattern;
pub mod tar_writer;
pub mod zip;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};

pub use self::entry::{CONSTANT_TIME, Entry, File, Kind};
use crate::store::Store;
use crate::support::{files, lossless};

/// As many symbolic links as Linux follows in one lookup.
const MOST_LINKS: usize = 40;

/// Entries in the order of an archive.
pub type Listing = Vec<(String, Entry)>;

/// Every method follows symbolic links in a path's directories as the kernel would, with the tree as the root.
#[derive(Clone)]
pub struct Tree {
    store: Store,
    // Shared, so that the snapshot taken for each layer is cheap.
    entries: BTreeMap<Arc<str>, Arc<Entry>>,
}

impl Tree {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), entries: BTreeMap::new() }
    }

    pub fn from_listing(store: &Store, listing: &Listing) -> Result<Self> {
        let mut tree = Self::new(store);
        for (path, entry) in listing {
            tree.insert(path, entry.clone())?;
        }
        Ok(tree)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Every entry, sorted by path.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries.iter().map(|(path, entry)| (&**path, &**entry))
    }

    /// Everything at any depth in a directory, by its real path.
    pub fn below(&self, directory: &str) -> impl Iterator<Item = (&str, &Entry)> + use<'_> {
        self.resolve(directory).into_iter().flat_map(|real| self.below_real(&real))
    }

    /// What is directly in a directory, by its real path.
    pub fn children(&self, directory: &str) -> impl Iterator<Item = (&str, &Entry)> + use<'_> {
        let real = self.resolve(directory);
        self.below(directory).filter(move |(path, _)| Some(path::parent(path)) == real.as_deref())
    }

    /// The files that a path with at most one `*`, in its last part, stands for.
    pub fn glob(&self, pattern: &str) -> Vec<&str> {
        let wanted = path::name(pattern);
        let matches = |name: &str| match wanted.split_once('*') {
            Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => name == wanted,
        };
        let paths = self.children(path::parent(pattern)).map(|(path, _)| path);
        paths.filter(|path| matches(path::name(path)) && self.file(path).is_some()).collect()
    }

    fn below_real(&self, directory: &str) -> impl Iterator<Item = (&str, &Entry)> + use<'_> {
        let prefix: Arc<str> = path::join(directory, "").into();
        let from_prefix = self.entries.range(Arc::clone(&prefix)..).map(|(path, entry)| (&**path, &**entry));
        from_prefix.take_while(move |(path, _)| path.starts_with(&*prefix))
    }

    /// The real path, with every link followed; it need not exist. `None` for a loop of links.
    pub fn resolve(&self, path: &str) -> Option<String> {
        // Entries are kept under their real paths, so most lookups need no walk.
        if self.entries.get(path).is_some_and(|entry| !matches!(entry.kind, Kind::Symlink(_))) {
            return Some(path.to_owned());
        }
        let mut pending: Vec<&str> = path::components(path).rev().collect();
        let mut real = String::new();
        let mut links = 0;
        while let Some(part) = pending.pop() {
            if part == ".." {
                real.truncate(real.rfind('/').unwrap_or(0));
                continue;
            }
            let directory_length = real.len();
            real.extend(["/", part]);
            if let Some(Kind::Symlink(target)) = self.entries.get(real.as_str()).map(|entry| &entry.kind) {
                links += 1;
                if links > MOST_LINKS {
                    return None;
                }
                real.truncate(if target.starts_with('/') { 0 } else { directory_length });
                pending.extend(path::components(target).rev());
            }
        }
        Some(if real.is_empty() { "/".to_owned() } else { real })
    }

    /// Where the entry of this name is or would be: like [`Self::resolve`], but a last link is not followed.
    pub fn locate(&self, path: &str) -> Option<String> {
        let path = path.trim_end_matches('/');
        match path::name(path) {
            "" | "." | ".." => self.resolve(path),
            name => Some(path::join(&self.resolve(path::parent(path))?, name)),
        }
    }

    /// The entry itself, even if it is a link.
    pub fn entry(&self, path: &str) -> Option<&Entry> {
        self.entries.get(self.locate(path)?.as_str()).map(Arc::as_ref)
    }

    pub fn entry_mut(&mut self, path: &str) -> Option<&mut Entry> {
        let real = self.locate(path)?;
        self.entries.get_mut(real.as_str()).map(Arc::make_mut)
    }

    /// The entry that a program would open.
    pub fn follow(&self, path: &str) -> Option<&Entry> {
        self.entries.get(self.resolve(path)?.as_str()).map(Arc::as_ref)
    }

    pub fn exists(&self, path: &str) -> bool {
        self.follow(path).is_some()
    }

    pub fn file(&self, path: &str) -> Option<&File> {
        self.follow(path)?.as_file()
    }

    /// The content of a small file, or `None` if no file is there.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.file(path)
            .map(|file| self.store.read(&file.blob).with_context(|| format!("cannot read {path}")))
            .transpose()
    }

    /// [`Self::write_text`] restores the bytes of a file that is not UTF-8.
    pub fn read_text(&self, path: &str) -> Result<Option<String>> {
        Ok(self.read(path)?.map(|bytes| lossless::decode(&bytes)))
    }

    /// Adds an entry and its missing parents, replacing what is there. As with dpkg, a directory never replaces a
    /// directory or a link to one, so `/lib -> usr/lib` survives an archive that holds `lib/`.
    pub fn insert(&mut self, path: &str, entry: Entry) -> Result<()> {
        if entry.is_directory() && self.follow(path).is_some_and(Entry::is_directory) {
            return Ok(());
        }
        self.replace(path, entry)
    }

    /// Like [`Self::insert`], but a directory replaces a link, and sets the mode and owner of a directory.
    pub fn replace(&mut self, path: &str, entry: Entry) -> Result<()> {
        let real =
            self.locate(path).ok_or_else(|| anyhow!("cannot create {path}: a loop of symbolic links leads to it"))?;
        let real = path::normalize(&real)?;
        if real == "/" {
            return if entry.is_directory() { Ok(()) } else { Err(anyhow!("cannot replace the root directory")) };
        }
        let nearest = path::ancestors(&real).find_map(|above| self.entries.get_key_value(above));
        if let Some((above, _)) = nearest.filter(|(_, existing)| !existing.is_directory()) {
            bail!("cannot create {path}: {above} is not a directory");
        }
        for directory in path::ancestors(&real) {
            if self.entries.contains_key(directory) {
                break;
            }
            self.entries.insert(directory.into(), Arc::new(Entry::directory(0o755)));
        }
        if !entry.is_directory() && self.entries.get(real.as_str()).is_some_and(|old| old.is_directory()) {
            self.remove(&real);
        }
        self.entries.insert(real.into(), Arc::new(entry));
        Ok(())
    }

    pub fn write(&mut self, path: &str, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
        let content = files::readable(content.as_ref()).with_context(|| format!("cannot write {path}"))?;
        let file = File::from_stream(&self.store, content)?;
        self.insert(path, Entry::file(file, mode))
    }

    /// Writes text that may come from [`Self::read_text`], with mode 0644.
    pub fn write_text(&mut self, path: &str, text: &str) -> Result<()> {
        self.write(path, lossless::encode(text), 0o644)
    }

    /// Empty if there is no such file.
    pub fn read_lines(&self, path: &str) -> Result<Vec<String>> {
        Ok(self.read_text(path)?.unwrap_or_default().lines().map(str::to_owned).collect())
    }

    pub fn write_lines(&mut self, path: &str, lines: &[String]) -> Result<()> {
        self.write_text(path, &lines.iter().flat_map(|line| [line, "\n"]).collect::<String>())
    }

    pub fn symlink(&mut self, path: &str, target: &str) -> Result<()> {
        self.insert(path, Entry::symlink(target))
    }

    pub fn make_directory(&mut self, path: &str) -> Result<()> {
        self.insert(path, Entry::directory(0o755))
    }

    /// Removes an entry and all below it, and says whether there was one.
    pub fn remove(&mut self, path: &str) -> bool {
        let Some(real) = self.locate(path) else { return false };
        self.clear_real(&real);
        self.entries.remove(real.as_str()).is_some()
    }

    fn clear_real(&mut self, directory: &str) {
        let removed: Vec<String> = self.below_real(directory).map(|(path, _)| path.to_owned()).collect();
        for path in removed {
            self.entries.remove(path.as_str());
        }
    }
}

#[cfg(test)]
mod tests;
