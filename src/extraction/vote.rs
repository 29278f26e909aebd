//! Choosing among the readings that several ways of asking gave. Agreement is what makes one sure.

use bigdecimal::BigDecimal;
use indexmap::IndexMap;

use super::reading::Reading;

/// A reading that is less likely than this is not the model's own, or is so long that any is.
pub(super) const UNLIKELY: f32 = 1e-3;
/// What a model may put at a string's end when it means to close its JSON.
const STRAY_MARKS: [char; 4] = [',', ';', '}', ' '];

/// The same for two spellings of one number, and for texts that differ only in case, spacing
/// and closing marks.
pub(super) fn gist(json: &str) -> String {
    if let Ok(number) = json.parse::<BigDecimal>() {
        return number.normalized().to_string();
    }
    let text = json.trim_end_matches(['"', ' ', '.']).trim_end_matches(STRAY_MARKS);
    text.to_lowercase().replace(char::is_whitespace, "")
}

/// The reading that most of `ways` ways of asking gave, and among equals the likeliest.
pub(super) fn winner(readings: Vec<Reading>, ways: usize) -> Option<Reading> {
    let mut alike = IndexMap::<String, (usize, f32, Reading)>::new();
    for reading in readings {
        let confidence = reading.confidence();
        let (votes, total, kept) =
            alike.entry(gist(&reading.json)).or_insert((0, 0.0, reading.clone()));
        (*votes, *total) = (*votes + usize::from(confidence >= UNLIKELY), *total + confidence);
        if kept.json.trim_end_matches('"').ends_with(STRAY_MARKS) {
            *kept = reading;
        }
    }
    let ranked = alike.into_values().rev();
    let (_, total, mut best) = ranked.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
    best.fields[0].1.confidence = total / ways as f32;
    Some(best)
}
