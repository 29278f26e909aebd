//! Reads an answer byte by byte, and follows its arrays and objects.

use std::ops::Range;
use std::sync::Arc;

use super::state::{Branch, Cursor, Expected, Level, Place, Progress, State, Taken};
use crate::error::shortened;
use crate::sampler::constraint::Converting;
use crate::sampler::constraint::automata::Automata;
use crate::sampler::constraint::printed::warning;
use crate::sampler::constraint::schema::json::Json;
use crate::sampler::constraint::schema::{Violation, validate};
use crate::sampler::constraint::shape::{Kind, ROOT, ShapeId, Shapes};
use crate::sampler::constraint::transcript::{Remark, Transcript};

/// Levels of arrays and objects in an answer. Common parsers read 128.
const DEEPEST: usize = 120;
/// A set ends once the model has repeated its items this many times in a row.
const MOST_REPEATS: usize = 2;

/// Who is writing. Where values are not converted, all three are allowed the same bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writer {
    /// The model, with the token that it ranks first: any printed form will do.
    Model,
    /// The model, among the tokens of a mask: only forms that lead to a valid value.
    Mask,
    /// The constraint, where it leaves no choice.
    Constraint,
}

pub(super) struct Parser<'a> {
    pub shapes: &'a Shapes,
    pub converting: Option<Converting>,
    pub automata: &'a mut Automata,
    pub transcript: &'a mut Transcript,
    pub taken: &'a mut Vec<Taken>,
    pub writer: Writer,
    /// The offset at which the token on trial starts.
    pub token_start: usize,
}

