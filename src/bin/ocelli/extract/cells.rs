//! A row as a line of CSV that a spreadsheet neither runs nor respells.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::row::Row;
use super::values::{dotted, value_at};

/// A spreadsheet rounds a number that has more.
const EXACT_DIGITS: usize = 15;

/// Formulas, and our own mark, so that taking one mark off always gives the text back.
static ACTIVE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:'|[\s\p{Cc}\p{Cf}]*[-=+@＝＋－＠\t\r])"));
/// The same where a spreadsheet that splits at semicolons or tabs would start a cell.
static ACTIVE_WITHIN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([;\t\r\n][ "]*)(['=+@-])"#));
/// What a spreadsheet may take for a number, a date or a time.
static CONVERTIBLE: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?";
    let others = format!(r"(?:[\s.,:/%()+\p{{Sc}}-]|{month}|[ap]m)*");
    pattern(&format!(r"(?i)^{others}(?:[0-9]e?{others})+$"))
});
/// Of those, what it shows as it is written: a short whole number. And a date, which it should take.
static HARMLESS: LazyLock<Regex> =
    LazyLock::new(|| pattern("^(?:0|[1-9][0-9]{0,10}|[0-9]{4}-(?:0[1-9]|1[0-2])-[0-3][0-9])$"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a fixed pattern")
}

pub struct Columns {
    /// As JSON Pointers.
    fields: Vec<String>,
    /// Whether there are columns for a window's start and end.
    pub has_times: bool,
}

impl Columns {
    pub fn new(fields: &[String]) -> Self {
        Self { fields: fields.into(), has_times: false }
    }

    /// With the byte-order mark, by which Excel knows UTF-8.
    pub fn header(&self) -> String {
        let place = ["source", "page", "start", "end"].map(String::from)[..self.places()].to_vec();
        let mut taken = HashSet::<_>::from_iter(place.iter().cloned().chain(["error".into()]));
        let mut unique = |mut name: String| {
            while !taken.insert(name.to_lowercase()) {
                name.insert_str(0, "value.");
            }
            name
        };
        let names = Vec::from_iter(self.fields.iter().map(|field| unique(dotted(field))));
        let confidences =
            Vec::from_iter(names.iter().map(|name| unique(format!("{name}.confidence"))));
        let all = [place, names, confidences, vec!["error".into()]];
        format!("\u{feff}{}", line_of(all.iter().flatten().map(|name| text_cell(name))))
    }

    pub fn line(&self, row: &Row<'_>) -> String {
        let page = row.page.map(|page| page.to_string());
        let [start, end] = [row.start, row.end].map(|time| time.map(|time| time.to_string()));
        let place = [Some(text_cell(&row.source)), page, start, end];
        let values =
            self.fields.iter().map(|field| Some(value_cell(value_at(row.value?, field)?.get())));
        let confidences =
            self.fields.iter().map(|field| Some(format!("{:.4}", row.confidence(field)?)));
        let error = row
            .error
            .as_ref()
            .map(|error| text_cell(&format!("{}: {}", error.kind, error.message)));
        let cells = place.into_iter().take(self.places()).chain(values).chain(confidences);
        line_of(cells.chain([error]).map(Option::unwrap_or_default))
    }

    /// How many columns say what a row is about.
    fn places(&self) -> usize {
        if self.has_times { 4 } else { 2 }
    }
}

fn value_cell(json: &str) -> String {
    if let Ok(text) = serde_json::from_str::<String>(json) {
        return text_cell(&text);
    }
    let digits = json.split(['e', 'E']).next().unwrap_or(json).replace(['-', '.'], "");
    match json.as_bytes() {
        b"null" => String::new(),
        [b'-' | b'0'..=b'9', ..] if digits.trim_matches('0').len() > EXACT_DIGITS => {
            format!("'{json}")
        }
        _ => json.into(),
    }
}

fn text_cell(text: &str) -> String {
    let is_at_risk =
        ACTIVE.is_match(text) || CONVERTIBLE.is_match(text) && !HARMLESS.is_match(text);
    if is_at_risk { format!("'{text}") } else { text.into() }
}

fn line_of(cells: impl Iterator<Item = String>) -> String {
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    let cells = cells.map(|cell| ACTIVE_WITHIN.replace_all(&cell, "$1'$2").into_owned());
    writer.write_record(cells).expect("memory can be written");
    String::from_utf8(writer.into_inner().expect("memory can be written"))
        .expect("the cells are text")
}
