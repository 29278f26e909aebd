//! Temperature, top-k, top-p and min-p, in transformers' order, and the draw from what is left.
//!
//! A seed must give the same tokens everywhere, so this uses only arithmetic that IEEE 754 fixes
//! to the bit, and adds either in a fixed order or in integers.

use super::SamplerSettings;
use super::ranking::{BLOCK, Candidate, Ranking};

/// The mass of the likeliest token. A vocabulary of 2^23 such tokens still sums within 64 bits.
const UNIT_MASS: f32 = (1u64 << 40) as f32;

/// A lighter token has no mass.
const LEAST_WEIGHT: f32 = 1.0 / UNIT_MASS;

/// A nucleus is first sought among the tokens above this weight, which are few.
const FIRST_FLOOR: f32 = 1.0 / 1024.0;

/// The tokens that may be drawn. Its buffers are reused from token to token.
#[derive(Default)]
pub(super) struct Distribution {
    /// The tokens that pass the filters, with their weights, by rising id.
    kept: Vec<Candidate>,
    scratch: Vec<Candidate>,
}

impl Distribution {
    /// `highest` is the highest of `scores`, and finite; the temperature is above 0.
    pub(super) fn fill(&mut self, scores: &Ranking<'_>, highest: f32, settings: &SamplerSettings) {
        let top_k = if settings.top_k < scores.len() { settings.top_k } else { 0 };
        // Scores that tie with the k-th stay too, as in transformers.
        let kth = scores.top(top_k).last().map(|token| token.value);
        let scale = (std::f32::consts::LOG2_E / settings.temperature).min(f32::MAX);
        let weights = Weights { scores, highest, lowest: kth.unwrap_or(f32::MIN), scale };
        let least = settings.min_p.max(LEAST_WEIGHT);
        if settings.top_p >= 1.0 {
            return weights.collect(least, &mut self.kept);
        }

        // Top-p measures against the total from before min-p, so min-p can be applied first.
        let total = if kth.is_some() {
            weights.collect(LEAST_WEIGHT, &mut self.kept);
            total_mass(&self.kept) as f64
        } else {
            weights.total() * f64::from(UNIT_MASS)
        };
        let wanted = (f64::from(settings.top_p) * total) as u64;
        let mut floor = FIRST_FLOOR;
        loop {
            weights.collect(floor.max(least), &mut self.kept);
            if floor <= least || total_mass(&self.kept) >= wanted {
                return self.keep_nucleus(wanted);
            }
            floor /= 8.0;
        }
    }

    /// Takes no random number when there is no choice, so that an answer is the same whether its
    /// forced tokens were sampled or taken.
    pub(super) fn draw(&self, random: impl FnOnce() -> u64) -> Option<u32> {
        if let [only] = self.kept[..] {
            return Some(only.id);
        }
        let point = ((u128::from(random()) * u128::from(total_mass(&self.kept))) >> 64) as u64;
        let mut reached = 0;
        let drawn = self.kept.iter().find(|token| {
            reached += mass(token);
            reached > point
        });
        drawn.map(|token| token.id)
    }

    #[cfg(test)]
    pub(super) fn probabilities(&self) -> impl Iterator<Item = (u32, f64)> {
        let total = total_mass(&self.kept) as f64;
        self.kept.iter().map(move |token| (token.id, mass(token) as f64 / total))
    }

    /// Keeps the fewest likeliest tokens whose mass reaches `wanted`, and at least one. Halving
    /// the range that holds the last of them takes linear time in all.
    fn keep_nucleus(&mut self, mut wanted: u64) {
        self.scratch.clone_from(&self.kept);
        let mut range = &mut self.scratch[..];
        while range.len() > 1 {
            let middle = range.len() / 2;
            range.select_nth_unstable_by(middle, Candidate::by_rank);
            let (likelier, rest) = range.split_at_mut(middle);
            let covered = total_mass(likelier);
            if covered >= wanted {
                range = likelier;
            } else {
                wanted -= covered;
                range = rest;
            }
        }
        if let Some(last) = range.first() {
            self.kept.retain(|token| token.by_rank(last).is_le());
        }
    }
}

