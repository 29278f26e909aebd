//! What a caller says to a model.

use std::borrow::Cow;

use super::ToolCall;
use crate::error::{Result, bail};
use crate::feedback::Warning;
use crate::image::{Image, Video};
use crate::limits::{MESSAGE_PARTS, PROMPT_BYTES};

/// Who speaks in a [`Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Instructions for the whole conversation.
    System,
    /// The one who asks.
    User,
    /// The model, in an earlier turn. As the last message, its text is the start of the answer.
    Assistant,
    /// A tool, with its result for one of the assistant's calls.
    Tool,
}

impl Role {
    /// As chat templates spell it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

/// One turn of a conversation: texts, pictures and clips, in the order that they were added.
///
/// Text stays text: a control token or an image placeholder typed in it is only words.
#[derive(Clone, Debug)]
pub struct Message {
    pub(crate) role: Role,
    pub(crate) parts: Vec<Part>,
    pub(crate) reasoning: String,
    pub(crate) tool_calls: Vec<ToolCall>,
    /// In a tool's result.
    pub(crate) call: Option<AnsweredCall>,
    /// What was passed over in the JSON that it came from. Its answer repeats that.
    pub(crate) warnings: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub(crate) struct AnsweredCall {
    pub(crate) id: String,
    /// Empty until the result is paired with its call.
    pub(crate) name: String,
    /// The call's place among all, once they are paired.
    pub(crate) number: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Text(String),
    Image(Image),
    Video(Video),
}

impl Message {
    /// A turn with nothing in it yet.
    pub fn new(role: Role) -> Self {
        let (parts, reasoning, tool_calls, warnings) = Default::default();
        Self { role, parts, reasoning, tool_calls, call: None, warnings }
    }

    /// A tool's turn, for the call with this [id](ToolCall::id). Add the result as text or pictures.
    pub fn tool_result(call_id: impl Into<String>) -> Self {
        let call = AnsweredCall { id: call_id.into(), name: String::new(), number: 0 };
        Self { call: Some(call), ..Self::new(Role::Tool) }
    }

    /// Adds a call to an assistant's turn.
    #[must_use]
    pub fn tool_call(mut self, call: ToolCall) -> Self {
        self.tool_calls.push(call);
        self
    }

    /// Adds what the assistant thought before this turn. The model's template decides whether the
    /// model sees it again.
    #[must_use]
    pub fn reasoning(mut self, text: &str) -> Self {
        self.reasoning.push_str(text);
        self
    }

    /// Adds text.
    #[must_use]
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.parts.push(Part::Text(text.into()));
        self
    }

    /// Adds a picture. The model sees each of its pages, in order.
    #[must_use]
    pub fn image(mut self, image: Image) -> Self {
        self.parts.push(Part::Image(image));
        self
    }

    /// Adds a clip.
    #[must_use]
    pub fn video(mut self, video: Video) -> Self {
        self.parts.push(Part::Video(video));
        self
    }

    /// If the last message is text from the assistant, which the answer is to continue: the messages
    /// before it, and that text.
    pub(crate) fn opening(messages: &[Self]) -> Option<(&[Self], String)> {
        let (last, earlier) = messages.split_last()?;
        let is_text = last.visuals().next().is_none() && last.tool_calls.is_empty();
        let is_opening = last.role == Role::Assistant && is_text && !earlier.is_empty();
        is_opening.then(|| (earlier, last.texts().collect()))
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            Part::Image(_) | Part::Video(_) => None,
        })
    }

    /// Its reasoning, calls and ids too.
    pub(crate) fn all_texts(&self) -> impl Iterator<Item = &str> {
        let calls = self.tool_calls.iter().flat_map(|it| [&*it.id, &it.name, it.arguments.get()]);
        let answered = self.call.iter().map(|call| &*call.id);
        self.texts().chain([&*self.reasoning]).chain(calls).chain(answered)
    }

    pub(crate) fn is_about_tools(&self) -> bool {
        self.role == Role::Tool || !self.tool_calls.is_empty()
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &Image> {
        self.parts.iter().filter_map(|part| match part {
            Part::Image(image) => Some(image),
            Part::Text(_) | Part::Video(_) => None,
        })
    }

    pub(crate) fn videos(&self) -> impl Iterator<Item = &Video> {
        self.parts.iter().filter_map(|part| match part {
            Part::Video(video) => Some(video),
            Part::Text(_) | Part::Image(_) => None,
        })
    }

    /// Its pictures and clips.
    pub(crate) fn visuals(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| !matches!(part, Part::Text(_)))
    }
}

/// The messages with each page of a picture as a part of its own.
pub(crate) fn with_each_page(messages: &[Message]) -> Result<Cow<'_, [Message]>> {
    let further: usize =
        messages.iter().flat_map(Message::images).map(|image| image.page_count() - 1).sum();
    if further == 0 {
        return Ok(messages.into());
    }
    check_part_count(further + part_count(messages))?;
    let mut messages = messages.to_vec();
    for message in &mut messages {
        for part in std::mem::take(&mut message.parts) {
            match part {
                Part::Image(image) => {
                    message.parts.extend(image.pages()?.into_iter().map(Part::Image))
                }
                other => message.parts.push(other),
            }
        }
    }
    Ok(messages.into())
}

fn part_count(messages: &[Message]) -> usize {
    messages.iter().map(|message| 1 + message.parts.len() + message.tool_calls.len()).sum()
}

pub(crate) fn check_sizes(messages: &[Message]) -> Result<()> {
    check_part_count(part_count(messages))?;
    check_text_bytes(messages.iter().flat_map(Message::all_texts).map(str::len).sum())
}

pub(crate) fn check_part_count(parts: usize) -> Result<()> {
    if parts > MESSAGE_PARTS {
        bail!(
            LimitExceeded,
            "there are {parts} messages and parts, over the limit of {MESSAGE_PARTS}; send fewer"
        );
    }
    Ok(())
}

pub(crate) fn check_text_bytes(bytes: usize) -> Result<()> {
    PROMPT_BYTES.check(
        bytes as u64,
        format_args!("the messages hold {bytes} bytes of text"),
        "shorten them",
    )
}
