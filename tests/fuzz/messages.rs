//! Requests in JSON, alone and as batch rows, and the output lines that they become.

use std::fs;

use base64::prelude::*;
use ocelli::{ChatRequest, ErrorKind, FileAccess, GenerationOptions, Message, Role};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::batch::keys::Keys;
use super::batch::row::{Row, is_failure};
use super::resumable::fault::Fault;
use super::{Dice, MODELS, allowed, answer, fixture};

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

const KEYS: [&str; 46] = [
    "result",
    "error",
    "content",
    "text",
    "input",
    "images",
    "image",
    "videos",
    "video",
    "fps",
    "sample_fps",
    "times",
    "duration",
    "video_start",
    "video_end",
    "system",
    "body",
    "stop",
    "max_tokens",
    "logprobs",
    "top_logprobs",
    "format",
    "response_format",
    "n",
    "tools",
    "index",
    "page",
    "url",
    "path",
    "source",
    "type",
    "role",
    "tool_choice",
    "function_call",
    "tool_calls",
    "tool_call_id",
    "call_id",
    "id",
    "name",
    "arguments",
    "output",
    "reasoning",
    "thinking",
    "chat_template_kwargs",
    "continue_final_message",
    "instructions",
];

/// A picture's path or its bytes, in one of the ways that they are written.
fn source(dice: &mut Dice<'_>) -> String {
    let name = dice.pick(&PICTURES);
    let mut file = fs::read(fixture("images").join(name)).unwrap();
    for (at, byte) in dice.some(4, |dice| (dice.below(file.len()), dice.below(256))) {
        file[at] = byte as u8;
    }
    match dice.below(7) {
        0 => BASE64_STANDARD.encode(file),
        1 => BASE64_URL_SAFE_NO_PAD.encode(file),
        2 => format!("data:image/png;base64,{}", BASE64_STANDARD.encode(file)),
        3 => format!("file://{}", name.replace('.', "%2E")),
        4 => format!("{}{name}", dice.pick(&["../images/", "./", "file:/", "../llama/"])),
        5 => dice.text(),
        _ => name.into(),
    }
}

/// An animation or frames, in one of the ways that they are written, perhaps with timing.
fn clip(dice: &mut Dice<'_>) -> Value {
    let frames = dice.some(4, source);
    let times = Vec::from_iter((0..frames.len()).map(|at| at * dice.below(3)));
    let joined = format!("data:video/jpeg;base64,{}", frames.join(","));
    let mut part = match dice.below(5) {
        0 => json!({ "type": "video_url", "video_url": { "url": source(dice) } }),
        1 => json!({ "type": "video_url", "video_url": joined }),
        2 => json!({ "type": "video", "video": frames, "times": times }),
        3 => json!({ "type": "video", "video": frames }),
        _ => json!({ "type": "video", "path": "animated.gif" }),
    };
    for _ in 0..dice.below(3) {
        part[dice.pick(&["fps", "duration", "video_start", "video_end"])] = dice.number();
    }
    part
}

fn part(dice: &mut Dice<'_>) -> Value {
    if dice.below(3) > 0 {
        return json!({ "type": "text", "text": dice.text() });
    }
    if dice.below(4) == 1 {
        return clip(dice);
    }
    let source = source(dice);
    dice.pick(&[
        json!({ "type": "image_binary", "binary": source }),
        json!({ "type": "image_url", "image_url": { "url": source, "detail": "low" } }),
        json!({ "type": "image_path", "content": source }),
        json!({ "type": "image", "image": source, "page": 1 }),
        json!({ "type": "image", "source": { "type": "base64", "data": source } }),
        json!({ "type": "image" }),
        json!({ "type": "video" }),
    ])
}

