//! What files on disk have in common: the cache folder, locks, hashes and byte order marks.

pub(crate) mod cache_folder;
pub(crate) mod hash;

use std::fs::{File, TryLockError};
use std::io;
use std::time::Duration;

use crate::concurrency::Cancel;
use crate::error::Result;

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

/// Windows editors start a file with this mark, and callers pass files on as they are.
pub(crate) fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}
