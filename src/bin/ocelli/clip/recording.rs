//! A file that ffmpeg decodes, whole or one window at a time.

use std::path::{Path, PathBuf};

use ocelli::{ErrorKind, GenerationOptions, Video};

use super::frames::{Frames, Route};
use super::packets::{Micros, seconds};
use super::thinning::Thinning;
use super::timeline::Timeline;
use super::{Footage, Result, unreadable};
use crate::resumable::fault::Fault;

/// Less is decoded as quickly as ffmpeg is started again.
const WORTH_A_SEEK: Micros = 30_000_000;

pub struct Recording {
    path: PathBuf,
    pub timeline: Timeline,
    thinning: Thinning,
    /// With the first window that it has not passed.
    decoder: Option<(Frames, usize)>,
    can_seek: bool,
}

impl Recording {
    pub fn open(path: &Path, window: Micros, options: &GenerationOptions) -> Result<Self> {
        let timeline = Timeline::read(path, window)?;
        let thinning = Thinning::new(&timeline, window, options);
        let can_seek = timeline.has_all_times;
        Ok(Self { path: path.into(), timeline, thinning, decoder: None, can_seek })
    }

    pub fn whole(path: &Path, options: &GenerationOptions) -> Result<Footage> {
        let mut recording = Self::open(path, Micros::MAX, options)?;
        let Self { timeline, thinning, .. } = &recording;
        if timeline.truncation.is_some() {
            return Err(recording.lost_end());
        }
        // Decoding every frame of some hours would take many minutes.
        if timeline.has_all_times && thinning.is_filled_by(timeline.longest_without_key) {
            let mut keys = recording.start(Route::KeyFramesOnly)?;
            let footage = recording.gather(&mut keys, 0);
            // What a container calls a key frame may not be one to the decoder.
            let is_full = |it: &Footage| it.video.frame_count() as u64 + 2 >= thinning.frames;
            if footage.as_ref().map_or_else(|fault| fault.kind == ErrorKind::Io, is_full) {
                return footage;
            }
        }
        recording.window(0)
    }

    /// The one after the last is what a truncated file has lost.
    pub fn window(&mut self, index: usize) -> Result<Footage> {
        let windows = &self.timeline.windows;
        let Some(window) = windows.get(index) else { return Err(self.lost_end()) };
        let decoder = self.decoder.take().filter(|(_, next)| *next <= index);
        let next = decoder.as_ref().map_or(0, |(_, next)| *next);
        let mut frames = decoder.map(|(frames, _)| frames);
        if self.can_seek && window.start - windows[next].end > WORTH_A_SEEK {
            let sought = self.start(Route::From(window.start))?;
            self.can_seek = sought.next_time().is_some_and(|time| time <= window.first_frame);
            frames = self.can_seek.then_some(sought).or(frames);
        }
        let mut frames = frames.map_or_else(|| self.start(Route::FromStart), Ok)?;
        let footage = self.gather(&mut frames, index);
        self.decoder = Some((frames, index + 1));
        footage
    }

    fn start(&self, route: Route) -> Result<Frames> {
        Frames::start(&self.path, &self.timeline, self.thinning, route)
    }

    fn gather(&self, frames: &mut Frames, index: usize) -> Result<Footage> {
        let windows = &self.timeline.windows;
        if let Some(previous) = index.checked_sub(1) {
            // The errors of those that are passed over are not this window's.
            while frames.next_before(windows[previous].start)?.is_some() {
                frames.take_errors();
            }
            while frames.next_before(windows[index].start)?.is_some() {}
        }
        let (mut kept, end) = (Vec::new(), windows.get(index + 1).map(|next| next.start));
        while let Some((picture, time)) = frames.next_before(end.unwrap_or(Micros::MAX))? {
            kept.push((picture, seconds(time)));
            if kept.len() as u64 > 2 * self.thinning.frames + 8 {
                let why = "the frames do not have the times that the file lists for them; \
                           `ffmpeg -i FILE mended.mkv` writes them anew";
                return Err(unreadable(&self.path, why));
            }
        }
        let errors = frames.take_errors();
        let Some(&(_, last)) = kept.last() else {
            let cause = errors.map(|errors| format!("; ffmpeg says: {errors}")).unwrap_or_default();
            return Err(unreadable(&self.path, &format!("no frame can be decoded{cause}")));
        };
        let video =
            Video::from_frames(kept)?.with_duration(seconds(windows[index].end).max(last))?;
        let warning = errors.map(|it| format!("frames may be lost or damaged; ffmpeg says: {it}"));
        Ok(Footage { video, warning })
    }

    fn lost_end(&self) -> Fault {
        let why = format!(
            "the video is cut off or damaged after {} s; ffmpeg says: {}. Copy it again, or keep \
             what is there with `ffmpeg -i FILE -c copy mended.mkv`",
            seconds(self.timeline.end),
            self.timeline.truncation.as_deref().unwrap_or_default()
        );
        unreadable(&self.path, &why)
    }
}
