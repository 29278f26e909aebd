//! A model's file, held open and read by position.
//!
//! It is never mapped: its owner may write over it at any time, and touching a mapped page that
//! has been cut off would end the process.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::digest::Digests;
use crate::concurrency::Cancel;
use crate::error::{Error, Result, error};
use crate::storage::hash::Hash;

const BLOCK_BYTES: u64 = 1 << 18;
/// Of the clock that gives files their times.
pub(super) const LONGER_THAN_A_TICK: Duration = Duration::from_millis(100);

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
    /// Gives false at once for a time in the future.
    pub(super) fn wait_until_settled(&self) -> bool {
        let Ok(age) = self.changed.map_or(Ok(Duration::MAX), |time| time.elapsed()) else {
            return false;
        };
        std::thread::sleep(LONGER_THAN_A_TICK.saturating_sub(age));
        true
    }
}

/// A file's CRC-32. Reads the whole file, unless that is remembered.
pub(crate) fn checksum(path: &Path) -> io::Result<u32> {
    ModelFile::new(path, File::open(path)?)?.remembered_checksum(&Cancel::new())
}

pub(crate) struct ModelFile {
    path: PathBuf,
    file: File,
    opened: Stamp,
    /// Of the content that it had when it was opened, as is `checksum`.
    digest: OnceLock<Hash>,
    checksum: OnceLock<u32>,
    review: Mutex<Review>,
}

/// A look into whether the content is still the same under `stamp`.
struct Review {
    stamp: Stamp,
    verdict: Option<bool>,
    /// Kept through a cancel, or requests with short deadlines would never get to the end.
    bytes_done: u64,
    digest: Sha256,
    checksum: crc32fast::Hasher,
}

impl Review {
    fn new(stamp: Stamp, verdict: Option<bool>) -> Self {
        let (digest, checksum) = Default::default();
        Self { stamp, verdict, bytes_done: 0, digest, checksum }
    }
}

