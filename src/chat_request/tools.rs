//! The tools that a request offers, and which of them the answer may call.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::json::{Json, Object};
use crate::error::{Result, bail, shortened};
use crate::limits::CONSTRAINT_BYTES;
use crate::options::parse_json;
use crate::request::GenerationOptions;
use crate::text::Tools;

pub(super) const LISTS: &[&str] = &["tools", "functions"];
pub(super) const CHOICES: &[&str] = &["tool_choice", "function_call"];
/// What the option `tool_choice` does not take for a tool's name.
const MODES: [&str; 3] = ["auto", "none", "required"];

pub(super) fn read(request: &mut Object<'_>, options: &mut GenerationOptions) -> Result<()> {
    if let Some((name, list)) = request.take_any(LISTS)? {
        options.tools = if list.is_empty() { None } else { Some(offered(name, list)?) };
        // An answer of that older protocol has room for one call.
        if name == "functions" && options.tools.is_some() {
            options.parallel_tool_calls = Some(false);
        }
    }
    if let Some((name, choice)) = request.take_any(CHOICES)?.filter(|(_, it)| !it.is_empty()) {
        options.tool_choice = Some(chosen(choice, options).map_err(|error| error.within(name))?);
    }
    Ok(())
}

fn offered(name: &str, list: Json<'_>) -> Result<Tools> {
    let bytes = list.0.len();
    let found = format_args!("the {name} have {bytes} bytes");
    CONSTRAINT_BYTES.check(bytes as u64, found, "offer fewer")?;
    let mut list = match parse_json(name, list.0)? {
        Value::String(json) => parse_json(name, &json)?,
        list => list,
    };
    for tool in list.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        tool.shift_remove("cache_control");
        // Anthropic's word for a function. OpenAI's custom tools have no schema.
        if tool.contains_key("input_schema") && tool.get("type").is_some_and(|it| it == "custom") {
            tool.shift_remove("type");
        }
    }
    Tools::new(list)
}

/// The value for the option `tool_choice`. Some choices set other options too.
fn chosen(choice: Json<'_>, options: &mut GenerationOptions) -> Result<String> {
    if !choice.is_object() {
        let word: String = choice.parse()?;
        let is_mode = word == "any" && !offered_names(options).any(|name| name == word);
        return Ok(if is_mode { "required".into() } else { word });
    }
    let mut members = choice.object()?;
    if let Some(is_single) = members.take_parsed::<bool>("disable_parallel_tool_use")? {
        options.parallel_tool_calls = Some(!is_single);
    }
    match members.take_parsed::<String>("type")?.as_deref() {
        Some("any") => Ok("required".into()),
        Some(mode) if MODES.contains(&mode) => Ok(mode.into()),
        Some("allowed_tools") => {
            allow_only(members.take("allowed_tools").map_or(Ok(members), Json::object)?, options)
        }
        Some("function" | "tool") | None => match name_in(members)? {
            name if MODES.contains(&&*name) => bail!(
                InvalidArgument,
                "a tool that is called {name:?} cannot be chosen, since that word is a choice of its own; rename the tool"
            ),
            name => Ok(name),
        },
        Some(kind) => bail!(
            InvalidArgument,
            "the type {:?} is not supported; use auto, none, required, function or allowed_tools",
            shortened(kind)
        ),
    }
}

/// Keeps the tools that are listed, and gives the mode.
fn allow_only(mut members: Object<'_>, options: &mut GenerationOptions) -> Result<String> {
    let mode = members.take_parsed("mode")?.unwrap_or_else(|| String::from("auto"));
    if !MODES.contains(&&*mode) {
        bail!(InvalidArgument, "there is no mode {:?}; use auto or required", shortened(&mode));
    }
    let (offered, mut allowed) =
        (HashSet::<&str>::from_iter(offered_names(options)), HashSet::new());
    for (index, tool) in members.require("tools")?.items()?.into_iter().enumerate() {
        let name = tool.object().and_then(name_in);
        let name = name.map_err(|error| error.within(format!("tools[{index}]")))?;
        if !offered.contains(&*name) {
            bail!(InvalidArgument, "{:?} is allowed, and no tool has that name", shortened(&name));
        }
        allowed.insert(name);
    }
    if let Some(tools) = &options.tools {
        let Value::Array(definitions) = json!(tools) else { unreachable!("tools are a list") };
        let kept = tools.all().iter().zip(definitions).filter(|(it, _)| allowed.contains(&it.name));
        options.tools = Some(Tools::new(kept.map(|(_, definition)| definition).collect())?);
    }
    Ok(mode)
}

fn name_in(mut members: Object<'_>) -> Result<String> {
    members.take("function").map_or(Ok(members), Json::object)?.require_parsed("name")
}

fn offered_names(options: &GenerationOptions) -> impl Iterator<Item = &str> {
    options.tools.iter().flat_map(Tools::all).map(|tool| &*tool.name)
}
