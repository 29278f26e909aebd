//! An animated GIF, WebP or PNG, played one frame at a time.
//!
//! In each of them a frame is a still picture that is drawn over part of a canvas. So the file is
//! only indexed, and a frame is given to the decoder of stills when it is needed.

mod apng;
mod canvas;
mod gif;
mod player;
mod shelf;
mod webp;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use ::image::ImageFormat;

use self::canvas::Canvas;
pub(crate) use self::player::Player;
use self::shelf::SHELF;
use super::bounds::{area, check_frame_count, check_size};
use super::decode::{Page, guarded};
use super::fault::{Decoded, Fault};
use super::format::Format;
use super::web;
use crate::concurrency::threads::lock;
use crate::error::Result;
use crate::limits::ANIMATION_PIXELS;
use crate::storage::hash::{Hash, hash};

/// How long players show a frame that has no delay of its own.
const USUAL_DELAY: f64 = 0.1;

/// How one format holds its frames.
pub(super) struct Container {
    codec: ImageFormat,
    index: fn(&[u8], &mut Index) -> Decoded<()>,
    /// A file of the same format with only this frame's rectangle.
    still: fn(&[u8], &Index, &Frame) -> Decoded<Vec<u8>>,
}

impl Container {
    pub(super) fn of(format: Format) -> Option<&'static Self> {
        let Format::Web(codec, _) = format else { return None };
        [&apng::CONTAINER, &gif::CONTAINER, &webp::CONTAINER]
            .into_iter()
            .find(|container| container.codec == codec)
    }
}

#[derive(Default)]
struct Index {
    frames: Vec<Frame>,
    /// What every frame needs of the file's head, such as a palette.
    shared: Vec<u8>,
    pixels: u64,
}

struct Frame {
    corner: (u32, u32),
    size: (u32, u32),
    /// In seconds.
    delay: f64,
    /// Whether the canvas shows through it, or else is replaced.
    blends: bool,
    disposal: Disposal,
    bytes: Range<usize>,
}

/// What becomes of a frame's rectangle before the next is drawn.
#[derive(Clone, Copy, PartialEq)]
enum Disposal {
    Keep,
    Clear,
    Restore,
}

impl Index {
    fn add(&mut self, frame: Frame) -> Result<()> {
        if area(frame.size) > 0 {
            check_size(frame.size)?;
        }
        self.pixels += area(frame.size);
        let found = format_args!("the animation's frames have {} pixels or more", self.pixels);
        ANIMATION_PIXELS.check(self.pixels, found, "scale it down or cut it shorter")?;
        self.frames.push(frame);
        check_frame_count(self.frames.len())
    }
}

pub(super) struct Animation {
    bytes: Vec<u8>,
    format: Format,
    container: &'static Container,
    page: Page,
    path: Option<PathBuf>,
    index: Index,
    hash: OnceLock<Hash>,
    /// No other in the process has it.
    id: u64,
}

impl Animation {
    pub(super) fn new(
        bytes: Vec<u8>,
        (format, container): (Format, &'static Container),
        page: Page,
        path: Option<PathBuf>,
    ) -> Result<Self> {
        let mut index = Index::default();
        guarded(format, || {
            (container.index)(&bytes, &mut index)?;
            if index.frames.is_empty() { Err(Fault::damaged("it has no frames")) } else { Ok(()) }
        })?;
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let id = COUNT.fetch_add(1, Ordering::Relaxed);
        Ok(Self { bytes, format, container, page, path, index, hash: OnceLock::new(), id })
    }

    /// When each frame appears, and when the last one ends.
    pub(super) fn timing(&self) -> (Vec<f64>, f64) {
        // Or else thirty thirtieths would fall short of a second.
        let rounded = |seconds: f64| (seconds * 1e6).round() / 1e6;
        let mut now = 0.0;
        let times = self.index.frames.iter().map(|frame| {
            let start = rounded(now);
            now += if frame.delay > 0.0 { frame.delay } else { USUAL_DELAY };
            start
        });
        (times.collect(), rounded(now))
    }

    pub(super) fn size(&self) -> (u32, u32) {
        self.page.upright_size()
    }

    pub(super) fn hash(&self) -> Hash {
        *self.hash.get_or_init(|| hash([&self.bytes]))
    }

    /// What may have to be drawn to show its first `frames`.
    pub(super) fn pixels_until(&self, frames: usize) -> u64 {
        let drawn: u64 = self.index.frames[..frames].iter().map(|frame| area(frame.size)).sum();
        drawn.max(area(self.page.stored_size))
    }

    fn draw(&self, frame: &Frame, canvas: &mut Canvas) -> Decoded<()> {
        let pixels = match area(frame.size) {
            0 => Default::default(),
            _ => {
                let still = (self.container.still)(&self.bytes, &self.index, frame)?;
                web::decode_as_stored(self.container.codec, &still)?.into_rgba8()
            }
        };
        canvas.draw(&pixels, frame);
        Ok(())
    }
}

impl Drop for Animation {
    fn drop(&mut self) {
        lock(&SHELF).take(self.id);
    }
}

/// Where a part of a file lies in it.
fn place_in(file: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - file.as_ptr().addr();
    start..start + part.len()
}
