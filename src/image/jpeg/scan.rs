//! Counting a scan's blocks, by ITU-T T.81 annexes F and G. No pixel is computed.

use std::ops::Range;

use super::MARKER;
use super::bits::{Bits, END_OF_BLOCK, Table};
use crate::image::bounds::check_memory;
use crate::image::fault::{Decoded, Fault};

/// Each scan visits every block, so their number bounds the time. Writers use about ten.
const SCANS: usize = 256;

pub(super) struct Frame {
    size: (usize, usize),
    is_progressive: bool,
    components: Vec<Component>,
    scans: usize,
    /// Whether rows are coded below its stated height. Decoders leave them out.
    has_spare_rows: bool,
}

struct Component {
    id: u8,
    /// Its blocks across and down in one unit of an interleaved scan.
    sampling: (usize, usize),
    /// For each coefficient that has been sent, how many of its low bits are still to come.
    missing_bits: [Option<u8>; 64],
    /// For each block of a progressive picture, a bit for each coefficient that is not zero.
    nonzero: Vec<u64>,
}

/// The coefficients that a scan carries.
#[derive(Clone, Copy)]
struct Band {
    first: u32,
    last: u32,
    /// Whether it adds a bit to those that an earlier scan sent.
    refines: bool,
}

/// A block's tables for DC and for AC.
type Tables<'a> = (Option<&'a Table>, Option<&'a Table>);

impl Frame {
    pub(super) fn new(segment: &[u8], is_progressive: bool, file_bytes: usize) -> Decoded<Self> {
        let bad = || Fault::damaged("its frame header does not add up");
        let (&[_, h1, h0, w1, w0, count], rest) = segment.split_first_chunk().ok_or_else(bad)?;
        let size = (u16::from_be_bytes([w1, w0]).into(), u16::from_be_bytes([h1, h0]).into());
        let described = rest.as_chunks().0.get(..count.into()).ok_or_else(bad)?;
        let components = Vec::from_iter(described.iter().map(|&[id, sampling, _]| Component {
            id,
            sampling: (usize::from(sampling >> 4), usize::from(sampling & 15)),
            missing_bits: [None; 64],
            nonzero: Vec::new(),
        }));
        let is_sampled = |component: &Component| matches!(component.sampling, (1..=4, 1..=4));
        if !(1..=4).contains(&count) || !components.iter().all(is_sampled) {
            return Err(bad());
        }
        let frame = Self { size, is_progressive, components, scans: 0, has_spare_rows: false };
        // Each block of 64 pixels takes at least a bit.
        if file_bytes < frame.size.0 * frame.size.1 / (64 * 8) {
            return Err(Fault::Truncated);
        }
        Ok(frame)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.components.iter().all(|component| component.missing_bits == [Some(0); 64])
    }

    pub(super) fn has_every_component(&self) -> bool {
        self.components.iter().all(|component| component.missing_bits[0].is_some())
    }

