//! What a caller should know about a request that has nonetheless been answered.

use std::fmt;

use serde::Serialize;

/// Something in a request or its answer that was ambiguous, changed or left out.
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

impl Warning {
    /// The target under which a warning is logged that an answer also carries.
    pub const LOG_TARGET: &str = "ocelli::answer";

    pub(crate) fn about_request(code: &'static str, message: String) -> Self {
        Self { code, message, path: None }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_deref() {
            None | Some("") => f.write_str(&self.message),
            Some(path) => write!(f, "{path}: {}", self.message),
        }
    }
}
