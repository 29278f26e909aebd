//! Which of a TIFF file's directories are pages.

use std::collections::HashSet;

use ::image::metadata::Orientation;

use super::directory::{Directory, File, Tag};
use crate::error::error;
use crate::image::bounds::area;
use crate::image::decode::Page;
use crate::image::fault::{Decoded, Fault};
use crate::image::orientation::in_xmp;

/// Page numbers have 16 bits.
const DIRECTORIES: usize = 1 << 16;

/// At least one, in order.
pub(super) fn find(file: File<'_>) -> Decoded<Vec<Page>> {
    let mut walk = Walk { file, seen: HashSet::new(), unread_bytes: file.bytes.len() };
    let (mut pages, mut previews) = (Vec::new(), Vec::new());
    let mut offset = file.first_directory()?;
    while let Some(directory) = walk.visit(offset)? {
        offset = directory.next;
        if is_page(directory)? {
            pages.push(directory);
            continue;
        }
        previews.extend(directory.size().ok().map(|size| (area(size), directory)));
        // A camera puts its thumbnail in the chain, and the picture itself beneath that.
        for child in directory.values(Tag::SubIfds)?.iter() {
            let Some(child) = walk.visit(child)? else { break };
            if is_page(child)? {
                pages.push(child);
            }
        }
    }
    if pages.is_empty() {
        let largest = previews.into_iter().max_by_key(|preview| preview.0);
        pages.push(largest.ok_or_else(|| Fault::damaged("it has no page"))?.1);
    }
    pages.into_iter().map(|directory| walk.describe(directory)).collect()
}

fn is_page(directory: Directory<'_>) -> Decoded<bool> {
    const REDUCED_OR_MASK: u32 = 0b101;
    const REDUCED_IN_THE_OLD_TAG: u32 = 2;
    // A thumbnail in EXIF's manner has no size of its own.
    Ok(directory.get(Tag::ImageWidth)?.is_some()
        && directory.get(Tag::NewSubfileType)?.unwrap_or(0) & REDUCED_OR_MASK == 0
        && directory.get(Tag::SubfileType)? != Some(REDUCED_IN_THE_OLD_TAG))
}

struct Walk<'a> {
    file: File<'a>,
    seen: HashSet<u64>,
    /// Parts that overlap could make a small file take any time, so no more is read than it has.
    unread_bytes: usize,
}

impl<'a> Walk<'a> {
    /// Nothing at the end of a chain, or where it leads back into itself.
    fn visit(&mut self, offset: u64) -> Decoded<Option<Directory<'a>>> {
        if offset == 0 || !self.seen.insert(offset) {
            return Ok(None);
        }
        if self.seen.len() > DIRECTORIES {
            let error = error!(
                LimitExceeded,
                "the TIFF file has over {DIRECTORIES} pages and thumbnails; split it"
            );
            return Err(error.into());
        }
        let directory = self.file.directory(offset)?;
        self.unread_bytes = (self.unread_bytes.checked_sub(directory.entries.len()))
            .ok_or_else(|| Fault::damaged("its directories overlap"))?;
        Ok(Some(directory))
    }

    fn describe(&mut self, directory: Directory<'_>) -> Decoded<Page> {
        let orientation = match directory.get(Tag::Orientation)? {
            Some(code) => code.try_into().ok().and_then(Orientation::from_exif),
            None => directory.values(Tag::Xmp).ok().and_then(|xmp| {
                self.unread_bytes = self.unread_bytes.checked_sub(xmp.bytes.len())?;
                in_xmp(xmp.bytes)
            }),
        };
        Ok(Page {
            stored_size: directory.size()?,
            orientation: orientation.unwrap_or(Orientation::NoTransforms),
            offset: directory.offset,
        })
    }
}
