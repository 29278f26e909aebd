//! A hybrid's session goes back to its snapshots, and never gives another answer than a fresh one.

use rand::rngs::ChaCha12Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::sessions::ask_as_if_fresh;
use crate::family::PlanOptions;
use crate::tests::support::*;
use crate::{ErrorKind, LoadOptions, Message, Role};

on_each_exact_path!(
    later_questions_and_turns_start_from_a_snapshot,
    requests_that_begin_alike_compute_that_once,
    random_turns_edits_and_cancels_give_the_answers_of_a_fresh_run,
);

fn later_questions_and_turns_start_from_a_snapshot(loading: &LoadOptions) {
    for name in HYBRIDS {
        let model = load_fixture(name, loading);
        let session = model.session().unwrap();
        let plan = |messages: &[Message]| plan(&model, messages, &PlanOptions::default());
        let reused = |messages: &[Message]| ask_as_if_fresh(&model, &session, messages);
        // A digit is a token.
        let question = |end: &str| [about(picture("sign.png"), &format!("{}{end}", "7".repeat(60)))];

        let first = plan(&question("1"));
        let after_picture = first.spans.last().unwrap().tokens.end;
        assert_eq!(reused(&question("1")), 0, "{name}");
        assert_eq!(reused(&question("2")), after_picture, "{name}");
        // By now it is known where these questions part.
        let alike = first.ids.iter().zip(plan(&question("3")).ids).take_while(|(a, b)| *a == b);
        assert_eq!(reused(&question("3")), alike.count(), "{name}");

        // The reply is not the one that the model gave.
        let long = question(&"8".repeat(60));
        reused(&long);
        let reply = [Message::new(Role::Assistant).text("A sign."), user("Why?")];
        let header = plan(&long).ids.len() - reused(&[&long[..], &reply].concat());
        assert!((1..20).contains(&header), "{name}: {header} tokens were fed again");
    }
}

fn requests_that_begin_alike_compute_that_once(loading: &LoadOptions) {
    let model = load_fixture(HYBRIDS[1], loading);
    let question = |end: u32| [user(&format!("{}{end}", "7".repeat(20)))];
    let [one, other] = [1, 2].map(|end| plan(&model, &question(end), &PlanOptions::default()).ids);
    let alike = one.iter().zip(other).take_while(|(a, b)| *a == b).count();
    let mut batch = model.session().unwrap().batch().unwrap();
    let mut reused = |ends: &[u32]| {
        for &end in ends {
            batch.add(&question(end), &options(json!({ "max_new_tokens": 2 }))).unwrap();
        }
        let mut all = Vec::from_iter(batch.by_ref().map(|(_, it)| it.unwrap().usage.cached_tokens));
        all.sort_unstable();
        all
    };
    assert_eq!(reused(&[1, 2, 3]), [0, alike, alike]);
    assert_eq!(reused(&[4]), [alike]);
}

#[test]
fn beams_whose_states_cannot_fit_are_refused() {
    let loading = LoadOptions { kv_cache_bytes: Some(500_000), ..LoadOptions::default() };
    let (model, beams) = (load_fixture(HYBRIDS[1], &loading), options(json!({ "num_beams": 16 })));
    assert_fails(model.generate(&[user("Hi")], &beams), ErrorKind::LimitExceeded, &["num_beams"]);
}

fn random_turns_edits_and_cancels_give_the_answers_of_a_fresh_run(loading: &LoadOptions) {
    for (seed, name) in (1..).zip(HYBRIDS) {
        let (model, mut random) = (load_fixture(name, loading), ChaCha12Rng::seed_from_u64(seed));
        let (session, mut messages, mut reuses) = (model.session().unwrap(), Vec::new(), 0);
        for _ in 0..16 {
            // An edit, or else a further turn.
            let turns = messages.len() / 2;
            messages.truncate(2 * random.random_range(turns.min(1)..=turns.min(3)));
            let text = "7".repeat(random.random_range(1..45));
            let file = [None, Some("sign.png"), Some("window.png")].choose(&mut random).unwrap();
            messages.push(file.map_or(user(&text), |file| about(picture(file), &text)));

            if random.random_bool(0.4) {
                let (options, mut batch) = (options(json!({})), session.batch().unwrap());
                batch.add(&messages, &options).unwrap();
                (0..random.random_range(1..6)).for_each(|_| drop(batch.step()));
                options.cancel.cancel();
                batch.for_each(|(_, answer)| drop(answer.unwrap()));
            }
            reuses += usize::from(ask_as_if_fresh(&model, &session, &messages) > 0);
            messages.push(Message::new(Role::Assistant).text("So it is."));
        }
        assert!(reuses >= 8, "{name}: only {reuses} requests reused anything");
    }
}
