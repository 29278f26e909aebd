//! Judges a whole value by a schema.

use std::collections::HashMap;

use super::json::{Json, below, escaped};
use super::node::{Node, NodeId, Types};
use crate::sampler::constraint::automata::Automata;

#[derive(Clone)]
pub(in crate::sampler::constraint) struct Violation {
    /// A JSON Pointer into the value.
    pub path: String,
    pub keyword: &'static str,
}

impl Violation {
    /// Completes "which ...".
    pub fn why(&self) -> String {
        format!("fails the schema's {:?}; widen that keyword if the value is right", self.keyword)
    }
}

type Verdict = Result<(), Violation>;

pub(in crate::sampler::constraint) fn validate(
    nodes: &[Node],
    automata: &mut Automata,
    schema: NodeId,
    value: &Json,
) -> Verdict {
    Validator { nodes, automata, verdicts: HashMap::new() }.judge(schema, value)
}

struct Validator<'a> {
    nodes: &'a [Node],
    automata: &'a mut Automata,
    /// By the value's address. Without them, unions that share definitions take exponential time.
    verdicts: HashMap<(NodeId, *const Json), Verdict>,
}

fn require(holds: bool, keyword: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(Violation { path: String::new(), keyword }) }
}

impl Validator<'_> {
    fn judge(&mut self, schema: NodeId, value: &Json) -> Verdict {
        let key = (schema, std::ptr::from_ref(value));
        if let Some(verdict) = self.verdicts.get(&key) {
            return verdict.clone();
        }
        // A reference that only leads back to itself allows nothing.
        self.verdicts.insert(key, require(false, "$ref"));
        let node = &self.nodes[schema];
        let verdict =
            self.judge_own(node, value).and_then(|()| self.judge_applicators(node, value));
        self.verdicts.insert(key, verdict.clone());
        verdict
    }

    fn fits(&mut self, schema: NodeId, value: &Json) -> bool {
        self.judge(schema, value).is_ok()
    }

    fn judge_child(&mut self, schema: NodeId, step: impl ToString, value: &Json) -> Verdict {
        let verdict = self.judge(schema, value);
        verdict.map_err(|inner| Violation { path: below("", step) + &inner.path, ..inner })
    }

    fn judge_own(&mut self, node: &Node, value: &Json) -> Verdict {
        require(node.types.is_none_or(|types| types.has(Types::of(value))), "type")?;
        // The members of a long list are each judged, and need not be searched for in their own.
        let is_in = |members: &Vec<Json>| {
            members.as_ptr_range().contains(&std::ptr::from_ref(value)) || members.contains(value)
        };
        require(node.members.as_ref().is_none_or(is_in), "enum")?;
        match value {
            Json::Null | Json::Boolean(_) => {}
            Json::Number(number) => require(node.range.contains(number), "bounds")?,
            Json::String(text) => {
                require(node.length.contains(text.chars().count()), "length")?;
                for pattern in &node.patterns {
                    require(
                        self.automata.matches(pattern.automaton, &escaped(text)),
                        pattern.keyword,
                    )?;
                }
            }
            Json::Array(items) => {
                require(node.item_count.contains(items.len()), "number of items")?;
                for (index, item) in items.iter().enumerate() {
                    node.item(index)
                        .map_or(Ok(()), |schema| self.judge_child(schema, index, item))?;
                    require(
                        !node.has_unique_items || !items[..index].contains(item),
                        "uniqueItems",
                    )?;
                }
                if let Some((wanted, count)) = node.contains {
                    let found = items.iter().filter(|item| self.fits(wanted, item)).count();
                    require(count.contains(found), "contains")?;
                }
            }
            Json::Object(members) => {
                require(node.property_count.contains(members.len()), "number of properties")?;
                require(node.required.iter().all(|name| members.contains_key(name)), "required")?;
                for (name, member) in members {
                    require(allows_name(self.nodes, self.automata, node, name), "propertyNames")?;
                    for schema in schemas_of_property(self.automata, node, name) {
                        self.judge_child(schema, name, member)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn judge_applicators(&mut self, node: &Node, value: &Json) -> Verdict {
        for clause in &node.clauses {
            match clause[..] {
                [only] => self.judge(only, value)?,
                _ => require(clause.iter().any(|&schema| self.fits(schema, value)), "anyOf")?,
            }
        }
        if let Some(branches) = &node.one_of {
            require(
                branches.iter().filter(|&&schema| self.fits(schema, value)).count() == 1,
                "oneOf",
            )?;
        }
        require(node.not.is_none_or(|schema| !self.fits(schema, value)), "not")?;
        let consequence = node.condition.as_ref().and_then(|condition| {
            if self.fits(condition.test, value) { condition.then } else { condition.otherwise }
        });
        consequence.map_or(Ok(()), |schema| self.judge(schema, value))
    }
}

pub(super) fn allows_name(
    nodes: &[Node],
    automata: &mut Automata,
    node: &Node,
    name: &str,
) -> bool {
    let judge = |names| validate(nodes, automata, names, &Json::String(name.into())).is_ok();
    node.property_names.is_none_or(judge)
}

/// The subschemas of `node` that a property of this name must fit.
pub(super) fn schemas_of_property(automata: &mut Automata, node: &Node, name: &str) -> Vec<NodeId> {
    let mut schemas = Vec::from_iter(node.properties.get(name).copied());
    for (pattern, schema) in &node.pattern_properties {
        schemas.extend(automata.matches(pattern.automaton, &escaped(name)).then_some(schema));
    }
    if schemas.is_empty() {
        schemas.extend(node.additional_properties);
    }
    schemas
}
