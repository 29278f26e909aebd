//! Levels that a checkpoint has chosen, and that are kept as they are.

use super::Quantized;

/// The steps from zero that each of sixteen levels stands for.
pub(crate) type Table = [i8; 16];

/// `weight = steps(level) * scale + offset`, where a scale may be negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OwnGrid {
    pub(crate) bits: u8,
    /// Columns that share a scale and an offset: 16 or 32.
    pub(crate) group: usize,
    pub(crate) has_offsets: bool,
    /// Without one, the steps are even, and count from the middle level.
    pub(crate) table: Option<Table>,
}

impl OwnGrid {
    pub(crate) fn middle(&self) -> u8 {
        1 << (self.bits - 1)
    }

    pub(crate) fn steps(&self, level: u8) -> f32 {
        match &self.table {
            Some(table) => table[usize::from(level)].into(),
            None => f32::from(level) - f32::from(self.middle()),
        }
    }
}

impl Quantized {
    /// With no rows yet, and room for `rows`. A row is whole groups.
    pub(crate) fn on(grid: OwnGrid, rows: usize, columns: usize) -> Self {
        Self { own: Some(grid), ..Self::empty(grid.bits, rows, columns, grid.group) }
    }

    pub(crate) fn push_group(&mut self, levels: &[u8], scale: f32, offset: Option<f32>) {
        self.levels.extend_from_slice(levels);
        self.scales.push(scale);
        self.zero_points.push(1 << (self.bits - 1));
        self.offsets.extend(offset);
    }

    /// Adds groups of zeros, up to this many.
    pub(crate) fn pad_to(&mut self, groups: usize) {
        let (levels, offset) = (vec![0; self.group], self.own.filter(|grid| grid.has_offsets));
        while self.scales.len() < groups {
            self.push_group(&levels, 0.0, offset.map(|_| 0.0));
        }
    }
}
