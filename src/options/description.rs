//! What a table says of one option. Flags, the bindings' options and the manual are made from it.

use std::fmt::Display;

use serde_json::Value;

use super::OptionType;
use crate::error::{Result, bail};

/// One row of a table.
#[derive(Clone, Debug)]
pub struct Description {
    pub name: &'static str,
    pub section: Section,
    pub kind: Kind,
    /// Whether its field is an `Option`.
    pub is_optional: bool,
    pub range: Option<Range>,
    /// Whether `generation_config.json` may set it.
    pub is_inherited: bool,
    /// Sentences, with names and values in backticks.
    pub help: &'static str,
    /// Markdown that follows the help in the manual.
    pub details: Option<&'static str>,
    /// Without its dashes.
    pub flag: Option<String>,
    /// What stands for the flag's value, where its kind does not say.
    pub placeholder: Option<&'static str>,
    /// Whether the flag names a file that holds the value.
    pub reads_file: bool,
    /// What the command line has in place of a flag.
    pub variable: Option<&'static str>,
    default: Option<Value>,
    unset: Option<&'static str>,
}

/// Decides an option's place in the manual, and which commands have its flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Length,
    Sampling,
    Penalties,
    Beams,
    Output,
    /// How messages become a prompt, which `inspect` needs too.
    Prompt,
    Request,
    Constraints,
    /// Tools and reasoning, which change the prompt too.
    Tools,
    /// Which of a model's files are meant, which `inspect` and `prepare` need too.
    Files,
    /// What graphs are written for, which `prepare` needs too.
    Target,
    Loading,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Switch,
    Count,
    /// A count that may need more than 32 bits.
    Bytes,
    U64,
    Number,
    Text,
    Path,
    /// A JSON value, or its text.
    Json,
    /// One of an enum's variants.
    Word {
        type_name: &'static str,
        words: &'static [&'static str],
    },
    Texts,
    TokenIds,
    /// A number for each of some token ids.
    Biases,
    /// A text for each of some names.
    Properties,
}

/// No range has the infinities or NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Range {
    AtLeast(f64),
    AtMost(f64),
    Between(f64, f64),
    Positive,
}

impl Description {
    /// The help, with `spell`'s form of whatever is in backticks.
    pub fn help_with(&self, spell: impl Fn(&str) -> String) -> String {
        respell(self.help, spell)
    }

    /// What holds when nothing sets the option, spelled as by [`help_with`](Self::help_with).
    pub fn default_with(&self, spell: impl Fn(&str) -> String) -> Option<String> {
        let is_plain_switch = self.kind == Kind::Switch && !self.is_optional;
        match self.default.clone().or(is_plain_switch.then_some(false.into())) {
            None => self.unset.map(|words| respell(words, spell)),
            Some(Value::Bool(is_on)) => Some(if is_on { "on" } else { "off" }.into()),
            Some(Value::String(word)) => Some(spell(&word)),
            Some(value) if self.kind == Kind::Bytes => value.as_u64().map(in_binary_units),
            // Through f32, whose shortest digits are those that the row has.
            Some(value) if value.is_f64() => {
                value.as_f64().map(|number| (number as f32).to_string())
            }
            Some(value) => Some(value.to_string()),
        }
    }

    pub(super) fn check(&self, number: f64, shown: impl Display) -> Result<()> {
        let range = match self.range {
            Some(Range::AtLeast(low)) if !(low..=f64::MAX).contains(&number) => match self.kind {
                Kind::Number => format!("{low} or more"),
                _ => format!("at least {low}"),
            },
            Some(Range::AtMost(high)) if !(f64::MIN..=high).contains(&number) => {
                format!("at most {high}")
            }
            Some(Range::Between(low, high)) if !(low..=high).contains(&number) => {
                format!("from {low} to {high}")
            }
            Some(Range::Positive) if !(f32::MIN_POSITIVE.into()..=f64::MAX).contains(&number) => {
                "above 0".into()
            }
            _ if !number.is_finite() => "finite".into(),
            _ => return Ok(()),
        };
        bail!(InvalidArgument, "{} is {shown}; it must be {range}", self.name)
    }
}

/// What a row may say after its type and default.
impl Description {
    pub(crate) fn new<T: OptionType>(
        name: &'static str,
        section: Section,
        help: &'static str,
    ) -> Self {
        Self {
            name,
            section,
            kind: T::kind(),
            is_optional: T::IS_OPTIONAL,
            range: None,
            is_inherited: false,
            help: help.trim(),
            details: None,
            flag: Some(name.replace('_', "-")),
            placeholder: None,
            reads_file: false,
            variable: None,
            default: None,
            unset: None,
        }
    }

    pub(crate) fn defaulting_to(self, value: impl Into<Value>) -> Self {
        Self { default: Some(value.into()), ..self }
    }

    /// In words, for a default that is not one value.
    pub(crate) fn unset(self, words: &'static str) -> Self {
        Self { unset: Some(words), ..self }
    }

    pub(crate) fn at_least(self, low: impl Bound) -> Self {
        Self { range: Some(Range::AtLeast(low.to_f64())), ..self }
    }

    pub(crate) fn at_most(self, high: impl Bound) -> Self {
        Self { range: Some(Range::AtMost(high.to_f64())), ..self }
    }

    pub(crate) fn between(self, low: impl Bound, high: impl Bound) -> Self {
        Self { range: Some(Range::Between(low.to_f64(), high.to_f64())), ..self }
    }

    pub(crate) fn positive(self) -> Self {
        Self { range: Some(Range::Positive), ..self }
    }

    pub(crate) fn bytes(self) -> Self {
        Self { kind: Kind::Bytes, ..self }
    }

    pub(crate) fn inherited(self) -> Self {
        let can_inherit = self.is_optional || self.kind == Kind::TokenIds;
        debug_assert!(can_inherit, "{} is never unset, so make it an Option", self.name);
        Self { is_inherited: true, ..self }
    }

    pub(crate) fn details(self, markdown: &'static str) -> Self {
        Self { details: Some(markdown), ..self }
    }

    pub(crate) fn flag(self, name: &str) -> Self {
        Self { flag: Some(name.into()), ..self }
    }

    pub(crate) fn no_flag(self) -> Self {
        Self { flag: None, ..self }
    }

    /// A switch that has one takes its value as the next argument.
    pub(crate) fn placeholder(self, word: &'static str) -> Self {
        Self { placeholder: Some(word), ..self }
    }

    pub(crate) fn reads_file(self) -> Self {
        Self { reads_file: true, ..self.placeholder("FILE") }
    }

    pub(crate) fn variable(self, name: &'static str) -> Self {
        Self { variable: Some(name), ..self.no_flag() }
    }
}

/// An end of a range: a literal, or one of the limits.
pub(crate) trait Bound {
    fn to_f64(self) -> f64;
}

impl Bound for i32 {
    fn to_f64(self) -> f64 {
        self.into()
    }
}

impl Bound for usize {
    fn to_f64(self) -> f64 {
        self as f64
    }
}

impl Bound for f64 {
    fn to_f64(self) -> f64 {
        self
    }
}

fn respell(text: &str, spell: impl Fn(&str) -> String) -> String {
    let parts = text.split('`').enumerate();
    parts.map(|(index, part)| if index % 2 == 1 { spell(part) } else { part.into() }).collect()
}

fn in_binary_units(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let whole = units.into_iter().find(|&(shift, _)| bytes > 0 && bytes.trailing_zeros() >= shift);
    whole.map_or(bytes.to_string(), |(shift, unit)| format!("{} {unit}", bytes >> shift))
}
