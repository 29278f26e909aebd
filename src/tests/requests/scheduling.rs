//! When a batch's requests run, and what they share.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::backend::Traits;
use crate::tests::support::scripted::{Log, Work, chaotic, made_up};
use crate::tests::support::*;
use crate::{Answer, Batch, ErrorKind, LoadOptions, Model, Streamed};

fn exactly(tokens: usize) -> Value {
    json!({ "max_new_tokens": tokens, "ignore_eos": true, "temperature": 0 })
}

fn batch_on(name: &str, loading: &LoadOptions, traits: Traits) -> (Model, Batch, Log) {
    let (model, log) = chaotic(fixture(name), loading, traits);
    let batch = model.session().unwrap().batch().unwrap();
    (model, batch, log)
}

/// Of keys and values in f32.
fn token_bytes(name: &str) -> usize {
    let whole: Value = read_json(&fixture(name).join("config.json"));
    let config = whole.get("text_config").unwrap_or(&whole);
    let size = |key: &str| config[key].as_u64().unwrap();
    let head =
        config["head_dim"].as_u64().unwrap_or(size("hidden_size") / size("num_attention_heads"));
    (size("num_hidden_layers") * size("num_key_value_heads") * head * 2 * 4) as usize
}

fn answers(batch: &mut Batch) -> Vec<Answer> {
    BTreeMap::from_iter(batch).into_values().map(Result::unwrap).collect()
}

#[test]
fn short_requests_pass_through_while_a_long_one_runs() {
    let (_, mut batch, log) = batch_on("llama", &LoadOptions::default(), Traits::default());
    batch.add(&[user("long")], &options(exactly(100))).unwrap();
    for index in 1..=20 {
        batch.add(&[user(&format!("short {index}"))], &options(exactly(3))).unwrap();
        assert_eq!(batch.next().unwrap().0, index);
    }
    assert_eq!(answers(&mut batch).len(), 1);
    // One more where the first two prompts part.
    assert_eq!(log.take_steps().len(), 101);
}

#[test]
fn where_a_first_step_is_favoured_only_a_lone_prompt_gets_a_long_one() {
    let traits = Traits { pads_rows: true, favours_first_step: true, ..Traits::default() };
    let (_, mut batch, log) = batch_on("idefics3", &LoadOptions::default(), traits);
    let mut steps_for = |digits: &[&str]| {
        for digit in digits {
            batch.add(&[user(&digit.repeat(1100))], &options(exactly(1))).unwrap();
        }
        answers(&mut batch);
        log.take_steps()
    };
    // The second starts from the template's first tokens, which count towards its step.
    for (digit, holds_some) in [("1", false), ("2", true)] {
        let steps = steps_for(&[digit]);
        let first = &steps[0][0];
        assert_eq!((steps.len(), first.held + first.fed, first.held > 0), (2, 1024, holds_some));
    }
    assert!(steps_for(&["3", "4"]).iter().flatten().all(|row| row.fed <= 256));
}

#[test]
fn where_rows_are_padded_requests_start_in_waves() {
    let traits = Traits { pads_rows: true, ..Traits::default() };
    let (_, mut batch, _) = batch_on("llama", &LoadOptions::default(), traits);
    batch.add(&[user("first")], &options(exactly(50))).unwrap();
    batch.next_piece().unwrap();
    for tokens in [20, 1] {
        batch.add(&[user("later")], &options(exactly(tokens))).unwrap();
    }
    assert_eq!(Vec::from_iter(batch.map(|(index, _)| index)), [0, 2, 1]);
}

#[test]
fn a_flood_of_short_prompts_starves_neither_a_picture_nor_a_long_prompt() {
    for slow in [about(picture("sign.png"), "Well?"), user(&"7".repeat(400))] {
        let (_, mut batch, _) = batch_on("idefics3", &LoadOptions::default(), Traits::default());
        batch.add(&[slow], &options(exactly(1))).unwrap();
        let mut added = 0;
        let has_ended = (0..400).any(|round| {
            while added < round + 12 {
                added = batch
                    .add(&[user(&format!("{added} {}", "8".repeat(40)))], &options(exactly(1)))
                    .unwrap();
            }
            batch.next().unwrap().0 == 0
        });
        assert!(has_ended);
    }
}

