//! Follows an object whose properties stand in tags, and keeps it as JSON:
//!
//! ```text
//! <parameter=KEY>
//! VALUE
//! </parameter>
//! </function>
//! ```
//!
//! A string has no quotes there, so only the schema can tell it from other values. Each value is
//! therefore read in two ways side by side, until one fails or the value ends.

mod reading;

use std::sync::Arc;

use llguidance::toktrie::{SimpleVob, TokTrie};
use serde::de::IgnoredAny;

use super::ValueFollower;
use super::leaving::is_absent;
use super::parser::Writer;
use crate::concurrency::threads::lock;
use crate::error::{Error, Result};
use crate::sampler::constraint::Lexicon;
use crate::sampler::constraint::follower::{Follower, LOOKAHEAD_BYTES, Leaving};
use crate::sampler::constraint::transcript::Transcript;
use reading::{Phase, Position, Reading, Translator, is_nested};

const PYTHONS_WORDS: [&[u8]; 3] = [b"True", b"False", b"None"];

#[derive(Clone)]
pub(in crate::sampler::constraint) struct TaggedFollower {
    /// Past the object's brace.
    start: Arc<ValueFollower>,
    /// Never empty. Between values it has both, and that of text first.
    guesses: Vec<Guess>,
    written: Vec<u8>,
    /// Where the last value starts in that.
    value_start: usize,
}

#[derive(Clone)]
struct Guess {
    reading: Reading,
    phase: Phase,
    json: ValueFollower,
}

impl Guess {
    fn both(json: ValueFollower) -> Vec<Self> {
        let text = Self { reading: Reading::Text, phase: Phase::START, json };
        vec![text.clone(), Self { reading: Reading::Json, ..text }]
    }

    /// Lends a translator and the position, which `work` may move.
    fn translate<T>(
        &mut self,
        writer: Writer,
        work: impl FnOnce(&mut Translator<'_, '_>, &mut Position) -> T,
    ) -> T {
        let Self { reading, phase, json } = self;
        json.parse(writer, |parser, cursor| {
            let mut position = Position { phase: *phase, json: cursor.clone() };
            let outcome = work(&mut Translator { parser, reading: *reading }, &mut position);
            (*phase, *cursor) = (position.phase, position.json);
            outcome
        })
    }

    fn mask(&mut self, writer: Writer, lexicon: &Lexicon) -> SimpleVob {
        let is_usual = writer == Writer::Mask && self.phase == Phase::IN_VALUE;
        let place = self.json.string_place().filter(|_| is_usual);
        if let Some((own, mask)) = &self.json.string_mask
            && Some(own) == place.as_ref()
        {
            return mask.clone();
        }
        let mask = self.translate(writer, |translator, at| translator.mask(at, lexicon));
        if let Some(place) = place {
            self.json.string_mask = Some((place, mask.clone()));
        }
        mask
    }

    /// Returns how many warnings the byte has brought, if it is taken.
    fn push(&mut self, byte: u8) -> Option<usize> {
        let before = self.json.transcript.warnings().len();
        self.translate(Writer::Model, |translator, position| {
            translator.step(position, byte).map(|next| *position = next)
        })?;
        Some(self.json.transcript.warnings().len() - before)
    }
}

impl TaggedFollower {
    /// The schema of `json` is that of an object.
    pub(in crate::sampler::constraint) fn new(mut json: ValueFollower) -> Result<Self> {
        json.push(b"{")?;
        let (start, guesses) = (Arc::new(json.clone()), Guess::both(json));
        Ok(Self { start, guesses, written: Vec::new(), value_start: 0 })
    }

    fn push_byte(&mut self, byte: u8) -> Result<()> {
        let was_in_value = self.is_in_value();
        let (mut kept, mut fault) = (Vec::new(), None);
        let taken = Vec::from_iter(self.guesses.iter_mut().map(|guess| guess.push(byte)));
        if taken.iter().all(Option::is_none) {
            return Err(self.dead_end());
        }
        for (guess, warnings) in self.guesses.iter_mut().zip(taken) {
            let settled = warnings.map(|warnings| guess.json.settle().map(|()| warnings));
            kept.push(settled.and_then(|it| it.map_err(|found| fault = Some(found)).ok()));
        }
        if let Some(fault) = fault.filter(|_| kept.iter().all(Option::is_none)) {
            return Err(fault);
        }
        let mut is_kept = kept.iter().map(Option::is_some);
        self.guesses.retain(|_| is_kept.next() == Some(true));
        self.written.push(byte);
        if !was_in_value {
            self.value_start = self.written.len();
        } else if let Some(first) = self.guesses.iter().position(|it| it.phase == Phase::START) {
            // `5` is a number where it may be one, but `007` and `$5` are rather strings.
            let is_json = matches!(kept[..], [Some(text), Some(json)] if json <= text)
                && self.guesses[1].phase == Phase::START
                && self.is_spelt_as_json();
            let chosen = self.guesses.swap_remove(if is_json { 1 } else { first });
            self.guesses = Guess::both(chosen.json);
        }
        Ok(())
    }

    fn is_in_value(&self) -> bool {
        matches!(self.guesses[0].phase, Phase::Value(_))
    }

    /// Whether the value that has just been closed needs no conversion to be JSON.
    fn is_spelt_as_json(&self) -> bool {
        let closed = &self.written[self.value_start..];
        let value = closed[..closed.iter().rposition(|&it| it == b'<').unwrap_or(0)].trim_ascii();
        PYTHONS_WORDS.contains(&value) || serde_json::from_slice::<IgnoredAny>(value).is_ok()
    }

