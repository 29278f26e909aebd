//! An option's value from JSON.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Result, bail, error, shortened};
use crate::limits::OPTION_BYTES;
use crate::limits::memory::check_memory;
use crate::storage::without_bom;

/// The memory that a `Value` may take for each byte of its text, as in `[0,0,0]`.
const VALUE_BYTES_PER_BYTE: u64 = 80;

pub(crate) fn parse<T: DeserializeOwned>(name: &str, mut value: Value) -> Result<T> {
    T::deserialize(&value)
        .or_else(|_| {
            make_integers(&mut value);
            T::deserialize(&value)
        })
        .map_err(|cause| {
            error!(InvalidArgument, "the option {name}: {}", shortened(&cause.to_string()))
        })
}

/// Spreadsheets and data frames write 4 as `4.0`.
fn make_integers(value: &mut Value) {
    const LARGEST_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    match (value.as_f64(), value) {
        (_, Value::Array(items)) => items.iter_mut().for_each(make_integers),
        (Some(number), value) if number.fract() == 0.0 && number.abs() < LARGEST_EXACT => {
            *value = (number as i64).into();
        }
        _ => {}
    }
}

/// An option's value from its JSON text.
pub(crate) fn parse_json(name: &str, json: &str) -> Result<Value> {
    check_length(name, json)?;
    check_memory(
        json.len() as u64 * VALUE_BYTES_PER_BYTE,
        &format!("the value for {name}"),
        "shorten it",
    )?;
    serde_json::from_str(without_bom(json))
        .map_err(|cause| error!(InvalidArgument, "the value for {name} is not JSON: {cause}"))
}

/// For a value that has not yet been copied or parsed.
pub(crate) fn check_length(name: &str, value: &str) -> Result<()> {
    if value.len() > OPTION_BYTES {
        bail!(LimitExceeded, "the value for {name} is over the limit of {OPTION_BYTES} bytes");
    }
    Ok(())
}
