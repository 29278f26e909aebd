//! Finding attention with the split and the rotary before it, and making them one step.

use std::ops::Range;

use super::written::WrittenGraph;
use crate::backend::ports;
use crate::graph::onnx::proto::Node;
use crate::kernels::{AttentionStep, WIDEST_HEAD};

/// The type of the engine's attention that has a cache.
pub(super) const CACHED: &str = "GroupQueryAttention";

pub(super) struct Attention<'a> {
    /// Queries, keys and values, and any cosines and sines.
    pub(super) inputs: Vec<&'a str>,
    pub(super) step: AttentionStep,
}

impl<'a> Attention<'a> {
    pub(super) fn of(source: &'a WrittenGraph, node: &'a Node) -> Option<Self> {
        let is_cached = match node.op_type.as_str() {
            "MultiHeadAttention" => false,
            CACHED => true,
            _ => return None,
        };
        let [query, key, value] = node.input.first_chunk()?.each_ref().map(String::as_str);
        let mut inputs = vec![query, key, value];
        let turned = [query, key].map(|input| source.operands::<3>(input, "RotaryEmbedding"));
        if let [Some([query, cos, sin]), Some([key, same_cos, same_sin])] = turned
            && (cos, sin) == (same_cos, same_sin)
        {
            inputs = vec![query, key, value, cos, sin];
        }

        // Values come straight from a packed product, which is how the width of a head is known.
        let heads = node.size("num_heads")?;
        let kv_heads = node.size("kv_num_heads").unwrap_or(heads);
        let head_width = part_of_split(source, value)?.1.len().checked_div(kv_heads)?;
        (1..=WIDEST_HEAD).contains(&head_width).then_some(())?;
        let mut columns = [heads, kv_heads, kv_heads].map(|heads| 0..heads * head_width);
        for (input, columns) in inputs.iter_mut().zip(&mut columns) {
            if let Some(part) = part_of_split(source, input) {
                (*input, *columns) = part;
            }
        }

        let mut step = AttentionStep { head_width, columns, layer: None, window: None };
        if is_cached {
            let layer = node.input.get(3)?.strip_prefix(ports::PAST)?.split('.').next()?;
            step.layer = Some(layer.parse::<u16>().ok()?.into());
            let of_bias = || ports::window_of_bias(node.input.last()?)?;
            step.window = node.size("local_window_size").or_else(of_bias);
        }
        Some(Self { inputs, step })
    }
}

/// The tensor that `value` is cut from, and which of its columns.
fn part_of_split<'a>(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Range<usize>)> {
    let index =
        source.producer(value, "Split")?.output.iter().position(|output| output == value)?;
    let [whole, sizes] = source.operands(value, "Split")?;
    let sizes: Vec<i64> = source.elements(source.constant(sizes)?).ok()?;
    let end =
        |parts: usize| Some(sizes.get(..parts)?.iter().map(|&size| size as u32 as usize).sum());
    Some((whole, end(index)?..end(index + 1)?))
}
