//! Whether a program would start, by simulating the kernel's `exec` and the dynamic loader.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use object::elf::{EM_386, EM_AARCH64, EM_ARM, EM_X86_64};

use super::Finding;
use crate::facts::{Elf, find_in};
use crate::support::digest::Blob;
use crate::support::lossless;
use crate::support::places::SEARCH_PATH;
use crate::support::platform::Platform;
use crate::support::text;
use crate::system;
use crate::tree::{File, Tree, path};

/// Linux's limit on a script whose interpreter is itself a script.
const MOST_INTERPRETERS: usize = 4;
/// The ELF machines of amd64 and arm64, each with the 32-bit one whose programs most of its hosts run too.
const COMPATIBLE_MACHINES: [(u16, u16); 2] = [(EM_X86_64.0, EM_386.0), (EM_AARCH64.0, EM_ARM.0)];
const LOADER_CACHE: &str = "/etc/ld.so.cache";

pub struct Loader<'a> {
    tree: &'a Tree,
    platform: Platform,
    program_directories: Vec<String>,
    library_directories: Vec<String>,
    /// Parsed files, kept because nearly every program needs the same few libraries.
    elf_files: Mutex<BTreeMap<Blob, Arc<Elf>>>,
}

impl<'a> Loader<'a> {
    pub fn new(tree: &'a Tree, platform: Platform, environment: &[String]) -> Result<Self> {
        let variable = |prefix: &str| environment.iter().rev().find_map(|entry| entry.strip_prefix(prefix));
        let split = |list: &str| list.split(':').map(str::to_owned).collect::<Vec<_>>();
        let mut library_directories = variable("LD_LIBRARY_PATH=").map(split).unwrap_or_default();
        library_directories.extend(system::library_directories(tree)?);
        for musl_paths in tree.glob("/etc/ld-musl-*.path") {
            library_directories.extend(tree.read_text(musl_paths)?.unwrap_or_default().lines().flat_map(split));
        }
        for root in ["/lib", "/usr/lib"] {
            let multiarch =
                tree.children(root).map(|(path, _)| path).filter(|path| path::name(path).contains("-linux-"));
            library_directories.extend(multiarch.map(str::to_owned));
        }
        library_directories.extend(split("/lib64:/usr/lib64:/lib:/usr/lib:/usr/local/lib"));
        // The cache may have been made from directories that no configuration names.
        let cache = tree.read_text(LOADER_CACHE)?.unwrap_or_default();
        let cached: BTreeSet<&str> = cache.split('\0').filter(|text| text.starts_with('/')).map(path::parent).collect();
        library_directories.extend(cached.into_iter().map(str::to_owned));
        let program_directories = split(variable("PATH=").unwrap_or(SEARCH_PATH));
        Ok(Self { tree, platform, program_directories, library_directories, elf_files: Mutex::default() })
    }

    /// The file that a command names, by its path or on the `PATH`.
    pub fn find(&self, command: &str) -> Option<String> {
        if command.contains('/') {
            return self.tree.file(command).map(|_| command.to_owned());
        }
        find_in(self.tree, self.program_directories.iter().map(String::as_str), command)
    }

    /// Every directory that is searched for programs or libraries.
    pub fn directories(&self) -> impl Iterator<Item = &str> {
        self.program_directories.iter().chain(&self.library_directories).map(String::as_str)
    }

    pub fn elf(&self, file: &File) -> Result<Arc<Elf>> {
        let known = || self.elf_files.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(elf_files) = known().get(&file.blob) {
            return Ok(Arc::clone(elf_files));
        }
        let elf_files = Arc::new(Elf::of(self.tree.store(), &file.blob)?);
        known().insert(file.blob, Arc::clone(&elf_files));
        Ok(elf_files)
    }

    /// Why a command would not start. If it is absent, the finding has the id `absent` and says who needs it.
    pub fn require(&self, command: &str, absent: &str, needed_by: &str) -> Result<Vec<Finding>> {
        match self.find(command) {
            Some(program) => self.start(&program),
            None if command.contains('/') => {
                Ok(vec![Finding::new(absent, command, format!("it is missing, and {needed_by}"))])
            }
            None => Ok(vec![Finding::new(absent, command, format!("it is not on the PATH, and {needed_by}"))]),
        }
    }

    /// Why the file at this path would not start.
    pub fn start(&self, program: &str) -> Result<Vec<Finding>> {
        let mut program = program.to_owned();
        for _ in 0..=MOST_INTERPRETERS {
            let Some((entry, file)) = self.tree.follow(&program).and_then(|entry| Some((entry, entry.as_file()?)))
            else {
                return Ok(Vec::new());
            };
            let fault = |id, cause: String| Ok(vec![Finding::new(id, &program, cause)]);
            if entry.mode & 0o111 == 0 {
                return fault("missing-program", format!("it is not executable: its mode is {:04o}", entry.mode));
            }
            match file.elf_machine {
                Some(machine) if machine == self.platform.elf_machine() => return self.link(&program, file),
                Some(machine) => return Ok(vec![wrong_architecture(&self.real(&program), machine, self.platform)]),
                None => {}
            }
            let Some(interpreter) = interpreter_of(&self.tree.store().head(&file.blob)?) else {
                return fault(
                    "missing-program",
                    "it is neither a Linux program nor a script with a `#!` line".to_owned(),
                );
            };
            match self.find(&interpreter) {
                Some(found) => program = found,
                None => return fault("missing-interpreter", format!("its interpreter {interpreter:?} is missing")),
            }
        }
        Ok(vec![Finding::new("missing-interpreter", program, "its `#!` line leads to one script after another")])
    }

