//! Error objects, and the guard that turns a failure or a panic into one.

use std::ffi::c_char;

use super::arguments::Lent;
use super::panics;
use crate::error::{ErrorKind, Result};

/// What went wrong. Later releases may add codes.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum ocelli_code {
    /// No error.
    OCELLI_OK = 0,
    /// An argument, option or message list is not valid.
    OCELLI_ERROR_INVALID_ARGUMENT = 1,
    /// A picture is missing, damaged, too short for its size, or in a format that cannot be read.
    OCELLI_ERROR_INVALID_IMAGE = 2,
    /// A schema, regular expression or grammar cannot be enforced.
    OCELLI_ERROR_INVALID_CONSTRAINT = 3,
    /// The prompt does not fit the model's context.
    OCELLI_ERROR_CONTEXT_OVERFLOW = 4,
    /// An input is larger than a stated limit.
    OCELLI_ERROR_LIMIT_EXCEEDED = 5,
    /// No such folder, and no such model on the hub or in its cache.
    OCELLI_ERROR_MODEL_NOT_FOUND = 6,
    /// The model is of a type, layout or format version that this build cannot run.
    OCELLI_ERROR_UNSUPPORTED_MODEL = 7,
    /// A model's files are incomplete or damaged.
    OCELLI_ERROR_INVALID_MODEL = 8,
    /// A download failed or was refused.
    OCELLI_ERROR_DOWNLOAD = 9,
    /// No usable ONNX Runtime or OpenVINO library was found.
    OCELLI_ERROR_ENGINE_NOT_FOUND = 10,
    /// The device is missing, or cannot run the model.
    OCELLI_ERROR_DEVICE_UNAVAILABLE = 11,
    /// The engine failed while loading or running a graph.
    OCELLI_ERROR_ENGINE = 12,
    /// A file other than a picture could not be read or written.
    OCELLI_ERROR_IO = 13,
    /// Another call is using the handle, or the session is still answering.
    OCELLI_ERROR_BUSY = 14,
    /// A fault in ocelli itself.
    OCELLI_ERROR_INTERNAL = 15,
    /// The call was cancelled. A cancelled answer has a finish reason instead.
    OCELLI_ERROR_CANCELLED = 16,
    /// The request's "timeout_ms" was up.
    OCELLI_ERROR_DEADLINE_EXCEEDED = 17,
    /// The handle or the engine is from before fork(), and this is the child.
    OCELLI_ERROR_FORKED = 18,
    /// The model wrote a value that cannot be made to fit the constraint, such as 31 February.
    OCELLI_ERROR_INVALID_ANSWER = 19,
}

/// A code and a message. It is immutable.
pub struct ocelli_error {
    code: ocelli_code,
    message: Lent,
}

/// Runs the body of an entry point. Null is success.
pub(super) fn guard(body: impl FnOnce() -> Result<()>) -> *mut ocelli_error {
    let Err(error) = panics::catch(body) else { return std::ptr::null_mut() };
    let message = Lent::new(error.to_string().replace('\0', "\\0"));
    Box::into_raw(Box::new(ocelli_error { code: code(error.kind()), message }))
}

fn code(kind: ErrorKind) -> ocelli_code {
    use ocelli_code::*;
    match kind {
        ErrorKind::InvalidArgument => OCELLI_ERROR_INVALID_ARGUMENT,
        ErrorKind::InvalidImage => OCELLI_ERROR_INVALID_IMAGE,
        ErrorKind::InvalidConstraint => OCELLI_ERROR_INVALID_CONSTRAINT,
        ErrorKind::ContextOverflow => OCELLI_ERROR_CONTEXT_OVERFLOW,
        ErrorKind::LimitExceeded => OCELLI_ERROR_LIMIT_EXCEEDED,
        ErrorKind::ModelNotFound => OCELLI_ERROR_MODEL_NOT_FOUND,
        ErrorKind::UnsupportedModel => OCELLI_ERROR_UNSUPPORTED_MODEL,
        ErrorKind::InvalidModel => OCELLI_ERROR_INVALID_MODEL,
        ErrorKind::Download => OCELLI_ERROR_DOWNLOAD,
        ErrorKind::EngineNotFound => OCELLI_ERROR_ENGINE_NOT_FOUND,
        ErrorKind::DeviceUnavailable => OCELLI_ERROR_DEVICE_UNAVAILABLE,
        ErrorKind::Engine => OCELLI_ERROR_ENGINE,
        ErrorKind::Io => OCELLI_ERROR_IO,
        ErrorKind::Busy => OCELLI_ERROR_BUSY,
        ErrorKind::Cancelled => OCELLI_ERROR_CANCELLED,
        ErrorKind::DeadlineExceeded => OCELLI_ERROR_DEADLINE_EXCEEDED,
        ErrorKind::Forked => OCELLI_ERROR_FORKED,
        ErrorKind::InvalidAnswer => OCELLI_ERROR_INVALID_ANSWER,
        ErrorKind::Internal => OCELLI_ERROR_INTERNAL,
    }
}

/// The error's code; OCELLI_OK for null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_error_code(error: *const ocelli_error) -> ocelli_code {
    // SAFETY: the header's rules.
    unsafe { error.as_ref() }.map_or(ocelli_code::OCELLI_OK, |error| error.code)
}

/// The cause and the remedy, in English; "" for null. The text lives as long as the error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_error_message(error: *const ocelli_error) -> *const c_char {
    // SAFETY: the header's rules.
    unsafe { error.as_ref() }.map_or(c"".as_ptr(), |error| error.message.as_ptr())
}

/// Frees an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_error_free(error: *mut ocelli_error) {
    if !error.is_null() {
        // SAFETY: the header's rules.
        drop(unsafe { Box::from_raw(error) });
    }
}

#[cfg(test)]
#[test]
fn a_panic_becomes_an_error_with_its_text() {
    let error = guard(|| {
        crate::concurrency::threads::on_large_stack(|| panic!("row {}", std::hint::black_box(7)))
    });
    // SAFETY: `guard` has just made it.
    let error = unsafe { Box::from_raw(error) };
    assert_eq!(error.code as u32, ocelli_code::OCELLI_ERROR_INTERNAL as u32);
    // SAFETY: lent text ends in a NUL.
    assert!(
        unsafe { std::ffi::CStr::from_ptr(error.message.as_ptr()) }.to_bytes().ends_with(b"row 7")
    );
}
