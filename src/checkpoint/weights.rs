//! A checkpoint's tensors, under the names that transformers gives them.

use std::collections::HashMap;
use std::sync::Arc;

use super::adapter::refuse_unmerged;
use super::file::ModelFile;
use super::tensor::{FirstFault, StoredTensor};
use super::{Checkpoint, USE_THE_ORIGINAL};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::storage::hash::{Hash, hash};

#[derive(Clone)]
pub(crate) struct Weights {
    pub(super) tensors: HashMap<String, StoredTensor>,
    /// Tensors of other types, with the type's name. They matter only if they are asked for.
    pub(super) unreadable: HashMap<String, String>,
    pub(super) files: Vec<Arc<ModelFile>>,
    /// The config of an adapter that is merged in, whose weights are among the files.
    pub(super) adapter_config: String,
    /// What calls for the tensors and their shapes, for messages.
    description: String,
    first_fault: FirstFault,
}

impl Weights {
    pub(super) fn new(description: String) -> Self {
        let (tensors, unreadable, files, adapter_config, first_fault) = Default::default();
        Self { tensors, unreadable, files, adapter_config, description, first_fault }
    }

    /// Downloads any that are missing.
    pub(crate) fn of(checkpoint: &Checkpoint) -> Result<Self> {
        let weights = match &checkpoint.gguf {
            Some(model) => model.weights.clone(),
            None => Self::of_safetensors(&checkpoint.safetensors()?)?,
        };
        refuse_unmerged(&weights).map_err(|error| error.within(checkpoint.name()))?;
        match &checkpoint.adapter {
            Some(adapter) => adapter.merge_into(checkpoint, weights),
            None => Ok(weights),
        }
    }

    /// Of every byte of its files, and of what scales an adapter.
    pub(crate) fn digest(&self, cancel: &Cancel) -> Result<Hash> {
        let files = self.files.iter().map(|file| file.digest(cancel));
        files.chain([Ok(hash([&self.adapter_config]))]).collect::<Result<Vec<_>>>().map(hash)
    }

    /// Quantising would turn a NaN into an ordinary number and hide the damage, and a graph from a
    /// file that changed meanwhile would be cached under the old [`digest`](Self::digest).
    pub(crate) fn check_what_was_read(&self, cancel: &Cancel) -> Result<()> {
        self.files.iter().try_for_each(|file| file.check_unchanged(cancel))?;
        self.first_fault.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn root(&self) -> Scope<'_> {
        Scope { weights: self, path: String::new(), biased: false }
    }

    /// Of several spellings of a prefix, the first that has tensors under it, or else the first.
    pub(crate) fn first_of(&self, prefixes: &[&str]) -> Scope<'_> {
        let is_used = |prefix: &&&str| {
            (self.tensors.keys().chain(self.unreadable.keys()))
                .filter_map(|name| name.strip_prefix(**prefix))
                .any(|rest| rest.starts_with('.'))
        };
        self.root().at(prefixes.iter().find(is_used).unwrap_or(&prefixes[0]))
    }
}

/// The tensors under one dotted prefix, such as `model.layers.3`.
#[derive(Clone)]
pub(crate) struct Scope<'a> {
    weights: &'a Weights,
    path: String,
    /// Its linear layers must have biases. Otherwise they may.
    biased: bool,
}

impl Scope<'_> {
    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    pub(crate) fn at(&self, name: impl std::fmt::Display) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{}{dot}{name}", self.path), ..*self }
    }

    /// Says whether the layers from here down must have biases.
    pub(crate) fn biased(&self, biased: bool) -> Self {
        Self { biased, ..self.clone() }
    }

    pub(crate) fn bias(&self, name: &str, len: usize) -> Result<Option<Vec<f32>>> {
        (self.biased || self.has(name)).then(|| self.vector(name, len)).transpose()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.shape_of(name).is_some() || self.weights.unreadable.contains_key(self.at(name).path())
    }

    pub(crate) fn shape_of(&self, name: &str) -> Option<&[usize]> {
        self.weights.tensors.get(self.at(name).path()).map(StoredTensor::shape)
    }

    pub(crate) fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        Ok(self.tensor(name, &[len])?.to_vec())
    }

    /// One number, which unlike a weight may be infinite.
    pub(crate) fn scalar(&self, name: &str) -> Result<f32> {
        let shape = self.shape_of(name).filter(|shape| *shape == [1]).unwrap_or(&[]);
        Ok(self.tensor(name, shape)?.values(0..1)?[0])
    }

    pub(crate) fn tensor(&self, name: &str, shape: &[usize]) -> Result<StoredTensor> {
        let (name, Weights { tensors, unreadable, description, first_fault, .. }) =
            (self.at(name).path, self.weights);
        if let Some(kind) = unreadable.get(&name) {
            bail!(UnsupportedModel, "tensor {name} is stored as {kind}; {USE_THE_ORIGINAL}");
        }
        let Some(tensor) = tensors.get(&name) else {
            bail!(InvalidModel, "the weights have no tensor {name}, which {description} calls for");
        };
        if tensor.shape != shape {
            bail!(
                InvalidModel,
                "tensor {} has shape {:?}, but {description} calls for {shape:?}",
                tensor.name,
                tensor.shape
            );
        }
        Ok(StoredTensor { first_fault: Arc::clone(first_fault), ..tensor.clone() })
    }
}
