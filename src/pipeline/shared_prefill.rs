//! The prefill of several prompts. Neighbours stay in one row for as long as they are alike.

use std::ops::Range;
use std::time::Instant;

use ndarray::{Array2, s};

use super::conversation::{CHUNK, Conversation, Feed, PrefillReport, SMALLEST_CHUNK};
use super::model::LoadedModel;
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::family::{Embedding, GraphOrigin, Plan, shared_tokens};

/// The logits after a prompt, or the fault that was its own.
type Prefilled = (PrefillReport, Result<Array2<f32>>);

struct Prompt<'a> {
    plan: &'a Plan,
    cancel: &'a Cancel,
    embedding: Embedding<'a>,
    /// Tokens in common with the prompt before.
    shared: usize,
    report: PrefillReport,
    outcome: Option<Result<Array2<f32>>>,
}

/// Leaves one row for each prompt, in their order.
pub(super) fn prefill_together(
    model: &LoadedModel,
    conversation: &mut Conversation,
    requests: &[(&Plan, &Cancel)],
) -> Result<Vec<Prefilled>> {
    let mut prompts = Vec::<Prompt<'_>>::new();
    for &(plan, cancel) in requests {
        let embedding =
            Embedding::new(&*model.description.embedder, &model.networks.encoders, plan);
        let shared = prompts.last().map_or(0, |before| common(model, before.plan, plan));
        prompts.push(Prompt {
            plan,
            cancel,
            embedding,
            shared,
            report: PrefillReport::default(),
            outcome: None,
        });
    }
    let first = prompts[0].plan;
    let rows = 0..conversation.row_count();
    let best = rows.max_by_key(|&row| conversation.reusable(row, model, first)).unwrap_or(0);
    conversation.select_rows(&[best])?;
    conversation.rewind(0, model, first, first.ids.len() - 1)?;
    prompts[0].report.cached_tokens = conversation.len(0);

    // The prompts in each row. The first of them leads: it supplies the row's inputs.
    let mut groups = Vec::from_iter(std::iter::once(0..prompts.len()));
    loop {
        groups = fork(model, conversation, &groups, &mut prompts)?;
        let active = groups.iter().filter(|group| prompts[group.start].outcome.is_none()).count();
        if active == 0 {
            break;
        }
        let tokens = (CHUNK / active).max(SMALLEST_CHUNK);
        let feeds = (groups.iter().enumerate()).map(|(row, group)| {
            next_chunk(model, conversation, row, &mut prompts[group.clone()], tokens)
        });
        let feeds = Vec::from_iter(feeds);
        let wanted = Vec::from_iter(feeds.iter().map(|(_, logits)| *logits));

        let started = Instant::now();
        let (logits, mut next) = (conversation.step(feeds, &Cancel::new())?, 0);
        for (group, wanted) in groups.iter().zip(wanted) {
            let leader = &mut prompts[group.start];
            if leader.outcome.is_none() {
                leader.report.decoder += started.elapsed();
                leader.outcome =
                    (wanted > 0).then(|| Ok(logits.slice(s![next..next + wanted, ..]).to_owned()));
            }
            next += wanted;
        }
    }
    let finish = |prompt: Prompt<'_>| {
        let report = PrefillReport { vision: prompt.embedding.vision_time, ..prompt.report };
        (report, prompt.outcome.expect("the loop ends when each has one"))
    };
    Ok(prompts.into_iter().map(finish).collect())
}

/// The tokens that one row can compute for both. Each runs its own last token, for its logits.
fn common(model: &LoadedModel, one: &Plan, other: &Plan) -> usize {
    let [one_is_long, other_is_long] = [one, other].map(|plan| model.is_long(plan.ids.len()));
    // An export cannot be told that a short step belongs to a long sequence.
    if one_is_long != other_is_long
        || (one_is_long && model.networks.encoders.origin != GraphOrigin::Built)
    {
        return 0;
    }
    let same = shared_tokens((&one.ids, &one.spans), (&other.ids, &other.spans));
    one.boundary_before(same.min(one.ids.len() - 1).min(other.ids.len() - 1))
}

/// Gives a row of its own to each prompt that parts from its neighbour here, or has lost its leader.
fn fork(
    model: &LoadedModel,
    conversation: &mut Conversation,
    groups: &[Range<usize>],
    prompts: &mut [Prompt<'_>],
) -> Result<Vec<Range<usize>>> {
    let (mut forked, mut sources, mut new_leaders) =
        (Vec::<Range<usize>>::new(), Vec::new(), Vec::new());
    for (row, group) in groups.iter().enumerate() {
        for index in group.clone() {
            if index > group.start {
                if prompts[index].shared > conversation.len(row)
                    && prompts[index - 1].outcome.is_none()
                {
                    forked.last_mut().expect("its leader came before").end += 1;
                    continue;
                }
                new_leaders.push((forked.len(), index));
            }
            forked.push(index..index + 1);
            sources.push(row);
        }
    }
    conversation.select_rows(&sources)?;
    for (row, index) in new_leaders {
        conversation.rewind(row, model, prompts[index].plan, prompts[index].plan.ids.len() - 1)?;
        prompts[index].report.cached_tokens = conversation.len(row);
    }
    Ok(forked)
}

/// Stops where the first of the group parts from the others.
fn next_chunk(
    model: &LoadedModel,
    conversation: &Conversation,
    row: usize,
    group: &mut [Prompt<'_>],
    tokens: usize,
) -> Feed {
    let together = group[1..].iter().map(|prompt| prompt.shared).min();
    let leader = &mut group[0];
    let len = leader.plan.ids.len();
    let end = conversation.chunk_end(row, model, leader.plan, tokens).min(together.unwrap_or(len));
    if leader.outcome.is_some() || end <= conversation.len(row) {
        return Feed::default();
    }
    match leader
        .cancel
        .check()
        .and_then(|()| leader.embedding.embed(conversation.len(row)..end, leader.cancel))
    {
        Ok(inputs) => (inputs, usize::from(end == len)),
        Err(error) => {
            leader.outcome = Some(Err(error));
            Feed::default()
        }
    }
}
