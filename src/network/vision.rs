//! The vision transformer: a patch embedding, and pre-norm blocks.

use serde_json::json;

use super::layers::{Norm, activation, gated, linear, mlp};
use super::{Projection, Qkv, Windows};
use crate::checkpoint::{Config, Scope};
use crate::error::{Result, bail};
use crate::graph::{Activation, Attention, Graph, Matrix, MatrixRole, Op, Value};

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
    let role = MatrixRole::TowerEnd;
    Ok(graph.add(layer.path(), Op::Linear { input, weight, bias: None, role }))
}

/// Adds a table of positions to the patches. Into it go `class_token`, if the first patch is of
/// zeros and stands for that, and the convolution's `bias` for the others. `port` picks the table's
/// rows; without one, a view fills the table.
pub(crate) fn add_positions(
    graph: &mut Graph,
    patches: Value,
    mut table: Vec<f32>,
    [class_token, bias]: [&[f32]; 2],
    port: Option<&'static str>,
) -> Value {
    let offsets = class_token.iter().chain(bias.iter().cycle());
    table.iter_mut().zip(offsets).for_each(|(value, offset)| *value += offset);
    let mut input = graph.add("positions", Op::Constant { values: table, width: patches.width });
    if let Some(port) = port {
        input = graph.add("positions", Op::Select { input, port });
    }
    graph.add("positions", Op::Add(patches, input))
}

/// What a checkpoint calls the parts of a block.
#[derive(Debug)]
pub(crate) struct BlockNames {
    pub(crate) norms: [&'static str; 2],
    pub(crate) attention: &'static str,
    pub(crate) qkv: Qkv,
    pub(crate) output: &'static str,
    pub(crate) mlp: MlpNames,
    /// Vectors that scale the updates of attention and of the MLP.
    pub(crate) scales: Option<[&'static str; 2]>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MlpNames {
    Plain([&'static str; 2]),
    /// The gate, the way up and the way down.
    Gated([&'static str; 3]),
}

impl MlpNames {
    pub(crate) const USUAL: Self = Self::Plain(["mlp.fc1", "mlp.fc2"]);
}

/// How the tokens' places in the view bear on attention.
#[derive(Clone, Copy, Default)]
pub(crate) struct TokenPlacement<'a> {
    /// The cosines and sines that turn queries and keys.
    pub(crate) rotary: Option<[Value; 2]>,
    pub(crate) windows: Option<&'a Windows>,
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
        config.refuse_unless("per_layer_config", json!({}))?;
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

    /// Drops the blocks after a hidden state, which is indexed as in Python, with the embeddings
    /// first.
    pub(crate) fn end_at(&mut self, state: isize, config: &Config) -> Result<()> {
        let kept = usize::try_from(state).ok().or((self.layers + 1).checked_add_signed(state));
        let Some(kept) = kept.filter(|&kept| kept <= self.layers) else {
            bail!(
                InvalidModel,
                "the tower has no feature layer {state}, which {} asks for",
                config.place()
            );
        };
        self.layers = kept;
        Ok(())
    }

    /// The last block's result.
    pub(crate) fn build(&self, graph: &mut Graph, list: &Scope<'_>, input: Value) -> Result<Value> {
        Ok(self.build_each(graph, list, input, TokenPlacement::default())?.pop().unwrap_or(input))
    }

    /// Every block's result.
    pub(crate) fn build_each(
        &self,
        graph: &mut Graph,
        list: &Scope<'_>,
        mut hidden: Value,
        surroundings: TokenPlacement<'_>,
    ) -> Result<Vec<Value>> {
        let mut results = Vec::new();
        for index in 0..self.layers {
            let block = list.at(index).biased(true);
            let windows = surroundings.windows.filter(|windows| !windows.except.contains(&index));
            let surroundings = TokenPlacement { windows, ..surroundings };
            for half in 0..2 {
                hidden = self.build_half(graph, &block, half, hidden, surroundings)?;
            }
            results.push(hidden);
        }
        Ok(results)
    }

    /// For a tower that has other layers among its blocks.
    pub(crate) fn build_one(
        &self,
        graph: &mut Graph,
        block: &Scope<'_>,
        input: Value,
    ) -> Result<Value> {
        let attended = self.build_attention(graph, block, input)?;
        self.build_half(graph, &block.biased(true), 1, attended, TokenPlacement::default())
    }

    /// A block without its MLP.
    pub(crate) fn build_attention(
        &self,
        graph: &mut Graph,
        block: &Scope<'_>,
        input: Value,
    ) -> Result<Value> {
        self.build_half(graph, &block.biased(true), 0, input, TokenPlacement::default())
    }

    /// Adds the update of a block's attention to `hidden`, or in the second half that of its MLP.
    fn build_half(
        &self,
        graph: &mut Graph,
        block: &Scope<'_>,
        half: usize,
        hidden: Value,
        surroundings: TokenPlacement<'_>,
    ) -> Result<Value> {
        let normed = self.norm.apply(graph, &block.at(self.names.norms[half]), hidden)?;
        let mut update = if half == 0 {
            self.attend(graph, &block.at(self.names.attention), normed, surroundings)?
        } else {
            self.mlp(graph, block, normed)?
        };
        if let Some(scales) = self.names.scales {
            let values = block.vector(scales[half], self.width)?;
            let scale = graph.add(block.path(), Op::Constant { values, width: self.width });
            update = graph.add(block.path(), Op::Multiply(update, scale));
        }
        Ok(graph.add(block.path(), Op::Add(hidden, update)))
    }

    fn mlp(&self, graph: &mut Graph, block: &Scope<'_>, input: Value) -> Result<Value> {
        match self.names.mlp {
            MlpNames::Plain([up, down]) => {
                let layers = [(block.at(up), self.mlp_width), (block.at(down), self.width)];
                mlp(graph, input, layers, self.activation, MatrixRole::Tower)
            }
            MlpNames::Gated([gate, up, down]) => {
                let read = |name| Projection::of(&block.at(name), self.mlp_width, self.width);
                let layers = [read(gate)?, read(up)?];
                let inner =
                    gated(graph, block.path(), input, layers, self.activation, MatrixRole::Tower);
                linear(graph, &block.at(down), inner, self.width, MatrixRole::TowerDown)
            }
        }
    }

    fn attend(
        &self,
        graph: &mut Graph,
        scope: &Scope<'_>,
        input: Value,
        TokenPlacement { rotary, windows }: TokenPlacement<'_>,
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
            Projection::apply_packed(layers, graph, scope.path(), input, MatrixRole::Tower);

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
        let attended = match windows {
            Some(windows) => windows.attend(graph, scope.path(), attention),
            None => graph.add(scope.path(), Op::Attention(attention)),
        };
        Ok(Projection::of(&output, width, padded)?.apply(
            graph,
            output.path(),
            attended,
            MatrixRole::Tower,
        ))
    }
}
