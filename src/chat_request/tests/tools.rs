//! Tools, calls, results and reasoning, in each client's spelling.

use super::*;

const ROUND_TRIP: &str = r#"User:Hi Assistant:~Hm~Wait+c1=f({"a":1}) Tool:c1>3"#;

fn hi() -> Value {
    json!({ "role": "user", "content": "Hi" })
}

fn function(name: &str) -> Value {
    json!({ "name": name, "parameters": { "type": "object" } })
}

fn offered(names: &[&str]) -> Value {
    Value::from_iter(names.iter().map(|it| json!({ "type": "function", "function": function(it) })))
}

#[track_caller]
fn assert_options(request: Result<ChatRequest>, mut expected: Value) {
    let (request, mut all) = (request.unwrap(), json!({ "regex": "flag", "seed": 5 }));
    all.as_object_mut().unwrap().append(expected.as_object_mut().unwrap());
    assert_eq!(json!(request.options), json!(options(all)));
    assert_eq!(request.messages.last().unwrap().warnings, []);
}

fn with_input(mut fields: Value) -> Result<ChatRequest> {
    fields["input"] = json!("Hi");
    let defaults = options(json!({ "regex": "flag", "seed": 5 }));
    ChatRequest::parse(&fields.to_string(), &defaults, &FileAccess::None)
}

fn warnings(request: Result<ChatRequest>) -> Vec<String> {
    request.unwrap().messages.pop().unwrap().warnings.into_iter().map(|it| it.message).collect()
}

