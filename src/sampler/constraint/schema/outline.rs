//! A schema taken apart into the pieces that can be filled in on their own.

use indexmap::IndexMap;
use serde_json::json;

use super::json::{Json, escaped};
use super::node::{Node, NodeId, Types};
use super::references::References;
use super::{document, envelope, judge_by, not_json, validate};
use crate::error::{Result, bail};
use crate::limits::EXTRACTED_FIELDS;
use crate::sampler::constraint::automata::Automata;

/// Subschemas around a place, past which it is not taken apart. A caller's small stack drops the outline.
const DEEPEST: usize = 100;

pub(crate) struct Schema {
    root: Json,
    nodes: Vec<Node>,
    automata: Automata,
    /// How many outlines it has been taken into.
    outlines: usize,
}

/// What one place in a value may hold.
pub(crate) struct Outline {
    pub(crate) title: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) is_nullable: bool,
    pub(crate) kind: Kind,
    /// The subschemas that all hold there.
    nodes: Vec<NodeId>,
    /// Without null.
    types: Types,
}

pub(crate) enum Kind {
    Object(Vec<Property>),
    List {
        item: Box<Outline>,
        may_be_empty: bool,
    },
    /// `enum` or `const`: each one's JSON, and its own title if it has one.
    Choice(Vec<(String, Option<String>)>),
    Boolean,
    Number,
    /// A string with no `pattern` or `format`.
    Text,
    /// A date, a time, or any other string of a set form.
    Formatted,
    /// Its parts depend on each other, or are not known beforehand.
    Whole,
}

pub(crate) struct Property {
    pub(crate) name: String,
    pub(crate) is_required: bool,
    pub(crate) outline: Outline,
}

impl Schema {
    /// `text` has compiled as a constraint. All of this needs the large stack.
    pub(crate) fn read(text: &str) -> Result<(Self, Outline)> {
        let given = Json::parse(text.as_bytes()).map_err(not_json)?;
        let (root, mut automata) = (envelope::unwrapped(&given)?.clone(), Automata::new()?);
        let nodes = document::read(&root, true, &mut automata)?;
        let mut schema = Self { root, nodes, automata, outlines: 0 };
        let outline = schema.outline(vec![document::ROOT], &mut Vec::new())?;
        Ok((schema, outline))
    }

    pub(crate) fn allows(&mut self, outline: &Outline, json: &str) -> bool {
        Json::parse(json.as_bytes()).is_ok_and(|value| self.fits(&outline.nodes, &value))
    }

    /// As [`allows`](Self::allows) for the whole value, with the reason.
    pub(crate) fn judge(&mut self, json: &str) -> Result<()> {
        judge_by(&self.nodes, &mut self.automata, json.as_bytes())
    }

