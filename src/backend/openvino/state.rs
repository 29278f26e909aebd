//! A decoder's rows over a cache that the C API can neither cut nor copy.
//!
//! The rows' histories are the truth. Tokens that are cut stay in the cache as dead slots, which
//! the mask hides. When the cache is lost or wasteful, the histories are replayed into a new one.

use std::sync::Arc;

use ndarray::Array2;

use super::decoder::{CacheRow, DecoderGraph, EngineCache};
use super::history::History;
use crate::backend::recurrence::{HybridState, Recurrence, with_snapshots};
use crate::backend::{Decoder, DecoderState, RowStep, Traits};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};

/// How many tokens a row replays between two checks for a cancel.
const REPLAY_CHUNK: usize = 512;
/// Fewer dead slots than this are never worth a replay.
const DEAD_SLOTS_ALLOWED: usize = 32;
/// An export returns logits for every token of a step: 1 MB each, at Gemma 3's vocabulary.
const MOST_TOKENS_FROM_THE_START: usize = 8192;

impl Decoder for Arc<DecoderGraph> {
    fn new_state(&self) -> Result<Box<dyn DecoderState>> {
        Ok(with_snapshots(State::new(self), !self.states.is_empty()))
    }
}

pub(super) struct State {
    graph: Arc<DecoderGraph>,
    rows: Vec<History>,
    /// They are the host's, so they outlive the cache.
    recurrences: Vec<Recurrence>,
    pub(super) cache: Option<EngineCache>,
    /// The dead slots that the last replay made itself, and another would make again.
    unavoidable: usize,
}

impl State {
    pub(super) fn new(graph: &Arc<DecoderGraph>) -> Self {
        Self {
            graph: Arc::clone(graph),
            rows: vec![History::default()],
            recurrences: vec![Recurrence::default()],
            cache: None,
            unavoidable: 0,
        }
    }

    fn longest(&self) -> usize {
        self.rows.iter().map(History::len).max().unwrap_or(0)
    }

    /// With half as many dead slots as live ones allowed, each costs two replayed tokens at most.
    fn is_wasteful(&self, cache: &EngineCache) -> bool {
        let live = self.longest();
        cache.slots() > live + self.unavoidable + DEAD_SLOTS_ALLOWED.max(live / 2)
    }

