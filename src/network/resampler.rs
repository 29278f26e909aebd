//! A resampler: learned queries attend once to a view's patches, and stand for it from there on.

use ndarray::Array2;

use super::{Norm, Projection, frequencies, linear, transposed_linear};
use crate::checkpoint::Scope;
use crate::error::Result;
use crate::graph::{Attention, Graph, MatrixRole, Op, Value};

const NORM: Norm = Norm::Layer(1e-6);
const ROLE: MatrixRole = MatrixRole::TowerEnd;

#[derive(Clone, Copy)]
pub(crate) struct Resampler {
    pub(crate) queries: usize,
    /// A multiple of [`HEAD_WIDTH`](Self::HEAD_WIDTH).
    pub(crate) width: usize,
}

impl Resampler {
    pub(crate) const HEAD_WIDTH: usize = 128;
    /// The input port for [`waves`](Self::waves): f32 `[1, patches, width]`.
    pub(crate) const WAVES: &str = "position_waves";

    pub(crate) fn build(
        self,
        graph: &mut Graph,
        scope: &Scope<'_>,
        mut patches: Value,
    ) -> Result<Value> {
        let (name, width) = (scope.path(), self.width);
        if patches.width != width {
            patches = linear(graph, &scope.at("kv_proj"), patches, width, ROLE)?;
        }
        let values = scope.tensor("query", &[self.queries, width])?.to_vec();
        let queries = graph.add(name, Op::Constant { values, width });
        let queries = NORM.apply(graph, &scope.at("ln_q"), queries)?;
        let patches = NORM.apply(graph, &scope.at("ln_kv"), patches)?;
        let waves = graph.input(Self::WAVES, width);
        let placed = graph.add(name, Op::Add(patches, waves));

        let names = ["in_proj_weight", "in_proj_bias"];
        let [q, k, v] = Projection::named(&scope.at("attn").biased(true), names, 3 * width, width)?
            .split([width; 3]);
        let query = q.apply(graph, name, queries, MatrixRole::OverConstants);
        let (key, value) =
            (k.apply(graph, name, placed, ROLE), v.apply(graph, name, patches, ROLE));
        let attention = Attention { query, key, value, head_width: Self::HEAD_WIDTH };
        let attended = graph.add(name, Op::Attention(attention));
        let attended =
            linear(graph, &scope.at("attn.out_proj").biased(true), attended, width, ROLE)?;
        let input = NORM.apply(graph, &scope.at("ln_post"), attended)?;
        transposed_linear(graph, scope, "proj", input, width)
    }

    /// For each patch: the sines and cosines of its column, then those of its row.
    pub(crate) fn waves(self, columns: usize, rows: usize) -> Array2<f32> {
        let of_index = |index: usize| {
            let angles =
                frequencies(10_000.0, self.width / 4).map(|frequency| index as f32 * frequency);
            Vec::from_iter(angles.clone().map(f32::sin).chain(angles.map(f32::cos)))
        };
        let (halves, half) = (Vec::from_iter((0..columns.max(rows)).map(of_index)), self.width / 2);
        Array2::from_shape_fn((rows * columns, self.width), |(patch, channel)| {
            halves[if channel < half { patch % columns } else { patch / columns }][channel % half]
        })
    }
}
