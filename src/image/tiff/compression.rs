//! From a chunk's stored bytes to its rows.

use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use weezl::{BitOrder, LzwStatus};
use zune_core::bytestream::ZCursor;
use zune_core::colorspace::ColorSpace;
use zune_core::options::DecoderOptions;

use super::directory::{Directory, Tag};
use super::fax::{self, Coding};
use super::layout::Layout;
use crate::image::fault::{Decoded, Fault};
use crate::image::jpeg;

pub(super) const OLD_JPEG: u32 = 6;

#[derive(Clone, Copy)]
pub(super) enum Compression<'a> {
    None,
    Fax(Coding),
    Lzw,
    Deflate,
    PackBits,
    /// `tables` are a JPEG without pixels, which has the segments that the chunks share.
    Jpeg {
        tables: &'a [u8],
        is_ycbcr: bool,
    },
}

impl<'a> Compression<'a> {
    pub(super) fn of(directory: Directory<'a>, bits: u32, samples: usize) -> Decoded<Self> {
        let code = directory.get(Tag::Compression)?.unwrap_or(1);
        Ok(match code {
            1 => Self::None,
            2..=4 | 32771 if (bits, samples) != (1, 1) => {
                return Err(Fault::damaged("it is coded as a fax, and is not black and white"));
            }
            2 => Self::Fax(Coding::Huffman { row_alignment: 8 }),
            32771 => Self::Fax(Coding::Huffman { row_alignment: 16 }),
            3 => {
                let options = directory.get(Tag::T4Options)?.unwrap_or(0);
                Self::Fax(Coding::Group3 { is_two_dimensional: options & 1 != 0 })
            }
            4 => Self::Fax(Coding::Group4),
            5 => Self::Lzw,
            7 if bits == 8 => Self::Jpeg {
                tables: directory.values(Tag::JpegTables)?.bytes,
                is_ycbcr: directory.get(Tag::PhotometricInterpretation)? == Some(6),
            },
            8 | 32946 => Self::Deflate,
            32773 => Self::PackBits,
            _ => {
                let name = match code {
                    7 => "JPEG at other than 8 bits",
                    9 | 10 | 34661 => "JBIG",
                    32809 => "ThunderScan",
                    33003 | 33005 | 34712 => "JPEG 2000",
                    34676 | 34677 => "LogLuv",
                    34887 => "LERC",
                    34925 => "LZMA",
                    50000 => "Zstandard",
                    50001 => "WebP",
                    50002 | 52546 => "JPEG XL",
                    _ => "a private scheme",
                };
                return Err(Fault::unsupported(format_args!("compression {code}, {name}")));
            }
        })
    }
}

/// Fills `rows`, which come zeroed. A tile's rows below the picture are not asked for.
/// Returns how many lines of a fax were lost.
pub(super) fn expand(layout: &Layout<'_>, stored: &[u8], rows: &mut [u8]) -> Decoded<usize> {
    match layout.compression {
        Compression::None => {
            rows.copy_from_slice(stored.get(..rows.len()).ok_or(Fault::Truncated)?);
            Ok(())
        }
        Compression::Fax(coding) => return fax::decode(coding, stored, layout.chunk_size.0, rows),
        Compression::Lzw => lzw(stored, rows),
        Compression::Deflate => deflate(stored, rows),
        Compression::PackBits => pack_bits(stored, rows).ok_or(Fault::Truncated),
        Compression::Jpeg { tables, is_ycbcr } => {
            let tables = tables.strip_suffix(&jpeg::END).unwrap_or(&jpeg::START);
            let body = stored.strip_prefix(&jpeg::START);
            let body = body.ok_or_else(|| Fault::damaged("a strip or tile is not a JPEG"))?;
            embedded_jpeg(layout, &[tables, body].concat(), is_ycbcr, rows)
        }
    }?;
    Ok(0)
}

