//! One line of the input, and the line that it becomes.
//!
//! The output is spliced into the input's own text, so that nothing in it is lost or respelt.

use indexmap::IndexMap;
use ocelli::{Answer, ErrorKind};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// The keys that the output adds.
const ADDED: [&str; 2] = ["result", "error"];

/// Why a row has no answer.
#[derive(Clone)]
pub struct Fault {
    pub kind: ErrorKind,
    pub message: String,
}

impl Fault {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::InvalidArgument, message: message.into() }
    }
}

impl From<ocelli::Error> for Fault {
    fn from(error: ocelli::Error) -> Self {
        Self { kind: error.kind(), message: error.to_string() }
    }
}

pub struct Row {
    line: u64,
    /// A JSON object with at least one key. A line that is none is kept inside one, as `input`.
    pub text: String,
    /// Where the `]` of `messages` is, or why the row cannot run.
    pub end_of_messages: Result<usize, Fault>,
    /// For a row that is run again: as the first release wrote it, compact and with numbers rounded.
    respelt: Option<Box<Row>>,
}

impl Row {
    pub fn new(line: u64, bytes: &[u8]) -> Self {
        let mut fields: IndexMap<String, &RawValue> = match serde_json::from_slice(bytes) {
            Ok(fields) => fields,
            Err(cause) => {
                let why =
                    format!("the line is not a JSON object: {cause}; give one object on each line");
                return Self::refused(line, bytes, Fault::invalid(why));
            }
        };
        let Some(messages) =
            fields.get("messages").map(|raw| raw.get()).filter(|raw| raw.starts_with('['))
        else {
            return Self::refused(
                line,
                bytes,
                Fault::invalid("the line has no list of \"messages\""),
            );
        };
        // A row of an earlier output may be run again.
        if ADDED.iter().any(|key| fields.contains_key(*key)) {
            let mut values: Map<String, Value> = match serde_json::from_slice(bytes) {
                Ok(values) => values,
                Err(cause) => return Self::refused(line, bytes, Fault::invalid(cause.to_string())),
            };
            fields.retain(|key, _| !ADDED.contains(&key.as_str()));
            values.retain(|key, _| !ADDED.contains(&key.as_str()));
            let kept = serde_json::to_vec(&fields).expect("the keys are strings");
            let respelt = Self::new(line, Value::from(values).to_string().as_bytes());
            return Self { respelt: Some(respelt.into()), ..Self::new(line, &kept) };
        }
        let start = messages.as_ptr().addr() - bytes.as_ptr().addr();
        Self {
            line,
            text: String::from_utf8_lossy(bytes).into(),
            end_of_messages: Ok(start + messages.len() - 1),
            respelt: None,
        }
    }

    pub fn refused(line: u64, bytes: &[u8], why: Fault) -> Self {
        let is_object = serde_json::from_slice::<Map<String, Value>>(bytes).is_ok_and(|fields| {
            !fields.is_empty() && !ADDED.iter().any(|key| fields.contains_key(*key))
        });
        let text = String::from_utf8_lossy(bytes);
        let text = if is_object { text.into() } else { json!({ "input": text }).to_string() };
        Self { line, text, end_of_messages: Err(why), respelt: None }
    }

    pub fn with(&self, answer: &Result<Answer, Fault>) -> String {
        match answer {
            Ok(answer) => {
                let [before, after] =
                    self.around_answer().expect("only a row with messages is run");
                let message = json!({ "role": "assistant", "content": answer.text });
                // Not through `Value`, which would widen each f32.
                let result = serde_json::to_string(answer).expect("an answer's keys are strings");
                format!("{before}{message}{after}{result}}}\n")
            }
            Err(Fault { kind, message }) => {
                let error = json!({ "line": self.line, "kind": kind, "message": message });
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
        self.spellings().find_map(|row| row.outcome_in(output))
    }

    fn spellings(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.respelt.as_deref())
    }

    fn outcome_in(&self, output: &[u8]) -> Option<bool> {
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
        self.spellings()
            .flat_map(|row| {
                row.around_answer()
                    .map(|[before, _]| before)
                    .into_iter()
                    .chain([row.before_error()])
            })
            .any(|start| start.bytes().zip(part).all(|(expected, &found)| expected == found))
    }
}
