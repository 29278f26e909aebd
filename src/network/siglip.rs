//! The SigLIP tower: patches, a learned table of positions, blocks, and a last norm.

use super::{BlockNames, Blocks, Qkv, embed_patches};
use crate::checkpoint::{Config, Scope};
use crate::error::Result;
use crate::graph::{Graph, Op, Value};

const NAMES: BlockNames = BlockNames {
    norms: ["layer_norm1", "layer_norm2"],
    attention: "self_attn",
    qkv: Qkv::Separate,
    output: "out_proj",
    scales: None,
};

#[derive(Clone, Debug)]
pub(crate) struct Siglip {
    /// Pixels along a side of the position table.
    pub(crate) image_size: usize,
    pub(crate) patch_size: usize,
    pub(crate) blocks: Blocks,
}

impl Siglip {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        let config = config.with_defaults(serde_json::json!({
            "hidden_act": "gelu_pytorch_tanh",
            "hidden_size": 768,
            "intermediate_size": 3072,
            "num_attention_heads": 12,
            "num_hidden_layers": 12,
        }));
        Ok(Self {
            image_size: config.size_or("image_size", 224)?,
            patch_size: config.size_or("patch_size", 16)?,
            blocks: Blocks::new(&config, &NAMES)?,
        })
    }

    /// Patches along a side of the position table.
    pub(crate) fn side(&self) -> usize {
        self.image_size / self.patch_size
    }

    /// Gives one token for each patch. A view of any size picks its rows of the position table
    /// through `positions_port`; without one, a view fills the table.
    pub(crate) fn build(
        &self,
        graph: &mut Graph,
        tower: &Scope<'_>,
        positions_port: Option<&'static str>,
    ) -> Result<Value> {
        let (scope, width) = (tower.at("embeddings"), self.blocks.width);
        let patches = embed_patches(graph, &scope.at("patch_embedding"), self.patch_size, width)?;
        let bias = scope.vector("patch_embedding.bias", width)?;
        let mut values =
            scope.tensor("position_embedding.weight", &[self.side().pow(2), width])?.to_vec();
        values.iter_mut().zip(bias.iter().cycle()).for_each(|(value, bias)| *value += bias);
        let mut positions = graph.add(scope.path(), Op::Constant { values, width });
        if let Some(port) = positions_port {
            positions = graph.add(scope.path(), Op::Select { input: positions, port });
        }
        let hidden = graph.add(scope.path(), Op::Add(patches, positions));
        let hidden = self.blocks.build(graph, &tower.at("encoder.layers"), hidden, None)?;
        self.blocks.norm.apply(graph, &tower.at("post_layernorm"), hidden)
    }
}
