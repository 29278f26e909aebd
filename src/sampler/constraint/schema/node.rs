//! One schema of a document, with its keywords typed and its subschemas by number.

use indexmap::IndexMap;
use llguidance::derivre::RegexAst;

use super::json::Json;
use super::range::Range;
use crate::sampler::constraint::automata::Automaton;
use crate::sampler::constraint::printed::Moment;

pub(in crate::sampler::constraint) type NodeId = usize;

/// The default allows any value.
#[derive(Default)]
pub(in crate::sampler::constraint) struct Node {
    /// A JSON Pointer into the document.
    pub(super) path: String,
    pub(super) types: Option<Types>,
    /// From `enum` and `const`.
    pub(super) members: Option<Vec<Json>>,
    pub(super) range: Range,

    pub(super) length: Count,
    /// From `pattern` and `format`.
    pub(super) patterns: Vec<Pattern>,
    pub(super) moment: Option<Moment>,

    pub(super) prefix_items: Vec<NodeId>,
    pub(super) items: Option<NodeId>,
    pub(super) item_count: Count,
    pub(super) has_unique_items: bool,
    pub(super) contains: Option<(NodeId, Count)>,

    pub(super) properties: IndexMap<String, NodeId>,
    pub(super) pattern_properties: Vec<(Pattern, NodeId)>,
    pub(super) additional_properties: Option<NodeId>,
    pub(super) property_names: Option<NodeId>,
    pub(super) required: Vec<String>,
    pub(super) property_count: Count,
    /// Whether its author named properties, in `properties` or `required`.
    pub(super) lists_properties: bool,
    /// The property by which OpenAPI and Pydantic tell the branches of a union apart.
    pub(super) discriminator: Option<String>,

    /// `$ref`, `allOf`, `anyOf` and the dependencies: one schema of each list must hold.
    pub(super) clauses: Vec<Vec<NodeId>>,
    pub(super) one_of: Option<Vec<NodeId>>,
    pub(super) not: Option<NodeId>,
    pub(super) condition: Option<Condition>,
}

#[derive(Clone)]
pub(super) struct Pattern {
    pub keyword: &'static str,
    pub language: RegexAst,
    pub automaton: Automaton,
}

pub(super) struct Condition {
    pub test: NodeId,
    pub then: Option<NodeId>,
    pub otherwise: Option<NodeId>,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::sampler::constraint) struct Count {
    pub least: usize,
    pub most: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Types(u8);

impl Node {
    pub(super) fn item(&self, index: usize) -> Option<NodeId> {
        self.prefix_items.get(index).copied().or(self.items)
    }

    /// Whether it has a keyword that can only be judged on a whole value.
    pub(super) fn needs_check(&self) -> bool {
        self.one_of.is_some()
            || self.not.is_some()
            || self.condition.is_some()
            || self.contains.is_some()
    }

    /// The types that its keywords are about.
    pub(super) fn implied_types(&self) -> Types {
        let is_text = !self.patterns.is_empty() || self.length != Count::default();
        [
            (self.lists_properties, Types::OBJECT),
            (self.item(0).is_some(), Types::ARRAY),
            (is_text, Types::STRING),
            (!self.range.is_unbounded(), Types::NUMBER),
        ]
        .into_iter()
        .filter(|(is_implied, _)| *is_implied)
        .fold(Types::NONE, |all, (_, types)| all.or(types))
    }
}

impl Default for Count {
    fn default() -> Self {
        Self { least: 0, most: usize::MAX }
    }
}

impl Count {
    pub(super) fn and(self, other: Self) -> Self {
        Self { least: self.least.max(other.least), most: self.most.min(other.most) }
    }

    pub fn contains(self, count: usize) -> bool {
        (self.least..=self.most).contains(&count)
    }
}

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    /// Numbers that are not integers.
    pub const FRACTION: Self = Self(8);
    pub const NUMBER: Self = Self(4 | 8);
    pub const STRING: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ALL: Self = Self(127);

    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "null" => Self::NULL,
            "boolean" => Self::BOOLEAN,
            "integer" => Self::INTEGER,
            "number" => Self::NUMBER,
            "string" => Self::STRING,
            "array" => Self::ARRAY,
            "object" => Self::OBJECT,
            _ => return None,
        })
    }

    pub fn of(value: &Json) -> Self {
        match value {
            Json::Null => Self::NULL,
            Json::Boolean(_) => Self::BOOLEAN,
            Json::Number(number) if number.is_integer() => Self::INTEGER,
            Json::Number(_) => Self::FRACTION,
            Json::String(_) => Self::STRING,
            Json::Array(_) => Self::ARRAY,
            Json::Object(_) => Self::OBJECT,
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn has(self, other: Self) -> bool {
        self.and(other) != Self::NONE
    }
}
