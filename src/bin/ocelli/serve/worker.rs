//! The thread that runs one model's batch. It never waits for a client.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ocelli::{Answer, Batch, CheckedRequest, Delta, FinishReason, Model};
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedSender;

use super::metrics::{Counted, Metrics};
use super::refusal::{Refusal, Result};

const KEPT_PREFIXES: usize = 16;
/// Longer than a client takes between one answer and its next request.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Worker(mpsc::Sender<Vec<Job>>);

pub struct Job {
    pub request: CheckedRequest,
    pub client: Client,
}

/// Whoever waits for one answer.
pub struct Client {
    pub choice: usize,
    pub is_streamed: bool,
    /// What lies unread in it is at most the answer, whose place stays taken meanwhile.
    pub news: UnboundedSender<Result<News>>,
    pub places: Arc<OwnedSemaphorePermit>,
    pub counted: Counted,
    pub arrived: Instant,
    pub checked: Instant,
}

/// Of the choice with this index.
pub enum News {
    Gained(usize, Delta),
    Ended(usize, Box<Answer>),
}

struct Work {
    model: Model,
    metrics: Arc<Metrics>,
    batch_size: usize,
    batch: Option<Batch>,
    waiting: VecDeque<Job>,
    running: HashMap<usize, Client>,
}

impl Worker {
    pub fn start(
        model: &Model,
        batch_size: usize,
        metrics: &Arc<Metrics>,
    ) -> io::Result<(Self, JoinHandle<()>)> {
        let (model, metrics, (sender, jobs)) =
            (model.clone(), Arc::clone(metrics), mpsc::channel());
        let (batch, waiting, running) = Default::default();
        let work = Work { model, metrics, batch_size, batch, waiting, running };
        let thread = std::thread::Builder::new().spawn(move || work.run(&jobs))?;
        Ok((Self(sender), thread))
    }

    /// They arrive together, so that they can share their prompt.
    pub fn add(&self, jobs: Vec<Job>) -> Result<()> {
        self.0.send(jobs).map_err(|_| Refusal::internal())
    }
}

impl Work {
    fn run(mut self, jobs: &mpsc::Receiver<Vec<Job>>) {
        loop {
            if self.running.is_empty() && self.waiting.is_empty() {
                let after_a_pause = |_| {
                    return_free_memory();
                    jobs.recv()
                };
                let Ok(first) = jobs.recv_timeout(PAUSE).or_else(after_a_pause) else { return };
                self.waiting.extend(first);
            }
            self.waiting.extend(jobs.try_iter().flatten());
            if catch_unwind(AssertUnwindSafe(|| self.advance())).is_err() {
                // Its cache may be half written, so those that wait get a new batch.
                self.batch = None;
                for (_, client) in self.running.drain() {
                    client.fail(Refusal::internal(), &self.metrics);
                }
            }
        }
    }

    fn advance(&mut self) {
        self.waiting.retain(|job| {
            let has_left = job.client.news.is_closed();
            if has_left {
                self.metrics.count_answer("cancelled");
            }
            !has_left
        });
        while self.running.len() < self.batch_size
            && let Some(Job { request, client }) = self.waiting.pop_front()
        {
            match self.batch().and_then(|batch| batch.add_request(request)) {
                Ok(index) => {
                    self.running
                        .insert(index, Client { counted: self.metrics.running(), ..client });
                }
                Err(error) => client.fail(error.into(), &self.metrics),
            }
        }
        let Some(batch) = self.batch.as_mut().filter(|batch| !batch.is_empty()) else { return };
        let stepped = batch.step();
        for (index, delta) in stepped.deltas {
            let client = &self.running[&index];
            if client.is_streamed {
                // A client that has left has cancelled its request too.
                let _ = client.news.send(Ok(News::Gained(client.choice, delta)));
            }
        }
        for (index, outcome) in stepped.ended {
            let client = self.running.remove(&index).expect("it was added");
            match outcome {
                Ok(answer) => client.finish(answer, &self.metrics),
                Err(error) => client.fail(error.into(), &self.metrics),
            }
        }
    }

    fn batch(&mut self) -> ocelli::Result<&mut Batch> {
        let mut batch = self.batch.take().map_or_else(|| self.model.session()?.batch(), Ok)?;
        batch.keep_prefixes(KEPT_PREFIXES);
        Ok(self.batch.insert(batch))
    }
}

/// glibc keeps what each thread has freed, so a server would stay as large as all their peaks together.
fn return_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions, and any thread may call it.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// By OpenAI's names. `None` if it was cancelled.
pub fn finish_reason(answer: &Answer) -> Option<&'static str> {
    match answer.finish_reason? {
        FinishReason::Stop if answer.tool_calls.is_empty() => Some("stop"),
        FinishReason::Stop => Some("tool_calls"),
        FinishReason::Length => Some("length"),
        _ => None,
    }
}

impl Client {
    fn finish(self, answer: Answer, metrics: &Metrics) {
        metrics.count_tokens(&answer.usage);
        let Some(reason) = finish_reason(&answer) else {
            metrics.count_answer("cancelled");
            return self.end(Err(Refusal::cancelled()));
        };
        metrics.count_answer(reason);
        metrics.time_answer(self.arrived, self.checked, answer.timings.first_token_ms);
        let news = News::Ended(self.choice, Box::new(answer));
        self.end(Ok(news));
    }

    fn fail(self, refusal: Refusal, metrics: &Metrics) {
        metrics.count_answer("error");
        self.end(Err(refusal));
    }

    fn end(self, last: Result<News>) {
        // First, so that a client that asks again at once finds its own place free.
        drop((self.places, self.counted));
        let _ = self.news.send(last);
    }
}
