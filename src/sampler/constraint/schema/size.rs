//! Bounds the stack and the memory that compiling a JSON Schema takes, since running out of
//! either aborts the process. A `$ref` can point anywhere, so every object counts as a schema.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::error::{Result, bail};
use crate::limits::{
    CONSTRAINT_CHAIN, CONSTRAINT_NESTING, SCHEMA_EXPANDED_BYTES, SCHEMA_OBJECT_PROPERTIES,
    SCHEMA_PROPERTIES,
};

/// What each value counts for, besides its text.
const VALUE_BYTES: usize = 64;

/// Checks nesting, `$ref` chains and property counts, without recursion.
pub(in crate::sampler::constraint) fn check_nesting(root: &Value) -> Result<()> {
    // The same text names different targets under different `$id`s, so each of those is a scope.
    let mut reference_depths: HashMap<(usize, &str), usize> = HashMap::new();
    let mut scopes = 0;
    let mut properties = 0;
    let mut pending = vec![(root, 1, 0)];
    while let Some((value, depth, mut scope)) = pending.pop() {
        if value.is_object() || value.is_array() {
            CONSTRAINT_NESTING.check(
                depth as u64,
                format_args!("the JSON Schema is nested {depth} levels deep"),
                "move inner parts to \"$defs\"",
            )?;
        }
        if let Some(keywords) = value.as_object() {
            if has_own_base(keywords) {
                scopes += 1;
                scope = scopes;
            }
            if let Some(target) = value["$ref"].as_str() {
                let deepest = reference_depths.entry((scope, target)).or_default();
                *deepest = depth.max(*deepest);
            }
            properties += count_properties(value)?;
            pending.extend(keywords.values().map(|child| (child, depth + 1, scope)));
        } else if let Some(items) = value.as_array() {
            pending.extend(items.iter().map(|child| (child, depth + 1, scope)));
        }
    }
    if properties > SCHEMA_PROPERTIES {
        bail!(
            LimitExceeded,
            "the JSON Schema has {properties} properties, and the limit is {SCHEMA_PROPERTIES}; \
             split it over several requests"
        );
    }
    let levels: usize = reference_depths.values().sum();
    CONSTRAINT_CHAIN.check(
        levels as u64,
        format_args!("the JSON Schema's \"$ref\"s could form a chain of {levels} levels"),
        "use fewer definitions",
    )
}

fn count_properties(schema: &Value) -> Result<usize> {
    let declared = schema["properties"].as_object().map_or(0, Map::len);
    let count = declared.max(schema["required"].as_array().map_or(0, Vec::len));
    if count > SCHEMA_OBJECT_PROPERTIES {
        bail!(
            LimitExceeded,
            "an object in the JSON Schema has {count} properties, and the limit is \
             {SCHEMA_OBJECT_PROPERTIES}; group them into nested objects"
        );
    }
    Ok(count)
}

fn has_own_base(keywords: &Map<String, Value>) -> bool {
    let mut ids = ["$id", "id"].into_iter().filter_map(|name| keywords.get(name)?.as_str());
    ids.any(|id| !id.starts_with('#'))
}

/// llguidance copies a `$ref`'s target wherever it must be merged with other keywords, so a few
/// dozen definitions can double in size each. Call [`check_nesting`] first: it bounds the
/// recursion here.
pub(in crate::sampler::constraint) fn check_growth(root: &Value) -> Result<()> {
    let mut expansion = Expansion { root, targets: HashMap::new(), unresolved: HashMap::new() };
    let bytes = expansion.bytes(root, false, false);
    // Where we cannot follow a reference, each use of it may repeat everything.
    let bytes = expansion.unresolved.into_values().fold(bytes, usize::saturating_mul);
    if bytes > SCHEMA_EXPANDED_BYTES {
        bail!(
            LimitExceeded,
            "the JSON Schema passes the limit of {SCHEMA_EXPANDED_BYTES} bytes once its \"$ref\"s \
             are merged in; let each \"$ref\" stand alone, outside \"allOf\""
        );
    }
    Ok(())
}

struct Expansion<'a> {
    root: &'a Value,
    /// The expanded size of each target met so far.
    targets: HashMap<&'a str, usize>,
    /// How often each reference that is no plain pointer into the root is merged.
    unresolved: HashMap<&'a str, usize>,
}

impl<'a> Expansion<'a> {
    fn bytes(&mut self, value: &'a Value, merged: bool, rebased: bool) -> usize {
        let inner = match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items
                .iter()
                .map(|item| self.bytes(item, merged, rebased))
                .fold(0, usize::saturating_add),
            Value::Object(keywords) => {
                let merged = merged || merges(keywords);
                let rebased =
                    rebased || (has_own_base(keywords) && !std::ptr::eq(value, self.root));
                let sizes = keywords.iter().map(|(name, child)| match (name.as_str(), child) {
                    ("$ref", Value::String(target)) if merged => self.target_bytes(target, rebased),
                    ("$defs" | "definitions", _) => self.bytes(child, false, rebased),
                    _ => self.bytes(child, merged, rebased).saturating_add(name.len()),
                });
                sizes.fold(0, usize::saturating_add)
            }
            _ => 0,
        };
        inner.saturating_add(VALUE_BYTES)
    }

    fn target_bytes(&mut self, reference: &'a str, rebased: bool) -> usize {
        let pointer = reference.strip_prefix('#').filter(|_| !rebased);
        let Some(target) = pointer.and_then(|pointer| self.root.pointer(pointer)) else {
            *self.unresolved.entry(reference).or_default() += 1;
            return 0;
        };
        if let Some(&bytes) = self.targets.get(reference) {
            return bytes;
        }
        // A cycle adds nothing: llguidance refuses to merge one.
        self.targets.insert(reference, 0);
        let bytes = self.bytes(target, false, false);
        self.targets.insert(reference, bytes);
        bytes
    }
}

/// Whether this schema is the intersection of several.
fn merges(keywords: &Map<String, Value>) -> bool {
    const APPLICATORS: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];
    const ANNOTATIONS: [&str; 7] =
        ["$defs", "$schema", "default", "definitions", "description", "examples", "title"];

    let assertions = keywords.keys().filter(|name| !ANNOTATIONS.contains(&name.as_str())).count();
    keywords.get("allOf").and_then(Value::as_array).is_some_and(|parts| parts.len() > 1)
        || (assertions > 1 && APPLICATORS.iter().any(|name| keywords.contains_key(*name)))
}
