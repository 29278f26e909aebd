//! What the samplers of one model share.

use std::sync::{Arc, Mutex, OnceLock};

use lru::LruCache;
use tokenizers::{Model, Tokenizer};

use super::constraint::{Constraint, ConstraintText, Converting, Lexicon, Matcher, guarded};
use crate::concurrency::Cancel;
use crate::concurrency::threads::{lock, on_large_stack};
use crate::error::{Result, bail, error};
use crate::limits::{CONSTRAINT_CACHE_ENTRIES, TOKEN_BYTES, VOCABULARY_TOKENS};

/// A model's tokens, and the constraints lately compiled for them.
pub(crate) struct Vocabulary {
    tokens: Tokens,
    size: usize,
    /// Built for the first constraint, so that loading a model stays quick.
    lexicon: OnceLock<Result<Arc<Lexicon>>>,
    /// Matchers at the start of an answer, with their first masks.
    compiled: Mutex<LruCache<ConstraintText, Matcher>>,
}

enum Tokens {
    /// The pipeline writes the text, and so can leave out a space that an answer opens with.
    OfModel { tokenizer: Arc<Tokenizer>, controls: Vec<u32> },
    /// The caller writes the text, with the tokenizer's decoder.
    OfTokenizer(Arc<Tokenizer>),
    /// The caller writes the text, by joining these.
    Bytes(Vec<Vec<u8>>),
}

impl Vocabulary {
    /// `controls` are the ids that frame a turn, whether or not they are flagged as special.
    pub(crate) fn new(tokenizer: Arc<Tokenizer>, controls: Vec<u32>) -> Self {
        Self::of(size_of_tokenizer(&tokenizer), Tokens::OfModel { tokenizer, controls })
    }

    /// For a sampler that stands alone.
    pub(crate) fn from_tokenizer_json(json: &str) -> Result<Self> {
        on_large_stack(|| {
            let tokenizer: Tokenizer = json.parse().map_err(|cause| {
                error!(InvalidArgument, "the text is not that of a tokenizer.json: {cause}")
            })?;
            let size = check_size(size_of_tokenizer(&tokenizer))?;
            Ok(Self::of(size, Tokens::OfTokenizer(Arc::new(tokenizer))))
        })
    }

    /// For a sampler that stands alone: each id's bytes, and none for a control token.
    pub(crate) fn from_tokens(tokens: Vec<Vec<u8>>) -> Result<Self> {
        if let Some(id) = tokens.iter().position(|token| token.len() > TOKEN_BYTES) {
            bail!(LimitExceeded, "the token {id} is over the limit of {TOKEN_BYTES} bytes");
        }
        Ok(Self::of(check_size(tokens.len())?, Tokens::Bytes(tokens)))
    }

    fn of(size: usize, tokens: Tokens) -> Self {
        let compiled = Mutex::new(LruCache::new(CONSTRAINT_CACHE_ENTRIES));
        Self { tokens, size, lexicon: OnceLock::new(), compiled }
    }

    /// One more than the highest id.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// `name` is the option or argument that holds the ids.
    pub(crate) fn check_ids<'a>(
        &self,
        name: &str,
        ids: impl IntoIterator<Item = &'a u32>,
    ) -> Result<()> {
        match ids.into_iter().find(|&&id| id as usize >= self.size) {
            Some(id) => bail!(InvalidArgument, "{name} has {id}, which is not in the vocabulary"),
            None => Ok(()),
        }
    }

    /// The tokenizer's own tokens for a text, if they spell it exactly and none is a control token.
    pub(crate) fn spell(&self, text: &str) -> Result<Option<Vec<u32>>> {
        let lexicon = self.lexicon()?;
        let tokens = lexicon.canonical_tokens(text.as_bytes());
        let bytes: usize = tokens.iter().map(|&id| lexicon.trie().token(id).len()).sum();
        Ok((bytes == text.len()).then_some(tokens))
    }

    /// A matcher at the start of an answer, or of a call's arguments, which may be tagged.
    pub(super) fn matcher(
        &self,
        constraint: &Constraint,
        is_tagged: bool,
        converting: Option<Converting>,
        cancel: &Cancel,
    ) -> Result<Matcher> {
        guarded(|| {
            let mut source = constraint.to_text(converting)?;
            source.is_tagged = is_tagged;
            if let Some(matcher) = lock(&self.compiled).get(&source) {
                return Ok(matcher.independent_copy());
            }
            // Without the lock: a slow constraint must not hold up other requests.
            let matcher = Matcher::compile(self.lexicon()?, &source, cancel);
            // The compiler may have taken a cancel for a pattern that is too complex.
            let matcher = cancel.check().and(matcher)?;
            lock(&self.compiled).put(source, matcher.independent_copy());
            Ok(matcher)
        })
    }

    fn lexicon(&self) -> Result<Arc<Lexicon>> {
        let build = || match &self.tokens {
            Tokens::OfModel { tokenizer, controls } => {
                Lexicon::of_tokenizer(tokenizer, self.size, controls)
                    .map(Lexicon::forgiving_a_leading_space)
            }
            Tokens::OfTokenizer(tokenizer) => Lexicon::of_tokenizer(tokenizer, self.size, &[]),
            Tokens::Bytes(tokens) => Ok(Lexicon::of_bytes(tokens.clone())),
        };
        self.lexicon.get_or_init(|| build().map(Arc::new)).clone()
    }
}

fn size_of_tokenizer(tokenizer: &Tokenizer) -> usize {
    let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder().keys();
    added.map(|&id| id as usize + 1).fold(tokenizer.get_model().get_vocab_size(), usize::max)
}

fn check_size(size: usize) -> Result<usize> {
    match size {
        0 => bail!(InvalidArgument, "the vocabulary has no tokens"),
        1..=VOCABULARY_TOKENS => Ok(size),
        _ => bail!(LimitExceeded, "the vocabulary is over the limit of {VOCABULARY_TOKENS} tokens"),
    }
}
