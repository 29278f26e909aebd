//! Finding levels of 5 or 6 bits behind the nodes that widen them, and reading them back.

use super::written::WrittenGraph;
use crate::error::Result;
use crate::graph::onnx::builder::Builder;
use crate::graph::onnx::narrow::join_planes;
use crate::graph::onnx::proto::Tensor;

#[derive(Clone, Copy)]
pub(super) struct Planes<'a> {
    pub(super) bits: u8,
    low: &'a Tensor,
    high: &'a Tensor,
    /// That of the levels.
    shape: &'a Tensor,
}

impl<'a> Planes<'a> {
    pub(super) fn giving(source: &'a WrittenGraph, levels: &str) -> Option<Self> {
        let plane = |value: &str| {
            let [masked, shape] = source.operands(value, "Reshape")?;
            let [parts, mask] = source.operands(masked, "BitwiseAnd")?;
            let [stored, _] = source.operands(parts, "BitShift")?;
            let bits = source.constant(mask)?.raw_data.first()?.count_ones() as u8;
            Some((source.constant(stored)?, bits, source.constant(shape)?))
        };
        let [low, high] = source.operands(levels, "BitwiseOr")?;
        let [high, _] = source.operands(high, "BitShift")?;
        let ((low, 4, shape), (high, high_bits @ (1 | 2), _)) = (plane(low)?, plane(high)?) else {
            return None;
        };
        Some(Self { bits: 4 + high_bits, low, high, shape })
    }

    /// One to a byte.
    pub(super) fn read(&self, source: &WrittenGraph, count: usize) -> Result<Vec<u8>> {
        let high = source.exactly(self.high, count / 8 * usize::from(self.bits - 4))?;
        Ok(join_planes(&source.exactly(self.low, count / 2)?, &high, self.bits))
    }

    /// Writes the levels as a constant. Left to widen them itself, the engine would hold every
    /// node's result at once: eight bytes for each weight.
    pub(super) fn write_widened(
        &self,
        source: &WrittenGraph,
        onnx: &mut Builder,
        name: &str,
    ) -> Result<()> {
        let dims = source.exactly::<i64>(self.shape, 3)?;
        let count = dims.iter().fold(1_usize, |count, &size| count.saturating_mul(size as usize));
        let external_data = onnx.store([self.read(source, count)?])?;
        onnx.graph.initializer.push(Tensor {
            name: name.into(),
            dims,
            external_data,
            ..self.low.clone()
        });
        Ok(())
    }
}
