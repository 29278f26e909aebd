//! Levels that a checkpoint has chosen, and that are kept as they are.

use super::{MIDDLE_LEVEL, Quantized};

/// The steps from zero that each of sixteen levels stands for. None is -128.
pub(crate) type Table = [i8; 16];

/// Makes each level into the 8-bit level that it stands for.
pub(crate) fn look_up(table: &Table, levels: &mut [u8]) {
    for level in levels {
        *level = MIDDLE_LEVEL.wrapping_add_signed(table[usize::from(*level)]);
    }
}

/// `weight = steps(level) * scale + offset`, where a scale may be negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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

    /// For operators that have no tables: each level becomes the byte that it stands for. Scales
    /// become positive, since a written graph cannot tell such bytes from those that we round.
    pub(crate) fn without_table(mut self) -> Self {
        if let Some(grid) = &mut self.own
            && let Some(table) = grid.table.take()
        {
            look_up(&table, &mut self.levels);
            for (levels, scale) in self.levels.chunks_mut(self.group).zip(&mut self.scales) {
                if *scale < 0.0 {
                    *scale = -*scale;
                    levels.iter_mut().for_each(|level| *level = level.wrapping_neg());
                }
            }
            self.zero_points.fill(MIDDLE_LEVEL);
            (self.bits, grid.bits) = (8, 8);
        }
        self
    }

    /// Its scales in half precision, if that holds every one exactly.
    #[cfg(feature = "onnx")]
    pub(crate) fn scales_as_halves(&self) -> Option<Vec<half::f16>> {
        use half::f16;
        let exact = |&scale: &f32| Some(f16::from_f32(scale)).filter(|half| half.to_f32() == scale);
        self.scales.iter().map(exact).collect()
    }

    /// Adds groups of zeros, up to this many.
    pub(crate) fn pad_to(&mut self, groups: usize) {
        let (levels, offset) = (vec![0; self.group], self.own.filter(|grid| grid.has_offsets));
        while self.scales.len() < groups {
            self.push_group(&levels, 0.0, offset.map(|_| 0.0));
        }
    }
}
