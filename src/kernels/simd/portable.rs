//! The vector operations in plain Rust: the oracle that the tests hold the instruction sets to.

use std::array::from_fn;

use super::{BLOCK, Line, STEPS, Simd, Work};

/// As many as AVX-512 has, so that kernels run in its shape on every machine.
const LANES: usize = 16;
type Floats = [f32; LANES];
type Ints = [i32; LANES];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable;

impl Portable {
    /// It is never chosen, only asked for.
    pub(super) fn detect() -> Option<Self> {
        None
    }

    pub(super) fn run(self, work: impl Work) {
        work.run(self);
    }
}

/// Defines each method by what it gives in one lane.
macro_rules! by_lane {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $output:ty = |$lane:pat_param| $body:expr;)+) => {$(
        #[inline(never)]
        fn $name(self, $($argument: $kind),*) -> $output {
            from_fn(|$lane| $body)
        }
    )+};
}

impl Simd for Portable {
    const LANES: usize = LANES;
    type Floats = Floats;
    type Ints = Ints;

    by_lane! {
        splat(value: f32) -> Floats = |_| value;
        load(values: &[f32]) -> Floats = |i| values[i];
        add(a: Floats, b: Floats) -> Floats = |i| a[i] + b[i];
        sub(a: Floats, b: Floats) -> Floats = |i| a[i] - b[i];
        mul(a: Floats, b: Floats) -> Floats = |i| a[i] * b[i];
        div(a: Floats, b: Floats) -> Floats = |i| a[i] / b[i];
        mul_add(a: Floats, b: Floats, c: Floats) -> Floats = |i| a[i].mul_add(b[i], c[i]);
        max(a: Floats, b: Floats) -> Floats = |i| if a[i] > b[i] { a[i] } else { b[i] };
        min(a: Floats, b: Floats) -> Floats = |i| if a[i] < b[i] { a[i] } else { b[i] };
        abs(values: Floats) -> Floats = |i| values[i].abs();
        larger(a: Floats, b: Floats) -> Floats =
            |i| f32::from_bits(a[i].to_bits().max(b[i].to_bits()));
        scale(values: Floats, powers: Ints) -> Floats = |i| values[i] * 2_f32.powi(powers[i]);
        splat_int(value: i32) -> Ints = |_| value;
        load_line(line: &Line, lane: usize) -> Ints = |i| line[lane + i];
        load_words(values: &[u16]) -> Ints = |i| values[i].into();
        and(a: Ints, b: Ints) -> Ints = |i| a[i] & b[i];
        or(a: Ints, b: Ints) -> Ints = |i| a[i] | b[i];
        xor(a: Ints, b: Ints) -> Ints = |i| a[i] ^ b[i];
        look_up(table: &[i8; 16], bytes: Ints) -> Ints =
            |i| bytemuck::must_cast(bytes[i].to_ne_bytes().map(|byte| table[usize::from(byte)]));
        shift_left(values: Ints, bits: i32) -> Ints = |i| values[i] << bits;
        shift_right(values: Ints, bits: i32) -> Ints = |i| (values[i] as u32 >> bits) as i32;
        as_floats(values: Ints) -> Floats = |i| f32::from_bits(values[i] as u32);
        to_floats(values: Ints) -> Floats = |i| values[i] as f32;
        round(values: Floats) -> Ints = |i| values[i].round_ties_even() as i32;
        dot_shorts(sums: Ints, pairs: Ints, pair: Ints) -> Ints =
            |i| sums[i] + dot::<i16, i16, 2>(pairs[i], pair[i]);
        dot_bytes(sums: Ints, levels: Ints, inputs: Ints) -> Ints =
            |i| sums[i] + dot::<u8, i8, 4>(levels[i], inputs[i]);
    }

    fn largest(self, magnitudes: Floats) -> f32 {
        f32::from_bits(magnitudes.into_iter().map(f32::to_bits).fold(0, u32::max))
    }

    fn highest(self, values: Floats) -> f32 {
        values.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }

    fn sum(self, values: Floats) -> f32 {
        values.iter().sum()
    }

    fn store(self, values: Floats, to: &mut [f32]) {
        to[..LANES].copy_from_slice(&values);
    }

    fn store_line(self, values: Ints, line: &mut Line, lane: usize) {
        line[lane..].copy_from_slice(&values);
    }

    fn store_shorts(self, values: [Ints; 2], to: &mut [i16]) {
        for (at, &value) in values.as_flattened().iter().enumerate() {
            to[at] = value.try_into().expect("the kernels round to what fits");
        }
    }

    fn round_block(self, values: &[f32; BLOCK], inverse: Floats, to: &mut [i32; STEPS]) -> Floats {
        let levels = values.map(|value| (value * inverse[0]).round_ties_even() as i8);
        *to = bytemuck::must_cast(levels);
        from_fn(|i| f32::from(levels[i]) + f32::from(levels[LANES + i]))
    }
}

/// Of the `N` numbers that each lane holds.
fn dot<A, B, const N: usize>(a: i32, b: i32) -> i32
where
    A: bytemuck::Pod + Into<i32>,
    B: bytemuck::Pod + Into<i32>,
{
    let (a, b): ([A; N], [B; N]) = (bytemuck::must_cast(a), bytemuck::must_cast(b));
    (0..N).map(|at| a[at].into() * b[at].into()).sum()
}
