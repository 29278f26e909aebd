//! Models, sessions, and the scheduler that turns prompts into answers.

mod batch;
mod embeddings;
mod generation;
pub(crate) mod job;
mod model;
mod report;
pub(crate) mod request;
pub(crate) mod scheduler;
mod session;

pub use batch::{Batch, CheckedRequest, Stepped, Streamed};
pub use embeddings::Embeddings;
pub use generation::Generation;
pub use model::Model;
pub use report::{inspect, inspect_with};
pub use session::Session;