    fn link(&self, program: &str, file: &File) -> Result<Vec<Finding>> {
        let elf_files = self.elf(file)?;
        if let Some(defect) = &elf_files.defect {
            return Ok(vec![Finding::new("missing-program", program, format!("it is a damaged ELF file: {defect}"))]);
        }
        let Some(interpreter) = &elf_files.interpreter else { return Ok(Vec::new()) };
        let Some(loader) = self.native(interpreter) else {
            return Ok(vec![Finding::new(
                "missing-interpreter",
                program,
                format!("its loader {interpreter} is missing"),
            )]);
        };
        let inherited = search_path(&self.real(program), &elf_files.rpath);
        // A name that is loaded once serves every later file, wherever that file would have looked.
        let mut loaded = BTreeMap::from([(path::name(interpreter).to_owned(), self.elf(loader)?)]);
        let mut pending = VecDeque::from([(self.real(program), Arc::clone(&elf_files))]);
        let (mut absent, mut findings) = (BTreeSet::new(), Vec::new());
        while let Some((path, needs)) = pending.pop_front() {
            let own = [search_path(&path, &needs.rpath), search_path(&path, &needs.runpath)].concat();
            for name in &needs.needed {
                if loaded.contains_key(name) || is_part_of_musl(interpreter, name) {
                    continue;
                }
                let Some((found, library)) = self.library(name, own.iter().chain(&inherited)) else {
                    absent.insert(name.clone());
                    continue;
                };
                let library = self.elf(library)?;
                loaded.insert(name.clone(), Arc::clone(&library));
                pending.push_back((found, library));
            }
            // musl's loader pays no attention to versions.
            if !is_musl(interpreter) {
                findings.extend(missing_versions(program, &needs, &loaded));
            }
        }
        if !absent.is_empty() {
            findings.push(Finding::new("missing-library", program, format!("it needs {}", text::list(absent))));
        }
        Ok(findings)
    }

    fn library<'b>(&'b self, name: &str, first: impl Iterator<Item = &'b String>) -> Option<(String, &'b File)> {
        if name.contains('/') {
            return Some((name.to_owned(), self.native(name)?));
        }
        let mut candidates = first.chain(&self.library_directories).map(|directory| path::join(directory, name));
        candidates.find_map(|candidate| self.native(&candidate).map(|file| (candidate, file)))
    }

    fn native(&self, path: &str) -> Option<&'a File> {
        self.tree.file(path).filter(|file| file.elf_machine == Some(self.platform.elf_machine()))
    }

    fn real(&self, path: &str) -> String {
        self.tree.resolve(path).unwrap_or_else(|| path.to_owned())
    }
}

pub fn wrong_architecture(path: &str, machine: u16, platform: Platform) -> Finding {
    let found =
        Platform::of_elf_machine(machine).map_or(format!("ELF machine {machine}"), |other| other.arch().to_owned());
    Finding::new("wrong-architecture", path, format!("it is built for {found}, not {}", platform.arch()))
        .warning_if(COMPATIBLE_MACHINES.contains(&(platform.elf_machine(), machine)))
}

fn search_path(file: &str, directories: &[String]) -> Vec<String> {
    let origin = path::parent(file);
    directories.iter().map(|directory| directory.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)).collect()
}

fn is_musl(interpreter: &str) -> bool {
    interpreter.contains("ld-musl")
}

/// musl's loader is also its C library, and stands in for the separate libraries of glibc.
fn is_part_of_musl(interpreter: &str, library: &str) -> bool {
    let stem = library.split('.').next().unwrap_or_default();
    is_musl(interpreter) && ["libc", "libdl", "libm", "libpthread", "librt", "libutil"].contains(&stem)
}

fn missing_versions(program: &str, needs: &Elf, loaded: &BTreeMap<String, Arc<Elf>>) -> Vec<Finding> {
    let missing = |(name, needed): (&String, &BTreeSet<String>)| {
        // The loader accepts a library that has no versions at all.
        let defined =
            loaded.get(name).map(|library| &library.defined_versions).filter(|defined| !defined.is_empty())?;
        let lacking = text::list(needed.difference(defined));
        let cause = format!("it needs {lacking}, which the image's {name} lacks");
        (!lacking.is_empty()).then(|| Finding::new("missing-symbol-version", program, cause))
    };
    needs.needed_versions.iter().filter_map(missing).collect()
}

/// The program that a script's first line names. As for the kernel, a carriage return is part of the name.
fn interpreter_of(head: &[u8]) -> Option<String> {
    let line = lossless::decode(head.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?);
    let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
    let first = words.next()?;
    let through_env =
        words.find(|word| !word.starts_with('-') && !word.contains('=')).filter(|_| path::name(first) == "env");
    Some(through_env.unwrap_or(first).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_first_line_as_the_kernel_does() {
        for (head, expected) in [
            ("#!/bin/sh -e\necho", Some("/bin/sh")),
            ("#! /usr/bin/env -S A=1 bash -e\n", Some("bash")),
            ("#!/bin/bash\r\necho", Some("/bin/bash\r")),
            ("<html>", None),
        ] {
            assert_eq!(interpreter_of(head.as_bytes()).as_deref(), expected);
        }
    }
}
