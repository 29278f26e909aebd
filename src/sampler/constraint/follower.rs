//! What a matcher asks of a parser that follows an answer's bytes.

use llguidance::toktrie::{SimpleVob, TokTrie};

use super::Lexicon;
use super::transcript::Transcript;
use crate::error::{Error, Result};

/// Forced text is found this far ahead at a time; `a{1000000000}` is a valid pattern.
pub(super) const LOOKAHEAD_BYTES: usize = 512;

/// What came of a model's wish for text that the constraint refuses.
#[derive(PartialEq)]
pub(super) enum Leaving {
    Stayed,
    /// Text that was held back has gone to the parser, so the wish must be judged again.
    Released,
    /// The value that it was writing is over.
    Left,
    /// So is the answer.
    Ended,
}

/// Every call needs the large stack.
pub(super) trait Follower: Send + Sync {
    /// It shares the automata, and with them their growth and their failures.
    fn copy(&self) -> Box<dyn Follower>;

    fn independent_copy(&self) -> Box<dyn Follower>;

    /// Moves past the text of a token that is allowed.
    fn push(&mut self, bytes: &[u8]) -> Result<()>;

    /// Takes back the last bytes. Only where values are not converted.
    fn rollback(&mut self, bytes: usize) -> Result<()>;

    /// The mask. With `drops_space`, a token's opening space is no part of its text.
    fn allowed(&mut self, lexicon: &Lexicon, drops_space: bool) -> Result<SimpleVob>;

    /// Whether the answer may end here.
    fn is_satisfied(&mut self) -> bool;

    /// The tokens of the text that must come next.
    fn forced_tokens(&mut self, trie: &TokTrie, tokenise: &dyn Fn(&[u8]) -> Vec<u32>) -> Vec<u32>;

    /// How many of `bytes` the model may write next of its own accord.
    fn admitted(&mut self, bytes: &[u8]) -> usize;

    /// Whether text is held back, and there is no mask until the model's next wish is known.
    fn is_holding(&self) -> bool {
        false
    }

    /// Whether a token that is admitted would decide a value by accident.
    fn is_stray(&mut self, token: &[u8], lexicon: &Lexicon, drops_space: bool) -> bool;

    /// Whether the text here follows a caller's pattern or grammar, and is no plain string.
    fn is_in_pattern(&self) -> bool;

    /// The model wants text that is not admitted, or with none, to stop. Ends its value if that is
    /// whole, and if `may_end` or the answer has more.
    fn leave(&mut self, wanted: &[u8], may_end: bool) -> Result<Leaving>;

    /// Ends an answer that is satisfied.
    fn finish(&mut self) -> Result<()>;

    /// The error for an answer that is not satisfied, and that no byte can follow.
    fn dead_end(&self) -> Error;

    /// Kept only where values are converted.
    fn transcript(&self) -> &Transcript;

    fn transcript_mut(&mut self) -> &mut Transcript;
}
