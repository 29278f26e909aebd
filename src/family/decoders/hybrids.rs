//! Decoders in which most layers keep a recurrent state in place of a KV cache.

use serde_json::json;

use super::{FULL, LLAMA, layers_of_kind};
use crate::checkpoint::Config;
use crate::error::{Result, bail};
use crate::network::{
    ConvolutionConfig, DecoderConfig, DecoderNames, DecoderPlace, DeltaNetConfig, GateAndUp,
    HeadNorms, Mixer, Norm,
};

const LFM2: DecoderNames = DecoderNames {
    norms: ["operator_norm", "ffn_norm"],
    head_norms: ["q_layernorm", "k_layernorm"],
    output: "out_proj",
    gate_and_up: GateAndUp::Separate(["feed_forward.w1", "feed_forward.w3"]),
    down: "feed_forward.w2",
    last_norm: "embedding_norm",
    ..LLAMA
};

pub(super) fn lfm2(config: &Config, place: DecoderPlace) -> Result<DecoderConfig> {
    let config = config.with_defaults(json!({
        "block_ffn_dim_multiplier": 1.0, "conv_L_cache": 3, "hidden_size": 2560,
        "max_position_embeddings": 128_000, "num_key_value_heads": 8, "rope_theta": 1e6,
        "vocab_size": 65_536,
    }));
    let usual_keys = config.with(json!({
        "attention_bias": false,
        "hidden_act": "silu",
        "intermediate_size": lfm2_mlp_width(&config)?,
        "rms_norm_eps": config.get_or("norm_eps", 1e-5)?,
        "tie_word_embeddings":
            config.get_or("tie_embedding", config.get_or("tie_word_embeddings", true)?)?,
    }));
    let mut decoder = DecoderConfig::new(&usual_keys, place, &LFM2)?;
    let attending: Option<Vec<usize>> = config.get("full_attn_idxs")?;
    let convolves = |layer| attending.as_ref().is_some_and(|listed| !listed.contains(&layer));
    let has_biases = config.get_or("conv_bias", false)?;
    let mixer = Mixer::Convolution(ConvolutionConfig::new(&config, "conv_L_cache", has_biases)?);
    interleave(&mut decoder, &config, &mixer, layers_of_kind("conv", &config, convolves)?)?;
    Ok(decoder)
}

fn lfm2_mlp_width(config: &Config) -> Result<usize> {
    let width = config.size_or("block_ff_dim", config.size_or("intermediate_size", 12_288)?)?;
    if !config.get_or("block_auto_adjust_ff_dim", true)? {
        return Ok(width);
    }
    let width = 2 * width / 3;
    let Some(factor) = config.get::<f64>("block_ffn_dim_multiplier")? else { return Ok(width) };
    let width = config.checked_size("intermediate_size", (factor * width as f64) as usize)?;
    Ok(width.next_multiple_of(config.size_or("block_multiple_of", 256)?))
}

pub(super) fn qwen3_5(config: &Config, place: DecoderPlace) -> Result<DecoderConfig> {
    let config = config.with_defaults(json!({
        "head_dim": 256, "intermediate_size": 12_288, "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32,
        "linear_value_head_dim": 128, "max_position_embeddings": 32_768, "num_attention_heads": 16,
        "num_key_value_heads": 4, "partial_rotary_factor": 0.25, "vocab_size": 248_320,
    }));
    let mut decoder = DecoderConfig::new(&config, place, &LLAMA)?;
    decoder.norm = Norm::RmsFromZero(decoder.norm.epsilon());
    decoder.attentions_mut().for_each(|(_, attention)| attention.is_gated = true);
    let period = config.size_or("full_attention_interval", 4)?;
    let recurs = layers_of_kind("linear_attention", &config, |layer| (layer + 1) % period != 0)?;
    interleave(&mut decoder, &config, &Mixer::DeltaNet(DeltaNetConfig::new(&config)?), recurs)?;
    Ok(decoder)
}

/// Gives some layers `mixer`. The others attend, with norms on their heads.
fn interleave(
    decoder: &mut DecoderConfig,
    config: &Config,
    mixer: &Mixer,
    has_it: impl Fn(usize) -> bool,
) -> Result<()> {
    for (index, layer) in decoder.layers.iter_mut().enumerate() {
        match &mut layer.mixer {
            Mixer::Attention(own) if !has_it(index) => own.head_norms = Some(HeadNorms::default()),
            own => own.clone_from(mixer),
        }
    }
    if decoder.attentions_mut().next().is_none() {
        bail!(UnsupportedModel, "layer_types in {} must have a {FULL} layer", config.place());
    }
    Ok(())
}
