//! Under seeded random joins, cancels and deadlines, each request gets what it gets alone.

use rand::rngs::ChaCha12Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::backend::Traits;
use crate::tests::support::scripted::chaotic;
use crate::tests::support::*;
use crate::{
    Answer, Cancel, ErrorKind, FinishReason, LoadOptions, Message, Model, Result, Role, Streamed,
};

on_each_exact_path!(on_an_engine);

const FAMILIES: [&str; 7] =
    ["idefics3", "gemma3", "mistral", "phi3", HYBRIDS[0], HYBRIDS[1], "gemma4"];

struct Scheduled {
    messages: Vec<Message>,
    values: Value,
    cancel: Cancel,
    pieces: String,
    end: Option<Result<Box<Answer>>>,
}

fn random_request(model: &Model, random: &mut ChaCha12Rng) -> (Vec<Message>, Value) {
    let text =
        ["What?", "What is it?", &"the sum of ".repeat(9)].choose(random).unwrap().to_string();
    let sees = model.info()["image_placeholder"].is_string() && random.random_bool(0.5);
    let name = ["sign.png", "window.png"].choose(random).unwrap();
    let question = if sees { about(picture(name), &text) } else { user(&text) };
    let system = random.random_bool(0.3).then(|| Message::new(Role::System).text("Be brief."));
    let kinds = [
        json!({ "ignore_eos": true, "max_new_tokens": 40 }),
        json!({ "ignore_eos": true, "max_new_tokens": 150 }),
        json!({ "temperature": 1.2, "seed": random.random::<u32>() }),
        json!({ "regex": "[a-z]{2} is the sum of [0-9] and so on" }),
        json!({ "json_schema": { "type": "array", "items": { "enum": ["the", "sum"] }, "maxItems": 2 } }),
        json!({ "num_beams": random.random_range(2..5), "ignore_eos": true }),
        json!({ "num_beams": 2, "regex": "[a-z]{3} and [0-9]" }),
        json!({ "use_cache": false, "max_new_tokens": 3 }),
        json!({ "choice": ["the sum", "the", "so on"], "choice_probabilities": true, "max_new_tokens": 30 }),
        json!({}),
    ];
    let mut values = json!({ "max_new_tokens": random.random_range(1..12), "temperature": 0 });
    values["logprobs"] = json!(random.random_bool(0.7).then_some(0));
    values
        .as_object_mut()
        .unwrap()
        .extend(kinds.choose(random).unwrap().as_object().unwrap().clone());
    (system.into_iter().chain([question]).collect(), values)
}

/// `deadlines` are in milliseconds. Any but 0 make the schedule depend on the machine.
fn run_schedule(model: &Model, seed: u64, deadlines: &[u64]) -> Vec<Scheduled> {
    let (mut random, mut all) = (ChaCha12Rng::seed_from_u64(seed), Vec::<Scheduled>::new());
    let mut batch = model.session().unwrap().batch().unwrap();
    batch.keep_prefixes(seed as usize % 5);
    while all.len() < 24 || all.iter().any(|request| request.end.is_none()) {
        while all.len() < 24 && random.random_bool(0.3) {
            let (messages, values) = random_request(model, &mut random);
            let mut options = options(values.clone());
            // Compiling a constraint may take all the time.
            let may_time_out = options.constraint.is_none() && random.random_bool(0.2);
            options.timeout_ms = deadlines.choose(&mut random).copied().filter(|_| may_time_out);
            assert_eq!(batch.add(&messages, &options).unwrap(), all.len());
            let (cancel, pieces) = (options.cancel, String::new());
            all.push(Scheduled { messages, values, cancel, pieces, end: None });
        }
        if let Some(request) = all.choose(&mut random).filter(|_| random.random_bool(0.08)) {
            request.cancel.cancel();
        }
        if random.random_bool(0.5) {
            let stepped = batch.step();
            for (index, delta) in stepped.deltas {
                assert!(all[index].end.is_none());
                all[index].pieces.push_str(&delta.text);
            }
            stepped
                .ended
                .into_iter()
                .for_each(|(index, end)| all[index].end = Some(end.map(Box::new)));
            continue;
        }
        let Some((index, streamed)) = batch.next_piece() else { continue };
        assert!(all[index].end.is_none());
        match streamed {
            Streamed::Piece(piece) => all[index].pieces.push_str(&piece),
            Streamed::Ended(end) => all[index].end = Some(end),
        }
    }
    assert!(batch.is_empty() && batch.next_piece().is_none());
    all
}

