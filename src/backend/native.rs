//! Opening an engine's native library.

use std::mem::ManuallyDrop;
use std::path::Path;

use libloading::Library;

use crate::error::{Error, Result, error};
use crate::limits::memory::shortage_in_loading;

/// Engines start threads and register exit handlers, so the library is never unloaded. The
/// engines' crates, which open it again by the same path, are given this copy.
pub(super) fn open(path: &Path) -> Result<ManuallyDrop<Library>> {
    // Unless told to, Windows does not look beside a DLL for the DLLs that it needs.
    #[cfg(windows)]
    if path.is_absolute() {
        use libloading::os::windows::{self, LOAD_WITH_ALTERED_SEARCH_PATH};
        // SAFETY: as below.
        let opened =
            unsafe { windows::Library::load_with_flags(path, LOAD_WITH_ALTERED_SEARCH_PATH) };
        return opened.map(|library| ManuallyDrop::new(library.into())).map_err(unusable_file);
    }
    // SAFETY: loading runs the library's initialisers, and engines are trusted code.
    unsafe { Library::new(path) }.map(ManuallyDrop::new).map_err(unusable)
}

/// Windows says only that a module was not found, and not which.
#[cfg(windows)]
fn unusable_file(cause: libloading::Error) -> Error {
    const MODULE_NOT_FOUND: &str = "(os error 126)";
    let fault = unusable(cause);
    if !fault.to_string().ends_with(MODULE_NOT_FOUND) {
        return fault;
    }
    error!(
        EngineNotFound,
        "it is there, but a DLL that it needs is missing; install Microsoft's Visual C++ Redistributable"
    )
}

pub(super) fn unusable(cause: libloading::Error) -> Error {
    let reason = std::error::Error::source(&cause).map(ToString::to_string);
    let reason = reason.unwrap_or_else(|| cause.to_string());
    let is_unmapped = reason.contains("failed to map segment");
    let hint = if is_unmapped { "; its file system may be mounted noexec" } else { "" };
    shortage_in_loading(&reason).unwrap_or_else(|| error!(EngineNotFound, "{reason}{hint}"))
}
