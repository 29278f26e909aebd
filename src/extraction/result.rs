//! What an extraction gives back. The fields' names are those of `ocelli extract`'s rows.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::error::{Result, error};
use crate::feedback::Warning;
use crate::request::{Timings, Usage};

/// The values that a document shows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Extraction {
    /// JSON that is valid under the schema, with numbers as exact as they were printed.
    pub value: Box<RawValue>,
    /// Each value that was read or found absent, with a JSON Pointer to it, in the schema's order.
    #[serde(serialize_with = "as_object")]
    pub fields: Vec<(String, Field)>,
    /// What was ambiguous, changed or left out.
    pub warnings: Vec<Warning>,
    /// Token counts, summed over all the questions. `cached_tokens` are those that they shared.
    pub usage: Usage,
    /// Where the time went.
    pub timings: Timings,
}

/// How one value was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Field {
    /// From 0 to 1. It ranks values from doubtful to sure; choose a threshold on your own documents.
    pub confidence: f32,
    /// What the model read, before it was converted. Choices and absent values have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub printed: Option<String>,
    /// For an enum or a boolean, each choice with its probability. One that is not a string is
    /// named by its JSON.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_object")]
    pub probabilities: Vec<(String, f32)>,
}

impl Extraction {
    /// The value as a type of yours, or as a [`serde_json::Value`].
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) when the type does not take what the
    /// schema allows.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.value.get())
            .map_err(|cause| error!(InvalidArgument, "the value does not fit the type: {cause}"))
    }

    /// The field at a JSON Pointer, such as `/total`.
    pub fn field(&self, pointer: &str) -> Option<&Field> {
        self.fields.iter().find(|(own, _)| own == pointer).map(|(_, field)| field)
    }
}

fn as_object<T: Serialize, S: Serializer>(pairs: &[(String, T)], to: S) -> Result<S::Ok, S::Error> {
    IndexMap::<_, _>::from_iter(pairs.iter().map(|(name, value)| (name, value))).serialize(to)
}
