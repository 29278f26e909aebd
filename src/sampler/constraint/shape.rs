//! What a constraint allows, in the form that the parser follows: unions of shapes of one type each.

use llguidance::derivre::RegexAst;

use super::automata::{Automata, Automaton};
use super::printed::{Moment, Words, number};
use super::schema::{Count, Node, NodeId, Range, pattern};
use crate::error::Result;

/// A pattern with more texts than this, or longer ones, is not taken for a list of words.
const MOST_WORDS: usize = 1000;
const LONGEST_WORD: usize = 100;

pub(super) type ShapeId = usize;
pub(super) type UnionId = usize;

/// The whole answer.
pub(super) const ROOT: UnionId = 0;

pub(super) struct Shapes {
    pub shapes: Vec<Shape>,
    /// A value of a union has one of its shapes. Only shapes that some value has are listed.
    pub unions: Vec<Vec<ShapeId>>,
    /// The schemas that they came from, with the root first. Without any, the answer is one text
    /// with no quotes, and not JSON.
    pub nodes: Vec<Node>,
}

pub(super) struct Shape {
    pub kind: Kind,
    /// Schemas with a keyword that the shape cannot hold, which judge the value when it ends.
    pub checks: Vec<NodeId>,
}

pub(super) enum Kind {
    Words(Words),
    Number(Number),
    Text(Text),
    Array(Array),
    Object(Object),
}

pub(super) struct Number {
    pub range: Range,
    /// Where values are converted.
    pub printed: Option<number::Forms>,
}

pub(super) struct Text {
    pub automaton: Automaton,
    /// Only for any string. A pattern's automaton holds its length.
    pub length: Count,
    pub printed: Option<Printed>,
}

/// What a string stands for, and so may be converted from.
pub(super) enum Printed {
    Number(number::Forms),
    /// `sound` is for where the model must be led. A mere pattern leads it by itself.
    Moment {
        kind: Moment,
        common: Automaton,
        sound: Option<Automaton>,
    },
}

pub(super) struct Array {
    pub prefix: Vec<UnionId>,
    pub rest: UnionId,
    pub count: Count,
    pub is_unique: bool,
}

pub(super) struct Object {
    /// In the order in which they are written.
    pub properties: Vec<Property>,
    /// Names that are declared, but that no value fits.
    pub barred: Vec<String>,
    /// Further properties, which come last: disjoint sets of names, each with its values.
    pub extras: Vec<(Automaton, UnionId)>,
    pub count: Count,
    /// See [`is_unordered`](Self::is_unordered).
    pub any_order: bool,
}

pub(super) struct Property {
    pub name: String,
    /// The name as it stands between quotes.
    pub spelling: String,
    pub value: UnionId,
    pub is_required: bool,
}

impl Shapes {
    pub fn of_bare(kind: Kind) -> Self {
        Self {
            shapes: vec![Shape { kind, checks: Vec::new() }],
            unions: vec![vec![0]],
            nodes: Vec::new(),
        }
    }

    pub fn is_json(&self) -> bool {
        !self.nodes.is_empty()
    }

    pub fn kind(&self, shape: ShapeId) -> &Kind {
        &self.shapes[shape].kind
    }

    /// Whether it is an array with `uniqueItems`.
    pub fn is_set(&self, shape: ShapeId) -> bool {
        matches!(self.kind(shape), Kind::Array(array) if array.is_unique)
    }
}

impl Kind {
    pub fn number_forms(&self) -> Option<&number::Forms> {
        match self {
            Self::Number(number) => number.printed.as_ref(),
            Self::Text(Text { printed: Some(Printed::Number(forms)), .. }) => Some(forms),
            _ => None,
        }
    }

    /// As [`of_telling_pattern`](Self::of_telling_pattern), for a pattern that the whole answer must
    /// match. One that is too complex to examine is left as it is.
    pub fn of_regex(regex: &str, automata: &mut Automata) -> Option<Self> {
        let language = pattern::whole(&llguidance::regex_to_lark(regex, "d"));
        let automaton = automata.try_add(&language).ok()?;
        Self::of_telling_pattern(&language, automaton, automata).ok()?
    }

