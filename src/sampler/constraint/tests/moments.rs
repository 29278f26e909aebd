//! Dates and times.

use jiff::ToSpan;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::writer::*;
use super::*;
use crate::sampler::DateOrder;
use crate::sampler::test_tokenizers::byte_level;

fn format(name: &str) -> Constraint {
    schema(json!({"type": "string", "format": name}))
}

#[test]
fn each_printed_form_converts_to_its_date_and_time() {
    const DATES: [&str; 14] = [
        "%Y-%m-%d",
        "%Y/%-m/%-d",
        "%Y%m%d",
        "%d/%m/%Y",
        "%-d.%-m.%Y",
        "%d-%m-%y",
        "%m/%d/%Y",
        "%-m/%-d/%y",
        "%d %b %Y",
        "%d-%^b-%y",
        "%d%b%Y",
        "%B %-d, %Y",
        "%A, %-d %B %Y",
        "%Y年%-m月%-d日",
    ];
    const TIMES: [&str; 4] = ["%H:%M:%S", "%-H:%M", "%-I:%M %p", "%I:%M:%S%P"];
    let (tokens, mut random) = (byte_level(&[]), ChaCha8Rng::seed_from_u64(3));
    for _ in 0..1000 {
        let seconds: i64 = random.random_range(0..99 * 365 * 86_400);
        let moment = jiff::civil::date(1969, 1, 1).at(0, 0, 0, 0) + seconds.seconds();
        let (date, time) =
            (*DATES.choose(&mut random).unwrap(), *TIMES.choose(&mut random).unwrap());
        let order = if date.starts_with("%m") || date.starts_with("%-m") {
            DateOrder::Mdy
        } else {
            DateOrder::Dmy
        };
        let iso_time = if time.contains("%S") { "%H:%M:%S" } else { "%H:%M:00" };
        for (name, form, iso) in [
            ("date", date.to_owned(), "%Y-%m-%d".to_owned()),
            ("time", time.into(), iso_time.into()),
            ("date-time", format!("{date} {time}"), format!("%Y-%m-%dT{iso_time}")),
        ] {
            let wanted = ["\"#\"", " #.", "#"]
                .choose(&mut random)
                .unwrap()
                .replace('#', &moment.strftime(&form).to_string());
            let written = write_in_order(&tokens, &format(name), &wanted, Some(order))
                .unwrap_or_else(|fault| panic!("{fault}"));
            assert_eq!(
                (written.text, written.warnings),
                (format!("\"{}\"", moment.strftime(&iso)), vec![]),
                "{wanted}"
            );
        }
    }
}

#[test]
fn dates_are_read_in_other_languages_and_beside_other_text() {
    assert_converts(
        &format("date"),
        &[
            ("3. März 2025", "\"2025-03-03\"", &[]),
            ("18 de octubre de 2024", "\"2024-10-18\"", &[]),
            ("Oct. 1st, '68", "\"2068-10-01\"", &[]),
            ("\"18/10/2024 14:30\"", "\"2024-10-18\"", &[]),
            ("\"14:30 18/10/2024\"", "\"2024-10-18\"", &[]),
            ("18102024", "\"2024-10-18\"", &[]),
            ("Oct 18 14:30:05 2024", "\"2024-10-18\"", &[]),
            ("14:30 OCT 18 2024", "\"2024-10-18\"", &[]),
            ("102024", "\"2024-10-20\"", &["ambiguous_date"]),
            ("29.02.2024", "\"2024-02-29\"", &[]),
            ("24-10-18", "\"2018-10-24\"", &["ambiguous_date"]),
        ],
    );
    assert_converts(
        &regex(r"\d{4}-\d{2}-\d{2}"),
        &[(" 18 Oct 2024.", "2024-10-18", &[]), ("1234-56-78", "1234-56-78", &[])],
    );
    assert_converts(&regex(r"\d\d:\d\d"), &[("2:30 PM", "14:30", &[])]);
}

#[test]
fn a_time_keeps_its_zone_and_gets_none() {
    assert_converts(
        &format("time"),
        &[
            ("\"14:30:05\"", "\"14:30:05\"", &[]),
            ("14:30:05,25+0530", "\"14:30:05.25+05:30\"", &[]),
            ("2 p.m. EST", "\"14:00:00-05:00\"", &[]),
            ("9.05 am", "\"09:05:00\"", &[]),
            ("2:30\u{202f}PM", "\"14:30:00\"", &[]),
            ("14.30 UTC", "\"14:30:00Z\"", &[]),
            ("09:00-12:00", "\"09:00:00\"", &[]),
            ("09:00 IST", "\"09:00:00\"", &["value_cut"]),
        ],
    );
    assert_converts(
        &format("date-time"),
        &[("\"18 Oct 2024\"", "\"2024-10-18T00:00:00\"", &["value_incomplete"])],
    );
    assert_converts(
        &format("date-time"),
        &[("2024-10-18T14:30-05:00", "\"2024-10-18T14:30:00-05:00\"", &[])],
    );
    let in_utc = schema(json!({"type": "string", "format": "date-time", "pattern": "Z$"}));
    assert_converts(&in_utc, &[("\"18 Oct 2024 14:30 UTC\"", "\"2024-10-18T14:30:00Z\"", &[])]);
    assert_invalid(&in_utc, "\"2024-10-18T14:30:05\"", &["no time zone"]);
    assert!(!byte_level(&[]).can_write(&format("time"), "\"14:30:05\""));
}

#[test]
fn an_impossible_moment_is_an_error_with_its_path() {
    let list =
        |name| schema(json!({"properties": {"at": {"items": {"type": "string", "format": name}}}}));
    for (name, printed) in [
        ("date", "31/02/2025"),
        ("date", "31/02/18"),
        ("date", "18 Oct 14:30"),
        ("date", "2025-02-29"),
        ("date", "October 2024"),
        ("time", "25:10"),
        ("time", "14:30 AM"),
    ] {
        assert_invalid(&list(name), &format!(r#"{{"at": ["{printed}"]}}"#), &["/at/0", printed]);
    }
}

#[test]
fn the_order_comes_from_the_option_then_from_earlier_dates_and_else_is_named() {
    let (tokens, dates) =
        (byte_level(&[]), schema(json!({"items": {"type": "string", "format": "date"}})));
    let read = |wanted, order| write_in_order(&tokens, &dates, wanted, order).unwrap();
    for (wanted, order, text) in [
        (r#"["03/04/2025"]"#, Some(DateOrder::Mdy), r#"["2025-03-04"]"#),
        (r#"["07/19/2025","03/04/2025"]"#, None, r#"["2025-07-19","2025-03-04"]"#),
        (r#"["19/07/2025","03/04/2025"]"#, None, r#"["2025-07-19","2025-04-03"]"#),
        (r#"["07/19/2025","03/04/2025"]"#, Some(DateOrder::Dmy), r#"["2025-07-19","2025-04-03"]"#),
        (r#"["04/04/2025"]"#, None, r#"["2025-04-04"]"#),
    ] {
        let written = read(wanted, order);
        assert_eq!((&*written.text, written.warnings), (text, vec![]));
    }
    let written = read(r#"["2025-07-19","03/04/2025"]"#, None);
    let [warning] = &written.warnings[..] else { panic!("{written:?}") };
    assert_eq!(
        (&*written.text, warning.code, warning.path.as_deref()),
        (r#"["2025-07-19","2025-04-03"]"#, "ambiguous_date", Some("/1"))
    );
    assert!(warning.message.contains("2025-04-03") && warning.message.contains("2025-03-04"));
}
