//! What a request says and what it gets back, apart from any engine.

mod answer;
mod layout;
mod options;
mod prompt;

pub(crate) use answer::milliseconds;
pub use answer::{Answer, ChoiceScores, Delta, FinishReason, Sequence, Timings, Usage};
pub(crate) use layout::{AnswerLayout, Speller};
pub(crate) use options::GenerationConfig;
pub use options::GenerationOptions;
pub(crate) use prompt::{Turn, plan_to_fit, plan_whole, with_instructions};
