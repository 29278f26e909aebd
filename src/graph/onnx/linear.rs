//! Matrix products, on the kernel that suits each precision and role.

use super::builder::Builder;
use super::proto::{Attribute, Element};
use super::{Form, Writer, narrow, own};
use crate::error::Result;
use crate::graph::role::Widths;
use crate::graph::{Matrix, MatrixRole, SMALLEST_MAGNITUDE, Value};
use crate::quantized::{Grid, Quantized, pack_nibbles, signed};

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
        let (widths, bytes) = match self.form {
            Form::ForKernels => (Widths::Any, Grid::Summable),
            Form::Fused | Form::Portable => (Widths::FourOrEight, Grid::BYTES),
        };
        let product = match (role.bits(weight, self.precision, widths), role, self.form) {
            (None, _, form) => exact(onnx, &input, weight, form)?,
            (Some(_), _, form) if weight.own_grid().is_some() => {
                own::product(onnx, &input, weight.own_levels(), form)?
            }
            (Some(8), MatrixRole::Tower, Form::Fused | Form::ForKernels) => {
                by_token(onnx, &input, &weight.quantized(bytes, weight.columns()))?
            }
            (Some(8), MatrixRole::TowerEnd, Form::Fused | Form::ForKernels) => {
                grouped(onnx, &input, &weight.quantized(Grid::BYTES, TOWER_GROUP))?
            }
            (Some(8), MatrixRole::TowerDown, Form::Fused | Form::ForKernels) => {
                grouped(onnx, &input, &weight.quantized(bytes, TOWER_GROUP))?
            }
            (Some(8), _, _) => grouped(onnx, &input, &weight.quantized(bytes, GROUP))?,
            (Some(bits), _, _) => {
                grouped(onnx, &input, &weight.quantized(Grid::Narrow { bits }, GROUP))?
            }
        };
        Ok(bias.map_or(product.clone(), |bias| onnx.op("Add", &[&product, &bias], &[])))
    }
}

fn exact(onnx: &mut Builder, input: &str, weight: &Matrix, form: Form) -> Result<String> {
    let weight = onnx.weight(Element::F32, &[weight.rows(), weight.columns()], weight.blocks())?;
    Ok(match form {
        Form::Fused | Form::ForKernels => {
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
fn by_token(onnx: &mut Builder, input: &str, quantized: &Quantized) -> Result<String> {
    let (rows, columns) = (quantized.rows(), quantized.columns);
    let transposed =
        (0..columns).map(|column| signed(quantized.levels[column..].iter().step_by(columns)));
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

fn grouped(onnx: &mut Builder, input: &str, weight: &Quantized) -> Result<String> {
    let bits = if weight.bits == 4 { 4 } else { 8 };
    let levels = match weight.bits {
        4 => nibbles(onnx, weight)?,
        8 => bytes(onnx, weight)?,
        _ => narrow::write_levels(onnx, weight)?,
    };
    let constants = match weight.bits {
        // The operator's default zero point is the middle level.
        8 => vec![
            levels,
            onnx.weight(Element::F32, &[weight.rows(), weight.groups()], [&weight.scales])?,
        ],
        _ => vec![levels, narrow::write_scales(onnx, weight)?, zero_points(onnx, weight, bits)?],
    };
    Ok(on_levels(onnx, input, weight, bits, &constants))
}

pub(super) fn bytes(onnx: &mut Builder, weight: &Quantized) -> Result<String> {
    onnx.weight(Element::U8, &[weight.rows(), weight.groups(), weight.group], [&weight.levels])
}

/// For levels that the operator gets in `bits`.
pub(super) fn zero_points(onnx: &mut Builder, weight: &Quantized, bits: u8) -> Result<String> {
    let (rows, groups) = (weight.rows(), weight.groups());
    if bits == 8 {
        return onnx.weight(Element::U8, &[rows, groups], [&weight.zero_points]);
    }
    let packed = weight.zero_points.chunks(groups).map(pack_nibbles);
    onnx.weight(Element::U8, &[rows, groups.div_ceil(2)], packed)
}

pub(super) fn nibbles(onnx: &mut Builder, weight: &Quantized) -> Result<String> {
    let shape = [weight.rows(), weight.groups(), weight.group / 2];
    onnx.weight(Element::U8, &shape, [pack_nibbles(&weight.levels)])
}

/// `constants` are the levels, which have `bits`, the scales, and any zero points.
pub(super) fn on_levels(
    onnx: &mut Builder,
    input: &str,
    weight: &Quantized,
    bits: u8,
    constants: &[String],
) -> String {
    const INT8_ARITHMETIC: usize = 4;
    let attributes = [
        Attribute::int("K", weight.columns),
        Attribute::int("N", weight.rows()),
        Attribute::int("bits", bits.into()),
        Attribute::int("block_size", weight.group),
        Attribute::int("accuracy_level", INT8_ARITHMETIC),
    ];
    let inputs = Vec::from_iter([input].into_iter().chain(constants.iter().map(String::as_str)));
    onnx.op("com.microsoft.MatMulNBits", &inputs, &attributes)
}
