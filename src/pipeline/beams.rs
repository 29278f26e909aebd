//! Beam search, with the choices that transformers makes when `early_stopping` is false.

use ndarray::Array2;

use super::draft::{Draft, contiguous};
use super::{Answer, FinishReason, Sequence};
use crate::error::{ErrorKind, Result};
use crate::text::Tokenizer;

#[derive(Clone, Copy)]
pub(super) struct BeamSettings {
    pub(super) width: usize,
    pub(super) length_penalty: f32,
    pub(super) returned: usize,
}

pub(super) struct Search {
    settings: BeamSettings,
    /// One for each row of the decoder, best first. All have the same number of tokens.
    running: Vec<Beam>,
    /// At most `width`, best first.
    finished: Vec<Sequence>,
    /// Under a constraint, only a beam that ends by itself is valid.
    is_constrained: bool,
}

struct Beam {
    draft: Draft,
    answer: Answer,
    /// The sum over its tokens, after penalties.
    logprob: f32,
}

struct Continuation {
    row: usize,
    id: u32,
    logprob: f32,
}

impl Search {
    pub(super) fn new(settings: BeamSettings, draft: Draft, answer: Answer) -> Result<Self> {
        let is_constrained = draft.sampler.is_constrained();
        let mut search =
            Self { settings, running: Vec::new(), finished: Vec::new(), is_constrained };
        let mut beam = Beam { draft, answer, logprob: 0.0 };
        // A constraint may allow only the empty text.
        match beam.draft.reason_to_end(0)? {
            Some(reason) => search.finish(beam, reason),
            None => search.running.push(beam),
        }
        Ok(search)
    }

    /// The tokens of each running beam.
    pub(super) fn answers(&self) -> Vec<&[u32]> {
        self.running.iter().map(|beam| &beam.answer.token_ids[..]).collect()
    }

    /// Extends the beams by a token, given each one's logits. Returns the row that each new beam
    /// came from, and none when the search is over.
    pub(super) fn advance(
        &mut self,
        logits: &Array2<f32>,
        tokenizer: &Tokenizer,
    ) -> Result<Vec<usize>> {
        let width = self.settings.width;
        let (mut running, mut sources) = (Vec::new(), Vec::new());
        for (rank, Continuation { row, id, logprob }) in self.rank(logits)?.into_iter().enumerate()
        {
            if running.len() == width {
                break;
            }
            let Beam { draft, answer, .. } = &self.running[row];
            let mut beam = Beam { draft: draft.fork(), answer: answer.clone(), logprob };
            let reason = beam.draft.sampler.accept(id).and_then(|()| {
                beam.draft.record(
                    id,
                    Some(contiguous(logits.row(row))),
                    tokenizer,
                    &mut beam.answer,
                );
                beam.draft.reason_to_end(beam.answer.token_ids.len())
            });
            let Some(reason) = survivor(reason, rank == 0 && self.leads(&beam))? else { continue };
            // One valid answer is worth keeping, whatever its rank.
            let is_first_valid = self.is_constrained
                && reason == Some(FinishReason::Stop)
                && self
                    .finished
                    .first()
                    .is_none_or(|best| best.finish_reason != FinishReason::Stop);
            match reason {
                Some(reason) if rank < width || is_first_valid => self.finish(beam, reason),
                // It is only here as a reserve, to keep the search at its width.
                Some(_) => {}
                None => {
                    beam.draft.release_text(&mut beam.answer);
                    running.push(beam);
                    sources.push(row);
                }
            }
        }
        self.running = running;
        Ok(if self.may_improve() { sources } else { Vec::new() })
    }

    /// Lets the running beams compete as they are.
    pub(super) fn cancel(&mut self) {
        for beam in std::mem::take(&mut self.running) {
            self.finish(beam, FinishReason::Cancelled);
        }
        // Even a beam that had ended is not known to be the best.
        self.finished.iter_mut().for_each(|found| found.finish_reason = FinishReason::Cancelled);
    }

    pub(super) fn report(mut self, answer: &mut Answer) {
        self.finished.truncate(self.settings.returned);
        let best = self.finished.first().expect("a search ends only with a finished beam").clone();
        answer.usage.completion_tokens = best.token_ids.len();
        answer.text = best.text;
        answer.token_ids = best.token_ids;
        answer.finish_reason = Some(best.finish_reason);
        answer.stop_token_id = best.stop_token_id;
        answer.logprobs = best.logprobs;
        answer.warnings = best.warnings;
        answer.sequences = self.finished;
    }

    /// Enough of the best continuations that `width` go on even if every beam offers every stop.
    fn rank(&mut self, logits: &Array2<f32>) -> Result<Vec<Continuation>> {
        let stops = self.running[0].draft.sampler.stop_token_ids().len();
        let count = (1 + stops.max(1)) * self.settings.width;
        let (mut all, is_leading) = (Vec::new(), self.leads(&self.running[0]));
        for (row, beam) in self.running.iter_mut().enumerate() {
            let tokens = beam.draft.sampler.continuations(contiguous(logits.row(row)), count);
            all.extend(survivor(tokens, row == 0 && is_leading)?.into_iter().flatten().map(
                |token| Continuation { row, id: token.id, logprob: beam.logprob + token.value },
            ));
        }
        all.sort_by(|a, b| b.logprob.total_cmp(&a.logprob));
        all.truncate(count);
        Ok(all)
    }

    fn finish(&mut self, mut beam: Beam, finish_reason: FinishReason) {
        let score = self.score(&beam);
        beam.answer.finish_reason = Some(finish_reason);
        beam.draft.release_text(&mut beam.answer);
        let Answer { text, token_ids, stop_token_id, logprobs, warnings, .. } = beam.answer;
        let rank = |reason, score| (self.is_constrained && reason == FinishReason::Stop, score);
        let place = self.finished.partition_point(|other| {
            rank(other.finish_reason, other.score) >= rank(finish_reason, score)
        });
        let sequence =
            Sequence { text, token_ids, finish_reason, stop_token_id, logprobs, warnings, score };
        self.finished.insert(place, sequence);
        self.finished.truncate(self.settings.width);
    }

    /// Whether no beam that has ended by itself is as good.
    fn leads(&self, beam: &Beam) -> bool {
        let is_better = |found: &Sequence| {
            found.finish_reason == FinishReason::Stop && found.score >= self.score(beam)
        };
        !self.finished.iter().any(is_better)
    }

    fn score(&self, beam: &Beam) -> f32 {
        let length = beam.answer.token_ids.len() + usize::from(beam.answer.stop_token_id.is_some());
        let divisor = (length.max(1) as f64).powf(self.settings.length_penalty.into());
        // JSON has no infinity.
        ((f64::from(beam.logprob) / divisor) as f32).clamp(f32::MIN, f32::MAX)
    }

    /// A guess, which takes the best running beam at its present length.
    fn may_improve(&self) -> bool {
        let worst = self.finished.get(self.settings.width - 1);
        self.running
            .first()
            .is_some_and(|best| worst.is_none_or(|worst| self.score(best) > worst.score))
    }
}

/// A value that cannot be made valid costs only its own beam, unless that is the best. Then it is
/// what the model reads, and any other beam would pass off a misreading as valid.
fn survivor<T>(outcome: Result<T>, is_best: bool) -> Result<Option<T>> {
    match outcome {
        Err(fault) if fault.kind() == ErrorKind::InvalidAnswer && !is_best => Ok(None),
        outcome => outcome.map(Some),
    }
}
