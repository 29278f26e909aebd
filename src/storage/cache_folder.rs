//! Where ocelli keeps engines and prepared graphs.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{Result, error};

/// `OCELLI_CACHE`, or else `ocelli` in the user's cache folder.
pub(crate) fn root() -> Result<PathBuf> {
    let named = std::env::var_os("OCELLI_CACHE").filter(|value| !value.is_empty());
    named.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("ocelli"))).ok_or_else(|| {
        error!(Io, "this user has no cache folder; set OCELLI_CACHE to a writable folder")
    })
}

/// Makes `folder` if it is missing. Permissions alone would not show a read-only disk.
pub(crate) fn try_writing_in(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder).map(drop)
}
