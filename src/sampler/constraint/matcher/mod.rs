//! Follows one answer through a constraint, and says which tokens may come next.

mod steering;

use std::sync::Arc;

use llguidance::toktrie::{SimpleVob, TokTrie};

use super::follower::Follower;
use super::{ConstraintText, Lexicon, Transcript, guarded};
use crate::concurrency::Cancel;
use crate::error::{ErrorKind, Result, bail};
use crate::feedback::Warning;
pub(in crate::sampler) use steering::Wish;

pub(in crate::sampler) struct Matcher {
    lexicon: Arc<Lexicon>,
    follower: Box<dyn Follower>,
    converts: bool,
    drops_leading_space: bool,
    last_token: Option<u32>,
    satisfied: bool,
    /// Where values are converted: the last of them is, and nothing may follow.
    has_ended: bool,
    allowed: SimpleVob,
    forced: Vec<u32>,
}

impl Clone for Matcher {
    fn clone(&self) -> Self {
        self.with_follower(self.follower.copy())
    }
}

impl Matcher {
    /// Needs the large stack.
    pub(in crate::sampler) fn compile(
        lexicon: Arc<Lexicon>,
        source: &ConstraintText,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut follower = source.compile(&lexicon, cancel)?;
        // Many models open with a space, and rank the words without one badly. So they may, unless
        // that space could be taken for the constraint's own.
        let drops_leading_space = lexicon.strips_leading_space
            || lexicon.forgives_leading_space && follower.admitted(b" ") == 0;
        let mut matcher = Self {
            lexicon,
            follower,
            converts: source.converting.is_some(),
            drops_leading_space,
            last_token: None,
            satisfied: false,
            has_ended: false,
            allowed: SimpleVob::new(),
            forced: Vec::new(),
        };
        matcher.find_allowed()?;
        Ok(matcher)
    }

    /// A plain clone shares the automata, and with them their growth and their failures.
    pub(in crate::sampler) fn independent_copy(&self) -> Self {
        self.with_follower(self.follower.independent_copy())
    }

    fn with_follower(&self, follower: Box<dyn Follower>) -> Self {
        let (lexicon, allowed) = (Arc::clone(&self.lexicon), self.allowed.clone());
        Self { lexicon, follower, allowed, forced: self.forced.clone(), ..*self }
    }

    pub(in crate::sampler) fn drops_leading_space(&self) -> bool {
        self.drops_leading_space
    }

    /// Whether the answer may end here.
    pub(in crate::sampler) fn is_satisfied(&self) -> bool {
        self.satisfied
    }

    /// Whether values are converted, and the model may yet add to the last of them.
    pub(in crate::sampler) fn awaits_the_model(&self) -> bool {
        self.converts && !self.has_ended
    }

    /// Where values are converted.
    pub(in crate::sampler) fn transcript(&self) -> Option<&Transcript> {
        self.converts.then(|| self.follower.transcript())
    }

    /// The text tokens that may come next.
    pub(in crate::sampler) fn allowed(&self) -> &SimpleVob {
        &self.allowed
    }

    /// The tokens of the text that must come next. Empty before the first token.
    pub(in crate::sampler) fn forced_tokens(&self) -> &[u32] {
        &self.forced
    }

    /// Moves past text tokens: one that is allowed, or several that are forced.
    pub(in crate::sampler) fn accept(&mut self, ids: &[u32]) -> Result<()> {
        guarded(|| {
            let (lexicon, last_token, mut bytes) = (Arc::clone(&self.lexicon), self.last_token, 0);
            for &id in ids {
                let text = text_of(&lexicon, id, self.is_dropping_space());
                self.follower.push(text)?;
                bytes += text.len();
                self.last_token = Some(id);
                if self.converts {
                    self.follower.transcript_mut().end_token();
                }
            }
            if let Err(fault) = self.find_allowed() {
                // Whoever samples for themselves may try another token in place of a dead end.
                if fault.kind() == ErrorKind::InvalidAnswer && !self.converts {
                    self.follower.rollback(bytes)?;
                    self.last_token = last_token;
                    self.find_allowed()?;
                }
                return Err(fault);
            }
            if self.forced.len() > ids.len() && self.forced.starts_with(ids) {
                self.forced.drain(..ids.len());
            } else {
                self.find_forced();
            }
            Ok(())
        })
    }

