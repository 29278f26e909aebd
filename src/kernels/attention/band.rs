//! One thread's part of attention: some queries of one key head, over one span or all of them.

use std::f32::consts::LOG2_E;
use std::ops::Range;
use std::sync::Arc;

use super::pages::{PAGE, Page, WIDEST_HEAD};
use super::tile::{Buffers, Levels, Query, SPAN, Tile, mix};
use super::{Attention, SHARE_QUERIES};
use crate::kernels::allocate::zeroed;
use crate::kernels::pool::Pool;
use crate::kernels::simd::{PANEL, Simd, TILE_ROWS, Work, prefetch, with_rows};
use crate::kernels::{RowsMut, row};

/// Some tokens, and the query heads that read one key head.
pub(super) struct Band<'a> {
    pub(super) of: &'a Attention<'a>,
    pub(super) pages: &'a [Arc<Page>],
    pub(super) heads: Range<usize>,
    pub(super) first_token: usize,
    pub(super) visible: &'a [Range<usize>],
}

/// A band over all its spans.
pub(super) struct Whole<'a>(pub(super) Band<'a>, pub(super) RowsMut<'a>);

impl Work for Whole<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(band, output) = self;
        output.outer_iter().for_each(|row| prefetch(row.to_slice().expect("it is row-major")));
        let queries = band.attend(simd, band.spans());
        Finish { spans: &mut [queries], output }.run(simd);
    }
}

/// With too few bands to go round, the threads share each band's spans.
pub(super) fn by_span(pool: Pool<'_>, bands: Vec<(Band<'_>, RowsMut<'_>)>) {
    let (bands, outputs): (Vec<_>, Vec<_>) = bands.into_iter().unzip();
    let room = |band: &Band<'_>| Vec::from_iter(band.spans().map(|_| Vec::new()));
    let mut results = Vec::from_iter(bands.iter().map(room));
    pool.run(bands.iter().zip(&mut results).flat_map(|(band, results)| {
        band.spans().zip(results).map(move |(span, result)| OneSpan { band, span, result })
    }));
    for (spans, output) in results.iter_mut().zip(outputs) {
        pool.instructions.run(Finish { spans, output });
    }
}

struct OneSpan<'a> {
    band: &'a Band<'a>,
    span: usize,
    result: &'a mut Vec<Query>,
}

impl Work for OneSpan<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        *self.result = self.band.attend(simd, self.span..self.span + 1);
    }
}

/// Joins a band's queries from one span or several, and writes them out.
struct Finish<'a> {
    spans: &'a mut [Vec<Query>],
    output: RowsMut<'a>,
}

impl Work for Finish<'_> {
    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let (queries, later) = self.spans.split_first_mut().expect("a query sees a key");
        for (query, later) in later.iter().flat_map(|span| span.iter().enumerate()) {
            let query = &mut queries[query];
            let factors = query.take_in(later.highest, later.total);
            for (mixed, later) in query.mixed.chunks_mut(S::LANES).zip(later.mixed.chunks(S::LANES))
            {
                mix(simd, mixed, simd.load(later), factors);
            }
        }
        let group = queries.len() / self.output.nrows();
        let width = self.output.ncols() / group;
        for (mut row, queries) in self.output.outer_iter_mut().zip(queries.chunks(group)) {
            let heads = row.as_slice_mut().expect("it is row-major").chunks_mut(width);
            for (head, query) in heads.zip(queries) {
                let inverse = simd.splat(query.total.recip());
                for (output, mixed) in head.chunks_mut(S::LANES).zip(query.mixed.chunks(S::LANES)) {
                    simd.store_part(simd.mul(simd.load(mixed), inverse), output);
                }
            }
        }
    }
}

/// From the first slot that any of them sees to the last.
fn seen_by_any<'a>(visible: impl Iterator<Item = &'a Range<usize>> + Clone) -> Range<usize> {
    let start = visible.clone().map(|range| range.start).min().unwrap_or(0);
    start..visible.map(|range| range.end).max().unwrap_or(0)
}

impl Band<'_> {
    fn spans(&self) -> Range<usize> {
        let slots = seen_by_any(self.visible.iter());
        slots.start / SPAN..slots.end.div_ceil(SPAN)
    }

    /// Each token's heads in turn.
    #[inline(always)]
    fn attend<S: Simd>(&self, simd: S, spans: Range<usize>) -> Vec<Query> {
        let (width, group) = (self.of.head_width, self.heads.len());
        for token in (self.first_token..).take(self.visible.len()) {
            prefetch(
                &row(&self.of.queries.values, token)[self.heads.start * width..][..group * width],
            );
        }
        let (mut scratch, mut queries) = ([0.0; WIDEST_HEAD], Vec::new());
        let mut levels: Box<[Levels]> = zeroed(self.visible.len() * group);
        for (index, levels) in levels.iter_mut().enumerate() {
            let (token, head) =
                (self.first_token + index / group, self.heads.start + index % group);
            let (channels, levels) =
                (head * width..(head + 1) * width, bytemuck::must_cast_slice_mut(levels));
            let scale = self.of.queries.round(simd, token, channels, &mut scratch, levels);
            queries.push(Query {
                scale: scale * LOG2_E / (width as f32).sqrt(),
                visible: self.visible[index / group].clone(),
                highest: f32::MIN,
                total: 0.0,
                mixed: vec![0.0; width.next_multiple_of(PANEL)],
            });
        }

        let mut buffers = Buffers {
            scores: [[0.0; SPAN + 16]; TILE_ROWS],
            weights: [[0; SPAN / 2 + 16]; TILE_ROWS],
        };
        for span in spans {
            // A band that is not full is most likely the first to read its pages in this step.
            let mut is_cold = queries.len() < SHARE_QUERIES;
            let mut first = 0;
            while first < queries.len() {
                let count =
                    [TILE_ROWS, 3, 1].into_iter().find(|count| first + count <= queries.len());
                let own = first..first + count.expect("one is left");
                first = own.end;
                let (queries, levels) = (&mut queries[own.clone()], &levels[own]);
                let seen = seen_by_any(queries.iter().map(|query| &query.visible));
                let (start, end) = (seen.start.max(span * SPAN), seen.end.min((span + 1) * SPAN));
                if start < end {
                    let pages = &self.pages[start / PAGE..end.div_ceil(PAGE)];
                    let tile = Tile { pages, first_slot: start / PAGE * PAGE, levels, is_cold };
                    is_cold = false;
                    with_rows!(queries.len(), tile.attend::<S>(simd, queries, &mut buffers));
                }
            }
        }
        queries
    }
}
