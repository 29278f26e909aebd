//! Unpacking a stream within a limit. The renderer would unpack any amount, and take the start of a
//! broken stream for the whole.

use std::borrow::Cow;

use flate2::{Decompress, FlushDecompress, Status};
use hayro::hayro_syntax::Filter;
use hayro::hayro_syntax::object::{Dict, Null, Object, Stream};
use hayro::hayro_syntax::reader::{Reader, ReaderContext, ReaderExt};
use weezl::{BitOrder, LzwStatus};

use super::budget::REMEDY;
use crate::error::{Result, bail};
use crate::image::fault::{Decoded, Fault};
use crate::limits::memory::check_memory;

const MOST_FILTERS: usize = 8;
const CHUNK_BYTES: usize = 32 << 10;
/// How a writer that flushes and never finishes ends its Deflate data.
const FLUSH_MARK: [u8; 4] = [0, 0, 0xFF, 0xFF];

pub(super) struct Unpacked<'a> {
    /// With the predictor, if any, still to be undone.
    pub(super) bytes: Cow<'a, [u8]>,
    /// The bytes that all the filters read and wrote, which may be far more.
    pub(super) handled: u64,
    /// The picture's codec that the bytes are still in, and its parameters.
    pub(super) codec: Option<(Filter, Dict<'a>)>,
}

/// Once this has passed, the renderer may unpack the stream too.
pub(super) fn unpack<'a>(stream: &Stream<'a>, limit: u64) -> Decoded<Unpacked<'a>> {
    let mut filters = filters(stream)?.into_iter().peekable();
    let (mut bytes, mut codec) = (stream.raw_data(), None);
    let mut handled = bytes.len() as u64;
    while let Some((filter, parameters)) = filters.next() {
        let is_last = filters.peek().is_none();
        if !is_last && parameters.get::<u32>("Predictor").is_some_and(|kind| kind > 1) {
            return Err(Fault::unsupported("a predictor between two filters"));
        }
        bytes = Cow::Owned(match filter {
            Filter::Crypt => continue,
            Filter::FlateDecode => inflate(&bytes, limit)?,
            Filter::LzwDecode => lzw(&bytes, parameters.get("EarlyChange") != Some(0_u8), limit)?,
            Filter::AsciiHexDecode => by_the_renderer("AHx", &bytes, bytes.len() / 2, limit)?,
            Filter::Ascii85Decode => {
                let zero_words = bytes.iter().filter(|&&letter| letter == b'z').count();
                by_the_renderer("A85", &bytes, bytes.len() + 3 * zero_words, limit)?
            }
            Filter::RunLengthDecode => by_the_renderer("RL", &bytes, run_lengths(&bytes), limit)?,
            _ if is_last => {
                codec = Some((filter, parameters));
                break;
            }
            _ => return Err(Fault::unsupported("a filter after a picture's codec")),
        });
        handled += bytes.len() as u64;
    }
    check_room(bytes.len(), limit)?;
    Ok(Unpacked { bytes, handled, codec })
}

/// The contents of a stream that is not a picture, and the bytes that were handled to get them.
pub(super) fn read<'a>(stream: &Stream<'a>, limit: u64) -> Decoded<(Cow<'a, [u8]>, u64)> {
    let handled = unpack(stream, limit)?.handled;
    Ok((stream.decoded_data().map_err(|_| broken())?, handled))
}

fn filters<'a>(stream: &Stream<'a>) -> Decoded<Vec<(Filter, Dict<'a>)>> {
    let list = |keys: [&str; 2]| match keys.iter().find_map(|key| stream.dict().get(key)) {
        Some(Object::Array(items)) => {
            let mut resolved = items.iter();
            let items = items.raw_iter().take(MOST_FILTERS + 1);
            items.map(|_| resolved.next().unwrap_or(Object::Null(Null))).collect()
        }
        Some(Object::Null(_)) | None => Vec::new(),
        Some(one) => vec![one],
    };
    let names = list(["F", "Filter"]);
    if names.len() > MOST_FILTERS {
        return Err(Fault::unsupported(format_args!("a stream with over {MOST_FILTERS} filters")));
    }
    if stream.dict().get_ref("Filter").is_some() && names.is_empty() {
        return Err(Fault::damaged("a stream's filter cannot be found"));
    }
    let known = stream.filters();
    if names.len() != known.len() {
        return Err(Fault::unsupported("a stream with an unknown filter, or in another file"));
    }
    let parameters = list(["DP", "DecodeParms"]).into_iter().map(Object::into_dict);
    let parameters = parameters.chain(std::iter::repeat(None)).map(Option::unwrap_or_default);
    Ok(known.into_iter().zip(parameters).collect())
}

