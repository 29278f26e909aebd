//! `minicpmv4_6`: MiniCPM-V 4.6.

use serde_json::json;

use super::super::Folder;
use super::language::{Language, Place};
use super::minicpmv::{MARKERS, siglip_config};
use super::templates;
use super::tower::Tower;
use crate::error::Result;

const IMAGE: &str = "<|image_pad|>";
const TOWER: &str = "model.vision_tower";

const WINDOW_MERGER: [(&str, &str); 8] = [
    ("ln1", "layer_norm1"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_out", "self_attn.out_proj"),
    ("ds_ln", "pre_norm"),
    ("ds_ffn_up", "linear_1"),
    ("ds_ffn_down", "linear_2"),
];
const MERGER: [(&str, &str); 3] =
    [("input_norm", "pre_norm"), ("up", "linear_1"), ("down", "linear_2")];

pub(super) fn join(mut tower: Tower<'_>, mut language: Language<'_, '_>) -> Result<Folder> {
    language.check_width(tower.matrix("mm.down.weight")?[0])?;
    language.take_tokens(&MARKERS, IMAGE)?;
    language.take_pictures(IMAGE, &format!("{IMAGE}\n"), templates::CHAT_ML);
    tower.siglip(TOWER)?;
    for (from, to) in MERGER {
        tower.layer(&format!("mm.{from}"), &format!("model.merger.mlp.0.{to}"))?;
    }
    // The file counts the patches along a token's side. For two, it has no merger in the tower.
    let (mode, window_merger) = match tower.keys.size_or("projector.scale_factor", 4)? {
        2 => ("4x", &[][..]),
        4 => ("16x", &WINDOW_MERGER[..]),
        other => return Err(tower.file.unsupported(format!("a scale_factor of {other}"))),
    };
    for (from, to) in window_merger {
        tower.layer(&format!("v.vit_merger.{from}"), &format!("{TOWER}.vit_merger.{to}"))?;
    }

    // The converter borrows this key for the block after which the tower merges.
    let merged_after = match tower.file.numbers("clip.vision.wa_layer_indexes") {
        Some(&[block]) => block as usize,
        _ => return Err(tower.file.inconsistent("its wa_layer_indexes is not one block")),
    };
    let config = json!({
        "model_type": "minicpmv4_6",
        "downsample_mode": mode,
        "insert_layer_id": merged_after,
        "text_config": language.decoder.config,
        "vision_config": siglip_config(&tower)?,
    });
    let mut preprocessor = tower.colours()?;
    preprocessor["downsample_mode"] = mode.into();
    preprocessor["max_slice_nums"] = tower.keys.size_or("max_slice_nums", 9)?.into();
    preprocessor["patch_size"] = tower.keys.require_size("patch_size")?.into();
    preprocessor["scale_resolution"] = tower.keys.require_size("image_size")?.into();
    language.into_folder(Place::IN_MODEL, tower, [config, preprocessor])
}
