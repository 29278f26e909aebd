//! A decoder's rotary frequencies, from its config.
//!
//! They are computed in f32 and in transformers' order, so that the angles round as the model's did.

use std::f32::consts::TAU;

use serde_json::Value;

use crate::backend::{Rotary, RotaryPair};
use crate::checkpoint::Config;
use crate::error::{Result, bail};

pub(super) struct RotaryConfig {
    pub(super) rotary: Rotary,
    /// How many of a head's first channels turn. The pairs after those have no frequency.
    pub(super) turned: usize,
    /// The positions that the model takes, once scaled.
    pub(super) context: usize,
}

/// `theta^(-i / count)` for each `i` below `count`.
pub(crate) fn frequencies(theta: f32, count: usize) -> impl Iterator<Item = f32> + Clone {
    (0..count).map(move |index| 1.0 / theta.powf(index as f32 / count as f32))
}

pub(super) fn from_config(config: &Config, head_width: usize) -> Result<RotaryConfig> {
    let scaling = settings(config)?;
    let either = |key: &str, default: f64| scaling.get_or(key, config.get_or(key, default)?);
    let theta = either("rope_theta", 10_000.0)? as f32;
    let kind: Option<String> = scaling.get("rope_type")?.or(scaling.get("type")?);
    let part = (head_width as f64 * either("partial_rotary_factor", 1.0)?) as usize;
    // That kind pairs the channels of the whole head, and leaves the slowest pairs still.
    let turned = if kind.as_deref() == Some("proportional") { head_width } else { part };
    if !(2..=head_width).contains(&turned) || !turned.is_multiple_of(2) {
        bail!(InvalidModel, "partial_rotary_factor in {} turns {turned} channels", config.place());
    }
    let mut context = config.size_or("max_position_embeddings", 2048)?;
    let key = "original_max_position_embeddings";
    let trained = config.size(key)?.or(scaling.size(key)?).unwrap_or(context);

    let plain = frequencies(theta, turned / 2);
    let (mut magnitude, mut long) = (1.0, None);
    let short: Vec<f32> = match kind.as_deref() {
        // Dynamic scaling starts only past `max_position_embeddings`, where the context ends.
        None | Some("default" | "dynamic" | "mrope") => plain.collect(),
        Some("linear") => {
            let factor: f32 = scaling.require("factor")?;
            plain.map(|frequency| frequency / factor).collect()
        }
        Some("proportional") => {
            let factor: f32 = scaling.get_or("factor", 1.0)?;
            plain.take(part / 2).map(|frequency| frequency / factor).collect()
        }
        Some("llama3") => plain.map(llama3(&scaling, trained)?).collect(),
        // A GGUF file holds only the result of Llama 3's rule.
        Some("by_pair") => divided(plain, &scaling, "factors")?,
        Some("longrope" | "su" | "yarn") if scaling.get::<Vec<f32>>("long_factor")?.is_some() => {
            let factor = scaling.get_or("factor", context as f32 / trained as f32)?.max(1.0);
            let usual = (1.0 + factor.ln() / (trained as f32).ln()).sqrt();
            magnitude = scaling.get_or("attention_factor", usual)?;
            long = Some(divided(plain.clone(), &scaling, "long_factor")?);
            divided(plain, &scaling, "short_factor")?
        }
        Some("yarn") => {
            let factor = scaling.get_or("factor", context as f32 / trained as f32)?;
            if factor <= 0.0 {
                bail!(InvalidModel, "factor in {} must be above 0", scaling.place());
            }
            magnitude = scaling.get_or("attention_factor", yarn_magnitude(&scaling, factor)?)?;
            context = context.max((trained as f32 * factor) as usize);
            plain.enumerate().map(yarn(&scaling, theta, turned, trained, factor)?).collect()
        }
        Some(other) => bail!(
            UnsupportedModel,
            "the rotary scaling {other:?} in {} is not supported; linear, dynamic, llama3, yarn, \
             proportional and longrope (with its factors) are",
            scaling.place()
        ),
    };

    let pair = |index: usize| match short.get(index) {
        Some(&frequency) => {
            let long_frequency = long.as_ref().map_or(frequency, |long| long[index]);
            RotaryPair { axis: 0, frequency, long_frequency, magnitude }
        }
        None => RotaryPair { axis: 0, frequency: 0.0, long_frequency: 0.0, magnitude: 1.0 },
    };
    let mut pairs = Vec::from_iter((0..head_width / 2).map(pair));
    if let Some(sections) = scaling.get::<Vec<usize>>("mrope_section")? {
        set_axes(&mut pairs[..turned / 2], &sections)
            .map_err(|error| error.within(scaling.place()))?;
    }
    let rotary = Rotary { name: "rotary", pairs, long_after: long.map(|_| trained) };
    Ok(RotaryConfig { rotary, turned, context })
}

