//! The gated delta rule, with the norm and the gate after it.
//!
//! It goes token by token, so a token's result does not depend on where the steps were cut. The
//! columns of a head's matrix never meet, so each strip of them stays in the first-level cache for a
//! whole step.

use std::ops::Range;

use ndarray::{Axis, s};
use serde::{Deserialize, Serialize};

use super::attention::Caches;
use super::chain::{Operand, require};
use super::pool::Pool;
use super::simd::{Simd, Work, prefetch, unrolled};
use super::{Activation, Rows, RowsMut, Weights, row};
use crate::error::Result;

/// A state is `[heads, strips, key_width, STRIP]`.
const STRIP: usize = 32;
/// Added to the squared length of each query and key.
const UNIT_EPSILON: f32 = 1e-6;
/// A decay below this leaves nothing that counts, but subnormal numbers that are slow to multiply.
const FAINTEST: f32 = 1e-12;

/// Its inputs are the queries, keys and values together; the gate; what writes; and what forgets.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeltaStep {
    pub(crate) key_heads: usize,
    pub(crate) key_width: usize,
    pub(crate) value_heads: usize,
    pub(crate) value_width: usize,
    /// Where each input starts within its tensor's width.
    pub(crate) first_columns: [usize; 4],
    /// Bytes in the file of weights: each head's log rate, each head's bias, and the norm's weight.
    pub(crate) weights: Range<u64>,
    pub(crate) epsilon: f32,
    pub(crate) state: usize,
}

impl DeltaStep {
    pub(super) fn width(&self) -> usize {
        self.value_heads * self.value_width
    }

    pub(super) fn run(
        &self,
        pool: Pool<'_>,
        weights: &Weights,
        caches: &mut Caches,
        operands: &[Operand<'_>],
        output: RowsMut<'_>,
    ) -> Result<()> {
        let Self { key_heads, key_width, value_heads: heads, value_width, epsilon, .. } = *self;
        let weights = weights.tensor::<f32>(&self.weights)?;
        require(weights.len() == 2 * heads + value_width, "weights")?;
        let (len, all_keys) =
            (key_width * value_width.next_multiple_of(STRIP), key_heads * key_width);
        let mut shares = Vec::new();
        for (row, tokens, mut rest) in caches.fed(output)? {
            let part = |input: usize, first: usize, width: usize| {
                let first = self.first_columns[input] + first;
                operands[input].tokens().slice_move(s![tokens.clone(), first..first + width])
            };
            let (before, after) = row.state(self.state, heads * len);
            for (head, after) in after.chunks_mut(len).enumerate() {
                let (output, later) = rest.split_at(Axis(1), value_width);
                rest = later;
                let first_key = head / (heads / key_heads) * key_width;
                shares.push(Head {
                    queries: part(0, first_key, key_width),
                    keys: part(0, all_keys + first_key, key_width),
                    values: part(0, 2 * all_keys + head * value_width, value_width),
                    gates: part(1, head * value_width, value_width),
                    write: part(2, head, 1),
                    forget: part(3, head, 1),
                    rate: weights[head].exp(),
                    forget_bias: weights[heads + head],
                    norm: (&weights[2 * heads..], epsilon),
                    before: before.map(|all| &all[head * len..][..len]),
                    after,
                    output,
                });
            }
        }
        pool.run(shares);
        Ok(())
    }
}

/// One value head of one row.
struct Head<'a> {
    queries: Rows<'a>,
    keys: Rows<'a>,
    values: Rows<'a>,
    gates: Rows<'a>,
    write: Rows<'a>,
    forget: Rows<'a>,
    rate: f32,
    forget_bias: f32,
    norm: (&'a [f32], f32),
    before: Option<&'a [f32]>,
    after: &'a mut [f32],
    output: RowsMut<'a>,
}

/// What all strips need of a token.
struct Token<'a> {
    query: &'a [f32],
    key: &'a [f32],
    query_scale: f32,
    key_scale: f32,
    decay: f32,
    share: f32,
}