    /// A schema that stands alone, for an outline's values other than null; or with a `key`, for an
    /// object that holds one under that key.
    pub(crate) fn text_for(&self, outline: &Outline, key: Option<&str>) -> String {
        let pointers = || outline.nodes.iter().map(|&id| &self.nodes[id].path);
        let mut parts =
            Vec::from_iter(pointers().filter_map(|at| self.root.at(at)).map(Json::to_string));
        let mut beside = String::new();
        if parts.iter().any(|part| part.contains("\"$ref\"")) {
            // With an address of its own, a schema's references hold wherever it is put.
            let (mut root, id) = (self.root.clone(), References::of(&self.root).id_keyword);
            if let Json::Object(keywords) = &mut root
                && keywords
                    .get(id)
                    .and_then(Json::as_str)
                    .is_none_or(|id| id.is_empty() || id.starts_with('#'))
            {
                keywords.insert(id.into(), Json::String("json-schema:///whole".into()));
            }
            let refer =
                |at: &String| json!({ "$ref": format!("#/$defs/whole{}", at.replace('%', "%25")) });
            parts = pointers().map(|at| refer(at).to_string()).collect();
            let draft = self.root.get("$schema").map(|draft| format!(r#","$schema":{draft}"#));
            beside = format!(r#","$defs":{{"whole":{root}}}{}"#, draft.unwrap_or_default());
        }
        let names = ["boolean", "integer", "number", "string", "array", "object"];
        let is_allowed =
            |name: &&str| Types::named(name).is_some_and(|types| outline.types.and(types) == types);
        let names = Vec::from_iter(names.into_iter().filter(is_allowed));
        parts.extend((!names.is_empty()).then(|| json!({ "type": names }).to_string()));
        let value = format!(r#""allOf":[{}]"#, parts.join(","));
        match key.map(escaped) {
            None => format!("{{{value}{beside}}}"),
            Some(key) => format!(
                r#"{{"type":"object","properties":{{"{key}":{{{value}}}}},"required":["{key}"],"additionalProperties":false{beside}}}"#
            ),
        }
    }

    fn fits(&mut self, schemas: &[NodeId], value: &Json) -> bool {
        schemas.iter().all(|&id| validate(&self.nodes, &mut self.automata, id, value).is_ok())
    }

    /// `around` has the subschemas of the places that enclose this one.
    fn outline(&mut self, nodes: Vec<NodeId>, around: &mut Vec<NodeId>) -> Result<Outline> {
        self.outlines += 1;
        if self.outlines > EXTRACTED_FIELDS {
            bail!(
                LimitExceeded,
                "the schema has more fields than the limit of {EXTRACTED_FIELDS}; extract it in parts"
            );
        }
        let (all, unions) = self.conjuncts(&nodes);
        let declared = nodes.iter().filter_map(|&id| self.types(id, 0)).reduce(Types::and);
        let implied =
            all.iter().map(|&id| self.nodes[id].implied_types()).fold(Types::NONE, Types::or);
        let types =
            declared.unwrap_or(if implied == Types::NONE { Types::STRING } else { implied });
        let is_nullable = types.has(Types::NULL) && self.fits(&nodes, &Json::Null);
        let types = types.without(Types::NULL);

        let is_recursive = all.iter().any(|id| around.contains(id)) || around.len() > DEEPEST;
        let depth = around.len();
        around.extend(&all);
        let kind = match self.members(&nodes, &all, &unions) {
            Some(members) => Kind::Choice(members),
            None if types == Types::NONE => Kind::Choice(Vec::new()),
            None if types == Types::BOOLEAN => Kind::Boolean,
            // Pydantic's `Decimal` is a number or a string.
            None if types == Types::INTEGER
                || types.has(Types::FRACTION) && types.without(Types::STRING) == Types::NUMBER =>
            {
                Kind::Number
            }
            None if types == Types::STRING => {
                let is_plain =
                    unions.is_empty() && all.iter().all(|&id| self.nodes[id].patterns.is_empty());
                if is_plain { Kind::Text } else { Kind::Formatted }
            }
            None if is_recursive
                || !unions.is_empty()
                || all.iter().any(|&id| self.is_entangled(id)) =>
            {
                Kind::Whole
            }
            None if types == Types::OBJECT => self.object(&all, around)?,
            None if types == Types::ARRAY => self.list(&all, around)?,
            None => Kind::Whole,
        };
        around.truncate(depth);
        let types = if matches!(kind, Kind::Number) { types.and(Types::NUMBER) } else { types };
        // What a `$ref` leads to is titled as a type, which does not say what this place is for.
        let annotation = |ids: &[NodeId], keyword: &str| {
            let of = |&id: &NodeId| self.root.at(&self.nodes[id].path)?.get(keyword)?.as_str();
            ids.iter().filter_map(of).map(str::trim).find(|text| !text.is_empty()).map(String::from)
        };
        let described = if types == Types::OBJECT { &nodes } else { &all };
        let (title, description) =
            (annotation(&nodes, "title"), annotation(described, "description"));
        Ok(Outline { title, description, is_nullable, kind, nodes, types })
    }

    /// Every subschema that a value other than null must fit, and the unions that leave it a choice.
    fn conjuncts(&self, first: &[NodeId]) -> (Vec<NodeId>, Vec<Vec<NodeId>>) {
        let (mut all, mut unions, mut at) = (first.to_vec(), Vec::new(), 0);
        while let Some(node) = all.get(at).map(|&id| &self.nodes[id]) {
            for clause in node.clauses.iter().chain(&node.one_of) {
                let is_more_than_null = |id: &NodeId| {
                    self.types(*id, 0).is_none_or(|types| types.without(Types::NULL) != Types::NONE)
                };
                match Vec::from_iter(clause.iter().copied().filter(is_more_than_null))[..] {
                    [only] if !all.contains(&only) => all.push(only),
                    [] | [_] => {}
                    ref branches => unions.push(branches.to_vec()),
                }
            }
            at += 1;
        }
        (all, unions)
    }

    /// The types that a subschema names, itself or through those within a few steps of it.
    fn types(&self, id: NodeId, steps: usize) -> Option<Types> {
        const MOST_STEPS: usize = 4;
        let node = &self.nodes[id];
        let of_members = node.members.iter().flatten().map(Types::of).reduce(Types::or);
        if let Some(own) = node.types.into_iter().chain(of_members).reduce(Types::and) {
            return Some(own);
        }
        let of_clause = |clause: &Vec<NodeId>| {
            clause.iter().try_fold(Types::NONE, |all, &id| {
                let implied =
                    Some(self.nodes[id].implied_types()).filter(|types| *types != Types::NONE);
                Some(all.or(self.types(id, steps + 1).or(implied)?))
            })
        };
        let clauses = node.clauses.iter().chain(&node.one_of).filter(|_| steps < MOST_STEPS);
        clauses.filter_map(of_clause).reduce(Types::and)
    }

    /// All the values other than null, where they are listed.
    fn members(
        &mut self,
        nodes: &[NodeId],
        all: &[NodeId],
        unions: &[Vec<NodeId>],
    ) -> Option<Vec<(String, Option<String>)>> {
        let listed = |ids: &[NodeId]| ids.iter().find_map(|&id| self.nodes[id].members.clone());
        let of_branch = |&id: &NodeId| {
            let members = listed(&self.conjuncts(&[id]).0)?;
            let title = self.root.at(&self.nodes[id].path)?.get("title").and_then(Json::as_str);
            let title = title.filter(|_| members.len() == 1).map(String::from);
            Some(Vec::from_iter(members.into_iter().map(|member| (member, title.clone()))))
        };
        let of_union = |union: &Vec<NodeId>| {
            Some(union.iter().map(of_branch).collect::<Option<Vec<_>>>()?.concat())
        };
        let members = match listed(all) {
            Some(members) => members.into_iter().map(|member| (member, None)).collect(),
            None => unions.iter().find_map(of_union)?,
        };
        let valid = members
            .into_iter()
            .filter(|(member, _)| *member != Json::Null && self.fits(nodes, member));
        Some(Vec::from_iter(IndexMap::<_, _>::from_iter(
            valid.map(|(member, title)| (member.to_string(), title)),
        )))
    }

    /// Whether it has a keyword that ties a container's parts together, or allows unnamed ones.
    fn is_entangled(&self, id: NodeId) -> bool {
        let node = &self.nodes[id];
        let is_described = |id| self.types(id, 0).is_some_and(|types| types != Types::NONE);
        node.not.is_some()
            || node.condition.is_some()
            || node.contains.is_some()
            || !node.prefix_items.is_empty()
            || !node.pattern_properties.is_empty()
            || node.property_names.is_some()
            || node.property_count != Default::default()
            || node.additional_properties.is_some_and(is_described)
    }

    fn object(&mut self, all: &[NodeId], around: &mut Vec<NodeId>) -> Result<Kind> {
        let mut named = IndexMap::<String, Vec<NodeId>>::new();
        for (name, &id) in all.iter().flat_map(|&id| &self.nodes[id].properties) {
            named.entry(name.clone()).or_default().push(id);
        }
        let required = Vec::from_iter(all.iter().flat_map(|&id| self.nodes[id].required.clone()));
        if named.is_empty() || required.iter().any(|name| !named.contains_key(name)) {
            return Ok(Kind::Whole);
        }
        let mut properties = Vec::new();
        for (name, nodes) in named {
            let (is_required, outline) = (required.contains(&name), self.outline(nodes, around)?);
            // No value fits it, as with `false`.
            if outline.is_nullable || !matches!(&outline.kind, Kind::Choice(all) if all.is_empty())
            {
                properties.push(Property { name, is_required, outline });
            }
        }
        Ok(Kind::Object(properties))
    }

    fn list(&mut self, all: &[NodeId], around: &mut Vec<NodeId>) -> Result<Kind> {
        let items = Vec::from_iter(all.iter().filter_map(|&id| self.nodes[id].items));
        let may_be_empty = all.iter().all(|&id| self.nodes[id].item_count.least == 0);
        if items.is_empty() {
            return Ok(Kind::Whole);
        }
        let item = Box::new(self.outline(items, around)?);
        Ok(Kind::List { item, may_be_empty })
    }
}
