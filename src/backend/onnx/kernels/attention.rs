//! Attention in 16-bit integers, a span of keys at a time.
//!
//! Spans start at fixed slots, so a token's result does not depend on which others run with it.

use std::f32::consts::LOG2_E;
use std::ops::Range;
use std::sync::Arc;

use ndarray::Axis;

use super::allocate::zeroed;
use super::pages::{Head, PAGE, Page, Pairs, Storing, Unrotated, WIDEST_HEAD, row};
use super::pool::Pool;
use super::simd::{
    HALF_PANEL, MOST_ROWS, PANEL, Simd, Work, each_row, prefetch_all, stream, with_rows,
};
use super::{Rows, RowsMut};

/// Keys whose weights share a scale. Their scores stay in the first-level cache.
const SPAN: usize = 512;
/// The base-2 logarithm of a span's highest weight, which must fit 16 bits.
const TOP_POWER: f32 = 14.99;
/// Queries of one share, counting each head's.
const SHARE_QUERIES: usize = 48;

/// A query, or its weights over a span. The spare line keeps rows out of each other's cache sets.
type Levels = [i32; SPAN / 2 + 16];
const _: () = assert!(WIDEST_HEAD <= SPAN);

/// One row of a step. Its tokens follow those of the rows before it.
pub(super) struct RowKeys<'a> {
    pub(super) heads: &'a mut [Head],
    /// Tokens that the heads hold already.
    pub(super) past: usize,
    pub(super) new_keys: usize,
    /// For each query, the slots that it sees.
    pub(super) visible: Vec<Range<usize>>,
}

pub(super) struct Attention<'a> {
    pub(super) queries: Unrotated<'a>,
    pub(super) keys: Unrotated<'a>,
    pub(super) values: Rows<'a>,
    pub(super) head_width: usize,
}

impl Attention<'_> {
    pub(super) fn run(
        &self,
        pool: Pool<'_>,
        sequences: &mut [RowKeys<'_>],
        mut output: RowsMut<'_>,
    ) {
        let (width, mut first, mut stores) = (self.head_width, 0, Vec::new());
        for RowKeys { heads, past, new_keys, .. } in &mut *sequences {
            stores.extend(heads.iter_mut().enumerate().map(|(index, head)| Storing {
                head,
                first_slot: *past,
                tokens: first..first + *new_keys,
                channels: index * width..(index + 1) * width,
                keys: &self.keys,
                values: self.values,
            }));
            first += *new_keys;
        }
        // Waking the other threads takes longer than a few tokens do.
        let is_decoding = first < PAGE / 4;
        match is_decoding {
            true => stores.into_iter().for_each(|store| pool.instructions.run(store)),
            false => pool.run(stores),
        }

        let group = output.ncols() / self.values.ncols();
        let tokens_per_share = SHARE_QUERIES.div_ceil(group);
        let (mut first_token, mut bands) = (0, Vec::new());
        for RowKeys { heads, visible, .. } in &*sequences {
            for visible in visible.chunks(tokens_per_share) {
                let (mut all_heads, later) = output.split_at(Axis(0), visible.len());
                output = later;
                for (index, Head(pages)) in heads.iter().enumerate() {
                    let (output, rest) = all_heads.split_at(Axis(1), group * width);
                    all_heads = rest;
                    let heads = index * group..(index + 1) * group;
                    bands.push((Band { of: self, pages, heads, first_token, visible }, output));
                }
                first_token += visible.len();
            }
        }
        if is_decoding && bands.len() < 4 * pool.threads {
            return by_span(pool, bands);
        }
        // A thread takes neighbouring shares, so it then stays with one head's keys.
        bands.sort_by_key(|(band, _)| band.heads.start);
        pool.run(bands.into_iter().map(|(band, output)| Whole(band, output)));
    }
}

/// Some tokens, and the query heads that read one key head.
struct Band<'a> {
    of: &'a Attention<'a>,
    pages: &'a [Arc<Page>],
    heads: Range<usize>,
    first_token: usize,
    visible: &'a [Range<usize>],
}

/// A band over all its spans.
struct Whole<'a>(Band<'a>, RowsMut<'a>);

