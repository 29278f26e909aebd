//! An answer that is generated as its caller pulls.

use std::fmt;

use super::request::Request;
use super::scheduler::{Entry, Scheduler, Until};
use super::session::Lease;
use crate::error::Result;
use crate::request::{Answer, Delta, FinishReason};
use crate::text::Message;

/// An answer in the making. Each item is the next piece of its text, in whole characters.
///
/// Dropping it ends the answer, and frees its session for the next.
pub struct Generation {
    /// With its one request.
    scheduler: Scheduler,
    /// `None` once the answer has ended or failed.
    lease: Option<Lease>,
    /// What the answer is to, which joins the session's history with it.
    messages: Vec<Message>,
}

impl Generation {
    pub(super) fn new(request: Request, lease: Lease, messages: Vec<Message>) -> Self {
        let mut scheduler = Scheduler::default();
        request.log_warnings();
        scheduler.add(request);
        Self { scheduler, lease: Some(lease), messages }
    }

    /// The answer so far.
    pub fn answer(&self) -> &Answer {
        self.entry().answer()
    }

    /// Runs to the end, and returns the whole answer.
    ///
    /// # Errors
    ///
    /// When a picture turns out to be damaged, the engine fails, or the time is up.
    pub fn finish(mut self) -> Result<Answer> {
        self.try_for_each(|piece| piece.map(drop))?;
        Ok(self.answer().clone())
    }

    /// As [`next`](Iterator::next), but also returns for more reasoning and for a call.
    pub fn next_delta(&mut self) -> Option<Result<Delta>> {
        self.pull(Until::Delta, |scheduler| scheduler.take_deltas().pop().map(|(_, delta)| delta))
    }

    fn pull<T>(
        &mut self,
        until: Until,
        take: impl Fn(&mut Scheduler) -> Option<T>,
    ) -> Option<Result<T>> {
        // Taken out, so that a panic ends the answer and frees the session.
        let mut lease = self.lease.take()?;
        lease.run(&mut self.scheduler, until);
        self.lease = Some(lease);
        let news = take(&mut self.scheduler);
        // What came before a failure comes first, and the failure with the next pull.
        match self.entry().outcome.clone() {
            Some(Ok(())) => self.end(),
            Some(Err(error)) if news.is_none() => {
                self.end();
                return Some(Err(error));
            }
            _ => {}
        }
        news.map(Ok)
    }

    fn entry(&self) -> &Entry {
        self.scheduler.all().next().expect("the request is never taken out")
    }

    /// Frees the session, and adds the turn to its history unless it was cancelled, failed or never began.
    fn end(&mut self) {
        let Some(mut lease) = self.lease.take() else { return };
        let (mut messages, entry) = (std::mem::take(&mut self.messages), self.entry());
        let counts = match &entry.outcome {
            None => !entry.answer().token_ids.is_empty(),
            Some(end) => {
                end.is_ok() && entry.answer().finish_reason != Some(FinishReason::Cancelled)
            }
        };
        if counts {
            let tokenizer = &lease.model.description.tokenizer;
            entry.request.turn.add_to(&mut messages, entry.answer(), tokenizer);
            lease.state().history = messages;
        }
    }
}

impl Iterator for Generation {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        self.pull(Until::Text, |scheduler| scheduler.take_piece().map(|(_, piece)| piece))
    }
}

impl std::iter::FusedIterator for Generation {}

impl Drop for Generation {
    fn drop(&mut self) {
        self.end();
    }
}

impl fmt::Debug for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation").field("answer", self.answer()).finish_non_exhaustive()
    }
}
