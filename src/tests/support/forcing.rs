//! The logits of a model that is made to give a chosen answer.

use std::sync::{Arc, Mutex};

use ndarray::{Array2, Axis};

use super::user;
use crate::family::Plan;
use crate::pipeline::job::{AnswerWriter, Job, Step, Want};
use crate::pipeline::request::Request;
use crate::pipeline::scheduler::{KvRows, Scheduler};
use crate::{Model, Result};

struct Forcing {
    answer: Vec<u32>,
    logits: Arc<Mutex<Vec<Array2<f32>>>>,
}

impl Job for Forcing {
    fn advance(&mut self, _: &mut AnswerWriter, step: &Step<'_>) -> Result<Vec<Want>> {
        let mut all = self.logits.lock().unwrap();
        all.push(step.logits[0].clone());
        let next =
            || Want { from_row: 0, after_prompt: self.answer[..all.len()].into(), logits: 1 };
        Ok(Vec::from_iter((all.len() < self.answer.len()).then(next)))
    }
}

/// The logits that predict each token of `answer`.
pub(crate) fn logits_along(model: &Model, plan: &Plan, answer: &[u32]) -> Array2<f32> {
    logits_in(&mut KvRows::new(&model.0).unwrap(), model, plan, answer).0
}

/// Also returns how many of the prompt's tokens the rows held already.
pub(crate) fn logits_in(
    rows: &mut KvRows,
    model: &Model,
    plan: &Plan,
    answer: &[u32],
) -> (Array2<f32>, usize) {
    let (logits, mut scheduler) = (Arc::default(), Scheduler::default());
    let options = super::options(serde_json::json!({ "raw": true }));
    let mut request = Request::new(&model.0, &[user("a")], &options).unwrap();
    request.plan = plan.clone();
    request.job = Box::new(Forcing { answer: answer.into(), logits: Arc::clone(&logits) });
    scheduler.add(request);
    while !scheduler.has_news(crate::pipeline::scheduler::Until::End) {
        scheduler.tick(&model.0, rows);
    }
    let cached = scheduler.take_ended().unwrap().into_answer().unwrap().usage.cached_tokens;
    let logits = logits.lock().unwrap();
    let views = Vec::from_iter(logits.iter().map(|row| row.view()));
    (ndarray::concatenate(Axis(0), &views).unwrap(), cached)
}
