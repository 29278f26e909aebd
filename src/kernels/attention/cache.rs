//! A row's KV cache, and what a step's tokens see of it.

use std::ops::Range;

use super::RowKeys;
use super::pages::Head;
use crate::backend::kept_by_window;

/// A clone shares its pages, so forking a row copies next to nothing.
#[derive(Clone, Default)]
pub(crate) struct CachedRow {
    pub(crate) len: usize,
    layers: Vec<Vec<Head>>,
    /// Cut to fewer tokens than this, it would need keys that a sliding layer has freed.
    shortest: usize,
}

/// A row's part in a step.
pub(crate) struct NewTokens {
    pub(crate) tokens: usize,
    /// Runs of these tokens that attend to each other in both directions.
    pub(crate) two_way: Vec<Range<usize>>,
}

impl CachedRow {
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
