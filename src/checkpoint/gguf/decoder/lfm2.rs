//! `lfm2`. A layer that has no key heads is a convolution.

use serde_json::json;

use super::Architecture;
use super::draft::{Draft, FULL};
use super::names::{ENDS, Names, QKV, Table};
use crate::error::Result;

/// The last norm has had both names.
const LAST_NORM: Table =
    &[("token_embd_norm", "model.embedding_norm"), ("output_norm", "model.embedding_norm")];
const BLOCK: Table = &[
    ("attn_norm", "operator_norm"),
    ("attn_q_norm", "self_attn.q_layernorm"),
    ("attn_k_norm", "self_attn.k_layernorm"),
    ("attn_output", "self_attn.out_proj"),
    ("ffn_norm", "ffn_norm"),
    ("ffn_gate", "feed_forward.w1"),
    ("ffn_up", "feed_forward.w3"),
    ("ffn_down", "feed_forward.w2"),
];
const CONVOLUTION: Table = &[
    ("shortconv.in_proj.weight", "conv.in_proj.weight"),
    ("shortconv.conv.weight", "conv.conv.weight"),
    ("shortconv.out_proj.weight", "conv.out_proj.weight"),
];

pub(super) const LFM2: Architecture = Architecture {
    model_type: "lfm2",
    usual_theta: 1e6,
    names: Names { outer: &[LAST_NORM, ENDS], block: &[BLOCK, QKV], tensors: CONVOLUTION },
    restore,
};

fn restore(draft: &mut Draft<'_>) -> Result<()> {
    draft.keys.refuse_unless("attention.sliding_window", 0)?;
    let kv_heads = draft.by_layer("attention.head_count_kv")?;
    let kind = |heads: usize| if heads == 0 { "conv" } else { FULL };
    draft.set(json!({
        "layer_types": kv_heads.map(|heads| Vec::from_iter(heads.into_iter().map(kind))),
        "conv_L_cache": draft.keys.require_size("shortconv.l_cache")?,
        "norm_eps": draft.config["rms_norm_eps"],
        // The file has the MLP's width as it came out.
        "block_auto_adjust_ff_dim": false,
    }));
    (0..draft.layers).try_for_each(|layer| draft.unsqueeze(layer, "shortconv.conv.weight"))?;
    draft.split_each_qkv()
}
