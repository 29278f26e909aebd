//! LoRA adapters as PEFT saves them. A checkpoint that has one is shown as the merged model's folder.

mod changes;
mod locate;
mod low_rank;
mod merge;
mod names;
mod overlay;
mod settings;

use std::sync::OnceLock;

use self::changes::Changes;
pub(super) use self::locate::{open, refuse_adapter_on_the_hub};
use self::overlay::Overlay;
use self::settings::Settings;
use super::{Checkpoint, Location, Weights};
use crate::concurrency::threads::lock;
use crate::error::{Result, bail};

pub(super) const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";
const PICKLED_WEIGHTS: &str = "adapter_model.bin";

pub(super) struct Adapter {
    files: Checkpoint,
    settings: Settings,
    overlay: Overlay,
    fetched: OnceLock<Fetched>,
}

/// What only a load needs.
struct Fetched {
    changes: Changes,
    /// The base's config.json, if the adapter brings a vocabulary of its own size.
    config: Option<Vec<u8>>,
}

/// One of a model's files, as its adapter has it.
pub(super) struct Replacement<'a> {
    /// `None` hides the base's file.
    pub(super) bytes: Option<&'a [u8]>,
    /// The model that it comes from, for messages.
    pub(super) owner: &'a str,
}

impl Adapter {
    fn fetch(&self, base: &Checkpoint) -> Result<&Fetched> {
        if let Some(fetched) = self.fetched.get() {
            return Ok(fetched);
        }
        self.check_base(base)?;
        let changes = Changes::read(&self.files.require(WEIGHTS)?)
            .map_err(|error| error.within(self.files.name()))?;
        let config = changes.vocabulary().map(|rows| overlay::with_vocabulary(base, rows));
        let config = config.transpose()?;
        lock(&base.files_used).add_under("adapter", self.files.files_used());
        Ok(self.fetched.get_or_init(|| Fetched { changes, config }))
    }

    fn check_base(&self, base: &Checkpoint) -> Result<()> {
        if base.is_gguf() {
            return Ok(());
        }
        if base.has_safetensors()? {
            return base.refuse_quantised().map_err(|error| {
                error.within(format_args!("the base of the adapter {}", self.files.name()))
            });
        }
        if matches!(&base.source, Location::Hub(repo) if repo.absence_note().is_some()) {
            return Err(base.lacks("model.safetensors"));
        }
        bail!(
            UnsupportedModel,
            "{} has no model.safetensors to merge the adapter {} into, and a prepared folder or an \
             export cannot take one; give the original model, and the adapter as --adapter",
            base.name(),
            self.files.name()
        )
    }

    pub(super) fn merge_into(&self, base: &Checkpoint, weights: Weights) -> Result<Weights> {
        let Fetched { changes, .. } = self.fetch(base)?;
        merge::merge(weights, &base.config("config.json")?, changes, &self.settings)
            .map_err(|error| error.within(format_args!("{} on {}", self.files.name(), base.name())))
    }

    pub(super) fn mark_complete(&self) {
        self.files.mark_complete();
    }
}

impl Checkpoint {
    pub(crate) fn has_adapter(&self) -> bool {
        self.adapter.is_some()
    }

    /// Downloads its adapter's weights. From then on, config.json has their vocabulary's size.
    pub(crate) fn fetch_adapter(&self) -> Result<()> {
        self.adapter.as_ref().map_or(Ok(()), |adapter| adapter.fetch(self).map(drop))
    }

    pub(super) fn replacement(&self, file: &str) -> Option<Replacement<'_>> {
        let adapter = self.adapter.as_ref()?;
        if file == "config.json" {
            let bytes = adapter.fetched.get()?.config.as_deref()?;
            return Some(Replacement { bytes: Some(bytes), owner: self.name() });
        }
        let bytes = adapter.overlay.get(file)?.as_deref();
        Some(Replacement { bytes, owner: adapter.files.name() })
    }
}

/// A model that was saved whole while PEFT's layers were still in it has no config for them.
pub(super) fn refuse_unmerged(weights: &Weights) -> Result<()> {
    let is_factor =
        |name: &&String| name.split('.').any(|part| ["lora_A", "lora_embedding_A"].contains(&part));
    match weights.tensors.keys().chain(weights.unreadable.keys()).filter(is_factor).min() {
        Some(name) => bail!(
            UnsupportedModel,
            "the weights have an adapter's tensors among them ({name}); save the adapter to a \
             folder of its own with PEFT's save_pretrained(), or merge it with merge_and_unload()"
        ),
        None => Ok(()),
    }
}
