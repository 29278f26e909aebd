//! Setting options by name, which is how C and config files reach them.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result, bail, error, shortened};
use crate::limits::OPTION_BYTES;
use crate::limits::memory::check_memory;
use crate::storage::without_bom;

/// Gives a struct `FIELDS` and `set_field` for the fields listed.
macro_rules! named_options {
    ($options:ident { $($field:ident),+ }) => {
        impl $options {
            pub(crate) const FIELDS: &[&str] = &[$(stringify!($field)),+];

            fn set_field(&mut self, name: &str, value: serde_json::Value) -> $crate::Result<()> {
                match name {
                    $(stringify!($field) => self.$field = $crate::options::parse(name, value)?,)+
                    _ => return Err($crate::options::unknown(name, Self::FIELDS)),
                }
                Ok(())
            }
        }
    };
}
pub(crate) use named_options;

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

pub(crate) fn unknown(name: &str, known: &[&str]) -> Error {
    let remedy = match near_miss(name, known) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None => format!("the options are {}", known.join(", ")),
    };
    error!(InvalidArgument, "there is no option {:?}; {remedy}", shortened(name))
}

/// The known name that `name` is a slip of the keyboard for, or spells in another case.
pub(crate) fn near_miss<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    let typed =
        Some(name).filter(|name| name.len() < 64).map(|name| Vec::from_iter(letters(name)))?;
    let slips = |&known: &&'a str| {
        // Short words that differ by a letter are other words: `step` and `stop`, `speed` and `seed`.
        let most = known.len() / 7;
        let is_close = letters(known).filter(|letter| !typed.contains(letter)).nth(most).is_none();
        let slips = is_close
            .then(|| strsim::generic_damerau_levenshtein(&typed, &Vec::from_iter(letters(known))));
        slips.filter(|&slips| slips <= most).map(|slips| (slips, known))
    };
    known.iter().filter_map(slips).min().map(|(_, known)| known)
}
