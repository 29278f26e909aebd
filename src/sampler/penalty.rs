//! The tokens so far, and what they cost a token that would repeat them.

use std::collections::HashMap;

use super::SamplerSettings;

#[derive(Clone)]
pub(super) struct SeenTokens {
    /// The prompt's, then the answer's.
    tokens: Vec<u32>,
    prompt_len: usize,
    /// For each of `tokens`, how often it appears.
    counts: HashMap<u32, Count>,
}

#[derive(Clone, Copy, Default)]
struct Count {
    in_prompt: bool,
    in_answer: u32,
}

impl SeenTokens {
    pub(super) fn new(prompt: &[u32]) -> Self {
        let counts = prompt.iter().map(|&id| (id, Count { in_prompt: true, in_answer: 0 }));
        Self { tokens: prompt.to_vec(), prompt_len: prompt.len(), counts: counts.collect() }
    }

    pub(super) fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub(super) fn answer(&self) -> &[u32] {
        &self.tokens[self.prompt_len..]
    }

    pub(super) fn extend(&mut self, ids: &[u32]) {
        self.tokens.extend(ids);
        ids.iter().for_each(|&id| self.counts.entry(id).or_default().in_answer += 1);
    }

    /// Cuts the answer back to its first `len` tokens.
    pub(super) fn truncate(&mut self, len: usize) {
        for id in self.tokens.drain(self.prompt_len + len..) {
            self.counts.entry(id).or_default().in_answer -= 1;
        }
    }

    /// transformers' repetition penalty counts the prompt too; OpenAI's two count only the answer.
    pub(super) fn penalise(&self, scores: &mut [f32], settings: &SamplerSettings) {
        let SamplerSettings { repetition_penalty, presence_penalty, frequency_penalty, .. } =
            *settings;
        if (repetition_penalty, presence_penalty, frequency_penalty) == (1.0, 0.0, 0.0) {
            return;
        }
        let seen = self.counts.iter().filter(|(_, count)| count.in_prompt || count.in_answer > 0);
        for (&id, count) in seen {
            adjust(scores, id, |score| {
                let scaled = if score < 0.0 {
                    score * repetition_penalty
                } else {
                    score / repetition_penalty
                };
                match count.in_answer {
                    0 => scaled,
                    times => scaled - times as f32 * frequency_penalty - presence_penalty,
                }
            });
        }
    }

    /// The tokens that would make some run of `size` tokens appear twice. 0 is off.
    pub(super) fn ngram_repeats(&self, size: usize) -> Vec<u32> {
        if !(1..=self.tokens.len()).contains(&size) {
            return Vec::new();
        }
        let start = &self.tokens[self.tokens.len() + 1 - size..];
        let repeats = self.tokens.windows(size).filter(|run| run.starts_with(start));
        repeats.map(|run| run[size - 1]).collect()
    }
}

/// Changes a token's score, unless it has none or is ruled out.
pub(super) fn adjust(scores: &mut [f32], id: u32, change: impl FnOnce(f32) -> f32) {
    if let Some(score) = scores.get_mut(id as usize).filter(|score| score.is_finite()) {
        // An extreme option must not overflow into what looks like a mask or a fault.
        *score = change(*score).clamp(f32::MIN, f32::MAX);
    }
}
