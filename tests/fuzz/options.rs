//! Options by name, constraints among them, and then a request with those that were accepted.

use ocelli::{Constraint, FinishReason, GenerationOptions, LoadOptions};
use serde_json::{Value, json};

use super::{Dice, MODELS, allowed, answer, question};

pub fn named_value(dice: &mut Dice<'_>) -> (&'static str, Value) {
    match dice.below(8) {
        0 | 1 => ("json_schema", dice.object(5)),
        2 => ("grammar", format!("start: {}", dice.text()).into()),
        3 => ("regex", dice.text().into()),
        4 => (dice.pick(&["choice", "stop_strings"]), json!(dice.some(4, Dice::text))),
        _ => (dice.pick(&GenerationOptions::names()), dice.json(2)),
    }
}

pub fn fuzz(dice: &mut Dice<'_>) {
    let (model, mut options) = (&MODELS[dice.below(2)], GenerationOptions::default());
    options.max_image_tokens = Some(16);
    for (name, value) in dice.some(6, named_value) {
        let before = format!("{options:?}");
        if allowed(options.set(name, value)).is_none() {
            assert_eq!(format!("{options:?}"), before, "a refusal changed the options");
        }
    }
    let name = dice.pick(&[
        "backend",
        "device",
        "precision",
        "threads",
        "layout",
        "variant",
        "onnx_properties",
    ]);
    allowed(LoadOptions::default().set(name, dice.json(2)));

    let answer = answer(model, &[question(dice)], options.clone());
    let Some(answer) = answer.filter(|answer| answer.finish_reason == Some(FinishReason::Stop))
    else {
        return;
    };
    match options.constraint {
        Some(Constraint::Choice(choices)) => assert!(choices.contains(&answer.text), "{answer:?}"),
        Some(Constraint::JsonSchema(_) | Constraint::JsonSchemaText(_)) => {
            _ = serde_json::from_str::<serde::de::IgnoredAny>(&answer.text).unwrap()
        }
        _ => {}
    }
}
