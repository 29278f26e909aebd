//! The lines that `ocelli extract` reads: those of its own output, and of an `--expect` file.

use serde_json::json;

use super::Dice;
use super::extract::accuracy::Accuracy;
use super::extract::cells::Columns;
use super::extract::expected::Expected;
use super::extract::row::{Row, is_half_written};
use super::extract::values::{are_same, leaves};

const KEYS: [&str; 9] =
    ["source", "page", "start", "end", "value", "error", "fields", "confidence", "/a"];

fn line(dice: &mut Dice<'_>) -> Vec<u8> {
    let value = json!({ "a": format!("{}{}", dice.pick(&["", "=", " -", "\t"]), dice.text()), "b": { "c": dice.json(3) } });
    let fields = json!({ "/a": { "confidence": dice.number() }, "/b": { "confidence": 0.5 } });
    let mut row = json!({ "source": dice.text(), "page": 1, "value": value, "fields": fields, "produced_by": {} });
    dice.some(2, |dice| dice.edit(&mut row, &KEYS));
    let mut line = row.to_string().into_bytes();
    for _ in 0..dice.below(8).saturating_sub(5) {
        let at = dice.below(line.len().max(1)).min(line.len());
        line.splice(at..line.len().min(at + dice.below(3)), dice.bytes(2).iter().copied());
    }
    line
}

pub fn fuzz(dice: &mut Dice<'_>) {
    let (output, label) = (line(dice), line(dice));
    let expected = Expected::parse(&label).ok().flatten().and_then(|expected| expected.value);
    let Some(row) = str::from_utf8(&output).ok().and_then(Row::parse) else { return };
    assert!(!is_half_written(&output));
    if output.starts_with(b"{\"source\":") {
        assert!(is_half_written(&output[..dice.below(output.trim_ascii_end().len())]));
    }

    let fields = ["/a".into(), "/b/c".into(), format!("/{}", dice.text())];
    let mut columns = Columns::new(&fields);
    columns.has_times = row.start.is_some();
    let table = columns.header() + &columns.line(&row);
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(table.as_bytes());
    let records = Vec::from_iter(reader.records().map(Result::unwrap));
    assert_eq!(
        (records.len(), records[0].len()),
        (2, if columns.has_times { 11 } else { 9 }),
        "{table}"
    );
    for cell in records.iter().flatten() {
        let is_active = cell.trim_start().starts_with(['=', '+', '-', '@']);
        assert!(!is_active || cell.parse::<f64>().is_ok(), "{table}");
    }

    let mut accuracy = Accuracy::new(&fields);
    for value in expected.into_iter().chain(row.value) {
        assert!(leaves(value).values().all(|leaf| are_same(leaf.json, leaf.json)));
        accuracy.add(value, &row);
    }
    assert!(!accuracy.report().contains("NaN%"));
}
