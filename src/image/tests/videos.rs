//! Clips and animations. Expected values come from `tools/fixtures/videos/animations.py`.

use ::image::codecs::gif::GifEncoder;
use ::image::{Delay, Frame, RgbaImage};
use serde::Deserialize;

use crate::image::Player;
use crate::tests::support::{assert_fails, blank, fixture, inspect, read_json, watching};
use crate::{Cancel, ErrorKind, Image, Video};

#[derive(Deserialize)]
struct Expected {
    file: String,
    size: (u32, u32),
    times: Vec<f64>,
    duration: f64,
    checksums: Vec<u32>,
}

fn bytes_of(name: &str) -> Vec<u8> {
    std::fs::read(fixture("animations").join(name)).unwrap()
}

fn at(times: &[f64]) -> crate::Result<Video> {
    Video::from_frames(times.iter().map(|&time| (blank(2, 2), time)))
}

/// One pixel on a canvas of this side, for each of these hundredths of a second.
fn gif(side: u16, delays: &[u32]) -> Vec<u8> {
    let frame = |&delay: &u32| {
        Frame::from_parts(RgbaImage::new(1, 1), 0, 0, Delay::from_numer_denom_ms(10 * delay, 1))
    };
    let mut file = Vec::new();
    GifEncoder::new(&mut file).encode_frames(delays.iter().map(frame)).unwrap();
    file[6..10].copy_from_slice(&[side.to_le_bytes(); 2].concat());
    file
}

/// A GIF whose frames claim to be squares of this side, and hold no pixels.
fn claiming(side: u16, frames: usize) -> Vec<u8> {
    let size = [side.to_le_bytes(); 2].concat();
    let frame = [&[0x2C, 0, 0, 0, 0][..], &size, &[0, 2, 1, 0x2C, 0]].concat();
    [b"GIF89a", &size[..], &[0x80, 0, 0], &[0; 6], &frame.repeat(frames), b";"].concat()
}

#[test]
fn animations_have_the_oracles_frames_and_times_in_any_order() {
    let all: Vec<Expected> = read_json(&fixture("animations/expected.json"));
    assert!(all.len() > 10);
    for Expected { file, size, times, duration, checksums } in all {
        let video = Video::open(fixture("animations").join(&file)).unwrap();
        assert_eq!((video.times(), video.duration()), (&times[..], duration), "{file}");
        let frames = 0..times.len();
        for frame in frames.clone().chain(frames.rev()).chain([2, 2, 5, 1, 4]) {
            let (pixels, found) = video.frame_to_rgb(frame).unwrap();
            assert_eq!(
                (crc32fast::hash(&pixels), found),
                (checksums[frame], size),
                "{file} {frame}"
            );
        }
        let later = video.window(times[3]..duration).unwrap();
        assert_eq!(crc32fast::hash(&later.frame_to_rgb(1).unwrap().0), checksums[4], "{file}");
        assert_eq!(later.hash(1), video.hash(4));
        assert_ne!(later.hash(1), video.hash(1));
    }
}

#[test]
fn a_frame_without_a_delay_lasts_as_long_as_in_a_player() {
    let video = Video::from_bytes(gif(1, &[0, 1, 2, 0])).unwrap();
    assert_eq!((video.times(), video.duration()), (&[0.0, 0.1, 0.2, 0.22][..], 0.32));
}

#[test]
fn a_still_is_one_frame_and_other_files_are_refused() {
    let still = Video::open(fixture("formats/long.jpg")).unwrap();
    assert_eq!((still.times(), still.duration()), (&[0.0][..], 1.0));
    assert_fails(still.frame_to_rgb(1), ErrorKind::InvalidArgument, &["no frame", "has 1"]);
    let mp4 = Video::from_bytes(b"\0\0\0\x14ftypisom\0\0\x02\0mp41".as_slice());
    assert_fails(mp4, ErrorKind::InvalidImage, &["animated GIF", "ffmpeg"]);
    for name in ["pages.tiff", "frames.mpo"] {
        let several = Video::open(fixture("formats").join(name));
        assert_fails(several, ErrorKind::InvalidImage, &[name, "several pictures"]);
    }
}

