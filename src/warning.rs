//! What a caller should know about an answer that is nonetheless valid.

use std::fmt;

use serde::Serialize;

/// Something that was ambiguous in an answer, or that was changed or left out to make it valid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// For programs to act on, such as `ambiguous_date`. `docs/values.md` lists the codes.
    pub code: &'static str,
    /// For people.
    pub message: String,
    /// A JSON Pointer to the value, if the answer is JSON. It is empty for the whole answer.
    pub path: Option<String>,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_deref() {
            None | Some("") => f.write_str(&self.message),
            Some(path) => write!(f, "{path}: {}", self.message),
        }
    }
}
