//! What a request gets, on tiny checkpoints.

pub(crate) mod batches;
pub(crate) mod beams;
pub(crate) mod callers;
mod clips;
pub(crate) mod constraints;
pub(crate) mod conversations;
pub(crate) mod left_out;
pub(crate) mod options;
pub(crate) mod pictures;
pub(crate) mod prompts;
mod reasoning;
mod schedules;
mod scheduling;
mod scores;
pub(crate) mod sessions;
pub(crate) mod stopping;
pub(crate) mod streaming;
mod tagged_calls;
pub(crate) mod text_files;
pub(crate) mod tool_calls;
mod tool_prompts;
pub(crate) mod values;
