use std::io::Write;

use ndarray::{Array1, Array2, s};

use super::*;
use crate::kernels::{Packer, ProductStep};
use crate::quantized::{Grid, OwnGrid, Quantized};

/// With the size of a group, unless that is a row.
const GRIDS: [(Grid, Option<usize>); 10] = [
    (Grid::BYTES, None),
    (Grid::BYTES, Some(32)),
    (Grid::BYTES, Some(128)),
    (Grid::Summable, None),
    (Grid::Summable, Some(32)),
    (Grid::Summable, Some(64)),
    (Grid::Summable, Some(128)),
    (Grid::Narrow { bits: 4 }, Some(32)),
    (Grid::Narrow { bits: 5 }, Some(32)),
    (Grid::Narrow { bits: 6 }, Some(32)),
];

struct Product {
    chain: Chain,
    weights: Weights,
    /// What the levels stood for before they were packed.
    rounded: Array2<f32>,
    _file: tempfile::NamedTempFile,
}

impl Product {
    fn new(
        matrix: &Array2<f32>,
        (grid, group): (Grid, Option<usize>),
        bias: Option<Vec<f32>>,
    ) -> Self {
        let (values, columns) = (Vec::from_iter(matrix.iter().copied()), matrix.ncols());
        let quantized = Quantized::new([values], matrix.dim(), grid, group.unwrap_or(columns));
        Self::of(quantized, bias)
    }

    fn of(quantized: Quantized, bias: Option<Vec<f32>>) -> Self {
        let rounded = quantized.to_array();
        let (packer, mut file) =
            (Packer::new(vec![(quantized, bias)]), tempfile::NamedTempFile::new().unwrap());
        let bytes = Vec::from_iter(packer.pieces().flatten());
        file.write_all(&bytes).unwrap();
        let (layout, packed) = (packer.layout(), 0..bytes.len() as u64);
        let step = ProductStep { layout, packed, norm: None, activation: None };
        let (chain, weights) = (only_step(Operation::Product(step), 1), Weights::open(file.path()));
        Self { chain, weights, rounded, _file: file }
    }

    fn run(&self, set: InstructionSet, tokens: &Array2<f32>) -> Array2<f32> {
        run(set, &self.chain, &self.weights, &[tokens])
    }
}

/// Every instruction set rounds these without loss: whole numbers, of which one in each block is
/// 127, has a zero beside it, and is far larger than the rest.
fn lossless_tokens(random: &mut Random, tokens: usize, width: usize) -> Array2<f32> {
    let mut values = random.matrix(tokens, width, 12.0).round();
    for (token, mut row) in values.outer_iter_mut().enumerate() {
        for (block, first) in (0..width).step_by(32).enumerate() {
            // Neighbouring blocks may share their short sums, so each takes another.
            let at = first + (4 * token + 2 * block + token % 2) % 32;
            let at = if at < width { at } else { first + (2 * block % 4).min(width - first - 1) };
            if at ^ 1 < width {
                row[at ^ 1] = 0.0;
            }
            row[at] = if block % 2 == 0 { 127.0 } else { -127.0 };
        }
    }
    values
}

#[test]
fn every_instruction_set_sums_as_the_portable_form_does() {
    let mut random = Random::new();
    for (tokens, inputs, outputs) in
        [(1, 64, 64), (2, 589, 75), (3, 31, 40), (4, 288, 33), (5, 35, 1), (103, 160, 70)]
    {
        // Groups of very different sizes, some of them to one side of zero.
        let sizes = random.matrix(outputs, inputs / 32 + 1, 2.0);
        let mut matrix = random.matrix(outputs, inputs, 1.0);
        for ((row, column), weight) in matrix.indexed_iter_mut() {
            let size = sizes[[row, column / 32]];
            *weight = (*weight + size / 2.0) * size.exp();
        }
        let tokens = lossless_tokens(&mut random, tokens, inputs);
        let bias = (inputs % 2 == 1).then(|| Vec::from_iter(random.matrix(1, outputs, 99.0)));
        for grid in GRIDS {
            let product = Product::new(&matrix, grid, bias.clone());
            let added = Array1::from(bias.clone().unwrap_or(vec![0.0; outputs]));
            let (portable, exact) =
                (product.run(PORTABLE, &tokens), tokens.dot(&product.rounded.t()) + added);
            // A group's scale keeps 13 bits, or 7 beside a zero point.
            let kept = 2_f32.powi(if matches!(grid.0, Grid::Narrow { .. }) { -7 } else { -13 });
            let bounds = tokens.abs().dot(&product.rounded.abs().t());
            let within = |a: &Array2<f32>, b: &Array2<f32>, share: f32| {
                (a - b).iter().zip(&bounds).all(|(gap, bound)| gap.abs() <= share * bound + 1e-4)
            };
            assert!(within(&portable, &exact, kept), "{grid:?}, {inputs} inputs");
            for set in InstructionSet::available() {
                let got = product.run(set, &tokens);
                assert!(within(&got, &portable, 2e-6), "{set:?} {grid:?}, {inputs} inputs");
            }
        }
    }
}

