//! Rotary grouped-query attention over a KV cache.

use std::collections::HashMap;
use std::ops::Range;

use super::DecoderConfig;
use super::build::Wiring;
use crate::backend::{Traits, kept_by_window};
use crate::checkpoint::{Config, Scope};
use crate::error::{Result, bail};
use crate::graph::{Activation, Attention, CachedLayer, MatrixRole, Op, Value};
use crate::network::Projection;
use crate::network::rotary::{self, RotaryConfig};

/// By layer, with the keys already turned.
pub(super) type KeysAndValues = HashMap<usize, [Value; 2]>;

#[derive(Clone, Debug)]
pub(crate) struct AttentionConfig {
    heads: usize,
    kv_heads: usize,
    head_width: usize,
    /// How many of a head's first channels turn.
    turned: usize,
    /// Its index among the decoder's.
    rotary: usize,
    /// How many tokens a token sees, itself included.
    pub(crate) window: Option<usize>,
    pub(crate) qkv_bias: bool,
    pub(crate) head_norms: Option<HeadNorms>,
    /// Each head's queries are stored before as many gates, whose sigmoid multiplies its result.
    pub(crate) is_gated: bool,
    pub(crate) keys: Keys,
}

/// Each head's queries and keys are normalised.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HeadNorms {
    /// The scores are divided by the root of this, where others use the head's width.
    pub(crate) score_divisor: Option<usize>,
    /// So are its values, without weights.
    pub(crate) of_values: bool,
}

/// Where a layer's keys and values come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keys {
    Own,
    /// One product gives both.
    AlsoValues,
    /// An earlier layer of the same shape and window.
    OfLayer(usize),
}

impl AttentionConfig {
    pub(super) fn new(config: &Config) -> Result<(Self, RotaryConfig)> {
        let heads = config.size_or("num_attention_heads", 32)?;
        let kv_heads = config.size_or("num_key_value_heads", heads)?;
        let head_width =
            config.size_or("head_dim", config.size_or("hidden_size", 4096)? / heads)?;
        if heads % kv_heads != 0 || head_width % 2 != 0 {
            bail!(
                InvalidModel,
                "{} has {heads} heads of width {head_width} over {kv_heads} key heads; the width \
                 must be even, and the key heads must divide the heads",
                config.place()
            );
        }
        let rotary = rotary::from_config(config, head_width)?;
        let attention = Self {
            heads,
            kv_heads,
            head_width,
            turned: rotary.turned,
            rotary: 0,
            window: None,
            qkv_bias: config.get_or("attention_bias", false)?,
            head_norms: None,
            is_gated: false,
            keys: Keys::Own,
        };
        Ok((attention, rotary))
    }

    /// Whether it has norms on its heads, and pairs the channels of only a part of each.
    pub(crate) fn turns_part_of_normed_heads(&self) -> bool {
        self.head_norms.is_some() && self.turned != self.head_width
    }

    pub(super) fn with_rotary(self, rotary: usize) -> Self {
        Self { rotary, ..self }
    }

    pub(super) fn cache_bytes(&self, tokens: usize, traits: Traits) -> usize {
        if matches!(self.keys, Keys::OfLayer(_)) && traits.shares_layers {
            return 0;
        }
        let window = self.window.filter(|_| traits.frees_windows);
        let kept = window.map_or(tokens, |window| tokens.min(kept_by_window(window)));
        kept.saturating_mul(2 * self.kv_heads * self.head_width * traits.value_bytes)
    }

    /// The order of a head's channels. Where only some turn, it puts those of each pair half a head
    /// apart, as rotary takes them. Queries and keys move alike, so their products stay the same.
    fn channel_order(&self) -> Vec<Range<usize>> {
        let (turned, whole) = (self.turned, self.head_width);
        if turned == whole {
            return Vec::from_iter(std::iter::once(0..whole));
        }
        let still = turned.midpoint(whole);
        vec![0..turned / 2, turned..still, turned / 2..turned, still..whole]
    }

    /// Of a layer whose heads start `stride` rows apart.
    fn paired(&self, layer: Projection, heads: usize, stride: usize) -> Projection {
        if self.turned == stride {
            return layer;
        }
        let order = self.channel_order();
        let starts = (0..heads).map(|head| head * stride);
        layer.rows(starts.flat_map(|at| order.iter().map(move |it| at + it.start..at + it.end)))
    }

