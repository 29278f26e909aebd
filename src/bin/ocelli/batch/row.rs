//! One line of the input, and the line that it becomes.
//!
//! The output is spliced into the input's own text, so that nothing in it is lost or respelt.

use ocelli::{Answer, ChatRequest, ToolCall};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::not_json::with_cause;
use crate::resumable::fault::Fault;

/// The keys that the output adds, after any prefix.
pub const ADDED: [&str; 2] = [RESULT, ERROR];
const RESULT: &str = "result";
const ERROR: &str = "error";

/// As much of a line that is no row as the output keeps. Escapes can make it six times as long.
const LONGEST_UNREAD: usize = 1 << 20;

pub type Fields<'a> = Vec<(String, &'a str)>;

pub struct Row {
    pub line: u64,
    /// A JSON object with at least one key. A line that is none is kept inside one, as `input`.
    pub text: String,
    /// Where the `]` of `messages` is, or why the row cannot run.
    end_of_messages: Result<usize, Fault>,
}

impl Row {
    pub fn new(line: u64, bytes: &[u8]) -> Self {
        let unread = |why: String| Self::refused(line, bytes, Fault::invalid(why));
        let text = match str::from_utf8(bytes) {
            Ok(text) => text,
            Err(cause) => {
                return unread(format!("the line is not UTF-8: {cause}; save the file as that"));
            }
        };
        let fields = match ChatRequest::fields(text) {
            Ok(fields) if fields.is_empty() => {
                return unread("the line has no \"messages\"".into());
            }
            Ok(fields) => fields,
            Err(cause) => {
                return unread(format!(
                    "{}; give one object on each line",
                    with_cause(cause, text)
                ));
            }
        };
        let end_of_messages =
            match messages_of(&fields).filter(|messages| messages.starts_with('[')) {
                Some(list) => Ok(list.as_ptr().addr() - text.as_ptr().addr() + list.len() - 1),
                None => Err(Fault::invalid("the line has no list of \"messages\"")),
            };
        Self { line, text: text.into(), end_of_messages }
    }

    pub fn refused(line: u64, bytes: &[u8], why: Fault) -> Self {
        let text =
            json!({ "input": String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_UNREAD)]) })
                .to_string();
        Self { line, text, end_of_messages: Err(why) }
    }

    pub fn fields(&self) -> Fields<'_> {
        ChatRequest::fields(&self.text).expect("the text is an object")
    }

    pub fn check_messages(&self) -> Result<(), Fault> {
        self.end_of_messages.clone().map(drop)
    }

    pub fn with_answer(&self, prefix: &str, answer: &Answer, result: &impl Serialize) -> String {
        let (before, after) = self.around_answer().expect("only a row with messages is run");
        let message = as_message(answer);
        // Not through `Value`, which would widen each f32.
        let result = serde_json::to_string(result).expect("a result's keys are strings");
        format!("{before},{message}{after},{}:{result}}}\n", json!(format!("{prefix}{RESULT}")))
    }

    pub fn with_fault(&self, prefix: &str, Fault { kind, message }: &Fault) -> String {
        let error = json!({ "line": self.line, "kind": kind, "message": message });
        format!("{},{}:{error}}}\n", self.unclosed(), json!(format!("{prefix}{ERROR}")))
    }

    fn unclosed(&self) -> &str {
        &self.text[..self.text.len() - 1]
    }

    /// What comes before the assistant's message, and between that and the result.
    fn around_answer(&self) -> Option<(&str, &str)> {
        Some(self.unclosed().split_at(*self.end_of_messages.as_ref().ok()?))
    }

    /// The result's JSON, if `output` is this row with an answer.
    pub fn result_in(&self, output: &str) -> Option<String> {
        self.own_result_in(output)
            .or_else(|| self.as_first_release_wrote_it()?.own_result_in(output))
    }

    fn own_result_in(&self, output: &str) -> Option<String> {
        let (before, after) = self.around_answer()?;
        let rest = output.strip_prefix(before)?.strip_prefix(',')?;
        let mut message = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        message.next()?.ok()?;
        let added =
            format!("{{{}", rest[message.byte_offset()..].strip_prefix(after)?.strip_prefix(',')?);
        match &ChatRequest::fields(&added).ok()?[..] {
            [(key, result)] if key.ends_with(RESULT) => Some((*result).into()),
            _ => None,
        }
    }

    /// It dropped a row's own `result` and `error`, and wrote the rest compactly, with numbers rounded.
    fn as_first_release_wrote_it(&self) -> Option<Self> {
        self.fields().iter().find(|(key, _)| ADDED.contains(&key.as_str()))?;
        let mut values: Map<String, Value> = serde_json::from_str(&self.text).ok()?;
        values.retain(|key, _| !ADDED.contains(&key.as_str()));
        Some(Self::new(self.line, Value::from(values).to_string().as_bytes()))
    }

    /// For a line that [is a failure](is_failure): whether it is this row's, as the row is now.
    pub fn failed_in(&self, output: &str) -> bool {
        output.starts_with(self.unclosed())
    }

    /// Whether `part` could be this row's output, cut off.
    pub fn could_start_with(&self, part: &[u8]) -> bool {
        let agrees = |row: &Self| {
            let start = row.around_answer().map_or(row.unclosed(), |(before, _)| before);
            start.bytes().zip(part).all(|(expected, &found)| expected == found)
        };
        agrees(self) || self.as_first_release_wrote_it().is_some_and(|row| agrees(&row))
    }
}

/// In OpenAI's spelling, which the next request can read.
fn as_message(answer: &Answer) -> Value {
    let mut message = json!({ "role": "assistant", "content": answer.text });
    if !answer.reasoning.is_empty() {
        message["reasoning_content"] = answer.reasoning.as_str().into();
    }
    if !answer.tool_calls.is_empty() {
        let spelt = |call: &ToolCall| {
            let function = json!({ "name": call.name, "arguments": call.arguments.get() });
            json!({ "id": call.id, "type": "function", "function": function })
        };
        message["tool_calls"] = answer.tool_calls.iter().map(spelt).collect();
    }
    message
}

/// Whether a line of the output is a row with our account of why it failed.
pub fn is_failure(output: &str) -> bool {
    #[derive(Deserialize)]
    struct Account {
        #[serde(rename = "line")]
        _line: u64,
        #[serde(rename = "message")]
        _message: IgnoredAny,
    }
    added_field(output).is_some_and(|(key, json)| {
        key.ends_with(ERROR) && serde_json::from_str::<Account>(json).is_ok()
    })
}

/// The last field of a line of the output, which is its result or its error.
pub fn added_field(output: &str) -> Option<(String, &str)> {
    ChatRequest::fields(output).ok()?.pop()
}

/// The request in a line of OpenAI's batch files.
pub fn body_of<'a>(fields: &Fields<'a>) -> Option<Fields<'a>> {
    let body = value_of(fields, "body").filter(|_| value_of(fields, "messages").is_none())?;
    ChatRequest::fields(body).ok()
}

pub fn messages_of<'a>(fields: &Fields<'a>) -> Option<&'a str> {
    value_of(body_of(fields).as_ref().unwrap_or(fields), "messages")
}

pub fn value_of<'a>(fields: &Fields<'a>, name: &str) -> Option<&'a str> {
    fields.iter().find(|(key, json)| key == name && *json != "null").map(|&(_, json)| json)
}
