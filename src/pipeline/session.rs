//! A conversation's KV cache and history, lent to one request or batch at a time.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::model::LoadedModel;
use super::request::Request;
use super::scheduler::{KvRows, Scheduler, Until};
use super::{Batch, Generation};
use crate::concurrency::Pass;
use crate::concurrency::threads::{catch, lock, on_large_stack, text_of};
use crate::error::{Result, error};
use crate::request::GenerationOptions;
use crate::text::Message;

/// One conversation's KV cache. Each request computes only what follows the longest prefix that the
/// cache already holds. A session gives one answer at a time; several can share a model.
pub struct Session {
    model: Arc<LoadedModel>,
    /// Empty while it is lent.
    idle: Arc<Mutex<Option<State>>>,
}

pub(super) struct State {
    rows: KvRows,
    /// The messages of the last answer, and that answer.
    pub(super) history: Vec<Message>,
}

impl Session {
    pub(super) fn new(model: &Arc<LoadedModel>) -> Result<Self> {
        let state = State { rows: on_large_stack(|| KvRows::new(model))?, history: Vec::new() };
        Ok(Self { model: Arc::clone(model), idle: Arc::new(Mutex::new(Some(state))) })
    }

    /// Starts the assistant's answer to the whole conversation so far. This checks the request and
    /// compiles its constraint; the model runs as the pieces are pulled.
    ///
    /// # Errors
    ///
    /// When the messages, options or constraint are not valid, when the prompt does not fit the
    /// context, and [`Busy`](crate::ErrorKind::Busy) while an earlier answer is unfinished.
    pub fn generate(
        &self,
        messages: &[Message],
        options: &GenerationOptions,
    ) -> Result<Generation> {
        self.start(self.lease()?, messages.to_vec(), options)
    }

    /// As [`generate`](Self::generate), with the last request's messages and its answer put before
    /// `messages`. A request that was cancelled or that failed does not count.
    ///
    /// # Errors
    ///
    /// As [`generate`](Self::generate).
    pub fn continue_with(
        &self,
        messages: &[Message],
        options: &GenerationOptions,
    ) -> Result<Generation> {
        let mut lease = self.lease()?;
        let whole = [&lease.state().history, messages].concat();
        self.start(lease, whole, options)
    }

    /// An empty batch, which has the session until it is dropped, and leaves its history alone.
    ///
    /// # Errors
    ///
    /// [`Busy`](crate::ErrorKind::Busy) while an earlier answer is unfinished.
    pub fn batch(&self) -> Result<Batch> {
        self.lease().map(Batch::new)
    }

    fn start(
        &self,
        lease: Lease,
        messages: Vec<Message>,
        options: &GenerationOptions,
    ) -> Result<Generation> {
        let request = on_large_stack(|| Request::new(&self.model, &messages, options))?;
        Ok(Generation::new(request, lease, messages))
    }

    fn lease(&self) -> Result<Lease> {
        let state = lock(&self.idle).take().ok_or_else(|| {
            error!(Busy, "the session is still answering; finish or drop that answer first")
        })?;
        Ok(Lease {
            state: Some(state),
            home: Arc::clone(&self.idle),
            model: Arc::clone(&self.model),
            pass: None,
        })
    }
}

/// A session's state, which goes back to it on being dropped.
pub(super) struct Lease {
    state: Option<State>,
    home: Arc<Mutex<Option<State>>>,
    pub(super) model: Arc<LoadedModel>,
    /// Its place among the requests that the model runs at once.
    pass: Option<Pass>,
}

impl Lease {
    pub(super) fn state(&mut self) -> &mut State {
        self.state.as_mut().expect("it is taken only on drop")
    }

    /// Ticks until there is [news](Scheduler::has_news), or no request. For the caller's own thread.
    pub(super) fn run(&mut self, scheduler: &mut Scheduler, until: Until) {
        let (caller, model) = (std::thread::current().id(), Arc::clone(&self.model));
        let mut pass = self.pass.take().inspect(|pass| pass.resume(caller));
        if let Some(cancel) = scheduler.first_cancel().filter(|_| !scheduler.has_news(until)) {
            let (rows, asked) = (&mut self.state().rows, Instant::now());
            let turn = pass.take().map_or_else(|| model.requests.enter(Some(caller), &cancel), Ok);
            scheduler.charge_all(asked.elapsed());
            let outcome = turn.and_then(|turn| {
                pass = Some(turn);
                on_large_stack(|| {
                    while !scheduler.has_news(until) {
                        if let Err(panic) = catch(|| scheduler.tick(&model, rows)) {
                            // What they were in the middle of is lost.
                            scheduler.fail_running(&error!(Internal, "{}", text_of(&*panic)));
                            std::panic::resume_unwind(panic);
                        } else if until == Until::Tick {
                            break;
                        }
                    }
                    Ok(())
                })
            });
            outcome.unwrap_or_else(|error| scheduler.end_first(error));
        }
        self.pass = pass.filter(|_| scheduler.first_cancel().is_some()).inspect(Pass::rest);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *lock(&self.home) = self.state.take();
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
