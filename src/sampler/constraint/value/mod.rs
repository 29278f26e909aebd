//! Follows an answer that is one value: JSON under a schema, a choice, or a number or a date.

mod ending;
mod key;
mod leaving;
mod mask;
mod parser;
mod scalar;
mod state;
mod tagged;

use std::sync::{Arc, Mutex};

use llguidance::toktrie::{SimpleVob, TokTrie};

use super::automata::{Automata, Run};
use super::follower::{Follower, LOOKAHEAD_BYTES, Leaving};
use super::printed;
use super::schema;
use super::shape::{Kind, Shapes};
use super::transcript::Transcript;
use super::{Converting, Lexicon};
use crate::concurrency::threads::lock;
use crate::error::{Error, Result};
use mask::Walk;
use parser::{Parser, Writer};
use state::{Cursor, Expected, Level, Place, Progress, State, Taken};
pub(super) use tagged::TaggedFollower;

#[derive(Clone)]
pub(super) struct ValueFollower {
    shapes: Arc<Shapes>,
    converting: Option<Converting>,
    automata: Arc<Mutex<Automata>>,
    transcript: Transcript,
    taken: Vec<Taken>,
    cursor: Cursor,
    /// The last mask inside a string, which mostly holds for the next token too.
    string_mask: Option<(StringPlace, SimpleVob)>,
}

/// Where a string starts, and where its readers stand.
type StringPlace = (usize, Vec<Run>);

impl ValueFollower {
    pub(super) fn new(shapes: Shapes, automata: Automata, converting: Option<Converting>) -> Self {
        Self {
            shapes: Arc::new(shapes),
            converting,
            automata: Arc::new(Mutex::new(automata)),
            transcript: Transcript::default(),
            taken: Vec::new(),
            cursor: start(),
            string_mask: None,
        }
    }

    fn independent(&self) -> Self {
        let (mut copy, automata) = (self.clone(), lock(&self.automata));
        // The automata of printed forms are slow to grow, so a model's requests keep them.
        if self.converting.is_none() || !automata.are_all_ours() {
            copy.automata = Arc::new(Mutex::new(automata.clone()));
        }
        copy
    }

