//! The fax codings of ITU-T T.4 and T.6. The `fax` crate supplies their code tables; its own
//! decoders lack two-dimensional Group 3 and plain Huffman rows.

use std::convert::Infallible;

use ::fax::BitReader;
use ::fax::maps::{Mode, black, mode, white};

use crate::image::fault::{Decoded, Fault};

const END_OF_LINE_ZEROS: usize = 11;

#[derive(Clone, Copy)]
pub(super) enum Coding {
    /// Run lengths alone. Each row starts at a multiple of so many bits.
    Huffman {
        row_alignment: usize,
    },
    Group3 {
        is_two_dimensional: bool,
    },
    Group4,
}

/// Sets the bits of the black runs in `rows`, and returns how many lines were lost.
///
/// Group 3 marks the end of each line, so a bad one costs only itself and those that are told by
/// it. As on a fax machine, the line above is repeated in their place.
pub(super) fn decode(coding: Coding, stored: &[u8], width: u32, rows: &mut [u8]) -> Decoded<usize> {
    let mut bits = Bits { bytes: stored, position: 0 };
    // The columns at which a row changes colour. It starts white.
    let (mut above, mut changes) = (Vec::new(), Vec::new());
    let (mut lost, mut is_above_lost, mut has_marks) = (0, false, false);
    let mut rows = rows.chunks_exact_mut(width.div_ceil(8) as usize);
    while let Some(row) = rows.next() {
        let is_relative = match coding {
            Coding::Huffman { row_alignment } => {
                bits.position = bits.position.next_multiple_of(row_alignment);
                false
            }
            Coding::Group3 { is_two_dimensional } => {
                has_marks = bits.skip_end_of_line();
                is_two_dimensional && !bits.take()
            }
            Coding::Group4 => true,
        };
        let start = bits.position;
        changes.clear();
        let outcome = if is_relative {
            relative_row(&mut bits, width, &above, &mut changes)
        } else {
            plain_row(&mut bits, width, &mut changes)
        };
        let fault = match (bits.is_past_the_end(), outcome) {
            (true, _) => Some(Fault::Truncated),
            (_, None) => Some(bad_line()),
            _ => (has_marks && rows.len() > 0 && !bits.is_at_end_of_line()).then(bad_line),
        };
        is_above_lost = fault.is_some() || (is_above_lost && is_relative);
        if let Some(fault) = fault {
            if !matches!(coding, Coding::Group3 { .. }) {
                return Err(fault);
            }
            bits.position = start;
            while !bits.is_at_end_of_line() {
                bits.position += 1;
            }
            // No mark follows the last line, and each bad line may have swallowed one.
            let is_last = rows.len() == 0 && matches!(fault, Fault::Damaged(_));
            if bits.position + END_OF_LINE_ZEROS > 8 * stored.len()
                && !is_last
                && rows.len() >= lost
            {
                return Err(fault);
            }
        }
        if is_above_lost {
            lost += 1;
        } else {
            std::mem::swap(&mut above, &mut changes);
        }
        for run in above.chunks(2) {
            blacken(row, run[0] as usize, run.get(1).copied().unwrap_or(width) as usize);
        }
    }
    Ok(lost)
}

pub(super) fn bad_line() -> Fault {
    Fault::damaged("a line of the fax does not add up")
}

fn blacken(row: &mut [u8], start: usize, end: usize) {
    let (from_start, to_end) = (0xFF >> (start % 8), 0xFF << (end.wrapping_neg() % 8));
    match &mut row[start / 8..end.div_ceil(8)] {
        [] => {}
        [only] => *only |= from_start & to_end,
        [first, middle @ .., last] => {
            *first |= from_start;
            middle.fill(0xFF);
            *last |= to_end;
        }
    }
}

fn plain_row(bits: &mut Bits<'_>, width: u32, changes: &mut Vec<u32>) -> Option<()> {
    let mut column = 0;
    while column < width {
        column += run(bits, changes, width - column)?;
        change_at(changes, column);
    }
    Some(())
}

/// A row that is told by how it differs from the one above.
fn relative_row(
    bits: &mut Bits<'_>,
    width: u32,
    above: &[u32],
    changes: &mut Vec<u32>,
) -> Option<()> {
    // `None` is the place before the first pixel.
    let mut column = None;
    let mut passed = 0;
    while column < Some(width) {
        passed += above[passed..].iter().take_while(|&&change| Some(change) <= column).count();
        // The next change above that leads away from the present colour.
        let next = passed + (passed + changes.len()) % 2;
        let change_above = |index: usize| above.get(index).copied().unwrap_or(width);
        let start = column.unwrap_or(0);
        column = Some(match mode::decode(bits)? {
            Mode::Pass => change_above(next + 1),
            Mode::Vertical(shift) => {
                let end = change_above(next).checked_add_signed(shift.into());
                change_at(changes, end.filter(|end| (start..=width).contains(end))?)
            }
            Mode::Horizontal => {
                let middle = start + run(bits, changes, width - start)?;
                change_at(changes, middle);
                let end = middle + run(bits, changes, width - middle)?;
                change_at(changes, end)
            }
            Mode::Extension | Mode::EOF => return None,
        });
    }
    Some(())
}

/// Two changes in one place are none, which keeps the list rising and no longer than the row.
fn change_at(changes: &mut Vec<u32>, column: u32) -> u32 {
    if changes.pop_if(|last| *last == column).is_none() {
        changes.push(column);
    }
    column
}

/// The length of a run in the colour that follows `changes`.
fn run(bits: &mut Bits<'_>, changes: &[u32], room: u32) -> Option<u32> {
    const SHORTEST_MAKE_UP: u16 = 64;
    let mut length = 0;
    while length <= room {
        let is_white = changes.len().is_multiple_of(2);
        let part = if is_white { white::decode(bits) } else { black::decode(bits) }?;
        length += u32::from(part);
        if part < SHORTEST_MAKE_UP {
            break;
        }
    }
    (length <= room).then_some(length)
}

/// Zeros follow the end. No code is made of those alone, so every loop stops there.
struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    fn is_past_the_end(&self) -> bool {
        self.position > 8 * self.bytes.len()
    }

    fn take(&mut self) -> bool {
        let bit = self.peek(1) == Some(1);
        self.position += 1;
        bit
    }

    fn is_at_end_of_line(&self) -> bool {
        self.peek(END_OF_LINE_ZEROS as u8) == Some(0)
    }

    /// Eleven zeros or more, then a one. Some writers leave out the first line's.
    fn skip_end_of_line(&mut self) -> bool {
        let is_there = self.is_at_end_of_line();
        while is_there && !self.take() && !self.is_past_the_end() {}
        is_there
    }
}

impl BitReader for Bits<'_> {
    type Error = Infallible;

    fn peek(&self, count: u8) -> Option<u16> {
        let byte = |index| self.bytes.get(self.position / 8 + index).copied().unwrap_or(0);
        let window = u32::from_be_bytes([byte(0), byte(1), byte(2), 0]) << (self.position % 8);
        Some((u64::from(window) << count >> 32) as u16)
    }

    fn consume(&mut self, count: u8) -> Result<(), Infallible> {
        self.position += usize::from(count);
        Ok(())
    }

    fn bits_to_byte_boundary(&self) -> u8 {
        (self.position.wrapping_neg() % 8) as u8
    }
}
