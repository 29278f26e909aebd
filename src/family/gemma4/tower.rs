//! The tower's graph, and its inputs. Its patches come cell by cell, so that a token's are
//! neighbours.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis};
use serde_json::json;

use super::BUDGETS;
use crate::backend::tensor::Tensor;
use crate::checkpoint::{Config, Scope, Weights};
use crate::error::{Result, bail};
use crate::graph::{Activation, Attention, Graph, Matrix, MatrixRole, Op, Value};
use crate::network::{Norm, PATCHES, Projection, activation, frequencies, linear, sum_parts};

const ROTARY_PORTS: [&str; 2] = ["rotary_cos", "rotary_sin"];
/// i64 `[patches]`: where each patch lies in the view.
const PLACE_PORTS: [&str; 2] = ["patch_columns", "patch_rows"];

pub(super) struct Tower {
    pub(super) patch: usize,
    /// Patches along a side of the cell that becomes one token.
    pub(super) pool: usize,
    /// The rows of each axis's table of positions.
    pub(super) places: usize,
    width: usize,
    layers: usize,
    heads: usize,
    head_width: usize,
    mlp_width: usize,
    feature_width: usize,
    activation: Activation,
    epsilon: f32,
    theta: f32,
    /// Its blocks' linear layers have bounds on what goes in and what comes out.
    is_clipped: bool,
    standardizes: bool,
}

impl Tower {
    pub(super) fn new(vision: &Config, feature_width: usize) -> Result<Self> {
        let heads = vision.size_or("num_attention_heads", 12)?;
        let head_width = vision.size_or("head_dim", 64)?;
        vision.refuse_general_keys()?;
        let with_key_heads = vision.with_defaults(json!({ "num_key_value_heads": 12 }));
        with_key_heads.refuse_unless("num_key_value_heads", heads)?;
        if !head_width.is_multiple_of(4) {
            bail!(InvalidModel, "head_dim in {} must be a multiple of 4", vision.place());
        }
        vision.refuse_unless("rope_scaling", json!({}))?;
        let rope = vision.section("rope_parameters")?;
        if rope.get::<String>("rope_type")?.is_some_and(|kind| kind != "default") {
            rope.refuse_unless("rope_type", "axial")?;
        }
        Ok(Self {
            patch: vision.size_or("patch_size", 16)?,
            pool: vision.size_or("pooling_kernel_size", 3)?,
            places: vision.size_or("position_embedding_size", 10_240)?,
            width: vision.size_or("hidden_size", 768)?,
            layers: vision.size_or("num_hidden_layers", 16)?,
            heads,
            head_width,
            mlp_width: vision.size_or("intermediate_size", 3072)?,
            feature_width,
            activation: activation(vision, "hidden_activation", Activation::GeluTanh)?,
            epsilon: vision.get_or("rms_norm_eps", 1e-6)?,
            theta: rope.get_or("rope_theta", vision.get_or("rope_theta", 100.0)?)?,
            is_clipped: vision.get_or("use_clipped_linears", false)?,
            standardizes: vision.get_or("standardize", false)?,
        })
    }

    /// `patches` come row by row, in rows of `columns`.
    pub(super) fn inputs(
        &self,
        patches: &Array2<f32>,
        columns: usize,
    ) -> Vec<(&'static str, Tensor)> {
        let (pool, cells, quarter) = (self.pool, columns / self.pool, self.head_width / 4);
        let places = Vec::from_iter((0..patches.nrows()).map(|index| {
            let (cell, within) = (index / (pool * pool), index % (pool * pool));
            [cell % cells * pool + within % pool, cell / cells * pool + within / pool]
        }));
        let order = Vec::from_iter(places.iter().map(|[column, row]| row * columns + column));
        let frequencies = Vec::from_iter(frequencies(self.theta, quarter));
        let angles = Array2::from_shape_fn((places.len(), 2 * quarter), |(patch, pair)| {
            places[patch][pair / quarter] as f32 * frequencies[pair % quarter]
        });
        let along = |axis: usize| Array1::from_iter(places.iter().map(|place| place[axis] as i64));
        vec![
            (PATCHES, patches.select(Axis(0), &order).insert_axis(Axis(0)).into()),
            (PLACE_PORTS[0], along(0).into()),
            (PLACE_PORTS[1], along(1).into()),
            (ROTARY_PORTS[0], angles.cos().insert_axis(Axis(0)).into()),
            (ROTARY_PORTS[1], angles.sin().insert_axis(Axis(0)).into()),
        ]
    }

