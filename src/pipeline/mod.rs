//! Models, sessions, and the loop that turns a prompt into an answer.

mod alone;
mod answer;
mod batch;
mod beams;
pub(crate) mod conversation;
mod draft;
mod embeddings;
mod generation;
mod guess;
mod instructions;
mod model;
mod options;
mod report;
mod request;
mod session;
mod shared_prefill;
mod task;

pub use answer::{Answer, FinishReason, Sequence, Timings, Usage};
pub use batch::Batch;
pub use embeddings::Embeddings;
pub use generation::Generation;
pub use model::Model;
pub use options::GenerationOptions;
pub(crate) use report::inspect_with;
pub use report::{engines, inspect};
pub use session::Session;
