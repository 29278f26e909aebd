//! A language model's settings and tensors, under transformers' names. Each architecture's module
//! undoes what the converter did to it.

mod draft;
mod gemma3;
mod gemma4;
mod lfm2;
mod llama;
mod names;
mod qwen35;

use std::collections::BTreeMap;

use serde_json::Value;

use self::draft::Draft;
use self::names::Names;
use super::Folder;
use super::container::Container;
use crate::checkpoint::StoredTensor;
use crate::error::{Result, bail, shortened};

struct Architecture {
    /// What runs it without a tower.
    model_type: &'static str,
    usual_theta: f64,
    names: Names,
    /// Adds its own settings, and gives the tensors the form that transformers has them in.
    restore: fn(&mut Draft<'_>) -> Result<()>,
}

/// By `general.architecture`.
const ARCHITECTURES: [(&str, &Architecture); 12] = [
    ("gemma3", &gemma3::GEMMA3),
    ("gemma4", &gemma4::GEMMA4),
    ("internlm2", &llama::LLAMA),
    ("lfm2", &lfm2::LFM2),
    ("llama", &llama::LLAMA),
    ("mistral3", &llama::LLAMA),
    ("phi3", &llama::PHI3),
    ("qwen2", &llama::QWEN2),
    ("qwen2vl", &llama::QWEN2),
    ("qwen3", &llama::QWEN3),
    ("qwen35", &qwen35::QWEN35),
    ("qwen3vl", &llama::QWEN3),
];

pub(super) struct Decoder {
    /// Its config.json as a model of its own.
    pub(super) config: Value,
    /// Under `model` and `lm_head`.
    pub(super) tensors: BTreeMap<String, StoredTensor>,
    /// The rows of its embedding table.
    pub(super) vocabulary: usize,
}

impl Decoder {
    pub(super) fn read(file: &Container) -> Result<Self> {
        let (name, architecture) = architecture(file)?;
        let mut draft = Draft::new(file, name, architecture)?;
        (architecture.restore)(&mut draft)?;
        if draft.config["final_logit_softcapping"].is_null() {
            draft.keys.refuse_unless("final_logit_softcapping", 0.0)?;
        }
        let tensors = architecture.names.apply(file, draft.tensors, draft.layers)?;
        Ok(Self { config: draft.config, tensors, vocabulary: draft.vocabulary })
    }

    pub(super) fn alone(self) -> Folder {
        Folder { configs: [("config.json", self.config)].into(), tensors: self.tensors }
    }
}

fn architecture(file: &Container) -> Result<(&'static str, &'static Architecture)> {
    let name: String = file.metadata.require("general.architecture")?;
    if name == "clip" {
        bail!(
            InvalidArgument,
            "{} is a vision tower; give the language model's file, and this one as mmproj",
            file.name
        );
    }
    if file.metadata.get::<String>("general.type")?.is_some_and(|kind| kind == "adapter") {
        bail!(
            UnsupportedModel,
            "{} is an adapter in GGUF; give the folder that PEFT saved as the adapter",
            file.name
        );
    }
    match ARCHITECTURES.iter().find(|(known, _)| *known == name) {
        Some(&found) => Ok(found),
        None => bail!(
            UnsupportedModel,
            "{} has the architecture {:?}, which ocelli cannot run; use one of these: {}",
            file.name,
            shortened(&name),
            ARCHITECTURES.map(|(name, _)| name).join(", ")
        ),
    }
}