impl Work for Whole<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(band, output) = self;
        output.outer_iter().for_each(|row| prefetch_all(row.to_slice().expect("it is row-major")));
        let queries = band.attend(simd, band.spans());
        Finish { spans: &mut [queries], output }.run(simd);
    }
}

/// With too few bands to go round, the threads share each band's spans.
fn by_span(pool: Pool<'_>, bands: Vec<(Band<'_>, RowsMut<'_>)>) {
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

/// A query, and its softmax over the spans so far.
struct Query {
    scale: f32,
    visible: Range<usize>,
    highest: f32,
    total: f32,
    mixed: Vec<f32>,
}

impl Query {
    /// Counts one more span. Returns the factors for what is mixed so far, and for that span's.
    #[inline(always)]
    fn take_in(&mut self, highest: f32, total: f32) -> [f32; 2] {
        let lower = (-(highest - self.highest).abs()).max(-100.0).exp2();
        let [old, new] = if highest > self.highest { [lower, 1.0] } else { [1.0, lower] };
        (self.highest, self.total) = (self.highest.max(highest), self.total * old + total * new);
        [old, new]
    }
}

#[inline(always)]
fn mix<S: Simd>(simd: S, mixed: &mut [f32], more: S::Floats, [old, new]: [f32; 2]) {
    let more = simd.mul(more, simd.splat(new));
    simd.store(simd.mul_add(simd.load(mixed), simd.splat(old), more), mixed);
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
            prefetch_all(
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
            scores: [[0.0; SPAN + 16]; MOST_ROWS],
            weights: [[0; SPAN / 2 + 16]; MOST_ROWS],
        };
        for span in spans {
            // A band that is not full is most likely the first to read its pages in this step.
            let mut is_cold = queries.len() < SHARE_QUERIES;
            for (queries, levels) in queries.chunks_mut(S::ROWS).zip(levels.chunks(S::ROWS)) {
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

#[repr(align(64))]
struct Buffers {
    scores: [[f32; SPAN + 16]; MOST_ROWS],
    weights: [Levels; MOST_ROWS],
}

/// A few queries, and the pages of one span that any of them sees.
#[derive(Clone, Copy)]
struct Tile<'a> {
    pages: &'a [Arc<Page>],
    first_slot: usize,
    levels: &'a [Levels],
    /// Its pages are most likely not in any cache.
    is_cold: bool,
}

impl Tile<'_> {
    #[inline(always)]
    fn attend<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        queries: &mut [Query],
        Buffers { scores, weights }: &mut Buffers,
    ) {
        let queries = &mut queries[..ROWS];
        self.score::<S, ROWS>(simd, queries, scores);
        let mut factors = [[0.0; 2]; MOST_ROWS];
        for (row, query) in queries.iter_mut().enumerate() {
            factors[row] = self.weigh(simd, query, &mut scores[row], &mut weights[row]);
        }

        for panel in 0..queries[0].mixed.len() / PANEL {
            for lane in (0..HALF_PANEL).step_by(S::LANES) {
                let mut totals = [[simd.splat(0.0); 2]; MOST_ROWS];
                for (index, page) in self.pages.iter().enumerate() {
                    let values = &page.values[panel * PAGE / 2..][..PAGE / 2];
                    let sums =
                        dot::<S, ROWS>(simd, values, lane, weights, index * PAGE / 2, self.is_cold);
                    each_row!(row < ROWS, {
                        totals[row][0] = simd.add(totals[row][0], simd.to_floats(sums[row][0]));
                        totals[row][1] = simd.add(totals[row][1], simd.to_floats(sums[row][1]));
                    });
                }
                each_row!(row < ROWS, {
                    let mixed = &mut queries[row].mixed[panel * PANEL + lane..];
                    mix(simd, mixed, totals[row][0], factors[row]);
                    mix(simd, &mut mixed[HALF_PANEL..], totals[row][1], factors[row]);
                });
            }
        }
    }

    #[inline(always)]
    fn score<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        queries: &[Query],
        scores: &mut [[f32; SPAN + 16]; MOST_ROWS],
    ) {
        for (index, page) in self.pages.iter().enumerate() {
            let steps = page.keys.len() / (PAGE / PANEL);
            let panels: [_; PAGE / PANEL] =
                [0, 1].map(|panel| &page.keys[panel * steps..][..steps]);
            for (panel, keys) in panels.into_iter().enumerate() {
                for lane in (0..HALF_PANEL).step_by(S::LANES) {
                    let sums = dot::<S, ROWS>(simd, keys, lane, self.levels, 0, self.is_cold);
                    macro_rules! finish {
                        ($half:literal) => {
                            let slot = panel * PANEL + $half * HALF_PANEL + lane;
                            let scales = simd.load(&page.key_scales[slot..]);
                            let powers = simd.load(&page.value_powers[slot..]);
                            each_row!(row < ROWS, {
                                let scaled = simd.mul(simd.to_floats(sums[row][$half]), scales);
                                let own = simd.splat(queries[row].scale);
                                let score = simd.mul_add(scaled, own, powers);
                                simd.store(score, &mut scores[row][index * PAGE + slot..]);
                            });
                        };
                    }
                    finish!(0);
                    finish!(1);
                }
            }
        }
    }

    /// Turns scores into weights. Returns the factors for what the query has mixed so far, and for
    /// what these weights will mix.
    #[inline(always)]
    fn weigh<S: Simd>(
        self,
        simd: S,
        query: &mut Query,
        scores: &mut [f32],
        weights: &mut Levels,
    ) -> [f32; 2] {
        let scores = &mut scores[..self.pages.len() * PAGE];
        let [start, end] = [query.visible.start, query.visible.end]
            .map(|slot| slot.saturating_sub(self.first_slot).min(scores.len()));
        scores[..start].fill(f32::NEG_INFINITY);
        scores[end..].fill(f32::NEG_INFINITY);

        let mut highest = simd.splat(f32::MIN);
        for panel in scores.as_chunks::<PANEL>().0 {
            for lane in (0..HALF_PANEL).step_by(S::LANES) {
                let (low, high) = (&panel[lane..], &panel[HALF_PANEL + lane..]);
                highest = simd.max(highest, simd.max(simd.load(low), simd.load(high)));
            }
        }
        let highest = simd.highest(highest);

        let (shift, mut total) = (simd.splat(highest - TOP_POWER), simd.splat(0.0));
        let weights = bytemuck::must_cast_slice_mut::<_, i16>(weights).as_chunks_mut::<PAGE>().0;
        for ((scores, weights), page) in
            scores.as_chunks::<PAGE>().0.iter().zip(weights).zip(self.pages)
        {
            for vector in 0..PAGE / S::LANES {
                let at = vector * S::LANES;
                let weight = simd.exp2(simd.sub(simd.load(&scores[at..]), shift));
                simd.store_shorts(simd.round(weight), &mut weights[at..]);
                total = simd.mul_add(weight, simd.load(&page.value_inverses[at..]), total);
            }
        }

        query.take_in(highest, simd.sum(total))
    }
}

/// Each row's levels from `first` on, against the outputs of a panel that start at `lane` and half
/// a panel after it.
#[inline(always)]
fn dot<S: Simd, const ROWS: usize>(
    simd: S,
    panel: &[Pairs],
    lane: usize,
    rows: &[Levels],
    first: usize,
    is_cold: bool,
) -> [[S::Ints; 2]; MOST_ROWS] {
    let rows = &rows[..ROWS];
    let mut sums = [[simd.splat_int(0); 2]; MOST_ROWS];
    for (step, Pairs(pairs)) in (first..rows[0].len()).zip(panel) {
        if is_cold {
            stream(pairs);
        }
        let low = simd.load_ints(&pairs[lane..]);
        let high = simd.load_ints(&pairs[HALF_PANEL + lane..]);
        each_row!(row < ROWS, {
            let pair = simd.splat_int(rows[row][step]);
            sums[row][0] = simd.dot_shorts(sums[row][0], low, pair);
            sums[row][1] = simd.dot_shorts(sums[row][1], high, pair);
        });
    }
    sums
}
