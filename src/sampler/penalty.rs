//! Penalties on tokens that have already appeared.

use std::collections::HashSet;

/// Makes each token of the prompt and the answer less likely, once however often it appeared.
pub(super) struct RepetitionPenalty {
    factor: f32,
    seen: HashSet<u32>,
}

impl RepetitionPenalty {
    pub(super) fn new(factor: f32, prompt: &[u32]) -> Self {
        let mut penalty = Self { factor, seen: HashSet::new() };
        penalty.record(prompt);
        penalty
    }

    pub(super) fn record(&mut self, ids: &[u32]) {
        if self.factor != 1.0 {
            self.seen.extend(ids);
        }
    }

    pub(super) fn apply(&self, scores: &mut [f32]) {
        for &id in &self.seen {
            if let Some(score) = scores.get_mut(id as usize).filter(|score| score.is_finite()) {
                let scaled = if *score < 0.0 { *score * self.factor } else { *score / self.factor };
                // An extreme factor must not overflow into what looks like a mask or a fault.
                *score = scaled.clamp(f32::MIN, f32::MAX);
            }
        }
    }
}
