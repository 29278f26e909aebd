//! A request's options, by our names or by those of other runtimes.

use indexmap::IndexMap;

use super::json::{Json, Object};
use crate::error::{Result, bail};
use crate::pipeline::GenerationOptions;

/// Each other name, and ours.
const ALIASES: &[(&str, &str)] = &[
    ("max_completion_tokens", "max_new_tokens"),
    ("max_tokens", "max_new_tokens"),
    ("min_tokens", "min_new_tokens"),
    ("num_predict", "max_new_tokens"),
    ("repeat_penalty", "repetition_penalty"),
    ("stop", "stop_strings"),
    ("stop_sequences", "stop_strings"),
    ("top_logprobs", "logprobs"),
];
const FORMATS: &[&str] = &["response_format", "format"];
const TOOLS: &[&str] = &["tools", "functions"];

pub(super) fn names() -> Vec<&'static str> {
    [&["options"], FORMATS, TOOLS, &option_names()].concat()
}

fn option_names() -> Vec<&'static str> {
    GenerationOptions::names().into_iter().chain(ALIASES.iter().map(|&(alias, _)| alias)).collect()
}

/// Takes the options out of `request`. Those under `options` go over the others.
pub(super) fn read(
    request: &mut Object<'_>,
    defaults: &GenerationOptions,
) -> Result<GenerationOptions> {
    refuse_what_we_lack(request)?;
    let mut options = defaults.clone();
    let beside =
        option_names().into_iter().filter_map(|name| Some((name.into(), request.take(name)?)));
    set_all(&mut options, Object::new(beside)?)?;
    if let Some((name, format)) =
        request.take_any(FORMATS)?.filter(|(_, format)| format.0 != "\"\"")
    {
        let set = if name == "format" { set_ollama_format } else { set_response_format };
        set(&mut options, format)?;
    }
    if let Some(own) = request.take("options") {
        set_all(&mut options, own.object().map_err(|error| error.within("options"))?)?;
    }
    Ok(options)
}

fn refuse_what_we_lack(request: &mut Object<'_>) -> Result<()> {
    let is_forced = request
        .take("tool_choice")
        .is_some_and(|choice| !["\"auto\"", "\"none\""].contains(&choice.0));
    if request.take_any(TOOLS)?.is_some_and(|(_, tools)| !tools.is_empty()) || is_forced {
        bail!(
            InvalidArgument,
            "tools are not supported; leave them out, and ask for JSON with response_format"
        );
    }
    if request.take_parsed::<f64>("n")?.is_some_and(|answers| answers != 1.0) {
        bail!(
            InvalidArgument,
            "n must be 1; send a request for each answer, each with its own seed"
        );
    }
    Ok(())
}

fn set_all(options: &mut GenerationOptions, mut given: Object<'_>) -> Result<()> {
    // OpenAI's `logprobs` is a switch, and `top_logprobs` the number that ours is.
    let logprobs = match (given.take("logprobs"), given.take("top_logprobs")) {
        (Some(Json("false")), None | Some(Json("0"))) => Some(Json("null")),
        (Some(Json("true")), None) => Some(Json("0")),
        (logprobs, top) => top.or(logprobs),
    };
    logprobs.map_or(Ok(()), |count| options.set_json("logprobs", count.0))?;

    let mut earlier = IndexMap::new();
    for (name, value) in given.into_members() {
        let ours =
            ALIASES.iter().find(|(alias, _)| *alias == name).map_or(&*name, |(_, ours)| ours);
        if let Some((other, _)) = earlier
            .insert(ours.to_owned(), (name.clone(), value))
            .filter(|(_, other)| *other != value)
        {
            bail!(
                InvalidArgument,
                "{other} and {name} are the same option, and differ; remove one"
            );
        }
        let set = match (&*name, ours) {
            // Ollama's way to say that there is no limit.
            ("num_predict", _) if value.0.starts_with('-') => options.set_json(ours, "null"),
            (_, "stop_strings") if value.is_text() => options.set(ours, [value.parse::<String>()?]),
            _ => options.set_json(ours, value.0),
        };
        set.map_err(|error| if ours == name { error } else { error.within(&name) })?;
    }
    Ok(())
}

fn set_response_format(options: &mut GenerationOptions, format: Json<'_>) -> Result<()> {
    let mut members = format.object().map_err(|error| error.within("response_format"))?;
    match (members.take("type").map(|kind| kind.0), members.take("schema")) {
        // llama.cpp takes the schema here.
        (Some("\"json_object\""), Some(schema)) => options.set_json("json_schema", schema.0),
        (Some("\"json_object\""), None) => options.set("json_object", true),
        (Some("\"json_schema\""), _) => options.set_json("json_schema", format.0),
        (Some("\"text\""), _) => {
            (options.constraint, options.schema_in_prompt) = (None, false);
            Ok(())
        }
        _ => bail!(
            InvalidArgument,
            "response_format needs a \"type\": json_schema, json_object or text"
        ),
    }
}

fn set_ollama_format(options: &mut GenerationOptions, format: Json<'_>) -> Result<()> {
    match format.0 {
        "\"json\"" => options.set("json_object", true),
        schema if format.is_object() => options.set_json("json_schema", schema),
        _ => bail!(InvalidArgument, "format must be \"json\", or a JSON Schema"),
    }
}
