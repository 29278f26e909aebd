//! One tick's work: a view of a picture, or a step of the decoder.

use std::ops::Range;
use std::time::Instant;

use ndarray::s;

use super::{Entry, KvRows, Scheduler};
use crate::concurrency::Cancel;
use crate::feedback::Task;
use crate::pipeline::model::LoadedModel;
use crate::request::milliseconds;

/// Tokens of prompts in one step. It bounds the step's memory, and how long a stream or cancel waits.
pub(crate) const CHUNK: usize = 256;
/// The same for a lone prompt's first step, where the engine favours that. Other sessions wait for
/// it, so a decoder that is wider than this takes as many times fewer.
const FIRST_CHUNK: usize = 1024;
/// A prompt is never cut finer than this, but where another parts from it.
const SMALLEST_CHUNK: usize = 32;

/// The tokens that a row takes in a step.
struct Chunk {
    entry: usize,
    want: usize,
    row: usize,
    tokens: Range<usize>,
    logits: usize,
}

impl Scheduler {
    pub(super) fn work(&mut self, model: &LoadedModel, rows: &mut KvRows) {
        let (mut chunks, prompts) = self.chunks(model, rows);
        let (ready, unready): (Vec<_>, Vec<_>) = prompts.into_iter().partition(|chunk| {
            let entry = &self.entries[chunk.entry];
            entry.views.missing(&entry.request.plan, &chunk.tokens).is_none()
        });
        // Answers that have waited for a view get their next token before anything else is done.
        if !std::mem::take(&mut self.is_after_view) || chunks.is_empty() {
            let is_due = self.is_view_due || ready.is_empty() || rows.traits().pads_rows;
            if let Some(chunk) = unready.iter().min_by_key(|chunk| chunk.entry).filter(|_| is_due) {
                return self.work_on_view(model, chunk);
            }
            self.is_view_due = true;
            chunks.extend(ready);
        }
        chunks.sort_by_key(|chunk| chunk.row);
        self.step(model, rows, chunks);
    }

    /// What the rows lack that are in their answers, and the next part of what the others lack.
    fn chunks(&self, model: &LoadedModel, rows: &KvRows) -> (Vec<Chunk>, Vec<Chunk>) {
        let behind = self.entries.range(..self.running).enumerate().flat_map(|(at, entry)| {
            entry.rows.clone().enumerate().map(move |(want, row)| {
                let goal = entry.goal(model, want);
                let (tokens, logits) = (rows.len(row)..goal.len(), goal.want.logits);
                Chunk { entry: at, want, row, tokens, logits }
            })
        });
        let (answers, mut prompts): (Vec<_>, Vec<_>) =
            behind.filter(|chunk| !chunk.tokens.is_empty()).partition(|chunk| {
                let prompt = self.entries[chunk.entry].request.plan.ids.len();
                chunk.tokens.start >= prompt && chunk.tokens.len() <= CHUNK / 2
            });
        // The shortest go first, unless all cost as much as the longest. The oldest always gets on.
        let oldest = prompts.first().map(|chunk| chunk.entry);
        prompts.sort_by_key(|chunk| chunk.tokens.len());
        let (mut left, even) = (CHUNK, CHUNK / prompts.len().max(1));
        prompts.retain_mut(|chunk| {
            let most = if rows.traits().pads_rows { even.max(1) } else { left };
            self.shorten(model, rows, chunk, most.max(SMALLEST_CHUNK));
            left = left.saturating_sub(chunk.tokens.len());
            most > 0 || Some(chunk.entry) == oldest
        });
        (answers, prompts)
    }

    /// Where a request's steps end: for its snapshots, and where one that waits for it goes its own way.
    fn stops(&self, entry: &Entry) -> impl Iterator<Item = usize> {
        let followers = self.entries.range(..self.running).filter_map(|other| other.follows);
        let partings = followers.filter(|&(leader, _)| leader == entry.index).map(|(_, at)| at);
        partings.chain(entry.snapshots.iter().copied())
    }

