//! Answers of tiny models in each format, with random tools, choices and budgets.

use std::fs;
use std::sync::LazyLock;

use ocelli::{ChatRequest, FileAccess, FinishReason, Generation, Model};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::{Dice, allowed, fixture, one_thread};

/// Tokens that the fixture has to spare, and what they become.
const MARKERS: [(&str, &str); 6] = [
    ("<|object_ref_start|>", "<tool_call>"),
    ("<|object_ref_end|>", "</tool_call>"),
    ("<|box_start|>", "<think>"),
    ("<|box_end|>", "</think>"),
    ("<|quad_start|>", "[TOOL_CALLS]"),
    ("<|quad_end|>", "[ARGS]"),
];
/// Each format's name, and how its template writes a call.
const FORMATS: [(&str, &str); 6] = [
    ("hermes", "{{ '<tool_call>\n' ~ call|tojson ~ '\n</tool_call>' }}"),
    ("mistral", "[TOOL_CALLS]{{ [call]|tojson }}"),
    ("mistral", "[TOOL_CALLS]{{ call.name }}[ARGS]{{ call.arguments|tojson }}"),
    ("llama3", "{{ {'name': call.name, 'parameters': call.arguments}|tojson }}"),
    ("plain", ""),
    ("qwen3_coder", "{{ '<tool_call>\n<function=' ~ call.name ~ '>\n' ~ call.arguments|tojson }}"),
];
const NAMES: [&str; 4] = ["f", "f2", "a.b", "é"];

/// With their folders.
static MODELS: LazyLock<[(Model, TempDir); 6]> = LazyLock::new(|| FORMATS.map(model_with));

fn model_with((format, call): (&str, &str)) -> (Model, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    for file in fs::read_dir(fixture("qwen3_vl")).unwrap().map(Result::unwrap) {
        let mut bytes = fs::read(file.path()).unwrap();
        if file.file_name().to_string_lossy().starts_with("tokenizer") {
            let text = String::from_utf8(bytes).unwrap();
            bytes = MARKERS.iter().fold(text, |text, (old, new)| text.replace(old, new)).into();
        }
        fs::write(folder.path().join(file.file_name()), bytes).unwrap();
    }
    let template = [
        "{{ (tools or [])|map(attribute='function.name')|join }}{% for turn in messages %}",
        "<|im_start|>{% for part in turn.content %}{{ part.text }}{% endfor %}",
        "{% for call in (turn.tool_calls or [])|map(attribute='function') %}",
        call,
        "{% endfor %}<|im_end|>{% endfor %}{{ '<think>' if thinks else '' }}",
    ];
    fs::write(folder.path().join("chat_template.jinja"), template.concat()).unwrap();
    let model = Model::load(folder.path(), &one_thread()).unwrap();
    assert_eq!(model.info()["tool_format"], format);
    (model, folder)
}

fn tool(dice: &mut Dice<'_>, name: &str) -> Value {
    let property = |dice: &mut Dice<'_>| match dice.below(11) {
        0 | 1 => json!({ "type": "boolean" }),
        2 | 3 => json!({ "enum": [dice.json(0), "</tool_call>"] }),
        4 | 5 => json!({ "type": "string", "maxLength": 2 }),
        6 => json!({ "$ref": "#/$defs/a" }),
        7 => {
            json!({ "type": ["string", dice.pick(&["null", "integer", "array"])], "maxLength": 3 })
        }
        8 => json!({ "type": "string", "pattern": dice.pick(&["^[<\n\"]{1,3}$", "^\n</p?$"]) }),
        9 => json!({ "type": "integer", "minimum": 0, "maximum": 99 }),
        _ => dice.object(2),
    };
    let properties =
        Map::from_iter(dice.some(3, |dice| (dice.pick(&NAMES).into(), property(dice))));
    let parameters = json!({
        "type": "object",
        "properties": properties,
        "required": Vec::from_iter(properties.keys()),
        "$defs": { "a": { "const": name } },
    });
    json!({ "name": name, "description": dice.text(), "parameters": parameters })
}

