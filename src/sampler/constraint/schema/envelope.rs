//! Finds the schema in what a caller passed for one.

use super::json::Json;
use crate::error::{Result, bail};

/// Keywords that say what a value may be.
pub(super) const ASSERTIONS: [&str; 43] = [
    "$dynamicRef",
    "$recursiveRef",
    "$ref",
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "const",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "else",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "if",
    "items",
    "maxContains",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minContains",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "not",
    "oneOf",
    "pattern",
    "patternProperties",
    "prefixItems",
    "properties",
    "propertyNames",
    "required",
    "then",
    "type",
    "unevaluatedItems",
    "unevaluatedProperties",
    "uniqueItems",
];
/// Keywords that a schema which allows any value may have.
const ANNOTATIONS: [&str; 10] = [
    "$comment",
    "$defs",
    "$id",
    "$schema",
    "default",
    "definitions",
    "deprecated",
    "description",
    "examples",
    "title",
];

/// Takes the schema out of OpenAI's `response_format` and its `{"name", "strict", "schema"}`.
pub(super) fn unwrapped(given: &Json) -> Result<&Json> {
    let Some(keys) = given.as_object() else {
        if *given != Json::Boolean(true) {
            bail!(
                InvalidConstraint,
                "a JSON Schema must be an object or true; give one such as {{\"type\": \"object\"}}"
            );
        }
        return Ok(given);
    };
    let is_format = given.get("type").and_then(Json::as_str) == Some("json_schema");
    let is_assertion = |key: &String| {
        // A capitalised schema is one too, and gets its own error. A bare list of fields may
        // have a "Type", but not with the name of one.
        ASSERTIONS.contains(&key.as_str())
            || key == "Type" && given.get(key).and_then(Json::as_str) == Some("object")
    };
    if !is_format && keys.keys().any(is_assertion) {
        return Ok(given);
    }
    let inner = ["schema", "json_schema"].into_iter().filter_map(|name| given.get(name));
    if let Some(inner) = inner.into_iter().find(|inner| inner.as_object().is_some()) {
        return unwrapped(inner);
    }
    let is_annotation = |key: &&String| ANNOTATIONS.contains(&key.as_str());
    if let Some(key) = keys.keys().find(|key| !is_annotation(key) && !key.starts_with("x-")) {
        let key = super::shortened(key);
        bail!(
            InvalidConstraint,
            "the JSON Schema has the key {key:?} and no keyword, so any JSON would fit it; list \
             fields as in {{\"type\": \"object\", \"properties\": {{{key:?}: {{\"type\": \"string\"}}}}}}"
        );
    }
    Ok(given)
}
