//! Reports on the slow parts of loading a model, and of reading a prompt.

use std::fmt;
use std::sync::Arc;

use crate::concurrency::Cancel;
use crate::error::Result;

/// A slow part of loading a model, or of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// Fetching a file from the hub.
    Download,
    /// Writing a graph for an engine. This happens once for each model, engine and precision.
    Prepare,
    /// Encoding the views of a request's pictures and clips.
    Encode,
    /// Running the prompt through the language model. It takes turns with [`Encode`](Self::Encode).
    Prefill,
}

/// How far a [`Task`] has come. Its last report has `done == total`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being done.
    pub task: Task,
    /// The file or graph that it is being done to. Empty for a request.
    pub name: &'a str,
    /// Units finished: bytes of a download, operations of a graph, views, or a prompt's tokens.
    pub done: u64,
    /// Units in all.
    pub total: u64,
}

type Callback = dyn Fn(Progress<'_>) + Send + Sync;

/// Passes reports to the caller's callback, if there is one. Each is also a chance to cancel.
#[derive(Clone, Default)]
pub(crate) struct Reporter {
    callback: Option<Arc<Callback>>,
    pub(crate) cancel: Cancel,
}

impl Reporter {
    pub(crate) fn new(callback: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { callback: Some(Arc::new(callback)), cancel: Cancel::new() }
    }

    pub(crate) fn until(&self, cancel: &Cancel) -> Self {
        Self { callback: self.callback.clone(), cancel: cancel.clone() }
    }

    pub(crate) fn report(&self, task: Task, name: &str, done: u64, total: u64) -> Result<()> {
        if let Some(callback) = &self.callback {
            callback(Progress { task, name, done, total });
        }
        self.cancel.check()
    }

    /// For a request. `count` gives the units done and in all, and runs only if someone listens.
    pub(crate) fn tell(&self, task: Task, count: impl FnOnce() -> (usize, usize)) {
        if let Some(callback) = &self.callback {
            let (done, total) = count();
            callback(Progress { task, name: "", done: done as u64, total: total as u64 });
        }
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reporter").field(&self.callback.is_some()).finish()
    }
}
