//! MiniCPM-V's clips: frames that are sliced as pictures are, without numbers or times. 2.6 goes by
//! its makers' recipe, and 4.6 has a processor and a token for them.

use super::versions::max_slices;
use super::{IMAGE_4_6, MiniCpmV, Slicing};
use crate::checkpoint::Checkpoint;
use crate::error::Result;
use crate::family::clips::{Clip, Clips, Timeline, middles};
use crate::family::{ImageLayout, ImageOptions, Vision};
use crate::text::ClipPlaceholder;

const VIDEO_4_6: &str = "<|video_pad|>";
const MOST_FRAMES_2_6: usize = 64;
const MOST_SLICES_2_6: usize = 2;

/// What 4.6's processor says.
#[derive(Clone, Copy)]
pub(super) struct Sampling {
    most_frames: usize,
    most_slices: usize,
    resolution: f64,
}

impl Sampling {
    pub(super) fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let processor = checkpoint.video_processor_config()?;
        processor.refuse_unless("stack_frames", 1)?;
        processor.refuse_unless("do_resize", true)?;
        let mode =
            checkpoint.image_processor_config()?.get_or("downsample_mode", "16x".to_owned())?;
        processor.refuse_unless("downsample_mode", mode)?;
        Ok(Self {
            most_frames: processor.size_or("max_num_frames", 128)?,
            most_slices: max_slices(&processor)?,
            resolution: processor.size_or("scale_resolution", 448)? as f64,
        })
    }

    fn sample(self, timeline: &Timeline<'_>, fps: f64, most: usize) -> Vec<usize> {
        let most = most.min(self.most_frames);
        let slot = |seconds: f64| ((seconds * timeline.fps()) as usize).min(timeline.slots() - 1);
        let count = (timeline.frames_at(fps).ceil() as usize).max(1);
        if count <= most {
            return (0..count).map(|at| slot(at as f64 / fps)).collect();
        }
        // It spreads them over tenths of a second, which are too few for a high rate.
        let steps = (10.0 * fps.max(1.0)).min(1e6);
        let last = ((timeline.seconds() / steps.recip()).trunc() - 1.0).max(0.0);
        let step = last / (most - 1).max(1) as f64;
        let tick =
            |at: usize| if at + 1 == most && at > 0 { last } else { (at as f64 * step).trunc() };
        (0..most).map(|at| slot(tick(at) / steps)).collect()
    }
}

impl MiniCpmV {
    /// `None` for 2.6.
    fn sampling(&self) -> Result<Option<Sampling>> {
        self.sampling.clone().transpose()
    }
}

impl Clips for MiniCpmV {
    fn clip_placeholder(&self) -> Option<ClipPlaceholder<'_>> {
        self.frame_token().map(|text| ClipPlaceholder { text, raw: text })
    }

    fn frame_token(&self) -> Option<&str> {
        self.sampling.is_some().then_some(VIDEO_4_6)
    }

    fn sample(&self, timeline: &Timeline<'_>, fps: Option<f64>, most: usize) -> Result<Vec<usize>> {
        let fps = fps.unwrap_or(1.0);
        if let Some(sampling) = self.sampling()? {
            return Ok(sampling.sample(timeline, fps, most));
        }
        let step = ((timeline.fps() / fps).round_ties_even() as usize).max(1);
        let thinned = middles(timeline.slots().div_ceil(step), most.min(MOST_FRAMES_2_6));
        Ok(thinned.into_iter().map(|at| at * step).collect())
    }

    fn lay_out_frame(
        &self,
        size: (u32, u32),
        _: usize,
        options: &ImageOptions,
    ) -> Result<ImageLayout> {
        let Some(Sampling { most_slices, resolution, .. }) = self.sampling()? else {
            let max_slice_nums =
                options.max_slice_nums.or(Some(self.max_slices.min(MOST_SLICES_2_6)));
            return self.lay_out(size, &ImageOptions { max_slice_nums, ..*options });
        };
        let slices = options.max_slice_nums.unwrap_or(most_slices);
        Ok(Slicing { resolution, ..self.slicing }.lay_out_within(
            size,
            slices,
            options.max_image_tokens,
        ))
    }

    fn spell_clip(&self, clip: &Clip, index: usize, options: &ImageOptions) -> String {
        let unnumbered = ImageOptions { use_image_id: Some(false), ..*options };
        let frames = clip.shots.iter().map(|shot| self.spell(&shot.layout, 0, &unnumbered));
        match self.sampling {
            None => Vec::from_iter(frames).join("\n"),
            Some(_) => {
                self.number(index, options)
                    + &String::from_iter(frames).replace(IMAGE_4_6, VIDEO_4_6)
            }
        }
    }
}
