//! A TIFF file's directories, and the values of their tags.

use crate::image::fault::{Decoded, Fault};

#[derive(Clone, Copy, Debug)]
pub(super) enum Tag {
    NewSubfileType = 254,
    SubfileType = 255,
    ImageWidth = 256,
    ImageLength = 257,
    BitsPerSample = 258,
    Compression = 259,
    PhotometricInterpretation = 262,
    FillOrder = 266,
    ImageDescription = 270,
    StripOffsets = 273,
    Orientation = 274,
    SamplesPerPixel = 277,
    RowsPerStrip = 278,
    StripByteCounts = 279,
    MaxSampleValue = 281,
    PlanarConfiguration = 284,
    T4Options = 292,
    PageNumber = 297,
    Predictor = 317,
    ColorMap = 320,
    TileWidth = 322,
    TileLength = 323,
    TileOffsets = 324,
    TileByteCounts = 325,
    SubIfds = 330,
    InkSet = 332,
    ExtraSamples = 338,
    SampleFormat = 339,
    JpegTables = 347,
    JpegInterchangeFormat = 513,
    YCbCrCoefficients = 529,
    YCbCrSubSampling = 530,
    ReferenceBlackWhite = 532,
    Xmp = 700,
    MpEntry = 0xB002,
}

#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) is_big_endian: bool,
    /// The bytes of an offset: 4, or 8 in BigTIFF.
    word: usize,
}

impl<'a> File<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        let word = if matches!(bytes, [_, _, 43, 0, ..] | [_, _, 0, 43, ..]) { 8 } else { 4 };
        Self { bytes, is_big_endian: bytes.starts_with(b"MM"), word }
    }

    pub(super) fn first_directory(self) -> Decoded<u64> {
        self.number_at(self.word as u64, self.word)
    }

    pub(super) fn directory(self, offset: u64) -> Decoded<Directory<'a>> {
        let count_bytes = if self.word == 8 { 8 } else { 2 };
        let length = self.number_at(offset, count_bytes)?.saturating_mul(self.entry_bytes() as u64);
        let start = offset + count_bytes as u64;
        let entries = self.slice(start, length)?;
        let next = self.number_at(start + length, self.word)?;
        // Some writers end the chain with -1.
        let next = if next == u64::MAX >> (64 - 8 * self.word) { 0 } else { next };
        Ok(Directory { file: self, entries, offset, next })
    }

    fn entry_bytes(self) -> usize {
        4 + 2 * self.word
    }

    /// All that follows `offset`.
    pub(super) fn tail(self, offset: u64) -> Decoded<&'a [u8]> {
        usize::try_from(offset).ok().and_then(|at| self.bytes.get(at..)).ok_or(Fault::Truncated)
    }

    fn slice(self, offset: u64, length: u64) -> Decoded<&'a [u8]> {
        let tail = self.tail(offset)?;
        usize::try_from(length).ok().and_then(|end| tail.get(..end)).ok_or(Fault::Truncated)
    }

    fn number_at(self, offset: u64, length: usize) -> Decoded<u64> {
        Ok(self.number(self.slice(offset, length as u64)?))
    }

    pub(super) fn number(self, bytes: &[u8]) -> u64 {
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        if self.is_big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rfold(0, append)
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Directory<'a> {
    pub(super) file: File<'a>,
    pub(super) entries: &'a [u8],
    pub(super) offset: u64,
    /// The offset of the next directory, or 0.
    pub(super) next: u64,
}

/// A tag's numbers, still in the file. A fraction is two of them.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    file: File<'a>,
    pub(super) bytes: &'a [u8],
    width: usize,
}

impl Values<'_> {
    pub(super) fn len(self) -> usize {
        self.bytes.len() / self.width
    }

    pub(super) fn get(self, index: usize) -> Option<u64> {
        self.bytes.chunks_exact(self.width).nth(index).map(|bytes| self.file.number(bytes))
    }

    pub(super) fn iter(self) -> impl Iterator<Item = u64> {
        self.bytes.chunks_exact(self.width).map(move |bytes| self.file.number(bytes))
    }

    pub(super) fn fraction(self, index: usize) -> Option<f32> {
        let (above, below) = (self.get(2 * index)?, self.get(2 * index + 1)?);
        (below != 0).then(|| above as f32 / below as f32)
    }
}

impl<'a> Directory<'a> {
    /// Empty if the tag is absent.
    pub(super) fn values(self, tag: Tag) -> Decoded<Values<'a>> {
        let file = self.file;
        let mut entries = self.entries.chunks_exact(file.entry_bytes());
        let Some(entry) = entries.find(|entry| file.number(&entry[..2]) == tag as u64) else {
            return Ok(Values { file, bytes: &[], width: 1 });
        };
        let (width, parts) = match file.number(&entry[2..4]) {
            1 | 2 | 6 | 7 => (1, 1),
            3 | 8 => (2, 1),
            4 | 9 | 11 | 13 => (4, 1),
            5 | 10 => (4, 2),
            12 | 16..=18 => (8, 1),
            _ => return Err(Fault::damaged(format_args!("its {tag:?} is of no known type"))),
        };
        let (count, inline) = entry[4..].split_at(file.word);
        let bytes = match file.number(count).saturating_mul(width as u64 * parts) {
            length if length <= file.word as u64 => &inline[..length as usize],
            length => file.slice(file.number(inline), length)?,
        };
        Ok(Values { file, bytes, width })
    }

    /// The tag's first value.
    pub(super) fn get(self, tag: Tag) -> Decoded<Option<u32>> {
        Ok(self.values(tag)?.get(0).map(|value| value.try_into().unwrap_or(u32::MAX)))
    }

    pub(super) fn required(self, tag: Tag) -> Decoded<u32> {
        self.get(tag)?.ok_or_else(|| Fault::damaged(format_args!("it has no {tag:?}")))
    }

    pub(super) fn size(self) -> Decoded<(u32, u32)> {
        Ok((self.required(Tag::ImageWidth)?, self.required(Tag::ImageLength)?))
    }
}
