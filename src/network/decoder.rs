//! The decoder: RMS norms, rotary grouped-query attention, and a gated MLP.

use super::layers::{Norm, activation, linear};
use super::rotary::{self, RotaryConfig};
use super::{Projection, Qkv};
use crate::backend::{Rotary, ports};
use crate::checkpoint::{Config, Scope, StoredTensor, Weights};
use crate::error::{Result, bail};
use crate::graph::{Activation, Attention, Cache, Graph, Matrix, Op, Role, Value};

/// Where a family's checkpoints keep the decoder. Each list has the spellings that are in use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DecoderPlace {
    /// Holds the embedding table, `layers` and `norm`.
    pub(crate) body: &'static [&'static str],
    pub(crate) head: &'static [&'static str],
}

/// What a kind of decoder calls its parts.
#[derive(Debug)]
pub(crate) struct DecoderNames {
    pub(crate) table: &'static str,
    pub(crate) norms: [&'static str; 2],
    pub(crate) attention: &'static str,
    pub(crate) qkv: Qkv,
    pub(crate) output: &'static str,
    pub(crate) gate_and_up: GateAndUp,
    pub(crate) down: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum GateAndUp {
    Separate([&'static str; 2]),
    Fused(&'static str),
}

#[derive(Clone, Debug)]
pub(crate) struct DecoderConfig {
    place: DecoderPlace,
    names: &'static DecoderNames,
    pub(crate) width: usize,
    pub(crate) vocabulary: usize,
    pub(crate) context: usize,
    pub(crate) rotary: Rotary,
    /// How many tokens a token sees in a sliding layer, itself included.
    pub(crate) window: Option<usize>,
    /// For each layer, whether it slides.
    pub(crate) slides: Vec<bool>,
    /// An image's tokens attend to each other in both directions.
    pub(crate) two_way_images: bool,
    /// The head may be left out of the checkpoint, and is then the embedding table.
    pub(crate) tied: bool,
    heads: usize,
    kv_heads: usize,
    head_width: usize,
    turned: usize,
    mlp_width: usize,
    norm: Norm,
    activation: Activation,
}

impl DecoderConfig {
    /// From the keys of transformers' text configs, with their commonest defaults.
    pub(crate) fn new(
        config: &Config,
        place: DecoderPlace,
        names: &'static DecoderNames,
    ) -> Result<Self> {
        let width = config.size_or("hidden_size", 4096)?;
        let heads = config.size_or("num_attention_heads", 32)?;
        let kv_heads = config.size_or("num_key_value_heads", heads)?;
        let head_width = config.size_or("head_dim", width / heads)?;
        if heads % kv_heads != 0 || head_width % 2 != 0 {
            bail!(
                InvalidModel,
                "{} has {heads} heads of width {head_width} over {kv_heads} key heads; the width \
                 must be even, and the key heads must divide the heads",
                config.place()
            );
        }
        let RotaryConfig { rotary, turned, context } = rotary::from_config(config, head_width)?;
        Ok(Self {
            place,
            names,
            width,
            vocabulary: config.size_or("vocab_size", 32_000)?,
            context,
            rotary,
            window: None,
            slides: vec![true; config.size_or("num_hidden_layers", 32)?],
            two_way_images: false,
            tied: config.get_or("tie_word_embeddings", false)?,
            heads,
            kv_heads,
            head_width,
            turned,
            mlp_width: config.size_or("intermediate_size", 11_008)?,
            norm: Norm::Rms(config.get_or("rms_norm_eps", 1e-6)?),
            activation: activation(config, "hidden_act", Activation::Silu)?,
        })
    }

    /// How many axes its positions need.
    pub(crate) fn position_axes(&self) -> usize {
        self.rotary.pairs.iter().map(|pair| pair.axis + 1).max().unwrap_or(1)
    }

    pub(crate) fn embedding_table(&self, weights: &Weights) -> Result<StoredTensor> {
        let table = weights.first_of(self.place.body).at(self.names.table);
        table.tensor("weight", &[self.vocabulary, self.width])
    }

    pub(crate) fn build(&self, weights: &Weights) -> Result<Graph> {
        let (body, names) = (weights.first_of(self.place.body), self.names);
        let mut graph = Graph::default();
        let mut hidden = graph.input(ports::INPUTS_EMBEDS, self.width);
        let cos = graph.input(&self.rotary.cos_port(), self.head_width / 2);
        let sin = graph.input(&self.rotary.sin_port(), self.head_width / 2);

        for index in 0..self.slides.len() {
            let layer = body.at("layers").at(index);
            let attention = layer.at(names.attention);
            let normed = self.norm.apply(&mut graph, &layer.at(names.norms[0]), hidden)?;
            let mut attended = self.attend(&mut graph, &attention, index, normed, [cos, sin])?;
            // Once the last cache is written, only the tokens that need logits matter.
            if index + 1 == self.slides.len() {
                let port = ports::LOGIT_INDICES;
                [attended, hidden] = [attended, hidden]
                    .map(|input| graph.add(layer.path(), Op::Select { input, port }));
            }
            let update = linear(
                &mut graph,
                &attention.at(names.output),
                attended,
                self.width,
                Role::Decoder,
            )?;
            hidden = graph.add(layer.path(), Op::Add(hidden, update));
            let normed = self.norm.apply(&mut graph, &layer.at(names.norms[1]), hidden)?;
            let update = self.mlp(&mut graph, &layer, normed)?;
            hidden = graph.add(layer.path(), Op::Add(hidden, update));
        }

        let input = self.norm.apply(&mut graph, &body.at("norm"), hidden)?;
        let head = weights.first_of(self.place.head);
        let logits = if self.tied && !head.has("weight") {
            let weight = Matrix::stack(vec![self.embedding_table(weights)?], self.width);
            graph.add(head.path(), Op::Linear { input, weight, bias: None, role: Role::Head })
        } else {
            linear(&mut graph, &head, input, self.vocabulary, Role::Head)?
        };
        graph.output(ports::LOGITS, logits);
        Ok(graph)
    }

    fn attend(
        &self,
        graph: &mut Graph,
        scope: &Scope<'_>,
        layer: usize,
        input: Value,
        [cos, sin]: [Value; 2],
    ) -> Result<Value> {
        let widths = [self.heads, self.kv_heads].map(|heads| heads * self.head_width);
        let [query, key, value] =
            self.names.qkv.read(scope, widths, self.head_width, self.width)?;
        let layers = [self.paired(query, self.heads), self.paired(key, self.kv_heads), value];
        let [query, key, value] =
            Projection::apply_packed(layers, graph, scope.path(), input, Role::Decoder);
        let [query, key] =
            [query, key].map(|input| graph.add(scope.path(), Op::Rotary { input, cos, sin }));
        let attention = Attention { query, key, value, head_width: self.head_width };
        let window = self.window.filter(|_| self.slides[layer]);
        let cache = Cache { layer, window, two_way: self.two_way_images };
        Ok(graph.add(scope.path(), Op::CachedAttention(attention, cache)))
    }

    /// Where only part of a head turns, this puts the channels of each pair half a head apart, as
    /// rotary takes them. Queries and keys move alike, so their products stay the same.
    fn paired(&self, layer: Projection, heads: usize) -> Projection {
        let (turned, whole) = (self.turned, self.head_width);
        if turned == whole {
            return layer;
        }
        let still = turned.midpoint(whole);
        let order = [(0, turned / 2), (turned, still), (turned / 2, turned), (still, whole)];
        layer.rows(
            (0..heads).flat_map(|head| {
                order.map(|(start, end)| head * whole + start..head * whole + end)
            }),
        )
    }

    fn mlp(&self, graph: &mut Graph, layer: &Scope<'_>, input: Value) -> Result<Value> {
        let read = |name: &str, outputs| Projection::of(&layer.at(name), outputs, self.width);
        let layers = match self.names.gate_and_up {
            GateAndUp::Separate([gate, up]) => {
                [read(gate, self.mlp_width)?, read(up, self.mlp_width)?]
            }
            GateAndUp::Fused(both) => read(both, 2 * self.mlp_width)?.split([self.mlp_width; 2]),
        };
        let [gate, up] = layers.map(|rows| rows.apply(graph, layer.path(), input, Role::Decoder));
        let gate = graph.add(layer.path(), Op::Activation(gate, self.activation));
        let gated = graph.add(layer.path(), Op::Multiply(gate, up));
        linear(graph, &layer.at(self.names.down), gated, self.width, Role::Decoder)
    }
}
