//! Video files, drawn with ffmpeg: which frames are read from them, and with which times.

use std::fs;
use std::path::Path;

use ocelli::{GenerationOptions, Video};

use super::clip::{self, Media, Windows};
use super::extract::Desk;
use super::*;

/// Frames are grey. The level tells a frame's number, up to this many.
const LEVELS: usize = 32;

/// A source for ffmpeg whose frames show their numbers.
pub fn counter(fps: u32, seconds: u32) -> String {
    format!("color=s=32x24:r={fps}:d={seconds},format=gray,geq=lum='8*mod(N,{LEVELS})'")
}

/// `options` follow the first input.
pub fn draw(desk: &Desk, name: &str, source: &str, options: &str) -> PathBuf {
    let mut command = Command::new("ffmpeg");
    command.args(["-nostdin", "-y", "-v", "error", "-f", "lavfi", "-i", source]);
    command.args(options.split_whitespace()).arg(desk.path(name));
    Outcome::of(command.output().expect("these tests need ffmpeg on the PATH")).text();
    desk.path(name)
}

pub fn cut_in_half(path: &Path) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
}

fn open_with(path: &Path, options: &GenerationOptions) -> Video {
    clip::open(path, options).map_err(|fault| fault.message).unwrap()
}

fn open(path: &Path) -> Video {
    open_with(path, &GenerationOptions::default())
}

fn windows(path: &Path, seconds: f64) -> Windows {
    match Media::open(path, seconds, &GenerationOptions::default()) {
        Ok(Media::Clip(windows)) => windows,
        Ok(Media::Pictures(_)) => panic!("it is taken for a picture"),
        Err(fault) => panic!("{}", fault.message),
    }
}

fn window(windows: &mut Windows, index: usize) -> Video {
    windows.read(index).map_err(|fault| fault.message).unwrap().video
}

fn number_shown(video: &Video, frame: usize) -> usize {
    (usize::from(video.frame_to_rgb(frame).unwrap().0[0]) + 4) / 8
}

/// Each frame of a `counter` must show the number that was drawn at its time.
#[track_caller]
fn assert_true_times(video: &Video, fps: u32) {
    for (frame, time) in video.times().iter().enumerate() {
        let number = time * f64::from(fps);
        assert!((number - number.round()).abs() < 1e-4, "{:?}", video.times());
        assert_eq!(number_shown(video, frame), number.round() as usize % LEVELS, "at {time} s");
    }
}

/// The command, on a tiny model and in the desk's folder.
fn ocelli(desk: &Desk, verb: &str, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
    command.args([verb, &format!("{ROOT}/tests/fixtures/qwen3_vl")]).args(flags);
    command.current_dir(desk.path(""));
    command
}

fn outcome(command: &mut Command) -> Outcome {
    Outcome::of(command.output().unwrap())
}

#[test]
fn frames_come_in_order_with_their_times_from_the_start() {
    let desk = Desk::new(&[]);
    for (name, options) in [
        ("reordered.mp4", "-c:v mpeg4 -q:v 1 -bf 2"),
        ("untimed.avi", "-c:v mpeg4 -q:v 1 -bf 2"),
        ("late.ts", "-c:v mpeg2video -q:v 1 -bf 2 -output_ts_offset 5000"),
        ("late.mkv", "-c:v ffv1 -output_ts_offset 7"),
    ] {
        let video = open(&draw(&desk, name, &counter(25, 2), options));
        assert_eq!((video.frame_count(), video.times()[0]), (50, 0.0), "{name}");
        assert_eq!(video.duration(), 2.0, "{name}");
        assert_true_times(&video, 25);
    }
}

#[test]
fn recordings_that_were_joined_are_one_clip() {
    let desk = Desk::new(&[]);
    let source = "color=s=320x240:r=25:d=1,noise=alls=20";
    let part = draw(&desk, "part.ts", source, "-c:v mpeg2video");
    let late = draw(&desk, "late.ts", source, "-c:v mpeg2video -output_ts_offset 5000");
    let [part, late] = [part, late].map(|path| fs::read(path).unwrap());
    for first in [&part, &late] {
        desk.write("joined.ts", [&first[..], &part].concat());
        let video = open(&desk.path("joined.ts"));
        assert_eq!((video.frame_count(), video.duration().round()), (50, 2.0));
    }
}

