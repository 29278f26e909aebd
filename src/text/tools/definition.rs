//! The tools that a caller offers.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::error::{Error, Result, bail, shortened};
use crate::limits::{CONSTRAINT_BYTES, TOOL_NAME_BYTES, TOOLS};

/// What Anthropic's clients and MCP's servers call `parameters`.
const OTHER_SCHEMA_KEYS: [&str; 2] = ["input_schema", "inputSchema"];
const SCHEMA_SLIPS: [&str; 5] = ["arguments", "parameter", "params", "properties", "schema"];

/// The functions that a model may call.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Tools(Arc<[Tool]>);

#[derive(Debug)]
pub(crate) struct Tool {
    pub(crate) name: String,
    /// As templates take it: `{"type": "function", "function": {"name", ..}}`.
    pub(in crate::text) definition: Value,
}

impl Tools {
    /// From a JSON list of `{"name", "description", "parameters"}`, where `parameters` is the JSON
    /// Schema of the arguments. Each may be inside OpenAI's `{"type": "function", "function": ..}`.
    ///
    /// # Errors
    ///
    /// When it is not such a list, or two tools have one name.
    pub fn new(list: Value) -> Result<Self> {
        let Value::Array(list) = list else {
            bail!(InvalidArgument, "the tools are not a list; put them in square brackets");
        };
        if list.len() > TOOLS {
            bail!(LimitExceeded, "there are {} tools, over the limit of {TOOLS}", list.len());
        }
        let bytes: usize = list.iter().map(|tool| tool.to_string().len()).sum();
        let found = format_args!("the tools have {bytes} bytes");
        CONSTRAINT_BYTES.check(bytes as u64, found, "offer fewer")?;
        let read =
            |(at, tool)| Tool::new(tool).map_err(|error| error.within(format!("tools[{at}]")));
        let tools: Arc<[Tool]> = list.into_iter().enumerate().map(read).collect::<Result<_>>()?;
        let mut names = HashSet::new();
        if let Some(second) = tools.iter().find(|tool| !names.insert(&tool.name)) {
            bail!(InvalidArgument, "two tools have the name {:?}; rename one", second.name);
        }
        Ok(Self(tools))
    }

    pub(crate) fn all(&self) -> &[Tool] {
        &self.0
    }
}

impl Tool {
    fn new(mut given: Value) -> Result<Self> {
        let Some(members) = given.as_object_mut() else {
            bail!(InvalidArgument, "a tool is an object with a \"name\" and \"parameters\"");
        };
        if let Some(kind) = members.get("type").filter(|kind| *kind != "function") {
            let kind = kind.to_string();
            bail!(
                InvalidArgument,
                "the type {} is not supported; use \"function\"",
                shortened(&kind)
            );
        }
        let function = members.shift_remove("function");
        members.shift_remove("type");
        let Value::Object(function) = function.unwrap_or(given) else {
            bail!(InvalidArgument, "\"function\" is an object with a \"name\" and \"parameters\"");
        };
        let renamed =
            function.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| {
                (if OTHER_SCHEMA_KEYS.contains(&&*key) { "parameters".into() } else { key }, value)
            });
        let function = Value::Object(renamed.collect());
        let Some(name) = function["name"].as_str().map(String::from) else {
            bail!(InvalidArgument, "the tool has no \"name\" that is a text");
        };
        check_name(&name)?;
        let slip = SCHEMA_SLIPS.into_iter().find(|slip| function.get(slip).is_some());
        match (&function["parameters"], slip) {
            (Value::Null, Some(slip)) => {
                bail!(InvalidArgument, "there are no \"parameters\"; is {slip:?} meant as that?")
            }
            (Value::Null, None) => {}
            (Value::Object(schema), _) if schema.get("type").is_none_or(|it| it == "object") => {}
            _ => bail!(
                InvalidArgument,
                "\"parameters\" must be a JSON Schema of the type \"object\""
            ),
        }
        Ok(Self { name, definition: json!({ "type": "function", "function": function }) })
    }

    /// The schema of its arguments.
    pub(crate) fn parameters(&self) -> Value {
        let given = self.definition["function"]["parameters"].as_object();
        match given.filter(|schema| !schema.is_empty()) {
            Some(schema) => Value::Object(schema.clone()),
            None => json!({ "type": "object", "additionalProperties": false }),
        }
    }
}

/// Templates put a name between quotes or control tokens as it is.
pub(super) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || "_-.:/".contains(it));
    if !is_plain || !(1..=TOOL_NAME_BYTES).contains(&name.len()) {
        bail!(
            InvalidArgument,
            "a tool cannot have the name {:?}; use 1 to {TOOL_NAME_BYTES} letters, digits and _ - . : /",
            shortened(name)
        );
    }
    Ok(())
}

impl TryFrom<Value> for Tools {
    type Error = Error;

    fn try_from(list: Value) -> Result<Self> {
        Self::new(list)
    }
}

impl Serialize for Tools {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|tool| &tool.definition))
    }
}
