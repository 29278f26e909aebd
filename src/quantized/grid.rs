//! Choosing the values that one group's levels stand for.

use half::bf16;

use super::MIDDLE_LEVEL;

/// A scale below this could flush to zero on a device, and a group of zeros needs one too.
const SMALLEST_SCALE: f32 = 1e-12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grid {
    /// 8 bits, no further than `reach` from the middle.
    Symmetric { reach: u8 },
    /// 8 bits, within the bounds of [`summable`](super::summable).
    #[cfg(feature = "onnx")]
    Summable,
    /// 4, 5 or 6 bits, with a zero point, and a scale that bf16 holds.
    Narrow { bits: u8 },
}

impl Grid {
    pub(crate) const BYTES: Self = Self::Symmetric { reach: 127 };

    /// Itself, or plain bytes if it does not suit weights like those of `sample`.
    #[cfg(feature = "onnx")]
    pub(crate) fn or_bytes(
        self,
        sample: impl Fn() -> Vec<f32>,
        columns: usize,
        group: usize,
    ) -> Self {
        let suits = |sample: Vec<f32>| {
            super::summable::suits(sample.chunks(columns).flat_map(|row| row.chunks(group)), group)
        };
        if self == Self::Summable && !suits(sample()) { Self::BYTES } else { self }
    }

    pub(super) fn bits(self) -> u8 {
        if let Self::Narrow { bits } = self { bits } else { 8 }
    }

    /// Returns the scale and the zero point. `levels` is a whole group, which `weights` may not be.
    pub(super) fn round(self, weights: &[f32], levels: &mut [u8]) -> (f32, u8) {
        let steps = match self {
            Self::Symmetric { reach } => Steps::symmetric(largest(weights) / f32::from(reach)),
            #[cfg(feature = "onnx")]
            Self::Summable => return (super::summable::round(weights, levels), MIDDLE_LEVEL),
            Self::Narrow { bits } => Steps::fitted(weights, bits),
        };
        steps.round(weights, levels);
        (steps.scale, steps.zero_point as u8)
    }
}

pub(super) fn largest(weights: &[f32]) -> f32 {
    weights.iter().fold(0.0, |largest, weight| weight.abs().max(largest))
}

#[derive(Clone, Copy)]
pub(super) struct Steps {
    pub(super) scale: f32,
    zero_point: f32,
    top: f32,
}

impl Steps {
    pub(super) fn symmetric(scale: f32) -> Self {
        Self { scale: scale.max(SMALLEST_SCALE), zero_point: MIDDLE_LEVEL.into(), top: 255.0 }
    }

    /// With few levels, clipping the ends a little often pays for itself in finer steps, and one
    /// scale happens to fit better than its neighbours. So several are tried.
    fn fitted(weights: &[f32], bits: u8) -> Self {
        /// By how many steps each range is longer than that of the weights.
        const SLACKS: [f32; 8] = [0.0, 0.9, 0.6, 0.3, -0.3, -0.6, -0.9, -1.3];
        let low = weights.iter().fold(0.0, |low, weight| weight.min(low));
        let high = weights.iter().fold(0.0, |high, weight| weight.max(high));
        let top = f32::from((1_u8 << bits) - 1);
        let step = ((high - low) / top).max(SMALLEST_SCALE);
        let zero_point = (-low / step).round();
        let candidates = SLACKS.map(|slack| {
            let scale = bf16::from_f32(step * (1.0 + slack / top)).to_f32();
            let steps = Self { scale, zero_point, top };
            (steps.squared_error(weights), steps)
        });
        candidates
            .into_iter()
            .fold(candidates[0], |best, next| if next.0 < best.0 { next } else { best })
            .1
    }

    pub(super) fn round(&self, weights: &[f32], levels: &mut [u8]) {
        let (own, padding) = levels.split_at_mut(weights.len());
        own.iter_mut().zip(weights).for_each(|(level, &weight)| *level = self.level(weight) as u8);
        padding.fill(self.zero_point as u8);
    }

    fn level(&self, weight: f32) -> i32 {
        // Truncating a positive number rounds it without a library call, so loops vectorise.
        (weight / self.scale + self.zero_point + 0.5).clamp(0.0, self.top) as i32
    }

    fn squared_error(&self, weights: &[f32]) -> f32 {
        let error = |weight| (self.level(weight) as f32 - self.zero_point) * self.scale - weight;
        weights.iter().map(|&weight| error(weight)).map(|error| error * error).sum()
    }
}
