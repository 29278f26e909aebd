//! A group's scale and zero point in 16 bits.
//!
//! The scale is kept as its share of the output's largest: four bits of exponent, and twelve of
//! fraction. Narrow levels need less, and keep their zero point in the lowest six.

use crate::kernels::simd::Simd;

const ZERO_POINT: i32 = 0x3f;
/// How far the word lies from the low end of an `f32`, and the bits of the exponent above it.
const PLACE: i32 = 11;
const SMALLEST: i32 = 0x3800_0000;

/// `share` is at most 1.
pub(super) fn encode(share: f32, zero_point: Option<u8>) -> u16 {
    let unit = if zero_point.is_some() { (ZERO_POINT + 1) << PLACE } else { 1 << PLACE };
    let bits = (share.to_bits() as i32).max(SMALLEST) - SMALLEST;
    let nearest = (bits + unit / 2) / unit * unit;
    (nearest >> PLACE) as u16 | u16::from(zero_point.unwrap_or(0))
}

#[inline(always)]
pub(super) fn shares<S: Simd>(simd: S, words: S::Ints) -> S::Floats {
    simd.as_floats(simd.or(simd.shift_left(words, PLACE), simd.splat_int(SMALLEST)))
}

#[inline(always)]
pub(super) fn shares_and_zero_points<S: Simd>(simd: S, words: S::Ints) -> [S::Floats; 2] {
    let zero_points = simd.to_floats(simd.and(words, simd.splat_int(ZERO_POINT)));
    [shares(simd, simd.and(words, simd.splat_int(!ZERO_POINT))), zero_points]
}
