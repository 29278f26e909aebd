//! A block of levels of 2 to 6 bits.
//!
//! It has as many planes as bits, each with a byte for every level of a step. The first steps lie
//! in the low bits of a plane each, where one instruction gets them out. The other steps fill the
//! bits that are left, plane after plane.

use crate::kernels::simd::{
    HALF_PANEL, Line, PANEL, PanelBlock, Rounded, STEP, STEPS, Simd, Sums, TILE_ROWS, each_step,
    unrolled,
};
use crate::quantized::{MIDDLE_LEVEL, Table};

/// One step's levels for each output of a panel.
type Plane = [[u8; STEP]; PANEL];

/// What a plane holds of a step: `byte >> shift & mask`.
struct Part {
    shift: usize,
    mask: u8,
}

const fn part(bits: usize, step: usize, plane: usize) -> Part {
    if step < bits {
        return Part { shift: 0, mask: if step == plane { (1 << bits) - 1 } else { 0 } };
    }
    // Both count through the spare bits of all the planes.
    let (step_start, plane_start) = ((step - bits) * bits, plane * (8 - bits));
    let (mut mask, mut bit) = (0, 0);
    while bit < bits {
        if step_start + bit >= plane_start && step_start + bit < plane_start + 8 - bits {
            mask |= 1 << bit;
        }
        bit += 1;
    }
    Part { shift: if mask == 0 { 0 } else { bits + step_start - plane_start }, mask }
}

pub(super) fn pack(steps: &[Plane], bits: usize) -> Vec<Plane> {
    let mut planes = vec![[[0; STEP]; PANEL]; bits];
    for (step, levels) in steps.iter().enumerate() {
        for (plane, bytes) in planes.iter_mut().enumerate() {
            let Part { shift, mask: mask @ 1.. } = part(bits, step, plane) else { continue };
            let pairs = bytes.as_flattened_mut().iter_mut().zip(levels.as_flattened());
            pairs.for_each(|(byte, level)| *byte |= (level & mask) << shift);
        }
    }
    planes
}

/// Each step's levels, for one vector of outputs.
#[inline(always)]
fn unpack<S: Simd, const BITS: usize>(
    simd: S,
    planes: &[[Line; 2]; BITS],
    half: usize,
    lane: usize,
) -> [S::Ints; STEPS] {
    let mut steps = [simd.splat_int(0); STEPS];
    unrolled!(plane in [0, 1, 2, 3, 4, 5], {
        if const { plane < BITS } {
            let bytes = simd.load_line(&planes[plane % BITS][half], lane);
            each_step!(step, {
                if const { part(BITS, step, plane).mask != 0 } {
                    let Part { shift, mask } = const { part(BITS, step, plane) };
                    let moved = simd.shift_right(bytes, shift as i32);
                    let own = simd.and(moved, simd.splat_int(i32::from_ne_bytes([mask; 4])));
                    steps[step] = simd.or(steps[step], own);
                }
            });
        }
    });
    steps
}

/// Evaluates `$body` with `$planes` as an array, whose length is one of these numbers of bits.
macro_rules! with_planes {
    ($planes:ident in [$($bits:literal),+], $body:expr) => {
        match $planes.len() {
            $($bits => {
                let $planes = $planes.first_chunk::<$bits>().expect("a block has all its planes");
                $body
            })+
            _ => unreachable!("the layout takes no other levels"),
        }
    };
}

/// Writes the levels as bytes, for several rows to read.
#[inline(always)]
pub(super) fn widen<S: Simd>(simd: S, planes: &[[Line; 2]], to: &mut PanelBlock) {
    with_planes!(planes in [2, 3, 4, 5, 6], {
        for vector in 0..PANEL / S::LANES {
            let (half, lane) = (vector * S::LANES / HALF_PANEL, vector * S::LANES % HALF_PANEL);
            let steps = unpack(simd, planes, half, lane);
            each_step!(step, { simd.store_line(steps[step], &mut to[step][half], lane) });
        }
    });
}

/// As [`widen`], for four bits that stand for the steps of a table.
#[inline(always)]
pub(super) fn look_up<S: Simd>(simd: S, planes: &[[Line; 2]], table: &Table, to: &mut PanelBlock) {
    let planes = planes.first_chunk::<4>().expect("a block has all its planes");
    let middle = simd.splat_int(i32::from_ne_bytes([MIDDLE_LEVEL; 4]));
    for vector in 0..PANEL / S::LANES {
        let (half, lane) = (vector * S::LANES / HALF_PANEL, vector * S::LANES % HALF_PANEL);
        let steps = unpack(simd, planes, half, lane);
        each_step!(step, {
            let levels = simd.xor(simd.look_up(table, steps[step]), middle);
            simd.store_line(levels, &mut to[step][half], lane);
        });
    }
}

/// As [`Simd::dot_run`] for a single row, with levels that never leave the registers.
#[inline(always)]
pub(super) fn dot<S: Simd>(
    simd: S,
    planes: &[[Line; 2]],
    inputs: &Rounded,
    lane: usize,
) -> Sums<S::Ints> {
    let mut sums = [[simd.splat_int(0); 2]; TILE_ROWS];
    with_planes!(
        planes in [4, 5, 6],
        unrolled!(half in [0, 1], {
            let steps = unpack(simd, planes, half, lane);
            let mut sum = simd.splat_int(inputs.start);
            each_step!(step, {
                sum = simd.dot_summable(sum, steps[step], simd.splat_int(inputs.levels[step]));
            });
            sums[0][half] = simd.widen(sum);
        })
    );
    sums
}

/// As [`dot`], for each half of the block. The sums start from zero, so they are not centred.
#[inline(always)]
pub(super) fn dot_by_halves<S: Simd>(
    simd: S,
    planes: &[[Line; 2]],
    inputs: &Rounded,
    lane: usize,
) -> [Sums<S::Ints>; 2] {
    let mut sums = [[[simd.splat_int(0); 2]; TILE_ROWS]; 2];
    with_planes!(
        planes in [2, 3, 6],
        unrolled!(half in [0, 1], {
            let steps = unpack(simd, planes, half, lane);
            each_step!(step, {
                let sum = &mut sums[2 * step / STEPS][0][half];
                *sum = simd.dot_summable(*sum, steps[step], simd.splat_int(inputs.levels[step]));
            });
            unrolled!(part in [0, 1], { sums[part][0][half] = simd.widen(sums[part][0][half]) });
        })
    );
    sums
}
