//! The one driver of the decoder.
//!
//! There is no prefill phase and no decoding phase. Each row keeps the longest prefix that it can
//! use, and catches up with the tokens that its job wants.

mod entry;
mod placing;
mod rows;
mod snapshots;
mod step;

use std::collections::VecDeque;
use std::time::Duration;

pub(crate) use entry::Entry;
pub(crate) use rows::KvRows;
#[cfg(test)]
pub(crate) use step::CHUNK;

use super::model::LoadedModel;
use super::request::Request;
use crate::concurrency::Cancel;
use crate::error::Error;
use crate::request::Delta;

/// What a caller waits for, beside a request's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    End,
    Text,
    Delta,
    /// One piece of work, whatever comes of it.
    Tick,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    added: usize,
    /// In the order in which they were added. The first `running` run, and the others wait for room.
    entries: VecDeque<Entry>,
    running: usize,
    ended: VecDeque<Entry>,
    /// A row of the request that ended last.
    last_row: usize,
    /// Rows of requests that have ended, newest first, for later ones that begin as they do.
    kept_rows: VecDeque<usize>,
    pub(super) most_kept_rows: usize,
    /// The last tick worked on a picture.
    is_after_view: bool,
    /// Prompts have had a step since the last view.
    is_view_due: bool,
}

impl Scheduler {
    /// Returns the request's index.
    pub(crate) fn add(&mut self, request: Request) -> usize {
        self.entries.push_back(Entry::new(self.added, request));
        self.added += 1;
        self.added - 1
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Entry> {
        self.ended.iter().chain(&self.entries)
    }

    /// That of the oldest request that has not ended.
    pub(super) fn first_cancel(&self) -> Option<Cancel> {
        self.entries.front().map(|entry| entry.request.cancel())
    }

    /// Whether a request has ended, or has gained what the caller waits for.
    pub(crate) fn has_news(&self, until: Until) -> bool {
        !self.ended.is_empty() || self.entries.range(..self.running).any(|it| it.has_news(until))
    }

    pub(super) fn take_piece(&mut self) -> Option<(usize, String)> {
        let mut all = self.ended.iter_mut().chain(self.entries.range_mut(..self.running));
        all.find(|entry| entry.has_news(Until::Text)).map(|entry| (entry.index, entry.take_piece()))
    }

    /// What each request has gained that has something to show, or has ended.
    pub(super) fn take_deltas(&mut self) -> Vec<(usize, Delta)> {
        let running = self.entries.range_mut(..self.running).filter(|it| it.has_news(Until::Delta));
        let all = self.ended.iter_mut().chain(running).map(|it| (it.index, it.take_delta()));
        all.filter(|(_, delta)| !delta.is_empty()).collect()
    }

    pub(crate) fn take_ended(&mut self) -> Option<Entry> {
        self.ended.pop_front()
    }

    /// Counts a wait for the model towards every deadline.
    pub(super) fn charge_all(&mut self, time: Duration) {
        self.entries.iter_mut().for_each(|entry| entry.request.charge(time));
    }

    pub(super) fn end_first(&mut self, error: Error) {
        self.entries[0].settle::<()>(Err(error));
        self.retire();
    }

    pub(super) fn fail_running(&mut self, error: &Error) {
        for entry in self.entries.range_mut(..self.running) {
            entry.settle::<()>(Err(error.clone()));
        }
    }

    /// Works on one view of a picture, or runs one step. It needs the large stack.
    pub(crate) fn tick(&mut self, model: &LoadedModel, rows: &mut KvRows) {
        for entry in &mut self.entries {
            entry.settle(entry.request.cancel().check());
        }
        if !self.retire() {
            self.admit(model, rows);
            if let Err(error) = self.place(model, rows).map(|()| self.work(model, rows)) {
                self.fail_running(&error);
            }
            self.retire();
        }
        // One row stays, for the next request that begins as it does. A failure only keeps more.
        if self.entries.is_empty() {
            let (last, mut kept) = (std::mem::take(&mut self.last_row), Vec::new());
            self.keep_rows(model, rows, &mut kept);
            if kept.is_empty() {
                kept.push(last.min(rows.count() - 1));
            }
            drop(rows.select(&kept));
        }
    }

    /// Returns whether any request has ended. Its rows stay until the next are placed.
    fn retire(&mut self) -> bool {
        let (before, mut at) = (self.ended.len(), 0);
        while let Some(entry) = self.entries.get(at) {
            if entry.outcome.is_none() {
                at += 1;
                continue;
            }
            if !entry.rows.is_empty() {
                self.last_row = entry.rows.start;
                self.kept_rows.push_front(entry.rows.start);
            }
            self.running -= usize::from(at < self.running);
            self.ended.extend(self.entries.remove(at));
        }
        self.ended.len() > before
    }
}
