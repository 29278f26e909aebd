//! Finding one of the engine's quantised products, and reading its weights back.

use half::{bf16, f16};

use super::planes::Planes;
use super::written::WrittenGraph;
use crate::error::Result;
use crate::graph::onnx::proto::{Element, Tensor};
use crate::kernels::Layout;
use crate::quantized::{MIDDLE_LEVEL, OwnGrid, Quantized};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) inputs: usize,
    outputs: usize,
    bits: u8,
    /// Without it, each output has one scale.
    group: Option<usize>,
    own: Option<OwnGrid>,
}

pub(super) struct Product<'a> {
    pub(super) shape: Shape,
    levels: Levels<'a>,
    /// Without them, levels count from their middle.
    zero_points: Option<&'a Tensor>,
    /// In f32, f16 or bf16.
    scales: &'a Tensor,
    /// `[groups, outputs]`.
    offsets: Option<&'a Tensor>,
    bias: Option<&'a Tensor>,
}

enum Levels<'a> {
    /// Signed, and `[inputs, outputs]`.
    Transposed(&'a Tensor),
    Bytes(&'a Tensor),
    /// Their zero points are nibbles too, each row padded to whole bytes.
    Nibbles(&'a Tensor),
    Planes(Planes<'a>),
}

impl<'a> Product<'a> {
    /// The product that gives `value`, with any bias, and its input.
    pub(super) fn giving(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Self)> {
        let biased = source.operands(value, "Add").and_then(|[sum, bias]| {
            Some((sum, Some(source.constant(bias).filter(|it| it.dims.len() == 1)?)))
        });
        let (value, bias) = biased.unwrap_or((value, None));
        let (input, product) = Self::with_offsets(source, value)
            .or_else(|| Self::grouped(source, value, None))
            .or_else(|| Self::by_token(source, value))?;
        let Shape { inputs, outputs, bits, group, own } = product.shape;
        inputs.checked_mul(outputs).filter(|&count| (1..1 << 40).contains(&count))?;
        let is_taken = match &own {
            Some(grid) => Layout::takes_own(grid) && inputs.is_multiple_of(32),
            None => Layout::takes(bits, group) && product.zero_points.is_some() == (bits < 8),
        };
        is_taken.then_some((input, Self { bias, ..product }))
    }

    fn with_offsets(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Self)> {
        let [product, shares] = source.operands(value, "Add")?;
        let [sums, offsets] = source.operands(shares, "MatMul")?;
        let [by_group, _] = source.operands(sums, "ReduceSum")?;
        let [same, _] = source.operands(by_group, "Reshape")?;
        let found = Self::grouped(source, product, Some(source.constant(offsets)?));
        found.filter(|(input, _)| *input == same)
    }

    fn grouped(
        source: &'a WrittenGraph,
        value: &str,
        offsets: Option<&'a Tensor>,
    ) -> Option<(&'a str, Self)> {
        let node = source.producer(value, "MatMulNBits")?;
        let ([input, levels, scales], rest) = node.input.split_first_chunk()?;
        let zero_points = if let [name] = rest { Some(source.constant(name)?) } else { None };
        let (bits, table, levels) = match (node.size("bits")?, source.constant(levels)) {
            (4, Some(levels)) => (4, None, Levels::Nibbles(levels)),
            (8, Some(levels)) if zero_points.is_none() => (8, None, Levels::Bytes(levels)),
            (8, None) => {
                let planes = Planes::giving(source, levels)?;
                (planes.bits(), planes.table, Levels::Planes(planes))
            }
            _ => return None,
        };
        let stored = source.operands(scales, "Cast").map_or(scales.as_str(), |[stored]| stored);
        let (scales, group) = (source.constant(stored)?, node.size("block_size")?);
        // What we round ourselves has one of these forms.
        let is_ours = offsets.is_none()
            && match levels {
                Levels::Nibbles(_) => zero_points.is_some(),
                Levels::Planes(_) => scales.data_type == Element::Bf16 as i32,
                _ => scales.data_type == Element::F32 as i32,
            };
        let own =
            (!is_ours).then_some(OwnGrid { bits, group, has_offsets: offsets.is_some(), table });
        // An own grid counts from its middle, which zero points beside nibbles would deny.
        if own.is_some() && zero_points.is_some() && matches!(levels, Levels::Nibbles(_)) {
            return None;
        }
        let shape = Shape {
            inputs: node.size("K")?,
            outputs: node.size("N")?,
            bits,
            group: Some(group),
            own,
        };
        let zero_points = zero_points.filter(|_| is_ours);
        Some((input, Self { shape, levels, zero_points, scales, offsets, bias: None }))
    }

    fn by_token(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Self)> {
        let [scaled, largest] = source.operands(value, "Mul")?;
        let [unit, levels, scales] = source.operands(scaled, "DynamicQuantizeMatMul")?;
        let [input, _] = source.operands(unit, "Div").filter(|[_, same]| *same == largest)?;
        let (levels, scales) = (source.constant(levels)?, source.constant(scales)?);
        let &[inputs, outputs] = &levels.dims[..] else { return None };
        let (inputs, outputs) = (inputs as usize, outputs as usize);
        let (shape, levels) = (
            Shape { inputs, outputs, bits: 8, group: None, own: None },
            Levels::Transposed(levels),
        );
        Some((input, Self { shape, levels, zero_points: None, scales, offsets: None, bias: None }))
    }

    /// Its weights, and any bias.
    pub(super) fn read(&self, source: &WrittenGraph) -> Result<(Quantized, Option<Vec<f32>>)> {
        let Shape { inputs, outputs, bits, group, own } = self.shape;
        let group = group.unwrap_or(inputs);
        let in_row = inputs.div_ceil(group);
        let (groups, count) = (outputs * in_row, outputs * in_row * group);
        let bytes = |tensor, count| source.exactly::<u8>(tensor, count);
        let nibbles = |bytes: &[u8]| Vec::from_iter(bytes.iter().flat_map(|it| [it & 15, it >> 4]));
        let levels = match self.levels {
            Levels::Bytes(levels) => bytes(levels, count)?,
            Levels::Transposed(levels) => {
                let signed = bytes(levels, count)?;
                transposed(&signed, outputs).map(|it| it.wrapping_add(MIDDLE_LEVEL)).collect()
            }
            Levels::Nibbles(levels) => nibbles(&bytes(levels, count / 2)?),
            Levels::Planes(planes) => planes.read(source, count)?,
        };
        let zero_points = match (self.zero_points, &self.levels) {
            (None, _) => vec![1 << (bits - 1); groups],
            (Some(zero_points), Levels::Nibbles(_)) => {
                let padded = nibbles(&bytes(zero_points, outputs * in_row.div_ceil(2))?);
                let rows = padded.chunks(in_row.next_multiple_of(2));
                rows.flat_map(|row| &row[..in_row]).copied().collect()
            }
            (Some(zero_points), _) => bytes(zero_points, groups)?,
        };
        let scales = if self.scales.data_type == Element::Bf16 as i32 {
            source.exactly(self.scales, groups)?.into_iter().map(bf16::to_f32).collect()
        } else if self.scales.data_type == Element::F16 as i32 {
            source.exactly(self.scales, groups)?.into_iter().map(f16::to_f32).collect()
        } else {
            source.exactly(self.scales, groups)?
        };
        let offsets = self.offsets.map(|offsets| source.exactly(offsets, groups)).transpose()?;
        let offsets = offsets.map_or_else(Vec::new, |all| transposed(&all, outputs).collect());
        let bias = self.bias.map(|bias| source.exactly(bias, outputs)).transpose()?;
        Ok((
            Quantized { bits, columns: inputs, group, levels, scales, zero_points, offsets, own },
            bias,
        ))
    }
}

/// The elements of a matrix that is `columns` wide, column by column.
fn transposed<T: Copy>(matrix: &[T], columns: usize) -> impl Iterator<Item = T> {
    (0..columns).flat_map(move |column| matrix[column..].iter().step_by(columns)).copied()
}
