//! Printed numbers inside a pattern or a grammar.
//!
//! Where the model goes on with a number in a way that the grammar refuses, its bytes are held back
//! from the parser. When the number ends, the parser gets it in a spelling that it takes.

use super::GrammarFollower;
use crate::error::Result;
use crate::sampler::constraint::printed::{self, is_scale_word, number};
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
        let has_mark = longer.iter().any(|byte| MARKS.contains(byte));
        let is_scale = str::from_utf8(bytes).is_ok_and(|word| is_scale_word(word.trim_start()));
        let goes_on = is_number_start(&longer) && has_mark || is_number_start(open) && is_scale;
        if open.is_empty() || bytes.is_empty() || !goes_on || open.len() >= number::MOST_DIGITS {
            return false;
        }
        // So many digits and no more are a code.
        let is_amount = open.iter().any(|byte| MARKS.contains(byte))
            || self.held.is_some()
            || self.earley.admitted(b"0") + self.earley.admitted(b".") > 0;
        self.held.is_some() || is_amount && self.earley.admitted(bytes) < bytes.len()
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
        let mut spellings = number::spellings(&reading).into_iter().filter(|_| !reading.is_cut);
        let spelling = spellings.find(|text| self.earley.admitted(text.as_bytes()) == text.len());
        let remarks = match spelling {
            Some(_) => reading.conversion.remarks,
            None if figure.ends_with(char::is_alphabetic) => return Err(fault(printed::NO_MATCH)),
            None => vec![Remark::Warning(printed::cut(kept))],
        };
        let mut spelling = spelling.unwrap_or_else(|| kept.into());
        // A space after the number may be the grammar's own.
        if written.ends_with(' ')
            && self.earley.admitted(format!("{spelling} ").as_bytes()) > spelling.len()
        {
            spelling.push(' ');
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
