//! Bounds on untrusted input and on caches. `docs/limits.md` lists them for users.

/// Bytes of one encoded picture.
pub(crate) const IMAGE_BYTES: u64 = 512 << 20;
/// Pixels of one picture; a 200-megapixel phone photo passes.
pub(crate) const IMAGE_PIXELS: u64 = 256_000_000;

/// Bytes of text in one request's messages. Tokenising costs up to 140 times as much memory.
pub(crate) const PROMPT_BYTES: usize = 2 << 20;
/// Instructions that a chat template may run.
pub(crate) const TEMPLATE_STEPS: u64 = 10_000_000;

/// Bytes of image features that a model keeps between requests.
pub(crate) const FEATURE_CACHE_BYTES: usize = 64 << 20;
/// Bytes of prepared and compiled graphs kept on disk.
pub(crate) const GRAPH_CACHE_BYTES: u64 = 32 << 30;
