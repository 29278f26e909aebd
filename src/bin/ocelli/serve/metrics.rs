//! What `/metrics` reports. No label's value comes from a client.

use std::time::{Duration, Instant};

use ocelli::Usage;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Counters = Family<Vec<(&'static str, String)>, Counter>;

pub struct Metrics {
    registry: Registry,
    requests: Counters,
    answers: Counters,
    running: Gauge,
    queued: Gauge,
    prompt_tokens: Counter,
    cached_tokens: Counter,
    completion_tokens: Counter,
    first_token: Histogram,
    duration: Histogram,
}

/// Counts as one in a gauge for as long as it lives.
pub struct Counted(Gauge);

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, metric: M, name: &str, help: &str) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("ocelli");
        let (all, seconds) = (&mut registry, || Histogram::new(exponential_buckets(0.01, 2.0, 16)));
        Self {
            requests: add(all, Family::default(), "requests", "Requests, by route and status"),
            answers: add(all, Family::default(), "answers", "Answers, by how they ended"),
            running: add(all, Gauge::default(), "answers_running", "Answers being written"),
            queued: add(all, Gauge::default(), "answers_queued", "Answers that wait to begin"),
            prompt_tokens: add(all, Counter::default(), "prompt_tokens", "Tokens of prompts"),
            cached_tokens: add(all, Counter::default(), "cached_tokens", "Of those, the reused"),
            completion_tokens: add(all, Counter::default(), "completion_tokens", "Tokens written"),
            first_token: add(all, seconds(), "first_token_seconds", "From request to first token"),
            duration: add(all, seconds(), "answer_seconds", "From request to whole answer"),
            registry,
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any text");
        text
    }

    pub fn running(&self) -> Counted {
        Counted::new(&self.running)
    }

    pub fn queued(&self) -> Counted {
        Counted::new(&self.queued)
    }

    pub fn is_busy(&self) -> bool {
        self.queued.get() + self.running.get() > 0
    }

    pub fn count_request(&self, route: &str, status: u16) {
        let labels = vec![("route", route.into()), ("status", status.to_string())];
        self.requests.get_or_create(&labels).inc();
    }

    pub fn count_answer(&self, outcome: &'static str) {
        self.answers.get_or_create(&vec![("outcome", outcome.into())]).inc();
    }

    pub fn count_tokens(&self, usage: &Usage) {
        self.prompt_tokens.inc_by(usage.prompt_tokens as u64);
        self.cached_tokens.inc_by(usage.cached_tokens as u64);
        self.completion_tokens.inc_by(usage.completion_tokens as u64);
    }

    /// For an answer that has just ended. The library's clock started at `begun`.
    pub fn time_answer(&self, arrived: Instant, begun: Instant, first_token_ms: f64) {
        let first_token = begun - arrived + Duration::from_secs_f64(first_token_ms / 1000.0);
        self.first_token.observe(first_token.as_secs_f64());
        self.duration.observe(arrived.elapsed().as_secs_f64());
    }
}

impl Counted {
    fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
