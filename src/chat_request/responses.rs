//! A request of OpenAI's Responses protocol, which has an `input` in the place of `messages`.

use super::json::{Json, Object, Unused};
use super::settings::set_response_format;
use super::turns::Turns;
use crate::error::{Result, bail, shortened};
use crate::request::GenerationOptions;
use crate::text::{Message, Role};

/// Each refers to something that a service has stored.
const STORED: [&str; 3] = ["previous_response_id", "conversation", "prompt"];
const LOGPROBS: &str = "\"message.output_text.logprobs\"";

pub(super) fn is_meant(request: &Object<'_>) -> bool {
    !request.has("messages") && request.has("input")
}

/// After the options that every request may have.
pub(super) fn read_options(
    request: &mut Object<'_>,
    options: &mut GenerationOptions,
    unused: &mut Unused,
) -> Result<()> {
    if let Some(name) =
        STORED.iter().find(|name| request.take(name).is_some_and(|it| !it.is_empty()))
    {
        bail!(
            InvalidArgument,
            "{name} is not supported, since nothing is stored; give the whole conversation as input"
        );
    }
    if request.take_parsed("background")? == Some(true) {
        bail!(InvalidArgument, "background is not supported; wait for the answer, or stream it");
    }
    if let Some(most) = request.take("max_output_tokens") {
        let set = options.set_json("max_new_tokens", most.0);
        set.map_err(|error| error.within("max_output_tokens"))?;
    }
    if let Some(text) = request.take("text") {
        let mut text = text.object().map_err(|error| error.within("text"))?;
        if let Some(format) = text.take("format") {
            set_response_format(options, format, "text.format")?;
        }
        text.take_if("verbosity", |verbosity| verbosity.0 == "\"medium\"");
        unused.note(text, "text", &["format"]);
    }
    match request.take_parsed::<String>("truncation")?.as_deref() {
        Some("auto") => options.drop_oldest_turns = true,
        Some("disabled") => options.drop_oldest_turns = false,
        Some(_) => bail!(InvalidArgument, "truncation must be \"auto\" or \"disabled\""),
        None => {}
    }
    // All else that can be included belongs to tools and storage that a service has of its own.
    let included = request.take("include").map(Json::items).transpose();
    let included = included.map_err(|error| error.within("include"))?.unwrap_or_default();
    if included.contains(&Json(LOGPROBS)) {
        options.logprobs.get_or_insert(0);
    }
    request.pass_over(&["max_tool_calls"]);
    Ok(())
}

impl Turns<'_> {
    pub(super) fn add_input(&mut self, input: Json<'_>) -> Result<()> {
        if input.is_text() {
            return self.add_content(Role::User, input, "input");
        }
        for (place, item) in input.placed_items("input")? {
            let members = self.count_part().and_then(|()| item.object());
            self.add_item(members.map_err(|error| error.within(&place))?, &place)?;
            self.join_assistants_items();
        }
        Ok(())
    }

    fn add_item(&mut self, mut members: Object<'_>, place: &str) -> Result<()> {
        let kind = members.take_parsed::<String>("type").map_err(|error| error.within(place))?;
        let is_reference = members.has("id") && !members.has("role");
        let implied = if is_reference { "item_reference" } else { "message" };
        match kind.as_deref().unwrap_or(implied) {
            "message" => self.add(members, place),
            "function_call_output" => self.add_result(members, "output", place),
            kind => {
                let message = self.assistants_item(kind, members, place);
                self.messages.push(message.map_err(|error| error.within(place))?);
                Ok(())
            }
        }
    }

    fn assistants_item(
        &mut self,
        kind: &str,
        mut members: Object<'_>,
        place: &str,
    ) -> Result<Message> {
        let mut message = Message::new(Role::Assistant);
        match kind {
            "function_call" => message.tool_calls.push(self.call(members, place)?),
            "reasoning" => {
                let lists = ["content", "summary"].map(|name| members.take(name));
                let fullest = lists.into_iter().flatten().find(|list| !list.is_empty());
                for part in fullest.map(Json::items).transpose()?.unwrap_or_default() {
                    self.count_part()?;
                    let text =
                        if part.is_object() { part.object()?.require("text")? } else { part };
                    self.add_reasoning(text, &mut message)?;
                }
                members.pass_over(&["encrypted_content"]);
                self.note_rest(members, place);
            }
            "item_reference" => bail!(
                InvalidArgument,
                "an item_reference is not supported, since nothing is stored; give the item itself"
            ),
            _ => bail!(
                InvalidArgument,
                "items of the type {:?} are not supported; use message, function_call, function_call_output and reasoning",
                shortened(kind)
            ),
        }
        Ok(message)
    }

    /// One answer is several items: its reasoning, its text and each call.
    fn join_assistants_items(&mut self) {
        let [.., turn, item] = &mut self.messages[..] else { return };
        if [turn.role, item.role] == [Role::Assistant; 2] {
            turn.parts.append(&mut item.parts);
            turn.tool_calls.append(&mut item.tool_calls);
            if !turn.reasoning.is_empty() && !item.reasoning.is_empty() {
                turn.reasoning.push_str("\n\n");
            }
            turn.reasoning.push_str(&item.reasoning);
            self.messages.pop();
        }
    }
}
