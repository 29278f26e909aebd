//! 8-bit levels whose products can be summed in 16 bits, which saves AVX2 a third of its work.
//!
//! Of every four inputs, AVX2 adds the products of the first two to one 16-bit sum and those of the
//! last two to another. Each sum is a dot product, so it is at most the length of its levels times
//! the length of its inputs. The levels' length is bounded here, and the kernel scales its inputs
//! to what that leaves. Real weights seldom have many large levels together, so this costs little.

use super::grid::{Steps, largest};
use super::{MIDDLE_LEVEL, Quantized};

/// The inputs that go into one pair of sums.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) inputs: usize,
    /// The greatest length of one sum's levels, counted from the middle level.
    longest: f32,
}

impl Run {
    /// Runs start at multiples of their size in each group of `group` weights.
    pub(crate) fn of(bits: u8, group: usize) -> Self {
        match bits {
            // Each half of the run has sums of its own, of eight levels that count from zero.
            ..8 if group < 32 => {
                Self { inputs: 32, longest: 8_f32.sqrt() * f32::from(1_u8 << bits) }
            }
            // Sixteen levels, each as far from the middle as it can be.
            ..8 => Self { inputs: 32, longest: 4.0 * f32::from(1_u8 << (bits - 1)) },
            // A small group has a tight scale, so its levels are larger.
            _ if group <= 32 => Self { inputs: 32, longest: 230.0 },
            _ => Self { inputs: 64, longest: 181.0 },
        }
    }

    /// The greatest length of one sum's inputs, in levels, before they are rounded.
    pub(crate) fn longest_inputs(self) -> f32 {
        let growth_by_rounding = 0.5 * (self.inputs as f32 / 2.0).sqrt();
        f32::from(i16::MAX) / self.longest - growth_by_rounding
    }

    fn scale_for(self, weights: &[f32]) -> f32 {
        let by_length = self.length(weights, |weight| weight) / (self.longest - 0.5);
        by_length.max(largest(weights) / 127.0)
    }

    /// The greatest length of one sum's values, in any run of a group.
    fn length<T: Copy>(self, group: &[T], value: impl Fn(T) -> f32) -> f32 {
        let mut longest = 0.0_f32;
        for run in group.chunks(self.inputs) {
            let mut squares = [0.0; 2];
            for (at, &item) in run.iter().enumerate() {
                squares[at / 2 % 2] += value(item) * value(item);
            }
            longest = longest.max(squares[0]).max(squares[1]);
        }
        longest.sqrt()
    }

    fn admits(self, levels: &[u8]) -> bool {
        self.length(levels, centred) <= self.longest
    }
}

fn centred(level: u8) -> f32 {
    f32::from(level) - f32::from(MIDDLE_LEVEL)
}

/// Returns the scale.
pub(super) fn round(weights: &[f32], levels: &mut [u8]) -> f32 {
    let run = Run::of(8, levels.len());
    let mut steps = Steps::symmetric(run.scale_for(weights));
    loop {
        steps.round(weights, levels);
        // Rounding may have lengthened them. A weight that is not finite never fits.
        if run.admits(levels) || weights.iter().any(|weight| !weight.is_finite()) {
            return steps.scale;
        }
        steps.scale *= 1.01;
    }
}

/// Whether the bounds would cost these groups less than one bit, on average. Trained weights have a
/// bell's shape, and lose about half a bit.
pub(super) fn suits<'a>(groups: impl Iterator<Item = &'a [f32]>, group: usize) -> bool {
    let (run, mut plain, mut bounded) = (Run::of(8, group), 0.0, 0.0);
    for weights in groups {
        plain += largest(weights) / 127.0;
        bounded += run.scale_for(weights);
    }
    bounded <= 2.0 * plain
}

impl Quantized {
    pub(crate) fn is_summable(&self) -> bool {
        let run = Run::of(self.bits, self.group);
        if self.own.is_some_and(|grid| grid.table.is_some()) {
            return false;
        }
        self.bits < 8 || self.levels.chunks(self.group).all(|levels| run.admits(levels))
    }
}
