//! Constraints at and beyond the limits, from a thread with a small stack.

use serde_json::{Map, Value, json};

use super::*;
use crate::limits::{
    CONSTRAINT_BYTES, CONSTRAINT_CHAIN, CONSTRAINT_NESTING, SCHEMA_OBJECT_PROPERTIES,
};
use crate::sampler::test_tokenizers::{byte_level, generate};

fn on_small_stack(test: impl FnOnce(TestTokenizer) + Send + 'static) {
    let tokens = byte_level(&[]);
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    thread.spawn(|| test(tokens)).unwrap().join().unwrap();
}

/// Definitions that each refer to the next through `link`, and end in `null`.
fn chain(links: usize, link: impl Fn(String) -> Value) -> Constraint {
    let mut definitions: Map<String, Value> =
        (0..links).map(|at| (format!("d{at}"), link(format!("#/$defs/d{}", at + 1)))).collect();
    definitions.insert(format!("d{links}"), json!({"type": "null"}));
    Constraint::JsonSchema(json!({"$ref": "#/$defs/d0", "$defs": definitions}))
}

fn nested(levels: usize, innermost: Value) -> Value {
    (0..levels).fold(innermost, |items, _| {
        Value::Object(Map::from_iter([("type".into(), "array".into()), ("items".into(), items)]))
    })
}

fn optional_properties(count: usize) -> Value {
    let properties: Map<String, Value> =
        (0..count).map(|at| (format!("p{at}"), json!({"type": "null"}))).collect();
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn rules(name: &str, links: usize) -> Constraint {
    let chain: String =
        (0..links).map(|at| format!("{name}{at}: \"a\" {name}{}\n", at + 1)).collect();
    grammar(&format!("start: {name}0\n{chain}{name}{links}: \"b\""))
}

#[test]
fn constraints_at_the_limits_work() {
    on_small_stack(|tokens| {
        let links = CONSTRAINT_CHAIN.get() as usize - 2;
        let deep = CONSTRAINT_NESTING.get() as usize - 3;
        let many: Vec<String> = (0..10_000).map(|at| format!("choice {at}")).collect();
        for (constraint, text) in [
            (chain(links / 3, |next| json!({"$ref": next})), "null".into()),
            (
                chain(links / (deep + 3) - 1, |next| nested(deep, json!({"$ref": next}))),
                "[[]]".into(),
            ),
            (
                Constraint::JsonSchema(nested(CONSTRAINT_NESTING.get() as usize - 1, json!({}))),
                "[".repeat(99) + &"]".repeat(99),
            ),
            (
                Constraint::JsonSchema(optional_properties(SCHEMA_OBJECT_PROPERTIES)),
                r#"{"p0":null,"p7":null,"p499":null}"#.into(),
            ),
            (rules("rule", links), "a".repeat(links) + "b"),
            (rules("TERMINAL", 500), "a".repeat(500) + "b"),
            (Constraint::Choice(many), "choice 9999".into()),
        ] {
            assert!(tokens.can_write(&constraint, &text), "{text}");
        }
    });
}

#[test]
fn constraints_beyond_the_limits_are_refused() {
    on_small_stack(|tokens| {
        let doubling = |next: String| {
            let merged = json!({"type": "object", "$ref": next});
            json!({"type": "object", "properties": {"a": merged, "b": merged}})
        };
        let long = "a".repeat(CONSTRAINT_BYTES.get() as usize + 1);
        for (constraint, cause) in [
            (regex(&long), "constraint_bytes"),
            (grammar(&long), "constraint_bytes"),
            (choice(&[&long]), "constraint_bytes"),
            (Constraint::JsonSchema(json!({"const": long})), "constraint_bytes"),
            (
                Constraint::JsonSchema(nested(CONSTRAINT_NESTING.get() as usize, json!({}))),
                "constraint_nesting",
            ),
            (grammar(&format!("start: {}", "(".repeat(100_000))), "constraint_nesting"),
            (grammar(&format!("start: {}\"a\"", "~ ".repeat(100_000))), "constraint_nesting"),
            (chain(10_000, |next| json!({"$ref": next})), "constraint_chain"),
            (rules("rule", 10_000), "constraint_chain"),
            (
                grammar(&format!(
                    "start: \"=\" %json {}",
                    chain(40, doubling).schema().unwrap().unwrap()
                )),
                "merged",
            ),
            (
                schema(
                    json!({"allOf": vec![json!({"anyOf": [{"minimum": 1}, {"maximum": 5}]}); 40]}),
                ),
                "merged",
            ),
            (Constraint::JsonSchema(optional_properties(1000)), "1000 properties"),
            (
                Constraint::JsonSchema(json!({"allOf": vec![optional_properties(400); 20]})),
                "8000 properties",
            ),
        ] {
            assert_refused(&tokens, &constraint, ErrorKind::LimitExceeded, cause);
        }
    });
}

#[test]
fn endless_forced_text_comes_in_bounded_pieces() {
    on_small_stack(|tokens| {
        let mut sampler = tokens.sampler(&regex("a{1000000000}")).unwrap();
        generate(&mut sampler, &tokens.preferring(&[tokens.id("a")]), 1).unwrap();
        assert_eq!(sampler.take_forced_tokens(2000).unwrap(), [tokens.id("a"); 2000]);
    });
}
