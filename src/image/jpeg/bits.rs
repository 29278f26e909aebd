//! A scan's bits, and its Huffman codes.

use super::MARKER;
use crate::image::fault::{Decoded, Fault};

/// Codes up to this long are found by one look-up.
const SHORT_BITS: usize = 10;
/// The step of a code that ends its block, which no coefficient's index reaches.
pub(super) const END_OF_BLOCK: u32 = 128;

/// A Huffman code with the value that follows it. No value is needed, so both are skipped at once.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
pub(super) struct Code {
    bits: u8,
    /// How far it moves through the coefficients of a sequential block.
    pub(super) step: u8,
    /// The zeros before its coefficient.
    pub(super) zeros: u8,
    /// The bits of its value.
    pub(super) size: u8,
}

impl Code {
    fn new(length: usize, symbol: u8) -> Self {
        let (zeros, size) = (symbol >> 4, symbol & 15);
        let step = if size == 0 && zeros < 15 { END_OF_BLOCK as u8 } else { zeros + 1 };
        Self { bits: length as u8 + size, step, zeros, size }
    }
}

pub(super) struct Table {
    /// The short codes, by the bits that start with them. The others have no bits here.
    short: [Code; 1 << SHORT_BITS],
    /// For each length: where its codes end when they are padded to 16 bits, and its symbols do.
    ends: [(usize, usize); 17],
    symbols: Vec<u8>,
}

impl Table {
    /// The four tables for DC come first in `tables`, then the four for AC.
    pub(super) fn read_all(mut segment: &[u8], tables: &mut [Option<Self>; 8]) -> Decoded<()> {
        while let Some(([name, counts @ ..], rest)) = segment.split_first_chunk::<17>() {
            segment = rest;
            let table = (segment.split_off(..counts.iter().copied().map(usize::from).sum()))
                .and_then(|symbols| Self::new(counts, symbols))
                .ok_or_else(|| Fault::damaged("a Huffman table does not add up"))?;
            tables[usize::from(name >> 4 & 1) * 4 + usize::from(name & 3)] = Some(table);
        }
        Ok(())
    }

    fn new(counts: &[u8; 16], symbols: &[u8]) -> Option<Self> {
        let (mut short, mut ends) = ([Code::default(); _], [(0, 0); 17]);
        for (length, count) in (1..).zip(counts.map(usize::from)) {
            let (code, index) = ends[length - 1];
            ends[length] = (code + (count << (16 - length)), index + count);
            if ends[length].0 > 1 << 16 {
                return None;
            }
            if length <= SHORT_BITS {
                let runs =
                    short[code >> (16 - SHORT_BITS)..].chunks_mut(1 << (SHORT_BITS - length));
                for (run, &symbol) in runs.zip(&symbols[index..][..count]) {
                    run.fill(Code::new(length, symbol));
                }
            }
        }
        Some(Self { short, ends, symbols: symbols.to_vec() })
    }

    /// Whether its code of all zeros says that a block's level is unchanged, or that it has ended.
    pub(super) fn zeros_are_blank(&self) -> bool {
        self.symbols.first() == Some(&0)
    }

    #[cold]
    fn long_code(&self, bits: usize) -> Option<Code> {
        let length = (SHORT_BITS + 1..17).find(|&length| bits < self.ends[length].0)?;
        let (first_code, first_index) = self.ends[length - 1];
        Some(Code::new(length, self.symbols[first_index + ((bits - first_code) >> (16 - length))]))
    }
}

/// The bits from the start of `data` to its first marker, and zeros after that.
///
/// Its methods are inlined, or take a copy, so that it stays in registers.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    data: &'a [u8],
    /// The first byte that is not yet in `held`.
    next: usize,
    /// The next `count` bits, from the highest down.
    held: u64,
    count: u32,
    /// How many zeros were added at the marker.
    padding: u32,
}

impl<'a> Bits<'a> {
    pub(super) fn new(data: &'a [u8]) -> Self {
        Self { data, next: 0, held: 0, count: 0, padding: 0 }
    }

