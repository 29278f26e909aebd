//! How a picture is cut into views, and in what order their features enter the prompt.

use std::ops::Range;

#[derive(Clone, Debug)]
pub(crate) struct ImageLayout {
    pub(crate) views: Vec<View>,
    /// Columns and rows of tiles.
    pub(crate) grid: (u32, u32),
    /// The size that the picture is first scaled to.
    pub(crate) scaled: (u32, u32),
    /// In the order of the prompt.
    pub(crate) runs: Vec<Run>,
}

/// A part of a picture that the tower encodes on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub(crate) struct View {
    pub(crate) width: u32,
    pub(crate) height: u32,
    /// The rows of its features.
    pub(crate) tokens: usize,
}

/// Some rows of one view's features, which become neighbouring tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) view: usize,
    pub(crate) rows: Range<usize>,
}

impl ImageLayout {
    /// Each view is taken whole, one after another.
    pub(super) fn new(views: Vec<View>, grid: (u32, u32), scaled: (u32, u32)) -> Self {
        let runs = views.iter().enumerate().map(|(view, size)| Run { view, rows: 0..size.tokens });
        Self { runs: runs.collect(), views, grid, scaled }
    }

    pub(super) fn single(view: View) -> Self {
        Self::new(vec![view], (1, 1), (view.width, view.height))
    }

    pub(crate) fn tokens(&self) -> usize {
        self.runs.iter().map(|run| run.rows.len()).fold(0, usize::saturating_add)
    }

    /// The views, each with the tokens that it costs in the prompt.
    pub(crate) fn costs(&self) -> Vec<View> {
        let mut views = Vec::from_iter(self.views.iter().map(|view| View { tokens: 0, ..*view }));
        self.runs.iter().for_each(|run| views[run.view].tokens += run.rows.len());
        views
    }
}
