//! Choices, enums, booleans, null and the names of properties, as a model spells them.

use serde_json::json;

use super::writer::*;
use super::*;
use crate::sampler::test_tokenizers::every_kind;
use crate::sampler::{Converting, Sampler, SamplerSettings};

#[test]
fn a_word_may_have_any_case_and_gets_the_callers() {
    let cases: &[(_, _, &[_])] = &[
        (" Invoice.", "invoice", &[]),
        ("DELIVERY NOTE", "delivery note", &[]),
        ("ÉTÉ", "été", &[]),
        (" In, I think", "in", &[]),
    ];
    assert_converts(&choice(&["invoice", "delivery note", "été", "in"]), cases);
    assert_converts(&regex("^(invoice|delivery note|été|in)$"), cases);
    assert_converts(
        &choice(&["mW", "MW", "kW"]),
        &[("MW", "MW", &[]), ("mW", "mW", &[]), ("KW", "kW", &[])],
    );
    let kind = schema(json!({"enum": ["Card", "Cash"]}));
    assert_converts(&kind, &[(" cash", "\"Cash\"", &[]), ("\"CARD\"", "\"Card\"", &[])]);
}

#[test]
fn yes_and_no_are_booleans_and_plain_strings_are_never_touched() {
    let flag = schema(json!({"type": ["boolean", "null"]}));
    assert_converts(
        &flag,
        &[
            (" Yes, it is.", "true", &[]),
            ("\"no\"", "false", &[]),
            ("True", "true", &[]),
            ("None", "null", &[]),
        ],
    );
    let date = schema(json!({"type": ["string", "null"], "format": "date"}));
    assert_converts(&date, &[("\"N/A\"", "null", &[]), ("\"\"", "null", &[])]);
    let anything = r#"["Yes", "$3,126.29", "18 Oct 2024", "none", ""]"#;
    let items = json!({"anyOf": [{"type": ["boolean", "number", "null"]}, {"type": "string", "format": "date"}, {"type": "string"}]});
    assert_converts(&schema(json!({"items": items})), &[(anything, anything, &[])]);
}

#[test]
fn neither_a_lone_space_nor_a_stray_prefix_decides() {
    for tokens in every_kind() {
        let first = |constraint: &Constraint, ranking: &[&str]| {
            let settings =
                SamplerSettings { converting: Some(Converting::default()), ..tokens.settings() };
            let mut sampler =
                Sampler::new(&tokens.vocabulary, settings, Some(constraint), &[]).unwrap();
            let ranking = Vec::from_iter(ranking.iter().map(|piece| tokens.id(piece)));
            String::from_utf8(
                tokens.pieces[sampler.sample(&tokens.preferring(&ranking)).unwrap() as usize]
                    .clone(),
            )
            .unwrap()
        };
        assert_eq!(first(&choice(&["cat", "the"]), &[" ", " t", " th", " cat", " the"]), " cat");
        // Digits do follow a lone space.
        assert_eq!(first(&choice(&["cat", "7 up"]), &[" ", " cat"]), " ");
        assert_eq!(first(&schema(json!({"type": "string"})), &["x", "\":", "\""]), "\"");
    }
}

