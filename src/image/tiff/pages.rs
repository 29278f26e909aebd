//! Which of a TIFF file's directories are pages.

use std::collections::HashSet;

use ::image::metadata::Orientation;

use super::directory::{Directory, File, Tag};
use crate::error::error;
use crate::image::bounds::area;
use crate::image::decode::{Contents, Omission, Page};
use crate::image::fault::{Decoded, Fault};
use crate::image::orientation::in_xmp;

/// Page numbers have 16 bits.
const DIRECTORIES: usize = 1 << 16;

/// The bits of `NewSubfileType`.
const REDUCED: u32 = 1;
const PAGE: u32 = 2;
const MASK: u32 = 4;

pub(super) fn find(file: File<'_>) -> Decoded<Contents> {
    let mut walk = Walk { file, seen: HashSet::new(), unread_bytes: file.bytes.len() };
    let (mut pages, mut previews) = (Vec::new(), Vec::new());
    let mut offset = file.first_directory()?;
    let mut omission = None;
    loop {
        let directory = match walk.visit(offset) {
            Ok(Some(directory)) => directory,
            Ok(None) => break,
            // Some writers point to where the next page would have gone, just as a cut file does.
            Err(Fault::Truncated | Fault::Damaged(_)) if may_be_all(&pages) => {
                omission = Some(Omission::Pages);
                break;
            }
            Err(fault) => return Err(fault),
        };
        offset = directory.next;
        if is_page(directory)? {
            pages.push(directory);
            continue;
        }
        let kind = directory.get(Tag::NewSubfileType)?.unwrap_or(0);
        previews.extend(directory.size().ok().map(|size| (kind, area(size), directory)));
        // A camera puts its thumbnail in the chain, and the picture itself beneath that.
        for child in directory.values(Tag::SubIfds)?.iter() {
            let Some(child) = walk.visit(child)? else { break };
            if is_page(child)? {
                pages.push(child);
            }
        }
    }
    if pages.is_empty() {
        // Some scanners mark every page as reduced.
        if previews.iter().any(|(kind, ..)| kind & MASK == 0) {
            previews.retain(|(kind, ..)| kind & MASK == 0);
        }
        let largest = previews.iter().map(|&(_, area, _)| area).max();
        previews.retain(|&(kind, area, _)| kind & PAGE != 0 || Some(area) == largest);
        pages.extend(previews.into_iter().map(|(.., directory)| directory));
    }
    let &first = pages.first().ok_or_else(|| Fault::damaged("it has no page"))?;
    if pages.len() == 1 && frames_in_stack(first).is_some_and(|frames| frames > 1) {
        omission = Some(Omission::Frames);
    }
    let pages = pages.into_iter().map(|directory| walk.describe(directory));
    Ok(Contents { pages: pages.collect::<Decoded<_>>()?, omission })
}

/// Whether there are some, and none of them says that there are more.
fn may_be_all(pages: &[Directory<'_>]) -> bool {
    let mut totals = pages.iter().filter_map(|page| page.values(Tag::PageNumber).ok()?.get(1));
    !pages.is_empty() && totals.all(|total| total <= pages.len() as u64)
}

/// ImageJ may describe only a stack's first frame, and store the others after its pixels.
fn frames_in_stack(directory: Directory<'_>) -> Option<u64> {
    let text = directory.values(Tag::ImageDescription).ok()?.bytes.strip_prefix(b"ImageJ=")?;
    let count = text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"images="))?;
    str::from_utf8(count).ok()?.parse().ok()
}

fn is_page(directory: Directory<'_>) -> Decoded<bool> {
    const REDUCED_IN_THE_OLD_TAG: u32 = 2;
    // A thumbnail in EXIF's manner has no size of its own.
    Ok(directory.get(Tag::ImageWidth)?.is_some()
        && directory.get(Tag::NewSubfileType)?.unwrap_or(0) & (REDUCED | MASK) == 0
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
