//! Products on the levels that a checkpoint has chosen.

use super::builder::Builder;
use super::linear::{bytes, nibbles, on_levels, zero_points};
use super::proto::{Attribute, Element};
use super::{Form, narrow};
use crate::error::Result;
use crate::quantized::Quantized;

pub(super) fn product(
    onnx: &mut Builder,
    input: &str,
    weight: Quantized,
    form: Form,
) -> Result<String> {
    // The engine takes 4 or 8 bits. Other levels are stored as they are only where ours will run.
    let is_stored_narrow = form == Form::ForKernels;
    let weight = if is_stored_narrow { weight } else { weight.without_table() };
    let (rows, groups, group) = (weight.rows(), weight.groups(), weight.group);
    let has_table = weight.own.is_some_and(|grid| grid.table.is_some());
    let (bits, levels) = match weight.bits {
        4 if !has_table => (4, nibbles(onnx, &weight)?),
        ..8 if is_stored_narrow => (8, narrow::write_levels(onnx, &weight)?),
        ..4 => (4, nibbles(onnx, &weight)?),
        _ => (8, bytes(onnx, &weight)?),
    };
    let scales = match weight.scales_as_halves() {
        Some(halves) => {
            let stored = onnx.weight(Element::F16, &[rows, groups], [halves])?;
            onnx.op("Cast", &[&stored], &[Attribute::int("to", Element::F32 as usize)])
        }
        None => onnx.weight(Element::F32, &[rows, groups], [&weight.scales])?,
    };
    let mut constants = vec![levels, scales];
    // The operator's default zero point is the middle of its own levels.
    if bits != weight.bits && !has_table {
        constants.push(zero_points(onnx, &weight, bits)?);
    }
    let product = on_levels(onnx, input, &weight, bits, &constants);
    if weight.offsets.is_empty() {
        return Ok(product);
    }

    // An offset multiplies the sum of its group's inputs. As zero points in floats, the offsets
    // would make the engine expand the whole matrix in every step.
    let by_group = onnx.reshape(input, &[0, 0, groups as i64, group as i64]);
    let last_axis = onnx.integers(&[-1]);
    let sums = onnx.op("ReduceSum", &[&by_group, &last_axis], &[Attribute::int("keepdims", 0)]);
    let column =
        |group: usize| Vec::from_iter(weight.offsets[group..].iter().step_by(groups).copied());
    let offsets = onnx.weight(Element::F32, &[groups, rows], (0..groups).map(column))?;
    let shares = onnx.op("MatMul", &[&sums, &offsets], &[]);
    Ok(onnx.op("Add", &[&product, &shares], &[]))
}
