//! Safetensors files, single or sharded, read tensor by tensor from a memory map.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};

use super::{Checkpoint, USE_THE_ORIGINAL};
use crate::error::{Error, Result, bail, error};
use crate::tensor::all_finite;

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
    first_unsound: Unsound,
}

/// The name of the first tensor in which a read met a NaN or an infinity.
type Unsound = Arc<OnceLock<String>>;

impl Weights {
    pub(crate) fn open(files: &WeightFiles) -> Result<Self> {
        let (mut tensors, first_unsound) = (HashMap::new(), Unsound::default());
        for path in &files.0 {
            let map = Arc::new(map(path)?);
            let (header_len, header) = SafeTensors::read_metadata(&map).map_err(|cause| {
                error!(
                    InvalidModel,
                    "{} is not a whole safetensors file ({cause}); download or copy it again",
                    path.display()
                )
            })?;
            for (name, info) in header.tensors() {
                let tensor = StoredTensor {
                    name: name.clone(),
                    shape: info.shape.clone(),
                    dtype: info.dtype,
                    map: Arc::clone(&map),
                    first_unsound: Arc::clone(&first_unsound),
                    offset: size_of::<u64>() + header_len + info.data_offsets.0,
                };
                tensors.insert(name, tensor);
            }
        }
        Ok(Self { tensors, first_unsound })
    }

    /// Quantising would turn a NaN into an ordinary number, and hide the damage.
    pub(crate) fn check_what_was_read(&self) -> Result<()> {
        match self.first_unsound.get() {
            Some(name) => bail!(
                InvalidModel,
                "tensor {name} holds NaN or infinite values; download or copy the weights again"
            ),
            None => Ok(()),
        }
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

fn map(path: &Path) -> Result<Mmap> {
    let file = File::open(path).map_err(|cause| Error::io("open", path, &cause))?;
    // SAFETY: model files are trusted not to change while they are in use, as a program's own
    // libraries are. The caches replace files by renaming and never write into them.
    unsafe { Mmap::map(&file) }.map_err(|cause| Error::io("map", path, &cause))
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

/// An f32, f16 or bf16 tensor that stays on disk until it is read.
#[derive(Clone)]
pub(crate) struct StoredTensor {
    name: String,
    shape: Vec<usize>,
    dtype: Dtype,
    map: Arc<Mmap>,
    first_unsound: Unsound,
    offset: usize,
}

impl StoredTensor {
    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// A part along the first axis.
    pub(crate) fn rows(&self, rows: Range<usize>) -> Self {
        let stride = self.len() / self.shape[0];
        let mut part = self.clone();
        part.offset = self.byte_range(rows.start * stride..rows.end * stride).start;
        part.shape[0] = rows.len();
        part
    }

    pub(crate) fn to_vec(&self) -> Vec<f32> {
        self.read(0..self.len())
    }

    /// Elements by their row-major index.
    pub(crate) fn read(&self, elements: Range<usize>) -> Vec<f32> {
        let bytes = &self.map[self.byte_range(elements)];
        let values = match self.dtype {
            Dtype::F16 => widen(bytes, |bytes| f16::from_le_bytes(bytes).to_f32()),
            Dtype::BF16 => widen(bytes, |bytes| bf16::from_le_bytes(bytes).to_f32()),
            _ => widen(bytes, f32::from_le_bytes),
        };
        if !all_finite(&values) {
            self.first_unsound.get_or_init(|| self.name.clone());
        }
        values
    }

    /// Lets the system take back pages that were read, so that converting a large model does not
    /// keep all of it resident.
    pub(crate) fn release(&self, elements: Range<usize>) {
        let bytes = self.byte_range(elements);
        #[cfg(unix)]
        // SAFETY: the map is read-only and backed by its file, so the pages come back unchanged.
        let _ = unsafe {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            self.map.unchecked_advise_range(advice, bytes.start, bytes.len())
        };
        #[cfg(not(unix))]
        let _ = bytes;
    }

    /// Writes a safetensors file that holds only this tensor, in its stored type.
    pub(crate) fn save_as(&self, name: &str, path: &Path) -> Result<()> {
        let bytes = &self.map[self.byte_range(0..self.len())];
        let saved = safetensors::tensor::TensorView::new(self.dtype, self.shape.clone(), bytes)
            .and_then(|view| safetensors::serialize_to_file([(name, view)], None, path));
        self.release(0..self.len());
        saved.map_err(|cause| {
            error!(Io, "cannot write {} to {}: {cause}", self.name, path.display())
        })
    }

    fn byte_range(&self, elements: Range<usize>) -> Range<usize> {
        let size = self.dtype.bitsize() / 8;
        self.offset + elements.start * size..self.offset + elements.end * size
    }
}

fn widen<const N: usize>(bytes: &[u8], convert: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|element| convert(*element)).collect()
}
