//! Setting options by name, which is how C and config files reach them.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result, error};

/// Gives a struct `FIELDS` and `set_field` for the fields listed.
macro_rules! named_options {
    ($options:ident { $($field:ident),+ }) => {
        impl $options {
            pub(crate) const FIELDS: &[&str] = &[$(stringify!($field)),+];

            fn set_field(&mut self, name: &str, value: serde_json::Value) -> $crate::Result<()> {
                match name {
                    $(stringify!($field) => self.$field = $crate::named::parse(name, value)?,)+
                    _ => return Err($crate::named::unknown(name, Self::FIELDS)),
                }
                Ok(())
            }
        }
    };
}
pub(crate) use named_options;

pub(crate) fn parse<T: DeserializeOwned>(name: &str, value: Value) -> Result<T> {
    T::deserialize(value).map_err(|cause| error!(InvalidArgument, "the option {name}: {cause}"))
}

pub(crate) fn unknown(name: &str, known: &[&str]) -> Error {
    error!(InvalidArgument, "there is no option {name:?}; the options are {}", known.join(", "))
}

/// Windows editors start a file with this mark, and callers pass files on as they are.
pub(crate) fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}
