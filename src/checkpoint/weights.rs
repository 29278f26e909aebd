//! Safetensors files, single or sharded, read tensor by tensor.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::adapter::{is_adapter_tensor, refuse_adapter_on_the_hub, unmerged};
use super::file::ModelFile;
use super::tensor::{FirstFault, StoredTensor};
use super::{Checkpoint, USE_THE_ORIGINAL};
use crate::concurrency::Cancel;
use crate::error::{Result, bail, error};
use crate::limits::MODEL_TEXT_BYTES;
use crate::storage::hash::{Hash, hash};

const SINGLE_FILE: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";

/// The files that hold a checkpoint's tensors.
pub(crate) struct WeightFiles(pub(crate) Vec<PathBuf>);

impl WeightFiles {
    pub(crate) fn exist(checkpoint: &Checkpoint) -> Result<bool> {
        Ok(checkpoint.has(SINGLE_FILE)? || checkpoint.has(SHARD_INDEX)?)
    }

    pub(crate) fn find(checkpoint: &Checkpoint) -> Result<Self> {
        let quantization = checkpoint.config("config.json")?.section("quantization_config")?;
        if !quantization.is_empty() {
            let method = quantization.get_or("quant_method", "another tool".to_owned())?;
            bail!(
                UnsupportedModel,
                "{} was quantised with {method}; {USE_THE_ORIGINAL}",
                checkpoint.name()
            );
        }
        refuse_adapter_on_the_hub(checkpoint)?;
        if let Some(path) = checkpoint.find(SINGLE_FILE)? {
            return Ok(Self(vec![path]));
        }
        checkpoint.require(SHARD_INDEX)?;
        let shard_of: BTreeMap<String, String> =
            checkpoint.config(SHARD_INDEX)?.require("weight_map")?;
        let shards: BTreeSet<&String> = shard_of.values().collect();
        shards.into_iter().map(|shard| checkpoint.require(shard)).collect::<Result<_>>().map(Self)
    }
}

/// Every tensor of a checkpoint, by name.
pub(crate) struct Weights {
    tensors: HashMap<String, StoredTensor>,
    files: Vec<Arc<ModelFile>>,
    first_fault: FirstFault,
}

impl Weights {
    pub(crate) fn open(paths: &WeightFiles) -> Result<Self> {
        let (mut tensors, mut files) = (HashMap::new(), Vec::new());
        let first_fault = FirstFault::default();
        for path in &paths.0 {
            let file = Arc::new(ModelFile::open(path)?);
            let (data_start, header) = read_header(&file, path)?;
            for (name, info) in header.tensors() {
                if is_adapter_tensor(&name) {
                    return Err(unmerged(&path.display().to_string(), &name));
                }
                let tensor = StoredTensor {
                    name: name.clone(),
                    shape: info.shape.clone(),
                    dtype: info.dtype,
                    file: Arc::clone(&file),
                    first_fault: Arc::clone(&first_fault),
                    offset: data_start + info.data_offsets.0 as u64,
                };
                tensors.insert(name, tensor);
            }
            files.push(file);
        }
        Ok(Self { tensors, files, first_fault })
    }

    /// Of every byte of its files.
    pub(crate) fn digest(&self, cancel: &Cancel) -> Result<Hash> {
        self.files.iter().map(|file| file.digest(cancel)).collect::<Result<Vec<_>>>().map(hash)
    }

    /// One file that no key is made from, with its CRC-32 if that is known.
    pub(crate) fn open_unkeyed(
        path: PathBuf,
        checksum: Option<u32>,
        cancel: &Cancel,
    ) -> Result<Self> {
        let weights = Self::open(&WeightFiles(vec![path]))?;
        weights.files[0].keep_checksum(checksum, cancel)?;
        Ok(weights)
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
            self.tensors
                .keys()
                .filter_map(|name| name.strip_prefix(**prefix))
                .any(|rest| rest.starts_with('.'))
        };
        self.root().at(prefixes.iter().find(is_used).unwrap_or(&prefixes[0]))
    }
}

/// Where the tensors' bytes start, and what they are.
fn read_header(file: &ModelFile, path: &Path) -> Result<(u64, Metadata)> {
    let broken = |cause: &str| {
        error!(
            InvalidModel,
            "{} is not a whole safetensors file ({cause}); download or copy it again",
            path.display()
        )
    };
    let (mut prefix, len) = ([0; 8], file.len());
    let rest = len.checked_sub(8).ok_or_else(|| broken("it has no header"))?;
    file.read_at(0, &mut prefix)?;
    let header_len = u64::from_le_bytes(prefix);
    if header_len > rest.min(MODEL_TEXT_BYTES) {
        return Err(broken("its header is too long"));
    }
    let mut text = vec![0; header_len as usize];
    file.read_at(8, &mut text)?;
    // This also checks that the tensors follow each other, and that their sizes suit their shapes.
    let header: Metadata =
        serde_json::from_slice(&text).map_err(|cause| broken(&cause.to_string()))?;
    if header.data_len() as u64 != rest - header_len {
        return Err(broken("its length does not match its header"));
    }
    Ok((8 + header_len, header))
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
        self.shape_of(name).is_some()
    }

    pub(crate) fn shape_of(&self, name: &str) -> Option<&[usize]> {
        self.weights.tensors.get(self.at(name).path()).map(StoredTensor::shape)
    }

    pub(crate) fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        Ok(self.tensor(name, &[len])?.to_vec())
    }

    pub(crate) fn tensor(&self, name: &str, shape: &[usize]) -> Result<StoredTensor> {
        let name = self.at(name).path;
        let Some(tensor) = self.weights.tensors.get(&name) else {
            bail!(InvalidModel, "the weights have no tensor {name}, which config.json calls for");
        };
        if !matches!(tensor.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) {
            bail!(
                UnsupportedModel,
                "tensor {name} is stored as {}; {USE_THE_ORIGINAL}",
                tensor.dtype
            );
        }
        if tensor.shape != shape {
            bail!(
                InvalidModel,
                "tensor {name} has shape {:?}, but config.json calls for {shape:?}",
                tensor.shape
            );
        }
        Ok(tensor.clone())
    }
}