#[test]
fn requests_of_every_kind_can_be_stopped_for_room_and_beams_then_share_their_prompt_again() {
    let long = |mut values: Value| {
        values["max_new_tokens"] = json!(150);
        values["ignore_eos"] = json!(true);
        values
    };
    let question = [about(picture("sign.png"), "Well?")];
    for kind in [
        json!({ "num_beams": 2 }),
        json!({ "regex": "([a-z] and so on ){60}" }),
        json!({ "temperature": 1, "seed": 2 }),
    ] {
        let run = |kv_cache_bytes| {
            let loading = LoadOptions { kv_cache_bytes, ..LoadOptions::default() };
            let (_, mut batch, log) = batch_on("idefics3", &loading, Traits::default());
            batch.add(&[user("first")], &options(exactly(200))).unwrap();
            batch.add(&question, &options(long(kind.clone()))).unwrap();
            let answer = answers(&mut batch).remove(1);
            (answer, log.take_steps().iter().flatten().map(|row| row.fed).sum::<usize>())
        };
        let (free, fed_freely) = run(None);
        let rows = if free.sequences.is_empty() { 1 } else { 2 };
        let tokens = 20 + rows * free.usage.prompt_tokens + (rows + 1) * 80;
        let (stopped, fed) = run(Some(tokens * token_bytes("idefics3")));
        assert_same(&stopped, &free);
        let again = fed - fed_freely;
        assert!((1..free.usage.prompt_tokens + rows * 150).contains(&again), "{kind}: {again}");
    }
}

#[test]
fn a_prefix_that_rows_share_counts_once_where_it_is_stored_once() {
    let loading =
        LoadOptions { kv_cache_bytes: Some(600 * token_bytes("llama")), ..LoadOptions::default() };
    let most_rows = [false, true].map(|shares_prefixes| {
        let (_, mut batch, log) =
            batch_on("llama", &loading, Traits { shares_prefixes, ..Traits::default() });
        for index in 0..4 {
            batch
                .add(&[user(&format!("{} {index}", "7".repeat(150)))], &options(exactly(5)))
                .unwrap();
        }
        answers(&mut batch);
        log.take_steps().iter().map(Vec::len).max().unwrap()
    });
    assert_eq!(most_rows, [2, 4]);
}

#[test]
fn a_prefix_is_computed_once_whichever_requests_share_it() {
    let (model, mut batch, log) = batch_on("idefics3", &LoadOptions::default(), Traits::default());
    let questions =
        [("sign.png", "A?"), ("window.png", "A?"), ("sign.png", "B?"), ("window.png", "C?")]
            .map(|(name, text)| [about(picture(name), text)]);
    let plans = questions.each_ref().map(|messages| plan(&model, messages, &Default::default()));
    for messages in &questions[..3] {
        batch.add(messages, &options(exactly(20))).unwrap();
    }
    while !matches!(batch.next_piece().unwrap(), (1, Streamed::Piece(_))) {}
    batch.add(&questions[3], &options(exactly(20))).unwrap();

    let cached =
        Vec::from_iter(answers(&mut batch).iter().map(|answer| answer.usage.cached_tokens));
    let alike = |one: usize, other: usize| {
        plans[one].ids.iter().zip(&plans[other].ids).take_while(|(a, b)| a == b).count()
    };
    assert_eq!(cached, [0, plans[0].spans[0].tokens.start, alike(0, 2), alike(1, 3)]);
    let views = log.take().iter().filter(|work| **work == Work::View).count();
    assert_eq!(views, plans[0].spans.len() + plans[1].spans.len());
}

#[test]
fn a_running_answer_gets_a_token_after_each_view_of_anothers_picture() {
    let (model, mut batch, log) = batch_on("idefics3", &LoadOptions::default(), Traits::default());
    batch.add(&[user("hi")], &options(exactly(100))).unwrap();
    batch.next_piece().unwrap();
    let photo = [about(picture("chart.png"), "Well?")];
    batch.add(&photo, &options(exactly(1))).unwrap();
    log.take();
    assert_eq!(batch.next().unwrap().0, 1);

    let work = log.take();
    let after_views = Vec::from_iter(work.windows(2).filter(|pair| pair[0] == Work::View));
    assert_eq!(after_views.len(), plan(&model, &photo, &Default::default()).spans.len());
    for pair in after_views {
        let Work::Step(rows) = &pair[1] else { panic!("two views in a row") };
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row.fed)), [1, 0]);
    }
}

