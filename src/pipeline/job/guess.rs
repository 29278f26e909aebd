//! Guessing the next tokens from the prompt and the answer so far, to check several in one step.
//!
//! A guess is never taken on trust: each token is still sampled from the model's own logits, and
//! the guess only decides whether the next logits are already there.

use crate::sampler::Sampler;

/// With the next token, these fill the kernels' tiles of three and of six rows.
const FEW: usize = 2;
const MANY: usize = 5;
/// The runs, seen before, that call for each. After one token, too few guesses are right to pay.
const SHORT_RUN: usize = 2;
const LONG_RUN: usize = 4;
/// A constraint that allows no more tokens than this is between values, where a form repeats.
const NARROW_MASK: usize = 256;

/// `tokens` are the prompt's and all that `sampler` has accepted.
pub(super) fn guesses<'a>(tokens: &'a [u32], sampler: &Sampler) -> &'a [u32] {
    let mask = sampler.mask();
    let allowed: u32 = mask.words().iter().map(|word| word.count_ones()).sum();
    look_up(tokens, allowed as usize <= NARROW_MASK, |id| mask.contains(id))
}

/// What followed the longest run that ends as `tokens` do, the last time that it went on in a way
/// that is allowed now. `is_in_form` makes even the shortest worth a guess.
fn look_up(tokens: &[u32], is_in_form: bool, is_allowed: impl Fn(u32) -> bool) -> &[u32] {
    let shared = |end: usize| {
        let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
        pairs.take(LONG_RUN).take_while(|(then, now)| then == now).count()
    };
    let ends = (1..tokens.len()).filter(|&end| is_allowed(tokens[end]));
    let Some((length, end)) = ends.map(|end| (shared(end), end)).max() else { return &[] };
    let count = match length {
        LONG_RUN.. => MANY,
        ..SHORT_RUN if !is_in_form => 0,
        _ => FEW,
    };
    &tokens[end..tokens.len().min(end + count)]
}

#[cfg(test)]
#[test]
fn the_longest_and_then_the_latest_ending_is_followed() {
    let free = |tokens| look_up(tokens, false, |_| true);
    assert_eq!(free(&[1, 2, 3]), [0; 0]);
    assert_eq!(free(&[1, 5, 1, 6, 7, 1]), [0; 0]);
    assert_eq!(free(&[0, 1, 5, 0, 1, 6, 7, 0, 1]), [6, 7]);
    assert_eq!(free(&[1, 2, 3, 4, 5, 2, 6, 1, 2]), [3, 4]);
    assert_eq!(free(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4]), [5, 6, 7, 8, 9]);
    assert_eq!(free(&[7, 7, 7]), [7]);
    assert_eq!(look_up(&[0, 1, 5, 0, 1, 6, 7, 0, 1], false, |id| id != 6), [5, 0]);
    assert_eq!(look_up(&[1, 2, 3, 4, 5, 6], true, |id| id == 3), [3, 4]);
}