    /// The length of the scan that starts `data`, or nothing if its blocks cannot be counted.
    pub(super) fn scan(
        &mut self,
        header: &[u8],
        tables: &[Option<Table>; 8],
        restart_interval: u16,
        data: &[u8],
    ) -> Decoded<Option<usize>> {
        let bad = || Fault::damaged("a scan's header does not add up");
        let [_, members @ .., first, last, bits] = header else { return Err(bad()) };
        // Some cameras write nonsense here for sequential scans, where it has no meaning.
        let (first, last, bits) =
            if self.is_progressive { (*first, *last, *bits) } else { (0, 63, 0) };
        let band = Band { first: first.into(), last: last.into(), refines: bits >> 4 != 0 };
        let members = members.as_chunks::<2>().0;
        let is_one_kind = !self.is_progressive || last == 0 || (first > 0 && members.len() == 1);
        if first > last || last > 63 || !is_one_kind || !(1..=4).contains(&members.len()) {
            return Err(bad());
        }
        self.scans += 1;
        if self.scans > SCANS {
            return Err(Fault::unsupported(format_args!("over {SCANS} scans")));
        }
        // The blocks of one unit: each one's component, and its tables.
        let (mut unit, mut taken) = (Vec::new(), Vec::new());
        for &[id, choice] in members {
            // Some writers give all the components one id.
            let mut free = (0..self.components.len()).filter(|index| !taken.contains(index));
            let Some(index) = free.find(|&index| self.components[index].id == id) else {
                return Ok(None);
            };
            taken.push(index);
            let dc = tables[usize::from(choice >> 4 & 3)].as_ref();
            let ac = tables[4 + usize::from(choice & 3)].as_ref();
            if (first == 0 && !band.refines && dc.is_none()) || (last > 0 && ac.is_none()) {
                return Ok(None);
            }
            let Component { sampling, missing_bits, .. } = &mut self.components[index];
            for missing in &mut missing_bits[first.into()..=last.into()] {
                if band.refines && *missing != Some(bits >> 4) {
                    return Err(Fault::damaged("a scan is missing"));
                }
                *missing = Some(bits & 15);
            }
            let blocks = if members.len() == 1 { 1 } else { sampling.0 * sampling.1 };
            unit.extend(std::iter::repeat_n((dc, ac), blocks));
        }
        let (across, down) = self.units(&taken);
        let units = across * down;
        if units == 0 {
            // The height comes in a marker after the scan.
            return Ok(None);
        }
        let nonzero = &mut self.components[taken[0]].nonzero;
        if first > 0 {
            check_memory(8 * units as u64)?;
            nonzero.resize(units, 0);
        }
        let interval = if restart_interval == 0 { units } else { restart_interval.into() };
        let is_blank = |table: Option<&Table>| table.is_some_and(Table::zeros_are_blank);
        let zeros_are_blank = first == 0
            && (band.refines
                || unit.iter().all(|&(dc, ac)| is_blank(dc) && (last == 0 || is_blank(ac))));
        let mut rest = data;
        for (count, start) in (0..units).step_by(interval).enumerate() {
            if count > 0 {
                rest = after_restart(rest, count - 1)?;
            }
            let (bits, end) = (Bits::new(rest), units.min(start + interval));
            let after = match unit[0] {
                (_, Some(ac)) if first > 0 => after_ac(bits, band, ac, &mut nonzero[start..end]),
                _ => after_units(bits, band, &unit, end - start),
            };
            let Some(bits) = after else {
                return Err(if bits.rest().len() < 2 { Fault::Truncated } else { lost_data() });
            };
            rest = bits.rest();
            if end == units && first == 0 && !band.refines && !rest.is_empty() {
                let limit = if restart_interval == 0 { usize::MAX } else { start + interval };
                self.has_spare_rows |= after_restart(rest, count).is_ok()
                    || are_whole_rows(bits, band, &unit, end..limit, across);
            }
            if !(end == units && self.has_spare_rows || bits.ends_well(zeros_are_blank)) {
                return Err(lost_data());
            }
        }
        Ok(Some(data.len() - rest.len()))
    }

    /// A scan of one component has a unit for each of its blocks. Others have one for each area
    /// that holds a whole number of blocks of every component.
    fn units(&self, members: &[usize]) -> (usize, usize) {
        let samplings = self.components.iter().map(|component| component.sampling);
        let finest = samplings.fold((1, 1), |a, b| (a.0.max(b.0), a.1.max(b.1)));
        let own = if let [only] = members { self.components[*only].sampling } else { (1, 1) };
        ((self.size.0 * own.0).div_ceil(8 * finest.0), (self.size.1 * own.1).div_ceil(8 * finest.1))
    }
}

fn lost_data() -> Fault {
    Fault::damaged("part of its data is lost or overwritten")
}

/// Restart markers are numbered from 0 to 7, round and round.
fn after_restart(data: &[u8], count: usize) -> Decoded<&[u8]> {
    match &data[data.iter().take_while(|&&byte| byte == MARKER).count()..] {
        [] => Err(Fault::Truncated),
        [marker, rest @ ..] if *marker == 0xD0 + (count % 8) as u8 => Ok(rest),
        _ => Err(lost_data()),
    }
}

