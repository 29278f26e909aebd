//! Why a file that looks like JSON is none.

use std::fmt::Display;

use serde::de::IgnoredAny;

/// Adds to a JSON parser's `error` what an editor or a shell has done to `text`, if that shows.
pub fn with_cause(error: impl Display, text: &str) -> String {
    let Err(fault) = serde_json::from_str::<IgnoredAny>(text) else { return error.to_string() };
    // Elsewhere, such a character may rightly be a part of a string.
    let line = text.split('\n').nth(fault.line().saturating_sub(1)).unwrap_or_default();
    let from = line.floor_char_boundary(fault.column().saturating_sub(1));
    let cause = match line[from..].chars().next() {
        _ if text.starts_with("{\\rtf") => "it is rich text, and must be saved as plain text",
        _ if text.contains('\0') => "it has zero bytes, as UTF-16 does, and must be saved as UTF-8",
        Some('“' | '”' | '„') => "it has curly quotes, where JSON needs straight ones",
        Some('\u{a0}') => "it has a no-break space, where JSON needs a plain one",
        Some('\u{1a}') => "it has a Ctrl-Z, which `copy` adds unless it is given /b",
        _ if line[..from].ends_with('\r') => "its lines end with a carriage return alone",
        _ => return error.to_string(),
    };
    format!("{error} ({cause})")
}