    /// Holds at least 32 bits, which is enough for any code with its value.
    #[inline(always)]
    fn fill(&mut self) {
        const ONES: u64 = u64::MAX / 255;
        if self.count >= 32 {
            return;
        }
        if let Some(bytes) = self.data[self.next..].first_chunk() {
            let word = u64::from_be_bytes(*bytes);
            let has_marker = (!word).wrapping_sub(ONES) & word & (ONES << 7) != 0;
            if !has_marker {
                // What does not count yet is written again, to the same place, the next time.
                self.held |= word >> self.count;
                self.next += (63 - self.count as usize) / 8;
                self.count |= 56;
                return;
            }
        }
        while self.count < 32 {
            let (byte, length) = match self.data[self.next..] {
                [MARKER, 0, ..] => (MARKER, 2),
                [] | [MARKER, ..] => (0, 0),
                [byte, ..] => (byte, 1),
            };
            self.held |= u64::from(byte) << (56 - self.count);
            self.next += length;
            self.count += 8;
            self.padding += if length == 0 { 8 } else { 0 };
        }
    }

    /// No more than are held.
    #[inline(always)]
    fn consume(&mut self, count: u32) {
        self.held = self.held.wrapping_shl(count);
        self.count = self.count.wrapping_sub(count);
    }

    #[inline(always)]
    pub(super) fn number(&mut self, count: u8) -> u32 {
        self.fill();
        let number = self.held >> 32 >> (32 - count);
        self.consume(count.into());
        number as u32
    }

    #[inline(always)]
    pub(super) fn skip(&mut self, mut count: u32) {
        while count > self.count {
            count -= self.count;
            self.consume(self.count);
            self.fill();
        }
        self.consume(count);
    }

    #[inline(always)]
    pub(super) fn code(&mut self, table: &Table) -> Option<Code> {
        self.fill();
        let mut code = table.short[(self.held >> (64 - SHORT_BITS)) as usize];
        if code.bits == 0 {
            code = table.long_code((self.held >> 48) as usize)?;
        }
        self.consume(code.bits.into());
        Some(code)
    }

    #[inline(always)]
    pub(super) fn is_past_the_end(&self) -> bool {
        self.count < self.padding
    }

    /// The bytes of which some bit has been read.
    fn used(self) -> &'a [u8] {
        let unread = self.count.saturating_sub(self.padding) / 8;
        (0..unread).fold(&self.data[..self.next], |used, _| {
            used.strip_suffix(&[MARKER, 0]).unwrap_or(&used[..used.len() - 1])
        })
    }

    /// Whether all the bytes read since `start` are zeros.
    #[inline(always)]
    pub(super) fn are_zeros_since(self, start: Self) -> bool {
        // A held byte tells most blocks apart at once.
        start.held >> 56 == 0 && self.used()[start.used().len()..].iter().all(|&byte| byte == 0)
    }

    /// The marker, and all that follows it.
    pub(super) fn rest(self) -> &'a [u8] {
        let mut rest = &self.data[self.next..];
        while let [MARKER, 0, after @ ..] | [..=0xFE, after @ ..] = rest {
            rest = after;
        }
        rest
    }

    /// A writer fills the last byte with ones.
    fn is_filled(self) -> bool {
        self.held.leading_ones() >= self.count % 8
    }

    /// Whether nothing but such ones is left.
    pub(super) fn is_at_the_end(mut self) -> bool {
        self.fill();
        matches!(self.count.checked_sub(self.padding), Some(..8)) && self.is_filled()
    }

    /// Whether the bytes that remain after the last block are only a writer's padding. Cameras
    /// leave some, of any value, so their mere presence is no damage.
    ///
    /// Zeroed bytes use up blocks too early. But where `zeros_are_blank`, they are also how white
    /// paper is coded, and only the last byte's fill can tell.
    pub(super) fn ends_well(self, zeros_are_blank: bool) -> bool {
        const USUAL_SLACK: usize = 8;
        const HOLE: usize = 64;
        let (used, rest) = (self.used(), self.rest());
        let spare = &self.data[used.len()..self.data.len() - rest.len()];
        if spare.iter().filter(|&&byte| byte == MARKER).count() + USUAL_SLACK >= spare.len() {
            return true;
        }
        if spare.iter().all(|&byte| byte == 0) {
            // An unfinished download has no marker after its zeros.
            let is_paper = zeros_are_blank && (self.is_filled() || !rest.is_empty());
            return is_paper || !used.ends_with(&[0; 3]);
        }
        let has_hole = || used.split(|&byte| byte != 0).any(|zeros| zeros.len() >= HOLE);
        self.is_filled() && (zeros_are_blank || !has_hole())
    }
}
