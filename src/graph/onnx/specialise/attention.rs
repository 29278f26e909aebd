//! Finding attention with the split and the rotary before it, and writing them as one node.

use std::ops::Range;

use super::written::WrittenGraph;
use crate::backend::kernels::{DOMAIN, WIDEST_HEAD, attention_node};
use crate::backend::ports;
use crate::graph::onnx::builder::Builder;
use crate::graph::onnx::proto::{Attribute, Node};

pub(super) struct Attention<'a> {
    /// Queries, keys, values, cosines and sines. An empty name is left out.
    pub(super) inputs: [&'a str; 5],
    attributes: Vec<Attribute>,
}

impl<'a> Attention<'a> {
    pub(super) fn of(source: &'a WrittenGraph, node: &'a Node) -> Option<Self> {
        let is_cached = match node.op_type.as_str() {
            "MultiHeadAttention" => false,
            "GroupQueryAttention" => true,
            _ => return None,
        };
        let [query, key, value] = node.input.first_chunk()?.each_ref().map(String::as_str);
        let mut inputs = [query, key, value, "", ""];
        let turned = [query, key].map(|input| source.operands::<3>(input, "RotaryEmbedding"));
        if let [Some([query, cos, sin]), Some([key, same_cos, same_sin])] = turned
            && (cos, sin) == (same_cos, same_sin)
        {
            inputs = [query, key, value, cos, sin];
        }

        // Values come straight from a packed product, which is how the width of a head is known.
        let heads = node.size("num_heads")?;
        let kv_heads = node.size("kv_num_heads").unwrap_or(heads);
        let head_width = part_of_split(source, value)?.1.len().checked_div(kv_heads)?;
        (head_width <= WIDEST_HEAD).then_some(())?;
        let mut columns = Vec::new();
        for (input, heads) in inputs.iter_mut().zip([heads, kv_heads, kv_heads]) {
            let own;
            (*input, own) = part_of_split(source, input).unwrap_or((input, 0..heads * head_width));
            columns.extend([own.start as i64, own.end as i64]);
        }

        let mut attributes = vec![
            Attribute::int(attention_node::HEAD_WIDTH, head_width),
            Attribute::ints(attention_node::COLUMNS, &columns),
        ];
        if is_cached {
            let layer = node.input.get(3)?.strip_prefix(ports::PAST)?.split('.').next()?;
            attributes
                .push(Attribute::int(attention_node::LAYER, layer.parse::<u16>().ok()?.into()));
            let of_bias = || ports::window_of_bias(node.input.last()?)?;
            let window = node.size("local_window_size").or_else(of_bias);
            attributes.extend(window.map(|size| Attribute::int(attention_node::WINDOW, size)));
        }
        Some(Self { inputs, attributes })
    }

    pub(super) fn write(&self, onnx: &mut Builder, output: &str) {
        let op = format!("{DOMAIN}.{}", attention_node::NAME);
        onnx.op_into(&op, &self.inputs, &self.attributes, &[output]);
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