/// Whether the bits that remain are some of the `units`, and end with a row of them.
fn are_whole_rows(
    mut bits: Bits<'_>,
    band: Band,
    unit: &[Tables<'_>],
    units: Range<usize>,
    across: usize,
) -> bool {
    for _ in units.step_by(across) {
        let Some(after) = after_units(bits, band, unit, across) else { break };
        if after.is_at_the_end() {
            return true;
        }
        bits = after;
    }
    false
}

/// Passes `count` units of a scan that has DC. Nothing if they do not add up.
fn after_units<'a>(
    start: Bits<'a>,
    band: Band,
    unit: &[Tables<'_>],
    count: usize,
) -> Option<Bits<'a>> {
    let mut bits = start;
    for _ in 0..count {
        for &(dc, ac) in unit {
            match (band.refines, band.last) {
                (true, _) => bits.skip(1),
                (_, 0) => _ = bits.code(dc?)?,
                _ => sequential_block(&mut bits, dc?, ac?)?,
            }
        }
        if bits.is_past_the_end() {
            return None;
        }
    }
    Some(bits)
}

#[inline(always)]
fn sequential_block(bits: &mut Bits<'_>, dc: &Table, ac: &Table) -> Option<()> {
    let start = *bits;
    bits.code(dc)?;
    let mut index = 1u32;
    loop {
        let code = bits.code(ac)?;
        index = index.wrapping_add(code.step.into());
        match index {
            ..=63 => {}
            END_OF_BLOCK.. => return Some(()),
            65.. if code.size > 0 => return None,
            // Zeroed bytes read as blocks with 63 equal coefficients, which no picture has.
            _ => return (!bits.are_zeros_since(start)).then_some(()),
        }
    }
}

/// Passes a block of a progressive scan of AC for each of `nonzero`.
fn after_ac<'a>(
    start: Bits<'a>,
    band: Band,
    table: &Table,
    nonzero: &mut [u64],
) -> Option<Bits<'a>> {
    let (mut bits, mut empty_blocks) = (start, 0);
    for nonzero in nonzero {
        if band.refines {
            refined_ac(&mut bits, band, table, nonzero, &mut empty_blocks)?;
        } else {
            first_ac(&mut bits, band, table, nonzero, &mut empty_blocks)?;
        }
        if bits.is_past_the_end() {
            return None;
        }
    }
    Some(bits)
}

/// `empty_blocks` counts those, from this one on, that have no more new coefficients in the band.
#[inline(always)]
fn first_ac(
    bits: &mut Bits<'_>,
    band: Band,
    table: &Table,
    nonzero: &mut u64,
    empty_blocks: &mut u32,
) -> Option<()> {
    let mut index = band.first;
    while *empty_blocks == 0 && index <= band.last {
        let code = bits.code(table)?;
        match (code.zeros, code.size) {
            (15, 0) => index += 16,
            (log, 0) => *empty_blocks = (1 << log) + bits.number(log),
            (zeros, _) => {
                index += u32::from(zeros);
                *nonzero |= (index <= band.last).then(|| 1 << index)?;
                index += 1;
            }
        }
    }
    *empty_blocks = empty_blocks.saturating_sub(1);
    Some(())
}

/// Here only coefficients that are still zero count as zeros. Each of the others takes one bit.
#[inline(always)]
fn refined_ac(
    bits: &mut Bits<'_>,
    band: Band,
    table: &Table,
    nonzero: &mut u64,
    empty_blocks: &mut u32,
) -> Option<()> {
    let mut ahead = (u64::MAX << band.first) & (u64::MAX >> (63 - band.last));
    while *empty_blocks == 0 && ahead != 0 {
        let code = bits.code(table)?;
        match (code.zeros, code.size) {
            (log @ ..15, 0) => *empty_blocks = (1 << log) + bits.number(log),
            (zeros, size @ (0 | 1)) => {
                let free =
                    (0..zeros).fold(ahead & !*nonzero, |free, _| free & free.wrapping_sub(1));
                let place = 1u64.checked_shl(free.trailing_zeros())?;
                bits.skip((*nonzero & ahead & (place - 1)).count_ones());
                *nonzero |= place * u64::from(size);
                ahead &= !(place | (place - 1));
            }
            _ => return None,
        }
    }
    if *nonzero & ahead != 0 {
        bits.skip((*nonzero & ahead).count_ones());
    }
    *empty_blocks = empty_blocks.saturating_sub(1);
    Some(())
}
