//! Finding out whether a file is whole, and whether its index and list of pages are safe to parse.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use hayro::hayro_syntax::object::{Dict, Name, Stream};
use hayro::hayro_syntax::reader::{Reader, ReaderContext, ReaderExt};
use hayro::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use regex::bytes::{Regex, RegexBuilder};

use super::streams;
use crate::error::{Result, bail, error};
use crate::image::fault::{Decoded, Fault};
use crate::image::format::pdf_header;
use crate::limits::memory::check_memory;
use crate::limits::{PDF_OBJECTS, PDF_PAGES, PDF_STREAM_BYTES};

const SPLIT: &str = "split it into several files";
/// Any dictionary may be a page, for which the parser keeps about this much.
const DICTIONARY_BYTES: u64 = 768;
const INDEX_ENTRY_BYTES: u64 = 96;
/// Each may have been read to the end of the file before it failed.
const UNREADABLE_OBJECTS: usize = 64;

static OBJECT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\d+)[\s\x00]+\d+[\s\x00]*obj"));
static KEYWORD: LazyLock<Regex> = LazyLock::new(|| pattern("obj"));
static ENDING: LazyLock<Regex> = LazyLock::new(|| pattern(r"startxref\s+(\d+)\s|%%EOF"));
static DICTIONARY: LazyLock<Regex> = LazyLock::new(|| pattern("<<"));
static ENCRYPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"/Encrypt[\s<]"));

fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("the patterns are fixed")
}

/// A file, which shows the parser its bytes from where its offsets count.
pub(super) struct Bytes {
    file: Vec<u8>,
    origin: usize,
}

impl Bytes {
    pub(super) fn whole(&self) -> &[u8] {
        &self.file
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.file[self.origin..]
    }
}

pub(super) fn checked(file: Vec<u8>) -> Decoded<Bytes> {
    // The parser would make do with the objects before a cut, or with an earlier revision.
    let (mut end, mut index) = (None, None);
    for ending in ENDING.captures_iter(&file) {
        end = Some(ending.get_match().end());
        index = ending.get(1).and_then(|digits| number(digits.as_bytes())).or(index);
    }
    if end.is_none_or(|end| OBJECT.is_match(&file[end..])) {
        return Err(Fault::Truncated);
    }
    check_index(&file)?;
    // Junk is mostly put before a finished file, but some writers count their own.
    let counts_junk = index.and_then(|at| file.get(at as usize..)).is_some_and(|index| {
        index.starts_with(b"xref") || OBJECT.find(index).is_some_and(|object| object.start() == 0)
    });
    let origin = if counts_junk { 0 } else { pdf_header(&file).unwrap_or(0) };
    Ok(Bytes { file, origin })
}

pub(super) fn parse(bytes: &Arc<Bytes>) -> Decoded<Pdf> {
    let pdf = Pdf::new(bytes.clone()).map_err(|cause| match cause {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => needs_password(),
        LoadPdfError::Decryption(cause) => Fault::unsupported(cause),
        // The parser's repairs do not say why they failed.
        LoadPdfError::Invalid if ENCRYPTION.is_match(bytes.whole()) => {
            Fault::damaged("it is encrypted, and may also need a password")
        }
        LoadPdfError::Invalid => Fault::damaged("its pages cannot be found"),
    })?;
    let catalog: Dict<'_> = pdf.xref().get(pdf.xref().root_id()).unwrap_or_default();
    if catalog.get("NeedsRendering") == Some(true) {
        return Err(Fault::unsupported("a dynamic XFA form, whose pages only a viewer lays out"));
    }
    let found = pdf.pages().len() as u64;
    let stated = catalog.get::<Dict<'_>>("Pages").and_then(|tree| tree.get::<i64>("Count"));
    let stated = stated.ok_or_else(|| Fault::damaged("its list of pages is missing"))?;
    check_count(found.max(stated.unsigned_abs()), PDF_PAGES, "pages")?;
    match found {
        0 => Err(Fault::damaged("it has no pages")),
        _ if found < stated.unsigned_abs() => {
            Err(Fault::damaged(format_args!("{found} of its {stated} pages are there")))
        }
        _ => Ok(pdf),
    }
}

fn needs_password() -> Fault {
    Fault::Other(error!(
        InvalidImage,
        "the PDF needs a password; save a copy without one, for example with `qpdf --decrypt`"
    ))
}

