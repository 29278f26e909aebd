//! Gemma's decoders: norms on every update, and sliding layers with rotary settings of their own.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{FULL, LLAMA, SLIDING, layers_of_kind, window};
use crate::checkpoint::Config;
use crate::error::{Result, bail};
use crate::network::{
    AttentionConfig, DecoderConfig, DecoderNames, DecoderPlace, HeadNorms, Keys, LayerEmbeddings,
    Norm,
};

const GEMMA3: DecoderNames = DecoderNames {
    norms: ["input_layernorm", "pre_feedforward_layernorm"],
    norms_after: Some(["post_attention_layernorm", "post_feedforward_layernorm"]),
    ..LLAMA
};

const GEMMA4: DecoderNames = DecoderNames { layer_scale: Some("layer_scalar"), ..GEMMA3 };

pub(super) fn version_3(config: &Config, place: DecoderPlace) -> Result<DecoderConfig> {
    for key in ["attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention"]
    {
        config.refuse_unless(key, false)?;
    }
    let config = config.with_defaults(json!({
        "head_dim": 256, "hidden_size": 2304, "intermediate_size": 9216,
        "max_position_embeddings": 131_072, "num_attention_heads": 8, "num_hidden_layers": 26,
        "num_key_value_heads": 4, "rope_theta": 1e6, "sliding_window": 4096,
        "tie_word_embeddings": true, "vocab_size": 262_208,
    }));
    // Newer files have the rotary settings by the kind of layer.
    let rope = config.section("rope_parameters")?;
    // Beside both sections, flat keys are leftovers that transformers ignores.
    let has_both = !rope.section(FULL)?.is_empty() && !rope.section(SLIDING)?.is_empty();
    if !has_both && let Some((key, _)) = rope.entries().find(|(_, value)| !value.is_object()) {
        bail!(UnsupportedModel, "{key} in {} must be under {FULL} or {SLIDING}", rope.place());
    }
    let mut scaled: Map<_, _> = rope.get_or(FULL, Map::new())?;
    scaled.extend(config.get_or("rope_scaling", Map::new())?);
    let full = config.with(json!({ "rope_parameters": scaled, "rope_scaling": null }));
    let sliding = config.with(json!({
        "rope_parameters": rope.get::<Value>(SLIDING)?,
        "rope_scaling": null,
        "rope_theta": config.get_or("rope_local_base_freq", 1e4)?,
    }));
    let period = config.size_or("sliding_window_pattern", 6)?;
    let slides = layers_of_kind(SLIDING, &config, |layer| (layer + 1) % period != 0)?;
    let score_divisor = Some(config.size_or("query_pre_attn_scalar", 256)?);
    let norms = HeadNorms { score_divisor, of_values: false };
    let mut decoder = assemble([&full, &sliding], (place, &GEMMA3), slides, norms)?;
    decoder.norm = Norm::RmsFromZero(decoder.norm.epsilon());
    Ok(decoder)
}

pub(super) fn version_4(config: &Config, place: DecoderPlace) -> Result<DecoderConfig> {
    for key in ["enable_moe_block", "use_bidirectional_attention"] {
        config.refuse_unless(key, false)?;
    }
    let config = config.with_defaults(json!({
        "global_head_dim": 512, "head_dim": 256, "hidden_size": 2304,
        "hidden_size_per_layer_input": 256, "intermediate_size": 9216,
        "max_position_embeddings": 131_072, "num_attention_heads": 8, "num_hidden_layers": 30,
        "num_key_value_heads": 4, "sliding_window": 512, "tie_word_embeddings": true,
        "vocab_size": 262_144, "vocab_size_per_layer_input": 262_144,
    }));
    let count = config.require_size("num_hidden_layers")?;
    let listed = layers_of_kind(SLIDING, &config, |layer| (layer + 1) % 6 != 0)?;
    let slides = |layer| listed(layer) && layer + 1 != count;
    let rope = match config.section("rope_parameters")? {
        rope if rope.is_empty() => rope.with(json!({
            FULL: { "partial_rotary_factor": 0.25, "rope_theta": 1e6, "rope_type": "proportional" },
            SLIDING: { "rope_theta": 1e4 },
        })),
        rope => rope,
    };
    let of_kind = |kind: &str| -> Result<Config> {
        let rope: Value = rope.require(kind)?;
        Ok(config.with(json!({ "per_layer_config": null, "rope_parameters": rope })))
    };
    let full = of_kind(FULL)?.with(full_heads(&config, count, slides)?);
    let norms = HeadNorms { score_divisor: Some(1), of_values: true };
    let mut decoder = assemble([&full, &of_kind(SLIDING)?], (place, &GEMMA4), slides, norms)?;

    if config.get_or("attention_k_eq_v", false)? {
        let full_layers = decoder.attentions_mut().filter(|&(layer, _)| !slides(layer));
        full_layers.for_each(|(_, attention)| attention.keys = Keys::AlsoValues);
    }
    share_keys(&mut decoder, &config, slides)?;
    decoder.layer_embeddings = layer_embeddings(&config, decoder.vocabulary)?;
    decoder.logit_cap = config.get("final_logit_softcapping")?;
    if decoder.logit_cap.is_some_and(|cap| cap <= 0.0) {
        bail!(InvalidModel, "final_logit_softcapping in {} must be above 0", config.place());
    }
    Ok(decoder)
}

