//! A response's items, and the events that tell how they grow.

use ocelli::{Answer, Delta, FinishReason, Model, TokenLogprobs, ToolCall};
use serde_json::{Value, json};

use crate::serve::refusal::Refusal;
use crate::serve::{logprobs, stamps};

pub struct Output {
    model: Model,
    response: Value,
    items: Vec<Value>,
    open: Option<Open>,
    /// Those of tokens whose text has not been shown yet.
    logprobs: Vec<Value>,
    /// Each with its type. `None` unless the response is streamed.
    events: Option<Vec<(String, Value)>>,
    sequence_number: usize,
}

/// More of an answer, or all of it.
pub struct Gain<'a> {
    reasoning: &'a str,
    text: &'a str,
    calls: &'a [ToolCall],
    logprobs: &'a [TokenLogprobs],
}

/// The item that is being written. It has one part.
struct Open {
    kind: Kind,
    id: String,
    text: String,
    logprobs: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Reasoning,
    Message,
}

impl<'a> Gain<'a> {
    pub fn of_delta(Delta { reasoning, text, tool_calls, logprobs, .. }: &'a Delta) -> Self {
        Self { reasoning, text, calls: tool_calls, logprobs }
    }

    pub fn of_answer(Answer { reasoning, text, tool_calls, logprobs, .. }: &'a Answer) -> Self {
        Self {
            reasoning,
            text,
            calls: tool_calls,
            logprobs: logprobs.as_deref().unwrap_or_default(),
        }
    }
}

impl Output {
    pub fn new(model: Model, response: Value, is_streamed: bool) -> Self {
        let (items, open, logprobs, sequence_number) = Default::default();
        let events = is_streamed.then(Vec::new);
        let mut output = Self { model, response, items, open, logprobs, events, sequence_number };
        output.emit_response("created");
        output.emit_response("in_progress");
        output
    }