    pub(super) fn build(&self, weights: &Weights) -> Result<Graph> {
        let (mut graph, norm) = (Graph::default(), Norm::Rms(self.epsilon));
        let tower = weights.first_of(&["model.vision_tower", "vision_tower"]);
        let mut hidden = self.embed(&mut graph, &tower.at("patch_embedder"))?;
        let rotary = ROTARY_PORTS.map(|port| graph.input(port, self.head_width / 2));
        for index in 0..self.layers {
            let block = tower.at("encoder.layers").at(index);
            let normed = norm.apply(&mut graph, &block.at("input_layernorm"), hidden)?;
            let update = self.attend(&mut graph, &block.at("self_attn"), normed, rotary)?;
            let update = norm.apply(&mut graph, &block.at("post_attention_layernorm"), update)?;
            hidden = graph.add(block.path(), Op::Add(hidden, update));

            let normed = norm.apply(&mut graph, &block.at("pre_feedforward_layernorm"), hidden)?;
            let update = self.mlp(&mut graph, &block.at("mlp"), normed)?;
            let update = norm.apply(&mut graph, &block.at("post_feedforward_layernorm"), update)?;
            hidden = graph.add(block.path(), Op::Add(hidden, update));
        }
        let tokens = self.pool_and_normalize(&mut graph, &tower, hidden)?;
        let embedder = weights.first_of(&["model.embed_vision", "embed_vision"]);
        let (layer, role) = (embedder.at("embedding_projection"), MatrixRole::TowerEnd);
        let features = linear(&mut graph, &layer, tokens, self.feature_width, role)?;
        graph.output("features", features);
        Ok(graph)
    }

    fn embed(&self, graph: &mut Graph, embedder: &Scope<'_>) -> Result<Value> {
        let (name, width, plane) = (embedder.path(), self.width, self.patch.pow(2));
        // Its columns go by pixel, and those of our patches by channel.
        let stored = embedder.tensor("input_proj.weight", &[width, 3 * plane])?.to_vec();
        let weight = Matrix::computed(Array2::from_shape_fn((width, 3 * plane), |(row, at)| {
            stored[(row * plane + at % plane) * 3 + at / plane]
        }));
        let (input, role) = (graph.input(PATCHES, 3 * plane), MatrixRole::TowerEnd);
        let mut hidden = graph.add(name, Op::Linear { input, weight, bias: None, role });

        let tables = embedder.tensor("position_embedding_table", &[2, self.places, width])?;
        // No view is longer than the largest budget in one line.
        let reached = self.places.min(BUDGETS[BUDGETS.len() - 1] * self.pool);
        for (axis, port) in PLACE_PORTS.into_iter().enumerate() {
            let values = tables.rows(axis..axis + 1).read(0..reached * width);
            let input = graph.add(name, Op::Constant { values, width });
            let positions = graph.add(name, Op::Select { input, port });
            hidden = graph.add(name, Op::Add(hidden, positions));
        }
        Ok(hidden)
    }

    fn attend(
        &self,
        graph: &mut Graph,
        scope: &Scope<'_>,
        input: Value,
        [cos, sin]: [Value; 2],
    ) -> Result<Value> {
        let (name, head_width, epsilon) = (scope.path(), self.head_width, self.epsilon);
        let (width, mut input) = (self.heads * head_width, Input::new(input));
        // The gain undoes the scale of attention, which this tower does not have.
        let mut turned = |letter: &str, gain: f32| -> Result<Value> {
            let mut layer = self.layer(scope, &format!("{letter}_proj"), width, self.width)?;
            layer.rows = layer.rows.rows(self.rotary_order(self.heads));
            let input = layer.apply(graph, &mut input, MatrixRole::Tower);
            let stored = scope.vector(&format!("{letter}_norm.weight"), head_width)?;
            let weight = self.rotary_order(1).flatten().map(|at| stored[at] * gain).collect();
            let input = graph.add(name, Op::RmsNorm { input, weight, epsilon });
            Ok(graph.add(name, Op::Rotary { input, cos, sin }))
        };
        let (query, key) = (turned("q", (head_width as f32).sqrt())?, turned("k", 1.0)?);
        let layer = self.layer(scope, "v_proj", width, self.width)?;
        let input = layer.apply(graph, &mut input, MatrixRole::Tower);
        let value = graph.add(name, Op::RmsNorm { input, weight: vec![1.0; head_width], epsilon });
        let attended = graph.add(name, Op::Attention(Attention { query, key, value, head_width }));
        let output = self.layer(scope, "o_proj", self.width, width)?;
        Ok(output.apply(graph, &mut Input::new(attended), MatrixRole::Tower))
    }

