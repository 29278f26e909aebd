//! Linear layers as rows of stored tensors, which can be cut, reordered and stacked without
//! reading them.

use std::ops::Range;

use crate::checkpoint::{Scope, StoredTensor};
use crate::error::Result;
use crate::graph::{Graph, Matrix, MatrixRole, Op, Value};

/// Some rows of a layer's weight, with their biases.
#[derive(Clone)]
pub(crate) struct Projection {
    /// Each is `[rows, inputs]`.
    parts: Vec<StoredTensor>,
    bias: Option<Vec<f32>>,
}

impl Projection {
    /// A layer's `weight`, with its `bias` if the checkpoint has one.
    pub(crate) fn of(layer: &Scope<'_>, outputs: usize, inputs: usize) -> Result<Self> {
        Self::named(layer, ["weight", "bias"], outputs, inputs)
    }

    pub(crate) fn named(
        layer: &Scope<'_>,
        [weight, bias]: [&str; 2],
        outputs: usize,
        inputs: usize,
    ) -> Result<Self> {
        let parts = vec![layer.tensor(weight, &[outputs, inputs])?];
        Ok(Self { parts, bias: layer.bias(bias, outputs)? })
    }

    fn outputs(&self) -> usize {
        self.parts.iter().map(|part| part.shape()[0]).sum()
    }

    /// These outputs, in this order.
    pub(crate) fn rows(&self, ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut chosen = Self { parts: Vec::new(), bias: self.bias.as_ref().map(|_| Vec::new()) };
        for range in ranges {
            let mut first = 0;
            for part in &self.parts {
                let shared = range.start.max(first)..range.end.min(first + part.shape()[0]);
                if !shared.is_empty() {
                    chosen.parts.push(part.rows(shared.start - first..shared.end - first));
                }
                first += part.shape()[0];
            }
            if let (Some(chosen), Some(bias)) = (&mut chosen.bias, &self.bias) {
                chosen.extend(&bias[range]);
            }
        }
        chosen
    }

    /// Cuts the outputs into runs of these sizes.
    pub(crate) fn split<const N: usize>(&self, sizes: [usize; N]) -> [Self; N] {
        let mut end = 0;
        sizes.map(|size| {
            end += size;
            self.rows(std::iter::once(end - size..end))
        })
    }

    pub(super) fn is_zero(&self) -> bool {
        let weights = self.parts.iter().flat_map(StoredTensor::to_vec);
        weights.chain(self.bias.iter().flatten().copied()).all(|value| value == 0.0)
    }

    /// Of a weight with more columns than `input` is wide, the first are used.
    pub(crate) fn apply(
        self,
        graph: &mut Graph,
        name: &str,
        input: Value,
        role: MatrixRole,
    ) -> Value {
        let weight = Matrix::stack(self.parts, input.width);
        graph.add(name, Op::Linear { input, weight, bias: self.bias, role })
    }

    /// Several layers over one input, as few products as their checkpoint's grids allow.
    pub(super) fn apply_packed<const N: usize>(
        layers: [Self; N],
        graph: &mut Graph,
        name: &str,
        input: Value,
        role: MatrixRole,
    ) -> [Value; N] {
        let values = Self::apply_each(&layers, graph, name, input, role);
        values.try_into().expect("each layer gives a value")
    }

    /// As [`apply_packed`](Self::apply_packed), for any number of layers.
    pub(super) fn apply_each(
        layers: &[Self],
        graph: &mut Graph,
        name: &str,
        input: Value,
        role: MatrixRole,
    ) -> Vec<Value> {
        let grid = |layer: &Self| layer.parts[0].own_grid();
        let alike = layers.chunk_by(|one, next| grid(one) == grid(next));
        alike.flat_map(|layers| Self::apply_as_one(layers, graph, name, input, role)).collect()
    }

    fn apply_as_one(
        layers: &[Self],
        graph: &mut Graph,
        name: &str,
        input: Value,
        role: MatrixRole,
    ) -> Vec<Value> {
        let own_bias =
            |layer: &Self| layer.bias.clone().unwrap_or_else(|| vec![0.0; layer.outputs()]);
        let has_bias = layers.iter().any(|layer| layer.bias.is_some());
        let bias = has_bias.then(|| layers.iter().flat_map(own_bias).collect());
        let parts = layers.iter().flat_map(|layer| layer.parts.clone()).collect();
        let packed = Self { parts, bias }.apply(graph, name, input, role);
        graph.split(name, packed, layers.iter().map(Self::outputs).collect())
    }
}

/// How a checkpoint stores the query, key and value layers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Qkv {
    /// `q_proj`, `k_proj` and `v_proj`.
    Separate,
    /// One layer: all queries, all keys, all values.
    Fused(&'static str),
    /// One layer, by key head: its queries, its key, its value.
    Grouped(&'static str),
}

impl Qkv {
    /// `widths` are those of all queries and of all keys.
    pub(super) fn read(
        self,
        attention: &Scope<'_>,
        [width, kv_width]: [usize; 2],
        head_width: usize,
        inputs: usize,
    ) -> Result<[Projection; 3]> {
        let layer = |name: &str, outputs| Projection::of(&attention.at(name), outputs, inputs);
        Ok(match self {
            Self::Separate => {
                [layer("q_proj", width)?, layer("k_proj", kv_width)?, layer("v_proj", kv_width)?]
            }
            Self::Fused(name) => {
                layer(name, width + 2 * kv_width)?.split([width, kv_width, kv_width])
            }
            Self::Grouped(name) => {
                let all = layer(name, width + 2 * kv_width)?;
                let queries = width / (kv_width / head_width);
                let groups = (0..all.outputs()).step_by(queries + 2 * head_width);
                [(0, queries), (queries, head_width), (queries + head_width, head_width)].map(
                    |(at, size)| {
                        all.rows(groups.clone().map(|group| group + at..group + at + size))
                    },
                )
            }
        })
    }
}
