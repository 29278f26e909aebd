//! Several requests at once, sharing the decoder's steps.

use std::fmt;

use super::request::Request;
use super::scheduler::{Entry, Scheduler};
use super::session::Lease;
use crate::concurrency::threads::on_large_stack;
use crate::error::Result;
use crate::request::{Answer, GenerationOptions};
use crate::text::Message;

/// Requests that run together, each with its own messages and options. Each item is the index that
/// [`add`](Self::add) gave and the whole answer, in the order in which they end.
///
/// A request may be added at any time. It joins those that run as soon as there is room, and
/// computes only what follows the longest prefix that it shares with any of them.
pub struct Batch {
    lease: Lease,
    scheduler: Scheduler,
}

/// What has become of one of a batch's requests.
#[derive(Debug)]
pub enum Streamed {
    /// The next piece of its text, in whole characters.
    Piece(String),
    /// It has ended, after all its pieces.
    Ended(Result<Box<Answer>>),
}

impl Batch {
    pub(super) fn new(lease: Lease) -> Self {
        Self { lease, scheduler: Scheduler::default() }
    }

    /// Checks a request, and returns its index. They count from 0.
    ///
    /// # Errors
    ///
    /// As [`Session::generate`](crate::Session::generate). The batch is then as it was.
    pub fn add(&mut self, messages: &[Message], options: &GenerationOptions) -> Result<usize> {
        let request = on_large_stack(|| Request::new(&self.lease.model, messages, options))?;
        request.log_warnings();
        Ok(self.add_checked(request))
    }

    pub(crate) fn add_checked(&mut self, mut request: Request) -> usize {
        request.own_work = Some(request.started.elapsed());
        self.scheduler.add(request)
    }

    /// Runs until a request has more text or ends, and returns that with its index. `None` when no
    /// request is left.
    pub fn next_piece(&mut self) -> Option<(usize, Streamed)> {
        if let Some((index, piece)) = self.next_text() {
            return Some((index, Streamed::Piece(piece)));
        }
        self.next().map(|(index, answer)| (index, Streamed::Ended(answer.map(Box::new))))
    }

    /// `None` if the next thing to report is not a piece.
    pub(crate) fn next_text(&mut self) -> Option<(usize, String)> {
        self.lease.run(&mut self.scheduler, true);
        self.scheduler.take_piece()
    }

    pub(crate) fn next_ended(&mut self) -> Option<Entry> {
        self.lease.run(&mut self.scheduler, false);
        self.scheduler.take_ended()
    }
}

impl Iterator for Batch {
    type Item = (usize, Result<Answer>);

    fn next(&mut self) -> Option<Self::Item> {
        self.next_ended().map(|entry| (entry.index, entry.into_answer()))
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("requests", &self.scheduler.all().count()).finish()
    }
}
