//! A decoder's graph: the residual stream, and what each layer adds to it.

use super::attention::KeysAndValues;
use super::{DecoderConfig, GateAndUp, Mixer};
use crate::backend::ports;
use crate::checkpoint::{Scope, Weights};
use crate::error::Result;
use crate::graph::{Activation, Graph, Matrix, MatrixRole, Op, Value};
use crate::network::Projection;
use crate::network::layers::{gated, linear};

/// A graph under construction, with what its layers share.
pub(super) struct Wiring<'a> {
    pub(super) decoder: &'a DecoderConfig,
    pub(super) graph: Graph,
    /// The cosines and sines of each of the decoder's rotaries.
    pub(super) tables: Vec<[Value; 2]>,
    /// Those of each layer so far that attends.
    pub(super) keys_and_values: KeysAndValues,
    /// How many recurrent states there are so far.
    states: usize,
}

impl DecoderConfig {
    pub(crate) fn build(&self, weights: &Weights) -> Result<Graph> {
        let (body, mut graph) = (weights.first_of(self.place.body), Graph::default());
        let mut hidden = graph.input(ports::INPUTS_EMBEDS, self.width);
        let tables = Vec::from_iter(self.rotaries.iter().map(|rotary| {
            [rotary.cos_port(), rotary.sin_port()]
                .map(|port| graph.input(&port, rotary.pairs.len()))
        }));
        let mut additions = Vec::new();
        if let count @ 1.. = self.layers_with_additions {
            let all = graph.input(ports::LAYER_ADDITIONS, count * self.width);
            additions = graph.split_evenly(ports::LAYER_ADDITIONS, all, count);
        }
        let keys_and_values = KeysAndValues::new();
        let mut wiring = Wiring { decoder: self, graph, tables, keys_and_values, states: 0 };
        let own_inputs = wiring.inputs_by_layer(&body, hidden)?;

        for index in 0..self.layers.len() {
            let scope = body.at("layers").at(index);
            hidden = wiring.layer(&scope, index, hidden, own_inputs.get(index).copied())?;
            if let Some(&addition) = additions.get(index) {
                hidden = wiring.graph.add(scope.path(), Op::Add(hidden, addition));
            }
        }

        let mut graph = wiring.graph;
        let normed = self.norm.apply(&mut graph, &body.at(self.names.last_norm), hidden)?;
        let logits = self.head(&mut graph, weights, normed)?;
        graph.output(ports::LOGITS, logits);
        Ok(graph)
    }

    fn head(&self, graph: &mut Graph, weights: &Weights, input: Value) -> Result<Value> {
        let (head, role) = (weights.first_of(self.place.head), MatrixRole::Head);
        let logits = if self.tied && !head.has("weight") {
            let weight = Matrix::stack(vec![self.embedding_table(weights)?], self.width);
            graph.add(head.path(), Op::Linear { input, weight, bias: None, role })
        } else {
            linear(graph, &head, input, self.vocabulary, role)?
        };
        let Some(cap) = self.logit_cap else { return Ok(logits) };
        let unit = graph.add(head.path(), Op::Scale(logits, cap.recip()));
        let bent = graph.add(head.path(), Op::Activation(unit, Activation::Tanh));
        Ok(graph.add(head.path(), Op::Scale(bent, cap)))
    }
}

impl Wiring<'_> {
    /// The number of a new recurrent state. They come in the order of [`Mixer::states`].
    pub(super) fn next_state(&mut self) -> usize {
        self.states += 1;
        self.states - 1
    }

    fn layer(
        &mut self,
        scope: &Scope<'_>,
        index: usize,
        mut hidden: Value,
        mut own_input: Option<Value>,
    ) -> Result<Value> {
        let DecoderConfig { names, norm, width, layers, .. } = self.decoder;
        let normed = norm.apply(&mut self.graph, &scope.at(names.norms[0]), hidden)?;
        let (mut mixed, output) = match &layers[index].mixer {
            Mixer::Attention(attention) => self.attend(attention, scope, index, normed),
            Mixer::Convolution(convolution) => self.convolve(convolution, scope, normed),
            Mixer::DeltaNet(delta_net) => self.recur(delta_net, scope, normed),
        }?;
        // Once the last state is written, only the tokens that need logits matter.
        if index + 1 == layers.len() {
            let port = ports::LOGIT_INDICES;
            let mut select = |input| self.graph.add(scope.path(), Op::Select { input, port });
            (mixed, hidden, own_input) = (select(mixed), select(hidden), own_input.map(select));
        }
        let update = linear(&mut self.graph, &output, mixed, *width, MatrixRole::Decoder)?;
        hidden = self.add_update(scope, 0, [hidden, update])?;

        let normed = norm.apply(&mut self.graph, &scope.at(names.norms[1]), hidden)?;
        let update = self.mlp(scope, layers[index].mlp_width, normed)?;
        hidden = self.add_update(scope, 1, [hidden, update])?;

        if let Some(own_input) = own_input {
            hidden = self.add_own_input(scope, [hidden, own_input])?;
        }
        if let Some(name) = names.layer_scale {
            hidden = self.graph.add(scope.path(), Op::Scale(hidden, scope.vector(name, 1)?[0]));
        }
        Ok(hidden)
    }

    fn add_update(
        &mut self,
        layer: &Scope<'_>,
        half: usize,
        [hidden, mut update]: [Value; 2],
    ) -> Result<Value> {
        if let Some(norms) = self.decoder.names.norms_after {
            update = self.decoder.norm.apply(&mut self.graph, &layer.at(norms[half]), update)?;
        }
        Ok(self.graph.add(layer.path(), Op::Add(hidden, update)))
    }

    fn mlp(&mut self, layer: &Scope<'_>, inner: usize, input: Value) -> Result<Value> {
        let (&DecoderConfig { names, width, activation, .. }, graph) =
            (self.decoder, &mut self.graph);
        let read = |name: &str, outputs| Projection::of(&layer.at(name), outputs, width);
        let layers = match names.gate_and_up {
            GateAndUp::Separate([gate, up]) => [read(gate, inner)?, read(up, inner)?],
            GateAndUp::Fused(both) => read(both, 2 * inner)?.split([inner; 2]),
        };
        let inner = gated(graph, layer.path(), input, layers, activation, MatrixRole::Decoder);
        linear(graph, &layer.at(names.down), inner, width, MatrixRole::Down)
    }
}
