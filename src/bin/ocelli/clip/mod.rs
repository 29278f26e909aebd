//! Video files: the library reads animations, and an installed ffmpeg all others.

mod ffmpeg;
mod frames;
mod packets;
mod recording;
mod report;
mod thinning;
mod timeline;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ocelli::{ErrorKind, GenerationOptions, Image, Video};

use self::packets::{Micros, micros, seconds};
use self::recording::Recording;
use crate::resumable::fault::Fault;

type Result<T> = std::result::Result<T, Fault>;

const VIDEO_EXTENSIONS: &str = "264 265 3g2 3gp asf avi dav dv flv h264 h265 hevc m2ts m4v mjpeg \
                                mjpg mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv y4m";

/// With the kinds that the library refuses by name, so that their errors say how to convert them.
const PICTURE_EXTENSIONS: &str = "apng avif bmp btf dib gif heic heif hif j2k jfif jp2 jpe jpeg \
                                  jpg jxl pam pbm pdf pgm png pnm ppm svg tif tiff webp";

/// Some frames, and what ffmpeg found wrong while it decoded them.
pub struct Footage {
    pub video: Video,
    pub warning: Option<String>,
}

/// All of a clip.
pub fn open(path: &Path, options: &GenerationOptions) -> Result<Video> {
    // The library says what to do about a URL.
    if !path.exists() && !path.to_string_lossy().contains("://") {
        return Err(unreadable(path, "no such video file; check the path"));
    }
    if !path.is_file() || may_be_animation(path) {
        return Ok(Video::open(path)?);
    }
    let recording = || Recording::whole(path, options);
    let Footage { video, warning } = match has_extension(path, PICTURE_EXTENSIONS) {
        true => match Video::open(path) {
            Ok(still) => return Ok(still),
            // It may be an animated AVIF.
            Err(error) => recording().map_err(|_| error)?,
        },
        false => recording()?,
    };
    warning.inspect(|warning| log::warn!("{}: {warning}", path.display()));
    Ok(video)
}

pub enum Media {
    Pictures(Image),
    Clip(Windows),
}

impl Media {
    /// A clip is cut into windows of `window` seconds. The name only says what to try first.
    pub fn open(path: &Path, window: f64, options: &GenerationOptions) -> Result<Self> {
        let length = micros(window);
        let pictures = || Image::open(path).map(Self::Pictures);
        let recording = || {
            let recording = Recording::open(path, length, options)?;
            Ok(Self::Clip(Windows::of_recording(recording)))
        };
        if !path.is_file() {
            Ok(pictures()?)
        } else if may_be_animation(path) {
            match Video::open(path) {
                Ok(video) if video.frame_count() == 1 => Ok(pictures()?),
                Ok(video) => Ok(Self::Clip(Windows::of_animation(video, length))),
                Err(error) => Err(pictures().err().unwrap_or(error).into()),
            }
        } else if is_named_as_motion_jpeg(path) {
            // Its first frame would pass for a picture.
            recording()
        } else if has_extension(path, VIDEO_EXTENSIONS) {
            recording().or_else(|fault: Fault| match fault.kind {
                ErrorKind::InvalidImage => pictures().map_err(|_| fault),
                _ => Err(fault),
            })
        } else if has_extension(path, PICTURE_EXTENSIONS) {
            Ok(pictures()?)
        } else {
            pictures().or_else(|error| recording().map_err(|_| error.into()))
        }
    }
}

/// The stretches of a clip in which a frame appears. Each is decoded when it is asked for.
pub struct Windows {
    /// In seconds. What a truncated file has lost comes last, and has no end.
    pub times: Vec<(f64, Option<f64>)>,
    source: Source,
}

enum Source {
    Animation(Video),
    Recording(Box<Recording>),
}

impl Windows {
    fn of_animation(video: Video, length: Micros) -> Self {
        let mut starts =
            Vec::from_iter(video.times().iter().map(|&time| micros(time) / length * length));
        starts.dedup();
        let span = |start| (seconds(start), Some(seconds(start + length).min(video.duration())));
        Self { times: starts.into_iter().map(span).collect(), source: Source::Animation(video) }
    }

    fn of_recording(recording: Recording) -> Self {
        let timeline = &recording.timeline;
        let whole = timeline.windows.iter().map(|it| (seconds(it.start), Some(seconds(it.end))));
        let lost = timeline.truncation.as_ref().map(|_| (seconds(timeline.end), None));
        Self { times: whole.chain(lost).collect(), source: Source::Recording(recording.into()) }
    }

    /// It is quickest in their order.
    pub fn read(&mut self, index: usize) -> Result<Footage> {
        match &mut self.source {
            Source::Recording(recording) => recording.window(index),
            Source::Animation(video) => {
                let (start, end) = self.times[index];
                let video = video.window(start..end.unwrap_or(f64::INFINITY));
                let video = video.ok_or_else(|| Fault::invalid("the window has no frame"))?;
                Ok(Footage { video, warning: None })
            }
        }
    }
}

pub fn is_named_as_media(path: &Path) -> bool {
    has_extension(path, PICTURE_EXTENSIONS) || is_named_as_video(path)
}

pub fn is_named_as_video(path: &Path) -> bool {
    has_extension(path, VIDEO_EXTENSIONS)
}

fn is_named_as_motion_jpeg(path: &Path) -> bool {
    has_extension(path, "mjpeg mjpg")
}

fn has_extension(path: &Path, known: &str) -> bool {
    let extension = path.extension().unwrap_or_default();
    known.split_whitespace().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Whether it is a GIF, PNG or WebP.
fn may_be_animation(path: &Path) -> bool {
    let mut start = [0; 12];
    let is_read = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    is_read
        && (start.starts_with(b"GIF8") || start.starts_with(b"\x89PNG") || start.ends_with(b"WEBP"))
}

fn unreadable(path: &Path, why: &str) -> Fault {
    Fault { kind: ErrorKind::InvalidImage, message: format!("{}: {why}", path.display()) }
}
