//! `/v1/responses`, which keeps nothing between requests.

mod echo;
mod output;

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::response::sse::Event;
use serde_json::Value;

use self::output::{Gain, Output};
use super::answers::{Answers, Order};
use super::fields::Fields;
use super::intake::Received;
use super::refusal::{Refusal, Result};
use super::worker::News;
use super::{Server, events, logprobs};

pub async fn respond(State(server): State<Arc<Server>>, received: Received) -> Result<Response> {
    let (answers, mut output) = Answers::start(Arc::clone(&server), received, read).await?;
    if answers.is_streamed {
        return events::stream(answers, move |news| tell(&mut output, news)).await;
    }
    let write = move |answers: &[ocelli::Answer]| {
        output.add(Gain::of_answer(&answers[0]));
        output.end(&answers[0]);
        output.into_response()
    };
    answers.whole(&server, write).await
}

fn read(server: &Server, mut fields: Fields<'_>) -> Result<(Order, Output)> {
    let served = server.catalog.choose(&mut fields)?;
    let is_streamed = fields.take_switch("stream")?;
    fields.take::<Value>("stream_options", "an object")?;
    refuse_state(&mut fields)?;
    if !fields.has("input") || fields.has("messages") {
        let message = "a response takes its conversation as input, and not as messages";
        return Err(Refusal::invalid(message).about("input"));
    }
    let mut request = server.policy.read(&fields)?;
    logprobs::bound(&mut request.options, 1)?;
    let response = echo::response(&served.id, &fields, &request.options)?;
    let output = Output::new(served.model.clone(), response, is_streamed);
    Ok((Order { served, request, choices: 1, is_streamed }, output))
}

fn refuse_state(fields: &mut Fields<'_>) -> Result<()> {
    for name in ["previous_response_id", "conversation"] {
        if fields.take::<Value>(name, "null")?.is_some() {
            let message = format!(
                "the server keeps no responses, so it has no use for {name}; send the whole \
                 conversation as input"
            );
            return Err(Refusal::invalid(message).about(name));
        }
    }
    if fields.take_switch("background")? {
        let message = "the server keeps no responses, so none runs in the background; use stream";
        return Err(Refusal::invalid(message).about("background"));
    }
    Ok(())
}

fn tell(output: &mut Output, news: Result<News>) -> Vec<Event> {
    match news {
        Ok(News::Gained(_, delta)) => output.add(Gain::of_delta(&delta)),
        Ok(News::Ended(_, answer)) => output.end(&answer),
        Err(refusal) => output.fail(&refusal),
    }
    let event = |(kind, data)| Event::default().event(kind).data(events::ascii(&data));
    output.take_events().into_iter().map(event).collect()
}
