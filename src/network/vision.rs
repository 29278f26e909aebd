//! The vision transformer: a patch embedding, and pre-norm blocks.

use super::layers::{Norm, activation, mlp};
use super::{Projection, Qkv};
use crate::checkpoint::{Config, Scope};
use crate::error::{Result, bail};
use crate::graph::{Activation, Attention, Graph, Matrix, Op, Role, Value};

/// The input port: f32 `[1, patches, 3 * patch_size^2]`. Cutting patches on the host turns the
/// convolution into a matrix product.
pub(crate) const PATCHES: &str = "patches";

/// Adds the [`PATCHES`] port, and the convolution `layer` without its bias.
pub(crate) fn embed_patches(
    graph: &mut Graph,
    layer: &Scope<'_>,
    patch: usize,
    width: usize,
) -> Result<Value> {
    let input = graph.input(PATCHES, 3 * patch * patch);
    let weight =
        Matrix::stack(vec![layer.tensor("weight", &[width, 3, patch, patch])?], input.width);
    let role = Role::TowerWithOutliers;
    Ok(graph.add(layer.path(), Op::Linear { input, weight, bias: None, role }))
}

/// What a checkpoint calls the parts of a block.
#[derive(Debug)]
pub(crate) struct BlockNames {
    pub(crate) norms: [&'static str; 2],
    pub(crate) attention: &'static str,
    pub(crate) qkv: Qkv,
    pub(crate) output: &'static str,
    /// Vectors that scale the updates of attention and of the MLP.
    pub(crate) scales: Option<[&'static str; 2]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Blocks {
    names: &'static BlockNames,
    pub(crate) width: usize,
    pub(crate) layers: usize,
    pub(crate) head_width: usize,
    pub(crate) norm: Norm,
    /// The epsilon of RMS norms over all queries, and over all keys.
    pub(crate) qk_norm: Option<f32>,
    pub(crate) qkv_bias: bool,
    mlp_width: usize,
    activation: Activation,
}

impl Blocks {
    /// From the keys of transformers' vision configs, which must all be set.
    pub(crate) fn new(config: &Config, names: &'static BlockNames) -> Result<Self> {
        let width = config.require_size("hidden_size")?;
        let heads = config.require_size("num_attention_heads")?;
        if !width.is_multiple_of(heads) {
            bail!(InvalidModel, "the {heads} heads in {} do not divide {width}", config.place());
        }
        Ok(Self {
            names,
            width,
            layers: config.require_size("num_hidden_layers")?,
            head_width: width / heads,
            norm: Norm::Layer(config.get_or("layer_norm_eps", 1e-6)?),
            qk_norm: None,
            qkv_bias: true,
            mlp_width: config.require_size("intermediate_size")?,
            activation: activation(config, "hidden_act", Activation::Gelu)?,
        })
    }

    /// `rotary` holds the cosines and sines that turn queries and keys.
    pub(crate) fn build(
        &self,
        graph: &mut Graph,
        list: &Scope<'_>,
        mut hidden: Value,
        rotary: Option<[Value; 2]>,
    ) -> Result<Value> {
        for index in 0..self.layers {
            let block = list.at(index).biased(true);
            for half in 0..2 {
                let normed = self.norm.apply(graph, &block.at(self.names.norms[half]), hidden)?;
                let mut update = if half == 0 {
                    self.attend(graph, &block.at(self.names.attention), normed, rotary)?
                } else {
                    let layers =
                        [(block.at("mlp.fc1"), self.mlp_width), (block.at("mlp.fc2"), self.width)];
                    mlp(graph, normed, layers, self.activation, Role::Tower)?
                };
                if let Some(scales) = self.names.scales {
                    let values = block.vector(scales[half], self.width)?;
                    let scale = graph.add(block.path(), Op::Constant { values, width: self.width });
                    update = graph.add(block.path(), Op::Multiply(update, scale));
                }
                hidden = graph.add(block.path(), Op::Add(hidden, update));
            }
        }
        Ok(hidden)
    }

    fn attend(
        &self,
        graph: &mut Graph,
        scope: &Scope<'_>,
        input: Value,
        rotary: Option<[Value; 2]>,
    ) -> Result<Value> {
        let (width, output) = (self.width, scope.at(self.names.output));
        // Some checkpoints add heads of zeros, to divide evenly among training devices.
        let padded =
            output.shape_of("weight").and_then(<[_]>::last).map_or(width, |&w| w.max(width));
        let stored = self.names.qkv.read(
            &scope.biased(self.qkv_bias),
            [padded; 2],
            self.head_width,
            width,
        )?;
        let [query, key, value] = stored.map(|layer| layer.split([width, padded - width]));
        if !value[1].is_zero() {
            bail!(
                UnsupportedModel,
                "{} has more heads than config.json says, and they are not zero",
                scope.path()
            );
        }
        let layers = [query, key, value].map(|[real, _]| real);
        let [mut query, mut key, value] =
            Projection::apply_packed(layers, graph, scope.path(), input, Role::Tower);

        for (input, norm) in [(&mut query, "q_norm.weight"), (&mut key, "k_norm.weight")] {
            if let Some(epsilon) = self.qk_norm {
                let weight = scope.tensor(norm, &[padded])?.read(0..width);
                *input = graph.add(scope.path(), Op::RmsNorm { input: *input, weight, epsilon });
            }
            if let Some([cos, sin]) = rotary {
                *input = graph.add(scope.path(), Op::Rotary { input: *input, cos, sin });
            }
        }
        let attention = Attention { query, key, value, head_width: self.head_width };
        let attended = graph.add(scope.path(), Op::Attention(attention));
        Ok(Projection::of(&output, width, padded)?.apply(
            graph,
            output.path(),
            attended,
            Role::Tower,
        ))
    }
}
