//! A conversation as the text of a prompt, through the model's own template.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashSet;
use std::sync::OnceLock;

use serde_json::{Map, Value, json};

use super::escape::unused_marker;
use super::reasoning::{self, ReasoningFormat};
use super::template::ChatTemplate;
use super::tools::{self, Offer, ToolCall, ToolFormat, Tools};
use super::turns::{ClipPart, ClipPlaceholder, Content, Rendering, escaped_json};
use super::{Message, PromptText, Role, Tokenizer, with_results_paired};
use crate::error::{Result, bail};
use crate::feedback::Warning;

/// A message's text that no template has of its own.
const PROBE: &str = "-~-";
/// Variables whose names are looked for in the template.
const MOST_CHECKED: usize = 64;
const THINKING_SWITCH: &str = "enable_thinking";
/// What ocelli itself tells a template, beside the tokenizer's named tokens.
const OWN_VARIABLES: [&str; 3] = ["add_generation_prompt", "messages", "tools"];

/// What a template is told beside the messages.
#[derive(Clone, Default)]
pub(crate) struct ChatOptions {
    pub(crate) offer: Option<Offer>,
    pub(crate) variables: Map<String, Value>,
    pub(crate) skips_reasoning: bool,
}

impl ChatOptions {
    /// An answer whose start is given is past its reasoning.
    pub(crate) fn skips_reasoning_after(&self, messages: &[Message]) -> bool {
        self.skips_reasoning || Message::opening(messages).is_some_and(|(_, text)| !text.is_empty())
    }
}

pub(super) struct Chat {
    pub(super) template: ChatTemplate,
    content: Content,
    clip: ClipPart,
    /// `bos_token` and its like.
    named_tokens: Map<String, Value>,
    /// A short conversation as the template writes it.
    frame: String,
    tool_format: OnceLock<Option<&'static dyn ToolFormat>>,
}

impl Chat {
    /// Renders the template, so it needs the large stack, as every method does that takes messages.
    pub(super) fn new(
        template: ChatTemplate,
        (content, clip): (Content, Option<ClipPlaceholder<'_>>),
        has_processor: bool,
        named_tokens: Map<String, Value>,
    ) -> Self {
        let (frame, tool_format) = Default::default();
        let clip = match clip {
            None => ClipPart::Picture,
            Some(own) if content == Content::Parts && template.mentions(own.text) => {
                ClipPart::Video
            }
            Some(own) => ClipPart::Text(own.raw.into()),
        };
        let mut chat = Self { template, content, clip, named_tokens, frame, tool_format };
        let turns =
            [Role::User, Role::Assistant, Role::User].map(|role| Message::new(role).text(PROBE));
        let frame_in = |content| chat.probe(content, &turns, None).unwrap_or_default();
        let mut frame = (frame_in(content), content);
        // A language model that has been parted from its tower may keep the template of the whole.
        if !has_processor && !frame.0.contains(PROBE) {
            let of_parts = (frame_in(Content::Parts), Content::Parts);
            frame = if of_parts.0.contains(PROBE) { of_parts } else { frame };
        }
        (chat.frame, chat.content) = frame;
        chat
    }

    /// Whether the template writes this added token, or the model does around calls and reasoning.
    /// Not every vocabulary flags those as special.
    pub(super) fn is_marker(&self, token: &str) -> bool {
        token.starts_with(['<', '['])
            && (self.frame.contains(token)
                || self.template.mentions(token)
                || tools::NATIVE.iter().any(|format| format.markers().contains(&token))
                || reasoning::FORMATS.iter().any(|it| [it.open, it.close].contains(&token)))
    }

    pub(super) fn reasoning_format(
        &self,
        is_control: impl Fn(&str) -> bool,
    ) -> Option<&'static ReasoningFormat> {
        reasoning::FORMATS.into_iter().find(|ReasoningFormat { open, close, .. }| {
            is_control(open)
                && is_control(close)
                && (self.template.mentions(open) || self.template.mentions(close))
        })
    }

