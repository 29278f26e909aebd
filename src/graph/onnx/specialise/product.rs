//! Finding one of the engine's quantised products, and reading its weights back.

use half::bf16;

use super::planes::Planes;
use super::written::WrittenGraph;
use crate::error::Result;
use crate::graph::onnx::proto::Tensor;
use crate::kernels::Layout;
use crate::quantized::{MIDDLE_LEVEL, Quantized};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) inputs: usize,
    outputs: usize,
    bits: u8,
    /// Without it, each output has one scale.
    group: Option<usize>,
}

pub(super) struct Product<'a> {
    pub(super) shape: Shape,
    levels: Levels<'a>,
    scales: Scales<'a>,
    bias: Option<&'a Tensor>,
}

enum Levels<'a> {
    /// Signed, and `[inputs, outputs]`.
    Transposed(&'a Tensor),
    Bytes(&'a Tensor),
    /// Each row of zero points is padded to whole bytes.
    Nibbles {
        levels: &'a Tensor,
        zero_points: &'a Tensor,
    },
    Planes {
        planes: Planes<'a>,
        zero_points: &'a Tensor,
    },
}

enum Scales<'a> {
    F32(&'a Tensor),
    Bf16(&'a Tensor),
}

impl<'a> Product<'a> {
    /// The product that gives `value`, with any bias, and its input.
    pub(super) fn giving(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Self)> {
        let (value, bias) = match source.operands(value, "Add") {
            Some([sum, bias]) => {
                (sum, Some(source.constant(bias).filter(|it| it.dims.len() == 1)?))
            }
            None => (value, None),
        };
        let (input, product) =
            Self::grouped(source, value).or_else(|| Self::by_token(source, value))?;
        let Shape { inputs, outputs, bits, group } = product.shape;
        inputs.checked_mul(outputs).filter(|&count| (1..1 << 40).contains(&count))?;
        Layout::takes(bits, group).then_some((input, Self { bias, ..product }))
    }

    fn grouped(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Self)> {
        let node = source.producer(value, "MatMulNBits")?;
        let ([input, levels, scales], rest) = node.input.split_first_chunk()?;
        let (bits, levels) = match (node.size("bits")?, rest) {
            (8, []) => (8, Levels::Bytes(source.constant(levels)?)),
            (4, [zero_points]) => {
                let (levels, zero_points) =
                    (source.constant(levels)?, source.constant(zero_points)?);
                (4, Levels::Nibbles { levels, zero_points })
            }
            (8, [zero_points]) => {
                let (planes, zero_points) =
                    (Planes::giving(source, levels)?, source.constant(zero_points)?);
                (planes.bits, Levels::Planes { planes, zero_points })
            }
            _ => return None,
        };
        let scales = match source.operands(scales, "Cast") {
            Some([stored]) => Scales::Bf16(source.constant(stored)?),
            None => Scales::F32(source.constant(scales)?),
        };
        let group = Some(node.size("block_size")?);
        let shape = Shape { inputs: node.size("K")?, outputs: node.size("N")?, bits, group };
        Some((input, Self { shape, levels, scales, bias: None }))
    }

    fn by_token(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Self)> {
        let [scaled, largest] = source.operands(value, "Mul")?;
        let [unit, levels, scales] = source.operands(scaled, "DynamicQuantizeMatMul")?;
        let [input, _] = source.operands(unit, "Div").filter(|[_, same]| *same == largest)?;
        let (levels, scales) = (source.constant(levels)?, Scales::F32(source.constant(scales)?));
        let &[inputs, outputs] = &levels.dims[..] else { return None };
        let shape =
            Shape { inputs: inputs as usize, outputs: outputs as usize, bits: 8, group: None };
        Some((input, Self { shape, levels: Levels::Transposed(levels), scales, bias: None }))
    }

    /// Its weights, and any bias.
    pub(super) fn read(&self, source: &WrittenGraph) -> Result<(Quantized, Option<Vec<f32>>)> {
        let Shape { inputs, outputs, bits, group } = self.shape;
        let group = group.unwrap_or(inputs);
        let in_row = inputs.div_ceil(group);
        let (groups, count) = (outputs * in_row, outputs * in_row * group);
        let bytes = |tensor, count| source.exactly::<u8>(tensor, count);
        let nibbles = |bytes: &[u8]| Vec::from_iter(bytes.iter().flat_map(|it| [it & 15, it >> 4]));
        let (levels, zero_points) = match self.levels {
            Levels::Bytes(levels) => (bytes(levels, count)?, vec![MIDDLE_LEVEL; groups]),
            Levels::Transposed(levels) => {
                let signed = bytes(levels, count)?;
                let rows = (0..outputs).flat_map(|output| signed[output..].iter().step_by(outputs));
                (rows.map(|it| it.wrapping_add(MIDDLE_LEVEL)).collect(), vec![MIDDLE_LEVEL; groups])
            }
            Levels::Nibbles { levels, zero_points } => {
                let padded = nibbles(&bytes(zero_points, outputs * in_row.div_ceil(2))?);
                let rows = padded.chunks(in_row.next_multiple_of(2));
                let zero_points = rows.flat_map(|row| &row[..in_row]).copied().collect();
                (nibbles(&bytes(levels, count / 2)?), zero_points)
            }
            Levels::Planes { planes, zero_points } => {
                (planes.read(source, count)?, bytes(zero_points, groups)?)
            }
        };
        let scales = match self.scales {
            Scales::F32(scales) => source.exactly(scales, groups)?,
            Scales::Bf16(scales) => {
                source.exactly(scales, groups)?.into_iter().map(bf16::to_f32).collect()
            }
        };
        let bias = self.bias.map(|bias| source.exactly(bias, outputs)).transpose()?;
        Ok((
            Quantized {
                bits,
                columns: inputs,
                group,
                levels,
                scales,
                zero_points,
                offsets: Vec::new(),
                own: None,
            },
            bias,
        ))
    }
}
