//! A response before it has any output. Most of its keys repeat the request's.

use ocelli::GenerationOptions;
use serde_json::{Map, Value, json};

use crate::serve::fields::Fields;
use crate::serve::logprobs::as_printed;
use crate::serve::refusal::Result;
use crate::serve::stamps;

type Object = Map<String, Value>;

pub fn response(model: &str, fields: &Fields<'_>, options: &GenerationOptions) -> Result<Value> {
    let string = |name| fields.get::<String>(name, "a string");
    let object = |name| fields.get::<Object>(name, "an object").map(Option::unwrap_or_default);
    let tools: Vec<Object> = fields.get("tools", "a list of objects")?.unwrap_or_default();
    let tool_choice = match options.tool_choice.as_deref().unwrap_or("auto") {
        mode @ ("auto" | "none" | "required") => json!(mode),
        name => json!({ "type": "function", "name": name }),
    };
    let number = |value: Option<f32>, default| as_printed(value.unwrap_or(default));
    let mut response = json!({
        "id": stamps::id("resp_"),
        "object": "response",
        "created_at": stamps::now(),
        "completed_at": null,
        "status": "in_progress",
        "incomplete_details": null,
        "error": null,
        "model": model,
        "output": [],
        "usage": null,
        "previous_response_id": null,
        "max_tool_calls": null,
        "store": false,
        "background": false,
        "service_tier": "default",
    });
    for (name, value) in [
        ("instructions", json!(string("instructions")?)),
        ("tools", tools.into_iter().map(tool).collect()),
        ("tool_choice", tool_choice),
        ("parallel_tool_calls", json!(options.parallel_tool_calls != Some(false))),
        ("truncation", json!(if options.drop_oldest_turns { "auto" } else { "disabled" })),
        ("text", json!({ "format": format(object("text")?.remove("format")) })),
        ("reasoning", json!({ "effort": object("reasoning")?.get("effort"), "summary": null })),
        ("temperature", json!(number(options.temperature, 1.0))),
        ("top_p", json!(number(options.top_p, 1.0))),
        ("presence_penalty", json!(number(options.presence_penalty, 0.0))),
        ("frequency_penalty", json!(number(options.frequency_penalty, 0.0))),
        ("top_logprobs", json!(options.logprobs.unwrap_or(0))),
        ("max_output_tokens", json!(options.max_new_tokens)),
        ("metadata", object("metadata")?.into()),
        ("safety_identifier", json!(string("safety_identifier")?)),
        ("prompt_cache_key", json!(string("prompt_cache_key")?)),
    ] {
        response[name] = value;
    }
    Ok(response)
}

/// A schema is always enforced, so everything is strict.
fn tool(mut given: Object) -> Value {
    let tool = given.remove("function").filter(Value::is_object).unwrap_or(given.into());
    let [name, description, parameters] =
        ["name", "description", "parameters"].map(|key| &tool[key]);
    json!({
        "type": "function", "name": name, "description": description, "parameters": parameters,
        "strict": true,
    })
}

fn format(given: Option<Value>) -> Value {
    let given = given.unwrap_or_default();
    match given["type"].as_str() {
        Some("json_schema") => json!({
            "type": "json_schema", "name": given["name"].as_str().unwrap_or("response"),
            "description": given["description"].as_str().unwrap_or_default(), "schema": given["schema"], "strict": true,
        }),
        kind => json!({ "type": kind.unwrap_or("text") }),
    }
}