#[test]
fn a_gap_in_a_transport_stream_keeps_its_length() {
    let desk = Desk::new(&[]);
    let source = counter(5, 62) + ",select='lt(t,1)+gte(t,61)'";
    let path = draw(&desk, "motion.ts", &source, "-c:v mpeg2video -q:v 1 -fps_mode passthrough");
    let video = open(&path);
    assert_eq!((&video.times()[4..7], video.duration()), (&[0.8, 61.0, 61.2][..], 62.0));
    assert_true_times(&video, 5);
    assert_eq!(windows(&path, 5.0).times, [(0.0, Some(5.0)), (60.0, Some(62.0))]);
}

#[test]
fn events_an_hour_apart_keep_many_frames_each() {
    let desk = Desk::new(&[]);
    // A whole number of the counter's rounds.
    let source = counter(25, 20) + ",setpts='PTS+gte(N,250)*3584/TB'";
    let video = open(&draw(&desk, "events.mkv", &source, "-c:v ffv1 -fps_mode passthrough"));
    let events = [0.0..10.0, 3594.0..3604.0].map(|it| video.window(it).unwrap().frame_count());
    assert!(events.iter().all(|frames| (64..=128).contains(frames)), "{events:?}");
    assert_true_times(&video, 25);
}

#[test]
fn raw_motion_jpeg_is_a_clip_and_never_a_picture() {
    let desk = Desk::new(&[]);
    let noise = "color=s=320x240:r=25:d=0.4,noise=alls=40:allf=t";
    for (name, format) in [("a.mjpeg", "mjpeg"), ("b.MJPG", "mjpeg"), ("c.mjpg", "mpjpeg")] {
        let path = draw(&desk, name, noise, &format!("-f {format}"));
        let video = open(&path);
        assert_eq!((video.frame_count(), video.duration()), (10, 0.4), "{name}");
        assert_eq!(windows(&path, 0.2).times, [(0.0, Some(0.2)), (0.2, Some(0.4))], "{name}");
    }
    let picture = draw(&desk, "d.mjpg", "color=s=8x8:r=1:d=1", "-c:v bmp -f image2pipe");
    assert!(Media::open(&picture, 5.0, &GenerationOptions::default()).is_err());
}

#[test]
fn a_variable_rate_is_kept_and_its_gaps_have_no_windows() {
    let desk = Desk::new(&[]);
    let source = counter(10, 4) + ",select='lt(n,2)+eq(n,7)+eq(n,10)+gte(n,38)'";
    let path = draw(&desk, "motion.mkv", &source, "-c:v ffv1");
    let video = open(&path);
    assert_eq!(video.times(), [0.0, 0.1, 0.7, 1.0, 3.8, 3.9]);
    assert_true_times(&video, 10);

    let mut windows = windows(&path, 1.0);
    assert_eq!(windows.times, [(0.0, Some(1.0)), (1.0, Some(2.0)), (3.0, Some(4.0))]);
    for (index, times) in [(0, &[0.0, 0.1, 0.7][..]), (2, &[3.8, 3.9]), (1, &[1.0])] {
        assert_eq!(window(&mut windows, index).times(), times);
    }
}

