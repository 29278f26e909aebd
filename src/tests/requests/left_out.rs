//! What a request leaves out is in its answer, and what it leaves out for good is freed.

use serde_json::{Value, json};

use crate::tests::support::scripted::scripted;
use crate::tests::support::*;
use crate::{Answer, ErrorKind, FinishReason, Image, Message, Role};

const SCRIPT: [&str; 2] = ["7", "<|im_end|>"];

fn codes(answer: &Answer) -> Vec<&str> {
    answer.warnings.iter().map(|warning| warning.code).collect()
}

#[test]
fn text_that_the_template_drops_is_a_warning_also_under_a_constraint() {
    let template =
        "{% for m in messages if m.role != 'system' %}{{ m.content }}<|im_end|>{% endfor %}";
    let (model, _) = scripted(Edited::of("llama").with("chat_template.jinja", template), &SCRIPT);
    let messages = |system: &str| [Message::new(Role::System).text(system), user("Be brief.")];
    for values in [json!({}), json!({ "json_schema": { "type": "integer" } })] {
        let answer = ask(&model, &messages("Be brief."), values.clone());
        assert_eq!((&*answer.text, codes(&answer)), ("7", vec!["dropped_text"]));
        assert!(answer.warnings[0].message.contains("message 1 (system)"));
        assert_eq!(ask(&model, &messages(" "), values).warnings, []);
    }
    let (whole, _) = scripted(fixture("llama"), &SCRIPT);
    assert_eq!(ask(&whole, &messages("Be brief."), json!({})).warnings, []);
}

#[test]
fn a_character_that_cannot_be_spelt_is_a_warning() {
    let lacking = Edited::of("llama").json("tokenizer.json", |tokenizer| {
        tokenizer["model"]["vocab"].as_object_mut().unwrap().remove("\u{104}").unwrap();
    });
    let answer = ask(&scripted(lacking, &SCRIPT).0, &[user("a\u{4}b")], json!({}));
    assert_eq!(codes(&answer), ["unspellable_text"]);
    assert!(answer.warnings[0].message.ends_with("U+0004"));
}

#[test]
fn dropped_turns_are_a_warning_and_leave_the_history() {
    let short = Edited::of("llama")
        .json("config.json", |config| config["max_position_embeddings"] = json!(200));
    let session = scripted(short, &SCRIPT).0.session().unwrap();
    let values = options(json!({ "drop_oldest_turns": true, "max_new_tokens": 4 }));
    let system = Message::new(Role::System).text("Count.");
    let first =
        session.continue_with(&[system, user("0123456789")], &values).unwrap().finish().unwrap();
    assert_eq!((first.dropped_messages, codes(&first)), (0, vec![]));
    let turn = |_| session.continue_with(&[user("0123456789")], &values).unwrap().finish().unwrap();
    let last = Vec::from_iter((0..40).map(turn)).pop().unwrap();
    // Only the one turn that makes room for this one, since the earlier ones are gone.
    assert_eq!((last.dropped_messages, codes(&last)), (2, vec!["dropped_turns"]));
}

#[test]
fn the_later_frames_of_an_animation_are_a_warning() {
    let (model, _) = scripted(fixture("qwen2_vl"), &SCRIPT);
    let animation = Image::open(fixture("images/animated.gif")).unwrap();
    assert_eq!(codes(&ask(&model, &[about(animation, "What?")], json!({}))), ["dropped_frames"]);
}

#[test]
fn the_model_sees_every_page_in_order() {
    let file = Image::open(fixture("formats/pages.tiff")).unwrap();
    let one_by_one =
        file.pages().unwrap().into_iter().fold(Message::new(Role::User), Message::image);
    let model = load_exact(fixture("qwen2_vl"), crate::Backend::Auto);
    let embedded = |message: Message| model.embed(&[message], &Default::default()).unwrap().values;
    assert!(file.page_count() > 1);
    assert_eq!(embedded(about(file, "What?")), embedded(one_by_one.text("What?")));
}

#[test]
fn a_prompt_far_past_the_context_is_refused_and_can_still_be_counted() {
    let (model, _) = scripted(fixture("llama"), &SCRIPT);
    let (messages, values) = ([user(&"1".repeat(200_000))], options(json!({ "raw": true })));
    assert_fails(model.generate(&messages, &values), ErrorKind::ContextOverflow, &["over twice"]);
    assert_eq!(model.count_tokens(&messages, &values).unwrap(), 200_000);
}

#[test]
fn compiling_a_constraint_heeds_a_cancel_and_a_deadline() {
    let (model, _) = scripted(fixture("llama"), &SCRIPT);
    // Its contradiction shows only once it has been compiled to the end.
    let schema = json!({ "type": "integer", "minimum": 2, "maximum": 1 });
    let start = |values: Value, is_cancelled: bool| {
        let mut options = options(values);
        options.set("json_schema", schema.clone()).unwrap();
        if is_cancelled {
            options.cancel.cancel();
        }
        model.generate(&[user("hi")], &options)
    };
    let answer = start(json!({}), true).unwrap().finish().unwrap();
    assert_eq!((&*answer.text, answer.finish_reason), ("", Some(FinishReason::Cancelled)));
    assert_fails(start(json!({ "timeout_ms": 0 }), false), ErrorKind::DeadlineExceeded, &[]);
    assert_fails(start(json!({}), false), ErrorKind::InvalidConstraint, &["no value fits"]);
}

#[test]
fn a_requests_cancel_does_not_stay_with_its_compiled_constraint() {
    let (model, _) = scripted(fixture("llama"), &SCRIPT);
    let values = json!({ "json_schema": { "type": "integer" } });
    let first = options(values.clone());
    drop(model.generate(&[user("hi")], &first).unwrap());
    first.cancel.cancel();
    assert_eq!(ask(&model, &[user("hi")], values).text, "7");
}
