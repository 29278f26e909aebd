//! `lfm2`: LFM2-VL.

use serde_json::{Value, json};

use super::super::Folder;
use super::language::{Language, Place};
use super::templates;
use super::tower::{TANH_GELU, Tower};
use crate::error::{Result, shortened};

const IMAGE: &str = "<image>";
const TOWER: &str = "model.vision_tower.vision_model";
const PROJECTOR: &str = "model.multi_modal_projector";

pub(super) fn join(mut tower: Tower<'_>, mut language: Language<'_, '_>) -> Result<Folder> {
    language.check_width(tower.matrix("mm.2.weight")?[0])?;
    language.take_tokens(&["<|image_start|>", "<|image_end|>"], IMAGE)?;
    language.take_pictures(IMAGE, IMAGE, &["{{- bos_token -}}", templates::CHAT_ML].concat());
    // The converter counts only the blocks up to the one whose features are taken.
    tower.ignore_further_blocks();
    tower.siglip(TOWER)?;
    let patches = tower.take_patches_by_pixel()?;
    tower.put(&format!("{TOWER}.embeddings.patch_embedding.weight"), patches);
    let has_norm = tower.has("mm.input_norm.weight");
    if has_norm {
        tower.layer("mm.input_norm", &format!("{PROJECTOR}.layer_norm"))?;
    }
    tower.layer("mm.1", &format!("{PROJECTOR}.linear_1"))?;
    tower.layer("mm.2", &format!("{PROJECTOR}.linear_2"))?;

    let mut vision = tower.config(TANH_GELU)?;
    vision["num_patches"] = tower.matrix("v.position_embd.weight")?[0].into();
    vision["vision_use_head"] = false.into();
    let merged = tower.keys.size_or("projector.scale_factor", 2)?;
    let config = json!({
        "model_type": "lfm2_vl",
        "downsample_factor": merged,
        "projector_bias": tower.has("mm.1.bias"),
        "projector_hidden_size": tower.matrix("mm.1.weight")?[0],
        "projector_use_layernorm": has_norm,
        "text_config": language.decoder.config,
        "tie_word_embeddings": language.decoder.config["tie_word_embeddings"],
        "vision_config": vision,
    });
    let preprocessor = preprocessor(&tower, merged)?;
    language.into_folder(Place::IN_MODEL, tower, [config, preprocessor])
}

/// `merged` patches along each side make a token.
fn preprocessor(tower: &Tower<'_>, merged: usize) -> Result<Value> {
    let keys = &tower.keys;
    let mut settings = tower.colours()?;
    // Pillow's numbers.
    settings["resample"] = match &*keys.get_or("image_resize_algo", "bilinear".to_owned())? {
        "lanczos" => 1,
        "bilinear" => 2,
        "bicubic" => 3,
        other => return Err(tower.file.unsupported(format!("the filter {:?}", shortened(other)))),
    }
    .into();
    settings["downsample_factor"] = merged.into();
    settings["encoder_patch_size"] = keys.require_size("patch_size")?.into();
    settings["max_pixels_tolerance"] = keys.get_or("preproc_max_pixels_tolerance", 2.0)?.into();
    for (name, key, usual) in [
        ("min_tiles", "preproc_min_tiles", 2),
        ("max_tiles", "preproc_max_tiles", 10),
        ("tile_size", "preproc_tile_size", 512),
    ] {
        settings[name] = keys.size_or(key, usual)?.into();
    }
    settings["do_image_splitting"] = (settings["max_tiles"] != 1).into();
    settings["min_image_tokens"] =
        tower.tokens_in("image_min_pixels", merged)?.unwrap_or(64).into();
    settings["max_image_tokens"] =
        tower.tokens_in("image_max_pixels", merged)?.unwrap_or(256).into();
    settings["use_thumbnail"] = true.into();
    Ok(settings)
}
