//! A language model's settings and tensors, under transformers' names.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::container::Container;
use super::{Folder, rotary};
use crate::checkpoint::{Config, StoredTensor};
use crate::error::{Result, bail, shortened};

/// Each `general.architecture`, with the `model_type` that runs it without a tower.
const ARCHITECTURES: [(&str, &str); 9] = [
    ("gemma3", "gemma3_text"),
    ("internlm2", "llama"),
    ("llama", "llama"),
    ("mistral3", "llama"),
    ("phi3", "phi3"),
    ("qwen2", "qwen2"),
    ("qwen2vl", "qwen2"),
    ("qwen3", "qwen3"),
    ("qwen3vl", "qwen3"),
];

const TABLE: &str = "token_embd.weight";

pub(super) struct Decoder {
    /// Its config.json as a model of its own.
    pub(super) config: Value,
    /// Under `model` and `lm_head`.
    pub(super) tensors: BTreeMap<String, StoredTensor>,
    /// The rows of its embedding table.
    pub(super) vocabulary: usize,
}

struct Sizes {
    layers: usize,
    width: usize,
    heads: usize,
    kv_heads: usize,
    head_width: usize,
}

impl Decoder {
    pub(super) fn read(file: &Container) -> Result<Self> {
        let (architecture, kind) = architecture(file)?;
        let keys = file.metadata.under(architecture);
        refuse_what_we_lack(file, &keys)?;
        let (width, heads) =
            (keys.require_size("embedding_length")?, keys.require_size("attention.head_count")?);
        let sizes = Sizes {
            layers: keys.require_size("block_count")?,
            width,
            heads,
            kv_heads: keys.size_or("attention.head_count_kv", heads)?,
            head_width: keys.size_or("attention.key_length", width / heads)?,
        };
        keys.refuse_unless("attention.value_length", sizes.head_width)?;
        if kind == "llama" {
            // Its rows are permuted over whole heads.
            keys.refuse_unless("rope.dimension_count", sizes.head_width)?;
        }
        let tensors = tensors(file, kind, &sizes)?;
        let vocabulary = file.tensor(TABLE)?.shape()[0];

        let epsilon: f64 = keys.require("attention.layer_norm_rms_epsilon")?;
        if epsilon < 0.0 {
            return Err(file.inconsistent(format!("its norms' epsilon is {epsilon}")));
        }
        let usual_theta = if kind == "gemma3_text" { 1e6 } else { 1e4 };
        let window = keys.get::<usize>("attention.sliding_window")?.filter(|&window| window > 0);
        let mut config = json!({
            "model_type": kind,
            "vocab_size": vocabulary,
            "hidden_size": width,
            "intermediate_size": keys.require_size("feed_forward_length")?,
            "num_hidden_layers": sizes.layers,
            "num_attention_heads": heads,
            "num_key_value_heads": sizes.kv_heads,
            "head_dim": sizes.head_width,
            "max_position_embeddings": keys.require_size("context_length")?,
            "original_max_position_embeddings": null,
            "rms_norm_eps": epsilon,
            "rope_parameters": rotary::parameters(file, &keys, sizes.head_width, usual_theta)?,
            "sliding_window": window,
            "tie_word_embeddings": !tensors.contains_key("lm_head.weight"),
        });
        if kind == "gemma3_text" {
            add_gemma3(&mut config, file, &keys, &sizes)?;
        }
        Ok(Self { config, tensors, vocabulary })
    }

    pub(super) fn alone(self) -> Folder {
        Folder { configs: [("config.json", self.config)].into(), tensors: self.tensors }
    }
}

