//! A request's options, by our names or by those of other runtimes.

use indexmap::IndexMap;
use serde_json::Value;

use super::json::{Json, Object, Unused};
use super::{reasoning, responses, tools};
use crate::error::{Result, bail};
use crate::options::parse_json;
use crate::request::GenerationOptions;
use crate::sampler::Constraint;
use crate::text::check_text_bytes;

/// Each other name, and ours.
const ALIASES: &[(&str, &str)] = &[
    ("guided_choice", "choice"),
    ("guided_grammar", "grammar"),
    ("guided_json", "json_schema"),
    ("guided_regex", "regex"),
    ("max_completion_tokens", "max_new_tokens"),
    ("max_tokens", "max_new_tokens"),
    ("min_tokens", "min_new_tokens"),
    ("num_predict", "max_new_tokens"),
    ("repeat_penalty", "repetition_penalty"),
    ("stop", "stop_strings"),
    ("stop_sequences", "stop_strings"),
    ("top_logprobs", "logprobs"),
];
/// Each holds options, and goes over what comes before it.
const GROUPS: [&str; 2] = ["extra_body", "options"];
/// Ollama's options for loading a model, which say nothing about the answer.
const LOADING: &[&str] = &[
    "low_vram",
    "main_gpu",
    "num_batch",
    "num_ctx",
    "num_gpu",
    "num_thread",
    "numa",
    "use_mlock",
    "use_mmap",
];
const FORMATS: &[&str] = &["response_format", "format"];
const VARIABLES: &str = "chat_template_kwargs";

pub(super) fn names() -> Vec<&'static str> {
    let others = [&GROUPS, FORMATS, &[VARIABLES], tools::LISTS, tools::CHOICES, reasoning::NAMES];
    [others.concat(), option_names()].concat()
}

fn option_names() -> Vec<&'static str> {
    GenerationOptions::names().into_iter().chain(ALIASES.iter().map(|&(alias, _)| alias)).collect()
}

/// Takes the options out of `request`. Those under `options` go over the others.
pub(super) fn read(
    request: &mut Object<'_>,
    defaults: &GenerationOptions,
    unused: &mut Unused,
) -> Result<GenerationOptions> {
    if request.take_parsed::<f64>("n")?.is_some_and(|answers| answers != 1.0) {
        bail!(
            InvalidArgument,
            "n must be 1; send a request for each answer, each with its own seed"
        );
    }
    let mut options = defaults.clone();
    let is_responses = responses::is_meant(request);
    if is_responses {
        // There it is the default, and asks for nothing.
        request.take_if("top_logprobs", |count| count.0 == "0");
    }
    take_options(request, &mut options, unused)?;
    if is_responses {
        responses::read_options(request, &mut options, unused)?;
    }
    match request.take_any(FORMATS)?.filter(|(_, format)| format.0 != "\"\"") {
        Some(("format", format)) => set_ollama_format(&mut options, format)?,
        Some((name, format)) => set_response_format(&mut options, format, name)?,
        None => {}
    }
    for (name, group) in GROUPS.into_iter().filter_map(|name| Some((name, request.take(name)?))) {
        let set = group.object().and_then(|mut group| {
            take_options(&mut group, &mut options, unused)?;
            // What is left is for loading, or is refused by its name.
            set_all(&mut options, group)
        });
        set.map_err(|error| error.within(name))?;
    }
    // That default was meant for the default's schema.
    if defaults.schema_in_prompt && options.constraint != defaults.constraint {
        options.schema_in_prompt &=
            options.constraint.as_ref().map(Constraint::schema).transpose()?.flatten().is_some();
    }
    Ok(options)
}

/// Those that may stand both beside the messages and in a group.
fn take_options(
    given: &mut Object<'_>,
    options: &mut GenerationOptions,
    unused: &mut Unused,
) -> Result<()> {
    tools::read(given, options)?;
    reasoning::read(given, options, unused)?;
    set_all(options, given.take_all(&option_names()))?;
    let variables = given.take(VARIABLES).filter(|variables| !variables.is_empty());
    variables.map_or(Ok(()), |variables| add_variables(options, variables))
}

fn add_variables(options: &mut GenerationOptions, variables: Json<'_>) -> Result<()> {
    check_text_bytes(variables.0.len()).map_err(|error| error.within(VARIABLES))?;
    let Value::Object(variables) = parse_json(VARIABLES, variables.0)? else {
        bail!(InvalidArgument, "{VARIABLES} must be an object of the template's variables");
    };
    let given = variables.into_iter().filter(|(_, value)| !value.is_null());
    options.template_variables.get_or_insert_default().extend(given);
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

    given.pass_over(LOADING);
    let mut earlier = IndexMap::new();
    for (name, value) in given.into_members() {
        let ours =
            ALIASES.iter().find(|(alias, _)| *alias == name).map_or(&*name, |(_, ours)| ours);
        let is_constraint = GenerationOptions::CONSTRAINTS.contains(&ours) && value.0 != "false";
        let slot = if is_constraint { "constraint" } else { ours };
        if let Some((other, _)) = earlier
            .insert(slot.to_owned(), (name.clone(), value))
            .filter(|(_, other)| *other != value)
        {
            bail!(
                InvalidArgument,
                "{other} and {name} both set the {slot}, and differ; remove one"
            );
        }
        let set = match (ours, value.0) {
            // The ways of Ollama, llama.cpp and vLLM to say that there is none.
            ("max_new_tokens" | "seed", "-1" | "-2") | ("stop_strings", "\"\"") => Ok(()),
            // OpenAI's is signed.
            ("seed", text) if text.starts_with('-') => {
                options.set(ours, value.parse::<i64>()?.cast_unsigned())
            }
            ("stop_strings", "[\"\"]") => Ok(()),
            ("top_k", "-1") => options.set(ours, 0),
            ("stop_strings", _) if value.is_text() => options.set(ours, [value.parse::<String>()?]),
            _ => options.set_json(ours, value.0),
        };
        set.map_err(|error| if ours == name { error } else { error.within(&name) })?;
    }
    Ok(())
}

/// `name` is where the request has it.
pub(super) fn set_response_format(
    options: &mut GenerationOptions,
    format: Json<'_>,
    name: &str,
) -> Result<()> {
    let mut members = format.object().map_err(|error| error.within(name))?;
    match (members.take("type").map(|kind| kind.0), members.take_any(&["schema", "json_schema"])?) {
        // llama.cpp takes the schema here.
        (Some("\"json_object\""), Some((_, schema)))
        | (Some("\"json_schema\""), Some(("schema", schema))) => {
            options.set_json("json_schema", schema.0)
        }
        (Some("\"json_object\""), None) => options.set("json_object", true),
        (Some("\"json_schema\""), _) => options.set_json("json_schema", format.0),
        (Some("\"text\""), _) => {
            options.constraint = None;
            Ok(())
        }
        _ => bail!(InvalidArgument, "{name} needs a \"type\": json_schema, json_object or text"),
    }
}

fn set_ollama_format(options: &mut GenerationOptions, format: Json<'_>) -> Result<()> {
    match format.0 {
        "\"json\"" => options.set("json_object", true),
        schema if format.is_object() => options.set_json("json_schema", schema),
        _ => bail!(InvalidArgument, "format must be \"json\", or a JSON Schema"),
    }
}