    /// Ends a chunk after about `most` tokens, or at its request's next stop.
    fn shorten(&self, model: &LoadedModel, rows: &KvRows, chunk: &mut Chunk, mut most: usize) {
        let (entry, start) = (&self.entries[chunk.entry], chunk.tokens.start);
        let goal = entry.goal(model, chunk.want);
        let width = model.description.embedder.decoder().width;
        let longest = (FIRST_CHUNK * FIRST_CHUNK / width).clamp(CHUNK, FIRST_CHUNK);
        let first_chunk = chunk.tokens.len().min(longest.saturating_sub(start));
        // A step that others are part of cannot be cancelled.
        let is_alone = self.running == 1 && rows.count() == 1;
        if is_alone && rows.traits().starts_afresh(start, first_chunk) {
            most = first_chunk;
        } else if !rows.traits().is_interruptible {
            // A token costs more the more there are before it, and a cancel must not wait long.
            most = most.min((CHUNK * CHUNK / (CHUNK + 2 * start)).max(SMALLEST_CHUNK));
        }
        let mut end = self.stops(entry).filter(|&at| at > start).fold(start + most, usize::min);
        if goal.is_long && model.guesses_length() {
            end = end.max(model.decoder().rotary().long_after.map_or(0, |short| short + 1));
        }
        end = goal.plan.boundary_after(end);
        if end <= goal.first_wanted() {
            (chunk.tokens.end, chunk.logits) = (end, 0);
        }
    }

    fn work_on_view(&mut self, model: &LoadedModel, chunk: &Chunk) {
        let (entry, started) = (&mut self.entries[chunk.entry], Instant::now());
        let (plan, cancel) = (&entry.request.plan, entry.request.cancel());
        let span = entry.views.missing(plan, &chunk.tokens).expect("the chunk is not ready");
        let (reporter, start) = (&entry.request.reporter, chunk.tokens.start);
        reporter.tell(Task::Encode, || entry.views.progress(plan, start));
        let outcome = entry.views.advance(model.embedding(), plan, span, &cancel);
        reporter.tell(Task::Encode, || entry.views.progress(plan, start));
        entry.request.writer.answer.timings.vision_ms += milliseconds(started.elapsed());
        entry.request.charge(started.elapsed());
        entry.settle(outcome);
        (self.is_after_view, self.is_view_due) = (true, false);
    }

    /// `chunks` are in the order of their rows.
    fn step(&mut self, model: &LoadedModel, rows: &mut KvRows, mut chunks: Vec<Chunk>) {
        let (mut feeds, started) = (vec![Default::default(); rows.count()], Instant::now());
        chunks.retain(|chunk| {
            let entry = &mut self.entries[chunk.entry];
            let sequence = (&entry.request.plan, &entry.wants[chunk.want].after_prompt[..]);
            let (tokens, cancel) = (chunk.tokens.clone(), entry.request.cancel());
            entry.report_prefill(tokens.start);
            let inputs = entry.views.embed(model.embedding(), sequence, tokens, &cancel);
            entry.settle(inputs).map(|inputs| feeds[chunk.row] = (inputs, chunk.logits)).is_some()
        });
        let by_entry = || chunks.chunk_by(|one, next| one.entry == next.entry);
        // One request's cancel must not stop a step that others are part of.
        let cancel = match by_entry().count() {
            0 => return,
            1 => self.entries[chunks[0].entry].request.cancel(),
            _ => Cancel::new(),
        };
        let (outcome, time) = (rows.step(feeds, &cancel), started.elapsed());
        for Chunk { entry, row, tokens, .. } in chunks.iter().filter(|_| outcome.is_ok()) {
            if self.stops(&self.entries[*entry]).any(|at| at == tokens.end) {
                rows.take_snapshot(*row);
            }
        }

        let tokens = |chunks: &[Chunk]| chunks.iter().map(|c| c.tokens.len()).sum::<usize>() as f64;
        let (may_guess, mut next) = (rows.traits().takes_guesses && self.running == 1, 0);
        let all_tokens = tokens(&chunks);
        for own in by_entry() {
            let entry = &mut self.entries[own[0].entry];
            entry.request.charge(time.mul_f64(tokens(own) / all_tokens));
            if entry.first_token.is_none() {
                entry.request.writer.answer.timings.prefill_ms += milliseconds(time);
            }
            let Some(all) = entry.settle(outcome.as_ref().map_err(Clone::clone)) else { continue };
            for chunk in own.iter().filter(|chunk| chunk.logits > 0) {
                entry.logits[chunk.want] = all.slice(s![next..next + chunk.logits, ..]).to_owned();
                next += chunk.logits;
            }
            let shortest = entry.rows.clone().map(|row| rows.len(row)).min();
            entry.report_prefill(shortest.unwrap_or(0));
            entry.views.forget_before(&entry.request.plan, shortest.unwrap_or(0));
            if entry.outcome.is_none() && entry.logits.iter().all(|logits| logits.nrows() > 0) {
                entry.advance(model, may_guess);
            }
        }
    }
}