#[test]
fn frames_are_upright_with_square_pixels_and_large_ones_shrink() {
    let desk = Desk::new(&[]);
    let left_is_white = "color=s=32x24:r=2:d=1,format=gray,geq=lum='255*lt(X,16)',setsar=2";
    let path = draw(&desk, "phone.mp4", left_is_white, "-c:v mpeg4 -q:v 1");
    assert_eq!(open(&path).frame_to_rgb(0).unwrap().1, (64, 24));

    // The track header's matrix, for a quarter turn clockwise.
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(4).position(|name| name == b"tkhd").unwrap() + 44;
    let matrix = [0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30].map(i32::to_be_bytes);
    bytes[at..at + 36].copy_from_slice(matrix.as_flattened());
    fs::write(&path, bytes).unwrap();
    let (pixels, (width, height)) = open(&path).frame_to_rgb(0).unwrap();
    assert_eq!(height * 24, width * 64);
    let top_right = 3 * (width as usize - 1);
    assert!(pixels[0] > 240 && pixels[top_right] > 240 && pixels[pixels.len() - 1] < 15);

    let large = open(&draw(&desk, "4k.mp4", "color=s=3840x2160:r=1:d=1", "-c:v mpeg4"));
    assert_eq!(large.frame_to_rgb(0).unwrap().1, (1365, 768));
    let clear =
        open(&draw(&desk, "clear.mov", "color=black@0:s=8x8:d=0.1,format=rgba", "-c:v png"));
    assert_eq!(clear.frame_to_rgb(0).unwrap().0, [255; 192]);
}

#[test]
fn an_hour_is_thinned_evenly_and_any_window_can_be_reached() {
    let desk = Desk::new(&[]);
    for (name, options) in
        [("keys.mp4", "-g 7 -bf 2"), ("few-keys.mkv", "-g 300"), ("a.ts", "-g 7")]
    {
        let options = format!("-c:v mpeg4 -q:v 1 -sc_threshold 1000000000 {options}");
        let path = draw(&desk, name, &counter(1, 3600), &options);
        let video = open(&path);
        assert_eq!((video.frame_count(), video.duration()), (256, 3600.0), "{name}");
        assert_true_times(&video, 1);
        let is_in_slot = |(time, slot): (&f64, u32)| (time / 3600.0 * 256.0) as u32 == slot;
        assert!(video.times().iter().zip(0..).all(is_in_slot), "{name}");

        let mut windows = windows(&path, 5.0);
        assert_eq!(windows.times.len(), 720);
        for index in [40, 41, 100] {
            let video = window(&mut windows, index);
            let start = 5.0 * index as f64;
            assert_eq!(video.times(), [0.0, 1.0, 2.0, 3.0, 4.0].map(|time| start + time), "{name}");
            assert_true_times(&video, 1);
        }
    }
}

#[test]
fn a_higher_rate_keeps_more_frames() {
    let desk = Desk::new(&[]);
    let path = draw(&desk, "a.mkv", &counter(50, 10), "-c:v ffv1");
    for (fps, frames) in [(None, 80), (Some(0.5), 20), (Some(5.0), 200), (Some(50.0), 500)] {
        let mut options = GenerationOptions::default();
        options.video_fps = fps;
        let video = open_with(&path, &options);
        assert_eq!(video.frame_count(), frames);
        assert_true_times(&video, 50);
    }
}