    /// Those of the queries, keys, values and gates that the layer has weights for.
    fn projections(
        &self,
        decoder: &DecoderConfig,
        scope: &Scope<'_>,
    ) -> Result<[Option<Projection>; 4]> {
        let (scope, width) = (scope.biased(self.qkv_bias), self.head_width);
        let stride = if self.is_gated { 2 * width } else { width };
        let widths = [self.heads * stride, self.kv_heads * width];
        let read = |name: &str, outputs| Projection::of(&scope.at(name), outputs, decoder.width);
        let (query, key, value) = match self.keys {
            Keys::Own => {
                let [query, key, value] =
                    decoder.names.qkv.read(&scope, widths, width, decoder.width)?;
                (query, Some(key), Some(value))
            }
            Keys::AlsoValues => {
                let both = read("k_proj", widths[1])?;
                (read("q_proj", widths[0])?, Some(both.clone()), Some(both))
            }
            Keys::OfLayer(_) => (read("q_proj", widths[0])?, None, None),
        };
        let gates = (0..self.heads).map(|head| head * stride + width..(head + 1) * stride);
        let gate = self.is_gated.then(|| query.rows(gates));
        let key = key.map(|key| self.paired(key, self.kv_heads, width));
        Ok([Some(self.paired(query, self.heads, stride)), key, value, gate])
    }
}

impl Wiring<'_> {
    /// What is attended to, and the layer that turns it into an update.
    pub(super) fn attend<'w>(
        &mut self,
        config: &AttentionConfig,
        layer: &Scope<'w>,
        index: usize,
        input: Value,
    ) -> Result<(Value, Scope<'w>)> {
        let DecoderConfig { names, norm, two_way_images: two_way, .. } = *self.decoder;
        let (scope, head_width) = (layer.at(names.attention), config.head_width);
        let (graph, [cos, sin], name) = (&mut self.graph, self.tables[config.rotary], scope.path());

        let layers = config.projections(self.decoder, &scope)?;
        let present = Vec::from_iter(layers.iter().flatten().cloned());
        let role = MatrixRole::QueryKeyValue;
        let mut values = Projection::apply_each(&present, graph, name, input, role).into_iter();
        let [query, key, mut value, gate] = layers.map(|layer| layer.and_then(|_| values.next()));

        let divisor = config.head_norms.and_then(|norms| norms.score_divisor);
        let gains = [(head_width as f32 / divisor.unwrap_or(head_width) as f32).sqrt(), 1.0];
        let mut turned = [query, key];
        for ((heads, norm_name), gain) in turned.iter_mut().zip(names.head_norms).zip(gains) {
            let Some(input) = heads else { continue };
            if config.head_norms.is_some() {
                let stored = norm.weight(&scope.at(norm_name), head_width)?;
                let weight = config.channel_order().into_iter().flat_map(|run| &stored[run]);
                let (weight, epsilon) = (weight.map(|it| it * gain).collect(), norm.epsilon());
                *input = graph.add(name, Op::RmsNorm { input: *input, weight, epsilon });
            }
            *input = graph.add(name, Op::Rotary { input: *input, cos, sin });
        }
        if config.head_norms.is_some_and(|norms| norms.of_values) {
            let (weight, epsilon) = (vec![1.0; head_width], norm.epsilon());
            value = value.map(|input| graph.add(name, Op::RmsNorm { input, weight, epsilon }));
        }

        let query = turned[0].expect("every layer has queries");
        let [key, value] = match config.keys {
            Keys::OfLayer(source) => self.keys_and_values[&source],
            _ => [turned[1], value].map(|own| own.expect("it has weights for both")),
        };
        self.keys_and_values.insert(index, [key, value]);
        let attention = Attention { query, key, value, head_width };
        let cache = CachedLayer { layer: index, window: config.window, two_way };
        let mut attended = graph.add(name, Op::CachedAttention(attention, cache));
        if let Some(gate) = gate {
            let shares = graph.add(name, Op::Activation(gate, Activation::Sigmoid));
            attended = graph.add(name, Op::Multiply(attended, shares));
        }
        Ok((attended, scope.at(names.output)))
    }
}