    /// Lends a parser and the cursor, which `work` may move. What it tried beyond that is undone.
    fn parse<T>(
        &mut self,
        writer: Writer,
        work: impl FnOnce(&mut Parser<'_>, &mut Cursor) -> T,
    ) -> T {
        let mut parser = Parser {
            shapes: &self.shapes,
            converting: self.converting,
            automata: &mut lock(&self.automata),
            transcript: &mut self.transcript,
            taken: &mut self.taken,
            writer,
            token_start: self.cursor.mark.printed,
        };
        let outcome = work(&mut parser, &mut self.cursor);
        parser.rewind(&self.cursor);
        outcome
    }

    /// Ends a value that has no quotes, if it is whole. With `is_trial`, only says whether it is.
    fn end_unquoted(&mut self, is_trial: bool) -> bool {
        self.parse(Writer::Model, |parser, cursor| {
            let (State { level, place }, at) = (&cursor.state, cursor.mark.printed);
            let ended = match place {
                Place::Value(scalar) if !scalar.is_quoted => {
                    parser.end_unquoted(level, scalar, at, false)
                }
                Place::Before(..) if level.is_none() && !parser.shapes.is_json() => {
                    parser.end_empty()
                }
                _ => None,
            };
            ended.map(|state| (!is_trial).then(|| *cursor = parser.cursor(state))).is_some()
        })
    }

    /// Says how far the text is settled, and whether it has a value that cannot be made valid.
    fn settle(&mut self) -> Result<()> {
        if self.converting.is_none() {
            return Ok(());
        }
        let (State { level, place }, end) = (&self.cursor.state, self.cursor.mark.printed);
        let is_text = |reader: &state::Reader| matches!(reader.progress, Progress::Text { .. });
        let open = self.cursor.state.scalar().filter(|scalar| !scalar.readers.iter().all(is_text));
        // An item of a set may yet be left out, with its comma.
        let in_sets = Level::chain(level.as_deref()).filter(|level| {
            level.count > 0 && level.branches.iter().any(|branch| self.shapes.is_set(branch.shape))
        });
        self.transcript.settled = in_sets
            .map(|level| level.last_end)
            .fold(open.map_or(end, |open| open.start), usize::min);
        self.transcript.check()?;
        if matches!(place, Place::End) && self.shapes.is_json() { self.validate() } else { Ok(()) }
    }

    /// Judges the converted text by the schema itself, whatever its shapes made of it.
    fn validate(&self) -> Result<()> {
        let text = self.transcript.text(0..self.cursor.mark.printed);
        schema::judge_by(&self.shapes.nodes, &mut lock(&self.automata), &text)
    }

    /// Some where the mask depends on nothing else.
    fn string_place(&self) -> Option<StringPlace> {
        let State { level, place: Place::Value(scalar) } = &self.cursor.state else { return None };
        let is_judged_whole =
            |shape| self.shapes.is_set(shape) || !self.shapes.shapes[shape].checks.is_empty();
        let mut shapes = Level::chain(level.as_deref())
            .flat_map(|level| &level.branches)
            .map(|branch| branch.shape);
        if scalar.is_left || shapes.any(is_judged_whole) {
            return None;
        }
        let written = self.cursor.mark.printed - scalar.content();
        let runs = scalar.readers.iter().map(|reader| {
            match (reader.progress, self.shapes.kind(reader.shape)) {
                // No character takes more than twelve bytes.
                (Progress::Text { run, room: usize::MAX }, Kind::Text(text))
                    if written / 12 >= text.length.least && !is_judged_whole(reader.shape) =>
                {
                    Some(run)
                }
                _ => None,
            }
        });
        Some((scalar.start, runs.collect::<Option<_>>()?))
    }
}

impl Follower for ValueFollower {
    fn copy(&self) -> Box<dyn Follower> {
        Box::new(self.clone())
    }

    fn independent_copy(&self) -> Box<dyn Follower> {
        Box::new(self.independent())
    }

    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        let is_taken = self.parse(Writer::Model, |parser, cursor| {
            let (after, count) = parser.try_bytes(cursor, bytes);
            *cursor = after;
            count == bytes.len()
        });
        if !is_taken {
            return Err(self.dead_end());
        }
        self.settle()
    }

    fn rollback(&mut self, bytes: usize) -> Result<()> {
        let kept = self.transcript.printed[..self.cursor.mark.printed - bytes].to_vec();
        (self.cursor, self.string_mask) = (start(), None);
        self.push(&kept)
    }

    fn allowed(&mut self, lexicon: &Lexicon, drops_space: bool) -> Result<SimpleVob> {
        let place = self.string_place();
        if let Some((_, mask)) =
            self.string_mask.as_ref().filter(|(own, _)| Some(own) == place.as_ref())
        {
            return Ok(mask.clone());
        }
        let mut allowed =
            self.parse(Writer::Mask, |parser, cursor| parser.mask(cursor, lexicon, drops_space));
        if allowed.is_zero() && self.converting.is_some() && !self.is_satisfied() {
            // The model has gone into a printed form that no mask leads through.
            allowed = self
                .parse(Writer::Model, |parser, cursor| parser.mask(cursor, lexicon, drops_space));
        }
        self.string_mask = place.map(|place| (place, allowed.clone()));
        lock(&self.automata).check_budget()?;
        Ok(allowed)
    }

    fn is_satisfied(&mut self) -> bool {
        let State { level, place } = &self.cursor.state;
        matches!(place, Place::End) || level.is_none() && self.end_unquoted(true)
    }

