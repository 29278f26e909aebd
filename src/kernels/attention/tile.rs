//! A few queries against one span of keys: attention's inner loops.

use std::ops::Range;
use std::sync::Arc;

use super::pages::{PAGE, Page, Pairs, STEPS_AT_ONCE, WIDEST_HEAD};
use crate::kernels::simd::{HALF_PANEL, PANEL, Simd, Sums, TILE_ROWS, each_row, stream, unrolled};

/// Keys whose weights share a scale. Their scores stay in the first-level cache.
pub(super) const SPAN: usize = 512;
/// The base-2 logarithm of a span's highest weight, which must fit 16 bits.
const TOP_POWER: f32 = 14.99;

/// A query, or its weights over a span. The spare line keeps rows out of each other's cache sets.
pub(super) type Levels = [i32; SPAN / 2 + 16];
const _: () = assert!(WIDEST_HEAD <= SPAN);

/// A query, and its softmax over the spans so far.
pub(super) struct Query {
    pub(super) scale: f32,
    pub(super) visible: Range<usize>,
    pub(super) highest: f32,
    pub(super) total: f32,
    pub(super) mixed: Vec<f32>,
}

impl Query {
    /// Counts one more span. Returns the factors for what is mixed so far, and for that span's.
    #[inline(always)]
    pub(super) fn take_in(&mut self, highest: f32, total: f32) -> [f32; 2] {
        let lower = (-(highest - self.highest).abs()).max(-100.0).exp2();
        let [old, new] = if highest > self.highest { [lower, 1.0] } else { [1.0, lower] };
        (self.highest, self.total) = (self.highest.max(highest), self.total * old + total * new);
        [old, new]
    }
}

#[inline(always)]
pub(super) fn mix<S: Simd>(simd: S, mixed: &mut [f32], more: S::Floats, [old, new]: [f32; 2]) {
    let more = simd.mul(more, simd.splat(new));
    simd.store(simd.mul_add(simd.load(mixed), simd.splat(old), more), mixed);
}

#[repr(align(64))]
pub(super) struct Buffers {
    pub(super) scores: [[f32; SPAN + 16]; TILE_ROWS],
    pub(super) weights: [Levels; TILE_ROWS],
}

/// A few queries, and the pages of one span that any of them sees.
#[derive(Clone, Copy)]
pub(super) struct Tile<'a> {
    pub(super) pages: &'a [Arc<Page>],
    pub(super) first_slot: usize,
    pub(super) levels: &'a [Levels],
    /// Its pages are most likely not in any cache.
    pub(super) is_cold: bool,
}

impl Tile<'_> {
    #[inline(always)]
    pub(super) fn attend<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        queries: &mut [Query],
        Buffers { scores, weights }: &mut Buffers,
    ) {
        let queries = &mut queries[..ROWS];
        self.score::<S, ROWS>(simd, queries, scores);
        let mut factors = [[0.0; 2]; TILE_ROWS];
        for (row, query) in queries.iter_mut().enumerate() {
            factors[row] = self.weigh(simd, query, &mut scores[row], &mut weights[row]);
        }

        for panel in 0..queries[0].mixed.len() / PANEL {
            for vector in 0..HALF_PANEL / S::LANES {
                let (lane, is_cold) = (vector * S::LANES, self.is_cold && vector == 0);
                let mut totals = [[simd.splat(0.0); 2]; TILE_ROWS];
                for (index, page) in self.pages.iter().enumerate() {
                    let values = &page.values[panel * PAGE / 2..][..PAGE / 2];
                    let sums =
                        dot::<S, ROWS>(simd, values, lane, weights, index * PAGE / 2, is_cold);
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
        scores: &mut [[f32; SPAN + 16]; TILE_ROWS],
    ) {
        for (index, page) in self.pages.iter().enumerate() {
            let steps = page.keys.len() / (PAGE / PANEL);
            for panel in 0..PAGE / PANEL {
                let keys = &page.keys[panel * steps..][..steps];
                for vector in 0..HALF_PANEL / S::LANES {
                    let (lane, is_cold) = (vector * S::LANES, self.is_cold && vector == 0);
                    let sums = dot::<S, ROWS>(simd, keys, lane, self.levels, 0, is_cold);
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
            for vector in 0..HALF_PANEL / S::LANES {
                let lane = vector * S::LANES;
                let (low, high) = (&panel[lane..], &panel[HALF_PANEL + lane..]);
                highest = simd.max(highest, simd.max(simd.load(low), simd.load(high)));
            }
        }
        let highest = simd.highest(highest);

        let (shift, mut total) = (simd.splat(highest - TOP_POWER), simd.splat(0.0));
        let weights = bytemuck::must_cast_slice_mut::<_, i16>(weights).as_chunks_mut::<PAGE>().0;
        for (index, page) in self.pages.iter().enumerate() {
            let (scores, weights) = (&scores.as_chunks::<PAGE>().0[index], &mut weights[index]);
            for pair in 0..PAGE / S::LANES / 2 {
                let (at, next) = (2 * pair * S::LANES, (2 * pair + 1) * S::LANES);
                let first = simd.exp2(simd.sub(simd.load(&scores[at..]), shift));
                let second = simd.exp2(simd.sub(simd.load(&scores[next..]), shift));
                simd.store_shorts([simd.round(first), simd.round(second)], &mut weights[at..]);
                let both = simd.mul(first, simd.load(&page.value_inverses[at..]));
                let both = simd.mul_add(second, simd.load(&page.value_inverses[next..]), both);
                total = simd.add(total, both);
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
) -> Sums<S::Ints> {
    let (rows, mut sums) = (&rows[..ROWS], [[simd.splat_int(0); 2]; TILE_ROWS]);
    if is_cold {
        stream(panel);
    }
    let (mut fours, mut at) = (panel.as_chunks::<STEPS_AT_ONCE>().0, first);
    while let [four, later @ ..] = fours
        && at <= rows[0].len() - STEPS_AT_ONCE
    {
        unrolled!(step in [0, 1, 2, 3], {
            let low = simd.load_line(&four[step].0[0], lane);
            let high = simd.load_line(&four[step].0[1], lane);
            each_row!(row < ROWS, {
                let pair = simd.splat_int(rows[row][at + step]);
                sums[row][0] = simd.dot_shorts(sums[row][0], low, pair);
                sums[row][1] = simd.dot_shorts(sums[row][1], high, pair);
            });
        });
        (fours, at) = (later, at + STEPS_AT_ONCE);
    }
    sums
}
