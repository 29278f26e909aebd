//! The three ways in which these models' configs and tensors are spelt.

use serde::Deserialize;
use serde_json::json;

use super::InternVl;
use super::chat_format::ChatFormat;
use super::tower::{Names, Tower};
use crate::checkpoint::{Checkpoint, Config};
use crate::error::{Result, bail};
use crate::family::{InputsEmbedder, decoders};
use crate::graph::Activation;
use crate::image::{Filter, Normalization};
use crate::limits::SLICES;
use crate::network::{BlockNames, MlpNames, Qkv, activation};

const ORIGINAL: Names = Names {
    tower: &["vision_model"],
    class_token: "class_embedding",
    patches: "patch_embedding",
    positions: "position_embedding",
    list: "encoder.layers",
    block: BlockNames {
        norms: ["norm1", "norm2"],
        attention: "attn",
        qkv: Qkv::Fused("qkv"),
        output: "proj",
        mlp: MlpNames::USUAL,
        scales: Some(["ls1", "ls2"]),
    },
    projector: &["mlp1"],
    projector_parts: ["0", "1", "3"],
};

const NATIVE: Names = Names {
    tower: &["vision_tower", "model.vision_tower"],
    class_token: "cls_token",
    patches: "patch_embeddings.projection",
    positions: "position_embeddings",
    list: "encoder.layer",
    block: BlockNames {
        norms: ["layernorm_before", "layernorm_after"],
        attention: "attention",
        qkv: Qkv::Separate,
        output: "projection_layer",
        mlp: MlpNames::USUAL,
        scales: Some(["lambda_1", "lambda_2"]),
    },
    projector: &["multi_modal_projector", "model.multi_modal_projector"],
    projector_parts: ["layer_norm", "linear_1", "linear_2"],
};

/// `internvl_chat`, as its makers publish it.
pub(in crate::family) fn chat(_: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    if config.get_or("flash_mode", false)? {
        bail!(
            UnsupportedModel,
            "flash_mode in {} asks for a router between two resolutions, which is not supported; \
             use the model without Flash in its name",
            config.place()
        );
    }
    // A decoder that we lack says more than the template that comes with it.
    let mut model = original(config)?;
    model.chat_format = Some(ChatFormat::named(&config.require::<String>("template")?)?);
    Ok(Box::new(model))
}

pub(in crate::family) fn nvlm(_: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    let mut model = InternVl { chat_format: Some(ChatFormat::NVLM), ..original(config)? };
    if !model.adds_thumbnail {
        bail!(
            UnsupportedModel,
            "use_thumbnail in {} must be true: the last tag is the thumbnail's",
            config.place()
        );
    }
    model.tags_tiles = true;
    model.tower.projector_bias = false;
    model.tower.projector_width =
        Some(config.section("llm_config")?.require_size("intermediate_size")?);
    Ok(Box::new(model))
}

/// Its preprocessor_config.json is left over from CLIP, and its own code does not read it.
fn original(config: &Config) -> Result<InternVl> {
    let vision = config.section("vision_config")?.with_defaults(json!({
        "hidden_size": 3200, "intermediate_size": 12_800, "norm_type": "rms_norm",
        "num_attention_heads": 25, "num_hidden_layers": 48, "qk_normalization": true,
    }));
    let tile = config.size_or("force_image_size", vision.size_or("image_size", 224)?)?;
    let sizes = [tile, vision.size_or("patch_size", 14)?];
    let mut tower =
        Tower::new(config, &vision, &ORIGINAL, sizes, config.get_or("select_layer", -1)?)?;
    tower.blocks_by_column = config.get_or("ps_version", "v1".to_owned())? == "v1";
    let tiles = match config.get_or("dynamic_image_size", false)? {
        true => tile_range(config, ["min_dynamic_patch", "max_dynamic_patch"], 6)?,
        false => (1, 1),
    };
    Ok(InternVl {
        decoder: decoders::nested(config, "llm_config", "qwen2", decoders::LANGUAGE_MODEL)?,
        tower,
        chat_format: None,
        tags_tiles: false,
        tiles,
        adds_thumbnail: config.get_or("use_thumbnail", false)?,
        filter: Filter::Bicubic,
        normalization: Normalization::IMAGENET,
    })
}

/// `internvl`, as transformers saves it.
pub(in crate::family) fn native(
    checkpoint: &Checkpoint,
    config: &Config,
) -> Result<Box<dyn InputsEmbedder>> {
    let vision = config.section("vision_config")?.with_defaults(json!({
        "hidden_size": 1024, "intermediate_size": 4096, "norm_type": "layer_norm",
        "num_attention_heads": 16, "num_hidden_layers": 24,
    }));
    config.refuse_unless("vision_feature_select_strategy", "default")?;
    vision.refuse_unless("use_absolute_position_embeddings", true)?;
    let sizes = [side(&vision, "image_size", 448)?, side(&vision, "patch_size", 14)?];
    let feature_layer = config.get_or("vision_feature_layer", -1)?;
    let mut tower = Tower::new(config, &vision, &NATIVE, sizes, feature_layer)?;
    tower.has_last_norm = feature_layer == -1 && !vision.get_or("use_mean_pooling", true)?;
    tower.projector_activation = activation(config, "projector_hidden_act", Activation::Gelu)?;

    let mut decoder = decoders::nested(config, "text_config", "qwen2", decoders::LANGUAGE_MODEL)?;
    decoder.tied |= config.get_or("tie_word_embeddings", true)?;
    let processor = checkpoint.image_processor_config()?;
    Ok(Box::new(InternVl {
        decoder,
        tower,
        chat_format: None,
        tags_tiles: false,
        // Its processor tiles whatever `crop_to_patches` says.
        tiles: tile_range(&processor, ["min_patches", "max_patches"], 12)?,
        adds_thumbnail: true,
        filter: Filter::from_pillow_code(processor.get_or("resample", 3)?)?,
        normalization: Normalization::from_config(&processor, Normalization::CLIP)?,
    }))
}

fn tile_range(
    config: &Config,
    [fewest, most]: [&str; 2],
    default: usize,
) -> Result<(usize, usize)> {
    let range = (config.size_or(fewest, 1)?, config.size_or(most, default)?);
    if range.1 > SLICES {
        bail!(LimitExceeded, "{most} in {} is over the limit of {SLICES}", config.place());
    }
    Ok(range)
}

/// A square's side, given as one number or as two.
fn side(config: &Config, key: &str, default: usize) -> Result<usize> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number or a pair of numbers")]
    enum Size {
        Side(usize),
        Sides([usize; 2]),
    }
    match config.get_or(key, Size::Side(default))? {
        Size::Sides([height, width]) if height != width => {
            bail!(UnsupportedModel, "{key} in {} is not square", config.place())
        }
        Size::Side(side) | Size::Sides([side, _]) => config.checked_size(key, side),
    }
}
