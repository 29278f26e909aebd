//! The questions put to the model about one document, and its replies.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use indexmap::IndexSet;

use super::reply::Reply;
use crate::concurrency::threads::on_large_stack;
use crate::error::{Error, ErrorKind, Result, bail};
use crate::feedback::Warning;
use crate::pipeline::request::Request;
use crate::pipeline::{Batch, Model};
use crate::request::{Answer, GenerationOptions, Timings, Usage, milliseconds};
use crate::sampler::{Constraint, DateOrder};
use crate::text::{Message, Part, Role, with_each_page};

/// Questions in the batch at once. Each holds a plan of the whole prompt.
const OPEN_QUESTIONS: usize = 32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub(super) text: String,
    /// The start of the reply, which the model continues.
    pub(super) opening: Option<String>,
    pub(super) form: Form,
    /// The most tokens of the reply, unless the options say otherwise.
    pub(super) tokens: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// Each of them is scored.
    Choice(Vec<String>),
    /// JSON under this schema, converted from how it is printed.
    Json(String),
    /// JSON under this schema, with every token held to it.
    ExactJson(String),
    Text,
}

pub(super) struct Interview<'a> {
    model: &'a Model,
    batch: Batch,
    messages: Vec<Message>,
    options: &'a GenerationOptions,
    /// The order of day and month that the document's own dates have shown.
    pub(super) date_order: Option<DateOrder>,
    open: IndexSet<(Question, Option<DateOrder>)>,
    replies: HashMap<(Question, Option<DateOrder>), Arc<Reply>>,
    started: Instant,
    /// About the request, which every question repeats.
    warnings: Vec<Warning>,
    usage: Usage,
    timings: Timings,
}

impl<'a> Interview<'a> {
    pub(super) fn new(
        model: &'a Model,
        messages: &[Message],
        options: &'a GenerationOptions,
    ) -> Result<Self> {
        if messages.last().is_none_or(|last| last.role != Role::User || last.parts.is_empty()) {
            bail!(
                InvalidArgument,
                "extraction needs a last message from the user, with the pictures or the text to read"
            );
        }
        Ok(Self {
            model,
            batch: model.session()?.batch()?,
            messages: with_each_page(messages)?.into_owned(),
            options,
            date_order: None,
            open: IndexSet::new(),
            replies: HashMap::new(),
            started: Instant::now(),
            warnings: Vec::new(),
            usage: Usage::default(),
            timings: Timings::default(),
        })
    }

