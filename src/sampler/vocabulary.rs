//! What the samplers of one model share.

use std::sync::{Arc, Mutex, OnceLock};

use lru::LruCache;
use tokenizers::{Model, Tokenizer};

use super::constraint::{Constraint, Lexicon, Matcher, Source, guarded};
use crate::error::Result;
use crate::limits::CONSTRAINT_CACHE_ENTRIES;
use crate::threads::lock;

/// A model's tokens, and the constraints lately compiled for them.
pub(crate) struct Vocabulary {
    tokenizer: Arc<Tokenizer>,
    size: usize,
    /// Built for the first constraint, so that loading a model stays quick.
    lexicon: OnceLock<Result<Arc<Lexicon>>>,
    /// Matchers at the start of an answer, with their first masks.
    compiled: Mutex<LruCache<Source, Matcher>>,
}

impl Vocabulary {
    pub(crate) fn new(tokenizer: Arc<Tokenizer>) -> Self {
        let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder().keys();
        let ordinary = tokenizer.get_model().get_vocab_size();
        Self {
            size: added.map(|&id| id as usize + 1).fold(ordinary, usize::max),
            tokenizer,
            lexicon: OnceLock::new(),
            compiled: Mutex::new(LruCache::new(CONSTRAINT_CACHE_ENTRIES)),
        }
    }

    /// One more than the highest id.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// A matcher at the start of an answer.
    pub(super) fn matcher(&self, constraint: &Constraint) -> Result<Matcher> {
        guarded(|| {
            let source = constraint.to_source()?;
            if let Some(matcher) = lock(&self.compiled).get(&source) {
                return Ok(matcher.independent_copy());
            }
            // Without the lock: a slow constraint must not hold up other requests.
            let matcher = Matcher::compile(self.lexicon()?, &source)?;
            lock(&self.compiled).put(source, matcher.independent_copy());
            Ok(matcher)
        })
    }

    fn lexicon(&self) -> Result<Arc<Lexicon>> {
        self.lexicon.get_or_init(|| Lexicon::new(&self.tokenizer, self.size).map(Arc::new)).clone()
    }
}
