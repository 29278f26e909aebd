//! The kinds of language model that families are built on.

use serde_json::json;

use crate::checkpoint::Config;
use crate::error::{Result, bail};
use crate::network::{DecoderConfig, DecoderNames, DecoderPlace, GateAndUp, Qkv};

const LLAMA: DecoderNames = DecoderNames {
    table: "embed_tokens",
    norms: ["input_layernorm", "post_attention_layernorm"],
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

const INTERNLM2: DecoderNames = DecoderNames {
    table: "tok_embeddings",
    norms: ["attention_norm", "ffn_norm"],
    attention: "attention",
    qkv: Qkv::Grouped("wqkv"),
    output: "wo",
    gate_and_up: GateAndUp::Separate(["feed_forward.w1", "feed_forward.w3"]),
    down: "feed_forward.w2",
};

const QWEN2_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// For checkpoints that ship vocab.json and merges.txt without a tokenizer.json.
pub(super) const WORD_PATTERNS: &[(&str, &str)] =
    &[("Qwen2", QWEN2_WORDS), ("MiniCPM", QWEN2_WORDS)];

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
             phi3 and internlm2 are",
            config.place()
        ),
    };
    let config = config.with_defaults(defaults);
    let mut decoder = DecoderConfig::new(&config, place, names)?;

    if kind != "llama" && config.get_or("use_sliding_window", true)? {
        decoder.window = config.size("sliding_window")?.filter(|&window| window < decoder.context);
        let first_sliding = config.get_or("max_window_layers", 0)?;
        let types: Vec<String> = config.get_or("layer_types", Vec::new())?;
        for (layer, slides) in decoder.slides.iter_mut().enumerate() {
            *slides =
                types.get(layer).map_or(layer >= first_sliding, |kind| kind == "sliding_attention");
        }
    }
    Ok(decoder)
}
