//! Messages as the JSON that chat templates take.

use serde_json::{Value, json};

use super::{Message, Part, Role};
use crate::error::Result;

/// The form in which a family's templates take a message's content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    /// One string, with `image` for each picture and `between` between the parts.
    Joined { image: &'static str, between: &'static str },
    /// A list of `{"type": "text", "text": ..}` and `{"type": "image"}`.
    Parts,
    /// The same, but a system message that has only text is one string.
    PartsButForSystem,
}

/// What stands for a clip, where that is not what stands for a picture.
#[derive(Clone, Copy)]
pub(crate) struct ClipPlaceholder<'a> {
    pub(crate) text: &'a str,
    /// With what a template puts around it, for a raw prompt to copy.
    pub(crate) raw: &'a str,
}

/// The part that a template is given for a clip.
pub(super) enum ClipPart {
    Picture,
    /// `{"type": "video"}`.
    Video,
    /// The placeholder as text, for a template that would not write it.
    Text(String),
}

pub(super) struct Rendering<'a> {
    pub(super) content: Content,
    pub(super) clip: &'a ClipPart,
    /// Gives what stands for each text of a message's content, in their order.
    pub(super) text: &'a dyn Fn(&str) -> String,
    /// The same for every other text that the caller wrote.
    pub(super) data: &'a dyn Fn(&str) -> String,
}

impl Rendering<'_> {
    pub(super) fn turn(&self, message: &Message) -> Result<Value> {
        let mut turn = json!({ "role": message.role.name() });
        if !message.reasoning.is_empty() {
            turn["reasoning_content"] = message.reasoning.as_str().into();
        }
        if !message.tool_calls.is_empty() {
            let calls = message.tool_calls.iter().map(|call| {
                let function = json!({ "name": call.name, "arguments": call.parsed_arguments()? });
                Ok(json!({ "id": call.id, "type": "function", "function": function }))
            });
            turn["tool_calls"] = calls.collect::<Result<_>>()?;
        }
        if let Some(call) = &message.call {
            turn["tool_call_id"] = call.id.as_str().into();
            turn["name"] = call.name.as_str().into();
        }
        let mut turn = escaped_json(&turn, self.data);
        turn["content"] = self.content_of(message);
        Ok(turn)
    }

    fn content_of(&self, message: &Message) -> Value {
        let part = |part: &Part| match (part, self.clip) {
            (Part::Text(text), _) => json!({ "type": "text", "text": (self.text)(text) }),
            (Part::Video(_), ClipPart::Video) => json!({ "type": "video" }),
            (Part::Video(_), ClipPart::Text(text)) => json!({ "type": "text", "text": text }),
            (Part::Image(_) | Part::Video(_), _) => json!({ "type": "image" }),
        };
        let is_empty = message.visuals().next().is_none() && message.texts().all(str::is_empty);
        match self.content {
            // Templates ask whether there is content before the calls.
            _ if is_empty && !message.tool_calls.is_empty() => "".into(),
            Content::Joined { image, between } => {
                let parts = message.parts.iter().map(|part| match (part, self.clip) {
                    (Part::Text(text), _) => (self.text)(text),
                    (Part::Video(_), ClipPart::Text(text)) => text.clone(),
                    (Part::Image(_) | Part::Video(_), _) => image.into(),
                });
                Vec::from_iter(parts).join(between).into()
            }
            Content::PartsButForSystem
                if message.role == Role::System
                    && message.texts().count() == message.parts.len() =>
            {
                String::from_iter(message.texts().map(self.text)).into()
            }
            _ if message.parts.is_empty() => json!([part(&Part::Text("".into()))]),
            Content::Parts | Content::PartsButForSystem => message.parts.iter().map(part).collect(),
        }
    }
}

/// With every text and every key escaped.
pub(super) fn escaped_json(value: &Value, escape: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => escape(text).into(),
        Value::Array(items) => items.iter().map(|item| escaped_json(item, escape)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, value)| (escape(key), escaped_json(value, escape))).collect()
        }
        _ => value.clone(),
    }
}