    pub fn take_events(&mut self) -> Vec<(String, Value)> {
        self.events.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn into_response(self) -> Value {
        self.response
    }

    pub fn add(&mut self, gain: Gain<'_>) {
        self.logprobs.extend(logprobs::listed(&self.model, gain.logprobs));
        for (kind, text) in [(Kind::Reasoning, gain.reasoning), (Kind::Message, gain.text)] {
            if !text.is_empty() {
                self.write(kind, text);
            }
        }
        gain.calls.iter().for_each(|call| self.call(call));
    }

    pub fn end(&mut self, answer: &Answer) {
        let is_cut = answer.finish_reason == Some(FinishReason::Length);
        let is_cut_while_reasoning = is_cut && !answer.reasoning.is_empty();
        // Clients look for a message even in an empty answer.
        if answer.text.is_empty() && answer.tool_calls.is_empty() && !is_cut_while_reasoning {
            self.open = Some(self.take_or_begin(Kind::Message));
        }
        let status = if is_cut { "incomplete" } else { "completed" };
        self.close(status);
        match is_cut {
            true => self.response["incomplete_details"] = json!({ "reason": "max_output_tokens" }),
            false => self.response["completed_at"] = json!(stamps::now()),
        }
        let usage = answer.usage;
        self.response["usage"] = json!({
            "input_tokens": usage.prompt_tokens,
            "input_tokens_details": { "cached_tokens": usage.cached_tokens, "cache_write_tokens": 0 },
            "output_tokens": usage.completion_tokens,
            "output_tokens_details": { "reasoning_tokens": usage.reasoning_tokens },
            "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        });
        self.response["warnings"] = json!(answer.warnings);
        self.conclude(status);
    }

    pub fn fail(&mut self, refusal: &Refusal) {
        self.close("incomplete");
        // OpenAI has these keys in the event itself, and Open Responses under `error`.
        let error = refusal.to_json();
        let [code, message, param] = ["code", "message", "param"].map(|key| &error[key]);
        self.emit(
            "error",
            json!({ "code": code, "message": message, "param": param, "error": error }),
        );
        self.response["error"] = json!({ "code": "server_error", "message": message });
        self.conclude("failed");
    }

    fn conclude(&mut self, status: &str) {
        self.response["status"] = json!(status);
        self.response["output"] = std::mem::take(&mut self.items).into();
        self.emit_response(status);
    }

    fn write(&mut self, kind: Kind, text: &str) {
        let mut open = self.take_or_begin(kind);
        open.text += text;
        let mut data = json!({ "delta": text });
        if kind == Kind::Message {
            data["logprobs"] = json!(self.logprobs);
            open.logprobs.append(&mut self.logprobs);
        }
        self.emit_about_part(&format!("{}.delta", kind.part_type()), &open, data);
        self.open = Some(open);
    }

    fn take_or_begin(&mut self, kind: Kind) -> Open {
        if let Some(open) = self.open.take_if(|open| open.kind == kind) {
            return open;
        }
        self.close("completed");
        let id = stamps::id(if kind == Kind::Message { "msg_" } else { "rs_" });
        let open = Open { kind, id, text: String::new(), logprobs: Vec::new() };
        self.emit_about_item("output_item.added", json!({ "item": open.item("in_progress", &[]) }));
        self.emit_about_part("content_part.added", &open, json!({ "part": open.part() }));
        open
    }

    fn close(&mut self, status: &str) {
        let Some(mut open) = self.open.take() else { return };
        let mut data = json!({ "text": open.text });
        if open.kind == Kind::Message {
            open.logprobs.append(&mut self.logprobs);
            data["logprobs"] = json!(open.logprobs);
        }
        self.emit_about_part(&format!("{}.done", open.kind.part_type()), &open, data);
        self.emit_about_part("content_part.done", &open, json!({ "part": open.part() }));
        self.keep(open.item(status, &[open.part()]));
    }

    fn call(&mut self, ToolCall { id: call_id, name, arguments, .. }: &ToolCall) {
        self.close("completed");
        let (id, arguments) = (stamps::id("fc_"), arguments.get());
        let item = |status, arguments| {
            json!({
                "type": "function_call", "id": id, "status": status, "call_id": call_id,
                "name": name, "arguments": arguments,
            })
        };
        self.emit_about_item("output_item.added", json!({ "item": item("in_progress", "") }));
        let (delta, done) = (
            json!({ "item_id": id, "delta": arguments }),
            json!({ "item_id": id, "name": name, "arguments": arguments }),
        );
        self.emit_about_item("function_call_arguments.delta", delta);
        self.emit_about_item("function_call_arguments.done", done);
        self.keep(item("completed", arguments));
    }

    fn keep(&mut self, item: Value) {
        self.emit_about_item("output_item.done", json!({ "item": item }));
        self.items.push(item);
    }

    fn emit_about_part(&mut self, name: &str, open: &Open, mut data: Value) {
        (data["item_id"], data["content_index"]) = (json!(open.id), json!(0));
        self.emit_about_item(name, data);
    }

    fn emit_about_item(&mut self, name: &str, mut data: Value) {
        data["output_index"] = json!(self.items.len());
        self.emit(&format!("response.{name}"), data);
    }

    fn emit_response(&mut self, name: &str) {
        if self.events.is_some() {
            self.emit(&format!("response.{name}"), json!({ "response": self.response }));
        }
    }

    fn emit(&mut self, kind: &str, mut data: Value) {
        let Some(events) = &mut self.events else { return };
        (data["type"], data["sequence_number"]) = (json!(kind), json!(self.sequence_number));
        self.sequence_number += 1;
        events.push((kind.into(), data));
    }
}

impl Kind {
    fn part_type(self) -> &'static str {
        match self {
            Self::Reasoning => "reasoning_text",
            Self::Message => "output_text",
        }
    }
}

impl Open {
    fn part(&self) -> Value {
        let mut part = json!({ "type": self.kind.part_type(), "text": self.text });
        if self.kind == Kind::Message {
            (part["annotations"], part["logprobs"]) = (json!([]), json!(self.logprobs));
        }
        part
    }

    fn item(&self, status: &str, content: &[Value]) -> Value {
        let mut item = match self.kind {
            Kind::Reasoning => json!({ "type": "reasoning", "summary": [] }),
            Kind::Message => json!({ "type": "message", "role": "assistant" }),
        };
        (item["id"], item["status"], item["content"]) =
            (json!(self.id), json!(status), json!(content));
        item
    }
}
