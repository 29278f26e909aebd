//! `qwen2vl_merger`, `qwen2.5vl_merger` and `qwen3vl_merger`.

use serde_json::{Value, json};

use super::super::Folder;
use super::language::{Language, Place};
use super::templates;
use super::tower::{BlockNames, TANH_GELU, Tower};
use crate::checkpoint::VIDEO_PROCESSOR;
use crate::error::Result;

const IMAGE: &str = "<|image_pad|>";
const BLOCKS: &str = "visual.blocks";
const GATE: &str = "v.blk.0.ffn_gate.weight";

const BLOCK_2: BlockNames = BlockNames {
    norms: ["norm1", "norm2"],
    qkv: &["attn.qkv"],
    output: "attn.proj",
    up: "mlp.fc1",
    down: "mlp.fc2",
};
const BLOCK_2_5: BlockNames = BlockNames { up: "mlp.up_proj", down: "mlp.down_proj", ..BLOCK_2 };
const BLOCK_3: BlockNames = BlockNames { up: "mlp.linear_fc1", down: "mlp.linear_fc2", ..BLOCK_2 };

/// What the versions differ in, beside their towers' settings.
struct Version {
    model_type: &'static str,
    block: BlockNames,
    /// A merger's norm and its two layers.
    merger: [&'static str; 3],
    /// The fewest and the most in a picture, as published. Few files have them.
    pixels: [usize; 2],
    template: fn() -> String,
}

const VERSION_2: Version = Version {
    model_type: "qwen2_vl",
    block: BLOCK_2,
    merger: ["ln_q", "mlp.0", "mlp.2"],
    pixels: [3136, 12_845_056],
    template: templates::qwen2,
};
const VERSION_2_5: Version = Version { model_type: "qwen2_5_vl", block: BLOCK_2_5, ..VERSION_2 };
const VERSION_3: Version = Version {
    model_type: "qwen3_vl",
    block: BLOCK_3,
    merger: ["norm", "linear_fc1", "linear_fc2"],
    pixels: [65_536, 16_777_216],
    template: || templates::CHAT_ML.into(),
};
const VERSION_3_5: Version = Version { model_type: "qwen3_5", ..VERSION_3 };

pub(super) fn version_2(mut tower: Tower<'_>, language: Language<'_, '_>) -> Result<Folder> {
    // The first files of 2.5 are older than its projector type.
    if tower.has(GATE) {
        return version_2_5(tower, language);
    }
    ignore_filler(&mut tower);
    let mut vision = vision_config(&tower, "gelu")?;
    vision["embed_dim"] = tower.width.into();
    // The product is truncated, so the ratio must not come out a little too small.
    let mlp_width = vision["intermediate_size"].as_f64().unwrap_or_default();
    vision["mlp_ratio"] = ((mlp_width + 0.5) / tower.width as f64).into();
    join(&VERSION_2, vision, tower, language)
}

pub(super) fn version_2_5(mut tower: Tower<'_>, language: Language<'_, '_>) -> Result<Folder> {
    ignore_filler(&mut tower);
    for suffix in ["weight", "bias"] {
        let (from, to) = (format!("ffn_gate.{suffix}"), format!("mlp.gate_proj.{suffix}"));
        tower.in_each_block(BLOCKS, &from, &to)?;
    }
    let mut vision = vision_config(&tower, "gelu")?;
    vision["window_size"] = tower.keys.size("window_size")?.into();
    // No key holds it, and this is what the published checkpoints have.
    vision["tokens_per_second"] = 2.into();
    vision["fullatt_block_indexes"] = match tower.file.numbers("clip.vision.fullatt_block_indexes")
    {
        Some(blocks) => blocks.iter().map(|&block| block as usize).collect(),
        None => {
            let period = tower.keys.require_size("n_wa_pattern")?;
            (period - 1..tower.layers).step_by(period).collect()
        }
    };
    join(&VERSION_2_5, vision, tower, language)
}

/// Also Qwen3.5's, which has no DeepStack.
pub(super) fn version_3(mut tower: Tower<'_>, mut language: Language<'_, '_>) -> Result<Folder> {
    // The file numbers a tap by its block, and transformers by its place in the list.
    let is_tapped = |block: &usize| tower.has(&format!("v.deepstack.{block}.fc1.weight"));
    let taps = Vec::from_iter((0..tower.layers).filter(is_tapped));
    for (index, block) in taps.iter().enumerate() {
        for (from, to) in ["norm", "fc1", "fc2"].into_iter().zip(VERSION_3.merger) {
            let to = format!("visual.deepstack_merger_list.{index}.{to}");
            tower.layer(&format!("v.deepstack.{block}.{from}"), &to)?;
        }
    }
    let (version, taken) = match language.architecture.as_str() {
        "qwen35" => (&VERSION_3_5, Some(0)),
        _ => {
            language.decoder.config["model_type"] = "qwen3_vl_text".into();
            (&VERSION_3, language.file.metadata.get("qwen3vl.n_deepstack_layers")?)
        }
    };
    let given = taps.len();
    if let Some(taken) = taken.filter(|&taken: &usize| taken != given) {
        return Err(language.mismatch(format!("it has {given} DeepStack layers, not {taken}")));
    }
    tower.rename("v.position_embd.weight", "visual.pos_embed.weight")?;

    let mut vision = vision_config(&tower, TANH_GELU)?;
    vision["deepstack_visual_indexes"] = taps.into();
    vision["num_position_embeddings"] = tower.matrix("v.position_embd.weight")?[0].into();
    let mut folder = join(version, vision, tower, language)?;
    // The pixels of a whole clip, as published.
    let size = json!({ "shortest_edge": 4096, "longest_edge": 25_165_824 });
    folder.configs.insert(VIDEO_PROCESSOR, json!({ "size": size }));
    Ok(folder)
}

/// The first converter wrote a table of zeros for a tower that has none.
fn ignore_filler(tower: &mut Tower<'_>) {
    const TABLE: &str = "v.position_embd.weight";
    if tower.matrix(TABLE).is_ok_and(|shape| shape == [10, 10]) {
        tower.ignore(TABLE);
    }
}

fn vision_config(tower: &Tower<'_>, gelu: &str) -> Result<Value> {
    let mut vision = tower.config(gelu)?;
    vision["depth"] = tower.layers.into();
    vision["num_heads"] = vision["num_attention_heads"].take();
    vision["spatial_merge_size"] = tower.keys.size("spatial_merge_size")?.into();
    // The converter writes the decoder's, but these towers all have the family's.
    vision["layer_norm_eps"] = Value::Null;
    Ok(vision)
}

fn join(
    version: &Version,
    vision: Value,
    mut tower: Tower<'_>,
    mut language: Language<'_, '_>,
) -> Result<Folder> {
    language.check_width(tower.matrix("mm.2.weight")?[0])?;
    let [start, end] = ["<|vision_start|>", "<|vision_end|>"];
    language.take_tokens(&[start, end], IMAGE)?;
    language.take_pictures(IMAGE, &[start, IMAGE, end].concat(), &(version.template)());
    add_axes(&mut language)?;

    move_patch_kernel(&mut tower)?;
    tower.blocks(BLOCKS, &version.block)?;
    for (from, to) in ["v.post_ln", "mm.0", "mm.2"].into_iter().zip(version.merger) {
        tower.layer(from, &format!("visual.merger.{to}"))?;
    }
    let config = json!({
        "model_type": version.model_type,
        "text_config": language.decoder.config,
        "vision_config": vision,
    });
    let mut preprocessor = tower.colours()?;
    for (key, usual) in ["min_pixels", "max_pixels"].into_iter().zip(version.pixels) {
        preprocessor[key] = tower.keys.get_or(&format!("image_{key}"), usual)?.into();
    }
    language.into_folder(Place { body: "model", head: "lm_head" }, tower, [config, preprocessor])
}

/// Shares the decoder's rotary pairs out among time, row and column.
fn add_axes(language: &mut Language<'_, '_>) -> Result<()> {
    let key = format!("{}.rope.dimension_sections", language.architecture);
    let sections = match language.file.numbers(&key) {
        Some(&[time, row, column] | &[time, row, column, 0.0]) => [time, row, column],
        Some(_) => return Err(language.file.unsupported("positions that have not three axes")),
        None => return Err(language.file.inconsistent(format!("it has no {key}"))),
    };
    language.decoder.config["rope_parameters"]["mrope_section"] =
        sections.into_iter().map(|pairs| pairs as usize).collect();
    Ok(())
}

/// The file has a kernel for each of two frames, where transformers has them inside each channel.
fn move_patch_kernel(tower: &mut Tower<'_>) -> Result<()> {
    let (width, patch) = (tower.width, tower.keys.require_size("patch_size")?);
    let frames = ["v.patch_embd.weight", "v.patch_embd.weight.1"];
    tower.take_as(frames[0], &[width, 3, patch, patch])?;
    let planes = tower.stack(&frames.map(String::from))?.reshaped(&[2 * 3 * width, patch * patch]);
    let kernel = planes.reordered(move |plane| plane % 2 * 3 * width + plane / 2);
    tower.put("visual.patch_embed.proj.weight", kernel.reshaped(&[width, 3, 2, patch, patch]));
    if tower.has("v.patch_embd.bias") {
        tower.rename("v.patch_embd.bias", "visual.patch_embed.proj.bias")?;
    }
    Ok(())
}
