//! Scoring whole choices: the probability that the answer is each of them, in any usual spelling.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::{AnswerWriter, Job, Step, Want, contiguous};
use crate::error::{Result, bail};
use crate::pipeline::model::LoadedModel;
use crate::request::{ChoiceScores, FinishReason};
use crate::sampler::{TokenLogprobs, check_finite, log_softmax};

const ROWS: usize = 4;
/// Tokens of a row in one step. Each needs logits.
const STRIDE: usize = 8;
/// A spelling that is already this far below its choice's total would add under 0.1% to it.
const NEGLIGIBLE: f32 = 7.0;
/// What ends a choice as well as a stop token does.
const CLOSING_MARKS: [&str; 7] = [".", ",", "!", "\n", "\n\n", ".\n", ".\n\n"];

pub(crate) struct Scoring {
    choices: Vec<String>,
    /// The tokens that end a choice.
    endings: BTreeSet<u32>,
    /// Every spelling's tokens, with its choice.
    spelt: BTreeMap<Vec<u32>, usize>,
    waiting: VecDeque<Spelling>,
    /// One for each row.
    running: Vec<Spelling>,
    scored: Vec<Spelling>,
    /// For each choice, the logarithm of the sum over its scored spellings.
    totals: Vec<f32>,
}

#[derive(Default)]
struct Spelling {
    choice: usize,
    tokens: Vec<u32>,
    /// How many of them have been scored. The ending counts as one more.
    done: usize,
    logprob: f32,
    entries: Vec<TokenLogprobs>,
}

impl Scoring {
    /// `is_exact` allows no other letter case. `limit` is the most tokens that the answer may have.
    pub(crate) fn new(
        model: &LoadedModel,
        choices: &[String],
        is_exact: bool,
        stop_ids: &[u32],
        limit: usize,
    ) -> Result<Self> {
        let width = model.decoder().vocabulary as u32;
        let spell = |text: &str| -> Result<_> {
            let tokens = model.vocabulary.spell(text)?;
            Ok(tokens.filter(|ids| ids.iter().all(|id| *id < width && !stop_ids.contains(id))))
        };
        let mut alike = HashMap::<_, BTreeSet<_>>::new();
        for choice in choices {
            alike.entry(choice.to_lowercase()).or_default().insert(choice);
        }
        let mut spelt = BTreeMap::new();
        for (index, choice) in choices.iter().enumerate() {
            let keeps_case = is_exact || alike[&choice.to_lowercase()].len() > 1;
            let mut is_possible = false;
            for case in cases(choice).into_iter().take(if keeps_case { 1 } else { usize::MAX }) {
                for text in [format!(" {case}"), case] {
                    let Some(tokens) = spell(&text)?.filter(|ids| ids.len() <= limit) else {
                        continue;
                    };
                    // Where two choices differ by a leading space, each keeps its own spelling.
                    let owner = spelt.entry(tokens).or_insert(index);
                    *owner =
                        if text == *choice && choices[*owner] != text { index } else { *owner };
                    is_possible = true;
                }
            }
            if !is_possible {
                bail!(
                    InvalidConstraint,
                    "the model cannot write the choice {:?} in the {limit} tokens that the answer may \
                     have; raise max_new_tokens, or change the choice",
                    crate::error::shortened(choice)
                );
            }
        }
        let mut endings = BTreeSet::from_iter(stop_ids.iter().copied().filter(|&id| id < width));
        for mark in CLOSING_MARKS {
            endings.extend(spell(mark)?.filter(|ids| ids.len() == 1).into_iter().flatten());
        }
        let (waiting, running, scored) = Default::default();
        let (choices, totals) = (choices.to_vec(), vec![f32::MIN; choices.len()]);
        let mut scoring = Self { choices, endings, spelt, waiting, running, scored, totals };
        // With "1" and "1.5", a full stop ends the first only if the answer ends after it.
        let closed = scoring.spelt.iter().flat_map(|(tokens, &choice)| {
            scoring.endings.iter().map(move |&end| ([&tokens[..], &[end]].concat(), choice))
        });
        for (tokens, choice) in
            Vec::from_iter(closed.filter(|(tokens, _)| scoring.leads_on(tokens)))
        {
            scoring.spelt.entry(tokens).or_insert(choice);
        }
        Ok(scoring)
    }

    /// Whether any spelling begins with these tokens.
    fn leads_on(&self, tokens: &[u32]) -> bool {
        self.spelt.range(tokens.to_vec()..).next().is_some_and(|(next, _)| next.starts_with(tokens))
    }

