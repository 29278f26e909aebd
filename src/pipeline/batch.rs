//! Several requests at once, sharing the decoder's steps.

use std::collections::VecDeque;
use std::fmt;

use ndarray::{Array2, s};

use super::alone::Alone;
use super::conversation::{Conversation, Feed};
use super::model::LoadedModel;
use super::session::Lease;
use super::shared_prefill::prefill_together;
use super::task::{Step, Task};
use super::{Answer, Generation, GenerationOptions};
use crate::concurrency::Cancel;
use crate::concurrency::threads::on_large_stack;
use crate::error::{ErrorKind, Result};
use crate::text::Message;

/// Requests that run together, each with its own messages and options. Each item is the index that
/// [`add`](Self::add) gave and the whole answer, in the order in which they end.
///
/// Requests that were added before a pull start together, and neighbours that begin alike compute
/// that part once. Later ones start when those have ended. Each has a row of the KV cache.
pub struct Batch {
    lease: Lease,
    added: usize,
    waiting: VecDeque<Member>,
    /// One for each row of the conversation.
    running: Vec<Member>,
    ended: VecDeque<Member>,
}

struct Member {
    index: usize,
    task: Task,
    outcome: Result<()>,
}

impl Member {
    fn note(&mut self, outcome: Result<()>) {
        self.outcome = self.task.settle(outcome);
    }

    fn has_ended(&self) -> bool {
        self.outcome.is_err() || self.task.answer.finish_reason.is_some()
    }
}

impl Batch {
    pub(super) fn new(lease: Lease) -> Self {
        Self {
            lease,
            added: 0,
            waiting: VecDeque::new(),
            running: Vec::new(),
            ended: VecDeque::new(),
        }
    }

    /// Checks a request, and returns its index. They count from 0.
    ///
    /// # Errors
    ///
    /// As [`Session::generate`](crate::Session::generate). The batch is then as it was.
    pub fn add(&mut self, messages: &[Message], options: &GenerationOptions) -> Result<usize> {
        let task = Task::new(self.lease.parts().0, messages, options)?;
        self.waiting.push_back(Member { index: self.added, task, outcome: Ok(()) });
        self.added += 1;
        Ok(self.added - 1)
    }

    /// The next request to end, as a generation that has nothing left to pull.
    pub(crate) fn next_ended(&mut self) -> Option<(usize, Generation, Result<()>)> {
        while self.ended.is_empty() {
            let first = self.running.first().or(self.waiting.front())?;
            // A cancel that ends the wait also ends that request, without running anything.
            match self.lease.wait_for_turn(&first.task.cancel) {
                Ok(()) => self.advance(),
                Err(error) if error.kind() == ErrorKind::Cancelled => self.run_first_alone(),
                Err(error) => {
                    let first = self.waiting.pop_front();
                    self.ended.extend(first.map(|first| Member { outcome: Err(error), ..first }));
                }
            }
            if self.running.is_empty() {
                self.lease.give_up_turn();
            }
        }
        let Member { index, task, outcome } = self.ended.pop_front()?;
        Some((index, Generation::new(task, None, Vec::new()), outcome))
    }

    fn advance(&mut self) {
        let starts = self.running.is_empty();
        if starts {
            // Beams need rows of their own, and without a cache there is nothing to share.
            let (plain, others) =
                self.waiting.drain(..).partition::<VecDeque<_>, _>(|member| member.task.is_plain());
            (self.running, self.waiting) = (plain.into(), others);
            if self.running.is_empty() {
                return self.run_first_alone();
            }
        }
        // Taken out, so that a panic leaves no rows that belong to nobody.
        let (mut members, (model, conversation)) =
            (std::mem::take(&mut self.running), self.lease.parts());
        let outcome = on_large_stack(|| {
            let run = if starts { start } else { step };
            run(model, conversation, &mut members)?;
            let kept = Vec::from_iter((0..members.len()).filter(|&row| !members[row].has_ended()));
            // The last row stays, for the next request that begins as it does.
            conversation.select_rows(&if kept.is_empty() { vec![members.len() - 1] } else { kept })
        });
        for mut member in members {
            if !member.has_ended() {
                member.outcome = outcome.clone();
            }
            member.task.release_text();
            if member.has_ended() {
                self.ended.push_back(member)
            } else {
                self.running.push(member)
            }
        }
    }

    fn run_first_alone(&mut self) {
        let Some(mut member) = self.waiting.pop_front() else { return };
        let (model, conversation) = self.lease.parts();
        while !member.has_ended() {
            let mut alone = Alone { model, conversation, task: &mut member.task };
            member.outcome = on_large_stack(|| alone.next_piece().map(drop));
        }
        self.ended.push_back(member);
    }
}

fn start(
    model: &LoadedModel,
    conversation: &mut Conversation,
    members: &mut [Member],
) -> Result<()> {
    let prompts = Vec::from_iter(
        members.iter().map(|member| (&member.task.request.plan, &member.task.cancel)),
    );
    let prefilled = prefill_together(model, conversation, &prompts)?;
    for (member, (report, logits)) in members.iter_mut().zip(prefilled) {
        member.task.note_prefill(&report);
        let outcome = logits.and_then(|logits| member.task.absorb(model, &Step::FIRST, &logits));
        member.note(outcome.map(drop));
    }
    Ok(())
}

fn step(
    model: &LoadedModel,
    conversation: &mut Conversation,
    members: &mut [Member],
) -> Result<()> {
    let (mut feeds, mut steps) = (Vec::new(), Vec::new());
    for (row, member) in members.iter_mut().enumerate() {
        let joined = join(model, conversation, row, &mut member.task).unwrap_or_else(|error| {
            member.note(Err(error));
            None
        });
        let (feed, step) = joined.unzip();
        feeds.push(feed.unwrap_or_default());
        steps.push(step);
    }
    // One request's cancel must not stop a step that others are part of.
    let (logits, mut first) = (conversation.step(feeds, &Cancel::new())?, 0);
    for (member, step) in members.iter_mut().zip(steps) {
        let Some(step) = step else { continue };
        let outcome =
            member.task.absorb(model, &step, &logits.slice(s![first..first + step.logits, ..]));
        member.note(outcome.map(drop));
        first += step.logits;
    }
    Ok(())
}

/// A task's part in the shared step. `None` if it has had to take its step apart.
fn join(
    model: &LoadedModel,
    conversation: &mut Conversation,
    row: usize,
    task: &mut Task,
) -> Result<Option<(Feed, Step)>> {
    task.cancel.check()?;
    let step = task.next_step()?;
    let (plan, cancel) = (&task.request.plan, &task.cancel);
    let logits = if step.logits == 0 {
        Array2::default((0, 0))
    } else if let Some(inputs) = conversation.continuation(row, model, plan, &step.fed, cancel)? {
        return Ok(Some(((inputs, step.logits), step)));
    } else {
        conversation.feed(row, model, plan, &step.fed, step.logits, cancel)?
    };
    task.absorb(model, &step, &logits).map(|_| None)
}

impl Iterator for Batch {
    type Item = (usize, Result<Answer>);

    fn next(&mut self) -> Option<Self::Item> {
        let (index, generation, outcome) = self.next_ended()?;
        Some((index, outcome.and_then(|()| generation.finish())))
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("added", &self.added).finish_non_exhaustive()
    }
}
