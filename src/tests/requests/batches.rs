//! A batch gives each request the answer that it gets alone.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::tests::support::*;
use crate::{
    Answer, Batch, ErrorKind, FinishReason, Image, LoadOptions, Message, Model, Precision, Role,
};

on_each_exact_path!(
    rows_of_every_kind_get_their_own_answers,
    neighbours_compute_what_they_share_once,
    one_rows_fault_or_cancel_is_only_its_own,
);

type Row = (Vec<Message>, Value);

fn short(mut values: Value) -> Value {
    for (name, value) in
        [("max_new_tokens", json!(9)), ("logprobs", json!(0)), ("temperature", json!(0))]
    {
        values.as_object_mut().unwrap().entry(name).or_insert(value);
    }
    values
}

#[track_caller]
fn run_as_if_alone(model: &Model, batch: &mut Batch, rows: &[Row]) -> Vec<Answer> {
    for (messages, values) in rows {
        batch.add(messages, &options(short(values.clone()))).unwrap();
    }
    let answers = Vec::from_iter(BTreeMap::from_iter(batch).into_values().map(Result::unwrap));
    assert_eq!(answers.len(), rows.len());
    for (answer, (messages, values)) in answers.iter().zip(rows) {
        let alone = ask(model, messages, short(values.clone()));
        assert_same(answer, &alone);
        assert_eq!((&answer.text, answer.finish_reason), (&alone.text, alone.finish_reason));
    }
    answers
}

fn rows_of_every_kind_get_their_own_answers(loading: &LoadOptions) {
    let export = format!("exports/idefics3-{}", loading.backend.engine().unwrap().key());
    // An export has none of our operators.
    let export = Some(&*export).filter(|_| loading.precision == Some(Precision::F32));
    for name in ["idefics3", "qwen2_vl", "mistral", "phi3"].into_iter().chain(export) {
        let model = load_fixture(name, loading);
        let mut rows: Vec<Row> = vec![
            (vec![user("the sum")], json!({ "max_new_tokens": 25 })),
            (vec![user("the sum")], json!({ "temperature": 1.5, "seed": 4 })),
            (vec![user(&"the sum of ".repeat(12))], json!({ "max_new_tokens": 1 })),
            (vec![user("Which?")], json!({ "regex": "[a-z] is the [0-9] and so on" })),
            (vec![user("Which?")], json!({ "num_beams": 2 })),
            (vec![user("Which?")], json!({ "use_cache": false, "max_new_tokens": 3 })),
            (vec![user("Which?")], json!({ "choice": [""] })),
        ];
        if model.info()["image_placeholder"].is_string() {
            for (at, name) in [(1, "sign.png"), (2, "sign.png"), (5, "window.png")] {
                rows.insert(at, (vec![about(picture(name), &format!("Part {at}?"))], json!({})));
            }
        }
        let mut batch = model.session().unwrap().batch().unwrap();
        run_as_if_alone(&model, &mut batch, &rows);
        rows.reverse();
        run_as_if_alone(&model, &mut batch, &rows);
    }
}

fn neighbours_compute_what_they_share_once(loading: &LoadOptions) {
    let model = load_fixture("idefics3", loading);
    let system = Message::new(Role::System).text("Answer in one short sentence.");
    let row =
        |name: &str, text: &str| (vec![system.clone(), about(picture(name), text)], json!({}));
    let rows = [
        row("sign.png", "A?"),
        row("sign.png", "B?"),
        row("window.png", "A?"),
        row("window.png", "B?"),
    ];
    let plans = rows.each_ref().map(|(messages, _)| plan(&model, messages, &Default::default()));
    let alike = |one: usize, other: usize| {
        plans[one].ids.iter().zip(&plans[other].ids).take_while(|(a, b)| a == b).count()
    };

    let mut batch = model.session().unwrap().batch().unwrap();
    let cached = |answers: Vec<Answer>| {
        Vec::from_iter(answers.iter().map(|answer| answer.usage.cached_tokens))
    };
    let before_picture = plans[0].spans[0].tokens.start;
    assert_eq!(
        cached(run_as_if_alone(&model, &mut batch, &rows)),
        [0, alike(0, 1), before_picture, alike(2, 3)]
    );
    assert!(cached(run_as_if_alone(&model, &mut batch, &rows[..1]))[0] >= before_picture);
}

fn one_rows_fault_or_cancel_is_only_its_own(loading: &LoadOptions) {
    let model = load_fixture("idefics3", loading);
    let whole = std::fs::read(in_repository("tests/pictures/sign.png")).unwrap();
    let cut = [about(Image::from_bytes(&whole[..whole.len() / 2]).unwrap(), "Well?")];
    let good = [about(picture("sign.png"), "Well?")];
    let endless = || options(json!({ "ignore_eos": true }));
    let (cancelled_first, cancelled_later) = (endless(), endless());
    cancelled_first.cancel.cancel();

    let mut batch = model.session().unwrap().batch().unwrap();
    assert_fails(batch.add(&[], &endless()), ErrorKind::InvalidArgument, &["no messages"]);
    for (messages, options) in [
        (&cut, &endless()),
        (&cut, &endless()),
        (&good, &cancelled_first),
        (&good, &options(json!({ "timeout_ms": 0 }))),
        (&good, &options(short(json!({})))),
        (&good, &cancelled_later),
    ] {
        batch.add(messages, options).unwrap();
    }
    let mut ended = BTreeMap::from_iter(batch.by_ref().take(5));
    cancelled_later.cancel.cancel();
    ended.extend(batch);
    let mut take = |index| ended.remove(&index).unwrap();
    assert_fails(take(0), ErrorKind::InvalidImage, &[]);
    assert_fails(take(1), ErrorKind::InvalidImage, &[]);
    assert_fails(take(3), ErrorKind::DeadlineExceeded, &["timeout_ms"]);
    assert_same(&take(4).unwrap(), &ask(&model, &good, short(json!({}))));
    let [first, later] = [2, 5].map(|index| take(index).unwrap());
    assert_eq!([first.finish_reason, later.finish_reason], [Some(FinishReason::Cancelled); 2]);
    assert!(first.token_ids.is_empty() && !later.token_ids.is_empty());
}
