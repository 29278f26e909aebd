//! A request's messages.

use super::calls::take_assistants;
use super::clips::{CLIP_SOURCES, CLIP_TYPES, TIMING};
use super::json::{Json, Object, Unused};
use super::listed::{Listed, Medium};
use super::pictures::{PICTURE_LISTS, PICTURE_TYPES, Pictures, SOURCES, page_of};
use crate::error::{Error, Result, bail, shortened};
use crate::feedback::Warning;
use crate::text::{Message, Part, Role, check_part_count, check_text_bytes};

/// What clients keep in a message or a part for their own use.
pub(super) const BOOKKEEPING: &[&str] = &["cache_control", "id", "status", "type"];
/// What services say about a text that they wrote.
const TEXT_NOTES: &[&str] = &["annotations", "citations", "logprobs", "parsed"];
pub(super) const OTHER_MEDIA: &[&str] = &["videos", "audios"];
pub(super) const TEXT_TYPES: &[&str] = &["text", "input_text", "output_text"];
/// vLLM's switches for whether the answer continues the last message.
pub(super) const ENDINGS: &[&str] = &["continue_final_message", "add_generation_prompt"];

pub(super) struct Turns<'a> {
    pub messages: Vec<Message>,
    pub pictures: Pictures<'a>,
    pub unused: Unused,
    /// About the first clip whose frames came without their times.
    pub assumed: Option<Warning>,
    /// The request's own `images` and `videos`.
    listed: Listed,
    parts: usize,
    text_bytes: usize,
}

impl<'a> Turns<'a> {
    pub fn new(pictures: Pictures<'a>) -> Self {
        let (unused, assumed, listed) = Default::default();
        Self { messages: Vec::new(), pictures, unused, assumed, listed, parts: 0, text_bytes: 0 }
    }

    pub fn read(&mut self, request: &mut Object<'_>) -> Result<()> {
        self.listed = self.take_listed(request)?;
        let messages = request.take("messages");
        for name in ["system"].into_iter().chain(messages.is_none().then_some("instructions")) {
            if let Some(system) = request.take(name).filter(|system| !system.is_empty()) {
                self.add_content(Role::System, system, name)?;
            }
        }
        match messages {
            Some(messages) => self.add_messages(messages)?,
            None => self.add_input(request.require("input")?)?,
        }
        self.end(request)?;

        let unplaced = std::mem::take(&mut self.listed).unplaced()?;
        let mut questions = self.messages.iter_mut().filter(|message| message.role == Role::User);
        match (questions.next(), questions.next()) {
            (Some(only), None) => drop(only.parts.splice(..0, unplaced)),
            _ if unplaced.is_empty() => {}
            _ => bail!(
                InvalidArgument,
                "it is unclear which message \"images\" or \"videos\" belongs to; move the list into that message"
            ),
        }
        Ok(())
    }

    fn add_messages(&mut self, messages: Json<'_>) -> Result<()> {
        if !messages.is_list() {
            bail!(InvalidArgument, "\"messages\" is not a list; put them in square brackets");
        }
        for (place, message) in messages.placed_items("messages")? {
            let members = self.count_part().and_then(|()| message.object());
            self.add(members.map_err(|error| error.within(&place))?, &place)?;
        }
        Ok(())
    }

    /// An assistant's last message is continued, unless the request asks for a turn after it.
    fn end(&mut self, request: &mut Object<'_>) -> Result<()> {
        let is_open = |last: &Message| last.role == Role::Assistant && last.tool_calls.is_empty();
        if !self.messages.last().is_some_and(is_open) {
            // Nothing can be continued, so a request for that is left for its warning.
            request.take_if("continue_final_message", |switch| switch.0 == "false");
            request.take_if("add_generation_prompt", |switch| switch.0 == "true");
            return Ok(());
        }
        let continues: Option<bool> = request.take_parsed("continue_final_message")?;
        let starts_anew: Option<bool> = request.take_parsed("add_generation_prompt")?;
        if continues.map(|continues| !continues).or(starts_anew) == Some(true) {
            self.messages.push(Message::new(Role::Assistant));
        }
        Ok(())
    }

    pub(super) fn add_content(&mut self, role: Role, content: Json<'_>, place: &str) -> Result<()> {
        let mut message = Message::new(role);
        self.content(content, place, &mut Listed::default(), &mut message)?;
        self.messages.push(message);
        Ok(())
    }

