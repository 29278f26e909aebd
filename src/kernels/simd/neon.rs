//! The vector operations in NEON with its dot product, and with i8mm's matrix product or without.
//!
//! A vector is two registers, so that a tile fills the thirty-two that there are.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{
    BLOCK, Line, PanelBlock, STEPS, Simd, Sums, TILE_ROWS, TileBlock, Work, dot_run_by_steps,
    each_row, operations, read, unrolled, write_to,
};

type Floats = [float32x4_t; 2];
type Ints = [int32x4_t; 2];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon<const I8MM: bool>(());

impl<const I8MM: bool> Neon<I8MM> {
    pub(super) fn detect() -> Option<Self> {
        let has_all = is_aarch64_feature_detected!("dotprod")
            && (!I8MM || is_aarch64_feature_detected!("i8mm"));
        has_all.then_some(Self(()))
    }
}

impl Neon<false> {
    pub(super) fn run(self, work: impl Work) {
        #[target_feature(enable = "dotprod")]
        fn enabled(simd: Neon<false>, work: impl Work) {
            work.run(simd);
        }
        // SAFETY: `detect` found it.
        unsafe { enabled(self, work) }
    }
}

impl Neon<true> {
    pub(super) fn run(self, work: impl Work) {
        #[target_feature(enable = "dotprod,i8mm")]
        fn enabled(simd: Neon<true>, work: impl Work) {
            work.run(simd);
        }
        // SAFETY: `detect` found them.
        unsafe { enabled(self, work) }
    }
}

