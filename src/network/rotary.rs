//! A decoder's rotary frequencies, from its config.

use std::f32::consts::TAU;

use crate::backend::Rotary;
use crate::checkpoint::Config;
use crate::error::{Result, bail};

/// Computed in f32 and in transformers' order, so that the angles round as the model's did.
pub(super) fn from_config(config: &Config, head_width: usize) -> Result<Rotary> {
    // Newer files keep everything under `rope_parameters`.
    let mut scaling = config.section("rope_parameters")?;
    if scaling.is_empty() {
        scaling = config.section("rope_scaling")?;
    }
    let theta: f32 = scaling.get_or("rope_theta", config.get_or("rope_theta", 10_000.0)?)?;
    let plain =
        (0..head_width / 2).map(|pair| 1.0 / theta.powf((2 * pair) as f32 / head_width as f32));

    let kind: Option<String> = scaling.get("rope_type")?.or(scaling.get("type")?);
    let frequencies: Vec<f32> = match kind.as_deref() {
        // Dynamic scaling starts only past `max_position_embeddings`, where the context ends.
        None | Some("default" | "dynamic") => plain.collect(),
        Some("linear") => {
            let factor: f32 = scaling.require("factor")?;
            plain.map(|frequency| frequency / factor).collect()
        }
        Some("llama3") => plain.map(llama3(&scaling)?).collect(),
        Some(other) => bail!(
            UnsupportedModel,
            "the rotary scaling {other:?} in {} is not supported; linear, dynamic and llama3 are",
            scaling.place()
        ),
    };
    Ok(Rotary { name: "rotary", pairs: frequencies.into_iter().map(|f| (0, f)).collect() })
}

/// Slows the low frequencies by `factor`, keeps the high ones, and blends between.
fn llama3(scaling: &Config) -> Result<impl Fn(f32) -> f32> {
    let factor: f32 = scaling.require("factor")?;
    let low: f32 = scaling.require("low_freq_factor")?;
    let high: f32 = scaling.require("high_freq_factor")?;
    let trained: f32 = scaling.require("original_max_position_embeddings")?;
    Ok(move |frequency: f32| {
        let turns = trained / (TAU / frequency);
        let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        (1.0 - kept) * frequency / factor + kept * frequency
    })
}
