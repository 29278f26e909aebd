//! One panel of weights against one tile of inputs: the kernel's inner loops.

use bytemuck::must_cast_ref;

use super::layout::Layout;
use super::words;
use crate::kernels::simd::{
    HALF_PANEL, Line, PANEL, PanelBlock, Simd, TILE_ROWS, TileBlock, each_row, each_step, stream,
    unrolled,
};

/// For each row of a tile, the products in units of each output's scale.
#[repr(align(64))]
pub(super) struct Totals(pub(super) [[f32; PANEL]; TILE_ROWS]);

pub(super) struct Panel<'a> {
    pub(super) layout: &'a Layout,
    /// Its words and blocks.
    pub(super) lines: &'a [Line],
    /// No tile has read it yet.
    pub(super) is_cold: bool,
    /// Narrow levels as bytes. It has room for all the blocks if later tiles will read them, and
    /// otherwise for one.
    pub(super) widened: &'a mut [PanelBlock],
}

impl Panel<'_> {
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
        let (mut lines, mut group_words, mut block) = (self.lines, None, 0);
        while block < tile.len() {
            if layout.group.is_some_and(|group| block & (group - 1) == 0) {
                group_words = Some(must_cast_ref::<_, [[u16; HALF_PANEL]; 2]>(&lines[0]));
                if self.is_cold {
                    stream(&lines[..1]);
                }
                lines = &lines[1..];
            }
            let inputs = &tile[block..tile.len().min(block + run)];
            let stored;
            (stored, lines) = lines.split_at(inputs.len() * lines_per_block);
            if self.is_cold {
                stream(stored);
            }
            let levels: &[PanelBlock] = if layout.bits == 8 {
                stored.as_chunks().0.as_chunks().0
            } else {
                let widened = &mut self.widened[block.min(self.widened.len() - 1)];
                if self.is_cold {
                    widen(simd, stored.as_chunks().0, widened);
                }
                std::slice::from_ref(widened)
            };

            let mut lane = 0;
            while lane < HALF_PANEL {
                let sums = simd.dot_run::<ROWS>(levels, inputs, lane);
                // Adds `$product * $scale`, in which `$row` and `$sums` are the row's.
                macro_rules! add_sums {
                    ($half:ident, |$row:ident, $sums:ident| $product:expr) => {
                        each_row!(row < ROWS, {
                            let ($row, $sums) = (&inputs[0][row], simd.total(sums[row][$half]));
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

/// A block has as many planes as its levels have bits.
#[inline(always)]
fn widen<S: Simd>(simd: S, planes: &[[Line; 2]], to: &mut PanelBlock) {
    match planes.len() {
        4 => widen_with::<S, 0>(simd, planes, to),
        5 => widen_with::<S, 1>(simd, planes, to),
        _ => widen_with::<S, 2>(simd, planes, to),
    }
}

#[inline(always)]
fn widen_with<S: Simd, const HIGH_BITS: usize>(simd: S, planes: &[[Line; 2]], to: &mut PanelBlock) {
    const EACH_BYTE: i32 = 0x0101_0101;
    let (planes, nibble) = (&planes[..4 + HIGH_BITS], simd.splat_int(15 * EACH_BYTE));
    let above_nibble = simd.splat_int((((1 << HIGH_BITS) - 1) << 4) * EACH_BYTE);
    let mut at = 0;
    while at < PANEL {
        let (half, lane) = (at / HALF_PANEL, at % HALF_PANEL);
        each_step!(step, {
            let low = simd.load_line(&planes[step % 4][half], lane);
            let mut levels = simd.and(simd.shift_right(low, step as i32 / 4 * 4), nibble);
            if HIGH_BITS > 0 {
                let (plane, place) = (4 + step * HIGH_BITS / 8, (step * HIGH_BITS % 8) as i32);
                let high = simd.load_line(&planes[plane][half], lane);
                let moved = match place < 4 {
                    true => simd.shift_left(high, 4 - place),
                    false => simd.shift_right(high, place - 4),
                };
                levels = simd.or(levels, simd.and(moved, above_nibble));
            }
            simd.store_line(levels, &mut to[step][half], lane);
        });
        at += S::LANES;
    }
}
