//! Turns, edits, stops and cancels, in any order.

use rand::rngs::ChaCha12Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::tests::models::parity::EXACT;
use crate::tests::support::cases::{self, Tensors};
use crate::tests::support::scripted::scripted;
use crate::tests::support::*;
use crate::{Backend, ErrorKind, LoadOptions, Message, Role};

on_each_exact_path!(
    any_sequence_of_turns_gives_the_answers_of_a_fresh_session,
    one_more_turn_is_the_whole_list_again,
);
on_each_engine!(the_public_embeddings_are_the_oracles,);

fn reply(text: &str) -> Message {
    Message::new(Role::Assistant).text(text)
}

fn any_sequence_of_turns_gives_the_answers_of_a_fresh_session(loading: &LoadOptions) {
    for (name, seed) in [("idefics3", 1), ("qwen2_vl", 2), ("mistral", 3), ("phi3", 4)] {
        let (model, mut random) = (load_fixture(name, loading), ChaCha12Rng::seed_from_u64(seed));
        let sees = model.info()["image_placeholder"].is_string();
        let (session, mut turns, mut reused) = (model.session().unwrap(), Vec::<Message>::new(), 0);
        for _ in 0..30 {
            // Going back is an edit, or with the same question, a regeneration.
            turns.truncate(2 * random.random_range(0..=3));
            let text = ["What?", "And the total?", "Why"].choose(&mut random).unwrap();
            let image = ["sign.png", "shapes.png"]
                .choose(&mut random)
                .filter(|_| sees && random.random_bool(0.4));
            turns.push(image.map_or(user(text), |name| about(picture(name), text)));

            let mut values = json!({ "max_new_tokens": 6, "logprobs": 3, "seed": random.random::<u32>(), "temperature": 1, "top_k": 0, "top_p": 1 });
            let unstopped = ask(&model, &turns, values.clone());
            match (
                random.random_range(0..3),
                unstopped.token_ids.get(2),
                unstopped.text.chars().nth(2),
            ) {
                (0, Some(id), _) => values["stop_token_ids"] = json!([id]),
                (1, _, Some(character)) => values["stop_strings"] = json!([character]),
                _ => {}
            }
            let options = options(values.clone());
            let mut generation = session.generate(&turns, &options).unwrap();
            generation
                .by_ref()
                .take(random.random_range(0..3))
                .for_each(|piece| drop(piece.unwrap()));
            let answer = match random.random_range(0..4) {
                0 => {
                    options.cancel.cancel();
                    generation.finish().unwrap()
                }
                1 => generation.answer().clone(),
                _ => generation.finish().unwrap(),
            };
            let mut fresh = ask(&model, &turns, values);
            fresh.token_ids.truncate(answer.token_ids.len());
            fresh.logprobs.iter_mut().for_each(|all| all.truncate(answer.token_ids.len()));
            assert_same(&answer, &fresh);
            reused += answer.usage.cached_tokens;
            turns.push(reply(&answer.text));
        }
        assert!(reused > 100, "{name}: {reused}");
    }
}

#[test]
fn a_reply_that_tokenises_otherwise_is_reused_only_as_far_as_it_agrees() {
    let (model, _) = scripted(fixture("llama"), &["Q", "Ġ", "t", "h", "e", "<|im_end|>"]);
    let session = model.session().unwrap();
    let first = session.generate(&[user("hi")], &options(json!({}))).unwrap().finish().unwrap();
    assert_eq!((&*first.text, first.token_ids.len()), ("Q the", 5));
    let second =
        session.continue_with(&[user("more")], &options(json!({}))).unwrap().finish().unwrap();
    assert_eq!(second.usage.cached_tokens, first.usage.prompt_tokens + 1);
}

fn one_more_turn_is_the_whole_list_again(loading: &LoadOptions) {
    let model = load_fixture("qwen2_vl", loading);
    let (session, values) =
        (model.session().unwrap(), json!({ "regex": "[a-z]{5}", "logprobs": 0 }));
    let mut turns = Vec::new();
    for question in
        [about(picture("sign.png"), "What?"), user("Why?"), about(picture("window.png"), "And?")]
    {
        let cancelled = options(json!({}));
        cancelled.cancel.cancel();
        session.continue_with(&[user("Never mind.")], &cancelled).unwrap().finish().unwrap();

        turns.push(question);
        let answer = session
            .continue_with(&turns[turns.len() - 1..], &options(values.clone()))
            .unwrap()
            .finish()
            .unwrap();
        assert_same(&answer, &ask(&model, &turns, values.clone()));
        assert_eq!(
            answer.usage.prompt_tokens,
            model.count_tokens(&turns, &options(json!({}))).unwrap()
        );
        turns.push(reply(&answer.text));
    }
}

#[test]
fn the_oldest_turns_are_dropped_only_on_request_and_no_more_than_needed() {
    let model = load_exact(fixture("llama"), Backend::Auto);
    let system = Message::new(Role::System).text("Be brief.");
    let mut messages = vec![system.clone()];
    messages
        .extend((0..20).flat_map(|turn| [user(&format!("Question {turn}?")), reply("An answer.")]));
    messages.push(user("The last?"));
    let count = |messages: &[Message]| model.count_tokens(messages, &options(json!({}))).unwrap();
    assert!(count(&messages) > 256);
    assert_fails(
        model.generate(&messages, &options(json!({}))),
        ErrorKind::ContextOverflow,
        &["256"],
    );

    let shorter = (1..messages.len())
        .step_by(2)
        .map(|start| [std::slice::from_ref(&system), &messages[start..]].concat());
    let longest_to_fit = shorter.into_iter().find(|kept| count(kept) + 10 <= 256).unwrap();
    let answer = ask(
        &model,
        &messages,
        json!({ "max_new_tokens": 10, "logprobs": 0, "drop_oldest_turns": true }),
    );
    assert_eq!(answer.usage.prompt_tokens, count(&longest_to_fit));
    assert_same(
        &answer,
        &ask(&model, &longest_to_fit, json!({ "max_new_tokens": 10, "logprobs": 0 })),
    );
}

fn the_public_embeddings_are_the_oracles(backend: Backend) {
    let (model, tensors) =
        (load_exact(fixture("qwen2_vl"), backend), Tensors::of_fixture("qwen2_vl"));
    let case = &cases::of_fixture("qwen2_vl")[3];
    let embedded = model.embed(&case.messages(), &case.options()).unwrap();
    assert_eq!(embedded.token_ids, case.prompt_token_ids);
    let positions = tensors.matrix::<i64>(case, "positions").unwrap();
    assert_eq!((embedded.axes, &embedded.positions[..]), (3, positions.as_slice().unwrap()));
    let values =
        ndarray::Array2::from_shape_vec((positions.nrows(), embedded.width), embedded.values)
            .unwrap();
    assert_close(&values, &tensors.matrix(case, "embeddings").unwrap(), EXACT, "embeddings");
}
