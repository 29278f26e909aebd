//! Weights in 8 bits or fewer, with a scale for each group of a row. It needs no calibration data.

mod grid;
mod own;
#[cfg(feature = "onnx")]
pub(crate) mod summable;
#[cfg(all(test, feature = "onnx"))]
mod tests;

pub(crate) use grid::Grid;
#[cfg(feature = "onnx")]
pub(crate) use own::look_up;
pub(crate) use own::{OwnGrid, Table};

/// The zero point of all 8-bit levels.
pub(crate) const MIDDLE_LEVEL: u8 = 128;

/// `weight = (level - zero_point) * scale`, or as its [`OwnGrid`] says.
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
    /// `[rows, groups]`, or empty.
    pub(crate) offsets: Vec<f32>,
    /// The checkpoint's grid, if the levels are not of our choosing.
    pub(crate) own: Option<OwnGrid>,
}

impl Quantized {
    /// `blocks` hold whole rows, and make up a matrix of this shape.
    pub(crate) fn new(
        blocks: impl IntoIterator<Item = Vec<f32>>,
        (rows, columns): (usize, usize),
        grid: Grid,
        group: usize,
    ) -> Self {
        let mut matrix = Self::empty(grid.bits(), rows, columns, group);
        for block in blocks {
            for weights in block.chunks(columns).flat_map(|row| row.chunks(group)) {
                let start = matrix.levels.len();
                matrix.levels.resize(start + group, 0);
                let (scale, zero_point) = grid.round(weights, &mut matrix.levels[start..]);
                matrix.scales.push(scale);
                matrix.zero_points.push(zero_point);
            }
        }
        matrix
    }

    /// With room for `rows`.
    fn empty(bits: u8, rows: usize, columns: usize, group: usize) -> Self {
        let groups = rows * columns.div_ceil(group);
        Self {
            bits,
            columns,
            group,
            levels: Vec::with_capacity(groups * group),
            scales: Vec::with_capacity(groups),
            zero_points: Vec::with_capacity(groups),
            offsets: Vec::new(),
            own: None,
        }
    }

    /// In each row.
    pub(crate) fn groups(&self) -> usize {
        self.columns.div_ceil(self.group)
    }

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
