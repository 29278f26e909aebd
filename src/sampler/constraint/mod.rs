//! Constraints on an answer's text, enforced token by token.

mod automata;
mod encoder;
mod failure;
mod follower;
mod grammar;
mod lexicon;
mod matcher;
mod pattern_size;
mod printed;
mod schema;
mod shape;
mod transcript;
mod value;

#[cfg(test)]
mod tests;

use serde::Serialize;
use serde_json::Value;

use crate::concurrency::Cancel;
use crate::error::{Result, bail, shortened};
use crate::limits::CONSTRAINT_BYTES;
use crate::limits::memory::check_memory;
use crate::storage::repeated_key::repeated_key;
use crate::storage::without_bom;
use automata::Automata;
pub(super) use failure::guarded;
use follower::Follower;
use grammar::{GrammarFollower, lark};
pub(super) use lexicon::Lexicon;
pub(super) use matcher::{Matcher, Wish};
pub use printed::DateOrder;
use printed::Words;
use schema::json::Json;
pub(crate) use schema::{json::below, outline};
use shape::Shapes;
pub(crate) use transcript::Transcript;
use value::{TaggedFollower, ValueFollower};

/// The most memory that compiling a long constraint was seen to take for each of its bytes.
const MEMORY_PER_BYTE: u64 = 400;

/// A form that the whole text of an answer must have.
///
/// An answer that ends by itself fits the constraint; one that a token limit cuts short may not.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Constraint {
    /// JSON that is valid under this JSON Schema, with fields in the order declared. A keyword
    /// that cannot be enforced is an error.
    JsonSchema(Value),
    /// The same, from the schema's text. Use it where a number has more digits than a [`Value`] keeps.
    #[serde(rename = "json_schema")]
    JsonSchemaText(String),
    /// Text that matches this pattern from start to end, in the syntax of the `regex` crate.
    Regex(String),
    /// Text that this Lark grammar derives from its `start` rule.
    Grammar(String),
    /// Exactly one of these texts.
    Choice(Vec<String>),
}

/// Lets the model write values as they are printed, and converts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Converting {
    pub date_order: Option<DateOrder>,
    /// The model may write an object's properties in an order of its own.
    pub any_order: bool,
}

/// A constraint that is within the limits, as text for the compiler. Being text, it also tells
/// apart schemas that differ only in the order of their fields, which compare equal as values.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct ConstraintText {
    kind: Kind,
    /// One for each choice; otherwise one.
    texts: Vec<String>,
    converting: Option<Converting>,
    /// The schema is an object's, and the model writes each property in tags of its own.
    pub is_tagged: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    JsonSchema,
    Regex,
    Grammar,
    Choice,
}

impl Constraint {
    /// The schema that `text` holds, with its numbers exact.
    pub(crate) fn of_schema_text(text: &str) -> Result<Self> {
        let text = without_bom(text);
        Self::check_bytes(text.len())?;
        guarded(|| {
            let value: Value = serde_json::from_str(text).map_err(schema::not_json)?;
            if let Some(key) = repeated_key(text) {
                let key = shortened(&key);
                bail!(
                    InvalidConstraint,
                    "the JSON Schema has {key:?} twice in one object; remove one"
                );
            }
            let exact = Json::parse(text.as_bytes()).map_err(schema::not_json)?;
            let is_kept = Json::parse(value.to_string().as_bytes()).is_ok_and(|kept| kept == exact);
            Ok(if is_kept { Self::JsonSchema(value) } else { Self::JsonSchemaText(text.into()) })
        })
    }

    /// Fails for the first schema that cannot be enforced, and names its place. It needs no
    /// vocabulary, and computes no mask.
    pub(crate) fn check_schemas(
        mut schemas: impl Iterator<Item = (String, Value)>,
        cancel: &Cancel,
    ) -> Result<()> {
        guarded(|| {
            let (converting, mut automata) = (Some(Converting::default()), Automata::new()?);
            automata.cancel = cancel.clone();
            let checked = schemas.try_for_each(|(place, schema)| {
                let source = Self::JsonSchema(schema).to_text(converting);
                let shapes =
                    source.and_then(|it| schema::compile(&it.texts[0], converting, &mut automata));
                shapes.map(drop).map_err(|fault| fault.within(place))
            });
            cancel.check().and(checked)
        })
    }

