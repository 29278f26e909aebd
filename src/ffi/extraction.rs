//! A document's values, read in one call.

use std::ffi::c_char;

use super::arguments::{Lent, Output, TextOutput, text};
use super::error::{guard, ocelli_error};
use super::fields::{Fields, ocelli_choice, ocelli_field};
use super::generation::{LentWarning, ocelli_timings, ocelli_usage, ocelli_warning};
use super::handle::{free, shared};
use super::messages::ocelli_messages;
use super::model::ocelli_model;
use super::options::ocelli_options;
use crate::error::bail;
use crate::{Extraction, Timings, Usage};

/// The values that a document shows, and how sure each is. It is immutable, and all the text that it
/// lends lives as long as it does.
pub struct ocelli_extraction {
    json: Lent,
    value: Lent,
    fields: Fields,
    warnings: Vec<LentWarning>,
    usage: Usage,
    timings: Timings,
}

impl ocelli_extraction {
    fn new(whole: &Extraction) -> Self {
        Self {
            json: Lent::new(serde_json::to_string(whole).expect("its keys are strings")),
            value: Lent::new(whole.value.get().into()),
            fields: Fields::new(&whole.value, &whole.fields),
            warnings: whole.warnings.iter().map(LentWarning::new).collect(),
            usage: whole.usage,
            timings: whole.timings,
        }
    }
}

/// Reads the values of the options' "json_schema" from the last message, which is the user's, field
/// by field. That message has the pictures, PDF pages, clip or text, and may have an instruction.
/// The result is for the caller to free. The model runs within this call, which a cancel ends with
/// OCELLI_ERROR_CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_model_extract(
    model: *const ocelli_model,
    messages: *const ocelli_messages,
    options: *const ocelli_options,
    extraction: *mut *mut ocelli_extraction,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (model, messages, options, output) = unsafe {
            (
                shared(model, "model")?,
                shared(messages, "messages")?,
                shared(options, "options")?,
                Output::new(extraction, "extraction")?,
            )
        };
        let whole = model.model.extract(&messages.0, &options.generation)?;
        output.hand_over(ocelli_extraction::new(&whole))
    })
}

/// All of it as a JSON object, with "value", "fields", "warnings", "usage" and "timings".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_json(
    extraction: *const ocelli_extraction,
    json: *mut *const c_char,
    length: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        TextOutput::new(json, length, "json")?.lend(Some(&shared(extraction, "extraction")?.json))
    })
}

/// The value alone, as JSON that is valid under the schema.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_value(
    extraction: *const ocelli_extraction,
    json: *mut *const c_char,
    length: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        TextOutput::new(json, length, "json")?.lend(Some(&shared(extraction, "extraction")?.value))
    })
}

/// How many values were read or found absent. Arrays and objects count by what they hold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_field_count(
    extraction: *const ocelli_extraction,
    count: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Output::new(count, "count")?.set(shared(extraction, "extraction")?.fields.count())
    })
}

/// The field at `index`, which counts from 0 in the schema's order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_field(
    extraction: *const ocelli_extraction,
    index: usize,
    field: *mut ocelli_field,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Output::new(field, "field")?.set_sized(shared(extraction, "extraction")?.fields.at(index)?)
    })
}

/// What is at a JSON Pointer, such as "/total", "/items" or "/items/0/price"; "" is the whole value.
/// Where there is nothing, the kind is OCELLI_VALUE_ABSENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_find(
    extraction: *const ocelli_extraction,
    pointer: *const c_char,
    pointer_length: usize,
    field: *mut ocelli_field,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let pointer = text(pointer, pointer_length, "pointer")?;
        let found = shared(extraction, "extraction")?.fields.find(pointer)?;
        Output::new(field, "field")?.set_sized(found)
    })
}

/// The choice at `index` of the field at a JSON Pointer. They count from 0, to its `choice_count`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_choice(
    extraction: *const ocelli_extraction,
    pointer: *const c_char,
    pointer_length: usize,
    index: usize,
    choice: *mut ocelli_choice,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let pointer = text(pointer, pointer_length, "pointer")?;
        let output = Output::new(choice, "choice")?;
        output.set_sized(shared(extraction, "extraction")?.fields.choice(pointer, index)?)
    })
}

/// How many warnings it has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_warning_count(
    extraction: *const ocelli_extraction,
    count: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Output::new(count, "count")?.set(shared(extraction, "extraction")?.warnings.len())
    })
}

/// The warning at `index`, which counts from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_warning(
    extraction: *const ocelli_extraction,
    index: usize,
    warning: *mut ocelli_warning,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (state, output) =
            unsafe { (shared(extraction, "extraction")?, Output::new(warning, "warning")?) };
        let Some(found) = state.warnings.get(index) else {
            let count = state.warnings.len();
            bail!(InvalidArgument, "`index` is {index}, and the extraction has {count} warnings");
        };
        // SAFETY: the header's rules.
        unsafe { output.set_sized(found.into()) }
    })
}

/// The token counts, summed over all the questions. `cached_tokens` are those that they shared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_usage(
    extraction: *const ocelli_extraction,
    usage: *mut ocelli_usage,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Output::new(usage, "usage")?.set_sized(shared(extraction, "extraction")?.usage.into())
    })
}

/// Where the time went.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_timings(
    extraction: *const ocelli_extraction,
    timings: *mut ocelli_timings,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Output::new(timings, "timings")?.set_sized(shared(extraction, "extraction")?.timings.into())
    })
}

/// Frees the extraction.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_extraction_free(extraction: *mut ocelli_extraction) {
    // SAFETY: the header's rules.
    unsafe { free(extraction) }
}
