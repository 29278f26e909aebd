//! Why a file cannot be decoded, in the same words for every format.

use std::fmt::Display;

use super::format::Format;
use crate::error::{Error, error};

pub(super) type Decoded<T> = Result<T, Fault>;

pub(super) enum Fault {
    Truncated,
    Damaged(String),
    /// The file is sound, and uses what this names.
    Unsupported(String),
    Other(Error),
}

impl Fault {
    pub(super) fn damaged(cause: impl Display) -> Self {
        Self::Damaged(cause.to_string().trim_end().into())
    }

    pub(super) fn unsupported(kind: impl Display) -> Self {
        Self::Unsupported(kind.to_string())
    }

    pub(super) fn in_format(self, format: Format) -> Error {
        let name = format.name();
        match self {
            Self::Truncated => {
                error!(InvalidImage, "the {name} picture is truncated; copy or download it again")
            }
            Self::Damaged(cause) => error!(
                InvalidImage,
                "the {name} picture is damaged or truncated ({cause}); copy or download it again"
            ),
            Self::Unsupported(kind) => error!(
                InvalidImage,
                "this kind of {name} picture cannot be read ({kind}); \
                 save it as an ordinary JPEG or PNG"
            ),
            Self::Other(error) => error,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}
