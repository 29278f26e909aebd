//! What messages hold beside texts and pictures: reasoning, calls of tools, and their results.

use std::collections::HashSet;

use super::json::{Json, Object};
use super::listed::Listed;
use super::pictures::SOURCES;
use super::turns::{BOOKKEEPING, TEXT_TYPES, Turns};
use crate::error::{Result, bail};
use crate::text::{Message, Part, ToolCall};

const REASONING: [&str; 3] = ["reasoning_content", "reasoning", "thinking"];
const CALLS: &[&str] = &["tool_calls", "function_call"];
/// What services and their clients add to an answer, which then comes back as a message.
const ECHOES: &[&str] = &["annotations", "audio", "index", "parsed", "parsed_arguments", "phase"];
/// The members that name the call which a result answers.
const ANSWERED: &[&str] = &["tool_call_id", "tool_use_id", "call_id"];

/// Parts from a message's members those that only an assistant's has.
pub(super) fn take_assistants<'a>(members: &mut Object<'a>) -> Object<'a> {
    members.take_all(&[&REASONING, CALLS, ECHOES, &["refusal"]].concat())
}

impl Turns<'_> {
    /// Reads what [`take_assistants`] gave, once the message has its content.
    pub(super) fn assistants_own(
        &mut self,
        members: &mut Object<'_>,
        place: &str,
        message: &mut Message,
    ) -> Result<()> {
        // Some services give the same text under two names.
        let thoughts = REASONING.map(|name| members.take_if(name, |value| value.is_text()));
        let thought = thoughts.into_iter().flatten().find(|thought| !thought.is_empty());
        if let Some(thought) = thought.filter(|_| message.reasoning.is_empty()) {
            self.add_reasoning(thought, message).map_err(|error| error.within(place))?;
        }
        if let Some(refusal) = members.take("refusal").filter(|refusal| !refusal.is_empty()) {
            let text = self.count_part().and_then(|()| self.text(refusal));
            message.parts.push(Part::Text(text.map_err(|error| error.within(place))?));
        }
        let calls = members.take_any(CALLS);
        let calls = calls.map_err(|error| error.within(place))?;
        let Some((name, calls)) = calls.filter(|(_, calls)| !calls.is_empty()) else {
            return Ok(());
        };
        // LangChain repeats here the calls that Anthropic has in the content.
        let known = HashSet::<String>::from_iter(message.tool_calls.iter().map(|it| it.id.clone()));
        for (place, call) in calls.placed_items(&format!("{place}.{name}"))? {
            let call = self.count_part().and_then(|()| self.call(call.object()?, &place));
            let call = call.map_err(|error| error.within(place))?;
            if call.id.is_empty() || !known.contains(&call.id) {
                message.tool_calls.push(call);
            }
        }
        Ok(())
    }

    pub(super) fn add_reasoning(&mut self, text: Json<'_>, message: &mut Message) -> Result<()> {
        let text = self.text(text)?;
        if !message.reasoning.is_empty() && !text.is_empty() {
            message.reasoning.push_str("\n\n");
        }
        message.reasoning.push_str(&text);
        Ok(())
    }

    pub(super) fn call(&mut self, mut members: Object<'_>, place: &str) -> Result<ToolCall> {
        // An item of Responses has an `id` of its own too.
        let id = self.id(members.take("call_id").or(members.take("id")))?;
        if let Some(function) = members.take("function") {
            self.note_rest(std::mem::replace(&mut members, function.object()?), place);
        }
        let name = self.text(members.require("name")?).map_err(|error| error.within("name"))?;
        let arguments = match members.take_any(&["arguments", "args", "input", "parameters"])? {
            Some((_, arguments)) => self.text_or_json(arguments)?,
            None => String::new(),
        };
        self.note_rest(members, place);
        ToolCall::new(
            &id,
            &name,
            if ["", "null"].contains(&arguments.trim()) { "{}" } else { &arguments },
        )
    }

    /// A tool's message, as yet without its content.
    pub(super) fn empty_result(&mut self, members: &mut Object<'_>) -> Result<Message> {
        // The call has the tool's name.
        members.pass_over(&["name", "tool_name"]);
        members.take_if("is_error", |is_error| is_error.0 == "false");
        Ok(Message::tool_result(self.id(members.take_any(ANSWERED)?.map(|(_, id)| id))?))
    }

    /// For a result that is a block or an item, and has its content under `key`.
    pub(super) fn add_result(
        &mut self,
        mut members: Object<'_>,
        key: &str,
        place: &str,
    ) -> Result<()> {
        let mut message = self.empty_result(&mut members).map_err(|error| error.within(place))?;
        if let Some(content) = members.take(key) {
            let (place, own) = (format!("{place}.{key}"), &mut Listed::default());
            self.result_content(content, &place, own, &mut message)?;
        }
        self.note_rest(members, place);
        self.messages.push(message);
        Ok(())
    }

    /// Parts, or any other JSON value, which the model reads as it is written.
    pub(super) fn result_content(
        &mut self,
        content: Json<'_>,
        place: &str,
        own: &mut Listed,
        message: &mut Message,
    ) -> Result<()> {
        let has_parts = |items: Vec<Json<'_>>| {
            let mut others = items.into_iter().filter(|item| !item.is_text()).peekable();
            others.peek().is_some() && others.all(is_part)
        };
        if content.items().is_ok_and(has_parts) {
            return self.content(content, place, own, message);
        }
        let text = self.count_part().and_then(|()| self.text_or_json(content));
        message.parts.push(Part::Text(text.map_err(|error| error.within(place))?));
        Ok(())
    }

    fn id(&mut self, id: Option<Json<'_>>) -> Result<String> {
        match id {
            Some(id) if id.is_list() || id.is_object() => {
                bail!(InvalidArgument, "the id of a call must be a text")
            }
            Some(id) => self.text_or_json(id),
            None => Ok(String::new()),
        }
    }

    fn text_or_json(&mut self, value: Json<'_>) -> Result<String> {
        match value.is_text() {
            true => self.text(value),
            false => self.count_bytes(value.0.len()).map(|()| value.0.into()),
        }
    }

    pub(super) fn note_rest(&mut self, mut members: Object<'_>, place: &str) {
        members.pass_over(BOOKKEEPING);
        members.pass_over(ECHOES);
        self.unused.note(members, place, &["arguments", "content", "output"]);
    }
}

/// Stricter than for a user's content, since a tool's data may have a `type` too: a listing of
/// files does.
fn is_part(item: Json<'_>) -> bool {
    let Ok(mut members) = item.object() else { return false };
    let Ok(Some(kind)) = members.take_parsed::<String>("type") else { return false };
    match &*kind {
        kind if TEXT_TYPES.contains(&kind) => members.has("text"),
        "image" => members.is_empty() || SOURCES.iter().any(|source| members.has(source)),
        "image_url" | "input_image" | "input_file" => true,
        "video_url" => members.has("video_url"),
        "video" => {
            members.take("video").is_some_and(|it| it.is_list() || it.0.starts_with("\"data:"))
        }
        "file" => members.take("file").is_some_and(Json::is_object),
        "document" => members.take("source").is_some_and(Json::is_object),
        _ => false,
    }
}
