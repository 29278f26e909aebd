//! Extraction: with a model that gives chosen replies, and with random weights under any schema.

use serde_json::{Value, json};

use crate::backend::Traits;
use crate::tests::support::scripted::{Log, Work, chaotic, made_up};
use crate::tests::support::*;
use crate::{ErrorKind, Extraction, LoadOptions, Message, Model, Result, Role};

on_each_exact_path!(random_weights_give_a_valid_value);

/// Each rule has words of a question, and its replies with their probabilities. The first rule
/// that fits holds. Asked for JSON, the model puts its reply under the key that it is given.
type Rules = &'static [(&'static str, &'static [(&'static str, f32)])];

fn replying(rules: Rules) -> (Model, Log) {
    let folder = Edited::of("idefics3").json("config.json", |config| {
        config["text_config"]["max_position_embeddings"] = json!(4096);
    });
    let tokenizer = tokenizer_of(&folder);
    let stop = *description_of(&folder).stop_tokens.keys().next().unwrap();
    let size = description_of(&folder).embedder.decoder().vocabulary as u32;
    let pieces = Vec::from_iter((0..size).map(|id| tokenizer.bytes(id)));
    made_up(&folder, &LoadOptions::default(), Traits::default(), move |seen, logits| {
        let text = |ids: &[u32]| {
            let bytes = Vec::from_iter(ids.iter().flat_map(|&id| pieces[id as usize].clone()));
            String::from_utf8_lossy(&bytes).into_owned()
        };
        // A reply's opening is a part of its prompt.
        let whole = text(seen.prompt) + &text(seen.answer);
        let (prompt, reply) = whole.rsplit_once("Assistant:").unwrap();
        let opened = reply.strip_prefix(" The ").and_then(|rest| rest.split_once(" is"));
        let answer = opened.map_or(reply, |(_, answer)| answer);
        let rule = rules.iter().find(|(words, _)| whole.contains(words));
        logits.fill(1e-9);
        for (reply, share) in rule.unwrap_or_else(|| panic!("no rule for {prompt:?}")).1 {
            let (so_far, whole) = match answer.trim_start().strip_prefix('{') {
                Some(object) => {
                    let is_json = reply.starts_with(['[', '{']);
                    let value = if is_json { reply.to_string() } else { json!(reply).to_string() };
                    (object.split_once(':').map_or("?", |(_, value)| value), format!("{value}}}"))
                }
                None => (answer, format!(" {reply}")),
            };
            match whole.strip_prefix(so_far) {
                Some("") => logits[stop as usize] += share,
                Some(rest) => {
                    let fits = |piece: &&Vec<u8>| rest.as_bytes().starts_with(piece);
                    let longest = pieces.iter().filter(fits).max_by_key(|piece| piece.len());
                    logits[pieces.iter().position(|piece| Some(piece) == longest).unwrap()] +=
                        share;
                }
                None => {}
            }
        }
        logits.iter_mut().for_each(|logit| *logit = logit.ln());
    })
}

fn extract(model: &Model, schema: Value) -> Result<Extraction> {
    let document = Message::new(Role::User).image(picture("sign.png"));
    model.extract(&[document], &options(json!({ "json_schema": schema })))
}

fn object(properties: Value) -> Value {
    let required = Vec::from_iter(properties.as_object().unwrap().keys());
    json!({ "type": "object", "properties": properties, "required": required })
}

fn warnings(extraction: &Extraction) -> Vec<(&str, &str)> {
    extraction
        .warnings
        .iter()
        .map(|one| (one.code, one.path.as_deref().unwrap_or("none")))
        .collect()
}

const NO: &[(&str, f32)] = &[("No.", 0.7), ("Yes.", 0.3)];
const NEVER: &[(&str, f32)] = &[("No.", 0.95), ("Yes.", 0.05)];
const YES: &[(&str, f32)] = &[("Yes.", 1.0)];

