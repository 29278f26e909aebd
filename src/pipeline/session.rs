//! A conversation's KV cache and history, lent to one request or batch at a time.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::conversation::Conversation;
use super::model::LoadedModel;
use super::task::Task;
use super::{Batch, Generation, GenerationOptions};
use crate::concurrency::Cancel;
use crate::concurrency::Pass;
use crate::concurrency::threads::{lock, on_large_stack};
use crate::error::{Result, error};
use crate::text::Message;

/// One conversation's KV cache. Each request computes only what follows the longest prefix that the
/// cache already holds. A session gives one answer at a time; several can share a model.
pub struct Session {
    model: Arc<LoadedModel>,
    /// Empty while it is lent.
    idle: Arc<Mutex<Option<State>>>,
}

pub(super) struct State {
    conversation: Conversation,
    /// The messages of the last answer, and that answer.
    pub(super) history: Vec<Message>,
}

impl Session {
    pub(super) fn new(model: &Arc<LoadedModel>) -> Result<Self> {
        let state = State {
            conversation: on_large_stack(|| Conversation::new(model))?,
            history: Vec::new(),
        };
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
        Ok(Generation::new(Task::new(&self.model, &messages, options)?, Some(lease), messages))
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
    model: Arc<LoadedModel>,
    /// Its place among the requests that the model runs at once.
    pass: Option<Pass>,
}

impl Lease {
    pub(super) fn state(&mut self) -> &mut State {
        self.state.as_mut().expect("it is taken only on drop")
    }

    pub(super) fn parts(&mut self) -> (&LoadedModel, &mut Conversation) {
        (&self.model, &mut self.state.as_mut().expect("it is taken only on drop").conversation)
    }

    /// To be called on the caller's own thread.
    pub(super) fn wait_for_turn(&mut self, cancel: &Cancel) -> Result<()> {
        let caller = std::thread::current().id();
        match &self.pass {
            Some(pass) => pass.hand_to(caller),
            None => self.pass = Some(self.model.requests.enter(Some(caller), cancel)?),
        }
        Ok(())
    }

    pub(super) fn give_up_turn(&mut self) {
        self.pass = None;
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
