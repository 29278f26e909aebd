//! A tensor that stays in its file until it is read.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use half::{bf16, f16};
use safetensors::Dtype;
use serde_json::json;

use super::file::ModelFile;
use crate::backend::tensor::all_finite;
use crate::concurrency::Cancel;
use crate::error::{Error, Result, error};

/// The first thing that went wrong in reading any of a checkpoint's tensors.
pub(super) type FirstFault = Arc<OnceLock<Error>>;

/// In f32, f16 or bf16, once a [`Scope`](super::Scope) has handed it out.
#[derive(Clone)]
pub(crate) struct StoredTensor {
    pub(super) name: String,
    pub(super) shape: Vec<usize>,
    pub(super) dtype: Dtype,
    pub(super) file: Arc<ModelFile>,
    pub(super) first_fault: FirstFault,
    pub(super) offset: u64,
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
        let mut part = self.clone();
        part.offset = self.offset_of(rows.start * (self.len() / self.shape[0]));
        part.shape[0] = rows.len();
        part
    }

    pub(crate) fn to_vec(&self) -> Vec<f32> {
        self.read(0..self.len())
    }

    /// Elements by their row-major index, for a graph. A fault gives zeros, and is kept for
    /// [`Weights::check_what_was_read`](super::Weights::check_what_was_read).
    pub(crate) fn read(&self, elements: Range<usize>) -> Vec<f32> {
        let values = self.values(elements.clone()).unwrap_or_else(|fault| {
            self.first_fault.get_or_init(|| fault);
            vec![0.0; elements.len()]
        });
        if !all_finite(&values) {
            self.first_fault.get_or_init(|| {
                error!(
                    InvalidModel,
                    "tensor {} holds NaN or infinite values; download or copy the weights again",
                    self.name
                )
            });
        }
        values
    }

    /// These rows of a matrix, one after another, as they were when the file was opened.
    pub(crate) fn look_up(
        &self,
        rows: impl Iterator<Item = usize>,
        cancel: &Cancel,
    ) -> Result<Vec<f32>> {
        let (width, mut values) = (self.shape[1], Vec::new());
        for row in rows {
            assert!(row < self.shape[0], "{} has no row {row}", self.name);
            values.extend(self.values(row * width..(row + 1) * width)?);
        }
        self.file.check_unchanged(cancel).map(|()| values)
    }

    /// Writes a safetensors file that holds only this tensor, in its stored type. It goes block by
    /// block, where the safetensors crate would want all of it in memory.
    pub(crate) fn save_as(&self, name: &str, path: &Path, cancel: &Cancel) -> Result<()> {
        const BLOCK_ELEMENTS: usize = 1 << 20;
        let offsets = [0, self.offset_of(self.len()) - self.offset];
        let info = json!({ "dtype": self.dtype, "shape": self.shape, "data_offsets": offsets });
        let mut header = json!({ name: info }).to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');

        let failed = |cause| Error::io("write", path, &cause);
        let mut out = File::create(path).map_err(failed)?;
        out.write_all(&(header.len() as u64).to_le_bytes()).map_err(failed)?;
        out.write_all(&header).map_err(failed)?;
        for start in (0..self.len()).step_by(BLOCK_ELEMENTS) {
            let block = self.bytes(start..self.len().min(start + BLOCK_ELEMENTS))?;
            out.write_all(&block).map_err(failed)?;
        }
        self.file.check_unchanged(cancel)
    }

    fn values(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        let bytes = self.bytes(elements)?;
        Ok(match self.dtype {
            Dtype::F16 => widen(&bytes, |bytes| f16::from_le_bytes(bytes).to_f32()),
            Dtype::BF16 => widen(&bytes, |bytes| bf16::from_le_bytes(bytes).to_f32()),
            _ => widen(&bytes, f32::from_le_bytes),
        })
    }

    fn bytes(&self, elements: Range<usize>) -> Result<Vec<u8>> {
        let [start, end] = [elements.start, elements.end].map(|element| self.offset_of(element));
        let mut bytes = vec![0; (end - start) as usize];
        self.file.read_at(start, &mut bytes).map(|()| bytes)
    }

    fn offset_of(&self, element: usize) -> u64 {
        self.offset + (element * (self.dtype.bitsize() / 8)) as u64
    }
}

fn widen<const N: usize>(bytes: &[u8], convert: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|element| convert(*element)).collect()
}
