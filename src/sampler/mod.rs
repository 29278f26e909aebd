//! Logits in, token out: penalties, filters and constraints. Knows no model and no engine.

mod constraint;
mod distribution;
mod logprobs;
mod penalty;
mod ranking;
mod vocabulary;

#[cfg(test)]
mod test_tokenizers;
#[cfg(test)]
mod tests;

use rand::rngs::{ChaCha12Rng, SysRng};
use rand::{Rng, SeedableRng};

use crate::error::{Result, bail, error};
pub use constraint::Constraint;
use constraint::Matcher;
use distribution::Distribution;
pub use logprobs::{Alternative, TokenLogprobs};
use penalty::RepetitionPenalty;
pub(crate) use vocabulary::Vocabulary;

/// Options with transformers' meanings, already range-checked. The default is neutral and greedy.
#[derive(Clone, Debug)]
pub(crate) struct SamplerSettings {
    /// 0 is greedy.
    pub temperature: f32,
    /// 0 is off.
    pub top_k: usize,
    pub top_p: f32,
    pub min_p: f32,
    pub repetition_penalty: f32,
    pub seed: Option<u64>,
    /// How many alternatives to report with each token.
    pub logprobs: Option<usize>,
    /// May be empty, and may hold ordinary text tokens.
    pub stop_token_ids: Vec<u32>,
}

impl Default for SamplerSettings {
    fn default() -> Self {
        Self {
            temperature: 0.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            repetition_penalty: 1.0,
            seed: None,
            logprobs: None,
            stop_token_ids: Vec::new(),
        }
    }
}

/// Chooses the tokens of one answer.
pub(crate) struct Sampler {
    settings: SamplerSettings,
    vocabulary_size: usize,
    penalty: RepetitionPenalty,
    matcher: Option<Matcher>,
    random: ChaCha12Rng,
    /// The last logits after penalties and masks, cut to the ids that the vocabulary has too.
    scores: Vec<f32>,
    distribution: Distribution,
}

impl Sampler {
    /// Compiles the constraint and computes its first mask, so that its faults show at once.
    pub(crate) fn new(
        vocabulary: &Vocabulary,
        settings: SamplerSettings,
        constraint: Option<&Constraint>,
        prompt: &[u32],
    ) -> Result<Self> {
        Ok(Self {
            vocabulary_size: vocabulary.size(),
            penalty: RepetitionPenalty::new(settings.repetition_penalty, prompt),
            matcher: constraint.map(|constraint| vocabulary.matcher(constraint)).transpose()?,
            random: random_source(settings.seed)?,
            scores: Vec::new(),
            distribution: Distribution::default(),
            settings,
        })
    }

    /// Picks a token and accepts it. A stop id is returned like any other.
    pub(crate) fn sample(&mut self, logits: &[f32]) -> Result<u32> {
        self.score(logits)?;
        let Some(best) = ranking::best(&self.scores) else {
            bail!(
                Engine,
                "the model gave no allowed token a finite logit; try the f32 precision, and check \
                 that the tokenizer belongs to the model"
            );
        };
        let id = if self.settings.temperature == 0.0 {
            best.id
        } else {
            self.distribution.fill(&self.scores, best.value, &self.settings);
            self.distribution.draw(|| self.random.next_u64()).unwrap_or(best.id)
        };
        self.accept(&[id])?;
        Ok(id)
    }

    /// Accepts and returns at most `most` of the tokens that the constraint forces next. They are
    /// the ones that `sample` would give. None come before the first `sample`, which tells how many
    /// ids the model has.
    pub(crate) fn take_forced_tokens(&mut self, most: usize) -> Result<Vec<u32>> {
        let mut taken = Vec::new();
        loop {
            let next: Vec<u32> = self.forced_tokens().take(most - taken.len()).collect();
            if next.is_empty() {
                return Ok(taken);
            }
            self.accept(&next)?;
            taken.extend(next);
        }
    }

    /// Whether the constraint is finished and nothing but a stop may follow.
    pub(crate) fn is_complete(&self) -> bool {
        self.matcher.as_ref().is_some_and(|matcher| {
            matcher.is_satisfied() && !matcher.allowed().iter().any(|id| self.may_continue(id))
        })
    }

    /// Whether a space at the very start of the answer's bytes lies outside the constraint, and
    /// must be left out of the text. Always so where the tokenizer's decoder strips that space
    /// itself; never without a constraint. It does not change during the answer.
    pub(crate) fn drops_leading_space(&self) -> bool {
        self.matcher.as_ref().is_some_and(Matcher::drops_leading_space)
    }

    /// From the raw logits, before penalties and masks. `None` unless the settings ask for them.
    pub(crate) fn logprobs(&self, logits: &[f32], id: u32) -> Option<TokenLogprobs> {
        let alternatives = self.settings.logprobs?;
        Some(TokenLogprobs::new(logits, id, alternatives, self.vocabulary_size))
    }

    fn score(&mut self, logits: &[f32]) -> Result<()> {
        // No early exit, so that the loop is vectorised.
        if logits.iter().fold(false, |bad, logit| bad | logit.is_nan() | (*logit == f32::INFINITY))
        {
            bail!(
                Engine,
                "the model produced NaN or infinite logits; try the f32 precision or another \
                 device, and check that its weights are not damaged"
            );
        }
        self.scores.clear();
        self.scores.extend_from_slice(&logits[..logits.len().min(self.vocabulary_size)]);
        self.penalty.apply(&mut self.scores);
        self.apply_constraint()
    }

    fn apply_constraint(&mut self) -> Result<()> {
        let Some(matcher) = &self.matcher else { return Ok(()) };
        let forced = self.forced_tokens().next();
        if let Some(forced) = forced {
            self.scores.fill(f32::NEG_INFINITY);
            self.scores[forced as usize] = 0.0;
            return Ok(());
        }
        if !matcher.is_satisfied() && !matcher.allowed().iter().any(|id| self.may_continue(id)) {
            bail!(
                InvalidConstraint,
                "the constraint can only go on with a stop token, or with a token that the model \
                 cannot produce; remove that stop token id, or change the constraint"
            );
        }
        matcher.mask(&mut self.scores, &self.settings.stop_token_ids);
        Ok(())
    }

    fn forced_tokens(&self) -> impl Iterator<Item = u32> + '_ {
        let forced = self.matcher.as_ref().map_or(&[][..], Matcher::forced_tokens);
        forced.iter().copied().take_while(|&id| self.may_continue(id))
    }

    /// Whether the model has a logit for `id`, as far as is known, and it does not end the answer.
    fn may_continue(&self, id: u32) -> bool {
        (self.scores.is_empty() || (id as usize) < self.scores.len())
            && !self.settings.stop_token_ids.contains(&id)
    }

    fn accept(&mut self, ids: &[u32]) -> Result<()> {
        self.penalty.record(ids);
        let is_stop = matches!(ids, [id] if self.settings.stop_token_ids.contains(id));
        match &mut self.matcher {
            Some(matcher) if !is_stop => matcher.accept(ids),
            _ => Ok(()),
        }
    }
}

/// A named cipher with a key that we lay out, because `rand` lets its standard generator change.
fn random_source(seed: Option<u64>) -> Result<ChaCha12Rng> {
    let Some(seed) = seed else {
        return ChaCha12Rng::try_from_rng(&mut SysRng)
            .map_err(|cause| error!(Io, "the system gave no random seed ({cause}); set a seed"));
    };
    let mut key = [0; 32];
    key[..8].copy_from_slice(&seed.to_le_bytes());
    Ok(ChaCha12Rng::from_seed(key))
}
