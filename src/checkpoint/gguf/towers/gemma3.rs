//! `gemma3`: Gemma 3.

use serde_json::json;

use super::super::Folder;
use super::language::{Language, Place};
use super::templates;
use super::tower::{TANH_GELU, Tower};
use crate::error::Result;

const START: &str = "<start_of_image>";
const PROJECTION: &str = "mm.input_projection.weight";

pub(super) fn join(mut tower: Tower<'_>, mut language: Language<'_, '_>) -> Result<Folder> {
    language.check_width(tower.matrix(PROJECTION)?[1])?;
    language.take_tokens(&[START, "<end_of_image>"], "<image_soft_token>")?;
    language.take_pictures(START, START, templates::GEMMA);
    tower.siglip("vision_tower.vision_model")?;
    tower.rename(PROJECTION, "multi_modal_projector.mm_input_projection_weight")?;
    // The converter has added the one that this norm adds.
    let norm = tower.take("mm.soft_emb_norm.weight")?.mapped(|weight| weight - 1.0);
    tower.put("multi_modal_projector.mm_soft_emb_norm.weight", norm);

    let keys = &tower.keys;
    let patches = keys.require_size("image_size")? / keys.require_size("patch_size")?;
    let config = json!({
        "model_type": "gemma3",
        "mm_tokens_per_image": (patches / keys.size_or("projector.scale_factor", 4)?).pow(2),
        "text_config": language.decoder.config,
        "vision_config": tower.config(TANH_GELU)?,
    });
    let preprocessor = tower.colours()?;
    language.into_folder(Place::LANGUAGE_MODEL, tower, [config, preprocessor])
}
