//! One frame of HEVC, the codec of HEIC.

use hpvcd::{DecodeError, ParseLimits, SampleBuf, VideoDecoder};

use super::boxes::Fields;
use super::frame::{Frame, Plane};
use crate::image::bounds::area;
use crate::image::fault::{Decoded, Fault};

const SEQUENCE_PARAMETERS: u8 = 33;

/// `setup` is the `hvcC` box, which holds the parameter sets.
pub(super) fn decode(mut setup: Fields<'_>, data: &[u8], most_pixels: u64) -> Decoded<Frame> {
    let mut stream = Stream { bytes: Vec::new(), most_pixels, pictures: 0 };
    setup.bytes(21)?;
    let length_bytes = (setup.number(1)? & 3) + 1;
    for _ in 0..setup.number(1)? {
        let _kind = setup.number(1)?;
        for _ in 0..setup.number(2)? {
            stream.take_unit(&mut setup, 2)?;
        }
    }
    let mut data = Fields(data);
    while !data.0.is_empty() {
        stream.take_unit(&mut data, length_bytes)?;
    }
    let frames = VideoDecoder::with_threads(1).decode_all(&stream.bytes).map_err(explain)?;
    let frame = frames.into_iter().next().ok_or_else(|| Fault::damaged("it holds no frame"))?;
    let (colours, yuv) = (frame.color(), frame.to_yuv());
    drop(frame);
    let planes = [(yuv.y, yuv.width), (yuv.cb, yuv.chroma_width), (yuv.cr, yuv.chroma_width)];
    let planes = planes.into_iter().take(if yuv.chroma.is_monochrome() { 1 } else { 3 });
    let planes = planes.map(|(samples, width)| match samples {
        SampleBuf::U8(bytes) => {
            Plane { width, samples: bytes.into_iter().map(u16::from).collect() }
        }
        SampleBuf::U16(samples) => Plane { width, samples },
    });
    Ok(Frame {
        planes: planes.collect(),
        halvings: (yuv.chroma.sub_w().ilog2(), yuv.chroma.sub_h().ilog2()),
        bits: yuv.bit_depth.into(),
        matrix: colours.matrix as u64,
        is_full_range: colours.full_range,
        blends_chroma: false,
    })
}

/// The units of one picture of a bounded size, in the form that the decoder takes.
struct Stream {
    bytes: Vec<u8>,
    most_pixels: u64,
    pictures: usize,
}

impl Stream {
    fn take_unit(&mut self, source: &mut Fields<'_>, length_bytes: u64) -> Decoded<()> {
        const START_CODE: [u8; 3] = [0, 0, 1];
        let length = source.number(length_bytes)?;
        let unit = source.bytes(length)?;
        let [first, second, body @ ..] = unit else { return Ok(()) };
        let (kind, is_base_layer) = (first >> 1 & 63, first & 1 == 0 && second >> 3 == 0);
        // Only slices and parameter sets bear on the pixels.
        if !is_base_layer || kind > SEQUENCE_PARAMETERS + 1 {
            return Ok(());
        }
        if unit.windows(3).any(|window| window == START_CODE) {
            return Err(Fault::damaged("part of its data is overwritten"));
        }
        if kind == SEQUENCE_PARAMETERS {
            let size = coded_size(body).filter(|&size| area(size) <= self.most_pixels);
            let size = size.ok_or_else(|| Fault::damaged("its parameters are out of range"))?;
            if size.0.max(size.1) > ParseLimits::DEFAULT_MAX_DIMENSION
                || area(size) > ParseLimits::DEFAULT_MAX_PIXELS
            {
                return Err(Fault::unsupported(format_args!("{}x{} in one tile", size.0, size.1)));
            }
        }
        let starts_picture = kind < 32 && body.first().is_some_and(|flags| flags & 0x80 != 0);
        self.pictures += usize::from(starts_picture);
        if self.pictures <= 1 {
            self.bytes.extend(START_CODE.iter().chain(unit));
        }
        Ok(())
    }
}

/// The size in a sequence parameter set, by ITU-T H.265 section 7.3.2.2.
fn coded_size(body: &[u8]) -> Option<(u32, u32)> {
    const PROFILE_BITS: u32 = 88;
    const LEVEL_BITS: u32 = 8;
    const MOST_EXTRA_ORDER_BITS: u32 = 12;
    let is_escape = |at: usize| body[..=at].ends_with(&[0, 0, 3]);
    let bytes = (0..body.len()).filter(|&at| !is_escape(at)).map(|at| body[at]);
    let bits =
        &mut bytes.flat_map(|byte| (0..8).rev().map(move |shift| u32::from(byte >> shift & 1)));
    let more_layers = number(bits, 8)? >> 1 & 7;
    number(bits, PROFILE_BITS + LEVEL_BITS)?;
    if more_layers > 0 {
        let present = number(bits, 16)?;
        for flags in (0..more_layers).map(|layer| present >> (14 - 2 * layer)) {
            number(bits, (flags >> 1 & 1) * PROFILE_BITS + (flags & 1) * LEVEL_BITS)?;
        }
    }
    let (_id, chroma_format) = (golomb(bits)?, golomb(bits)?);
    number(bits, u32::from(chroma_format == 3))?;
    let size = (golomb(bits)?, golomb(bits)?);
    let margins = 4 * number(bits, 1)?;
    let depths = 2;
    (0..margins + depths).try_for_each(|_| golomb(bits).map(drop))?;
    // The decoder shifts by the width of the picture order count without checking it.
    (golomb(bits)? <= MOST_EXTRA_ORDER_BITS).then_some(size)
}

/// The last 32 of the next `count` bits.
fn number(bits: &mut impl Iterator<Item = u32>, count: u32) -> Option<u32> {
    (0..count).try_fold(0, |number, _| Some(number << 1 | bits.next()?))
}

fn golomb(bits: &mut impl Iterator<Item = u32>) -> Option<u32> {
    let zeros = bits.by_ref().take(32).position(|bit| bit == 1)? as u32;
    Some((1 << zeros) - 1 + number(bits, zeros)?)
}

fn explain(cause: DecodeError) -> Fault {
    match cause {
        DecodeError::Unsupported(_)
        | DecodeError::UnsupportedBitDepth(_)
        | DecodeError::UnsupportedChroma(_)
        | DecodeError::LimitExceeded { .. }
        | DecodeError::AllocationFailed { .. } => Fault::unsupported(cause),
        _ => Fault::damaged(cause),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_order_count_of_over_sixteen_bits_is_out_of_range() {
        // Id 0, 4:2:0, 8 by 16 pixels, no margins and 8 bits, then the field and some padding.
        let with = |field: u32| {
            let fields = 0b1010_0001_0010_0001_0001_0110_0000_0000_u32 | field << 2;
            super::coded_size(&[&[1; 13][..], &fields.to_be_bytes()].concat())
        };
        assert_eq!([with(12 + 1), with(13 + 1)], [Some((8, 16)), None]);
    }
}
