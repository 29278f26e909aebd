//! What the model wrote, and the edits that turn it into the answer's text.

use std::ops::Range;

use super::printed::DateOrder;
use crate::error::{Error, Result};
use crate::feedback::Warning;

/// It only grows, so that a trial is undone by going back to a [`Mark`].
#[derive(Clone, Default)]
pub(crate) struct Transcript {
    pub(super) printed: Vec<u8>,
    /// By rising end. One that covers earlier ones takes their place.
    edits: Vec<Edit>,
    remarks: Vec<Remark>,
    /// Where each accepted token ends.
    token_ends: Vec<usize>,
    /// No later token can change the text of the bytes before this.
    pub(super) settled: usize,
}

#[derive(Clone)]
struct Edit {
    range: Range<usize>,
    text: String,
}

#[derive(Clone)]
pub(super) enum Remark {
    Warning(Warning),
    /// Counts only if some number in the answer has a decimal comma.
    WarningBesideDecimalComma(Warning),
    DecimalComma,
    /// A date in digits that can only be read in this order.
    DateOrder(DateOrder),
    /// A value cannot be made valid, and so the answer fails.
    Fault(Error),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    pub printed: usize,
    edits: u32,
    remarks: u32,
}

impl Transcript {
    pub(super) fn mark(&self) -> Mark {
        let (edits, remarks) = (self.edits.len() as u32, self.remarks.len() as u32);
        Mark { printed: self.printed.len(), edits, remarks }
    }

    #[inline]
    pub(super) fn rewind(&mut self, mark: Mark) {
        self.printed.truncate(mark.printed);
        self.edits.truncate(mark.edits as usize);
        self.remarks.truncate(mark.remarks as usize);
    }

    pub(super) fn end_token(&mut self) {
        self.token_ends.push(self.printed.len());
    }

    pub(super) fn replace(&mut self, range: Range<usize>, text: &str) {
        if self.printed[range.clone()] != *text.as_bytes() {
            self.edits.push(Edit { range, text: text.into() });
        }
    }

    pub(super) fn remark(&mut self, remark: Remark) {
        // A value gets each kind of warning once.
        if let (Remark::Warning(new), Some(Remark::Warning(last))) = (&remark, self.remarks.last())
            && (new.code, &new.path) == (last.code, &last.path)
        {
            return;
        }
        self.remarks.push(remark);
    }

    /// Whether the answer's text ends in a digit.
    pub(super) fn ends_in_digit(&self) -> bool {
        let last = match self.edits.last().filter(|edit| edit.range.end == self.printed.len()) {
            Some(edit) => edit.text.as_bytes().last().or(self.printed[..edit.range.start].last()),
            None => self.printed.last(),
        };
        last.is_some_and(u8::is_ascii_digit)
    }

    pub(crate) fn date_order(&self) -> Option<DateOrder> {
        self.remarks.iter().rev().find_map(|remark| match remark {
            Remark::DateOrder(order) => Some(*order),
            _ => None,
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        self.remarks.iter().try_for_each(|remark| match remark {
            Remark::Fault(fault) => Err(fault.clone()),
            _ => Ok(()),
        })
    }

    pub(crate) fn warnings(&self) -> Vec<Warning> {
        self.warnings_beside(self.has_decimal_comma())
    }

    pub(crate) fn has_decimal_comma(&self) -> bool {
        self.remarks.iter().any(|remark| matches!(remark, Remark::DecimalComma))
    }

    /// `has_comma` says whether any number that was read with these has a decimal comma.
    pub(crate) fn warnings_beside(&self, has_comma: bool) -> Vec<Warning> {
        let warnings = self.remarks.iter().filter_map(|remark| match remark {
            Remark::Warning(warning) => Some(warning),
            Remark::WarningBesideDecimalComma(warning) if has_comma => Some(warning),
            _ => None,
        });
        warnings.cloned().collect()
    }

    /// How many printed bytes the first `tokens` tokens have.
    pub(crate) fn end_of(&self, tokens: usize) -> usize {
        tokens.checked_sub(1).map_or(0, |last| self.token_ends[last])
    }

    pub(crate) fn settled(&self) -> usize {
        self.settled
    }

    /// The answer's text for these printed bytes.
    pub(crate) fn text(&self, range: Range<usize>) -> Vec<u8> {
        let (mut text, mut at) = (Vec::new(), range.start);
        for edit in self.edits_within(&range) {
            text.extend(&self.printed[at..edit.range.start]);
            text.extend(edit.text.as_bytes());
            at = edit.range.end;
        }
        text.extend(&self.printed[at..range.end]);
        text
    }

    /// Where the printed byte at `offset` falls in the [text](Self::text) of `range`. The bytes of
    /// a converted value share out its new spelling.
    pub(crate) fn position(&self, range: &Range<usize>, offset: usize) -> usize {
        let (mut position, mut at) = (0, range.start);
        for edit in
            self.edits_within(range).into_iter().take_while(|edit| edit.range.start < offset)
        {
            position += edit.range.start - at;
            at = edit.range.end.min(offset);
            let share = (at - edit.range.start) * edit.text.len() / edit.range.len().max(1);
            position += edit.text.floor_char_boundary(share);
        }
        position + offset - at
    }

    pub(crate) fn printed(&self, range: Range<usize>) -> &[u8] {
        self.printed.get(range).unwrap_or_default()
    }

    /// The printed bytes of a value that has these bytes of the whole text.
    pub(crate) fn printed_range(&self, text: Range<usize>) -> Range<usize> {
        let mut printed = text.clone();
        let (mut position, mut at) = (0, 0);
        for edit in self.edits_within(&(0..self.printed.len())) {
            let start = position + edit.range.start - at;
            (position, at) = (start + edit.text.len(), edit.range.end);
            if text.start >= position && text.start > start {
                printed.start = at + text.start - position;
            } else if text.start >= start {
                printed.start = edit.range.start;
            }
            if text.end > start {
                printed.end = at + text.end.saturating_sub(position);
            }
        }
        printed
    }

    fn edits_within(&self, range: &Range<usize>) -> Vec<&Edit> {
        let first = self.edits.partition_point(|edit| edit.range.end <= range.start);
        let mut edits: Vec<&Edit> = Vec::new();
        let inside = |edit: &&Edit| range.start <= edit.range.start && edit.range.end <= range.end;
        for edit in self.edits[first..].iter().filter(inside) {
            edits.truncate(edits.partition_point(|earlier| earlier.range.start < edit.range.start));
            edits.push(edit);
        }
        edits
    }
}
