//! Printed values: a model is made to want a text under a constraint that converts it.

use std::collections::BTreeMap;

use ocelli::{FinishReason, GenerationOptions, Message, Role};
use serde_json::{Value, json};

use super::{Dice, MODELS, allowed};

/// What printed values are made of.
const PIECES: &[u8] = b"0123456789,.:/- \"[]{}()$kMeTZpmOct";

fn scalar(dice: &mut Dice<'_>) -> Value {
    match dice.below(8) {
        0 => json!({"type": dice.pick(&["number", "integer", "boolean"])}),
        1 => json!({"type": "number", "minimum": dice.json(0), "exclusiveMaximum": dice.json(0)}),
        2 | 3 => {
            json!({"type": ["string", "null"], "format": dice.pick(&["date", "time", "date-time"])})
        }
        4 => {
            json!({"type": "string", "pattern": dice.pick(&[r"^\d+\.\d\d$", r"^\d\d:\d\d$", "^(?!0)[0-9k]+$"])})
        }
        5 => json!({"enum": dice.some(4, |dice| dice.json(1))}),
        6 => json!({"type": "integer", "multipleOf": dice.pick(&[0.3, 2.0, 1e20])}),
        _ => dice.object(2),
    }
}

pub fn fuzz(dice: &mut Dice<'_>) {
    let (name, form) = match dice.below(5) {
        0 => ("regex", json!(dice.pick(&["[0-9.]+", r"\$[0-9.]+", r"\d{4}-\d\d-\d\d"]))),
        1 => ("json_schema", json!({"items": scalar(dice), "uniqueItems": dice.below(2) == 0})),
        2 => ("json_schema", json!({"properties": {"t": scalar(dice), "k": scalar(dice)}})),
        _ => ("json_schema", scalar(dice)),
    };
    let mut options = GenerationOptions::default();
    if allowed(options.set(name, form)).is_none() {
        return;
    }
    // Each use costs a token its lead, so the biases give the order in which the pieces come.
    let wanted = dice.some(24, |dice| dice.pick(PIECES)).into_iter().map(id_of);
    options.logit_bias =
        Some(BTreeMap::from_iter(wanted.zip((0..24).map(|rank| 100.0 - rank as f32 / 4.0))));
    (options.frequency_penalty, options.max_new_tokens, options.logprobs) =
        (Some(2.0), Some(40), Some(0));
    let question = [Message::new(Role::User).text("Hi")];
    let Some(answer) =
        allowed(MODELS[1].generate(&question, &options).and_then(ocelli::Generation::finish))
    else {
        return;
    };
    let pieces = answer
        .logprobs
        .iter()
        .flatten()
        .flat_map(|entry| &answer.text.as_bytes()[entry.byte_range.clone()]);
    assert!(pieces.eq(answer.text.as_bytes()), "{answer:?}");
    if name == "json_schema" && answer.finish_reason == Some(FinishReason::Stop) {
        serde_json::from_str::<serde::de::IgnoredAny>(&answer.text).unwrap();
    }
}

fn id_of(byte: u8) -> u32 {
    static VOCABULARY: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| {
        let file = std::fs::read(super::fixture("mistral").join("tokenizer.json")).unwrap();
        serde_json::from_slice::<Value>(&file).unwrap()["model"]["vocab"].take()
    });
    VOCABULARY[format!("<0x{byte:02X}>")].as_u64().expect("the fixture has byte tokens") as u32
}
