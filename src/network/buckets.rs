//! Stretching a view's patches over a table of positions, as PyTorch's `bucketize` does in f32.
//!
//! Where a patch starts exactly on a border, rounding picks the side, and the model was trained
//! with that choice.

/// For each of the `patches` along one side of a view, its place along the table's `side`.
pub(crate) fn buckets(patches: usize, side: usize) -> Vec<usize> {
    bucketize(arange(0.0, (1.0 / patches as f32).into(), patches), side)
}

/// The same, where each patch's start is a quotient and not a multiple of a rounded step.
pub(crate) fn buckets_by_division(patches: usize, side: usize) -> Vec<usize> {
    bucketize((0..patches).map(|index| index as f32 / patches as f32), side)
}

fn bucketize(starts: impl Iterator<Item = f32>, side: usize) -> Vec<usize> {
    let width = 1.0 / side as f64;
    let borders = Vec::from_iter(arange(width, width, side - 1));
    starts.map(|start| borders.partition_point(|&border| border <= start)).collect()
}

/// `torch.arange` on x86-64, which goes on from every eighth value after it has been rounded.
fn arange(start: f64, step: f64, count: usize) -> impl Iterator<Item = f32> {
    const LANES: usize = 8;
    (0..count).map(move |index| {
        let first = (start + step * (index - index % LANES) as f64) as f32;
        (f64::from(first) + step * (index % LANES) as f64) as f32
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::tests::support::{in_repository, read_json};

    #[test]
    fn every_side_gets_pytorchs_buckets() {
        check(buckets, "tests/references/position-buckets.json");
        check(buckets_by_division, "tests/references/position-buckets-by-division.json");
    }

    fn check(buckets: fn(usize, usize) -> Vec<usize>, recorded: &str) {
        let checksums: BTreeMap<usize, Vec<u32>> = read_json(&in_repository(recorded));
        assert_eq!(checksums[&70].len(), 1024);
        for (side, checksums) in checksums {
            for (patches, checksum) in (1..).zip(checksums) {
                let bytes = Vec::from_iter(buckets(patches, side).into_iter().map(|at| at as u8));
                assert_eq!(crc32fast::hash(&bytes), checksum, "{patches} over {side}: {bytes:?}");
            }
        }
    }
}
