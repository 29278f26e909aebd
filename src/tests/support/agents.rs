//! Made-up models whose templates know tools and reasoning, and that want to write a given answer.

use std::fmt::Display;

use rand::SeedableRng;
use rand::rngs::ChaCha12Rng;
use rand::seq::IndexedRandom;
use serde_json::{Map, Value, json};

use super::scripted::made_up;
use super::{Edited, tokenizer_of};
use crate::backend::Traits;
use crate::{LoadOptions, Model};

const HEADER: &str = "<|im_start|>assistant\n";
/// None is flagged as special, as in Qwen's vocabulary.
pub(crate) const MARKERS: [&str; 9] = [
    "<tool_call>",
    "</tool_call>",
    "<tool_response>",
    "</tool_response>",
    "<think>",
    "</think>",
    "[TOOL_CALLS]",
    "[ARGS]",
    "<|python_tag|>",
];
/// Real vocabularies have tokens that cross the borders of a call.
const CROSSING: [&str; 9] =
    ["{\"", "\":", "\",", "\"}}", "}}\n", "}]", ".\n", "\n\n", "arguments\": {"];
const CROSSING_TAGS: [&str; 6] = [">\n", ">\n\n", "\n</", "parameter", "=c", "e\n<"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Hermes,
    MistralListed,
    MistralNamed,
    Llama,
    Plain,
    Tagged,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Thinking {
    Never,
    /// As Qwen3: the model opens its reasoning, and the template has a switch.
    ByItself,
    /// As DeepSeek-R1: the prompt always opens it.
    Prompted,
}

impl Format {
    pub(crate) const ALL: [Self; 6] = [
        Self::Hermes,
        Self::MistralListed,
        Self::MistralNamed,
        Self::Llama,
        Self::Plain,
        Self::Tagged,
    ];

    /// As its models write them.
    pub(crate) fn write(self, calls: &[(&str, &str)]) -> String {
        let each = |write: &dyn Fn(&str, &str) -> String, between| {
            Vec::from_iter(calls.iter().map(|(name, arguments)| write(name, arguments)))
                .join(between)
        };
        let object = |name: &str, arguments: &str| {
            format!(r#"{{"name": "{name}", "arguments": {arguments}}}"#)
        };
        match self {
            Self::Hermes => each(
                &|name, json| format!("<tool_call>\n{}\n</tool_call>", object(name, json)),
                "\n",
            ),
            Self::MistralListed => {
                let with_id =
                    |name: &str, json: &str| object(name, &format!(r#"{json}, "id": "sameSame1""#));
                format!("[TOOL_CALLS] [{}]", each(&with_id, ", "))
            }
            Self::MistralNamed => each(&|name, json| format!("[TOOL_CALLS]{name}[ARGS]{json}"), ""),
            Self::Llama => {
                each(&|name, json| format!(r#"{{"name": "{name}", "parameters": {json}}}"#), "; ")
            }
            Self::Plain => each(&object, "\n"),
            Self::Tagged => {
                let call = |name: &str, json: &str| {
                    let arguments: Map<String, Value> = serde_json::from_str(json).unwrap();
                    let texts = arguments.iter().map(|(key, value)| (&**key, as_python(value)));
                    tagged_call(name, texts)
                };
                each(&call, "\n")
            }
        }
    }

    /// Jinja for a message's calls.
    fn template(self) -> &'static str {
        match self {
            Self::Hermes => {
                "{% for call in calls %}{{ '<tool_call>\n' ~ call|tojson ~ '\n</tool_call>' }}{% endfor %}"
            }
            Self::MistralListed => "{{ '[TOOL_CALLS] ' ~ calls|tojson }}",
            Self::MistralNamed => {
                "{% for call in calls %}[TOOL_CALLS]{{ call.name }}[ARGS]{{ call.arguments|tojson }}{% endfor %}"
            }
            Self::Llama => "{{ {'name': calls[0].name, 'parameters': calls[0].arguments}|tojson }}",
            Self::Plain => "",
            Self::Tagged => {
                "{% for call in calls %}{{ '<tool_call>\n<function=' ~ call.name ~ '>\n' }}\
                 {% for key, value in call.arguments|items %}{{ '<parameter=' ~ key ~ '>\n' }}\
                 {{ value if value is string else value|tojson }}{{ '\n</parameter>\n' }}\
                 {% endfor %}{{ '</function>\n</tool_call>' }}{% endfor %}"
            }
        }
    }
}

/// With each argument's text as it is given.
pub(crate) fn tagged_call<'a>(
    name: &str,
    arguments: impl IntoIterator<Item = (&'a str, impl Display)>,
) -> String {
    let tag = |(key, text)| format!("<parameter={key}>\n{text}\n</parameter>\n");
    let tags = String::from_iter(arguments.into_iter().map(tag));
    format!("<tool_call>\n<function={name}>\n{tags}</function>\n</tool_call>")
}

fn as_python(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Null => "None".into(),
        _ => value.to_string(),
    }
}

pub(crate) fn folder(format: Format, thinking: Thinking) -> Edited {
    let opening = match thinking {
        Thinking::Never => "",
        Thinking::ByItself => "{{ '<think>\n\n</think>\n\n' if enable_thinking is false else '' }}",
        Thinking::Prompted => "{{ '<think>\n' }}",
    };
    let template = [
        "{{ tools|tojson if tools else '' }}{{ motto|default('') }}{% for turn in messages %}",
        "{{ '<|im_start|>' ~ turn.role ~ turn.tool_call_id|default('') ~ '\n' }}",
        "{{ turn.reasoning_content|default('') }}{{ turn.content }}",
        "{% if turn.tool_calls %}{% set calls = turn.tool_calls|map(attribute='function')|list %}",
        format.template(),
        "{% endif %}<|im_end|>{% endfor %}{{ '<|im_start|>assistant\n' }}",
        opening,
    ];
    let add_tokens = |tokenizer: &mut Value| {
        let added = tokenizer["added_tokens"].as_array_mut().unwrap();
        let of_tags = CROSSING_TAGS.into_iter().filter(|_| format == Format::Tagged);
        for content in MARKERS.into_iter().chain(CROSSING).chain(of_tags) {
            let mut token = added.last().unwrap().clone();
            token["id"] = json!(token["id"].as_u64().unwrap() + 1);
            (token["content"], token["special"]) = (json!(content), json!(false));
            added.push(token);
        }
    };
    let make_room = |config: &mut Value| {
        (config["vocab_size"], config["max_position_embeddings"]) = (json!(400), json!(4096));
    };
    let edited =
        Edited::of("qwen3").json("tokenizer.json", add_tokens).json("config.json", make_room);
    edited.without("generation_config.json").with("chat_template.jinja", template.concat())
}

/// It wants `script` after the assistant's header, and then to stop. `seed` picks where tokens divide
/// it. A marker is its own token, unless the script has it with `~` for its first character's `<`.
pub(crate) fn wanting(folder: &Edited, script: &str, seed: u64) -> Model {
    let tokenizer = tokenizer_of(folder);
    let tokens = Vec::from_iter((0..400).map(|id| tokenizer.bytes(id)));
    let (controls, stop) = (tokenizer.control_ids(), tokenizer.id("<|im_end|>").unwrap());
    let (marked, script) = (script.to_owned(), script.replace('~', "<").into_bytes());
    let traits = Traits { takes_guesses: seed % 2 == 1, ..Traits::default() };
    let logits = move |seen: super::scripted::Seen<'_>, logits: &mut [f32]| {
        let all = seen.prompt.iter().chain(seen.answer).flat_map(|&id| tokens[id as usize].clone());
        let all = Vec::from_iter(all);
        let header = all.windows(HEADER.len()).rposition(|it| it == HEADER.as_bytes()).unwrap();
        let at = place_in(&script, &all[header + HEADER.len()..]);
        let fits = |rest: &[u8], id: u32| {
            !tokens[id as usize].is_empty() && rest.starts_with(&tokens[id as usize])
        };
        let marker = controls.iter().copied().find(|&id| fits(&marked.as_bytes()[at..], id));
        let texts = Vec::from_iter(
            (0..400).filter(|id| !controls.contains(id) && fits(&script[at..], *id)),
        );
        let mut random = ChaCha12Rng::seed_from_u64(seed << 16 | at as u64);
        texts.iter().for_each(|&id| logits[id as usize] = 10.0);
        logits[marker.or(texts.choose(&mut random).copied()).unwrap_or(stop) as usize] = 20.0;
    };
    made_up(folder, &LoadOptions::default(), traits, logits).0
}

/// After the first place in the script that ends as much like `written` as any.
fn place_in(script: &[u8], written: &[u8]) -> usize {
    let alike = |end: usize| {
        script[..end].iter().rev().zip(written.iter().rev()).take_while(|(a, b)| a == b).count()
    };
    (0..=script.len()).rev().max_by_key(|&end| alike(end)).unwrap_or(0)
}