impl ModelFile {
    /// Reads nothing.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::io("open", path, &cause))?;
        Self::new(path, file).map_err(|cause| Error::io("read", path, &cause))
    }

    fn new(path: &Path, file: File) -> io::Result<Self> {
        let opened = stamp_of(&file)?;
        let (digest, checksum) = Default::default();
        let review = Review::new(opened, Some(true)).into();
        Ok(Self { path: path.to_owned(), file, opened, digest, checksum, review })
    }

    /// The SHA-256 of its content. Reads the whole file, unless that is remembered.
    pub(crate) fn digest(&self, cancel: &Cancel) -> Result<Hash> {
        if let Some(&digest) = self.digest.get() {
            return Ok(digest);
        }
        let compute = || {
            let mut hasher = Sha256::new();
            self.read_from(0, self.opened, cancel, |block| hasher.update(block))?;
            Ok(hasher.finalize().into())
        };
        let digest = Digests::in_cache().sha256(&self.opened, || self.sum_up(cancel), compute);
        let digest = self.finished(digest, cancel)?;
        Ok(*self.digest.get_or_init(|| digest))
    }

    /// Gives [`check_unchanged`](Self::check_unchanged) a CRC-32 to go by, for a file whose digest
    /// nothing needs. It is read unless that is `known` or remembered.
    pub(super) fn keep_checksum(&self, known: Option<u32>, cancel: &Cancel) -> Result<()> {
        let sum =
            self.finished(known.map_or_else(|| self.remembered_checksum(cancel), Ok), cancel)?;
        self.checksum.get_or_init(|| sum);
        Ok(())
    }

    pub(crate) fn len(&self) -> u64 {
        self.opened.len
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
    /// permissions passes once it has been read again, if its digest or checksum is known.
    pub(super) fn check_unchanged(&self, cancel: &Cancel) -> Result<()> {
        let mut review = self.lock_review(cancel)?;
        let now = stamp_of(&self.file).map_err(|cause| Error::io("read", &self.path, &cause))?;
        if review.stamp != now {
            *review = Review::new(now, (now.len != self.opened.len).then_some(false));
        }
        if review.verdict.is_none() {
            review.verdict = self.is_same(&mut review, cancel).ok();
            cancel.check()?;
        }
        if review.verdict == Some(true) { Ok(()) } else { Err(changed(&self.path)) }
    }

    /// Another request may hold it for as long as the file takes to read.
    fn lock_review(&self, cancel: &Cancel) -> Result<MutexGuard<'_, Review>> {
        loop {
            match self.review.try_lock() {
                Ok(review) => return Ok(review),
                Err(TryLockError::Poisoned(review)) => return Ok(review.into_inner()),
                Err(TryLockError::WouldBlock) => cancel.check()?,
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn is_same(&self, review: &mut Review, cancel: &Cancel) -> io::Result<bool> {
        let Review { stamp, bytes_done, digest, checksum, .. } = review;
        let mut read_rest = |take: &mut dyn FnMut(&[u8])| {
            self.read_from(*bytes_done, *stamp, cancel, |block| {
                take(block);
                *bytes_done += block.len() as u64;
            })
        };
        Ok(match (self.checksum.get(), self.digest.get()) {
            (Some(&expected), _) => {
                read_rest(&mut |block| checksum.update(block))?;
                checksum.clone().finalize() == expected
            }
            (None, Some(&expected)) => {
                read_rest(&mut |block| digest.update(block))?;
                Hash::from(digest.clone().finalize()) == expected
            }
            (None, None) => false,
        })
    }

    fn remembered_checksum(&self, cancel: &Cancel) -> io::Result<u32> {
        Digests::in_cache().checksum(&self.opened, || self.sum_up(cancel))
    }

    fn sum_up(&self, cancel: &Cancel) -> io::Result<u32> {
        let mut sum = crc32fast::Hasher::new();
        self.read_from(0, self.opened, cancel, |block| sum.update(block))?;
        Ok(sum.finalize())
    }

    /// Reads to the end, and fails unless the file still has `stamp` by then.
    fn read_from(
        &self,
        start: u64,
        stamp: Stamp,
        cancel: &Cancel,
        mut take: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let mut block = Vec::new();
        for offset in (start..stamp.len).step_by(BLOCK_BYTES as usize) {
            cancel.check().map_err(io::Error::other)?;
            block.resize(BLOCK_BYTES.min(stamp.len - offset) as usize, 0);
            read_at(&self.file, offset, &mut block)?;
            take(&block);
        }
        match stamp_of(&self.file)? == stamp {
            true => Ok(()),
            false => Err(io::Error::other("another program is changing it")),
        }
    }

    /// A read that was cancelled is no fault of the file's.
    fn finished<T>(&self, read: io::Result<T>, cancel: &Cancel) -> Result<T> {
        cancel.check()?;
        read.map_err(|cause| Error::io("read", &self.path, &cause))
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

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::ErrorKind;
    use crate::concurrency::threads::lock;
    use crate::tests::support::assert_fails;

    /// Three blocks of `byte`, under a stamp that differs with `seconds`.
    fn write(path: &Path, byte: u8, seconds: u64) {
        std::fs::write(path, vec![byte; 3 * BLOCK_BYTES as usize]).unwrap();
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        File::options().append(true).open(path).unwrap().set_modified(time).unwrap();
    }

    fn opened() -> (tempfile::TempPath, ModelFile) {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        write(&path, 1, 10);
        let file = ModelFile::open(&path).unwrap();
        (path, file)
    }

    #[test]
    fn a_second_look_heeds_cancels_and_deadlines_and_keeps_no_verdict_from_them() {
        let (path, file) = opened();
        file.digest(&Cancel::new()).unwrap();
        write(&path, 1, 20);
        let (cancelled, late) =
            (Cancel::new(), Cancel::new().with_timeout(Instant::now(), Some(0)));
        cancelled.cancel();
        for is_anothers_turn in [false, true] {
            let _turn = is_anothers_turn.then(|| lock(&file.review));
            assert_fails(file.check_unchanged(&cancelled), ErrorKind::Cancelled, &[]);
            assert_fails(file.check_unchanged(&late), ErrorKind::DeadlineExceeded, &[]);
        }
        {
            let mut review = lock(&file.review);
            assert_eq!((review.verdict, review.bytes_done), (None, 0));
            // As a request leaves it that ran out of time after one block.
            review.digest.update(vec![1; BLOCK_BYTES as usize]);
            review.bytes_done = BLOCK_BYTES;
        }
        file.check_unchanged(&Cancel::new()).unwrap();
    }

    #[test]
    fn a_checksum_guards_a_file_that_is_never_hashed() {
        let ((path, file), cancel) = (opened(), Cancel::new());
        file.keep_checksum(None, &cancel).unwrap();
        write(&path, 2, 20);
        assert_fails(file.check_unchanged(&cancel), ErrorKind::InvalidModel, &["has changed"]);
        write(&path, 1, 30);
        file.check_unchanged(&cancel).unwrap();
        assert_eq!(file.digest.get(), None);
    }

    #[test]
    fn with_nothing_to_compare_any_new_stamp_is_a_change() {
        let (path, file) = opened();
        file.check_unchanged(&Cancel::new()).unwrap();
        write(&path, 2, 20);
        assert_fails(file.check_unchanged(&Cancel::new()), ErrorKind::InvalidModel, &[]);
    }
}
