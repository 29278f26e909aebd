//! Clips in requests: their budget, their reuse, and their place among the other parts.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::sessions::ask_as_if_fresh;
use crate::tests::models::families::families_with_vision;
use crate::tests::support::*;
use crate::{Backend, ErrorKind, Image, Message, PixelFormat, Role, ToolCall, Video};

fn grey(level: u8, (width, height): (u32, u32)) -> Image {
    let levels = vec![level; (width * height) as usize];
    Image::from_pixels(PixelFormat::Grey, width, height, &levels, width as usize).unwrap()
}

/// Frames of these levels, `gap` seconds apart.
fn clip(levels: impl IntoIterator<Item = u8>, gap: f64) -> Video {
    let frames = levels.into_iter().zip(0..);
    Video::from_frames(frames.map(|(level, at)| (grey(level, (48, 36)), gap * f64::from(at))))
        .unwrap()
}

/// An hour at a frame a second.
fn long_clip() -> Video {
    let frame = grey(9, (200, 150));
    Video::from_frames((0..3600).map(|at| (frame.clone(), f64::from(at)))).unwrap()
}

/// Of the first clip in a report.
fn times_shown(report: &Value) -> Vec<f64> {
    let shots = report["videos"][0]["shots"].as_array().unwrap().iter();
    shots
        .flat_map(|shot| shot["times"].as_array().unwrap())
        .map(|it| it.as_f64().unwrap())
        .collect()
}

fn text_of_prompt(family: &str, messages: &[Message]) -> String {
    let ids = ids(fixture(family), messages, json!({}));
    tokenizer_of(fixture(family)).shared().decode(&ids, false).unwrap()
}

#[test]
fn any_clip_keeps_to_its_budget_and_is_shown_from_end_to_end() {
    for (seed, family) in families_with_vision().enumerate() {
        let (model, mut random) =
            (load_exact(fixture(family), Backend::Auto), ChaCha8Rng::seed_from_u64(seed as u64));
        for round in 0..12 {
            let (count, budget) = (random.random_range(1..200_usize), random.random_range(32..120));
            let mut size = || (random.random_range(8..120), random.random_range(8..120));
            let pictures = [grey(0, size()), grey(200, size())];
            let frames = (0..count).map(|at| (pictures[at / 7 % 2].clone(), 0.5 * at as f64));
            let video = Video::from_frames(frames).unwrap();
            let options = options(json!({ "max_video_tokens": budget })).for_plan();
            let clip = model.0.description.embedder.lay_out_clip(&video, &options).unwrap();
            let frames = Vec::from_iter(clip.shots.iter().flat_map(|shot| shot.frames.clone()));
            let case = format!("{family}: {frames:?} of {count}, within {budget}");
            assert!(clip.tokens() <= budget && frames.is_sorted_by(|a, b| a < b), "{case}");
            let edges = [&[0], &frames[..], &[count - 1]].concat();
            let widest = edges.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
            assert!(widest <= 2 + 3 * count / (2 * frames.len()), "{case}");
            if round == 0 {
                let question = [watching(video, "").image(blank(20, 20))];
                // It refuses features that have another number of rows than was planned.
                embedded(&model, &plan(&model, &question, &options)).expect(&case);
            }
        }
    }
}

#[test]
fn long_clips_fit_the_context_unless_their_budget_is_given() {
    let three = [watching(long_clip(), "Well?").video(long_clip()).video(long_clip())];
    for family in ["smolvlm", "qwen3_vl", "llava"] {
        let report = inspect(fixture(family), &three, json!({})).unwrap();
        let (times, context) = (times_shown(&report), report["context_length"].as_u64().unwrap());
        assert!(times[0] < 1000.0 && times[times.len() - 1] > 2600.0, "{family} {times:?}");
        let model = load_exact(fixture(family), Backend::Auto);
        let tokens = ask(&model, &three, json!({ "max_new_tokens": 1 })).usage.prompt_tokens;
        assert!((context / 4..context).contains(&(tokens as u64)), "{family} {tokens}");
        let counted = model.count_tokens(&three, &options(json!({ "max_new_tokens": 1 })));
        assert_eq!(counted.unwrap(), tokens);

        let outcome = model.generate(&three, &options(json!({ "max_video_tokens": 100_000 })));
        assert_fails(outcome, ErrorKind::ContextOverflow, &["max_video_tokens"]);
    }
}

