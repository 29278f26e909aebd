//! A clip as the caller gave it: frames with their times, or an animation that is still encoded.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::animation::{Animation, Container, Player};
use super::bounds::{check_frame_count, check_length, check_memory};
use super::decode::Contents;
use super::format::Format;
use super::{Image, RgbImage, file};
use crate::concurrency::Cancel;
use crate::error::{Error, Result, bail, error};
use crate::limits::{ANIMATION_PIXELS, VIDEO_FRAMES};
use crate::storage::hash::{Hash, hash};

/// Seconds that a frame lasts where no other frame shows a rate.
const LONE_FRAME: f64 = 1.0;
/// About thirty years, so that a time may be counted from any start but takes few digits to say.
const LATEST_TIME: f64 = 1e9;

/// A clip: frames with their times in seconds. Clones and windows share its frames.
///
/// A model sees some of the frames, spread over the whole clip, by its family's rule and within the
/// option `max_video_tokens`. Only those are decoded, so damage in a frame is reported by the
/// request that uses it.
#[derive(Clone)]
pub struct Video {
    shared: Arc<(Frames, Vec<f64>)>,
    /// All of them, unless this is a window.
    range: Range<usize>,
    end: f64,
}

enum Frames {
    Pictures(Vec<Image>),
    Animation(Arc<Animation>),
}

impl Video {
    /// A clip from its frames, each with its time in seconds. They may differ in size.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) when there are no frames, a frame has
    /// several pages, or a time is negative, not finite, over 10⁹ or less than the one before.
    /// [`LimitExceeded`](crate::ErrorKind::LimitExceeded) when there are too many frames.
    pub fn from_frames(frames: impl IntoIterator<Item = (Image, f64)>) -> Result<Self> {
        let (mut pictures, mut times) = (Vec::new(), Vec::<f64>::new());
        for ((picture, time), number) in frames.into_iter().zip(1..) {
            check_frame_count(number)?;
            if !(0.0..=LATEST_TIME).contains(&time) {
                bail!(
                    InvalidArgument,
                    "the time of frame {number} is {time}; it must be from 0 to {LATEST_TIME}, in \
                     seconds since the start of the recording"
                );
            }
            if let Some(earlier) = times.last().filter(|&&earlier| earlier > time) {
                bail!(
                    InvalidArgument,
                    "frame {number} is at {time} s, before the previous one at {earlier} s; put \
                     the frames in the order of their times"
                );
            }
            if picture.page_count() > 1 {
                bail!(
                    InvalidArgument,
                    "frame {number} is a file of {} pages; give each page as a frame of its own",
                    picture.page_count()
                );
            }
            pictures.push(picture);
            times.push(time.abs());
        }
        let Some(last) = times.last() else {
            bail!(InvalidArgument, "the clip has no frames; give it at least one");
        };
        let end = last + usual_gap(&times);
        Ok(Self::whole(Frames::Pictures(pictures), times, end))
    }

