//! Temperature, top-k, top-p and min-p, in transformers' order, and the draw from what is left.
//!
//! A seed must give the same tokens everywhere, so this uses only arithmetic that IEEE 754 fixes
//! to the bit, and adds either in a fixed order or in integers.

use super::SamplerSettings;
use super::ranking::{self, Candidate};

/// The mass of the likeliest token. A vocabulary of 2^23 such tokens still sums within 64 bits.
const UNIT_MASS: f32 = (1u64 << 40) as f32;

/// The tokens that may be drawn. Its buffers are reused from token to token.
#[derive(Default)]
pub(super) struct Distribution {
    /// Each token's probability divided by the highest one.
    weights: Vec<f32>,
    /// The tokens that pass the filters, with their weights, by rising id.
    kept: Vec<Candidate>,
    scratch: Vec<Candidate>,
}

impl Distribution {
    /// `highest` is the highest of `scores`, and finite; the temperature is above 0.
    pub(super) fn fill(&mut self, scores: &[f32], highest: f32, settings: &SamplerSettings) {
        let lowest = self.lowest_of_top_k(scores, settings.top_k);
        let temperature = settings.temperature;
        self.weights.clear();
        self.weights.extend(scores.iter().map(|&score| {
            let weight = portable_exp((score - highest) / temperature);
            if score >= lowest { weight } else { 0.0 }
        }));

        // Top-p measures against the total from before min-p, so min-p can be applied first.
        let total = sum(&self.weights);
        let top_p = f64::from(settings.top_p);
        // Tokens below this weight cannot add up to the share that top-p discards.
        let negligible = ((1.0 - top_p) * total / scores.len() as f64) as f32;
        let floor = negligible.max(settings.min_p).clamp(1.0 / UNIT_MASS, 1.0);
        self.kept.clear();
        self.kept.extend(ranking::candidates(&self.weights).filter(|token| token.value >= floor));
        if top_p < 1.0 {
            self.keep_nucleus((top_p * total * f64::from(UNIT_MASS)) as u64);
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

    /// Scores that tie with the k-th stay too, as in transformers.
    fn lowest_of_top_k(&mut self, scores: &[f32], top_k: usize) -> f32 {
        ranking::keep_highest(scores, top_k, &mut self.scratch);
        self.scratch.iter().map(|token| token.value).reduce(f32::min).unwrap_or(f32::MIN)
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

fn mass(token: &Candidate) -> u64 {
    // Through the signed type, which processors convert to in one instruction.
    (token.value * UNIT_MASS) as i64 as u64
}

fn total_mass(tokens: &[Candidate]) -> u64 {
    tokens.iter().map(mass).sum()
}

/// Adds in eight lanes, which the compiler can vectorise without reordering anything.
fn sum(values: &[f32]) -> f64 {
    let mut lanes = [0.0; 8];
    let (chunks, rest) = values.as_chunks::<8>();
    for chunk in chunks {
        for (lane, &value) in lanes.iter_mut().zip(chunk) {
            *lane += f64::from(value);
        }
    }
    lanes.into_iter().chain(rest.iter().copied().map(f64::from)).sum()
}

/// e^x for x <= 0, to a few units in the last place. The last bit of `f32::exp` varies between C
/// libraries, and a call to it cannot be vectorised.
pub(super) fn portable_exp(x: f32) -> f32 {
    /// Far below the smallest mass, yet above the subnormal numbers, which are slow.
    const LOWEST: f32 = -80.0;
    /// Adding 1.5 * 2^23 rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// ln 2 in two parts, the first so short that its multiples are exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

    let bounded = x.max(LOWEST);
    let rounded = bounded * std::f32::consts::LOG2_E + ROUNDER;
    let exponent = rounded - ROUNDER;
    let r = bounded - exponent * LN_2_HIGH - exponent * LN_2_LOW;
    let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0));
    let taylor = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * tail)));
    let power_of_two = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    if x > LOWEST { taylor * power_of_two } else { 0.0 }
}