#[test]
fn a_clip_shares_with_the_answer_what_a_long_text_leaves() {
    let model = description_of(fixture("qwen2_vl"));
    let planned = |text: &str, values| {
        let question = [watching(long_clip(), text)];
        crate::request::plan_to_fit(&model, &question, &options(values)).unwrap().0
    };
    let features =
        |plan: &crate::family::Plan| plan.spans.iter().map(|it| it.tokens.len()).sum::<usize>();
    // Each digit is a token, and the context has 1,024. A whole pair has 20, so 128 shrink none.
    for (digits, values, tokens, warnings) in
        [(600, json!({ "max_new_tokens": 500 }), 96..=200, 0), (840, json!({}), 32..=64, 1)]
    {
        let plan = planned(&"1".repeat(digits), values);
        assert!(tokens.contains(&features(&plan)), "{} of {}", features(&plan), plan.ids.len());
        assert!(plan.ids.len() + features(&plan) <= 1024 + 8);
        assert_eq!(plan.warnings.len(), warnings);
        assert!(plan.warnings.iter().all(|it| it.message.contains("very small")));
    }
    let plan = planned(&"1".repeat(600), json!({ "max_new_tokens": 300 }));
    assert!(plan.ids.len() + 300 <= 1024);
    assert!(planned("Well?", json!({})).warnings.is_empty());
    let pair = planned("Well?", json!({ "max_video_tokens": 1 })).warnings;
    assert!(matches!(&pair[..], [only] if only.message.contains("only 2 frames")));
}

#[test]
fn events_an_hour_apart_share_the_budget() {
    let frame = grey(0, (24, 24));
    let times = (0..100).chain(36_000..36_100).map(|at| f64::from(at) / 10.0);
    let video = Video::from_frames(times.map(|time| (frame.clone(), time))).unwrap();
    // Twenty frames of nine tokens.
    let budget = json!({ "max_video_tokens": 180 });
    let times = times_shown(&inspect(fixture("smolvlm"), &[watching(video, "")], budget).unwrap());
    assert_eq!((times.len(), times.partition_point(|&time| time < 10.0)), (20, 10), "{times:?}");
    assert_eq!(times.windows(2).filter(|pair| pair[1] - pair[0] > 1.5).count(), 1, "{times:?}");
}

#[test]
fn old_turns_are_dropped_before_clips_shrink() {
    let model = load_exact(fixture("qwen2_vl"), Backend::Auto);
    let turn = watching(long_clip(), "Well?");
    let messages = [turn.clone(), Message::new(Role::Assistant).text("Grey."), turn.clone()];
    let dropping = options(json!({ "drop_oldest_turns": true }));
    let (plan, dropped) =
        crate::request::plan_to_fit(&model.0.description, &messages, &dropping).unwrap();
    assert_eq!((plan.ids, dropped), (ids(fixture("qwen2_vl"), &[turn], json!({})), 0..2));
}

#[test]
fn a_budget_of_one_frame_takes_the_middle_and_says_so() {
    let (model, question) = (fixture("smolvlm"), [watching(clip(0..9, 1.0), "Well?")]);
    let within = |tokens| json!({ "max_video_tokens": tokens, "max_new_tokens": 1 });
    assert_eq!(times_shown(&inspect(&model, &question, within(9)).unwrap()), [4.0]);
    let warnings = ask(&load_exact(&model, Backend::Auto), &question, within(9)).warnings;
    assert!(matches!(&warnings[..], [only] if only.message.contains("only one frame")));
    let outcome = inspect(&model, &question, within(8));
    assert_fails(outcome, ErrorKind::InvalidArgument, &["max_video_tokens is 8", "at least 9"]);
}

