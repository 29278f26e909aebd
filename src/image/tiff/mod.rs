//! TIFF and BigTIFF, as scanners, fax machines and cameras write them.

mod colours;
mod compression;
mod directory;
mod fax;
mod layout;
mod pages;
mod samples;

use std::borrow::Cow;

use ::image::{ImageFormat, RgbImage};

use self::colours::Colours;
use self::compression::{Compression, OLD_JPEG};
use self::directory::{Directory, File, Tag};
use self::fax::Coding;
use self::layout::Layout;
use self::samples::{Scale, Spread};
use super::bounds::{area, check_memory};
use super::decode::Contents;
use super::fault::{Decoded, Fault};
use super::{CHANNELS, jpeg, web};

pub(super) fn contents(bytes: &[u8]) -> Decoded<Contents> {
    // Canon's raw files list their previews and their sensor's data as if those were pages.
    if bytes.get(8..11) == Some(b"CR\x02") {
        return Err(Fault::unsupported("a camera's raw data"));
    }
    pages::find(File::new(bytes))
}

/// The type and the offset of each picture in an MPO's index, which is a TIFF directory.
pub(super) fn listed_pictures(index: &[u8]) -> Option<impl Iterator<Item = (u64, u64)>> {
    let file = File::new(index);
    let directory = file.directory(file.first_directory().ok()?).ok()?;
    let entries = directory.values(Tag::MpEntry).ok()?.bytes.as_chunks::<16>().0.iter();
    Some(entries.map(move |it| (file.number(&it[..4]) & 0xFF_FFFF, file.number(&it[8..12]))))
}

pub(super) fn decode(bytes: &[u8], offset: u64) -> Decoded<RgbImage> {
    let directory = File::new(bytes).directory(offset)?;
    if directory.get(Tag::Compression)? == Some(OLD_JPEG) {
        return old_jpeg(directory);
    }
    let page = Page::of(directory)?;
    if let Some(white) = page.colours.sensor_white(directory, &page.layout)?
        && let (picture, spread) = page.draw(Scale::Whole(white))?
        && spread.highest <= white
    {
        return Ok(picture);
    }
    let (picture, spread) = page.draw(Scale::full(&page.layout))?;
    let Some(scale) = spread.better_scale(&page.layout)? else { return Ok(picture) };
    drop(picture);
    Ok(page.draw(scale)?.0)
}

/// How many lines `decode` replaces. Warnings are gathered before any picture is drawn.
pub(super) fn lost_lines(bytes: &[u8], offset: u64) -> Decoded<usize> {
    let directory = File::new(bytes).directory(offset)?;
    if !matches!(Layout::of(directory)?.compression, Compression::Fax(Coding::Group3 { .. })) {
        return Ok(0);
    }
    let page = Page::of(directory)?;
    let chunks = 0..page.layout.chunk_counts().1;
    chunks.map(|index| Ok(page.chunk(index, page.layout.rows_in_chunk(index))?.1)).sum()
}

/// TIFF's first way of holding JPEG was withdrawn. Most scanners that use it store a whole file.
fn old_jpeg(directory: Directory<'_>) -> Decoded<RgbImage> {
    let size = directory.size()?;
    for tag in [Tag::JpegInterchangeFormat, Tag::StripOffsets] {
        let Some(offset) = directory.values(tag)?.get(0) else { continue };
        let file = directory.file.tail(offset)?;
        if file.starts_with(&jpeg::START)
            && let Ok(contents) = web::contents(ImageFormat::Jpeg, file)
            && contents.pages[0].stored_size == size
        {
            match web::decode(ImageFormat::Jpeg, file) {
                // The strips may lie apart from the header, which is no damage.
                Err(Fault::Damaged(_) | Fault::Truncated) => {}
                outcome => return outcome,
            }
        }
    }
    Err(Fault::unsupported("old-style JPEG that is not in one piece"))
}

struct Page<'a> {
    file: File<'a>,
    layout: Layout<'a>,
    colours: Colours,
    /// Whether each stored byte has its lowest bit first.
    is_reversed: bool,
}

impl<'a> Page<'a> {
    fn of(directory: Directory<'a>) -> Decoded<Self> {
        let layout = Layout::of(directory)?;
        let colours = Colours::of(directory, &layout)?;
        let is_reversed = directory.get(Tag::FillOrder)? == Some(2)
            && !matches!(layout.compression, Compression::Jpeg { .. });
        let page = Self { file: directory.file, layout, colours, is_reversed };
        page.check_cost()?;
        Ok(page)
    }

    fn check_cost(&self) -> Decoded<()> {
        /// A JPEG's headers, which every chunk may repeat.
        const CHUNK_OVERHEAD: u64 = 1024;
        let Self { file, layout, .. } = self;
        let count = layout.chunk_counts().1 * layout.planes;
        if layout.offsets.len() < count {
            return Err(Fault::damaged("some of its strips or tiles are not listed"));
        }
        let chunk_bytes = layout.row_bytes() as u64 * u64::from(layout.chunk_size.1);
        // Blank chunks may share their bytes, but large ones that did could take any time.
        let tables =
            if let Compression::Jpeg { tables, .. } = layout.compression { tables } else { &[] };
        let (mut stored, mut longest) = (0, 0);
        for index in 0..count {
            let length = (self.stored(index)?.len() + tables.len()) as u64;
            (stored, longest) = (stored + length, longest.max(length));
        }
        if stored > file.bytes.len() as u64 + count as u64 * (2 * chunk_bytes + CHUNK_OVERHEAD) {
            return Err(Fault::damaged("its strips or tiles overlap"));
        }
        let (width, height) = (u64::from(layout.chunk_size.0), u64::from(layout.chunk_size.1));
        let expanding = match layout.compression {
            // The file is joined to its tables and to an end. Its decoder holds the chunk thrice.
            Compression::Jpeg { .. } => 2 * longest + 3 * chunk_bytes,
            // Two growing lists of columns.
            Compression::Fax(_) => 16 * width,
            _ => 0,
        };
        let reversed = if self.is_reversed { longest } else { 0 };
        let blocks = self.colours.subsampling.map_or(0, |(across, down)| {
            let (across, down) = (across as u64, down as u64);
            width.div_ceil(across) * height.div_ceil(down) * (across * down + 2)
        });
        let samples = 8 * width * layout.samples as u64;
        let drawing = layout.planes as u64 * chunk_bytes + expanding + reversed + blocks + samples;
        // The picture may yet be turned.
        let picture = CHANNELS as u64 * area(layout.size);
        Ok(check_memory(picture + drawing.max(picture))?)
    }

