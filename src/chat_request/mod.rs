//! A request in JSON, as the clients of OpenAI, Ollama, Anthropic, transformers and Oumi write it.

mod calls;
mod clips;
mod files;
mod json;
mod listed;
mod pictures;
mod reasoning;
mod responses;
mod settings;
#[cfg(test)]
mod tests;
mod tools;
mod turns;

use std::path::PathBuf;
use std::sync::LazyLock;

pub use files::FileAccess;
use json::{Json, Object};
use pictures::{PICTURE_LISTS, Pictures};
use turns::{ENDINGS, OTHER_MEDIA, Turns};

use crate::concurrency::threads::on_borrowed_stack;
use crate::error::{Result, error};
use crate::limits::memory::check_memory;
use crate::options::near_miss;
use crate::request::GenerationOptions;
use crate::storage::without_bom;
use crate::text::Message;

/// Those of a request with `messages`. The names that only Responses has are everyday words.
static FIELDS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    [&["messages", "system"], PICTURE_LISTS, OTHER_MEDIA, ENDINGS, &settings::names()].concat()
});

/// Fields that say nothing about the answer.
const BOOKKEEPING: &[&str] = &[
    "keep_alive",
    "metadata",
    "model",
    "prompt_cache_key",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "stream",
    "stream_options",
    "user",
];

/// The messages and options of a request in JSON. `docs/messages.md` has the spellings.
///
/// ```
/// use ocelli::{ChatRequest, FileAccess, GenerationOptions};
///
/// let json = r#"{"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 20}"#;
/// let request = ChatRequest::parse(json, &GenerationOptions::default(), &FileAccess::None)?;
/// assert_eq!(request.options.max_new_tokens, Some(20));
/// # Ok::<(), ocelli::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChatRequest {
    /// An answer to them has a warning for each field that was not understood.
    pub messages: Vec<Message>,
    /// The request's own options, over the defaults that it was read with.
    pub options: GenerationOptions,
    /// The files that were read, as the request names them.
    pub files: Vec<PathBuf>,
}

impl ChatRequest {
    /// Reads a list of messages, an object that has them as `messages`, or a request of OpenAI's
    /// Responses protocol, which has an `input` instead.
    ///
    /// # Errors
    ///
    /// When the JSON is not such a request, asks for what ocelli cannot do, or names a picture or a
    /// clip that cannot or may not be read. The error says where.
    pub fn parse(json: &str, defaults: &GenerationOptions, files: &FileAccess) -> Result<Self> {
        let json = without_bom(json).trim();
        if json.starts_with('[') {
            return Self::from_fields(&[("messages".into(), json)], defaults, files);
        }
        Self::from_fields(&Self::fields(json)?, defaults, files)
    }

    /// The name of each member of a JSON object, and its value as a slice of `json`. With
    /// [`from_fields`](Self::from_fields), it serves objects that hold other data too.
    ///
    /// # Errors
    ///
    /// When the text is not a JSON object, or has too many members.
    pub fn fields(json: &str) -> Result<Vec<(String, &str)>> {
        Ok(Vec::from_iter(Json(json).members()?.into_iter().map(|(name, value)| (name, value.0))))
    }

    /// As [`parse`](Self::parse), from each field's name and JSON text.
    ///
    /// # Errors
    ///
    /// As [`parse`](Self::parse).
    pub fn from_fields(
        fields: &[(String, &str)],
        defaults: &GenerationOptions,
        files: &FileAccess,
    ) -> Result<Self> {
        // A text is unescaped, and a picture is copied without its line breaks and then decoded.
        let bytes: usize = fields.iter().map(|(_, json)| 3 * json.len()).sum();
        check_memory(bytes as u64, "reading the request", "give pictures as files")?;
        let fields = fields.iter().map(|(name, json)| (name.clone(), Json(json.trim())));
        on_borrowed_stack(|| Self::read(Object::new(fields)?, defaults, files))
    }

    /// The field of a request that has this name, or that it looks like a slip for.
    pub fn field_like(name: &str) -> Option<&'static str> {
        near_miss(name, &FIELDS)
    }

    fn read(
        mut request: Object<'_>,
        defaults: &GenerationOptions,
        files: &FileAccess,
    ) -> Result<Self> {
        if !request.has("messages") && !responses::is_meant(&request) {
            return Err(request.lacks("messages"));
        }
        let mut turns = Turns::new(Pictures::new(files));
        let options = settings::read(&mut request, defaults, &mut turns.unused)?;
        turns.read(&mut request)?;
        request.pass_over(BOOKKEEPING);
        let Turns { mut messages, pictures, mut unused, assumed, .. } = turns;
        unused.note(request, "the request", &FIELDS);
        let last = messages.last_mut();
        last.ok_or_else(|| error!(InvalidArgument, "there are no messages; add at least one"))?
            .warnings = unused.into_warnings().into_iter().chain(assumed).collect();
        Ok(Self { messages, options, files: pictures.into_files() })
    }
}
