//! A second embedding table, which gives each layer an input of its own for each token.

use std::f32::consts::FRAC_1_SQRT_2;

use super::DecoderConfig;
use super::build::Wiring;
use crate::backend::ports;
use crate::checkpoint::{Scope, StoredTensor, Weights};
use crate::error::Result;
use crate::graph::{MatrixRole, Op, Value};
use crate::network::Norm;
use crate::network::layers::linear;

#[derive(Clone, Debug)]
pub(crate) struct LayerEmbeddings {
    /// Of one layer's part of a row.
    pub(crate) width: usize,
    pub(crate) rows: usize,
    /// Tokens that take another's row.
    pub(crate) stand_ins: Vec<(u32, u32)>,
}

impl LayerEmbeddings {
    /// Multiplies the table's rows. Two terms are summed, and each is scaled to keep the sum's size.
    pub(crate) fn scale(&self) -> f32 {
        (self.width as f32).sqrt() * FRAC_1_SQRT_2
    }
}

impl DecoderConfig {
    pub(crate) fn layer_table_shape(&self) -> Option<[usize; 2]> {
        self.layer_embeddings.as_ref().map(|table| [table.rows, self.layers.len() * table.width])
    }

    pub(crate) fn layer_table(&self, weights: &Weights) -> Result<Option<StoredTensor>> {
        let table = weights.first_of(self.place.body).at("embed_tokens_per_layer");
        self.layer_table_shape().map(|shape| table.tensor("weight", &shape)).transpose()
    }
}

impl Wiring<'_> {
    /// For each layer, its part of the table's rows plus a projection of the `embeddings`.
    pub(super) fn inputs_by_layer(
        &mut self,
        body: &Scope<'_>,
        embeddings: Value,
    ) -> Result<Vec<Value>> {
        let Some(LayerEmbeddings { width, .. }) = self.decoder.layer_embeddings else {
            return Ok(Vec::new());
        };
        let (graph, layers) = (&mut self.graph, self.decoder.layers.len());
        let projection = body.at("per_layer_model_projection");
        let projected =
            linear(graph, &projection, embeddings, layers * width, MatrixRole::Decoder)?;
        // The reference divides by the root of the width first, which only the epsilon can tell.
        let norm = Norm::Rms(self.decoder.norm.epsilon() * embeddings.width as f32);
        let scope = body.at("per_layer_projection_norm");
        let normed = norm.apply_by_head(graph, &scope, projected, width, FRAC_1_SQRT_2)?;
        let rows = graph.input(ports::LAYER_EMBEDDINGS, layers * width);
        let all = graph.add(scope.path(), Op::Add(normed, rows));
        Ok(graph.split_evenly(scope.path(), all, layers))
    }

    pub(super) fn add_own_input(
        &mut self,
        layer: &Scope<'_>,
        [hidden, own]: [Value; 2],
    ) -> Result<Value> {
        let (graph, name, role) = (&mut self.graph, layer.path(), MatrixRole::QueryKeyValue);
        let gate = linear(graph, &layer.at("per_layer_input_gate"), hidden, own.width, role)?;
        let gate = graph.add(name, Op::Activation(gate, self.decoder.activation));
        let gated = graph.add(name, Op::Multiply(gate, own));
        let update = linear(graph, &layer.at("per_layer_projection"), gated, hidden.width, role)?;
        let update =
            self.decoder.norm.apply(graph, &layer.at("post_per_layer_input_norm"), update)?;
        Ok(graph.add(name, Op::Add(hidden, update)))
    }
}
