//! Sharing one budget of tokens among a clip's frames: first smaller ones, and then fewer.

use std::collections::BTreeSet;

use super::{Clip, Clips, Shot, Timeline};
use crate::error::{Result, bail};
use crate::family::{ImageLayout, ImageOptions};
use crate::image::Video;

/// Of a clip, where the request does not say and the context is long enough.
const USUAL_TOKENS: usize = 4096;
/// A shot is made no smaller than this for the sake of more shots...
const LEGIBLE_TOKENS: usize = 128;
/// ...unless the budget would then buy fewer than these.
const FEW_SHOTS: usize = 4;
/// More than any family's smallest shot.
const LARGEST_SHOT: usize = 1 << 24;

/// A request's say in how its clips are sampled.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClipOptions {
    pub(crate) max_video_tokens: Option<usize>,
    pub(crate) fps: Option<f64>,
    /// Of the usual budget, to fit a prompt to the context.
    pub(crate) halvings: u32,
}

impl ClipOptions {
    /// With half the budget, unless the request has set it or nothing is left.
    pub(crate) fn halved(self) -> Option<Self> {
        let can_shrink = self.max_video_tokens.is_none() && USUAL_TOKENS >> self.halvings > 1;
        can_shrink.then_some(Self { halvings: self.halvings + 1, ..self })
    }

    /// Halved as often as it can be.
    pub(crate) fn least(self) -> Self {
        self.halved().map_or(self, Self::least)
    }
}

pub(in crate::family) fn lay_out(
    rule: &dyn Clips,
    video: &Video,
    (options, pictures): (&ClipOptions, &ImageOptions),
    context: usize,
) -> Result<Clip> {
    let unhalved = options.max_video_tokens.unwrap_or(USUAL_TOKENS.min(context / 2));
    let (timeline, together) = (Timeline::of(video), rule.frames_in_a_shot());
    let budget = unhalved >> options.halvings;
    let sample = |most| rule.sample(&timeline, options.fps, most).map(|it| timeline.frames_in(it));
    let within = |size, frames: &[usize], tokens: usize| {
        let max_image_tokens = Some(tokens.min(pictures.max_image_tokens.unwrap_or(tokens)));
        rule.lay_out_frame(size, frames.len(), &ImageOptions { max_image_tokens, ..*pictures })
    };
    // A family refuses a bound that is below its smallest view.
    let smallest = |size, frames: &[usize], budget: usize| {
        let mut bound = (budget / FEW_SHOTS).clamp(1, LEGIBLE_TOKENS);
        loop {
            match within(size, frames, bound) {
                Err(_) if bound < LARGEST_SHOT => bound *= 2,
                layout => return layout,
            }
        }
    };

    let mut frames = sample(usize::MAX)?;
    let wanted = frames.len().div_ceil(together);
    let share = loop {
        let sizes = BTreeSet::from_iter(frames.chunks(together).map(|shot| video.size(shot[0])));
        let costs = sizes.into_iter().map(|size| Ok(smallest(size, &frames, budget)?.tokens()));
        let least = costs.collect::<Result<Vec<_>>>()?.into_iter().fold(1, usize::max);
        if least > budget && options.max_video_tokens.is_some() {
            bail!(
                InvalidArgument,
                "max_video_tokens is {budget}, but this model needs at least {least} for a frame"
            );
        }
        let (shots, affordable) = (frames.len().div_ceil(together), (budget / least).max(1));
        if shots <= affordable {
            break least.max(budget / shots);
        }
        frames = match affordable * together {
            // A rule's only frame would often be the first.
            1 => timeline.frames_in(vec![timeline.slots() / 2]),
            most => sample(most)?,
        };
    };
    let mut is_illegible = false;
    let shots = frames.chunks(together).map(|shot| {
        let size = video.size(shot[0]);
        // Rounding to whole tokens may leave a shot well under its share.
        let layouts = [smallest(size, &frames, budget)?, within(size, &frames, share)?];
        let layout = layouts.into_iter().max_by_key(ImageLayout::tokens).expect("there are two");
        is_illegible |=
            budget < unhalved && layout.tokens() < smallest(size, &frames, unhalved)?.tokens();
        Ok(Shot { frames: shot.into(), layout })
    });
    let shots = shots.collect::<Result<Vec<_>>>()?;
    let left = match frames.len() {
        _ if shots.len() > 1 || wanted == 1 => is_illegible.then(|| "very small frames".into()),
        1 => Some("one frame".into()),
        count => Some(format!("{count} frames")),
    };
    let shortfall = left.map(|left| {
        format!(
            "there is room for only {left} of a clip; raise max_video_tokens, or shorten the prompt"
        )
    });
    Ok(Clip { video: video.clone(), shots, is_even: timeline.is_even(), shortfall })
}
