//! One call of a tool.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::definition::check_name;
use crate::error::{Result, error};
use crate::storage::hash::{Hash, hash};
use crate::text::check_text_bytes;

/// Mistral's templates take no other length.
const ID_LENGTH: usize = 9;
const ID_LETTERS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// The model's request to run a tool.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// What the result refers to, in [`Message::tool_result`](crate::Message::tool_result).
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// A JSON object. In an answer it fits the tool's schema, and its numbers have all their digits.
    pub arguments: Box<RawValue>,
}

impl ToolCall {
    /// A call of an earlier turn. `arguments` is the text of a JSON object. Without an `id`, the
    /// results must come in the order of the calls.
    ///
    /// # Errors
    ///
    /// When no tool could have that name, or the arguments are not a JSON object.
    pub fn new(id: &str, name: &str, arguments: &str) -> Result<Self> {
        check_name(name)?;
        check_text_bytes(id.len() + arguments.len())?;
        let raw = RawValue::from_string(arguments.into()).map_err(|cause| unfit(name, &cause))?;
        let call = Self { id: id.into(), name: name.into(), arguments: raw };
        call.parsed_arguments()?;
        Ok(call)
    }

    pub(in crate::text) fn parsed_arguments(&self) -> Result<Map<String, Value>> {
        serde_json::from_str(self.arguments.get()).map_err(|cause| unfit(&self.name, &cause))
    }
}

fn unfit(name: &str, cause: &serde_json::Error) -> crate::Error {
    let cause = crate::error::shortened(&cause.to_string());
    error!(InvalidArgument, "the arguments of the call of {name} are not a JSON object: {cause}")
}

/// An id that every template takes. `place` tells the call from any other.
pub(super) fn id_for(place: &[&[u8]]) -> String {
    let digest: Hash = hash(place);
    let letter = |byte: &u8| char::from(ID_LETTERS[usize::from(*byte) % ID_LETTERS.len()]);
    digest[..ID_LENGTH].iter().map(letter).collect()
}

pub(super) fn is_short_id(id: &str) -> bool {
    id.len() == ID_LENGTH && id.bytes().all(|byte| ID_LETTERS.contains(&byte))
}
