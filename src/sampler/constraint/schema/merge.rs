//! Merges `$ref`, `allOf` and the unions of a document into shapes.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexSet;
use llguidance::derivre::RegexAst;

use super::document;
use super::json::{Json, escaped};
use super::node::{Count, Node, NodeId, Types};
use super::pattern;
use super::range::Range;
use super::validate::validate;
use crate::error::{Result, bail};
use crate::limits::SCHEMA_MERGED_PARTS;
use crate::sampler::constraint::automata::{Automata, Automaton};
use crate::sampler::constraint::printed::{Words, number};
use crate::sampler::constraint::shape::{
    Array, Kind, Number, Object, Printed, Property, Shape, ShapeId, Text, UnionId,
};

/// What a shape counts for, by the memory that it takes.
const PARTS_OF_A_SHAPE: usize = 16;

/// Schemas whose own keywords must all hold. A schema comes before those that it applies.
pub(super) type Conjunction = Vec<NodeId>;

#[derive(Clone, Copy)]
pub(super) struct Style {
    /// Values may be written as they are printed.
    pub converts: bool,
    /// The schema is taken as it was meant: listed properties are all that there are, a union's
    /// tag is required, and keywords imply their type.
    pub narrows: bool,
    pub any_order: bool,
}

pub(super) struct Merger<'a> {
    pub nodes: &'a [Node],
    pub automata: &'a mut Automata,
    pub style: Style,
    pub shapes: Vec<Shape>,
    pub unions: Vec<Vec<ShapeId>>,
    /// For each union, a schema that it came from.
    pub origins: Vec<NodeId>,
    union_ids: HashMap<Vec<NodeId>, UnionId>,
    pending: Vec<(UnionId, Vec<NodeId>)>,
    expansions: HashMap<NodeId, Rc<[Conjunction]>>,
    merged: HashMap<Conjunction, Vec<ShapeId>>,
    /// What the pattern of each automaton turned out to be, so that it is examined once.
    plain_patterns: IndexSet<Automaton>,
    parts: usize,
}

impl<'a> Merger<'a> {
    pub fn merge(nodes: &'a [Node], automata: &'a mut Automata, style: Style) -> Result<Self> {
        let mut merger = Self {
            nodes,
            automata,
            style,
            shapes: Vec::new(),
            unions: Vec::new(),
            origins: Vec::new(),
            union_ids: HashMap::new(),
            pending: Vec::new(),
            expansions: HashMap::new(),
            merged: HashMap::new(),
            plain_patterns: IndexSet::new(),
            parts: 0,
        };
        merger.union(vec![document::ROOT])?;
        while let Some((union, schemas)) = merger.pending.pop() {
            let mut shapes = IndexSet::new();
            for conjunction in merger.expand_all(&schemas)? {
                shapes.extend(merger.shapes_of(conjunction)?);
            }
            merger.unions[union] = shapes.into_iter().collect();
        }
        Ok(merger)
    }

    /// The values that fit all of `schemas`. Its shapes are found later, as schemas may recur.
    pub fn union(&mut self, schemas: Vec<NodeId>) -> Result<UnionId> {
        let schemas = Vec::from_iter(IndexSet::<NodeId>::from_iter(schemas));
        self.spend(1 + schemas.len())?;
        if let Some(&union) = self.union_ids.get(&schemas) {
            return Ok(union);
        }
        let union = self.add_union(Vec::new(), schemas.first().copied().unwrap_or(document::ROOT));
        self.union_ids.insert(schemas.clone(), union);
        self.pending.push((union, schemas));
        Ok(union)
    }

    fn add_union(&mut self, shapes: Vec<ShapeId>, origin: NodeId) -> UnionId {
        self.unions.push(shapes);
        self.origins.push(origin);
        self.unions.len() - 1
    }

    fn add_shape(&mut self, kind: Kind, checks: Vec<NodeId>) -> ShapeId {
        self.parts += PARTS_OF_A_SHAPE;
        self.shapes.push(Shape { kind, checks });
        self.shapes.len() - 1
    }

    pub fn spend(&mut self, parts: usize) -> Result<()> {
        self.automata.cancel.check()?;
        self.parts = self.parts.saturating_add(parts);
        if self.parts > SCHEMA_MERGED_PARTS {
            bail!(
                LimitExceeded,
                "the JSON Schema passes the limit of {SCHEMA_MERGED_PARTS} parts once its unions and \
                 \"$ref\"s are merged; put fewer unions, dependencies or \"patternProperties\" side by side"
            );
        }
        Ok(())
    }

    /// The ways to fit all of `schemas`.
    pub fn expand_all(&mut self, schemas: &[NodeId]) -> Result<Vec<Conjunction>> {
        let mut ways = vec![Vec::new()];
        for &schema in schemas {
            let more = self.expand(schema)?;
            ways = self.product(&ways, &more)?;
        }
        Ok(ways)
    }

