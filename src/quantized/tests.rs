use ndarray::Array2;
use rand::rngs::ChaCha12Rng;
use rand::{RngExt, SeedableRng};

use super::*;

impl Quantized {
    /// The weights that it stands for.
    pub(crate) fn to_array(&self) -> Array2<f32> {
        Array2::from_shape_fn((self.rows(), self.columns), |(row, column)| {
            let group = row * self.groups() + column / self.group;
            let level = self.levels[group * self.group + column % self.group];
            let even = f32::from(level) - f32::from(self.zero_points[group]);
            let steps = self.own.map_or(even, |grid| grid.steps(level));
            steps * self.scales[group] + self.offsets.get(group).unwrap_or(&0.0)
        })
    }
}

fn even_weights() -> Array2<f32> {
    let mut random = ChaCha12Rng::seed_from_u64(4);
    Array2::from_shape_simple_fn((40, 150), || random.random_range(-1.0..1.0))
}

fn quantized(weights: &Array2<f32>, grid: Grid, group: usize) -> Quantized {
    Quantized::new([weights.iter().copied().collect()], weights.dim(), grid, group)
}

/// Rounding to even steps leaves a mean squared error of a twelfth of a step squared.
#[test]
fn narrow_levels_err_no_more_than_even_steps_would() {
    let weights = even_weights();
    for bits in 4..=6 {
        let narrow = quantized(&weights, Grid::Narrow { bits }, 32);
        let step = 2.0 / f32::from((1_u8 << bits) - 1);
        assert!((narrow.to_array() - &weights).pow2().mean().unwrap() < step * step / 12.0);
        assert!(narrow.levels.iter().chain(&narrow.zero_points).all(|&level| level < 1 << bits));
        assert!(narrow.scales.iter().all(|scale| scale.to_bits() as u16 == 0));
    }
}

#[test]
fn levels_are_made_summable_where_that_costs_less_than_a_bit() {
    let (even, peaked) = (even_weights(), even_weights().powi(3));
    for group in [32, 128, 150] {
        let [summable, whole] =
            [Grid::Summable, Grid::BYTES].map(|grid| quantized(&peaked, grid, group));
        assert!(summable.is_summable() && !whole.is_summable());
        let [summable, whole] = [summable, whole].map(|it| (it.to_array() - &peaked).pow2().sum());
        assert!(summable < 4.0 * whole, "{group}");
        assert_eq!(
            Grid::Summable.or_bytes(|| peaked.flatten().to_vec(), 150, group),
            Grid::Summable
        );
    }
    assert_eq!(Grid::Summable.or_bytes(|| even.flatten().to_vec(), 150, 150), Grid::BYTES);
}

#[test]
fn zeros_stay_zeros_and_weights_that_are_not_finite_do_not_hang() {
    for grid in [Grid::BYTES, Grid::Summable, Grid::Narrow { bits: 5 }] {
        let weights =
            Array2::from_shape_fn((3, 64), |(row, _)| [0.0, f32::NAN, f32::INFINITY][row]);
        assert!(
            quantized(&weights, grid, 32).to_array().row(0).iter().all(|&weight| weight == 0.0)
        );
    }
}
