//! Recurrent states, and the snapshots that let a row which has them be cut back.
//!
//! A state has consumed its tokens, so no mask can take one out again. A cut goes back to a snapshot,
//! and the caller feeds the tokens after it once more.

use std::sync::Arc;

use ndarray::Array2;

use super::{DecoderState, RowStep, Traits};
use crate::concurrency::Cancel;
use crate::error::Result;

pub(crate) const MOST_SNAPSHOTS: usize = 3;
/// The latest are those that the next turn or question goes back to.
const ALWAYS_KEPT: usize = 2;

/// One row's recurrent states, by number, in its engine's layout. A clone shares them. Before the
/// first token there are none, which stands for zeros.
#[derive(Clone, Default)]
pub(crate) struct Recurrence(pub(crate) Vec<Arc<Vec<f32>>>);

impl Recurrence {
    pub(crate) fn get(&self, state: usize) -> Option<&[f32]> {
        self.0.get(state).map(|values| &values[..])
    }
}

/// An engine's rows, whose KV caches can be cut anywhere, and whose recurrences are left as they are.
pub(super) trait HybridState: DecoderState {
    fn recurrence(&mut self, row: usize) -> &mut Recurrence;
}

/// `state` has one empty row.
pub(super) fn with_snapshots(
    state: impl HybridState + 'static,
    recurs: bool,
) -> Box<dyn DecoderState> {
    match recurs {
        true => Box::new(Snapshots { state, rows: vec![Row::default()] }),
        false => Box::new(state),
    }
}

struct Snapshots<S> {
    state: S,
    rows: Vec<Row>,
}

#[derive(Clone, Default)]
struct Row {
    len: usize,
    /// Each after the number of tokens that it has consumed, from the fewest up.
    snapshots: Vec<(usize, Recurrence)>,
}

impl Row {
    /// Over the limit, the one that saves the fewest tokens goes.
    fn keep(&mut self, recurrence: Recurrence) {
        self.snapshots.retain(|(at, _)| *at < self.len);
        self.snapshots.push((self.len, recurrence));
        if self.snapshots.len() > MOST_SNAPSHOTS {
            let at = |index: usize| self.snapshots[index].0;
            let saved = |&index: &usize| at(index) - index.checked_sub(1).map_or(0, at);
            let least = (0..self.snapshots.len() - ALWAYS_KEPT).min_by_key(saved);
            self.snapshots.remove(least.expect("some are older"));
        }
    }
}

impl<S: HybridState> DecoderState for Snapshots<S> {
    fn step(&mut self, steps: &[RowStep<'_>], cancel: &Cancel) -> Result<Array2<f32>> {
        let logits = self.state.step(steps, cancel)?;
        self.rows.iter_mut().zip(steps).for_each(|(row, step)| row.len += step.inputs.len());
        Ok(logits)
    }

    fn select_rows(&mut self, sources: &[usize]) -> Result<()> {
        self.state.select_rows(sources)?;
        self.rows = sources.iter().map(|&source| self.rows[source].clone()).collect();
        Ok(())
    }

    fn truncate(&mut self, index: usize, len: usize) -> Result<usize> {
        let kept = self.state.truncate(index, self.kept_by_cut(index, len))?;
        let row = &mut self.rows[index];
        if kept < row.len {
            row.len = kept;
            row.snapshots.retain(|(at, _)| *at <= kept);
            let snapshot = row.snapshots.last().map(|(_, recurrence)| recurrence.clone());
            *self.state.recurrence(index) = snapshot.unwrap_or_default();
        }
        Ok(kept)
    }

    fn kept_by_cut(&self, index: usize, len: usize) -> usize {
        let row = &self.rows[index];
        let mut places = row.snapshots.iter().map(|(at, _)| *at).chain([row.len]);
        places.rfind(|&at| at <= len && self.state.kept_by_cut(index, at) == at).unwrap_or(0)
    }

    fn take_snapshot(&mut self, row: usize) {
        self.rows[row].keep(self.state.recurrence(row).clone());
    }

    fn traits(&self) -> Traits {
        Traits { takes_guesses: false, needs_snapshots: true, ..self.state.traits() }
    }
}

#[cfg(test)]
#[test]
fn the_latest_snapshots_stay_and_the_older_one_that_saves_the_most() {
    let mut row = Row::default();
    for len in [40, 900, 950, 950, 1000, 1100] {
        row.len = len;
        row.keep(Recurrence::default());
    }
    assert_eq!(Vec::from_iter(row.snapshots.iter().map(|(at, _)| *at)), [900, 1000, 1100]);
}