    fn forced_tokens(&mut self, trie: &TokTrie, tokenise: &dyn Fn(&[u8]) -> Vec<u32>) -> Vec<u32> {
        let is_satisfied = self.is_satisfied();
        self.parse(Writer::Constraint, |parser, cursor| {
            let (mut ahead, mut bytes) = (cursor.clone(), Vec::new());
            while !is_satisfied
                && bytes.len() < LOOKAHEAD_BYTES
                && let Some(byte) = parser.forced_byte(&ahead)
                && let Some(next) = parser.step(&ahead, byte)
            {
                bytes.push(byte);
                ahead = next;
            }
            let mut tokens = if bytes.is_empty() { Vec::new() } else { tokenise(&bytes) };
            if tokens.iter().map(|&id| trie.token(id).len()).sum::<usize>() == bytes.len() {
                // The last tokens stay open if one token could span them and what follows.
                let (open, _) = trie.chop_tokens(&mut Walk::new(parser, ahead), &tokens);
                tokens.truncate(tokens.len() - open);
            }
            tokens
        })
    }

    fn admitted(&mut self, bytes: &[u8]) -> usize {
        self.parse(Writer::Model, |parser, cursor| parser.try_bytes(cursor, bytes).1)
    }

    fn is_stray(&mut self, token: &[u8], lexicon: &Lexicon, drops_space: bool) -> bool {
        self.parse(Writer::Model, |parser, cursor| {
            parser.is_stray(cursor, token, lexicon, drops_space)
        })
    }

    fn is_in_pattern(&self) -> bool {
        let has_text = |scalar: &&state::Scalar| {
            scalar.readers.iter().any(|reader| matches!(reader.progress, Progress::Text { .. }))
        };
        self.cursor
            .state
            .scalar()
            .filter(has_text)
            .is_some_and(|scalar| !Parser::is_plain_string(scalar))
    }

    fn leave(&mut self, wanted: &[u8], may_end: bool) -> Result<Leaving> {
        let has_left = self.leave_value(wanted, may_end);
        self.settle()?;
        Ok(match self.cursor.state.place {
            Place::End => Leaving::Ended,
            _ if has_left => Leaving::Left,
            _ => Leaving::Stayed,
        })
    }

    fn finish(&mut self) -> Result<()> {
        self.end_unquoted(false);
        self.settle()
    }

    fn dead_end(&self) -> Error {
        let State { level, .. } = &self.cursor.state;
        let (start, level) = match (self.cursor.state.scalar(), level) {
            (Some(scalar), _) => (scalar.start, level.as_deref()),
            (None, Some(level)) => (level.start, level.parent.as_deref()),
            (None, None) => (0, None),
        };
        let path = self.shapes.is_json().then(|| Level::path(level));
        let why = "no text can make valid; look for \"not\", \"oneOf\", \"if\", \"contains\" or \"uniqueItems\" there";
        printed::fault(&self.transcript.printed[start..], path.as_deref(), why)
    }

    fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    fn transcript_mut(&mut self) -> &mut Transcript {
        &mut self.transcript
    }
}

impl Parser<'_> {
    /// The byte that must come next. A printed value has none, as the model may have another form in mind.
    fn forced_byte(&mut self, cursor: &Cursor) -> Option<u8> {
        let scalar = cursor.state.scalar()?;
        let is_open =
            |reader: &state::Reader| match (reader.progress, self.shapes.kind(reader.shape)) {
                (Progress::Word(span), Kind::Words(words)) => {
                    !scalar.is_quoted
                        && words.member(span, cursor.mark.printed - scalar.start).is_some()
                }
                (Progress::Numeral | Progress::Printed { .. }, _) => true,
                _ => false,
            };
        if scalar.readers.iter().any(is_open) {
            return None;
        }
        let mut allowed = (0..=u8::MAX).filter(|&byte| self.step(cursor, byte).is_some());
        allowed.next().filter(|_| allowed.next().is_none())
    }

    /// The end of a bare text that has no bytes, if one may.
    fn end_empty(&mut self) -> Option<State> {
        let is_allowed = match self.shapes.kind(0) {
            Kind::Words(words) => words.members().iter().any(String::is_empty),
            Kind::Text(text) => self.automata.matches(text.automaton, ""),
            _ => false,
        };
        is_allowed.then_some(State { level: None, place: Place::End })
    }
}

fn start() -> Cursor {
    Cursor { state: State::before(None, Expected::Value), mark: Default::default(), taken: 0 }
}