#[test]
fn each_kind_of_field_is_read_converted_and_reported_from_one_encoding() {
    let (model, log) = replying(&[
        ("text \"order number\" appear", YES),
        ("appear in", NEVER),
        ("Is there", NEVER),
        ("the kind", &[("Credit note.", 0.75), ("Invoice", 0.25)]),
        ("name of the vendor", &[("Maple Supplies", 1.0)]),
        ("the date", &[("18 Oct 2024", 1.0)]),
        ("How much is due?", &[("$3,126.20", 1.0)]),
        ("order number", &[("4471", 1.0)]),
        ("paid", NO),
    ]);
    let mut schema = object(json!({
        "kind": { "$ref": "#/$defs/Kind" },
        "vendor": { "$ref": "#/$defs/Party" },
        "date": { "type": "string", "format": "date" },
        "total": { "type": "number", "description": "How much is due?" },
        "orderNumber": { "anyOf": [{ "type": "integer" }, { "type": "null" }] },
        "is_paid": { "type": "boolean" },
        "phone": { "type": ["string", "null"] },
        "version": { "const": 2 },
    }));
    schema["properties"]["fax"] = json!({ "type": "string" });
    schema["$defs"] = json!({
        "Kind": { "enum": ["invoice", "credit_note"], "title": "DocumentClass" },
        "Party": object(json!({ "name": { "type": "string" } })),
    });
    let read = extract(&model, schema.clone()).unwrap();
    assert_eq!(
        read.value.get(),
        r#"{"kind":"credit_note","vendor":{"name":"Maple Supplies"},"date":"2024-10-18","total":3126.20,"orderNumber":4471,"is_paid":false,"phone":null,"version":2}"#
    );
    let printed = |at| read.field(at).unwrap().printed.as_deref();
    assert_eq!(
        ["/date", "/total", "/vendor/name", "/phone"].map(printed),
        [Some("18 Oct 2024"), Some("$3,126.20"), Some("Maple Supplies"), None]
    );
    let percent = |at| {
        let all = read.field(at).unwrap().probabilities.iter();
        Vec::from_iter(all.map(|(name, share)| (name.as_str(), (100.0 * share).round())))
    };
    assert_eq!(percent("/kind"), [("invoice", 25.0), ("credit_note", 75.0)]);
    assert_eq!(percent("/is_paid"), [("true", 30.0), ("false", 70.0)]);
    assert!(
        read.field("/fax").unwrap().confidence > 0.7
            && read.field("/total").unwrap().confidence > 0.99,
        "{read:?}"
    );
    assert_eq!(warnings(&read), []);

    let pointers = model.check_extraction(&options(json!({ "json_schema": schema }))).unwrap();
    assert!(pointers.iter().eq(read.fields.iter().map(|(pointer, _)| pointer)));
    let plan = plan(&model, &[about(picture("sign.png"), "")], &Default::default());
    assert_eq!(log.take().iter().filter(|work| **work == Work::View).count(), plan.spans.len());
}

