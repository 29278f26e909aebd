//! Clips: which of their frames a model sees, how large, and with what words around them.

mod as_pictures;
mod budget;
mod timeline;

pub(super) use as_pictures::AsPictures;
pub(crate) use budget::ClipOptions;
pub(super) use budget::lay_out;
pub(super) use timeline::{Timeline, middles};

use super::{Encoders, Features, ImageLayout, ImageOptions};
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::image::{RgbImage, Video};
use crate::text::ClipPlaceholder;

/// How a family was trained to see clips.
pub(crate) trait Clips {
    /// Only if a clip does not stand in the template as a picture does.
    fn clip_placeholder(&self) -> Option<ClipPlaceholder<'_>> {
        None
    }

    /// Only if the frames' features replace another token than a picture's do.
    fn frame_token(&self) -> Option<&str> {
        None
    }

    /// How many neighbouring frames the tower takes together.
    fn frames_in_a_shot(&self) -> usize {
        1
    }

    /// The slots to show, in order: from one to `most` of them, at `fps` or the family's own rate.
    fn sample(&self, timeline: &Timeline<'_>, fps: Option<f64>, most: usize) -> Result<Vec<usize>>;

    /// How a frame of this width and height is cut, within `max_image_tokens`, where `frames` are
    /// shown in all.
    fn lay_out_frame(
        &self,
        size: (u32, u32),
        frames: usize,
        options: &ImageOptions,
    ) -> Result<ImageLayout>;

    /// What replaces the placeholder of the prompt's clip number `index`. It holds the feature token
    /// once for each token of the shots.
    fn spell_clip(&self, clip: &Clip, index: usize, options: &ImageOptions) -> String;

    /// Only if positions tell the time: each shot's [`Span::time_offset`](super::Span).
    fn time_offset(&self, _clip: &Clip, _shot: usize) -> Option<usize> {
        None
    }

    /// One view of each of a shot's frames, where it has several.
    fn encode_together(&self, _: &[RgbImage], _: &Encoders, _: &Cancel) -> Result<Features> {
        unreachable!("a shot of this family is one frame")
    }
}

/// What a model sees of a video.
pub(crate) struct Clip {
    pub(crate) video: Video,
    /// At least one.
    pub(crate) shots: Vec<Shot>,
    /// The video's frames come at one rate.
    pub(super) is_even: bool,
    /// A warning's words, if the budget has left too little of it.
    pub(super) shortfall: Option<String>,
}

/// Frames that are cut alike, and encoded together.
pub(crate) struct Shot {
    /// Their numbers in the video. The last shot may have fewer than the others.
    pub(crate) frames: Vec<usize>,
    pub(crate) layout: ImageLayout,
}

impl Clip {
    pub(crate) fn tokens(&self) -> usize {
        self.shots.iter().map(|shot| shot.layout.tokens()).fold(0, usize::saturating_add)
    }

    /// Midway between its first and last frames, in seconds.
    pub(super) fn time_of(&self, shot: &Shot) -> f64 {
        let times = self.video.times();
        (times[shot.frames[0]] + times[shot.frames[shot.frames.len() - 1]]) / 2.0
    }
}
