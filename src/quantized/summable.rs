//! 8-bit levels whose products can be summed in 16 bits, which doubles the speed of AVX2.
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
    pub(crate) longest: f32,
}

impl Run {
    /// Runs start at multiples of their size in each group of `group` weights.
    pub(crate) fn of(bits: u8, group: usize) -> Self {
        match bits {
            // Sixteen levels, each as far from the middle as it can be.
            ..8 => Self { inputs: 32, longest: 4.0 * f32::from(1_u8 << (bits - 1)) },
            // A small group has a tight scale, so its levels are larger.
            _ if group <= 32 => Self { inputs: 32, longest: 230.0 },
            _ => Self { inputs: 64, longest: 181.0 },
        }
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
    let by_length = run.length(weights, |weight| weight) / (run.longest - 0.5);
    let mut steps = Steps::symmetric(by_length.max(largest(weights) / 127.0));
    loop {
        steps.round(weights, levels);
        // Rounding may have lengthened them. A weight that is not finite never fits.
        if run.admits(levels) || weights.iter().any(|weight| !weight.is_finite()) {
            return steps.scale;
        }
        steps.scale *= 1.01;
    }
}

impl Quantized {
    /// Rounds again the groups of 8 bits that were not made for these bounds and pass them.
    pub(crate) fn make_summable(&mut self) {
        if self.bits < 8 {
            return;
        }
        let run = Run::of(8, self.group);
        for (levels, scale) in self.levels.chunks_mut(self.group).zip(&mut self.scales) {
            if !run.admits(levels) {
                *scale *= round(&Vec::from_iter(levels.iter().copied().map(centred)), levels);
            }
        }
    }
}
