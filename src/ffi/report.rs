//! The calls that need no loaded model.

use std::ffi::c_char;

use super::arguments::{Lent, Output, TextOutput, text};
use super::error::{guard, ocelli_error};
use super::handle::{free, or_default, shared};
use super::messages::ocelli_messages;
use super::options::ocelli_options;
use crate::pipeline::inspect_with;

/// A JSON object, to which later releases may add fields. It is immutable.
pub struct ocelli_report(Lent);

/// Makes the report of `ocelli inspect --json` for the caller to free: what a model is, and what it
/// would be fed. It needs no weights and no engine. `messages` and `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_inspect(
    name: *const c_char,
    name_length: usize,
    messages: *const ocelli_messages,
    options: *const ocelli_options,
    report: *mut *mut ocelli_report,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (name, messages, options, output) = unsafe {
            (
                text(name, name_length, "name")?,
                or_default(messages, "messages")?,
                or_default(options, "options")?,
                Output::new(report, "report")?,
            )
        };
        let found = inspect_with(name, &messages.0, &options.generation, &options.load)?;
        output.hand_over(ocelli_report(Lent::new(found.to_string())))
    })
}

/// Makes the report of `ocelli doctor --json` for the caller to free: the engines and devices that
/// a load would find. It loads their libraries. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_engines(
    options: *const ocelli_options,
    report: *mut *mut ocelli_report,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (options, output) =
            unsafe { (or_default(options, "options")?, Output::new(report, "report")?) };
        output.hand_over(ocelli_report(Lent::new(crate::engines(&options.load).to_string())))
    })
}

/// The report's text, which lives as long as the report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_report_json(
    report: *const ocelli_report,
    json: *mut *const c_char,
    length: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        TextOutput::new(json, length, "json")?.lend(Some(&shared(report, "report")?.0))
    })
}

/// Frees the report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_report_free(report: *mut ocelli_report) {
    // SAFETY: the header's rules.
    unsafe { free(report) }
}

/// Writes a self-contained copy of a model into a new or empty folder, to ship and to load like any
/// other. It needs no engine. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_prepare(
    name: *const c_char,
    name_length: usize,
    folder: *const c_char,
    folder_length: usize,
    options: *const ocelli_options,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        crate::prepare(
            text(name, name_length, "name")?,
            text(folder, folder_length, "folder")?,
            &or_default(options, "options")?.load,
        )
    })
}
