//! Guessing the next tokens from the prompt and the answer so far, to check several in one step.
//!
//! A guess is never taken on trust: each token is still sampled from the model's own logits, and
//! the guess only decides whether the next logits are already there.

use crate::sampler::Sampler;

/// The longer the run that has been seen before, the more is guessed, up to this.
const MOST_GUESSES: usize = 4;
/// A constraint that allows no more tokens than this is between values, where a form repeats.
const NARROW_MASK: usize = 256;

/// `tokens` are the prompt's and all that `sampler` has accepted.
pub(super) fn guesses<'a>(tokens: &'a [u32], sampler: &Sampler) -> &'a [u32] {
    let mask = sampler.mask();
    let allowed: u32 = mask.words().iter().map(|word| word.count_ones()).sum();
    let unprompted = if allowed as usize <= NARROW_MASK { 2 } else { 0 };
    look_up(tokens, unprompted, |id| mask.contains(id))
}

/// What followed the longest run that ends as `tokens` do, the last time that it went on in a way
/// that is allowed now: a token for each of that run's, and `unprompted` more.
fn look_up(tokens: &[u32], unprompted: usize, is_allowed: impl Fn(u32) -> bool) -> &[u32] {
    let shared = |end: usize| {
        let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
        pairs.take(MOST_GUESSES).take_while(|(then, now)| then == now).count()
    };
    let ends = (1..tokens.len()).filter(|&end| is_allowed(tokens[end]));
    let Some((length, end)) = ends.map(|end| (shared(end), end)).max() else { return &[] };
    &tokens[end..tokens.len().min(end + MOST_GUESSES.min(length + unprompted))]
}

#[cfg(test)]
#[test]
fn the_longest_and_then_the_latest_ending_is_followed() {
    let free = |tokens| look_up(tokens, 0, |_| true);
    assert_eq!(free(&[1, 2, 3]), [0; 0]);
    assert_eq!(free(&[1, 5, 1, 6, 7, 1]), [6]);
    assert_eq!(free(&[1, 2, 3, 4, 5, 2, 6, 1, 2]), [3, 4]);
    assert_eq!(free(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5]), [6, 7, 8, 9]);
    assert_eq!(free(&[7, 7]), [7]);
    assert_eq!(look_up(&[1, 5, 1, 6, 7, 1], 0, |id| id != 6), [5]);
    assert_eq!(look_up(&[1, 2, 3, 4, 5, 6], 2, |id| id == 3), [3, 4]);
}
