//! Matrix products, on the kernel that suits each precision and role.

use super::builder::Builder;
use super::proto::{Attribute, Element};
use super::{Form, Writer};
use crate::error::Result;
use crate::graph::quantize::{MIDDLE_LEVEL, SMALLEST_MAGNITUDE, pack_nibbles, quantize};
use crate::graph::{Matrix, MatrixRole, Value};

/// Weights that share a scale. The kernel quantises its input in groups of the same size, which
/// is what keeps an outlier from flattening the rest of a token.
const GROUP: usize = 32;
/// For a tower, whose time goes on arithmetic, which each group adds to.
const TOWER_GROUP: usize = 128;

impl Writer {
    pub(super) fn linear(
        &mut self,
        input: Value,
        weight: &Matrix,
        bias: Option<&[f32]>,
        role: MatrixRole,
    ) -> Result<String> {
        let input = self.name(input);
        let onnx = &mut self.onnx;
        let bias = bias.map(|bias| onnx.vector(bias)).transpose()?;
        let product = match (role.bits(self.precision), role, self.form) {
            (None, _, form) => exact(onnx, &input, weight, form)?,
            (Some(8), MatrixRole::Tower, Form::Fused) => by_token(onnx, &input, weight)?,
            (Some(8), MatrixRole::TowerWithOutliers, Form::Fused) => {
                grouped(onnx, &input, weight, 8, TOWER_GROUP)?
            }
            (Some(bits), _, _) => grouped(onnx, &input, weight, bits, GROUP)?,
        };
        Ok(bias.map_or(product.clone(), |bias| onnx.op("Add", &[&product, &bias], &[])))
    }
}

fn exact(onnx: &mut Builder, input: &str, weight: &Matrix, form: Form) -> Result<String> {
    let weight = onnx.weight(Element::F32, &[weight.rows(), weight.columns()], weight.blocks())?;
    Ok(match form {
        Form::Fused => {
            onnx.op("com.microsoft.FusedMatMul", &[input, &weight], &[Attribute::int("transB", 1)])
        }
        Form::Portable => {
            let weight = onnx.transpose(&weight, &[1, 0]);
            onnx.op("MatMul", &[input, &weight], &[])
        }
    })
}

/// The fastest int8 kernel, which gives its whole input one scale. Each token is first divided by
/// its own largest magnitude, so that an outlier coarsens only its own token.
fn by_token(onnx: &mut Builder, input: &str, weight: &Matrix) -> Result<String> {
    let (rows, columns) = (weight.rows(), weight.columns());
    let quantized = quantize(weight, 8, columns);
    let transposed = (0..columns).map(|column| {
        let levels = quantized.levels[column..].iter().step_by(columns);
        levels.map(|level| level.wrapping_sub(MIDDLE_LEVEL) as i8).collect::<Vec<_>>()
    });
    let levels = onnx.weight(Element::I8, &[columns, rows], transposed)?;
    let scales = onnx.vector(&quantized.scales)?;

    let (last_axis, floor) = (onnx.integers(&[-1]), onnx.scalar(SMALLEST_MAGNITUDE));
    let magnitudes = onnx.op("Abs", &[input], &[]);
    let largest = onnx.op("ReduceMax", &[&magnitudes, &last_axis], &[]);
    let largest = onnx.op("Max", &[&largest, &floor], &[]);
    let unit = onnx.op("Div", &[input, &largest], &[]);
    let product = onnx.op("com.microsoft.DynamicQuantizeMatMul", &[&unit, &levels, &scales], &[]);
    Ok(onnx.op("Mul", &[&product, &largest], &[]))
}

fn grouped(
    onnx: &mut Builder,
    input: &str,
    weight: &Matrix,
    bits: u8,
    group: usize,
) -> Result<String> {
    const INT8_ARITHMETIC: usize = 4;
    let (rows, groups) = (weight.rows(), weight.columns().div_ceil(group));
    let quantized = quantize(weight, bits, group);
    let group_bytes = group * usize::from(bits) / 8;
    let levels = onnx.weight(Element::U8, &[rows, groups, group_bytes], [&quantized.levels])?;
    let scales = onnx.weight(Element::F32, &[rows, groups], [&quantized.scales])?;
    let mut inputs = vec![input, &levels, &scales];
    // The operator's default zero point is the middle level, which is ours for 8 bits.
    let zero_points;
    if bits == 4 {
        let packed =
            quantized.zero_points.chunks(groups).map(|row| Vec::from_iter(pack_nibbles(row)));
        zero_points = onnx.weight(Element::U8, &[rows, groups.div_ceil(2)], packed)?;
        inputs.push(&zero_points);
    }
    let attributes = [
        Attribute::int("K", weight.columns()),
        Attribute::int("N", rows),
        Attribute::int("bits", bits.into()),
        Attribute::int("block_size", group),
        Attribute::int("accuracy_level", INT8_ARITHMETIC),
    ];
    Ok(onnx.op("com.microsoft.MatMulNBits", &inputs, &attributes))
}