    /// The shape for a pattern that spells a number, a date or a time, or that lists words.
    pub fn of_telling_pattern(
        language: &RegexAst,
        automaton: Automaton,
        automata: &mut Automata,
    ) -> Result<Option<Self>> {
        let text = |printed| {
            Self::Text(Text { automaton, length: Count::default(), printed: Some(printed) })
        };
        let width = automata.length_in_digits(automaton);
        let mut meets = |regex: RegexAst| -> Result<bool> {
            let both = automata.add(&RegexAst::And(vec![language.clone(), regex]))?;
            Ok(automata.start(both).is_some())
        };
        let has_other = |class: &str| pattern::whole(&format!("(?s:.*[^{class}].*)"));
        if let Some(width) = width
            && !meets(pattern::all_but(pattern::whole(&format!("[0-9]{{{width}}}"))))?
        {
            // So many digits and no other text are a code, and not an amount.
            return Ok(None);
        }
        let is_list = meets(pattern::whole("[0-9],[0-9],[0-9]"))?;
        if !is_list
            && !meets(has_other("0-9.,+-"))?
            && meets(pattern::whole(r"-?[0-9]+(?:[.,][0-9]+)?"))?
        {
            return Ok(Some(text(Printed::Number(number::Forms::new(
                &Range::default(),
                automata,
            )?))));
        }
        if !meets(has_other("0-9.:TZ+-"))?
            && let Some(kind) = Moment::spelt_by(automaton, automata)
        {
            return Ok(Some(text(Printed::Moment {
                kind,
                common: kind.common(automata)?,
                sound: None,
            })));
        }
        let words = automata.texts(automaton, MOST_WORDS, LONGEST_WORD);
        let words = words.filter(|words| !words.iter().any(|word| word.contains('\\')));
        Ok(words.map(|words| Self::Words(Words::of_strings(words))))
    }
}

impl Array {
    /// What the item at `index` may be, if there may be one.
    pub fn item(&self, index: usize) -> Option<UnionId> {
        (index < self.count.most).then(|| self.prefix.get(index).copied().unwrap_or(self.rest))
    }
}

impl Object {
    /// The declared properties that may come next, when `count` are written and those before
    /// `next` are past.
    pub fn upcoming(&self, next: usize, count: usize) -> impl Iterator<Item = (usize, &Property)> {
        let first = if self.is_unordered() { 0 } else { next };
        let rest = &self.properties[first..];
        let required = rest.iter().position(|p| p.is_required && !self.is_unordered());
        let window = required.map_or(rest.len(), |at| at + 1);
        let has_room = self.count.most == usize::MAX
            || count + rest.iter().filter(|property| property.is_required).count()
                < self.count.most;
        (first..).zip(&rest[..window]).filter(move |(at, property)| {
            let can_fill = count + self.properties.len() - at >= self.count.least;
            let fits = (has_room || property.is_required) && (can_fill || !self.extras.is_empty());
            fits && !self.is_past(*at, next)
        })
    }

    /// What `next` becomes with the property at this place.
    pub fn after(&self, at: usize, next: usize) -> usize {
        if self.is_unordered() { next | 1 << at } else { at + 1 }
    }

    /// Whether its properties may come in any order. `next` then has a bit for each that is written.
    fn is_unordered(&self) -> bool {
        self.any_order
            && self.extras.is_empty()
            && (self.count.least, self.count.most) == (0, usize::MAX)
            && self.properties.len() <= usize::BITS as usize
    }

    fn is_past(&self, at: usize, next: usize) -> bool {
        if self.is_unordered() { next >> at & 1 == 1 } else { at < next }
    }

    pub fn takes_extra(&self, next: usize, count: usize) -> bool {
        !self.extras.is_empty() && count < self.count.most && self.has_required(next)
    }

    pub fn may_end(&self, next: usize, count: usize) -> bool {
        count >= self.count.least && self.has_required(next)
    }

    pub fn declares(&self, name: &str) -> bool {
        self.properties
            .iter()
            .map(|property| &property.name)
            .chain(&self.barred)
            .any(|own| own == name)
    }

    fn has_required(&self, next: usize) -> bool {
        let mut all = self.properties.iter().enumerate();
        all.all(|(at, property)| !property.is_required || self.is_past(at, next))
    }
}