#[test]
fn a_model_answers_alike_whether_ffmpeg_or_the_library_reads_the_frames() {
    let desk = Desk::new(&[]);
    draw(&desk, "a.apng", &counter(4, 3), "");
    draw(&desk, "-concat:a|b %d.mkv", &counter(4, 3), "-c:v ffv1");
    draw(&desk, "backwards.mkv", &(counter(4, 3) + ",reverse"), "-c:v ffv1");
    let flags = ["--precision=f32", "--max-new-tokens=6"];
    let ask = |clip: &str| {
        let mut command = ocelli(&desk, "run", &flags);
        command.args(["What?", "--json", "--logprobs=1"]).arg(format!("--video={clip}"));
        command
    };
    let animated = outcome(ask("a.apng").env("PATH", "")).json();
    assert_eq!(outcome(&mut ask("-concat:a|b %d.mkv")).json()["logprobs"], animated["logprobs"]);
    assert_ne!(outcome(&mut ask("backwards.mkv")).json()["logprobs"], animated["logprobs"]);
    outcome(ask("backwards.mkv").env("PATH", "")).assert_fails(1, &["ffmpeg", "not on the PATH"]);

    draw(&desk, "short.mkv", &counter(4, 1), "-c:v ffv1");
    // This family takes at least 4 frames, and would take 6 of the first at its own rate.
    let both = ["--video=backwards.mkv", "--video=short.mkv", "--video-fps=1.5"];
    let described = outcome(&mut ocelli(&desk, "inspect", &both)).text();
    let [first, second] = ["video: 3.0 s, 4 of 12 frames", "video: 1.0 s, 4 of 4 frames"]
        .map(|line| described.find(line).expect(&described));
    assert!(first < second, "{described}");

    desk.write("typed", "What?\n/reset\n/video absent.mp4\n/video -concat:a|b %d.mkv\nWhat?\n");
    let mut chat = ocelli(&desk, "chat", &flags);
    chat.arg("--video=a.apng").stdin(fs::File::open(desk.path("typed")).unwrap());
    let Outcome { stdout, stderr, .. } = outcome(&mut chat);
    let answer = animated["text"].as_str().unwrap().trim_start();
    assert_eq!(stdout.replace("> ", ""), format!("{answer}\n").repeat(2).replace("> ", ""));
    assert!(stderr.contains("absent.mp4") && stderr.contains("a clip of 3.0 s"), "{stderr}");
}

#[test]
fn a_file_that_is_no_whole_clip_is_refused_with_its_cause() {
    let desk = Desk::new(&[]);
    draw(&desk, "a.ts", &counter(25, 1), "");
    let cover =
        "-f lavfi -i color=s=8x8:r=1:d=1 -map 0 -map 1 -c:v png -disposition:v attached_pic";
    draw(&desk, "song.mp4", "sine=d=0.2", cover);
    let noise = "color=s=64x48:r=10:d=4,noise=alls=60:allf=t";
    cut_in_half(&draw(&desk, "unfinished.mp4", noise, "-c:v mpeg4"));
    cut_in_half(&draw(&desk, "cut.mp4", noise, "-c:v mpeg4 -movflags +faststart"));
    cut_in_half(&draw(&desk, "cut.mkv", noise, "-c:v mpeg4"));
    cut_in_half(&draw(&desk, "cut.avi", noise, "-c:v mpeg4"));
    desk.write("list.mp4", "ffconcat version 1.0\nfile a.ts\n");
    desk.write("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n");
    for (name, cause) in [
        ("absent.mp4", "no such video file"),
        ("concat:a.ts|a.ts", "no such video file"),
        ("song.mp4", "has no video"),
        ("unfinished.mp4", "moov atom not found"),
        ("cut.mp4", "cut off or damaged after"),
        ("cut.mkv", "File ended prematurely"),
        ("cut.avi", "Packet corrupt"),
        ("list.mp4", "playlist"),
        ("list.m3u8", "playlist"),
    ] {
        outcome(&mut ocelli(&desk, "inspect", &["--video", name])).assert_fails(2, &[name, cause]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn ffmpeg_does_not_outlive_the_command() {
    use std::io::{BufRead, BufReader, Read};
    use std::process::Stdio;

    let desk = Desk::new(&[]);
    draw(&desk, "a.mkv", "color=s=64x48:r=10:d=300", "-c:v mpeg4");
    let mut command = desk.command("a.mkv --window 0.1");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut rows = BufReader::new(child.stdout.take().unwrap());
    rows.read_line(&mut String::new()).unwrap();
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id())).unwrap();
    let status = format!("/proc/{}/status", children.trim());
    // One that has ended stays listed until the system collects it.
    let is_running = || {
        fs::read_to_string(&status).is_ok_and(|it| it.contains("ffmpeg") && !it.contains("zombie"))
    };
    assert!(is_running(), "{children}");

    run(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())])).text();
    rows.read_to_end(&mut Vec::new()).unwrap();
    assert!(!child.wait().unwrap().success());
    let mut looks = (0..3000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
    assert!(looks.any(|_| !is_running()));
}