fn inflate(packed: &[u8], limit: u64) -> Decoded<Vec<u8>> {
    let body = match packed {
        _ if packed.trim_ascii().is_empty() => return Ok(Vec::new()),
        &[method, flags, ref body @ ..]
            if method & 15 == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31) =>
        {
            body
        }
        _ => return Ok(inflate_once(packed, false, limit)?.ok_or_else(broken)?.0),
    };
    if let Some((bytes, _)) = inflate_once(packed, true, limit)? {
        return Ok(bytes);
    }
    // Some writers leave the checksum out. One that is there must be right.
    match inflate_once(body, false, limit)? {
        Some((bytes, 0..4)) => Ok(bytes),
        _ => Err(broken()),
    }
}

/// With the number of bytes left over, if the data is whole.
fn inflate_once(packed: &[u8], is_zlib: bool, limit: u64) -> Result<Option<(Vec<u8>, usize)>> {
    let (mut inflater, mut bytes) = (Decompress::new(is_zlib), Vec::new());
    loop {
        grow(&mut bytes, limit)?;
        let before = (inflater.total_in(), inflater.total_out());
        let rest = &packed[before.0 as usize..];
        match inflater.decompress_vec(rest, &mut bytes, FlushDecompress::None) {
            Ok(Status::StreamEnd) => break,
            Ok(_) if before != (inflater.total_in(), inflater.total_out()) => {}
            Ok(_) if packed.trim_ascii_end().ends_with(&FLUSH_MARK) => break,
            _ => return Ok(None),
        }
    }
    Ok(Some((bytes, packed.len() - inflater.total_in() as usize)))
}

fn lzw(mut packed: &[u8], changes_early: bool, limit: u64) -> Decoded<Vec<u8>> {
    let mut decoder = match changes_early {
        true => weezl::decode::Decoder::with_tiff_size_switch(BitOrder::Msb, 8),
        false => weezl::decode::Decoder::new(BitOrder::Msb, 8),
    };
    let (mut bytes, mut chunk) = (Vec::new(), vec![0; CHUNK_BYTES]);
    loop {
        grow(&mut bytes, limit)?;
        let step = decoder.decode_bytes(packed, &mut chunk);
        bytes.extend_from_slice(&chunk[..step.consumed_out]);
        packed = &packed[step.consumed_in..];
        match step.status {
            Ok(LzwStatus::Ok) => {}
            Ok(LzwStatus::Done) => return Ok(bytes),
            Ok(LzwStatus::NoProgress) | Err(_) => return Err(broken()),
        }
    }
}

fn run_lengths(packed: &[u8]) -> usize {
    let (mut at, mut length) = (0, 0);
    loop {
        (at, length) = match packed.get(at).map(|&code| usize::from(code)) {
            None | Some(128) => return length,
            Some(code @ 0..128) => (at + code + 2, length + code + 1),
            Some(code) => (at + 2, length + 257 - code),
        };
    }
}

/// For filters whose output is known to have at most `length` bytes.
fn by_the_renderer(filter: &str, packed: &[u8], length: usize, limit: u64) -> Decoded<Vec<u8>> {
    check_room(length.max(packed.len()), limit)?;
    let head = format!("<</Filter/{filter}/Length {}>>stream\n", packed.len());
    let object = [head.as_bytes(), packed, b"\nendstream"].concat();
    let stream = Reader::new(&object).read_indirect::<Stream<'_>>(&ReaderContext::dummy());
    Ok(stream.and_then(|stream| stream.decoded_data().ok()).ok_or_else(broken)?.into_owned())
}

fn grow(bytes: &mut Vec<u8>, limit: u64) -> Result<()> {
    if bytes.capacity() - bytes.len() < CHUNK_BYTES {
        check_room(bytes.len(), limit)?;
        let allowed = usize::try_from(limit).unwrap_or(usize::MAX) - bytes.len();
        bytes.reserve_exact(bytes.len().min(allowed) + 2 * CHUNK_BYTES);
    }
    Ok(())
}

/// A buffer that doubles takes up to three times its contents while it moves.
fn check_room(length: usize, limit: u64) -> Result<()> {
    if length as u64 > limit {
        bail!(
            LimitExceeded,
            "a stream of the PDF unpacks to over its limit of {limit} bytes; {REMEDY}"
        );
    }
    check_memory(3 * length as u64, "a stream of the PDF", REMEDY)
}

fn broken() -> Fault {
    Fault::damaged("a stream cannot be unpacked")
}
