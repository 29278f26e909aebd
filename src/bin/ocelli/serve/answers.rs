//! Starting a request's answers, and waiting for them.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::response::{IntoResponse, Response};
use ocelli::{Answer, Cancel, ChatRequest, GenerationOptions};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::Server;
use super::catalog::Served;
use super::fields::Fields;
use super::intake::Received;
use super::policy::MOST_ROWS;
use super::refusal::{Refusal, Result};
use super::worker::{Client, Job, News};

/// What a route has read from a request.
pub struct Order {
    pub served: Arc<Served>,
    pub request: ChatRequest,
    pub choices: usize,
    pub is_streamed: bool,
}

/// A client that leaves makes the server drop whatever serves it, and so this.
#[derive(Default)]
pub struct CancelOnDrop(pub Cancel);

/// The answers to one request, as they are written.
pub struct Answers {
    pub is_streamed: bool,
    unfinished: usize,
    news: UnboundedReceiver<Result<News>>,
    _cancel: CancelOnDrop,
    _places: Arc<OwnedSemaphorePermit>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Answers {
    /// `read` also gives whatever its route needs for writing the response.
    pub async fn start<T: Send + 'static>(
        server: Arc<Server>,
        received: Received,
        read: fn(&Server, Fields<'_>) -> Result<(Order, T)>,
    ) -> Result<(Self, T)> {
        let Received { text, mut place, arrived } = received;
        let (guard, (sender, news)) = (CancelOnDrop::default(), unbounded_channel());
        let (cancel, shared, queued) =
            (guard.0.clone(), Arc::clone(&server), server.metrics.queued());
        let reading = server.intake.readers.run(move || {
            let (server, _queued) = (shared, queued);
            let (mut order, rest) = read(&server, Fields::of(&text)?)?;
            drop(text);
            order.request.options.cancel = cancel;
            place.merge(server.intake.take_places(order.rows(server.intake.capacity)? - 1)?);
            let (places, Order { choices, is_streamed, .. }) = (Arc::new(place), &order);
            let job = |choice| {
                let (options, checked) = (order.options_of(choice), Instant::now());
                let request = order.served.model.request(&order.request.messages, &options)?;
                let client = Client {
                    choice,
                    is_streamed: *is_streamed,
                    news: sender.clone(),
                    places: Arc::clone(&places),
                    counted: server.metrics.queued(),
                    arrived,
                    checked,
                };
                Ok(Job { request, client })
            };
            order.served.worker.add((0..*choices).map(job).collect::<Result<_>>()?)?;
            Ok((*choices, *is_streamed, places, rest))
        });
        let (unfinished, is_streamed, places, rest) = reading.await?;
        Ok((Self { is_streamed, unfinished, news, _cancel: guard, _places: places }, rest))
    }

    /// After every answer's end, or any one's failure.
    pub fn is_over(&self) -> bool {
        self.unfinished == 0
    }

    pub async fn next(&mut self) -> Result<News> {
        let news = self.news.recv().await.unwrap_or_else(|| Err(Refusal::internal()));
        match news {
            Ok(News::Gained(..)) => {}
            Ok(News::Ended(..)) => self.unfinished -= 1,
            Err(_) => self.unfinished = 0,
        }
        news
    }

    /// `write` gets them in the order of the choices.
    pub async fn whole(
        mut self,
        server: &Server,
        write: impl FnOnce(&[Answer]) -> Value + Send + 'static,
    ) -> Result<Response> {
        let mut answers = vec![Answer::default(); self.unfinished];
        while !self.is_over() {
            if let News::Ended(choice, answer) = self.next().await? {
                answers[choice] = *answer;
            }
        }
        let has_logprobs = answers.iter().any(|answer| answer.logprobs.is_some());
        let respond = move || Ok(Json(write(&answers)).into_response());
        // Text alone is quickly written, and should not wait behind other requests' slow schemas.
        if has_logprobs { server.intake.readers.run(respond).await } else { respond() }
    }
}

impl Order {
    /// Each takes a place in the queue.
    fn rows(&self, capacity: usize) -> Result<usize> {
        let (beams, most) = (self.request.options.num_beams.unwrap_or(1), MOST_ROWS.min(capacity));
        match self.choices.saturating_mul(beams) {
            rows if (1..=most).contains(&rows) => Ok(rows),
            _ if beams == 1 => {
                Err(Refusal::invalid(format!("n must be from 1 to {most}")).about("n"))
            }
            _ => Err(Refusal::invalid(format!("n times num_beams must be from 1 to {most}"))
                .about("num_beams")),
        }
    }

    fn options_of(&self, choice: usize) -> GenerationOptions {
        let mut options = self.request.options.clone();
        options.seed = options.seed.map(|seed| seed.wrapping_add(choice as u64));
        // Nobody asks for several answers to get the same one, and OpenAI samples by default.
        if self.choices > 1 && options.num_beams <= Some(1) && !options.choice_probabilities {
            options.do_sample.get_or_insert(true);
        }
        options
    }
}