    /// A clip from the contents of an animated GIF, WebP or PNG, with the file's own timing. A still
    /// picture is a clip of one frame.
    ///
    /// # Errors
    ///
    /// [`InvalidImage`](crate::ErrorKind::InvalidImage) for any other file, and
    /// [`LimitExceeded`](crate::ErrorKind::LimitExceeded) when it has too many bytes, frames or
    /// pixels.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::new(bytes.into(), None)
    }

    /// A clip from a file, which is read now and not needed afterwards. It may be a pipe.
    ///
    /// # Errors
    ///
    /// As [`from_bytes`](Self::from_bytes) and [`Image::open`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        file::read(path)
            .and_then(|bytes| Self::new(bytes, Some(path.to_owned())))
            .map_err(|error| error.within(path.display()))
    }

    /// Checks the length before it makes the copy.
    pub(crate) fn copy_from(bytes: &[u8]) -> Result<Self> {
        check_length(bytes.len() as u64).and_then(|()| check_memory(bytes.len() as u64))?;
        Self::from_bytes(bytes)
    }

    fn new(bytes: Vec<u8>, path: Option<PathBuf>) -> Result<Self> {
        check_length(bytes.len() as u64)?;
        let format = Format::of(&bytes).map_err(|_| not_an_animation("this"))?;
        if let Some(container) = Container::of(format) {
            let mut contents = Contents::read(format, &bytes)?;
            if contents.omission.is_some() {
                let page = contents.pages.swap_remove(0);
                let animation = Animation::new(bytes, (format, container), page, path)?;
                let (times, end) = animation.timing();
                return Ok(Self::whole(Frames::Animation(animation.into()), times, end));
            }
        }
        let picture = Image::new(bytes, path)?;
        if picture.page_count() > 1 || picture.has_more_frames() {
            let name = format.name();
            return Err(not_an_animation(&format!("this {name} file of several pictures")));
        }
        Self::from_frames([(picture, 0.0)])
    }

    fn whole(frames: Frames, times: Vec<f64>, end: f64) -> Self {
        Self { range: 0..times.len(), shared: Arc::new((frames, times)), end }
    }

    /// The same frames in a clip that ends at this time.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) when that is before the last frame's
    /// time, not finite or over 10⁹.
    pub fn with_duration(&self, seconds: f64) -> Result<Self> {
        let last = self.shared.1[self.range.end - 1];
        if !(last..=LATEST_TIME).contains(&seconds) {
            bail!(
                InvalidArgument,
                "the clip's duration is {seconds}; it must be from its last frame's time of {last} \
                 to {LATEST_TIME} seconds"
            );
        }
        Ok(Self { end: seconds.abs(), ..self.clone() })
    }

    /// The number of frames, which is at least 1.
    pub fn frame_count(&self) -> usize {
        self.range.len()
    }

    /// Each frame's time, in seconds.
    pub fn times(&self) -> &[f64] {
        &self.shared.1[self.range.clone()]
    }

    /// The time at which the clip ends, counted as its frames' times are. Unless it was
    /// [given](Self::with_duration) or a file says, it is the last frame's time plus the median gap
    /// between frames, or plus a second if there is none.
    pub fn duration(&self) -> f64 {
        self.end
    }

    /// The frames whose times lie in `seconds`, if there are any. They keep their times, and the
    /// clip ends no later than the window. Nothing is copied or decoded.
    pub fn window(&self, seconds: Range<f64>) -> Option<Self> {
        let [start, end] = [seconds.start, seconds.end]
            .map(|edge| self.range.start + self.times().partition_point(|&time| time < edge));
        (!seconds.is_empty() && start < end).then(|| Self {
            shared: self.shared.clone(),
            range: start..end,
            end: self.end.min(seconds.end),
        })
    }

    /// The pixels that a model is given of one frame, counted from 0, with their width and height.
    /// They are as [`Image::to_rgb`] gives them.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) when there is no such frame, and
    /// otherwise as [`Image::to_rgb`].
    pub fn frame_to_rgb(&self, index: usize) -> Result<(Vec<u8>, (u32, u32))> {
        if index >= self.frame_count() {
            bail!(
                InvalidArgument,
                "there is no frame at index {index}: the clip has {}, counted from 0",
                self.frame_count()
            );
        }
        let (mut player, cancel) = (Player::default(), Cancel::default());
        loop {
            if let Some(pixels) = self.decode_towards(index, &mut player, &cancel)? {
                return Ok((pixels.into_owned().into_raw(), self.size(index)));
            }
        }
    }

    /// The limits of one clip also hold for all of a request's.
    pub(crate) fn check_together<'a>(clips: impl Iterator<Item = &'a Self>) -> Result<()> {
        let (mut frames, mut pixels) = (0, 0);
        for clip in clips {
            frames += clip.frame_count() as u64;
            let found = format_args!("the request's clips have {frames} frames or more");
            VIDEO_FRAMES.check(frames, found, "send fewer or shorter ones")?;
            if let Frames::Animation(animation) = &clip.shared.0 {
                pixels += animation.pixels_until(clip.range.end);
                let found = format_args!("the request's animations have {pixels} pixels or more");
                ANIMATION_PIXELS.check(pixels, found, "send fewer or smaller ones")?;
            }
        }
        Ok(())
    }

    /// The width and height of one frame, when upright.
    pub(crate) fn size(&self, frame: usize) -> (u32, u32) {
        match &self.shared.0 {
            Frames::Pictures(pictures) => {
                let picture = &pictures[self.range.start + frame];
                (picture.width(), picture.height())
            }
            Frames::Animation(animation) => animation.size(),
        }
    }

    /// Equal hashes mean equal pixels.
    pub(crate) fn hash(&self, frame: usize) -> Hash {
        let frame = self.range.start + frame;
        match &self.shared.0 {
            Frames::Pictures(pictures) => pictures[frame].hash(),
            Frames::Animation(animation) => {
                hash([&animation.hash()[..], b"frame", &frame.to_le_bytes()])
            }
        }
    }

    /// As [`Image::omitted`].
    pub(crate) fn omitted(&self, frame: usize) -> Option<String> {
        match &self.shared.0 {
            Frames::Pictures(pictures) => pictures[self.range.start + frame].omitted(),
            Frames::Animation(_) => None,
        }
    }

    /// One frame's upright pixels, on white, or `None` while an animation is still on its way there.
    pub(crate) fn decode_towards(
        &self,
        frame: usize,
        player: &mut Player,
        cancel: &Cancel,
    ) -> Result<Option<Cow<'_, RgbImage>>> {
        let frame = self.range.start + frame;
        match &self.shared.0 {
            Frames::Pictures(pictures) => (pictures[frame].decode().map(Some))
                .map_err(|error| error.within(format_args!("frame {}", frame + 1))),
            Frames::Animation(animation) => {
                Ok(player.play_towards(animation, frame, cancel)?.map(Cow::Owned))
            }
        }
    }
}

fn usual_gap(times: &[f64]) -> f64 {
    let gaps = times.windows(2).map(|pair| pair[1] - pair[0]);
    let mut gaps = Vec::from_iter(gaps.filter(|&gap| gap > 0.0));
    gaps.sort_by(f64::total_cmp);
    gaps.get(gaps.len().saturating_sub(1) / 2).copied().unwrap_or(LONE_FRAME)
}

fn not_an_animation(subject: &str) -> Error {
    error!(
        InvalidImage,
        "{subject} is not an animated GIF, WebP or PNG, which are the files that the library reads \
         as clips; decode it with another program, such as ffmpeg, and give its frames with their \
         times"
    )
}

impl fmt::Debug for Video {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Video")
            .field("frames", &self.frame_count())
            .field("start", &self.times()[0])
            .field("duration", &self.end)
            .finish_non_exhaustive()
    }
}
