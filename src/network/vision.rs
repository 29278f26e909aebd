//! The vision transformer: patch embedding, a position table, and pre-norm blocks.

use super::layers::{activation, layer_norm, linear, packed_linear};
use crate::checkpoint::{Config, Scope};
use crate::error::{Result, bail};
use crate::graph::{Activation, Attention, Graph, Matrix, Op, Role, Value};

#[derive(Clone, Debug)]
pub(crate) struct TowerConfig {
    /// Pixels along a view's side.
    pub(crate) image_size: usize,
    pub(crate) patch_size: usize,
    width: usize,
    layers: usize,
    heads: usize,
    mlp_width: usize,
    epsilon: f32,
    activation: Activation,
}

impl TowerConfig {
    /// The input port: f32 `[views, patches, 3 * patch_size^2]`. Cutting patches on the host
    /// turns the convolution into a matrix product.
    pub(crate) const PATCHES: &str = "patches";

    /// Absent keys take the defaults of transformers' `Idefics3VisionConfig`.
    pub(crate) fn new(config: &Config) -> Result<Self> {
        let tower = Self {
            image_size: config.size_or("image_size", 224)?,
            patch_size: config.size_or("patch_size", 32)?,
            width: config.size_or("hidden_size", 1152)?,
            layers: config.size_or("num_hidden_layers", 12)?,
            heads: config.size_or("num_attention_heads", 16)?,
            mlp_width: config.size_or("intermediate_size", 3072)?,
            epsilon: config.get_or("layer_norm_eps", 1e-6)?,
            activation: activation(config, Activation::GeluTanh)?,
        };
        if !tower.width.is_multiple_of(tower.heads) {
            bail!(InvalidModel, "the heads in {} do not divide hidden_size", config.place());
        }
        Ok(tower)
    }

    /// Patches along a view's side.
    pub(crate) fn side(&self) -> usize {
        self.image_size / self.patch_size
    }

    /// Adds the input port and the tower, and returns one token for each patch.
    pub(crate) fn build(&self, graph: &mut Graph, tower: &Scope<'_>) -> Result<Value> {
        let mut hidden = self.embed(graph, &tower.at("embeddings"))?;
        for index in 0..self.layers {
            let layer = tower.at("encoder.layers").at(index);
            let update = self.attend(graph, &layer, hidden)?;
            hidden = graph.add(layer.path(), Op::Add(hidden, update));
            let update = self.mlp(graph, &layer, hidden)?;
            hidden = graph.add(layer.path(), Op::Add(hidden, update));
        }
        layer_norm(graph, &tower.at("post_layernorm"), hidden, self.epsilon)
    }

    fn embed(&self, graph: &mut Graph, scope: &Scope<'_>) -> Result<Value> {
        let (width, patch) = (self.width, self.patch_size);
        let input = graph.input(Self::PATCHES, 3 * patch * patch);
        let kernel = scope.tensor("patch_embedding.weight", &[width, 3, patch, patch])?;
        let weight = Matrix::stack(vec![kernel], input.width);
        let bias = Some(scope.tensor("patch_embedding.bias", &[width])?.to_vec());
        let role = Role::TowerWithOutliers;
        let patches = graph.add(scope.path(), Op::Linear { input, weight, bias, role });
        let table = scope.tensor("position_embedding.weight", &[self.side().pow(2), width])?;
        let positions = graph.add(scope.path(), Op::Constant { values: table.to_vec(), width });
        Ok(graph.add(scope.path(), Op::Add(patches, positions)))
    }

    fn attend(&self, graph: &mut Graph, layer: &Scope<'_>, hidden: Value) -> Result<Value> {
        let normed = layer_norm(graph, &layer.at("layer_norm1"), hidden, self.epsilon)?;
        let scope = layer.at("self_attn");
        let projections = ["q_proj", "k_proj", "v_proj"].map(|name| (name, self.width));
        let [query, key, value] = packed_linear(graph, &scope, projections, normed, Role::Tower)?;
        let attention = Attention { query, key, value, head_width: self.width / self.heads };
        let attended = graph.add(scope.path(), Op::Attention(attention));
        linear(graph, &scope.at("out_proj"), attended, self.width, Role::Tower)
    }

    fn mlp(&self, graph: &mut Graph, layer: &Scope<'_>, hidden: Value) -> Result<Value> {
        let normed = layer_norm(graph, &layer.at("layer_norm2"), hidden, self.epsilon)?;
        let inner = linear(graph, &layer.at("mlp.fc1"), normed, self.mlp_width, Role::Tower)?;
        let inner = graph.add(layer.path(), Op::Activation(inner, self.activation));
        linear(graph, &layer.at("mlp.fc2"), inner, self.width, Role::TowerWithOutliers)
    }
}
