//! Counting a scan's blocks, by ITU-T T.81 annexes F and G. No pixel is computed.

use super::MARKER;
use super::bits::{Bits, Table};
use crate::image::bounds::check_memory;
use crate::image::fault::{Decoded, Fault};

/// Each scan visits every block, so their number bounds the time. Writers use about ten.
const SCANS: usize = 256;

pub(super) struct Frame {
    size: (usize, usize),
    is_progressive: bool,
    components: Vec<Component>,
    scans: usize,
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
        let frame = Self { size, is_progressive, components, scans: 0 };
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
        let units = self.units(&taken);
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
        let mut rest = data;
        for (count, start) in (0..units).step_by(interval).enumerate() {
            if count > 0 {
                rest = after_restart(rest, count - 1)?;
            }
            let (mut bits, mut empty_blocks) = (Bits::until_marker(&mut rest), 0);
            let is_sound = (start..units.min(start + interval)).all(|index| {
                unit.iter().all(|&(dc, ac)| {
                    let block = match (band.first, band.refines, ac) {
                        (0, ..) => block_with_dc(&mut bits, band, dc, ac),
                        (_, _, None) => None,
                        (_, false, Some(ac)) => {
                            first_ac(&mut bits, band, ac, &mut nonzero[index], &mut empty_blocks)
                        }
                        (_, true, Some(ac)) => {
                            refined_ac(&mut bits, band, ac, &mut nonzero[index], &mut empty_blocks)
                        }
                    };
                    block.is_some() && !bits.is_past_the_end()
                })
            });
            if !is_sound && rest.len() < 2 {
                return Err(Fault::Truncated);
            }
            if !is_sound || !bits.ends_well() {
                return Err(lost_data());
            }
        }
        Ok(Some(data.len() - rest.len()))
    }

    /// A scan of one component has a unit for each of its blocks. Others have one for each area
    /// that holds a whole number of blocks of every component.
    fn units(&self, members: &[usize]) -> usize {
        let samplings = self.components.iter().map(|component| component.sampling);
        let finest = samplings.fold((1, 1), |a, b| (a.0.max(b.0), a.1.max(b.1)));
        let own = if let [only] = members { self.components[*only].sampling } else { (1, 1) };
        (self.size.0 * own.0).div_ceil(8 * finest.0) * (self.size.1 * own.1).div_ceil(8 * finest.1)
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

/// A symbol for AC: the zeros before a coefficient, and the bits of its value.
fn zeros_and_size(bits: &mut Bits, table: &Table) -> Option<(u8, u8)> {
    bits.symbol(table).map(|symbol| (symbol >> 4, symbol & 15))
}

/// A whole sequential block, or the DC of a progressive one.
fn block_with_dc(
    bits: &mut Bits,
    band: Band,
    dc: Option<&Table>,
    ac: Option<&Table>,
) -> Option<()> {
    let start = bits.position;
    let size = if band.refines { 1 } else { bits.symbol(dc?)? };
    bits.skip(size.into());
    let mut index = 1;
    while index <= band.last {
        match zeros_and_size(bits, ac?)? {
            (15, 0) => index += 16,
            (_, 0) => return Some(()),
            (zeros, size) => {
                index += u32::from(zeros) + 1;
                bits.skip(size.into());
                if index > 64 {
                    return None;
                }
            }
        }
    }
    // Zeroed bytes read as blocks with 63 equal coefficients, which no picture has.
    (band.last == 0 || !bits.are_zeros_since(start)).then_some(())
}

/// `empty_blocks` counts those, from this one on, that have no more new coefficients in the band.
fn first_ac(
    bits: &mut Bits,
    band: Band,
    table: &Table,
    nonzero: &mut u64,
    empty_blocks: &mut u32,
) -> Option<()> {
    let mut index = band.first;
    while *empty_blocks == 0 && index <= band.last {
        match zeros_and_size(bits, table)? {
            (15, 0) => index += 16,
            (log, 0) => *empty_blocks = (1 << log) + bits.number(log),
            (zeros, size) => {
                index += u32::from(zeros);
                *nonzero |= (index <= band.last).then(|| 1 << index)?;
                bits.skip(size.into());
                index += 1;
            }
        }
    }
    *empty_blocks = empty_blocks.saturating_sub(1);
    Some(())
}

/// Here only coefficients that are still zero count as zeros. Each of the others takes one bit.
fn refined_ac(
    bits: &mut Bits,
    band: Band,
    table: &Table,
    nonzero: &mut u64,
    empty_blocks: &mut u32,
) -> Option<()> {
    let mut ahead = (u64::MAX << band.first) & (u64::MAX >> (63 - band.last));
    while *empty_blocks == 0 && ahead != 0 {
        match zeros_and_size(bits, table)? {
            (log @ ..15, 0) => *empty_blocks = (1 << log) + bits.number(log),
            (zeros, size @ (0 | 1)) => {
                let free =
                    (0..zeros).fold(ahead & !*nonzero, |free, _| free & free.wrapping_sub(1));
                let place = 1u64.checked_shl(free.trailing_zeros())?;
                bits.skip(u32::from(size) + (*nonzero & ahead & (place - 1)).count_ones());
                *nonzero |= place * u64::from(size);
                ahead &= !(place | (place - 1));
            }
            _ => return None,
        }
    }
    bits.skip((*nonzero & ahead).count_ones());
    *empty_blocks = empty_blocks.saturating_sub(1);
    Some(())
}
