//! The vector operations in AVX-512 with VNNI.

use std::arch::x86_64::*;

use super::{BLOCK, Line, STEPS, Simd, Work, operations, read, write_to};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx512vnni")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        has_all.then_some(Self(()))
    }

    pub(super) fn run(self, work: impl Work) {
        #[target_feature(enable = "avx512vnni,avx512bw,avx512dq,avx512vl")]
        fn enabled(simd: Avx512, work: impl Work) {
            work.run(simd);
        }
        // SAFETY: `detect` found them.
        unsafe { enabled(self, work) }
    }
}

/// The compiler would split the intrinsic in two, which halves its rate on some processors.
#[inline]
#[target_feature(enable = "avx512vnni")]
fn fused_dot_shorts(mut sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
    // SAFETY: it touches only these registers.
    unsafe {
        std::arch::asm!(
            "vpdpwssd {}, {}, {}",
            inout(zmm_reg) sums, in(zmm_reg) a, in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl Simd for Avx512 {
    const LANES: usize = 16;
    type Floats = __m512;
    type Ints = __m512i;

    operations! {
        splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        load(values: &[f32]) -> __m512 { read!(values, 16) }
        store(values: __m512, to: &mut [f32]) { write_to!(to, 16, values) }
        add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        div(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        max(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
        min(a: __m512, b: __m512) -> __m512 { _mm512_min_ps(a, b) }
        abs(values: __m512) -> __m512 { _mm512_abs_ps(values) }
        larger(a: __m512, b: __m512) -> __m512 {
            _mm512_castsi512_ps(_mm512_max_epi32(_mm512_castps_si512(a), _mm512_castps_si512(b)))
        }
        largest(magnitudes: __m512) -> f32 {
            f32::from_bits(_mm512_reduce_max_epi32(_mm512_castps_si512(magnitudes)) as u32)
        }
        highest(values: __m512) -> f32 { _mm512_reduce_max_ps(values) }
        sum(values: __m512) -> f32 { _mm512_reduce_add_ps(values) }
        scale(values: __m512, powers: __m512i) -> __m512 {
            let exponents = _mm512_slli_epi32::<23>(powers);
            _mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(values), exponents))
        }
        splat_int(value: i32) -> __m512i { _mm512_set1_epi32(value) }
        load_line(line: &Line, _lane: usize) -> __m512i { read!(line, 16) }
        load_words(values: &[u16]) -> __m512i { _mm512_cvtepu16_epi32(read!(values, 16)) }
        load_halves(values: &[u16]) -> __m512 { _mm512_cvtph_ps(read!(values, 16)) }
        store_line(values: __m512i, line: &mut Line, _lane: usize) { write_to!(line, 16, values) }
        store_shorts(values: [__m512i; 2], to: &mut [i16]) {
            write_to!(to, 16, _mm512_cvtsepi32_epi16(values[0]));
            write_to!(to[16..], 16, _mm512_cvtsepi32_epi16(values[1]));
        }
        and(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
        or(a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }
        xor(a: __m512i, b: __m512i) -> __m512i { _mm512_xor_si512(a, b) }
        look_up(table: &[i8; 16], bytes: __m512i) -> __m512i {
            _mm512_shuffle_epi8(_mm512_broadcast_i32x4(read!(table, 16)), bytes)
        }
        shift_left(values: __m512i, bits: i32) -> __m512i {
            _mm512_sllv_epi32(values, _mm512_set1_epi32(bits))
        }
        shift_right(values: __m512i, bits: i32) -> __m512i {
            _mm512_srlv_epi32(values, _mm512_set1_epi32(bits))
        }
        as_floats(values: __m512i) -> __m512 { _mm512_castsi512_ps(values) }
        to_floats(values: __m512i) -> __m512 { _mm512_cvtepi32_ps(values) }
        round(values: __m512) -> __m512i { _mm512_cvtps_epi32(values) }
        dot_shorts(sums: __m512i, pairs: __m512i, pair: __m512i) -> __m512i {
            fused_dot_shorts(sums, pairs, pair)
        }
        dot_bytes(sums: __m512i, levels: __m512i, inputs: __m512i) -> __m512i {
            _mm512_dpbusd_epi32(sums, levels, inputs)
        }
        round_block(values: &[f32; BLOCK], inverse: __m512, to: &mut [i32; STEPS]) -> __m512 {
            let low = _mm512_cvtps_epi32(_mm512_mul_ps(read!(values, 16), inverse));
            let high = _mm512_cvtps_epi32(_mm512_mul_ps(read!(values[16..], 16), inverse));
            write_to!(to, 4, _mm512_cvtsepi32_epi8(low));
            write_to!(to[4..], 4, _mm512_cvtsepi32_epi8(high));
            _mm512_cvtepi32_ps(_mm512_add_epi32(low, high))
        }
    }
}