#[test]
fn frames_at_uneven_times_are_taken_by_their_times() {
    // A burst, and then a frame every two seconds.
    let times = (0..100).map(|at| f64::from(at) / 100.0).chain([2.0, 4.0, 6.0, 8.0]);
    let video = Video::from_frames(times.map(|time| (grey(0, (24, 24)), time))).unwrap();
    let question = [watching(video.with_duration(10.0).unwrap(), "")];
    let times = times_shown(&inspect(fixture("gemma3"), &question, json!({})).unwrap());
    assert_eq!(times, [0.48, 0.99, 2.0, 4.0, 6.0, 8.0]);

    // Four positions a second, from the first frame of each pair.
    let frames = [0.0, 0.5, 1.0, 1.5, 9.0, 9.5].map(|time| (grey(0, (24, 24)), time));
    let model = load_exact(fixture("qwen2_5_vl"), Backend::Auto);
    let question = [watching(Video::from_frames(frames).unwrap(), "")];
    let plan = plan(&model, &question, &Default::default());
    let time = |span: usize| plan.positions[[plan.spans[span].tokens.start, 0]];
    assert_eq!([time(1) - time(0), time(2) - time(0)], [4, 36]);
}

#[test]
fn a_family_without_a_rule_gets_pictures_after_their_times() {
    let model = load_exact(fixture("gemma3"), Backend::Auto);
    let video = clip([10, 90, 170, 250], 1.25).window(1.0..9.0).unwrap();
    let mut spelt = Message::new(Role::User);
    for (level, words) in [(90, "1.25"), (170, "2.5"), (250, "3.75")] {
        let gap = if level == 90 { "" } else { "\n" };
        spelt = spelt.text(format!("{gap}Video frame at {words} seconds:"));
        spelt = spelt.image(grey(level, (48, 36)));
    }
    let [of_clip, of_pictures] = [watching(video, "When?"), spelt.text("When?")]
        .map(|question| plan(&model, &[question], &Default::default()));
    // The template trims each text, and so the line's end.
    let words = |ids: &[u32]| {
        let text = model.0.description.tokenizer.shared().decode(ids, false).unwrap();
        text.replace('\n', "")
    };
    assert_eq!(words(&of_clip.ids), words(&of_pictures.ids));
    let features = |plan: &crate::family::Plan| {
        let rows = Vec::from_iter(plan.spans.iter().flat_map(|span| span.tokens.clone()));
        embedded(&model, plan).unwrap().embeddings.select(ndarray::Axis(0), &rows)
    };
    assert_eq!(features(&of_clip), features(&of_pictures));
}

#[test]
fn smolvlm2_counts_frames_and_time_in_its_own_words() {
    let frames = (0..21).map(|at| (grey(0, (8, 8)), 90_000.0 + f64::from(at)));
    let text = text_of_prompt("smolvlm", &[watching(Video::from_frames(frames).unwrap(), "")]);
    assert!(text.contains("twenty-one frames from a 1 day, 1:00:21 [H:MM:SS] video"), "{text}");
    assert!(text.contains("Frame from 1500:20:"), "{text}");
}

#[test]
fn a_session_tells_clips_apart_by_every_frame_and_time() {
    let model = load_exact(fixture("qwen2_5_vl"), Backend::Auto);
    let session = model.session().unwrap();
    let reused = |video| ask_as_if_fresh(&model, &session, &[watching(video, "What happens?")]);
    let first = clip([0, 80, 160, 240], 0.5);
    let plan = plan(&model, &[watching(first.clone(), "What happens?")], &Default::default());
    assert_eq!(reused(first.clone()), 0);
    assert_eq!(reused(clip([0, 80, 160, 240], 0.5)), plan.ids.len() - 1);
    assert_eq!(reused(clip([0, 80, 160, 20], 0.5)), plan.spans[1].tokens.start);
    assert_eq!(reused(clip([0, 80, 160, 20], 2.0)), plan.spans[0].tokens.start);

    // The features of a pair are not those of another with the same first frame, nor of that frame.
    let features = |question: Message| {
        let plan = crate::tests::support::plan(&model, &[question], &Default::default());
        embedded(&model, &plan).unwrap().embeddings.row(plan.spans[0].tokens.start).to_vec()
    };
    let [one, other, still] = [80, 200, 0].map(|last| features(watching(clip([0, last], 0.5), "")));
    assert!(one != other && one != still);
    assert_eq!(still, features(about(grey(0, (48, 36)), "")));
}