#[test]
fn rows_stay_within_their_budget_and_a_stopped_one_catches_up() {
    let loading =
        LoadOptions { kv_cache_bytes: Some(400 * token_bytes("llama")), ..LoadOptions::default() };
    let (model, mut batch, log) = batch_on("llama", &loading, Traits::default());
    let questions = ["a", "b", "c", "d", "e"].map(|text| [user(text)]);
    for messages in &questions {
        batch.add(messages, &options(exactly(150))).unwrap();
    }
    let answers = answers(&mut batch);

    let steps = log.take_steps();
    let tokens = steps.iter().map(|rows| rows.iter().map(|row| row.held + row.fed).sum::<usize>());
    assert!((390..=400).contains(&tokens.max().unwrap()));
    let fed: usize = steps.iter().flatten().map(|row| row.fed).sum();
    let needed: usize = answers.iter().map(|answer| answer.usage.prompt_tokens + 149).sum();
    assert!(needed < fed && fed < 2 * needed, "{fed} for {needed}");
    for (answer, messages) in answers.iter().zip(&questions) {
        assert_same(answer, &ask(&model, messages, exactly(150)));
    }
}

/// A row's work is 3 steps of 20 ms, and that of all the rows is far over the deadline.
#[test]
fn a_rows_deadline_counts_its_own_work() {
    let slow = |_: crate::tests::support::scripted::Seen<'_>, _: &mut [f32]| {
        std::thread::sleep(Duration::from_millis(20));
    };
    let (model, _) = made_up(fixture("llama"), &LoadOptions::default(), Traits::default(), slow);
    let mut batch = model.session().unwrap().batch().unwrap();
    for (index, tokens) in [3; 40].into_iter().chain([200]).enumerate() {
        let mut options = options(exactly(tokens));
        options.timeout_ms = Some(1500);
        batch.add(&[user(&index.to_string())], &options).unwrap();
    }
    let mut ends = BTreeMap::from_iter(batch);
    assert_fails(ends.remove(&40).unwrap(), ErrorKind::DeadlineExceeded, &["timeout_ms"]);
    assert!(ends.into_values().all(|end| end.unwrap().token_ids.len() == 3));
}

/// Its window is a few tokens, so the first turn's pages are gone by the end of the second.
#[cfg(all(feature = "onnx", target_arch = "x86_64"))]
#[test]
fn a_sliding_layer_that_has_freed_a_prefix_computes_it_again() {
    use crate::tests::requests::sessions::ask_as_if_fresh;
    use crate::{Message, Role};
    let roomy = Edited::of("mistral").json("config.json", |config| {
        config["max_position_embeddings"] = json!(2048);
    });
    let model =
        Model::load(roomy, &load_options(crate::Backend::Onnx, crate::Precision::Int8)).unwrap();
    let session = model.session().unwrap();
    let question = |end: &str| user(&format!("{} {end}", "7".repeat(300)));
    assert_eq!(ask_as_if_fresh(&model, &session, &[question("Why?")]), 0);
    assert!(ask_as_if_fresh(&model, &session, &[question("How?")]) > 300);
    let reply = Message::new(Role::Assistant).text("8".repeat(400));
    assert!(ask_as_if_fresh(&model, &session, &[question("How?"), reply, user("So?")]) > 300);
    assert_eq!(ask_as_if_fresh(&model, &session, &[question("Why?")]), 0);
}

#[test]
fn ended_requests_lend_their_prefixes_while_there_is_room() {
    let cached_when_asked_again = |kept, kv_cache_bytes| {
        let loading = LoadOptions { kv_cache_bytes, ..LoadOptions::default() };
        let traits = Traits { shares_prefixes: true, ..Traits::default() };
        let (model, _) = chaotic(fixture("llama"), &loading, traits);
        let mut batch = model.session().unwrap().batch().unwrap();
        batch.keep_prefixes(kept);
        let options = options(json!({ "raw": true, "max_new_tokens": 2 }));
        let is_cached = ["1", "2", "3", "2", "1"].map(|digit| {
            batch
                .add_request(model.request(&[user(&digit.repeat(40))], &options).unwrap())
                .unwrap();
            batch.next().unwrap().1.unwrap().usage.cached_tokens > 10
        });
        [is_cached[3], is_cached[4]]
    };
    assert_eq!(cached_when_asked_again(0, None), [false, false]);
    assert_eq!(cached_when_asked_again(2, None), [true, false]);
    assert_eq!(cached_when_asked_again(4, None), [true, true]);
    assert_eq!(cached_when_asked_again(4, Some(1000)), [false, false]);
}

#[test]
fn a_request_joins_only_its_own_models_batch() {
    let [one, other] =
        [(); 2].map(|()| chaotic(fixture("llama"), &LoadOptions::default(), Traits::default()).0);
    let request = one.request(&[user("hi")], &options(json!({}))).unwrap();
    let added = other.session().unwrap().batch().unwrap().add_request(request);
    assert_fails(added, ErrorKind::InvalidArgument, &["another model"]);
}
