//! Which requests run, and which rows of the KV cache they start from.

use super::{Entry, KvRows, Scheduler};
use crate::error::Result;
use crate::limits::BATCH_ROWS;
use crate::pipeline::model::LoadedModel;

/// A request starts only if every row could then grow by this much, or it would soon be stopped.
const SPARE_TOKENS: usize = 64;
/// About how many tokens of a prompt take the time of one step of decoding.
const TOKENS_PER_STEP: usize = 8;

impl Scheduler {
    /// Starts the waiting requests that there is room for, or stops the youngest if there is none.
    /// Those lose their rows, and catch up later.
    pub(super) fn admit(&mut self, model: &LoadedModel, rows: &KvRows) {
        let joined = self.fitting(model, rows, SPARE_TOKENS);
        if joined > self.running && self.is_worth_joining(model, rows, joined) {
            (self.running, self.steps_waited) = (joined, 0);
        }
        let kept = self.fitting(model, rows, 0).min(self.running);
        for entry in self.entries.range_mut(kept..self.running) {
            (entry.rows, entry.is_placed, entry.follows) = (0..0, false, None);
        }
        self.running = kept;
    }

    /// How many of the first requests fit, each row with `spare` more tokens. One always does.
    fn fitting(&self, model: &LoadedModel, rows: &KvRows, spare: usize) -> usize {
        let (traits, mut count, mut sum, mut longest) = (rows.traits(), 0, 0_usize, 0);
        let fits = |entry: &&Entry| {
            let bytes = model.decoder().cache_bytes(entry.tokens() + spare, traits);
            let width = entry.request.job.width();
            (count, longest) = (count + width, longest.max(bytes));
            sum = sum.saturating_add(bytes.saturating_mul(width));
            let used = if traits.pads_rows { longest.saturating_mul(count) } else { sum };
            count <= BATCH_ROWS && used <= model.kv_cache_bytes
        };
        // A step that guesses its rotary frequencies would give short rows those of a long one.
        let most = if traits.pads_rows && model.guesses_length() { 1 } else { usize::MAX };
        self.entries.iter().take(most).take_while(fits).count().max(1)
    }

    /// Where rows are padded, every running row pays for a new prompt. So that waits until the
    /// waiting has cost as much, by when the others may well have ended.
    fn is_worth_joining(&mut self, model: &LoadedModel, rows: &KvRows, joined: usize) -> bool {
        if self.running == 0 || !rows.traits().pads_rows {
            return true;
        }
        let new_tokens = |entry: &Entry| entry.tokens() - rows.best_for(entry.goal(model, 0)).0;
        let padding = self.running * new_tokens(&self.entries[self.running]);
        self.steps_waited += joined - self.running;
        self.steps_waited * TOKENS_PER_STEP >= padding
    }

    /// Gives each running request a row for each of its wants, cut back to what that can use.
    pub(super) fn place(&mut self, model: &LoadedModel, rows: &mut KvRows) -> Result<()> {
        let (running, mut sources) = (&mut self.entries.make_contiguous()[..self.running], vec![]);
        for at in 0..running.len() {
            let (earlier, later) = running.split_at_mut(at);
            let (entry, first) = (&mut later[0], sources.len());
            if entry.is_placed {
                sources.extend(entry.rows.clone());
            } else if !entry.rows.is_empty() {
                sources.extend(entry.wants.iter().map(|want| entry.rows.start + want.from_row));
            } else if let Some(row) = entry.first_row(model, rows, earlier, &sources) {
                sources.resize(first + entry.wants.len(), row);
            }
            entry.rows = first..sources.len();
        }
        self.last_row = 0;
        rows.select(&sources)?;
        for entry in running.iter_mut().filter(|entry| !entry.is_placed && !entry.rows.is_empty()) {
            for (want, row) in entry.rows.clone().enumerate() {
                let goal = entry.goal(model, want);
                let usable = if entry.request.uses_cache { rows.usable(row, goal) } else { 0 };
                rows.rewind(row, goal, usable)?;
            }
            if entry.first_token.is_none() {
                entry.request.writer.answer.usage.cached_tokens = rows.len(entry.rows.start);
            }
            (entry.logits, entry.is_placed) = (vec![Default::default(); entry.wants.len()], true);
        }
        Ok(())
    }
}

impl Entry {
    /// The row to fork. `None` while an earlier request computes more of the prompt than any holds.
    /// `sources` are the rows that the earlier ones are about to get.
    fn first_row(
        &mut self,
        model: &LoadedModel,
        rows: &KvRows,
        earlier: &[Self],
        sources: &[usize],
    ) -> Option<usize> {
        let goal = self.goal(model, 0);
        let leaders = || earlier.iter().filter(|other| other.first_token.is_none());
        if let Some((index, tokens)) = self.follows
            && let Some(leader) = leaders().find(|leader| leader.index == index)
            && (leader.rows.is_empty() || rows.usable(sources[leader.rows.start], goal) < tokens)
        {
            return None;
        }
        let (held, row) = rows.best_for(goal);
        let promise = |leader: &Self| {
            let other = leader.goal(model, 0);
            (leader.index, goal.usable_of((&other.plan.ids, &other.plan.spans), other.is_long))
        };
        // Of equals the earliest, so that all who part at one token start together.
        let best = leaders().rev().map(promise).max_by_key(|&(_, tokens)| tokens);
        self.follows = best.filter(|&(_, tokens)| tokens > held && self.request.uses_cache);
        self.follows.is_none().then_some(row)
    }
}
