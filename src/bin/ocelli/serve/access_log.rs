//! One line and one count for each request. They hold nothing that the client wrote.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;

use super::log::Log;
use super::metrics::Metrics;
use super::refusal::Code;
use super::{Server, events};

/// By nginx's custom.
const CLIENT_LEFT: u16 = 499;
const METHODS: [&str; 7] = ["DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT"];

/// It is recorded on being dropped, which also happens when the client leaves.
struct Entry {
    metrics: Arc<Metrics>,
    log: Log,
    method: &'static str,
    route: String,
    status: u16,
    code: Option<Code>,
    started: Instant,
}

pub async fn record(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let mut entry = Entry {
        metrics: Arc::clone(&server.metrics),
        log: server.log.clone(),
        method: METHODS.into_iter().find(|name| request.method() == name).unwrap_or("OTHER"),
        route: request.extensions().get().map_or("other", MatchedPath::as_str).into(),
        status: CLIENT_LEFT,
        code: None,
        started: Instant::now(),
    };
    let response = next.run(request).await;
    (entry.status, entry.code) = (response.status().as_u16(), response.extensions().get().copied());
    if response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind != events::CONTENT_TYPE)
    {
        return response;
    }
    // A stream's line waits for its end.
    response.map(|body| {
        Body::from_stream(body.into_data_stream().inspect(move |_| {
            let _kept = &entry;
        }))
    })
}

impl Drop for Entry {
    fn drop(&mut self) {
        let Self { metrics, log, method, route, status, code, started } = self;
        metrics.count_request(route, *status);
        let code = code.map(|Code(code)| format!(" {code}")).unwrap_or_default();
        let (now, taken) = (jiff::Timestamp::now(), started.elapsed().as_millis());
        log.line(format!("{now:.0} {method} {route} {status} {taken} ms{code}"));
    }
}