    /// The schema as a value, if it is one.
    pub(crate) fn schema(&self) -> Result<Option<std::borrow::Cow<'_, Value>>> {
        Ok(match self {
            Self::JsonSchema(schema) => Some(std::borrow::Cow::Borrowed(schema)),
            Self::JsonSchemaText(text) => {
                Self::check_bytes(text.len())?;
                Some(std::borrow::Cow::Owned(
                    serde_json::from_str(without_bom(text)).map_err(schema::not_json)?,
                ))
            }
            Self::Regex(_) | Self::Grammar(_) | Self::Choice(_) => None,
        })
    }

    fn check_bytes(bytes: usize) -> Result<()> {
        CONSTRAINT_BYTES.check(
            bytes as u64,
            format_args!("the constraint has {bytes} bytes"),
            "shorten it",
        )
    }

    /// Recurses within the limits, so it needs the large stack.
    pub(super) fn to_text(&self, converting: Option<Converting>) -> Result<ConstraintText> {
        if let Self::Grammar(grammar) = self
            && let Some(schema) = lark::lone_schema(without_bom(grammar))
        {
            return Self::JsonSchemaText(schema.into()).to_text(converting);
        }
        self.schema()?.map_or(Ok(()), |schema| schema::size::check_nesting(&schema))?;
        let (kind, texts) = match self {
            Self::JsonSchema(schema) => (Kind::JsonSchema, vec![schema.to_string()]),
            Self::JsonSchemaText(text) => (Kind::JsonSchema, vec![without_bom(text).into()]),
            Self::Regex(pattern) => (Kind::Regex, vec![pattern.clone()]),
            Self::Grammar(grammar) => (Kind::Grammar, vec![without_bom(grammar).into()]),
            Self::Choice(choices) => (Kind::Choice, choices.clone()),
        };
        Self::check_bytes(
            texts.iter().map(String::len).sum::<usize>() + texts.len().saturating_sub(1),
        )?;
        Ok(ConstraintText { kind, texts, converting, is_tagged: false })
    }
}

impl ConstraintText {
    fn compile(&self, lexicon: &Lexicon, cancel: &Cancel) -> Result<Box<dyn Follower>> {
        let bytes = self.texts.iter().map(|text| text.len() as u64).sum::<u64>();
        check_memory(bytes * MEMORY_PER_BYTE, "compiling the constraint", "shorten it")?;
        let (converts, mut automata) = (self.converting.is_some(), Automata::new()?);
        automata.cancel = cancel.clone();
        let of_grammar = |lark| GrammarFollower::compile(lexicon, self.kind, lark, converts);
        let shapes = match (self.kind, &self.texts[..]) {
            (Kind::JsonSchema, [schema]) => {
                schema::compile(schema, self.converting, &mut automata)?
            }
            (Kind::Grammar, [grammar]) => {
                return Ok(Box::new(of_grammar(lark::prepare(grammar)?)?));
            }
            (Kind::Regex, [pattern]) => {
                let general = of_grammar(lark::from_regex(pattern)?)?;
                match converts.then(|| shape::Kind::of_regex(pattern, &mut automata)).flatten() {
                    Some(kind) => Shapes::of_bare(kind),
                    None => return Ok(Box::new(general)),
                }
            }
            (_, []) => bail!(InvalidConstraint, "the list of choices is empty; give at least one"),
            (_, choices) => {
                Shapes::of_bare(shape::Kind::Words(Words::of_strings(choices.to_vec())))
            }
        };
        // Other requests will use what was compiled.
        automata.cancel = Cancel::new();
        let json = ValueFollower::new(shapes, automata, self.converting);
        Ok(if self.is_tagged { Box::new(TaggedFollower::new(json)?) } else { Box::new(json) })
    }
}
