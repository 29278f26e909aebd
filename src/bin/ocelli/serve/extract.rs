//! `/v1/extract`.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use ocelli::{ErrorKind, Extraction};
use serde::Serialize;

use super::Server;
use super::answers::CancelOnDrop;
use super::fields::Fields;
use super::intake::Received;
use super::refusal::{Refusal, Result};

#[derive(Serialize)]
pub struct Extracted {
    model: String,
    #[serde(flatten)]
    extraction: Extraction,
}

pub async fn extract(
    State(server): State<Arc<Server>>,
    Received { text, place, arrived }: Received,
) -> Result<Json<Extracted>> {
    let (guard, shared, queued) =
        (CancelOnDrop::default(), Arc::clone(&server), server.metrics.queued());
    // Apart from the extraction, so that a bad request does not wait for a turn at that.
    let reading = server.intake.readers.run(move || {
        let mut fields = Fields::of(&text)?;
        let served = shared.catalog.choose(&mut fields)?;
        if fields.take_switch("stream")? {
            return Err(Refusal::invalid("an extraction cannot be streamed").about("stream"));
        }
        let request = shared.policy.read_extraction(&fields)?;
        served.model.check_extraction(&request.options)?;
        Ok((served, request, place))
    });
    let (served, mut request, place) = reading.await?;
    request.options.cancel = guard.0.clone();

    let metrics = Arc::clone(&server.metrics);
    let extracting = server.intake.extractions.run(move || {
        let (_running, _place, begun) = (metrics.running(), place, Instant::now());
        drop(queued);
        let outcome = served.model.extract(&request.messages, &request.options);
        metrics.count_answer(match &outcome {
            Ok(_) => "stop",
            Err(error) if error.kind() == ErrorKind::Cancelled => "cancelled",
            Err(_) => "error",
        });
        let extraction = outcome?;
        metrics.count_tokens(&extraction.usage);
        metrics.time_answer(arrived, begun, extraction.timings.first_token_ms);
        Ok(Extracted { model: served.id.clone(), extraction })
    });
    extracting.await.map(Json)
}
