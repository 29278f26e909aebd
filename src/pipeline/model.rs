//! A loaded model.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Embeddings, Generation, Session, report};
use crate::checkpoint::Checkpoint;
use crate::concurrency::Gate;
use crate::concurrency::threads::{on_borrowed_stack, on_large_stack};
use crate::error::Result;
use crate::family::{Description, Encoders, GraphOrigin, InputsEmbedder};
use crate::network::DecoderConfig;
use crate::prepare::{self, LoadOptions, Networks};
use crate::request::{GenerationConfig, GenerationOptions, plan_whole, with_instructions};
use crate::sampler::Vocabulary;
use crate::text::Message;

/// A model that is ready to answer. It is immutable, and its clones share one copy of the weights.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<LoadedModel>);

pub(crate) struct LoadedModel {
    pub(crate) description: Description,
    pub(crate) networks: Networks,
    pub(super) vocabulary: Vocabulary,
    pub(super) defaults: GenerationConfig,
    pub(super) load_time: Duration,
    pub(super) requests: Gate,
    pub(super) kv_cache_bytes: usize,
}

impl Model {
    /// Loads a folder, a GGUF file, or a hub name such as `HuggingFaceTB/SmolVLM-256M-Instruct`. A
    /// tag, as in `owner/name:Q4_K_M`, picks one of the GGUF files of a repository or a folder.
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
            let checkpoint = Checkpoint::open(model, &options.for_checkpoint())?;
            prepare::check_format(&checkpoint)?;
            let description = Description::read(&checkpoint)?;
            let networks = prepare::load(&checkpoint, &*description.embedder, options)?;
            Ok(Self::of(description, networks, options, started.elapsed()))
        })
    }

    pub(crate) fn of(
        description: Description,
        networks: Networks,
        options: &LoadOptions,
        load_time: Duration,
    ) -> Self {
        let tokenizer = &description.tokenizer;
        Self(Arc::new(LoadedModel {
            vocabulary: Vocabulary::new(tokenizer.shared(), tokenizer.control_ids()),
            defaults: GenerationConfig::read(&description.generation_config),
            description,
            networks,
            requests: Gate::new(options.max_concurrent_requests()),
            kv_cache_bytes: options.kv_cache_bytes(),
            load_time,
        }))
    }

    /// What [`inspect`](crate::inspect) gives without messages, and also `layout` and `stages`:
    /// the `name`, `backend`, `device`, `precision` and `graph` of each, the `reason` for them,
    /// and its `kernels`: null, or their `instructions` and the operators that are left `unfused`.
    pub fn info(&self) -> Value {
        on_borrowed_stack(|| Ok(report::of_model(&self.0))).unwrap_or_default()
    }

    /// 32 hexadecimal digits that stand for the content of the files that the model was loaded from:
    /// its weights or graphs, configs, tokenizer and template.
    ///
    /// A copy of the folder has the same, and so has the hub name that it came from. It does not
    /// depend on the engine, the precision or the machine. A file that has not been hashed before is
    /// read whole.
    ///
    /// # Errors
    ///
    /// When one of those files has been changed or removed since the model was loaded.
    pub fn fingerprint(&self) -> Result<String> {
        self.0.networks.files.fingerprint()
    }

    /// A new conversation.
    ///
    /// # Errors
    ///
    /// When the engine cannot make a KV cache.
    pub fn session(&self) -> Result<Session> {
        Session::new(&self.0)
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

    /// Checks options, and compiles their constraint, before there is a request for them.
    ///
    /// # Errors
    ///
    /// When any request to this model with these options would be refused.
    pub fn check(&self, options: &GenerationOptions) -> Result<()> {
        on_large_stack(|| super::request::check(&self.0, options))
    }

    /// How many tokens the prompt has, whether or not they fit the context. It runs nothing.
    ///
    /// # Errors
    ///
    /// When the messages or options are not valid, or the pictures alone overflow the context.
    pub fn count_tokens(&self, messages: &[Message], options: &GenerationOptions) -> Result<usize> {
        options.check()?;
        let description = &self.0.description;
        let plan = || plan_whole(description, &with_instructions(messages, options)?, options).0;
        Ok(on_large_stack(plan)?.ids.len())
    }

    /// The bytes that a token stands for, which may be a part of a character. Empty for an id that
    /// the vocabulary lacks.
    pub fn token_bytes(&self, id: u32) -> Vec<u8> {
        self.0.description.tokenizer.bytes(id)
    }

    /// Encodes the pictures and embeds the prompt, for a caller with a decoder of its own.
    ///
    /// # Errors
    ///
    /// As [`Session::generate`] and [`Generation::finish`]; and
    /// [`Cancelled`](crate::ErrorKind::Cancelled).
    pub fn embed(&self, messages: &[Message], options: &GenerationOptions) -> Result<Embeddings> {
        on_large_stack(|| Embeddings::new(&self.0, messages, options))
    }
}

impl LoadedModel {
    pub(super) fn decoder(&self) -> &DecoderConfig {
        self.description.embedder.decoder()
    }

    /// What turns a plan into the decoder's inputs.
    pub(crate) fn embedding(&self) -> (&dyn InputsEmbedder, &Encoders) {
        (&*self.description.embedder, &self.networks.encoders)
    }

    /// Whether its rotary frequencies depend on a sequence's length, and it cannot be told that
    /// length: an export goes by each step's last position.
    pub(super) fn guesses_length(&self) -> bool {
        self.decoder().rotary().long_after.is_some()
            && self.networks.encoders.origin != GraphOrigin::Built
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("family", &self.0.description.family).finish_non_exhaustive()
    }
}
