//! The one error type: a stable kind, and a message that names the cause and the remedy.

use std::fmt;
use std::path::Path;

use serde::Serialize;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs to act on. In JSON it is in snake case, as `invalid_answer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, option or message list is not valid.
    InvalidArgument,
    /// A picture is missing, damaged or in a format that cannot be read.
    InvalidImage,
    /// A schema, regular expression or grammar cannot be enforced.
    InvalidConstraint,
    /// The prompt does not fit the model's context.
    ContextOverflow,
    /// An input is larger than a stated limit.
    LimitExceeded,
    /// No such folder, and no such model on the hub or in its cache.
    ModelNotFound,
    /// The model is of a type, layout or format version that this build cannot run.
    UnsupportedModel,
    /// A model's files are incomplete or damaged.
    InvalidModel,
    /// A download failed or was refused.
    Download,
    /// No usable ONNX Runtime or OpenVINO library was found.
    EngineNotFound,
    /// The device is missing, or cannot run the model.
    DeviceUnavailable,
    /// The engine failed while loading or running a graph.
    Engine,
    /// A file could not be read or written.
    Io,
    /// The session is still producing another answer.
    Busy,
    /// The call was cancelled. A cancelled answer has a finish reason instead.
    Cancelled,
    /// The request's time was up.
    DeadlineExceeded,
    /// The engine was loaded before `fork()`, and this is the child.
    Forked,
    /// The model wrote a value that cannot be made to fit the constraint, such as 31 February.
    InvalidAnswer,
    /// A fault in ocelli itself.
    Internal,
}

/// A failure, with a message for people and a [kind](Error::kind) for programs.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// `action` completes "cannot ...", as in `Error::io("read", path, &error)`.
    pub(crate) fn io(action: &str, path: &Path, error: &std::io::Error) -> Self {
        error!(Io, "cannot {action} {}: {error}", path.display())
    }

    /// Says where the fault was met, and keeps the kind.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// A caller's text, or a report that may quote all of it, cut to fit into a message.
pub(crate) fn shortened(text: &str) -> String {
    const MOST_BYTES: usize = 300;
    if text.len() <= MOST_BYTES {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(MOST_BYTES)])
}

/// Builds an [`Error`] from a kind's name and a format string.
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($format)+))
    };
}

/// Returns an [`error!`] from the enclosing function.
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error::error!($($arguments)+))
    };
}

pub(crate) use {bail, error};
