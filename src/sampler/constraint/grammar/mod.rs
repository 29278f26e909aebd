//! Follows an answer through a Lark grammar or a pattern, with llguidance.

mod earley;
mod inline_schema;
pub(super) mod lark;

use std::sync::Arc;

use llguidance::toktrie::{SimpleVob, TokTrie};

use super::follower::{Follower, Leaving};
use super::printed::{self, number};
use super::transcript::Transcript;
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
    /// Where the model put a comma that the grammar refuses into a number. The bytes from there on
    /// are held back from the parser until the number ends, and it can be converted.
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

    /// Whether `bytes` go on with a number whose separators the grammar does not have.
    fn holds(&mut self, bytes: &[u8]) -> bool {
        let number = &self.transcript.printed[self.transcript.settled..];
        let is_numeric = |byte: &u8| byte.is_ascii_digit() || b".,".contains(byte);
        let is_mark = |byte: &u8| !byte.is_ascii_digit();
        let doubles_a_mark =
            [number, bytes].concat().windows(2).any(|pair| pair.iter().all(is_mark));
        if bytes.is_empty() || !bytes.iter().all(is_numeric) || doubles_a_mark {
            return false;
        }
        match self.held {
            Some(_) => number.len() < number::MOST_DIGITS,
            None => {
                let is_refused = bytes[0] == b',' && self.earley.admitted(b",") == 0;
                is_refused
                    && !number.is_empty()
                    && (self.earley.admitted(b"0") + self.earley.admitted(b".")) > 0
            }
        }
    }

    /// Gives the parser the held number in a spelling that it takes.
    fn release(&mut self) -> Result<()> {
        let Some(held) = self.held.take() else { return Ok(()) };
        let (start, end) = (self.transcript.settled, self.transcript.printed.len());
        let written = String::from_utf8_lossy(&self.transcript.printed[start..]).into_owned();
        let fault = |why| printed::fault(written.as_bytes(), None, why);
        self.earley.rollback(held - start)?;
        let reading = number::read(written.trim_end_matches(['.', ',']), false).map_err(fault)?;
        let mut spellings = number::spellings(&reading).into_iter();
        let spelling = spellings.find(|text| self.earley.admitted(text.as_bytes()) == text.len());
        let spelling = spelling.ok_or_else(|| fault(printed::NO_MATCH))?;
        self.earley.push(spelling.as_bytes())?;
        self.transcript.replace(start..end, &spelling);
        reading.conversion.remarks.into_iter().for_each(|remark| self.transcript.remark(remark));
        self.transcript.settled = end;
        Ok(())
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
        if self.holds(bytes) {
            self.held.get_or_insert(self.transcript.printed.len());
            self.transcript.printed.extend(bytes);
            return Ok(());
        }
        self.earley.push(bytes)?;
        let Transcript { printed, settled, .. } = &mut self.transcript;
        printed.extend(bytes);
        // The digits at the end may yet turn out to start a printed number.
        let open = printed[*settled..]
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_digit() || **byte == b'.');
        *settled = printed.len() - open.count();
        *settled += printed[*settled..].iter().take_while(|byte| **byte == b'.').count();
        Ok(())
    }

    fn rollback(&mut self, bytes: usize) -> Result<()> {
        self.earley.rollback(bytes)
    }

    fn allowed(&mut self, lexicon: &Lexicon, drops_space: bool) -> Result<SimpleVob> {
        if self.held.is_none() {
            return self.earley.allowed(lexicon, drops_space);
        }
        let mut digits = lexicon.trie().alloc_token_set();
        (b'0'..=b'9')
            .filter_map(|digit| lexicon.trie().token_id(&[digit]))
            .for_each(|id| digits.allow_token(id));
        Ok(digits)
    }

    fn is_satisfied(&mut self) -> bool {
        self.held.is_none() && self.earley.is_accepting()
    }

    fn forced_tokens(&mut self, trie: &TokTrie, tokenise: &dyn Fn(&[u8]) -> Vec<u32>) -> Vec<u32> {
        if self.held.is_some() { Vec::new() } else { self.earley.forced_tokens(trie, tokenise) }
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

    fn is_stray(&mut self, _token: &[u8], _lexicon: &Lexicon, _drops_space: bool) -> bool {
        false
    }

    fn is_in_pattern(&self) -> bool {
        self.held.is_none()
    }

    fn leave(&mut self, wanted: &[u8], may_end: bool) -> Result<Leaving> {
        if self.held.is_some() {
            self.release()?;
            if !wanted.is_empty() && self.earley.admitted(wanted) == wanted.len()
                || !(may_end && self.is_satisfied())
            {
                return Ok(Leaving::Left);
            }
        }
        if !may_end || self.transcript.printed.is_empty() || !self.is_satisfied() {
            return Ok(Leaving::Stayed);
        }
        if wanted.first().is_some_and(u8::is_ascii_digit)
            && self.transcript.settled < self.transcript.printed.len()
        {
            let written =
                String::from_utf8_lossy(&self.transcript.printed[self.transcript.settled..]);
            self.transcript.remark(super::transcript::Remark::Warning(printed::cut(&written)));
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
