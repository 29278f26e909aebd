//! Bounds on untrusted input and on caches. `docs/limits.md` lists them for users.

/// Bytes of one encoded picture.
pub(crate) const IMAGE_BYTES: u64 = 512 << 20;
/// Pixels of one picture; a 200-megapixel phone photo passes.
pub(crate) const IMAGE_PIXELS: u64 = 256_000_000;
/// Pixels along one side. Resizing takes memory by the side as well as by the area.
pub(crate) const IMAGE_SIDE: u32 = 1_000_000;
/// Slices or tiles of one picture.
pub(crate) const SLICES: usize = 256;

/// Bytes of text in one request's messages. Tokenising costs up to 140 times as much memory.
pub(crate) const PROMPT_BYTES: usize = 2 << 20;
/// Bytes of all of one request's stop strings.
pub(crate) const STOP_STRING_BYTES: usize = 16 << 10;
/// Alternatives reported with each token.
pub(crate) const LOGPROBS: usize = 1000;
/// Beams of one search. Each has its own row of the KV cache.
pub(crate) const BEAMS: usize = 64;
/// Instructions that a chat template may run.
pub(crate) const TEMPLATE_STEPS: u64 = 10_000_000;

/// Requests that a model runs at once, unless its options say otherwise.
pub(crate) const CONCURRENT_REQUESTS: usize = 4;
/// Bytes of image features that a model keeps between requests, unless its options say otherwise.
pub(crate) const FEATURE_CACHE_BYTES: usize = 64 << 20;
/// Bytes of prepared and compiled graphs kept on disk.
pub(crate) const GRAPH_CACHE_BYTES: u64 = 32 << 30;

/// Bytes of one constraint: a schema as compact JSON, a pattern, a grammar, or all the choices.
pub(crate) const CONSTRAINT_BYTES: usize = 1 << 20;
/// Levels of objects and arrays in a schema, or of brackets in a grammar.
pub(crate) const CONSTRAINT_NESTING: usize = 64;
/// Levels that the compiler may descend by following `$ref`s or rules. Each distinct target or
/// rule counts as many levels as it is nested, since together they could form one chain.
pub(crate) const CONSTRAINT_CHAIN_LEVELS: usize = 2048;
/// Properties of one object in a schema.
pub(crate) const SCHEMA_OBJECT_PROPERTIES: usize = 500;
/// Properties of all the objects in a schema, which `allOf` could merge into one.
pub(crate) const SCHEMA_PROPERTIES: usize = 5000;
/// Bytes of a schema once each `$ref` that is merged with other keywords has been copied in.
pub(crate) const SCHEMA_EXPANDED_BYTES: usize = 16 << 20;
/// Tokens in the vocabulary of a sampler that stands alone.
pub(crate) const VOCABULARY_TOKENS: usize = 1 << 20;
/// Bytes of one token in an array of them.
pub(crate) const TOKEN_BYTES: usize = 1024;
/// Compiled constraints that a model keeps between requests.
pub(crate) const CONSTRAINT_CACHE_ENTRIES: std::num::NonZeroUsize =
    std::num::NonZeroUsize::new(16).unwrap();
