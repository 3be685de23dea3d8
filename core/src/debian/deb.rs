//! Reads a .deb: an `ar` archive that holds a tar of control files and a tar of the payload.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Read};

use anyhow::{Context, Result, bail};
use md5::Md5;
use serde::{Deserialize, Serialize};

use super::archive::{self, Package};
use super::control::Paragraph;
use super::data::{self, data};
use super::script::{self, Analysis};
use crate::store::{Fetcher, Memo, Store};
use crate::support::digest::Blob;
use crate::support::error::fail;
use crate::support::lossless;
use crate::tree::decompress::decompress;
use crate::tree::{self, Entry, Listing, Tree, path};

/// How every .deb file starts.
pub const START: &[u8] = b"!<arch>\ndebian-binary";

#[derive(Clone)]
pub struct Deb {
    /// The payload, without the documentation that images leave out.
    pub files: Tree,
    pub(super) blob: Blob,
    /// `None` for a .deb that was found in an image.
    pub(super) package: Option<Package>,
    pub control: Paragraph,
    /// The other members of the control archive, by name.
    pub(super) info: Listing,
    /// What dpkg records as the package's files, documentation included.
    pub(super) list: Blob,
    /// The lines of dpkg's `Conffiles` field.
    pub(super) conffiles: Vec<String>,
    pub scripts: Analysis,
    /// The paths that its preinst diverts, and where to.
    pub(super) moved_aside: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    payload: Listing,
    control: Paragraph,
    info: Listing,
    list: Blob,
    conffiles: Vec<String>,
    scripts: Analysis,
    moved_aside: Vec<(String, String)>,
}

pub fn open(fetcher: &Fetcher, package: &Package) -> Result<Deb> {
    let blob = archive::download(fetcher, package)?;
    let title = format!("{} {}", package.name, package.version);
    let deb = Deb::read(&fetcher.store, &blob).with_context(|| format!("cannot read the package {title}"))?;
    if deb.name() != package.name {
        fail!("the file pinned as {title} holds the package `{}`", deb.name(), hint = "run `nodesmith lock --update`");
    }
    if let Analysis::Changed { fingerprint, .. } = &deb.scripts {
        fetcher.progress.warn(&format!(
            "the maintainer scripts of {title} ({fingerprint}) are not the ones that nodesmith's model of them was \
             checked against; a default package gets the model anyway, so try the image with `nodesmith test`"
        ));
    }
    Ok(Deb { package: Some(package.clone()), ..deb })
}

impl Deb {
    pub fn read(store: &Store, blob: &Blob) -> Result<Self> {
        let is_stored = |contents: &Contents| {
            store.has(&contents.list)
                && [&contents.payload, &contents.info].iter().all(|it| tree::archive::is_stored(store, it))
        };
        let read = || store.read_with(blob, |stream| read_contents(store, stream));
        let Contents { payload, control, info, list, conffiles, scripts, moved_aside } =
            store.memo(Memo::Deb, &(blob, data::digest()), is_stored, read)?;
        let files = Tree::from_listing(store, &payload)?;
        Ok(Self { files, blob: *blob, package: None, control, info, list, conffiles, scripts, moved_aside })
    }

    pub fn name(&self) -> &str {
        self.control.name()
    }

    /// The pin of a package that comes from a file and not from a repository. `location` is its URL or its name.
    pub fn as_file(&self, location: &str) -> Package {
        let (control, Blob { digest, size }) = (&self.control, self.blob);
        Package {
            name: control.name().to_owned(),
            version: control.version().to_owned(),
            architecture: control.get("Architecture").to_owned(),
            source: control.source(),
            repository: archive::NO_REPOSITORY.to_owned(),
            path: location.to_owned(),
            checksum: digest,
            size,
            snapshot: None,
        }
    }

    /// A member of the control archive, which is empty if there is none.
    pub(super) fn member(&self, name: &str) -> Result<String> {
        let file = self.info.iter().find(|(known, _)| known == name).and_then(|(_, entry)| entry.as_file());
        Ok(lossless::decode(&file.map(|file| self.files.store().read(&file.blob)).transpose()?.unwrap_or_default()))
    }

    pub(super) fn is_conffile(&self, path: &str) -> bool {
        self.conffiles.iter().any(|line| line.strip_prefix(path).is_some_and(|rest| rest.starts_with(' ')))
    }
}

fn read_contents(store: &Store, mut stream: impl Read) -> Result<Contents> {
    let mut magic = [0; 8];
    if stream.read_exact(&mut magic).is_err() || magic != *b"!<arch>\n" {
        bail!("it is not a .deb file");
    }
    let mut info = Listing::new();
    // A .deb has three members, and may have a few that are to be ignored, such as a signature.
    for _ in 0..16 {
        let (name, size) = member_header(&mut stream).context("it is cut short, or has no data.tar")?;
        let mut member = stream.by_ref().take(size);
        if name.starts_with("control.tar") {
            info = tree::archive::read(store, decompress(&mut member, size)?, |_| true)?;
        } else if name.starts_with("data.tar") {
            let (payload, list) = read_payload(store, decompress(member, size)?)?;
            return describe(store, info, payload, list);
        }
        io::copy(&mut member, &mut io::sink())?;
        io::copy(&mut stream.by_ref().take(size % 2), &mut io::sink())?;
    }
    bail!("it has no data.tar")
}

