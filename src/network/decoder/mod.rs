//! The decoder: a list of layers, each with its own mixer, feed-forward and state.

mod attention;
mod build;
mod convolution;
mod delta_net;
mod layer_embeddings;

pub(crate) use attention::{AttentionConfig, HeadNorms, Keys};
pub(crate) use convolution::ConvolutionConfig;
pub(crate) use delta_net::DeltaNetConfig;
pub(crate) use layer_embeddings::LayerEmbeddings;

use super::Qkv;
use super::layers::{Norm, activation};
use super::rotary::{self, RotaryConfig};
use crate::backend::{DecoderSpec, MOST_SNAPSHOTS, Rotary, Traits, ports};
use crate::checkpoint::{Config, StoredTensor, Weights};
use crate::error::{Result, bail};
use crate::graph::Activation;
use crate::limits::CONTEXT_TOKENS;

/// Where a family's checkpoints keep the decoder. Each list has the spellings that are in use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DecoderPlace {
    /// Holds the embedding table, `layers` and the last norm.
    pub(crate) body: &'static [&'static str],
    pub(crate) head: &'static [&'static str],
}

/// What a kind of decoder calls its parts.
#[derive(Debug)]
pub(crate) struct DecoderNames {
    pub(crate) table: &'static str,
    pub(crate) norms: [&'static str; 2],
    /// Norms on the updates of the mixer and of the MLP.
    pub(crate) norms_after: Option<[&'static str; 2]>,
    pub(crate) attention: &'static str,
    pub(crate) qkv: Qkv,
    /// Those of the queries and of the keys.
    pub(crate) head_norms: [&'static str; 2],
    pub(crate) output: &'static str,
    pub(crate) gate_and_up: GateAndUp,
    pub(crate) down: &'static str,
    /// One number that multiplies a layer's result.
    pub(crate) layer_scale: Option<&'static str>,
    pub(crate) last_norm: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum GateAndUp {
    Separate([&'static str; 2]),
    Fused(&'static str),
}

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub(crate) mixer: Mixer,
    pub(crate) mlp_width: usize,
}

/// How a layer's tokens learn of those before them.
#[derive(Clone, Debug)]
pub(crate) enum Mixer {
    Attention(AttentionConfig),
    Convolution(ConvolutionConfig),
    DeltaNet(DeltaNetConfig),
}

impl Mixer {
    /// The shapes of its recurrent states.
    fn states(&self, width: usize) -> Vec<Vec<usize>> {
        match self {
            Self::Attention(_) => Vec::new(),
            Self::Convolution(convolution) => vec![vec![convolution.taps - 1, width]],
            Self::DeltaNet(delta_net) => delta_net.states(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct DecoderConfig {
    place: DecoderPlace,
    names: &'static DecoderNames,
    pub(crate) width: usize,
    pub(crate) vocabulary: usize,
    /// The positions that the model takes. Requests go by [`context`](Self::context).
    pub(crate) positions: usize,
    pub(crate) layers: Vec<Layer>,
    /// Each attention names one by its index.
    rotaries: Vec<Rotary>,
    /// How many of the first rotary's pairs turn.
    turning_pairs: usize,
    /// An image's tokens attend to each other in both directions.
    pub(crate) two_way_images: bool,
    /// The head is the embedding table, so the checkpoint may leave out either.
    pub(crate) tied: bool,
    /// Multiplies the table's rows, and not a picture's features.
    pub(crate) embedding_scale: f32,
    /// How many of the first layers have a part of [`ports::LAYER_ADDITIONS`] added to their result.
    /// The last layer never has.
    pub(crate) layers_with_additions: usize,
    pub(crate) layer_embeddings: Option<LayerEmbeddings>,
    /// The logits are bent by a tanh, so that none passes this.
    pub(crate) logit_cap: Option<f32>,
    pub(crate) norm: Norm,
    activation: Activation,
}

impl DecoderConfig {
    /// From the keys of transformers' text configs, with their commonest defaults. All its layers
    /// attend alike.
    pub(crate) fn new(
        config: &Config,
        place: DecoderPlace,
        names: &'static DecoderNames,
    ) -> Result<Self> {
        config.refuse_general_keys()?;
        let (attention, RotaryConfig { rotary, turned, context }) = AttentionConfig::new(config)?;
        let mlp_width = config.size_or("intermediate_size", 11_008)?;
        let layer = Layer { mixer: Mixer::Attention(attention), mlp_width };
        Ok(Self {
            place,
            names,
            width: config.size_or("hidden_size", 4096)?,
            vocabulary: config.size_or("vocab_size", 32_000)?,
            positions: context,
            layers: vec![layer; config.size_or("num_hidden_layers", 32)?],
            rotaries: vec![rotary],
            turning_pairs: turned / 2,
            two_way_images: false,
            tied: config.get_or("tie_word_embeddings", false)?,
            embedding_scale: 1.0,
            layers_with_additions: 0,
            layer_embeddings: None,
            logit_cap: None,
            norm: Norm::Rms(config.get_or("rms_norm_eps", 1e-6)?),
            activation: activation(config, "hidden_act", Activation::Silu)?,
        })
    }

    /// Attention with the heads of `config`, and with its rotary settings on ports of their own.
    pub(crate) fn sliding_attention(&mut self, config: &Config) -> Result<AttentionConfig> {
        let (attention, RotaryConfig { rotary, .. }) = AttentionConfig::new(config)?;
        if rotary.long_after.is_some() {
            bail!(
                UnsupportedModel,
                "the sliding layers' rotary settings in {} are not supported",
                config.place()
            );
        }
        self.rotaries.push(Rotary { name: "sliding_rotary", ..rotary });
        Ok(attention.with_rotary(self.rotaries.len() - 1))
    }

    fn attentions(&self) -> impl Iterator<Item = &AttentionConfig> {
        self.layers.iter().filter_map(|layer| match &layer.mixer {
            Mixer::Attention(attention) => Some(attention),
            _ => None,
        })
    }

    /// Each with the index of its layer.
    pub(crate) fn attentions_mut(&mut self) -> impl Iterator<Item = (usize, &mut AttentionConfig)> {
        self.layers.iter_mut().enumerate().filter_map(|(index, layer)| match &mut layer.mixer {
            Mixer::Attention(attention) => Some((index, attention)),
            _ => None,
        })
    }

    /// The narrowest sliding window.
    pub(crate) fn window(&self) -> Option<usize> {
        self.attentions().filter_map(|attention| attention.window).min()
    }

    /// That of the layers that see all tokens.
    pub(crate) fn rotary(&self) -> &Rotary {
        &self.rotaries[0]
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

    pub(crate) fn spec(&self) -> DecoderSpec {
        let states = self.states().collect();
        DecoderSpec { rotaries: self.rotaries.clone(), window: self.window(), states }
    }

    fn states(&self) -> impl Iterator<Item = Vec<usize>> {
        self.layers.iter().flat_map(|layer| layer.mixer.states(self.width))
    }

    /// Bytes of a row of this many tokens: its KV cache, and its recurrent states before and after a step.
    pub(crate) fn cache_bytes(&self, tokens: usize, traits: Traits) -> usize {
        let cached = self.attentions().map(|attention| attention.cache_bytes(tokens, traits));
        let replayed = self.extra_inputs().into_iter().filter(|_| traits.keeps_inputs);
        let replayed = replayed.map(|(_, width)| tokens.saturating_mul(width * size_of::<f32>()));
        cached.chain(replayed).fold(self.state_bytes().saturating_mul(2), usize::saturating_add)
    }

    /// The most that a request's snapshots take. Its rows share them.
    pub(crate) fn snapshot_bytes(&self) -> usize {
        self.state_bytes().saturating_mul(MOST_SNAPSHOTS)
    }

    fn state_bytes(&self) -> usize {
        let bytes =
            |shape: Vec<usize>| shape.into_iter().fold(size_of::<f32>(), usize::saturating_mul);
        self.states().map(bytes).fold(0, usize::saturating_add)
    }

    /// How many axes its positions need.
    pub(crate) fn position_axes(&self) -> usize {
        let pairs = self.rotaries.iter().flat_map(|rotary| &rotary.pairs);
        pairs.map(|pair| pair.axis + 1).max().unwrap_or(1)
    }

    /// As `mrope_section` would.
    pub(crate) fn set_position_axes(&mut self, sections: &[usize]) -> Result<()> {
        rotary::set_axes(&mut self.rotaries[0].pairs[..self.turning_pairs], sections)
    }

    pub(crate) fn interleave_position_axes(&mut self) {
        rotary::interleave_axes(&mut self.rotaries[0].pairs[..self.turning_pairs]);
    }

    /// For a model whose positions are the same on every axis.
    pub(crate) fn use_one_position_axis(&mut self) {
        self.rotaries[0].pairs.iter_mut().for_each(|pair| pair.axis = 0);
    }

    /// Has the token that features replace take another's row of the layers' embeddings.
    pub(crate) fn embed_as(&mut self, feature_id: u32, stand_in_id: u32) {
        if let Some(embeddings) = &mut self.layer_embeddings {
            embeddings.stand_ins.push((feature_id, stand_in_id));
        }
    }

    /// The ports that take values for each token beside its embedding, with their widths.
    pub(crate) fn extra_inputs(&self) -> Vec<(&'static str, usize)> {
        let by_layer = self.layer_embeddings.as_ref().map_or(0, |embeddings| embeddings.width);
        let ports = [
            (ports::LAYER_ADDITIONS, self.layers_with_additions * self.width),
            (ports::LAYER_EMBEDDINGS, self.layers.len() * by_layer),
        ];
        ports.into_iter().filter(|&(_, width)| width > 0).collect()
    }

    pub(crate) fn embedding_table(&self, weights: &Weights) -> Result<StoredTensor> {
        let table = weights.first_of(self.place.body).at(self.names.table);
        let head = weights.first_of(self.place.head);
        let is_in_head = self.tied && !table.has("weight") && head.has("weight");
        let table = if is_in_head { head } else { table };
        table.tensor("weight", &[self.vocabulary, self.width])
    }
}
