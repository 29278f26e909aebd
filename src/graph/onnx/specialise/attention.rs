//! Finding attention with the split and the rotary before it, and making them one step.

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

        // Values come from a packed product or a norm, which is how the width of a head is known.
        let heads = node.size("num_heads")?;
        let kv_heads = node.size("kv_num_heads").unwrap_or(heads);
        let head_width = width_of(source, value)?.checked_div(kv_heads)?;
        (1..=WIDEST_HEAD).contains(&head_width).then_some(())?;
        let mut columns = [heads, kv_heads, kv_heads].map(|heads| 0..heads * head_width);
        for (input, columns) in inputs.iter_mut().zip(&mut columns) {
            if let Some(part) = source.part_of_split(input) {
                (*input, *columns) = part;
            }
        }

        let mut step = AttentionStep { head_width, columns, layer: None, window: None };
        if is_cached {
            // Layers that are given the same keys and values share the first one's pages.
            let mut alike = source.graph.node.iter().filter(|other| other.op_type == CACHED);
            let first = alike.find(|other| other.input.get(1..3) == node.input.get(1..3))?;
            let layer = first.input.get(3)?.strip_prefix(ports::PAST)?.split('.').next()?;
            step.layer = Some(layer.parse::<u16>().ok()?.into());
            let of_bias = || ports::window_of_bias(node.input.last()?)?;
            step.window = node.size("local_window_size").or_else(of_bias);
        }
        Some(Self { inputs, step })
    }
}

fn width_of(source: &WrittenGraph, value: &str) -> Option<usize> {
    let of_norm = || {
        let [_, weight] = source.operands(value, "RMSNormalization")?;
        usize::try_from(*source.constant(weight)?.dims.first()?).ok()
    };
    let of_heads = || source.reshaped_to(value)?.pop();
    source.part_of_split(value).map(|(_, columns)| columns.len()).or_else(of_heads).or_else(of_norm)
}
