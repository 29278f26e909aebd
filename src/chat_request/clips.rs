//! The clips that a request holds or names.

use super::json::{Json, Object};
use super::pictures::{from_base64, page_of};
use super::turns::Turns;
use crate::error::{ErrorKind, Result, bail, error, shortened};
use crate::feedback::Warning;
use crate::image::{Image, Video};

/// The types of a part that is a clip.
pub(super) const CLIP_TYPES: &[&str] = &["video_url", "video", "input_video"];
/// The members that may hold a part's clip, or an object with another of them.
pub(super) const CLIP_SOURCES: &[&str] =
    &["video_url", "video", "input_video", "url", "path", "base64", "data"];
/// Qwen's name for the rate of a list of frames is `sample_fps`.
const RATES: &[&str] = &["fps", "sample_fps"];
pub(super) const TIMING: &[&str] =
    &["fps", "sample_fps", "times", "duration", "video_start", "video_end"];
/// Frames a second where none are stated, as Qwen's utilities have it for a list.
const RATE_OF_A_LIST: f64 = 2.0;
/// The same, as vLLM has it for the frames of a `video/jpeg` URI.
const RATE_OF_A_URI: f64 = 1.0;

impl Turns<'_> {
    /// The clip among a part's `members`, if they have one.
    pub(super) fn take_clip(
        &mut self,
        members: &mut Object<'_>,
        place: &str,
    ) -> Result<Option<Video>> {
        let source = members.take_any(CLIP_SOURCES)?;
        source.map(|(name, source)| self.clip(name, source, members, place)).transpose()
    }

    /// `source` is the value of a member called `name`: a text, a list of frames, or an object around
    /// either. Its timing may be in that object, or `beside` it.
    pub(super) fn clip<'a>(
        &mut self,
        name: &str,
        source: Json<'a>,
        beside: &mut Object<'a>,
        place: &str,
    ) -> Result<Video> {
        if !source.is_object() {
            return cut(self.whole_clip(name, source, beside, place)?, beside);
        }
        let outer = beside.take_all(TIMING).into_members();
        let mut members = Object::new(source.members()?.into_iter().chain(outer))?;
        let (name, source) = members.take_any(CLIP_SOURCES)?.ok_or_else(|| members.lacks("url"))?;
        let clip = cut(self.whole_clip(name, source, &mut members, place)?, &mut members)?;
        members.pass_over(&["type"]);
        self.unused.note(members, place, TIMING);
        Ok(clip)
    }

    fn whole_clip(
        &mut self,
        name: &str,
        source: Json<'_>,
        members: &mut Object<'_>,
        place: &str,
    ) -> Result<Video> {
        if source.is_list() {
            let frames = source.placed_items(name)?.map(|(inner, frame)| {
                let frame = self.frame(name, frame, &format!("{place}.{inner}"));
                frame.map_err(|error| error.within(inner))
            });
            let frames = frames.collect::<Result<_>>()?;
            return self.timed(frames, RATE_OF_A_LIST, members, place);
        }
        let text: String = source.parse()?;
        let (head, data) = text.split_once(";base64,").unwrap_or_default();
        match head.to_ascii_lowercase().strip_prefix("data:video/") {
            Some("jpeg") => {
                let frames = data.split(',').zip(1..).map(|(frame, number)| {
                    let frame = self.count_part().and_then(|()| from_base64(frame));
                    frame.map_err(|error| error.within(format_args!("frame {number}")))
                });
                let frames = frames.collect::<Result<_>>()?;
                self.timed(frames, RATE_OF_A_URI, members, place)
            }
            // Clients give every clip this type, so the content is tried first.
            Some(format) => from_base64(data).map_err(|error| match error.kind() {
                ErrorKind::InvalidImage if !["gif", "webp", "png", "apng"].contains(&format) => error!(
                    InvalidImage,
                    "a video/{} file cannot be read; send an animated GIF, WebP or PNG, or decode it, \
                     for example with ffmpeg, and send its frames as {{\"type\": \"video\", \"video\": \
                     [PICTURE, ..], \"fps\": 2}}",
                    shortened(format)
                ),
                _ => error,
            }),
            None => self.pictures.load(name, &text),
        }
    }

    /// A picture's source, or a whole part that has one.
    fn frame(&mut self, name: &str, frame: Json<'_>, place: &str) -> Result<Image> {
        self.count_part()?;
        if !frame.is_object() {
            return self.pictures.read(name, frame, place, &mut self.unused);
        }
        let mut members = frame.object()?;
        let page = members.take_count("page")?;
        let image = self.pictures.take("image", &mut members, place, &mut self.unused)?;
        let image = page_of(image.ok_or_else(|| members.lacks("url"))?, page)?;
        self.unused.note(members, place, &["page"]);
        Ok(image)
    }

    fn timed(
        &mut self,
        frames: Vec<Image>,
        usual_rate: f64,
        members: &mut Object<'_>,
        place: &str,
    ) -> Result<Video> {
        let rate = match members.take_any(&[RATES, &["times"]].concat())? {
            Some(("times", times)) => {
                let times = times.items()?.into_iter().map(|time| number("times", time));
                let times = times.collect::<Result<Vec<_>>>()?;
                if times.len() != frames.len() {
                    bail!(
                        InvalidArgument,
                        "there are {} frames, and {} times; give one for each",
                        frames.len(),
                        times.len()
                    );
                }
                return Video::from_frames(frames.into_iter().zip(times));
            }
            Some((name, rate)) => match number(name, rate)? {
                rate if rate > 0.0 => rate,
                rate => bail!(InvalidArgument, "{name} is {rate}; it must be above 0"),
            },
            None => {
                let message = format!(
                    "the frames in {place} have no \"fps\" or \"times\", and are taken for {usual_rate} a second"
                );
                self.assumed.get_or_insert(Warning::about_request("assumed_frame_rate", message));
                usual_rate
            }
        };
        Video::from_frames(frames.into_iter().zip((0..).map(|index| f64::from(index) / rate)))
    }
}

/// The stretch of a clip that `members` ask for.
fn cut(mut clip: Video, members: &mut Object<'_>) -> Result<Video> {
    let mut take = |name| members.take(name).map(|seconds| number(name, seconds)).transpose();
    let (start, end, duration) = (take("video_start")?, take("video_end")?, take("duration")?);
    clip = clip.window(start.unwrap_or(0.0)..end.unwrap_or(f64::INFINITY)).ok_or_else(|| {
        error!(
            InvalidArgument,
            "no frame lies between video_start and video_end; the clip ends at {} seconds",
            clip.duration()
        )
    })?;
    duration.map_or(Ok(clip.clone()), |seconds| clip.with_duration(seconds))
}

/// serde_json may miss the nearest number, and so move a frame across the edge of a window.
fn number(name: &str, json: Json<'_>) -> Result<f64> {
    let number = json.0.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| {
        error!(InvalidArgument, "{name} has {}, which is not a finite number", shortened(json.0))
    })
}
