//! Numbers: their printed forms, their bounds, and where they end.

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::writer::*;
use super::*;
use crate::sampler::test_tokenizers::byte_level;

const AMBIGUOUS: &[&str] = &["ambiguous_number"];
const CUT: &[&str] = &["value_cut"];
const OUTSIDE: &[&str] = &["out_of_range"];

#[test]
fn printed_numbers_become_json() {
    assert_converts(
        &schema(json!({"type": "number"})),
        &[
            (" $3,126.29.", "3126.29", &[]),
            ("1.207,85 €", "1207.85", &[]),
            ("1 207,85 kr", "1207.85", &[]),
            ("CHF 1'207.50", "1207.50", &[]),
            ("Rs.1,23,456", "123456", &[]),
            ("3,730,95 €", "3730.95", &[]),
            ("\"12,5\"", "12.5", &[]),
            (".5", "0.5", &[]),
            ("007", "7", &[]),
            ("1e-7", "1e-7", &[]),
            ("15% of it", "15", &[]),
            ("(1,200.50)", "-1200.50", &[]),
            ("$(12.50)", "-12.50", &[]),
            ("−4", "-4", &[]),
            ("-$4.20", "-4.20", &[]),
            ("$-4.20", "-4.20", &[]),
            ("12.50-", "-12.50", &[]),
            ("12,- €", "12", &[]),
            ("5-year term", "5", &[]),
            ("1.2 million", "1200000", &[]),
            ("1,5 Mio. €", "1500000", &[]),
            ("$2.5bn", "2500000000", &[]),
            ("$5m", "5000000", &[]),
            ("40k", "40000", &[]),
            ("3万円", "30000", &[]),
            ("1.2  million", "1200000", &[]),
            ("1.2 (million)", "1200000", &[]),
            ("5 US dollars million", "5000000", &[]),
            ("$(1.2)M", "-1200000", &[]),
            ("12.50 €-", "-12.50", &[]),
            ("5 USD-based", "5", &[]),
            ("5 billing cycles", "5", &[]),
            ("5 TEUR", "5000", &[]),
            ("$3.99 T", "3.99", AMBIGUOUS),
            ("1,99 € B", "1.99", &[]),
            ("1,99B", "1.99", AMBIGUOUS),
            ("$2.5B", "2500000000", &[]),
            ("€12 m²", "12", &[]),
            ("25 mm OD", "25", &[]),
            ("5 千克", "5", &[]),
            ("12.50-A", "-12.50", &[]),
            ("1.234,- €", "1234", &[]),
            ("5 m", "5", &[]),
            ("5m", "5", AMBIGUOUS),
            ("1.234", "1.234", &[]),
            ("1.234 €", "1.234", AMBIGUOUS),
            ("10-12", "10", CUT),
            ("3/4", "3", CUT),
            ("1.2.3", "1.2", CUT),
        ],
    );
    for unclear in ["120.00 CR", "12.50 (CR)", "12.50 -", "5 mil", "3 миллиона", "T€ 5", "1½"]
    {
        assert_invalid(&schema(json!({"type": "number"})), unclear, &[unclear]);
    }
}

