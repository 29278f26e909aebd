//! A set of tokens, one bit each.

/// Token `id` is bit `id % 32` of word `id / 32`.
pub(crate) struct Mask(Vec<u32>);

impl Mask {
    /// The tokens of `words` that are among the first `size`.
    pub(super) fn new(words: impl IntoIterator<Item = u32>, size: usize) -> Self {
        let mut words = Vec::from_iter(words.into_iter().take(size.div_ceil(32)));
        if let Some(last) = words.get_mut(size / 32) {
            *last &= (1 << (size % 32)) - 1;
        }
        Self(words)
    }

    pub(crate) fn words(&self) -> &[u32] {
        &self.0
    }

    pub(crate) fn contains(&self, id: u32) -> bool {
        self.0.get(id as usize / 32).is_some_and(|word| word >> (id % 32) & 1 == 1)
    }

    pub(super) fn set(&mut self, id: u32, allowed: bool) {
        if let Some(word) = self.0.get_mut(id as usize / 32) {
            *word = *word & !(1 << (id % 32)) | u32::from(allowed) << (id % 32);
        }
    }

    /// Sets the score of every other token to minus infinity.
    pub(crate) fn apply(&self, scores: &mut [f32]) {
        let words = self.0.iter().copied().chain(std::iter::repeat(0));
        for (scores, word) in scores.chunks_mut(32).zip(words) {
            // Masks allow nearly all tokens or nearly none.
            if word == 0 {
                scores.fill(f32::NEG_INFINITY);
                continue;
            }
            let mut banned = !word;
            while let Some(score) = scores.get_mut(banned.trailing_zeros() as usize) {
                *score = f32::NEG_INFINITY;
                banned &= banned - 1;
            }
        }
    }
}
