//! What a prompt shows beside its text, and where the pixels of that come from.

use super::clips::Clip;
use super::{ImageLayout, Vision};
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::feedback::Warning;
use crate::image::{Image, Player, RgbImage, Video};
use crate::storage::hash::{Hash, hash};

/// What replaces one placeholder.
pub(super) enum Visual {
    Picture(Image, ImageLayout),
    Clip(Clip),
}

impl Visual {
    pub(super) fn is_clip(&self) -> bool {
        matches!(self, Self::Clip(_))
    }

    pub(super) fn tokens(&self) -> usize {
        match self {
            Self::Picture(_, layout) => layout.tokens(),
            Self::Clip(clip) => clip.tokens(),
        }
    }

    /// The picture, or each shot.
    pub(super) fn sources(&self) -> Vec<(Source, ImageLayout)> {
        match self {
            Self::Picture(image, layout) => vec![(Source::Picture(image.clone()), layout.clone())],
            Self::Clip(Clip { video, shots, .. }) => (shots.iter())
                .map(|shot| (Source::Shot(video.clone(), shot.frames.clone()), shot.layout.clone()))
                .collect(),
        }
    }

    /// What of it the model will not see, beyond what its family always leaves out.
    pub(super) fn warnings(&self) -> impl Iterator<Item = Warning> {
        let mut messages = match self {
            Self::Picture(image, _) => Vec::from_iter(image.omitted()),
            Self::Clip(clip) => {
                let frames = clip.shots.iter().flat_map(|shot| &shot.frames);
                let omitted = frames.filter_map(|&frame| clip.video.omitted(frame));
                omitted.chain(clip.shortfall.clone()).collect()
            }
        };
        messages.dedup();
        messages.into_iter().map(|message| Warning::about_request("dropped_frames", message))
    }
}

/// What one layout cuts.
#[derive(Clone)]
pub(crate) enum Source {
    Picture(Image),
    /// With the numbers of its frames.
    Shot(Video, Vec<usize>),
}

impl Source {
    /// Of its pixels, and of a shot's times.
    pub(super) fn hash(&self) -> Hash {
        match self {
            Self::Picture(image) => image.hash(),
            Self::Shot(video, frames) => hash(frames.iter().map(|&frame| {
                [&video.hash(frame)[..], &video.times()[frame].to_le_bytes()].concat()
            })),
        }
    }

    pub(super) fn frame_count(&self) -> usize {
        match self {
            Self::Picture(_) => 1,
            Self::Shot(_, frames) => frames.len(),
        }
    }

    /// Adds to `views`, which has each view's pixels in the frames so far, until that has them all
    /// or an animation has had its turn. One frame is whole at a time.
    pub(super) fn cut_further(
        &self,
        (vision, layout): (&dyn Vision, &ImageLayout),
        views: &mut [Vec<RgbImage>],
        player: &mut Player,
        cancel: &Cancel,
    ) -> Result<()> {
        for next in views[0].len()..self.frame_count() {
            let frame = match self {
                Self::Picture(image) => Some(image.decode()?),
                Self::Shot(video, frames) => video.decode_towards(frames[next], player, cancel)?,
            };
            let Some(frame) = frame else { break };
            views.iter_mut().zip(vision.cut(&frame, layout)).for_each(|(all, view)| all.push(view));
        }
        Ok(())
    }

    /// For each of the layout's views, its pixels in each frame.
    #[cfg(test)]
    pub(crate) fn cut(
        &self,
        vision: &dyn Vision,
        layout: &ImageLayout,
        cancel: &Cancel,
    ) -> Result<Vec<Vec<RgbImage>>> {
        let (mut views, mut player) = (vec![Vec::new(); layout.views.len()], Player::default());
        while views[0].len() < self.frame_count() {
            self.cut_further((vision, layout), &mut views, &mut player, cancel)?;
        }
        Ok(views)
    }
}