/// Defines an instruction that adds products of bytes to `sums`. Rust has no stable intrinsics for
/// these.
macro_rules! byte_product {
    ($instruction:ident, $feature:literal) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn $instruction(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
            // SAFETY: it touches only these registers.
            unsafe {
                asm!(
                    concat!(stringify!($instruction), " {:v}.4s, {:v}.16b, {:v}.16b"),
                    inout(vreg) sums, in(vreg) a, in(vreg) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
    };
}
byte_product!(sdot, "dotprod");
byte_product!(usdot, "i8mm");
byte_product!(usmmla, "i8mm");

/// Calls a function on the first registers of its arguments, and on the second.
macro_rules! both {
    ($function:path, $($argument:expr),+) => {
        [$function($($argument[0]),+), $function($($argument[1]),+)]
    };
}

impl<const I8MM: bool> Simd for Neon<I8MM> {
    const LANES: usize = 8;
    /// Without i8mm, both sides of a dot product are signed.
    const LEVEL_BIAS: i32 = if I8MM { 0 } else { 128 };
    type Floats = Floats;
    type Ints = Ints;

    operations! {
        splat(value: f32) -> Floats { [vdupq_n_f32(value); 2] }
        load(values: &[f32]) -> Floats { read!(values, 8) }
        store(values: Floats, to: &mut [f32]) { write_to!(to, 8, values) }
        add(a: Floats, b: Floats) -> Floats { both!(vaddq_f32, a, b) }
        sub(a: Floats, b: Floats) -> Floats { both!(vsubq_f32, a, b) }
        mul(a: Floats, b: Floats) -> Floats { both!(vmulq_f32, a, b) }
        div(a: Floats, b: Floats) -> Floats { both!(vdivq_f32, a, b) }
        mul_add(a: Floats, b: Floats, c: Floats) -> Floats { both!(vfmaq_f32, c, a, b) }
        max(a: Floats, b: Floats) -> Floats { both!(vmaxq_f32, a, b) }
        min(a: Floats, b: Floats) -> Floats { both!(vminq_f32, a, b) }
        abs(values: Floats) -> Floats { both!(vabsq_f32, values) }
        larger(a: Floats, b: Floats) -> Floats { both!(vmaxq_f32, a, b) }
        largest(magnitudes: Floats) -> f32 { vmaxvq_f32(vmaxq_f32(magnitudes[0], magnitudes[1])) }
        highest(values: Floats) -> f32 { vmaxvq_f32(vmaxq_f32(values[0], values[1])) }
        sum(values: Floats) -> f32 { vaddvq_f32(vaddq_f32(values[0], values[1])) }
        scale(values: Floats, powers: Ints) -> Floats {
            let bits = both!(vreinterpretq_s32_f32, values);
            let exponents = both!(vshlq_n_s32::<23>, powers);
            let scaled = both!(vaddq_s32, bits, exponents);
            both!(vreinterpretq_f32_s32, scaled)
        }
        splat_int(value: i32) -> Ints { [vdupq_n_s32(value); 2] }
        load_line(line: &Line, lane: usize) -> Ints { read!(line[lane & 8..], 8) }
        load_words(values: &[u16]) -> Ints {
            let words: uint16x8_t = read!(values, 8);
            let wide = [vmovl_u16(vget_low_u16(words)), vmovl_high_u16(words)];
            both!(vreinterpretq_s32_u32, wide)
        }
        store_line(values: Ints, line: &mut Line, lane: usize) {
            write_to!(line[lane & 8..], 8, values)
        }
        store_shorts(values: [Ints; 2], to: &mut [i16]) {
            let [[a, b], [c, d]] = values;
            write_to!(to, 8, vqmovn_high_s32(vqmovn_s32(a), b));
            write_to!(to[8..], 8, vqmovn_high_s32(vqmovn_s32(c), d));
        }
        and(a: Ints, b: Ints) -> Ints { both!(vandq_s32, a, b) }
        or(a: Ints, b: Ints) -> Ints { both!(vorrq_s32, a, b) }
        xor(a: Ints, b: Ints) -> Ints { both!(veorq_s32, a, b) }
        look_up(table: &[i8; 16], bytes: Ints) -> Ints {
            let (table, bytes): (int8x16_t, _) = (read!(table, 16), both!(vreinterpretq_u8_s32, bytes));
            let items = both!(vqtbl1q_s8, [table; 2], bytes);
            both!(vreinterpretq_s32_s8, items)
        }
        shift_left(values: Ints, bits: i32) -> Ints {
            both!(vshlq_s32, values, [vdupq_n_s32(bits); 2])
        }
        shift_right(values: Ints, bits: i32) -> Ints {
            let unsigned = both!(vreinterpretq_u32_s32, values);
            let shifted = both!(vshlq_u32, unsigned, [vdupq_n_s32(-bits); 2]);
            both!(vreinterpretq_s32_u32, shifted)
        }
        as_floats(values: Ints) -> Floats { both!(vreinterpretq_f32_s32, values) }
        to_floats(values: Ints) -> Floats { both!(vcvtq_f32_s32, values) }
        round(values: Floats) -> Ints { both!(vcvtnq_s32_f32, values) }
        dot_shorts(sums: Ints, pairs: Ints, pair: Ints) -> Ints {
            let [low, high] = both!(vreinterpretq_s16_s32, pairs);
            let (firsts, seconds) = (vuzp1q_s16(low, high), vuzp2q_s16(low, high));
            let pair = vreinterpretq_s16_s32(pair[0]);
            let low = vmlal_laneq_s16::<0>(sums[0], vget_low_s16(firsts), pair);
            let high = vmlal_high_laneq_s16::<0>(sums[1], firsts, pair);
            [
                vmlal_laneq_s16::<1>(low, vget_low_s16(seconds), pair),
                vmlal_high_laneq_s16::<1>(high, seconds, pair),
            ]
        }
        dot_bytes(sums: Ints, levels: Ints, inputs: Ints) -> Ints {
            if I8MM {
                both!(usdot, sums, levels, inputs)
            } else {
                let top_bits = [vreinterpretq_s32_u8(vdupq_n_u8(0x80)); 2];
                let signed = both!(veorq_s32, levels, top_bits);
                both!(sdot, sums, signed, inputs)
            }
        }
        round_block(values: &[f32; BLOCK], inverse: Floats, to: &mut [i32; STEPS]) -> Floats {
            let mut sums = [vdupq_n_s32(0); 2];
            unrolled!(at in [0, 1, 2, 3], {
                let values: Floats = read!(values[8 * at..], 8);
                let scaled = both!(vmulq_f32, values, inverse);
                let levels = both!(vcvtnq_s32_f32, scaled);
                let bytes = vqmovn_s16(vqmovn_high_s32(vqmovn_s32(levels[0]), levels[1]));
                write_to!(to[2 * at..], 2, bytes);
                sums = both!(vaddq_s32, sums, levels);
            });
            both!(vcvtq_f32_s32, sums)
        }
    }

    #[inline(always)]
    fn dot_run<const ROWS: usize>(
        self,
        levels: &[PanelBlock],
        inputs: &[TileBlock],
        lane: usize,
    ) -> Sums<Ints> {
        if !I8MM || ROWS == 1 {
            return dot_run_by_steps::<Self, ROWS, false>(self, levels, inputs, lane);
        }
        let mut sums = [[self.splat_int(0); 2]; TILE_ROWS];
        unrolled!(half in [0, 1], {
            // SAFETY: `self` proves i8mm.
            let squares = unsafe { self.dot_in_squares::<ROWS>(levels, inputs, half, lane) };
            each_row!(row < ROWS, {
                let [a, b, c, d] = squares[row / 2];
                // SAFETY: these need only NEON.
                sums[row][half] = unsafe {
                    let own = match row % 2 {
                        0 => [vuzp1q_s32(a, b), vuzp1q_s32(c, d)],
                        _ => [vuzp2q_s32(a, b), vuzp2q_s32(c, d)],
                    };
                    both!(vaddq_s32, own, self.splat_int(inputs[0][row].start))
                };
            });
        });
        sums
    }
}

impl<const I8MM: bool> Neon<I8MM> {
    /// For each two rows and each two outputs: the first output's two sums, and the second's.
    ///
    /// # Safety
    /// The processor has i8mm.
    #[inline(always)]
    unsafe fn dot_in_squares<const ROWS: usize>(
        self,
        levels: &[PanelBlock],
        inputs: &[TileBlock],
        half: usize,
        lane: usize,
    ) -> [[int32x4_t; 4]; TILE_ROWS / 2] {
        // SAFETY: the caller vouches for the instructions, and each load is of a checked slice.
        unsafe {
            let mut squares = [[vdupq_n_s32(0); 4]; TILE_ROWS / 2];
            for (levels, inputs) in levels.iter().zip(inputs) {
                unrolled!(step in [0, 2, 4, 6], {
                    let first = self.load_line(&levels[step][half], lane);
                    let second = self.load_line(&levels[step + 1][half], lane);
                    let [a, c] = both!(vzip1q_s32, first, second);
                    let [b, d] = both!(vzip2q_s32, first, second);
                    unrolled!(pair in [0, 1, 2], {
                        if 2 * pair < ROWS {
                            let upper = vld1_s32(inputs[2 * pair].levels[step..step + 2].as_ptr());
                            let lower = inputs[2 * pair + 1].levels[step..step + 2].as_ptr();
                            let rows = vcombine_s32(upper, vld1_s32(lower));
                            let [w, x, y, z] = squares[pair];
                            squares[pair] = [
                                usmmla(w, a, rows),
                                usmmla(x, b, rows),
                                usmmla(y, c, rows),
                                usmmla(z, d, rows),
                            ];
                        }
                    });
                });
            }
            squares
        }
    }
}
