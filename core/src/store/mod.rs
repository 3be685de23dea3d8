//! The content-addressed cache.
//!
//! Nothing that was left in it is trusted: a command hashes every blob that it reads, and a memo carries its own
//! digest. So nothing is synced to disk either: an entry that a crash or another program damages is noticed, dropped
//! and made again.

mod blob;
pub mod directory;
mod fetch;
mod memo;
mod partial;
mod prune;
mod slice;
pub mod vendor;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use sha2::Sha512;

pub use self::blob::{BlobReader, BlobWriter};
pub use self::fetch::{Fetcher, WrongChecksum};
pub use self::memo::Memo;
pub use self::prune::{Prune, prune, usage};
use crate::support::digest::{Blob, Checksum, Digest, Hashing};
use crate::support::files;
use crate::support::progress::Progress;

/// The format's version. Another format gets a directory beside this one.
const FORMAT: &str = "v1";
const BLOBS: &str = "blobs";
const MEMOS: &str = "memos";
const LOCKS: &str = "locks";
const SCRATCH: &str = "tmp";
/// A file lock: shared by every command that uses the cache, and exclusive for `prune`.
const IN_USE: &str = "in-use";

/// How stale an entry's time of last use may get. Updating it on every use would slow a cached build.
const TOUCH_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    root: PathBuf,
    found_damage: AtomicBool,
    /// Blobs that this process has hashed, with the time of the file that it hashed. A build reads most of its bytes
    /// several times, and hashing them again would be a tenth of its work.
    verified: Mutex<BTreeMap<Blob, SystemTime>>,
    /// The memos that this process has written, if it trusts no others.
    recomputed: Mutex<Option<BTreeSet<String>>>,
    _in_use: fs_err::File,
}

impl Store {
    pub fn open(directory: &Path) -> Result<Self> {
        let root = directory.join(FORMAT);
        let open = || {
            for name in [BLOBS, MEMOS, LOCKS, SCRATCH] {
                fs_err::create_dir_all(root.join(name))?;
            }
            let in_use = open_lock(&root.join(IN_USE))?;
            in_use.file().lock_shared()?;
            io::Result::Ok(in_use)
        };
        let in_use = open().with_context(|| {
            format!("cannot use {} as the cache (choose another with --cache-dir)", directory.display())
        })?;
        Ok(Self(Arc::new(Shared {
            root,
            found_damage: AtomicBool::new(false),
            verified: Mutex::default(),
            recomputed: Mutex::default(),
            _in_use: in_use,
        })))
    }

    fn path(&self, bucket: &str, name: &str) -> PathBuf {
        self.0.root.join(bucket).join(name)
    }

    fn blob_path(&self, digest: &Digest) -> PathBuf {
        self.path(BLOBS, &digest.hex())
    }

    pub fn find(&self, digest: &Digest) -> Option<Blob> {
        self.place_of(digest).map(|place| Blob { digest: *digest, size: place.size })
    }

    pub fn has(&self, blob: &Blob) -> bool {
        self.find(&blob.digest) == Some(*blob)
    }