    fn mask(&mut self, writer: Writer, lexicon: &Lexicon) -> SimpleVob {
        let mut allowed = lexicon.trie().alloc_token_set();
        for guess in &mut self.guesses {
            allowed.or(&guess.mask(writer, lexicon));
        }
        allowed
    }
}

impl Follower for TaggedFollower {
    fn copy(&self) -> Box<dyn Follower> {
        Box::new(self.clone())
    }

    fn independent_copy(&self) -> Box<dyn Follower> {
        let (mut copy, start) = (self.clone(), self.start.independent());
        copy.guesses.iter_mut().for_each(|guess| guess.json.automata = Arc::clone(&start.automata));
        Box::new(Self { start: Arc::new(start), ..copy })
    }

    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        bytes.iter().try_for_each(|&byte| self.push_byte(byte))
    }

    fn rollback(&mut self, bytes: usize) -> Result<()> {
        let written = std::mem::take(&mut self.written);
        self.guesses = Guess::both(ValueFollower::clone(&self.start));
        self.push(&written[..written.len() - bytes])
    }

    /// The first tag has no space before it, so none needs dropping.
    fn allowed(&mut self, lexicon: &Lexicon, _drops_space: bool) -> Result<SimpleVob> {
        let mut allowed = self.mask(Writer::Mask, lexicon);
        if allowed.is_zero() && self.start.converting.is_some() {
            // The model has gone into a printed form that no mask leads through.
            allowed = self.mask(Writer::Model, lexicon);
        }
        lock(&self.start.automata).check_budget()?;
        Ok(allowed)
    }

    fn is_satisfied(&mut self) -> bool {
        self.guesses[0].phase == Phase::DONE
    }

    /// Only in tags and keys, where the reading as JSON allows all that the other does.
    fn forced_tokens(&mut self, trie: &TokTrie, tokenise: &dyn Fn(&[u8]) -> Vec<u32>) -> Vec<u32> {
        let guess = self.guesses.last_mut().expect("a guess is left");
        guess.translate(Writer::Constraint, |translator, position| {
            let (mut ahead, mut bytes) = (position.clone(), Vec::new());
            while bytes.len() < LOOKAHEAD_BYTES && !matches!(ahead.phase, Phase::Value(_)) {
                let allowed = (0..=u8::MAX).filter(|&byte| translator.step(&ahead, byte).is_some());
                let [byte] = Vec::from_iter(allowed.take(2))[..] else { break };
                let Some(next) = translator.step(&ahead, byte) else { break };
                bytes.push(byte);
                ahead = next;
            }
            let mut tokens = if bytes.is_empty() { Vec::new() } else { tokenise(&bytes) };
            if tokens.iter().map(|&id| trie.token(id).len()).sum::<usize>() == bytes.len() {
                // The last tokens stay open if one token could span them and what follows.
                let is_at_value = matches!(ahead.phase, Phase::Value(_));
                let (open, _) = trie.chop_tokens(&mut translator.walk_from(ahead, None), &tokens);
                tokens.truncate(tokens.len().saturating_sub(open.max(is_at_value.into())));
            }
            tokens
        })
    }

    fn admitted(&mut self, bytes: &[u8]) -> usize {
        let admitted = |guess: &mut Guess| {
            guess.translate(Writer::Model, |translator, at| translator.try_bytes(at, bytes).1)
        };
        self.guesses.iter_mut().map(admitted).max().unwrap_or(0)
    }

    /// A value starts its own line, so the model's first token for it is meant as it is.
    fn is_stray(&mut self, _token: &[u8], _lexicon: &Lexicon, _drops_space: bool) -> bool {
        false
    }

    fn is_in_pattern(&self) -> bool {
        self.is_in_value() && self.guesses[0].json.is_in_pattern()
    }

    fn leave(&mut self, wanted: &[u8], _may_end: bool) -> Result<Leaving> {
        if !self.is_in_value() {
            return Ok(Leaving::Stayed);
        }
        let mut outcomes = Vec::new();
        for Guess { reading, json, .. } in &mut self.guesses {
            let in_json: &[u8] = match wanted {
                _ if is_nested(&json.cursor) => wanted,
                [b'\n' | b'<', ..] => b"\"",
                _ if *reading == Reading::Text && is_absent(wanted) => b"\"",
                // Here a quote ends nothing.
                [b'"', ..] => b"'",
                _ => wanted,
            };
            outcomes.push(json.leave(in_json, true));
        }
        let has_left = |outcome: &Result<Leaving>| matches!(outcome, Ok(Leaving::Left));
        let is_left = outcomes.iter().any(has_left);
        if outcomes.iter().all(Result::is_err) {
            return outcomes.swap_remove(0);
        }
        let mut is_kept = outcomes.iter().map(|it| if is_left { has_left(it) } else { it.is_ok() });
        self.guesses.retain(|_| is_kept.next() == Some(true));
        Ok(if is_left { Leaving::Left } else { Leaving::Stayed })
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn dead_end(&self) -> Error {
        self.guesses[0].json.dead_end()
    }

    fn transcript(&self) -> &Transcript {
        &self.guesses[0].json.transcript
    }

    fn transcript_mut(&mut self) -> &mut Transcript {
        &mut self.guesses[0].json.transcript
    }
}
