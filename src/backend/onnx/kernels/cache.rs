//! A row's KV cache, and what a step's tokens see of it.

use std::ops::Range;

use super::attention::RowKeys;
use super::pages::Head;

/// A clone shares its pages, so forking a row copies next to nothing.
#[derive(Clone, Default)]
pub(crate) struct CachedRow {
    pub(crate) len: usize,
    layers: Vec<Vec<Head>>,
}

/// A row's part in a step.
pub(crate) struct NewTokens {
    pub(crate) tokens: usize,
    /// Runs of these tokens that attend to each other in both directions.
    pub(crate) two_way: Vec<Range<usize>>,
}

impl CachedRow {
    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        self.layers.iter_mut().flatten().for_each(|head| head.truncate(self.len));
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
        RowKeys {
            heads: &mut self.layers[layer],
            past,
            new_keys: feed.tokens,
            visible: (0..feed.tokens).map(visible).collect(),
        }
    }
}
