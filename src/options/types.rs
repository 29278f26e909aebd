//! The Rust types that an option may have.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};
use serde_json::{Map, Value};

use super::description::{Description, Kind};
use crate::error::Result;

pub(crate) trait OptionType {
    const IS_OPTIONAL: bool = false;

    fn kind() -> Kind;

    fn check(&self, _: &Description) -> Result<()> {
        Ok(())
    }

    /// Takes from a model's value what a request has left open.
    fn inherit(&mut self, _model: &Self) {}
}

impl<T: OptionType + Clone> OptionType for Option<T> {
    const IS_OPTIONAL: bool = true;

    fn kind() -> Kind {
        T::kind()
    }

    fn check(&self, row: &Description) -> Result<()> {
        self.as_ref().map_or(Ok(()), |value| value.check(row))
    }

    fn inherit(&mut self, model: &Self) {
        if self.is_none() {
            self.clone_from(model);
        }
    }
}

impl OptionType for Vec<u32> {
    fn kind() -> Kind {
        Kind::TokenIds
    }

    fn inherit(&mut self, model: &Self) {
        self.extend(model);
    }
}

macro_rules! kinds {
    ($($type:ty => $kind:ident $(as $float:ty)?,)+) => {$(
        impl OptionType for $type {
            fn kind() -> Kind {
                Kind::$kind
            }

            $(fn check(&self, row: &Description) -> Result<()> {
                row.check(*self as $float, self)
            })?
        }
    )+};
}

kinds! {
    bool => Switch,
    usize => Count as f64,
    u64 => U64 as f64,
    f32 => Number as f64,
    String => Text,
    PathBuf => Path,
    Value => Json,
    Map<String, Value> => Json,
    Vec<String> => Texts,
    BTreeMap<u32, f32> => Biases,
    BTreeMap<String, String> => Properties,
}

/// The kind of an enum, whose words are those that serde reads.
pub(crate) fn kind_of_enum<T: DeserializeOwned>() -> Kind {
    let Words(words) = T::deserialize(StrDeserializer::new("")).err().unwrap_or(Words(&[]));
    let path = std::any::type_name::<T>();
    Kind::Word { type_name: path.rsplit("::").next().unwrap_or(path), words }
}

/// serde names an enum's variants only to the error for an unknown one.
#[derive(Debug)]
struct Words(&'static [&'static str]);

impl de::Error for Words {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(&[])
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self(expected)
    }
}

impl fmt::Display for Words {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(", "))
    }
}

impl std::error::Error for Words {}
