//! The limits on input.

use std::ffi::c_char;

use super::arguments::{Output, text};
use super::error::{guard, ocelli_error};

/// Moves a limit, such as "image_pixels", for the whole process from now on. docs/limits.md lists
/// them. Any thread may call it at any time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_set_limit(
    name: *const c_char,
    name_length: usize,
    value: u64,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| crate::set_limit(unsafe { text(name, name_length, "name") }?, value))
}

/// The present value of a limit. Any thread may call it at any time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_limit(
    name: *const c_char,
    name_length: usize,
    value: *mut u64,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Output::new(value, "value")?.set(crate::limit(text(name, name_length, "name")?)?)
    })
}
