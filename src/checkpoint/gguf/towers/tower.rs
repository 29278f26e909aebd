//! A tower's settings and tensors, while they are moved to transformers' names.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::super::container::Container;
use crate::checkpoint::{Config, StoredTensor};
use crate::error::{Result, shortened};

pub(super) struct Tower<'a> {
    pub(super) file: &'a Container,
    /// Those under `clip.vision`.
    pub(super) keys: Config,
    pub(super) width: usize,
    pub(super) layers: usize,
    /// The file's tensors that have no place yet.
    left: BTreeMap<String, StoredTensor>,
    placed: BTreeMap<String, StoredTensor>,
}

/// What a family calls the parts of a block.
pub(super) struct BlockNames {
    pub(super) norms: [&'static str; 2],
    /// The layers of queries, keys and values, or the one layer of them all.
    pub(super) qkv: &'static [&'static str],
    pub(super) output: &'static str,
    pub(super) up: &'static str,
    pub(super) down: &'static str,
}

pub(super) const CLIP_BLOCK: BlockNames = BlockNames {
    norms: ["layer_norm1", "layer_norm2"],
    qkv: &["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    output: "self_attn.out_proj",
    up: "mlp.fc1",
    down: "mlp.fc2",
};

/// SigLIP's GELU. The file does not say which form it means.
pub(super) const TANH_GELU: &str = "gelu_pytorch_tanh";

impl<'a> Tower<'a> {
    pub(super) fn new(file: &'a Container) -> Result<Self> {
        let keys = file.metadata.under("clip.vision");
        let (width, layers) =
            (keys.require_size("embedding_length")?, keys.require_size("block_count")?);
        if layers > file.tensors.len() {
            return Err(file.inconsistent(format!("it has too few tensors for {layers} blocks")));
        }
        let mut left = file.tensors.clone();
        // An encoder for sound may share the file.
        left.retain(|name, _| !name.starts_with("a.") && !name.starts_with("mm.a."));
        Ok(Self { file, keys, width, layers, left, placed: BTreeMap::new() })
    }

    /// The keys that transformers' vision configs have in common. `gelu` is the family's form of it.
    pub(super) fn config(&self, gelu: &str) -> Result<Value> {
        let uses = |name: &str| self.file.metadata.get_or(&format!("clip.use_{name}"), false);
        let activation = match (uses("gelu")?, uses("silu")?) {
            (false, false) => "quick_gelu",
            (true, false) => gelu,
            (false, true) => "silu",
            (true, true) => return Err(self.file.inconsistent("it uses both GELU and SiLU")),
        };
        // `feed_forward_length` is wrong in many files.
        let [mlp_width, _] = self.matrix(&format!("v.blk.0.{}.weight", self.up_and_down()?[0]))?;
        Ok(json!({
            "hidden_size": self.width,
            "intermediate_size": mlp_width,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.keys.require_size("attention.head_count")?,
            "image_size": self.keys.require_size("image_size")?,
            "patch_size": self.keys.require_size("patch_size")?,
            "layer_norm_eps": self.keys.require::<f64>("attention.layer_norm_epsilon")?,
            "hidden_act": activation,
        }))
    }

    /// The start of a preprocessor_config.json.
    pub(super) fn colours(&self) -> Result<Value> {
        let channels = |key: &str| match self.file.numbers(key) {
            Some(values @ [_, _, _]) => Ok(values),
            _ => Err(self.file.inconsistent(format!("{key} is not three numbers"))),
        };
        Ok(json!({
            "image_mean": channels("clip.vision.image_mean")?,
            "image_std": channels("clip.vision.image_std")?,
        }))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.file.tensors.contains_key(name)
    }

    /// Its rows and columns.
    pub(super) fn matrix(&self, name: &str) -> Result<[usize; 2]> {
        let shape = self.file.tensor(name)?.shape().try_into();
        shape.map_err(|_| self.file.inconsistent(format!("{name} is not a matrix")))
    }

    pub(super) fn take(&mut self, name: &str) -> Result<StoredTensor> {
        self.left.remove(name);
        self.file.tensor(name).cloned()
    }

    pub(super) fn put(&mut self, name: &str, tensor: StoredTensor) {
        self.placed.insert(name.into(), tensor);
    }

    pub(super) fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        self.take(from).map(|tensor| self.put(to, tensor))
    }

    /// Converters add and drop axes of length one.
    pub(super) fn take_as(&mut self, name: &str, shape: &[usize]) -> Result<StoredTensor> {
        let tensor = self.take(name)?;
        let long_axes = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&n| n != 1));
        if long_axes(tensor.shape()) != long_axes(shape) {
            let found = tensor.shape();
            return Err(self.file.inconsistent(format!("{name} is {found:?}, not {shape:?}")));
        }
        Ok(tensor.reshaped(shape))
    }

    /// The patches' kernel, for a family whose product takes a patch with each pixel's colours together.
    pub(super) fn take_patches_by_pixel(&mut self) -> Result<StoredTensor> {
        let (width, side) = (self.width, self.keys.require_size("patch_size")?);
        let (planes, pixels) =
            (self.take_as("v.patch_embd.weight", &[width, 3, side, side])?, side * side);
        let planes = planes.reshaped(&[width, 3 * pixels]);
        Ok(planes.with_columns_reordered(1, |at| at % 3 * pixels + at / 3))
    }

    /// A limit that the file has in pixels, as tokens of `merged` patches along each side.
    pub(super) fn tokens_in(&self, key: &str, merged: usize) -> Result<Option<usize>> {
        let side = self.keys.require_size("patch_size")? * merged;
        Ok(self.keys.get(key)?.map(|pixels: usize| pixels / side / side))
    }

    /// For a file that keeps blocks which it does not count.
    pub(super) fn ignore_further_blocks(&mut self) {
        let block = |name: &str| name.strip_prefix("v.blk.")?.split_once('.')?.0.parse().ok();
        self.left.retain(|name, _| block(name).is_none_or(|block: usize| block < self.layers));
    }

    /// For a tensor that changes nothing, and may be absent.
    pub(super) fn ignore(&mut self, name: &str) {
        self.left.remove(name);
    }

    /// Moves its weight, and any bias.
    pub(super) fn layer(&mut self, from: &str, to: &str) -> Result<()> {
        for suffix in self.suffixes(from) {
            self.rename(&format!("{from}.{suffix}"), &format!("{to}.{suffix}"))?;
        }
        Ok(())
    }

    /// Makes one layer of several, whose outputs follow each other. `to` lacks only the suffix.
    pub(super) fn fuse(&mut self, layers: &[String; 3], to: &str) -> Result<()> {
        for suffix in self.suffixes(&layers[0]) {
            let stack = self.stack(&layers.each_ref().map(|layer| format!("{layer}.{suffix}")))?;
            self.put(&format!("{to}{suffix}"), stack);
        }
        Ok(())
    }

    /// Takes tensors of one shape, as the rows of one.
    pub(super) fn stack(&mut self, names: &[String]) -> Result<StoredTensor> {
        let parts = names.iter().map(|name| self.take(name)).collect::<Result<_>>()?;
        let misfit = || self.file.inconsistent(format!("{} differ in shape", names.join(" and ")));
        StoredTensor::stacked(parts).ok_or_else(misfit)
    }

    /// Moves what the blocks of every family have, to `list`.
    pub(super) fn blocks(&mut self, list: &str, names: &BlockNames) -> Result<()> {
        let [up, down] = self.up_and_down()?;
        let [first, second] = names.norms;
        let layers = [
            ("ln1", first),
            ("ln2", second),
            ("attn_out", names.output),
            (up, names.up),
            (down, names.down),
        ];
        for index in 0..self.layers {
            let (from, to) = (format!("v.blk.{index}"), format!("{list}.{index}"));
            for (own, name) in layers {
                self.layer(&format!("{from}.{own}"), &format!("{to}.{name}"))?;
            }
            let separate = ["q", "k", "v"].map(|part| format!("{from}.attn_{part}"));
            match names.qkv {
                [name] if self.has(&format!("{from}.attn_qkv.weight")) => {
                    self.layer(&format!("{from}.attn_qkv"), &format!("{to}.{name}"))?;
                }
                [name] => self.fuse(&separate, &format!("{to}.{name}."))?,
                names => {
                    for (own, name) in separate.iter().zip(names) {
                        self.layer(own, &format!("{to}.{name}"))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Moves one more tensor of each block to `list`.
    pub(super) fn in_each_block(&mut self, list: &str, from: &str, to: &str) -> Result<()> {
        (0..self.layers).try_for_each(|index| {
            self.rename(&format!("v.blk.{index}.{from}"), &format!("{list}.{index}.{to}"))
        })
    }

    /// Moves a whole SigLIP tower to `place`.
    pub(super) fn siglip(&mut self, place: &str) -> Result<()> {
        self.layer("v.patch_embd", &format!("{place}.embeddings.patch_embedding"))?;
        let table = format!("{place}.embeddings.position_embedding.weight");
        self.rename("v.position_embd.weight", &table)?;
        self.layer("v.post_ln", &format!("{place}.post_layernorm"))?;
        self.blocks(&format!("{place}.encoder.layers"), &CLIP_BLOCK)
    }

    /// A tensor that has no place would change the answers if llama.cpp ran the file.
    pub(super) fn into_tensors(self) -> Result<BTreeMap<String, StoredTensor>> {
        match self.left.keys().next() {
            Some(name) => Err(self.file.unsupported(format!("the tensor {}", shortened(name)))),
            None => Ok(self.placed),
        }
    }

    fn suffixes(&self, layer: &str) -> &'static [&'static str] {
        if self.has(&format!("{layer}.bias")) { &["weight", "bias"] } else { &["weight"] }
    }

    /// Older converters gave each of the MLP's layers the other's name.
    fn up_and_down(&self) -> Result<[&'static str; 2]> {
        let is_swapped = match self.matrix("v.blk.0.ffn_down.weight")? {
            // Only those converters wrote this key.
            [outputs, inputs] if outputs == inputs => {
                self.file.metadata.get::<bool>("clip.has_text_encoder")?.is_some()
            }
            [_, inputs] => inputs == self.width,
        };
        Ok(if is_swapped { ["ffn_down", "ffn_up"] } else { ["ffn_up", "ffn_down"] })
    }
}
