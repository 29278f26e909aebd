//! A decoder's rotary settings, under transformers' keys.

use serde_json::{Value, json};

use super::container::Container;
use crate::checkpoint::Config;
use crate::error::Result;

/// The tensors that hold settings and no weights.
pub(super) const FACTORS: [&str; 3] =
    ["rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight"];

/// `rope_parameters`, without the axes of a model that has pictures. `keys` are the architecture's.
pub(super) fn parameters(
    file: &Container,
    keys: &Config,
    head_width: usize,
    usual_theta: f64,
) -> Result<Value> {
    let [by_pair, short, long] = FACTORS.map(|name| factors(file, name, head_width));
    // Files from before the kinds of scaling had names have only `scale_linear`.
    let factor: Option<f64> = keys.get("rope.scaling.factor")?.or(keys.get("rope.scale_linear")?);
    let factor = factor.filter(|&factor| factor != 0.0 && factor != 1.0);
    let kind = keys.get_or("rope.scaling.type", "linear".to_owned())?;
    let magnitude: Option<f64> = keys.get("rope.scaling.attn_factor")?;
    if matches!(long, Ok(None)) {
        keys.refuse_unless("rope.scaling.attn_factor", 1.0)?;
    }
    let mut parameters = match (by_pair?, short?, long?, factor.filter(|_| kind != "none")) {
        (None, None, None, None) if kind != "longrope" => json!({ "rope_type": "default" }),
        (Some(factors), None, None, None) => json!({ "rope_type": "by_pair", "factors": factors }),
        (None, Some(short), Some(long), None) => json!({
            "rope_type": "longrope", "short_factor": short, "long_factor": long,
            "attention_factor": magnitude,
        }),
        (None, None, None, Some(factor)) if kind == "linear" => {
            json!({ "rope_type": "linear", "factor": factor })
        }
        (None, None, None, Some(factor)) if kind == "yarn" => yarn(keys, factor)?,
        _ => return Err(file.unsupported(format!("a form of the rotary scaling {kind:?}"))),
    };
    parameters["rope_theta"] = theta(file, keys, "rope.freq_base", usual_theta)?.into();
    parameters["original_max_position_embeddings"] =
        keys.size("rope.scaling.original_context_length")?.into();
    let turned = keys.size_or("rope.dimension_count", head_width)?;
    if turned != head_width {
        // The product is truncated, so the factor must not come out a little too small.
        parameters["partial_rotary_factor"] = ((turned as f64 + 0.5) / head_width as f64).into();
    }
    Ok(parameters)
}

pub(super) fn theta(file: &Container, keys: &Config, key: &str, usual: f64) -> Result<f64> {
    match keys.get_or(key, usual)? {
        theta if theta > 0.0 => Ok(theta),
        theta => Err(file.inconsistent(format!("its {key} is {theta}"))),
    }
}

/// What each pair's frequency is divided by, if the file has that tensor.
fn factors(file: &Container, name: &str, head_width: usize) -> Result<Option<Vec<f32>>> {
    let Some(tensor) = file.tensors.get(name) else { return Ok(None) };
    if tensor.len() > head_width {
        return Err(file.inconsistent(format!("{name} is longer than a head")));
    }
    let factors = tensor.values(0..tensor.len())?;
    match factors.iter().find(|factor| !factor.is_normal()) {
        Some(factor) => Err(file.inconsistent(format!("{name} holds {factor}"))),
        None => Ok(Some(factors)),
    }
}

fn yarn(keys: &Config, factor: f64) -> Result<Value> {
    keys.refuse_unless("rope.scaling.yarn_ext_factor", 1.0)?;
    keys.refuse_unless("rope.scaling.yarn_log_multiplier", 0.0)?;
    let number = |key: &str| keys.get::<f64>(&format!("rope.scaling.yarn_{key}"));
    // The converter puts two of a config's keys here. transformers heeds `attention_factor`, and
    // ignores `attn_factor`, which is there to lessen the usual magnitude.
    let magnitude = number("attn_factor")?.filter(|&magnitude| magnitude >= 1.0);
    Ok(json!({
        "rope_type": "yarn", "factor": factor, "attention_factor": magnitude,
        "beta_fast": number("beta_fast")?, "beta_slow": number("beta_slow")?,
        "truncate": keys.get::<bool>("rope.scaling.yarn_truncate")?,
    }))
}
