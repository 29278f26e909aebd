//! How calls stand in an answer: control tokens around JSON that a schema holds.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::call::id_for;
use super::{Tool, ToolCall};
use crate::error::{Result, error};

pub(crate) struct CallSyntax {
    /// The control token that starts a call.
    pub(crate) opener: &'static str,
    /// Set where a call needs no opener, and is known by its JSON: the key of its arguments.
    pub(crate) bare_key: Option<&'static str>,
    /// The model picks one by its head.
    pub(crate) bodies: Vec<Body>,
    /// Texts and control tokens after the JSON.
    pub(crate) tail: &'static [&'static str],
    /// Whether another call may follow the tail.
    pub(crate) repeats: bool,
}

pub(crate) struct Body {
    /// Texts and control tokens between the opener and the JSON.
    pub(crate) head: Vec<String>,
    pub(crate) schema: Value,
    /// Set where the head names the tool, and the JSON is only its arguments.
    pub(crate) tool: Option<String>,
    /// The arguments stand in `<parameter=..>` tags, up to `</function>` and a line break. The
    /// sampler turns them into the JSON.
    pub(crate) is_tagged: bool,
}

#[derive(Deserialize)]
struct Written {
    name: String,
    #[serde(alias = "parameters")]
    arguments: Box<RawValue>,
}

impl CallSyntax {
    /// The calls in a body's JSON, and a pointer to the arguments of each. `place` goes into their ids.
    pub(crate) fn parse(
        &self,
        body: usize,
        json: &str,
        place: &[u8],
    ) -> Result<Vec<(ToolCall, String)>> {
        // On one line, for JSON Lines and event streams. No JSON string holds a bare line break.
        let json = Vec::from_iter(json.lines().map(str::trim)).join(" ");
        let (json, key) = (json.trim(), self.bare_key.unwrap_or("arguments"));
        let calls = match &self.bodies[body].tool {
            Some(name) => RawValue::from_string(json.into())
                .map(|arguments| vec![(Written { name: name.clone(), arguments }, String::new())]),
            None if json.starts_with('[') => serde_json::from_str(json).map(|all: Vec<_>| {
                all.into_iter().zip((0..).map(|at| format!("/{at}/{key}"))).collect()
            }),
            None => serde_json::from_str(json).map(|one| vec![(one, format!("/{key}"))]),
        };
        let calls =
            calls.map_err(|cause| error!(Internal, "a call is not as its schema: {cause}"))?;
        let with_id = |(Written { name, arguments }, pointer): (_, String)| {
            (ToolCall { id: id_for(&[place, pointer.as_bytes()]), name, arguments }, pointer)
        };
        Ok(calls.into_iter().map(with_id).collect())
    }
}

impl Body {
    pub(super) fn of_json(head: &[&str], schema: Value) -> Vec<Self> {
        let head = head.iter().map(ToString::to_string).collect();
        vec![Self { head, schema, tool: None, is_tagged: false }]
    }
}

/// The schema of `{"name": .., KEY: ..}` for any of `tools`. `optional` are further properties.
pub(super) fn any_call(tools: &[&Tool], key: &str, optional: &[(&str, Value)]) -> Value {
    let call = |(at, tool): (usize, &&Tool)| {
        let mut properties = json!({ "name": { "const": tool.name }, key: arguments(tool, at) });
        optional.iter().for_each(|(name, schema)| properties[name] = schema.clone());
        json!({
            "type": "object",
            "properties": properties,
            "required": ["name", key],
            "additionalProperties": false,
        })
    };
    json!({ "anyOf": Vec::from_iter(tools.iter().enumerate().map(call)) })
}

/// With an address of its own, a schema's references hold wherever it is put.
pub(super) fn arguments(tool: &Tool, number: usize) -> Value {
    let mut schema = tool.parameters();
    schema["type"] = "object".into();
    if schema["$id"].as_str().is_none_or(|id| id.is_empty() || id.starts_with('#')) {
        schema["$id"] = format!("json-schema:///tool-{number}").into();
    }
    schema
}