    /// What the questions call the thing that they are about.
    pub(super) fn medium(&self) -> &'static str {
        if self.messages.iter().flat_map(Message::videos).next().is_some() {
            "video"
        } else if self.messages.iter().flat_map(Message::images).next().is_some() {
            "image"
        } else {
            "text"
        }
    }

    /// `None` until the next [`run`](Self::run) has asked it.
    pub(super) fn reply(&mut self, question: Question) -> Option<Arc<Reply>> {
        let mut key = (question, None);
        if self.replies.get(&key).is_some_and(|reply| reply.has_ambiguous_date()) {
            key.1 = self.date_order;
        }
        let reply = self.replies.get(&key).cloned();
        if reply.is_none() {
            self.open.insert(key);
        }
        reply
    }

    /// Asks the open questions.
    pub(super) fn run(&mut self) -> Result<()> {
        let (mut open, mut asked) = (std::mem::take(&mut self.open).into_iter(), HashMap::new());
        loop {
            for key in open.by_ref().take(OPEN_QUESTIONS - asked.len()) {
                let request = self.request(&key.0, key.1)?;
                asked.insert(self.batch.add_checked(request), key);
            }
            let Some(entry) = self.batch.next_ended() else { return Ok(()) };
            let key = asked.remove(&entry.index).expect("it was asked");
            self.options.cancel.check()?;
            self.count(entry.answer());
            let transcript = entry.request.writer.transcript().cloned();
            let (answer, fault) = (entry.answer().clone(), entry.outcome.and_then(Result::err));
            match fault {
                Some(error) if error.kind() != ErrorKind::InvalidAnswer => return Err(error),
                _ => self.replies.insert(key, Reply { answer, transcript, fault }.into()),
            };
        }
    }

    pub(super) fn totals(self) -> (Vec<Warning>, Usage, Timings) {
        self.warnings
            .iter()
            .for_each(|warning| log::warn!(target: Warning::LOG_TARGET, "{warning}"));
        (self.warnings, self.usage, self.timings)
    }

    fn request(&mut self, question: &Question, date_order: Option<DateOrder>) -> Result<Request> {
        let mut messages = self.messages.clone();
        let parts = &mut messages.last_mut().expect("it has been checked").parts;
        match parts.last_mut() {
            // Some templates put a separator between parts.
            Some(Part::Text(instruction)) if !instruction.trim().is_empty() => {
                *instruction = format!("{}\n{}", instruction.trim_end(), question.text);
            }
            _ => parts.push(Part::Text(question.text.clone())),
        }
        messages
            .extend(question.opening.iter().map(|text| Message::new(Role::Assistant).text(text)));
        let options = self.options_for(question, date_order);
        let request = on_large_stack(|| Request::new(&self.model.0, &messages, &options));
        let request = request.map_err(with_remedy)?;
        let is_new = |warning: &&Warning| !self.warnings.contains(warning);
        let new = Vec::from_iter(request.writer.answer.warnings.iter().filter(is_new).cloned());
        self.warnings.extend(new);
        Ok(request)
    }

    /// A value is to be copied, so the sampling, penalties and reasoning that a model likes for prose are off.
    fn options_for(&self, question: &Question, date_order: Option<DateOrder>) -> GenerationOptions {
        let mut options = self.options.clone();
        if options.temperature.or(options.top_p).or(options.min_p).is_none()
            && options.top_k.is_none()
        {
            options.do_sample.get_or_insert(false);
        }
        options.repetition_penalty.get_or_insert(1.0);
        options.no_repeat_ngram_size.get_or_insert(0);
        options.presence_penalty.get_or_insert(0.0);
        options.frequency_penalty.get_or_insert(0.0);
        (options.num_beams, options.reasoning_budget) = (Some(1), Some(0));
        if options.max_length.is_none() {
            options.max_new_tokens.get_or_insert(question.tokens);
        }
        (options.echo, options.stop_strings, options.logprobs) =
            (Some(false), Some(Vec::new()), Some(0));
        options.date_order = options.date_order.or(date_order);
        options.exact_mask = matches!(question.form, Form::ExactJson(_));
        options.constraint = match &question.form {
            Form::Choice(choices) => {
                options.do_sample = Some(false);
                (options.max_new_tokens, options.logprobs) = (Some(usize::MAX), None);
                options.choice_probabilities = true;
                Some(Constraint::Choice(choices.clone()))
            }
            Form::Json(schema) | Form::ExactJson(schema) => {
                Some(Constraint::JsonSchemaText(schema.clone()))
            }
            Form::Text => None,
        };
        options
    }

    fn count(&mut self, Answer { usage, timings, .. }: &Answer) {
        if self.replies.is_empty() {
            self.timings.first_token_ms = milliseconds(self.started.elapsed()) - timings.decode_ms;
        }
        self.usage.prompt_tokens += usage.prompt_tokens;
        self.usage.cached_tokens += usage.cached_tokens;
        self.usage.completion_tokens += usage.completion_tokens;
        self.timings.load_ms = timings.load_ms;
        self.timings.vision_ms += timings.vision_ms;
        // Questions share their steps, so these do not add up.
        self.timings.prefill_ms = self.timings.prefill_ms.max(timings.prefill_ms);
    }
}

fn with_remedy(error: Error) -> Error {
    match error.kind() {
        ErrorKind::ContextOverflow => {
            Error::new(error.kind(), format!("{error}; or read each page by itself"))
        }
        _ => error,
    }
}
