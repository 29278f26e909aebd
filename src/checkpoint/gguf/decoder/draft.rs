//! What all architectures have in common, and the means for each to add the rest.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::super::container::Container;
use super::super::rotary;
use super::Architecture;
use super::names::in_block;
use crate::checkpoint::{Config, StoredTensor};
use crate::error::{Error, Result};

/// The kinds of layer that attend.
pub(super) const FULL: &str = "full_attention";
pub(super) const SLIDING: &str = "sliding_attention";

pub(super) struct Draft<'a> {
    pub(super) file: &'a Container,
    architecture: &'static str,
    /// The architecture's.
    pub(super) keys: Config,
    pub(super) layers: usize,
    pub(super) width: usize,
    pub(super) heads: usize,
    pub(super) kv_heads: usize,
    pub(super) head_width: usize,
    pub(super) vocabulary: usize,
    pub(super) config: Value,
    /// Still under the file's names.
    pub(super) tensors: BTreeMap<String, StoredTensor>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        file: &'a Container,
        name: &'static str,
        kind: &Architecture,
    ) -> Result<Self> {
        let keys = file.metadata.under(name);
        refuse_what_we_lack(file, name, &keys)?;
        let (width, heads) =
            (keys.require_size("embedding_length")?, keys.require_size("attention.head_count")?);
        let head_width = keys.size_or("attention.key_length", width / heads)?;
        keys.refuse_unless("attention.value_length", head_width)?;
        // Of a size that is listed by layer, that of the first layer which has one.
        let first = |key: &str| {
            let sizes = file.numbers(&format!("{name}.{key}")).unwrap_or_default();
            sizes.iter().map(|&size| size as usize).find(|&size| size > 0)
        };
        let kv_heads = first("attention.head_count_kv").unwrap_or(heads);
        let kv_heads = keys.size_or("attention.head_count_kv", kv_heads)?;
        let mlp_width = match first("feed_forward_length") {
            Some(size) => keys.checked_size("feed_forward_length", size)?,
            None => keys.require_size("feed_forward_length")?,
        };
        let (layers, tensors) = trunk(file, &keys)?;
        let vocabulary = file.tensor("token_embd.weight")?.shape()[0];

        let epsilon: f64 = keys.require("attention.layer_norm_rms_epsilon")?;
        if epsilon < 0.0 {
            return Err(file.inconsistent(format!("its norms' epsilon is {epsilon}")));
        }
        let window = keys.get::<usize>("attention.sliding_window")?.filter(|&window| window > 0);
        let config = json!({
            "model_type": kind.model_type,
            "vocab_size": vocabulary,
            "hidden_size": width,
            "intermediate_size": mlp_width,
            "num_hidden_layers": layers,
            "num_attention_heads": heads,
            "num_key_value_heads": kv_heads,
            "head_dim": head_width,
            "max_position_embeddings": keys.require_size("context_length")?,
            "original_max_position_embeddings": null,
            "rms_norm_eps": epsilon,
            "rope_parameters": rotary::parameters(file, &keys, head_width, kind.usual_theta)?,
            "sliding_window": window,
            "tie_word_embeddings": !tensors.contains_key("output.weight"),
        });
        Ok(Self {
            file,
            architecture: name,
            keys,
            layers,
            width,
            heads,
            kv_heads,
            head_width,
            vocabulary,
            config,
            tensors,
        })
    }

    /// A setting that is listed for each layer, or stated once for all of them. Booleans are 0 and 1.
    pub(super) fn by_layer(&self, key: &str) -> Result<Option<Vec<usize>>> {
        match self.file.numbers(&format!("{}.{key}", self.architecture)) {
            None => Ok(self.keys.get(key)?.map(|value| vec![value; self.layers])),
            Some(list) if list.len() < self.layers => {
                let (count, layers) = (list.len(), self.layers);
                Err(self.file.inconsistent(format!("{key} has {count} items for {layers} blocks")))
            }
            Some(list) => Ok(Some(list[..self.layers].iter().map(|&it| it as usize).collect())),
        }
    }

    pub(super) fn set(&mut self, settings: Value) {
        for (key, value) in settings.as_object().into_iter().flatten() {
            self.config[key] = value.clone();
        }
    }

    pub(super) fn misfit(&self, tensor: &StoredTensor) -> Error {
        self.file.inconsistent(format!("tensor {} does not fit the heads", tensor.name))
    }

    /// Replaces a block's tensor, if it has that one.
    pub(super) fn change(
        &mut self,
        layer: usize,
        name: &str,
        change: impl FnOnce(&Self, StoredTensor) -> Result<StoredTensor>,
    ) -> Result<()> {
        if let Some((name, tensor)) = self.tensors.remove_entry(&format!("blk.{layer}.{name}")) {
            let changed = change(self, tensor)?;
            self.tensors.insert(name, changed);
        }
        Ok(())
    }

    /// Cuts a block's module, if it has that one, into others of so many rows each.
    pub(super) fn split(
        &mut self,
        layer: usize,
        whole: &str,
        parts: &[(&str, usize)],
    ) -> Result<()> {
        for suffix in ["weight", "bias"] {
            let name = |module: &str| format!("blk.{layer}.{module}.{suffix}");
            let Some(tensor) = self.tensors.remove(&name(whole)) else { continue };
            if tensor.shape()[0] != parts.iter().map(|(_, rows)| rows).sum::<usize>() {
                return Err(self.misfit(&tensor));
            }
            let mut first = 0;
            for &(module, rows) in parts {
                if self.tensors.insert(name(module), tensor.rows(first..first + rows)).is_some() {
                    let cause = format!("it has {} in two forms", name(module));
                    return Err(self.file.inconsistent(cause));
                }
                first += rows;
            }
        }
        Ok(())
    }

    /// The converter can be asked to join any model's queries, keys and values.
    pub(super) fn split_qkv(&mut self, layer: usize, queries: usize, keys: usize) -> Result<()> {
        self.split(layer, "attn_qkv", &[("attn_q", queries), ("attn_k", keys), ("attn_v", keys)])
    }

    /// For layers that all have the same heads.
    pub(super) fn split_each_qkv(&mut self) -> Result<()> {
        let [queries, keys] = [self.heads, self.kv_heads].map(|heads| heads * self.head_width);
        (0..self.layers).try_for_each(|layer| self.split_qkv(layer, queries, keys))
    }

    /// For norms that add one to their weights, which the converter has done already.
    pub(super) fn take_one_from_norms(&mut self, adds_one: impl Fn(&str) -> bool) {
        for (name, tensor) in &mut self.tensors {
            if name.ends_with("norm.weight") && adds_one(name) {
                *tensor = tensor.clone().mapped(|weight| weight - 1.0);
            }
        }
    }

    /// Gives a depthwise convolution's kernel back the axis of its one input channel.
    pub(super) fn unsqueeze(&mut self, layer: usize, name: &str) -> Result<()> {
        self.change(layer, name, |_, kernel| {
            let shape = [kernel.shape()[0], 1, kernel.row_len()];
            Ok(kernel.reshaped(&shape))
        })
    }
}

