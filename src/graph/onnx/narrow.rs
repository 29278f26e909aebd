//! Narrow weights in as few bytes as they have bits, with the nodes that widen them for the engine.
//!
//! The engine has products for 4 and 8 bits only. It runs these nodes, as it loads the graph, only
//! for a shipped folder that has no cache: otherwise `specialise` takes them out.
//!
//! Levels are a plane of their low 2 or 4 bits, and another of any higher bits. A plane is cut into
//! as many parts as fit a byte, and the parts are laid over each other, the first lowest.

use half::bf16;

use super::builder::Builder;
use super::proto::{Attribute, Element};
use crate::error::Result;
use crate::quantized::{MIDDLE_LEVEL, Quantized};

pub(super) fn write_scales(onnx: &mut Builder, weight: &Quantized) -> Result<String> {
    let scales = Vec::from_iter(weight.scales.iter().copied().map(bf16::from_f32));
    let stored = onnx.weight(Element::Bf16, &[weight.rows(), weight.groups()], [scales])?;
    Ok(onnx.op("Cast", &[&stored], &[Attribute::int("to", Element::F32 as usize)]))
}

/// `[rows, groups, group]`, one to a byte.
pub(super) fn write_levels(onnx: &mut Builder, weight: &Quantized) -> Result<String> {
    let low_bits = if weight.bits < 4 { 2 } else { 4 };
    let low = write_plane(onnx, weight, 0, low_bits)?;
    if let Some(table) = weight.own.and_then(|grid| grid.table) {
        let bytes =
            onnx.bytes(&[table.len()], &table.map(|step| MIDDLE_LEVEL.wrapping_add_signed(step)));
        let indices = onnx.op("Cast", &[&low], &[Attribute::int("to", Element::I32 as usize)]);
        return Ok(onnx.op("Gather", &[&bytes, &indices], &[]));
    }
    if weight.bits == low_bits {
        return Ok(low);
    }
    let high = write_plane(onnx, weight, low_bits, weight.bits - low_bits)?;
    let place = onnx.bytes(&[1], &[low_bits]);
    let high = onnx.op("BitShift", &[&high, &place], &[Attribute::string("direction", "LEFT")]);
    Ok(onnx.op("BitwiseOr", &[&low, &high], &[]))
}

fn write_plane(onnx: &mut Builder, weight: &Quantized, lowest: u8, bits: u8) -> Result<String> {
    let (places, mask) = (places(bits), (1 << bits) - 1);
    let mut plane = vec![0_u8; weight.levels.len() / places.len()];
    for (part, place) in weight.levels.chunks(plane.len()).zip(&places) {
        plane
            .iter_mut()
            .zip(part)
            .for_each(|(byte, level)| *byte |= (level >> lowest & mask) << place);
    }
    let stored = onnx.weight(Element::U8, &[1, plane.len()], [plane])?;
    let (places, mask) = (onnx.bytes(&[places.len(), 1], &places), onnx.bytes(&[1], &[mask]));
    let parts =
        onnx.op("BitShift", &[&stored, &places], &[Attribute::string("direction", "RIGHT")]);
    let parts = onnx.op("BitwiseAnd", &[&parts, &mask], &[]);
    Ok(onnx
        .reshape(&parts, &[weight.rows(), weight.groups(), weight.group].map(|size| size as i64)))
}

fn places(bits: u8) -> Vec<u8> {
    (0..8).step_by(bits.into()).collect()
}

/// Adds a plane's bits to `levels`, from their bit `lowest` up.
pub(super) fn read_plane(plane: &[u8], lowest: u8, bits: u8, levels: &mut [u8]) {
    for (part, place) in levels.chunks_mut(plane.len()).zip(places(bits)) {
        for (level, byte) in part.iter_mut().zip(plane) {
            *level |= (byte >> place & ((1 << bits) - 1)) << lowest;
        }
    }
}