/// A call and its result, as OpenAI's chat, Anthropic or Responses has them.
fn round_trip(dice: &mut Dice<'_>, is_responses: bool) -> Vec<Value> {
    let (id, thought, object) = (dice.pick(&["a", "", "a1b2c3d4e"]), dice.text(), dice.object(2));
    let arguments = dice.pick(&[json!(object.to_string()), json!(""), object]);
    let result = if dice.below(2) == 0 { dice.json(2) } else { dice.some(3, part).into() };
    let function = json!({ "name": "f", "arguments": arguments });
    match dice.below(2) {
        _ if is_responses => vec![
            json!({ "type": "reasoning", "summary": [{ "text": thought }] }),
            json!({ "type": "function_call", "call_id": id, "name": "f", "arguments": arguments }),
            json!({ "type": "function_call_output", "call_id": id, "output": result }),
        ],
        0 => vec![
            json!({ "role": "assistant", "reasoning": thought, "tool_calls": [{ "id": id, "function": function }] }),
            json!({ "role": "tool", "tool_call_id": id, "content": result }),
        ],
        _ => vec![
            json!({ "role": "assistant", "content": [
                { "type": "thinking", "thinking": thought },
                { "type": "tool_use", "id": id, "name": "f", "input": arguments },
            ] }),
            json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": result }] }),
        ],
    }
}

fn add_tools(dice: &mut Dice<'_>, request: &mut Value) {
    let named = json!({ "type": "function", "name": "f" });
    let allowed = json!({ "type": "allowed_tools", "mode": "required", "tools": [named] });
    request["tool_choice"] = dice.pick(&[json!("auto"), json!({ "type": "any" }), named, allowed]);
    request["tools"] =
        json!([{ "name": "f", "description": dice.text(), "parameters": dice.object(2) }]);
    request["reasoning"] = json!({ "effort": dice.pick(&["none", "low", "high"]) });
}

fn line(dice: &mut Dice<'_>) -> Vec<u8> {
    let turn = |dice: &mut Dice<'_>| {
        let images = if dice.below(4) == 0 { dice.some(3, source) } else { Vec::new() };
        let videos = if dice.below(8) == 1 { dice.some(3, clip) } else { Vec::new() };
        json!({ "role": dice.pick(&["user", "assistant", "system"]), "content": dice.some(4, part), "images": images, "videos": videos })
    };
    let options = Value::from_iter(dice.some(2, super::options::named_value));
    let (mut turns, has_tools, is_responses) =
        (dice.some(4, turn), dice.below(3) == 1, dice.below(5) == 1);
    if has_tools {
        turns.extend(round_trip(dice, is_responses));
    }
    let list = if is_responses { "input" } else { "messages" };
    let mut row = json!({ list: turns, "options": options });
    if has_tools {
        add_tools(dice, &mut row);
    }
    if dice.below(4) == 0 {
        row = json!({ "custom_id": "a", "body": row });
    }
    dice.some(3, |dice| dice.edit(&mut row, &KEYS));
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
    let (line, within) = (line(dice), FileAccess::Within(fixture("images")));
    let mut common = GenerationOptions::default();
    (common.max_image_tokens, common.max_video_tokens) = (Some(16), Some(64));
    let text = String::from_utf8_lossy(&line);
    let request = allowed(ChatRequest::parse(&text, &common, &FileAccess::None));
    if let Some(request) = request {
        assert!(request.files.is_empty(), "{text}");
        // A row runs without the tools beside its messages, and never with an `input`.
        if request.options.tools.is_some() {
            answer(model, &request.messages, request.options);
        }
    }

    let (row, keys) = (Row::new(1, &line), Keys { prefix: "our_".into(), ..Keys::default() });
    let request = allowed(ChatRequest::from_fields(&keys.request_of(&row), &common, &within));
    let request = request
        .filter(|_| keys.check().and(keys.check_row(&row)).is_ok() && row.check_messages().is_ok());
    let answer = request.and_then(|request| {
        assert!(!request.files.iter().any(|name| name.starts_with("..")), "{text}");
        answer(model, &request.messages, request.options)
    });
    let output = match &answer {
        Some(answer) => row.with_answer(&keys.prefix, answer, answer),
        None => row.with_fault(&keys.prefix, &Fault::invalid("refused")),
    };
    assert!(serde_json::from_str::<IgnoredAny>(&output).is_ok(), "{output}");
    assert_eq!(row.result_in(&output).is_some(), answer.is_some(), "{output}");
    assert_eq!(is_failure(&output) && row.failed_in(&output), answer.is_none(), "{output}");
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
