//! `resampler`: MiniCPM-V 2.6 and MiniCPM-o 2.6.

use serde_json::{Value, json};

use super::super::Folder;
use super::super::container::Container;
use super::language::{Language, Place};
use super::templates;
use super::tower::{TANH_GELU, Tower};
use crate::error::Result;

pub(super) const MARKERS: [&str; 6] =
    ["<image>", "</image>", "<slice>", "</slice>", "<image_id>", "</image_id>"];
const PROJECTION: &str = "resampler.proj.weight";

pub(super) fn check_version(file: &Container) -> Result<()> {
    const V_2_6: i64 = 3;
    const O_2_6: i64 = 4;
    match file.metadata.get_or("clip.minicpmv_version", 2)? {
        V_2_6 | O_2_6 => Ok(()),
        other => {
            Err(file.unsupported(format!("a MiniCPM-V other than 2.6 (minicpmv_version {other})")))
        }
    }
}

pub(super) fn join(mut tower: Tower<'_>, mut language: Language<'_, '_>) -> Result<Folder> {
    language.check_width(tower.matrix(PROJECTION)?[0])?;
    language.take_tokens(&MARKERS, "<unk>")?;
    language.vocabulary.template.get_or_insert_with(templates::qwen2);
    // The first files count one block less than they have, and the model runs them all.
    tower.layers += usize::from(tower.has(&format!("v.blk.{}.ln1.weight", tower.layers)));
    tower.siglip("vpm")?;
    move_resampler(&mut tower)?;

    let mut config = language.decoder.config.clone();
    config["model_type"] = "minicpmv".into();
    config["version"] = "2.6".into();
    config["drop_vision_last_layer"] = false.into();
    config["query_num"] = tower.matrix("resampler.query")?[0].into();
    config["vision_config"] = siglip_config(&tower)?;

    let colours = tower.colours()?;
    let preprocessor = json!({
        "max_slice_nums": tower.keys.size("max_slice_nums")?,
        "norm_mean": colours["image_mean"],
        "norm_std": colours["image_std"],
        "scale_resolution": tower.keys.require_size("image_size")?,
        "use_image_id": true,
    });
    let place = Place { body: "llm.model", head: "llm.lm_head" };
    language.into_folder(place, tower, [config, preprocessor])
}

/// The file's `image_size` is that of a slice, and not of the table of positions.
pub(super) fn siglip_config(tower: &Tower<'_>) -> Result<Value> {
    let mut vision = tower.config(TANH_GELU)?;
    let side = tower.matrix("v.position_embd.weight")?[0].isqrt();
    vision["image_size"] = (side * tower.keys.require_size("patch_size")?).into();
    Ok(vision)
}

fn move_resampler(tower: &mut Tower<'_>) -> Result<()> {
    // The family works these sines and cosines out for each view.
    tower.ignore("resampler.pos_embed_k");
    tower.rename("resampler.query", "resampler.query")?;
    if tower.has("resampler.kv.weight") {
        tower.layer("resampler.kv", "resampler.kv_proj")?;
    }
    for norm in ["resampler.ln_q", "resampler.ln_kv", "resampler.ln_post"] {
        tower.layer(norm, norm)?;
    }
    let layers = ["q", "k", "v"].map(|part| format!("resampler.attn.{part}"));
    tower.fuse(&layers, "resampler.attn.in_proj_")?;
    tower.layer("resampler.attn.out", "resampler.attn.out_proj")?;
    let projection = tower.take(PROJECTION)?.transposed();
    tower.put("resampler.proj", projection);
    Ok(())
}
