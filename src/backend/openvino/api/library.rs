//! Loading the native library, once it is known to be a usable one.

use std::ffi::c_char;
use std::path::Path;
use std::ptr;

use openvino_sys::{self as sys, ov_status_e as Status, ov_version_t as Version};

use super::copy_string;
use crate::backend::native::{self, unusable};
use crate::error::{Result, bail, error};

/// The oldest release that we have run. Its C API has every call that this module makes.
const OLDEST_VERSION: (u32, u32) = (2026, 4);

/// Returns the library's version.
pub(super) fn load(path: &Path) -> Result<String> {
    // `openvino-sys` keeps the first library that opens for good, and panics at a missing
    // function, so ours is checked first.
    let version = release_of(&read_build(path)?)?;
    sys::library::load_from(path).map_err(|cause| error!(EngineNotFound, "{cause}"))?;
    // SAFETY: the callback is a plain function, so it outlives every call.
    unsafe { sys::ov_util_set_log_callback(Some(log_message)) };
    Ok(version)
}

fn read_build(path: &Path) -> Result<String> {
    let library = native::open(path)?;
    // SAFETY: engines are trusted code, and these two functions have had their signatures in every
    // release.
    unsafe {
        let read =
            library.get::<unsafe extern "C" fn(*mut Version) -> i32>(c"ov_get_openvino_version");
        let free = library.get::<unsafe extern "C" fn(*mut Version)>(c"ov_version_free");
        let (read, free) = (read.map_err(unusable)?, free.map_err(unusable)?);
        let mut version = Version { buildNumber: ptr::null(), description: ptr::null() };
        if read(&mut version) != Status::OK as i32 {
            bail!(EngineNotFound, "it does not tell its version");
        }
        let build = copy_string(version.buildNumber);
        free(&mut version);
        Ok(build)
    }
}

/// `2026.4.1` from a build name such as `2026.4.1-22982-e213a147257-releases/2026/4`.
fn release_of(build: &str) -> Result<String> {
    let version = build.split('-').next().unwrap_or(build);
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    if numbers.next().flatten().zip(numbers.next().flatten()) < Some(OLDEST_VERSION) {
        let (year, minor) = OLDEST_VERSION;
        bail!(EngineNotFound, "it is version {version}, and {year}.{minor} or later is needed");
    }
    Ok(version.into())
}

/// Without a callback the engine prints.
unsafe extern "C" fn log_message(message: *const c_char) {
    // SAFETY: the engine passes a C string that lasts for the call.
    let message = unsafe { copy_string(message) };
    // A logger's panic must not unwind into the engine.
    let _ = std::panic::catch_unwind(|| log::debug!("OpenVINO: {}", message.trim()));
}

#[cfg(test)]
mod tests {
    use super::release_of;

    #[test]
    fn old_and_unreadable_versions_are_refused() {
        assert_eq!(release_of("2026.4.0-22900-0a1b-releases/2026/4").unwrap(), "2026.4.0");
        assert_eq!(release_of("2027.0.0-1").unwrap(), "2027.0.0");
        for build in ["2026.3.9-1", "2024.6.0-17404", "2027", "custom_master_0a1b", ""] {
            let message = release_of(build).unwrap_err().to_string();
            assert!(message.contains("2026.4 or later"), "{build}: {message}");
        }
    }
}
