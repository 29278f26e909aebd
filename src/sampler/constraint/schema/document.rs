//! Reads the schemas that a document's root can reach. What cannot be enforced is refused by path.

use std::collections::HashMap;
use std::fmt::Display;

use bigdecimal::{Signed, ToPrimitive};
use llguidance::derivre::RegexAst;

use super::envelope::ASSERTIONS;
use super::format::{self, Format};
use super::json::{Json, below};
use super::node::{Condition, Count, Node, NodeId, Pattern, Types};
use super::range::Bound;
use super::references::References;
use super::{pattern, place, shortened};
use crate::error::{Error, Result, error};
use crate::sampler::constraint::automata::Automata;
use crate::sampler::constraint::failure;
use crate::sampler::constraint::pattern_size::{self, Words};

pub(super) const ROOT: NodeId = 0;

/// `converts` lets a time go without a zone.
pub(super) fn read(root: &Json, converts: bool, automata: &mut Automata) -> Result<Vec<Node>> {
    let mut reader = Reader {
        root,
        converts,
        automata,
        references: References::of(root),
        nodes: Vec::new(),
        ids: HashMap::new(),
        pending: Vec::new(),
        patterns: HashMap::new(),
        patterns_size: 0,
    };
    reader.id(String::new(), root);
    while let Some((id, schema)) = reader.pending.pop() {
        let path = reader.nodes[id].path.clone();
        reader.nodes[id] = reader.node(&Keywords { schema, path })?;
    }
    Ok(reader.nodes)
}

struct Reader<'a> {
    root: &'a Json,
    converts: bool,
    automata: &'a mut Automata,
    references: References,
    nodes: Vec<Node>,
    ids: HashMap<String, NodeId>,
    pending: Vec<(NodeId, &'a Json)>,
    patterns: HashMap<(&'static str, &'a str), Pattern>,
    patterns_size: usize,
}

struct Keywords<'a> {
    schema: &'a Json,
    path: String,
}

impl<'a> Keywords<'a> {
    /// A keyword's value, if it is there. `read` gives `None` for one that is not as `expected`.
    fn get<T>(
        &self,
        keyword: &str,
        expected: &str,
        read: impl FnOnce(&'a Json) -> Option<T>,
    ) -> Result<Option<T>> {
        let refuse =
            || self.refusal(keyword, format_args!("must be {expected}; correct or remove it"));
        self.schema.get(keyword).map(|value| read(value).ok_or_else(refuse)).transpose()
    }

    /// PowerShell and .NET capitalise every key, which would leave nothing to enforce. Published
    /// schemas have slips such as `maxlength`, which the standard ignores.
    fn check_case(&self, key: &str) -> Result<()> {
        let meant = ASSERTIONS.iter().find(|known| known.eq_ignore_ascii_case(key));
        let Some(meant) = meant.filter(|known| self.schema.get(known).is_none()) else {
            return Ok(());
        };
        let fault =
            self.refusal(key, format_args!("is no keyword, since case counts; write {meant:?}"));
        if key.starts_with(char::is_uppercase) {
            return Err(fault);
        }
        log::warn!("{fault}");
        Ok(())
    }

    fn count(&self, least: &str, most: &str) -> Result<Count> {
        let get = |keyword| {
            self.get(keyword, "a whole number, 0 or more", |value| {
                let count = value.as_number().filter(|n| n.is_integer() && !n.is_negative())?;
                Some(count.to_usize().unwrap_or(usize::MAX))
            })
        };
        Ok(Count { least: get(least)?.unwrap_or(0), most: get(most)?.unwrap_or(usize::MAX) })
    }

    fn refusal(&self, keyword: &str, problem: impl Display) -> Error {
        error!(InvalidConstraint, "the JSON Schema's {keyword:?} {} {problem}", place(&self.path))
    }
}

impl<'a> Reader<'a> {
    fn id(&mut self, path: String, schema: &'a Json) -> NodeId {
        *self.ids.entry(path).or_insert_with_key(|path| {
            self.pending.push((self.nodes.len(), schema));
            self.nodes.push(Node { path: path.clone(), ..Node::default() });
            self.nodes.len() - 1
        })
    }

