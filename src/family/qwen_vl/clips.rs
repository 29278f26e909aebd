//! Qwen's clips: each two frames fill one view, and positions or words tell its time.

use super::{Area, QwenVl};
use crate::checkpoint::Checkpoint;
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::family::clips::{Clip, Clips, Timeline};
use crate::family::{Encoders, Features, ImageLayout, ImageOptions};
use crate::image::RgbImage;
use crate::text::ClipPlaceholder;

const VIDEO: &str = "<|video_pad|>";
const WRAPPED: &str = "<|vision_start|><|video_pad|><|vision_end|>";

/// How a version tells the time, which also decides how it samples and scales frames.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clock {
    /// One position for each shot.
    Shots,
    /// This many positions for each second.
    Seconds(f32),
    /// Seconds in the text. Its bounds on pixels are for the whole clip.
    Words,
}

#[derive(Clone, Copy)]
pub(super) struct Sampling {
    fps: f64,
    fewest_frames: usize,
    most_frames: usize,
    area: Area,
    /// `max_video_tokens` under `cap_pixels_per_frame`: of the clip, or with words of one frame.
    cap: Option<f64>,
}

impl Sampling {
    pub(super) fn read(checkpoint: &Checkpoint, clock: Clock) -> Result<Self> {
        let processor = checkpoint.video_processor_config()?;
        processor.refuse_unless("num_frames", serde_json::Value::Null)?;
        let (cell, cap) =
            if clock == Clock::Words { (32.0 * 32.0, 768.0) } else { (28.0 * 28.0, 128_000.0) };
        let cap = processor.get_or("max_video_tokens", cap)?;
        Ok(Self {
            // Before Qwen3-VL the processor leaves it to the caller, and this is the makers' rate.
            fps: processor.get_or("fps", 2.0)?,
            fewest_frames: processor.get_or("min_frames", 4)?,
            most_frames: processor.size_or("max_frames", 768)?,
            area: Area::read(&processor, Area { least: 128.0 * cell, most: 768.0 * cell })?,
            cap: processor.get_or("cap_pixels_per_frame", false)?.then_some(cap),
        })
    }
}

impl Clips for QwenVl {
    fn clip_placeholder(&self) -> Option<ClipPlaceholder<'_>> {
        let text = if self.clock == Clock::Words { WRAPPED } else { VIDEO };
        Some(ClipPlaceholder { text, raw: WRAPPED })
    }

    fn frame_token(&self) -> Option<&str> {
        Some(VIDEO)
    }

    fn frames_in_a_shot(&self) -> usize {
        self.tower.frames
    }

    fn sample(&self, timeline: &Timeline<'_>, fps: Option<f64>, most: usize) -> Result<Vec<usize>> {
        let (own, slots) = (self.sampling.clone()?, timeline.slots());
        let count = (timeline.frames_at(fps.unwrap_or(own.fps)) as usize).max(own.fewest_frames);
        let count = count.min(own.most_frames).min(slots).min(most).max(1);
        if self.clock == Clock::Words {
            let step = (slots - 1) as f64 / (count - 1).max(1) as f64;
            return Ok((0..count)
                .map(|at| (at as f64 * step).round_ties_even() as usize)
                .collect());
        }
        let count = (count - count % self.tower.frames).max(1);
        Ok((0..count).map(|at| at * slots / count).collect())
    }

    fn lay_out_frame(
        &self,
        size: (u32, u32),
        frames: usize,
        options: &ImageOptions,
    ) -> Result<ImageLayout> {
        let Sampling { mut area, cap, .. } = self.sampling.clone()?;
        let (cell, count) = (self.tower.cell() as f64, frames as f64);
        let floor = (area.least * 1.05).trunc();
        if self.clock != Clock::Words {
            if let Some(tokens) = cap {
                let of_clip = (tokens * cell * cell * 0.9).trunc() * self.tower.frames as f64;
                area.most = area.most.min((of_clip / count).trunc()).max(floor);
            }
            return self.one_view(size, area, options);
        }
        if let Some(tokens) = cap {
            area.most = (tokens * cell * cell).min((area.most / count).trunc()).max(floor) * count;
        }
        let padded = frames.next_multiple_of(self.tower.frames) as f64;
        let scale = (cell / f64::from(size.0.min(size.1))).max(1.0);
        let [width, height] = [size.0, size.1].map(|side| (f64::from(side) * scale) as u32);
        let area = Area { least: area.least / padded, most: area.most / padded };
        self.one_view((width, height), area, options)
    }

    fn spell_clip(&self, clip: &Clip, _: usize, _: &ImageOptions) -> String {
        if self.clock != Clock::Words {
            return VIDEO.repeat(clip.tokens());
        }
        let shots = clip.shots.iter().map(|shot| {
            let view = WRAPPED.replace(VIDEO, &VIDEO.repeat(shot.layout.tokens()));
            format!("<{:.1} seconds>{view}", clip.time_of(shot))
        });
        shots.collect()
    }

    fn time_offset(&self, clip: &Clip, shot: usize) -> Option<usize> {
        match self.clock {
            _ if shot == 0 => None,
            Clock::Words => None,
            Clock::Shots => Some(shot),
            // The reference knows only even rates, and rounds as f32 does.
            Clock::Seconds(positions) if clip.is_even => {
                let frames: usize = clip.shots.iter().map(|shot| shot.frames.len()).sum();
                let fps = frames as f64 / Timeline::of(&clip.video).seconds();
                let of_a_shot = positions * (self.tower.frames as f64 / fps) as f32;
                Some((shot as f32 * of_a_shot) as usize)
            }
            Clock::Seconds(positions) => {
                let start = |shot: usize| clip.video.times()[clip.shots[shot].frames[0]];
                Some(((start(shot) - start(0)) * f64::from(positions)) as usize)
            }
        }
    }

    fn encode_together(
        &self,
        views: &[RgbImage],
        encoders: &Encoders,
        cancel: &Cancel,
    ) -> Result<Features> {
        self.encode_frames(&Vec::from_iter(views), encoders, cancel)
    }
}
