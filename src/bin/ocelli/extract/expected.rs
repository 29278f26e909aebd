//! The lines of an `--expect` file.

use std::num::NonZeroUsize;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::row::even_null;
use crate::not_json::with_cause;

#[derive(Deserialize)]
pub struct Expected<'a> {
    pub source: String,
    pub page: Option<NonZeroUsize>,
    pub start: Option<f64>,
    /// `None` in an earlier output's row that failed.
    #[serde(borrow, default, deserialize_with = "even_null")]
    pub value: Option<&'a RawValue>,
    error: Option<IgnoredAny>,
    /// Shows that `extract` wrote the source.
    pub produced_by: Option<IgnoredAny>,
}

impl<'a> Expected<'a> {
    /// `None` for a blank line.
    pub fn parse(line: &'a [u8]) -> Result<Option<Self>, String> {
        let text = str::from_utf8(line).map_err(|_| "is not UTF-8; save the file as that")?;
        // Files that were joined have a byte-order mark at each seam.
        let text = text.trim_start_matches('\u{feff}').trim();
        let fault = |why: &str| {
            format!(
                r#"{why}; give one object on each line, such as {{"source": "a.pdf", "value": {{"total": 9.5}}}}"#
            )
        };
        if text.is_empty() {
            return Ok(None);
        } else if !text.starts_with('{') {
            return Err(fault(&with_cause("is not a JSON object", text)));
        }
        match serde_json::from_str::<Self>(text) {
            Ok(Self { value: None, error: None, .. }) => Err(fault("has no \"value\"")),
            Ok(row) => match row.value.and_then(|value| ocelli::repeated_key(value.get())) {
                Some(key) => Err(format!("has {key:?} twice in one object; remove one")),
                None => Ok(Some(row)),
            },
            Err(cause) => {
                let cause = cause.to_string().replace(" line 1 ", " ");
                Err(fault(&with_cause(format_args!("cannot be read: {cause}"), text)))
            }
        }
    }
}
