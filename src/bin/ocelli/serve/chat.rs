//! `/v1/chat/completions`.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::response::sse::Event;
use ocelli::{Answer, Delta, TokenLogprobs, ToolCall, Warning};
use serde::Deserialize;
use serde_json::{Value, json};

use super::answers::{Answers, Order};
use super::catalog::Served;
use super::fields::Fields;
use super::intake::Received;
use super::refusal::{Refusal, Result};
use super::worker::{News, finish_reason};
use super::{Server, events, logprobs, stamps};

#[derive(Default, Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

/// One request's response, whole or in chunks.
struct Completion {
    id: String,
    created: i64,
    served: Arc<Served>,
    has_logprobs: bool,
    includes_usage: bool,
    has_begun: bool,
    choices: Vec<Choice>,
}

#[derive(Clone, Default)]
struct Choice {
    calls_sent: usize,
    answer: Option<Answer>,
}

pub async fn complete(State(server): State<Arc<Server>>, received: Received) -> Result<Response> {
    let (answers, (mut completion, choices)) =
        Answers::start(Arc::clone(&server), received, read).await?;
    if answers.is_streamed {
        completion.choices = vec![Choice::default(); choices];
        return events::stream(answers, move |news| completion.tell(news)).await;
    }
    answers.whole(&server, move |answers| completion.whole(answers)).await
}

/// With the number of choices, which has not been checked yet.
fn read(server: &Server, mut fields: Fields<'_>) -> Result<(Order, (Completion, usize))> {
    let served = server.catalog.choose(&mut fields)?;
    let is_streamed = fields.take_switch("stream")?;
    let streaming: Option<StreamOptions> =
        fields.take("stream_options", "an object such as {\"include_usage\": true}")?;
    let choices = fields.take("n", "a whole number above 0")?.unwrap_or(1);
    if fields.take::<Vec<Value>>("functions", "a list")?.is_some_and(|all| !all.is_empty()) {
        let message =
            "functions is an older form, whose answers the server does not write; use tools";
        return Err(Refusal::invalid(message).about("functions"));
    }
    let mut request = server.policy.read(&fields)?;
    if !is_streamed {
        logprobs::bound(&mut request.options, choices)?;
    }
    let completion = Completion {
        id: stamps::id("chatcmpl-"),
        created: stamps::now(),
        served: Arc::clone(&served),
        has_logprobs: request.options.logprobs.is_some(),
        includes_usage: streaming.unwrap_or_default().include_usage == Some(true),
        has_begun: false,
        choices: Vec::new(),
    };
    Ok((Order { served, request, choices, is_streamed }, (completion, choices)))
}

impl Completion {
    fn whole(&self, answers: &[Answer]) -> Value {
        let choices = answers.iter().enumerate().map(|(index, answer)| {
            let Answer { text, reasoning, tool_calls, .. } = answer;
            let content = Some(text).filter(|text| !text.is_empty() || tool_calls.is_empty());
            let mut message = json!({ "role": "assistant", "content": content, "refusal": null });
            if !reasoning.is_empty() {
                message["reasoning_content"] = json!(reasoning);
            }
            if !tool_calls.is_empty() {
                message["tool_calls"] = tool_calls.iter().map(call).collect();
            }
            let mut choice = json!({ "index": index, "message": message });
            choice["logprobs"] = self.logprobs(answer.logprobs.as_deref().unwrap_or_default());
            ended(choice, answer)
        });
        let mut whole = self.envelope("chat.completion", choices.collect());
        let answers = Vec::from_iter(answers);
        (whole["usage"], whole["warnings"]) = (usage(&answers), warnings(&answers));
        whole
    }

    fn tell(&mut self, news: Result<News>) -> Vec<Event> {
        let chunks = match news {
            Ok(News::Gained(index, delta)) => {
                self.openings().into_iter().chain([self.gained(index, &delta)]).collect()
            }
            Ok(News::Ended(index, answer)) => {
                self.openings().into_iter().chain(self.closing(index, *answer)).collect()
            }
            Err(refusal) => vec![json!({ "error": refusal.to_json() })],
        };
        let is_whole = self.choices.iter().all(|choice| choice.answer.is_some());
        let data = chunks.iter().map(events::ascii).chain(is_whole.then(|| "[DONE]".into()));
        data.map(|data| Event::default().data(data)).collect()
    }