    /// Empty for a control token.
    pub(in crate::sampler) fn bytes_of(&self, id: u32) -> &[u8] {
        let trie = self.lexicon.trie();
        if (id as usize) < trie.vocab_size() { trie.token(id) } else { &[] }
    }

    /// Whether the model may write this token of its own accord.
    pub(in crate::sampler) fn admits(&mut self, id: u32) -> Result<bool> {
        let text = text_of(&self.lexicon, id, self.is_dropping_space());
        guarded(|| Ok(self.follower.admitted(text) == text.len()))
    }

    /// A copy that has read `bytes`, if it admits them. They stand for tokens that end with `last`.
    pub(in crate::sampler) fn after(&self, bytes: &[u8], last: u32) -> Result<Option<Self>> {
        guarded(|| {
            let mut copy = Self { last_token: Some(last), ..self.clone() };
            if copy.follower.admitted(bytes) < bytes.len() {
                return Ok(None);
            }
            copy.follower.push(bytes)?;
            copy.find_allowed()?;
            copy.find_forced();
            Ok(Some(copy))
        })
    }

    /// The whole of an answer under a JSON Schema that is satisfied, with its values converted.
    pub(in crate::sampler) fn into_text(mut self) -> Result<(String, Vec<Warning>)> {
        self.finish()?;
        let transcript = self.follower.transcript();
        let text = transcript.text(0..transcript.printed.len());
        Ok((String::from_utf8_lossy(&text).into(), transcript.warnings()))
    }

    /// Ends an answer that is satisfied, and so converts its last value.
    pub(in crate::sampler) fn finish(&mut self) -> Result<()> {
        if self.awaits_the_model() {
            self.mark_ended();
            guarded(|| self.follower.finish())?;
        }
        Ok(())
    }

    /// Goes back to where it stood after the first `kept` of `accepted`, which is all its tokens.
    /// Not where values are converted, as those depend on the logits too.
    pub(in crate::sampler) fn rollback(&mut self, accepted: &[u32], kept: usize) -> Result<()> {
        guarded(|| {
            let lengths = (kept..accepted.len()).map(|at| {
                text_of(&self.lexicon, accepted[at], self.drops_leading_space && at == 0).len()
            });
            self.follower.rollback(lengths.sum())?;
            self.last_token = accepted[..kept].last().copied();
            self.find_allowed()?;
            self.find_forced();
            Ok(())
        })
    }

    fn is_dropping_space(&self) -> bool {
        self.drops_leading_space && self.last_token.is_none()
    }

    fn mark_ended(&mut self) {
        (self.has_ended, self.satisfied) = (true, true);
        self.allowed.set_all(false);
        self.forced.clear();
    }

    fn find_allowed(&mut self) -> Result<()> {
        self.allowed = self.follower.allowed(&self.lexicon, self.is_dropping_space())?;
        self.satisfied = self.follower.is_satisfied();
        if !self.allowed.is_zero() || self.follower.is_holding() {
            return Ok(());
        }
        let mut text_bytes = 0..TokTrie::SPECIAL_TOKEN_MARKER;
        match text_bytes.find(|&byte| self.follower.admitted(&[byte]) == 1) {
            Some(_) if self.satisfied => Ok(()),
            None if self.satisfied => self.finish(),
            Some(byte) => bail!(
                InvalidConstraint,
                "the constraint needs the byte 0x{byte:02X}, which this model's vocabulary cannot \
                 spell; remove the character that has it"
            ),
            None => Err(self.follower.dead_end()),
        }
    }

    fn find_forced(&mut self) {
        let Some(last) = self.last_token.filter(|_| !self.has_ended) else {
            return self.forced.clear();
        };
        let lexicon = &*self.lexicon;
        // Behind the last token where that leaves it whole, since context decides where a
        // tokenizer splits words.
        let tokenise = |bytes: &[u8]| {
            let in_context =
                lexicon.canonical_tokens(&[lexicon.trie().token(last), bytes].concat());
            in_context
                .strip_prefix(&[last])
                .map_or_else(|| lexicon.canonical_tokens(bytes), <[u32]>::to_vec)
        };
        self.forced = self.follower.forced_tokens(lexicon.trie(), &tokenise);
    }
}

fn text_of(lexicon: &Lexicon, id: u32, drops_space: bool) -> &[u8] {
    let bytes = lexicon.trie().token(id);
    bytes.strip_prefix(b" ").filter(|_| drops_space).unwrap_or(bytes)
}