impl Parser<'_> {
    /// The state after `byte`. The writer decides whether there is one, but not which it is.
    pub fn step(&mut self, from: &Cursor, byte: u8) -> Option<Cursor> {
        self.rewind(from);
        self.transcript.printed.push(byte);
        let state = self.read(&from.state, from.mark.printed)?;
        let cursor = self.cursor(state);
        self.has_way_on(&cursor).then_some(cursor)
    }

    #[inline]
    pub fn rewind(&mut self, to: &Cursor) {
        self.transcript.rewind(to.mark);
        self.taken.truncate(to.taken);
    }

    pub fn cursor(&self, state: State) -> Cursor {
        Cursor { state, mark: self.transcript.mark(), taken: self.taken.len() }
    }

    /// Whether the model's choice is narrowed to what leads to a valid value.
    pub fn leads(&self) -> bool {
        self.writer != Writer::Model && self.converting.is_some()
    }

    /// Reads the printed byte at `at`.
    pub fn read(&mut self, state: &State, at: usize) -> Option<State> {
        let (byte, level) = (self.transcript.printed[at], &state.level);
        let (expected, blank) = match &state.place {
            Place::Before(expected, blank) => (*expected, *blank),
            Place::Key(key) => return self.read_key(level.as_ref()?, key, at),
            Place::Value(scalar) => return self.read_scalar(level, scalar, at),
            Place::End => return None,
        };
        let Some(open) = level else { return self.begin_value(level, at) };
        if let Some(blank) = blank.then(byte) {
            return Some(State { level: level.clone(), place: Place::Before(expected, blank) });
        }
        match (expected, byte) {
            (Expected::ValueOrEnd | Expected::KeyOrEnd | Expected::CommaOrEnd, b']' | b'}') => {
                (open.is_array == (byte == b']')).then(|| self.end_level(open, at))?
            }
            (Expected::Value | Expected::ValueOrEnd, _) => self.begin_value(level, at),
            (Expected::Key | Expected::KeyOrEnd, b'"') => self.begin_key(open, at),
            (Expected::Colon, b':') => Some(State::before(level.clone(), Expected::Value)),
            (Expected::CommaOrEnd, b',') => self.go_on(open),
            _ => None,
        }
    }

    /// The shapes that the next value in `level` may have.
    pub fn candidates(&self, level: Option<&Level>) -> smallvec::SmallVec<[ShapeId; 8]> {
        let Some(level) = level else { return self.shapes.unions[ROOT][..].into() };
        let unions = level.branches.iter().filter_map(|branch| branch.value);
        let mut shapes: smallvec::SmallVec<_> =
            unions.flat_map(|union| &self.shapes.unions[union]).copied().collect();
        if level.branches.len() > 1 {
            shapes.sort_unstable();
            shapes.dedup();
        }
        shapes
    }

    fn begin_value(&mut self, parent: &Option<Arc<Level>>, at: usize) -> Option<State> {
        let is_array = match self.transcript.printed[at] {
            b'[' if self.shapes.is_json() => true,
            b'{' if self.shapes.is_json() => false,
            _ => return self.begin_scalar(parent, at),
        };
        let branch = |shape| match (self.shapes.kind(shape), is_array) {
            (Kind::Array(array), true) => Some(Branch { shape, next: 0, value: array.item(0) }),
            (Kind::Object(_), false) => Some(Branch { shape, next: 0, value: None }),
            _ => None,
        };
        let level = Level {
            branches: self.candidates(parent.as_deref()).into_iter().filter_map(branch).collect(),
            parent: parent.clone(),
            depth: parent.as_ref().map_or(1, |parent| parent.depth + 1),
            is_array,
            start: at,
            last_end: at + 1,
            count: 0,
            name: "".into(),
            has_taken: false,
            repeats: 0,
        };
        let expected = if is_array { Expected::ValueOrEnd } else { Expected::KeyOrEnd };
        (!level.branches.is_empty() && level.depth <= DEEPEST)
            .then(|| State::before(Some(level.into()), expected))
    }

    /// After a comma.
    fn go_on(&mut self, level: &Arc<Level>) -> Option<State> {
        let has_more = |branch: &Branch| match self.shapes.kind(branch.shape) {
            Kind::Object(object) => {
                object.upcoming(branch.next, level.count).next().is_some()
                    || object.takes_extra(branch.next, level.count)
            }
            _ => branch.value.is_some() && level.repeats < MOST_REPEATS,
        };
        let expected = if level.is_array { Expected::Value } else { Expected::Key };
        level
            .branches
            .iter()
            .any(has_more)
            .then(|| State::before(Some(Arc::clone(level)), expected))
    }

    fn end_level(&mut self, level: &Level, at: usize) -> Option<State> {
        let may_end = |branch: &&Branch| match self.shapes.kind(branch.shape) {
            Kind::Object(object) => object.may_end(branch.next, level.count),
            Kind::Array(array) => array.count.contains(level.count),
            _ => false,
        };
        let mut shapes =
            Vec::from_iter(level.branches.iter().filter(may_end).map(|branch| branch.shape));
        let range = level.start..at + 1;
        shapes.retain(|&shape| self.check(shape, range.clone()).is_ok());
        self.end_value(&level.parent, range, &shapes)
    }

    /// Judges the finished value at `range` by the keywords that its shape cannot hold.
    pub fn check(&mut self, shape: ShapeId, range: Range<usize>) -> Result<(), Violation> {
        let checks = &self.shapes.shapes[shape].checks;
        if checks.is_empty() {
            return Ok(());
        }
        let value = Json::parse(&self.transcript.text(range));
        let value = value.map_err(|_| Violation { path: String::new(), keyword: "bounds" })?;
        checks
            .iter()
            .try_for_each(|&schema| validate(&self.shapes.nodes, self.automata, schema, &value))
    }

    /// The value at `range` has ended, and has each of `shapes`.
    pub fn end_value(
        &mut self,
        level: &Option<Arc<Level>>,
        range: Range<usize>,
        shapes: &[ShapeId],
    ) -> Option<State> {
        let Some(level) = level.as_deref() else {
            return (!shapes.is_empty()).then_some(State { level: None, place: Place::End });
        };
        let mut next =
            Level { count: level.count + 1, last_end: range.end, repeats: 0, ..level.clone() };
        let all = self.shapes;
        next.branches.retain(|branch| {
            branch
                .value
                .is_some_and(|union| shapes.iter().any(|shape| all.unions[union].contains(shape)))
        });
        if next.branches.iter().any(|branch| all.is_set(branch.shape)) {
            let spelling = self.transcript.text(range.clone());
            let value = Json::parse(&spelling).ok()?;
            if !self.taken_in(level).any(|taken| taken.value == value) {
                self.taken.push(Taken { owner: level.start, value, spelling });
                next.has_taken = true;
            } else if next.branches.iter().any(|branch| !all.is_set(branch.shape)) {
                next.branches.retain(|branch| !all.is_set(branch.shape));
            } else if self.drops_repeats(level) {
                // Forbidding it would make the model invent another item.
                self.transcript.replace(level.last_end..range.end, "");
                let message = format!(
                    "the model repeated {}, which is left out",
                    shortened(&String::from_utf8_lossy(&spelling))
                );
                self.remark(
                    level.parent.as_deref(),
                    Remark::Warning(warning("repeated_item", message)),
                );
                next = Level { last_end: range.end, repeats: level.repeats + 1, ..level.clone() };
            } else {
                return None;
            }
        }
        for branch in &mut next.branches {
            branch.value = match all.kind(branch.shape) {
                Kind::Array(array) => array.item(next.count),
                _ => None,
            };
        }
        (!next.branches.is_empty()).then(|| State::before(Some(next.into()), Expected::CommaOrEnd))
    }

    fn drops_repeats(&self, level: &Level) -> bool {
        let is_long_enough = |branch: &Branch| matches!(self.shapes.kind(branch.shape), Kind::Array(array) if level.count >= array.count.least);
        self.converting.is_some() && level.branches.iter().any(is_long_enough)
    }

    pub fn taken_in(&self, level: &Level) -> impl Iterator<Item = &Taken> {
        let start = level.start;
        self.taken
            .iter()
            .rev()
            .take_while(move |taken| taken.owner >= start)
            .filter(move |taken| taken.owner == start)
    }

    /// What is left to write of each key or item that the one being written would repeat.
    pub fn rests_of_repeats(&self, state: &State) -> Vec<Vec<u8>> {
        let level =
            state.level.as_deref().filter(|level| level.has_taken && !self.drops_repeats(level));
        let Some(level) = level else { return Vec::new() };
        let written = match (&state.place, level.is_array) {
            (Place::Before(Expected::Key, _), false)
            | (Place::Before(Expected::Value, _), true) => &[][..],
            (Place::Key(scalar), false) | (Place::Value(scalar), true) => {
                &self.transcript.printed[scalar.start..]
            }
            _ => return Vec::new(),
        };
        self.taken_in(level)
            .filter_map(|taken| Some(taken.spelling.strip_prefix(written)?.to_vec()))
            .collect()
    }

    /// For an item that can only be a word, and must be new: whether such a word starts so.
    fn has_new_word(&self, state: &State) -> Option<bool> {
        let is_set =
            |level: &&Level| level.branches.iter().all(|branch| self.shapes.is_set(branch.shape));
        let level =
            state.level.as_deref().filter(|level| is_set(level) && !self.drops_repeats(level))?;
        let is_new = |member: &str, is_string: bool| {
            let spelling = if is_string { format!("\"{member}\"") } else { member.into() };
            !self.taken_in(level).any(|taken| taken.spelling == spelling.as_bytes())
        };
        state.scalar()?.readers.iter().try_fold(false, |has_new, reader| {
            match (reader.progress, self.shapes.kind(reader.shape)) {
                (Progress::Word(span), Kind::Words(words)) => Some(
                    has_new || words.members_in(span).any(|member| is_new(member, words.is_string)),
                ),
                _ => None,
            }
        })
    }

    /// Whether an escape may be under way in a string that must not repeat another, in any spelling.
    pub fn is_in_escape(&self, state: &State) -> bool {
        const LONGEST_ESCAPE: usize = r"\u0000".len();
        let written =
            state.scalar().map_or(&[][..], |scalar| &self.transcript.printed[scalar.start..]);
        state.level.as_ref().is_some_and(|level| level.has_taken)
            && state.scalar().is_some_and(|scalar| !Self::is_plain_string(scalar))
            && written.iter().rev().take(LONGEST_ESCAPE).any(|byte| *byte == b'\\')
    }

    /// False where all that could follow would repeat a key or an item.
    pub fn has_way_on(&mut self, cursor: &Cursor) -> bool {
        let has_taken = cursor.state.level.as_ref().is_some_and(|level| level.has_taken);
        if !has_taken {
            return true;
        } else if let Some(has_new) = self.has_new_word(&cursor.state) {
            return has_new;
        } else if !self.is_in_escape(&cursor.state)
            && self.rests_of_repeats(&cursor.state).is_empty()
        {
            return true;
        }
        let trial = (self.writer, std::mem::replace(&mut self.token_start, usize::MAX));
        self.writer = Writer::Mask;
        // Blanks lead nowhere by themselves.
        let mut bytes = (b'!'..=u8::MAX).chain(cursor.state.scalar().map(|_| b' '));
        let has_way = bytes.any(|byte| self.step(cursor, byte).is_some());
        (self.writer, self.token_start) = trial;
        self.rewind(cursor);
        has_way
    }
}
