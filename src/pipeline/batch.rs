//! Several requests at once, sharing the decoder's steps.

use std::fmt;
use std::sync::Arc;

use super::Model;
use super::request::Request;
use super::scheduler::{Entry, Scheduler, Until};
use super::session::Lease;
use crate::concurrency::threads::on_large_stack;
use crate::error::{Result, bail};
use crate::request::{Answer, Delta, GenerationOptions};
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

/// What one [step](Batch::step) has brought, with each request's index.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Stepped {
    /// What answers have gained.
    pub deltas: Vec<(usize, Delta)>,
    /// The requests that have ended, after those deltas.
    pub ended: Vec<(usize, Result<Answer>)>,
}

/// A request that is ready to [join](Batch::add_request) a batch of its model.
pub struct CheckedRequest {
    model: Model,
    request: Request,
}

impl Model {
    /// Checks a request and compiles its constraint, on a thread that need not be its batch's. So a
    /// slow schema holds up no other answer.
    ///
    /// # Errors
    ///
    /// As [`Session::generate`](crate::Session::generate).
    pub fn request(
        &self,
        messages: &[Message],
        options: &GenerationOptions,
    ) -> Result<CheckedRequest> {
        let request = on_large_stack(|| Request::new(&self.0, messages, options))?;
        request.log_warnings();
        Ok(CheckedRequest { model: self.clone(), request })
    }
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
        self.add_request(Model(Arc::clone(&self.lease.model)).request(messages, options)?)
    }

    /// Returns its index, as [`add`](Self::add) does.
    ///
    /// # Errors
    ///
    /// When another model has checked it.
    pub fn add_request(&mut self, checked: CheckedRequest) -> Result<usize> {
        if !Arc::ptr_eq(&checked.model.0, &self.lease.model) {
            bail!(InvalidArgument, "the request was made for another model");
        }
        Ok(self.add_checked(checked.request))
    }

    /// Keeps the KV cache of up to this many ended requests, for later ones that begin as they do.
    /// They take at most a quarter of `kv_cache_bytes`. It needs ocelli's own attention kernel;
    /// elsewhere, and by default, only the last request's is kept.
    pub fn keep_prefixes(&mut self, requests: usize) {
        self.scheduler.most_kept_rows = requests;
    }

    /// Whether no request is left.
    pub fn is_empty(&self) -> bool {
        self.scheduler.all().next().is_none()
    }

    /// Does one piece of work: a view of a picture, or a step of the decoder. For a caller that adds
    /// requests as they come, and streams reasoning and calls too.
    pub fn step(&mut self) -> Stepped {
        self.lease.run(&mut self.scheduler, Until::Tick);
        let deltas = self.scheduler.take_deltas();
        let ended = std::iter::from_fn(|| self.scheduler.take_ended());
        Stepped { deltas, ended: ended.map(|entry| (entry.index, entry.into_answer())).collect() }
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
        self.lease.run(&mut self.scheduler, Until::Text);
        self.scheduler.take_piece()
    }

    pub(crate) fn next_ended(&mut self) -> Option<Entry> {
        self.lease.run(&mut self.scheduler, Until::End);
        self.scheduler.take_ended()
    }
}

impl Iterator for Batch {
    type Item = (usize, Result<Answer>);

    fn next(&mut self) -> Option<Self::Item> {
        self.next_ended().map(|entry| (entry.index, entry.into_answer()))
    }
}

impl fmt::Debug for CheckedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CheckedRequest").finish_non_exhaustive()
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("requests", &self.scheduler.all().count()).finish()
    }
}
