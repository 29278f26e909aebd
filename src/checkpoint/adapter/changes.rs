//! An adapter's tensors, sorted by what they do to which of the base's.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::names::{HEAD, TABLE, canonical};
use crate::checkpoint::{ModelFile, StoredTensor, Weights};
use crate::error::{Result, bail};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    /// Takes the place of the base's tensor.
    Whole,
    A,
    B,
    TableA,
    TableB,
    /// DoRA's length of each output's weights.
    Magnitudes,
    /// Is scaled and added to the base's bias.
    Bias,
}

/// With the tensor of the module that each changes.
const SUFFIXES: [(&str, Part, &str); 7] = [
    (".lora_A.weight", Part::A, "weight"),
    (".lora_B.weight", Part::B, "weight"),
    (".lora_embedding_A", Part::TableA, "weight"),
    (".lora_embedding_B", Part::TableB, "weight"),
    (".lora_magnitude_vector", Part::Magnitudes, "weight"),
    (".lora_magnitude_vector.weight", Part::Magnitudes, "weight"),
    (".lora_B.bias", Part::Bias, "bias"),
];

/// All that is done to one tensor.
pub(super) struct Change {
    /// The path of its module, as the adapter spells it.
    pub(super) module: String,
    /// It is not empty.
    pub(super) parts: BTreeMap<Part, StoredTensor>,
}

impl Change {
    /// One of its tensors' names, for messages.
    pub(super) fn name(&self) -> &str {
        self.parts.values().next().map_or(&self.module, |tensor| &tensor.name)
    }

    pub(super) fn is_low_rank(&self) -> bool {
        self.parts.keys().any(|part| ![Part::Whole, Part::Bias].contains(part))
    }
}

pub(super) struct Changes {
    /// By the canonical name of the base's tensor.
    pub(super) by_target: BTreeMap<String, Change>,
    pub(super) files: Vec<Arc<ModelFile>>,
}

impl Changes {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let Weights { tensors, unreadable, files, .. } = Weights::of_safetensors(&[path.into()])?;
        if let Some((name, kind)) = unreadable.iter().min() {
            bail!(UnsupportedModel, "tensor {name} is stored as {kind}, not as f32, f16 or bf16");
        }
        if tensors.is_empty() {
            bail!(InvalidModel, "{} has no tensors; save the adapter again", path.display());
        }
        // Beside a resized table that it trained whole, PEFT saves its wrapper's two copies.
        let is_spare = |name: &str| {
            [".original_module.", ".modules_to_save."].iter().any(|wrapper| {
                name.contains(wrapper) && tensors.contains_key(&name.replace(wrapper, "."))
            })
        };
        let mut by_target = BTreeMap::<String, Change>::new();
        let in_order = BTreeMap::from_iter(tensors.iter().filter(|(name, _)| !is_spare(name)));
        for (name, tensor) in in_order {
            let (target, part) = target_of(name);
            let module = target.rsplit_once('.').map_or("", |(module, _)| module).to_owned();
            let change = by_target.entry(canonical(&target));
            let change = change.or_insert(Change { module, parts: BTreeMap::new() });
            if let Some(other) = change.parts.insert(part, tensor.clone()) {
                bail!(InvalidModel, "tensors {} and {name} are for the same place", other.name);
            }
        }
        Ok(Self { by_target, files })
    }

    /// The rows of the embedding table or the head, if either comes whole.
    pub(super) fn vocabulary(&self) -> Option<usize> {
        let rows = |name| self.by_target.get(name)?.parts.get(&Part::Whole)?.shape.first().copied();
        rows(TABLE).or(rows(HEAD))
    }
}

/// The path of the tensor that this one changes.
fn target_of(name: &str) -> (String, Part) {
    let path = name.strip_prefix("base_model.model.").unwrap_or(name);
    let of_factor = SUFFIXES.iter().find_map(|(suffix, part, tensor)| {
        Some((format!("{}.{tensor}", path.strip_suffix(suffix)?), *part))
    });
    of_factor.unwrap_or_else(|| (path.replace(".base_layer.", "."), Part::Whole))
}
