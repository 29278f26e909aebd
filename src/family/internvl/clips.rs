//! InternVL's clips: one tile of each frame, after its number.

use super::InternVl;
use crate::error::Result;
use crate::family::clips::{Clip, Clips, Timeline, middles};
use crate::family::{ImageLayout, ImageOptions, View, Vision};

/// Its processor leaves the number to the caller, and its makers' example takes these.
const USUAL_FRAMES: usize = 8;

impl Clips for InternVl {
    fn sample(&self, timeline: &Timeline<'_>, fps: Option<f64>, most: usize) -> Result<Vec<usize>> {
        let fewest = if fps.is_none() { USUAL_FRAMES } else { 1 };
        let count = (timeline.frames_at(fps.unwrap_or(1.0)) as usize).max(fewest);
        Ok(middles(timeline.slots(), count.min(most)))
    }

    fn lay_out_frame(
        &self,
        _: (u32, u32),
        _: usize,
        options: &ImageOptions,
    ) -> Result<ImageLayout> {
        let (tile, tokens) = (self.tower.tile as u32, self.tower.tokens());
        options.most_views(tokens)?;
        Ok(ImageLayout::single(View { width: tile, height: tile, tokens }))
    }

    fn spell_clip(&self, clip: &Clip, _: usize, options: &ImageOptions) -> String {
        let frames = clip.shots.iter().zip(1..).map(|(shot, number)| {
            format!("Frame{number}: {}", self.spell(&shot.layout, 0, options))
        });
        Vec::from_iter(frames).join("\n")
    }
}
