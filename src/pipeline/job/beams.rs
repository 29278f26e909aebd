//! Beam search, with the choices that transformers makes when `early_stopping` is false.

use super::{AnswerWriter, Job, Step, Want, contiguous};
use crate::error::{ErrorKind, Result};
use crate::request::{Answer, FinishReason, GenerationOptions, Sequence};

pub(crate) struct BeamSearch {
    width: usize,
    length_penalty: f32,
    returned: usize,
    /// One for each row, best first. All have the same number of tokens.
    running: Vec<Beam>,
    /// At most `width`, best first.
    finished: Vec<Sequence>,
    /// Under a constraint, only a beam that ends by itself is valid.
    is_constrained: bool,
}

struct Beam {
    writer: AnswerWriter,
    /// The sum over its tokens, after penalties.
    logprob: f32,
}

struct Continuation {
    row: usize,
    id: u32,
    logprob: f32,
}

impl Job for BeamSearch {
    fn advance(&mut self, writer: &mut AnswerWriter, step: &Step<'_>) -> Result<Vec<Want>> {
        self.begin(writer);
        // A constraint may allow only the empty text.
        let wants = if writer.sampler.is_complete() {
            self.finish_all(FinishReason::Stop);
            Vec::new()
        } else {
            self.extend(step)?
        };
        if self.may_improve() {
            return Ok(wants);
        }
        self.report(&mut writer.answer);
        Ok(Vec::new())
    }

    fn width(&self) -> usize {
        self.width
    }

    /// Lets the running beams compete as they are.
    fn cancel(&mut self, writer: &mut AnswerWriter) {
        self.begin(writer);
        self.finish_all(FinishReason::Cancelled);
        // Even a beam that had ended is not known to be the best.
        self.finished.iter_mut().for_each(|found| found.finish_reason = FinishReason::Cancelled);
        self.report(&mut writer.answer);
    }
}

impl BeamSearch {
    pub(crate) fn new(width: usize, options: &GenerationOptions) -> Self {
        Self {
            width,
            length_penalty: options.length_penalty(),
            returned: options.num_return_sequences(),
            running: Vec::new(),
            finished: Vec::new(),
            is_constrained: options.constraint.is_some() || options.tools.is_some(),
        }
    }

    fn begin(&mut self, empty: &AnswerWriter) {
        if self.running.is_empty() {
            self.running.push(Beam { writer: empty.fork(), logprob: 0.0 });
        }
    }

    /// Extends the beams by a token.
    fn extend(&mut self, step: &Step<'_>) -> Result<Vec<Want>> {
        let (mut running, mut wants) = (Vec::new(), Vec::new());
        for (rank, Continuation { row, id, logprob }) in self.rank(step)?.into_iter().enumerate() {
            if running.len() == self.width {
                break;
            }
            let mut beam = Beam { writer: self.running[row].writer.fork(), logprob };
            let reason = beam.writer.sampler.accept(id).and_then(|()| {
                beam.writer.record(
                    id,
                    Some(contiguous(step.logits[row].row(0))),
                    step.tokenizer,
                )?;
                beam.writer.reason_to_end(0)
            });
            let Some(reason) = survivor(reason, rank == 0 && self.leads(&beam))? else { continue };
            // One valid answer is worth keeping, whatever its rank.
            let is_first_valid = self.is_constrained
                && reason == Some(FinishReason::Stop)
                && (self.finished.first())
                    .is_none_or(|best| best.finish_reason != FinishReason::Stop);
            match reason {
                Some(reason) if rank < self.width || is_first_valid => self.finish(beam, reason),
                // It is only here as a reserve, to keep the search at its width.
                Some(_) => {}
                None => {
                    beam.writer.release_text();
                    let after_prompt = beam.writer.answer.token_ids.clone();
                    wants.push(Want { from_row: row, after_prompt, logits: 1 });
                    running.push(beam);
                }
            }
        }
        self.running = running;
        Ok(wants)
    }

    fn finish_all(&mut self, reason: FinishReason) {
        std::mem::take(&mut self.running).into_iter().for_each(|beam| self.finish(beam, reason));
    }

    fn report(&mut self, answer: &mut Answer) {
        self.finished.truncate(self.returned);
        let best = self.finished.first().expect("a search ends only with a finished beam").clone();
        answer.usage.completion_tokens = best.token_ids.len();
        answer.usage.reasoning_tokens = best.reasoning_tokens;
        (answer.text, answer.reasoning) = (best.text, best.reasoning);
        answer.tool_calls = best.tool_calls;
        answer.token_ids = best.token_ids;
        answer.finish_reason = Some(best.finish_reason);
        answer.stop_token_id = best.stop_token_id;
        answer.logprobs = best.logprobs;
        answer.warnings = best.warnings;
        answer.sequences = std::mem::take(&mut self.finished);
    }

    /// Enough of the best continuations that `width` go on even if every beam offers every stop.
    fn rank(&mut self, step: &Step<'_>) -> Result<Vec<Continuation>> {
        let stops = self.running[0].writer.sampler.stop_token_ids().len();
        let count = (1 + stops.max(1)) * self.width;
        let (mut all, is_leading) = (Vec::new(), self.leads(&self.running[0]));
        for (row, beam) in self.running.iter_mut().enumerate() {
            let tokens =
                beam.writer.sampler.continuations(contiguous(step.logits[row].row(0)), count);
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
        beam.writer.end(finish_reason);
        let Answer {
            text,
            reasoning,
            tool_calls,
            token_ids,
            stop_token_id,
            logprobs,
            warnings,
            usage,
            ..
        } = beam.writer.answer;
        let rank = |reason, score| (self.is_constrained && reason == FinishReason::Stop, score);
        let place = self.finished.partition_point(|other| {
            rank(other.finish_reason, other.score) >= rank(finish_reason, score)
        });
        let sequence = Sequence {
            text,
            reasoning,
            reasoning_tokens: usage.reasoning_tokens,
            tool_calls,
            token_ids,
            finish_reason,
            stop_token_id,
            logprobs,
            warnings,
            score,
        };
        self.finished.insert(place, sequence);
        self.finished.truncate(self.width);
    }

    /// Whether no beam that has ended by itself is as good.
    fn leads(&self, beam: &Beam) -> bool {
        let is_better = |found: &Sequence| {
            found.finish_reason == FinishReason::Stop && found.score >= self.score(beam)
        };
        !self.finished.iter().any(is_better)
    }

    fn score(&self, beam: &Beam) -> f32 {
        let length = beam.writer.answer.token_ids.len()
            + usize::from(beam.writer.answer.stop_token_id.is_some());
        let divisor = (length.max(1) as f64).powf(self.length_penalty.into());
        // JSON has no infinity.
        ((f64::from(beam.logprob) / divisor) as f32).clamp(f32::MIN, f32::MAX)
    }

    /// A guess, which takes the best running beam at its present length.
    fn may_improve(&self) -> bool {
        let worst = self.finished.get(self.width - 1);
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
