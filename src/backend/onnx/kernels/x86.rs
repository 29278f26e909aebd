//! The vector operations in AVX-512 with VNNI, and in AVX2.
//!
//! Each `unsafe` here needs its instructions, which `self` proves, and memory that a slice of the
//! checked length provides.

use std::arch::x86_64::*;

use super::simd::{Simd, Work};

/// Defines each method as one `unsafe` expression.
macro_rules! operations {
    ($($name:ident($($argument:ident: $kind:ty),*) $(-> $output:ty)? $body:block)+) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $kind),*) $(-> $output)? {
            // SAFETY: see the top of this file.
            unsafe { $body }
        }
    )+};
}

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
    const ROWS: usize = 6;
    type Floats = __m512;
    type Ints = __m512i;
    type Levels = __m512i;

    operations! {
        splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        load(values: &[f32]) -> __m512 { _mm512_loadu_ps(values[..16].as_ptr()) }
        load_halves(bits: &[u16]) -> __m512 {
            _mm512_cvtph_ps(_mm256_loadu_si256(bits[..16].as_ptr().cast()))
        }
        store(values: __m512, to: &mut [f32]) { _mm512_storeu_ps(to[..16].as_mut_ptr(), values) }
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
        load_ints(values: &[i32]) -> __m512i { _mm512_loadu_epi32(values[..16].as_ptr()) }
        round(values: __m512) -> __m512i { _mm512_cvtps_epi32(values) }
        to_floats(values: __m512i) -> __m512 { _mm512_cvtepi32_ps(values) }
        store_shorts(values: __m512i, to: &mut [i16]) {
            _mm256_storeu_si256(to[..16].as_mut_ptr().cast(), _mm512_cvtsepi32_epi16(values))
        }
        store_bytes(values: __m512i, to: &mut [i8]) {
            _mm_storeu_si128(to[..16].as_mut_ptr().cast(), _mm512_cvtsepi32_epi8(values))
        }
        dot_shorts(sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
            fused_dot_shorts(sums, a, b)
        }
        load_levels(levels: &[i32]) -> __m512i { _mm512_loadu_epi32(levels[..16].as_ptr()) }
        start_bytes(offset: i32) -> __m512i { _mm512_set1_epi32(offset) }
        dot_bytes(sums: __m512i, levels: __m512i, inputs: __m512i) -> __m512i {
            _mm512_dpbusd_epi32(sums, levels, inputs)
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        has_all.then_some(Self(()))
    }

    pub(super) fn run(self, work: impl Work) {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled(simd: Avx2, work: impl Work) {
            work.run(simd);
        }
        // SAFETY: `detect` found them.
        unsafe { enabled(self, work) }
    }
}

/// Combines a vector's eight lanes with a method of [`Simd`].
macro_rules! across {
    ($combine:ident, $values:expr) => {{
        let (simd, all) = (Avx2(()), $values);
        let four = simd.$combine(all, _mm256_permute2f128_ps::<1>(all, all));
        let two = simd.$combine(four, _mm256_permute_ps::<0b1110>(four));
        _mm256_cvtss_f32(simd.$combine(two, _mm256_permute_ps::<1>(two)))
    }};
}

macro_rules! to_shorts {
    ($values:expr) => {
        _mm_packs_epi32(_mm256_castsi256_si128($values), _mm256_extracti128_si256::<1>($values))
    };
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    const ROWS: usize = 4;
    type Floats = __m256;
    type Ints = __m256i;
    /// Magnitudes and signs. Two products of whole unsigned levels would overflow 16 bits.
    type Levels = [__m256i; 2];

    operations! {
        splat(value: f32) -> __m256 { _mm256_set1_ps(value) }
        load(values: &[f32]) -> __m256 { _mm256_loadu_ps(values[..8].as_ptr()) }
        load_halves(bits: &[u16]) -> __m256 {
            _mm256_cvtph_ps(_mm_loadu_si128(bits[..8].as_ptr().cast()))
        }
        store(values: __m256, to: &mut [f32]) { _mm256_storeu_ps(to[..8].as_mut_ptr(), values) }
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
        load_ints(values: &[i32]) -> __m256i { _mm256_loadu_si256(values[..8].as_ptr().cast()) }
        round(values: __m256) -> __m256i { _mm256_cvtps_epi32(values) }
        to_floats(values: __m256i) -> __m256 { _mm256_cvtepi32_ps(values) }
        store_shorts(values: __m256i, to: &mut [i16]) {
            _mm_storeu_si128(to[..8].as_mut_ptr().cast(), to_shorts!(values))
        }
        store_bytes(values: __m256i, to: &mut [i8]) {
            let shorts = to_shorts!(values);
            _mm_storeu_si64(to[..8].as_mut_ptr().cast(), _mm_packs_epi16(shorts, shorts))
        }
        dot_shorts(sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
            _mm256_add_epi32(sums, _mm256_madd_epi16(a, b))
        }
        load_levels(levels: &[i32]) -> [__m256i; 2] {
            let unsigned = _mm256_loadu_si256(levels[..8].as_ptr().cast());
            let signed = _mm256_xor_si256(unsigned, _mm256_set1_epi8(i8::MIN));
            [_mm256_abs_epi8(signed), signed]
        }
        start_bytes(_offset: i32) -> __m256i { _mm256_setzero_si256() }
        dot_bytes(sums: __m256i, levels: [__m256i; 2], inputs: __m256i) -> __m256i {
            let pairs = _mm256_maddubs_epi16(levels[0], _mm256_sign_epi8(inputs, levels[1]));
            _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
        }
    }
}
