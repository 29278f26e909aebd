//! A causal convolution of each channel alone, over the tokens of earlier steps too.

use std::ops::Range;

use ndarray::{Axis, s};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::attention::Caches;
use super::chain::{Operand, require};
use super::pool::Pool;
use super::simd::{Simd, Work};
use super::{Activation, Rows, RowsMut, Weights, row};
use crate::error::Result;

/// The channels of one share. A state has each such band's tokens together.
const BAND: usize = 512;

#[derive(Serialize, Deserialize)]
pub(crate) struct ConvolutionStep {
    /// Where its input lies within its tensor's width.
    pub(crate) columns: Range<usize>,
    pub(crate) taps: usize,
    /// Bytes in the file of weights: each tap's factors, and then the biases.
    pub(crate) weights: Range<u64>,
    pub(crate) has_silu: bool,
    pub(crate) state: usize,
}

impl ConvolutionStep {
    pub(super) fn run(
        &self,
        pool: Pool<'_>,
        weights: &Weights,
        caches: &mut Caches,
        input: Operand<'_>,
        output: RowsMut<'_>,
    ) -> Result<()> {
        let (width, kept, weights) =
            (self.columns.len(), self.taps - 1, weights.tensor(&self.weights)?);
        require(weights.len() == (self.taps + 1) * width, "weights")?;
        let weights = Rows::from_shape((self.taps + 1, width), weights).expect("it has the size");
        let input = input.tokens().slice_move(s![.., self.columns.clone()]);
        let mut shares = Vec::new();
        for (row, tokens, mut rest) in caches.fed(output)? {
            let (before, after) = row.state(self.state, kept * width);
            for (first, after) in (0..).step_by(BAND).zip(after.chunks_mut(kept * BAND)) {
                let channels = first..width.min(first + BAND);
                let (output, later) = rest.split_at(Axis(1), channels.len());
                rest = later;
                shares.push(Band {
                    weights: weights.slice_move(s![.., channels.clone()]),
                    input: input.slice_move(s![tokens.clone(), channels]),
                    before: before.map(|all| &all[kept * first..][..after.len()]),
                    after,
                    has_silu: self.has_silu,
                    output,
                });
            }
        }
        pool.run(shares);
        Ok(())
    }
}

/// Some channels of one row.
struct Band<'a> {
    weights: Rows<'a>,
    input: Rows<'a>,
    before: Option<&'a [f32]>,
    after: &'a mut [f32],
    has_silu: bool,
    output: RowsMut<'a>,
}

impl Work for Band<'_> {
    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        static ZEROS: [f32; BAND] = [0.0; BAND];
        let (width, taps) = (self.input.ncols(), self.weights.nrows() - 1);
        // Counted from the first token of the state.
        let token = |at: usize| match at.checked_sub(taps - 1) {
            Some(new) => row(&self.input, new),
            None => self.before.map_or(&ZEROS[..width], |before| &before[at * width..][..width]),
        };
        let bias = row(&self.weights, taps);
        for (first, output) in self.output.outer_iter_mut().enumerate() {
            let terms = (0..taps).map(|tap| (token(first + tap), row(&self.weights, tap)));
            let terms = SmallVec::<[_; 4]>::from_iter(terms);
            let output = output.into_slice().expect("it is row-major");
            for (at, output) in (0..).step_by(S::LANES).zip(output.chunks_mut(S::LANES)) {
                let mut sum = simd.load_part(&bias[at..]);
                for (values, factors) in &terms[..] {
                    sum = simd.mul_add(
                        simd.load_part(&values[at..]),
                        simd.load_part(&factors[at..]),
                        sum,
                    );
                }
                if self.has_silu {
                    sum = Activation::Swish(1.0).apply(simd, sum);
                }
                simd.store_part(sum, output);
            }
        }
        for (at, kept) in (self.input.nrows()..).zip(self.after.chunks_mut(width)) {
            kept.copy_from_slice(token(at));
        }
    }
}
