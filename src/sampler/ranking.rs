//! Finds the highest of many values without sorting them.

use std::cmp::Ordering;

/// A token with its score or its weight.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub id: u32,
    pub value: f32,
}

impl Candidate {
    /// Highest value first. The lower id wins a tie, so no result depends on a sort's internals.
    pub(super) fn by_rank(&self, other: &Self) -> Ordering {
        other.value.total_cmp(&self.value).then(self.id.cmp(&other.id))
    }
}

pub(super) fn candidates(values: &[f32]) -> impl Iterator<Item = Candidate> {
    values.iter().zip(0..).map(|(&value, id)| Candidate { id, value })
}

/// The first of the highest values; `None` when all are minus infinity.
pub(super) fn best(values: &[f32]) -> Option<Candidate> {
    let highest = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    candidates(values).find(|candidate| candidate.value == highest).filter(|_| highest.is_finite())
}

/// Leaves the `count` highest finite values in `kept`, in no particular order.
pub(super) fn keep_highest(values: &[f32], count: usize, kept: &mut Vec<Candidate>) {
    kept.clear();
    if count == 0 {
        return;
    }
    let mut floor = f32::NEG_INFINITY;
    for candidate in candidates(values) {
        if candidate.value > floor {
            kept.push(candidate);
            // Pruning in batches costs constant time per value, and soon raises the floor so far
            // that most values are only compared.
            if kept.len() / 2 >= count {
                floor = prune(kept, count);
            }
        }
    }
    if kept.len() > count {
        prune(kept, count);
    }
}

/// Returns the lowest value that stays.
fn prune(kept: &mut Vec<Candidate>, count: usize) -> f32 {
    let lowest = kept.select_nth_unstable_by(count - 1, Candidate::by_rank).1.value;
    kept.truncate(count);
    lowest
}