fn architecture(file: &Container) -> Result<(&'static str, &'static str)> {
    let name: String = file.metadata.require("general.architecture")?;
    if name == "clip" {
        bail!(
            InvalidArgument,
            "{} is a vision tower; give the language model's file, and this one as mmproj",
            file.name
        );
    }
    if file.metadata.get::<String>("general.type")?.is_some_and(|kind| kind == "adapter") {
        bail!(
            UnsupportedModel,
            "{} is an adapter in GGUF; give the folder that PEFT saved as the adapter",
            file.name
        );
    }
    match ARCHITECTURES.iter().find(|(known, _)| *known == name) {
        Some(&found) => Ok(found),
        None => bail!(
            UnsupportedModel,
            "{} has the architecture {:?}, which ocelli cannot run; use one of these: {}",
            file.name,
            shortened(&name),
            ARCHITECTURES.map(|(name, _)| name).join(", ")
        ),
    }
}

/// These change the arithmetic and bring no tensor that would show it.
fn refuse_what_we_lack(file: &Container, keys: &Config) -> Result<()> {
    if keys.get_or("expert_count", 0_u64)? > 0 {
        return Err(file.unsupported("a mixture of experts"));
    }
    keys.refuse_unless("attention.causal", true)?;
    keys.refuse_unless("attention.temperature_scale", 0.0)?;
    keys.refuse_unless("pooling_type", 0)?;
    keys.refuse_unless("attn_logit_softcapping", 0.0)?;
    keys.refuse_unless("final_logit_softcapping", 0.0)?;
    file.metadata.refuse_unless("prism.hadamard.version", Value::Null)?;
    let architecture: String = file.metadata.require("general.architecture")?;
    match file.numbers(&format!("{architecture}.attention.rope_pattern")) {
        Some(turns) if turns.contains(&0.0) => Err(file.unsupported("layers without rotary")),
        _ => Ok(()),
    }
}

/// What the file leaves out is as in every Gemma 3.
fn add_gemma3(config: &mut Value, file: &Container, keys: &Config, sizes: &Sizes) -> Result<()> {
    const LAYERS_OF_THE_27B: usize = 62;
    let sliding = json!({ "rope_theta": rotary::theta(file, keys, "rope.freq_base_swa", 1e4)? });
    config["rope_parameters"] =
        json!({ "full_attention": config["rope_parameters"].take(), "sliding_attention": sliding });
    config["query_pre_attn_scalar"] = match sizes.layers {
        LAYERS_OF_THE_27B => sizes.width / sizes.heads,
        _ => sizes.head_width,
    }
    .into();
    config["sliding_window_pattern"] = match config["sliding_window"].is_null() {
        true => 1,
        false => keys.size_or("attention.sliding_window_pattern", 6)?,
    }
    .into();
    if let Some(slides) = file.numbers("gemma3.attention.sliding_window_pattern") {
        let kind =
            |&slides: &f64| if slides == 0.0 { "full_attention" } else { "sliding_attention" };
        config["layer_types"] = slides.iter().take(sizes.layers).map(kind).collect();
    }
    Ok(())
}

/// A tensor that has no place would change the answers if llama.cpp ran the file, so it is refused.
fn tensors(file: &Container, kind: &str, sizes: &Sizes) -> Result<BTreeMap<String, StoredTensor>> {
    let mut tensors = BTreeMap::new();
    for (name, tensor) in &file.tensors {
        if rotary::FACTORS.contains(&name.as_str()) {
            continue;
        }
        let misfit = || file.unsupported(format!("the tensor {}", shortened(name)));
        let (module, suffix) = name.rsplit_once('.').ok_or_else(misfit)?;
        let in_layer = module.strip_prefix("blk.").and_then(|rest| rest.split_once('.'));
        let (prefix, module) = match in_layer {
            None => (String::new(), module),
            Some((layer, module)) => match layer.parse::<usize>() {
                Ok(layer) if layer < sizes.layers => (format!("model.layers.{layer}."), module),
                _ => {
                    let (count, name) = (sizes.layers, shortened(name));
                    return Err(file.inconsistent(format!("it has {count} blocks, and a {name}")));
                }
            },
        };
        let is_norm = module.ends_with("norm");
        if suffix != "weight" && (suffix != "bias" || is_norm || module == "token_embd") {
            return Err(misfit());
        }
        for (module, tensor) in unfused(file, kind, module, tensor, sizes)? {
            let path = path_of(kind, module, in_layer.is_some()).ok_or_else(misfit)?;
            let tensor = match (kind, module) {
                ("llama", "attn_q" | "attn_k") => unpermuted(file, tensor, sizes.head_width)?,
                // The converter has added the one that Gemma's norms add.
                ("gemma3_text", _) if is_norm => tensor.mapped(|weight| weight - 1.0),
                _ => tensor,
            };
            if tensors.insert(format!("{prefix}{path}.{suffix}"), tensor).is_some() {
                return Err(file.inconsistent(format!("it has {} in two forms", shortened(name))));
            }
        }
    }
    Ok(tensors)
}

