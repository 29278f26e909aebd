//! Where ocelli keeps engines and prepared graphs.

use std::path::PathBuf;

use crate::error::{Result, error};

/// `OCELLI_CACHE`, or else `ocelli` in the user's cache folder.
pub(crate) fn root() -> Result<PathBuf> {
    let named = std::env::var_os("OCELLI_CACHE").filter(|value| !value.is_empty());
    named.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("ocelli"))).ok_or_else(|| {
        error!(Io, "this user has no cache folder; set OCELLI_CACHE to a writable folder")
    })
}
