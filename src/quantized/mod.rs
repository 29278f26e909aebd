//! Weights in 8 bits or fewer, with a scale for each group of a row. It needs no calibration data.

mod grid;
#[cfg(feature = "onnx")]
pub(crate) mod summable;
#[cfg(all(test, feature = "onnx"))]
mod tests;

pub(crate) use grid::Grid;

/// The zero point of all 8-bit levels.
pub(crate) const MIDDLE_LEVEL: u8 = 128;

/// `weight = (level - zero_point) * scale`.
#[cfg_attr(not(feature = "onnx"), allow(dead_code))]
pub(crate) struct Quantized {
    pub(crate) bits: u8,
    pub(crate) columns: usize,
    /// Columns that share a scale and a zero point.
    pub(crate) group: usize,
    /// One to a byte, row by row, each row padded to whole groups.
    pub(crate) levels: Vec<u8>,
    /// `[rows, groups]`.
    pub(crate) scales: Vec<f32>,
    /// `[rows, groups]`.
    pub(crate) zero_points: Vec<u8>,
}

impl Quantized {
    /// `blocks` hold whole rows of `columns` weights.
    pub(crate) fn new(
        blocks: impl IntoIterator<Item = Vec<f32>>,
        columns: usize,
        grid: Grid,
        group: usize,
    ) -> Self {
        let (mut levels, mut scales, mut zero_points) = (Vec::new(), Vec::new(), Vec::new());
        for block in blocks {
            for weights in block.chunks(columns).flat_map(|row| row.chunks(group)) {
                let start = levels.len();
                levels.resize(start + group, 0);
                let (scale, zero_point) = grid.round(weights, &mut levels[start..]);
                scales.push(scale);
                zero_points.push(zero_point);
            }
        }
        Self { bits: grid.bits(), columns, group, levels, scales, zero_points }
    }

    /// In each row.
    #[cfg(feature = "onnx")]
    pub(crate) fn groups(&self) -> usize {
        self.columns.div_ceil(self.group)
    }

    #[cfg(feature = "onnx")]
    pub(crate) fn rows(&self) -> usize {
        self.scales.len() / self.groups()
    }
}

/// Two 4-bit values to a byte, low half first.
pub(crate) fn pack_nibbles(values: &[u8]) -> Vec<u8> {
    values.chunks(2).map(|pair| pair[0] | pair.get(1).map_or(0, |high| high << 4)).collect()
}

/// 8-bit levels, counted from the middle one.
pub(crate) fn signed<'a>(levels: impl IntoIterator<Item = &'a u8>) -> Vec<i8> {
    levels.into_iter().map(|level| level.wrapping_sub(MIDDLE_LEVEL) as i8).collect()
}
