//! Beam search, against the sequences that `tools/references/beams.py` records.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::family::PlanOptions;
use crate::tests::models::parity::EXACT;
use crate::tests::requests::sessions::ask_as_if_fresh;
use crate::tests::support::cases::Case;
use crate::tests::support::*;
use crate::{Backend, FinishReason, LoadOptions, Model, Session};

on_each_exact_path!(
    beams_keep_to_a_constraint_and_report_real_logprobs,
    a_cancelled_search_leaves_the_session_usable,
);
on_each_engine!(tiny_models_give_transformers_sequences,);

#[derive(Deserialize)]
pub(crate) struct Reference {
    pub(crate) model: String,
    #[serde(flatten)]
    case: Case,
    sequences: Vec<Expected>,
}

#[derive(Deserialize)]
struct Expected {
    token_ids: Vec<u32>,
    stop_token_id: Option<u32>,
    score: f32,
}

impl Reference {
    pub(crate) fn all(name: &str) -> Vec<Self> {
        let all: Vec<Self> = read_json(&in_repository(&format!("tests/references/{name}.json")));
        assert!(!all.is_empty());
        all
    }

    fn check(&self, model: &Model, use_cache: bool) {
        let (messages, options) = (self.case.messages(), self.case.options());
        assert_eq!(plan(model, &messages, &options.for_plan()).ids, self.case.prompt_token_ids);
        let session = model.session().unwrap();
        // The second search starts from whatever the first left in the cache.
        for _ in 0..2 {
            self.check_search(&session, use_cache);
        }
        ask_as_if_fresh(model, &session, &messages);
    }

    pub(crate) fn check_search(&self, session: &Session, use_cache: bool) {
        let mut options = self.case.options();
        options.use_cache = Some(use_cache);
        let answer = session.generate(&self.case.messages(), &options).unwrap().finish().unwrap();
        assert_eq!(answer.token_ids, self.sequences[0].token_ids, "{} {options:?}", self.model);
        assert_eq!(answer.sequences.len(), self.sequences.len());
        for (got, expected) in answer.sequences.iter().zip(&self.sequences) {
            assert_eq!(
                (&got.token_ids, got.stop_token_id),
                (&expected.token_ids, expected.stop_token_id)
            );
            let tolerance = EXACT * expected.score.abs().max(1.0);
            assert!(
                (got.score - expected.score).abs() < tolerance,
                "{got:?}, not {}",
                expected.score
            );
        }
    }
}

fn tiny_models_give_transformers_sequences(backend: Backend) {
    for references in Reference::all("beams-tiny").chunk_by(|a, b| a.model == b.model) {
        let model = load_exact(fixture(&references[0].model), backend);
        references.iter().for_each(|reference| reference.check(&model, true));
        references[0].check(&model, false);
    }
}

/// Its positions have several axes, and do not count a picture's tokens one by one.
fn beams_keep_to_a_constraint_and_report_real_logprobs(loading: &LoadOptions) {
    let model = load_fixture("qwen2_vl", loading);
    let question = [about(picture("sign.png"), "Which?")];
    let schema = json!({ "type": "array", "items": { "enum": [1, 2, "abc"] }, "minItems": 2, "maxItems": 2 });
    let values = json!({
        "json_schema": schema, "num_beams": 3, "num_return_sequences": 3, "logprobs": 0, "length_penalty": 0,
    });
    let answer = ask(&model, &question, values);
    assert_eq!((answer.sequences.len(), &answer.text), (3, &answer.sequences[0].text));
    let plan = plan(&model, &question, &PlanOptions::default());
    for sequence in answer.sequences {
        assert_eq!(sequence.finish_reason, FinishReason::Stop);
        let items: [Value; 2] = serde_json::from_str(&sequence.text).unwrap();
        assert!(
            items.iter().all(|item| schema["items"]["enum"].as_array().unwrap().contains(item))
        );

        let (logits, entries) =
            (logits_along(&model, &plan, &sequence.token_ids), sequence.logprobs.unwrap());
        assert_eq!(entries.last().unwrap().byte_range.end, sequence.text.len());
        for (entry, logits) in entries.iter().zip(logits.outer_iter()) {
            let expected = logits[entry.id as usize] - logits.exp().sum().ln();
            assert!((entry.logprob - expected).abs() < EXACT, "{entry:?}, not {expected}");
        }
        assert!(
            (entries.iter().map(|entry| entry.logprob).sum::<f32>() - sequence.score).abs() < EXACT
        );
    }
}

fn a_cancelled_search_leaves_the_session_usable(loading: &LoadOptions) {
    let model = load_fixture("idefics3", loading);
    let (session, question) = (model.session().unwrap(), [user("Well?")]);
    // The first cancel comes before the prompt. The second comes long before the context is full.
    for delay in [None, Some(std::time::Duration::from_millis(100))] {
        let options = options(json!({ "num_beams": 16, "ignore_eos": true }));
        let generation = session.generate(&question, &options).unwrap();
        if delay.is_none() {
            options.cancel.cancel();
        }
        let search = std::thread::spawn(|| generation.finish().unwrap());
        std::thread::sleep(delay.unwrap_or_default());
        options.cancel.cancel();
        assert_eq!(search.join().unwrap().finish_reason, Some(FinishReason::Cancelled));
        ask_as_if_fresh(&model, &session, &question);
    }
}
