//! Clips.

use std::ffi::c_char;

use super::arguments::{Output, array, text};
use super::error::{guard, ocelli_error};
use super::handle::{free, shared};
use super::image::ocelli_image;
use crate::Video;
use crate::error::{Result, bail};

/// A clip: frames with their times, in seconds. It is immutable, and any number of threads and
/// message lists may share it.
pub struct ocelli_video(pub(super) Video);

/// Makes a clip for the caller to free, from `count` pictures and the time of each. There is at
/// least one, and times are not negative and do not decrease. The clip shares the pictures, so the
/// caller may free them at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_video_from_frames(
    frames: *const *const ocelli_image,
    times: *const f64,
    count: usize,
    video: *mut *mut ocelli_video,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe {
        make(video, || {
            let (frames, times) = (array(frames, count, "frames")?, array(times, count, "times")?);
            let timed = frames.iter().zip(times).enumerate().map(|(index, (&frame, &time))| {
                Ok((shared(frame, &format!("frames[{index}]"))?.0.clone(), time))
            });
            Video::from_frames(timed.collect::<Result<Vec<_>>>()?)
        })
    }
}

/// Makes a clip for the caller to free, from the contents of an animated GIF, WebP or PNG file, with
/// the file's own timing. A still picture is a clip of one frame. The library decodes no MP4 or other
/// film: give its frames to ocelli_video_from_frames.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_video_from_bytes(
    bytes: *const u8,
    length: usize,
    video: *mut *mut ocelli_video,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe { make(video, || Video::copy_from(array(bytes, length, "bytes")?)) }
}

/// As ocelli_video_from_bytes, from a file, which is read now. The path is UTF-8 on every system.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_video_open(
    path: *const c_char,
    path_length: usize,
    video: *mut *mut ocelli_video,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe { make(video, || Video::open(text(path, path_length, "path")?)) }
}

/// Makes a clip for the caller to free, of the same frames, that ends at `seconds`. Without this, a
/// clip from frames ends at its last time plus the usual gap between them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_video_with_duration(
    video: *const ocelli_video,
    seconds: f64,
    changed: *mut *mut ocelli_video,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let (video, changed) = (shared(video, "video")?, Output::new(changed, "changed")?);
        changed.hand_over(ocelli_video(video.0.with_duration(seconds)?))
    })
}

/// Makes a clip for the caller to free, of the frames from `start` until before `end`. They keep
/// their times, and either clip may be freed first. If there are none, `*window` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_video_window(
    video: *const ocelli_video,
    start: f64,
    end: f64,
    window: *mut *mut ocelli_video,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let (video, window) = (shared(video, "video")?, Output::new(window, "window")?);
        if start.is_nan() || end.is_nan() || start > end {
            bail!(InvalidArgument, "a window cannot run from {start} to {end} seconds");
        }
        match video.0.window(start..end) {
            Some(frames) => window.hand_over(ocelli_video(frames)),
            None => window.set(std::ptr::null_mut()),
        }
    })
}

/// The number of frames. A model takes some of them, by its family's rule.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_video_frame_count(
    video: *const ocelli_video,
    count: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let video = shared(video, "video")?;
        Output::new(count, "count")?.set(video.0.frame_count())
    })
}

/// The time of each of the ocelli_video_frame_count frames. The array belongs to the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_video_times(
    video: *const ocelli_video,
    times: *mut *const f64,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let video = shared(video, "video")?;
        Output::new(times, "times")?.set(video.0.times().as_ptr())
    })
}

/// The time at which the clip ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_video_duration(
    video: *const ocelli_video,
    seconds: *mut f64,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let video = shared(video, "video")?;
        Output::new(seconds, "seconds")?.set(video.0.duration())
    })
}

/// Frees the handle. Message lists and requests keep the clip for as long as they need it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_video_free(video: *mut ocelli_video) {
    // SAFETY: the header's rules.
    unsafe { free(video) }
}

/// # Safety
/// `output` is null or writable.
unsafe fn make(
    output: *mut *mut ocelli_video,
    video: impl FnOnce() -> Result<Video>,
) -> *mut ocelli_error {
    // SAFETY: as the caller promises.
    guard(|| unsafe { Output::new(output, "video") }?.hand_over(ocelli_video(video()?)))
}
