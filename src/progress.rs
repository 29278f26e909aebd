//! Reports on the slow parts of loading a model.

use std::fmt;
use std::sync::Arc;

/// A slow part of loading a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// Fetching a file from the hub.
    Download,
    /// Writing a graph for an engine. This happens once for each model, engine and precision.
    Prepare,
}

/// How far a [`Task`] has come. Its last report has `done == total`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being done.
    pub task: Task,
    /// The file or graph that it is being done to.
    pub name: &'a str,
    /// Units finished: bytes of a download, operations of a graph.
    pub done: u64,
    /// Units in all.
    pub total: u64,
}

type Callback = dyn Fn(Progress<'_>) + Send + Sync;

/// Passes reports to the caller's callback, if there is one.
#[derive(Clone, Default)]
pub(crate) struct Reporter(Option<Arc<Callback>>);

impl Reporter {
    pub(crate) fn new(callback: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    pub(crate) fn report(&self, task: Task, name: &str, done: u64, total: u64) {
        if let Some(callback) = &self.0 {
            callback(Progress { task, name, done, total });
        }
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reporter").field(&self.0.is_some()).finish()
    }
}
