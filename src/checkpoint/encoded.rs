//! A tensor as it lies in a file: floats, or quantised blocks.

use std::ops::Range;
use std::sync::Arc;

use half::{bf16, f16};

use super::blocks::BlockType;
use super::file::ModelFile;
use super::tensor::TensorSource;
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::quantized::{OwnGrid, Quantized};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    F32,
    F16,
    Bf16,
    Blocks(BlockType),
}

impl Encoding {
    /// The elements and the bytes of the smallest piece that can be read.
    pub(super) fn unit(self) -> (usize, usize) {
        match self {
            Self::F32 => (1, 4),
            Self::F16 | Self::Bf16 => (1, 2),
            Self::Blocks(blocks) => blocks.size(),
        }
    }
}

pub(super) struct Encoded {
    pub(super) file: Arc<ModelFile>,
    pub(super) offset: u64,
    pub(super) encoding: Encoding,
}

impl Encoded {
    /// Those of all the units that hold any of these elements.
    pub(super) fn bytes(&self, elements: Range<usize>) -> Result<Vec<u8>> {
        let (count, size) = self.encoding.unit();
        let units = elements.start / count..elements.end.div_ceil(count);
        let mut bytes = vec![0; units.len() * size];
        let start = self.offset + units.start as u64 * size as u64;
        self.file.read_at(start, &mut bytes).map(|()| bytes)
    }
}

impl TensorSource for Encoded {
    fn values(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        let bytes = self.bytes(elements.clone())?;
        Ok(match self.encoding {
            Encoding::F32 => widen(&bytes, f32::from_le_bytes),
            Encoding::F16 => widen(&bytes, |bytes| f16::from_le_bytes(bytes).to_f32()),
            Encoding::Bf16 => widen(&bytes, |bytes| bf16::from_le_bytes(bytes).to_f32()),
            Encoding::Blocks(blocks) => {
                let mut values = blocks.values(&bytes);
                values.drain(..elements.start % blocks.size().0);
                values.truncate(elements.len());
                values
            }
        })
    }

    fn own_grid(&self) -> Option<OwnGrid> {
        if let Encoding::Blocks(blocks) = self.encoding { Some(blocks.grid()) } else { None }
    }

    fn append_levels(&self, elements: Range<usize>, matrix: &mut Quantized) -> Result<()> {
        let Encoding::Blocks(blocks) = self.encoding else { unreachable!("it has a grid") };
        self.bytes(elements).map(|bytes| blocks.append_levels(&bytes, matrix))
    }

    fn encoded(&self) -> Option<&Encoded> {
        Some(self)
    }

    fn check_unchanged(&self, cancel: &Cancel) -> Result<()> {
        self.file.check_unchanged(cancel)
    }
}

fn widen<const N: usize>(bytes: &[u8], convert: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|element| convert(*element)).collect()
}
