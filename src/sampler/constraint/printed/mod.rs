//! Values as documents print them, and how each converts to the spelling that a caller asked for.

mod calendar;
mod moment;
pub(super) mod number;
mod scale;
mod words;

use serde::{Deserialize, Serialize};

use super::transcript::Remark;
use crate::error::{Error, error};
use crate::feedback::Warning;
pub(super) use moment::Moment;
pub(super) use scale::{is_currency, is_scale_word};
pub(super) use words::{Span, Words};

/// How to read a date such as `03/04/2025`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DateOrder {
    /// Day, month, year: 3 April.
    Dmy,
    /// Month, day, year: 4 March.
    Mdy,
}

/// A printed value, read.
pub(super) struct Conversion {
    pub text: String,
    /// Their warnings have no path yet.
    pub remarks: Vec<Remark>,
}

/// Why a printed value has no valid reading. It completes "which ...", and ends in a remedy.
pub(super) type Refusal = &'static str;

pub(super) const NO_MATCH: Refusal =
    "does not match the pattern once it is converted; widen the pattern if it is right";

/// Compiles one of our own patterns. The texts are short, so it goes without the lazy DFA, whose
/// caches would grow on each thread.
fn compiled(pattern: &str) -> regex::Regex {
    regex::RegexBuilder::new(pattern).dfa_size_limit(0).build().expect("the pattern is valid")
}

pub(super) fn warning(code: &'static str, message: String) -> Warning {
    Warning { code, message, path: None }
}

pub(super) fn fault(printed: &[u8], path: Option<&str>, why: &str) -> Error {
    let printed = crate::error::shortened(&String::from_utf8_lossy(printed));
    let place = match path {
        None => String::new(),
        Some("") => " as the whole answer".into(),
        Some(path) => format!(" at {}", path.escape_debug()),
    };
    error!(InvalidAnswer, "the model wrote {printed:?}{place}, which {why}")
}

/// Whether these bytes may stand after a whole value and be no part of it, as a full stop does.
pub(super) fn is_dangling(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| {
        text.chars().all(|c| {
            c.is_whitespace() || matches!(c, '.' | ',' | '\'' | '’' | '/' | ':' | '-' | '–' | '(')
        })
    })
}

/// For a value that was ended while the model wanted to add to it.
pub(super) fn cut(written: &str) -> Warning {
    let written = crate::error::shortened(written);
    warning(
        "value_cut",
        format!("the value ends at {written:?}, where the model wanted to add what it cannot hold"),
    )
}