    fn expand(&mut self, schema: NodeId) -> Result<Rc<[Conjunction]>> {
        if let Some(ways) = self.expansions.get(&schema) {
            return Ok(Rc::clone(ways));
        }
        // A reference that only leads back to itself allows nothing.
        self.expansions.insert(schema, Rc::new([]));
        let node = &self.nodes[schema];
        let mut ways = vec![vec![schema]];
        for clause in node.clauses.iter().chain(&node.one_of) {
            let mut either = Vec::new();
            for &branch in clause {
                let more = self.expand(branch)?;
                self.spend(more.iter().map(Vec::len).sum())?;
                either.extend_from_slice(&more);
            }
            ways = self.product(&ways, &either)?;
        }
        if let Some(condition) = &node.condition {
            let met = Vec::from_iter([condition.test].into_iter().chain(condition.then));
            let either = [self.expand_all(&met)?, self.expand_all(condition.otherwise.as_slice())?];
            ways = self.product(&ways, &either.concat())?;
        }
        let ways: Rc<[Conjunction]> = ways.into();
        self.expansions.insert(schema, Rc::clone(&ways));
        Ok(ways)
    }

    fn product(&mut self, left: &[Conjunction], right: &[Conjunction]) -> Result<Vec<Conjunction>> {
        let mut ways = Vec::new();
        for (left, right) in
            left.iter().flat_map(|left| right.iter().map(move |right| (left, right)))
        {
            self.spend(1 + left.len() + right.len())?;
            let both =
                Vec::from_iter(IndexSet::<NodeId>::from_iter(left.iter().chain(right).copied()));
            if self.stated_types(&both) != Some(Types::NONE) {
                ways.push(both);
            }
        }
        Ok(ways)
    }

