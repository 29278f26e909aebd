//! A rotation that spreads each channel evenly over a run of them, before a product in integers.
//!
//! Turning a product's inputs and its weights alike changes nothing in exact arithmetic. But an
//! outlier shrinks to an eighth, so one scale for a whole token or row leaves the rest more levels.

use ndarray::Array2;

use crate::graph::Matrix;

/// How many neighbouring channels turn together. With a power of four, the factors are exact.
pub(super) const RUN: usize = 64;

/// The `[RUN, RUN]` weights of the product that turns a run.
pub(super) fn rotation() -> Array2<f32> {
    let mut images = Array2::eye(RUN);
    images.as_slice_mut().expect("it is row-major").chunks_mut(RUN).for_each(turn);
    images.reversed_axes()
}

/// Each row is padded with zeros to whole runs.
pub(super) fn turned(weight: &Matrix) -> Matrix {
    let padded = weight.columns().next_multiple_of(RUN);
    let mut values = Vec::with_capacity(weight.rows() * padded);
    for block in weight.blocks() {
        for row in block.chunks(weight.columns()) {
            values.extend(row);
            values.resize(values.len().next_multiple_of(padded), 0.0);
        }
    }
    values.chunks_mut(RUN).for_each(turn);
    let values = Array2::from_shape_vec((weight.rows(), padded), values);
    Matrix::computed(values.expect("each row is whole"))
}

/// The Walsh-Hadamard transform, after a change of signs. Without that change, a run's mean would
/// become an outlier itself. These signs are a bent function's, which spreads the mean evenly too.
fn turn(run: &mut [f32]) {
    let size = (RUN as f32).sqrt().recip();
    for (index, value) in run.iter_mut().enumerate() {
        let pairs_of_ones = (index & (index >> 1) & 0x5555).count_ones();
        *value *= if pairs_of_ones.is_multiple_of(2) { size } else { -size };
    }
    for half in (0..RUN.ilog2()).map(|level| 1 << level) {
        for pair in run.chunks_mut(2 * half) {
            let (low, high) = pair.split_at_mut(half);
            for (low, high) in low.iter_mut().zip(high) {
                (*low, *high) = (*low + *high, *low - *high);
            }
        }
    }
}

#[cfg(test)]
#[test]
fn the_rotation_keeps_products_and_flattens_both_an_outlier_and_a_mean() {
    let rotation = rotation();
    assert_eq!(rotation.dot(&rotation.t()), Array2::<f32>::eye(RUN));
    assert!(rotation.iter().all(|factor| factor.abs() == 0.125));
    assert!(rotation.sum_axis(ndarray::Axis(1)).iter().all(|mean| mean.abs() == 1.0));
}
