//! The generation loop for a task that has a conversation to itself.

use ndarray::Array2;

use super::FinishReason;
use super::beams::Search;
use super::conversation::{Conversation, PrefillReport};
use super::model::LoadedModel;
use super::task::{Step, Task};
use crate::error::{ErrorKind, Result};

pub(super) struct Alone<'a> {
    pub(super) model: &'a LoadedModel,
    pub(super) conversation: &'a mut Conversation,
    pub(super) task: &'a mut Task,
}

impl Alone<'_> {
    /// Adds the piece to the answer too. Empty only at the end.
    pub(super) fn next_piece(&mut self) -> Result<String> {
        if let Some(beams) = self.task.request.beams {
            let mut search =
                Search::new(beams, self.task.request.draft.fork(), self.task.answer.clone())?;
            match self.search(&mut search) {
                Err(error) if error.kind() == ErrorKind::Cancelled => search.cancel(),
                outcome => outcome?,
            }
            self.conversation.keep_first_row()?;
            search.report(&mut self.task.answer);
            return Ok(self.task.answer.text.clone());
        }
        loop {
            let outcome = self.advance();
            self.task.settle(outcome)?;
            let piece = self.task.release_text();
            if !piece.is_empty() || self.task.answer.finish_reason.is_some() {
                return Ok(piece);
            }
        }
    }

    /// Runs to the end, since the best beam is not known before.
    fn search(&mut self, search: &mut Search) -> Result<()> {
        if search.answers().is_empty() {
            return Ok(());
        }
        let mut logits = self.prefill()?;
        loop {
            let sources = search.advance(&logits, &self.model.description.tokenizer)?;
            self.task.note_token();
            if sources.is_empty() {
                return Ok(());
            }
            let Task { request, cancel, .. } = &*self.task;
            if !request.uses_cache {
                self.conversation.forget();
            }
            logits = self.conversation.feed_rows(
                self.model,
                &request.plan,
                &sources,
                &search.answers(),
                cancel,
            )?;
        }
    }

    /// One step of the decoder, and one choice.
    fn advance(&mut self) -> Result<()> {
        if !self.task.answer.token_ids.is_empty() {
            let mut step = self.task.next_step()?;
            let room = self.conversation.room_for_guesses(0, self.model, step.fed.len());
            self.task.guess(&mut step, room);
            let logits = if step.logits == 0 { Array2::default((0, 0)) } else { self.feed(&step)? };
            match self.task.absorb(self.model, &step, &logits)? {
                0 => Ok(()),
                wrong => self.conversation.cut(0, wrong),
            }
        } else if self.task.request.draft.sampler.is_complete() {
            // A constraint may allow only the empty text.
            self.task.answer.finish_reason = Some(FinishReason::Stop);
            Ok(())
        } else {
            let logits = self.prefill()?;
            self.task.absorb(self.model, &Step::FIRST, &logits).map(drop)
        }
    }

    fn prefill(&mut self) -> Result<Array2<f32>> {
        let (Task { request, cancel, .. }, mut report) = (&*self.task, PrefillReport::default());
        self.conversation.keep_first_row()?;
        if !request.uses_cache {
            self.conversation.forget();
        }
        let logits =
            self.conversation.prefill(0, self.model, &request.plan, 1, &mut report, cancel);
        self.task.note_prefill(&report);
        logits
    }

    fn feed(&mut self, step: &Step) -> Result<Array2<f32>> {
        let Task { request, answer, cancel, .. } = &*self.task;
        if request.uses_cache {
            return self.conversation.feed(
                0,
                self.model,
                &request.plan,
                &step.fed,
                step.logits,
                cancel,
            );
        }
        self.conversation.forget();
        let earlier = &answer.token_ids[..answer.token_ids.len() - 1];
        let whole = request.plan.followed_by(&[earlier, &step.fed].concat());
        self.conversation.prefill(
            0,
            self.model,
            &whole,
            step.logits,
            &mut Default::default(),
            cancel,
        )
    }
}
