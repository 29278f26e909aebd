//! Refusing LoRA adapters: to run the base model in their place would be a wrong answer.

use super::hub::Repo;
use super::{Checkpoint, Location};
use crate::error::{Error, Result, error};

pub(super) const CONFIG: &str = "adapter_config.json";
const FILES: [&str; 3] = [CONFIG, "adapter_model.safetensors", "adapter_model.bin"];

/// Passes if the hub cannot be asked, so that a cached model opens without the network.
pub(crate) fn refuse_adapter(checkpoint: &Checkpoint) -> Result<()> {
    let name = checkpoint.name();
    match &checkpoint.source {
        _ if checkpoint.is_gguf() => Ok(()),
        Location::Folder(folder) => match FILES.iter().find(|file| folder.join(file).is_file()) {
            Some(file) => Err(beside_weights(name, file, "remove the adapter's files")),
            None => Ok(()),
        },
        Location::Hub(repo) if repo.is_known_to_have(CONFIG)? => Err(on_the_hub(name, repo)),
        Location::Hub(_) => Ok(()),
    }
}

/// Before weights are downloaded, the hub has to answer.
pub(super) fn refuse_adapter_on_the_hub(checkpoint: &Checkpoint) -> Result<()> {
    match &checkpoint.source {
        Location::Hub(repo) if repo.has(CONFIG)? => Err(on_the_hub(checkpoint.name(), repo)),
        _ => Ok(()),
    }
}

fn on_the_hub(name: &str, repo: &Repo) -> Error {
    // With the file in the cache, the answer is the same offline.
    if let Err(error) = repo.fetch(CONFIG) {
        log::debug!("{error}");
    }
    let remedy = format!(
        "run `hf download {} --exclude \"adapter_*\" --local-dir FOLDER` and give that folder",
        repo.download_arguments()
    );
    beside_weights(name, CONFIG, &remedy)
}

fn beside_weights(place: &str, file: &str, remedy: &str) -> Error {
    let unmerged = unmerged(place, file);
    error!(UnsupportedModel, "{unmerged}. If these weights are merged already, {remedy}")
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
         with save_pretrained()"
    )
}