#[test]
fn an_animation_that_is_cut_short_or_damaged_says_so() {
    for name in ["disposals.gif", "disposals.png", "clear.webp"] {
        let whole = bytes_of(name);
        let cut = Video::from_bytes(&whole[..whole.len() - 20]);
        assert_fails(cut, ErrorKind::InvalidImage, &["truncated"]);
    }
    let gif = bytes_of("disposals.gif");
    assert_eq!(Video::from_bytes(&gif[..gif.len() - 1]).unwrap().frame_count(), 7);

    let mut png = bytes_of("disposals.png");
    let last = png.windows(4).rposition(|kind| kind == b"fdAT").unwrap();
    png[last + 8..][..6].fill(0xFF);
    let video = Video::from_bytes(png).unwrap();
    assert_fails(video.frame_to_rgb(6), ErrorKind::InvalidImage, &["frame 7", "checksum"]);
    assert!(video.frame_to_rgb(5).is_ok());
}

#[test]
fn an_animation_past_a_limit_is_refused_before_any_frame_is_drawn() {
    assert_eq!(Video::from_bytes(claiming(10_000, 40)).unwrap().frame_count(), 40);
    let [large, long, wide] = [claiming(10_000, 41), claiming(1, 120_001), gif(20_000, &[5, 5])];
    assert_fails(Video::from_bytes(large), ErrorKind::LimitExceeded, &["animation_pixels"]);
    assert_fails(Video::from_bytes(long), ErrorKind::LimitExceeded, &["video_frames"]);
    assert_fails(Video::from_bytes(wide), ErrorKind::LimitExceeded, &["image_pixels"]);
    let endless = Video::from_frames(std::iter::repeat((blank(1, 1), 0.0)));
    assert_fails(endless, ErrorKind::LimitExceeded, &["video_frames"]);
}

#[test]
fn a_cancel_stops_the_drawing_of_frames() {
    let (video, cancel) = (Video::from_bytes(bytes_of("opaque.gif")).unwrap(), Cancel::new());
    cancel.cancel();
    assert_fails(
        video.decode_towards(5, &mut Player::default(), &cancel),
        ErrorKind::Cancelled,
        &[],
    );
}

#[test]
fn the_limits_hold_for_all_of_a_requests_clips() {
    for (file, most, limit) in [
        (claiming(10_000, 20), 2, "animation_pixels"),
        (gif(16_000, &[5, 5]), 15, "animation_pixels"),
        (claiming(1, 40_000), 3, "video_frames"),
    ] {
        let video = Video::from_bytes(file).unwrap();
        Video::check_together(std::iter::repeat_n(&video, most)).unwrap();
        let question =
            (0..most).fold(watching(video.clone(), ""), |all, _| all.video(video.clone()));
        let outcome = inspect(fixture("smolvlm"), &[question], serde_json::json!({}));
        assert_fails(outcome, ErrorKind::LimitExceeded, &["the request's", limit]);
    }
}

#[test]
fn a_far_frame_takes_several_turns_and_the_next_window_goes_on_from_it() {
    let video = Video::from_bytes(gif(2, &[5; 2200])).unwrap();
    let is_reached = |player: &mut Player, frame| {
        video.decode_towards(frame, player, &Cancel::new()).unwrap().is_some()
    };
    let mut player = Player::default();
    assert_eq!([(); 2].map(|()| is_reached(&mut player, 2100)), [false, true]);
    drop(player);
    assert!(is_reached(&mut Player::default(), 2150));
}

#[test]
fn times_are_checked_and_give_the_duration() {
    assert_eq!(at(&[1.0, 1.5, 1.5, 2.0, 9.0]).unwrap().duration(), 9.5);
    let refused = |outcome, word| assert_fails(outcome, ErrorKind::InvalidArgument, &[word]);
    refused(at(&[]), "no frames");
    refused(at(&[0.0, 2.0, 1.0]), "frame 3");
    for time in [-1.0, f64::NAN, f64::INFINITY, 2e9] {
        refused(at(&[0.0, time]), "frame 2");
        refused(at(&[0.0]).unwrap().with_duration(time), "duration");
    }
    refused(at(&[0.0, 3.0]).unwrap().with_duration(2.0), "last frame");
    let pages = Image::open(fixture("formats/pages.tiff")).unwrap();
    refused(Video::from_frames([(pages, 0.0)]), "pages");
}

#[test]
fn a_window_keeps_its_frames_times() {
    let video = at(&[0.0, 1.0, 2.0, 3.0, 4.0]).unwrap();
    let window = video.window(0.5..3.0).unwrap();
    assert_eq!((window.times(), window.duration()), (&[1.0, 2.0][..], 3.0));
    let inner = window.window(2.0..f64::INFINITY).unwrap();
    assert_eq!((inner.times(), inner.duration()), (&[2.0][..], 3.0));
    for empty in [1.2..1.8, 3.0..1.0, 5.0..9.0, f64::NAN..2.0] {
        assert!(video.window(empty).is_none());
    }
}
