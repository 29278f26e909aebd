//! Finds the highest of many values without sorting them.

use std::cmp::Ordering;

/// Values are skipped this many at a time.
pub(super) const BLOCK: usize = 32;

/// A token with its score or its weight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub id: u32,
    pub value: f32,
}

impl Candidate {
    /// Highest value first. The lower id wins a tie, so no result depends on a sort's internals.
    pub(super) fn by_rank(&self, other: &Self) -> Ordering {
        other.value.total_cmp(&self.value).then(self.id.cmp(&other.id))
    }
}

/// Values with the highest of each block. That takes one vectorised pass, after which a search
/// visits only the few blocks that can matter. Minus infinity is never found.
pub(super) struct Ranking<'a> {
    values: &'a [f32],
    maxima: Vec<f32>,
}

impl<'a> Ranking<'a> {
    pub(super) fn new(values: &'a [f32]) -> Self {
        let (blocks, rest) = values.as_chunks::<BLOCK>();
        let maxima = blocks.iter().map(|block| highest(block)).chain([highest(rest)]).collect();
        Self { values, maxima }
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    /// The first of the highest values.
    pub(super) fn best(&self) -> Option<Candidate> {
        self.at_least(highest(&self.maxima)).next()
    }

    /// Each block that reaches `floor`, with its first id.
    pub(super) fn blocks_reaching(&self, floor: f32) -> impl Iterator<Item = (u32, &[f32])> {
        let floor = floor.max(f32::MIN);
        let blocks = (0..).step_by(BLOCK).zip(self.values.chunks(BLOCK)).zip(&self.maxima);
        blocks.filter(move |(_, highest)| **highest >= floor).map(|(block, _)| block)
    }

    /// By rising id.
    pub(super) fn at_least(&self, floor: f32) -> impl Iterator<Item = Candidate> {
        let floor = floor.max(f32::MIN);
        self.blocks_reaching(floor)
            .flat_map(|(first, block)| (first..).zip(block))
            .filter(move |(_, value)| **value >= floor)
            .map(|(id, &value)| Candidate { id, value })
    }

    /// The `count` highest values, highest first.
    pub(super) fn top(&self, count: usize) -> Vec<Candidate> {
        let Some(last) = count.checked_sub(1) else { return Vec::new() };
        let mut floor = f32::MIN;
        if last < self.maxima.len() {
            // That many blocks each hold a value at least this high.
            floor = *self.maxima.clone().select_nth_unstable_by(last, |a, b| b.total_cmp(a)).1;
        }
        let mut top = Vec::from_iter(self.at_least(floor));
        if count < top.len() {
            top.select_nth_unstable_by(last, Candidate::by_rank);
            top.truncate(count);
        }
        top.sort_unstable_by(Candidate::by_rank);
        top
    }
}

/// In lanes and without `f32::max`, whose care for NaN keeps it from being vectorised.
#[inline(always)]
pub(super) fn highest(values: &[f32]) -> f32 {
    let higher = |a: f32, b: f32| if a > b { a } else { b };
    let mut lanes = [f32::NEG_INFINITY; 4];
    let (chunks, rest) = values.as_chunks::<4>();
    for chunk in chunks {
        for lane in 0..4 {
            lanes[lane] = higher(lanes[lane], chunk[lane]);
        }
    }
    let of_lanes = higher(higher(lanes[0], lanes[2]), higher(lanes[1], lanes[3]));
    rest.iter().copied().fold(of_lanes, higher)
}