    /// Clients join repeated strings, so the role is sent once. They also expect choices in order.
    fn openings(&mut self) -> Vec<Value> {
        let count =
            if std::mem::replace(&mut self.has_begun, true) { 0 } else { self.choices.len() };
        let opening =
            |index| self.chunk(part(index, json!({ "role": "assistant", "content": "" })));
        (0..count).map(opening).collect()
    }

    fn gained(&mut self, index: usize, gained: &Delta) -> Value {
        let mut delta = json!({});
        for (name, text) in [("reasoning_content", &gained.reasoning), ("content", &gained.text)] {
            if !text.is_empty() {
                delta[name] = json!(text);
            }
        }
        if !gained.tool_calls.is_empty() {
            let sent = &mut self.choices[index].calls_sent;
            let numbered = gained.tool_calls.iter().map(call).map(|mut call| {
                call["index"] = json!(*sent);
                *sent += 1;
                call
            });
            delta["tool_calls"] = numbered.collect();
        }
        let mut choice = part(index, delta);
        choice["logprobs"] = self.logprobs(&gained.logprobs);
        self.chunk(choice)
    }

    /// The last choice to end also brings the usage and the warnings.
    fn closing(&mut self, index: usize, answer: Answer) -> Vec<Value> {
        let mut chunks = vec![self.chunk(ended(part(index, json!({})), &answer))];
        self.choices[index].answer = Some(answer);
        let all: Option<Vec<_>> =
            self.choices.iter().map(|choice| choice.answer.as_ref()).collect();
        let Some(answers) = all else { return chunks };
        if self.includes_usage {
            chunks.push(self.envelope("chat.completion.chunk", Vec::new()));
            chunks[1]["usage"] = usage(&answers);
        }
        chunks[usize::from(self.includes_usage)]["warnings"] = warnings(&answers);
        chunks
    }

    fn chunk(&self, choice: Value) -> Value {
        self.envelope("chat.completion.chunk", vec![choice])
    }

    fn envelope(&self, object: &str, choices: Vec<Value>) -> Value {
        let Self { id, created, served, .. } = self;
        let mut envelope =
            json!({ "id": id, "object": object, "created": created, "model": served.id });
        envelope["choices"] = choices.into();
        envelope
    }

    fn logprobs(&self, tokens: &[TokenLogprobs]) -> Value {
        if !self.has_logprobs {
            return Value::Null;
        }
        json!({ "content": logprobs::listed(&self.served.model, tokens), "refusal": null })
    }
}

fn part(index: usize, delta: Value) -> Value {
    json!({ "index": index, "delta": delta, "logprobs": null, "finish_reason": null })
}

fn ended(mut choice: Value, answer: &Answer) -> Value {
    choice["finish_reason"] = json!(finish_reason(answer));
    if let Some(scores) = &answer.choice {
        let probabilities = scores.probabilities.iter().copied().map(logprobs::as_printed);
        choice["choice_probabilities"] = probabilities.collect();
    }
    choice
}

fn call(ToolCall { id, name, arguments, .. }: &ToolCall) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments.get() } })
}

/// The choices have one prompt, which counts once.
fn usage(answers: &[&Answer]) -> Value {
    let sum = |count: fn(&&Answer) -> usize| answers.iter().map(count).sum::<usize>();
    let (first, completion) = (answers[0].usage, sum(|answer| answer.usage.completion_tokens));
    json!({
        "prompt_tokens": first.prompt_tokens,
        "completion_tokens": completion,
        "total_tokens": first.prompt_tokens + completion,
        "prompt_tokens_details": { "cached_tokens": first.cached_tokens },
        "completion_tokens_details": { "reasoning_tokens": sum(|it| it.usage.reasoning_tokens) },
    })
}

/// Without those that an earlier choice has too.
fn warnings(answers: &[&Answer]) -> Value {
    let mut all: Vec<&Warning> = Vec::new();
    for answer in answers {
        all.extend(Vec::from_iter(answer.warnings.iter().filter(|own| !all.contains(own))));
    }
    json!(all)
}
