//! Each instruction set against the portable form, and all of them against plain arithmetic.

mod attention;
mod crew;
mod products;

use ndarray::Array2;
use rand::rngs::ChaCha12Rng;
use rand::{RngExt, SeedableRng};

use super::simd::Portable;
use super::{Chain, Crew, InstructionSet, Operand, Operation, Step, Weights, Workspace};

const PORTABLE: InstructionSet = InstructionSet::Portable(Portable);

/// This processor's, and the portable form.
fn instruction_sets() -> Vec<InstructionSet> {
    let sets = Vec::from_iter(InstructionSet::available().chain([PORTABLE]));
    assert!(sets.len() > 1, "this processor has none of the kernels' instruction sets");
    sets
}

struct Random(ChaCha12Rng);

impl Random {
    fn new() -> Self {
        Self(ChaCha12Rng::seed_from_u64(18))
    }

    fn matrix(&mut self, rows: usize, columns: usize, size: f32) -> Array2<f32> {
        Array2::from_shape_simple_fn((rows, columns), || self.0.random_range(-size..size))
    }
}

/// Has `size` threads join at once.
fn with_crew<T: Send>(size: usize, lead: impl FnOnce(&Crew) -> T + Send) -> T {
    let start = |join: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| (0..size).for_each(|_| drop(scope.spawn(join))));
    };
    Crew::gather(size, start, lead).unwrap().unwrap()
}

fn only_step(operation: Operation, inputs: usize) -> Chain {
    Chain { steps: vec![Step { inputs: (0..inputs).collect(), frees: Vec::new(), operation }] }
}

fn run(
    set: InstructionSet,
    chain: &Chain,
    weights: &Weights,
    inputs: &[&Array2<f32>],
) -> Array2<f32> {
    let inputs = Vec::from_iter(inputs.iter().map(|input| Operand {
        shape: [1, input.nrows(), input.ncols()],
        values: input.as_slice().unwrap(),
    }));
    let [_, tokens, width] = chain.output_shape(&inputs);
    let mut output = Array2::from_elem((tokens, width), f32::INFINITY);
    let (room, workspace) = (output.as_slice_mut().unwrap(), &mut Workspace::default());
    with_crew(2, |crew| chain.run((set, crew), weights, workspace, &inputs, room)).unwrap();
    output
}

/// The largest error of a token, as a share of that token's length. NaN counts as infinite.
fn error(got: &Array2<f32>, exact: &Array2<f32>) -> f32 {
    assert_eq!(got.dim(), exact.dim());
    let tokens = got.rows().into_iter().zip(exact.rows());
    let errors = tokens.map(|(got, exact)| (&got - &exact).pow2().sum() / exact.pow2().sum());
    errors.map(|error| error.min(f32::INFINITY)).fold(0.0, f32::max).sqrt()
}
