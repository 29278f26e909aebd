//! The options that share the field `constraint`.

use serde_json::{Value, json};

use super::GenerationOptions;
use crate::error::Result;
use crate::options::{self, Description, describe};
use crate::sampler::Constraint;

impl GenerationOptions {
    /// Each of these sets [`constraint`](Self::constraint).
    pub(crate) const CONSTRAINTS: &[&str] =
        &["json_schema", "json_object", "regex", "grammar", "choice"];

    pub(super) fn constraint_rows() -> [Description; GenerationOptions::CONSTRAINTS.len()] {
        describe! {
            Constraints {
                /// Constrains the answer to JSON that matches this schema.
                json_schema: Option<Value>, reads_file;
                /// Constrains the answer to any JSON object.
                json_object: bool;
                /// Constrains the whole answer to match this regular expression.
                regex: Option<String>, placeholder("PATTERN");
                /// Constrains the answer to exactly one of these strings.
                choice: Option<Vec<String>>;
                /// Constrains the answer to match this Lark grammar.
                grammar: Option<String>, reads_file;
            }
        }
    }

    pub(super) fn set_constraint(&mut self, name: &str, value: Value) -> Result<()> {
        if name == "json_object" {
            let any_object = Constraint::JsonSchema(json!({ "type": "object" }));
            match options::parse(name, value)? {
                Some(true) => self.constraint = Some(any_object),
                _ => _ = self.constraint.take_if(|set| *set == any_object),
            }
        } else if value.is_null() {
            self.constraint.take_if(|set| name_of(set) == name);
        } else {
            self.constraint = Some(constraint(name, value)?);
        }
        Ok(())
    }
}

fn name_of(constraint: &Constraint) -> &'static str {
    match constraint {
        Constraint::JsonSchema(_) | Constraint::JsonSchemaText(_) => "json_schema",
        Constraint::Regex(_) => "regex",
        Constraint::Grammar(_) => "grammar",
        Constraint::Choice(_) => "choice",
    }
}

fn constraint(name: &str, value: Value) -> Result<Constraint> {
    Ok(match (name, value) {
        ("json_schema", Value::String(text)) => Constraint::of_schema_text(&text)?,
        ("json_schema", schema) => Constraint::JsonSchema(schema),
        ("regex", pattern) => Constraint::Regex(options::parse(name, pattern)?),
        ("grammar", grammar) => Constraint::Grammar(options::parse(name, grammar)?),
        (_, choices) => Constraint::Choice(options::parse(name, choices)?),
    })
}
