//! The kernel's inner loops for levels on a checkpoint's [`OwnGrid`].
//!
//! Each block of a panel starts with a line of scales and any line of offsets, in half precision
//! and in units of each output's scale. A block with groups of 16 has those for each of its halves.

use bytemuck::must_cast_ref;

use super::layout::STRIPES;
use super::narrow;
use super::panel::{Panel, Totals};
use crate::kernels::simd::{
    HALF_PANEL, PANEL, PanelBlock, STEPS, Simd, Sums, TILE_ROWS, TileBlock, dot_run_by_steps,
    each_row, unrolled,
};
use crate::quantized::OwnGrid;

impl Panel<'_> {
    #[inline(always)]
    pub(super) fn multiply_own<S: Simd, const ROWS: usize>(
        &mut self,
        simd: S,
        grid: &OwnGrid,
        tile: &[TileBlock],
        Totals(totals): &mut Totals,
    ) {
        let layout = *self.layout;
        let (header_lines, lines_per_group) = (layout.header_lines(), layout.lines_per_group());
        let (is_halved, has_offsets) = (layout.is_halved(), grid.has_offsets);
        let stays_in_registers = const { ROWS == 1 } && layout.bits < 8 && grid.table.is_none();
        let shift = simd.splat(-layout.middle_level() as f32);
        each_row!(row < ROWS, { totals[row] = [0.0; PANEL] });
        let mut block = 0;
        while block < tile.len() {
            let (group, inputs) = (self.first_group + block, &tile[block]);
            let lines = &self.stripes[group % STRIPES][group / STRIPES * lines_per_group..];
            let lines = &lines[..lines_per_group];
            self.fetch_ahead::<ROWS>(lines);
            let (header, stored) = lines.split_at(header_lines);
            let planes = stored.as_chunks().0;
            let levels: &[PanelBlock] = if layout.bits == 8 {
                planes.as_chunks().0
            } else if stays_in_registers {
                &[]
            } else {
                let widened = &mut self.widened[block.min(self.widened.len() - 1)];
                match &grid.table {
                    _ if !self.is_cold => {}
                    Some(table) => narrow::look_up(simd, planes, table, widened),
                    None => narrow::widen(simd, planes, widened),
                }
                std::slice::from_ref(widened)
            };

            let mut lane = 0;
            while lane < HALF_PANEL {
                macro_rules! header {
                    ($line:expr, $half:ident) => {{
                        let words = must_cast_ref::<_, [[u16; HALF_PANEL]; 2]>(&header[$line]);
                        simd.load_halves(&words[$half][lane..])
                    }};
                }
                // Adds `$product * $scale`, in which `$input` and `$sums` are the row's.
                macro_rules! add {
                    ($all:ident, $half:ident, |$input:ident, $sums:ident| $product:expr) => {
                        each_row!(row < ROWS, {
                            let ($input, $sums) = (&inputs[row], simd.to_floats($all[row][$half]));
                            let totals = &mut totals[row][$half * HALF_PANEL + lane..];
                            let scale = simd.splat($input.scale);
                            simd.store(simd.mul_add($product, scale, simd.load(totals)), totals);
                        })
                    };
                }
                if is_halved {
                    let mut both = [[[simd.splat_int(0); 2]; TILE_ROWS]; 2];
                    if const { ROWS == 1 } {
                        both = narrow::dot_by_halves(simd, planes, &inputs[0], lane);
                    }
                    unrolled!(part in [0, 1], {
                        let all = match const { ROWS == 1 } {
                            true => both[part],
                            false => dot_half_block::<S, ROWS, part>(simd, &levels[0], inputs, lane),
                        };
                        let line = if part == 0 { 0 } else { header_lines / 2 };
                        unrolled!(half in [0, 1], {
                            let scales = header!(line, half);
                            let own = if has_offsets { header!(line + 1, half) } else { simd.splat(0.0) };
                            let offsets = simd.mul_add(scales, shift, own);
                            add!(all, half, |input, sums| {
                                let sum = if part == 0 { input.first_half } else { input.sum - input.first_half };
                                // Whole numbers, so that nothing is lost where they cancel.
                                let sums = match const { S::HAS_SHORT_SUMS || S::LEVEL_BIAS == 0 } {
                                    true => sums,
                                    false => simd.add(sums, simd.splat(sum * S::LEVEL_BIAS as f32)),
                                };
                                simd.mul_add(sums, scales, simd.mul(offsets, simd.splat(sum)))
                            });
                        });
                    });
                } else {
                    let run = std::slice::from_ref(inputs);
                    let all = if stays_in_registers {
                        narrow::dot(simd, planes, &inputs[0], lane)
                    } else if const { S::HAS_SHORT_SUMS } && layout.is_summable {
                        dot_run_by_steps::<S, ROWS, true>(simd, levels, run, lane)
                    } else {
                        simd.dot_run::<ROWS>(levels, run, lane)
                    };
                    if has_offsets {
                        unrolled!(half in [0, 1], {
                            let (scales, offsets) = (header!(0, half), header!(1, half));
                            add!(all, half, |input, sums| {
                                simd.mul_add(sums, scales, simd.mul(offsets, simd.splat(input.sum)))
                            });
                        });
                    } else {
                        unrolled!(half in [0, 1], {
                            let scales = header!(0, half);
                            add!(all, half, |input, sums| simd.mul(sums, scales));
                        });
                    }
                }
                lane += S::LANES;
            }
            block += 1;
        }
    }
}

/// The sums of one half of a block. They start from zero, so they are not centred.
#[inline(always)]
fn dot_half_block<S: Simd, const ROWS: usize, const PART: usize>(
    simd: S,
    levels: &PanelBlock,
    inputs: &TileBlock,
    lane: usize,
) -> Sums<S::Ints> {
    let mut sums = [[simd.splat_int(0); 2]; TILE_ROWS];
    unrolled!(within in [0, 1, 2, 3], {
        let step = PART * STEPS / 2 + within;
        let low = simd.load_line(&levels[step][0], lane);
        let high = simd.load_line(&levels[step][1], lane);
        each_row!(row < ROWS, {
            let (input, [first, second]) = (simd.splat_int(inputs[row].levels[step]), sums[row]);
            sums[row] = [simd.dot_summable(first, low, input), simd.dot_summable(second, high, input)];
        });
    });
    each_row!(row < ROWS, { sums[row] = [simd.widen(sums[row][0]), simd.widen(sums[row][1])] });
    sums
}
