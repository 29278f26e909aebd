//! Logits in, token out: penalties, filters and constraints. Knows no model and no engine.

mod constraint;
mod distribution;
mod logprobs;
mod mask;
mod penalty;
mod random;
mod ranking;
mod sections;
mod settings;
mod token_rules;
mod vocabulary;

#[cfg(test)]
mod test_tokenizers;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result, bail, error};
pub use constraint::{Constraint, DateOrder};
pub(crate) use constraint::{Converting, Transcript, below, outline};
use constraint::{Matcher, Wish};
use distribution::Distribution;
pub(crate) use logprobs::log_softmax;
pub use logprobs::{Alternative, TokenLogprobs};
use mask::Mask;
use penalty::SeenTokens;
use random::Random;
use ranking::{Candidate, Ranking};
pub(crate) use sections::{BareOpening, CallBody, Calls, Channel, Layout, Reasoning, Sections};
pub(crate) use settings::SamplerSettings;
pub(crate) use token_rules::TokenRules;
pub(crate) use vocabulary::Vocabulary;

/// A token whose logit is within this of the best is over a third as likely.
const RIVAL_GAP: f32 = 1.0;

/// Chooses the tokens of one answer.
pub(crate) struct Sampler {
    settings: Arc<SamplerSettings>,
    vocabulary_size: usize,
    /// How many ids both the vocabulary and the last logits have.
    width: usize,
    history: SeenTokens,
    /// That of the section which the answer is in.
    matcher: Option<Matcher>,
    /// `None` for an answer that can only be text.
    sections: Option<Sections>,
    /// The model has left a value that is the whole answer, with a token that is no part of it.
    has_left: bool,
    /// The last token has taken back those that looked like the start of a call.
    has_taken_back: bool,
    random: Random,
    /// The last logits after penalties and masks, cut to `width`.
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
            width: vocabulary.size(),
            history: SeenTokens::new(prompt),
            matcher: constraint
                .map(|form| vocabulary.matcher(form, false, settings.converting, &settings.cancel))
                .transpose()?,
            sections: None,
            has_left: false,
            has_taken_back: false,
            random: Random::new(settings.seed)?,
            scores: Vec::new(),
            distribution: Distribution::default(),
            settings: Arc::new(settings),
        })
    }

    /// Lets a new answer have reasoning and calls. Its constraint then holds for the text alone.
    /// Such a sampler cannot be rolled back.
    pub(crate) fn with_layout(mut self, layout: Layout, vocabulary: &Vocabulary) -> Result<Self> {
        if layout.reasoning.is_some() || layout.calls.is_some() {
            self.sections =
                Some(Sections::new(layout, vocabulary, &self.settings, &mut self.matcher)?);
        }
        Ok(self)
    }

    pub(crate) fn sections(&self) -> Option<&Sections> {
        self.sections.as_ref()
    }

    /// How many tokens are left, if the last has taken back itself and some before it. Says so once.
    pub(crate) fn take_retreat(&mut self) -> Option<usize> {
        std::mem::take(&mut self.has_taken_back).then(|| self.history.answer().len())
    }

    /// For an answer that has ended: tokens that might have become a call are text.
    pub(crate) fn settle(&mut self) {
        self.sections.iter_mut().for_each(Sections::settle);
    }

    /// A cheap copy for another branch of the same request. The two share a constraint's budgets.
    pub(crate) fn fork(&self) -> Self {
        self.copy_with(self.matcher.clone())
    }

    /// A copy that neither waits for this one nor fails with it.
    pub(crate) fn independent_copy(&self) -> Result<Self> {
        let copy = |matcher: &Matcher| constraint::guarded(|| Ok(matcher.independent_copy()));
        Ok(self.copy_with(self.matcher.as_ref().map(copy).transpose()?))
    }

    fn copy_with(&self, matcher: Option<Matcher>) -> Self {
        Self {
            settings: Arc::clone(&self.settings),
            history: self.history.clone(),
            matcher,
            sections: self.sections.clone(),
            random: self.random.clone(),
            scores: Vec::new(),
            distribution: Distribution::default(),
            ..*self
        }
    }

    /// Picks a token and accepts it. A stop id is returned like any other.
    pub(crate) fn sample(&mut self, logits: &[f32]) -> Result<u32> {
        let id = self.choose(logits)?;
        self.advance(&[id])?;
        Ok(id)
    }

    /// Picks a token without accepting it.
    pub(crate) fn choose(&mut self, logits: &[f32]) -> Result<u32> {
        self.load(logits)?;
        self.process()?;
        let ranking = Ranking::new(&self.scores);
        let best = ranking.best().ok_or_else(no_token)?;
        if self.settings.temperature == 0.0 {
            return Ok(best.id);
        }
        self.distribution.fill(&ranking, best.value, &self.settings);
        Ok(self.distribution.draw(|| self.random.draw()).unwrap_or(best.id))
    }

    /// The `count` best tokens for a beam, best first. As in transformers' beam search, the
    /// penalties act on log-probabilities rather than on logits.
    pub(crate) fn continuations(&mut self, logits: &[f32], count: usize) -> Result<Vec<Candidate>> {
        self.load(logits)?;
        let logprob = logprobs::log_softmax(logits);
        self.scores.iter_mut().for_each(|score| *score = logprob(*score));
        self.process()?;
        Some(Ranking::new(&self.scores).top(count))
            .filter(|top| !top.is_empty())
            .ok_or_else(no_token)
    }

    /// Accepts a token that the [mask](Self::mask) allows, and refuses any other.
    pub(crate) fn accept(&mut self, id: u32) -> Result<()> {
        self.check_not_stopped()?;
        if !self.has_left && !self.mask().contains(id) {
            bail!(
                InvalidArgument,
                "the token {id} may not come next; take one that the mask allows"
            );
        }
        self.advance(&[id])
    }

    /// Takes back the last `count` tokens. Random numbers that were drawn stay drawn.
    pub(crate) fn rollback(&mut self, count: usize) -> Result<()> {
        let answer = self.history.answer();
        let Some(kept) = answer.len().checked_sub(count) else {
            bail!(
                InvalidArgument,
                "cannot roll back {count} tokens; the output has {}",
                answer.len()
            );
        };
        let text = &answer[..answer.len() - usize::from(self.is_stopped())];
        if let Some(matcher) = self.matcher.as_mut().filter(|_| kept < text.len()) {
            matcher.rollback(text, kept)?;
        }
        self.history.truncate(kept);
        Ok(())
    }

    /// Starts the answer again, and its random numbers too.
    pub(crate) fn reset(&mut self) -> Result<()> {
        self.rollback(self.history.answer().len())?;
        self.random = Random::new(self.settings.seed)?;
        Ok(())
    }

    /// The tokens that the constraint lets come next. A stop id never counts as text: it may come
    /// exactly when the constraint is satisfied, and nothing may follow it.
    pub(crate) fn mask(&self) -> Mask {
        let size = self.vocabulary_size;
        if self.is_stopped() {
            return Mask::new([], size);
        }
        let choices = self.sections.as_ref().and_then(Sections::choices);
        let (mut mask, may_stop) = match (&self.matcher, &choices) {
            (Some(matcher), _) => (
                Mask::new(matcher.allowed().as_slice().iter().copied(), size),
                matcher.is_satisfied(),
            ),
            (None, Some(_)) => (Mask::new(std::iter::repeat(0), size), false),
            (None, None) => {
                let may_stop = self.sections.as_ref().is_none_or(Sections::may_stop);
                (Mask::new(std::iter::repeat(u32::MAX), size), may_stop)
            }
        };
        for &id in self.settings.stop_token_ids.iter().filter(|&&id| (id as usize) < size) {
            mask.set(id, may_stop);
        }
        let turnings = self.sections.iter().flat_map(Sections::turnings);
        choices.into_iter().flatten().chain(turnings).for_each(|id| mask.set(id, true));
        mask
    }

    /// Tokens that the constraint forces next, which are the ones that `sample` would give. None
    /// come before the first token. More may follow once these are accepted.
    pub(crate) fn forced_tokens(&self) -> impl Iterator<Item = u32> + '_ {
        let of_matcher = self.matcher.as_ref().map_or(&[][..], Matcher::forced_tokens);
        let forced = self.sections.as_ref().and_then(Sections::forced).unwrap_or(of_matcher);
        forced.iter().copied().take_while(|&id| self.may_continue(id))
    }

    /// Accepts and returns at most `most` forced tokens.
    pub(crate) fn take_forced_tokens(&mut self, most: usize) -> Result<Vec<u32>> {
        let mut taken = Vec::new();
        loop {
            let next: Vec<u32> = self.forced_tokens().take(most - taken.len()).collect();
            if next.is_empty() {
                return Ok(taken);
            }
            self.advance(&next)?;
            taken.extend(next);
        }
    }

    /// Whether the text so far fits the constraint, if there is one.
    pub(crate) fn is_satisfied(&self) -> bool {
        self.matcher.as_ref().is_none_or(Matcher::is_satisfied)
    }

    /// Whether a stop id was accepted, or the constraint lets nothing else follow.
    pub(crate) fn is_complete(&self) -> bool {
        let awaits_the_model = self.matcher.as_ref().is_some_and(Matcher::awaits_the_model);
        self.is_stopped()
            || self.sections.as_ref().is_some_and(Sections::has_ended)
            || !awaits_the_model && self.is_satisfied() && !self.has_text_to_offer()
    }

    /// Whether the last token was only the model's way out of its value, and is no part of the answer.
    pub(crate) fn has_left(&self) -> bool {
        self.has_left
    }

    /// For an answer at its limit: completes it if it could go on only with an ornament, such as a unit.
    pub(crate) fn complete_if_whole(&mut self) -> Result<()> {
        let is_whole = self.is_satisfied() && !self.has_text_to_offer();
        let Some(mut ended) = self.matcher.as_ref().filter(|_| is_whole).cloned() else {
            return Ok(());
        };
        match ended.finish() {
            Ok(()) => self.matcher = Some(ended),
            // It may be invalid only for being cut off.
            Err(fault) if fault.kind() == ErrorKind::InvalidAnswer => {}
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    /// What the model wrote and what that converts to, where values are converted.
    pub(crate) fn transcript(&self) -> Option<&Transcript> {
        self.matcher
            .as_ref()?
            .transcript()
            .filter(|_| self.sections.as_ref().is_none_or(Sections::is_in_text))
    }

    fn text_matcher(&self) -> Option<&Matcher> {
        self.sections.as_ref().map_or(self.matcher.as_ref(), Sections::text_matcher)
    }

    pub(crate) fn constrains_text(&self) -> bool {
        self.text_matcher().is_some()
    }

    /// Whether the text comes from the [transcript](Self::transcript).
    pub(crate) fn converts_text(&self) -> bool {
        self.text_matcher().and_then(Matcher::transcript).is_some()
    }

    pub(crate) fn stop_token_ids(&self) -> &[u32] {
        &self.settings.stop_token_ids
    }

    /// Whether a space at the very start of the answer's bytes lies outside the constraint, and
    /// must be left out of the text. Always so where the tokenizer's decoder strips that space
    /// itself; never without a constraint. It does not change during the answer.
    pub(crate) fn drops_leading_space(&self) -> bool {
        self.text_matcher().is_some_and(Matcher::drops_leading_space)
    }

    /// From the raw logits, before penalties and masks. `None` unless the settings ask for them.
    pub(crate) fn logprobs(
        &self,
        logits: &[f32],
        id: u32,
        byte_range: Range<usize>,
    ) -> Option<TokenLogprobs> {
        let alternatives = self.settings.logprobs?;
        Some(TokenLogprobs::new(logits, id, byte_range, alternatives, self.vocabulary_size))
    }

    fn load(&mut self, logits: &[f32]) -> Result<()> {
        self.check_not_stopped()?;
        self.scores.clear();
        self.scores.extend_from_slice(logits);
        check_finite(logits)?;
        self.width = logits.len().min(self.vocabulary_size);
        self.scores.truncate(self.width);
        Ok(())
    }

    fn process(&mut self) -> Result<()> {
        let biases = self.settings.logit_bias.iter().map(|(&id, &bias)| (id, bias));
        for (id, bias) in biases.chain(self.settings.token_rules.biases(self.history.tokens())) {
            penalty::adjust(&mut self.scores, id, |score| score + bias);
        }
        self.history.penalise(&mut self.scores, &self.settings);
        self.apply_constraint()?;
        self.apply_bans();
        Ok(())
    }

    fn apply_constraint(&mut self) -> Result<()> {
        let is_free = |sections: &Sections| sections.choices().is_none() && sections.may_stop();
        if self.matcher.is_none() && self.sections.as_ref().is_none_or(is_free) {
            return Ok(());
        }
        let forced = self.turn()?.or_else(|| self.forced_tokens().next());
        if let Some(only) = if forced.is_some() { forced } else { self.steer()? } {
            let score = self.scores[only as usize].max(f32::MIN);
            self.scores.fill(f32::NEG_INFINITY);
            self.scores[only as usize] = score;
            return Ok(());
        }
        if !self.is_satisfied() && !self.has_text_to_offer() {
            bail!(
                InvalidConstraint,
                "the constraint can only go on with a stop token, or with a token that the model \
                 cannot produce; remove that stop token id, or change the constraint"
            );
        }
        self.mask().apply(&mut self.scores);
        Ok(())
    }

    /// The token that leads into another section, if the model wants to go there.
    fn turn(&mut self) -> Result<Option<u32>> {
        let sections = self.sections.as_mut().filter(|sections| sections.awaits_a_wish());
        let Some(sections) = sections else { return Ok(None) };
        let wish = Ranking::new(&self.scores).best().ok_or_else(no_token)?.id;
        let granted = sections.grant(wish, self.settings.stop_token_ids.contains(&wish));
        Ok(granted.filter(|&id| (id as usize) < self.width))
    }

    /// Shows the matcher what the model wants. Returns that token if the answer ends on it.
    fn steer(&mut self) -> Result<Option<u32>> {
        if !self.matcher.as_ref().is_some_and(Matcher::awaits_the_model) {
            return Ok(None);
        }
        let (banned, is_long_enough) = (self.banned(), self.is_long_enough());
        let ranked = Ranking::new(&self.scores).top(banned.len() + 2);
        let mut free = ranked.iter().filter(|token| !banned.contains(&token.id));
        let wanted = free.next().or(ranked.first());
        let (Some(&wanted), Some(matcher)) = (wanted, &mut self.matcher) else { return Ok(None) };
        let is_stop = self.settings.stop_token_ids.contains(&wanted.id);
        let rival = free
            .next()
            .filter(|rival| rival.value > wanted.value - RIVAL_GAP)
            .map(|rival| rival.id);
        let may_end = is_long_enough || matcher.allowed().is_zero();
        if let Some(id) = matcher.steer(Wish { id: wanted.id, is_stop, rival, may_end })? {
            penalty::adjust(&mut self.scores, id, |_| wanted.value);
        }
        let has_ended = !matcher.awaits_the_model();
        self.has_left = has_ended && !is_stop;
        Ok(has_ended.then_some(wanted.id))
    }

    fn is_long_enough(&self) -> bool {
        self.history.answer().len() >= self.settings.min_new_tokens
    }

    fn banned(&self) -> Vec<u32> {
        let SamplerSettings { token_rules, stop_token_ids, .. } = &*self.settings;
        let is_first = self.history.answer().is_empty();
        let mut banned = token_rules.banned(self.history.tokens(), is_first, stop_token_ids);
        banned.extend(self.history.ngram_repeats(self.settings.no_repeat_ngram_size));
        if !self.is_long_enough() {
            banned.extend(stop_token_ids);
        }
        banned
    }

    /// Bans give way where they would leave no token, so that a constraint can always be finished.
    fn apply_bans(&mut self) {
        let mut lost = Vec::new();
        for id in self.banned().into_iter().map(|id| id as usize) {
            if let Some(score) = self.scores.get_mut(id).filter(|score| score.is_finite()) {
                lost.push((id, std::mem::replace(score, f32::NEG_INFINITY)));
            }
        }
        if !lost.is_empty() && !self.scores.iter().any(|score| score.is_finite()) {
            lost.into_iter().for_each(|(id, score)| self.scores[id] = score);
        }
    }

    fn has_text_to_offer(&self) -> bool {
        let offers = |matcher: &Matcher| matcher.allowed().iter().any(|id| self.may_continue(id));
        self.matcher.as_ref().is_none_or(offers)
    }

    /// Whether the model has a logit for `id`, as far as is known, and it does not end the answer.
    fn may_continue(&self, id: u32) -> bool {
        (id as usize) < self.width && !self.settings.stop_token_ids.contains(&id)
    }

    fn is_stopped(&self) -> bool {
        self.history.answer().last().is_some_and(|id| self.settings.stop_token_ids.contains(id))
    }

    fn check_not_stopped(&self) -> Result<()> {
        if self.is_stopped() {
            bail!(InvalidArgument, "a stop token has ended the output; roll back or reset first");
        }
        Ok(())
    }

    /// Moves past one token that is allowed, or several that are forced.
    fn advance(&mut self, ids: &[u32]) -> Result<()> {
        let is_stop = matches!(ids, [id] if self.settings.stop_token_ids.contains(id));
        let is_stop = is_stop && !self.sections.as_ref().is_some_and(Sections::is_on_trial);
        match (&mut self.sections, &mut self.matcher) {
            _ if self.has_left => return Ok(()),
            (sections, matcher) if is_stop => {
                sections.as_mut().map_or(Ok(()), Sections::stop)?;
                matcher.as_mut().map_or(Ok(()), Matcher::finish)?;
            }
            (Some(sections), matcher) => {
                sections.advance(ids, matcher)?;
                self.has_left = sections.has_left();
                if sections.tokens() <= self.history.answer().len() && !self.has_left {
                    self.history.truncate(sections.tokens());
                    self.has_taken_back = true;
                    return Ok(());
                }
            }
            (None, Some(matcher)) => matcher.accept(ids)?,
            (None, None) => {}
        }
        self.history.extend(ids);
        Ok(())
    }
}

pub(crate) fn check_finite(logits: &[f32]) -> Result<()> {
    // No early exit, so that the loop is vectorised.
    let is_bad = |logit: &f32| u32::from(logit.is_nan() | (*logit == f32::INFINITY));
    if logits.iter().fold(0, |bad, logit| bad | is_bad(logit)) != 0 {
        bail!(
            Engine,
            "the model produced NaN or infinite logits; try the f32 precision or another \
                 device, and check that its weights are not damaged"
        );
    }
    Ok(())
}

fn no_token() -> Error {
    error!(
        Engine,
        "the model gave no allowed token a finite logit; try the f32 precision, and check that \
         the tokenizer belongs to the model"
    )
}