#[test]
fn every_spelling_of_a_round_trip_gives_the_same_messages() {
    let (folder, text, object) = (Folder::new(), r#"{"a":1}"#, json!({ "a": 1 }));
    let result = json!({ "role": "tool", "tool_call_id": "c1", "name": "f", "content": "3" });
    let blocks = json!([
        { "type": "thinking", "thinking": "Hm", "signature": "x" },
        { "type": "redacted_thinking", "data": "x" },
        { "type": "text", "text": "Wait", "citations": [{}] },
        { "type": "tool_use", "id": "c1", "name": "f", "input": object },
    ]);
    let of_langchain = json!([{ "type": "tool_call", "id": "c1", "name": "f", "args": object }]);
    let answers = [
        json!({
            "role": "assistant", "content": "Wait", "reasoning_content": "Hm", "reasoning": "Hm",
            "refusal": null, "annotations": [{}], "audio": { "id": "a" }, "parsed": object, "function_call": null,
            "tool_calls": [{ "index": 0, "id": "c1", "type": "function", "function": { "name": "f", "arguments": text, "parsed_arguments": object } }],
        }),
        json!({
            "role": "assistant", "content": "Wait", "thinking": "Hm",
            "tool_calls": [{ "id": "c1", "function": { "index": 0, "name": "f", "arguments": object } }],
        }),
        json!({
            "role": "assistant", "content": "Wait", "reasoning": "Hm",
            "tool_calls": [crate::ToolCall::new("c1", "f", text).unwrap()],
        }),
        json!({ "role": "assistant", "content": blocks }),
        json!({ "type": "ai", "content": blocks, "tool_calls": of_langchain }),
        json!({ "type": "ai", "content": "Wait", "reasoning": "Hm", "tool_calls": of_langchain }),
    ];
    for answer in &answers {
        assert_eq!(folder.read(json!([hi(), answer, result])), ROUND_TRIP, "{answer}");
    }
    let parts = json!([{ "type": "text", "text": "3" }]);
    for result in [
        json!({ "role": "ipython", "tool_call_id": "c1", "content": 3 }),
        json!({ "type": "tool", "tool_call_id": "c1", "content": parts, "status": "success" }),
        json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c1", "content": parts, "is_error": false }] }),
    ] {
        assert_eq!(folder.read(json!([hi(), answers[0], result])), ROUND_TRIP, "{result}");
    }
    let written = json!({ "type": "output_text", "text": "Wait", "annotations": [], "logprobs": [{}], "parsed": object });
    let input = json!([
        { "role": "user", "content": [{ "type": "input_text", "text": "Hi" }] },
        { "type": "reasoning", "id": "rs", "summary": [{ "type": "summary_text", "text": "H" }], "content": [{ "type": "reasoning_text", "text": "Hm" }] },
        { "type": "message", "id": "m", "status": "completed", "role": "assistant", "content": [written] },
        { "type": "function_call", "id": "fc", "call_id": "c1", "name": "f", "arguments": text, "parsed_arguments": object, "status": "completed" },
        { "type": "function_call_output", "call_id": "c1", "output": "3" },
    ]);
    assert_eq!(folder.read(json!({ "input": input })), ROUND_TRIP);
}

#[test]
fn calls_and_results_may_be_sparse_or_rich() {
    let folder = Folder::new();
    let call = json!({ "role": "assistant", "content": null, "function_call": { "name": "f", "arguments": "" } });
    let picture = json!({ "type": "image_url", "image_url": { "url": A } });
    for (content, expected) in [
        (json!(null), ""),
        (json!({ "type": "text", "n": 1 }), r#"{"type":"text","n":1}"#),
        (json!(["a", "b"]), r#"["a","b"]"#),
        (json!([]), "[]"),
        (json!([{ "type": "file", "path": "b" }]), r#"[{"type":"file","path":"b"}]"#),
        (json!(["See", picture]), "See+A"),
    ] {
        let result = json!({ "role": "function", "name": "f", "content": content });
        assert_eq!(
            folder.read(json!([hi(), call, result])),
            format!("User:Hi Assistant:=f({{}}) Tool:>{expected}")
        );
    }
    let block = |id| json!({ "type": "tool_result", "tool_use_id": id, "content": [picture] });
    let both = asking(json!([block("x"), block("y"), { "type": "text", "text": "So?" }]));
    assert_eq!(folder.read(both), "Tool:x>A Tool:y>A User:So?");
    let refusal = json!({ "role": "assistant", "content": null, "refusal": "No" });
    assert_eq!(folder.read(json!([hi(), refusal])), "User:Hi Assistant:No");
    let call = |id| json!({ "type": "function_call", "call_id": id, "name": "f" });
    let output = json!({ "type": "function_call_output", "call_id": "y", "output": [{ "type": "input_image", "image_url": A }] });
    assert_eq!(
        folder.read(json!({ "instructions": "S", "input": [hi(), call("x"), call("y"), output] })),
        "System:S User:Hi Assistant:x=f({})+y=f({}) Tool:y>A"
    );
}

#[test]
fn a_faulty_call_or_item_is_refused_with_its_place() {
    let calling = |call: Value| json!([hi(), { "role": "assistant", "tool_calls": [call] }]);
    let block = json!({ "type": "tool_result", "content": [{ "type": "image", "url": "http://a.invalid" }] });
    let cases: [(Value, &[&str]); 10] = [
        (calling(json!({})), &["messages[1].tool_calls[0]", "\"name\""]),
        (
            calling(json!({ "name": "f", "arguments": "{" })),
            &["tool_calls[0]", "not a JSON object"],
        ),
        (
            calling(json!({ "name": "f", "arguments": [1] })),
            &["tool_calls[0]", "not a JSON object"],
        ),
        (calling(json!({ "name": "f\"", "id": "c" })), &["tool_calls[0]", "cannot have the name"]),
        (json!([{ "role": "user", "tool_calls": [{}] }]), &["messages[0]", "only an assistant's"]),
        (asking(json!([{ "type": "tool_use" }])), &["content[0]", "only an assistant's"]),
        (asking(json!([block])), &["messages[0].content[0].content[0]: ocelli does not fetch"]),
        (json!({ "input": [hi(), { "id": "m" }] }), &["input[1]", "item_reference"]),
        (json!({ "input": [{ "type": "web_search_call" }] }), &["input[0]", "web_search_call"]),
        (
            json!({ "input": "Hi", "previous_response_id": "r" }),
            &["previous_response_id", "stored"],
        ),
    ];
    for (request, words) in cases {
        assert_fails(Folder::new().parse(request), InvalidArgument, words);
    }
}

#[test]
fn all_that_messages_hold_counts_towards_the_limits() {
    let half = "a".repeat(1 << 20);
    let question = json!({ "role": "user", "content": half });
    for more in [
        json!({ "role": "assistant", "reasoning": half }),
        json!({ "role": "assistant", "tool_calls": [{ "name": "f", "arguments": { "a": half } }] }),
        json!({ "role": "tool", "content": { "a": half } }),
        json!({ "role": "tool", "tool_call_id": half }),
    ] {
        let request = json!([hi(), question, more]).to_string();
        let outcome = ChatRequest::parse(&request, &Default::default(), &FileAccess::None);
        assert_fails(outcome, LimitExceeded, &["messages[2]", "prompt_bytes"]);
    }
    let tools = json!([{ "name": "f", "description": half }]);
    assert_fails(with_fields(json!({ "tools": tools })), LimitExceeded, &["constraint_bytes"]);
}

#[test]
fn every_spelling_of_tools_and_their_choice_sets_our_options() {
    let (both, g) =
        (offered(&["f", "g"]), json!({ "type": "function", "function": { "name": "g" } }));
    for (choice, mut expected) in [
        (json!("required"), json!({ "tool_choice": "required" })),
        (json!("any"), json!({ "tool_choice": "required" })),
        (json!({ "type": "none" }), json!({ "tool_choice": "none" })),
        (g.clone(), json!({ "tool_choice": "g" })),
        (json!({ "type": "function", "name": "g" }), json!({ "tool_choice": "g" })),
        (json!({ "type": "tool", "name": "g" }), json!({ "tool_choice": "g" })),
        (
            json!({ "type": "any", "disable_parallel_tool_use": true }),
            json!({ "tool_choice": "required", "parallel_tool_calls": false }),
        ),
        (
            json!({ "type": "allowed_tools", "allowed_tools": { "mode": "required", "tools": [g] } }),
            json!({ "tool_choice": "required", "tools": offered(&["g"]) }),
        ),
        (
            json!({ "type": "allowed_tools", "mode": "auto", "tools": [{ "type": "function", "name": "f" }] }),
            json!({ "tool_choice": "auto", "tools": offered(&["f"]) }),
        ),
    ] {
        expected.as_object_mut().unwrap().entry("tools").or_insert(both.clone());
        assert_options(with_fields(json!({ "tools": both, "tool_choice": choice })), expected);
    }
    assert_options(
        with_fields(json!({ "functions": [function("f")], "function_call": { "name": "f" } })),
        json!({ "tools": offered(&["f"]), "tool_choice": "f", "parallel_tool_calls": false }),
    );
    let of_anthropic = json!({ "type": "custom", "name": "f", "input_schema": { "type": "object" }, "cache_control": {} });
    assert_options(
        with_fields(json!({ "tools": [of_anthropic], "parallel_tool_calls": false })),
        json!({ "tools": offered(&["f"]), "parallel_tool_calls": false }),
    );
    for (choice, words) in [
        (json!({ "type": "tool", "name": "auto" }), ["tool_choice", "rename the tool"]),
        (json!({ "type": "function" }), ["tool_choice", "\"name\""]),
        (json!({ "type": "web_search" }), ["web_search", "not supported"]),
        (json!({ "type": "allowed_tools", "tools": [g] }), ["\"g\"", "no tool has that name"]),
    ] {
        let fields = json!({ "tools": offered(&["auto"]), "tool_choice": choice });
        assert_fails(with_fields(fields), InvalidArgument, &words);
    }
}

#[test]
fn efforts_and_switches_become_a_budget() {
    let defaults = options(json!({ "reasoning_budget": 7 }));
    for (mut fields, budget) in [
        (json!({ "reasoning_effort": "none" }), Some(0)),
        (json!({ "reasoning_effort": "minimal" }), Some(128)),
        (json!({ "reasoning": { "effort": "low", "summary": "auto" } }), Some(512)),
        (json!({ "reasoning": { "summary": "auto" } }), Some(7)),
        (json!({ "think": "medium" }), Some(2048)),
        (json!({ "reasoning_effort": "xhigh", "think": true }), None),
        (json!({ "extra_body": { "think": false } }), Some(0)),
        (json!({ "thinking": { "type": "enabled", "budget_tokens": 99 } }), Some(99)),
        (json!({ "thinking": { "type": "disabled" } }), Some(0)),
        (json!({ "reasoning_effort": "low", "reasoning_budget": 3 }), Some(3)),
    ] {
        fields["messages"] = json!([hi()]);
        let request =
            ChatRequest::parse(&fields.to_string(), &defaults, &FileAccess::None).unwrap();
        assert_eq!(request.options.reasoning_budget, budget, "{fields}");
        assert_eq!(request.messages[0].warnings, []);
    }
    let unknown = with_fields(json!({ "reasoning_effort": "lots" }));
    assert_fails(unknown, InvalidArgument, &["reasoning_effort", "lots", "medium"]);
    let twice = with_fields(json!({ "reasoning_effort": "low", "think": false }));
    assert_fails(twice, InvalidArgument, &["reasoning_effort and think", "differ"]);
}

#[test]
fn template_variables_go_over_the_defaults_one_by_one() {
    let defaults = options(json!({ "template_variables": { "a": 1, "b": 1 } }));
    let request = json!({ "messages": [hi()], "chat_template_kwargs": { "b": 2, "c": 2 } });
    let request = ChatRequest::parse(&request.to_string(), &defaults, &FileAccess::None).unwrap();
    assert_eq!(json!(request.options.template_variables), json!({ "a": 1, "b": 2, "c": 2 }));
}

#[test]
fn vllms_switches_say_whether_the_last_message_is_continued() {
    let started = json!([hi(), { "role": "assistant", "content": "So" }]);
    for (continues, starts_anew, ending) in [
        (json!(true), json!(false), ""),
        (json!(true), json!(null), ""),
        (json!(false), json!(null), " Assistant:"),
        (json!(null), json!(true), " Assistant:"),
    ] {
        let request = json!({ "messages": started, "continue_final_message": continues, "add_generation_prompt": starts_anew });
        assert_eq!(Folder::new().read(request), format!("User:Hi Assistant:So{ending}"));
    }
    let usual = json!({ "continue_final_message": false, "add_generation_prompt": true });
    assert_options(with_fields(usual), json!({}));
    assert_eq!(warnings(with_fields(json!({ "continue_final_message": true }))).len(), 1);
}

#[test]
fn the_names_of_responses_count_only_without_messages() {
    let schema = json!({ "type": "integer" });
    let format = json!({ "type": "json_schema", "name": "a", "strict": true, "schema": schema });
    let fields = json!({
        "max_output_tokens": 9, "text": { "format": format }, "truncation": "auto",
        "include": ["reasoning.encrypted_content", "message.output_text.logprobs"],
    });
    assert_options(
        with_input(fields.clone()),
        json!({ "max_new_tokens": 9, "json_schema": schema, "drop_oldest_turns": true, "logprobs": 0 }),
    );
    assert_options(with_input(json!({ "top_logprobs": 2 })), json!({ "logprobs": 2 }));
    assert_options(with_input(json!({ "top_logprobs": 0, "background": false })), json!({}));
    assert_eq!(warnings(with_fields(fields)).len(), 4);

    let columns = json!({ "input": "a", "instructions": "b", "reasoning": "c", "think": "d" });
    let request = with_fields(columns).unwrap();
    assert_eq!((request.messages.len(), request.options.reasoning_budget), (1, None));
    assert_eq!(warnings(Ok(request)).len(), 4);
}
