//! One panel of weights against one tile of inputs: the kernel's inner loops.

use bytemuck::must_cast_ref;

use super::layout::{Layout, STRIPES};
use super::{narrow, words};
use crate::kernels::simd::{
    HALF_PANEL, Line, PANEL, PanelBlock, Simd, TILE_ROWS, TileBlock, dot_run_by_steps, each_row,
    stream, stream_closely, unrolled,
};

/// For each row of a tile, the products in units of each output's scale.
#[repr(align(64))]
pub(super) struct Totals(pub(super) [[f32; PANEL]; TILE_ROWS]);

pub(super) struct Panel<'a> {
    pub(super) layout: &'a Layout,
    pub(super) stripes: &'a [&'a [Line]; STRIPES],
    /// Counted through all the panels.
    pub(super) first_group: usize,
    /// No tile has read it yet.
    pub(super) is_cold: bool,
    /// Narrow levels as bytes. It has room for all the blocks if later tiles will read them, and
    /// otherwise for one.
    pub(super) widened: &'a mut [PanelBlock],
}

impl Panel<'_> {
    /// Asks for the weights that follow `lines` in their stripe.
    #[inline(always)]
    pub(super) fn fetch_ahead<const ROWS: usize>(&self, lines: &[Line]) {
        match self.is_cold {
            true if ROWS == 1 && self.layout.bits == 8 => stream_closely(lines),
            true => stream(lines),
            false => {}
        }
    }

    #[inline(always)]
    pub(super) fn multiply<S: Simd, const ROWS: usize>(
        &mut self,
        simd: S,
        tile: &[TileBlock],
        Totals(totals): &mut Totals,
    ) {
        let layout = *self.layout;
        let (run, lines_per_block) = (layout.blocks_per_run::<S>(), layout.lines_per_block());
        let middle = simd.splat(layout.middle_level() as f32);
        each_row!(row < ROWS, { totals[row] = [0.0; PANEL] });
        let (blocks_per_group, lines_per_group) =
            (layout.blocks_per_group(), layout.lines_per_group());
        let (mut lines, mut group_words): (&[Line], _) = (&[], None);
        let (mut block, mut group, mut group_end) = (0, self.first_group, 0);
        while block < tile.len() {
            if block == group_end {
                lines = &self.stripes[group % STRIPES][group / STRIPES * lines_per_group..];
                if layout.group.is_some() {
                    group_words = Some(must_cast_ref::<_, [[u16; HALF_PANEL]; 2]>(&lines[0]));
                    lines = &lines[1..];
                }
                (group, group_end) = (group + 1, group_end + blocks_per_group);
            }
            let inputs = &tile[block..tile.len().min(block + run)];
            let stored;
            (stored, lines) = lines.split_at(inputs.len() * lines_per_block);
            self.fetch_ahead::<ROWS>(stored);
            let levels: &[PanelBlock] = if layout.bits == 8 {
                stored.as_chunks().0.as_chunks().0
            } else if const { ROWS == 1 } {
                &[]
            } else {
                let widened = &mut self.widened[block.min(self.widened.len() - 1)];
                if self.is_cold {
                    narrow::widen(simd, stored.as_chunks().0, widened);
                }
                std::slice::from_ref(widened)
            };

            let mut lane = 0;
            while lane < HALF_PANEL {
                let sums = if const { ROWS == 1 } && layout.bits < 8 {
                    narrow::dot(simd, stored.as_chunks().0, &inputs[0][0], lane)
                } else if const { S::HAS_SHORT_SUMS } && layout.is_summable {
                    dot_run_by_steps::<S, ROWS, true>(simd, levels, inputs, lane)
                } else {
                    simd.dot_run::<ROWS>(levels, inputs, lane)
                };
                // Adds `$product * $scale`, in which `$row` and `$sums` are the row's.
                macro_rules! add_sums {
                    ($half:ident, |$row:ident, $sums:ident| $product:expr) => {
                        each_row!(row < ROWS, {
                            let ($row, $sums) = (&inputs[0][row], simd.to_floats(sums[row][$half]));
                            let totals = &mut totals[row][$half * HALF_PANEL + lane..];
                            let sum =
                                simd.mul_add($product, simd.splat($row.scale), simd.load(totals));
                            simd.store(sum, totals);
                        })
                    };
                }
                match group_words {
                    None => unrolled!(half in [0, 1], { add_sums!(half, |input, sums| sums) }),
                    Some(words) if layout.bits == 8 => unrolled!(half in [0, 1], {
                        let shares = words::shares(simd, simd.load_words(&words[half][lane..]));
                        add_sums!(half, |input, sums| simd.mul(sums, shares));
                    }),
                    Some(words) => unrolled!(half in [0, 1], {
                        let words = simd.load_words(&words[half][lane..]);
                        let [shares, zero_points] = words::shares_and_zero_points(simd, words);
                        let shifts = simd.sub(middle, zero_points);
                        add_sums!(half, |input, sums| {
                            simd.mul(simd.mul_add(shifts, simd.splat(input.sum), sums), shares)
                        });
                    }),
                }
                lane += S::LANES;
            }
            block += run;
        }
    }
}
