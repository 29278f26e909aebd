//! What files on disk have in common: the cache folder, locks, hashes and byte order marks.

pub(crate) mod cache_folder;
pub(crate) mod hash;
pub(crate) mod repeated_key;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use walkdir::WalkDir;

use crate::concurrency::Cancel;
use crate::error::{Error, Result};

/// Waits for a file's lock, which nothing can interrupt, by asking again and again.
pub(crate) fn lock_file(file: &File, cancel: &Cancel) -> Result<io::Result<()>> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Ok(())),
            Err(TryLockError::Error(cause)) => return Ok(Err(cause)),
            Err(TryLockError::WouldBlock) => cancel.check()?,
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A folder that is missing has none.
pub(crate) fn entries_of(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect()) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.map_err(|cause| Error::io("read", folder, &cause)),
    }
}

/// Of the files that can be seen, at any depth. Links do not count, so a blob of the hub's does once.
pub(crate) fn bytes_in(folder: &Path) -> u64 {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|it| it.file_type().is_file());
    files.filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

/// Windows editors start a file with this mark, and callers pass files on as they are.
pub(crate) fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}
