//! The decoder: RMS norms, rotary grouped-query attention, and a gated MLP.

use super::layers::{Norm, activation, gated, linear};
use super::rotary::{self, RotaryConfig};
use super::{Projection, Qkv};
use crate::backend::{Rotary, Traits, kept_by_window, ports};
use crate::checkpoint::{Config, Scope, StoredTensor, Weights};
use crate::error::{Result, bail};
use crate::graph::{Activation, Attention, CachedLayer, Graph, Matrix, MatrixRole, Op, Value};
use crate::limits::CONTEXT_TOKENS;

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
    /// Norms on the updates of attention and of the MLP.
    pub(crate) norms_after: Option<[&'static str; 2]>,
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

/// Each head's queries and keys are normalised.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HeadNorms {
    /// The scores are divided by the root of this, where others use the head's width.
    pub(crate) score_divisor: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct DecoderConfig {
    place: DecoderPlace,
    names: &'static DecoderNames,
    pub(crate) width: usize,
    pub(crate) vocabulary: usize,
    /// The positions that the model takes. Requests go by [`context`](Self::context).
    pub(crate) positions: usize,
    pub(crate) rotary: Rotary,
    /// That of the sliding layers, if they have their own.
    sliding_rotary: Option<Rotary>,
    /// How many tokens a token sees in a sliding layer, itself included.
    pub(crate) window: Option<usize>,
    /// For each layer, whether it slides.
    pub(crate) slides: Vec<bool>,
    /// An image's tokens attend to each other in both directions.
    pub(crate) two_way_images: bool,
    /// The head is the embedding table, so the checkpoint may leave out either.
    pub(crate) tied: bool,
    pub(crate) qkv_bias: bool,
    pub(crate) head_norms: Option<HeadNorms>,
    /// Multiplies the table's rows, and not a picture's features.
    pub(crate) embedding_scale: f32,
    /// How many of the first layers have a part of [`ports::LAYER_ADDITIONS`] added to their result.
    /// The last layer never has.
    pub(crate) layers_with_additions: usize,
    pub(crate) norm: Norm,
    heads: usize,
    kv_heads: usize,
    head_width: usize,
    turned: usize,
    mlp_width: usize,
    activation: Activation,
}

impl DecoderConfig {
    /// From the keys of transformers' text configs, with their commonest defaults.
    pub(crate) fn new(
        config: &Config,
        place: DecoderPlace,
        names: &'static DecoderNames,
    ) -> Result<Self> {
        config.refuse_general_keys()?;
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
            positions: context,
            rotary,
            sliding_rotary: None,
            window: None,
            slides: vec![true; config.size_or("num_hidden_layers", 32)?],
            two_way_images: false,
            tied: config.get_or("tie_word_embeddings", false)?,
            qkv_bias: config.get_or("attention_bias", false)?,
            head_norms: None,
            embedding_scale: 1.0,
            layers_with_additions: 0,
            heads,
            kv_heads,
            head_width,
            turned,
            mlp_width: config.size_or("intermediate_size", 11_008)?,
            norm: Norm::Rms(config.get_or("rms_norm_eps", 1e-6)?),
            activation: activation(config, "hidden_act", Activation::Silu)?,
        })
    }

    /// The most tokens in a prompt and its answer.
    pub(crate) fn context(&self) -> usize {
        self.positions.min(CONTEXT_TOKENS.get() as usize)
    }

    /// What bounds the context, for a message.
    pub(crate) fn context_in_words(&self) -> String {
        match self.context() < self.positions {
            true => CONTEXT_TOKENS.to_string(),
            false => format!("the model's context of {} tokens", self.positions),
        }
    }

    /// Bytes of KV cache for a row of this many tokens.
    pub(crate) fn cache_bytes(&self, tokens: usize, traits: Traits) -> usize {
        let window = self.window.filter(|_| traits.frees_windows);
        let in_window = window.map_or(tokens, |window| tokens.min(kept_by_window(window)));
        let kept = self.slides.iter().map(|&slides| if slides { in_window } else { tokens });
        kept.sum::<usize>().saturating_mul(2 * self.kv_heads * self.head_width * traits.value_bytes)
    }

    /// How many axes its positions need.
    pub(crate) fn position_axes(&self) -> usize {
        let pairs = self.rotaries().into_iter().flat_map(|rotary| rotary.pairs);
        pairs.map(|pair| pair.axis + 1).max().unwrap_or(1)
    }

    /// As `mrope_section` would.
    pub(crate) fn set_position_axes(&mut self, sections: &[usize]) -> Result<()> {
        rotary::set_axes(&mut self.rotary.pairs[..self.turned / 2], sections)
    }

    pub(crate) fn interleave_position_axes(&mut self) {
        rotary::interleave_axes(&mut self.rotary.pairs[..self.turned / 2]);
    }

    /// Gives the sliding layers the rotary settings of `config`.
    pub(crate) fn set_sliding_rotary(&mut self, config: &Config) -> Result<()> {
        let RotaryConfig { rotary, turned, .. } = rotary::from_config(config, self.head_width)?;
        if turned != self.turned || rotary.long_after.is_some() {
            bail!(
                UnsupportedModel,
                "the sliding layers' rotary settings in {} are not supported",
                config.place()
            );
        }
        self.sliding_rotary = Some(Rotary { name: "sliding_rotary", ..rotary });
        Ok(())
    }

    pub(crate) fn rotaries(&self) -> Vec<Rotary> {
        [&self.rotary].into_iter().chain(&self.sliding_rotary).cloned().collect()
    }

    /// The ports that take values for each token beside its embedding, with their widths.
    pub(crate) fn extra_inputs(&self) -> Vec<(&'static str, usize)> {
        let width = self.layers_with_additions * self.width;
        Vec::from_iter((width > 0).then_some((ports::LAYER_ADDITIONS, width)))
    }

    pub(crate) fn embedding_table(&self, weights: &Weights) -> Result<StoredTensor> {
        let table = weights.first_of(self.place.body).at(self.names.table);
        let head = weights.first_of(self.place.head);
        let is_in_head = self.tied && !table.has("weight") && head.has("weight");
        let table = if is_in_head { head } else { table };
        table.tensor("weight", &[self.vocabulary, self.width])
    }

    pub(crate) fn build(&self, weights: &Weights) -> Result<Graph> {
        let (body, names) = (weights.first_of(self.place.body), self.names);
        let mut graph = Graph::default();
        let mut hidden = graph.input(ports::INPUTS_EMBEDS, self.width);
        let tables = Vec::from_iter(self.rotaries().iter().map(|rotary| {
            [rotary.cos_port(), rotary.sin_port()]
                .map(|port| graph.input(&port, self.head_width / 2))
        }));
        let mut additions = Vec::new();
        for (port, width) in self.extra_inputs() {
            let all = graph.input(port, width);
            additions = graph.split_evenly(port, all, self.layers_with_additions);
        }

        for (index, &slides) in self.slides.iter().enumerate() {
            let layer = body.at("layers").at(index);
            let attention = layer.at(names.attention);
            let tables = tables[if slides { tables.len() - 1 } else { 0 }];
            let normed = self.norm.apply(&mut graph, &layer.at(names.norms[0]), hidden)?;
            let mut attended = self.attend(&mut graph, &attention, index, normed, tables)?;
            // Once the last cache is written, only the tokens that need logits matter.
            if index + 1 == self.slides.len() {
                let port = ports::LOGIT_INDICES;
                [attended, hidden] = [attended, hidden]
                    .map(|input| graph.add(layer.path(), Op::Select { input, port }));
            }
            let output = attention.at(names.output);
            let update = linear(&mut graph, &output, attended, self.width, MatrixRole::Decoder)?;
            hidden = self.add_update(&mut graph, &layer, 0, [hidden, update])?;
            let normed = self.norm.apply(&mut graph, &layer.at(names.norms[1]), hidden)?;
            let update = self.mlp(&mut graph, &layer, normed)?;
            hidden = self.add_update(&mut graph, &layer, 1, [hidden, update])?;
            if let Some(&addition) = additions.get(index) {
                hidden = graph.add(layer.path(), Op::Add(hidden, addition));
            }
        }

        let input = self.norm.apply(&mut graph, &body.at("norm"), hidden)?;
        let head = weights.first_of(self.place.head);
        let logits = if self.tied && !head.has("weight") {
            let weight = Matrix::stack(vec![self.embedding_table(weights)?], self.width);
            graph.add(head.path(), Op::Linear { input, weight, bias: None, role: MatrixRole::Head })
        } else {
            linear(&mut graph, &head, input, self.vocabulary, MatrixRole::Head)?
        };
        graph.output(ports::LOGITS, logits);
        Ok(graph)
    }

    fn add_update(
        &self,
        graph: &mut Graph,
        layer: &Scope<'_>,
        half: usize,
        [hidden, mut update]: [Value; 2],
    ) -> Result<Value> {
        if let Some(norms) = self.names.norms_after {
            update = self.norm.apply(graph, &layer.at(norms[half]), update)?;
        }
        Ok(graph.add(layer.path(), Op::Add(hidden, update)))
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
        let [query, key, value] = self.names.qkv.read(
            &scope.biased(self.qkv_bias),
            widths,
            self.head_width,
            self.width,
        )?;
        let layers = [self.paired(query, self.heads), self.paired(key, self.kv_heads), value];
        let [mut query, mut key, value] =
            Projection::apply_packed(layers, graph, scope.path(), input, MatrixRole::QueryKeyValue);
        if let Some(HeadNorms { score_divisor }) = self.head_norms {
            if self.turned != self.head_width {
                bail!(UnsupportedModel, "partial_rotary_factor cannot go with norms on the heads");
            }
            let width = self.head_width;
            let gain = (width as f32 / score_divisor.unwrap_or(width) as f32).sqrt();
            query = self.norm.apply_by_head(graph, &scope.at("q_norm"), query, width, gain)?;
            key = self.norm.apply_by_head(graph, &scope.at("k_norm"), key, width, 1.0)?;
        }
        let [query, key] =
            [query, key].map(|input| graph.add(scope.path(), Op::Rotary { input, cos, sin }));
        let attention = Attention { query, key, value, head_width: self.head_width };
        let window = self.window.filter(|_| self.slides[layer]);
        let cache = CachedLayer { layer, window, two_way: self.two_way_images };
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
        let inner = gated(graph, layer.path(), input, layers, self.activation, MatrixRole::Decoder);
        linear(graph, &layer.at(self.names.down), inner, self.width, MatrixRole::Down)
    }
}