impl Work for Head<'_> {
    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let (key_width, mut tokens) = (self.keys.ncols(), Vec::with_capacity(self.keys.nrows()));
        for at in 0..self.keys.nrows() {
            let (query, key) = (row(&self.queries, at), row(&self.keys, at));
            let forget = self.forget[[at, 0]] + self.forget_bias;
            let softplus = forget.max(0.0) + (-forget.abs()).exp().ln_1p();
            let query_size = (simd.sum_of_squares(query) + UNIT_EPSILON) * key_width as f32;
            tokens.push(Token {
                query,
                key,
                query_scale: query_size.sqrt().recip(),
                key_scale: (simd.sum_of_squares(key) + UNIT_EPSILON).sqrt().recip(),
                decay: Some((-self.rate * softplus).exp())
                    .filter(|&it| it >= FAINTEST || it.is_nan())
                    .unwrap_or(0.0),
                share: (1.0 + (-self.write[[at, 0]]).exp()).recip(),
            });
        }

        for (index, strip) in self.after.chunks_mut(key_width * STRIP).enumerate() {
            match self.before {
                Some(before) => {
                    strip.copy_from_slice(&before[index * strip.len()..][..strip.len()])
                }
                None => strip.fill(0.0),
            }
            let columns = index * STRIP..self.values.ncols().min((index + 1) * STRIP);
            for (at, (token, output)) in tokens.iter().zip(self.output.outer_iter_mut()).enumerate()
            {
                // A head's tokens lie too far apart for the processor to guess the next.
                if let Some(next) = tokens.get(at + 1) {
                    [next.query, next.key, &row(&self.values, at + 1)[columns.clone()]]
                        .into_iter()
                        .for_each(prefetch);
                }
                let mut values = [0.0; STRIP];
                values[..columns.len()].copy_from_slice(&row(&self.values, at)[columns.clone()]);
                token.update(simd, strip.as_chunks_mut().0, &mut values);
                let output = output.into_slice().expect("it is row-major");
                output[columns.clone()].copy_from_slice(&values[..columns.len()]);
            }
        }

        let (weight, epsilon) = self.norm;
        for (at, output) in self.output.outer_iter_mut().enumerate() {
            let (output, gates) =
                (output.into_slice().expect("it is row-major"), row(&self.gates, at));
            let size = (simd.sum_of_squares(output) / output.len() as f32 + epsilon).sqrt();
            let inverse = simd.splat(size.recip());
            for (at, output) in (0..).step_by(S::LANES).zip(output.chunks_mut(S::LANES)) {
                let gate = Activation::Swish(1.0).apply(simd, simd.load_part(&gates[at..]));
                let factor = simd.mul(simd.mul(inverse, simd.load_part(&weight[at..])), gate);
                simd.store_part(simd.mul(simd.load_part(output), factor), output);
            }
        }
    }
}

/// Runs `$body` for each vector of a strip, with the column at which it starts.
macro_rules! each_vector {
    ($simd:ident, $index:ident, $first:ident, $body:block) => {
        unrolled!($index in [0, 1, 2, 3, 4, 5, 6, 7], {
            if const { $index * $simd::LANES < STRIP } {
                let $first = $index * $simd::LANES;
                $body
            }
        })
    };
}

impl Token<'_> {
    /// Writes `values` into a strip, and replaces them with what the query then recalls.
    #[inline(always)]
    fn update<S: Simd>(&self, simd: S, strip: &mut [[f32; STRIP]], values: &mut [f32; STRIP]) {
        const { assert!(8 * S::LANES >= STRIP) };
        let mut sums = [simd.splat(0.0); 8];
        for (line, &key) in strip.iter().zip(self.key) {
            let key = simd.splat(key);
            each_vector!(S, V, first, {
                sums[V] = simd.mul_add(simd.load(&line[first..]), key, sums[V])
            });
        }
        let mut changes = sums;
        each_vector!(S, V, first, {
            let known = simd.mul(sums[V], simd.splat(self.decay * self.key_scale));
            let news = simd.sub(simd.load(&values[first..]), known);
            (changes[V], sums[V]) =
                (simd.mul(news, simd.splat(self.share * self.key_scale)), simd.splat(0.0));
        });
        let decay = simd.splat(self.decay);
        for ((line, &key), &query) in strip.iter_mut().zip(self.key).zip(self.query) {
            let (key, query) = (simd.splat(key), simd.splat(query));
            each_vector!(S, V, first, {
                let next =
                    simd.mul_add(changes[V], key, simd.mul(simd.load(&line[first..]), decay));
                simd.store(next, &mut line[first..]);
                sums[V] = simd.mul_add(next, query, sums[V]);
            });
        }
        let scale = simd.splat(self.query_scale);
        each_vector!(S, V, first, { simd.store(simd.mul(sums[V], scale), &mut values[first..]) });
    }
}
