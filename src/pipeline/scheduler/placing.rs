//! Which requests run, and which rows of the KV cache they start from.

use super::{Entry, KvRows, Scheduler};
use crate::error::Result;
use crate::limits::BATCH_ROWS;
use crate::pipeline::model::LoadedModel;

/// A request starts only if every row could then grow by this much, or it would soon be stopped.
const SPARE_TOKENS: usize = 64;
/// The rows of ended requests take at most one in this many of the bytes that the cache may have.
const KEPT_SHARE: usize = 4;

impl Scheduler {
    /// Starts the waiting requests that there is room for, or stops the youngest if there is none.
    /// Those lose their rows, and catch up later.
    pub(super) fn admit(&mut self, model: &LoadedModel, rows: &KvRows) {
        // Where rows are padded, every running row would pay for a new prompt, and a cache that
        // never empties must be computed again and again. So there, requests start in waves.
        if self.running == 0 || !rows.traits().pads_rows {
            self.running = self.running.max(self.fitting(model, rows, SPARE_TOKENS));
        }
        let kept = self.fitting(model, rows, 0).min(self.running);
        for entry in self.entries.range_mut(kept..self.running) {
            (entry.rows, entry.follows) = (0..0, None);
            (entry.is_placed, entry.has_trunk) = (false, false);
        }
        self.running = kept;
    }

    /// How many of the first requests fit, each row with `spare` more tokens. One always does.
    fn fitting(&mut self, model: &LoadedModel, rows: &KvRows, spare: usize) -> usize {
        let (traits, mut count, mut sum, mut longest) = (rows.traits(), 0, 0_usize, 0);
        let bytes = |tokens| model.decoder().cache_bytes(tokens, traits);
        let entries = self.entries.make_contiguous();
        for at in 0..entries.len() {
            let (earlier, later) = entries.split_at_mut(at);
            let (entry, last) = (&mut later[0], earlier.last());
            let (tokens, width) = (entry.tokens() + spare, entry.request.job.width());
            let shared = match traits.shares_prefixes {
                true => [
                    last.filter(|_| entry.request.uses_cache)
                        .map_or(0, |last| entry.shared_with(last)),
                    entry.request.plan.ids.len(),
                ],
                false => [0; 2],
            };
            let [first_row, other_row] = shared.map(|shared| bytes(tokens - shared));
            (count, longest) = (count + width, longest.max(first_row));
            sum = sum.saturating_add(first_row + other_row * (width - 1));
            let used = if traits.pads_rows { longest.saturating_mul(count) } else { sum };
            let used = used.saturating_add(model.decoder().snapshot_bytes().saturating_mul(at + 1));
            // A step that guesses its rotary frequencies would give short rows those of a long one.
            let is_unlike =
                |last: &Entry| last.goal(model, 0).is_long != entry.goal(model, 0).is_long;
            let would_mislead =
                traits.pads_rows && model.guesses_length() && last.is_some_and(is_unlike);
            if at > 0 && (count > BATCH_ROWS || used > model.kv_cache_bytes || would_mislead) {
                return at;
            }
        }
        entries.len()
    }

    /// Gives each running request a row for each of its wants, cut back to what that can use.
    pub(super) fn place(&mut self, model: &LoadedModel, rows: &mut KvRows) -> Result<()> {
        let (running, mut sources) = (&mut self.entries.make_contiguous()[..self.running], vec![]);
        for at in 0..running.len() {
            let (earlier, later) = running.split_at_mut(at);
            let (entry, first) = (&mut later[0], sources.len());
            entry.defer_branches(model, rows);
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
        self.keep_rows(model, rows, &mut sources);
        rows.select(&sources)?;
        let running = &mut self.entries.make_contiguous()[..self.running];
        for entry in running.iter_mut().filter(|entry| !entry.is_placed && !entry.rows.is_empty()) {
            for (want, row) in entry.rows.clone().enumerate() {
                let may_reuse = entry.request.uses_cache || entry.has_trunk;
                let usable = if may_reuse { rows.usable(row, entry.goal(model, want)) } else { 0 };
                entry.plan_snapshots(model, rows, row, usable);
                rows.rewind(row, entry.goal(model, want), usable)?;
            }
            if entry.first_token.is_none() {
                entry.request.writer.answer.usage.cached_tokens = rows.len(entry.rows.start);
            }
            (entry.logits, entry.is_placed) = (vec![Default::default(); entry.wants.len()], true);
        }
        Ok(())
    }

    /// Adds to `sources` the newest rows of ended requests that there is room for. Only where rows
    /// share their pages does an idle one cost no time.
    pub(super) fn keep_rows(
        &mut self,
        model: &LoadedModel,
        rows: &KvRows,
        sources: &mut Vec<usize>,
    ) {
        let traits = rows.traits();
        let bytes = |tokens| model.decoder().cache_bytes(tokens, traits);
        let running = self.entries.range(..self.running);
        let snapshots = model.decoder().snapshot_bytes();
        let in_use: usize =
            running.map(|it| bytes(it.tokens()) * it.request.job.width() + snapshots).sum();
        let mut room =
            model.kv_cache_bytes.saturating_sub(in_use).min(model.kv_cache_bytes / KEPT_SHARE);
        let most =
            if traits.shares_prefixes && !traits.pads_rows { self.most_kept_rows } else { 0 };
        let fits = |row: &usize| {
            let left =
                (*row < rows.count()).then(|| room.checked_sub(bytes(rows.len(*row)) + snapshots));
            left.flatten().map(|left| room = left).is_some()
        };
        let first = sources.len();
        sources.extend(self.kept_rows.drain(..).filter(fits).take(most));
        self.kept_rows.extend(first..sources.len());
    }
}

impl Entry {
    /// Tokens at the start of both prompts.
    fn shared_with(&mut self, other: &Self) -> usize {
        let (plan, other_plan) = (&self.request.plan, &other.request.plan);
        self.shared.take_if(|(index, _)| *index != other.index);
        let compare =
            || (other.index, plan.shared_tokens(&[], (&other_plan.ids, &other_plan.spans)));
        self.shared.get_or_insert_with(compare).1
    }

    /// Where several rows would each compute the prompt, the first does, and the others fork it.
    fn defer_branches(&mut self, model: &LoadedModel, rows: &KvRows) {
        if self.is_placed || self.has_trunk || self.wants.len() == 1 {
            return;
        }
        let holds_prompt =
            |row| rows.usable(row, self.goal(model, 0)) >= self.request.plan.ids.len();
        let first_row = self.rows.clone().nth(self.wants[0].from_row);
        if !(self.request.uses_cache && first_row.is_some_and(holds_prompt)) {
            self.branches = self.wants.split_off(1);
        }
    }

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
            let tokens = goal.usable_of((&other.plan.ids, &other.plan.spans), other.is_long);
            // A row that has gone past them cannot always be cut back to them.
            let is_past = leader.is_placed && rows.len(sources[leader.rows.start]) > tokens;
            (leader.index, if is_past { 0 } else { tokens })
        };
        // Of equals the earliest, so that all who part at one token start together.
        let best = leaders().rev().map(promise).max_by_key(|&(_, tokens)| tokens);
        self.follows = best.filter(|&(_, tokens)| tokens > held && self.request.uses_cache);
        self.follows.is_none().then_some(row)
    }
}
