//! The bans and biases on runs of tokens that a model's `generation_config.json` sets.

/// Each has the name and the meaning that transformers gives it.
#[derive(Clone, Debug, Default)]
pub(crate) struct TokenRules {
    pub suppress_tokens: Vec<u32>,
    pub begin_suppress_tokens: Vec<u32>,
    pub bad_words_ids: Vec<Vec<u32>>,
    pub sequence_bias: Vec<(Vec<u32>, f32)>,
}

impl TokenRules {
    /// `tokens` are the prompt's and the answer's. A stop token alone is no bad word.
    pub(super) fn banned(&self, tokens: &[u32], is_first: bool, stop_ids: &[u32]) -> Vec<u32> {
        let is_stop = |word: &[u32]| matches!(word, [id] if stop_ids.contains(id));
        let words = self.bad_words_ids.iter().filter(|word| !is_stop(word));
        let at_first = self.begin_suppress_tokens.iter().filter(|_| is_first);
        let always = self.suppress_tokens.iter();
        always
            .chain(at_first)
            .copied()
            .chain(words.filter_map(|word| ending(word, tokens)))
            .collect()
    }

    pub(super) fn biases(&self, tokens: &[u32]) -> impl Iterator<Item = (u32, f32)> {
        self.sequence_bias.iter().filter_map(|(run, bias)| Some((ending(run, tokens)?, *bias)))
    }
}

/// The token that would complete `run` after `tokens`.
fn ending(run: &[u32], tokens: &[u32]) -> Option<u32> {
    run.split_last().filter(|(_, start)| tokens.ends_with(start)).map(|(&last, _)| last)
}
