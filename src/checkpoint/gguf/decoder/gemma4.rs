//! `gemma4`. The file's plain keys for a head are those of the layers that see everything.

use serde_json::{Value, json};

use super::draft::{Draft, FULL, SLIDING};
use super::names::{AROUND_ATTENTION, ENDS, HEAD_NORMS, MLP, Names, QKV, Table};
use super::{Architecture, gemma3};
use crate::error::Result;

const SECOND_TABLE: Table = &[
    ("per_layer_token_embd", "model.embed_tokens_per_layer"),
    ("per_layer_model_proj", "model.per_layer_model_projection"),
    ("per_layer_proj_norm", "model.per_layer_projection_norm"),
];

pub(super) const GEMMA4: Architecture = Architecture {
    model_type: "gemma4_text",
    usual_theta: 1e6,
    names: Names {
        outer: &[ENDS, SECOND_TABLE],
        block: &[AROUND_ATTENTION, QKV, HEAD_NORMS, gemma3::NORMS, MLP],
        tensors: &[
            ("inp_gate.weight", "per_layer_input_gate.weight"),
            ("proj.weight", "per_layer_projection.weight"),
            ("post_norm.weight", "post_per_layer_input_norm.weight"),
            ("layer_output_scale.weight", "layer_scalar"),
        ],
    },
    restore,
};

fn restore(draft: &mut Draft<'_>) -> Result<()> {
    const PATTERN: &str = "attention.sliding_window_pattern";
    let (file, keys) = (draft.file, draft.keys.clone());
    let slides = draft.by_layer(PATTERN)?;
    let slides = slides.ok_or_else(|| file.inconsistent(format!("it has no {PATTERN}")))?;
    let slides = Vec::from_iter(slides.into_iter().map(|slides| slides != 0));
    let sliding_width = keys.require_size("attention.key_length_swa")?;
    keys.refuse_unless("attention.value_length_swa", sliding_width)?;
    keys.refuse_unless("rope.dimension_count_swa", sliding_width)?;
    keys.refuse_unless("rope.dimension_count", draft.head_width)?;

    let kv_heads = draft.by_layer("attention.head_count_kv")?;
    let kv_heads = kv_heads.unwrap_or_else(|| vec![draft.heads; draft.layers]);
    for (layer, &slides) in slides.iter().enumerate() {
        let width = if slides { sliding_width } else { draft.head_width };
        let kv_heads = keys.checked_size("attention.head_count_kv", kv_heads[layer])?;
        draft.split_qkv(layer, draft.heads * width, kv_heads * width)?;
    }
    let [first_full, first_sliding] =
        [false, true].map(|kind| slides.iter().position(|&slides| slides == kind));
    let has_values = |layer| draft.tensors.contains_key(&format!("blk.{layer}.attn_v.weight"));
    let second_table = draft.tensors.get("per_layer_token_embd.weight");
    let per_layer_width: usize = keys.get_or("embedding_length_per_layer_input", 0)?;
    let mlp_widths = draft.by_layer("feed_forward_length")?.unwrap_or_default();
    let cap = keys.get::<f64>("final_logit_softcapping")?.filter(|&cap| cap != 0.0);
    draft.set(json!({
        "layer_types": Vec::from_iter(slides.iter().map(|&slides| if slides { SLIDING } else { FULL })),
        "sliding_window": keys.require_size("attention.sliding_window")?,
        "head_dim": sliding_width,
        "global_head_dim": draft.head_width,
        "num_key_value_heads": kv_heads[first_sliding.unwrap_or(0)],
        "num_global_key_value_heads": first_full.map(|layer| kv_heads[layer]),
        "attention_k_eq_v": first_full.is_some_and(|layer| !has_values(layer)),
        "num_kv_shared_layers": keys.get_or("attention.shared_kv_layers", 0_usize)?,
        "use_double_wide_mlp": mlp_widths.first() != mlp_widths.last(),
        "hidden_size_per_layer_input": per_layer_width,
        "vocab_size_per_layer_input": second_table.map_or(draft.vocabulary, |it| it.shape()[0]),
        "final_logit_softcapping": cap,
    }));
    if per_layer_width == 0 && draft.tensors.contains_key("per_layer_token_embd.weight") {
        return Err(file.inconsistent("it has embeddings for each layer, and no width for them"));
    }
    make_proportional(&mut draft.config["rope_parameters"], draft.head_width);
    gemma3::add_sliding_rotary(draft)
}

/// The converter stops the pairs that do not turn, by dividing their frequencies by 1e30.
fn make_proportional(rope: &mut Value, head_width: usize) {
    let factors = rope["factors"].as_array().into_iter().flatten().filter_map(Value::as_f64);
    let factors = Vec::from_iter(factors);
    let turning = factors.iter().take_while(|&&factor| factor == 1.0).count();
    if 2 * factors.len() == head_width && factors[turning..].iter().all(|&factor| factor > 1e29) {
        // The product is truncated, so the share must not come out a little too small.
        let share = (((2 * turning) as f64 + 0.5) / head_width as f64).min(1.0);
        *rope = json!({
            "rope_type": "proportional", "rope_theta": rope["rope_theta"],
            "partial_rotary_factor": share,
        });
    }
}