    fn add(&mut self, own: &Keywords<'_>, node: Node) -> NodeId {
        self.nodes.push(Node { path: own.path.clone(), ..node });
        self.nodes.len() - 1
    }

    fn child(&mut self, own: &Keywords<'a>, keyword: &str) -> Option<NodeId> {
        Some(self.id(below(&own.path, keyword), own.schema.get(keyword)?))
    }

    fn list(&mut self, own: &Keywords<'a>, keyword: &str) -> Result<Option<Vec<NodeId>>> {
        let (schemas, path) =
            (own.get(keyword, "a list", Json::as_array)?, below(&own.path, keyword));
        Ok(schemas.map(|all| (0..).zip(all).map(|(at, s)| self.id(below(&path, at), s)).collect()))
    }

    fn map(&mut self, own: &Keywords<'a>, keyword: &str) -> Result<Vec<(&'a String, NodeId)>> {
        let (schemas, path) =
            (own.get(keyword, "an object", Json::as_object)?, below(&own.path, keyword));
        Ok(schemas
            .into_iter()
            .flatten()
            .map(|(name, s)| (name, self.id(below(&path, name), s)))
            .collect())
    }

    fn node(&mut self, own: &Keywords<'a>) -> Result<Node> {
        let mut node = Node { path: own.path.clone(), ..Node::default() };
        match own.schema {
            Json::Boolean(allows) => node.types = (!allows).then_some(Types::NONE),
            Json::Object(keys) => {
                keys.keys().try_for_each(|key| own.check_case(key))?;
                read_type(own, &mut node)?;
                read_numbers(own, &mut node)?;
                self.read_strings(own, &mut node)?;
                self.read_arrays(own, &mut node)?;
                self.read_objects(own, &mut node)?;
                self.read_applicators(own, &mut node)?;
            }
            _ => {
                return Err(error!(
                    InvalidConstraint,
                    "the JSON Schema has something else {} where a schema belongs; write an object \
                     such as {{\"type\": \"string\"}}",
                    place(&own.path)
                ));
            }
        }
        Ok(node)
    }

    fn read_strings(&mut self, own: &Keywords<'a>, node: &mut Node) -> Result<()> {
        node.length = own.count("minLength", "maxLength")?;
        if let Some(source) = own.get("pattern", "a string", Json::as_str)? {
            node.patterns.push(self.pattern(own, "pattern", source)?);
        }
        let is_text = node.types.is_none_or(|types| types.has(Types::STRING));
        let Some(name) = own.get("format", "a string", Json::as_str)?.filter(|_| is_text) else {
            return Ok(());
        };
        node.moment = format::moment(name);
        // Zod spells out each of its formats as a pattern, and its `time` has no zone.
        let is_spelt_out = !node.patterns.is_empty();
        let mut is_local = self.converts;
        if let (Some(_), [own], Some(Format::Only(zoned))) =
            (node.moment, &node.patterns[..], format::named(name, false))
        {
            let both = self.automata.add(&RegexAst::And(vec![own.language.clone(), zoned]))?;
            is_local |= self.automata.start(both).is_none();
        }
        match format::named(name, is_local) {
            Some(Format::Only(language)) => {
                let automaton = self
                    .automata
                    .named(&format!("format {name} {is_local}"), || language.clone())?;
                node.patterns.push(Pattern { keyword: "format", language, automaton });
            }
            None if !is_spelt_out && node.members.is_none() => {
                let name = shortened(name);
                let problem = format!(
                    "is {name:?}, which is not known; give a \"pattern\" too, or remove it"
                );
                return Err(own.refusal("format", problem));
            }
            Some(Format::AnyText) | None => {}
        }
        Ok(())
    }

