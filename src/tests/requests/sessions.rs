//! Sessions reuse what they hold, and never give another answer than a fresh one would.

use serde_json::json;

use crate::family::PlanOptions;
use crate::tests::models::parity::EXACT;
use crate::tests::support::*;
use crate::{Backend, ErrorKind, FinishReason, LoadOptions, Message, Model, Role, Session};

on_each_exact_path!(
    a_session_reuses_the_longest_prefix,
    a_session_gives_one_answer_at_a_time,
    a_cancelled_answer_leaves_the_session_usable,
    forced_tokens_get_their_real_log_probabilities,
);
on_each_engine!(a_small_stack_is_enough,);

fn short() -> serde_json::Value {
    json!({ "max_new_tokens": 6, "logprobs": 0, "ignore_eos": true })
}

/// How many tokens were reused.
#[track_caller]
pub(crate) fn ask_as_if_fresh(model: &Model, session: &Session, messages: &[Message]) -> usize {
    let answer = session.generate(messages, &options(short())).unwrap().finish().unwrap();
    assert_same(&answer, &ask(model, messages, short()));
    answer.usage.cached_tokens
}

fn a_session_reuses_the_longest_prefix(loading: &LoadOptions) {
    let model = load_fixture("idefics3", loading);
    let session = model.session().unwrap();
    let first = [about(picture("sign.png"), "What is it?")];
    let plan = plan(&model, &first, &PlanOptions::default());
    assert_eq!(ask_as_if_fresh(&model, &session, &first), 0);
    assert_eq!(ask_as_if_fresh(&model, &session, &first), plan.ids.len() - 1);

    let reply = Message::new(Role::Assistant).text("A sign.");
    let longer = [first[0].clone(), reply, about(picture("shapes.png"), "And this?")];
    assert!(ask_as_if_fresh(&model, &session, &longer) >= plan.ids.len());

    // Its placeholders are the same, and only its pixels differ.
    let mut pixels = picture("sign.png").decode().unwrap().into_owned();
    pixels.iter_mut().for_each(|level| *level = !*level);
    let mut inverted = std::io::Cursor::new(Vec::new());
    pixels.write_to(&mut inverted, image::ImageFormat::Bmp).unwrap();
    let other = [about(crate::Image::from_bytes(inverted.into_inner()).unwrap(), "What is it?")];
    assert_eq!(ask_as_if_fresh(&model, &session, &other), plan.spans[0].tokens.start);
}

fn a_session_gives_one_answer_at_a_time(loading: &LoadOptions) {
    let model = load_fixture("llama", loading);
    let session = model.session().unwrap();
    let mut unfinished =
        session.generate(&[user("one")], &options(json!({ "ignore_eos": true }))).unwrap();
    unfinished.next().unwrap().unwrap();
    assert_fails(session.generate(&[user("two")], &options(short())), ErrorKind::Busy, &["finish"]);
    drop(unfinished);
    let too_long = session.generate(&[user(&"word ".repeat(300))], &options(short()));
    assert_fails(too_long, ErrorKind::ContextOverflow, &["256", "shorten"]);
    assert!(ask_as_if_fresh(&model, &session, &[user("two")]) > 0);
}

fn a_cancelled_answer_leaves_the_session_usable(loading: &LoadOptions) {
    let model = load_fixture("idefics3", loading);
    let (session, question) = (model.session().unwrap(), [about(picture("chart.png"), "Well?")]);
    for pieces in [0, 2] {
        let options = options(json!({ "ignore_eos": true }));
        let mut generation = session.generate(&question, &options).unwrap();
        assert_eq!(generation.by_ref().take(pieces).count(), pieces);
        let tokens = generation.answer().token_ids.len();
        options.cancel.cancel();
        let answer = generation.finish().unwrap();
        assert_eq!(
            (answer.finish_reason, answer.token_ids.len()),
            (Some(FinishReason::Cancelled), tokens)
        );
        ask_as_if_fresh(&model, &session, &question);
    }
}

fn forced_tokens_get_their_real_log_probabilities(loading: &LoadOptions) {
    let (model, question) = (load_fixture("llama", loading), [user("hi")]);
    let answer = ask(
        &model,
        &question,
        json!({ "regex": "[a-z] is the sum of [0-9] and so on", "logprobs": 1 }),
    );
    let logits =
        logits_along(&model, &plan(&model, &question, &PlanOptions::default()), &answer.token_ids);
    let entries = answer.logprobs.unwrap();
    assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.id)), answer.token_ids);
    for (entry, logits) in entries.iter().zip(logits.outer_iter()) {
        let expected = logits[entry.id as usize] - logits.exp().sum().ln();
        assert!((entry.logprob - expected).abs() < EXACT, "{entry:?}, not {expected}");
    }
}

fn a_small_stack_is_enough(backend: Backend) {
    let work = move || {
        let model = load_exact(fixture("idefics3"), backend);
        let schema = json!({ "json_schema": { "enum": [[1], [2]] } });
        ask(&model, &[about(picture("landscape.jpg"), "Which?")], schema).finish_reason
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap();
    assert_eq!(thread.join().unwrap(), Some(FinishReason::Stop));
}
