//! Refusing LoRA adapters: to run the base model in their place would be a wrong answer.

use super::Checkpoint;
use crate::error::{Error, Result, error};

const CONFIG: &str = "adapter_config.json";
const FILES: [&str; 3] = [CONFIG, "adapter_model.safetensors", "adapter_model.bin"];

/// Looks only at what is on the disk, so that a cached model opens without the network.
pub(crate) fn refuse_adapter(checkpoint: &Checkpoint) -> Result<()> {
    match FILES.iter().find(|file| checkpoint.has_on_disk(file)) {
        Some(file) => Err(unmerged(checkpoint.name(), file)),
        None => Ok(()),
    }
}

/// For a hub model whose weights are about to be downloaded.
pub(super) fn refuse_adapter_on_the_hub(checkpoint: &Checkpoint) -> Result<()> {
    if checkpoint.has(CONFIG)? { Err(unmerged(checkpoint.name(), CONFIG)) } else { Ok(()) }
}

pub(super) fn is_adapter_tensor(name: &str) -> bool {
    name.split('.').any(|part| ["lora_A", "lora_embedding_A"].contains(&part))
}

/// `sign` is the file or tensor that shows it.
pub(super) fn unmerged(place: &str, sign: &str) -> Error {
    error!(
        UnsupportedModel,
        "{place} holds an adapter ({sign}), which ocelli cannot apply; merge it into its base model \
         with PEFT's merge_and_unload(), and save the result and its processor to a new folder \
         with save_pretrained(). If these weights are merged already, remove the adapter's files"
    )
}
