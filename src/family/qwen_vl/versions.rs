//! What each version's config says, and what it calls its tensors.

use serde_json::json;

use super::clips::{Clock, Sampling};
use super::tower::{Tower, WindowGrid};
use super::{Area, QwenVl};
use crate::checkpoint::{Checkpoint, Config};
use crate::error::{Result, bail};
use crate::family::{InputsEmbedder, decoders};
use crate::image::{Filter, Normalization};
use crate::network::{BlockNames, DecoderConfig, DecoderPlace, MlpNames, Norm, Qkv, Windows};

/// Some trainers save a Qwen3.5 with its prefix three times over.
const PLACE: DecoderPlace = DecoderPlace {
    body: &["model.language_model.language_model.language_model", "model.language_model", "model"],
    head: &["lm_head"],
};

const BLOCK_2: BlockNames = BlockNames {
    norms: ["norm1", "norm2"],
    attention: "attn",
    qkv: Qkv::Fused("qkv"),
    output: "proj",
    mlp: MlpNames::USUAL,
    scales: None,
};
const BLOCK_2_5: BlockNames = BlockNames {
    mlp: MlpNames::Gated(["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]),
    ..BLOCK_2
};
const BLOCK_3: BlockNames =
    BlockNames { mlp: MlpNames::Plain(["mlp.linear_fc1", "mlp.linear_fc2"]), ..BLOCK_2 };

type Opened = Result<Box<dyn InputsEmbedder>>;

pub(in crate::family) fn version_2(checkpoint: &Checkpoint, config: &Config) -> Opened {
    let vision = config.section("vision_config")?;
    let width = vision.size_or("embed_dim", 1280)?;
    let vision = vision.with_defaults(json!({ "hidden_act": "quick_gelu" })).with(json!({
        "hidden_size": width,
        "intermediate_size": (width as f64 * vision.get_or("mlp_ratio", 4.0)?) as usize,
    }));
    assemble(checkpoint, qwen2(config)?, Tower::new(&vision, &BLOCK_2)?)
}

pub(in crate::family) fn version_2_5(checkpoint: &Checkpoint, config: &Config) -> Opened {
    let vision = config.section("vision_config")?.with_defaults(json!({
        "hidden_act": "silu", "hidden_size": 3584, "intermediate_size": 3420,
    }));
    let mut tower = Tower::new(&vision, &BLOCK_2_5)?;
    tower.blocks.norm = Norm::Rms(1e-6);
    let cells = vision.size_or("window_size", 112)? / tower.cell();
    if cells == 0 {
        bail!(InvalidModel, "window_size in {} is less than one token", vision.place());
    }
    let except = vision.get_or("fullatt_block_indexes", vec![7, 15, 23, 31])?;
    let windows = Windows { size: (cells * tower.merge).pow(2), except };
    tower.windows = Some(WindowGrid { cells, windows });
    tower.positions_in_a_second = Some(vision.get_or("tokens_per_second", 4.0_f32)?.min(1e3));
    assemble(checkpoint, qwen2(config)?, tower)
}

pub(in crate::family) fn version_3(checkpoint: &Checkpoint, config: &Config) -> Opened {
    let (vision, mut tower) = (config.section("vision_config")?, tower_3(config)?);
    tower.taps = vision.get_or("deepstack_visual_indexes", vec![8, 16, 24])?;

    let mut decoder = decoders::nested(config, "text_config", "qwen3_vl_text", PLACE)?;
    give_three_axes(&mut decoder, &[24, 20, 20], config)?;
    decoder.interleave_position_axes();
    decoder.layers_with_additions = tower.taps.len();
    if !tower.taps.iter().chain([&tower.blocks.layers]).is_sorted_by(|one, next| one < next)
        || tower.taps.len() >= decoder.layers.len()
    {
        bail!(
            InvalidModel,
            "deepstack_visual_indexes in {} must list blocks of the tower in order, and fewer than \
             the decoder has layers",
            vision.place()
        );
    }
    assemble(checkpoint, decoder, tower)
}

pub(in crate::family) fn version_3_5(checkpoint: &Checkpoint, config: &Config) -> Opened {
    let mut decoder = decoders::nested(config, "text_config", "qwen3_5_text", PLACE)?;
    give_three_axes(&mut decoder, &[11, 11, 10], config)?;
    decoder.interleave_position_axes();
    Ok(Box::new(QwenVl {
        // The small models have no generation_config.json to name the second.
        turn_ends: &["<|im_end|>", "<|endoftext|>"],
        has_exports: false,
        ..with_processor(checkpoint, decoder, tower_3(config)?)?
    }))
}

/// Without DeepStack's taps.
fn tower_3(config: &Config) -> Result<Tower> {
    let vision = config.section("vision_config")?.with_defaults(json!({
        "depth": 27, "hidden_act": "gelu_pytorch_tanh", "hidden_size": 1152,
        "intermediate_size": 4304, "patch_size": 16,
    }));
    let mut tower = Tower::new(&vision, &BLOCK_3)?;
    tower.merger_parts = ["norm", "linear_fc1", "linear_fc2"];
    tower.table_side = Some(vision.size_or("num_position_embeddings", 2304)?.isqrt());
    Ok(tower)
}

fn qwen2(config: &Config) -> Result<DecoderConfig> {
    // Released configs are flat, and those that transformers saved again are nested.
    let text = Some(config.section("text_config")?).filter(|nested| !nested.is_empty());
    let text = text.as_ref().unwrap_or(config).with_defaults(json!({
        "hidden_size": 8192, "intermediate_size": 29_568, "num_attention_heads": 64,
        "num_hidden_layers": 80, "num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6,
        "vocab_size": 152_064, "max_window_layers": 80,
    }));
    let mut decoder = decoders::of_kind("qwen2", &text, PLACE)?;
    decoder.tied |= config.get_or("tie_word_embeddings", false)?;
    give_three_axes(&mut decoder, &[16, 24, 24], &text)?;
    Ok(decoder)
}

fn give_three_axes(decoder: &mut DecoderConfig, usual: &[usize], config: &Config) -> Result<()> {
    if decoder.position_axes() == 1 {
        decoder.set_position_axes(usual).map_err(|error| error.within(config.place()))?;
    }
    Ok(())
}

fn assemble(checkpoint: &Checkpoint, decoder: DecoderConfig, tower: Tower) -> Opened {
    Ok(Box::new(with_processor(checkpoint, decoder, tower)?))
}

fn with_processor(checkpoint: &Checkpoint, decoder: DecoderConfig, tower: Tower) -> Result<QwenVl> {
    let processor = checkpoint.image_processor_config()?;
    // Qwen3-VL brought in both the table of positions and the times in words.
    let clock = match (tower.table_side, tower.positions_in_a_second) {
        (Some(_), _) => Clock::Words,
        (None, Some(positions)) => Clock::Seconds(positions),
        (None, None) => Clock::Shots,
    };
    Ok(QwenVl {
        decoder,
        tower,
        area: Area::read(&processor, Area { least: 3136.0, most: 1_003_520.0 })?,
        clock,
        sampling: Sampling::read(checkpoint, clock),
        filter: Filter::from_pillow_code(processor.get_or("resample", 3)?)?,
        normalization: Normalization::from_config(&processor, Normalization::CLIP)?,
        turn_ends: &["<|im_end|>"],
        has_exports: true,
    })
}
