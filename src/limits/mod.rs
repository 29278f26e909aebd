//! Bounds on untrusted input and on caches. `docs/limits.md` lists them for users.
//!
//! Those that can be moved belong to the process and not to a request, so that no request's own
//! options can lift them.

pub(crate) mod memory;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Result, bail};

const MIB: u64 = 1 << 20;

/// Bytes of one encoded picture, and of all the files that one JSON request names.
pub(crate) static IMAGE_BYTES: Limit = Limit::new("image_bytes", 512 * MIB, 1 << 36);
/// Pixels of one picture; a 200-megapixel phone photo passes.
pub(crate) static IMAGE_PIXELS: Limit = Limit::new("image_pixels", 256_000_000, 1 << 32);
/// Frames of one clip, and of all of a request's: an hour at 30 a second passes.
pub(crate) static VIDEO_FRAMES: Limit = Limit::new("video_frames", 120_000, 1 << 24);
/// Pixels of all of an animation's frames, which may all have to be decoded to show the last. Also
/// of all of a request's animations.
pub(crate) static ANIMATION_PIXELS: Limit = Limit::new("animation_pixels", 4_000_000_000, 1 << 44);
/// Instructions that drawing one page of a PDF takes, with its other work counted as such.
pub(crate) static PDF_PAGE_STEPS: Limit = Limit::new("pdf_page_steps", 10_000_000, 1 << 40);
/// Bytes of memory that drawing one page of a PDF is estimated to take.
pub(crate) static PDF_PAGE_BYTES: Limit = Limit::new("pdf_page_bytes", 2048 * MIB, 1 << 40);
/// Bytes of text in one request's messages.
pub(crate) static PROMPT_BYTES: Limit = Limit::new("prompt_bytes", 2 * MIB, 1 << 30);
/// Tokens of a prompt and its answer, where the model would take more.
pub(crate) static CONTEXT_TOKENS: Limit = Limit::new("context_tokens", 1 << 19, 1 << 24);
/// Instructions that a chat template may run.
pub(crate) static TEMPLATE_STEPS: Limit = Limit::new("template_steps", 10_000_000, 1 << 40);
/// Bytes of one constraint: a schema, a pattern, a grammar, or all the choices.
pub(crate) static CONSTRAINT_BYTES: Limit =
    Limit::new("constraint_bytes", MIB, OPTION_BYTES as u64);
/// Levels of objects and arrays in a schema, or of brackets in a grammar. JSON is read to 128.
pub(crate) static CONSTRAINT_NESTING: Limit = Limit::new("constraint_nesting", 64, 120);
/// Levels that the compiler may descend by following `$ref`s or rules. Each distinct target or
/// rule counts as many levels as it is nested, since together they could form one chain. The
/// ceiling is what our large stack holds.
pub(crate) static CONSTRAINT_CHAIN: Limit = Limit::new("constraint_chain", 2048, 4096);
/// Bytes of one line of a batch file, with room for a large photo in base64.
static BATCH_LINE_BYTES: Limit = Limit::new("batch_line_bytes", 64 * MIB, 1 << 36);
/// Bytes of prepared and compiled graphs kept on disk.
pub(crate) static GRAPH_CACHE_BYTES: Limit = Limit::new("graph_cache_bytes", 32 << 30, 1 << 50);

static ADJUSTABLE: [&Limit; 14] = [
    &IMAGE_BYTES,
    &IMAGE_PIXELS,
    &VIDEO_FRAMES,
    &ANIMATION_PIXELS,
    &PDF_PAGE_STEPS,
    &PDF_PAGE_BYTES,
    &PROMPT_BYTES,
    &CONTEXT_TOKENS,
    &TEMPLATE_STEPS,
    &CONSTRAINT_BYTES,
    &CONSTRAINT_NESTING,
    &CONSTRAINT_CHAIN,
    &BATCH_LINE_BYTES,
    &GRAPH_CACHE_BYTES,
];

/// Pixels along one side. Resizing takes memory by the side as well as by the area.
pub(crate) const IMAGE_SIDE: u32 = 1_000_000;
/// Pixels of all of one picture's views, which only an absurd config asks for.
pub(crate) const VIEW_PIXELS: u64 = 64_000_000;
/// Slices or tiles of one picture.
pub(crate) const SLICES: usize = 256;

/// Pages of a PDF.
#[cfg(feature = "pdf")]
pub(crate) const PDF_PAGES: u64 = 1 << 16;
/// Objects of a PDF, and dictionaries in them.
#[cfg(feature = "pdf")]
pub(crate) const PDF_OBJECTS: u64 = 2_000_000;
/// Unpacked bytes of a PDF's index, of a page's instructions, or of one font or other resource.
#[cfg(feature = "pdf")]
pub(crate) const PDF_STREAM_BYTES: u64 = 64 * MIB;
/// Levels of forms, patterns, masks and drawn glyphs. The renderer leaves out what lies below 50
/// levels, and counts a mask as two.
#[cfg(feature = "pdf")]
pub(crate) const PDF_NESTING: usize = 24;
/// The long side of a page that is not a scan. It is the most that the format allows in points.
#[cfg(feature = "pdf")]
pub(crate) const PDF_PAGE_INCHES: u32 = 200;

