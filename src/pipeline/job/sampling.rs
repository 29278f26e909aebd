//! One token after another. Those that the constraint forces, and any guesses, share a step.

use super::{AnswerWriter, Job, Step, Want, contiguous, guess};
use crate::error::Result;

/// Forced tokens in one step. Each may need a row of logits.
const MOST_FORCED: usize = 64;

/// The tokens that follow the answer in the step under way.
#[derive(Default)]
pub(crate) struct Sampling {
    forced: Vec<u32>,
    guesses: Vec<u32>,
}

impl Job for Sampling {
    fn advance(&mut self, writer: &mut AnswerWriter, step: &Step<'_>) -> Result<Vec<Want>> {
        let mut logits = step.logits[0].outer_iter().map(contiguous);
        let has_logprobs = writer.answer.logprobs.is_some();
        for id in self.forced.drain(..) {
            writer.record(id, has_logprobs.then(|| logits.next()).flatten(), step.tokenizer)?;
        }
        // The logits after a guess are of use only if it was right.
        let mut guesses = std::mem::take(&mut self.guesses).into_iter();
        while writer.reason_to_end(0)?.is_none()
            && let Some(logits) = logits.next()
        {
            let (room, id) = (writer.room(), writer.sampler.sample(logits)?);
            writer.record(id, Some(logits), step.tokenizer)?;
            if guesses.next() != Some(id) || writer.room() >= room {
                break;
            }
        }
        if let Some(reason) = writer.reason_to_end(0)? {
            writer.end(reason);
            return Ok(Vec::new());
        }
        writer.release_text();

        self.forced = writer.sampler.take_forced_tokens(writer.room().min(MOST_FORCED))?;
        let mut after_prompt = [&writer.answer.token_ids[..], &self.forced].concat();
        let mut logits = if has_logprobs { self.forced.len() } else { 0 };
        if writer.reason_to_end(self.forced.len())?.is_none() {
            let room = writer.room() - self.forced.len() - 1;
            if let most @ 1.. = (step.room_for_guesses)(after_prompt.len()).min(room) {
                let tokens = [step.prompt, &after_prompt].concat();
                self.guesses.extend(guess::guesses(&tokens, &writer.sampler).iter().take(most));
                after_prompt.extend(&self.guesses);
            }
            logits += 1 + self.guesses.len();
        } else if logits == 0 {
            // The forced tokens end the answer, with no need of the decoder.
            return self.advance(writer, &Step { logits: &[Default::default()], ..*step });
        } else {
            after_prompt.pop();
        }
        Ok(vec![Want { from_row: 0, after_prompt, logits }])
    }
}