#[test]
fn each_printed_form_converts_to_its_value() {
    let (tokens, mut random) = (byte_level(&[]), ChaCha8Rng::seed_from_u64(1));
    let amounts = schema(json!({"properties": {"a": {"type": "number"}, "b": {"type": "number"}}}));
    for _ in 0..1500 {
        let length = random.random_range(1..14);
        let whole = random.random_range(0..10_u64.pow(length));
        let cents = random.random_range(0..100);
        let marks =
            [("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("\u{a0}", "."), ("'", ".")];
        let (group, point) = marks.choose(&mut random).unwrap();
        let digits = Vec::from_iter(whole.to_string().chars());
        let groups = Vec::from_iter(digits.rchunks(3).rev().map(String::from_iter));
        let figure = format!("{}{point}{cents:02}", groups.join(group));
        let forms = [
            ("", "#"),
            ("", "$#"),
            ("", "# €"),
            ("", "RM #"),
            ("", "#kg"),
            ("", "\"£#\""),
            ("", "+#"),
            ("", "# US dollars"),
            ("-", "-#"),
            ("-", "(#)"),
            ("-", "#-"),
            ("-", "-$#"),
            ("-", "\"(# €)\""),
        ];
        let (sign, form) = forms.choose(&mut random).unwrap();
        let (printed, value) = (form.replace('#', &figure), format!("{sign}{whole}.{cents:02}"));
        let layout = [r#"{"a": #, "b": #}"#, r#"{"a":#,"b":#}"#, "{\n  \"a\": #,\n  \"b\": #\n}"]
            .choose(&mut random)
            .unwrap();
        let written = write(&tokens, &amounts, &layout.replace('#', &printed)).unwrap();
        assert_eq!(
            (written.text, written.warnings),
            (layout.replace('#', &value), vec![]),
            "{printed}"
        );
    }
}

#[test]
fn an_integer_ends_when_the_model_leaves_it() {
    let integer = schema(json!({"type": "integer"}));
    let cases: &[(_, _, &[_])] = &[
        (" 342 kg", "342", &[]),
        ("342\nnext", "342", &[]),
        ("1,024.00", "1024", &[]),
        ("1.234", "1234", AMBIGUOUS),
    ];
    assert_converts(&integer, cases);
    assert_converts(
        &integer,
        &[("1.250 million", "1250000", &[]), ("Rp 15.000", "15000", AMBIGUOUS)],
    );
    assert_converts(&integer, &[("12.7", "13", OUTSIDE), ("$3,126.29", "3126", OUTSIDE)]);
    let weight = schema(json!({"properties": {"kg": {"type": "integer"}}}));
    assert_converts(
        &weight,
        &[
            (r#"{"kg": 342; so"#, r#"{"kg": 342}"#, &[]),
            (r#"{"kg": 342, "more": 1}"#, r#"{"kg": 342 }"#, &[]),
        ],
    );
}

#[test]
fn a_pattern_of_digits_takes_a_printed_number() {
    assert_converts(
        &regex("[0-9]+"),
        &[(" 342 kg", "342", &[]), ("0042", "0042", &[]), ("1,024", "1024", &[])],
    );
    assert_converts(
        &regex("[0-9.]+"),
        &[(" $3,126.29.", "3126.29", &[]), ("3126.29.", "3126.29", &[]), ("1.2.3", "1.2.3", &[])],
    );
    assert_converts(&regex(r"\d+\.\d{2}"), &[("1.207,5 €", "1207.50", &[]), ("12", "12.00", &[])]);
    assert_converts(&regex(r"\d{5}"), &[("12345-", "12345", &[]), ("12,345", "12345", &[])]);
    assert_converts(
        &regex(r"\d{4,5}"),
        &[("123456", "12345", CUT), ("123", "1231", &["value_incomplete"])],
    );
    assert_converts(&regex(r"\+?\d+"), &[("+44 20 7946 0958", "+442079460958", &[])]);
    assert_invalid(&regex("[0-9.]+"), "-4.20", &["-4.20", "pattern"]);
    let price = schema(json!({"type": "string", "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}));
    assert_converts(&price, &[("\"$3,126.29\"", "\"3126.29\"", &[])]);
}

#[test]
fn a_number_inside_a_pattern_or_a_grammar_is_read_whole() {
    assert_converts(
        &regex(r"\$[0-9.]+"),
        &[("$3,126.29 in all", "$3126.29", &[]), ("$3,50", "$3.50", &[]), ("$3, or so", "$3", &[])],
    );
    let price = regex(r"\$[0-9]+\.[0-9]{2}");
    assert_converts(
        &price,
        &[("$1.207,85", "$1207.85", &[]), ("$0.125", "$0.12", CUT), ("$1.20.", "$1.20", &[])],
    );
    assert_converts(
        &regex("[0-9]+ kg"),
        &[("1 234 kg", "1234 kg", &[]), ("1,234kg", "1234 kg", &[])],
    );
    assert_converts(&regex(r"[0-9]+(\.[0-9]+)?%"), &[("12,5 %", "12.5%", &[])]);
    assert_converts(&regex("[0-9]+(,[0-9]+)*"), &[("10, 10, 11", "10,10,11", &[])]);
    assert_converts(&grammar("start: /[0-9]+/ (\"+\" /[0-9]+/)*"), &[("1 + 10", "1+10", &[])]);
    assert_converts(&price, &[("$1,207", "$1207.00", &[]), ("$1.20M", "$1200000.00", &[])]);
    assert_converts(&regex(r"\([0-9]+, [0-9]+\)"), &[("(100,100)", "(100, 100)", &[])]);
    assert_converts(&regex("[0-9]+kg"), &[("342 kg", "342kg", &[])]);
    let total = grammar("start: \"Total: \" NUMBER \";\"\n%import common.NUMBER");
    assert_converts(&total, &[("Total: 3,126.29;", "Total: 3126.29;", &[])]);
    assert_converts(&regex("[0-9]+(,[0-9]+)*;"), &[("3,126;", "3,126;", &[])]);
}

#[test]
fn json_in_a_grammar_is_converted_if_it_stands_alone_and_else_judged() {
    let (printed, json) = (r#"{"total": 3,126.29}"#, r#"{"total": 3126.29}"#);
    assert_converts(
        &grammar(r#"start: %json {"properties": {"total": {"type": "number"}}}"#),
        &[(printed, json, &[])],
    );
    let pair = grammar(r#"start: "=" %json {"type": "object", "minProperties": 2}"#);
    assert_converts(&pair, &[(r#"={"a":1,"b":2}"#, r#"={"a":1,"b":2}"#, &[])]);
    assert_invalid(&pair, r#"={"a":1,"a":2}"#, &["number of properties"]);
}

#[test]
fn a_model_that_wants_no_number_there_may_still_quote_one() {
    let (tokens, total) =
        (byte_level(&[]), schema(json!({"properties": {"total": {"type": "number"}}})));
    let settings = crate::sampler::SamplerSettings {
        converting: Some(Default::default()),
        ..tokens.settings()
    };
    let mut sampler =
        crate::sampler::Sampler::new(&tokens.vocabulary, settings, Some(&total), &[]).unwrap();
    for piece in ["{\"", "total", "\":"] {
        sampler.sample(&tokens.preferring(&[tokens.id(piece)])).unwrap();
    }
    let ranking = ["{", "\"", "1"].map(|piece| tokens.id(piece));
    assert_eq!(sampler.sample(&tokens.preferring(&ranking)).unwrap(), tokens.id("\""));
}

#[test]
fn in_an_array_a_bare_comma_separates_items() {
    assert_converts(
        &schema(json!({"type": "array", "items": {"type": "number"}})),
        &[
            ("[100,200,300,400]", "[100,200,300,400]", &[]),
            ("[+5,100]", "[5,100]", &[]),
            ("[3,126.29]", "[3,126.29]", AMBIGUOUS),
            ("[$3,126.29, $100,$7]", "[3126.29, 100,7]", &[]),
            (r#"["1,5", 1.234]"#, "[1.5, 1.234]", AMBIGUOUS),
            (r#"[1.234, "1,5"]"#, "[1.234, 1.5]", AMBIGUOUS),
        ],
    );
}

#[test]
fn no_number_is_endless_but_for_the_digits_that_are_demanded() {
    let (tokens, ones) = (byte_level(&[]), "1".repeat(300));
    for (constraint, start) in [
        (schema(json!({"type": "number", "maximum": 1000})), "3."),
        (schema(json!({"type": "integer"})), ""),
        (schema(json!({"type": "string", "format": "time"})), "\"14:30:05."),
        (schema(json!({"type": "string", "pattern": "^#[0-9]+$"})), "\"#"),
        (regex("[0-9.]+"), ""),
        (regex("#[0-9]+;"), "#"),
    ] {
        let written = write(&tokens, &constraint, &format!("{start}{ones}")).unwrap();
        assert!(written.text.len() < 50, "{constraint:?}: {written:?}");
    }
    assert_converts(&regex("[0-9]{70}"), &[(&ones[..70], &ones[..70], &[])]);
    assert_converts(
        &regex("#[0-9a-f]{70}"),
        &[(&format!("#{}", &ones[..70]), &format!("#{}", &ones[..70]), &[])],
    );
    assert_converts(
        &schema(json!({"type": "integer", "minimum": 1e60})),
        &[(&ones[..61], &ones[..61], &[])],
    );
}

#[test]
fn bounds_add_no_digits_to_a_valid_number_and_name_one_outside() {
    let within = |keywords: &str| {
        Constraint::of_schema_text(&format!(r#"{{"type": "number", {keywords}}}"#)).unwrap()
    };
    for (keywords, wanted, text, codes) in [
        (r#""exclusiveMinimum": 0"#, "0.50", "0.50", &[][..]),
        (r#""minimum": -100, "maximum": 100"#, "-0.50", "-0.50", &[]),
        (r#""minimum": 0, "maximum": 99.99"#, "99.9", "99.9", &[]),
        (r#""multipleOf": 0.5"#, "13.50", "13.50", &[]),
        (r#""multipleOf": 0.5"#, "13.6", "13.5", OUTSIDE),
        (r#""maximum": 1000"#, "3126.29", "1000", OUTSIDE),
        (r#""exclusiveMinimum": 0, "maximum": 0.5"#, "0.00", "0.01", OUTSIDE),
        (r#""exclusiveMaximum": 0"#, "-0", "-0.01", OUTSIDE),
        (r#""enum": [1234567890123456789]"#, "1234567890123456789", "1234567890123456789", &[]),
        (r#""const": 123456789012345678901234567891"#, "5", "123456789012345678901234567891", &[]),
        (r#""maximum": 18446744073709551617"#, "18446744073709551617", "18446744073709551617", &[]),
        (
            r#""maximum": 18446744073709551617"#,
            "18446744073709551618",
            "18446744073709551617",
            OUTSIDE,
        ),
    ] {
        assert_converts(&within(keywords), &[(wanted, text, codes)]);
    }
    let total =
        schema(json!({"properties": {"total": {"type": "number", "minimum": 0, "maximum": 1000}}}));
    for printed in ["$3,126.29", "1.2 million", "(12.50)"] {
        assert_invalid(&total, &format!(r#"{{"total": {printed}}}"#), &["/total", printed]);
    }
}

/// Numbers are thousandths in an `i128`, so that the expected verdicts owe nothing to our arithmetic.
#[test]
fn under_random_bounds_each_valid_number_can_end_and_no_other() {
    let (tokens, mut random) = (byte_level(&[]), ChaCha8Rng::seed_from_u64(2));
    let spelt = |value: i128, decimals: usize| {
        let text = format!(
            "{}{}.{:03}00",
            if value < 0 { "-" } else { "" },
            value.abs() / 1000,
            value.abs() % 1000
        );
        let shortest = text.trim_end_matches('0').len();
        text[..shortest.max(text.len() - 5 + decimals)].trim_end_matches('.').to_owned()
    };
    let thousandths = |text: &str| {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        assert!(fraction.trim_end_matches('0').len() <= 3, "{text}");
        format!("{whole}{:0<3}", &fraction[..fraction.len().min(3)]).parse::<i128>().unwrap()
    };
    let mut ended = 0;
    for _ in 0..400 {
        let centre = [0, 1_000, 99_990, 1 << 53, 1000 << 63, 1000 << 64, 10_i128.pow(30)]
            .choose(&mut random)
            .unwrap()
            * [1, -1].choose(&mut random).unwrap();
        let grain = *[10, 100, 1000].choose(&mut random).unwrap();
        let centre = centre / grain * grain;
        let (low, high) = (
            centre - grain * random.random_range(0..12),
            centre + grain * random.random_range(0..12),
        );
        let (is_above, is_below, is_integer) =
            (random.random(), random.random(), random.random_bool(0.3));
        let step = *[1, 1, 10, 250, 500, 3000].choose(&mut random).unwrap();
        let is_valid = |value: i128| {
            (low + i128::from(is_above)..=high - i128::from(is_below)).contains(&value)
                && value % step == 0
                && (!is_integer || value % 1000 == 0)
        };
        let text = format!(
            r#"{{"type": "{}", "{}": {}, "{}": {}{}}}"#,
            if is_integer { "integer" } else { "number" },
            if is_above { "exclusiveMinimum" } else { "minimum" },
            spelt(low, 0),
            if is_below { "exclusiveMaximum" } else { "maximum" },
            spelt(high, 0),
            if step > 1 { format!(r#", "multipleOf": {}"#, spelt(step, 0)) } else { String::new() },
        );
        let constraint = Constraint::of_schema_text(&text).unwrap();
        assert_eq!(tokens.sampler(&constraint).is_ok(), (low..=high).any(is_valid), "{text}");
        let near = [low, high, centre, centre / 3000 * 3000]
            .into_iter()
            .flat_map(|at| [0, 10, -10, 500, -1000].map(|by| at + by));
        for value in near
            .filter(|_| (low..=high).any(is_valid))
            .filter(|value| !is_integer || value % 1000 == 0)
        {
            let numeral =
                spelt(value, if is_integer { 0 } else { *[0, 2, 5].choose(&mut random).unwrap() });
            assert_eq!(
                tokens.can_write(&constraint, &numeral),
                is_valid(value),
                "{numeral} under {text}"
            );
            let written = write(&tokens, &constraint, &numeral).unwrap();
            if is_valid(value) {
                assert_eq!((&written.text, &written.codes()[..]), (&numeral, &[][..]), "{text}");
                ended += 1;
            } else {
                assert!(
                    is_valid(thousandths(&written.text)) && written.codes() == OUTSIDE,
                    "{written:?} under {text}"
                );
            }
        }
    }
    assert!(ended > 1000);
}
