//! `gemma3`. What the file leaves out is as in every Gemma 3.

use serde_json::json;

use super::super::rotary;
use super::Architecture;
use super::draft::{Draft, FULL, SLIDING};
use super::names::{AROUND_ATTENTION, ENDS, HEAD_NORMS, MLP, Names, QKV, Table};
use crate::error::Result;

pub(super) const NORMS: Table = &[
    ("post_attention_norm", "post_attention_layernorm"),
    ("ffn_norm", "pre_feedforward_layernorm"),
    ("post_ffw_norm", "post_feedforward_layernorm"),
];

pub(super) const GEMMA3: Architecture = Architecture {
    model_type: "gemma3_text",
    usual_theta: 1e6,
    names: Names {
        outer: &[ENDS],
        block: &[AROUND_ATTENTION, QKV, HEAD_NORMS, NORMS, MLP],
        tensors: &[],
    },
    restore,
};

fn restore(draft: &mut Draft<'_>) -> Result<()> {
    const LAYERS_OF_THE_27B: usize = 62;
    add_sliding_rotary(draft)?;
    draft.config["query_pre_attn_scalar"] = match draft.layers {
        LAYERS_OF_THE_27B => draft.width / draft.heads,
        _ => draft.head_width,
    }
    .into();
    draft.config["sliding_window_pattern"] = match draft.config["sliding_window"].is_null() {
        true => 1,
        false => draft.keys.size_or("attention.sliding_window_pattern", 6)?,
    }
    .into();
    if let Some(slides) = draft.file.numbers("gemma3.attention.sliding_window_pattern") {
        let kind = |&slides: &f64| if slides == 0.0 { FULL } else { SLIDING };
        draft.config["layer_types"] = slides.iter().take(draft.layers).map(kind).collect();
    }
    draft.take_one_from_norms(|_| true);
    draft.split_each_qkv()
}

/// The settings so far become those of the layers that see everything.
pub(super) fn add_sliding_rotary(draft: &mut Draft<'_>) -> Result<()> {
    let theta = rotary::theta(draft.file, &draft.keys, "rope.freq_base_swa", 1e4)?;
    let rope = &mut draft.config["rope_parameters"];
    *rope = json!({ FULL: rope.take(), SLIDING: { "rope_type": "default", "rope_theta": theta } });
    Ok(())
}
