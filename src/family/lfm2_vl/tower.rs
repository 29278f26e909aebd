//! SigLIP2 at any shape, with its projector. The patches come cell by cell, so that a token's are
//! neighbours.

use ndarray::{Array2, Axis};

use crate::backend::tensor::Tensor;
use crate::checkpoint::{Config, Scope, Weights};
use crate::error::{Result, bail};
use crate::graph::{Activation, Graph, Matrix, MatrixRole, Op, Value};
use crate::network::{Blocks, ClipTower, Norm, PATCHES, activation, mlp, transposed_linear};

/// f32 `[1, patches, rows of the position table]`: how much each row counts for each patch.
const SHARES: &str = "position_shares";
const ROLE: MatrixRole = MatrixRole::TowerEnd;

pub(super) struct Tower {
    siglip: ClipTower,
    /// The blocks up to `vision_feature_layer`.
    first_blocks: Blocks,
    table_side: usize,
    /// Patches along a side of the cell that becomes one token.
    pub(super) factor: usize,
    projector_norm: bool,
    projector_width: usize,
    projector_bias: bool,
    projector_activation: Activation,
}

impl Tower {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let vision = config.section("vision_config")?;
        vision.refuse_unless("model_type", "siglip2_vision_model")?;
        let positions = vision.size_or("num_patches", 256)?;
        if positions.isqrt().pow(2) != positions {
            bail!(InvalidModel, "num_patches in {} is not a square", vision.place());
        }
        let siglip = ClipTower::siglip(&vision)?;
        let mut first_blocks = siglip.blocks.clone();
        first_blocks.end_at(config.get_or("vision_feature_layer", -1)?, config)?;
        Ok(Self {
            siglip,
            first_blocks,
            table_side: positions.isqrt(),
            factor: config.size_or("downsample_factor", 2)?,
            projector_norm: config.get_or("projector_use_layernorm", true)?,
            projector_width: config.size_or("projector_hidden_size", 2560)?,
            projector_bias: config.get_or("projector_bias", true)?,
            projector_activation: activation(config, "projector_hidden_act", Activation::Gelu)?,
        })
    }

    pub(super) fn patch(&self) -> usize {
        self.siglip.patch_size
    }

    pub(super) fn build(&self, weights: &Weights, width: usize) -> Result<Graph> {
        let (mut graph, tower) = (Graph::default(), weights.first_of(ClipTower::PLACES));
        let hidden = self.embed(&mut graph, &tower.at("embeddings"))?;
        // transformers ignores `vision_feature_layer`, but a checkpoint may end there.
        let list = tower.at("encoder.layers");
        let is_cut = !list.at(self.first_blocks.layers).has("layer_norm1.weight");
        let blocks = if is_cut { &self.first_blocks } else { &self.siglip.blocks };
        let hidden = blocks.build(&mut graph, &list, hidden)?;
        let input = blocks.norm.apply(&mut graph, &tower.at("post_layernorm"), hidden)?;

        let projector = weights.first_of(&["model.multi_modal_projector", "multi_modal_projector"]);
        let mut cells = graph.add(projector.path(), Op::Join { input, count: self.factor.pow(2) });
        if self.projector_norm {
            cells = Norm::Layer(1e-5).apply(&mut graph, &projector.at("layer_norm"), cells)?;
        }
        let layers = [("linear_1", self.projector_width), ("linear_2", width)]
            .map(|(name, width)| (projector.biased(self.projector_bias).at(name), width));
        let features = mlp(&mut graph, cells, layers, self.projector_activation, ROLE)?;
        graph.output("features", features);
        Ok(graph)
    }

    fn embed(&self, graph: &mut Graph, scope: &Scope<'_>) -> Result<Value> {
        let (layer, width, plane) =
            (scope.at("patch_embedding"), self.siglip.blocks.width, self.patch().pow(2));
        // Its columns go pixel by pixel, and the port's channel by channel.
        let stored = layer.tensor("weight", &[width, 3 * plane])?.to_vec();
        let weight = Matrix::computed(Array2::from_shape_fn((width, 3 * plane), |(row, at)| {
            stored[(row * plane + at % plane) * 3 + at / plane]
        }));
        let (input, bias) = (graph.input(PATCHES, 3 * plane), Some(layer.vector("bias", width)?));
        let patches = graph.add(layer.path(), Op::Linear { input, weight, bias, role: ROLE });

        let (table, shares) =
            (scope.at("position_embedding"), graph.input(SHARES, self.table_side.pow(2)));
        let positions = transposed_linear(graph, &table, "weight", shares, width)?;
        Ok(graph.add(scope.path(), Op::Add(patches, positions)))
    }

    /// For a view whose `patches` come in rows of `columns`.
    pub(super) fn inputs(
        &self,
        patches: &Array2<f32>,
        columns: usize,
    ) -> [(&'static str, Tensor); 2] {
        let (factor, side, cells) = (self.factor, self.table_side, columns / self.factor);
        let order = Vec::from_iter((0..patches.nrows()).map(|index| {
            let (cell, within) = (index / factor.pow(2), index % factor.pow(2));
            let row = cell / cells * factor + within / factor;
            row * columns + cell % cells * factor + within % factor
        }));
        let [down, across] = [patches.nrows() / columns, columns].map(|to| resampling(side, to));
        let shares = Array2::from_shape_fn((order.len(), side * side), |(patch, place)| {
            let (row, column) = (order[patch] / columns, order[patch] % columns);
            down[[row, place / side]] * across[[column, place % side]]
        });
        [(PATCHES, patches.select(Axis(0), &order)), (SHARES, shares)]
            .map(|(port, rows)| (port, rows.insert_axis(Axis(0)).into()))
    }
}

/// `[to, from]`: the weights of a linear interpolation, widened where it shrinks so that every
/// source counts.
fn resampling(from: usize, to: usize) -> Array2<f32> {
    let step = from as f32 / to as f32;
    let weights = Array2::from_shape_fn((to, from), |(target, source)| {
        let centre = (target as f32 + 0.5) * step - 0.5;
        (1.0 - (source as f32 - centre).abs() / step.max(1.0)).max(0.0)
    });
    &weights / &weights.sum_axis(Axis(1)).insert_axis(Axis(1))
}
