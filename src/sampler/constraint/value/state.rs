//! Where a parser stands in an answer. A state is small, and shares its outer levels with others.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::sampler::constraint::automata::Run;
use crate::sampler::constraint::printed::Span;
use crate::sampler::constraint::schema::json::{Json, below};
use crate::sampler::constraint::shape::{ShapeId, UnionId};
use crate::sampler::constraint::transcript::Mark;

#[derive(Clone)]
pub(super) struct Cursor {
    pub state: State,
    pub mark: Mark,
    /// How many of the parser's [`Taken`] it has.
    pub taken: usize,
}

#[derive(Clone)]
pub(super) struct State {
    /// The innermost open array or object.
    pub level: Option<Arc<Level>>,
    pub place: Place,
}

#[derive(Clone)]
pub(super) enum Place {
    Before(Expected, Blank),
    Key(Scalar),
    Value(Scalar),
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expected {
    Value,
    ValueOrEnd,
    Key,
    KeyOrEnd,
    Colon,
    CommaOrEnd,
}

/// What stands since the last JSON token: one space, or a newline and an indent. That covers
/// compact and indented JSON, so a model can write as it learnt to, but cannot stall on blanks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Blank {
    None,
    Space,
    Newline,
    Spaces(u8),
    Tabs(u8),
}

#[derive(Clone)]
pub(super) struct Level {
    pub parent: Option<Arc<Level>>,
    pub depth: usize,
    pub is_array: bool,
    /// The offset of its bracket.
    pub start: usize,
    /// The offset after its last value.
    pub last_end: usize,
    pub count: usize,
    /// The name of the property whose value comes or came last.
    pub name: Arc<str>,
    /// Whether it has a key or an item that must not come again.
    pub has_taken: bool,
    /// Items in a row that were left out for being repeats.
    pub repeats: usize,
    /// The shapes that it may still have.
    pub branches: SmallVec<[Branch; 2]>,
}

#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub shape: ShapeId,
    /// In an object, the first declared property that is not past; or a bit for each that is.
    pub next: usize,
    /// What its next value may be, once that is known.
    pub value: Option<UnionId>,
}

/// A key, or a value that is no array or object, followed by each reader that it may fit.
#[derive(Clone)]
pub(super) struct Scalar {
    pub start: usize,
    pub is_quoted: bool,
    /// The last byte was a backslash that starts an escape.
    pub is_escaping: bool,
    /// The model has left it, so only its closing quote may come.
    pub is_left: bool,
    pub readers: SmallVec<[Reader; 3]>,
}

#[derive(Clone, Copy)]
pub(super) struct Reader {
    pub shape: ShapeId,
    pub progress: Progress,
}

#[derive(Clone, Copy)]
pub(super) enum Progress {
    /// Any of an object's declared names.
    Name,
    Word(Span),
    /// A JSON number.
    Numeral,
    /// A string, which may have `room` more characters.
    Text {
        run: Run,
        room: usize,
    },
    /// A printed number, date or time, which was last whole at the offset `whole`.
    Printed {
        run: Run,
        sound: Option<Run>,
        whole: Option<usize>,
    },
}

/// A key or an item that its level must not have again.
#[derive(Clone)]
pub(super) struct Taken {
    /// The `start` of that level.
    pub owner: usize,
    pub value: Json,
    pub spelling: Vec<u8>,
}

impl State {
    pub fn before(level: Option<Arc<Level>>, expected: Expected) -> Self {
        Self { level, place: Place::Before(expected, Blank::None) }
    }

    pub fn scalar(&self) -> Option<&Scalar> {
        match &self.place {
            Place::Key(scalar) | Place::Value(scalar) => Some(scalar),
            Place::Before(..) | Place::End => None,
        }
    }

    pub fn scalar_mut(&mut self) -> Option<&mut Scalar> {
        match &mut self.place {
            Place::Key(scalar) | Place::Value(scalar) => Some(scalar),
            Place::Before(..) | Place::End => None,
        }
    }
}

impl Blank {
    pub fn is_indent(self) -> bool {
        !matches!(self, Self::None | Self::Space)
    }

    pub fn then(self, byte: u8) -> Option<Self> {
        Some(match (self, byte) {
            (Self::None, b' ') => Self::Space,
            (Self::None, b'\n') => Self::Newline,
            (Self::Newline, b' ') => Self::Spaces(1),
            (Self::Newline, b'\t') => Self::Tabs(1),
            (Self::Spaces(count @ ..16), b' ') => Self::Spaces(count + 1),
            (Self::Tabs(count @ ..8), b'\t') => Self::Tabs(count + 1),
            _ => return None,
        })
    }
}

impl Level {
    /// From this one outwards.
    pub fn chain(level: Option<&Self>) -> impl Iterator<Item = &Self> {
        std::iter::successors(level, |level| level.parent.as_deref())
    }

    /// A JSON Pointer to the value that is being written in `level`.
    pub fn path(level: Option<&Self>) -> String {
        Vec::from_iter(Self::chain(level)).into_iter().rev().fold(String::new(), |path, level| {
            if level.is_array { below(&path, level.count) } else { below(&path, &level.name) }
        })
    }
}

impl Scalar {
    pub fn new(start: usize, is_quoted: bool) -> Self {
        Self { start, is_quoted, is_escaping: false, is_left: false, readers: SmallVec::new() }
    }

    /// The offset after any opening quote.
    pub fn content(&self) -> usize {
        self.start + usize::from(self.is_quoted)
    }

    pub fn is_closed_by(&self, byte: u8) -> bool {
        byte == b'"' && self.is_quoted && !self.is_escaping
    }

    /// With `byte` read, and no readers yet.
    pub fn after(&self, byte: u8) -> Self {
        Self {
            is_escaping: byte == b'\\' && !self.is_escaping,
            ..Self::new(self.start, self.is_quoted)
        }
    }
}
