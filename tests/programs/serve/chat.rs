//! What chats and extractions are answered with.

use super::*;

fn content(answer: &Value) -> &Value {
    &answer["choices"][0]["message"]["content"]
}

fn parts_of(chunks: &[Value], choice: usize) -> Vec<&Value> {
    Vec::from_iter(
        chunks.iter().map(|chunk| &chunk["choices"][0]).filter(|it| it["index"] == choice),
    )
}

#[test]
fn an_answer_and_its_logprobs_are_those_of_transformers_whole_and_streamed() {
    let (server, case) = (Server::start(""), expected("idefics3", 0));
    let fields = json!({ "logprobs": true, "top_logprobs": 2, "temprature": 1 });
    let answer = server.chat(fields.clone()).json();
    assert_eq!(content(&answer), &case["text"]);
    assert_eq!(answer["choices"][0]["finish_reason"], "length");
    assert_eq!(answer["warnings"][0]["code"], "ignored_field");
    let usage = |cached: usize| {
        json!({
            "prompt_tokens": 23, "completion_tokens": 12, "total_tokens": 35,
            "prompt_tokens_details": { "cached_tokens": cached },
            "completion_tokens_details": { "reasoning_tokens": 0 },
        })
    };
    assert_eq!(answer["usage"], usage(0));

    let streaming = json!({ "stream": true, "stream_options": { "include_usage": true } });
    let reply = server.chat(with(fields, streaming));
    assert!(reply.body.ends_with("data: [DONE]\n\n"));
    let chunks = reply.events();
    let (parts, last) = (parts_of(&chunks, 0), chunks.last().unwrap());
    assert_eq!(joined(parts.iter().map(|part| &part["delta"]["content"])), case["text"]);
    assert_eq!(joined(parts.iter().map(|part| &part["delta"]["role"])), "assistant");
    assert_eq!(joined(parts.iter().map(|part| &part["finish_reason"])), "length");
    assert_eq!((&last["usage"], &last["choices"]), (&usage(22), &json!([])));
    assert_eq!(last["warnings"], answer["warnings"]);

    for parts in [vec![&answer["choices"][0]], parts] {
        let lists = parts.iter().filter_map(|part| part["logprobs"]["content"].as_array());
        let tokens = Vec::from_iter(lists.flatten());
        assert_eq!(tokens.len(), 12);
        // The text leaves out the special tokens that this model happens to write.
        let shown = tokens.iter().filter(|token| !joined([&token["token"]]).starts_with("<row_"));
        let bytes = shown.flat_map(|token| token["bytes"].as_array().unwrap());
        let bytes = Vec::from_iter(bytes.map(|byte| byte.as_u64().unwrap() as u8));
        assert_eq!(String::from_utf8_lossy(&bytes), case["text"].as_str().unwrap());
        for (at, token) in tokens.into_iter().enumerate() {
            let [own, second, known, gap] = [
                &token["logprob"],
                &token["top_logprobs"][1]["logprob"],
                &case["logprobs"][at],
                &case["gaps"][at],
            ]
            .map(|number| number.as_f64().unwrap());
            assert!((own - known).abs() < 1e-3 && (own - second - gap).abs() < 1e-3, "{token}");
        }
    }
    for (name, value) in [
        ("prompt_tokens_total", 46),
        ("cached_tokens_total", 22),
        ("completion_tokens_total", 24),
        ("first_token_seconds_count", 2),
        ("answer_seconds_count", 2),
        (r#"requests_total{route="/v1/chat/completions",status="200"}"#, 2),
    ] {
        server.wait_for(name, value);
    }
}

#[test]
fn a_picture_goes_before_its_question_unless_that_is_turned_off() {
    let (server, case) = (Server::start(""), expected("idefics3", 2));
    let parts = &case["messages"][0]["content"];
    let bytes = file(parts[0]["path"].as_str().unwrap());
    let question = saying(json!([parts[1], picture(&bytes)]));
    assert_eq!(content(&server.chat(question.clone()).json()), &case["text"]);
    let as_given = server.chat(with(question, json!({ "pictures_first": false }))).json();
    assert_ne!(content(&as_given), &case["text"]);

    let damaged = saying(json!([picture(&bytes[..bytes.len() / 2])]));
    server.chat(with(damaged, json!({ "stream": true }))).assert_refused(400, "invalid_image", "");
}

#[test]
fn each_choice_is_what_run_gives_with_its_seed() {
    let server = Server::start("--max-new-tokens 8");
    let body = with(saying(json!("Well?")), json!({ "n": 2, "seed": 7 }));
    let answer = server.post(CHAT, &body).reply().json();
    let chunks = server.post(CHAT, &with(body, json!({ "stream": true }))).reply().events();
    let mut tokens = 0;
    for (index, seed) in [7, 8].into_iter().enumerate() {
        let words =
            format!("run {MODEL} Well? --json --max-new-tokens 8 --do-sample --seed {seed}");
        let alone = run(&mut command(&words)).json();
        assert_eq!(answer["choices"][index]["message"]["content"], alone["text"]);
        let parts = parts_of(&chunks, index);
        assert_eq!(joined(parts.iter().map(|part| &part["delta"]["content"])), alone["text"]);
        assert_eq!(answer["usage"]["prompt_tokens"], alone["usage"]["prompt_tokens"]);
        tokens += alone["usage"]["completion_tokens"].as_u64().unwrap();
    }
    assert_ne!(answer["choices"][0]["message"], answer["choices"][1]["message"]);
    assert_eq!(answer["usage"]["completion_tokens"], tokens);
}

#[test]
fn a_tool_is_called_whole_and_streamed_and_its_result_is_taken() {
    let server = Server::start("");
    let function = json!({ "name": "lamp", "parameters": switch_schema() });
    let tools = json!([{ "type": "function", "function": function }]);
    let choice = json!({ "type": "function", "function": { "name": "lamp" } });
    let fields = json!({ "tools": tools, "tool_choice": choice, "max_tokens": 200 });
    let answer = server.chat(fields.clone()).json();
    let (message, reason) =
        (&answer["choices"][0]["message"], &answer["choices"][0]["finish_reason"]);
    assert_eq!((&message["content"], reason), (&Value::Null, &json!("tool_calls")));
    let call = &message["tool_calls"][0];
    let arguments: Value = call["function"]["arguments"].as_str().unwrap().parse().unwrap();
    assert!(call["function"]["name"] == "lamp" && arguments["on"].is_boolean(), "{call}");

    let chunks = server.chat(with(fields, json!({ "stream": true }))).events();
    let calls = parts_of(&chunks, 0).into_iter().filter_map(|part| part["delta"].get("tool_calls"));
    assert_eq!(Vec::from_iter(calls), [&json!([with(call.clone(), json!({ "index": 0 }))])]);

    let result = json!({ "role": "tool", "tool_call_id": call["id"], "content": "done" });
    let messages = json!([asking(json!({}))["messages"][0], message, result]);
    let next = server.chat(json!({ "messages": messages, "tools": tools, "max_tokens": 1 })).json();
    assert!(next["usage"]["prompt_tokens"].as_u64() > answer["usage"]["prompt_tokens"].as_u64());
}

#[test]
fn an_extraction_is_that_of_the_command_and_flags_give_way() {
    let (schema, scan) = (NamedTempFile::new().unwrap(), "tests/fixtures/pdfs/paper.png");
    fs::write(&schema, switch_schema().to_string()).unwrap();
    let words = format!("extract {MODEL} {scan} --max-image-tokens 16 --json-schema");
    let mut command = command(&format!("{words} {}", schema.path().display()));
    let row = run(&mut command).json();

    let server = Server::start("--max-image-tokens 16 --stop x --logprobs 1 --num-beams 2 --echo");
    let body = saying(json!([picture(&file(scan))]));
    let format = json!({ "type": "json_schema", "json_schema": { "schema": switch_schema() } });
    for schema in [json!({ "json_schema": switch_schema() }), json!({ "response_format": format })]
    {
        let read = server.post("/v1/extract", &with(body.clone(), schema.clone())).reply().json();
        for key in ["value", "fields", "warnings"] {
            assert_eq!(read[key], row[key]);
        }
        server.chat(with(schema, json!({ "temperature": 1 }))).json();
    }
    server.post("/v1/extract", &body).reply().assert_refused(
        400,
        "invalid_argument",
        "json_schema",
    );
}

#[test]
fn models_are_found_by_their_names_and_no_other_is_loaded() {
    let other = "tests/fixtures/qwen3";
    let server = Server::of(&format!("{MODEL} {other}"), "--alias gpt-4o --alias small=qwen3");
    let listed = server.get("/v1/models").json();
    let ids = listed["data"].as_array().unwrap().iter().map(|model| &model["id"]);
    assert!(ids.eq([MODEL, other, "gpt-4o", "small"]), "{listed}");
    for path in [other, &other.replace('/', "%2F")] {
        assert_eq!(server.get(&format!("/v1/models/{path}")).json(), listed["data"][1]);
    }
    for (name, id) in
        [(None, MODEL), (Some("gpt-4o"), MODEL), (Some("qwen3"), other), (Some("small"), other)]
    {
        let answer = server.chat(json!({ "model": name })).json();
        let is_first = content(&answer) == &expected("idefics3", 0)["text"];
        assert_eq!((&answer["model"], is_first), (&json!(id), id == MODEL));
    }
    let unserved = "tests/fixtures/llama";
    server.chat(json!({ "model": unserved })).assert_refused(404, "model_not_found", other);
    server.get(&format!("/v1/models/{unserved}")).assert_refused(404, "model_not_found", other);
    run(&mut command(&format!("serve {MODEL} --alias a=b"))).assert_fails(2, &["--alias a=b"]);
    run(&mut command(&format!("serve {MODEL} {MODEL}"))).assert_fails(2, &["twice"]);
}

#[test]
fn every_error_has_one_shape() {
    let server = Server::start("");
    server.get("/v1/embeddings").assert_refused(404, "unknown_url", CHAT);
    let wrong_method = server.get(CHAT);
    wrong_method.assert_refused(405, "method_not_allowed", "GET");
    assert_eq!(wrong_method.header("allow"), Some("POST"));
    for (body, words) in [(&b"{\"messages\": ["[..], "JSON"), (b"", "JSON"), (b"\xff", "UTF-8")] {
        server.call("POST", CHAT).body(body).reply().assert_refused(400, "invalid_argument", words);
    }
    for (fields, words) in [
        (json!({ "n": 0 }), "n must"),
        (json!({ "n": u64::MAX }), "n must"),
        (json!({ "stream": "yes" }), "stream must"),
        (json!({ "model": 4 }), "model must"),
        (json!({ "temperature": -1, "stream": true }), "temperature"),
        (json!({ "stop": "x", "response_format": { "type": "json_object" } }), "stop"),
    ] {
        server.chat(fields).assert_refused(400, "invalid_argument", words);
    }
    let long = saying(json!("7 ".repeat(3000)));
    server.chat(long).assert_refused(400, "context_length_exceeded", "2048");
}

#[test]
fn a_stream_opens_its_choices_in_order() {
    let server = Server::of("tests/fixtures/smolvlm", "");
    for seed in 0..3 {
        let messages = json!([{ "role": "user", "content": "Hi" }]);
        let body =
            json!({ "messages": messages, "n": 3, "stream": true, "seed": seed, "max_tokens": 4 });
        let events = server.post(CHAT, &body).reply().events();
        for (index, event) in events[..3].iter().enumerate() {
            let choice = &event["choices"][0];
            assert_eq!(
                (&choice["index"], &choice["delta"]["role"]),
                (&json!(index), &json!("assistant"))
            );
        }
    }
}

#[test]
fn what_the_server_could_not_answer_in_kind_is_refused() {
    let server = Server::of("tests/fixtures/smolvlm", "");
    server.chat(json!({ "functions": [{ "name": "f" }] })).assert_refused(
        400,
        "invalid_argument",
        "use tools",
    );
    let vast = json!({ "n": 16, "logprobs": true, "top_logprobs": 20, "max_tokens": 391 });
    server.chat(vast).assert_refused(400, "invalid_argument", "at most 390 tokens");
    server.post("/v1/responses", &asking(json!({}))).reply().assert_refused(
        400,
        "invalid_argument",
        "as input",
    );
}
