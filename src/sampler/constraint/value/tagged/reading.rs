//! Turns tagged arguments into JSON byte by byte, and hands that to the parser.

use llguidance::toktrie::{Recognizer, SimpleVob, TokTrie};

use crate::sampler::constraint::Lexicon;
use crate::sampler::constraint::schema::json::escaped;
use crate::sampler::constraint::value::parser::{Parser, Writer};
use crate::sampler::constraint::value::state::{Cursor, Expected, Place, State};

const PARAMETER: &[u8] = b"<parameter=";
const AFTER_KEY: &[u8] = b">\n";
/// Models may leave out its first line break.
const AFTER_VALUE: &[u8] = b"\n</parameter>\n";
const END: &[u8] = b"</function>\n";

/// What the text of a value is taken for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// What stands between a string's quotes. Where values are converted, that may be a printed number too.
    Text,
    /// Any JSON but a string, with Python's words for true, false and null.
    Json,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// Before a tag, or after its `<`.
    Between {
        is_open: bool,
    },
    /// What is left of a parameter's tag, up to its key.
    Parameter(&'static [u8]),
    Key(Held),
    Value(Held),
    /// What is left of the last tag.
    End(&'static [u8]),
}

/// Bytes that may be the start of what closes a key or a value, and so have not gone to the parser.
#[derive(Clone, Copy, PartialEq, Default)]
pub(super) struct Held {
    bytes: &'static [u8],
    /// What would have to follow them.
    rest: &'static [u8],
}

#[derive(Clone)]
pub(super) struct Position {
    pub phase: Phase,
    pub json: Cursor,
}

pub(super) struct Translator<'a, 'b> {
    pub parser: &'a mut Parser<'b>,
    pub reading: Reading,
}

impl Phase {
    pub const START: Self = Self::Between { is_open: false };
    /// With nothing held.
    pub const IN_VALUE: Self = Self::Value(Held { bytes: &[], rest: &[] });
    pub const DONE: Self = Self::End(&[]);
}

impl Held {
    /// With `byte`, if that goes on with `closer` or starts it.
    fn then(self, byte: u8, closer: &'static [u8]) -> Option<Self> {
        let start = match self.bytes {
            [] => usize::from(closer[0] == b'\n' && byte != b'\n'),
            _ => closer.len() - self.rest.len() - self.bytes.len(),
        };
        let (bytes, rest) = closer[start..].split_at(self.bytes.len() + 1);
        (bytes.last() == Some(&byte)).then_some(Self { bytes, rest })
    }
}

impl Translator<'_, '_> {
    pub fn step(&mut self, from: &Position, byte: u8) -> Option<Position> {
        let json = &from.json;
        let (phase, json) = match from.phase {
            Phase::Between { is_open: false } if byte == b'<' => {
                (Phase::Between { is_open: true }, json.clone())
            }
            Phase::Between { is_open: true } if byte == PARAMETER[1] => {
                let is_first = matches!(json.state.place, Place::Before(Expected::KeyOrEnd, _));
                let opening: &[u8] = if is_first { b"\"" } else { b",\"" };
                (Phase::Parameter(&PARAMETER[2..]), self.feed(json, opening)?)
            }
            Phase::Between { is_open: true } if byte == END[1] => {
                (Phase::End(&END[2..]), self.feed(json, b"}")?)
            }
            Phase::Parameter([last]) if byte == *last => {
                (Phase::Key(Held::default()), json.clone())
            }
            Phase::Parameter([next, rest @ ..]) if byte == *next => {
                (Phase::Parameter(rest), json.clone())
            }
            Phase::End([next, rest @ ..]) if byte == *next => (Phase::End(rest), json.clone()),
            Phase::Key(held) => return self.read(json, held, true, byte),
            Phase::Value(held) => return self.read(json, held, false, byte),
            _ => return None,
        };
        Some(Position { phase, json })
    }

    /// The position after as many of `bytes` as are allowed, and how many those are.
    pub fn try_bytes(&mut self, from: &Position, bytes: &[u8]) -> (Position, usize) {
        let mut position = from.clone();
        for (count, &byte) in bytes.iter().enumerate() {
            match self.step(&position, byte) {
                Some(next) => position = next,
                None => return (position, count),
            }
        }
        (position, bytes.len())
    }

    fn read(&mut self, json: &Cursor, held: Held, is_key: bool, byte: u8) -> Option<Position> {
        let closer = if is_key { AFTER_KEY } else { AFTER_VALUE };
        let phase = if is_key { Phase::Key } else { Phase::Value };
        let is_own_tag = || held.bytes.is_empty() && byte == b'<' && self.has_opened_a_tag(json);
        match held.then(byte, closer).filter(|_| !is_nested(json) && !is_own_tag()) {
            Some(Held { rest: [], .. }) => Some(Position {
                phase: if is_key { Phase::IN_VALUE } else { Phase::START },
                json: self.close(json, is_key)?,
            }),
            Some(longer) => {
                self.content(json, longer.bytes, is_key).or_else(|| self.close(json, is_key))?;
                Some(Position { phase: phase(longer), json: json.clone() })
            }
            None if held.bytes.is_empty() => {
                Some(Position { phase: phase(held), json: self.content(json, &[byte], is_key)? })
            }
            None => {
                let released = self.content(json, held.bytes, is_key)?;
                self.read(&released, Held::default(), is_key, byte)
            }
        }
    }

    /// Whether a string has a `<parameter` of its own, as some XML has. Then a closing tag in the
    /// middle of a line is that one's.
    fn has_opened_a_tag(&self, json: &Cursor) -> bool {
        let Place::Value(scalar) = &json.state.place else { return false };
        let (tag, printed) = (&PARAMETER[..PARAMETER.len() - 1], &self.parser.transcript.printed);
        printed[scalar.start..json.mark.printed].windows(tag.len()).any(|bytes| bytes == tag)
    }

    /// Bytes that are part of a key or a value.
    fn content(&mut self, from: &Cursor, bytes: &[u8], is_key: bool) -> Option<Cursor> {
        let is_text = is_key || self.reading == Reading::Text;
        bytes.iter().try_fold(from.clone(), |json, &byte| match byte {
            _ if !is_text => self.json_byte(&json, byte),
            b'"' | b'\\' | ..b' ' => {
                self.feed(&json, escaped(char::from(byte).encode_utf8(&mut [0])).as_bytes())
            }
            _ => self.parser.step(&json, byte),
        })
    }

    /// Nothing but the closing tag ends a value, so a byte that would end it in JSON is refused.
    fn json_byte(&mut self, from: &Cursor, byte: u8) -> Option<Cursor> {
        if is_nested(from) {
            return self.parser.step(from, byte);
        } else if b"\",]} \t\n<".contains(&byte) {
            return None;
        }
        let written = match &from.state.place {
            Place::Before(Expected::Value, _) => &[][..],
            Place::Value(scalar) => {
                &self.parser.transcript.printed[scalar.start..from.mark.printed]
            }
            _ => return None,
        };
        let byte = match (written, byte) {
            // Conversion knows Python's words.
            _ if self.parser.converting.is_some() => byte,
            (b"", b'T' | b'F' | b'N') => byte.to_ascii_lowercase(),
            (b"n", b'o') => b'u',
            (b"nu", b'n') | (b"nul", b'e') => b'l',
            _ => byte,
        };
        self.parser.step(from, byte)
    }

    fn close(&mut self, from: &Cursor, is_key: bool) -> Option<Cursor> {
        let State { level, place } = &from.state;
        match (self.reading, place) {
            (Reading::Json, _) if is_key => self.feed(from, b"\":"),
            (Reading::Text, _) if is_key => {
                let named = self.feed(from, b"\":")?;
                // The quote is ours, so no mask's reasons against one count.
                let writer = std::mem::replace(&mut self.parser.writer, Writer::Model);
                let opened = self.parser.step(&named, b'"');
                self.parser.writer = writer;
                opened
            }
            (Reading::Text, _) => self.parser.step(from, b'"'),
            (Reading::Json, Place::Value(scalar)) => {
                self.parser.rewind(from);
                let ended = self.parser.end_unquoted(level, scalar, from.mark.printed, false)?;
                Some(self.parser.cursor(ended))
            }
            (Reading::Json, Place::Before(Expected::CommaOrEnd, _)) => Some(from.clone()),
            (Reading::Json, _) => None,
        }
    }

    fn feed(&mut self, from: &Cursor, json: &[u8]) -> Option<Cursor> {
        let (after, count) = self.parser.try_bytes(from, json);
        (count == json.len()).then_some(after)
    }

    pub fn mask(&mut self, from: &Position, lexicon: &Lexicon) -> SimpleVob {
        if let Some(allowed) = self.mask_in_string(from, lexicon) {
            return allowed;
        }
        let mut allowed = self.walk(from, lexicon.trie(), None);
        let is_value = from.phase == Phase::IN_VALUE;
        if is_value && self.parser.leads() && self.parser.may_open_a_value(&from.json) {
            let markup = &lexicon.markup().tokens;
            for id in allowed.to_list().into_iter().filter(|&id| !markup.is_allowed(id)) {
                let token = lexicon.trie().token(id);
                allowed.set(id as usize, !self.parser.is_stray(&from.json, token, lexicon, false));
            }
        }
        allowed
    }

    /// A token without markup is the same in a tag and in JSON, so the parser's quick mask holds for it.
    fn mask_in_string(&mut self, from: &Position, lexicon: &Lexicon) -> Option<SimpleVob> {
        let (Phase::Key(held) | Phase::Value(held)) = from.phase else { return None };
        self.parser.rewind(&from.json);
        let released = self.content(&from.json, held.bytes, matches!(from.phase, Phase::Key(_)))?;
        let mut allowed = self.parser.mask_in_string(&released, lexicon)?;
        allowed.sub(&lexicon.markup().tokens);
        allowed.or(&self.walk(from, &lexicon.markup().trie, None));
        if let Some(&next) = held.rest.first() {
            allowed.or(&self.walk(from, lexicon.trie(), Some(next)));
        }
        Some(allowed)
    }

    fn walk(&mut self, from: &Position, trie: &TokTrie, first: Option<u8>) -> SimpleVob {
        let mut allowed = trie.alloc_token_set();
        trie.add_bias(&mut self.walk_from(from.clone(), first), &mut allowed, &[]);
        allowed
    }

    /// With `first`, it takes only tokens that start with that byte.
    pub fn walk_from(&mut self, from: Position, first: Option<u8>) -> impl Recognizer {
        let translator = Translator { parser: &mut *self.parser, reading: self.reading };
        Walk { translator, positions: vec![from], first }
    }
}

/// Whether it is inside an array or an object that is a parameter's value.
pub(super) fn is_nested(json: &Cursor) -> bool {
    json.state.level.as_ref().is_some_and(|level| level.depth > 1)
}

struct Walk<'a, 'b> {
    translator: Translator<'a, 'b>,
    positions: Vec<Position>,
    first: Option<u8>,
}

impl Recognizer for Walk<'_, '_> {
    fn try_push_byte(&mut self, byte: u8) -> bool {
        let depth = self.positions.len() - 1;
        if depth == 0 && self.first.is_some_and(|first| first != byte) {
            return false;
        }
        let next = self.translator.step(&self.positions[depth], byte);
        next.map(|next| self.positions.push(next)).is_some()
    }

    fn pop_bytes(&mut self, count: usize) {
        self.positions.truncate(self.positions.len() - count);
    }

    fn collapse(&mut self) {
        self.positions.drain(..self.positions.len() - 1);
    }

    fn trie_finished(&mut self) {
        self.positions.truncate(1);
    }
}