/// A token's weight is its probability divided by the highest one.
struct Weights<'a> {
    scores: &'a Ranking<'a>,
    highest: f32,
    /// Scores below this are never collected.
    lowest: f32,
    /// Turns a difference of scores into a power of two.
    scale: f32,
}

impl Weights<'_> {
    /// A short block is padded with weights below the least.
    #[inline(always)]
    fn of_block(&self, scores: &[f32]) -> [f32; BLOCK] {
        let mut block = [f32::NEG_INFINITY; BLOCK];
        match scores.try_into() {
            Ok(whole) => block = whole,
            Err(_) => block[..scores.len()].copy_from_slice(scores),
        }
        for score in &mut block {
            *score = portable_exp2((*score - self.highest) * self.scale);
        }
        block
    }

    /// Safely below the score that has this weight, which is at most 1.
    fn score_below(&self, weight: f32) -> f32 {
        // The exponent's bits round the logarithm down, and are the same in every C library.
        let power = (weight.to_bits() >> 23) as f32 - 127.0;
        (self.highest + (power - 0.01) / self.scale).next_down()
    }

    /// Of all tokens. It adds in lanes, which the compiler can vectorise without reordering.
    fn total(&self) -> f64 {
        let mut total = 0.0;
        for (_, scores) in self.scores.blocks_reaching(self.score_below(LEAST_WEIGHT)) {
            let mut lanes = [0.0; 4];
            for chunk in self.of_block(scores).as_chunks::<4>().0 {
                lanes.iter_mut().zip(chunk).for_each(|(lane, weight)| *lane += weight);
            }
            total += f64::from((lanes[0] + lanes[2]) + (lanes[1] + lanes[3]));
        }
        total
    }

    /// The tokens that weigh at least `floor`, by rising id.
    fn collect(&self, floor: f32, tokens: &mut Vec<Candidate>) {
        tokens.clear();
        for (first, scores) in self.scores.blocks_reaching(self.score_below(floor).max(self.lowest))
        {
            for ((id, &score), value) in (first..).zip(scores).zip(self.of_block(scores)) {
                if value >= floor && score >= self.lowest {
                    tokens.push(Candidate { id, value });
                }
            }
        }
    }
}

fn mass(token: &Candidate) -> u64 {
    // Through the signed type, which processors convert to in one instruction.
    (token.value * UNIT_MASS) as i64 as u64
}

fn total_mass(tokens: &[Candidate]) -> u64 {
    tokens.iter().map(mass).sum()
}

/// 2^x for x <= 0, to a few units in the last place. The last bit of `f32::exp2` varies between C
/// libraries, and a call to it cannot be vectorised.
#[inline(always)]
pub(super) fn portable_exp2(x: f32) -> f32 {
    /// Far below the least weight, yet above the subnormal numbers, which are slow.
    const LOWEST: f32 = -120.0;
    /// Adding 1.5 * 2^23 rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// The polynomial for 2^r - 1 whose relative error is least for r from -0.5 to 0.5.
    #[expect(clippy::approx_constant, reason = "the first is fitted, and is not ln 2")]
    const C: [f32; 5] = [0.693_147, 0.240_222_42, 0.055_507_336, 0.009_671_513, 0.001_326_472_4];

    let bounded = if x > LOWEST { x } else { LOWEST };
    let rounded = bounded + ROUNDER;
    let r = bounded - (rounded - ROUNDER);
    let square = r * r;
    let power = (1.0 + r * C[0]) + square * ((C[1] + r * C[2]) + square * (C[3] + r * C[4]));
    f32::from_bits(power.to_bits().wrapping_add(rounded.to_bits() << 23))
}
