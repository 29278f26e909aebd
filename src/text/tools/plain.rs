//! For a model whose template knows no tools: tools, calls and results as text in ordinary turns.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::syntax::any_call;
use super::{Body, CallSyntax, Offer, Tool, ToolFormat, Tools};
use crate::error::{Result, bail};
use crate::text::python_json::Dumps;
use crate::text::{Message, Part, Role};

const KEY: &str = "arguments";
/// Without it, small models repeat their call for ever.
const AFTER_RESULTS: &str = "Now answer in words, if that is enough.";

/// With the control token by which a model may start a call, of its own habit.
pub(super) struct Plain(pub(super) &'static str);

impl ToolFormat for Plain {
    fn name(&self) -> &'static str {
        "plain"
    }

    fn markers(&self) -> &'static [&'static str] {
        &[]
    }

    fn spells(&self, _prompt: &str, _tool: &str) -> bool {
        false
    }

    fn syntax(&self, tools: &[&Tool], is_parallel: bool) -> CallSyntax {
        CallSyntax {
            opener: self.0,
            bare_key: Some(KEY),
            bodies: Body::of_json(&[], any_call(tools, KEY, &[])),
            tail: &[],
            repeats: is_parallel,
        }
    }

    fn adapt<'a>(
        &self,
        messages: &mut Vec<Message>,
        offer: Option<&'a Offer>,
    ) -> Result<Option<&'a Tools>> {
        let mut follows_result = false;
        let mut given = std::mem::take(messages).into_iter().peekable();
        while let Some(mut message) = given.next() {
            let is_result = message.role == Role::Tool;
            if is_result {
                message = result_as_text(message);
                if given.peek().is_none_or(|next| next.role == Role::Assistant) {
                    add_line(&mut message, Part::Text(AFTER_RESULTS.into()));
                }
            }
            for call in std::mem::take(&mut message.tool_calls) {
                let call = json!({ "name": call.name, KEY: call.parsed_arguments()? });
                add_line(&mut message, Part::Text(one_line(&call)));
            }
            // Many templates want the user and the assistant to take turns.
            match messages.last_mut().filter(|_| follows_result && message.role == Role::User) {
                Some(last) => message.parts.into_iter().for_each(|part| add_line(last, part)),
                None => messages.push(message),
            }
            follows_result = is_result;
        }
        // As with any schema, small models read a picture worse when they have been shown it.
        offer
            .filter(|offer| !offer.is_chosen)
            .map_or(Ok(()), |offer| introduce(offer, messages))
            .map(|()| None)
    }
}

/// In the first question, since not every template takes a system message.
fn introduce(offer: &Offer, messages: &mut [Message]) -> Result<()> {
    let Some(first) = messages.iter_mut().find(|message| message.role == Role::User) else {
        bail!(InvalidArgument, "tools need a user's message; add one");
    };
    // A whole definition in JSON starts as a call does, and small models then copy it.
    let list = offer.tools.all().iter().map(|tool| {
        let function = &tool.definition["function"];
        let purpose =
            function["description"].as_str().map(|it| format!(": {}", it.trim_end_matches('.')));
        let arguments = function.get("parameters").map_or("{}".into(), one_line);
        format!("- {}{}. Its arguments: {arguments}\n", tool.name, purpose.unwrap_or_default())
    });
    let several = if offer.is_parallel { " Put each call on a line of its own." } else { "" };
    let introduction = format!(
        "You can call these functions:\n{}To call one, answer with nothing but \
         {{\"name\": <function name>, \"{KEY}\": <object of arguments>}}.{several} \
         If none is needed, answer in words.\n\n",
        String::from_iter(list)
    );
    match first.parts.iter_mut().find(|part| matches!(part, Part::Text(_))) {
        Some(Part::Text(text)) => text.insert_str(0, &introduction),
        _ => first.parts.push(Part::Text(introduction.trim_end().into())),
    }
    Ok(())
}

/// As JSON on one line, so that no result can pass for two.
fn result_as_text(result: Message) -> Message {
    let text = String::from_iter(result.texts());
    let json = match serde_json::from_str::<IgnoredAny>(&text) {
        Ok(_) => Vec::from_iter(text.lines().map(str::trim)).join(" "),
        Err(_) => Value::from(text).to_string(),
    };
    let name = result.call.as_ref().map_or("", |call| &call.name);
    let parts = result.visuals().cloned().collect();
    Message { parts, ..Message::new(Role::User) }
        .text(format!("The function {name} returned: {json}"))
}

fn add_line(message: &mut Message, part: Part) {
    match (message.parts.last_mut(), part) {
        (Some(Part::Text(text)), Part::Text(line)) if text.is_empty() => *text = line,
        (Some(Part::Text(text)), Part::Text(line)) => text.extend(["\n", &line]),
        (_, part) => message.parts.push(part),
    }
}

fn one_line(value: &Value) -> String {
    Dumps::default().write(value).expect("a JSON value can be written")
}
