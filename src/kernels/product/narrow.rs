//! A block of levels of 4, 5 or 6 bits.
//!
//! It has as many planes as bits, each with a byte for every level of a step. The first steps lie
//! in the low bits of a plane each, where one instruction gets them out. The other steps fill the
//! bits that are left, plane after plane.

use crate::kernels::simd::{
    HALF_PANEL, Line, PANEL, PanelBlock, Rounded, STEP, STEPS, Simd, Sums, TILE_ROWS, each_step,
    unrolled,
};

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

/// Evaluates `$body` with `$planes` as an array, whose length is the number of bits.
macro_rules! with_planes {
    ($planes:ident, $body:expr) => {
        match $planes.len() {
            4 => with_planes!($planes, 4, $body),
            5 => with_planes!($planes, 5, $body),
            _ => with_planes!($planes, 6, $body),
        }
    };
    ($planes:ident, $bits:literal, $body:expr) => {{
        let $planes = $planes.first_chunk::<$bits>().expect("a block has all its planes");
        $body
    }};
}

/// Writes the levels as bytes, for several rows to read.
#[inline(always)]
pub(super) fn widen<S: Simd>(simd: S, planes: &[[Line; 2]], to: &mut PanelBlock) {
    with_planes!(planes, {
        for vector in 0..PANEL / S::LANES {
            let (half, lane) = (vector * S::LANES / HALF_PANEL, vector * S::LANES % HALF_PANEL);
            let steps = unpack(simd, planes, half, lane);
            each_step!(step, { simd.store_line(steps[step], &mut to[step][half], lane) });
        }
    });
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
        planes,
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
