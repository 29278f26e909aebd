//! A safe layer over the part of OpenVINO's C API that we use. All of this backend's `unsafe` is
//! in here.
//!
//! It is our own because the `openvino` crate (0.11) has no properties for one compilation and no
//! tensors over our memory, hides the pointers that would let us add them, and frees a tensor twice
//! after `set_shape`.

mod core;
mod library;
mod mapped;
mod model;
mod value;

use std::ffi::{CStr, CString, c_char};
use std::ptr::{self, NonNull};

use openvino_sys::{self as sys, ov_status_e as Status};

pub(super) use self::core::Core;
pub(super) use self::model::{CompiledModel, InferRequest};
use crate::error::{Result, bail, error};
use crate::limits::memory::shortage_in;

/// An object of the engine's, which is freed exactly once.
struct Owned<T> {
    pointer: NonNull<T>,
    free: unsafe fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// On success, `create` must store a new object that `free` releases.
    unsafe fn new(
        free: unsafe fn(*mut T),
        create: impl FnOnce(*mut *mut T) -> Status,
    ) -> Result<Self> {
        let mut pointer = ptr::null_mut();
        check(create(&mut pointer))?;
        let pointer =
            NonNull::new(pointer).ok_or_else(|| error!(Engine, "OpenVINO gave no object"))?;
        Ok(Self { pointer, free })
    }

    fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: this is the object's only owner, and `new` paired it with `free`.
        unsafe { (self.free)(self.get()) }
    }
}

/// The engine keeps one message for the whole process, so it is fetched at once.
fn check(status: Status) -> Result<()> {
    let message = match status {
        Status::OK => return Ok(()),
        // These leave the message of an earlier failure in place.
        Status::INVALID_C_PARAM | Status::NOT_FOUND => String::new(),
        // SAFETY: the message is null or a copy that is ours to free.
        _ => without_trace(&unsafe { take_string(sys::ov_get_last_err_msg()) }),
    };
    if message.is_empty() {
        bail!(Engine, "OpenVINO failed with the status {status:?}");
    }
    let message = format!("OpenVINO failed: {message}");
    Err(shortage_in(&message).unwrap_or_else(|| error!(Engine, "{message}")))
}

/// Each layer of the engine that passes a failure on adds a line with its place in the source.
fn without_trace(message: &str) -> String {
    let is_trace = |line: &str| line.starts_with("Exception from ") && line.ends_with(':');
    let lines = message.lines().map(str::trim).filter(|line| !line.is_empty() && !is_trace(line));
    lines.collect::<Vec<_>>().join(" ")
}

/// # Safety
/// `text` is null or a C string.
unsafe fn copy_string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// # Safety
/// `text` is null or a C string that the engine has handed over.
unsafe fn take_string(text: *const c_char) -> String {
    // SAFETY: the caller's promise, and `ov_free` accepts null.
    unsafe {
        let copy = copy_string(text);
        sys::ov_free(text);
        copy
    }
}

fn c_string(text: impl AsRef<[u8]>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text)
        .map_err(|_| error!(InvalidArgument, "{:?} holds a NUL", String::from_utf8_lossy(text)))
}
