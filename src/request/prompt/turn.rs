//! How an answer joins the conversation that it belongs to.

use std::ops::Range;

use crate::error::{Result, bail};
use crate::request::{Answer, GenerationOptions};
use crate::sampler::Constraint;
use crate::text::{Message, Role, Tokenizer};

pub(crate) struct Turn {
    /// The messages that were left out to fit the context.
    dropped: Range<usize>,
    echo_bytes: usize,
    is_raw: bool,
    /// The text of a last message from the assistant, which the answer continues.
    opening: Option<String>,
}

impl Turn {
    pub(crate) fn new(
        messages: &[Message],
        options: &GenerationOptions,
        dropped: Range<usize>,
        echo_bytes: usize,
    ) -> Result<Self> {
        let opening = Message::opening(messages).filter(|_| !options.raw).map(|(_, text)| text);
        let schema = options.constraint.as_ref().map(Constraint::schema).transpose()?.flatten();
        if let (Some(opening), Some(_)) = (&opening, schema)
            && opening.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<serde::de::IgnoredAny>(opening).is_err()
        {
            bail!(
                InvalidArgument,
                "the last message starts the assistant's JSON, but a schema holds for the new text alone; \
                 leave that message out, and use \"const\" for the values that you know"
            );
        }
        Ok(Self { dropped, echo_bytes, is_raw: options.raw, opening })
    }

    /// Whether the answer's first token also starts the text.
    pub(crate) fn is_first_text(&self) -> bool {
        self.echo_bytes == 0 && self.opening.as_ref().is_none_or(String::is_empty)
    }

    /// Adds the answer's text to the messages that it was to, and forgets those that it left out.
    /// Templates write the opening space themselves.
    pub(crate) fn add_to(
        &self,
        messages: &mut Vec<Message>,
        answer: &Answer,
        tokenizer: &Tokenizer,
    ) {
        let own = answer.text.get(self.echo_bytes..).unwrap_or_default();
        messages.truncate(messages.len() - usize::from(self.opening.is_some()));
        messages.drain(self.dropped.clone());
        messages.iter_mut().for_each(|message| message.warnings.clear());
        let opening = self.opening.as_deref().unwrap_or_default();
        // A constraint leaves out the space that the model put between the two.
        let has_lost_space = !opening.is_empty()
            && !own.starts_with(' ')
            && answer.token_ids.first().is_some_and(|&id| tokenizer.bytes(id).starts_with(b" "));
        let whole = format!("{opening}{}{own}", if has_lost_space { " " } else { "" });
        let turn = whole.strip_prefix(' ').filter(|_| !self.is_raw).unwrap_or(&whole);
        let turn = Message::new(Role::Assistant).reasoning(&answer.reasoning).text(turn);
        messages.push(Message { tool_calls: answer.tool_calls.clone(), ..turn });
    }
}
