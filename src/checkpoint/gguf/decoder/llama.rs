//! Llama, and the architectures that need no settings beyond its own.

use super::Architecture;
use super::draft::Draft;
use super::names::{AROUND_ATTENTION, ENDS, HEAD_NORMS, MLP, Names, QKV, Table};
use crate::checkpoint::StoredTensor;
use crate::error::Result;

const MLP_NORM: Table = &[("ffn_norm", "post_attention_layernorm")];
const PHI3_PRODUCTS: Table = &[
    ("attn_qkv", "self_attn.qkv_proj"),
    ("ffn_up", "mlp.gate_up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

pub(super) const LLAMA: Architecture = Architecture {
    model_type: "llama",
    usual_theta: 1e4,
    names: Names { outer: &[ENDS], block: &[AROUND_ATTENTION, QKV, MLP_NORM, MLP], tensors: &[] },
    restore,
};

pub(super) const PHI3: Architecture = Architecture {
    model_type: "phi3",
    names: Names { block: &[AROUND_ATTENTION, MLP_NORM, PHI3_PRODUCTS], ..LLAMA.names },
    restore: |_| Ok(()),
    ..LLAMA
};

pub(super) const QWEN2: Architecture =
    Architecture { model_type: "qwen2", restore: |draft| draft.split_each_qkv(), ..LLAMA };

pub(super) const QWEN3: Architecture = Architecture {
    model_type: "qwen3",
    names: Names { block: &[AROUND_ATTENTION, QKV, HEAD_NORMS, MLP_NORM, MLP], ..LLAMA.names },
    ..QWEN2
};

fn restore(draft: &mut Draft<'_>) -> Result<()> {
    // Its rows are permuted over whole heads.
    draft.keys.refuse_unless("rope.dimension_count", draft.head_width)?;
    draft.split_each_qkv()?;
    for layer in 0..draft.layers {
        for name in ["attn_q.weight", "attn_q.bias", "attn_k.weight", "attn_k.bias"] {
            draft.change(layer, name, unpermuted)?;
        }
    }
    Ok(())
}

/// llama.cpp turns neighbouring channels of a head, where transformers turns its two halves.
fn unpermuted(draft: &Draft<'_>, tensor: StoredTensor) -> Result<StoredTensor> {
    let head_width = draft.head_width;
    if !head_width.is_multiple_of(2) || !tensor.shape()[0].is_multiple_of(head_width) {
        return Err(draft.misfit(&tensor));
    }
    Ok(tensor.reordered(move |row| {
        let (within, half) = (row % head_width, head_width / 2);
        row - within + within % half * 2 + within / half
    }))
}
