//! An answer that is generated as its caller pulls.

use std::fmt;

use super::alone::Alone;
use super::session::Lease;
use super::task::Task;
use super::{Answer, FinishReason};
use crate::concurrency::threads::on_large_stack;
use crate::error::{ErrorKind, Result};
use crate::text::Message;

/// An answer in the making. Each item is the next piece of its text, in whole characters.
///
/// Dropping it ends the answer, and frees its session for the next.
pub struct Generation {
    task: Box<Task>,
    /// `None` once the answer has ended or failed.
    lease: Option<Lease>,
    /// What the answer is to, which joins the session's history with it.
    messages: Vec<Message>,
}

impl Generation {
    pub(super) fn new(task: Task, lease: Option<Lease>, messages: Vec<Message>) -> Self {
        Self { task: Box::new(task), lease, messages }
    }

    /// The answer so far.
    pub fn answer(&self) -> &Answer {
        &self.task.answer
    }

    /// Runs to the end, and returns the whole answer.
    ///
    /// # Errors
    ///
    /// When a picture turns out to be damaged, the engine fails, or the time is up.
    pub fn finish(mut self) -> Result<Answer> {
        self.try_for_each(|piece| piece.map(drop))?;
        Ok(std::mem::take(&mut self.task.answer))
    }

    /// Frees the session, and adds the turn to its history unless it was cancelled or never began.
    fn end(&mut self) {
        let (Some(mut lease), answer) = (self.lease.take(), &self.task.answer) else { return };
        let counts = answer
            .finish_reason
            .map_or(!answer.token_ids.is_empty(), |reason| reason != FinishReason::Cancelled);
        if counts {
            self.task.request.add_turn(&mut self.messages, &answer.text);
            lease.state().history = std::mem::take(&mut self.messages);
        }
    }
}

impl Iterator for Generation {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        // Taken out, so that an error or a panic ends the answer and frees the session.
        let mut lease = self.lease.take()?;
        let piece = match lease.wait_for_turn(&self.task.cancel) {
            Err(error) if error.kind() != ErrorKind::Cancelled => Err(error),
            // A cancel ends the loop before it runs anything.
            _ => on_large_stack(|| {
                let (model, conversation) = lease.parts();
                Alone { model, conversation, task: &mut self.task }.next_piece()
            }),
        };
        self.lease = piece.is_ok().then_some(lease);
        if self.task.answer.finish_reason.is_some() {
            self.end();
        }
        piece.map(|piece| Some(piece).filter(|piece| !piece.is_empty())).transpose()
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
