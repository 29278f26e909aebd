//! How many values are right, and how well their confidences tell those from the wrong ones.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::row::Row;
use super::values::{Leaves, are_same, dotted, is_within, leaves};

const THRESHOLDS: [f64; 6] = [0.3, 0.5, 0.7, 0.8, 0.9, 0.95];

#[derive(Default)]
pub struct Accuracy {
    /// For each of the schema's fields, its columns. Only a list or a union has several.
    fields: IndexMap<String, IndexMap<String, Share>>,
    /// The confidence of each value that has one, and whether it is right.
    judged: Vec<(f64, bool)>,
    rows: usize,
}

#[derive(Clone, Copy, Default)]
struct Share {
    part: usize,
    whole: usize,
}

impl std::fmt::Display for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let percent = match self.whole {
            0 => "-".into(),
            whole => format!("{:.1}%", 100.0 * self.part as f64 / whole as f64),
        };
        write!(f, "{:>14} {percent:>6}", format!("{} of {}", self.part, self.whole))
    }
}

impl Accuracy {
    pub fn new(fields: &[String]) -> Self {
        Self {
            fields: fields.iter().map(|field| (field.clone(), IndexMap::new())).collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, expected: &RawValue, row: &Row<'_>) {
        self.rows += 1;
        let sides = [leaves(expected), row.value.map(leaves).unwrap_or_default()];
        for (field, columns) in &mut self.fields {
            for (pointer, column) in places(&sides, field) {
                let [wanted, given] =
                    sides.each_ref().map(|side| side.get(pointer).map_or("null", |leaf| leaf.json));
                let is_right = row.value.is_some() && are_same(wanted, given);
                let share = columns.entry(column.into()).or_default();
                (share.part, share.whole) = (share.part + usize::from(is_right), share.whole + 1);
                self.judged
                    .extend(row.confidence(pointer).map(|confidence| (confidence, is_right)));
            }
        }
    }

    pub fn report(mut self) -> String {
        let mut table = Vec::from_iter(
            self.fields.values().flatten().map(|(column, share)| (dotted(column), *share)),
        );
        let sum = |of: fn(&Share) -> usize| table.iter().map(|(_, share)| of(share)).sum();
        let all = Share { part: sum(|share| share.part), whole: sum(|share| share.whole) };
        table.push(("all fields".into(), all));
        let width = table.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let mut lines = vec![
            format!("rows compared: {}\n", self.rows),
            format!("{:width$} {:>14}", "field", "right"),
        ];
        lines.extend(table.iter().map(|(name, share)| format!("{name:width$} {share}")));

        lines.push(format!("\nconfidence {:>14} {:>21}", "pass", "right"));
        for threshold in THRESHOLDS {
            let passing = self.judged.iter().filter(|(confidence, _)| *confidence >= threshold);
            let (count, right) =
                (passing.clone().count(), passing.filter(|(_, is_right)| *is_right).count());
            let [pass, right] =
                [Share { part: count, whole: all.whole }, Share { part: right, whole: count }];
            lines.push(format!("   >= {threshold:.2} {pass} {right}"));
        }
        lines.push(match self.ranking() {
            Some(share) => {
                format!("\na right value outranks a wrong one {:.1}% of the time", 100.0 * share)
            }
            None => "\nranking needs both right and wrong values".into(),
        });
        lines.push("text is compared without regard to case, spacing and punctuation".into());
        lines.join("\n")
    }

    /// Over all pairs of a right and a wrong value. A tie counts half.
    fn ranking(&mut self) -> Option<f64> {
        self.judged.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut wins, mut rights, mut wrongs) = (0.0, 0.0, 0.0);
        for tied in self.judged.chunk_by(|a, b| a.0 == b.0) {
            let right = tied.iter().filter(|(_, is_right)| *is_right).count() as f64;
            let wrong = tied.len() as f64 - right;
            wins += right * (wrongs + wrong / 2.0);
            (rights, wrongs) = (rights + right, wrongs + wrong);
        }
        (rights * wrongs > 0.0).then(|| wins / (rights * wrongs))
    }
}

/// The pointer and column of each value that either side has in this field.
fn places<'a>(sides: &'a [Leaves<'_>; 2], field: &'a str) -> IndexMap<&'a str, &'a str> {
    let own = || sides.iter().flatten().filter(|(pointer, _)| is_within(pointer, field));
    // Against a list or an object, a null is judged by each part of that.
    let has_parts =
        |whole: &str| own().any(|(pointer, _)| pointer != whole && is_within(pointer, whole));
    let compared = own().filter(|(pointer, leaf)| leaf.json != "null" || !has_parts(pointer));
    let places = IndexMap::from_iter(compared.map(|(pointer, leaf)| (&**pointer, &*leaf.column)));
    if places.is_empty() { [(field, field)].into() } else { places }
}