/// The layers and their tensors, without the blocks at the end that only guess further tokens.
fn trunk(file: &Container, keys: &Config) -> Result<(usize, BTreeMap<String, StoredTensor>)> {
    let blocks = keys.require_size("block_count")?;
    let guessing = keys.get_or("nextn_predict_layers", 0)?;
    let layers = keys.checked_size("num_hidden_layers", blocks.saturating_sub(guessing))?;
    let mut tensors = file.tensors.clone();
    tensors.retain(|name, _| {
        let guesses = in_block(name).is_some_and(|(block, _)| (layers..blocks).contains(&block));
        !guesses && !rotary::FACTORS.contains(&name.as_str())
    });
    Ok((layers, tensors))
}

/// These change the arithmetic and bring no tensor that would show it.
fn refuse_what_we_lack(file: &Container, architecture: &str, keys: &Config) -> Result<()> {
    if keys.get_or("expert_count", 0_u64)? > 0 {
        return Err(file.unsupported("a mixture of experts"));
    }
    keys.refuse_unless("attention.causal", true)?;
    keys.refuse_unless("attention.temperature_scale", 0.0)?;
    keys.refuse_unless("pooling_type", 0)?;
    keys.refuse_unless("attn_logit_softcapping", 0.0)?;
    file.metadata.refuse_unless("prism.hadamard.version", Value::Null)?;
    match file.numbers(&format!("{architecture}.attention.rope_pattern")) {
        Some(turns) if turns.contains(&0.0) => Err(file.unsupported("layers without rotary")),
        _ => Ok(()),
    }
}