fn path_of(kind: &str, module: &str, is_in_layer: bool) -> Option<&'static str> {
    Some(match (is_in_layer, module, kind) {
        (false, "token_embd", _) => "model.embed_tokens",
        (false, "output_norm", _) => "model.norm",
        (false, "output", _) => "lm_head",
        (false, ..) => return None,
        (_, "attn_norm", _) => "input_layernorm",
        (_, "attn_qkv", "phi3") => "self_attn.qkv_proj",
        (_, "attn_output", _) => "self_attn.o_proj",
        (_, "ffn_norm", "gemma3_text") => "pre_feedforward_layernorm",
        (_, "ffn_norm", _) | (_, "post_attention_norm", "gemma3_text") => {
            "post_attention_layernorm"
        }
        (_, "post_ffw_norm", "gemma3_text") => "post_feedforward_layernorm",
        (_, "ffn_up", "phi3") => "mlp.gate_up_proj",
        (_, "ffn_down", _) => "mlp.down_proj",
        (_, _, "phi3") => return None,
        (_, "attn_q", _) => "self_attn.q_proj",
        (_, "attn_k", _) => "self_attn.k_proj",
        (_, "attn_v", _) => "self_attn.v_proj",
        (_, "attn_q_norm", "qwen3" | "gemma3_text") => "self_attn.q_norm",
        (_, "attn_k_norm", "qwen3" | "gemma3_text") => "self_attn.k_norm",
        (_, "ffn_gate", _) => "mlp.gate_proj",
        (_, "ffn_up", _) => "mlp.up_proj",
        _ => return None,
    })
}

/// The converter can be asked to join any model's queries, keys and values.
fn unfused<'a>(
    file: &Container,
    kind: &str,
    module: &'a str,
    tensor: &StoredTensor,
    sizes: &Sizes,
) -> Result<Vec<(&'a str, StoredTensor)>> {
    if module != "attn_qkv" || kind == "phi3" {
        return Ok(vec![(module, tensor.clone())]);
    }
    let [queries, keys] = [sizes.heads, sizes.kv_heads].map(|heads| heads * sizes.head_width);
    if tensor.shape()[0] != queries + 2 * keys {
        return Err(file.inconsistent(format!("tensor {} does not fit the heads", tensor.name)));
    }
    let parts =
        [("attn_q", 0, queries), ("attn_k", queries, keys), ("attn_v", queries + keys, keys)];
    Ok(parts.map(|(module, first, rows)| (module, tensor.rows(first..first + rows))).into())
}

/// llama.cpp turns neighbouring channels of a head, where transformers turns its two halves.
fn unpermuted(file: &Container, tensor: StoredTensor, head_width: usize) -> Result<StoredTensor> {
    if !head_width.is_multiple_of(2) || !tensor.shape()[0].is_multiple_of(head_width) {
        return Err(file.inconsistent(format!("tensor {} does not fit the heads", tensor.name)));
    }
    Ok(tensor.reordered(move |row| {
        let (within, half) = (row % head_width, head_width / 2);
        row - within + within % half * 2 + within / half
    }))
}
