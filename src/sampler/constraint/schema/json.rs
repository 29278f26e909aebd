//! JSON whose numbers are exact.

use std::fmt;

use bigdecimal::BigDecimal;
use indexmap::IndexMap;
use serde::de::Error as _;
use serde_json::value::RawValue;

/// Arithmetic takes time and memory by the exponent. This is well past the range of a double.
const LARGEST_SCALE: u64 = 2000;

/// Equality is JSON Schema's: `1.0` is `1`, and the order of keys does not count.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::sampler::constraint) enum Json {
    Null,
    Boolean(bool),
    Number(BigDecimal),
    String(String),
    Array(Vec<Json>),
    Object(IndexMap<String, Json>),
}

impl Json {
    /// Recurses as deep as the text is nested, which the caller must have bounded.
    pub(in crate::sampler::constraint) fn parse(text: &[u8]) -> serde_json::Result<Self> {
        Self::of(serde_json::from_slice(text)?)
    }

    fn of(raw: &RawValue) -> serde_json::Result<Self> {
        let text = raw.get();
        Ok(match text.as_bytes()[0] {
            b'n' => Self::Null,
            first @ (b't' | b'f') => Self::Boolean(first == b't'),
            b'"' => Self::String(serde_json::from_str(text)?),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text)?;
                Self::Array(items.into_iter().map(Self::of).collect::<Result<_, _>>()?)
            }
            b'{' => {
                let members: IndexMap<String, &RawValue> = serde_json::from_str(text)?;
                let members = members.into_iter().map(|(name, raw)| Ok((name, Self::of(raw)?)));
                Self::Object(members.collect::<serde_json::Result<_>>()?)
            }
            _ => Self::Number(number(text).ok_or_else(|| {
                serde_json::Error::custom(format!("a number has over {LARGEST_SCALE} digits"))
            })?),
        })
    }

    pub(super) fn get(&self, name: &str) -> Option<&Self> {
        self.as_object()?.get(name)
    }

    pub(super) fn as_object(&self) -> Option<&IndexMap<String, Self>> {
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    pub(super) fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub(super) fn as_number(&self) -> Option<&BigDecimal> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub(super) fn as_bool(&self) -> Option<bool> {
        if let Self::Boolean(flag) = self { Some(*flag) } else { None }
    }

    /// Follows a JSON Pointer.
    pub(super) fn at(&self, pointer: &str) -> Option<&Self> {
        pointer.split('/').skip(1).try_fold(self, |value, step| match value {
            Self::Array(items) => items.get(step.parse::<usize>().ok()?),
            _ => value.get(&step.replace("~1", "/").replace("~0", "~")),
        })
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(flag) => flag.fmt(f),
            Self::Number(number) => number.write_plain_string(f),
            Self::String(text) => write!(f, "\"{}\"", escaped(text)),
            Self::Array(items) => {
                write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(","))
            }
            Self::Object(members) => {
                let member = |(name, value): (&String, _)| format!("\"{}\":{value}", escaped(name));
                write!(f, "{{{}}}", Vec::from_iter(members.iter().map(member)).join(","))
            }
        }
    }
}

/// `None` for a number that is too long to compute with.
pub(in crate::sampler::constraint) fn number(text: &str) -> Option<BigDecimal> {
    let number: BigDecimal = (text.len() as u64 <= LARGEST_SCALE).then(|| text.parse())?.ok()?;
    (number.fractional_digit_count().unsigned_abs() <= LARGEST_SCALE).then_some(number)
}

/// A JSON Pointer, one step further.
pub(crate) fn below(pointer: &str, step: impl ToString) -> String {
    format!("{pointer}/{}", step.to_string().replace('~', "~0").replace('/', "~1"))
}

/// What stands between the quotes when `text` is written as JSON.
pub(in crate::sampler::constraint) fn escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
