//! `gemma4v`: Gemma 4.

use serde_json::json;

use super::super::Folder;
use super::language::{Language, Place};
use super::templates;
use super::tower::{TANH_GELU, Tower};
use crate::error::{Result, bail};

const IMAGE: &str = "<|image|>";
const TOWER: &str = "model.vision_tower";
const BLOCKS: &str = "model.vision_tower.encoder.layers";
const PROJECTION: &str = "mm.input_projection.weight";
const POSITIONS: &str = "v.position_embd.weight";

const NORMS: [(&str, &str); 6] = [
    ("ln1", "input_layernorm"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("attn_post_norm", "post_attention_layernorm"),
    ("ln2", "pre_feedforward_layernorm"),
    ("ffn_post_norm", "post_feedforward_layernorm"),
];
const PRODUCTS: [(&str, &str); 7] = [
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_out", "self_attn.o_proj"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];
const CLAMPS: [&str; 4] = ["input_min", "input_max", "output_min", "output_max"];

pub(super) fn join(mut tower: Tower<'_>, mut language: Language<'_, '_>) -> Result<Folder> {
    language.check_width(tower.matrix(PROJECTION)?[0])?;
    language.take_tokens(&["<|image>", "<image|>"], IMAGE)?;
    language.take_pictures(IMAGE, IMAGE, templates::GEMMA4);
    // The file does not say so, but pictures attend both ways in the models with no second table.
    if language.decoder.config["hidden_size_per_layer_input"] == 0 {
        bail!(
            UnsupportedModel,
            "of Gemma 4, only E2B and E4B take pictures; for text alone, set mmproj to none"
        );
    }
    let clamps = tower.has("v.blk.0.attn_q.input_max");
    move_blocks(&mut tower, clamps)?;
    let patches = tower.take_patches_by_pixel()?;
    tower.put(&format!("{TOWER}.patch_embedder.input_proj.weight"), patches);
    tower.rename(POSITIONS, &format!("{TOWER}.patch_embedder.position_embedding_table"))?;
    let standardises = tower.has("v.std_bias");
    for name in ["std_bias", "std_scale"].into_iter().filter(|_| standardises) {
        tower.rename(&format!("v.{name}"), &format!("{TOWER}.{name}"))?;
    }
    tower.rename(PROJECTION, "model.embed_vision.embedding_projection.weight")?;

    let keys = &tower.keys;
    let (patch, pooled) =
        (keys.require_size("patch_size")?, keys.size_or("projector.scale_factor", 3)?);
    let head_width = tower.file.tensor("v.blk.0.attn_q_norm.weight")?.len();
    let config = json!({
        "model_type": "gemma4",
        "image_token_id": language.vocabulary.id_of(IMAGE),
        "text_config": language.decoder.config,
        "tie_word_embeddings": language.decoder.config["tie_word_embeddings"],
        "vision_config": {
            "head_dim": head_width,
            "hidden_activation": TANH_GELU,
            "hidden_size": tower.width,
            "intermediate_size": tower.matrix("v.blk.0.ffn_up.weight")?[0],
            "num_attention_heads": keys.require_size("attention.head_count")?,
            "num_hidden_layers": tower.layers,
            "num_key_value_heads": tower.matrix("v.blk.0.attn_k.weight")?[0] / head_width,
            "patch_size": patch,
            "pooling_kernel_size": pooled,
            "position_embedding_size": tower.file.tensor(POSITIONS)?.row_len() / tower.width,
            "rms_norm_eps": keys.require::<f64>("attention.layer_norm_epsilon")?,
            "standardize": standardises,
            "use_clipped_linears": clamps,
        },
    });
    // The file's mean and deviation are a processor's that does not use them.
    let preprocessor = json!({
        "do_normalize": false,
        "max_soft_tokens": tower.tokens_in("image_max_pixels", pooled)?.unwrap_or(280),
        "patch_size": patch,
        "pooling_kernel_size": pooled,
    });
    language.into_folder(Place::IN_MODEL, tower, [config, preprocessor])
}

fn move_blocks(tower: &mut Tower<'_>, clamps: bool) -> Result<()> {
    for (from, to) in NORMS {
        tower.in_each_block(BLOCKS, &format!("{from}.weight"), &format!("{to}.weight"))?;
    }
    for (from, to) in PRODUCTS {
        tower.in_each_block(BLOCKS, &format!("{from}.weight"), &format!("{to}.linear.weight"))?;
        for block in (0..tower.layers).filter(|_| clamps) {
            for clamp in CLAMPS {
                let bound = tower.take_as(&format!("v.blk.{block}.{from}.{clamp}"), &[])?;
                tower.put(&format!("{BLOCKS}.{block}.{to}.{clamp}"), bound);
            }
        }
    }
    Ok(())
}
