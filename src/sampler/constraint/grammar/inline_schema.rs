//! Readies a grammar's `%json` schema for llguidance: checked, and with our options in place of its own.

use serde_json::{Map, Value, json};

use crate::error::{Result, bail};
use crate::limits::GRAMMAR_PATTERN_PROPERTIES;
use crate::sampler::constraint::pattern_size::{self, Words};
use crate::sampler::constraint::schema::size;

/// What may stand between two JSON tokens. It covers compact, spaced and indented JSON, so that a
/// model can write in the style it learnt, but cannot fill its answer with blanks.
const WHITESPACE: &str = r" |\n( {0,16}|\t{0,8})";

/// The patterns of a whole grammar, which llguidance compiles with no way to stop it.
#[derive(Default)]
pub(super) struct Patterns {
    pub size: usize,
    properties: usize,
}

impl Patterns {
    pub fn add(&mut self, schema: &Value) {
        let size = |pattern: &str| pattern_size::size(pattern, Words::Ascii, "");
        self.size += schema["pattern"].as_str().map_or(0, size);
        for pattern in schema["patternProperties"].as_object().into_iter().flat_map(Map::keys) {
            self.size += size(pattern);
            self.properties += 1;
        }
        match schema {
            Value::Object(members) => members.values().for_each(|inner| self.add(inner)),
            Value::Array(items) => items.iter().for_each(|inner| self.add(inner)),
            _ => {}
        }
    }

    pub fn check(&self) -> Result<()> {
        if self.properties > GRAMMAR_PATTERN_PROPERTIES {
            bail!(
                LimitExceeded,
                "the grammar's schemas have {} \"patternProperties\", over the limit of \
                 {GRAMMAR_PATTERN_PROPERTIES}; join those that have the same schema",
                self.properties
            );
        }
        pattern_size::check(self.size)
    }
}

/// Returns the schema as text.
pub(super) fn prepare(schema: &Value) -> Result<String> {
    size::check_nesting(schema)?;
    size::check_growth(schema)?;
    let mut keywords = match schema {
        Value::Object(keywords) => keywords.clone(),
        Value::Bool(true) => Map::new(),
        _ => bail!(
            InvalidConstraint,
            "a JSON Schema must be an object or true; give one such as {{\"type\": \"object\"}}"
        ),
    };
    check_keywords(schema)?;
    // The schema's own options could switch keywords off, or lift the bound on whitespace.
    keywords.insert("x-guidance".into(), json!({ "whitespace_pattern": WHITESPACE }));
    Ok(Value::Object(keywords).to_string())
}

/// Finds what llguidance would pass over in silence, or panic on while it words its own error.
fn check_keywords(root: &Value) -> Result<()> {
    let mut pending = vec![root];
    while let Some(schema) = pending.pop() {
        let Some(keywords) = schema.as_object() else { continue };
        if keywords.contains_key("prefixItems")
            && (keywords.contains_key("additionalItems") || schema["items"].is_array())
        {
            bail!(
                InvalidConstraint,
                "the JSON Schema keyword \"prefixItems\" cannot be enforced beside \
                 \"additionalItems\" or a list of \"items\"; describe the rest with one \"items\""
            );
        }
        for (keyword, value) in keywords {
            if let Some(expected) = unmet_type(keyword, value) {
                bail!(
                    InvalidConstraint,
                    "the JSON Schema keyword {keyword:?} must be {expected}; correct or remove it"
                );
            }
            match (keyword.as_str(), value) {
                (
                    "properties" | "patternProperties" | "$defs" | "definitions",
                    Value::Object(schemas),
                ) => pending.extend(schemas.values()),
                ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(schemas)) => {
                    pending.extend(schemas);
                }
                ("items" | "additionalItems" | "additionalProperties", _) => pending.push(value),
                _ => {}
            }
        }
    }
    Ok(())
}

/// The type that the keyword needs, if `value` does not have it.
fn unmet_type(keyword: &str, value: &Value) -> Option<&'static str> {
    let (fits, expected) = match keyword {
        "$ref" | "pattern" | "format" => (value.is_string(), "a string"),
        "minimum" | "maximum" | "multipleOf" => (value.is_number(), "a number"),
        "exclusiveMinimum" | "exclusiveMaximum" => {
            (value.is_number() || value.is_boolean(), "a number")
        }
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            (value.is_u64(), "a whole number, 0 or more")
        }
        "enum" | "allOf" | "anyOf" | "oneOf" | "prefixItems" => (value.is_array(), "a list"),
        "properties" | "patternProperties" => (value.is_object(), "an object"),
        "required" => (
            value.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
            "a list of property names",
        ),
        _ => return None,
    };
    (!fits).then_some(expected)
}
