//! The kinds of language model that families are built on.

use serde_json::{Map, Value, json};

use crate::checkpoint::Config;
use crate::checkpoint::vocabulary::QWEN2_WORDS;
use crate::error::{Result, bail};
use crate::network::{DecoderConfig, DecoderNames, DecoderPlace, GateAndUp, HeadNorms, Norm, Qkv};

/// Where most vision-language models keep it: as they were published, or as transformers saves them.
pub(super) const LANGUAGE_MODEL: DecoderPlace = DecoderPlace {
    body: &["language_model.model", "model.language_model"],
    head: &["language_model.lm_head", "language_model.output", "lm_head"],
};

const LLAMA: DecoderNames = DecoderNames {
    table: "embed_tokens",
    norms: ["input_layernorm", "post_attention_layernorm"],
    norms_after: None,
    attention: "self_attn",
    qkv: Qkv::Separate,
    output: "o_proj",
    gate_and_up: GateAndUp::Separate(["mlp.gate_proj", "mlp.up_proj"]),
    down: "mlp.down_proj",
};

const PHI3: DecoderNames = DecoderNames {
    qkv: Qkv::Fused("qkv_proj"),
    gate_and_up: GateAndUp::Fused("mlp.gate_up_proj"),
    ..LLAMA
};

const GEMMA3: DecoderNames = DecoderNames {
    norms: ["input_layernorm", "pre_feedforward_layernorm"],
    norms_after: Some(["post_attention_layernorm", "post_feedforward_layernorm"]),
    ..LLAMA
};

const INTERNLM2: DecoderNames = DecoderNames {
    table: "tok_embeddings",
    norms: ["attention_norm", "ffn_norm"],
    norms_after: None,
    attention: "attention",
    qkv: Qkv::Grouped("wqkv"),
    output: "wo",
    gate_and_up: GateAndUp::Separate(["feed_forward.w1", "feed_forward.w3"]),
    down: "feed_forward.w2",
};

/// The kinds of layer.
const FULL: &str = "full_attention";
const SLIDING: &str = "sliding_attention";

/// For checkpoints that ship vocab.json and merges.txt without a tokenizer.json.
pub(super) const WORD_PATTERNS: &[(&str, &str)] =
    &[("Qwen2", QWEN2_WORDS), ("MiniCPM", QWEN2_WORDS)];

/// These networks are tuned under many templates: ChatML, Llama 3's, Phi-3's and Gemma's.
pub(super) fn turn_ends_in(template: &str) -> impl Iterator<Item = &'static str> {
    let known = ["<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>"];
    known.into_iter().filter(|token| template.contains(token))
}

/// The decoder in `section` of a model's config, which names its own `model_type` or else is
/// of `usual_kind`.
pub(super) fn nested(
    config: &Config,
    section: &str,
    usual_kind: &str,
    place: DecoderPlace,
) -> Result<DecoderConfig> {
    let section = config.section(section)?;
    let mut decoder =
        of_kind(&section.get_or("model_type", usual_kind.to_owned())?, &section, place)?;
    decoder.tied |= config.get_or("tie_word_embeddings", false)?;
    Ok(decoder)
}

/// Keys that `config` leaves out take the defaults of the kind's config class.
pub(super) fn of_kind(kind: &str, config: &Config, place: DecoderPlace) -> Result<DecoderConfig> {
    let (names, defaults) = match kind {
        "llama" => (&LLAMA, json!({})),
        "mistral" => (
            &LLAMA,
            json!({
                "intermediate_size": 14_336, "max_position_embeddings": 131_072,
                "num_key_value_heads": 8, "sliding_window": 4096,
            }),
        ),
        "qwen2" => (
            &LLAMA,
            json!({
                "intermediate_size": 22_016, "max_position_embeddings": 32_768, "max_window_layers": 28,
                "sliding_window": 4096, "use_sliding_window": false, "vocab_size": 151_936,
            }),
        ),
        "qwen3" => (
            &LLAMA,
            json!({
                "head_dim": 128, "intermediate_size": 22_016, "max_position_embeddings": 32_768,
                "max_window_layers": 28, "sliding_window": 4096, "use_sliding_window": false,
                "vocab_size": 151_936,
            }),
        ),
        "qwen3_vl_text" => (
            &LLAMA,
            json!({
                "head_dim": 128, "intermediate_size": 22_016, "max_position_embeddings": 128_000,
                "rope_theta": 5e5, "vocab_size": 151_936,
            }),
        ),
        "gemma3_text" => return gemma3(config, place),
        "phi3" => (
            &PHI3,
            json!({
                "hidden_size": 3072, "intermediate_size": 8192, "max_position_embeddings": 4096,
                "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "vocab_size": 32_064,
            }),
        ),
        "internlm2" => (&INTERNLM2, json!({ "vocab_size": 103_168 })),
        _ => bail!(
            UnsupportedModel,
            "the language model of type {kind:?} in {} is not supported; llama, mistral, qwen2, \
             qwen3, qwen3_vl_text, gemma3_text, phi3 and internlm2 are",
            config.place()
        ),
    };
    let config = config.with_defaults(defaults);
    let mut decoder = DecoderConfig::new(&config, place, names)?;
    decoder.qkv_bias |= kind == "qwen2";
    decoder.head_norms = kind.starts_with("qwen3").then_some(HeadNorms { score_divisor: None });

    match kind {
        "mistral" | "phi3" => slide(&mut decoder, &config, |_| true)?,
        "qwen2" | "qwen3" if config.get_or("use_sliding_window", false)? => {
            let first_sliding = config.get_or("max_window_layers", 0)?;
            slide(&mut decoder, &config, |layer| layer >= first_sliding)?;
        }
        _ => {}
    }
    Ok(decoder)
}

/// `usually` says which layers slide where `layer_types` does not.
fn slide(
    decoder: &mut DecoderConfig,
    config: &Config,
    usually: impl Fn(usize) -> bool,
) -> Result<()> {
    decoder.window = config.size("sliding_window")?.filter(|&window| window < decoder.positions);
    let types: Vec<String> = config.get_or("layer_types", Vec::new())?;
    if let Some(other) = types.iter().find(|kind| !matches!(kind.as_str(), FULL | SLIDING)) {
        bail!(UnsupportedModel, "{other:?} in layer_types of {} is not supported", config.place());
    }
    for (layer, slides) in decoder.slides.iter_mut().enumerate() {
        *slides = types.get(layer).map_or(usually(layer), |kind| kind == SLIDING);
    }
    Ok(())
}

fn gemma3(config: &Config, place: DecoderPlace) -> Result<DecoderConfig> {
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
    let full = config.with(json!({
        "hidden_act": config.get_or("hidden_activation", "gelu_pytorch_tanh".to_owned())?,
        "rope_parameters": scaled,
        "rope_scaling": null,
    }));
    let mut decoder = DecoderConfig::new(&full, place, &GEMMA3)?;
    decoder.set_sliding_rotary(&config.with(json!({
        "rope_parameters": rope.get::<Value>(SLIDING)?,
        "rope_scaling": null,
        "rope_theta": config.get_or("rope_local_base_freq", 1e4)?,
    })))?;
    decoder.norm = Norm::RmsFromZero(decoder.norm.epsilon());
    decoder.embedding_scale = (decoder.width as f32).sqrt();
    let score_divisor = Some(config.size_or("query_pre_attn_scalar", 256)?);
    decoder.head_norms = Some(HeadNorms { score_divisor });
    let period = config.size_or("sliding_window_pattern", 6)?;
    slide(&mut decoder, &config, |layer| (layer + 1) % period != 0)?;
    Ok(decoder)
}