    /// The format in which the template shows a tool, a call and its result, if it is one of ours.
    pub(super) fn tool_format(&self, is_control: impl Fn(&str) -> bool) -> &'static dyn ToolFormat {
        let find = || {
            let (offered, called) = ("offered_probe", "called_probe");
            let parameters = json!({ "type": "object", "properties": {} });
            let tool = json!([{ "name": offered, "description": "-", "parameters": parameters }]);
            let (tools, id) = (Tools::new(tool).ok()?, "a1b2c3d4e");
            let turns = [
                Message::new(Role::User).text("-"),
                Message::new(Role::Assistant).tool_call(ToolCall::new(id, called, "{}").ok()?),
                Message::tool_result(id).text(PROBE),
            ];
            let prompt =
                self.probe(self.content, &with_results_paired(&turns).ok()?, Some(&tools))?;
            let can_be_written = |format: &&dyn ToolFormat| {
                let syntax = format.syntax(&[], false);
                format.spells(&prompt, called)
                    && (syntax.bare_key.is_some() || is_control(syntax.opener))
            };
            let shows_all = prompt.contains(offered) && prompt.contains(PROBE);
            tools::NATIVE.into_iter().find(can_be_written).filter(|_| shows_all)
        };
        self.tool_format.get_or_init(find).unwrap_or_else(|| tools::plain(&is_control))
    }

    fn probe(&self, content: Content, turns: &[Message], tools: Option<&Tools>) -> Option<String> {
        let rendering =
            Rendering { content, clip: &self.clip, text: &str::to_owned, data: &str::to_owned };
        self.render(&rendering, turns, tools, &Map::new()).ok()
    }

    /// The messages have their [results paired](with_results_paired).
    pub(super) fn prompt(
        &self,
        messages: &[Message],
        options: &ChatOptions,
        tokenizer: &Tokenizer,
    ) -> Result<PromptText> {
        let is_control = |token: &str| tokenizer.control_id(token).is_some();
        let skips_reasoning = options.skips_reasoning_after(messages);
        let (mut messages, mut tools) = (Cow::Borrowed(messages), None);
        if options.offer.is_some() || messages.iter().any(Message::is_about_tools) {
            tools =
                self.tool_format(is_control).adapt(messages.to_mut(), options.offer.as_ref())?;
        }
        let mut warnings = self.check_variables(&options.variables)?;
        let mut variables = options.variables.clone();
        let reasoning = self.reasoning_format(is_control);
        for at in 0..messages.len() {
            if let Some(moved) = reasoning.and_then(|format| format.moved_out_of(&messages[at])) {
                messages.to_mut()[at] = moved;
            }
        }
        let skipped = reasoning.filter(|_| skips_reasoning);
        if skipped.is_some() {
            variables.insert(THINKING_SWITCH.into(), false.into());
        }

        // Parsed and written again, since JSON may spell any character as an escape.
        let calls = messages.iter().flat_map(|message| &message.tool_calls);
        let arguments: Vec<_> = calls.map(ToolCall::parsed_arguments).collect::<Result<_>>()?;
        let data = json!([tools, variables, arguments]).to_string();
        let marker = unused_marker(messages.iter().flat_map(Message::all_texts).chain([&*data]))?;
        let escape = |text: &str| tokenizer.escape(text, marker);
        let rendering =
            Rendering { content: self.content, clip: &self.clip, text: &escape, data: &escape };
        let render = |messages| self.render(&rendering, messages, tools, &variables);

        let opening = Message::opening(&messages);
        let closed = opening.as_ref().map_or(&*messages, |(earlier, _)| earlier);
        let mut text = render(closed)?;
        // Templates close every message that they are given, so the opening follows the prompt.
        let continuation = match &opening {
            Some((_, opening)) => {
                let whole = render(&messages)?;
                // Some put a space between the role and its text, which the model otherwise writes.
                let gap = whole.strip_prefix(&text).filter(|_| !opening.is_empty());
                let has_gap =
                    gap.is_some_and(|gap| gap.starts_with(' ')) && !opening.starts_with(' ');
                format!("{}{}", if has_gap { " " } else { "" }, escape(opening))
            }
            None => String::new(),
        };
        skipped.inspect(|reasoning| reasoning.close_if_open(&mut text));
        warnings.extend(dropped_text(closed, marker, |numbered| {
            self.render(&Rendering { text: numbered, ..rendering }, closed, tools, &variables).ok()
        }));
        Ok(PromptText { text: text + &continuation, marker: Some(marker), warnings })
    }

    fn check_variables(&self, variables: &Map<String, Value>) -> Result<Vec<Warning>> {
        let is_ours = |name: &&String| {
            OWN_VARIABLES.contains(&name.as_str()) || self.named_tokens.contains_key(*name)
        };
        if let Some(name) = variables.keys().find(is_ours) {
            bail!(InvalidArgument, "template_variables cannot set {name:?}; leave it out");
        }
        let unused =
            variables.keys().take(MOST_CHECKED).filter(|name| !self.template.has_word(name)).map(
                |name| {
                    let name = crate::error::shortened(name);
                    let message = format!("the model's chat template has no variable {name:?}");
                    Warning::about_request("ignored_field", message)
                },
            );
        Ok(Vec::from_iter(unused))
    }

    fn render(
        &self,
        rendering: &Rendering<'_>,
        messages: &[Message],
        tools: Option<&Tools>,
        variables: &Map<String, Value>,
    ) -> Result<String> {
        let mut context = self.named_tokens.clone();
        context.insert("documents".into(), Value::Null);
        let escaped = |value| escaped_json(value, rendering.data);
        context.extend(variables.iter().map(|(name, value)| (name.clone(), escaped(value))));
        context.insert("tools".into(), escaped(&json!(tools)));
        let turns = messages.iter().map(|message| rendering.turn(message));
        context.insert("messages".into(), turns.collect::<Result<_>>()?);
        context.insert("add_generation_prompt".into(), true.into());
        self.template.render(context, tools.is_some() || !variables.is_empty())
    }
}

/// Renders each text as its number, to see whether the template leaves any out.
fn dropped_text(
    messages: &[Message],
    marker: char,
    render: impl Fn(&dyn Fn(&str) -> String) -> Option<String>,
) -> Option<Warning> {
    let (has_words, count) = (|text: &str| !text.trim().is_empty(), Cell::new(0));
    // Two markers on each side, since an escaped text has single ones.
    let fence = String::from_iter([marker; 2]);
    let probe = render(&|text| match has_words(text) {
        true => format!("{fence}{}{fence}", count.replace(count.get() + 1)),
        false => text.into(),
    })?;
    let shown = probe.split(&fence).skip(1).step_by(2).filter_map(|number| number.parse().ok());
    let shown = HashSet::<usize>::from_iter(shown);
    let owners = messages.iter().zip(1..).flat_map(|(message, place)| {
        message.texts().filter(|text| has_words(text)).map(move |_| (place, message.role.name()))
    });
    let mut lost = owners.enumerate().filter(|(number, _)| !shown.contains(number));
    let (_, (place, role)) = lost.next()?;
    let others = match lost.count() {
        0 => String::new(),
        others => format!(", and {others} more texts"),
    };
    let message = format!(
        "the model's chat template leaves out text of message {place} ({role}){others}; put it \
         into a user's message"
    );
    Some(Warning::about_request("dropped_text", message))
}