    fn pattern(
        &mut self,
        own: &Keywords<'_>,
        keyword: &'static str,
        source: &'a str,
    ) -> Result<Pattern> {
        if let Some(pattern) = self.patterns.get(&(keyword, source)) {
            return Ok(pattern.clone());
        }
        // It is compiled for a match at the start and for a later one, each with JSON's escapes.
        self.patterns_size += 4 * pattern_size::size(source, Words::Ascii, "");
        pattern_size::check(self.patterns_size)?;
        let compiled = pattern::searching(source).and_then(|language| {
            Ok(Pattern { keyword, automaton: self.automata.try_add(&language)?, language })
        });
        let pattern = compiled.map_err(|report| {
            let reason = failure::in_one_line(&report);
            own.refusal(
                keyword,
                format_args!("cannot be enforced: {reason}; correct or remove that part"),
            )
        })?;
        self.automata.check_budget()?;
        self.patterns.insert((keyword, source), pattern.clone());
        Ok(pattern)
    }

    fn read_arrays(&mut self, own: &Keywords<'a>, node: &mut Node) -> Result<()> {
        node.item_count = own.count("minItems", "maxItems")?;
        node.has_unique_items =
            own.get("uniqueItems", "true or false", Json::as_bool)? == Some(true);
        let prefix_items = self.list(own, "prefixItems")?;
        let is_old_tuple = own.schema.get("items").is_some_and(|items| items.as_array().is_some());
        if prefix_items.is_some() && (is_old_tuple || own.schema.get("additionalItems").is_some()) {
            return Err(own.refusal(
                "prefixItems",
                "cannot be enforced beside \"additionalItems\" or a list of \"items\"; describe the \
                 rest with one \"items\"",
            ));
        }
        let prefix_items = if is_old_tuple { self.list(own, "items")? } else { prefix_items };
        node.prefix_items = prefix_items.unwrap_or_default();
        node.items = self.child(own, if is_old_tuple { "additionalItems" } else { "items" });
        if let Some(wanted) = self.child(own, "contains") {
            let count = own.count("minContains", "maxContains")?;
            let least = if own.schema.get("minContains").is_some() { count.least } else { 1 };
            node.contains = Some((wanted, Count { least, ..count }));
        }
        Ok(())
    }

    fn read_objects(&mut self, own: &Keywords<'a>, node: &mut Node) -> Result<()> {
        let properties = self.map(own, "properties")?.into_iter();
        node.properties = properties.map(|(name, id)| (name.clone(), id)).collect();
        for (source, id) in self.map(own, "patternProperties")? {
            node.pattern_properties.push((self.pattern(own, "patternProperties", source)?, id));
        }
        node.additional_properties = self.child(own, "additionalProperties");
        node.property_names = self.child(own, "propertyNames");
        node.required = own.get("required", "a list of property names", names)?.unwrap_or_default();
        node.property_count = own.count("minProperties", "maxProperties")?;
        node.lists_properties = !node.properties.is_empty() || !node.required.is_empty();
        let discriminator = own.schema.at("/discriminator/propertyName");
        node.discriminator = discriminator.and_then(Json::as_str).map(Into::into);

        for keyword in ["dependencies", "dependentRequired", "dependentSchemas"] {
            for (name, needs) in
                own.get(keyword, "an object", Json::as_object)?.into_iter().flatten()
            {
                let never = self.add(own, Node { types: Some(Types::NONE), ..Node::default() });
                let absent = Node { properties: [(name.clone(), never)].into(), ..Node::default() };
                let mut present = Node { types: Some(Types::OBJECT), ..Node::default() };
                present.required.push(name.clone());
                match names(needs) {
                    Some(others) => present.required.extend(others),
                    None => present
                        .clauses
                        .push(vec![self.id(below(&below(&own.path, keyword), name), needs)]),
                }
                node.clauses.push(vec![self.add(own, absent), self.add(own, present)]);
            }
        }
        Ok(())
    }

