//! A row's KV cache and recurrent states, and what a step's tokens see of them.

use std::ops::Range;
use std::sync::Arc;

use super::RowKeys;
use super::pages::Head;
use crate::backend::{Recurrence, kept_by_window};
use crate::kernels::allocate::zeroed;

/// A clone shares its pages, so forking a row copies next to nothing.
#[derive(Clone, Default)]
pub(crate) struct CachedRow {
    pub(crate) len: usize,
    layers: Vec<Vec<Head>>,
    /// Cut to fewer tokens than this, it would need keys that a sliding layer has freed.
    shortest: usize,
    pub(crate) recurrence: Recurrence,
    /// What a step writes, so that one which fails changes nothing.
    next: Recurrence,
}

/// A row's part in a step.
pub(crate) struct NewTokens {
    pub(crate) tokens: usize,
    /// Runs of these tokens that attend to each other in both directions.
    pub(crate) two_way: Vec<Range<usize>>,
}

impl CachedRow {
    /// Takes in a step that has succeeded.
    pub(crate) fn advance(&mut self, tokens: usize) {
        if tokens > 0 {
            self.len += tokens;
            std::mem::swap(&mut self.recurrence, &mut self.next);
        }
    }

    /// A recurrent state before the step, unless that is the first, and room for it afterwards.
    pub(in crate::kernels) fn state(
        &mut self,
        number: usize,
        len: usize,
    ) -> (Option<&[f32]>, &mut [f32]) {
        let states = &mut self.next.0;
        states.resize_with(states.len().max(number + 1), Arc::default);
        let next = &mut states[number];
        if Arc::get_mut(next).is_none_or(|own| own.len() != len) {
            *next = Arc::new(zeroed(len).into_vec());
        }
        (self.recurrence.get(number), Arc::get_mut(next).expect("nothing shares it"))
    }

    pub(crate) fn kept_by_cut(&self, len: usize) -> usize {
        if len < self.shortest { 0 } else { len }
    }

    /// Returns how many tokens it keeps.
    pub(crate) fn truncate(&mut self, len: usize) -> usize {
        if self.kept_by_cut(len) == 0 {
            *self = Self::default();
        }
        self.len = self.len.min(len);
        self.layers.iter_mut().flatten().for_each(|head| head.truncate(self.len));
        self.len
    }

    /// A token sees itself, the `window - 1` before it, and all of its own two-way run.
    pub(super) fn sequence(
        &mut self,
        layer: usize,
        heads: usize,
        window: Option<usize>,
        feed: &NewTokens,
    ) -> RowKeys<'_> {
        let past = self.len;
        let visible = |token: usize| {
            let run = feed.two_way.iter().find(|run| run.contains(&token));
            let run = run.cloned().unwrap_or(token..token + 1);
            let start = window.map_or(0, |window| (past + token + 1).saturating_sub(window));
            start.min(past + run.start)..past + run.end
        };
        self.layers.resize(self.layers.len().max(layer + 1), Vec::new());
        self.layers[layer].resize(heads, Head::default());
        if let Some(window) = window {
            let unseen = past.saturating_sub(kept_by_window(window));
            let freed = self.layers[layer].iter_mut().map(|head| head.free_before(unseen)).max();
            if let Some(freed @ 1..) = freed {
                self.shortest = self.shortest.max(freed + window - 1);
            }
        }
        RowKeys {
            heads: &mut self.layers[layer],
            past,
            new_keys: feed.tokens,
            visible: (0..feed.tokens).map(visible).collect(),
        }
    }
}

#[cfg(test)]
#[test]
fn a_sliding_layer_frees_what_it_no_longer_sees_and_a_cut_says_what_is_left() {
    use super::pages::{PAGE, Page};
    let (mut row, window) = (CachedRow::default(), 100);
    for _ in 0..50 {
        for (layer, window) in [None, Some(window)].into_iter().enumerate() {
            let keys = row.sequence(layer, 1, window, &NewTokens { tokens: PAGE, two_way: vec![] });
            keys.heads[0].0.push(Page::new(8).into());
        }
        row.len += PAGE;
    }
    let held = |layer: &Vec<Head>| layer[0].0.iter().filter(|page| !page.keys.is_empty()).count();
    // Before the last step it had 3,136 tokens, and the last 200 of them start in page 45.
    assert_eq!(Vec::from_iter(row.layers.iter().map(held)), [50, 5]);
    let shortest = 45 * PAGE + window - 1;
    assert_eq!([shortest, shortest - 1].map(|len| row.clone().truncate(len)), [shortest, 0]);
}
