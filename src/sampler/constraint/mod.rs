//! Constraints on an answer's text, enforced token by token with llguidance.

mod encoder;
mod failure;
mod lark;
mod lexicon;
mod matcher;
mod schema;
mod schema_size;

#[cfg(test)]
mod tests;

use llguidance::api::TopLevelGrammar;
use serde_json::Value;

use crate::error::{Result, error};
use crate::limits::CONSTRAINT_BYTES;
use crate::named::without_bom;
pub(super) use failure::guarded;
pub(super) use lexicon::Lexicon;
pub(super) use matcher::Matcher;

/// A form that the whole text of an answer must have.
///
/// An answer that ends by itself fits the constraint; one that a token limit cuts short may not.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Constraint {
    /// JSON that is valid under this JSON Schema, with fields in the order declared. A keyword
    /// that cannot be enforced is an error.
    JsonSchema(Value),
    /// Text that matches this pattern from start to end, in the syntax of the `regex` crate.
    Regex(String),
    /// Text that this Lark grammar derives from its `start` rule.
    Grammar(String),
    /// Exactly one of these texts.
    Choice(Vec<String>),
}

/// A constraint that is within the limits, as text for the compiler. Being text, it also tells
/// apart schemas that differ only in the order of their fields, which compare equal as values.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Source {
    kind: Kind,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    JsonSchema,
    Regex,
    Grammar,
    Choice,
}

impl Constraint {
    pub(crate) fn check_bytes(bytes: usize) -> Result<()> {
        CONSTRAINT_BYTES.check(
            bytes as u64,
            format_args!("the constraint has {bytes} bytes"),
            "shorten it",
        )
    }

    /// Recurses within the limits, so it needs the large stack.
    pub(super) fn to_source(&self) -> Result<Source> {
        let (kind, text) = match self {
            Self::JsonSchema(schema) => (Kind::JsonSchema, schema::prepare(schema)?),
            Self::Regex(pattern) => (Kind::Regex, lark::from_regex(pattern)?),
            Self::Grammar(grammar) => (Kind::Grammar, lark::prepare(without_bom(grammar))?),
            Self::Choice(choices) => (Kind::Choice, lark::from_choices(choices)?),
        };
        Ok(Source { kind, text })
    }
}

impl Source {
    fn to_grammar(&self) -> Result<TopLevelGrammar> {
        if self.kind != Kind::JsonSchema {
            return Ok(TopLevelGrammar::from_lark(self.text.clone()));
        }
        serde_json::from_str(&self.text)
            .map(TopLevelGrammar::from_json_schema)
            .map_err(|cause| error!(Internal, "cannot read a schema back: {cause}"))
    }
}
