use super::*;
use crate::image::Video;

const GIF: &str = "c.gif";

/// Red, green and blue, which appear at 0, 0.5 and 0.75 seconds, and end at 2.
fn animation() -> Vec<u8> {
    let frame = |hundredths: u8, code: u8| {
        [b"!\xF9\x04\0", &[hundredths][..], b"\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02", &[code, 1, 0]]
            .concat()
    };
    let head = b"GIF89a\x01\0\x01\0\x81\0\0\xFF\0\0\0\xFF\0\0\0\xFF\0\0\0".to_vec();
    [head, frame(50, 0x44), frame(25, 0x4C), frame(125, 0x54), b";".to_vec()].concat()
}

fn folder() -> Folder {
    let folder = Folder::new();
    fs::write(folder.inside().join(GIF), animation()).unwrap();
    folder
}

fn uri(kind: &str, bytes: &[u8]) -> String {
    format!("data:{kind};base64,{}", BASE64_STANDARD.encode(bytes))
}

/// The only part's clip, and the message's warnings.
fn clip(folder: &Folder, part: Value) -> (Video, Vec<String>) {
    let message = folder.parse(asking(json!([part]))).unwrap().messages.remove(0);
    let [Part::Video(clip)] = &message.parts[..] else { panic!("{message:?}") };
    let warnings = message.warnings.iter().map(|it| format!("{}: {}", it.code, it.message));
    (clip.clone(), warnings.collect())
}

#[test]
fn every_spelling_of_an_animation_gives_its_frames_and_timing() {
    let (folder, encoded) = (folder(), BASE64_STANDARD.encode(animation()));
    for part in [
        json!({ "type": "video_url", "video_url": { "url": uri("image/gif", &animation()) } }),
        json!({ "type": "video_url", "video_url": uri("video/mp4", &animation()) }),
        json!({ "type": "input_video", "input_video": { "data": encoded } }),
        json!({ "type": "video", "video": "file://c.gif", "text": null }),
        json!({ "type": "video", "path": GIF }),
        json!({ "type": "video", "url": encoded }),
        json!({ "video": GIF }),
    ] {
        let (clip, warnings) = clip(&folder, part);
        assert_eq!((clip.times(), clip.duration(), warnings), (&[0.0, 0.5, 0.75][..], 2.0, vec![]));
        assert_eq!(clip.frame_to_rgb(2).unwrap().0, [0, 0, 255]);
    }
}

#[test]
fn frames_keep_their_order_and_get_their_times() {
    let (folder, [a, b]) = (folder(), [A, B].map(|name| BASE64_STANDARD.encode(bytes(name))));
    let (frames, joined) = (json!([A, B, A]), format!("data:video/jpeg;base64,{a},{b},{a}"));
    let mixed = json!([a, { "type": "image", "path": B, "page": 1 }, { "url": A }]);
    let hashes = [A, B, A].map(|name| Image::from_bytes(bytes(name)).unwrap().hash());
    for (part, times, duration, assumed) in [
        (json!({ "type": "video", "video": frames, "fps": 4 }), [0.0, 0.25, 0.5], 0.75, None),
        (json!({ "video": mixed, "sample_fps": 0.5, "duration": 9 }), [0.0, 2.0, 4.0], 9.0, None),
        (
            json!({ "type": "video", "path": frames, "times": [1, 3, 5] }),
            [1.0, 3.0, 5.0],
            7.0,
            None,
        ),
        (json!({ "video_url": { "url": joined }, "fps": 2 }), [0.0, 0.5, 1.0], 1.5, None),
        (json!({ "video_url": { "url": joined, "fps": 2 } }), [0.0, 0.5, 1.0], 1.5, None),
        (json!({ "video": frames }), [0.0, 0.5, 1.0], 1.5, Some("2 a second")),
        (json!({ "video_url": joined }), [0.0, 1.0, 2.0], 3.0, Some("1 a second")),
    ] {
        let (clip, warnings) = clip(&folder, part);
        assert_eq!((clip.times(), clip.duration()), (&times[..], duration));
        assert_eq!([0, 1, 2].map(|frame| clip.hash(frame)), hashes);
        assert_eq!(warnings.len(), usize::from(assumed.is_some()));
        for (warning, rate) in warnings.iter().zip(assumed) {
            assert!(warning.starts_with("assumed_frame_rate") && warning.ends_with(rate));
        }
    }
}

#[test]
fn a_part_picks_a_stretch_and_cannot_retime_a_file() {
    let folder = folder();
    let (cut, _) = clip(&folder, json!({ "video": GIF, "video_start": 0.5, "video_end": 0.75 }));
    assert_eq!((cut.times(), cut.duration()), (&[0.5][..], 0.75));
    assert_eq!(cut.frame_to_rgb(0).unwrap().0, [0, 255, 0]);
    let (whole, warnings) = clip(&folder, json!({ "video": GIF, "fps": 1 }));
    assert_eq!(whole.times(), [0.0, 0.5, 0.75]);
    assert_eq!(warnings, ["ignored_field: \"fps\" in messages[0].content[0] is ignored"]);
}