/// Newer files keep everything under `rope_parameters`. A `rope_scaling` beside it takes its place.
fn settings(config: &Config) -> Result<Config> {
    let (newer, older) = (config.section("rope_parameters")?, config.section("rope_scaling")?);
    for kind in ["full_attention", "sliding_attention"] {
        newer.refuse_unless(kind, Value::Null)?;
    }
    if older.is_empty() {
        return Ok(newer);
    }
    for key in ["rope_theta", "partial_rotary_factor"] {
        let kept: Option<f64> = older.get(key)?.or(config.get(key)?);
        if let Some(lost) = newer.get(key)?.filter(|&value| kept != Some(value)) {
            bail!(
                UnsupportedModel,
                "rope_scaling in {} overrides rope_parameters, and drops its {key} of {lost}; put \
                 all the settings in rope_parameters",
                config.place()
            );
        }
    }
    Ok(older)
}

/// Has the first `sections[0]` pairs read axis 0, the next ones axis 1, and so on.
pub(super) fn set_axes(pairs: &mut [RotaryPair], sections: &[usize]) -> Result<()> {
    if sections.iter().try_fold(0, |sum, &section| section.checked_add(sum)) != Some(pairs.len()) {
        bail!(InvalidModel, "mrope_section must add up to {}, and is {sections:?}", pairs.len());
    }
    let axes = sections.iter().enumerate().flat_map(|(axis, &size)| vec![axis; size]);
    pairs.iter_mut().zip(axes).for_each(|(pair, axis)| pair.axis = axis);
    Ok(())
}

/// Deals the pairs out to the axes in turn, for as long as each axis has its share to take.
pub(super) fn interleave_axes(pairs: &mut [RotaryPair]) {
    let shares = [0, 1, 2].map(|axis| pairs.iter().filter(|pair| pair.axis == axis).count());
    for (index, pair) in pairs.iter_mut().enumerate() {
        pair.axis = if index / 3 < shares[index % 3] { index % 3 } else { 0 };
    }
}

fn divided(plain: impl Iterator<Item = f32>, scaling: &Config, key: &str) -> Result<Vec<f32>> {
    let (plain, factors) = (Vec::from_iter(plain), scaling.require::<Vec<f32>>(key)?);
    if factors.len() != plain.len() {
        bail!(InvalidModel, "{key} in {} must have {} entries", scaling.place(), plain.len());
    }
    Ok(plain.iter().zip(factors).map(|(frequency, factor)| frequency / factor).collect())
}

/// Slows the low frequencies by `factor`, keeps the high ones, and blends between.
fn llama3(scaling: &Config, trained: usize) -> Result<impl Fn(f32) -> f32> {
    let factor: f32 = scaling.require("factor")?;
    let low: f32 = scaling.require("low_freq_factor")?;
    let high: f32 = scaling.require("high_freq_factor")?;
    Ok(move |frequency: f32| {
        let turns = trained as f32 / (TAU / frequency);
        let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        (1.0 - kept) * frequency / factor + kept * frequency
    })
}

/// The same idea, with the blend linear in the pair's index.
fn yarn(
    scaling: &Config,
    theta: f32,
    turned: usize,
    trained: usize,
    factor: f32,
) -> Result<impl Fn((usize, f32)) -> f32> {
    let index_of =
        |turns: f32| turned as f32 * (trained as f32 / (turns * TAU)).ln() / (2.0 * theta.ln());
    let mut first = index_of(unless_zero(scaling, "beta_fast")?.unwrap_or(32.0));
    let mut last = index_of(unless_zero(scaling, "beta_slow")?.unwrap_or(1.0));
    if scaling.get_or("truncate", true)? {
        (first, last) = (first.floor(), last.ceil());
    }
    let (first, last) = (first.max(0.0), last.min(turned as f32 - 1.0));
    Ok(move |(index, frequency): (usize, f32)| {
        let slowed = ((index as f32 - first) / (last - first).max(0.001)).clamp(0.0, 1.0);
        slowed * frequency / factor + (1.0 - slowed) * frequency
    })
}

/// The two weights count only together.
fn yarn_magnitude(scaling: &Config, factor: f32) -> Result<f32> {
    let growth = |weight: f32| 0.1 * weight * factor.max(1.0).ln() + 1.0;
    Ok(match (unless_zero(scaling, "mscale")?, unless_zero(scaling, "mscale_all_dim")?) {
        (Some(own), Some(all)) => growth(own) / growth(all),
        _ => growth(1.0),
    })
}

/// transformers takes a zero for unset.
fn unless_zero(scaling: &Config, key: &str) -> Result<Option<f32>> {
    Ok(scaling.get(key)?.filter(|&value| value != 0.0))
}
