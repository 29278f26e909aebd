//! A request in the scheduler, and how far it has come.

use std::mem::replace;
use std::ops::Range;
use std::time::Instant;

use ndarray::Array2;

use super::Until;
use super::rows::Goal;
use crate::error::{ErrorKind, Result};
use crate::family::Views;
use crate::feedback::Task;
use crate::pipeline::job::{Step, Want};
use crate::pipeline::model::LoadedModel;
use crate::pipeline::request::Request;
use crate::request::{Answer, Delta, milliseconds};

pub(crate) struct Entry {
    pub(crate) index: usize,
    pub(crate) request: Request,
    /// Set when it has ended.
    pub(crate) outcome: Option<Result<()>>,
    pub(super) views: Views,
    pub(super) wants: Vec<Want>,
    /// For each want. Those of a row that has not caught up are empty.
    pub(super) logits: Vec<Array2<f32>>,
    /// Its rows of the KV cache, if it has any.
    pub(super) rows: Range<usize>,
    /// Its rows are those of its present wants, and not of the last.
    pub(super) is_placed: bool,
    /// The request that is to compute its first tokens for it, and how many.
    pub(super) follows: Option<(usize, usize)>,
    /// The request before it, and how many of their first tokens are alike.
    pub(super) shared: Option<(usize, usize)>,
    /// Wants that wait for the first one's row, to fork it; and whether that is ready.
    pub(super) branches: Vec<Want>,
    pub(super) has_trunk: bool,
    /// The lengths at which its rows take a snapshot.
    pub(super) snapshots: Vec<usize>,
    pub(super) first_token: Option<Instant>,
    streamed: Streamed,
}

/// How much of each part of its answer the caller has had.
#[derive(Default)]
struct Streamed {
    reasoning: usize,
    text: usize,
    calls: usize,
    logprobs: usize,
}

impl Entry {
    pub(super) fn new(index: usize, request: Request) -> Self {
        Self {
            index,
            request,
            outcome: None,
            views: Views::default(),
            wants: vec![Want { from_row: 0, after_prompt: Vec::new(), logits: 1 }],
            logits: Vec::new(),
            rows: 0..0,
            is_placed: false,
            follows: None,
            shared: None,
            branches: Vec::new(),
            has_trunk: false,
            snapshots: Vec::new(),
            first_token: None,
            streamed: Streamed::default(),
        }
    }

    pub(crate) fn answer(&self) -> &Answer {
        &self.request.writer.answer
    }

    pub(crate) fn into_answer(self) -> Result<Answer> {
        self.outcome.unwrap_or(Ok(())).map(|()| self.request.writer.answer)
    }

    pub(super) fn has_news(&self, until: Until) -> bool {
        let (answer, streamed) = (self.answer(), &self.streamed);
        let has_text = streamed.text < answer.text.len();
        match until {
            Until::End | Until::Tick => false,
            Until::Text => has_text,
            Until::Delta => {
                has_text
                    || streamed.reasoning < answer.reasoning.len()
                    || streamed.calls < answer.tool_calls.len()
            }
        }
    }

    pub(super) fn take_piece(&mut self) -> String {
        let text = &self.request.writer.answer.text;
        text[replace(&mut self.streamed.text, text.len())..].into()
    }

    pub(crate) fn take_delta(&mut self) -> Delta {
        let text = self.take_piece();
        let Answer { reasoning, tool_calls, logprobs, .. } = &self.request.writer.answer;
        let (streamed, logprobs) = (&mut self.streamed, logprobs.as_deref().unwrap_or_default());
        let logprobs = &logprobs[..logprobs.len().min(self.request.writer.settled_tokens())];
        Delta {
            reasoning: reasoning[replace(&mut streamed.reasoning, reasoning.len())..].into(),
            text,
            tool_calls: tool_calls[replace(&mut streamed.calls, tool_calls.len())..].into(),
            logprobs: logprobs[replace(&mut streamed.logprobs, logprobs.len())..].into(),
        }
    }

    pub(super) fn goal(&self, model: &LoadedModel, want: usize) -> Goal<'_> {
        let (plan, want) = (&self.request.plan, &self.wants[want]);
        let is_long = model.decoder().rotary().is_long(plan.ids.len() + want.after_prompt.len());
        Goal { plan, want, is_long }
    }

    /// The length of its longest row, once that has caught up.
    pub(super) fn tokens(&self) -> usize {
        let longest = self.wants.iter().map(|want| want.after_prompt.len()).max();
        self.request.plan.ids.len() + longest.unwrap_or(0)
    }

    pub(super) fn report_prefill(&self, tokens: usize) {
        if self.first_token.is_none() {
            let prompt = self.request.plan.ids.len();
            self.request.reporter.tell(Task::Prefill, || (tokens.min(prompt), prompt));
        }
    }

    /// A failure ends it. So does a cancel, which is no error.
    pub(super) fn settle<T>(&mut self, outcome: Result<T>) -> Option<T> {
        match outcome {
            Ok(value) => return Some(value),
            Err(_) if self.outcome.is_some() => {}
            Err(error) if error.kind() == ErrorKind::Cancelled => {
                self.request.job.cancel(&mut self.request.writer);
                self.outcome = Some(Ok(()));
            }
            Err(error) => self.outcome = Some(Err(error)),
        }
        None
    }

    /// Shows its job the logits that it wanted.
    pub(super) fn advance(&mut self, model: &LoadedModel, may_guess: bool) {
        (self.is_placed, self.has_trunk) = (false, !self.branches.is_empty());
        if self.has_trunk {
            self.wants.append(&mut self.branches);
            return self.wants.iter_mut().for_each(|want| want.from_row = 0);
        }
        let started = Instant::now();
        let Request { plan, job, writer, uses_cache, .. } = &mut self.request;
        // A guess must not be what takes a row past the length at which its rotary frequencies change.
        let room_for_guesses = |answered: usize| {
            let longest_short = model.decoder().rotary().long_after;
            let room = longest_short.and_then(|short| short.checked_sub(plan.ids.len() + answered));
            if may_guess && *uses_cache { room.unwrap_or(usize::MAX) } else { 0 }
        };
        let step = Step {
            logits: &std::mem::take(&mut self.logits),
            prompt: &plan.ids,
            tokenizer: &model.description.tokenizer,
            room_for_guesses: &room_for_guesses,
        };
        let wants = job.advance(writer, &step);
        let first_token = *self.first_token.get_or_insert_with(Instant::now);
        let timings = &mut self.request.writer.answer.timings;
        timings.first_token_ms = milliseconds(first_token - self.request.started);
        timings.decode_ms = milliseconds(first_token.elapsed());
        self.request.charge(started.elapsed());
        self.wants = self.settle(wants).unwrap_or_default();
        if self.wants.is_empty() {
            self.outcome.get_or_insert(Ok(()));
        }
    }
}
