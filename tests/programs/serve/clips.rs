//! Clips in a chat's messages.

use super::*;

fn encoded(path: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(file(&format!("tests/fixtures/{path}")))
}

fn about(clip: &Value, fields: Value) -> Value {
    with(saying(json!([clip, "What happens?"])), with(json!({ "max_tokens": 2 }), fields))
}

#[test]
fn a_clip_is_answered_within_the_flags_budget_and_a_film_is_refused() {
    let url = format!("data:image/png;base64,{}", encoded("animations/wide.png"));
    let animation = json!({ "type": "video_url", "video_url": { "url": url } });
    let frames = Vec::from_iter((0..7).map(|second| encoded(&format!("frames/{second}.png"))));
    let server = Server::of(CLIP_MODEL, "");
    for clip in [&animation, &json!({ "type": "video", "video": frames, "fps": 1 })] {
        let answer = server.chat(about(clip, json!({ "logprobs": true }))).json();
        assert_saw_the_clip(&answer["choices"][0]["logprobs"]["content"][0]["logprob"]);
    }
    let film = json!({ "video_url": "data:video/mp4;base64,AAAAGGZ0eXBtcDQy" });
    server.chat(about(&film, json!({}))).assert_refused(400, "invalid_image", "send its frames");

    let budget = expected("videos/minicpmv", 1);
    let flag = format!("--max-video-tokens {}", budget["options"]["max_video_tokens"]);
    let greedy = about(&animation, json!({ "max_video_tokens": 100_000 }));
    let answer = Server::of(CLIP_MODEL, &flag).chat(greedy).json();
    let prompt = budget["prompt_token_ids"].as_array().unwrap();
    assert_eq!(answer["usage"]["prompt_tokens"], prompt.len());
}
