//! When a file's frames appear, found by listing its packets. Nothing is decoded.
//!
//! The duration in a header would not do: raw streams have none, and it hides gaps and lost ends.

use std::collections::BTreeMap;
use std::path::Path;

use super::ffmpeg::{Ffmpeg, SELF_CONTAINED};
use super::packets::Micros;
use super::{Result, is_named_as_motion_jpeg, unreadable};

/// More than the lines before each frame of multipart Motion JPEG.
const PART_HEADER_BYTES: u64 = 256;

#[derive(Default)]
pub struct Timeline {
    /// At least one. Each has a frame.
    pub windows: Vec<Window>,
    /// Of all frames, in order.
    pub times: Vec<Micros>,
    /// When the last frame ends.
    pub end: Micros,
    /// Otherwise some packets only tell when they are decoded.
    pub has_all_times: bool,
    pub longest_without_key: Micros,
    /// ffmpeg's words, if the file stops short.
    pub truncation: Option<String>,
    /// Of libavformat.
    pub version: Option<u32>,
}

pub struct Window {
    pub start: Micros,
    pub end: Micros,
    pub first_frame: Micros,
    pub frames: u64,
}

impl Timeline {
    /// The windows start at multiples of `length`.
    pub fn read(path: &Path, length: Micros) -> Result<Self> {
        let mut ffmpeg = Ffmpeg::start(path, SELF_CONTAINED, "", "-c copy -f framecrc pipe:1")?;
        let (mut timeline, mut windows) =
            (Self { has_all_times: true, ..Self::default() }, BTreeMap::new());
        let (mut delay, mut last_key, mut bytes) = (None, 0, PART_HEADER_BYTES);
        while let Some(packet) = ffmpeg.next_packet()? {
            bytes += PART_HEADER_BYTES + u64::from(packet.bytes);
            timeline.has_all_times &= packet.shown_at.is_some();
            let Some(decoded_at) = packet.decoded_at.or(packet.shown_at) else { continue };
            let delay =
                *delay.get_or_insert(packet.shown_at.unwrap_or(decoded_at.max(0)) - decoded_at);
            if packet.is_hidden {
                continue;
            }
            let time = packet.shown_at.unwrap_or(decoded_at + delay).max(0);
            let start = time / length * length;
            let new = Window { start, end: start + length, first_frame: time, frames: 0 };
            let window = windows.entry(start).or_insert(new);
            (window.first_frame, window.frames) = (window.first_frame.min(time), window.frames + 1);
            timeline.times.push(time);
            timeline.end = timeline.end.max(time + packet.duration);
            timeline.longest_without_key = timeline.longest_without_key.max(time - last_key);
            if packet.is_key {
                last_key = time;
            }
        }
        let report = ffmpeg.take_report();
        timeline.times.sort_unstable();
        timeline.windows = windows.into_values().collect();
        let Some(last) = timeline.windows.last_mut() else {
            let cause = report.cause().map(|cause| format!("; ffmpeg says: {cause}"));
            let why = format!("the video has no frames{}", cause.unwrap_or_default());
            return Err(unreadable(path, &why));
        };
        last.end = last.end.min(timeline.end);
        // ffmpeg takes the boundary that follows the last part for damage.
        let is_whole =
            is_named_as_motion_jpeg(path) && path.metadata().is_ok_and(|it| it.len() <= bytes);
        let truncation = report.truncation.filter(|_| !is_whole);
        Ok(Self { truncation, version: ffmpeg.output.version, ..timeline })
    }
}
