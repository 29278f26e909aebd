//! Animations with a few bytes changed, and clips of any times under any budget.

use std::sync::LazyLock;

use ocelli::{GenerationOptions, Image, Message, PixelFormat, Role, Video};

use crate::dice::Dice;
use crate::pictures::{edited, without_a_caught_panic};
use crate::{allowed, fixture};

static FILES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let entries = std::fs::read_dir(fixture("animations")).unwrap();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|suffix| suffix != "json"));
    paths.sort();
    paths.iter().map(|path| std::fs::read(path).unwrap()).collect()
});

pub fn fuzz(dice: &mut Dice<'_>) {
    match dice.below(4) {
        0 => sampled(dice),
        _ => without_a_caught_panic(|| played(dice)),
    }
}

fn played(dice: &mut Dice<'_>) {
    let Some(video) = allowed(Video::from_bytes(edited(dice, &FILES))) else { return };
    assert!(video.times().is_sorted() && video.times().iter().all(|&it| it <= video.duration()));
    for frame in dice.some(3, |dice| dice.below(video.frame_count())) {
        if let Some((pixels, (width, height))) = allowed(video.frame_to_rgb(frame)) {
            assert_eq!(pixels.len(), 3 * width as usize * height as usize);
        }
    }
}

fn sampled(dice: &mut Dice<'_>) {
    let mut now = 0.0;
    let frames = dice.some(40, |dice| {
        now += dice.pick(&[0.5, 0.5, 0.04, 0.0, 1e-12, 60.0, 1e7]);
        let (width, height) = (1 + dice.below(16), 1 + dice.below(16));
        let frame =
            Image::from_pixels(PixelFormat::Grey, width as u32, height as u32, &[0; 256], width);
        (frame.unwrap(), now)
    });
    let Some(video) = allowed(Video::from_frames(frames)) else { return };
    let video = video.with_duration(now + dice.pick(&[0.0, 1.0, 1e8])).unwrap();
    let mut options = GenerationOptions::default();
    options.max_video_tokens = dice.pick(&[None, Some(1), Some(40), Some(usize::MAX)]);
    options.video_fps = dice.pick(&[None, Some(1e-30), Some(0.7), Some(1e30)]);
    let families = ["smolvlm", "qwen2_5_vl", "qwen3_vl", "internvl_native", "minicpmv", "llava"];
    let question = [Message::new(Role::User).video(video)];
    if let Some(report) =
        allowed(ocelli::inspect(fixture(dice.pick(&families)), &question, &options))
    {
        let tokens = report["videos"][0]["tokens"].as_u64().unwrap() as usize;
        assert!((1..=options.max_video_tokens.unwrap_or(usize::MAX)).contains(&tokens));
    }
}