    pub(super) fn add(&mut self, mut members: Object<'_>, place: &str) -> Result<()> {
        let mut opening = || {
            let message = match role(&mut members)? {
                Role::Tool => self.empty_result(&mut members)?,
                role => Message::new(role),
            };
            Ok((message, self.take_listed(&mut members)?))
        };
        let (mut message, mut own) = opening().map_err(|error: Error| error.within(place))?;
        let content = members.take("content");
        let mut extras = match message.role {
            Role::Assistant => take_assistants(&mut members),
            _ => Object::default(),
        };
        members.pass_over(BOOKKEEPING);
        if members.take("tool_calls").is_some_and(|calls| !calls.is_empty()) {
            bail!(InvalidArgument, "{place}: only an assistant's message can have tool_calls");
        }
        // Its words are under another name.
        let has_calls = extras.has("tool_calls") || extras.has("function_call");
        if content.is_none() && !has_calls && !members.is_empty() {
            return Err(members.lacks("content").within(place));
        }
        self.unused.note(
            members,
            place,
            &[PICTURE_LISTS, &["videos", "tool_call_id", "tool_calls"]].concat(),
        );

        let (earlier, inner) = (self.messages.len(), format!("{place}.content"));
        match (content, message.role) {
            (Some(content), Role::Tool) => {
                self.result_content(content, &inner, &mut own, &mut message)?
            }
            (Some(content), _) => self.content(content, &inner, &mut own, &mut message)?,
            (None, _) => {}
        }
        self.assistants_own(&mut extras, place, &mut message)?;
        self.note_rest(extras, place);
        message.parts.splice(..0, own.unplaced().map_err(|error| error.within(place))?);
        let had_only_results = self.messages.len() > earlier && message.parts.is_empty();
        if !had_only_results {
            self.messages.push(message);
        }
        Ok(())
    }

    fn take_listed(&mut self, members: &mut Object<'_>) -> Result<Listed> {
        if members.take("audios").is_some_and(|list| !list.is_empty()) {
            bail!(InvalidArgument, "\"audios\" are not supported; give speech as text");
        }
        let mut listed = Listed::default();
        for (medium, names) in [(Medium::Picture, PICTURE_LISTS), (Medium::Clip, &["videos"])] {
            let Some((name, list)) = members.take_any(names)?.filter(|(_, list)| !list.is_empty())
            else {
                continue;
            };
            for (index, source) in list.items()?.into_iter().enumerate() {
                self.count_part()?;
                let place = format!("{name}[{index}]");
                let part = match medium {
                    Medium::Picture => {
                        self.pictures.read(name, source, &place, &mut self.unused).map(Part::Image)
                    }
                    Medium::Clip => {
                        self.clip(name, source, &mut Object::default(), &place).map(Part::Video)
                    }
                };
                listed.add(medium, part.map_err(|error| error.within(place))?);
            }
        }
        Ok(listed)
    }

    /// Adds to `message`. Anthropic's results become messages of their own, which go before it.
    pub(super) fn content(
        &mut self,
        content: Json<'_>,
        place: &str,
        own: &mut Listed,
        message: &mut Message,
    ) -> Result<()> {
        for (place, part) in content.placed_items(place)? {
            let within = |error: Error| error.within(&place);
            self.count_part().map_err(within)?;
            if !part.is_object() {
                message.parts.push(Part::Text(self.text(part).map_err(within)?));
                continue;
            }
            match with_type(part).map_err(within)? {
                (kind, members) if kind == "tool_result" && message.role == Role::User => {
                    self.add_result(members, "content", &place)?;
                }
                (kind, members) => {
                    self.part(&kind, members, &place, own, message).map_err(within)?
                }
            }
        }
        Ok(())
    }

