//! The vector operations that the kernels are written in, and choosing an instruction set.
//!
//! Everything that takes a [`Simd`] must be `#[inline(always)]` and must not be in a closure, so
//! that it is compiled inside a function that has the instructions turned on.

#[cfg(target_arch = "x86_64")]
use super::x86::{Avx2, Avx512};

/// Outputs that a product works on at once: two vectors, half a panel apart.
pub(crate) const PANEL: usize = 32;
pub(super) const HALF_PANEL: usize = PANEL / 2;
/// The most rows that any instruction set works on at once.
pub(super) const MOST_ROWS: usize = 6;

/// A value of this type is proof that the processor has the instructions. Loads and stores take
/// the first [`LANES`](Self::LANES) items of their slice.
pub(super) trait Simd: Copy {
    const LANES: usize;
    /// Rows whose sums fit the registers.
    const ROWS: usize;
    type Floats: Copy;
    type Ints: Copy;
    /// Unsigned 8-bit levels, in the form that [`dot_bytes`](Self::dot_bytes) takes.
    type Levels: Copy;

    fn splat(self, value: f32) -> Self::Floats;
    fn load(self, values: &[f32]) -> Self::Floats;
    fn load_halves(self, bits: &[u16]) -> Self::Floats;
    fn store(self, values: Self::Floats, to: &mut [f32]);
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// `b`, if either is NaN.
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
    fn load_ints(self, values: &[i32]) -> Self::Ints;
    fn round(self, values: Self::Floats) -> Self::Ints;
    fn to_floats(self, values: Self::Ints) -> Self::Floats;
    fn store_shorts(self, values: Self::Ints, to: &mut [i16]);
    fn store_bytes(self, values: Self::Ints, to: &mut [i8]);
    /// Adds to each lane the products of its two 16-bit numbers.
    fn dot_shorts(self, sums: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn load_levels(self, levels: &[i32]) -> Self::Levels;
    /// What sums of bytes start from. `offset` is -128 times the sum of all their inputs.
    fn start_bytes(self, offset: i32) -> Self::Ints;
    /// Adds to each lane the products of its four levels, less 128, with four signed inputs.
    fn dot_bytes(self, sums: Self::Ints, levels: Self::Levels, inputs: Self::Ints) -> Self::Ints;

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

/// Asks for memory that will soon be read. Any address will do.
#[inline(always)]
pub(super) fn prefetch<T>(near: &T, bytes_ahead: usize) {
    let address = std::ptr::from_ref(near).cast::<i8>().wrapping_add(bytes_ahead);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
}

/// Asks the second-level cache for the two lines that lie some way past `near`, so that memory
/// keeps coming while the arithmetic is done.
#[inline(always)]
pub(super) fn stream(near: &[i32; PANEL]) {
    const BYTES_AHEAD: usize = 4096;
    let address = near.as_ptr().cast::<i8>().wrapping_add(BYTES_AHEAD);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address);
        _mm_prefetch::<_MM_HINT_T1>(address.wrapping_add(64));
    }
}

/// Asks for all of a short slice.
#[inline(always)]
pub(super) fn prefetch_all(values: &[f32]) {
    values.iter().step_by(HALF_PANEL).for_each(|value| prefetch(value, 0));
}

/// Runs `$body` for each `$row` below `$rows`. Written out, the sums stay in registers at every
/// level of optimisation.
macro_rules! each_row {
    ($row:ident < $rows:ident, $body:block) => {
        each_row!($row, $rows, $body, 0, 1, 2, 3, 4, 5)
    };
    ($row:ident, $rows:ident, $body:block, $($index:literal),+) => {{$(
        if $index < $rows {
            let $row: usize = $index;
            $body
        }
    )+}};
}

/// Calls a method that takes the number of rows as its constant parameter.
macro_rules! with_rows {
    ($rows:expr, $receiver:ident.$method:ident::<$simd:ident>($($argument:expr),*)) => {
        match $rows {
            1 => $receiver.$method::<$simd, 1>($($argument),*),
            2 => $receiver.$method::<$simd, 2>($($argument),*),
            3 => $receiver.$method::<$simd, 3>($($argument),*),
            5 if $simd::ROWS > 4 => $receiver.$method::<$simd, 5>($($argument),*),
            6 if $simd::ROWS > 4 => $receiver.$method::<$simd, 6>($($argument),*),
            _ => $receiver.$method::<$simd, 4>($($argument),*),
        }
    };
}
pub(super) use {each_row, with_rows};

/// One thread's share of an operator.
pub(super) trait Work: Send {
    fn run<S: Simd>(self, simd: S);
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
}

impl InstructionSet {
    /// The best comes first.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        let sets: [Option<Self>; _] = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Self::Avx2),
        ];
        sets.into_iter().flatten()
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
        }
    }

    pub(super) fn rows(self) -> usize {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => Avx512::ROWS,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => Avx2::ROWS,
        }
    }

    pub(super) fn run(self, work: impl Work) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => simd.run(work),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => simd.run(work),
        }
    }
}
