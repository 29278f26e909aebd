//! The functions that a product can apply to its outputs.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use serde::{Deserialize, Serialize};

use crate::kernels::simd::Simd;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Activation {
    /// `x * sigmoid(slope * x)`.
    Swish(f32),
    GeluTanh,
    Gelu,
}

impl Activation {
    #[inline(always)]
    pub(in crate::kernels) fn apply<S: Simd>(self, simd: S, x: S::Floats) -> S::Floats {
        // `(1 + tanh(y)) / 2` is `sigmoid(2 * y)`.
        const TANH_SLOPE: f32 = FRAC_2_SQRT_PI * SQRT_2;
        let slope = match self {
            Self::Gelu => return gelu(simd, x),
            Self::Swish(slope) => simd.splat(-LOG2_E * slope),
            Self::GeluTanh => simd.mul_add(
                simd.mul(x, x),
                simd.splat(-LOG2_E * TANH_SLOPE * 0.044_715),
                simd.splat(-LOG2_E * TANH_SLOPE),
            ),
        };
        let odds = simd.exp2(simd.min(simd.mul(x, slope), simd.splat(60.0)));
        simd.div(x, simd.add(odds, simd.splat(1.0)))
    }
}

/// `max(x, 0) - |x| * erfc(|x| / sqrt(2)) / 2`, by Abramowitz and Stegun's formula 7.1.26.
#[inline(always)]
fn gelu<S: Simd>(simd: S, x: S::Floats) -> S::Floats {
    let (one, size) = (simd.splat(1.0), simd.abs(x));
    let t = simd.div(one, simd.mul_add(size, simd.splat(0.327_591_1 * FRAC_1_SQRT_2), one));
    let series = simd.mul_add(simd.splat(1.061_405_4), t, simd.splat(-1.453_152));
    let series = simd.mul_add(series, t, simd.splat(1.421_413_7));
    let series = simd.mul_add(series, t, simd.splat(-0.284_496_74));
    let series = simd.mul(simd.mul_add(series, t, simd.splat(0.254_829_6)), t);
    let bell = simd.exp2(simd.mul(simd.mul(x, x), simd.splat(-LOG2_E / 2.0)));
    let positive = simd.max(x, simd.splat(0.0));
    simd.mul_add(simd.mul(series, bell), simd.mul(size, simd.splat(-0.5)), positive)
}
