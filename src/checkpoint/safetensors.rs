//! Safetensors files, single or sharded.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde_json::json;

use super::adapter::refuse_adapter_on_the_hub;
use super::blocks::BlockType;
use super::encoded::{Encoded, Encoding};
use super::file::ModelFile;
use super::tensor::StoredTensor;
use super::{Checkpoint, USE_THE_ORIGINAL, Weights};
use crate::concurrency::Cancel;
use crate::error::{Error, Result, bail, error};
use crate::limits::MODEL_TEXT_BYTES;

const SINGLE_FILE: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";

impl Checkpoint {
    pub(crate) fn has_safetensors(&self) -> Result<bool> {
        Ok(self.has(SINGLE_FILE)? || self.has(SHARD_INDEX)?)
    }

    /// AWQ, GPTQ, FP8 and their like, of the whole model or of a part.
    pub(super) fn refuse_quantised(&self) -> Result<()> {
        let config = self.config("config.json")?;
        let parts = ["text_config", "llm_config", "vision_config"].map(|key| config.section(key));
        for part in [Ok(config)].into_iter().chain(parts) {
            let quantization = part?.section("quantization_config")?;
            if !quantization.is_empty() {
                let method = quantization.get_or("quant_method", "another tool".to_owned())?;
                bail!(
                    UnsupportedModel,
                    "{} was quantised with {method}; {USE_THE_ORIGINAL}",
                    self.name
                );
            }
        }
        Ok(())
    }

    /// Downloads them, unless they would be refused.
    pub(super) fn safetensors(&self) -> Result<Vec<PathBuf>> {
        self.refuse_quantised()?;
        refuse_adapter_on_the_hub(self)?;
        if let Some(path) = self.find(SINGLE_FILE)? {
            return Ok(vec![path]);
        }
        self.require(SHARD_INDEX)?;
        let shard_of: BTreeMap<String, String> = self.config(SHARD_INDEX)?.require("weight_map")?;
        let shards: BTreeSet<&String> = shard_of.values().collect();
        shards.into_iter().map(|shard| self.require(shard)).collect()
    }
}

impl Weights {
    pub(crate) fn of_safetensors(paths: &[PathBuf]) -> Result<Self> {
        Self::read(paths, None)
    }

    /// A file that [`StoredTensor::save_as`] wrote, with the block type that it gave, and the
    /// file's CRC-32 if that is known. No key is made from it.
    pub(crate) fn of_saved(
        path: PathBuf,
        blocks: Option<BlockType>,
        checksum: Option<u32>,
        cancel: &Cancel,
    ) -> Result<Self> {
        let weights = Self::read(&[path], blocks)?;
        weights.files[0].keep_checksum(checksum, cancel)?;
        Ok(weights)
    }

    /// With `blocks`, that is what a matrix of bytes holds.
    fn read(paths: &[PathBuf], blocks: Option<BlockType>) -> Result<Self> {
        let mut weights = Self::new("config.json".into());
        for path in paths {
            let file = Arc::new(ModelFile::open(path)?);
            let (data_start, header) = read_header(&file, path)?;
            for (name, info) in header.tensors() {
                let mut shape = info.shape.clone();
                let encoding = match (info.dtype, blocks, &mut shape[..]) {
                    (Dtype::F32, ..) => Encoding::F32,
                    (Dtype::F16, ..) => Encoding::F16,
                    (Dtype::BF16, ..) => Encoding::Bf16,
                    (Dtype::U8, Some(blocks), [_, row]) if row.is_multiple_of(blocks.size().1) => {
                        *row = *row / blocks.size().1 * blocks.size().0;
                        Encoding::Blocks(blocks)
                    }
                    (other, ..) => {
                        weights.unreadable.insert(name, other.to_string());
                        continue;
                    }
                };
                let offset = data_start + info.data_offsets.0 as u64;
                let source = Encoded { file: Arc::clone(&file), offset, encoding };
                weights.tensors.insert(name.clone(), StoredTensor::new(name, shape, source));
            }
            weights.files.push(file);
        }
        Ok(weights)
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

impl StoredTensor {
    /// Writes a safetensors file that holds only this matrix, in its stored type. Quantised rows
    /// are saved as bytes, and their type is returned.
    ///
    /// It goes piece by piece, where the safetensors crate would want all of it in memory.
    pub(crate) fn save_as(
        &self,
        name: &str,
        path: &Path,
        cancel: &Cancel,
    ) -> Result<Option<BlockType>> {
        const PIECE_ELEMENTS: usize = 1 << 20;
        let encoded = self.source.encoded();
        let encoding = encoded.map_or(Encoding::F32, |encoded| encoded.encoding);
        let (rows, row_bytes) =
            (self.shape[0], self.row_len() / encoding.unit().0 * encoding.unit().1);
        let (dtype, columns, blocks) = match encoding {
            Encoding::F32 => (Dtype::F32, self.row_len(), None),
            Encoding::F16 => (Dtype::F16, self.row_len(), None),
            Encoding::Bf16 => (Dtype::BF16, self.row_len(), None),
            Encoding::Blocks(blocks) => (Dtype::U8, row_bytes, Some(blocks)),
        };
        let offsets = [0, rows as u64 * row_bytes as u64];
        let info = json!({ "dtype": dtype, "shape": [rows, columns], "data_offsets": offsets });
        let mut header = json!({ name: info }).to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');

        let failed = |cause| Error::io("write", path, &cause);
        let mut out = File::create(path).map_err(failed)?;
        out.write_all(&(header.len() as u64).to_le_bytes()).map_err(failed)?;
        out.write_all(&header).map_err(failed)?;
        for start in (0..self.len()).step_by(PIECE_ELEMENTS) {
            let elements = start..self.len().min(start + PIECE_ELEMENTS);
            let piece = match encoded {
                Some(encoded) => encoded.bytes(self.in_source(elements))?,
                None => self.values(elements)?.into_iter().flat_map(f32::to_le_bytes).collect(),
            };
            out.write_all(&piece).map_err(failed)?;
        }
        self.source.check_unchanged(cancel).map(|()| blocks)
    }
}
