//! `mlp`: LLaVA 1.5 and NeXT.

use serde_json::{Value, json};

use super::super::Folder;
use super::language::{Language, Place};
use super::templates;
use super::tower::{CLIP_BLOCK, Tower};
use crate::error::Result;

const IMAGE: &str = "<image>";
const TOWER: &str = "vision_tower.vision_model";
const NEWLINE: &str = "model.image_newline";

pub(super) fn join(mut tower: Tower<'_>, mut language: Language<'_, '_>) -> Result<Folder> {
    for (needed, what) in
        [("v.class_embd", "tower that is not CLIP"), ("mm.2.weight", "projector of another form")]
    {
        if !tower.has(needed) {
            return Err(tower.file.unsupported(format!("a LLaVA {what}")));
        }
    }
    let feature_layer = feature_layer(&tower)?;
    language.check_width(tower.matrix("mm.2.weight")?[0])?;
    language.take_tokens(&[], IMAGE)?;
    let speaks_chat_ml =
        language.vocabulary.template.is_none() && language.vocabulary.keep_whole("<|im_start|>");
    let usual = if speaks_chat_ml { templates::CHAT_ML } else { templates::VICUNA };
    language.take_pictures(IMAGE, "<image>\n", usual);

    for (from, to) in [
        ("v.class_embd", "class_embedding"),
        ("v.patch_embd.weight", "patch_embedding.weight"),
        ("v.position_embd.weight", "position_embedding.weight"),
    ] {
        tower.rename(from, &format!("{TOWER}.embeddings.{to}"))?;
    }
    tower.layer("v.pre_ln", &format!("{TOWER}.pre_layrnorm"))?;
    tower.blocks(&format!("{TOWER}.encoder.layers"), &CLIP_BLOCK)?;
    tower.layer("mm.0", "multi_modal_projector.linear_1")?;
    tower.layer("mm.2", "multi_modal_projector.linear_2")?;

    let mut config = json!({
        "model_type": "llava",
        "multimodal_projector_bias": tower.has("mm.2.bias"),
        "text_config": language.decoder.config,
        "vision_config": tower.config("gelu")?,
        "vision_feature_layer": feature_layer,
    });
    add_tiles(&mut config, &mut tower)?;
    let preprocessor = tower.colours()?;
    language.into_folder(Place::LANGUAGE_MODEL, tower, [config, preprocessor])
}

/// The converter leaves out the blocks after it.
fn feature_layer(tower: &Tower<'_>) -> Result<i64> {
    match tower.file.numbers("clip.vision.feature_layer") {
        None | Some([]) => Ok(-1),
        Some(&[layer]) => Ok(layer as i64),
        Some(_) => Err(tower.file.unsupported("features from several layers")),
    }
}

/// Makes it NeXT, if the file has a sign of that.
fn add_tiles(config: &mut Value, tower: &mut Tower<'_>) -> Result<()> {
    let sides = tower.file.numbers("clip.vision.image_grid_pinpoints").unwrap_or_default();
    if sides.is_empty() && !tower.has(NEWLINE) {
        return Ok(());
    }
    tower.keys.refuse_unless("mm_patch_merge_type", "spatial_unpad")?;
    tower.rename(NEWLINE, "image_newline")?;
    config["model_type"] = "llava_next".into();
    if !sides.is_empty() {
        let whole = Vec::from_iter(sides.iter().map(|&side| side as u32));
        config["image_grid_pinpoints"] = whole.chunks(2).collect();
    }
    Ok(())
}
