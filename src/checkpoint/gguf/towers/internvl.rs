//! `internvl`: InternVL 2 to 3.5, converted from either of their forms.

use serde_json::json;

use super::super::Folder;
use super::super::container::Container;
use super::language::{Language, Place};
use super::tower::{BlockNames, Tower};
use crate::error::Result;

const CONTEXT_TOKEN: &str = "<IMG_CONTEXT>";

/// What a form calls the tower's parts.
struct Names {
    class_token: &'static str,
    patches: &'static str,
    positions: &'static str,
    list: &'static str,
    block: BlockNames,
    attention: &'static str,
    scales: [&'static str; 2],
    projector: [&'static str; 3],
}

const ORIGINAL: Names = Names {
    class_token: "vision_model.embeddings.class_embedding",
    patches: "vision_model.embeddings.patch_embedding",
    positions: "vision_model.embeddings.position_embedding",
    list: "vision_model.encoder.layers",
    block: BlockNames {
        norms: ["norm1", "norm2"],
        qkv: &["attn.qkv"],
        output: "attn.proj",
        up: "mlp.fc1",
        down: "mlp.fc2",
    },
    attention: "attn",
    scales: ["ls1", "ls2"],
    projector: ["mlp1.0", "mlp1.1", "mlp1.3"],
};

const NATIVE: Names = Names {
    class_token: "vision_tower.embeddings.cls_token",
    patches: "vision_tower.embeddings.patch_embeddings.projection",
    positions: "vision_tower.embeddings.position_embeddings",
    list: "vision_tower.encoder.layer",
    block: BlockNames {
        norms: ["layernorm_before", "layernorm_after"],
        qkv: &["attention.q_proj", "attention.k_proj", "attention.v_proj"],
        output: "attention.projection_layer",
        ..ORIGINAL.block
    },
    attention: "attention",
    scales: ["lambda_1", "lambda_2"],
    projector: [
        "multi_modal_projector.layer_norm",
        "multi_modal_projector.linear_1",
        "multi_modal_projector.linear_2",
    ],
};

pub(super) fn join(mut tower: Tower<'_>, mut language: Language<'_, '_>) -> Result<Folder> {
    language.check_width(tower.matrix("mm.model.mlp.3.weight")?[0])?;
    language.take_tokens(&["<img>", "</img>"], CONTEXT_TOKEN)?;
    // Only transformers' form ships the template that the model was trained on.
    let template = language.vocabulary.template.as_ref();
    let is_native = template.is_some_and(|template| template.contains(CONTEXT_TOKEN));
    move_tensors(&mut tower, if is_native { &NATIVE } else { &ORIGINAL })?;

    let mut vision = tower.config("gelu")?;
    vision["norm_type"] =
        if tower.has("v.blk.0.ln1.bias") { "layer_norm" } else { "rms_norm" }.into();
    vision["qkv_bias"] = tower.has("v.blk.0.attn_q.bias").into();
    vision["qk_normalization"] = tower.has("v.blk.0.attn_q_norm.weight").into();
    let ratio = 1.0 / tower.keys.size_or("projector.scale_factor", 2)? as f64;
    let fewest = tower.keys.size_or("preproc_min_tiles", 1)?;
    let most = tower.keys.size_or("preproc_max_tiles", 12)?;

    let mut preprocessor = tower.colours()?;
    let config = if is_native {
        preprocessor["min_patches"] = fewest.into();
        preprocessor["max_patches"] = most.into();
        json!({
            "model_type": "internvl",
            "downsample_ratio": ratio,
            "text_config": language.decoder.config,
            "tie_word_embeddings": false,
            "vision_config": vision,
        })
    } else {
        json!({
            "model_type": "internvl_chat",
            "downsample_ratio": ratio,
            "dynamic_image_size": true,
            "llm_config": language.decoder.config,
            "max_dynamic_patch": most,
            "min_dynamic_patch": fewest,
            "ps_version": "v2",
            "template": conversation(&tower, &language)?,
            "use_thumbnail": true,
            "vision_config": vision,
        })
    };
    language.into_folder(Place::LANGUAGE_MODEL, tower, [config, preprocessor])
}

fn move_tensors(tower: &mut Tower<'_>, names: &Names) -> Result<()> {
    let side = tower.keys.require_size("image_size")? / tower.keys.require_size("patch_size")?;
    for (from, to, rows) in [
        ("v.class_embd", names.class_token, 1),
        ("v.position_embd.weight", names.positions, 1 + side * side),
    ] {
        let tensor = tower.take_as(from, &[1, rows, tower.width])?;
        tower.put(to, tensor);
    }
    tower.layer("v.patch_embd", names.patches)?;
    tower.blocks(names.list, &names.block)?;
    for (from, to) in ["ls1.weight", "ls2.weight"].into_iter().zip(names.scales) {
        tower.in_each_block(names.list, from, to)?;
    }
    if tower.has("v.blk.0.attn_q_norm.weight") {
        for norm in ["q_norm.weight", "k_norm.weight"] {
            let to = format!("{}.{norm}", names.attention);
            tower.in_each_block(names.list, &format!("attn_{norm}"), &to)?;
        }
    }
    let mut projector = [0, 1, 3].into_iter().zip(names.projector);
    projector.try_for_each(|(index, to)| tower.layer(&format!("mm.model.mlp.{index}"), to))
}

/// The file does not name it. Only the model's name tells InternVL2 from the later ones.
fn conversation(tower: &Tower<'_>, language: &Language<'_, '_>) -> Result<&'static str> {
    let is_version_2 = is_named_version_2(tower.file)? || is_named_version_2(language.file)?;
    Ok(match (language.architecture.as_str(), is_version_2) {
        ("phi3", _) => "phi3-chat",
        ("internlm2", true) => "internlm2-chat",
        (_, true) => "Hermes-2",
        (_, false) => "internvl2_5",
    })
}

/// No InternVL2 has a size that starts with a 5.
fn is_named_version_2(file: &Container) -> Result<bool> {
    let mut name = file.metadata.get_or("general.name", String::new())?.to_lowercase();
    name.retain(char::is_alphanumeric);
    Ok(name.split_once("internvl2").is_some_and(|(_, rest)| !rest.starts_with('5')))
}
