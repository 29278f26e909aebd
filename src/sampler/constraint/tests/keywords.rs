//! Each keyword of JSON Schema under the exact mask, by what the specification says of an instance.

use serde_json::{Value, json};

use super::*;
use crate::sampler::test_tokenizers::{byte_level, generate};
use crate::sampler::{Sampler, SamplerSettings};

/// Each schema, with instances that are valid and instances that are not.
fn cases() -> Vec<(Value, &'static [&'static str], &'static [&'static str])> {
    let text = |keyword: &str, value: &str| json!({"type": "string", keyword: value});
    vec![
        (
            json!({"type": "string", "minLength": 2, "maxLength": 3}),
            &[r#""é\n""#, r#""\ud83e\udd80ab""#],
            &[r#""é""#, r#""total""#, r#""\ud83ea""#],
        ),
        (text("pattern", "-"), &[r#""a-\"b""#], &[r#""ab""#]),
        (text("pattern", r"^$|^\d{2}$"), &[r#""""#, r#""12""#], &[r#""1""#, r#""a12""#, r#""١٢""#]),
        (
            text(
                "pattern",
                r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,5}0*$)\d{0,3}\.\d{0,2}0*$)",
            ),
            &[r#""-12.50""#, r#""7""#],
            &[r#""""#, r#""-.""#],
        ),
        (
            text("pattern", r"^P(?:\d+W|(?!.*W)(?=\d|T\d)(\d+D)?(T(?=\d)(\d+H)?)?)$"),
            &[r#""P2W""#, r#""P1DT2H""#],
            &[r#""P""#, r#""P1DT""#],
        ),
        (
            text("format", "date"),
            &[r#""2024-02-29""#, r#""2000-02-29""#],
            &[r#""2025-02-29""#, r#""1900-02-29""#, r#""2025-04-31""#],
        ),
        (
            text("format", "uuid4"),
            &[r#""123e4567-e89b-42d3-a456-426614174000""#],
            &[r#""123e4567-e89b-12d3-a456-426614174000""#],
        ),
        (text("pattern", "a*(^b|c)"), &[r#""b""#, r#""xac""#], &[r#""ab""#]),
        (text("pattern", r"^[\s]\S$"), &["\"\u{feff}\u{85}\"", r#""\n1""#], &["\"\u{85}1\""]),
        (
            json!({"type": "string", "format": "time", "pattern": "^2"}),
            &[r#""21:30:00Z""#],
            &[r#""2x""#, r#""21:30:00""#],
        ),
        (
            json!({"type": "string", "format": "time", "pattern": "^[0-9:]+$"}),
            &[r#""21:30:00""#],
            &[r#""2""#],
        ),
        (text("format", "path"), &[r#""C:\\a b""#], &["1"]),
        (text("format", "ipv6"), &[r#""::""#, r#""fe80::1:2""#], &[r#""1:2:3""#, r#""1::2::3""#]),
        (text("format", "uri"), &[r#""https://a.example/b?c=d#e""#], &[r#""a b""#, r#""/path""#]),
        (text("format", "email"), &[r#""a.b+c@d.example""#], &[r#""a..b@d.example""#]),
        (
            json!({"type": "string", "format": "starts_with", "pattern": "^INV.*"}),
            &[r#""INV-1""#],
            &[r#""IN""#],
        ),
        (
            json!({"type": "integer", "minimum": i64::MIN, "maximum": i64::MAX}),
            &["9223372036854775807", "-9223372036854775808"],
            &["9223372036854775808", "1.5"],
        ),
        (
            json!({"type": "number", "minimum": f64::MIN, "maximum": f64::MAX}),
            &["1e308", "-0.5", "1e-05"],
            &["2e308", "01"],
        ),
        (
            json!({"enum": [1, 2.5, "a", null, [1], {"b": true}]}),
            &["1", "2.50", r#""a""#, "null", "[1]", r#"{"b": true}"#],
            &["2", r#""A""#, "[]", "{}"],
        ),
        (
            json!({"type": "array", "uniqueItems": true}),
            &[r#"[1,"1",[1],{"a":1}]"#],
            &["[1,1.0]", r#"["a","\u0061"]"#, "[[1],[1]]"],
        ),
        (json!({"type": "array", "uniqueItems": false}), &["[1,1]"], &["{}"]),
        (
            json!({"type": "array", "items": {"enum": ["a", "ab"]}, "uniqueItems": true}),
            &[r#"["ab","a"]"#],
            &[r#"["a","a"]"#],
        ),
        (
            json!({"type": "array", "prefixItems": [{"type": "null"}], "items": false}),
            &["[]", "[null]"],
            &["[null,null]"],
        ),
        (
            json!({"type": "array", "contains": {"const": 1}, "maxContains": 1}),
            &["[2,1]"],
            &["[2]", "[1,1]"],
        ),
        (
            json!({"type": "object", "patternProperties": {"^[ab]$": {"type": "null"}}, "additionalProperties": false, "minProperties": 2}),
            &[r#"{"b":null,"a":null}"#],
            &[r#"{"a":null,"a":null}"#, r#"{"a":null}"#, r#"{"a":null,"c":null}"#],
        ),
        (
            json!({"type": "object", "propertyNames": {"enum": ["red", "blue"]}, "additionalProperties": {"type": "boolean"}}),
            &[r#"{"blue":true,"red":false}"#, "{}"],
            &[r#"{"green":true}"#, r#"{"red":1}"#],
        ),
        (
            json!({"properties": {"a": {"type": "null"}}}),
            &[r#"{"a":null,"b":1}"#, "5"],
            &[r#"{"b":1,"a":1}"#, r#"{"b":1,"b":1}"#],
        ),
        (
            json!({"properties": {"a": {}, "b": {}}, "maxProperties": 1, "required": ["b"]}),
            &[r#"{"b":1}"#],
            &[r#"{"a":1,"b":1}"#],
        ),
        (
            json!({"properties": {"a": {}, "b": {}}, "dependentRequired": {"b": ["a"]}}),
            &[r#"{"a":1,"b":1}"#, "{}", "1"],
            &[r#"{"b":1}"#],
        ),
        (json!({"oneOf": [{"type": "number"}, {"minimum": 1}]}), &["0.5", r#""a""#], &["2"]),
        (
            json!({"anyOf": [{"not": {}}, {"type": "integer", "not": {"multipleOf": 2}}]}),
            &["3"],
            &["4", "null"],
        ),
        (
            json!({"type": "integer", "if": {"minimum": 10}, "then": {"multipleOf": 10}, "else": {"minimum": 5}}),
            &["20", "7"],
            &["11", "4"],
        ),
        (
            json!({"$id": "https://a.example/b", "items": {"$ref": "c#d"}, "$defs": {"c": {"$id": "c", "$anchor": "d", "type": "null"}}}),
            &["[null]"],
            &["[1]"],
        ),
        (json!({"name": "flag", "strict": true, "schema": {"type": "boolean"}}), &["true"], &["1"]),
        (
            json!({"type": "json_schema", "json_schema": {"name": "flag", "schema": {"type": "boolean"}}}),
            &["true"],
            &["1"],
        ),
    ]
}

#[test]
fn instances_are_judged_as_the_specification_says() {
    let tokens = byte_level(&[]);
    for (keywords, valid, invalid) in cases() {
        for (instances, is_valid) in [(valid, true), (invalid, false)] {
            for instance in instances {
                assert_eq!(
                    tokens.can_write(&schema(keywords.clone()), instance),
                    is_valid,
                    "{instance} under {keywords}"
                );
            }
        }
    }
}

#[test]
fn keys_and_items_that_run_out_leave_no_dead_end() {
    let tokens = byte_level(&[]);
    let logits = tokens.preferring(&[tokens.id(","), tokens.id("\""), tokens.id("a")]);
    for (keywords, length) in [
        (json!({"type": "array", "items": {"enum": ["a", "ab", "b"]}, "uniqueItems": true}), 3),
        (
            json!({"type": "object", "propertyNames": {"pattern": "^[ab]$"}, "additionalProperties": {"const": 1}}),
            2,
        ),
    ] {
        for seed in 0..20 {
            let settings =
                SamplerSettings { temperature: 0.1, seed: Some(seed), ..tokens.settings() };
            let mut sampler =
                Sampler::new(&tokens.vocabulary, settings, Some(&schema(keywords.clone())), &[])
                    .unwrap();
            let ids = generate(&mut sampler, &logits, 300).unwrap();
            let text = tokens.text(&sampler, &ids);
            let value: Value = serde_json::from_str(&text).unwrap();
            let items = value
                .as_array()
                .map(|items| std::collections::HashSet::<_>::from_iter(items).len());
            assert_eq!(
                (items.or(value.as_object().map(|keys| keys.len())), text.matches(',').count()),
                (Some(length), length - 1),
                "{text}"
            );
        }
    }
}

#[test]
fn a_token_that_leads_to_a_dead_end_changes_nothing() {
    let tokens = byte_level(&[]);
    let mut sampler =
        tokens.sampler(&schema(json!({"type": "integer", "not": {"const": 0}}))).unwrap();
    assert_eq!(sampler.accept(tokens.id("0")).unwrap_err().kind(), ErrorKind::InvalidAnswer);
    sampler.accept(tokens.id("5")).unwrap();
    assert!(sampler.is_satisfied());
}

#[test]
#[ignore = "needs OCELLI_SHARED_DATA"]
fn shared_data_schemas_of_pydantic_and_zod_compile() {
    let folder = std::env::var_os("OCELLI_SHARED_DATA").expect("OCELLI_SHARED_DATA is not set");
    let (tokens, mut count) = (byte_level(&[]), 0);
    for file in std::fs::read_dir(std::path::Path::new(&folder).join("faults/schemas")).unwrap() {
        let constraint =
            Constraint::of_schema_text(&std::fs::read_to_string(file.unwrap().path()).unwrap())
                .unwrap();
        tokens.sampler(&constraint).unwrap();
        let settings =
            SamplerSettings { converting: Some(Default::default()), ..tokens.settings() };
        Sampler::new(&tokens.vocabulary, settings, Some(&constraint), &[]).unwrap();
        count += 1;
    }
    assert!(count >= 20);
}
