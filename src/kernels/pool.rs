//! Spreading an operator's work over a crew's threads.

use std::any::Any;
use std::panic::resume_unwind;
use std::sync::Mutex;

use super::crew::Crew;
use super::simd::{InstructionSet, Work};
use crate::concurrency::threads::{catch, lock};

#[derive(Clone, Copy)]
pub(super) struct Pool<'a> {
    pub(super) instructions: InstructionSet,
    pub(super) crew: &'a Crew,
}

impl Pool<'_> {
    /// A share's panic must not end the thread that helps, so it goes on from the calling one.
    pub(super) fn run<W: Work>(self, shares: impl IntoIterator<Item = W>) {
        let shares = Vec::from_iter(shares.into_iter().map(|share| Mutex::new(Some(share))));
        let (instructions, panic) = (self.instructions, Mutex::new(None::<Box<dyn Any + Send>>));
        let run = |index: usize| {
            let Some(share) = lock(&shares[index]).take() else { return };
            if let Err(cause) = catch(|| instructions.run(share)) {
                *lock(&panic) = Some(cause);
            }
        };
        match shares.len() {
            0 => {}
            1 => run(0),
            count => self.crew.spread(count, &run),
        }
        if let Some(cause) = lock(&panic).take() {
            resume_unwind(cause);
        }
    }
}
