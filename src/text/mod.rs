//! Messages into token ids, and token ids back into text.

mod escape;
mod message;
mod namespaces;
mod spelling;
mod stream;
mod template;
#[cfg(test)]
mod tests;
mod tokenizer;
mod vocabulary_files;

pub use message::{Message, Role};
pub(crate) use message::{Part, check_part_count, check_sizes, check_text_bytes, with_each_page};
pub(crate) use stream::TextStream;
pub(crate) use template::Content;
pub(crate) use tokenizer::{FamilyText, PromptText, Tokenizer};
