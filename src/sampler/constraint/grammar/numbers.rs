//! Printed numbers inside a pattern or a grammar.
//!
//! Where the model goes on with a number in a way that the grammar refuses, its bytes are held back
//! from the parser. When the number ends, the parser gets it in a spelling that it takes.

use super::GrammarFollower;
use crate::error::Result;
use crate::sampler::constraint::printed::{self, is_currency, is_scale_word, number};
use crate::sampler::constraint::transcript::Remark;

const MARKS: &[u8] = b"., ";

impl GrammarFollower {
    /// The number that the text ends in, with any separator after it.
    pub(super) fn open_number(&self) -> &[u8] {
        &self.transcript.printed[self.transcript.settled..]
    }

    /// Settles all the text but for a number at its end.
    pub(super) fn settle(&mut self) {
        let open = self.open_number();
        let mut starts = open.len().saturating_sub(number::MOST_DIGITS)..open.len();
        self.transcript.settled +=
            starts.find(|&start| is_number_start(&open[start..])).unwrap_or(open.len());
    }

    /// Whether the parser must not go on by itself, as the model may add a group of digits.
    pub(super) fn is_between_digits(&self) -> bool {
        self.held.is_some() || self.open_number().last().is_some_and(|last| MARKS.contains(last))
    }

    /// Whether `bytes` are to be held back.
    pub(super) fn holds(&mut self, bytes: &[u8]) -> bool {
        let open = self.open_number();
        let longer = [open, bytes].concat();
        let has_mark = |text: &[u8]| text.iter().any(|byte| MARKS.contains(byte));
        let goes_on = is_number_start(&longer) && has_mark(&longer) || self.is_scale(bytes);
        if open.is_empty() || bytes.is_empty() || !goes_on || open.len() >= number::MOST_DIGITS {
            return false;
        } else if self.held.is_some() {
            return true;
        } else if open.contains(&b',') {
            // The grammar took that comma, so it separates items.
            return false;
        }
        // So many digits and no more are a code.
        let is_amount =
            has_mark(open) || self.earley.admitted(b"0") + self.earley.admitted(b".") > 0;
        is_amount
            && [bytes, &bytes.to_ascii_lowercase()]
                .iter()
                .all(|text| self.earley.admitted(text) < text.len())
    }

    /// Whether a token is surely a scale: ` mill` may be the start of a unit, and so may `k`.
    fn is_scale(&self, token: &[u8]) -> bool {
        let before = String::from_utf8_lossy(
            &self.transcript.printed
                [self.transcript.settled.saturating_sub(3)..self.transcript.settled],
        );
        match str::from_utf8(token).unwrap_or_default().trim_start() {
            "mill" | "mille" | "mila" | "lac" => false,
            "k" | "K" | "M" => before.ends_with(is_currency) && !token.starts_with(b" "),
            word => is_scale_word(word),
        }
    }

    /// Gives the parser the held number. If no spelling fits, it keeps the part that it had.
    pub(super) fn release(&mut self) -> Result<()> {
        let Some(held) = self.held.take() else { return Ok(()) };
        let (start, end) = (self.transcript.settled, self.transcript.printed.len());
        let written = String::from_utf8_lossy(self.open_number()).into_owned();
        let (kept, figure) = (&written[..held - start], written.trim_end_matches(['.', ',', ' ']));
        self.transcript.settled = end;
        if figure.len() <= kept.len() {
            self.transcript.replace(held..end, "");
            return Ok(());
        }
        let fault = |why| printed::fault(written.as_bytes(), None, why);
        let reading = number::read(figure, false).map_err(fault)?;
        self.earley.rollback(kept.len())?;
        let mut spellings = number::spellings(&reading);
        spellings
            .retain(|text| !reading.is_cut && self.earley.admitted(text.as_bytes()) == text.len());
        // Where the grammar wants cents and none were printed, they are zeros.
        let completes = |text: &&String| {
            let mut ahead = self.earley.clone();
            ahead.push(text.as_bytes()).is_ok() && ahead.is_accepting()
        };
        let spelling = spellings.iter().find(completes).or(spellings.first()).cloned();
        let remarks = match spelling {
            Some(_) => reading.conversion.remarks,
            None if figure.ends_with(char::is_alphabetic) => return Err(fault(printed::NO_MATCH)),
            None => vec![Remark::Warning(printed::cut(kept))],
        };
        let mut spelling = spelling.unwrap_or_else(|| kept.into());
        // A space or a comma after the number may be the grammar's own. A full stop ends a sentence.
        let longer = format!("{spelling}{}", written[figure.len()..].trim_end_matches('.'));
        if self.earley.admitted(longer.as_bytes()) == longer.len() {
            spelling = longer;
        }
        self.transcript.replace(start..end, &spelling);
        remarks.into_iter().for_each(|remark| self.transcript.remark(remark));
        self.earley.push(spelling.as_bytes())
    }
}

/// Digits, with single separators among or after them.
fn is_number_start(text: &[u8]) -> bool {
    let is_sound = |pair: &[u8]| {
        pair[1].is_ascii_digit() || pair[0].is_ascii_digit() && MARKS.contains(&pair[1])
    };
    text.first().is_some_and(u8::is_ascii_digit) && text.windows(2).all(is_sound)
}
