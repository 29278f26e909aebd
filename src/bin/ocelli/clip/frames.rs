//! The frames that one run of ffmpeg decodes, in order and with their times.

use std::path::Path;

use ocelli::Image;

use super::Result;
use super::ffmpeg::{Ffmpeg, SELF_CONTAINED};
use super::packets::{Micros, seconds};
use super::thinning::Thinning;
use super::timeline::Timeline;

/// The formats whose times do not depend on what was read before.
const SEEKABLE: &str = "matroska,mov";
/// The first libavformat whose ffmpeg is sure to know `-fps_mode`. Later ones drop `-vsync`.
const HAS_FPS_MODE: u32 = 60;
/// How long a decoder may hold a frame back to put it in order.
const LONGEST_DELAY: Micros = 500_000;
/// Each frame's line and then its picture go down one pipe, so they cannot get out of step.
const OUTPUT: &str = "-enc_time_base 1:1000000 -c:v pam -threads 1 -f tee \
                      [f=framecrc:flush_packets=1]pipe:1|[f=image2pipe:flush_packets=1]pipe:1";

#[derive(Clone, Copy)]
pub enum Route {
    FromStart,
    KeyFramesOnly,
    /// From the key frame before this time.
    From(Micros),
}

pub struct Frames {
    ffmpeg: Ffmpeg,
    thinning: Thinning,
    /// A failure stays here, as the end does.
    next: Result<Option<(Image, Micros)>>,
    /// Where a file only has times of decoding, ffmpeg gives each frame that of a later one.
    delay: Micros,
}

impl Frames {
    pub fn start(
        path: &Path,
        timeline: &Timeline,
        thinning: Thinning,
        route: Route,
    ) -> Result<Self> {
        let (formats, input) = match route {
            Route::FromStart => (SELF_CONTAINED, String::new()),
            Route::KeyFramesOnly => (SELF_CONTAINED, "-skip_frame nokey".into()),
            Route::From(time) => {
                (SEEKABLE, format!("-copyts -start_at_zero -noaccurate_seek -ss {}", seconds(time)))
            }
        };
        let is_old = timeline.version.is_some_and(|version| version < HAS_FPS_MODE);
        let pacing = if is_old { "-vsync" } else { "-fps_mode" };
        let output = format!("-vf {} {pacing} passthrough {OUTPUT}", thinning.filters());
        let ffmpeg = Ffmpeg::start(path, formats, &input, &output)?;
        let mut frames = Self { ffmpeg, thinning, next: Ok(None), delay: 0 };
        frames.next = frames.read(None);
        if let Ok(Some((_, time))) = &mut frames.next {
            let delay = *time - timeline.windows[0].first_frame;
            if !timeline.has_all_times && (0..=LONGEST_DELAY).contains(&delay) {
                (*time, frames.delay) = (*time - delay, delay);
            }
        }
        Ok(frames)
    }

    pub fn next_time(&self) -> Option<Micros> {
        Some(self.next.as_ref().ok()?.as_ref()?.1)
    }

    /// The next frame, unless it appears at `end` or later.
    pub fn next_before(&mut self, end: Micros) -> Result<Option<(Image, Micros)>> {
        let Some(frame) = self.next.clone()?.filter(|(_, time)| *time < end) else {
            return Ok(None);
        };
        self.next = self.read(Some(frame.1));
        Ok(Some(frame))
    }

    /// ffmpeg's errors since the last call. It is a few frames ahead of us.
    pub fn take_errors(&self) -> Option<String> {
        self.ffmpeg.take_report().cause()
    }

    fn read(&mut self, last: Option<Micros>) -> Result<Option<(Image, Micros)>> {
        while let Some(packet) = self.ffmpeg.next_packet()? {
            let picture = self.ffmpeg.contents(&packet)?;
            let time = (packet.shown_at.unwrap_or(0) - self.delay).max(last.unwrap_or(0));
            // ffmpeg's filter forgets its last frame whenever the size changes.
            let is_spare =
                |last| self.thinning.is_in_one_slot(last + self.delay, time + self.delay);
            if !last.is_some_and(is_spare) {
                return Ok(Some((Image::from_bytes(picture)?, time)));
            }
        }
        Ok(None)
    }
}
