//! Messages into token ids, and token ids back into text.

mod bounded;
mod chat;
mod escape;
mod message;
mod namespaces;
mod python_json;
mod reasoning;
mod results;
mod spelling;
mod stream;
mod template;
#[cfg(test)]
mod tests;
mod tokenizer;
mod tools;
mod turns;
mod vocabulary_files;

pub(crate) use chat::ChatOptions;
pub use message::{Message, Role};
pub(crate) use message::{Part, check_part_count, check_sizes, check_text_bytes, with_each_page};
pub(crate) use reasoning::ReasoningFormat;
pub(crate) use results::with_results_paired;
pub(crate) use stream::TextStream;
pub(crate) use tokenizer::{FamilyText, PromptText, Tokenizer};
pub(crate) use tools::{CallSyntax, Offer, Tool};
pub use tools::{ToolCall, Tools};
pub(crate) use turns::{ClipPlaceholder, Content};
