//! A probability for each choice, from scoring whole choices.

use serde_json::json;

use crate::backend::Traits;
use crate::tests::support::scripted::made_up;
use crate::tests::support::*;
use crate::{Answer, ErrorKind, LoadOptions, Model};

/// A model that gives each of these answers with its probability.
fn giving(answers: &[(&str, f32)]) -> Model {
    let tokenizer = tokenizer_of(fixture("llama"));
    let spell = |text: &str| {
        let ids = tokenizer.shared().encode(text, false).unwrap().get_ids().to_vec();
        [ids, vec![tokenizer.id("<|im_end|>").unwrap()]].concat()
    };
    let answers = Vec::from_iter(answers.iter().map(|&(text, share)| (spell(text), share)));
    let loading = LoadOptions::default();
    let (model, _) = made_up(fixture("llama"), &loading, Traits::default(), move |seen, logits| {
        logits.fill(1e-12);
        for (ids, share) in &answers {
            if let Some([next, ..]) = ids.strip_prefix(seen.answer) {
                logits[*next as usize] += share;
            }
        }
        logits.iter_mut().for_each(|logit| *logit = logit.ln());
    });
    model
}

#[track_caller]
fn assert_scores(answers: &[(&str, f32)], choices: &[&str], expected: &[f32]) -> Answer {
    let values = json!({ "choice": choices, "choice_probabilities": true, "logprobs": 0 });
    let answer = ask(&giving(answers), &[user("Which?")], values);
    let scores = answer.choice.as_ref().unwrap();
    assert_eq!(scores.probabilities.len(), expected.len());
    let is_near = |(got, expected): (&f32, &f32)| (got - expected).abs() < 2e-3;
    assert!(scores.probabilities.iter().zip(expected).all(is_near), "{scores:?}");
    assert!(expected.iter().all(|&other| other <= expected[scores.index]));
    assert_eq!(answer.text, choices[scores.index]);
    assert_eq!(answer.logprobs.as_ref().unwrap().len(), answer.token_ids.len());
    answer
}

#[test]
fn the_likeliest_whole_choice_wins_though_its_first_token_does_not() {
    let answers = [("red cat", 0.3), ("red dog", 0.3), ("blue", 0.4)];
    assert_scores(&answers, &["red cat", "red dog", "blue", "green"], &[0.3, 0.3, 0.4, 0.0]);
}

#[test]
fn the_spellings_of_a_choice_add_up_and_other_answers_do_not_count() {
    let answers =
        [(" Yes.", 0.2), ("yes", 0.1), ("YES, it is", 0.1), (" No", 0.1), ("Nobody", 0.5)];
    assert_scores(&answers, &["yes", "no"], &[0.8, 0.2]);
    assert_scores(&[("US", 0.25), ("us", 0.75)], &["US", "us"], &[0.25, 0.75]);
}

#[test]
fn a_choice_that_starts_another_gets_only_its_own_share() {
    assert_scores(&[("1", 0.1), ("1.", 0.2), ("1.5", 0.7)], &["1", "1.5"], &[0.3, 0.7]);
    let closed = assert_scores(&[("1.", 0.6), ("1.5", 0.4)], &["1", "1.5"], &[0.6, 0.4]);
    assert_eq!(closed.token_ids.len(), 1);
    assert_scores(
        &[("New York", 0.2), ("New York City", 0.8)],
        &["New York", "New York City"],
        &[0.2, 0.8],
    );
    assert_scores(&[("", 0.6), ("a", 0.4)], &["a", ""], &[0.4, 0.6]);
}

#[test]
fn many_and_long_choices_are_scored_in_waves() {
    let choices = Vec::from_iter((1..=12).map(|n| format!("qzqzqzqzq{n}x")));
    let shares = Vec::from_iter((1..=12).map(|n| n as f32 / 78.0));
    let choices = Vec::from_iter(choices.iter().map(String::as_str));
    assert_scores(&Vec::from_iter(choices.iter().copied().zip(shares.clone())), &choices, &shares);
}

#[test]
fn what_cannot_be_scored_is_refused() {
    let model = giving(&[]);
    let refused = |values| model.generate(&[user("Which?")], &options(values));
    let invalid = ErrorKind::InvalidArgument;
    assert_fails(refused(json!({ "choice_probabilities": true })), invalid, &["needs a choice"]);
    for (name, value) in [("num_beams", 2), ("temperature", 1)] {
        let values = json!({ "choice_probabilities": true, "choice": ["a"], name: value });
        assert_fails(refused(values), invalid, &["choice_probabilities"]);
    }
    let values =
        json!({ "choice_probabilities": true, "choice": ["a", "qzqzqz"], "max_new_tokens": 2 });
    assert_fails(refused(values), ErrorKind::InvalidConstraint, &["qzqzqz", "max_new_tokens"]);
}
