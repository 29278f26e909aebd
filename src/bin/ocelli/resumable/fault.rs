//! The failure of one row, which does not stop the others.

use ocelli::ErrorKind;

/// Why a row has no answer.
#[derive(Clone)]
pub struct Fault {
    pub kind: ErrorKind,
    pub message: String,
}

impl Fault {
    /// As the output spells it.
    pub fn kind_name(&self) -> String {
        serde_json::json!(self.kind).as_str().unwrap_or_default().into()
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::InvalidArgument, message: message.into() }
    }
}

impl From<ocelli::Error> for Fault {
    fn from(error: ocelli::Error) -> Self {
        Self { kind: error.kind(), message: error.to_string() }
    }
}