#[test]
fn a_doubtful_reading_has_less_confidence_and_the_likelier_one_wins() {
    let (model, _) = replying(&[
        ("The tax is", &[("8", 0.5), ("7", 0.45)]),
        ("tax", &[("7", 0.6), ("8", 0.4)]),
        ("total", &[("9", 1.0)]),
    ]);
    let number = json!({ "type": "number" });
    let read = extract(&model, object(json!({ "tax": number, "total": number }))).unwrap();
    assert_eq!(read.value.get(), r#"{"tax":7,"total":9}"#);
    assert!((0.3..0.61).contains(&read.field("/tax").unwrap().confidence), "{read:?}");
}

#[test]
fn one_date_tells_the_order_of_another() {
    let (model, _) =
        replying(&[("due date", &[("10/28/2024", 1.0)]), ("date", &[("10/03/2024", 1.0)])]);
    let date = json!({ "type": "string", "format": "date" });
    let alone = extract(&model, object(json!({ "date": date }))).unwrap();
    assert_eq!(alone.value.get(), r#"{"date":"2024-03-10"}"#);
    assert_eq!(warnings(&alone), [("ambiguous_date", "/date")]);
    let both = extract(&model, object(json!({ "date": date, "due_date": date }))).unwrap();
    assert_eq!(both.value.get(), r#"{"date":"2024-10-03","due_date":"2024-10-28"}"#);
    assert_eq!(warnings(&both), []);
}

#[test]
fn a_value_that_cannot_be_made_valid_costs_only_its_own_field_and_says_so() {
    let (model, _) = replying(&[
        ("in the image?", YES),
        ("date", &[("31/02/2024", 1.0)]),
        ("total", &[("5", 1.0)]),
    ]);
    let schema = object(json!({
        "date": { "type": "string", "format": "date" },
        "due_date": { "type": ["string", "null"], "format": "date" },
        "total": { "type": "number" },
    }));
    let read = extract(&model, schema).unwrap();
    let value: Value = read.parse().unwrap();
    assert!(value["date"].as_str().unwrap().parse::<jiff::civil::Date>().is_ok());
    assert_eq!((&value["due_date"], &value["total"]), (&Value::Null, &json!(5)), "{read:?}");
    assert_eq!(warnings(&read), [("unreadable_value", "/date"), ("unreadable_value", "/due_date")]);
    assert_eq!(["/date", "/due_date"].map(|at| read.field(at).unwrap().confidence), [0.0; 2]);
}

#[test]
fn a_field_without_a_label_is_kept_unless_it_only_repeats_another() {
    let (model, _) = replying(&[
        ("appear in", NEVER),
        ("Is there", &[("Yes", 0.6), ("No", 0.4)]),
        ("vendor", &[("Maple Ltd", 1.0)]),
        ("customer", &[("Maple Ltd", 0.8), ("Ada", 0.2)]),
        ("tax", &[("1", 0.3), ("2", 0.25), ("3", 0.25), ("4", 0.2)]),
    ]);
    let (text, number) = (json!({ "type": "string" }), json!({ "type": "number" }));
    let schema = json!({ "properties": { "customer": text, "vendor": text, "tax": number } });
    assert_eq!(extract(&model, schema).unwrap().value.get(), r#"{"vendor":"Maple Ltd"}"#);
}

#[test]
fn line_items_have_a_field_for_each_cell_and_a_list_that_is_cut_keeps_its_whole_items() {
    const ITEMS: &str = r#"[{"name":"Sand","cost":"$1,200.50"},{"name":"Oak","cost":"$3.00"}]"#;
    let (model, _) =
        replying(&[("any notes", NO), ("any items", YES), ("the items", &[(ITEMS, 1.0)])]);
    let item = object(json!({ "name": { "type": "string" }, "cost": { "type": "number" } }));
    let schema = object(json!({
        "items": { "type": "array", "items": item },
        "notes": { "type": "array", "items": { "type": "string" } },
    }));
    let read = extract(&model, schema.clone()).unwrap();
    assert_eq!(
        read.value.get(),
        r#"{"items":[{"name":"Sand","cost":1200.50},{"name":"Oak","cost":3.00}],"notes":[]}"#
    );
    let printed = ["/items/0/cost", "/items/1/name", "/items/1/cost"]
        .map(|at| read.field(at).unwrap().printed.clone().unwrap());
    assert_eq!(printed, ["$1,200.50", "Oak", "$3.00"]);

    let limited = options(
        json!({ "json_schema": schema, "max_new_tokens": read.usage.completion_tokens - 20 }),
    );
    let cut = model.extract(&[about(picture("sign.png"), "")], &limited).unwrap();
    assert_eq!(cut.value.get(), r#"{"items":[{"name":"Sand","cost":1200.50}],"notes":[]}"#);
    assert_eq!(warnings(&cut), [("list_cut", "/items")]);
}

#[test]
fn a_date_does_not_settle_its_own_order_and_a_replaced_number_has_no_confidence() {
    let (model, _) = replying(&[("date", &[("24-10-18", 1.0)]), ("share", &[("250", 1.0)])]);
    let date = json!({ "type": "string", "format": "date" });
    let schema = object(json!({ "date": date, "share": { "type": "integer", "maximum": 100 } }));
    let read = extract(&model, schema).unwrap();
    assert_eq!(warnings(&read), [("ambiguous_date", "/date"), ("out_of_range", "/share")]);
    assert_eq!(read.field("/share").unwrap().confidence, 0.0);
}

#[test]
fn a_label_beside_an_empty_field_gives_no_value_and_a_sign_counts_in_a_vote() {
    let (model, _) = replying(&[
        ("in the image?", YES),
        ("phone", &[("N/A", 1.0)]),
        ("discount", &[("N/A", 1.0)]),
        ("The grade is", &[("A-", 1.0)]),
        ("brief", &[("A-", 1.0)]),
        ("grade", &[("A+", 1.0)]),
    ]);
    // As Zod writes `.nullish()`.
    let phone = json!({ "anyOf": [{ "anyOf": [{ "not": {} }, { "type": "string" }] }, { "type": "null" }] });
    let schema = object(
        json!({ "phone": phone, "discount": { "type": ["number", "null"] }, "grade": { "type": "string" } }),
    );
    let read = extract(&model, schema).unwrap();
    assert_eq!(read.value.get(), r#"{"phone":null,"discount":null,"grade":"A-"}"#);
}

#[test]
fn an_empty_map_a_repeat_and_a_bad_cell_each_touch_only_their_own_field() {
    let (model, _) = replying(&[
        ("show any", YES),
        ("notes", &[("{}", 1.0)]),
        ("tags", &[(r#"["a","a","b"]"#, 1.0)]),
        ("days", &[(r#"["28 Feb 2024","31/02/2024","1 Mar 2024"]"#, 1.0)]),
    ]);
    let text = json!({ "type": "string" });
    let schema = object(json!({
        "notes": { "type": "object", "additionalProperties": text },
        "tags": { "type": "array", "items": text, "uniqueItems": true },
        "days": { "type": "array", "items": { "type": "string", "format": "date" } },
    }));
    let read = extract(&model, schema).unwrap();
    assert_eq!(read.value.get(), r#"{"notes":{},"tags":["a","b"],"days":["2024-02-28"]}"#);
    assert_eq!(warnings(&read), [("repeated_item", "/tags"), ("unreadable_value", "/days")]);
    let printed =
        ["/notes", "/tags/0", "/tags/1"].map(|at| read.field(at).unwrap().printed.as_deref());
    assert_eq!(printed, [None, Some("a"), Some("b")]);
}

#[test]
fn no_line_is_surer_than_a_doubtful_one_before_it() {
    let (model, _) =
        replying(&[("items", &[(r#"["Oak","Tar","Sand"]"#, 0.6), (r#"["Oak","Sand"]"#, 0.4)])]);
    let read =
        extract(&model, json!({ "type": "array", "items": { "type": "string" }, "minItems": 1 }))
            .unwrap();
    let tenths = read.fields.iter().map(|(_, field)| (10.0 * field.confidence).round());
    assert_eq!(Vec::from_iter(tenths), [10.0, 6.0, 6.0]);
}

#[test]
fn a_union_is_read_in_one_pass_beside_the_other_fields() {
    let (model, _) = replying(&[
        ("payment", &[(r#"{"card":"VISA","fee":"1,20 EUR"}"#, 1.0)]),
        ("total", &[("5", 1.0)]),
    ]);
    let branches = [
        object(json!({ "cash": { "type": "number" } })),
        object(json!({ "card": { "type": "string" }, "fee": { "$ref": "#/properties/total" } })),
    ];
    let schema = object(json!({ "payment": { "anyOf": branches }, "total": { "type": "number" } }));
    let read = extract(&model, schema).unwrap();
    assert_eq!(read.value.get(), r#"{"payment":{"card":"VISA","fee":1.20},"total":5}"#);
    assert_eq!(read.field("/payment/fee").unwrap().printed.as_deref(), Some("1,20 EUR"));
}

#[test]
fn what_cannot_be_extracted_is_refused_with_the_cause() {
    let (model, _) = chaotic(fixture("idefics3"), &LoadOptions::default(), Traits::default());
    let (flag, invalid) =
        (object(json!({ "paid": { "type": "boolean" } })), ErrorKind::InvalidArgument);
    let page = || Message::new(Role::User).image(picture("chart.png"));
    let with = |messages: &[Message], values| model.extract(messages, &options(values));
    assert_fails(with(&[page()], json!({ "regex": "a" })), invalid, &["json_schema"]);
    assert_fails(with(&[page()], json!({ "json_schema": flag, "raw": true })), invalid, &["raw"]);
    assert_fails(with(&[], json!({ "json_schema": flag })), invalid, &["from the user"]);
    let pages = (0..200).fold(page(), |message, _| message.image(picture("sign.png")));
    assert_fails(
        with(&[pages], json!({ "json_schema": flag })),
        ErrorKind::ContextOverflow,
        &["each page"],
    );
    let late = json!({ "json_schema": flag, "timeout_ms": 0 });
    assert_fails(with(&[page()], late), ErrorKind::DeadlineExceeded, &["timeout_ms"]);
    let cancelled = options(json!({ "json_schema": flag }));
    cancelled.cancel.cancel();
    assert_fails(model.extract(&[page()], &cancelled), ErrorKind::Cancelled, &[]);

    let level = |at: usize| {
        let next = json!({ "$ref": format!("#/$defs/{}", at + 1) });
        (at.to_string(), object(json!({ "left": next, "right": next })))
    };
    let levels = serde_json::Map::from_iter((0..30).map(level).chain([("30".into(), flag)]));
    let doubling = json!({ "$ref": "#/$defs/0", "$defs": levels });
    assert_fails(extract(&model, doubling), ErrorKind::LimitExceeded, &["fields"]);
}

fn random_weights_give_a_valid_value(loading: &LoadOptions) {
    let schema = object(json!({
        "kind": { "enum": ["a", "b", 3] },
        "code": { "type": "string", "pattern": "^[A-Z]{2}$" },
        "count": { "type": "integer", "minimum": 3, "maximum": 7 },
        "note": { "type": "string", "maxLength": 4 },
        "flags": { "type": "array", "items": { "type": "boolean" }, "minItems": 1, "maxItems": 2 },
    }));
    let value: Value =
        extract(&load_fixture("idefics3", loading), schema).unwrap().parse().unwrap();
    assert!([json!("a"), json!("b"), json!(3)].contains(&value["kind"]), "{value}");
    assert!(regex::Regex::new("^[A-Z]{2}$").unwrap().is_match(value["code"].as_str().unwrap()));
    assert!((3..=7).contains(&value["count"].as_i64().unwrap()), "{value}");
    assert!(value["note"].as_str().unwrap().chars().count() <= 4, "{value}");
    let flags = value["flags"].as_array().unwrap();
    assert!((1..=2).contains(&flags.len()) && flags.iter().all(Value::is_boolean), "{value}");
}