    pub fn each(&self, conjunction: &[NodeId]) -> Vec<&'a Node> {
        conjunction.iter().map(|&schema| &self.nodes[schema]).collect()
    }

    pub fn stated_types(&self, conjunction: &[NodeId]) -> Option<Types> {
        conjunction.iter().filter_map(|&schema| self.nodes[schema].types).reduce(Types::and)
    }

    fn shapes_of(&mut self, conjunction: Conjunction) -> Result<Vec<ShapeId>> {
        if let Some(shapes) = self.merged.get(&conjunction) {
            return Ok(shapes.clone());
        }
        let (kinds, checks) = match self.members(&conjunction)? {
            Some(members) => (self.literals(members, conjunction[0])?, Vec::new()),
            None => {
                let checks = conjunction.iter().copied().filter(|&id| self.nodes[id].needs_check());
                let checks = Vec::from_iter(checks);
                (self.kinds(&conjunction)?, checks)
            }
        };
        let shapes =
            Vec::from_iter(kinds.into_iter().map(|kind| self.add_shape(kind, checks.clone())));
        self.merged.insert(conjunction, shapes.clone());
        Ok(shapes)
    }

    /// The members of an `enum` or `const` that fit all the other keywords too.
    pub fn members(&mut self, conjunction: &[NodeId]) -> Result<Option<Vec<&'a Json>>> {
        let Some(members) =
            self.each(conjunction).into_iter().find_map(|node| node.members.as_ref())
        else {
            return Ok(None);
        };
        // Each is also tried on every branch of these schemas' unions, which is quick.
        let unions = self
            .each(conjunction)
            .into_iter()
            .flat_map(|node| node.clauses.iter().chain(&node.one_of));
        let branches: usize = unions.map(Vec::len).sum();
        self.spend(members.len() * (conjunction.len() + branches / 32))?;
        let mut fits = |member: &&Json| {
            conjunction
                .iter()
                .all(|&schema| validate(self.nodes, self.automata, schema, member).is_ok())
        };
        Ok(Some(members.iter().filter(&mut fits).collect()))
    }

    fn literals(&mut self, members: Vec<&Json>, origin: NodeId) -> Result<Vec<Kind>> {
        let (mut kinds, mut strings, mut flags, mut numbers) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let only = |merger: &mut Self, value: &Json| -> Result<UnionId> {
            merger.spend(1)?;
            let kinds = merger.literals(vec![value], origin)?;
            let shapes = kinds.into_iter().map(|kind| merger.add_shape(kind, Vec::new())).collect();
            Ok(merger.add_union(shapes, origin))
        };
        for member in members {
            match member {
                Json::Null => kinds.push(Kind::Words(Words::of_null())),
                Json::Boolean(flag) => flags.push(*flag),
                Json::Number(number) => numbers.push(number.clone()),
                Json::String(text) => strings.push(escaped(text)),
                Json::Array(items) => kinds.push(Kind::Array(Array {
                    prefix: items.iter().map(|item| only(self, item)).collect::<Result<_>>()?,
                    rest: self.add_union(Vec::new(), origin),
                    count: Count { least: items.len(), most: items.len() },
                    is_unique: false,
                })),
                Json::Object(members) => {
                    let properties = members.iter().map(|(name, value)| {
                        let (spelling, value) = (escaped(name), only(self, value)?);
                        Ok(Property { name: name.clone(), spelling, value, is_required: true })
                    });
                    let properties = properties.collect::<Result<_>>()?;
                    let (barred, extras, count) = (Vec::new(), Vec::new(), Count::default());
                    kinds.push(Kind::Object(Object {
                        any_order: self.style.any_order,
                        properties,
                        barred,
                        extras,
                        count,
                    }));
                }
            }
        }
        kinds.extend((!strings.is_empty()).then(|| Kind::Words(Words::of_strings(strings))));
        kinds.extend((!flags.is_empty()).then(|| Kind::Words(Words::of_booleans(&flags))));
        match &numbers[..] {
            [] => {}
            // The model need not read what it has no choice about.
            [only] if self.style.converts => kinds.push(Kind::Words(Words::of_number(only))),
            _ => kinds.push(self.number(Range::of_members(numbers))?),
        }
        Ok(kinds)
    }

    fn kinds(&mut self, conjunction: &[NodeId]) -> Result<Vec<Kind>> {
        let nodes = self.each(conjunction);
        let implied = nodes.iter().fold(Types::NONE, |types, node| types.or(node.implied_types()));
        let implied = Some(implied).filter(|&types| self.style.narrows && types != Types::NONE);
        let types = self.stated_types(conjunction).or(implied).unwrap_or(Types::ALL);
        let mut kinds = Vec::new();
        if types.has(Types::NULL) {
            kinds.push(Kind::Words(Words::of_null()));
        }
        if types.has(Types::BOOLEAN) {
            kinds.push(Kind::Words(Words::of_booleans(&[true, false])));
        }
        if types.has(Types::NUMBER) {
            let mut range = Range::default();
            nodes.iter().for_each(|node| range.intersect(&node.range));
            if !types.has(Types::FRACTION) {
                range.keep_integers();
            }
            if !range.is_empty() {
                kinds.push(self.number(range)?);
            }
        }
        if types.has(Types::STRING) {
            kinds.extend(self.text(&nodes)?);
        }
        if types.has(Types::ARRAY) {
            kinds.push(Kind::Array(self.array(&nodes)?));
        }
        if types.has(Types::OBJECT) {
            kinds.push(Kind::Object(self.object(&nodes)?));
        }
        Ok(kinds)
    }

    fn number(&mut self, range: Range) -> Result<Kind> {
        let printed = self.style.converts.then(|| number::Forms::new(&range, self.automata));
        Ok(Kind::Number(Number { printed: printed.transpose()?, range }))
    }

    fn text(&mut self, nodes: &[&Node]) -> Result<Option<Kind>> {
        let length = length_of(nodes);
        let patterns = Vec::from_iter(nodes.iter().flat_map(|node| &node.patterns));
        if length.least > length.most {
            return Ok(None);
        } else if patterns.is_empty() {
            return Ok(Some(Kind::Text(Text {
                automaton: Automaton::ANY_STRING,
                length,
                printed: None,
            })));
        }
        let language = language_of(nodes);
        let automaton = match patterns[..] {
            [only] if length == Count::default() => only.automaton,
            _ => self.automata.add(&language)?,
        };
        if self.automata.start(automaton).is_none() {
            return Ok(None);
        }
        let mut text = Text { automaton, length: Count::default(), printed: None };
        if !self.style.converts {
            return Ok(Some(Kind::Text(text)));
        }
        if let Some(kind) = nodes.iter().find_map(|node| node.moment) {
            let is_format_alone = patterns.iter().all(|pattern| pattern.keyword == "format");
            let sound = is_format_alone.then(|| kind.sound(self.automata)).transpose()?;
            text.printed =
                Some(Printed::Moment { kind, common: kind.common(self.automata)?, sound });
        } else if patterns.iter().any(|pattern| pattern.keyword == "pattern")
            && !self.plain_patterns.contains(&automaton)
        {
            match Kind::of_telling_pattern(&language, automaton, self.automata)? {
                Some(kind) => return Ok(Some(kind)),
                None => _ = self.plain_patterns.insert(automaton),
            }
        }
        Ok(Some(Kind::Text(text)))
    }

    fn array(&mut self, nodes: &[&Node]) -> Result<Array> {
        let listed = nodes.iter().map(|node| node.prefix_items.len()).max().unwrap_or(0);
        let mut item =
            |index| self.union(nodes.iter().filter_map(|node| node.item(index)).collect());
        Ok(Array {
            prefix: (0..listed).map(&mut item).collect::<Result<_>>()?,
            rest: item(listed)?,
            count: nodes.iter().fold(Count::default(), |count, node| count.and(node.item_count)),
            is_unique: nodes.iter().any(|node| node.has_unique_items),
        })
    }
}

fn length_of(nodes: &[&Node]) -> Count {
    nodes.iter().fold(Count::default(), |length, node| length.and(node.length))
}

/// The strings that fit the patterns, formats and lengths of all of `nodes`.
pub(super) fn language_of(nodes: &[&Node]) -> RegexAst {
    let Count { least, most } = length_of(nodes);
    let [least, most] = [least, most].map(|count| u32::try_from(count).unwrap_or(u32::MAX));
    if least > most {
        return RegexAst::NoMatch;
    }
    let length = RegexAst::Repeat(Box::new(pattern::whole("(?s:.)")), least, most);
    let patterns =
        nodes.iter().flat_map(|node| &node.patterns).map(|pattern| pattern.language.clone());
    RegexAst::And(patterns.chain([length]).collect())
}
