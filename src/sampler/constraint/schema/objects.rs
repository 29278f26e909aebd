//! Merges the keywords of objects: which names may come, in what order, and with what values.

use indexmap::IndexSet;
use llguidance::derivre::RegexAst;

use super::json::{Json, escaped};
use super::merge::{Merger, language_of};
use super::node::{Count, Node, NodeId, Types};
use super::pattern::{all_but, one_of};
use super::validate::{allows_name, schemas_of_property};
use crate::error::Result;
use crate::sampler::constraint::automata::Automaton;
use crate::sampler::constraint::shape::{Object, Property, UnionId};

/// The names that match one set of the `patternProperties`, and none of the others.
#[derive(Clone, Default)]
struct Class {
    conditions: Vec<RegexAst>,
    schemas: Vec<NodeId>,
    has_match: bool,
    has_match_in_node: bool,
}

impl Merger<'_> {
    pub(super) fn object(&mut self, nodes: &[&Node]) -> Result<Object> {
        let tags = nodes.iter().filter_map(|node| node.discriminator.as_ref());
        let is_declared =
            |tag: &&String| nodes.iter().any(|node| node.properties.contains_key(*tag));
        let tags = tags.filter(|tag| self.style.narrows && is_declared(tag));
        let required = IndexSet::<&String>::from_iter(
            nodes.iter().flat_map(|node| &node.required).chain(tags),
        );
        let mut names =
            IndexSet::<&String>::from_iter(nodes.iter().flat_map(|node| node.properties.keys()));
        names.extend(&required);

        let (mut properties, mut barred) = (Vec::new(), Vec::new());
        let mut count =
            nodes.iter().fold(Count::default(), |count, node| count.and(node.property_count));
        for &name in &names {
            let is_required = required.contains(name);
            if nodes.iter().all(|node| allows_name(self.nodes, self.automata, node, name)) {
                let schemas =
                    nodes.iter().flat_map(|node| schemas_of_property(self.automata, node, name));
                let schemas = schemas.collect();
                let value = self.union(schemas)?;
                properties.push(Property {
                    name: name.clone(),
                    spelling: escaped(name),
                    value,
                    is_required,
                });
            } else if is_required {
                count = Count { least: 1, most: 0 };
            } else {
                barred.push(name.clone());
            }
        }
        let is_closed = self.style.narrows
            && nodes.iter().any(|node| node.lists_properties)
            && count.least <= properties.len()
            && !nodes.iter().any(|node| self.asks_for_others(node));
        let extras = self.extras(nodes, &names, is_closed)?;
        Ok(Object { properties, barred, extras, count, any_order: self.style.any_order })
    }

    fn asks_for_others(&self, node: &Node) -> bool {
        let limits_names = |not: &Node| {
            not.additional_properties.is_some()
                || not.property_names.is_some()
                || not.property_count.most != usize::MAX
        };
        node.additional_properties.is_some()
            || node.property_names.is_some()
            || node.not.is_some_and(|not| limits_names(&self.nodes[not]))
    }

    fn extras(
        &mut self,
        nodes: &[&Node],
        declared: &IndexSet<&String>,
        is_closed: bool,
    ) -> Result<Vec<(Automaton, UnionId)>> {
        let mut classes =
            vec![Class { conditions: self.name_conditions(nodes)?, ..Class::default() }];
        for node in nodes {
            for (pattern, schema) in &node.pattern_properties {
                let mut split = Vec::new();
                for class in classes {
                    let (mut inside, mut outside) = (class.clone(), class);
                    inside.conditions.push(pattern.language.clone());
                    inside.schemas.push(*schema);
                    (inside.has_match, inside.has_match_in_node) = (true, true);
                    outside.conditions.push(all_but(pattern.language.clone()));
                    split.extend(self.automaton_of(&inside.conditions)?.map(|_| inside));
                    split.push(outside);
                }
                classes = split;
            }
            for class in &mut classes {
                if !std::mem::take(&mut class.has_match_in_node) {
                    class.schemas.extend(node.additional_properties);
                }
            }
        }
        let mut extras = Vec::new();
        for mut class in classes.into_iter().filter(|class| class.has_match || !is_closed) {
            let names = if class.conditions.is_empty() {
                Some(Automaton::ANY_STRING)
            } else {
                // A pattern may allow so few names that the declared ones use them up.
                class.conditions.push(all_but(one_of(declared.iter().map(|name| name.as_str()))));
                self.automaton_of(&class.conditions)?
            };
            if let Some(names) = names {
                extras.push((names, self.union(class.schemas)?));
            }
        }
        Ok(extras)
    }

    /// `None` if no name meets them all.
    fn automaton_of(&mut self, conditions: &[RegexAst]) -> Result<Option<Automaton>> {
        // An automaton costs as much as a few hundred other parts.
        self.spend(200 * conditions.len())?;
        let automaton = self.automata.add(&RegexAst::And(conditions.to_vec()))?;
        Ok(self.automata.start(automaton).map(|_| automaton))
    }

    /// What `propertyNames` asks of a name.
    fn name_conditions(&mut self, nodes: &[&Node]) -> Result<Vec<RegexAst>> {
        let schemas = Vec::from_iter(nodes.iter().filter_map(|node| node.property_names));
        let mut ways = Vec::new();
        for conjunction in self.expand_all(&schemas)? {
            let nodes = self.each(&conjunction);
            if let Some(members) = self.members(&conjunction)? {
                ways.push(one_of(members.into_iter().filter_map(Json::as_str)));
            } else if self.stated_types(&conjunction).is_none_or(|types| types.has(Types::STRING)) {
                if let Some(node) = nodes.iter().find(|node| node.needs_check()) {
                    return Err(super::unfit_for_names(&node.path));
                } else if !nodes.iter().any(|node| node.implied_types().has(Types::STRING)) {
                    return Ok(Vec::new());
                }
                ways.push(language_of(&nodes));
            }
        }
        Ok(vec![RegexAst::Or(ways)])
    }
}