fn member_header(stream: &mut impl Read) -> Result<(String, u64)> {
    let mut header = [0; 60];
    stream.read_exact(&mut header)?;
    Ok((lossless::decode(&header[..16]), lossless::decode(&header[48..58]).trim().parse()?))
}

fn read_payload(store: &Store, stream: impl Read) -> Result<(Listing, Blob)> {
    let list = RefCell::new("/.\n".to_owned());
    let mut payload = tree::archive::read(store, stream, |path| {
        list.borrow_mut().extend([path, "\n"]);
        // These are surely files, and most of what is left out: they need not even reach the store.
        !((path.ends_with(".gz") || path.ends_with(".mo")) && is_left_out(path, None))
    })?;
    if let Some((path, _)) = payload.iter().find(|(path, _)| path.contains('\n')) {
        bail!("the name {path:?} holds a line break, which dpkg refuses");
    }
    payload.retain(|(path, entry)| !is_left_out(path, Some(entry)));
    Ok((payload, store.put(&lossless::encode(&list.borrow()))?))
}

/// Directories and links at the top stay: copyright files are reached through them, and scripts expect `man1`.
fn is_left_out(path: &str, entry: Option<&Entry>) -> bool {
    let mut inside = data().left_out.iter().filter_map(|directory| path.strip_prefix(directory)?.strip_prefix('/'));
    inside.next().is_some_and(|rest| match rest.split_once('/') {
        _ if path.starts_with("/usr/share/doc/") && path::name(path) == "copyright" => false,
        Some(_) => true,
        None if path.starts_with("/usr/share/doc/") || rest.starts_with("man") => {
            entry.is_none_or(|it| it.as_file().is_some())
        }
        None => true,
    })
}

fn describe(store: &Store, members: Listing, payload: Listing, list: Blob) -> Result<Contents> {
    let mut info: BTreeMap<String, Entry> = (members.into_iter())
        .filter(|(path, entry)| path::parent(path) == "/" && entry.as_file().is_some())
        .map(|(path, entry)| (path::name(&path).to_owned(), entry))
        .collect();
    let text = |name: &str| {
        let bytes = info.get(name).and_then(Entry::as_file).map(|file| store.read(&file.blob)).transpose()?;
        anyhow::Ok(lossless::decode(&bytes.unwrap_or_default()))
    };
    let control = Paragraph::parse(&text("control")?)?;
    // These become parts of file names.
    for field in ["Package", "Version", "Architecture"] {
        let value = control.get(field);
        if value.is_empty() || !value.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:~_".contains(c)) {
            bail!("its control file has no valid {field} field");
        }
    }
    let files = Tree::from_listing(store, &payload)?;
    let written = text("conffiles")?;
    let conffiles = written.lines().map(str::trim).filter(|line| !line.is_empty());
    let conffiles = conffiles.map(|line| conffile(&files, line)).collect::<Result<_>>()?;
    let sources =
        script::Sources { preinst: text("preinst")?, postinst: text("postinst")?, triggers: text("triggers")? };
    let scripts = script::read(&control, &sources, &files);
    let moved_aside = script::moved_aside(&control, &sources.preinst, &files);

    info.remove("control");
    if !info.contains_key("md5sums") {
        let sums = payload.iter().filter_map(|(path, entry)| Some((path.trim_start_matches('/'), entry.as_file()?)));
        let sums = sums.map(|(path, file)| Ok(format!("{}  {path}\n", md5(store, &file.blob)?)));
        let sums = store.put(&lossless::encode(&sums.collect::<Result<String>>()?))?;
        info.insert("md5sums".to_owned(), Entry::file(tree::File::data(sums), 0o644));
    }
    Ok(Contents { payload, control, info: info.into_iter().collect(), list, conffiles, scripts, moved_aside })
}

fn conffile(files: &Tree, line: &str) -> Result<String> {
    Ok(match (line.strip_prefix("remove-on-upgrade "), files.file(line)) {
        (Some(path), _) => format!("{path} newconffile remove-on-upgrade"),
        (None, Some(file)) => format!("{line} {}", md5(files.store(), &file.blob)?),
        (None, None) => format!("{line} newconffile"),
    })
}

/// The hash by which dpkg and ucf notice that a file was edited.
pub fn md5(store: &Store, blob: &Blob) -> Result<String> {
    Ok(hex::encode(store.hash::<Md5>(blob)?))
}