    pub fn writer(&self) -> Result<BlobWriter> {
        BlobWriter::new(self)
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Blob> {
        let blob = Blob::of(bytes);
        if !self.has(&blob) {
            let mut file = files::Temporary::new_in(&self.0.root.join(SCRATCH))?;
            file.write_all(bytes)?;
            file.rename_to(&self.blob_path(&blob.digest))?;
        }
        Ok(blob)
    }

    pub fn put_stream(&self, reader: impl Read) -> Result<Blob> {
        let mut writer = self.writer()?;
        files::copy(reader, &mut writer)?;
        writer.finish()
    }

    /// Copies a host file in, unless its content is here already.
    pub fn put_file(&self, path: &Path) -> Result<Blob> {
        let blob = hash_file(path)?;
        if self.has(&blob) { Ok(blob) } else { self.put_stream(fs_err::File::open(path)?) }
    }

    /// A stream that fails instead of yielding the last bytes of a damaged blob. Use [`Self::read_with`] unless the
    /// stream is sure to be read to its end.
    pub fn reader(&self, blob: &Blob) -> Result<BlobReader> {
        BlobReader::new(self, blob)
    }

    /// Lets `consume` read as much of a blob as it likes, and then checks all of it.
    pub fn read_with<T>(&self, blob: &Blob, consume: impl FnOnce(&mut (dyn Read + Send)) -> Result<T>) -> Result<T> {
        let mut reader = io::BufReader::with_capacity(1 << 17, self.reader(blob)?);
        let result = consume(&mut reader);
        // Damage explains any error of `consume`, so it comes first.
        if reader.get_ref().is_checking() {
            io::copy(&mut reader, &mut io::sink())?;
        }
        result
    }

    /// Reads a blob that is a document, not a layer or an archive.
    pub fn read(&self, blob: &Blob) -> Result<Vec<u8>> {
        files::read_document(self.reader(blob)?)
    }

    /// The first bytes of a blob, enough to tell its format.
    pub fn head(&self, blob: &Blob) -> Result<Vec<u8>> {
        let read = || {
            self.read_with(blob, |content| {
                let mut head = Vec::new();
                content.take(512).read_to_end(&mut head)?;
                Ok(head)
            })
        };
        self.memo(Memo::Head, blob, |_| true, read)
    }

    pub fn sha512(&self, blob: &Blob) -> Result<Checksum> {
        self.memo(Memo::Sha512, blob, |_| true, || Ok(Checksum::Sha512(self.hash::<Sha512>(blob)?.into())))
    }

    pub fn hash<H: sha2::Digest + sha2::digest::Update>(&self, blob: &Blob) -> Result<sha2::digest::Output<H>> {
        let mut hasher = digest_io::IoWrapper(H::new());
        files::copy(self.reader(blob)?, &mut hasher)?;
        Ok(hasher.0.finalize())
    }

    /// A checked blob, for formats that need to seek.
    pub fn open_checked(&self, blob: &Blob) -> Result<impl Read + Seek + use<>> {
        self.read_with(blob, |_| Ok(()))?;
        Ok(self.window(blob)?)
    }

    /// Whether a read has met a damaged entry. An error must then reach [`Self::retry_after_damage`].
    pub fn is_damaged(&self) -> bool {
        self.0.found_damage.load(Ordering::Relaxed)
    }

    /// Runs `work`. If it fails after meeting a damaged entry, drops every damaged entry and runs it once more.
    pub fn retry_after_damage<T>(&self, progress: &dyn Progress, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        match work() {
            Err(error) if self.0.found_damage.swap(false, Ordering::Relaxed) => {
                progress.warn(&format!("{error:#}; checking the whole cache, then starting again"));
                self.drop_damaged_blobs()?;
                work()
            }
            result => result,
        }
    }

    /// Keeps other threads and processes from doing the same work, until the result is dropped.
    pub fn exclusively(&self, name: &str) -> Result<fs_err::File> {
        let lock = open_lock(&self.path(LOCKS, name))?;
        lock.file().lock()?;
        Ok(lock)
    }

    #[cfg(test)]
    pub fn temporary() -> (tempfile::TempDir, Self) {
        let directory = tempfile::tempdir().unwrap();
        let store = Self::open(directory.path()).unwrap();
        (directory, store)
    }
}

pub fn hash_file(path: &Path) -> Result<Blob> {
    hash(fs_err::File::open(path)?)
}

fn hash(content: impl Read) -> Result<Blob> {
    let mut hasher = Hashing::new(io::sink());
    files::copy(content, &mut hasher)?;
    Ok(hasher.blob())
}

fn open_lock(path: &Path) -> io::Result<fs_err::File> {
    fs_err::OpenOptions::new().create(true).append(true).read(true).open(path)
}

/// The size of an entry, if it exists, noting the use for `prune`.
fn used(path: &Path) -> Option<u64> {
    let metadata = path.metadata().ok()?;
    if metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > TOUCH_INTERVAL)) {
        // Another user's entry cannot be touched, and is then only pruned sooner.
        let _ = std::fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    }
    Some(metadata.len())
}
