//! Matrix products, in the form that suits each precision and role.

use super::Writer;
use super::builder::{Attributes, Builder, Output};
use super::hadamard::{self, RUN};
use crate::error::Result;
use crate::graph::role::Widths;
use crate::graph::{Matrix, MatrixRole, SMALLEST_MAGNITUDE, Value};
use crate::quantized::{Grid, Quantized, pack_nibbles, signed};

impl Writer {
    pub(super) fn linear(
        &mut self,
        input: Value,
        weight: &Matrix,
        bias: Option<&[f32]>,
        role: MatrixRole,
    ) -> Result<Output> {
        let input = self.flat(input)?;
        let node = self.lowered.len();
        let is_fixed = self.fixed_view.as_ref().is_some_and(|view| view.blocks.contains(&node));
        let ir = &mut self.ir;
        let product = match (role.bits(weight, self.precision, Widths::FourOrEight), role) {
            (None, _) => {
                let weight =
                    ir.constant("f32", &[weight.rows(), weight.columns()], weight.blocks())?;
                multiply(ir, input, weight)
            }
            (Some(_), _) if weight.own_grid().is_some() => on_own_levels(ir, input, weight)?,
            (Some(8), MatrixRole::Tower | MatrixRole::TowerDown) if is_fixed => {
                let input = turn_channels(ir, input, weight.columns())?;
                in_integers(ir, input, &hadamard::turned(weight), Kernel::Convolution)?
            }
            (Some(8), MatrixRole::Tower) => in_integers(ir, input, weight, Kernel::Product)?,
            (Some(bits), _) => {
                let columns = weight.columns().next_multiple_of(32);
                let group = if bits == 8 && columns.is_multiple_of(64) { 64 } else { 32 };
                let grid = if bits == 8 { Grid::BYTES } else { Grid::Narrow { bits } };
                // A tensor's groups must all be whole, so its rows are padded.
                let input = ir.with_zero_channels(input, columns - weight.columns())?;
                let weight = compressed(ir, &weight.quantized(grid, group))?;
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

/// Does to one row of tokens what [`hadamard::turned`] does to the weights.
fn turn_channels(ir: &mut Builder, input: Output, width: usize) -> Result<Output> {
    let padded = width.next_multiple_of(RUN);
    let input = ir.with_zero_channels(input, padded - width)?;
    let runs = ir.reshape(input, &[1, -1, RUN as i64])?;
    let rotation = ir.floats(&[RUN, RUN], &Vec::from_iter(hadamard::rotation().iter().copied()))?;
    let turned = multiply(ir, runs, rotation);
    ir.reshape(turned, &[1, -1, padded as i64])
}

/// What a product in integers is written as.
#[derive(Clone, Copy)]
enum Kernel {
    Product,
    /// One of 1x1 over a line of tokens. With AVX2 alone, the CPU plugin's is twice as fast as its
    /// product. The changes of layout around it are free only where shapes are fixed.
    Convolution,
}

/// The plugins' integer kernels need an input of a fixed range. Dividing each token by its largest
/// magnitude gives it one without calibration, and the product is multiplied back.
///
/// This does not suit a graph's last product: the scale would reach the output without passing
/// another, and the CPU plugin keeps all such paths in f32.
fn in_integers(ir: &mut Builder, input: Output, weight: &Matrix, kernel: Kernel) -> Result<Output> {
    let [outputs, inputs] = [weight.rows(), weight.columns()].map(|size| size as i64);
    let weight = for_integer_kernels(ir, weight, kernel)?;
    // Two reductions cost less than writing out every magnitude.
    let (highest, lowest) = (ir.reduce("ReduceMax", input)?, ir.reduce("ReduceMin", input)?);
    let depth = ir.op(("Negative", 1), &[lowest], &[]);
    let largest = ir.binary("Maximum", highest, depth);
    let largest = ir.with_scalar("Maximum", largest, SMALLEST_MAGNITUDE)?;
    let unit = ir.binary("Divide", input, largest);
    let product = match kernel {
        Kernel::Product => {
            let rounded = round_to_levels(ir, unit)?;
            multiply(ir, rounded, weight)
        }
        Kernel::Convolution => {
            let line = ir.reshape(unit, &[0, 1, -1, inputs])?;
            let by_channel = ir.transpose(line, &[0, 3, 1, 2])?;
            let rounded = round_to_levels(ir, by_channel)?;
            let product = ir.pointwise_convolution(rounded, weight);
            let by_token = ir.transpose(product, &[0, 2, 3, 1])?;
            ir.reshape(by_token, &[0, -1, outputs])?
        }
    };
    Ok(ir.binary("Multiply", product, largest))
}

fn round_to_levels(ir: &mut Builder, unit: Output) -> Result<Output> {
    let (low, high) = (ir.scalar(-128.0 / 127.0)?, ir.scalar(1.0)?);
    let attributes: Attributes = &[("levels", &256), ("auto_broadcast", &"numpy")];
    Ok(ir.op(("FakeQuantize", 1), &[unit, low, high, low, high], attributes))
}

/// `level * scale`, with a scale for each row.
fn for_integer_kernels(ir: &mut Builder, weight: &Matrix, kernel: Kernel) -> Result<Output> {
    /// Without VNNI, two products with inputs of up to 255 are added in 16 bits. Higher levels
    /// would overflow that.
    const GRID: Grid = Grid::Symmetric { reach: 64 };

    let (rows, columns) = (weight.rows(), weight.columns());
    let shape = |columns: usize| match kernel {
        Kernel::Product => vec![rows, columns],
        Kernel::Convolution => vec![rows, columns, 1, 1],
    };
    let quantized = weight.quantized(GRID, columns);
    let levels =
        ir.constant("i8", &shape(columns), quantized.levels.chunks(columns).map(signed))?;
    let (levels, scales) = (ir.widen(levels), ir.floats(&shape(1), &quantized.scales)?);
    Ok(ir.binary("Multiply", levels, scales))
}

fn on_own_levels(ir: &mut Builder, input: Output, weight: &Matrix) -> Result<Output> {
    let weight = weight.own_levels().without_table();
    let expanded = compressed(ir, &weight)?;
    let product = multiply(ir, input, expanded);
    if weight.offsets.is_empty() {
        return Ok(product);
    }
    // An offset multiplies the sum of its group's inputs.
    let (groups, group) = (weight.groups() as i64, weight.group as i64);
    let by_group = ir.reshape(input, &[0, 0, groups, group])?;
    let sums = ir.reduce("ReduceSum", by_group)?;
    let sums = ir.reshape(sums, &[0, 0, groups])?;
    let offsets = ir.floats(&[weight.rows(), weight.groups()], &weight.offsets)?;
    let shares = multiply(ir, sums, offsets);
    Ok(ir.binary("Add", product, shares))
}

/// `(level - zero_point) * scale`, which the plugins keep packed and expand inside the kernel. They
/// take 4 or 8 bits.
fn compressed(ir: &mut Builder, weight: &Quantized) -> Result<Output> {
    let (rows, groups, group) = (weight.rows(), weight.groups(), weight.group);
    let shape = |last: usize| if groups == 1 { vec![rows, last] } else { vec![rows, groups, last] };
    let (levels, zero_points) = if weight.bits > 4 {
        let levels = ir.constant("u8", &shape(group), [&weight.levels])?;
        (levels, ir.constant("u8", &[], [[1_u8 << (weight.bits - 1)]])?)
    } else {
        let levels = ir.constant("u4", &shape(group), [pack_nibbles(&weight.levels)])?;
        (levels, ir.constant("u4", &shape(1), [pack_nibbles(&weight.zero_points)])?)
    };
    let scales = ir.floats(&shape(1), &weight.scales)?;
    let (levels, zero_points) = (ir.widen(levels), ir.widen(zero_points));
    let centred = ir.binary("Subtract", levels, zero_points);
    let scaled = ir.binary("Multiply", centred, scales);
    if groups == 1 {
        return Ok(scaled);
    }
    ir.reshape(scaled, &[rows as i64, (groups * group) as i64])
}
