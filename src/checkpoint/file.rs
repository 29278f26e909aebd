//! A model's file, held open and read by position.
//!
//! It is never mapped: its owner may write over it at any time, and touching a mapped page that
//! has been cut off would end the process.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::digest::Digests;
use crate::cancel::Cancel;
use crate::error::{Error, Result, error};
use crate::hash::Hash;
use crate::threads::lock;

const BLOCK_BYTES: u64 = 1 << 18;

/// What the file system says of a file without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) len: u64,
    pub(super) modified: Option<SystemTime>,
    /// Unix's time of the last change, which no program can set.
    pub(super) changed: Option<SystemTime>,
    /// The device and the inode.
    pub(super) place: [u64; 2],
}

impl Stamp {
    pub(super) fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (changed, place) = {
            use std::os::unix::fs::MetadataExt;
            let since = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
            (SystemTime::UNIX_EPOCH.checked_add(since), [metadata.dev(), metadata.ino()])
        };
        #[cfg(not(unix))]
        let (changed, place) = (None, [0; 2]);
        Self { len: metadata.len(), modified: metadata.modified().ok(), changed, place }
    }

    /// A time in whole seconds comes from a file system that makes it up, or rounds it.
    pub(super) fn shows_every_write(&self) -> bool {
        let since = self.changed.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        since.is_some_and(|since| since.subsec_nanos() != 0)
    }

    /// A write in the same tick of the file system's clock as the last would leave no trace.
    pub(super) fn is_settled(&self) -> bool {
        const LONGER_THAN_A_TICK: Duration = Duration::from_millis(100);
        self.changed.is_none_or(|time| time.elapsed().is_ok_and(|age| age > LONGER_THAN_A_TICK))
    }
}

pub(crate) struct ModelFile {
    path: PathBuf,
    file: File,
    opened: Stamp,
    /// Of the content that it had when it was opened.
    digest: Hash,
    /// The last stamp that was looked into, and whether the content was the same under it.
    verdict: Mutex<(Stamp, bool)>,
}

impl ModelFile {
    /// Reads the whole file, unless its digest is remembered.
    pub(crate) fn open(path: &Path, cancel: &Cancel) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::io("open", path, &cause))?;
        let opened = stamp_of(&file).map_err(|cause| Error::io("read", path, &cause))?;
        let digest = digest_of(&file, opened, cancel);
        cancel.check()?;
        let digest = digest.map_err(|cause| Error::io("read", path, &cause))?;
        Ok(Self { path: path.to_owned(), file, opened, digest, verdict: (opened, true).into() })
    }

    /// The SHA-256 of its content.
    pub(crate) fn digest(&self) -> Hash {
        self.digest
    }

    pub(super) fn stamp(&self) -> Stamp {
        self.opened
    }

    pub(super) fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        read_at(&self.file, offset, bytes).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => changed(&self.path),
            _ => Error::io("read", &self.path, &cause),
        })
    }

    /// Vouches for what has been read so far. A file that was only moved, removed or given other
    /// permissions passes, once it has been hashed again.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        let now = stamp_of(&self.file).map_err(|cause| Error::io("read", &self.path, &cause))?;
        let mut verdict = lock(&self.verdict);
        if verdict.0 != now {
            let digest = || digest_of(&self.file, now, &Cancel::new());
            let is_same = now.len == self.opened.len && digest().is_ok_and(|it| it == self.digest);
            *verdict = (now, is_same);
        }
        if verdict.1 { Ok(()) } else { Err(changed(&self.path)) }
    }

    /// Vouches for what others have read by its path.
    pub(crate) fn check_still_in_place(&self) -> Result<()> {
        let is_same = self.path.metadata().is_ok_and(|now| Stamp::of(&now) == self.opened);
        if is_same { Ok(()) } else { Err(changed(&self.path)) }
    }
}

pub(super) fn changed(path: &Path) -> Error {
    let path = path.display();
    error!(InvalidModel, "{path} has changed since the model was loaded; load the model again")
}

fn stamp_of(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|metadata| Stamp::of(&metadata))
}

fn digest_of(file: &File, stamp: Stamp, cancel: &Cancel) -> io::Result<Hash> {
    let read_whole = |take: &mut dyn FnMut(&[u8])| {
        let mut block = Vec::new();
        for offset in (0..stamp.len).step_by(BLOCK_BYTES as usize) {
            cancel.check().map_err(io::Error::other)?;
            block.resize(BLOCK_BYTES.min(stamp.len - offset) as usize, 0);
            read_at(file, offset, &mut block)?;
            take(&block);
        }
        match stamp_of(file)? == stamp {
            true => Ok(()),
            false => Err(io::Error::other("another program is changing it")),
        }
    };
    let checksum = || {
        let mut sum = crc32fast::Hasher::new();
        read_whole(&mut |block| sum.update(block)).map(|()| sum.finalize())
    };
    let compute = || {
        let mut hasher = Sha256::new();
        read_whole(&mut |block| hasher.update(block)).map(|()| hasher.finalize().into())
    };
    Digests::in_cache().get_or_compute(&stamp, checksum, compute)
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        let at = offset + done as u64;
        match std::os::windows::fs::FileExt::seek_read(file, &mut bytes[done..], at)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}
