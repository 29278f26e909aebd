//! Weights into 8 or 4 bits, with a scale for each group of a row. It needs no calibration data.

use super::Matrix;

/// `weight = (level - zero_point) * scale`.
pub(super) struct Quantized {
    /// Row by row, each row padded to whole groups. Two 4-bit levels share a byte, low half first.
    pub(super) levels: Vec<u8>,
    /// `[rows, groups]`.
    pub(super) scales: Vec<f32>,
    /// `[rows, groups]`, one to a byte. For 8 bits all are [`MIDDLE_LEVEL`].
    pub(super) zero_points: Vec<u8>,
}

pub(super) const MIDDLE_LEVEL: u8 = 128;

/// Where a token is scaled to fit 8 bits: keeps one of zeros from being divided by zero, also in
/// half precision.
pub(super) const SMALLEST_MAGNITUDE: f32 = 1e-4;

/// `bits` is 8 or 4, and for 4 `group` is even.
pub(super) fn quantize(matrix: &Matrix, bits: u8, group: usize) -> Quantized {
    let groups = matrix.rows() * matrix.columns().div_ceil(group);
    let mut quantized = Quantized {
        levels: Vec::with_capacity(groups * group * usize::from(bits) / 8),
        scales: Vec::with_capacity(groups),
        zero_points: Vec::with_capacity(groups),
    };
    let mut levels = Vec::with_capacity(group);
    for block in matrix.blocks() {
        for weights in block.chunks(matrix.columns()).flat_map(|row| row.chunks(group)) {
            let grid = if bits == 8 { Grid::symmetric(weights) } else { Grid::fitted(weights) };
            levels.clear();
            levels.extend(weights.iter().map(|&weight| grid.level(weight) as u8));
            levels.resize(group, grid.zero_point as u8);
            match bits {
                8 => quantized.levels.extend(&levels),
                _ => quantized.levels.extend(pack_nibbles(&levels)),
            }
            quantized.scales.push(grid.scale);
            quantized.zero_points.push(grid.zero_point as u8);
        }
    }
    quantized
}

/// Two 4-bit values to a byte, low half first.
pub(super) fn pack_nibbles(values: &[u8]) -> impl Iterator<Item = u8> {
    values.chunks(2).map(|pair| pair[0] | pair.get(1).map_or(0, |high| high << 4))
}

/// The values that one group's levels stand for.
#[derive(Clone, Copy)]
struct Grid {
    scale: f32,
    zero_point: f32,
    top: f32,
}

impl Grid {
    /// A scale below this could flush to zero on a device, and a group of zeros needs one too.
    const SMALLEST_SCALE: f32 = 1e-12;

    fn symmetric(weights: &[f32]) -> Self {
        let largest = weights.iter().fold(0.0, |largest, weight| weight.abs().max(largest));
        let scale = (largest / 127.0).max(Self::SMALLEST_SCALE);
        Self { scale, zero_point: MIDDLE_LEVEL.into(), top: 255.0 }
    }

    /// With sixteen levels, clipping the ends a little often pays for itself in finer steps, so a
    /// few ranges are tried.
    fn fitted(weights: &[f32]) -> Self {
        let low = weights.iter().fold(0.0, |low, weight| weight.min(low));
        let high = weights.iter().fold(0.0, |high, weight| weight.max(high));
        let step = ((high - low) / 15.0).max(Self::SMALLEST_SCALE);
        let zero_point = (-low / step).round();
        let candidates = [1.06, 1.03, 1.0, 0.97, 0.94, 0.91, 0.88].map(|share| {
            let grid = Self { scale: step * share, zero_point, top: 15.0 };
            (grid.squared_error(weights), grid)
        });
        candidates
            .into_iter()
            .fold(candidates[0], |best, next| if next.0 < best.0 { next } else { best })
            .1
    }

    fn level(&self, weight: f32) -> f32 {
        // Truncating a positive number rounds it without a library call, so loops vectorise.
        (weight / self.scale + self.zero_point + 0.5).clamp(0.0, self.top) as i32 as f32
    }

    fn squared_error(&self, weights: &[f32]) -> f32 {
        let error = |weight: f32| (self.level(weight) - self.zero_point) * self.scale - weight;
        weights.iter().map(|&weight| error(weight).powi(2)).sum()
    }
}
