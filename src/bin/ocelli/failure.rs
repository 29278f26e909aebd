//! Failures, by the exit code that each gives.

use std::io;
use std::process::ExitCode;

use ocelli::ErrorKind;

use crate::resumable::fault::Fault;
use crate::terminal;

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    /// A fault in the caller's input.
    Input(String),
    Other(String),
    /// All ran, and a limit cut an answer inside its constraint.
    CutOff(String),
    /// Whoever read the output has gone, as `head` does.
    OutputClosed,
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::Input(message) => (message, 2),
            Self::Other(message) => (message, 1),
            Self::CutOff(message) => (message, 3),
            Self::OutputClosed => return ExitCode::SUCCESS,
        };
        terminal::note(format_args!("error: {message}"));
        ExitCode::from(code)
    }
}

impl From<ocelli::Error> for Failure {
    fn from(error: ocelli::Error) -> Self {
        Fault::from(error).into()
    }
}

impl From<Fault> for Failure {
    fn from(Fault { kind, message }: Fault) -> Self {
        match kind {
            ErrorKind::InvalidArgument
            | ErrorKind::InvalidImage
            | ErrorKind::InvalidConstraint
            | ErrorKind::ContextOverflow
            | ErrorKind::LimitExceeded
            | ErrorKind::ModelNotFound
            | ErrorKind::UnsupportedModel
            | ErrorKind::InvalidModel
            | ErrorKind::DeviceUnavailable => Self::Input(message),
            _ => Self::Other(message),
        }
    }
}

/// For writes to standard output.
impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::Other(format!("cannot write the output: {cause}")),
        }
    }
}