    /// The reference turns each half of a head on its own: one by the column, and one by the row.
    /// With its middle quarters swapped, a head turns as a whole.
    fn rotary_order(&self, heads: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let size = self.head_width / 4;
        let quarters = (0..heads).flat_map(|head| [0, 2, 1, 3].map(|quarter| 4 * head + quarter));
        quarters.map(move |quarter| quarter * size..(quarter + 1) * size)
    }

    fn mlp(&self, graph: &mut Graph, scope: &Scope<'_>, input: Value) -> Result<Value> {
        let mut input = Input::new(input);
        let [gate, up] = ["gate_proj", "up_proj"].map(|name| {
            let layer = self.layer(scope, name, self.mlp_width, self.width);
            layer.map(|layer| layer.apply(graph, &mut input, MatrixRole::Tower))
        });
        let gate = graph.add(scope.path(), Op::Activation(gate?, self.activation));
        let inner = graph.add(scope.path(), Op::Multiply(gate, up?));
        let down = self.layer(scope, "down_proj", self.width, self.mlp_width)?;
        Ok(down.apply(graph, &mut Input::new(inner), MatrixRole::TowerDown))
    }

    /// The reference multiplies each cell's mean by the root of the width, which takes it past the
    /// range of half precision. The norm undoes any factor, so here only its epsilon knows of it.
    fn pool_and_normalize(
        &self,
        graph: &mut Graph,
        tower: &Scope<'_>,
        patches: Value,
    ) -> Result<Value> {
        let (name, width, count) = (tower.path(), self.width, self.pool * self.pool);
        let factor = (width as f32).sqrt() / count as f32;
        let cells = graph.add(name, Op::Join { input: patches, count });
        let mut input = sum_parts(graph, cells, count);
        if self.standardizes {
            let offsets = tower.vector("std_bias", width)?.into_iter().map(|bias| -bias / factor);
            let [offsets, scales] = [offsets.collect(), tower.vector("std_scale", width)?]
                .map(|values| graph.add(name, Op::Constant { values, width }));
            input = graph.add(name, Op::Add(input, offsets));
            input = graph.add(name, Op::Multiply(input, scales));
        }
        let (weight, epsilon) = (vec![1.0; width], self.epsilon / (factor * factor));
        Ok(graph.add(name, Op::RmsNorm { input, weight, epsilon }))
    }

    fn layer(&self, part: &Scope<'_>, name: &str, outputs: usize, inputs: usize) -> Result<Layer> {
        let layer = part.at(name);
        let bounds = |end| self.is_clipped.then(|| Bounds::of(&layer, end)).transpose();
        Ok(Layer {
            name: layer.path().into(),
            rows: Projection::of(&layer.at("linear"), outputs, inputs)?,
            input: bounds("input")?.unwrap_or(Bounds::OPEN),
            output: bounds("output")?.unwrap_or(Bounds::OPEN),
        })
    }
}

/// A block's linear layer.
struct Layer {
    name: String,
    rows: Projection,
    input: Bounds,
    output: Bounds,
}

impl Layer {
    fn apply(self, graph: &mut Graph, input: &mut Input, role: MatrixRole) -> Value {
        if input.bounds != self.input {
            (input.bounds, input.clamped) =
                (self.input, self.input.clamp(graph, &self.name, input.whole));
        }
        let product = self.rows.apply(graph, &self.name, input.clamped, role);
        self.output.clamp(graph, &self.name, product)
    }
}

/// What one or more layers read. Those that bound it alike, as released ones do, share one clamp.
struct Input {
    whole: Value,
    bounds: Bounds,
    clamped: Value,
}

impl Input {
    fn new(whole: Value) -> Self {
        Self { whole, bounds: Bounds::OPEN, clamped: whole }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Bounds {
    low: f32,
    high: f32,
}

impl Bounds {
    const OPEN: Self = Self { low: f32::MIN, high: f32::MAX };

    fn of(layer: &Scope<'_>, end: &str) -> Result<Self> {
        let [low, high] = ["min", "max"].map(|side| layer.scalar(&format!("{end}_{side}")));
        let [low, high] = [low?, high?].map(|bound| bound.clamp(f32::MIN, f32::MAX));
        if low.partial_cmp(&high).is_none_or(|order| order.is_gt()) {
            bail!(
                InvalidModel,
                "the {end} of {} is bounded from {low} to {high}; download or copy the weights again",
                layer.path()
            );
        }
        Ok(Self { low, high })
    }

    fn clamp(self, graph: &mut Graph, name: &str, input: Value) -> Value {
        let Self { low, high } = self;
        if self == Self::OPEN { input } else { graph.add(name, Op::Clamp { input, low, high }) }
    }
}