    fn read_applicators(&mut self, own: &Keywords<'a>, node: &mut Node) -> Result<()> {
        for (keyword, value) in own.schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                "$ref" => node.clauses.push(vec![self.target(own)?]),
                "allOf" => {
                    let parts = self.list(own, keyword)?.into_iter().flatten();
                    node.clauses.extend(parts.map(|part| vec![part]));
                }
                "anyOf" => node.clauses.extend(self.list(own, keyword)?),
                "oneOf" => node.one_of = self.list(own, keyword)?,
                "not" if allows_anything(value) => node.types = Some(Types::NONE),
                "not" => node.not = self.child(own, keyword),
                "if" => {
                    let (then, otherwise) = (self.child(own, "then"), self.child(own, "else"));
                    node.condition =
                        self.child(own, keyword).map(|test| Condition { test, then, otherwise });
                }
                "unevaluatedItems" | "unevaluatedProperties" if allows_anything(value) => {}
                "unevaluatedItems" | "unevaluatedProperties" => {
                    let instead =
                        if keyword.ends_with("Items") { "items" } else { "additionalProperties" };
                    return Err(
                        own.refusal(keyword, format_args!("cannot be enforced; use {instead:?}"))
                    );
                }
                "$dynamicRef" | "$recursiveRef" => {
                    return Err(own.refusal(keyword, "cannot be enforced; use \"$ref\""));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn target(&mut self, own: &Keywords<'a>) -> Result<NodeId> {
        let reference = own.get("$ref", "a string", Json::as_str)?.unwrap_or_default();
        let pointer = self.references.resolve(reference, &own.path);
        let Some((schema, pointer)) =
            pointer.and_then(|pointer| Some((self.root.at(&pointer)?, pointer)))
        else {
            let reference = shortened(reference);
            let problem =
                format!("names {reference:?}, which is not in the schema; copy it into \"$defs\"");
            return Err(own.refusal("$ref", problem));
        };
        Ok(self.id(pointer, schema))
    }
}

fn read_type(own: &Keywords<'_>, node: &mut Node) -> Result<()> {
    let as_list = |value: &Json| names(value).or_else(|| Some(vec![value.as_str()?.into()]));
    for name in own.get("type", "a name or a list of names", as_list)?.into_iter().flatten() {
        let Some(types) = Types::named(&name) else {
            let known = "object, array, string, number, integer, boolean or null";
            return Err(own.refusal("type", format_args!("is {:?}; use {known}", shortened(&name))));
        };
        node.types = Some(node.types.unwrap_or(Types::NONE).or(types));
    }
    node.members = own.get("enum", "a list", Json::as_array)?.map(<[Json]>::to_vec);
    if let Some(only) = own.schema.get("const") {
        let is_listed = node.members.as_ref().is_none_or(|members| members.contains(only));
        node.members = Some(Vec::from_iter(is_listed.then(|| only.clone())));
    }
    Ok(())
}

fn read_numbers(own: &Keywords<'_>, node: &mut Node) -> Result<()> {
    let bounds = |inclusive: &str, exclusive: &str| -> Result<Vec<Bound>> {
        // Up to draft 4, the exclusive keyword was a flag on the other.
        let flag = own.schema.get(exclusive).and_then(Json::as_bool);
        let value = own.get(inclusive, "a number", Json::as_number)?;
        let beyond =
            if flag.is_some() { None } else { own.get(exclusive, "a number", Json::as_number)? };
        let both = [(value, flag == Some(true)), (beyond, true)].into_iter();
        Ok(both
            .filter_map(|(value, is_exclusive)| Some(Bound { value: value?.clone(), is_exclusive }))
            .collect())
    };
    bounds("minimum", "exclusiveMinimum")?.into_iter().for_each(|low| node.range.raise_low(low));
    bounds("maximum", "exclusiveMaximum")?.into_iter().for_each(|high| node.range.lower_high(high));
    let step = own.get("multipleOf", "a number above 0", |step| {
        step.as_number().filter(|n| n.is_positive())
    })?;
    step.into_iter().for_each(|step| node.range.add_step(step));
    Ok(())
}

fn names(list: &Json) -> Option<Vec<String>> {
    list.as_array()?.iter().map(|name| name.as_str().map(Into::into)).collect()
}

fn allows_anything(schema: &Json) -> bool {
    *schema == Json::Boolean(true) || schema.as_object().is_some_and(|keywords| keywords.is_empty())
}