/// Opening unpacks the streams that list objects, and those that hold them.
fn check_index(file: &[u8]) -> Decoded<()> {
    let is_encrypted = ENCRYPTION.is_match(file);
    let (mut room, mut entries) = (PDF_STREAM_BYTES, 0);
    let mut dictionaries = DICTIONARY.find_iter(file).take(PDF_OBJECTS as usize + 1).count() as u64;
    check_count(dictionaries, PDF_OBJECTS, "objects")?;
    let mut read = |offset: usize| {
        let stream = Reader::new_with(file, offset).read_indirect(&ReaderContext::dummy());
        let stream: Stream<'_> = stream.ok_or_else(|| Fault::damaged("a stream has no end"))?;
        let (bytes, handled) = streams::read(&stream, room)?;
        room = room.saturating_sub(handled);
        Ok::<_, Fault>(bytes)
    };
    let (streams, mut holders) = (find_streams(file)?, HashSet::new());
    for stream in &streams {
        let Some([kind, place, rest]) = stream.field_widths else { continue };
        // The parser reads one byte of the first field, however wide it is said to be.
        let (kind, place) = (usize::from(kind.min(1)), usize::from(place));
        let (table, width) = (read(stream.offset)?, (kind + place + usize::from(rest)).max(1));
        entries += (table.len() / width) as u64;
        check_count(entries, PDF_OBJECTS, "objects")?;
        for entry in table.chunks_exact(width).filter(|entry| entry[..kind] == [2]) {
            holders
                .insert(entry[1..=place].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)));
        }
    }
    for stream in &streams {
        if stream.holds_objects || stream.number.is_none_or(|number| holders.contains(&number)) {
            match read(stream.offset) {
                Ok(objects) => dictionaries += DICTIONARY.find_iter(&objects).count() as u64,
                Err(Fault::Damaged(_)) if is_encrypted => {}
                Err(fault) => return Err(fault),
            }
            check_count(dictionaries, PDF_OBJECTS, "objects")?;
        }
    }
    let unpacked = PDF_STREAM_BYTES - room;
    let bytes = 3 * unpacked + entries * INDEX_ENTRY_BYTES + dictionaries * DICTIONARY_BYTES;
    Ok(check_memory(bytes, "the PDF", SPLIT)?)
}

struct Found {
    number: Option<u64>,
    /// Of its dictionary.
    offset: usize,
    holds_objects: bool,
    /// Set if it lists objects.
    field_widths: Option<[u8; 3]>,
}

/// Wherever they are, since the index may point anywhere.
fn find_streams(file: &[u8]) -> Decoded<Vec<Found>> {
    let (mut streams, mut unreadable, mut bytes_read) = (Vec::new(), 0, 0);
    for keyword in KEYWORD.find_iter(file) {
        let mut reader = Reader::new_with(file, keyword.end());
        reader.skip_white_spaces_and_comments();
        let offset = reader.offset();
        if reader.peek_tag(b"<<").is_some() {
            let dict = reader.read_with_context::<Dict<'_>>(&ReaderContext::dummy());
            unreadable += usize::from(dict.is_none());
            reader.skip_white_spaces_and_comments();
            if let Some(dict) = dict.filter(|_| reader.peek_tag(b"stream").is_some()) {
                let head = &file[keyword.start().saturating_sub(32)..keyword.end()];
                let label = OBJECT.captures_iter(head).last();
                let label = label.filter(|label| label.get_match().end() == head.len());
                streams.push(Found {
                    number: label.and_then(|label| number(&label[1])),
                    offset,
                    holds_objects: dict.get::<Name<'_>>("Type").as_deref() == Some(b"ObjStm"),
                    field_widths: dict.get("W"),
                });
            }
        }
        bytes_read += reader.offset() - keyword.end();
        if unreadable > UNREADABLE_OBJECTS || bytes_read / 4 > file.len() {
            return Err(Fault::damaged("its objects cannot be read"));
        }
    }
    Ok(streams)
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn check_count(count: u64, limit: u64, things: &str) -> Result<()> {
    if count > limit {
        bail!(LimitExceeded, "the PDF has over the limit of {limit} {things}; {SPLIT}");
    }
    Ok(())
}
