//! A scan's bits, and its Huffman codes.

use super::MARKER;
use crate::image::fault::{Decoded, Fault};

/// Codes up to this long are found by one look-up.
const SHORT_BITS: usize = 9;

pub(super) struct Table {
    /// A short code's length and symbol, by the bits that start with it. Length 0 for the others.
    short: Vec<(u8, u8)>,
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
        let (mut short, mut ends) = (Vec::new(), [(0, 0); 17]);
        for (length, count) in (1..).zip(counts.map(usize::from)) {
            let (code, index) = ends[length - 1];
            ends[length] = (code + (count << (16 - length)), index + count);
            if ends[length].0 > 1 << 16 {
                return None;
            }
            for &symbol in symbols[index..][..count].iter().filter(|_| length <= SHORT_BITS) {
                short.extend(std::iter::repeat_n(
                    (length as u8, symbol),
                    1 << (SHORT_BITS - length),
                ));
            }
        }
        short.resize(1 << SHORT_BITS, (0, 0));
        Some(Self { short, ends, symbols: symbols.to_vec() })
    }

    fn find(&self, bits: usize) -> Option<(u8, u8)> {
        if let found @ (1.., _) = self.short[bits >> (16 - SHORT_BITS)] {
            return Some(found);
        }
        let length = (SHORT_BITS + 1..=16).find(|&length| bits < self.ends[length].0)?;
        let (first_code, first_index) = self.ends[length - 1];
        Some((length as u8, self.symbols[first_index + ((bits - first_code) >> (16 - length))]))
    }
}

/// The bits from one marker to the next.
pub(super) struct Bits {
    /// Without the zero that follows each 0xFF in the file.
    pub(super) bytes: Vec<u8>,
    pub(super) position: usize,
}

impl Bits {
    /// Takes the bytes before the next marker out of `data`.
    pub(super) fn until_marker(data: &mut &[u8]) -> Self {
        let mut bytes = Vec::new();
        loop {
            let plain = data.iter().position(|&byte| byte == MARKER).unwrap_or(data.len());
            bytes.extend_from_slice(&data[..plain]);
            *data = &data[plain..];
            let Some(rest) = data.strip_prefix(&[MARKER, 0]) else {
                return Self { bytes, position: 0 };
            };
            bytes.push(MARKER);
            *data = rest;
        }
    }

    /// The next 16 bits, with zeros past the end.
    fn peek(&self) -> usize {
        let at = self.position / 8;
        let window = match self.bytes.get(at..at + 3) {
            Some(&[first, second, third]) => [0, first, second, third],
            _ => {
                [usize::MAX, at, at + 1, at + 2].map(|at| self.bytes.get(at).copied().unwrap_or(0))
            }
        };
        (u32::from_be_bytes(window) >> (8 - self.position % 8) & 0xFFFF) as usize
    }

    pub(super) fn number(&mut self, count: u8) -> u32 {
        let number = self.peek() >> (16 - count);
        self.skip(count.into());
        number as u32
    }

    pub(super) fn skip(&mut self, count: u32) {
        self.position += count as usize;
    }

    pub(super) fn symbol(&mut self, table: &Table) -> Option<u8> {
        let (length, symbol) = table.find(self.peek())?;
        self.skip(length.into());
        Some(symbol)
    }

    pub(super) fn is_past_the_end(&self) -> bool {
        self.position > 8 * self.bytes.len()
    }

    /// Whether all the bytes read from the bit `start` on are zeros.
    pub(super) fn are_zeros_since(&self, start: usize) -> bool {
        let bytes = self.bytes.get(start / 8..self.position.div_ceil(8));
        bytes.is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0))
    }

    /// Whether the bytes that remain after the last block are only a writer's padding. Cameras
    /// leave some, of any value, so their mere presence is no damage.
    pub(super) fn ends_well(&self) -> bool {
        const USUAL_SLACK: usize = 8;
        const HOLE: [u8; 64] = [0; 64];
        let (used, spare) = self.bytes.split_at(self.position.div_ceil(8));
        if spare.len() <= USUAL_SLACK {
            return true;
        }
        // A writer fills the last byte with ones.
        let fill = (1 << (self.position.wrapping_neg() % 8)) - 1;
        let is_filled = used.last().is_some_and(|last| last & fill == fill);
        if spare.iter().all(|&byte| byte == 0) {
            return !used.ends_with(&[0, 0]);
        }
        is_filled && !used.windows(HOLE.len()).any(|window| window == HOLE)
    }
}
