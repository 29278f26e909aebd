//! The towers of CLIP and SigLIP: patches, a learned table of positions, and blocks.
//!
//! CLIP has a class token and a first norm, and is read before its last norm. SigLIP has a bias on
//! its patches, and a last norm.

use serde_json::json;

use super::{BlockNames, Blocks, MlpNames, Qkv, add_positions, embed_patches};
use crate::checkpoint::{Config, Scope};
use crate::error::{Result, bail};
use crate::graph::{Graph, Value};

const NAMES: BlockNames = BlockNames {
    norms: ["layer_norm1", "layer_norm2"],
    attention: "self_attn",
    qkv: Qkv::Separate,
    output: "out_proj",
    mlp: MlpNames::USUAL,
    scales: None,
};

#[derive(Clone, Debug)]
pub(crate) struct ClipTower {
    /// Pixels along a side of the position table.
    pub(crate) image_size: usize,
    pub(crate) patch_size: usize,
    pub(crate) blocks: Blocks,
    has_class_token: bool,
}

impl ClipTower {
    /// Where transformers' releases have saved a model's `vision_tower`.
    pub(crate) const PLACES: &[&str] = &[
        "vision_tower.vision_model",
        "model.vision_tower.vision_model",
        "vision_tower",
        "model.vision_tower",
    ];

    pub(crate) fn clip(config: &Config) -> Result<Self> {
        let defaults =
            json!({ "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "patch_size": 32 });
        Ok(Self { has_class_token: true, ..Self::siglip(&config.with_defaults(defaults))? })
    }

    pub(crate) fn siglip(config: &Config) -> Result<Self> {
        let config = config.with_defaults(json!({
            "hidden_act": "gelu_pytorch_tanh",
            "hidden_size": 768,
            "intermediate_size": 3072,
            "num_attention_heads": 12,
            "num_hidden_layers": 12,
        }));
        let (image_size, patch_size) =
            (config.size_or("image_size", 224)?, config.size_or("patch_size", 16)?);
        if patch_size > image_size {
            bail!(InvalidModel, "patch_size in {} is larger than image_size", config.place());
        }
        let blocks = Blocks::new(&config, &NAMES)?;
        Ok(Self { image_size, patch_size, blocks, has_class_token: false })
    }

    /// Patches along a side of the position table.
    pub(crate) fn side(&self) -> usize {
        self.image_size / self.patch_size
    }

    /// Gives one token for each patch, after any class token. `positions_port` is as in
    /// [`add_positions`].
    pub(crate) fn build(
        &self,
        graph: &mut Graph,
        tower: &Scope<'_>,
        positions_port: Option<&'static str>,
    ) -> Result<Value> {
        let hidden = self.embed(graph, tower, positions_port)?;
        let hidden = self.blocks.build(graph, &tower.at("encoder.layers"), hidden)?;
        if self.has_class_token {
            return Ok(hidden);
        }
        self.blocks.norm.apply(graph, &tower.at("post_layernorm"), hidden)
    }

    /// What the first block reads.
    pub(crate) fn embed(
        &self,
        graph: &mut Graph,
        tower: &Scope<'_>,
        positions_port: Option<&'static str>,
    ) -> Result<Value> {
        let (scope, width) = (tower.at("embeddings"), self.blocks.width);
        let patches = embed_patches(graph, &scope.at("patch_embedding"), self.patch_size, width)?;
        let rows = usize::from(self.has_class_token) + self.side().pow(2);
        let table = scope.tensor("position_embedding.weight", &[rows, width])?.to_vec();
        if self.has_class_token {
            let class_token = scope.vector("class_embedding", width)?;
            let hidden = add_positions(graph, patches, table, [&class_token, &[]], positions_port);
            return self.blocks.norm.apply(graph, &tower.at("pre_layrnorm"), hidden);
        }
        let bias = scope.vector("patch_embedding.bias", width)?;
        Ok(add_positions(graph, patches, table, [&[], &bias], positions_port))
    }
}
