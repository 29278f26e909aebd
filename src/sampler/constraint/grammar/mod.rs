//! Follows an answer through a Lark grammar or a pattern, with llguidance.

mod earley;
mod inline_schema;
pub(super) mod lark;
mod numbers;

use std::sync::Arc;

use llguidance::toktrie::{SimpleVob, TokTrie};

use super::follower::{Follower, Leaving};
use super::printed;
use super::transcript::{Remark, Transcript};
use super::{Kind, Lexicon, schema};
use crate::error::{Error, Result, error};
use earley::Earley;
use lark::{JSON_CAPTURE, Lark};

#[derive(Clone)]
pub(super) struct GrammarFollower {
    earley: Earley,
    schemas: Arc<[String]>,
    converts: bool,
    transcript: Transcript,
    /// The offset from which a printed number is held back from the parser.
    held: Option<usize>,
}

impl GrammarFollower {
    pub(super) fn compile(
        lexicon: &Lexicon,
        kind: Kind,
        lark: Lark,
        converts: bool,
    ) -> Result<Self> {
        let earley = Earley::compile(lexicon, kind, lark.text)?;
        Ok(Self {
            earley,
            schemas: lark.schemas.into(),
            converts,
            transcript: Transcript::default(),
            held: None,
        })
    }
}

impl Follower for GrammarFollower {
    fn copy(&self) -> Box<dyn Follower> {
        Box::new(self.clone())
    }

    fn independent_copy(&self) -> Box<dyn Follower> {
        Box::new(Self { earley: self.earley.deep_clone(), ..self.clone() })
    }

    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        if !self.converts {
            return self.earley.push(bytes);
        }
        if self.held.is_some() || self.holds(bytes) {
            self.held.get_or_insert(self.transcript.printed.len());
            self.transcript.printed.extend(bytes);
            return Ok(());
        }
        self.transcript.printed.extend(bytes);
        self.settle();
        self.earley.push(bytes)
    }

    fn rollback(&mut self, bytes: usize) -> Result<()> {
        self.earley.rollback(bytes)
    }

    fn allowed(&mut self, lexicon: &Lexicon, drops_space: bool) -> Result<SimpleVob> {
        if self.held.is_none() {
            return self.earley.allowed(lexicon, drops_space);
        }
        // Only the model's own first choice may add to a held number.
        Ok(lexicon.trie().alloc_token_set())
    }

    fn is_satisfied(&mut self) -> bool {
        self.held.is_none() && self.earley.is_accepting()
    }

    fn forced_tokens(&mut self, trie: &TokTrie, tokenise: &dyn Fn(&[u8]) -> Vec<u32>) -> Vec<u32> {
        if self.is_between_digits() {
            Vec::new()
        } else {
            self.earley.forced_tokens(trie, tokenise)
        }
    }

    fn admitted(&mut self, bytes: &[u8]) -> usize {
        if self.converts && self.holds(bytes) {
            return bytes.len();
        }
        match self.held {
            Some(_) => 0,
            None => self.earley.admitted(bytes),
        }
    }

    fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    fn is_stray(&mut self, _token: &[u8], _lexicon: &Lexicon, _drops_space: bool) -> bool {
        false
    }

    fn is_in_pattern(&self) -> bool {
        self.held.is_none()
    }

    fn leave(&mut self, wanted: &[u8], may_end: bool) -> Result<Leaving> {
        if self.held.is_some() {
            return self.release().map(|()| Leaving::Released);
        }
        if !may_end || self.transcript.printed.is_empty() || !self.is_satisfied() {
            return Ok(Leaving::Stayed);
        }
        if wanted.first().is_some_and(u8::is_ascii_digit) && !self.open_number().is_empty() {
            let warning = printed::cut(&String::from_utf8_lossy(self.open_number()));
            self.transcript.remark(Remark::Warning(warning));
        }
        self.finish().map(|()| Leaving::Ended)
    }

    fn finish(&mut self) -> Result<()> {
        self.transcript.settled = self.transcript.printed.len();
        // llguidance rounds a schema's numbers, and lets a key come twice.
        for (name, text) in
            if self.schemas.is_empty() { Vec::new() } else { self.earley.captures() }
        {
            let index =
                name.strip_prefix(JSON_CAPTURE).and_then(|index| index.parse::<usize>().ok());
            if let Some(schema) = index.and_then(|index| self.schemas.get(index)) {
                schema::judge(schema, &text)?;
            }
        }
        Ok(())
    }

    fn dead_end(&self) -> Error {
        error!(
            InvalidConstraint,
            "no text can complete the constraint; look for parts that contradict each other, and for \
             a rule or \"$ref\" that only leads back to itself"
        )
    }

    fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    fn transcript_mut(&mut self) -> &mut Transcript {
        &mut self.transcript
    }
}