#[test]
fn listed_clips_go_where_the_content_says_or_else_after_the_pictures() {
    let (folder, slot) = (folder(), json!({ "type": "video" }));
    let both = json!([GIF, { "video": [A, B], "times": [3, 4] }]);
    let result = |content: Value| json!([{ "role": "tool", "content": content }]);
    for (request, expected) in [
        (
            json!({ "messages": asking(json!("Hi")), "videos": both, "images": [A] }),
            "User:A+[0.0, 0.5, 0.75]+[3.0, 4.0]+Hi",
        ),
        (
            json!([{ "role": "user", "content": ["x", slot, "y", slot], "videos": both, "images": [B] }]),
            "User:B+x+[0.0, 0.5, 0.75]+y+[3.0, 4.0]",
        ),
        (result(json!([{ "type": "video_url", "video_url": GIF }])), "Tool:>[0.0, 0.5, 0.75]"),
        (result(json!([{ "type": "video", "video": [A], "fps": 1 }])), "Tool:>[0.0]"),
        // What a search has found is data.
        (result(json!([{ "type": "video", "url": "a" }])), r#"Tool:>[{"type":"video","url":"a"}]"#),
    ] {
        assert_eq!(folder.read(request), expected);
    }
    let request = json!([{ "role": "user", "content": [slot], "videos": both }]);
    assert_fails(folder.parse(request), InvalidArgument, &["has 2 clips", "places 1"]);
}

#[test]
fn a_clip_that_cannot_be_used_is_refused_with_its_place() {
    let (folder, film) = (folder(), b"\0\0\0\x18ftypmp42\0\0\0\0isommp42");
    fs::write(folder.inside().join("a.mp4"), film).unwrap();
    let cases: [(Value, ErrorKind, &[&str]); 15] = [
        (json!({ "video_url": uri("video/mp4", film) }), InvalidImage, &["video/mp4", "\"fps\""]),
        (json!({ "video": "a.mp4" }), InvalidImage, &["a.mp4", "animated GIF", "its frames"]),
        (json!({ "video": "https://example.invalid/a.gif" }), InvalidArgument, &["does not fetch"]),
        (json!({ "video": [A, "absent.png"] }), InvalidImage, &["video[1]", "absent.png"]),
        (json!({ "video": [[A]] }), InvalidArgument, &["video[0]", "expected a string"]),
        (json!({ "video": "data:video/jpeg;base64,," }), InvalidImage, &["frame 1", "empty"]),
        (json!({ "video": [] }), InvalidArgument, &["no frames"]),
        (json!({ "video": [A, B], "times": [0] }), InvalidArgument, &["2 frames", "1 times"]),
        (json!({ "video": [A, B], "times": [1, 0] }), InvalidArgument, &["order"]),
        (json!({ "video": [A], "times": [0], "fps": 1 }), InvalidArgument, &["both given"]),
        (json!({ "video": [A], "fps": 0 }), InvalidArgument, &["fps", "above 0"]),
        (json!({ "video": [A], "fps": "2" }), InvalidArgument, &["fps", "number"]),
        (json!({ "video": GIF, "video_start": 1 }), InvalidArgument, &["no frame lies"]),
        (json!({ "video": GIF, "duration": 0.5 }), InvalidArgument, &["duration", "0.75"]),
        (json!({ "type": "video", "src": GIF }), InvalidArgument, &["no clip", "video_url"]),
    ];
    for (part, kind, words) in cases {
        assert_fails(folder.parse(asking(json!([part]))), kind, &[words, &["content[0]"]].concat());
    }
}

#[test]
fn frames_count_as_parts_of_the_whole_request() {
    let nothing = json!({ "role": "user", "content": vec![""; 131_068] });
    let frame = BASE64_STANDARD.encode(bytes(A));
    for frames in [json!([A, A]), json!(format!("data:video/jpeg;base64,{frame},{frame}"))] {
        let request = json!([nothing, { "role": "user", "content": [{ "video": frames }] }]);
        assert_fails(folder().parse(request), LimitExceeded, &["131073"]);
    }
}

#[test]
fn clips_and_frames_name_only_the_files_that_pictures_may() {
    let folder = folder();
    for source in [json!("../outside.png"), json!([A, "../outside.png"])] {
        let request = asking(json!([{ "video": source }])).to_string();
        let parse = |access| ChatRequest::parse(&request, &Default::default(), &access);
        assert_fails(parse(FileAccess::None), InvalidArgument, &["may not name files"]);
        assert_fails(parse(FileAccess::Within(folder.inside())), InvalidArgument, &["is outside"]);
        let files = parse(FileAccess::Any(folder.inside())).unwrap().files;
        assert_eq!(files.last().unwrap(), &PathBuf::from("../outside.png"));
    }
}