fn lzw(mut stored: &[u8], mut rows: &mut [u8]) -> Decoded<()> {
    // Before TIFF 6, codes were packed from the other end, which shows in the first of them.
    let mut decoder = match stored {
        [0, second, ..] if second & 1 == 1 => weezl::decode::Decoder::new(BitOrder::Lsb, 8),
        _ => weezl::decode::Decoder::with_tiff_size_switch(BitOrder::Msb, 8),
    };
    while !rows.is_empty() {
        let step = decoder.decode_bytes(stored, rows);
        (stored, rows) = (&stored[step.consumed_in..], &mut rows[step.consumed_out..]);
        match step.status {
            _ if rows.is_empty() => break,
            Ok(LzwStatus::Ok) => {}
            Ok(LzwStatus::NoProgress) if step.consumed_in + step.consumed_out > 0 => {}
            Ok(_) => return Err(Fault::Truncated),
            Err(cause) => return Err(Fault::damaged(cause)),
        }
    }
    Ok(())
}

fn deflate(stored: &[u8], rows: &mut [u8]) -> Decoded<()> {
    let is_cut = |cause: &io::Error| cause.kind() == io::ErrorKind::UnexpectedEof;
    let mut decoder = ZlibDecoder::new(stored);
    match decoder.read_exact(rows) {
        Err(cause) if is_cut(&cause) => Err(Fault::Truncated),
        Err(cause) => Err(Fault::damaged(cause)),
        // Reading on makes it compare the checksum, which some writers leave out.
        Ok(()) => match decoder.read(&mut [0]) {
            Err(cause) if !is_cut(&cause) => Err(Fault::damaged(cause)),
            _ => Ok(()),
        },
    }
}

fn pack_bits(mut stored: &[u8], mut rows: &mut [u8]) -> Option<()> {
    while !rows.is_empty() {
        match usize::from(*stored.split_off_first()?) {
            128 => {}
            header @ ..128 => {
                let run = rows.split_off_mut(..rows.len().min(header + 1))?;
                run.copy_from_slice(stored.split_off(..run.len())?);
            }
            header => {
                rows.split_off_mut(..rows.len().min(257 - header))?.fill(*stored.split_off_first()?)
            }
        }
    }
    Some(())
}

/// The TIFF's tags say what the components mean, so only YCbCr is converted.
fn embedded_jpeg(layout: &Layout<'_>, file: &[u8], is_ycbcr: bool, rows: &mut [u8]) -> Decoded<()> {
    jpeg::check_coding(file)?;
    let (width, height) = (layout.chunk_size.0 as usize, layout.chunk_size.1 as usize);
    let options = (DecoderOptions::default().set_strict_mode(false))
        .set_max_width(width.next_multiple_of(16))
        .set_max_height(height.next_multiple_of(16));
    let mut decoder = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(Fault::damaged)?;
    let (stored_width, stored_height) = decoder.dimensions().unwrap_or_default();
    let colours = match decoder.input_colorspace().unwrap_or(ColorSpace::Unknown) {
        ColorSpace::YCbCr if is_ycbcr => ColorSpace::RGB,
        colours => colours,
    };
    let (samples, row_bytes) = (layout.samples_in_chunk(), layout.row_bytes());
    if colours.num_components() != samples {
        return Err(Fault::unsupported(format_args!("{colours:?} JPEG for {samples} samples")));
    }
    if stored_width < width || stored_height < rows.len() / row_bytes {
        return Err(Fault::damaged("a JPEG is smaller than its strip or tile"));
    }
    let (file, options) = (jpeg::whole(file)?, options.jpeg_set_out_colorspace(colours));
    let pixels = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(&*file), options).decode();
    let pixels = pixels.map_err(Fault::damaged)?;
    let sources = pixels.chunks_exact(stored_width * samples);
    for (row, source) in rows.chunks_exact_mut(row_bytes).zip(sources) {
        row.copy_from_slice(&source[..row_bytes]);
    }
    Ok(())
}