fn assemble(
    [full, sliding]: [&Config; 2],
    (place, names): (DecoderPlace, &'static DecoderNames),
    slides: impl Fn(usize) -> bool,
    norms: HeadNorms,
) -> Result<DecoderConfig> {
    let activation = full.get_or("hidden_activation", "gelu_pytorch_tanh".to_owned())?;
    let mut decoder =
        DecoderConfig::new(&full.with(json!({ "hidden_act": activation })), place, names)?;
    decoder.embedding_scale = (decoder.width as f32).sqrt();
    let mut local: AttentionConfig = decoder.sliding_attention(sliding)?;
    local.window = window(&decoder, sliding)?;
    for (layer, attention) in decoder.attentions_mut() {
        if slides(layer) {
            attention.clone_from(&local);
        }
        attention.head_norms = Some(norms);
    }
    Ok(decoder)
}

/// The keys that the full layers have values of their own for. Newer files list them by layer.
fn full_heads(config: &Config, count: usize, slides: impl Fn(usize) -> bool) -> Result<Value> {
    let Some(listed) = config.get::<BTreeMap<String, Map<String, Value>>>("per_layer_config")?
    else {
        let mut own = json!({ "head_dim": config.require_size("global_head_dim")? });
        if let Some(heads) = config.size("num_global_key_value_heads")?
            && config.get_or("attention_k_eq_v", false)?
        {
            own["num_key_value_heads"] = heads.into();
        }
        return Ok(own);
    };
    let of = |layer: usize| {
        let entry = listed.iter().find(|(index, _)| index.parse() == Ok(layer));
        let own = entry.into_iter().flat_map(|(_, own)| own.clone());
        let is_new =
            |(key, value): &(String, Value)| config.entries().all(|it| it != (key.as_str(), value));
        Map::from_iter(own.filter(is_new))
    };
    let last = of(count - 1);
    let is_known =
        last.keys().all(|key| ["head_dim", "num_key_value_heads"].contains(&key.as_str()));
    let is_usual = |layer| if slides(layer) { of(layer).is_empty() } else { of(layer) == last };
    if !is_known || !(0..count).all(is_usual) {
        bail!(
            UnsupportedModel,
            "per_layer_config in {} may only give all full layers one head_dim and one \
             num_key_value_heads",
            config.place()
        );
    }
    Ok(last.into())
}

/// The last layers take the keys and values of the latest layer of their kind that has its own.
fn share_keys(
    decoder: &mut DecoderConfig,
    config: &Config,
    slides: impl Fn(usize) -> bool,
) -> Result<()> {
    let first = decoder.layers.len().saturating_sub(config.get_or("num_kv_shared_layers", 0)?);
    for (layer, attention) in decoder.attentions_mut().skip(first) {
        let Some(source) = (0..first).rfind(|&other| slides(other) == slides(layer)) else {
            let place = config.place();
            bail!(
                InvalidModel,
                "num_kv_shared_layers in {place} leaves layer {layer} without keys"
            );
        };
        attention.keys = Keys::OfLayer(source);
    }
    if config.get_or("use_double_wide_mlp", false)? {
        decoder.layers[first..].iter_mut().for_each(|layer| layer.mlp_width *= 2);
    }
    Ok(())
}

fn layer_embeddings(config: &Config, vocabulary: usize) -> Result<Option<LayerEmbeddings>> {
    const WIDTH: &str = "hidden_size_per_layer_input";
    if config.get_or(WIDTH, 0)? == 0 {
        return Ok(None);
    }
    let rows = config.require_size("vocab_size_per_layer_input")?;
    if rows < vocabulary {
        let place = config.place();
        bail!(UnsupportedModel, "vocab_size_per_layer_input in {place} is below vocab_size");
    }
    Ok(Some(LayerEmbeddings { width: config.require_size(WIDTH)?, rows, stand_ins: Vec::new() }))
}
