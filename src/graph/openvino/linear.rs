//! Matrix products, in the form that suits each precision and role.

use super::Writer;
use super::builder::{Attributes, Builder, Output};
use crate::error::Result;
use crate::graph::role::Widths;
use crate::graph::{Matrix, MatrixRole, SMALLEST_MAGNITUDE, Value};
use crate::quantized::{Grid, MIDDLE_LEVEL, pack_nibbles, signed};

impl Writer {
    pub(super) fn linear(
        &mut self,
        input: Value,
        weight: &Matrix,
        bias: Option<&[f32]>,
        role: MatrixRole,
    ) -> Result<Output> {
        let input = self.flat(input)?;
        let ir = &mut self.ir;
        let product = match (role.bits(weight, self.precision, Widths::FourOrEight), role) {
            (None, _) => {
                let weight =
                    ir.constant("f32", &[weight.rows(), weight.columns()], weight.blocks())?;
                multiply(ir, input, weight)
            }
            (Some(8), MatrixRole::Tower) => in_integers(ir, input, weight)?,
            (Some(bits), _) => {
                let (weight, padding) = compressed(ir, weight, bits)?;
                let input = ir.with_zero_channels(input, padding)?;
                multiply(ir, input, weight)
            }
        };
        let Some(bias) = bias else { return Ok(product) };
        let bias = ir.per_channel(bias)?;
        Ok(ir.binary("Add", product, bias))
    }
}

fn multiply(ir: &mut Builder, input: Output, weight: Output) -> Output {
    ir.op(("MatMul", 1), &[input, weight], &[("transpose_a", &false), ("transpose_b", &true)])
}

/// The plugins' integer kernels need an input of a fixed range. Dividing each token by its largest
/// magnitude gives it one without calibration, and the product is multiplied back.
///
/// This does not suit a graph's last product: the scale would reach the output without passing
/// another, and the CPU plugin keeps all such paths in f32.
fn in_integers(ir: &mut Builder, input: Output, weight: &Matrix) -> Result<Output> {
    let weight = for_integer_kernels(ir, weight)?;
    // Two reductions cost less than writing out every magnitude.
    let (highest, lowest) = (ir.reduce("ReduceMax", input)?, ir.reduce("ReduceMin", input)?);
    let depth = ir.op(("Negative", 1), &[lowest], &[]);
    let largest = ir.binary("Maximum", highest, depth);
    let largest = ir.with_scalar("Maximum", largest, SMALLEST_MAGNITUDE)?;
    let unit = ir.binary("Divide", input, largest);
    let (low, high) = (ir.scalar(-128.0 / 127.0)?, ir.scalar(1.0)?);
    let attributes: Attributes = &[("levels", &256), ("auto_broadcast", &"numpy")];
    let rounded = ir.op(("FakeQuantize", 1), &[unit, low, high, low, high], attributes);
    let product = multiply(ir, rounded, weight);
    Ok(ir.binary("Multiply", product, largest))
}

/// `level * scale`, with a scale for each row.
fn for_integer_kernels(ir: &mut Builder, weight: &Matrix) -> Result<Output> {
    /// Without VNNI, two products with inputs of up to 255 are added in 16 bits. Higher levels
    /// would overflow that.
    const GRID: Grid = Grid::Symmetric { reach: 64 };

    let (rows, columns) = (weight.rows(), weight.columns());
    let quantized = weight.quantized(GRID, columns);
    let levels =
        ir.constant("i8", &[rows, columns], quantized.levels.chunks(columns).map(signed))?;
    let (levels, scales) = (ir.widen(levels), ir.floats(&[rows, 1], &quantized.scales)?);
    Ok(ir.binary("Multiply", levels, scales))
}

/// `(level - zero_point) * scale`, which the plugins keep packed and expand inside the kernel.
///
/// A tensor's groups must all be whole, so its rows are padded. Also gives by how many columns.
fn compressed(ir: &mut Builder, weight: &Matrix, bits: u8) -> Result<(Output, usize)> {
    let columns = weight.columns().next_multiple_of(32);
    let (rows, padding) = (weight.rows(), columns - weight.columns());
    let group = if bits == 8 && columns.is_multiple_of(64) { 64 } else { 32 };
    let shape = |last: usize| match columns / group {
        1 => vec![rows, last],
        groups => vec![rows, groups, last],
    };

    let quantized =
        weight.quantized(if bits == 8 { Grid::BYTES } else { Grid::Narrow { bits } }, group);
    let (levels, zero_points) = if bits == 8 {
        let levels = ir.constant("u8", &shape(group), [&quantized.levels])?;
        (levels, ir.constant("u8", &[], [[MIDDLE_LEVEL]])?)
    } else {
        let levels = ir.constant("u4", &shape(group), [pack_nibbles(&quantized.levels)])?;
        (levels, ir.constant("u4", &shape(1), [pack_nibbles(&quantized.zero_points)])?)
    };
    let scales = ir.floats(&shape(1), &quantized.scales)?;
    let (levels, zero_points) = (ir.widen(levels), ir.widen(zero_points));
    let centred = ir.binary("Subtract", levels, zero_points);
    let scaled = ir.binary("Multiply", centred, scales);
    if group == columns {
        return Ok((scaled, padding));
    }
    Ok((ir.reshape(scaled, &[rows as i64, columns as i64])?, padding))
}
