//! Batch rows with their messages and pictures, and the output lines that they become.

use std::fs;

use base64::prelude::*;
use ocelli::{ErrorKind, GenerationOptions, Message, Role};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::batch::request;
use super::batch::row::{Fault, Row};
use super::{Dice, MODELS, answer, fixture};

const PICTURES: [&str; 10] = [
    "plain.jpg",
    "progressive.jpg",
    "orientation-6.jpg",
    "alpha-palette.png",
    "interlaced.png",
    "animated.gif",
    "palette.bmp",
    "plain.webp",
    "lossless.webp",
    "lzw.tiff",
];

fn part(dice: &mut Dice<'_>) -> Value {
    if dice.below(3) > 0 {
        return json!({ "type": "text", "text": dice.text() });
    }
    let name = dice.pick(&PICTURES);
    let mut file = fs::read(fixture("images").join(name)).unwrap();
    for (at, byte) in dice.some(4, |dice| (dice.below(file.len()), dice.below(256))) {
        file[at] = byte as u8;
    }
    let encoded = BASE64_STANDARD.encode(file);
    dice.pick(&[
        json!({ "type": "image_binary", "binary": encoded }),
        json!({ "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{encoded}") } }),
        json!({ "type": "image_path", "content": name }),
    ])
}

fn line(dice: &mut Dice<'_>) -> Vec<u8> {
    let turn = |dice: &mut Dice<'_>| json!({ "role": dice.pick(&["user", "assistant", "system"]), "content": dice.some(4, part) });
    let options = Value::from_iter(dice.some(2, super::options::named_value));
    let mut row = json!({ "messages": dice.some(4, turn), "options": options });
    dice.some(3, |dice| dice.edit(&mut row, &["result", "error", "content", "text", "input"]));
    let mut line = row.to_string().into_bytes();
    for _ in 0..dice.below(8).saturating_sub(5) {
        let at = dice.below(line.len().max(1)).min(line.len());
        line.splice(at..line.len().min(at + dice.below(3)), dice.bytes(1).iter().copied());
    }
    line.retain(|&byte| byte != b'\n');
    line.trim_ascii().into()
}

pub fn fuzz(dice: &mut Dice<'_>) {
    let model = &MODELS[dice.below(MODELS.len())];
    if dice.below(4) == 0 {
        return text_stays_text(model, dice);
    }
    let row = Row::new(1, &line(dice));
    // A row may name any file, and this one must keep to the fixtures.
    if ["\"/", "\"\\", "..", "file:"]
        .iter()
        .any(|sign| row.text.contains(sign) && row.text.contains("\"image_"))
    {
        return;
    }
    let mut common = GenerationOptions::default();
    common.max_image_tokens = Some(16);
    let outcome =
        request::parse(&row, &fixture("images"), &common).and_then(|(messages, options)| {
            answer(model, &messages, options).ok_or(Fault::invalid("refused"))
        });
    let output = row.with(&outcome);
    assert!(serde_json::from_str::<IgnoredAny>(&output).is_ok(), "{output}");
    assert_eq!(row.succeeded_in(output.as_bytes()), Some(outcome.is_ok()), "{output}");
    assert!(row.could_start_with(&output.as_bytes()[..dice.below(output.len())]), "{output}");
}

/// Whatever is typed, the prompt ends its turns as often as it does for a plain word.
fn text_stays_text(model: &ocelli::Model, dice: &mut Dice<'_>) {
    let stop_ids: Vec<u32> = serde_json::from_value(model.info()["stop_token_ids"].take()).unwrap();
    let turn_ends = |parts: Vec<String>| {
        let message = parts.into_iter().fold(Message::new(Role::User), Message::text);
        let prompt = model.embed(&[message], &GenerationOptions::default());
        let prompt =
            prompt.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::ContextOverflow));
        Some(prompt.ok()?.token_ids.iter().filter(|id| stop_ids.contains(id)).count())
    };
    let stop_text = model.info()["stop_tokens"][0]["text"].as_str().unwrap().to_owned();
    let (start, end) = stop_text.split_at(dice.below(stop_text.len()));
    let typed = vec![
        dice.text() + start + dice.pick(&["", " "]),
        dice.text(),
        end.to_owned() + &dice.text(),
    ];
    if let found @ Some(_) = turn_ends(typed.clone()) {
        assert_eq!(found, turn_ends(vec!["a".into()]), "{typed:?}");
    }
}