    fn part(
        &mut self,
        kind: &str,
        mut members: Object<'_>,
        place: &str,
        own: &mut Listed,
        message: &mut Message,
    ) -> Result<()> {
        let mut known: &[&str] = &["page"];
        match (kind, message.role) {
            _ if TEXT_TYPES.contains(&kind) => {
                let text = members.take_any(&["text", "content"])?;
                let text = self.text(text.ok_or_else(|| members.lacks("text"))?.1)?;
                message.parts.push(Part::Text(text));
                members.pass_over(TEXT_NOTES);
            }
            _ if PICTURE_TYPES.contains(&kind) => {
                message.parts.push(self.visual(
                    (Medium::Picture, kind),
                    &mut members,
                    place,
                    own,
                )?);
            }
            _ if CLIP_TYPES.contains(&kind) => {
                message.parts.push(self.visual((Medium::Clip, kind), &mut members, place, own)?);
                known = TIMING;
            }
            ("refusal", Role::Assistant) => {
                message.parts.push(Part::Text(self.text(members.require("refusal")?)?));
            }
            ("thinking", Role::Assistant) => {
                self.add_reasoning(members.require("thinking")?, message)?;
                members.pass_over(&["signature"]);
            }
            // Only the service that wrote it can read it.
            ("redacted_thinking", Role::Assistant) => return Ok(()),
            ("tool_use", Role::Assistant) => {
                message.tool_calls.push(self.call(members, place)?);
                return Ok(());
            }
            ("refusal" | "thinking" | "redacted_thinking" | "tool_use", _) => {
                bail!(
                    InvalidArgument,
                    "only an assistant's message can have a part of the type {kind:?}"
                )
            }
            ("tool_result", _) => {
                bail!(InvalidArgument, "only a user's message can have a part of the type {kind:?}")
            }
            _ => bail!(
                InvalidArgument,
                "parts of the type {:?} are not supported; use \"text\", \"image_url\" and \"video_url\"",
                shortened(kind)
            ),
        }
        members.pass_over(BOOKKEEPING);
        self.unused.note(members, place, known);
        Ok(())
    }

    pub(super) fn text(&mut self, text: Json<'_>) -> Result<String> {
        let text: String = text.parse()?;
        self.count_bytes(text.len()).map(|()| text)
    }

    /// A part's own picture or clip, or else one of a list. The message's goes before the request's.
    fn visual(
        &mut self,
        (medium, kind): (Medium, &str),
        members: &mut Object<'_>,
        place: &str,
        own: &mut Listed,
    ) -> Result<Part> {
        let index = members.take_count("index")?;
        let (page, given, sources) = match medium {
            Medium::Picture => {
                let page = members.take_count("page")?;
                let given = self.pictures.take(kind, members, place, &mut self.unused)?;
                (page, given.map(Part::Image), SOURCES)
            }
            Medium::Clip => (None, self.take_clip(members, place)?.map(Part::Video), CLIP_SOURCES),
        };
        let part = match given {
            Some(part) => part,
            None if own.has(medium) => own.place(medium, index)?,
            None if self.listed.has(medium) || members.is_empty() => {
                self.listed.place(medium, index)?
            }
            None => bail!(
                InvalidArgument,
                "this part has no {}; give it as one of {}",
                medium.names().0,
                sources.join(", ")
            ),
        };
        match part {
            Part::Image(image) => page_of(image, page).map(Part::Image),
            clip => Ok(clip),
        }
    }

    pub(super) fn count_bytes(&mut self, bytes: usize) -> Result<()> {
        self.text_bytes += bytes;
        check_text_bytes(self.text_bytes)
    }

    pub(super) fn count_part(&mut self) -> Result<()> {
        self.parts += 1;
        check_part_count(self.parts)
    }
}

fn with_type(part: Json<'_>) -> Result<(String, Object<'_>)> {
    let mut members = part.object()?;
    // Qwen's examples tell a part by its one member.
    let implied = ["text", "image", "image_url", "video", "video_url"]
        .into_iter()
        .find(|name| members.has(name));
    let kind = members.take_parsed("type")?.or(implied.map(String::from));
    Ok((kind.ok_or_else(|| members.lacks("type"))?, members))
}

fn role(members: &mut Object<'_>) -> Result<Role> {
    // LangChain has the role as the type.
    let role = members.take("role").or_else(|| members.take("type"));
    let name = role.ok_or_else(|| members.lacks("role"))?.parse::<String>()?.to_lowercase();
    Ok(match &*name {
        "system" | "developer" => Role::System,
        "user" | "human" => Role::User,
        "assistant" | "ai" => Role::Assistant,
        "tool" | "function" | "ipython" => Role::Tool,
        _ => bail!(
            InvalidArgument,
            "there is no role {:?}; use system, user, assistant or tool",
            shortened(&name)
        ),
    })
}
