//! The Llama-style decoder: RMS norms, rotary grouped-query attention, and a gated MLP.

use super::layers::{activation, linear, packed_linear, rms_norm};
use super::rotary;
use crate::backend::{Rotary, ports};
use crate::checkpoint::{Config, Scope, StoredTensor, Weights};
use crate::error::{Result, bail};
use crate::graph::{Activation, Attention, Cache, Graph, Matrix, Op, Role, Value};

/// Where a family's checkpoints keep the decoder.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DecoderNames {
    /// Holds `embed_tokens`, `layers` and `norm`.
    pub(crate) body: &'static str,
    pub(crate) head: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) struct DecoderConfig {
    names: DecoderNames,
    pub(crate) width: usize,
    pub(crate) vocabulary: usize,
    pub(crate) context: usize,
    pub(crate) rotary: Rotary,
    /// How many tokens a token sees, itself included.
    pub(crate) window: Option<usize>,
    /// An image's tokens attend to each other in both directions.
    pub(crate) two_way_images: bool,
    /// The head may be left out of the checkpoint, and is then the embedding table.
    pub(crate) tied: bool,
    layers: usize,
    heads: usize,
    kv_heads: usize,
    head_width: usize,
    mlp_width: usize,
    epsilon: f32,
    activation: Activation,
}

impl DecoderConfig {
    /// Absent keys take the defaults of transformers' `LlamaConfig`.
    pub(crate) fn new(config: &Config, names: DecoderNames) -> Result<Self> {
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
        Ok(Self {
            names,
            width,
            vocabulary: config.size_or("vocab_size", 32_000)?,
            context: config.size_or("max_position_embeddings", 2048)?,
            rotary: rotary::from_config(config, head_width)?,
            window: None,
            two_way_images: false,
            tied: config.get_or("tie_word_embeddings", false)?,
            layers: config.size_or("num_hidden_layers", 32)?,
            heads,
            kv_heads,
            head_width,
            mlp_width: config.size_or("intermediate_size", 11_008)?,
            epsilon: config.get_or("rms_norm_eps", 1e-6)?,
            activation: activation(config, Activation::Silu)?,
        })
    }

    pub(crate) fn embedding_table(&self, weights: &Weights) -> Result<StoredTensor> {
        let body = weights.root().at(self.names.body);
        body.tensor("embed_tokens.weight", &[self.vocabulary, self.width])
    }

    pub(crate) fn build(&self, weights: &Weights) -> Result<Graph> {
        let body = weights.root().at(self.names.body);
        let mut graph = Graph::default();
        let mut hidden = graph.input(ports::INPUTS_EMBEDS, self.width);
        let cos = graph.input(&self.rotary.cos_port(), self.head_width / 2);
        let sin = graph.input(&self.rotary.sin_port(), self.head_width / 2);

        for index in 0..self.layers {
            let layer = body.at("layers").at(index);
            let mut attended = self.attend(&mut graph, &layer, index, hidden, [cos, sin])?;
            // Once the last cache is written, only the tokens that need logits matter.
            if index + 1 == self.layers {
                attended = graph.add(layer.path(), Op::SelectForLogits(attended));
                hidden = graph.add(layer.path(), Op::SelectForLogits(hidden));
            }
            let o_proj = layer.at("self_attn.o_proj");
            let update = linear(&mut graph, &o_proj, attended, self.width, Role::Decoder)?;
            hidden = graph.add(layer.path(), Op::Add(hidden, update));
            let update = self.mlp(&mut graph, &layer, hidden)?;
            hidden = graph.add(layer.path(), Op::Add(hidden, update));
        }

        let input = rms_norm(&mut graph, &body.at("norm"), hidden, self.epsilon)?;
        let head = weights.root().at(self.names.head);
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
        layer: &Scope<'_>,
        index: usize,
        hidden: Value,
        [cos, sin]: [Value; 2],
    ) -> Result<Value> {
        let normed = rms_norm(graph, &layer.at("input_layernorm"), hidden, self.epsilon)?;
        let scope = layer.at("self_attn");
        let (width, kv_width) = (self.heads * self.head_width, self.kv_heads * self.head_width);
        let projections = [("q_proj", width), ("k_proj", kv_width), ("v_proj", kv_width)];
        let [query, key, value] = packed_linear(graph, &scope, projections, normed, Role::Decoder)?;
        let [query, key] =
            [query, key].map(|input| graph.add(scope.path(), Op::Rotary { input, cos, sin }));
        let attention = Attention { query, key, value, head_width: self.head_width };
        let cache = Cache { layer: index, window: self.window, two_way: self.two_way_images };
        Ok(graph.add(scope.path(), Op::CachedAttention(attention, cache)))
    }

    fn mlp(&self, graph: &mut Graph, layer: &Scope<'_>, hidden: Value) -> Result<Value> {
        let normed = rms_norm(graph, &layer.at("post_attention_layernorm"), hidden, self.epsilon)?;
        let mlp = layer.at("mlp");
        let gate = linear(graph, &mlp.at("gate_proj"), normed, self.mlp_width, Role::Decoder)?;
        let up = linear(graph, &mlp.at("up_proj"), normed, self.mlp_width, Role::Decoder)?;
        let gate = graph.add(mlp.path(), Op::Activation(gate, self.activation));
        let gated = graph.add(mlp.path(), Op::Multiply(gate, up));
        linear(graph, &mlp.at("down_proj"), gated, self.width, Role::Decoder)
    }
}