pub fn fuzz(dice: &mut Dice<'_>) {
    let (model, _) = &MODELS[dice.below(MODELS.len())];
    let names = &NAMES[dice.below(NAMES.len())..];
    let choice = dice.pick(&["required", "auto", names[0], "none"]);
    let (is_parallel, budget) = (dice.below(2) == 0, dice.pick(&[Some(3), Some(0), None]));
    // Random weights would seldom write a marker of their own accord.
    let first_marker = model.info()["stop_token_ids"][0].as_u64().unwrap();
    let biases = dice.some(3, |dice| ((first_marker + dice.below(9) as u64).to_string(), json!(9)));
    // Tags take more tokens than JSON does.
    let limit = if model.info()["tool_format"] == "qwen3_coder" { 144 } else { 72 };
    let mut request = json!({
        "messages": [{ "role": "user", "content": "Hi" }],
        "tool_choice": choice,
        "parallel_tool_calls": is_parallel,
        "reasoning_budget": budget,
        "chat_template_kwargs": { "thinks": dice.below(2) == 0 },
        "logit_bias": Map::from_iter(biases),
        "seed": dice.below(256),
        "temperature": 1,
        "max_tokens": limit,
        "tools": Vec::from_iter(names.iter().map(|name| tool(dice, name))),
    });
    let parse = |request: &Value| {
        ChatRequest::parse(&request.to_string(), &Default::default(), &FileAccess::None).unwrap()
    };
    let ChatRequest { messages, options, .. } = parse(&request);
    let Some(answer) = allowed(model.generate(&messages, &options).and_then(Generation::finish))
    else {
        return;
    };

    let (fewest, most) = match choice {
        "none" => (0, 0),
        "auto" | "required" => (usize::from(choice != "auto"), if is_parallel { 72 } else { 1 }),
        _ => (1, 1),
    };
    let fewest = if answer.finish_reason == Some(FinishReason::Stop) { fewest } else { 0 };
    assert!((fewest..=most).contains(&answer.tool_calls.len()), "{request} {answer:?}");
    assert!(budget != Some(0) || answer.reasoning.is_empty(), "{request} {answer:?}");
    for call in &answer.tool_calls {
        let at = names.iter().position(|name| *name == call.name).expect("the tool was offered");
        assert!(at == 0 || choice != names[0], "{request} {answer:?}");
        let arguments: Map<String, Value> = serde_json::from_str(call.arguments.get()).unwrap();
        let properties = request["tools"][at]["parameters"]["properties"].as_object().unwrap();
        for (key, schema) in properties {
            let value = arguments.get(key).expect("every property is required");
            let is_own = *schema != json!({ "$ref": "#/$defs/a" }) || *value == call.name;
            let is_typed = match schema["type"].as_str() {
                Some("boolean") => value.is_boolean(),
                Some("integer") => value.is_number(),
                Some("string") => value.is_string(),
                _ => true,
            };
            assert!(is_own && is_typed, "{request} {answer:?}");
        }
    }

    // What was answered can be sent back.
    let turns = request["messages"].as_array_mut().unwrap();
    turns.push(json!({
        "role": "assistant",
        "content": answer.text,
        "reasoning": answer.reasoning,
        "tool_calls": answer.tool_calls,
    }));
    let result = |id: &str| json!({ "role": "tool", "tool_call_id": id, "content": 1 });
    turns.extend(answer.tool_calls.iter().map(|call| result(&call.id)));
    let outcome = model.embed(&parse(&request).messages, &options).map(drop);
    let is_too_long = |error: &ocelli::Error| error.kind() == ocelli::ErrorKind::ContextOverflow;
    assert!(outcome.as_ref().map_or_else(is_too_long, |()| true), "{request} {outcome:?}");
}
