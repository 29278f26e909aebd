//! A loaded model, and the sessions that run on it.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::conversation::Conversation;
use super::request::Request;
use super::{Generation, GenerationOptions, report};
use crate::checkpoint::Checkpoint;
use crate::error::{Result, error};
use crate::family::Description;
use crate::prepare::{self, LoadOptions, Networks};
use crate::sampler::Vocabulary;
use crate::text::Message;
use crate::threads::{lock, on_large_stack};

/// A model that is ready to answer. It is immutable, and its clones share one copy of the weights.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub(crate) description: Description,
    pub(crate) networks: Networks,
    pub(super) vocabulary: Vocabulary,
    pub(super) defaults: GenerationOptions,
    pub(super) load_time: Duration,
}

impl Model {
    /// Loads a folder, or a hub name such as `HuggingFaceTB/SmolVLM-256M-Instruct`.
    ///
    /// The first load of a hub model downloads it, and the first with each engine and precision
    /// writes its graphs into ocelli's cache.
    ///
    /// # Errors
    ///
    /// When the model, an engine or a device is missing, damaged or not supported.
    pub fn load(model: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let (model, started) = (model.as_ref(), Instant::now());
        on_large_stack(|| {
            let checkpoint = Checkpoint::open(model, &options.reporter)?;
            prepare::check_format(&checkpoint)?;
            let description = Description::read(&checkpoint)?;
            let networks = prepare::load(&checkpoint, &*description.embedder, options)?;
            Ok(Self(Arc::new(Loaded {
                vocabulary: Vocabulary::new(description.tokenizer.shared()),
                defaults: GenerationOptions::from_config(&description.generation_config),
                description,
                networks,
                load_time: started.elapsed(),
            })))
        })
    }

    /// What [`inspect`](crate::inspect) gives without messages, and also `layout` and `stages`:
    /// the `name`, `backend`, `device`, `precision` and `graph` of each, and the `reason` for them.
    pub fn info(&self) -> Value {
        report::of_model(&self.0)
    }

    /// A new conversation.
    ///
    /// # Errors
    ///
    /// When the engine cannot make a KV cache.
    pub fn session(&self) -> Result<Session> {
        let conversation = on_large_stack(|| Conversation::new(&self.0))?;
        Ok(Session { model: Arc::clone(&self.0), idle: Arc::new(Mutex::new(Some(conversation))) })
    }

    /// Starts an answer in a session of its own.
    ///
    /// # Errors
    ///
    /// As [`Session::generate`].
    pub fn generate(
        &self,
        messages: &[Message],
        options: &GenerationOptions,
    ) -> Result<Generation> {
        self.session()?.generate(messages, options)
    }
}

/// One conversation's KV cache. Each request computes only what follows the longest prefix that the
/// cache already holds. A session gives one answer at a time; several can share a model.
pub struct Session {
    model: Arc<Loaded>,
    /// Empty while a generation has it.
    idle: Arc<Mutex<Option<Conversation>>>,
}

impl Session {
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
        let started = Instant::now();
        let conversation = lock(&self.idle).take().ok_or_else(|| {
            error!(Busy, "the session is still answering; finish or drop that answer first")
        })?;
        let lease = Lease { conversation: Some(conversation), home: Arc::clone(&self.idle) };
        let request = on_large_stack(|| Request::new(&self.model, messages, options))?;
        Ok(Generation::new(
            Arc::clone(&self.model),
            lease,
            request,
            options.cancel.clone(),
            started,
        ))
    }
}

/// A session's conversation, which goes back to it on being dropped.
pub(super) struct Lease {
    conversation: Option<Conversation>,
    home: Arc<Mutex<Option<Conversation>>>,
}

impl Lease {
    pub(super) fn conversation(&mut self) -> &mut Conversation {
        self.conversation.as_mut().expect("it is taken only on drop")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *lock(&self.home) = self.conversation.take();
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("family", &self.0.description.family).finish_non_exhaustive()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