    /// Scores a spelling's next token, or its ending.
    fn score(
        &self,
        spelling: &mut Spelling,
        (logits, logprob): (&[f32], &impl Fn(f32) -> f32),
        writer: &AnswerWriter,
    ) {
        let of = |id: u32| logprob(logits[id as usize]).max(f32::MIN / 1e6);
        if let Some(&id) = spelling.tokens.get(spelling.done) {
            spelling.logprob += of(id);
            spelling.entries.extend(writer.sampler.logprobs(logits, id, 0..0));
        } else {
            let ends = |end: &&u32| !self.leads_on(&[&spelling.tokens[..], &[**end]].concat());
            let endings = self.endings.iter().filter(ends).map(|&end| of(end));
            spelling.logprob += endings.reduce(log_add).unwrap_or(0.0);
        }
        spelling.done += 1;
    }

    /// With the logits after the prompt.
    fn begin(&mut self, logits: &[f32], writer: &AnswerWriter) {
        let logprob = log_softmax(logits);
        for (tokens, &choice) in &self.spelt {
            let mut spelling = Spelling { choice, tokens: tokens.clone(), ..Spelling::default() };
            self.score(&mut spelling, (logits, &logprob), writer);
            self.waiting.push_back(spelling);
        }
        self.waiting.make_contiguous().sort_by(|a, b| b.logprob.total_cmp(&a.logprob));
    }

    fn report(&mut self, writer: &mut AnswerWriter) {
        let (totals, share) = (&self.totals, log_softmax(&self.totals));
        let index = (0..totals.len()).rev().max_by(|&a, &b| totals[a].total_cmp(&totals[b]));
        let index = index.expect("a constraint has a choice");
        let own = self.scored.drain(..).filter(|spelling| spelling.choice == index);
        let mut best = own.max_by(|a, b| a.logprob.total_cmp(&b.logprob)).unwrap_or_default();

        // The mark that ended it is no part of it.
        if let Some((last, own)) = best.tokens.split_last()
            && self.endings.contains(last)
            && self.spelt.get(own) == Some(&index)
        {
            best.tokens.pop();
            best.entries.pop();
        }
        let (answer, end) = (&mut writer.answer, self.choices[index].len());
        for (at, entry) in best.entries.iter_mut().enumerate() {
            entry.byte_range = if at == 0 { 0..end } else { end..end };
        }
        answer.logprobs.iter_mut().for_each(|entries| entries.append(&mut best.entries));
        answer.usage.completion_tokens = best.tokens.len();
        (answer.text, answer.token_ids) = (self.choices[index].clone(), best.tokens);
        answer.finish_reason = Some(FinishReason::Stop);
        let probabilities = totals.iter().map(|&total| share(total).exp()).collect();
        answer.choice = Some(ChoiceScores { index, probabilities });
    }
}

impl Job for Scoring {
    fn advance(&mut self, writer: &mut AnswerWriter, step: &Step<'_>) -> Result<Vec<Want>> {
        let all = step.logits.iter().flat_map(|logits| logits.outer_iter());
        all.map(contiguous).try_for_each(check_finite)?;
        if self.running.is_empty() {
            self.begin(contiguous(step.logits[0].row(0)), writer);
        }
        let mut next = Vec::new();
        for (row, mut spelling) in std::mem::take(&mut self.running).into_iter().enumerate() {
            for logits in step.logits[row].outer_iter().map(contiguous) {
                self.score(&mut spelling, (logits, &log_softmax(logits)), writer);
            }
            next.push((row, spelling));
        }
        let (mut next, mut wants) = (next.into_iter(), Vec::new());
        while wants.len() < ROWS
            && let Some((from_row, spelling)) =
                next.next().or_else(|| self.waiting.pop_front().map(|spelling| (0, spelling)))
        {
            let total = &mut self.totals[spelling.choice];
            if spelling.done > spelling.tokens.len() {
                *total = log_add(*total, spelling.logprob);
                self.scored.push(spelling);
                continue;
            } else if spelling.logprob < *total - NEGLIGIBLE {
                continue;
            }
            let fed = spelling.tokens.len().min(spelling.done - 1 + STRIDE);
            let after_prompt = spelling.tokens[..fed].to_vec();
            wants.push(Want { from_row, after_prompt, logits: fed + 1 - spelling.done });
            self.running.push(spelling);
        }
        if wants.is_empty() {
            self.report(writer);
        }
        Ok(wants)
    }

    fn width(&self) -> usize {
        ROWS.min(self.spelt.len())
    }
}

/// As it is given, and then in small letters, with a capital, with each word's capital, and in capitals.
fn cases(choice: &str) -> [String; 5] {
    let lower = choice.to_lowercase();
    let capitalised = |text: &str| {
        let mut letters = text.chars();
        String::from_iter(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters))
    };
    let title = lower.split_inclusive(' ').map(capitalised).collect();
    [choice.into(), capitalised(&lower), title, lower, choice.to_uppercase()]
}

fn log_add(one: f32, other: f32) -> f32 {
    one.max(other) + (-(one - other).abs()).exp().ln_1p()
}