/// Messages and their parts, in one request.
pub(crate) const MESSAGE_PARTS: usize = 1 << 17;
/// Bytes of one option's value as text.
pub(crate) const OPTION_BYTES: usize = 16 << 20;
/// Bytes of a config, template or vocabulary. The largest tokenizers have 35 MB.
pub(crate) const MODEL_TEXT_BYTES: u64 = 128 * MIB;
/// Patterns in an adapter's `alpha_pattern`, which may have one for each module.
pub(crate) const ADAPTER_PATTERNS: usize = 2048;
/// Bytes of one of those.
pub(crate) const ADAPTER_PATTERN_BYTES: usize = 1024;
/// Keys in a GGUF file, and tensors.
pub(crate) const GGUF_ENTRIES: u64 = 1 << 16;
/// Items in all of a GGUF file's lists. The largest vocabularies take about a million.
pub(crate) const GGUF_LIST_ITEMS: u64 = 1 << 22;
/// Bytes of a SentencePiece token in a GGUF file, which is tried in every two halves. Gemma's longest
/// has 93.
pub(crate) const GGUF_PIECE_BYTES: usize = 256;
/// Bytes of all of one request's stop strings.
pub(crate) const STOP_STRING_BYTES: usize = 16 << 10;
/// Tools of one request.
pub(crate) const TOOLS: usize = 512;
/// Bytes of a tool's name.
pub(crate) const TOOL_NAME_BYTES: usize = 128;
/// Alternatives reported with each token.
pub(crate) const LOGPROBS: usize = 1000;
/// Beams of one search. Each has its own row of the KV cache.
pub(crate) const BEAMS: usize = 64;
/// Rows that a batch runs at once. Each has logits of its own in a step.
pub(crate) const BATCH_ROWS: usize = 256;

/// Requests that a model runs at once, unless its options say otherwise.
pub(crate) const CONCURRENT_REQUESTS: usize = 4;
/// Bytes of image features that a model keeps between requests, unless its options say otherwise.
pub(crate) const FEATURE_CACHE_BYTES: usize = 64 << 20;
/// Bytes of KV cache that one batch may fill, unless the model's options say otherwise.
pub(crate) const KV_CACHE_BYTES: usize = 2 << 30;

/// Properties of one object in a schema.
pub(crate) const SCHEMA_OBJECT_PROPERTIES: usize = 500;
/// Properties of all the objects in a schema, which `allOf` could merge into one.
pub(crate) const SCHEMA_PROPERTIES: usize = 5000;
/// Fields of a schema to extract, with its `$ref`s written out. Each is a question or a few.
pub(crate) const EXTRACTED_FIELDS: usize = 1000;
/// Parts of a schema once its unions, dependencies and `$ref`s are multiplied out.
pub(crate) const SCHEMA_MERGED_PARTS: usize = 2_000_000;
/// Bytes of a grammar's `%json` schema once each `$ref` that has other keywords is copied in.
pub(crate) const SCHEMA_EXPANDED_BYTES: usize = 16 << 20;
/// `patternProperties` in a grammar's `%json` schemas. Compiling takes time by their cube.
pub(crate) const GRAMMAR_PATTERN_PROPERTIES: usize = 100;
/// Tokens in the vocabulary of a sampler that stands alone.
pub(crate) const VOCABULARY_TOKENS: usize = 1 << 20;
/// Bytes of one token in an array of them.
pub(crate) const TOKEN_BYTES: usize = 1024;
/// Compiled constraints that a model keeps between requests.
pub(crate) const CONSTRAINT_CACHE_ENTRIES: std::num::NonZeroUsize =
    std::num::NonZeroUsize::new(16).unwrap();

pub(crate) struct Limit {
    name: &'static str,
    value: AtomicU64,
    ceiling: u64,
}

impl Limit {
    const fn new(name: &'static str, default: u64, ceiling: u64) -> Self {
        Self { name, value: AtomicU64::new(default), ceiling }
    }

    pub(crate) fn get(&self) -> u64 {
        self.value.load(Ordering::Relaxed)
    }

    /// `found` says what has this `amount`, and `remedy` what to do about it.
    pub(crate) fn check(&self, amount: u64, found: fmt::Arguments<'_>, remedy: &str) -> Result<()> {
        if amount > self.get() {
            bail!(LimitExceeded, "{found}, over {self}; {remedy}, or raise that limit");
        }
        Ok(())
    }

    fn named(name: &str) -> Result<&'static Self> {
        ADJUSTABLE.into_iter().find(|limit| limit.name == name).ok_or_else(|| {
            crate::options::unknown_among("limit", name, &ADJUSTABLE.map(|limit| limit.name))
        })
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the limit {} of {}", self.name, self.get())
    }
}

/// The present value of a limit, such as `image_pixels`. `docs/limits.md` lists them.
///
/// # Errors
///
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for an unknown name.
pub fn limit(name: &str) -> Result<u64> {
    Limit::named(name).map(Limit::get)
}

/// Moves a limit for the whole process, from now on.
///
/// # Errors
///
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for an unknown name, for 0, and for a
/// value above the limit's ceiling.
pub fn set_limit(name: &str, value: u64) -> Result<()> {
    let limit = Limit::named(name)?;
    if !(1..=limit.ceiling).contains(&value) {
        bail!(InvalidArgument, "{name} is {value}; it must be from 1 to {}", limit.ceiling);
    }
    limit.value.store(value, Ordering::Relaxed);
    Ok(())
}
