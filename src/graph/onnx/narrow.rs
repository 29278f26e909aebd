//! Narrow weights in as few bytes as they have bits, with the nodes that widen them for the engine.
//!
//! The engine has products for 4 and 8 bits only. It runs these nodes, as it loads the graph, only
//! for a shipped folder that has no cache: otherwise `specialise` takes them out.
//!
//! Levels of 5 or 6 bits are two planes: their low nibbles, and their higher bits. A plane is cut
//! into as many parts as fit a byte, and the parts are laid over each other, the first lowest.

use half::bf16;

use super::builder::Builder;
use super::proto::{Attribute, Element};
use crate::error::Result;
use crate::quantized::Quantized;

pub(super) fn write_scales(onnx: &mut Builder, weight: &Quantized) -> Result<String> {
    let scales = Vec::from_iter(weight.scales.iter().copied().map(bf16::from_f32));
    let stored = onnx.weight(Element::Bf16, &[weight.rows(), weight.groups()], [scales])?;
    Ok(onnx.op("Cast", &[&stored], &[Attribute::int("to", Element::F32 as usize)]))
}

/// `[rows, groups, group]`, one to a byte.
pub(super) fn write_levels(onnx: &mut Builder, weight: &Quantized) -> Result<String> {
    let low = write_plane(onnx, weight, 0, 4)?;
    let (high, four) = (write_plane(onnx, weight, 4, weight.bits - 4)?, onnx.bytes(&[1], &[4]));
    let high = onnx.op("BitShift", &[&high, &four], &[Attribute::string("direction", "LEFT")]);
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

/// The levels that the two planes hold.
pub(super) fn join_planes(low: &[u8], high: &[u8], bits: u8) -> Vec<u8> {
    fn parts(plane: &[u8], bits: u8) -> impl Iterator<Item = u8> {
        let part = move |place| plane.iter().map(move |byte| byte >> place & ((1 << bits) - 1));
        places(bits).into_iter().flat_map(part)
    }
    parts(low, 4).zip(parts(high, bits - 4)).map(|(low, high)| low | high << 4).collect()
}