    /// Whether a window that counts slots would lose a live token to a dead slot.
    fn narrows_a_window(&self, cache: &EngineCache, steps: &[RowStep<'_>]) -> bool {
        let Some(window) = self.graph.window_in_slots else { return false };
        let narrows = |(row, step): (&CacheRow, &RowStep<'_>)| {
            let span = &row.live[row.live.iter().take_while(|live| !**live).count()..];
            let reach = &span[span.len().saturating_sub(window - 1)..];
            step.inputs.len() > 0
                && span.len() + step.inputs.len() > window
                && reach.contains(&false)
        };
        cache.rows.iter().zip(steps).any(narrows)
    }

    /// Shorter rows start later, so that all end together and have no dead slots between tokens.
    /// Only a two-way run, which cannot be split, may put them out of step.
    fn replay(&mut self, cancel: &Cancel) -> Result<EngineCache> {
        let mut cache = self.graph.empty_cache(self.rows.len())?;
        let mut recurrences = vec![Recurrence::default(); self.rows.len()];
        let mut left: Vec<_> = self.rows.iter().map(History::len).collect();
        while let Some(&most) = left.iter().max().filter(|&&most| most > 0) {
            let next = left.iter().copied().filter(|&left| left < most).max().unwrap_or(0);
            let count = REPLAY_CHUNK.min(most - next);
            let chunks = self.rows.iter().zip(&mut left).map(|(row, left)| {
                let start = row.len() - *left;
                let chunk = row.join(start..start + if *left == most { count } else { 0 });
                *left -= chunk.len();
                chunk
            });
            let chunks: Vec<_> = chunks.collect();
            let steps: Vec<_> = chunks.iter().map(|inputs| RowStep { inputs, logits: 0 }).collect();
            cancel.check()?;
            self.graph.append(
                self.graph.turn(cancel)?,
                (&mut cache, &mut recurrences),
                &steps,
                cancel,
            )?;
        }
        self.unavoidable = cache.slots() - self.longest();
        Ok(cache)
    }

    /// Runs the histories and the step as a new cache's first step. Shorter rows are padded in
    /// front, where no window reaches.
    fn step_from_the_start(
        &mut self,
        steps: &[RowStep<'_>],
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        let mut rows = self.rows.clone();
        rows.iter_mut().zip(steps).for_each(|(row, step)| row.push(step.inputs));
        let longest = rows.iter().map(History::len).max().unwrap_or(0);
        if rows.len() * longest > MOST_TOKENS_FROM_THE_START {
            bail!(
                LimitExceeded,
                "this export must compute {} tokens in one step, and the limit is \
                 {MOST_TOKENS_FROM_THE_START}; shorten the conversation, use a smaller batch, or \
                 load the model's safetensors",
                rows.len() * longest
            );
        }
        let wholes = Vec::from_iter(rows.iter().map(|row| row.padded_to(longest)));
        let mut cache = self.graph.empty_cache(rows.len())?;
        for ((slots, whole), row) in cache.rows.iter_mut().zip(&wholes).zip(&rows) {
            slots.lead = whole.len() - row.len();
        }
        let steps = wholes.iter().zip(steps).map(|(inputs, step)| RowStep { inputs, ..*step });
        let steps = Vec::from_iter(steps);
        let mut recurrences = vec![Recurrence::default(); rows.len()];
        self.graph.append(
            self.graph.turn(cancel)?,
            (&mut cache, &mut recurrences),
            &steps,
            cancel,
        )?;
        let logits = self.graph.logits(&mut cache, &steps)?;
        self.recurrences = recurrences;
        (self.rows, self.cache, self.unavoidable) = (rows, Some(cache), 0);
        Ok(logits)
    }

    fn is_cheaper_from_the_start(&self, steps: &[RowStep<'_>]) -> bool {
        let ([row], [step]) = (&self.rows[..], steps) else { return false };
        let (held, new) = (row.len(), step.inputs.len());
        held > 0
            && held + new <= MOST_TOKENS_FROM_THE_START
            && self.traits().starts_afresh(held, new)
    }

    /// Starting afresh costs nothing when no token is left.
    fn drop_cache_if_empty(&mut self) {
        if self.longest() == 0 {
            self.cache = None;
        }
    }
}

impl HybridState for State {
    fn recurrence(&mut self, row: usize) -> &mut Recurrence {
        &mut self.recurrences[row]
    }
}

impl DecoderState for State {
    fn step(&mut self, steps: &[RowStep<'_>], cancel: &Cancel) -> Result<Array2<f32>> {
        cancel.check()?;
        if steps.iter().all(|step| step.inputs.len() == 0) {
            return Ok(Array2::default((0, 0)));
        }
        let usable =
            |cache: &EngineCache| !self.is_wasteful(cache) && !self.narrows_a_window(cache, steps);
        let kept = self.cache.as_ref().is_some_and(usable);
        let has_late_runs = self.graph.takes_runs_only_at_first()
            && (steps.iter().any(|step| !step.inputs.two_way.is_empty())
                || !kept && self.rows.iter().any(History::has_runs));
        if has_late_runs || self.is_cheaper_from_the_start(steps) {
            self.cache = None;
            return self.step_from_the_start(steps, cancel);
        }
        if !kept {
            self.cache = None;
            self.cache = Some(self.replay(cancel)?);
        }
        // A cancel during the wait leaves the cache. Taken out, it is gone after any later error.
        let turn = self.graph.turn(cancel)?;
        let mut cache = self.cache.take().expect("it was kept or replayed");
        let mut recurrences = self.recurrences.clone();
        self.graph.append(turn, (&mut cache, &mut recurrences), steps, cancel)?;
        let logits = self.graph.logits(&mut cache, steps)?;
        self.recurrences = recurrences;
        for (row, step) in self.rows.iter_mut().zip(steps) {
            row.push(step.inputs);
        }
        self.cache = Some(cache);
        Ok(logits)
    }

    fn select_rows(&mut self, sources: &[usize]) -> Result<()> {
        self.rows = sources.iter().map(|&source| self.rows[source].clone()).collect();
        self.recurrences = sources.iter().map(|&source| self.recurrences[source].clone()).collect();
        if let Some(cache) = &mut self.cache {
            cache.rows = sources.iter().map(|&source| cache.rows[source].clone()).collect();
        }
        self.drop_cache_if_empty();
        Ok(())
    }

    fn traits(&self) -> Traits {
        Traits {
            is_interruptible: false,
            favours_first_step: self.graph.favours_first_step(),
            pads_rows: true,
            keeps_inputs: true,
            value_bytes: self.graph.value_bytes,
            ..Traits::default()
        }
    }

    fn truncate(&mut self, row: usize, len: usize) -> Result<usize> {
        self.rows[row].truncate(len);
        if let Some(cache) = &mut self.cache {
            let live = cache.rows[row].live.iter_mut().filter(|live| **live);
            live.skip(len).for_each(|live| *live = false);
        }
        self.drop_cache_if_empty();
        Ok(self.rows[row].len())
    }
}
