//! The vector operations that the kernels are written in. They are our own because no portable
//! library has the integer dot products.
//!
//! Everything that takes a [`Simd`] must be `#[inline(always)]` and must not be in a closure, so
//! that it is compiled inside a function that has the instructions turned on.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod instruction_set;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(test)]
mod portable;
mod prefetch;
mod shapes;

pub(crate) use instruction_set::InstructionSet;
#[cfg(test)]
pub(super) use portable::Portable;
pub(super) use prefetch::{prefetch, stream, stream_closely};
pub(super) use shapes::*;

/// For each row of a tile, a vector of outputs in each half of a panel.
pub(super) type Sums<V> = [[V; 2]; TILE_ROWS];

/// A value of this type is proof that the processor has the instructions. Loads and stores take
/// the first [`LANES`](Self::LANES) items of their slice.
pub(super) trait Simd: Copy {
    const LANES: usize;
    /// It is faster with levels that are [`summable`](crate::quantized::summable).
    const HAS_SHORT_SUMS: bool = false;
    /// What [`dot_bytes`](Self::dot_bytes) takes from each level. Short sums take nothing.
    const LEVEL_BIAS: i32 = 0;
    type Floats: Copy;
    type Ints: Copy;

    fn splat(self, value: f32) -> Self::Floats;
    fn load(self, values: &[f32]) -> Self::Floats;
    fn store(self, values: Self::Floats, to: &mut [f32]);
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// NaN if `b` is.
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn abs(self, values: Self::Floats) -> Self::Floats;
    /// The larger of two magnitudes, where NaN is the largest, so that it is never lost.
    fn larger(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn largest(self, magnitudes: Self::Floats) -> f32;
    fn highest(self, values: Self::Floats) -> f32;
    fn sum(self, values: Self::Floats) -> f32;
    /// `values * 2^powers`, for results that are normal numbers.
    fn scale(self, values: Self::Floats, powers: Self::Ints) -> Self::Floats;

    fn splat_int(self, value: i32) -> Self::Ints;
    /// The vector that starts at `lane`, which is a multiple of [`LANES`](Self::LANES).
    fn load_line(self, line: &Line, lane: usize) -> Self::Ints;
    fn load_words(self, values: &[u16]) -> Self::Ints;
    fn store_line(self, values: Self::Ints, line: &mut Line, lane: usize);
    /// Two vectors, one after the other.
    fn store_shorts(self, values: [Self::Ints; 2], to: &mut [i16]);
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn or(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn xor(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Replaces each byte, which is below 16, with that item of the table.
    fn look_up(self, table: &[i8; 16], bytes: Self::Ints) -> Self::Ints;
    fn shift_left(self, values: Self::Ints, bits: i32) -> Self::Ints;
    /// Zeros come in.
    fn shift_right(self, values: Self::Ints, bits: i32) -> Self::Ints;
    /// The same bits.
    fn as_floats(self, values: Self::Ints) -> Self::Floats;
    /// The same numbers.
    fn to_floats(self, values: Self::Ints) -> Self::Floats;
    /// To the nearest, and halves to even.
    fn round(self, values: Self::Floats) -> Self::Ints;

    /// Adds to each lane the products of its two 16-bit numbers with those of `pair`, which is the
    /// same in every lane.
    fn dot_shorts(self, sums: Self::Ints, pairs: Self::Ints, pair: Self::Ints) -> Self::Ints;
    /// Adds to each lane the products of its four unsigned levels with four signed inputs.
    fn dot_bytes(self, sums: Self::Ints, levels: Self::Ints, inputs: Self::Ints) -> Self::Ints;
    /// Writes `values * inverse` as signed levels, and returns their sums by lane.
    fn round_block(
        self,
        values: &[f32; BLOCK],
        inverse: Self::Floats,
        to: &mut [i32; STEPS],
    ) -> Self::Floats;

    /// Finite numbers in half precision.
    #[inline(always)]
    fn load_halves(self, values: &[u16]) -> Self::Floats {
        /// The difference between the two types' biases of the exponent, as a power of two.
        const REBIAS: f32 = f32::from_bits((127 + 127 - 15) << 23);
        let words = self.load_words(values);
        let sign = self.shift_left(self.and(words, self.splat_int(0x8000)), 16);
        let rest = self.shift_left(self.and(words, self.splat_int(0x7fff)), 13);
        self.mul(self.as_floats(self.or(sign, rest)), self.splat(REBIAS))
    }

    /// As `dot_bytes`, for summable levels, into any short sums, which [`widen`](Self::widen) must finish.
    #[inline(always)]
    fn dot_summable(self, sums: Self::Ints, levels: Self::Ints, inputs: Self::Ints) -> Self::Ints {
        self.dot_bytes(sums, levels, inputs)
    }

    #[inline(always)]
    fn widen(self, sums: Self::Ints) -> Self::Ints {
        sums
    }

    /// The scale for a run of inputs. With `longest` they go into short sums, and the levels of
    /// each sum may be no longer than that.
    #[inline(always)]
    fn scale_of_run(self, values: &[[f32; BLOCK]], _longest: Option<f32>) -> f32 {
        self.largest_magnitude(values.as_flattened()) / 127.0
    }

    /// What sums of bytes start from to have `factor` times each input added.
    #[inline(always)]
    fn start_of_run(self, sums_by_lane: Self::Floats, factor: i32, _is_short: bool) -> i32 {
        (self.sum(sums_by_lane) as i32).wrapping_mul(factor)
    }

    /// A run's sums, for the outputs that start at `lane` in each half of the panel.
    #[inline(always)]
    fn dot_run<const ROWS: usize>(
        self,
        levels: &[PanelBlock],
        inputs: &[TileBlock],
        lane: usize,
    ) -> Sums<Self::Ints> {
        dot_run_by_steps::<Self, ROWS, false>(self, levels, inputs, lane)
    }

    /// As `load`, with zeros past the end of the slice.
    #[inline(always)]
    fn load_part(self, values: &[f32]) -> Self::Floats {
        if values.len() >= Self::LANES {
            return self.load(values);
        }
        let mut padded = [0.0; HALF_PANEL];
        padded[..values.len()].copy_from_slice(values);
        self.load(&padded)
    }

    /// As `store`, for as many as there is room for.
    #[inline(always)]
    fn store_part(self, values: Self::Floats, to: &mut [f32]) {
        if to.len() >= Self::LANES {
            return self.store(values, to);
        }
        let mut padded = [0.0; HALF_PANEL];
        self.store(values, &mut padded);
        to.copy_from_slice(&padded[..to.len()]);
    }

    /// Within 0.006%, for powers up to 100. Those below -100 count as -100, and NaN stays.
    #[inline(always)]
    fn exp2(self, powers: Self::Floats) -> Self::Floats {
        use std::f32::consts::LN_2;
        const SECOND: f32 = LN_2 * LN_2 / 2.0;
        const THIRD: f32 = SECOND * LN_2 / 3.0;
        const FOURTH: f32 = THIRD * LN_2 / 4.0;
        let powers = self.max(self.splat(-100.0), powers);
        let whole = self.round(powers);
        let rest = self.sub(powers, self.to_floats(whole));
        let series = self.mul_add(self.splat(FOURTH), rest, self.splat(THIRD));
        let series = self.mul_add(series, rest, self.splat(SECOND));
        let series = self.mul_add(series, rest, self.splat(LN_2));
        self.scale(self.mul_add(series, rest, self.splat(1.0)), whole)
    }

    #[inline(always)]
    fn largest_magnitude(self, values: &[f32]) -> f32 {
        let mut largest = self.splat(0.0);
        for values in values.chunks(Self::LANES) {
            largest = self.larger(largest, self.abs(self.load_part(values)));
        }
        self.largest(largest)
    }

    #[inline(always)]
    fn sum_of_squares(self, values: &[f32]) -> f32 {
        let mut sums = self.splat(0.0);
        for values in values.chunks(Self::LANES) {
            let values = self.load_part(values);
            sums = self.mul_add(values, values, sums);
        }
        self.sum(sums)
    }
}

#[inline(always)]
pub(super) fn dot_run_by_steps<S: Simd, const ROWS: usize, const IS_SHORT: bool>(
    simd: S,
    levels: &[PanelBlock],
    inputs: &[TileBlock],
    lane: usize,
) -> Sums<S::Ints> {
    let (levels, mut sums) = (&levels[..inputs.len()], [[simd.splat_int(0); 2]; TILE_ROWS]);
    each_row!(row < ROWS, { sums[row] = [simd.splat_int(inputs[0][row].start); 2] });
    let mut block = 0;
    while block < inputs.len() {
        let (levels, inputs) = (&levels[block], &inputs[block]);
        each_step!(step, {
            let low = simd.load_line(&levels[step][0], lane);
            let high = simd.load_line(&levels[step][1], lane);
            each_row!(row < ROWS, {
                let input = simd.splat_int(inputs[row].levels[step]);
                let [first, second] = sums[row];
                sums[row] = if const { IS_SHORT } {
                    [simd.dot_summable(first, low, input), simd.dot_summable(second, high, input)]
                } else {
                    [simd.dot_bytes(first, low, input), simd.dot_bytes(second, high, input)]
                };
            });
        });
        block += 1;
    }
    if const { IS_SHORT } {
        each_row!(row < ROWS, { sums[row] = [simd.widen(sums[row][0]), simd.widen(sums[row][1])] });
    }
    sums
}

/// Runs `$body` for each `$row` below `$rows`. Written out, the sums stay in registers at every
/// level of optimisation.
macro_rules! each_row {
    ($row:ident < $rows:ident, $body:block) => {
        $crate::kernels::simd::unrolled!($row in [0, 1, 2, 3, 4, 5], { if const { $row < $rows } $body })
    };
}

macro_rules! each_step {
    ($step:ident, $body:block) => {
        $crate::kernels::simd::unrolled!($step in [0, 1, 2, 3, 4, 5, 6, 7], $body)
    };
}

macro_rules! unrolled {
    ($name:ident in [$($index:literal),+], $body:block) => {{$({
        #[allow(non_upper_case_globals)]
        const $name: usize = $index;
        $body
    })+}};
}

/// Calls a method that takes a number of rows as its constant parameter: the fewest of 1, 3 and 6
/// that hold `$rows`. Each more would add to the library's size and little to its speed.
macro_rules! with_rows {
    ($rows:expr, $receiver:ident.$method:ident::<$simd:ident>($($argument:expr),*)) => {
        match $rows {
            1 => $receiver.$method::<$simd, 1>($($argument),*),
            2 | 3 => $receiver.$method::<$simd, 3>($($argument),*),
            _ => $receiver.$method::<$simd, 6>($($argument),*),
        }
    };
}

/// Defines each method as one `unsafe` expression. It needs its instructions, which `self` proves,
/// and any bits are a valid vector or array of numbers.
macro_rules! operations {
    ($($name:ident($($argument:ident: $kind:ty),*) $(-> $output:ty)? $body:block)+) => {$(
        #[inline(always)]
        #[allow(clippy::missing_transmute_annotations)]
        fn $name(self, $($argument: $kind),*) $(-> $output)? {
            // SAFETY: see above.
            unsafe { $body }
        }
    )+};
}
use operations;

/// The first `$count` items of a slice as a vector, and the other way. In a debug build, the
/// intrinsics' checks of their pointers would take longer than the arithmetic.
macro_rules! read {
    ($items:expr, $count:literal) => {
        std::mem::transmute(*$items.first_chunk::<$count>().expect("it holds a vector"))
    };
}
macro_rules! write_to {
    ($items:expr, $count:literal, $vector:expr) => {
        *$items.first_chunk_mut::<$count>().expect("it holds a vector") =
            std::mem::transmute($vector)
    };
}
pub(super) use {each_row, each_step, unrolled, with_rows};
use {read, write_to};

/// One thread's share of an operator.
pub(super) trait Work: Send {
    fn run<S: Simd>(self, simd: S);
}
