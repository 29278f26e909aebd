//! Cancel handles.

use super::arguments::Output;
use super::error::{guard, ocelli_error};
use super::handle::{free, shared};
use crate::Cancel;

/// Ends the requests that were started with it. Those keep its state alive, so it may be freed
/// while they run.
#[derive(Default)]
pub struct ocelli_cancel(pub(super) Cancel);

/// Makes a handle for the caller to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_cancel_new(cancel: *mut *mut ocelli_cancel) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe { Output::new(cancel, "cancel") }?.hand_over(ocelli_cancel(Cancel::new())))
}

/// Has its requests, later ones included, end with OCELLI_FINISH_CANCELLED, and its other calls
/// with OCELLI_ERROR_CANCELLED. Any thread may call this while another is inside one of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_cancel_trigger(cancel: *const ocelli_cancel) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe { shared(cancel, "cancel") }.map(|cancel| cancel.0.cancel()))
}

/// Frees the handle, and cancels nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_cancel_free(cancel: *mut ocelli_cancel) {
    // SAFETY: the header's rules.
    unsafe { free(cancel) }
}
