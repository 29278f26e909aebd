//! Options, set by name.

use std::ffi::c_char;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::arguments::{Lent, Output, text};
use super::cancel::ocelli_cancel;
use super::error::{guard, ocelli_error};
use super::handle::{exclusive, free, or_default};
use crate::error::{Result, bail, error};
use crate::limits::OPTION_BYTES;
use crate::named::without_bom;
use crate::{GenerationOptions, LoadOptions, named};

/// Options by name, as docs/options.md lists them. Loading reads the loading options and a request
/// the others, so one object can serve both. Each call copies what it needs.
///
/// A setter refuses an unknown name or an unsuitable value, and then changes nothing.
#[derive(Default)]
pub struct ocelli_options {
    pub(super) load: LoadOptions,
    pub(super) generation: GenerationOptions,
}

/// # Safety
/// The header's rules.
unsafe fn set(
    options: *mut ocelli_options,
    name: *const c_char,
    name_length: usize,
    value: impl FnOnce(&str) -> Result<Value>,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: as the caller promises.
        let (mut options, name) =
            unsafe { (exclusive(options, "options")?, text(name, name_length, "name")?) };
        let for_requests = GenerationOptions::names();
        if LoadOptions::FIELDS.contains(&name) {
            options.load.set(name, value(name)?)
        } else if for_requests.contains(&name) {
            options.generation.set(name, value(name)?)
        } else {
            Err(named::unknown(name, &[LoadOptions::FIELDS, &for_requests].concat()))
        }
    })
}

/// Checks a value's length before it is copied or parsed.
fn bounded<'a>(name: &str, value: &'a str) -> Result<&'a str> {
    if value.len() > OPTION_BYTES {
        bail!(LimitExceeded, "the value for {name} is over the limit of {OPTION_BYTES} bytes");
    }
    Ok(value)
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

/// Sets a whole number, such as "max_new_tokens".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_set_int(
    options: *mut ocelli_options,
    name: *const c_char,
    name_length: usize,
    value: i64,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe { set(options, name, name_length, |_| Ok(value.into())) }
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
        let number = serde_json::Number::from_f64(value).map(Value::Number);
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
    unsafe { set(options, name, name_length, |_| Ok((value != 0).into())) }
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
            bounded(name, text(value, value_length, "value")?).map(Value::from)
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
    let parse = |name: &str| {
        // SAFETY: the header's rules.
        let json = bounded(name, unsafe { text(json, json_length, "json") }?)?;
        let value: Value = serde_json::from_str(without_bom(json)).map_err(|cause| {
            error!(InvalidArgument, "the value for {name} is not JSON: {cause}")
        })?;
        // A `Value` has rounded any number beyond 64 bits.
        Ok(if name == "json_schema" && value.is_object() { json.into() } else { value })
    };
    // SAFETY: the header's rules.
    unsafe { set(options, name, name_length, parse) }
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
