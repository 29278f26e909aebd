//! Taking a request in, within bounds on how many the server holds and on the size of each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, StatusCode, header};
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout_at;

use super::Server;
use super::refusal::{Refusal, Result};
use crate::arguments::Serve;

/// Each byte of a body adds this to the time that the client has for it: 100 kB take a second.
const TIME_FOR_A_BYTE: Duration = Duration::from_micros(10);
/// Reading a request, or writing a whole answer, takes several times its size in memory.
const READERS: usize = 4;
/// Each has a KV cache of its own.
const EXTRACTIONS: usize = 2;
pub const THREADS: usize = READERS + EXTRACTIONS;

pub struct Intake {
    /// One for each answer, from before its request's body is read until it has been sent.
    places: Arc<Semaphore>,
    pub capacity: usize,
    pub readers: Turns,
    pub extractions: Turns,
    most_bytes: usize,
    timeout: Duration,
}

/// A request's body, with the place that was taken for it.
pub struct Received {
    pub text: String,
    pub place: OwnedSemaphorePermit,
    pub arrived: Instant,
}

/// Blocking work, of which only so much runs at once.
pub struct Turns(Arc<Semaphore>);

impl Intake {
    pub fn new(arguments: &Serve) -> Self {
        let capacity = usize::from(arguments.batch_size) + usize::from(arguments.queue_size);
        Self {
            places: Arc::new(Semaphore::new(capacity)),
            capacity,
            readers: Turns(Arc::new(Semaphore::new(READERS))),
            extractions: Turns(Arc::new(Semaphore::new(EXTRACTIONS))),
            most_bytes: arguments.max_body_bytes as usize,
            timeout: Duration::from_millis(arguments.client_timeout_ms.into()),
        }
    }

    pub fn take_places(&self, count: usize) -> Result<OwnedSemaphorePermit> {
        Arc::clone(&self.places).try_acquire_many_owned(count as u32).map_err(|_| {
            let message = "the server's queue is full; try again soon";
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message)
        })
    }

    fn check_size(&self, bytes: u64) -> Result<()> {
        if bytes <= self.most_bytes as u64 {
            return Ok(());
        }
        let message = format!(
            "the body is over the limit of {} bytes; scale its pictures down, or start the server \
             with a higher --max-body-bytes",
            self.most_bytes
        );
        Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message))
    }

    async fn read(&self, body: Body) -> Result<String> {
        let mut bytes = Vec::with_capacity(body.size_hint().lower() as usize);
        let (mut pieces, started) = (body.into_data_stream(), tokio::time::Instant::now());
        loop {
            let deadline = started + self.timeout + TIME_FOR_A_BYTE * bytes.len() as u32;
            let piece = timeout_at(deadline, pieces.next()).await.map_err(|_| {
                Refusal::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "body_too_slow",
                    "the body came too slowly",
                )
            })?;
            let Some(piece) = piece else { break };
            let piece = piece.map_err(|_| Refusal::invalid("the body broke off"))?;
            self.check_size((bytes.len() + piece.len()) as u64)?;
            bytes.extend_from_slice(&piece);
        }
        String::from_utf8(bytes)
            .map_err(|cause| Refusal::invalid(format!("the body is not UTF-8: {cause}")))
    }
}

impl FromRequest<Arc<Server>> for Received {
    type Rejection = Refusal;

    async fn from_request(request: Request, server: &Arc<Server>) -> Result<Self> {
        check_content_type(request.headers())?;
        server.intake.check_size(request.body().size_hint().lower())?;
        let place = server.intake.take_places(1)?;
        let text = server.intake.read(request.into_body()).await?;
        Ok(Self { text, place, arrived: Instant::now() })
    }
}

/// A web page may post any other type without asking first.
fn check_content_type(headers: &HeaderMap) -> Result<()> {
    let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default();
    let is_plain = headers.get(header::CONTENT_ENCODING).is_none_or(|coding| coding == "identity");
    if kind.trim().eq_ignore_ascii_case("application/json") && is_plain {
        return Ok(());
    }
    let message = "the body must be uncompressed JSON; send \"Content-Type: application/json\"";
    Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message))
}

impl Turns {
    /// Work that has begun keeps its turn until it ends, even if nobody waits for it any more.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&self.0).acquire_owned().await.expect("it is never closed");
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        });
        task.await.unwrap_or_else(|_| Err(Refusal::internal()))
    }
}