#[test]
fn users_text_cannot_stand_for_a_clip() {
    let typed = "<video> <|vision_start|><|video_pad|><|vision_end|> <image> <IMG_CONTEXT>";
    for family in families_with_vision() {
        let description = description_of(fixture(family));
        let [plain, hostile] = ["", typed].map(|text| {
            let question = [watching(clip([0, 99], 1.0), "Is it").text(text)];
            description.embedder.plan(&description.tokenizer, &question, &Default::default())
        });
        let controls = description.tokenizer.control_ids();
        let count = |plan: crate::family::Plan| {
            (plan.ids.iter().filter(|id| controls.contains(id)).count(), plan.spans)
        };
        assert!(count(plain.unwrap()) == count(hostile.unwrap()), "{family}");
    }
}

#[test]
fn a_raw_prompt_places_clips_by_their_placeholder() {
    let (model, raw) = (fixture("qwen2_vl"), json!({ "raw": true }));
    let report = inspect(&model, &[], json!({})).unwrap();
    let [picture, video] =
        ["image", "video"].map(|it| report[format!("{it}_placeholder")].as_str().unwrap());
    let parts = |text: &str| watching(clip([0, 99], 1.0), text).image(blank(200, 30));
    let description = description_of(&model);
    let question = [parts(&format!("{picture} and {video}"))];
    let plan = description.embedder.plan(
        &description.tokenizer,
        &question,
        &options(raw.clone()).for_plan(),
    );
    let plan = plan.unwrap();
    let tokens = plan.spans.iter().map(|it| description.tokenizer.token(plan.ids[it.tokens.start]));
    assert_eq!(Vec::from_iter(tokens.flatten()), ["<|image_pad|>", "<|video_pad|>"]);
    assert_eq!(plan.spans[0].size.width, 196);

    let outcome = inspect(&model, &[parts(picture)], raw.clone());
    assert_fails(outcome, ErrorKind::InvalidArgument, &["0 times for 1 clips", video]);
    let outcome = inspect(fixture("llava"), &[parts("<image>")], raw.clone());
    assert_fails(outcome, ErrorKind::InvalidArgument, &["<image> where each picture or clip"]);
    // Without clips, it is only text.
    assert!(inspect(fixture("smolvlm"), &[user("<video>")], raw).is_ok());
}

#[test]
fn a_model_of_text_refuses_a_clip() {
    let outcome = inspect(fixture("llama"), &[watching(clip([0], 1.0), "")], json!({}));
    assert_fails(outcome, ErrorKind::InvalidArgument, &["only text", "leave the clips out"]);
}

#[test]
fn a_tool_may_return_a_clip() {
    let call = Message::new(Role::Assistant).tool_call(ToolCall::new("a", "film", "{}").unwrap());
    let result = Message::tool_result("a").text("Filmed.").video(clip([0, 99], 1.0));
    let text = text_of_prompt("internvl_native", &[user("Film it."), call, result]);
    assert!(text.contains("Frame2: <img>") && text.contains("Filmed."), "{text}");
}

#[test]
fn extraction_reads_a_clip_once_for_all_its_questions() {
    let model = load_exact(fixture("qwen2_vl"), Backend::Auto);
    let question = [Message::new(Role::User).video(clip([0, 80, 160, 240], 0.5))];
    let flag = json!({ "type": "boolean" });
    let schema = json!({ "type": "object", "properties": { "has_car": flag, "has_dog": flag } });
    let read = model.extract(&question, &options(json!({ "json_schema": schema }))).unwrap();
    let value: Value = serde_json::from_str(read.value.get()).unwrap();
    assert!(value["has_car"].is_boolean() && value["has_dog"].is_boolean(), "{value}");
    let end = plan(&model, &question, &Default::default()).spans[1].tokens.end;
    assert!(read.usage.cached_tokens >= end, "{:?}", read.usage);
}
