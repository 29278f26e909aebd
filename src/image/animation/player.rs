//! One reader's place in an animation.

use std::sync::Arc;

use ::image::DynamicImage;

use super::canvas::Canvas;
use super::shelf::SHELF;
use super::{Animation, Disposal, Frame};
use crate::concurrency::Cancel;
use crate::concurrency::threads::lock;
use crate::error::Result;
use crate::image::RgbImage;
use crate::image::bounds::area;
use crate::image::decode::guarded;

/// What one call draws, after which others that share its thread have their turn.
const PIXELS_OF_A_TURN: u64 = 1 << 23;
/// Starting a frame's decoder takes about as long as these.
const PIXELS_OF_A_START: u64 = 1 << 12;

/// It holds the canvas of the animation that it read last, so frames that it asks for in order are
/// drawn once.
#[derive(Default)]
pub(crate) struct Player(Option<(Arc<Animation>, Canvas)>);

impl Player {
    /// Draws some of the way to a frame. Once there, it gives the upright pixels, on white.
    pub(in crate::image) fn play_towards(
        &mut self,
        animation: &Arc<Animation>,
        number: usize,
        cancel: &Cancel,
    ) -> Result<Option<RgbImage>> {
        let own = self.0.take_if(|(held, _)| Arc::ptr_eq(held, animation));
        self.stop();
        let earlier = own.map(|(_, canvas)| canvas).or_else(|| lock(&SHELF).take(animation.id));
        let (size, frames) = (animation.page.stored_size, &animation.index.frames[..=number]);
        let earlier = earlier.filter(|canvas| canvas.drawn <= frames.len());
        let mut canvas = earlier.map_or_else(|| Canvas::new(size), Ok)?;
        let hides_all = |frame: &Frame| {
            let is_whole = frame.corner == (0, 0) && frame.size == size;
            is_whole && !frame.blends && frame.disposal != Disposal::Restore
        };
        canvas.drawn += frames[canvas.drawn..].iter().rposition(hides_all).unwrap_or(0);
        let mut pixels = 0;
        while let Some(frame) = frames.get(canvas.drawn).filter(|_| pixels < PIXELS_OF_A_TURN) {
            cancel.check()?;
            canvas.drawn += 1;
            guarded(animation.format, || animation.draw(frame, &mut canvas)).map_err(|error| {
                let error = error.within(format_args!("frame {}", canvas.drawn));
                animation.path.iter().fold(error, |error, path| error.within(path.display()))
            })?;
            pixels += PIXELS_OF_A_START + area(frame.size);
        }
        let picture = (canvas.drawn == frames.len()).then(|| {
            let mut picture = DynamicImage::ImageRgb8(canvas.on_white());
            picture.apply_orientation(animation.page.orientation);
            picture.into_rgb8()
        });
        self.0 = (canvas.drawn < animation.index.frames.len()).then(|| (animation.clone(), canvas));
        Ok(picture)
    }

    /// Gives up its canvas.
    pub(crate) fn stop(&mut self) {
        if let Some((animation, canvas)) = self.0.take() {
            lock(&SHELF).put(animation.id, canvas);
        }
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.stop();
    }
}