/// A sum is at its largest where the inputs point the way of the levels.
#[test]
fn no_sum_overflows() {
    let mut random = Random::new();
    let signs = random.matrix(8, 256, 1.0).signum();
    let mut matrix = Array2::zeros((40, 256));
    for (mut row, kind) in matrix.outer_iter_mut().zip(0..) {
        for (column, weight) in row.iter_mut().enumerate() {
            let sign = [1.0, -1.0, signs[[kind % 8, column]]][kind % 3];
            // From a pair in each block to all of it.
            *weight = if column % 32 < 2 << (kind % 5) { sign } else { 0.0 };
        }
    }
    let tokens = ndarray::concatenate![ndarray::Axis(0), matrix, -&matrix];
    for grid in GRIDS {
        let product = Product::new(&matrix, grid, None);
        let exact = tokens.dot(&product.rounded.t());
        for set in instruction_sets() {
            let error = error(&product.run(set, &tokens), &exact);
            assert!(error < 0.025, "{set:?} {grid:?}: {error}");
        }
    }
}

/// Drafts and batches rely on it.
#[test]
fn a_tokens_result_does_not_depend_on_the_others() {
    let mut random = Random::new();
    let (matrix, tokens) = (random.matrix(50, 200, 1.0), random.matrix(13, 200, 3.0));
    for grid in GRIDS {
        let product = Product::new(&matrix, grid, None);
        for set in instruction_sets() {
            let all = product.run(set, &tokens);
            assert!(error(&all, &tokens.dot(&product.rounded.t())) < 0.02, "{set:?} {grid:?}");
            for count in 1..=6 {
                let some = s![3..3 + count, ..];
                assert_eq!(product.run(set, &tokens.slice(some).to_owned()), all.slice(some));
            }
        }
    }
}

#[test]
fn a_nan_reaches_its_own_tokens_outputs_and_zeros_give_zeros() {
    let mut tokens = Array2::zeros((2, 96));
    tokens[[0, 37]] = f32::NAN;
    for grid in GRIDS {
        let product = Product::new(&Random::new().matrix(8, 96, 1.0), grid, None);
        for set in instruction_sets() {
            let output = product.run(set, &tokens);
            let (first, second) = output.as_slice().unwrap().split_at(8);
            assert!(first.iter().all(|it| it.is_nan()) && second == [0.0; 8], "{set:?}: {output}");
        }
    }
}

fn own_grids() -> Vec<OwnGrid> {
    let table = Some([-127, -90, -70, -50, -30, -20, -9, -1, 0, 7, 22, 40, 61, 80, 101, 127]);
    let even = [(2, 16), (3, 16), (6, 16), (4, 32), (5, 32), (8, 32)].into_iter().flat_map(
        |(bits, group)| {
            [false, true].map(|has_offsets| OwnGrid { bits, group, has_offsets, table: None })
        },
    );
    even.chain([OwnGrid { bits: 4, group: 32, has_offsets: false, table }]).collect()
}

/// Scales and offsets of either sign and of very different sizes, which half precision holds.
fn own_matrix(
    grid: OwnGrid,
    (rows, columns): (usize, usize),
    mut level: impl FnMut(usize) -> u8,
) -> Quantized {
    let (mut matrix, mut random) = (Quantized::on(grid, rows, columns), Random::new());
    let mut half = || {
        let value = random.0.random_range(-1.0..1.0_f32);
        half::f16::from_f32(value.powi(5) * f32::from(value.abs() > 0.05)).to_f32()
    };
    for first in (0..rows * columns).step_by(grid.group) {
        let levels =
            Vec::from_iter((first..first + grid.group).map(|at| level(at) >> (8 - grid.bits)));
        matrix.push_group(&levels, half(), grid.has_offsets.then(&mut half));
    }
    matrix
}

#[test]
fn a_checkpoints_own_levels_and_scales_are_used_as_they_are() {
    let mut random = Random::new();
    for (tokens, inputs, outputs) in [(1, 96, 40), (3, 32, 1), (14, 288, 70)] {
        let tokens = lossless_tokens(&mut random, tokens, inputs);
        for grid in own_grids() {
            let product =
                Product::of(own_matrix(grid, (outputs, inputs), |_| random.0.random()), None);
            let exact = tokens.dot(&product.rounded.t());
            let bounds = tokens.abs().dot(&product.rounded.abs().t());
            for set in instruction_sets() {
                let gaps = (product.run(set, &tokens) - &exact).abs();
                let is_exact = gaps.iter().zip(&bounds).all(|(gap, bound)| *gap <= 3e-6 * bound);
                assert!(is_exact, "{set:?} {grid:?}, {inputs} inputs");
            }
        }
    }
}

#[test]
fn no_sum_of_own_levels_overflows_or_depends_on_other_tokens() {
    // From a pair in each block to all of it, and of both signs.
    let tokens = Array2::from_shape_fn((10, 64), |(kind, column)| {
        f32::from(column % 32 < 2 << (kind % 5)) * [1.0, -1.0][kind / 5]
    });
    for grid in own_grids() {
        let product = Product::of(own_matrix(grid, (40, 64), |at| [0, u8::MAX][at / 64 % 2]), None);
        for set in instruction_sets() {
            let all = product.run(set, &tokens);
            let error = error(&all, &tokens.dot(&product.rounded.t()));
            assert!(error < 0.025, "{set:?} {grid:?}: {error}");
            for some in [s![4..5, ..], s![7..10, ..]] {
                assert_eq!(product.run(set, &tokens.slice(some).to_owned()), all.slice(some));
            }
        }
    }
}
