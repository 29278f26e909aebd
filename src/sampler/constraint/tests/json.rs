//! JSON Schemas.

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::sampler::test_tokenizers::{byte_level, every_kind, generate};

fn object(properties: Value) -> Constraint {
    let required: Vec<&String> = properties.as_object().unwrap().keys().collect();
    Constraint::JsonSchema(json!({
        "type": "object", "properties": properties, "required": required,
        "additionalProperties": false, "x-guidance": {"whitespace_pattern": "\\s+"},
    }))
}

#[test]
fn whitespace_cannot_use_up_the_answer() {
    let constraint = object(json!({"ok": {"type": "boolean"}}));
    for tokens in every_kind() {
        let logits = tokens.preferring(&[tokens.id("\n"), tokens.id(" "), tokens.id("true")]);
        let mut sampler = tokens.sampler(&constraint).unwrap();
        let mut ids = generate(&mut sampler, &logits, 3).unwrap();
        assert!(!sampler.is_complete());
        ids.extend(generate(&mut sampler, &logits, 97).unwrap());
        assert!(sampler.is_complete());
        let text = tokens.text(&sampler, &ids);
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), json!({"ok": true}));
        assert_eq!(text, text.trim());
    }
}

#[test]
fn the_usual_layouts_are_allowed() {
    let constraint = object(json!({"shop": {"type": "string"}, "total": {"type": "array"}}));
    for tokens in every_kind() {
        for text in [
            r#"{"shop":"é\n","total":[1,2]}"#,
            r#" { "shop": "", "total": [1, 2] }"#,
            "{\n    \"shop\": \"x\",\n    \"total\": [\n        1\n    ]\n}",
            "{\n\t\"shop\": \"x\",\n\t\"total\": []\n}",
        ] {
            assert!(tokens.can_write(&constraint, text), "{text}");
        }
    }
}

