//! Moving a language model's tensors from the file's names to transformers'.

use std::collections::BTreeMap;

use super::super::container::Container;
use crate::checkpoint::StoredTensor;
use crate::error::{Result, shortened};

/// The file's names, each with transformers'.
pub(super) type Table = &'static [(&'static str, &'static str)];

pub(super) const ENDS: Table =
    &[("token_embd", "model.embed_tokens"), ("output_norm", "model.norm"), ("output", "lm_head")];
pub(super) const QKV: Table = &[
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
];
/// The norm before attention, and the layer after it.
pub(super) const AROUND_ATTENTION: Table =
    &[("attn_norm", "input_layernorm"), ("attn_output", "self_attn.o_proj")];
pub(super) const HEAD_NORMS: Table =
    &[("attn_q_norm", "self_attn.q_norm"), ("attn_k_norm", "self_attn.k_norm")];
pub(super) const MLP: Table =
    &[("ffn_gate", "mlp.gate_proj"), ("ffn_up", "mlp.up_proj"), ("ffn_down", "mlp.down_proj")];

pub(super) struct Names {
    /// The modules outside the blocks.
    pub(super) outer: &'static [Table],
    /// A block's modules. Each has a weight, and a product may have a bias.
    pub(super) block: &'static [Table],
    /// A block's other tensors, by their whole names.
    pub(super) tensors: Table,
}

impl Names {
    /// A tensor that has no place would change the answers if llama.cpp ran the file, so it is refused.
    pub(super) fn apply(
        &self,
        file: &Container,
        tensors: BTreeMap<String, StoredTensor>,
        layers: usize,
    ) -> Result<BTreeMap<String, StoredTensor>> {
        let mut placed = BTreeMap::new();
        for (name, tensor) in tensors {
            let shown = shortened(&name);
            let place = match in_block(&name) {
                None => in_module(self.outer, &name),
                Some((layer, rest)) if layer < layers => {
                    let whole = look_up(&[self.tensors], rest).map(String::from);
                    let place = whole.or_else(|| in_module(self.block, rest));
                    place.map(|place| format!("model.layers.{layer}.{place}"))
                }
                Some(_) => {
                    return Err(file.inconsistent(format!("it has {layers} blocks, and a {shown}")));
                }
            };
            let place = place.ok_or_else(|| file.unsupported(format!("the tensor {shown}")))?;
            if placed.insert(place, tensor).is_some() {
                return Err(file.inconsistent(format!("it has {shown} in two forms")));
            }
        }
        Ok(placed)
    }
}

/// The number of a tensor's block, and its name there.
pub(super) fn in_block(name: &str) -> Option<(usize, &str)> {
    let (number, rest) = name.strip_prefix("blk.")?.split_once('.')?;
    // A block under another spelling would miss what is done to it by name.
    Some((number.parse().ok().filter(|block: &usize| block.to_string() == number)?, rest))
}

fn in_module(tables: &[Table], name: &str) -> Option<String> {
    let (module, suffix) = name.rsplit_once('.')?;
    let is_product = !module.ends_with("norm") && !module.ends_with("token_embd");
    let path = look_up(tables, module)?;
    (suffix == "weight" || suffix == "bias" && is_product).then(|| format!("{path}.{suffix}"))
}

fn look_up(tables: &[Table], name: &str) -> Option<&'static str> {
    tables.iter().copied().flatten().find(|(own, _)| *own == name).map(|(_, path)| *path)
}
