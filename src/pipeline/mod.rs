//! Models, sessions, and the loop that turns a prompt into an answer.

mod answer;
mod beams;
pub(crate) mod conversation;
mod defaults;
mod draft;
mod generation;
mod model;
mod options;
mod report;
mod request;

pub use answer::{Answer, FinishReason, Sequence, Timings, Usage};
pub use generation::Generation;
pub use model::{Model, Session};
pub use options::GenerationOptions;
pub use report::{engines, inspect};
