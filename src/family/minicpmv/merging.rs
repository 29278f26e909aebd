//! Version 4.6's tower. One merger among its blocks and another after them each make one token of
//! two by two. The patches come in an order that keeps what is merged together.

use ndarray::{Array1, Axis};
use serde_json::json;

use super::POSITIONS;
use crate::backend::tensor::Tensor;
use crate::checkpoint::{Config, Scope, Weights};
use crate::error::{Result, bail};
use crate::graph::{Activation, Graph, MatrixRole, Op, Value};
use crate::image::{Normalization, RgbImage};
use crate::network::{ClipTower, Norm, PATCHES, buckets_by_division, mlp, sum_parts};

/// The tokens that a merger makes one of.
const MERGED: usize = 4;

pub(super) struct MergingTower {
    siglip: ClipTower,
    /// The block that the window merger follows. The mode `4x` goes without it.
    merger_after: Option<usize>,
    /// Of the window merger's MLP.
    merger_width: usize,
}

impl MergingTower {
    pub(super) fn new(config: &Config, processor: &Config) -> Result<Self> {
        let vision = config.section("vision_config")?;
        // transformers has the number 4 in its code, and fails on any other sizes.
        vision.refuse_unless("window_kernel_size", json!([2, 2]))?;
        config.refuse_unless("merge_kernel_size", json!([2, 2]))?;
        config.refuse_unless("merger_times", 1)?;
        config.refuse_unless("drop_vision_last_layer", false)?;
        let siglip = ClipTower::siglip(&vision)?;

        let merger_after = merges_twice(config, processor)?.then(|| {
            let block = config.get_or("insert_layer_id", 6)?;
            if block >= siglip.blocks.layers {
                bail!(InvalidModel, "insert_layer_id in {} is past the tower", config.place());
            }
            Ok(block)
        });
        Ok(Self {
            merger_after: merger_after.transpose()?,
            merger_width: MERGED * vision.size_or("intermediate_size", 3072)?,
            siglip,
        })
    }

    /// Pixels along the side of one token.
    pub(super) fn cell(&self) -> usize {
        self.siglip.patch_size * self.patches_along_a_cell()
    }

    fn patches_along_a_cell(&self) -> usize {
        if self.merger_after.is_some() { 4 } else { 2 }
    }

    pub(super) fn build(&self, weights: &Weights, width: usize) -> Result<Graph> {
        let (mut graph, tower) = (Graph::default(), weights.first_of(ClipTower::PLACES));
        let blocks = &self.siglip.blocks;
        let mut hidden = self.siglip.embed(&mut graph, &tower, Some(POSITIONS))?;
        for index in 0..blocks.layers {
            hidden = blocks.build_one(&mut graph, &tower.at("encoder.layers").at(index), hidden)?;
            if Some(index) == self.merger_after {
                hidden = self.merge_windows(&mut graph, &tower.at("vit_merger"), hidden)?;
            }
        }
        let input = blocks.norm.apply(&mut graph, &tower.at("post_layernorm"), hidden)?;

        let merger = weights.first_of(&["model.merger", "merger"]).at("mlp.0");
        let cells = graph.add(merger.path(), Op::Join { input, count: MERGED });
        let cells = Norm::Layer(1e-6).apply(&mut graph, &merger.at("pre_norm"), cells)?;
        let layers = two_layers(&merger, cells.width, width);
        let features = mlp(&mut graph, cells, layers, Activation::Gelu, MatrixRole::TowerEnd)?;
        graph.output("features", features);
        Ok(graph)
    }

    /// The patches of a window attend to each other. Its token is their mean, plus an MLP of them.
    fn merge_windows(&self, graph: &mut Graph, merger: &Scope<'_>, input: Value) -> Result<Value> {
        let (blocks, name) = (&self.siglip.blocks, merger.path());
        let windows = graph.add(name, Op::Rows { input, tokens: Some(MERGED) });
        let input = blocks.build_attention(graph, merger, windows)?;
        let input = graph.add(name, Op::Rows { input, tokens: None });
        let windows = graph.add(name, Op::Join { input, count: MERGED });

        let normed = blocks.norm.apply(graph, &merger.at("pre_norm"), windows)?;
        let layers = two_layers(merger, self.merger_width, blocks.width);
        let update = mlp(graph, normed, layers, Activation::GeluTanh, MatrixRole::Tower)?;
        let sum = sum_parts(graph, windows, MERGED);
        let mean = graph.add(name, Op::Scale(sum, 1.0 / MERGED as f32));
        Ok(graph.add(name, Op::Add(mean, update)))
    }

    pub(super) fn inputs(
        &self,
        view: &RgbImage,
        normalization: &Normalization,
    ) -> Vec<(&'static str, Tensor)> {
        let (patch, side) = (self.siglip.patch_size, self.siglip.side());
        let [columns, rows] = [view.width(), view.height()].map(|length| length as usize / patch);
        let places = self.places(columns, rows);
        // The view is stretched over the position table, whatever its shape.
        let [across, down] = [columns, rows].map(|patches| buckets_by_division(patches, side));
        let positions =
            places.iter().map(|&[row, column]| (down[row] * side + across[column]) as i64);
        let order = Vec::from_iter(places.iter().map(|[row, column]| row * columns + column));
        let patches = normalization.patches(view, patch).select(Axis(0), &order);
        vec![
            (PATCHES, patches.insert_axis(Axis(0)).into()),
            (POSITIONS, Array1::from_iter(positions).into()),
        ]
    }

    /// The row and column of each patch: cell by cell, and within a cell quarter by quarter.
    fn places(&self, columns: usize, rows: usize) -> Vec<[usize; 2]> {
        let mut side = self.patches_along_a_cell();
        let starts = |length: usize| (0..length).step_by(side);
        let mut corners = Vec::from_iter(
            starts(rows).flat_map(|row| starts(columns).map(move |column| [row, column])),
        );
        while side > 1 {
            side /= 2;
            let quarters = |[row, column]: [usize; 2]| {
                [0, 1, 2, 3].map(|at| [row + at / 2 * side, column + at % 2 * side])
            };
            corners = corners.into_iter().flat_map(quarters).collect();
        }
        corners
    }
}

fn two_layers<'a>(merger: &Scope<'a>, inner: usize, width: usize) -> [(Scope<'a>, usize); 2] {
    [("linear_1", inner), ("linear_2", width)]
        .map(|(name, width)| (merger.biased(true).at(name), width))
}

/// The model and its processor each have a `downsample_mode`, and work together only if they agree.
fn merges_twice(config: &Config, processor: &Config) -> Result<bool> {
    let mode = |file: &Config| file.get_or("downsample_mode", "16x".to_owned());
    let (of_model, of_processor) = (mode(config)?, mode(processor)?);
    if !["4x", "16x"].contains(&of_model.as_str()) {
        bail!(
            UnsupportedModel,
            "downsample_mode in {} is {of_model:?}; \"4x\" and \"16x\" are supported",
            config.place()
        );
    }
    if of_model != of_processor {
        bail!(
            InvalidModel,
            "downsample_mode is {of_model:?} for {} and {of_processor:?} for {}; set it in both",
            config.place(),
            processor.place()
        );
    }
    Ok(of_model == "16x")
}
