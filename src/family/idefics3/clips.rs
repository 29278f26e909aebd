//! SmolVLM2's clips: one view of each frame after its time, and a sentence before them all.

use super::{Idefics3, LONGEST_SIDE, scaled_to};
use crate::checkpoint::Checkpoint;
use crate::error::Result;
use crate::family::clips::{Clip, Clips, Timeline};
use crate::family::{ImageLayout, ImageOptions, Vision};
use crate::text::ClipPlaceholder;

const VIDEO: &str = "<video>";
/// What a long clip loses at each end.
const SKIPPED_SECONDS: f64 = 1.0;
/// As far as [`in_words`] counts.
const MOST_FRAMES: usize = 999;

#[derive(Clone, Copy)]
pub(super) struct Sampling {
    fps: f64,
    most_frames: usize,
    longest_edge: u32,
}

impl Sampling {
    pub(super) fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let processor = checkpoint.video_processor_config()?;
        let own = processor.section("video_sampling")?;
        let mut size = processor.section("size")?;
        if size.is_empty() {
            size = own.section("video_size")?;
        }
        Ok(Self {
            fps: own.get_or("fps", processor.get_or("fps", 1.0)?)?,
            most_frames: own.size_or("max_frames", processor.size_or("num_frames", 64)?)?,
            longest_edge: size.size_or("longest_edge", 4 * 364)?.min(LONGEST_SIDE) as u32,
        })
    }
}

impl Idefics3 {
    fn sampling(&self) -> Result<Sampling> {
        self.sampling.clone().expect("only SmolVLM2 has clips of its own")
    }
}

impl Clips for Idefics3 {
    fn clip_placeholder(&self) -> Option<ClipPlaceholder<'_>> {
        Some(ClipPlaceholder { text: VIDEO, raw: VIDEO })
    }

    fn sample(&self, timeline: &Timeline<'_>, fps: Option<f64>, most: usize) -> Result<Vec<usize>> {
        let Sampling { fps: own_fps, most_frames, .. } = self.sampling()?;
        let (fps, last) = (fps.unwrap_or(own_fps), timeline.slots() - 1);
        let count = timeline.frames_at(fps).round_ties_even() as usize;
        let count = count.min(most_frames).min(MOST_FRAMES).min(most).max(1);
        let skipped = SKIPPED_SECONDS * timeline.fps();
        let inner = (skipped as usize, ((timeline.slots() as f64 - skipped) as usize).min(last));
        // The reference multiplies by the rate where one would divide.
        let is_long = timeline.seconds() - 2.0 * SKIPPED_SECONDS > most_frames as f64 * fps;
        let (first, last) = if is_long && inner.0 < inner.1 { inner } else { (0, last) };
        let step = (last - first) as f64 / (count - 1).max(1) as f64;
        let slot = |at: usize| match at {
            1.. if at == count - 1 => last,
            _ => (at as f64 * step + first as f64) as usize,
        };
        Ok((0..count).map(slot).collect())
    }

    fn lay_out_frame(
        &self,
        size: (u32, u32),
        _: usize,
        options: &ImageOptions,
    ) -> Result<ImageLayout> {
        options.most_views(self.view().tokens)?;
        let scaled = scaled_to(size, self.sampling()?.longest_edge);
        Ok(ImageLayout::new(vec![self.view()], (1, 1), scaled))
    }

    fn spell_clip(&self, clip: &Clip, _: usize, options: &ImageOptions) -> String {
        let mut text = format!(
            "You are provided the following series of {} frames from a {} [H:MM:SS] video.\n",
            in_words(clip.shots.len()),
            as_python_says(clip.video.duration() as u64)
        );
        for shot in &clip.shots {
            let (seconds, view) = (clip.time_of(shot) as u64, self.spell(&shot.layout, 0, options));
            text += &format!("\nFrame from {:02}:{:02}:{view}", seconds / 60, seconds % 60);
        }
        text + "\n\n"
    }
}

/// As a `timedelta` prints itself.
fn as_python_says(seconds: u64) -> String {
    let clock = format!("{}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    match seconds / 86_400 {
        0 => clock,
        1 => format!("1 day, {clock}"),
        days => format!("{days} days, {clock}"),
    }
}

fn in_words(number: usize) -> String {
    const SMALL: &str = "zero one two three four five six seven eight nine ten eleven twelve \
                         thirteen fourteen fifteen sixteen seventeen eighteen nineteen";
    const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
    let word = |list: &'static str, at| list.split(' ').nth(at).expect("the list is long enough");
    match (number, number % 100, number % 10) {
        (..20, ..) => word(SMALL, number).into(),
        (..100, _, 0) => word(TENS, number / 10 - 2).into(),
        (..100, _, ones) => format!("{}-{}", in_words(number - ones), in_words(ones)),
        (_, 0, _) => format!("{} hundred", in_words(number / 100)),
        (_, rest, _) => format!("{} and {}", in_words(number - rest), in_words(rest)),
    }
}
