//! Options, set by name.

use std::ffi::c_char;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::arguments::{Lent, Output, text};
use super::cancel::ocelli_cancel;
use super::error::{guard, ocelli_error};
use super::handle::{exclusive, free, or_default, shared};
use crate::error::{Result, error};
use crate::{GenerationOptions, LoadOptions, options};

/// Options by name, as docs/options.md lists them. Loading reads the loading options and a request
/// the others, so one object can serve both. Each call copies what it needs.
///
/// A setter refuses an unknown name or an unsuitable value, and then changes nothing.
#[derive(Clone, Default)]
pub struct ocelli_options {
    pub(super) load: LoadOptions,
    pub(super) generation: GenerationOptions,
}

/// An option's value, as its setter got it.
enum Given<'a> {
    Value(Value),
    Json(&'a str),
}

/// # Safety
/// The header's rules.
unsafe fn set<'a>(
    options: *mut ocelli_options,
    name: *const c_char,
    name_length: usize,
    value: impl FnOnce(&str) -> Result<Given<'a>>,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: as the caller promises.
        let (mut options, name) =
            unsafe { (exclusive(options, "options")?, text(name, name_length, "name")?) };
        let (for_requests, is_for_loading) =
            (GenerationOptions::names(), LoadOptions::FIELDS.contains(&name));
        if !is_for_loading && !for_requests.contains(&name) {
            return Err(options::unknown(name, &[LoadOptions::FIELDS, &for_requests].concat()));
        }
        match (value(name)?, is_for_loading) {
            (Given::Value(value), true) => options.load.set(name, value),
            (Given::Json(json), true) => options.load.set(name, options::parse_json(name, json)?),
            (Given::Value(value), false) => options.generation.set(name, value),
            (Given::Json(json), false) => options.generation.set_json(name, json),
        }
    })
}

/// The names that the setters take, as a JSON object with the lists "loading" and "generation".
/// The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn ocelli_options_names() -> *const c_char {
    static NAMES: LazyLock<Lent> = LazyLock::new(|| {
        let names =
            json!({ "loading": LoadOptions::FIELDS, "generation": GenerationOptions::names() });
        Lent::new(names.to_string())
    });
    NAMES.as_ptr()
}

/// Makes a set of default options for the caller to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_new(
    options: *mut *mut ocelli_options,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe { Output::new(options, "options") }?.hand_over(ocelli_options::default()))
}

/// Makes an independent copy for the caller to free, with the same cancel handle and progress
/// callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_clone(
    options: *const ocelli_options,
    copy: *mut *mut ocelli_options,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe { Output::new(copy, "copy")?.hand_over(shared(options, "options")?.clone()) })
}

/// Sets a whole number, such as "max_new_tokens".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_set_int(
    options: *mut ocelli_options,
    name: *const c_char,
    name_length: usize,
    value: i64,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe { set(options, name, name_length, |_| Ok(Given::Value(value.into()))) }
}

/// Sets a number, such as "temperature".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_set_float(
    options: *mut ocelli_options,
    name: *const c_char,
    name_length: usize,
    value: f64,
) -> *mut ocelli_error {
    let number = |name: &str| {
        let number = serde_json::Number::from_f64(value).map(|number| Given::Value(number.into()));
        number.ok_or_else(|| error!(InvalidArgument, "{name} is {value}; it must be finite"))
    };
    // SAFETY: the header's rules.
    unsafe { set(options, name, name_length, number) }
}

/// Sets a switch, such as "ignore_eos". Any value but 0 is true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_set_bool(
    options: *mut ocelli_options,
    name: *const c_char,
    name_length: usize,
    value: i32,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe { set(options, name, name_length, |_| Ok(Given::Value((value != 0).into()))) }
}

/// Sets a text, such as "precision", "regex", or "json_schema" from the schema's text. A constraint
/// replaces any earlier one, and is compiled when a request starts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_set_string(
    options: *mut ocelli_options,
    name: *const c_char,
    name_length: usize,
    value: *const c_char,
    value_length: usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe {
        set(options, name, name_length, |name| {
            let value = text(value, value_length, "value")?;
            options::check_length(name, value).map(|()| Given::Value(value.into()))
        })
    }
}

/// Sets any option from JSON, which is how lists and maps are given. `null` unsets an option that
/// has no fixed default. A schema's numbers keep all their digits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_set_json(
    options: *mut ocelli_options,
    name: *const c_char,
    name_length: usize,
    json: *const c_char,
    json_length: usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe { set(options, name, name_length, |_| text(json, json_length, "json").map(Given::Json)) }
}

/// Lets `cancel` end the requests that start with these options, and any download or writing of
/// graphs that a load with them does. The options keep its state alive. Null removes it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_set_cancel(
    options: *mut ocelli_options,
    cancel: *const ocelli_cancel,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut options, cancel) =
            unsafe { (exclusive(options, "options")?, or_default(cancel, "cancel")?) };
        options.generation.cancel = cancel.0.clone();
        options.load.cancel = cancel.0.clone();
        Ok(())
    })
}

/// Frees the options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_free(options: *mut ocelli_options) {
    // SAFETY: the header's rules.
    unsafe { free(options) }
}