#[test]
fn a_listed_object_gets_no_other_keys() {
    let ticket =
        json!({"properties": {"date": {"type": "string"}, "order_number": {"type": "integer"}}});
    assert_converts(
        &schema(ticket.clone()),
        &[
            (r#"{"Date": "x", "Order number": 7}"#, r#"{"date": "x", "order_number": 7}"#, &[]),
            (
                r#"{"date": "x", "order_number": 7, "more": 8}"#,
                r#"{"date": "x", "order_number": 7 }"#,
                &[],
            ),
        ],
    );
    let extra = r#"{"order_number": 7, "more": 8}"#;
    for asks in [
        json!({"additionalProperties": true}),
        json!({"patternProperties": {"^m": {}}}),
        json!({"required": ["more"]}),
        json!({"properties": {"more": {}}}),
    ] {
        let merged =
            json!({"allOf": [{"$ref": "#/$defs/ticket"}, asks], "$defs": {"ticket": ticket}});
        assert_converts(&schema(merged), &[(extra, extra, &[])]);
    }
    let needs_more = schema(json!({"properties": {"order_number": {}}, "minProperties": 2}));
    assert_converts(&needs_more, &[(extra, extra, &[])]);
    let no_object = schema(json!({"properties": {"a": false}, "required": ["a"]}));
    assert_converts(&no_object, &[("7", "7", &[])]);
}

#[test]
fn a_repeated_item_of_a_set_is_left_out() {
    assert_converts(
        &schema(json!({"type": "array", "uniqueItems": true})),
        &[
            (r#"["a", "b", "a", "c"]"#, r#"["a", "b", "c"]"#, &["repeated_item"]),
            (r#"[{"n": $1}, {"n": 1.0}, 2]"#, r#"[{"n": 1}, 2]"#, &["repeated_item"]),
            (r#"["a", "a", "a", "a", "a", "a"]"#, r#"["a"]"#, &["repeated_item"]),
        ],
    );
}

#[test]
fn a_set_that_needs_more_items_gets_another_in_place_of_a_repeat() {
    let both =
        schema(json!({"items": {"enum": ["card", "cash"]}, "uniqueItems": true, "minItems": 2}));
    let written = write(&every_kind()[0], &both, r#"["cash","CASH"]"#).unwrap();
    assert_eq!(written.text, r#"["cash","card"]"#);
    // Trying each spelling of a taken word would take time by two to the power of its length.
    let (long, set) =
        ("a".repeat(60), |items| json!({"items": items, "uniqueItems": true, "minItems": 2}));
    let text = format!(r#"["{long}","b"]"#);
    assert_converts(&schema(set(json!({"enum": [long, "b"]}))), &[(&text, &text, &[])]);
}

#[test]
fn a_model_that_wants_what_cannot_be_still_ends_validly() {
    let counts = schema(
        json!({"type": "object", "propertyNames": {"enum": ["cat"]}, "additionalProperties": {"type": "integer"}}),
    );
    assert_converts(&counts, &[(r#"{"cat":1,"fish":3}"#, r#"{"cat":1}"#, &[])]);
    let written =
        write(&every_kind()[0], &schema(json!({"type": "string"})), r#""C:\Users""#).unwrap();
    assert!(serde_json::from_str::<String>(&written.text).unwrap().starts_with("C:"));
}

#[test]
fn a_keyword_that_only_the_host_can_judge_is_an_error_and_adds_no_digit() {
    let not_five = schema(json!({"properties": {"n": {"type": "integer", "not": {"const": 5}}}}));
    assert_converts(&not_five, &[(r#"{"n": 6}"#, r#"{"n": 6}"#, &[])]);
    assert_invalid(&not_five, r#"{"n": 5}"#, &["/n", "\"not\""]);
}

#[test]
fn a_tag_with_a_default_is_written_all_the_same() {
    let branch = |tag: &str| json!({"properties": {"kind": {"const": tag, "default": tag}, tag: {"type": "integer"}}, "required": [tag]});
    let union = schema(
        json!({"oneOf": [branch("card"), branch("cash")], "discriminator": {"propertyName": "kind"}}),
    );
    let written = write(&every_kind()[0], &union, r#"{"cash": 5}"#).unwrap();
    assert!(written.text.starts_with(r#"{"kind":"#), "{written:?}");
}

#[test]
fn a_value_that_the_model_does_not_have_is_named() {
    let (tokens, total) =
        (&every_kind()[0], schema(json!({"properties": {"total": {"type": "number"}}})));
    let written = write(tokens, &total, r#"{"total": "N/A"}"#).unwrap();
    assert_eq!(
        (written.codes(), written.warnings[0].path.as_deref()),
        (vec!["value_incomplete"], Some("/total"))
    );
}
