//! `idefics3`: Idefics3, SmolVLM, SmolVLM2 and granite-docling.

use serde_json::json;

use super::super::Folder;
use super::language::{Language, Place};
use super::templates;
use super::tower::{TANH_GELU, Tower};
use crate::error::Result;

const IMAGE: &str = "<image>";

pub(super) fn join(mut tower: Tower<'_>, mut language: Language<'_, '_>) -> Result<Folder> {
    language.check_width(tower.matrix("mm.model.fc.weight")?[0])?;
    language.take_tokens(&["<fake_token_around_image>"], IMAGE)?;
    language.take_pictures(IMAGE, IMAGE, templates::SMOLVLM);
    tower.siglip("model.vision_model")?;
    tower.layer("mm.model.fc", "model.connector.modality_projection.proj")?;

    let config = json!({
        "model_type": "idefics3",
        "scale_factor": tower.keys.require_size("projector.scale_factor")?,
        "text_config": language.decoder.config,
        "vision_config": tower.config(TANH_GELU)?,
    });
    let mut preprocessor = tower.colours()?;
    // Older files leave it out. It is then the family's four tiles, as in every published model.
    preprocessor["size"] = json!({ "longest_edge": tower.keys.size("preproc_image_size")? });
    let place = Place { body: "model.text_model", head: "lm_head" };
    language.into_folder(place, tower, [config, preprocessor])
}