#[test]
fn fields_come_in_the_order_declared_even_from_the_cache() {
    let tokens = byte_level(&[]);
    let (ab, ba) = (r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#);
    for (properties, right, wrong) in
        [(json!({"a": {}, "b": {}}), ab, ba), (json!({"b": {}, "a": {}}), ba, ab)]
    {
        let constraint = object(properties);
        assert!(tokens.can_write(&constraint, right));
        assert!(!tokens.can_write(&constraint, wrong));
    }
}

#[test]
fn what_cannot_be_enforced_is_named_with_its_path() {
    let tokens = byte_level(&[]);
    for (keywords, cause) in [
        (
            json!({"type": "string", "format": "colour"}),
            "\"format\" at /properties/a~1b is \"colour\"",
        ),
        (json!({"unevaluatedProperties": false}), "\"unevaluatedProperties\" at /properties/a~1b"),
        (json!({"$dynamicRef": "#a"}), "\"$dynamicRef\" at /properties/a~1b"),
        (
            json!({"prefixItems": [{}], "additionalItems": false}),
            "\"prefixItems\" at /properties/a~1b",
        ),
        (
            json!({"type": "integer", "minimum": 5, "maximum": 1}),
            "no value fits the JSON Schema at /properties/a~1b",
        ),
        (
            json!({"items": {"minimum": "é".repeat(999)}}),
            "\"minimum\" at /properties/a~1b/items must be a number",
        ),
        (json!({"pattern": "[a-"}), "\"pattern\" at /properties/a~1b"),
        (json!({"pattern": "(?<=a)b"}), "look-behind"),
        (json!({"pattern": "(a)\\1"}), "backreference"),
        (json!({"type": "text"}), "\"type\" at /properties/a~1b is \"text\""),
        (
            json!({"$ref": "#/$defs/absent"}),
            "\"$ref\" at /properties/a~1b names \"#/$defs/absent\"",
        ),
        (json!({"$ref": "other.json"}), "other.json"),
        (json!({"$ref": "#"}), "leads back to itself"),
        (json!("string"), "at /properties/a~1b where a schema belongs"),
    ] {
        let whole = json!({"type": "object", "properties": {"a/b": keywords}, "required": ["a/b"]});
        assert_refused(&tokens, &schema(whole), ErrorKind::InvalidConstraint, cause);
    }
    for (keywords, cause) in
        [(json!("{}"), "must be an object"), (json!({"shop": "string"}), "\"shop\" and no keyword")]
    {
        assert_refused(&tokens, &schema(keywords), ErrorKind::InvalidConstraint, cause);
    }
    for anything in [json!(true), json!({}), json!({"title": "Anything"})] {
        assert!(tokens.can_write(&schema(anything), "[null]"));
    }
}

#[test]
fn what_a_grammars_schema_cannot_enforce_is_named() {
    let tokens = byte_level(&[]);
    for (mut schema, cause) in [
        (json!({"type": "array", "uniqueItems": true}), "\"uniqueItems\""),
        (json!({"$ref": "#/$defs/a", "$defs": {"a": {"not": {}}}}), "\"not\""),
        (json!({"type": "string", "format": "colour"}), "colour"),
        (json!({"oneOf": [{"type": "number"}, {"minimum": 1}]}), "\"oneOf\""),
        (json!({"properties": {"a": {}}, "minProperties": 2}), "min/maxProperties"),
        (json!({"prefixItems": [{}], "additionalItems": false}), "\"prefixItems\""),
        (json!({"type": "integer", "minimum": 5, "maximum": 1}), "minimum"),
        (json!({"items": {"minimum": "é".repeat(99)}}), "\"minimum\""),
        (json!({"type": "string", "pattern": "[a-"}), "unclosed character class"),
        (json!({"type": "text"}), "text"),
        (json!({"$ref": "#/$defs/absent"}), "absent"),
        (json!({"$ref": "other.json"}), "other.json"),
        (json!({"$ref": "#"}), "leads back to itself"),
    ] {
        schema["x-guidance"] = json!({"lenient": true, "coerce_one_of": true});
        let constraint = grammar(&format!("start: %json {schema} \"=\""));
        assert_refused(&tokens, &constraint, ErrorKind::InvalidConstraint, cause);
    }
}

/// A few instances have their keys in another order than their schema, which alone we write.
fn in_declared_order(schema: &Value, data: &Value) -> Value {
    let (Some(declared), Some(members)) = (schema["properties"].as_object(), data.as_object())
    else {
        return data.clone();
    };
    let mut members = Vec::from_iter(members);
    members.sort_by_key(|(name, _)| {
        declared.keys().position(|own| own == *name).unwrap_or(usize::MAX)
    });
    members
        .into_iter()
        .map(|(name, value)| (name.clone(), in_declared_order(&schema["properties"][name], value)))
        .collect()
}

#[test]
#[ignore = "needs OCELLI_SHARED_DATA"]
fn shared_data_schemas_are_enforced_exactly() {
    #[derive(Deserialize)]
    struct Sample {
        name: String,
        schema: Value,
        tests: Vec<Instance>,
    }
    #[derive(Deserialize)]
    struct Instance {
        valid: bool,
        data: Value,
    }

    let folder = std::env::var_os("OCELLI_SHARED_DATA").expect("OCELLI_SHARED_DATA is not set");
    let lines =
        std::fs::read_to_string(std::path::Path::new(&folder).join("schemas.jsonl")).unwrap();
    let tokens = byte_level(&[]);
    let (mut compiled, mut valid, mut invalid) = (0, 0, 0);
    let mut misjudged = Vec::new();
    for line in lines.lines() {
        let Sample { name, schema, tests } = serde_json::from_str(line).unwrap();
        let constraint = Constraint::JsonSchema(schema.clone());
        if let Err(fault) = tokens.sampler(&constraint) {
            println!("{name}: {fault}");
            assert_eq!(fault.kind(), ErrorKind::InvalidConstraint);
            continue;
        }
        compiled += 1;
        for instance in tests {
            *(if instance.valid { &mut valid } else { &mut invalid }) += 1;
            let mut orders =
                [instance.data.clone(), in_declared_order(&schema, &instance.data)].into_iter();
            if orders.any(|data| tokens.can_write(&constraint, &data.to_string())) != instance.valid
            {
                misjudged.push(format!("{name}: {}", instance.data));
            }
        }
    }
    let total = lines.lines().count();
    println!("{compiled} of {total} compiled; {valid} valid and {invalid} invalid instances");
    assert!(misjudged.is_empty(), "{misjudged:#?}");
    assert!(valid > 0 && invalid > 0 && compiled * 1000 >= total * 985);
}
