//! Finding narrow levels behind the nodes that widen them, and reading them back.

use super::written::WrittenGraph;
use crate::error::Result;
use crate::graph::onnx::builder::Builder;
use crate::graph::onnx::narrow::read_plane;
use crate::graph::onnx::proto::Tensor;
use crate::quantized::{MIDDLE_LEVEL, Table, look_up};

#[derive(Clone, Copy)]
pub(super) struct Planes<'a> {
    low: Plane<'a>,
    high: Option<Plane<'a>>,
    pub(super) table: Option<Table>,
}

#[derive(Clone, Copy)]
struct Plane<'a> {
    stored: &'a Tensor,
    bits: u8,
    /// That of the levels.
    shape: &'a Tensor,
}

impl<'a> Plane<'a> {
    fn giving(source: &'a WrittenGraph, value: &str) -> Option<Self> {
        let [masked, shape] = source.operands(value, "Reshape")?;
        let [parts, mask] = source.operands(masked, "BitwiseAnd")?;
        let [stored, _] = source.operands(parts, "BitShift")?;
        let bits = source.constant(mask)?.raw_data.first()?.count_ones() as u8;
        let plane = Self { stored: source.constant(stored)?, bits, shape: source.constant(shape)? };
        [1, 2, 4].contains(&bits).then_some(plane)
    }
}

impl<'a> Planes<'a> {
    pub(super) fn giving(source: &'a WrittenGraph, levels: &str) -> Option<Self> {
        if let Some([bytes, indices]) = source.operands(levels, "Gather") {
            let [low] = source.operands(indices, "Cast")?;
            let bytes: &[u8; 16] = source.constant(bytes)?.raw_data.as_array()?;
            let table = Some(bytes.map(|byte| byte.wrapping_sub(MIDDLE_LEVEL) as i8));
            return Some(Self { low: Plane::giving(source, low)?, high: None, table });
        }
        let Some([low, high]) = source.operands(levels, "BitwiseOr") else {
            return Some(Self { low: Plane::giving(source, levels)?, high: None, table: None });
        };
        let [high, _] = source.operands(high, "BitShift")?;
        let (low, high) = (Plane::giving(source, low)?, Plane::giving(source, high)?);
        Some(Self { low, high: Some(high), table: None })
    }

    pub(super) fn bits(&self) -> u8 {
        self.low.bits + self.high.map_or(0, |high| high.bits)
    }

    /// One to a byte, as they are before any table.
    pub(super) fn read(&self, source: &WrittenGraph, count: usize) -> Result<Vec<u8>> {
        let read =
            |plane: Plane<'_>| source.exactly(plane.stored, count / 8 * usize::from(plane.bits));
        let low = read(self.low)?;
        let mut levels = vec![0; count];
        read_plane(&low, 0, self.low.bits, &mut levels);
        if let Some(high) = self.high {
            read_plane(&read(high)?, self.low.bits, high.bits, &mut levels);
        }
        Ok(levels)
    }

    /// Writes the levels as a constant. Left to widen them itself, the engine would hold every
    /// node's result at once: eight bytes for each weight.
    pub(super) fn write_widened(
        &self,
        source: &WrittenGraph,
        onnx: &mut Builder,
        name: &str,
    ) -> Result<()> {
        let dims = source.exactly::<i64>(self.low.shape, 3)?;
        let count = dims.iter().fold(1_usize, |count, &size| count.saturating_mul(size as usize));
        let mut levels = self.read(source, count)?;
        if let Some(table) = self.table {
            look_up(&table, &mut levels);
        }
        let external_data = onnx.store([levels])?;
        onnx.graph.initializer.push(Tensor {
            name: name.into(),
            dims,
            external_data,
            ..self.low.stored.clone()
        });
        Ok(())
    }
}
