//! What a script's commands act on.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use crate::debian::control::Paragraph;
use crate::debian::effect::Effect;
use crate::support::lossless;
use crate::system::accounts::Accounts;
use crate::tree::{Entry, File, Tree, path};

pub const SUCCESS: u8 = 0;
pub const FAILURE: u8 = 1;
/// The most text that a script may hold in one file or pipe.
const LONGEST_TEXT: usize = 1 << 20;
const SETGID: u32 = 0o2000;
/// What these hold depends on the host.
const OF_THE_HOST: [&str; 3] = ["/dev", "/proc", "/sys"];

pub struct Machine<'a> {
    pub control: &'a Paragraph,
    pub scope: Scope<'a>,
    pub is_preinst: bool,
    pub directory: String,
    pub umask: u32,
    /// debconf's answers, by question. `None` if they are not known.
    pub answers: Option<BTreeMap<String, String>>,
}

pub enum Scope<'a> {
    /// Only the package's own files are known, so the effects that are found hold on any system.
    Package { files: &'a Tree, effects: Vec<Effect> },
    /// The whole system, which commands change at once.
    System { tree: &'a mut Tree, apply: &'a dyn Fn(&mut Tree, &Effect) -> Result<()> },
}

/// A command's standard input that is not read yet, and its standard output.
#[derive(Default)]
pub struct Streams {
    pub input: String,
    pub output: String,
}

impl Streams {
    pub fn print(&mut self, text: &str) -> Result<u8> {
        self.output += text;
        check_length(self.output.len()).map(|()| SUCCESS)
    }
}

pub fn check_length(length: usize) -> Result<()> {
    if length > LONGEST_TEXT { bail!("a text is past the limit of {LONGEST_TEXT} bytes") } else { Ok(()) }
}

pub fn status(succeeds: bool) -> u8 {
    if succeeds { SUCCESS } else { FAILURE }
}

impl<'a> Machine<'a> {
    pub fn new(control: &'a Paragraph, scope: Scope<'a>) -> Self {
        Self { control, scope, is_preinst: false, directory: "/".to_owned(), umask: 0o022, answers: None }
    }

    pub fn system(&mut self) -> Result<&mut Tree> {
        match &mut self.scope {
            Scope::Package { .. } => bail!("it depends on the rest of the system"),
            Scope::System { tree, .. } => Ok(tree),
        }
    }

    pub fn record(&mut self, effect: Effect) -> Result<u8> {
        match &mut self.scope {
            Scope::Package { effects, .. } => effects.push(effect),
            Scope::System { tree, apply } => apply(tree, &effect)?,
        }
        Ok(SUCCESS)
    }

    pub fn absolute(&mut self, written: &str) -> Result<String> {
        let path = if written.starts_with('/') { written.to_owned() } else { path::join(&self.directory, written) };
        let real = self.system()?.locate(&path).context("a loop of links")?;
        if written.is_empty() || OF_THE_HOST.iter().any(|directory| path::is_at_or_below(&real, directory)) {
            bail!("what is at `{written}` depends on the host");
        }
        Ok(real)
    }

    /// The path that a program would open.
    pub fn opened(&mut self, written: &str) -> Result<String> {
        let path = self.absolute(written)?;
        let real = self.system()?.resolve(&path).context("a loop of links")?;
        self.absolute(&real)
    }

    pub fn is_directory(&mut self, path: &str) -> Result<bool> {
        let tree = self.system()?;
        Ok(tree.resolve(path).as_deref() == Some("/") || tree.follow(path).is_some_and(Entry::is_directory))
    }

    pub fn read(&mut self, written: &str) -> Result<Option<String>> {
        if written == "/dev/null" {
            return Ok(Some(String::new()));
        }
        let (path, tree) = (self.opened(written)?, self.system()?);
        tree.file(&path).map_or(Ok(()), |file| check_length(usize::try_from(file.blob.size)?))?;
        tree.read_text(&path)
    }

    /// Keeps the mode and owner of a file that exists.
    pub fn write(&mut self, written: &str, text: &str) -> Result<u8> {
        check_length(text.len())?;
        let path = self.opened(written)?;
        let file = File::from_stream(self.system()?.store(), &lossless::encode(text)[..])?;
        match self.system()?.entry(&path).cloned() {
            Some(old) if old.as_file().is_some_and(|old| !old.hard_linked) => {
                let entry = Entry { uid: old.uid, gid: old.gid, ..Entry::file(file, old.mode) };
                self.system()?.replace(&path, entry).map(|()| SUCCESS)
            }
            Some(_) => bail!("{path} is not a plain file"),
            None => self.create(&path, Entry::file(file, 0o666 & !self.umask)),
        }
    }

    /// Fails as the kernel would if the path is taken or its directory is missing.
    pub fn create(&mut self, path: &str, mut entry: Entry) -> Result<u8> {
        if !self.is_directory(path::parent(path))? || self.system()?.entry(path).is_some() {
            return Ok(FAILURE);
        }
        let tree = self.system()?;
        if let Some(parent) = tree.follow(path::parent(path)).filter(|parent| parent.mode & SETGID != 0) {
            entry.gid = parent.gid;
            entry.mode |= if entry.is_directory() { SETGID } else { 0 };
        }
        tree.replace(path, entry).map(|()| SUCCESS)
    }

    pub fn accounts(&mut self) -> Result<Accounts> {
        Accounts::read(self.system()?)
    }
}
