//! Clips for a family that has no rule of its own: pictures, each after its time in words.

use super::{Clip, Clips, Timeline, middles};
use crate::error::Result;
use crate::family::{ImageLayout, ImageOptions, Vision};

/// Or else a clip of a second would be a still.
const FEWEST_FRAMES: usize = 4;

pub(in crate::family) struct AsPictures<'a>(pub(in crate::family) &'a dyn Vision);

impl Clips for AsPictures<'_> {
    fn sample(&self, timeline: &Timeline<'_>, fps: Option<f64>, most: usize) -> Result<Vec<usize>> {
        let fewest = if fps.is_none() { FEWEST_FRAMES } else { 1 };
        let count = (timeline.frames_at(fps.unwrap_or(1.0)) as usize).max(fewest);
        Ok(middles(timeline.slots(), count.min(most)))
    }

    fn lay_out_frame(
        &self,
        size: (u32, u32),
        _: usize,
        options: &ImageOptions,
    ) -> Result<ImageLayout> {
        self.0.lay_out(size, options)
    }

    fn spell_clip(&self, clip: &Clip, _: usize, options: &ImageOptions) -> String {
        let frames = clip.shots.iter().enumerate().map(|(index, shot)| {
            let seconds = (clip.time_of(shot) * 100.0).round() / 100.0;
            let picture = self.0.spell(&shot.layout, index, options);
            format!("Video frame at {seconds} seconds:{picture}")
        });
        Vec::from_iter(frames).join("\n")
    }
}
