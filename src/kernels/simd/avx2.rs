//! The vector operations in AVX2, with the dot products of AVX-VNNI or without them.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{
    BLOCK, Line, PanelBlock, STEPS, Simd, Sums, TILE_ROWS, TileBlock, Work, dot_run_by_steps,
    each_row, operations, read, unrolled, write_to,
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub(super) fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && (!VNNI || is_x86_feature_detected!("avxvnni"));
        has_all.then_some(Self(()))
    }
}

impl Avx2<false> {
    pub(super) fn run(self, work: impl Work) {
        #[target_feature(enable = "avx2,f16c,fma")]
        fn enabled(simd: Avx2<false>, work: impl Work) {
            work.run(simd);
        }
        // SAFETY: `detect` found them.
        unsafe { enabled(self, work) }
    }
}

impl Avx2<true> {
    pub(super) fn run(self, work: impl Work) {
        #[target_feature(enable = "avx2,f16c,fma,avxvnni")]
        fn enabled(simd: Avx2<true>, work: impl Work) {
            work.run(simd);
        }
        // SAFETY: `detect` found them.
        unsafe { enabled(self, work) }
    }
}

/// Defines `sums + multiply(a, b)`. Given the two intrinsics, the compiler would regroup a long run
/// of additions, and the sums would no longer fit the registers.
macro_rules! multiply_and_add {
    ($name:ident, $multiply:literal, $add:literal) => {
        #[inline]
        #[target_feature(enable = "avx2")]
        fn $name(mut sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
            // SAFETY: it touches only these registers.
            unsafe {
                asm!(
                    concat!($multiply, " {products}, {a}, {b}"),
                    concat!($add, " {sums}, {sums}, {products}"),
                    sums = inout(ymm_reg) sums, products = out(ymm_reg) _,
                    a = in(ymm_reg) a, b = in(ymm_reg) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
    };
}
multiply_and_add!(dot_shorts, "vpmaddwd", "vpaddd");
multiply_and_add!(dot_bytes_in_16_bits, "vpmaddubsw", "vpaddw");

/// Combines a vector's eight lanes with a method of [`Simd`].
macro_rules! across {
    ($combine:ident, $values:expr) => {{
        let (simd, all) = (Avx2::<VNNI>(()), $values);
        let four = simd.$combine(all, _mm256_permute2f128_ps::<1>(all, all));
        let two = simd.$combine(four, _mm256_permute_ps::<0b1110>(four));
        _mm256_cvtss_f32(simd.$combine(two, _mm256_permute_ps::<1>(two)))
    }};
}

impl<const VNNI: bool> Avx2<VNNI> {
    operations! {
        swap_neighbours(values: __m256) -> __m256 { _mm256_permute_ps::<0b10_11_00_01>(values) }
        // In each lane, the total of all the lanes whose products go to the same short sum.
        by_short_sum(values: __m256) -> __m256 {
            let four = _mm256_add_ps(values, _mm256_permute2f128_ps::<1>(values, values));
            _mm256_add_ps(four, _mm256_permute_ps::<0b10_11_00_01>(four))
        }
        first_and_third(values: __m256) -> [f32; 2] {
            [_mm256_cvtss_f32(values), _mm256_cvtss_f32(_mm256_permute_ps::<2>(values))]
        }
    }
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    const LANES: usize = 8;
    const HAS_SHORT_SUMS: bool = !VNNI;
    const LEVEL_BIAS: i32 = if VNNI { 0 } else { 128 };
    type Floats = __m256;
    type Ints = __m256i;

    operations! {
        splat(value: f32) -> __m256 { _mm256_set1_ps(value) }
        load(values: &[f32]) -> __m256 { read!(values, 8) }
        store(values: __m256, to: &mut [f32]) { write_to!(to, 8, values) }
        add(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        sub(a: __m256, b: __m256) -> __m256 { _mm256_sub_ps(a, b) }
        mul(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        div(a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
        mul_add(a: __m256, b: __m256, c: __m256) -> __m256 { _mm256_fmadd_ps(a, b, c) }
        max(a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
        min(a: __m256, b: __m256) -> __m256 { _mm256_min_ps(a, b) }
        abs(values: __m256) -> __m256 { _mm256_andnot_ps(_mm256_set1_ps(-0.0), values) }
        larger(a: __m256, b: __m256) -> __m256 {
            _mm256_castsi256_ps(_mm256_max_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b)))
        }
        largest(magnitudes: __m256) -> f32 { across!(larger, magnitudes) }
        highest(values: __m256) -> f32 { across!(max, values) }
        sum(values: __m256) -> f32 { across!(add, values) }
        scale(values: __m256, powers: __m256i) -> __m256 {
            let exponents = _mm256_slli_epi32::<23>(powers);
            _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(values), exponents))
        }
        splat_int(value: i32) -> __m256i { _mm256_set1_epi32(value) }
        load_line(line: &Line, lane: usize) -> __m256i { read!(line[lane & 8..], 8) }
        load_words(values: &[u16]) -> __m256i {
            _mm256_cvtepu16_epi32(read!(values, 8))
        }
        load_halves(values: &[u16]) -> __m256 { _mm256_cvtph_ps(read!(values, 8)) }
        store_line(values: __m256i, line: &mut Line, lane: usize) {
            write_to!(line[lane & 8..], 8, values)
        }
        store_shorts(values: [__m256i; 2], to: &mut [i16]) {
            let shorts = _mm256_packs_epi32(values[0], values[1]);
            write_to!(to, 16, _mm256_permute4x64_epi64::<0b11_01_10_00>(shorts))
        }
        and(a: __m256i, b: __m256i) -> __m256i { _mm256_and_si256(a, b) }
        or(a: __m256i, b: __m256i) -> __m256i { _mm256_or_si256(a, b) }
        xor(a: __m256i, b: __m256i) -> __m256i { _mm256_xor_si256(a, b) }
        look_up(table: &[i8; 16], bytes: __m256i) -> __m256i {
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(read!(table, 16)), bytes)
        }
        shift_left(values: __m256i, bits: i32) -> __m256i {
            _mm256_sllv_epi32(values, _mm256_set1_epi32(bits))
        }
        shift_right(values: __m256i, bits: i32) -> __m256i {
            _mm256_srlv_epi32(values, _mm256_set1_epi32(bits))
        }
        as_floats(values: __m256i) -> __m256 { _mm256_castsi256_ps(values) }
        to_floats(values: __m256i) -> __m256 { _mm256_cvtepi32_ps(values) }
        round(values: __m256) -> __m256i { _mm256_cvtps_epi32(values) }
        dot_shorts(sums: __m256i, pairs: __m256i, pair: __m256i) -> __m256i {
            match VNNI {
                true => _mm256_dpwssd_avx_epi32(sums, pairs, pair),
                false => dot_shorts(sums, pairs, pair),
            }
        }
        dot_bytes(sums: __m256i, levels: __m256i, inputs: __m256i) -> __m256i {
            if VNNI {
                return _mm256_dpbusd_avx_epi32(sums, levels, inputs);
            }
            // Two products of whole unsigned levels would overflow 16 bits.
            let signed = _mm256_xor_si256(levels, _mm256_set1_epi8(i8::MIN));
            let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(signed), _mm256_sign_epi8(inputs, signed));
            dot_shorts(sums, pairs, _mm256_set1_epi16(1))
        }
        dot_summable(sums: __m256i, levels: __m256i, inputs: __m256i) -> __m256i {
            match VNNI {
                true => _mm256_dpbusd_avx_epi32(sums, levels, inputs),
                false => dot_bytes_in_16_bits(sums, levels, inputs),
            }
        }
        widen(sums: __m256i) -> __m256i {
            if VNNI { sums } else { _mm256_madd_epi16(sums, _mm256_set1_epi16(1)) }
        }
        round_block(values: &[f32; BLOCK], inverse: __m256, to: &mut [i32; STEPS]) -> __m256 {
            let mut levels = [_mm256_setzero_si256(); 4];
            unrolled!(at in [0, 1, 2, 3], {
                levels[at] = _mm256_cvtps_epi32(_mm256_mul_ps(read!(values[8 * at..], 8), inverse));
            });
            let [a, b, c, d] = levels;
            let bytes = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
            let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
            write_to!(to, 8, _mm256_permutevar8x32_epi32(bytes, order));
            _mm256_cvtepi32_ps(_mm256_add_epi32(_mm256_add_epi32(a, b), _mm256_add_epi32(c, d)))
        }
    }

    /// Without VNNI a whole tile would not fit the registers, so it takes half a panel at a time.
    #[inline(always)]
    fn dot_run<const ROWS: usize>(
        self,
        levels: &[PanelBlock],
        inputs: &[TileBlock],
        lane: usize,
    ) -> Sums<__m256i> {
        if const { VNNI } {
            return dot_run_by_steps::<Self, ROWS, false>(self, levels, inputs, lane);
        }
        let mut sums = [[self.splat_int(0); 2]; TILE_ROWS];
        unrolled!(half in [0, 1], {
            each_row!(row < ROWS, { sums[row][half] = self.splat_int(inputs[0][row].start) });
            for block in 0..inputs.len() {
                let (levels, inputs) = (&levels[block], &inputs[block]);
                for (step, levels) in levels.iter().enumerate() {
                    let levels = self.load_line(&levels[half], lane);
                    each_row!(row < ROWS, {
                        let input = self.splat_int(inputs[row].levels[step]);
                        sums[row][half] = self.dot_bytes(sums[row][half], levels, input);
                    });
                }
            }
        });
        sums
    }

    /// Two neighbouring products are added with saturation, and a level may be 255, so the sum of
    /// their inputs must fit 8 bits too.
    #[inline(always)]
    fn scale_of_run(self, values: &[[f32; BLOCK]], longest: Option<f32>) -> f32 {
        let Some(longest) = longest.filter(|_| !VNNI) else {
            return self.largest_magnitude(values.as_flattened()) / 127.0;
        };
        let (mut largest, mut squares) = (self.splat(0.0), self.splat(0.0));
        for block in values {
            unrolled!(at in [0, 1, 2, 3], {
                let values = self.load(&block[8 * at..]);
                let pairs = self.add(values, self.swap_neighbours(values));
                largest = self.larger(largest, self.larger(self.abs(values), self.abs(pairs)));
                squares = self.mul_add(values, values, squares);
            });
        }
        let [first, second] = self.first_and_third(self.by_short_sum(squares));
        let by_length = first.max(second).sqrt() * longest.recip();
        let by_size = self.largest(largest) * (1.0 / 127.0);
        // In this order, a NaN stays.
        if by_length > by_size { by_length } else { by_size }
    }

    /// Short sums wrap around on the way. Only where they end must fit.
    #[inline(always)]
    fn start_of_run(self, sums_by_lane: __m256, factor: i32, is_short: bool) -> i32 {
        if !is_short {
            return (self.sum(sums_by_lane) as i32).wrapping_mul(factor);
        }
        let [first, second] = self.first_and_third(self.by_short_sum(sums_by_lane));
        let (first, second) = (first as i32, second as i32);
        (first.wrapping_mul(factor) & 0xffff) | (second.wrapping_mul(factor) << 16)
    }
}
