//! One line of the input, and the line that it becomes.
//!
//! The output is spliced into the input's own text, so that nothing in it is lost or respelt.

use std::collections::BTreeMap;

use ocelli::Answer;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// The keys that the output adds.
const ADDED: [&str; 2] = ["result", "error"];

pub struct Row {
    line: u64,
    /// A JSON object with at least one key. A line that is none is kept inside one, as `input`.
    pub text: String,
    /// Where the `]` of `messages` is, or why the row cannot run.
    pub end_of_messages: Result<usize, String>,
}

impl Row {
    pub fn new(line: u64, bytes: &[u8]) -> Self {
        let fields: BTreeMap<String, &RawValue> = match serde_json::from_slice(bytes) {
            Ok(fields) => fields,
            Err(cause) => {
                let why =
                    format!("the line is not a JSON object: {cause}; give one object on each line");
                return Self::refused(line, bytes, why);
            }
        };
        let Some(messages) =
            fields.get("messages").map(|raw| raw.get()).filter(|raw| raw.starts_with('['))
        else {
            return Self::refused(line, bytes, "the line has no list of \"messages\"".into());
        };
        // A row of an earlier output may be run again.
        if ADDED.iter().any(|key| fields.contains_key(*key)) {
            let mut fields: Map<String, Value> = match serde_json::from_slice(bytes) {
                Ok(fields) => fields,
                Err(cause) => return Self::refused(line, bytes, cause.to_string()),
            };
            fields.retain(|key, _| !ADDED.contains(&key.as_str()));
            return Self::new(line, Value::from(fields).to_string().as_bytes());
        }
        let start = messages.as_ptr().addr() - bytes.as_ptr().addr();
        Self {
            line,
            text: String::from_utf8_lossy(bytes).into(),
            end_of_messages: Ok(start + messages.len() - 1),
        }
    }

    pub fn refused(line: u64, bytes: &[u8], why: String) -> Self {
        let is_object = serde_json::from_slice::<Map<String, Value>>(bytes).is_ok_and(|fields| {
            !fields.is_empty() && !ADDED.iter().any(|key| fields.contains_key(*key))
        });
        let text = String::from_utf8_lossy(bytes);
        let text = if is_object { text.into() } else { json!({ "input": text }).to_string() };
        Self { line, text, end_of_messages: Err(why) }
    }

    pub fn with(&self, answer: &Result<Answer, String>) -> String {
        match answer {
            Ok(answer) => {
                let [before, after] =
                    self.around_answer().expect("only a row with messages is run");
                let message = json!({ "role": "assistant", "content": answer.text });
                // Not through `Value`, which would widen each f32.
                let result = serde_json::to_string(answer).expect("an answer's keys are strings");
                format!("{before}{message}{after}{result}}}\n")
            }
            Err(why) => {
                let error = json!({ "line": self.line, "message": why });
                format!("{}{error}}}\n", self.before_error())
            }
        }
    }

    /// What comes before the assistant's message, and between that and the result.
    fn around_answer(&self) -> Option<[String; 2]> {
        let (before, after) =
            self.text[..self.text.len() - 1].split_at(*self.end_of_messages.as_ref().ok()?);
        Some([format!("{before},"), format!("{after},\"result\":")])
    }

    fn before_error(&self) -> String {
        format!("{},\"error\":", &self.text[..self.text.len() - 1])
    }

    /// Whether `output` is an answer to this row, or an error; `None` if it is another row's.
    pub fn succeeded_in(&self, output: &[u8]) -> Option<bool> {
        serde_json::from_slice::<&RawValue>(output).ok()?;
        if output.starts_with(self.before_error().as_bytes()) {
            return Some(false);
        }
        let [before, after] = self.around_answer()?;
        let rest = output.strip_prefix(before.as_bytes())?;
        let mut message = serde_json::Deserializer::from_slice(rest).into_iter::<&RawValue>();
        message.next()?.ok()?;
        rest[message.byte_offset()..].starts_with(after.as_bytes()).then_some(true)
    }

    /// Whether `part` could be this row's output, cut off.
    pub fn could_start_with(&self, part: &[u8]) -> bool {
        let starts =
            self.around_answer().map(|[before, _]| before).into_iter().chain([self.before_error()]);
        starts
            .into_iter()
            .any(|start| start.bytes().zip(part).all(|(expected, &found)| expected == found))
    }
}