fn assert_as_if_alone(model: &Model, seed: u64, deadlines: &[u64]) {
    let mut whole = 0;
    for Scheduled { messages, values, pieces, end, .. } in run_schedule(model, seed, deadlines) {
        let (alone, case) =
            (ask(model, &messages, values.clone()), format!("seed {seed}: {values}"));
        let answer = match end.unwrap() {
            Ok(answer) => answer,
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::DeadlineExceeded, "{case}: {error}");
                assert!(alone.text.starts_with(&pieces), "{case}");
                continue;
            }
        };
        assert_eq!(pieces, answer.text, "{case}");
        if answer.finish_reason == Some(FinishReason::Cancelled) {
            let is_search = values["num_beams"].is_number();
            assert!(is_search || alone.token_ids.starts_with(&answer.token_ids), "{case}");
            continue;
        }
        assert_eq!(
            (&answer.text, answer.finish_reason),
            (&alone.text, alone.finish_reason),
            "{case}"
        );
        assert_same(&answer, &alone);
        whole += 1;
    }
    assert!(whole >= 6, "seed {seed}: only {whole} requests ran to their end");
}

#[test]
fn on_the_scripted_decoder() {
    let plain = Traits::default();
    let kinds = [
        plain,
        Traits { takes_guesses: true, shares_prefixes: true, frees_windows: true, ..plain },
        Traits { pads_rows: true, is_interruptible: false, favours_first_step: true, ..plain },
    ];
    for seed in 0..24 {
        let loading = LoadOptions {
            kv_cache_bytes: [None, Some(300_000)][seed / 12],
            ..LoadOptions::default()
        };
        let family = ["idefics3", "qwen2_vl", "mistral", "phi3"][seed % 4];
        let (model, _) = chaotic(fixture(family), &loading, kinds[seed % 3]);
        assert_as_if_alone(&model, seed as u64, &[0, 1, 3]);
    }
}

fn on_an_engine(loading: &LoadOptions) {
    for (seed, family) in (100..).zip(FAMILIES) {
        // So tight that the tiny Qwen3.5's requests must give up their rows.
        let kv_cache_bytes = HYBRIDS.contains(&family).then_some(900_000);
        let loading = LoadOptions { kv_cache_bytes, ..loading.clone() };
        assert_as_if_alone(&load_fixture(family, &loading), seed, &[0]);
    }
}

/// Its kernels differ with the number of tokens in a step, so a near tie may fall either way.
#[cfg(feature = "openvino")]
#[test]
fn on_openvino_in_int8_each_token_has_about_the_logprob_that_it_has_alone() {
    let loading = load_options(crate::Backend::OpenVino, crate::Precision::Int8);
    for (seed, family) in (100..).zip(FAMILIES) {
        let (model, mut gaps) = (load_fixture(family, &loading), Vec::new());
        let schedules = [seed, seed + 10].map(|seed| run_schedule(&model, seed, &[]));
        for Scheduled { messages, values, end, .. } in schedules.into_iter().flatten() {
            let answer = end.unwrap().unwrap();
            let options = options(values);
            // A list of choices adds to the prompt, and Phi-3 rotates a step's tokens by its end.
            if answer.token_ids.is_empty() || options.constraint.is_some() {
                continue;
            }
            let plan = plan(&model, &messages, &options.for_plan());
            let logits = logits_along(&model, &plan, &answer.token_ids);
            for (entry, logits) in answer.logprobs.iter().flatten().zip(logits.outer_iter()) {
                let alone = logits[entry.id as usize] - logits.exp().sum().ln();
                gaps.push(f64::from(entry.logprob - alone).abs());
            }
        }
        assert!(gaps.len() > 20 && mean(&gaps) < 0.05, "{family}: {gaps:?}");
    }
}
