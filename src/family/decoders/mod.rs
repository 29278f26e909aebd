//! The kinds of language model that families are built on.

mod gemma;
mod hybrids;

use serde_json::json;

use crate::checkpoint::Config;
use crate::checkpoint::vocabulary::QWEN2_WORDS;
use crate::error::{Result, bail};
use crate::network::{DecoderConfig, DecoderNames, DecoderPlace, GateAndUp, HeadNorms, Qkv};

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
    head_norms: ["q_norm", "k_norm"],
    output: "o_proj",
    gate_and_up: GateAndUp::Separate(["mlp.gate_proj", "mlp.up_proj"]),
    down: "mlp.down_proj",
    layer_scale: None,
    last_norm: "norm",
};

const PHI3: DecoderNames = DecoderNames {
    qkv: Qkv::Fused("qkv_proj"),
    gate_and_up: GateAndUp::Fused("mlp.gate_up_proj"),
    ..LLAMA
};

const INTERNLM2: DecoderNames = DecoderNames {
    table: "tok_embeddings",
    norms: ["attention_norm", "ffn_norm"],
    attention: "attention",
    qkv: Qkv::Grouped("wqkv"),
    output: "wo",
    gate_and_up: GateAndUp::Separate(["feed_forward.w1", "feed_forward.w3"]),
    down: "feed_forward.w2",
    ..LLAMA
};

/// The kinds of layer.
const FULL: &str = "full_attention";
const SLIDING: &str = "sliding_attention";

/// For checkpoints that ship vocab.json and merges.txt without a tokenizer.json.
pub(super) const WORD_PATTERNS: &[(&str, &str)] =
    &[("Qwen2", QWEN2_WORDS), ("MiniCPM", QWEN2_WORDS)];

/// These networks are tuned under many templates: ChatML, Llama 3's, Phi-3's and Gemma's.
pub(super) fn turn_ends_in(template: &str) -> impl Iterator<Item = &'static str> {
    let known = ["<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>", "<turn|>"];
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
    let mut decoder = read(kind, config, place)?;
    // For the other kinds that have such norms, transformers would pass over the key.
    if kind != "qwen3_5_text"
        && decoder.attentions_mut().any(|(_, it)| it.turns_part_of_normed_heads())
    {
        bail!(UnsupportedModel, "partial_rotary_factor in {} is not supported", config.place());
    }
    Ok(decoder)
}

fn read(kind: &str, config: &Config, place: DecoderPlace) -> Result<DecoderConfig> {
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
        "gemma3_text" => return gemma::version_3(config, place),
        "gemma4_text" => return gemma::version_4(config, place),
        "lfm2" => return hybrids::lfm2(config, place),
        "qwen3_5_text" => return hybrids::qwen3_5(config, place),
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
             qwen3, qwen3_vl_text, qwen3_5_text, gemma3_text, gemma4_text, lfm2, phi3 and \
             internlm2 are",
            config.place()
        ),
    };
    let config = config.with_defaults(defaults);
    let mut decoder = DecoderConfig::new(&config, place, names)?;
    for (_, attention) in decoder.attentions_mut() {
        attention.qkv_bias |= kind == "qwen2";
        attention.head_norms = kind.starts_with("qwen3").then(HeadNorms::default);
    }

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
    let (window, slides) = (window(decoder, config)?, layers_of_kind(SLIDING, config, usually)?);
    for (layer, attention) in decoder.attentions_mut() {
        attention.window = window.filter(|_| slides(layer));
    }
    Ok(())
}

fn window(decoder: &DecoderConfig, config: &Config) -> Result<Option<usize>> {
    Ok(config.size("sliding_window")?.filter(|&window| window < decoder.positions))
}

/// Whether a layer is of this `kind` and not of the full one, by `layer_types` or else as `usually`.
fn layers_of_kind<Rule: Fn(usize) -> bool>(
    kind: &'static str,
    config: &Config,
    usually: Rule,
) -> Result<impl Fn(usize) -> bool + use<Rule>> {
    let types: Vec<String> = config.get_or("layer_types", Vec::new())?;
    if let Some(other) = types.iter().find(|other| ![FULL, kind].contains(&other.as_str())) {
        bail!(UnsupportedModel, "{other:?} in layer_types of {} is not supported", config.place());
    }
    Ok(move |layer: usize| types.get(layer).map_or(usually(layer), |own| own == kind))
}
