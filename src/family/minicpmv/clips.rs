//! MiniCPM-V's clips: frames that are sliced as pictures are, without numbers or times.

use super::MiniCpmV;
use crate::error::Result;
use crate::family::clips::{Clip, Clips, Timeline, middles};
use crate::family::{ImageLayout, ImageOptions, Vision};

impl Clips for MiniCpmV {
    fn sample(&self, timeline: &Timeline<'_>, fps: Option<f64>, most: usize) -> Result<Vec<usize>> {
        const MOST_FRAMES: usize = 64;
        let step = ((timeline.fps() / fps.unwrap_or(1.0)).round_ties_even() as usize).max(1);
        let thinned = middles(timeline.slots().div_ceil(step), most.min(MOST_FRAMES));
        Ok(thinned.into_iter().map(|at| at * step).collect())
    }

    fn lay_out_frame(
        &self,
        size: (u32, u32),
        _: usize,
        options: &ImageOptions,
    ) -> Result<ImageLayout> {
        let max_slice_nums = options.max_slice_nums.or(Some(self.max_slices.min(2)));
        self.lay_out(size, &ImageOptions { max_slice_nums, ..*options })
    }

    fn spell_clip(&self, clip: &Clip, _: usize, options: &ImageOptions) -> String {
        let options = ImageOptions { use_image_id: Some(false), ..*options };
        let frames = clip.shots.iter().map(|shot| self.spell(&shot.layout, 0, &options));
        Vec::from_iter(frames).join("\n")
    }
}