    fn stored(&self, index: usize) -> Decoded<&[u8]> {
        let Layout { offsets, byte_counts, compression, .. } = self.layout;
        let tail = self.file.tail(offsets.get(index).unwrap_or(0))?;
        let length = match (byte_counts.get(index), compression) {
            (Some(length @ 1..), _) => length,
            // Some writers leave the count out.
            (_, Compression::None) => {
                self.layout.row_bytes() as u64 * u64::from(self.layout.chunk_size.1)
            }
            _ => u64::MAX,
        };
        match offsets.get(index) {
            Some(0) => Err(Fault::unsupported("a sparse file, with strips or tiles left out")),
            _ => Ok(&tail[..length.min(tail.len() as u64) as usize]),
        }
    }

    fn draw(&self, scale: Scale) -> Decoded<(RgbImage, Spread)> {
        let layout = &self.layout;
        let [(width, height), (chunk_width, chunk_height)] =
            [layout.size, layout.chunk_size].map(|(x, y)| (x as usize, y as usize));
        let ((across, count), step) = (layout.chunk_counts(), layout.samples_in_chunk());
        let mut picture = RgbImage::new(layout.size.0, layout.size.1);
        let pixels = picture.as_chunks_mut::<CHANNELS>().0;
        // One row of samples for each plane, and how far apart a pixel's samples are in that.
        let mut samples = vec![0; chunk_width * layout.samples];
        let gap = if layout.planes == 1 { 1 } else { chunk_width };
        let (row_bytes, mut spread, mut lost) = (layout.row_bytes(), Spread::default(), 0);
        // For black and white, the eight pixels of each byte.
        let octets = ((layout.bits, layout.samples) == (1, 1)).then(|| {
            let colours = [0, 1].map(|bit| self.colours.rgb(scale, |_| bit));
            Vec::from_iter(
                (0..256).map(|byte| [7, 6, 5, 4, 3, 2, 1, 0].map(|n| colours[byte >> n & 1])),
            )
        });
        for index in 0..count {
            let (left, top) = (index % across * chunk_width, index / across * chunk_height);
            let (columns, rows) = (chunk_width.min(width - left), layout.rows_in_chunk(index));
            let planes = (0..layout.planes).map(|plane| self.chunk(plane * count + index, rows));
            let mut planes = planes.collect::<Decoded<Vec<_>>>()?;
            lost += planes[0].1;
            for row in 0..rows {
                let targets = &mut pixels[(top + row) * width + left..][..columns];
                if let Some(octets) = &octets {
                    let bytes = &planes[0].0[row * row_bytes..][..row_bytes];
                    let (whole, rest) = targets.as_chunks_mut();
                    for (target, &byte) in whole.iter_mut().zip(bytes) {
                        *target = octets[usize::from(byte)];
                    }
                    rest.copy_from_slice(
                        &octets[usize::from(bytes[(columns - 1) / 8])][..rest.len()],
                    );
                    continue;
                }
                for ((plane, _), samples) in
                    planes.iter_mut().zip(samples.chunks_mut(chunk_width * step))
                {
                    let bytes = &mut plane[row * row_bytes..][..row_bytes];
                    samples::unpack(self.file, layout, bytes, samples);
                    spread.add(layout, &samples[..columns * step]);
                }
                for (column, target) in targets.iter_mut().enumerate() {
                    *target = self.colours.rgb(scale, |n| samples[column * step + n * gap]);
                }
            }
        }
        // So many are no noise on the line: the page is coded otherwise than it says.
        if lost > height * across / 4 {
            return Err(fax::bad_line());
        }
        Ok((picture, spread))
    }

    /// The bytes of a chunk's first `rows`, and how many of those a fax has lost.
    fn chunk(&self, index: usize, rows: usize) -> Decoded<(Vec<u8>, usize)> {
        let mut stored = Cow::Borrowed(self.stored(index)?);
        if self.is_reversed {
            stored.to_mut().iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        let mut bytes = vec![0; rows * self.layout.row_bytes()];
        let Some((across, down)) = self.colours.subsampling else {
            return compression::expand(&self.layout, &stored, &mut bytes)
                .map(|lost| (bytes, lost));
        };
        // Each block of pixels is stored as its lumas, then the two chromas that they share.
        let (width, lumas) = (self.layout.chunk_size.0 as usize, across * down);
        let blocks_across = width.div_ceil(across);
        let mut blocks = vec![0; blocks_across * rows.div_ceil(down) * (lumas + 2)];
        compression::expand(&self.layout, &stored, &mut blocks)?;
        for (index, pixel) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
            let (x, y) = (index % width, index / width);
            let block = &blocks[(y / down * blocks_across + x / across) * (lumas + 2)..];
            *pixel = [block[y % down * across + x % across], block[lumas], block[lumas + 1]];
        }
        Ok((bytes, 0))
    }
}
