//! InternViT with its projector.

use crate::checkpoint::{Config, Scope, Weights};
use crate::error::{Result, bail};
use crate::graph::{Activation, Graph, MatrixRole, Value};
use crate::network::{
    BlockNames, Blocks, Norm, TokenGrid, add_positions, embed_patches, mlp, space_to_depth,
};

/// What one form's checkpoints call the tower's parts.
pub(super) struct Names {
    pub(super) tower: &'static [&'static str],
    pub(super) class_token: &'static str,
    pub(super) patches: &'static str,
    pub(super) positions: &'static str,
    pub(super) list: &'static str,
    pub(super) block: BlockNames,
    pub(super) projector: &'static [&'static str],
    /// Its norm and its two layers.
    pub(super) projector_parts: [&'static str; 3],
}

pub(super) struct Tower {
    names: &'static Names,
    pub(super) blocks: Blocks,
    /// Pixels along a view's side.
    pub(super) tile: usize,
    pub(super) patch: usize,
    /// Patches along a side of the block that becomes one token.
    factor: usize,
    pub(super) blocks_by_column: bool,
    pub(super) has_last_norm: bool,
    /// The width between the projector's layers, if it is not the decoder's.
    pub(super) projector_width: Option<usize>,
    pub(super) projector_bias: bool,
    pub(super) projector_activation: Activation,
}

impl Tower {
    pub(super) fn new(
        config: &Config,
        vision: &Config,
        names: &'static Names,
        [tile, patch]: [usize; 2],
        feature_layer: isize,
    ) -> Result<Self> {
        let mut blocks = Blocks::new(vision, &names.block)?;
        let epsilon = vision.get_or("layer_norm_eps", 1e-6)?;
        if vision.require::<String>("norm_type")? == "rms_norm" {
            blocks.norm = Norm::Rms(epsilon);
        }
        blocks.qkv_bias = vision.get("qkv_bias")?.or(vision.get("attention_bias")?) == Some(true);
        let normalises = vision.get("qk_normalization")?.or(vision.get("use_qk_norm")?);
        blocks.qk_norm = (normalises == Some(true)).then_some(epsilon);

        blocks.end_at(feature_layer, config)?;
        let factor = config.get_or::<f64>("downsample_ratio", 0.5)?.recip().round() as usize;
        if tile < patch || !(tile / patch).is_multiple_of(factor) {
            bail!(InvalidModel, "downsample_ratio in {} does not suit its tower", config.place());
        }
        Ok(Self {
            names,
            blocks,
            tile,
            patch,
            factor,
            blocks_by_column: false,
            has_last_norm: false,
            projector_width: None,
            projector_bias: true,
            projector_activation: Activation::Gelu,
        })
    }

    fn side(&self) -> usize {
        self.tile / self.patch
    }

    /// For one view.
    pub(super) fn tokens(&self) -> usize {
        (self.side() / self.factor).pow(2)
    }

    /// The graph takes one patch of zeros before the real ones, to become the class token.
    pub(super) fn build(&self, weights: &Weights, width: usize) -> Result<Graph> {
        let (mut graph, tower) = (Graph::default(), weights.first_of(self.names.tower));
        let hidden = self.embed(&mut graph, &tower.at("embeddings"))?;
        let mut hidden = self.blocks.build(&mut graph, &tower.at(self.names.list), hidden)?;
        if self.has_last_norm {
            let norm = Norm::Layer(self.blocks.norm.epsilon());
            hidden = norm.apply(&mut graph, &tower.at("layernorm"), hidden)?;
        }
        let grid = TokenGrid { skipped: 1, side: self.side() };
        let blocks = space_to_depth(&mut graph, hidden, grid, self.factor, self.blocks_by_column);

        let projector = weights.first_of(self.names.projector).biased(self.projector_bias);
        let [norm, first, second] = self.names.projector_parts.map(|part| projector.at(part));
        let normed = Norm::Layer(1e-5).apply(&mut graph, &norm, blocks)?;
        let layers = [(first, self.projector_width.unwrap_or(width)), (second, width)];
        let features =
            mlp(&mut graph, normed, layers, self.projector_activation, MatrixRole::TowerEnd)?;
        graph.output("features", features);
        Ok(graph)
    }

    fn embed(&self, graph: &mut Graph, scope: &Scope<'_>) -> Result<Value> {
        let (layer, width) = (scope.at(self.names.patches), self.blocks.width);
        let patches = embed_patches(graph, &layer, self.patch, width)?;
        let class_token = scope.tensor(self.names.class_token, &[1, 1, width])?.to_vec();
        let bias = layer.vector("bias", width)?;
        let table = scope.tensor(self.names.positions, &[1, 1 + self.side().pow(2), width])?;
        Ok(add_positions(graph, patches, table.to_vec(), [&class_token, &bias], None))
    }
}
