//! `/v1/responses`.

use super::*;

const RESPONSES: &str = "/v1/responses";

/// The plain response, and the types of the events that stream the same one.
fn both_ways(server: &Server, body: Value) -> (Value, Vec<String>) {
    let plain = server.post(RESPONSES, &body).reply().json();
    let events = server.post(RESPONSES, &with(body, json!({ "stream": true }))).reply().events();
    assert!(events.iter().enumerate().all(|(at, event)| event["sequence_number"] == at));
    let item = &events.last().unwrap()["response"]["output"][0];
    assert_eq!(&with(plain["output"][0].clone(), json!({ "id": item["id"] })), item);
    assert!(events.iter().filter_map(|event| event.get("item_id")).all(|id| *id == item["id"]));
    let whole = item.get("arguments").unwrap_or(&item["content"][0]["text"]);
    assert_eq!(joined(events.iter().map(|event| &event["delta"])), *whole);
    let kind = |event: &Value| event["type"].as_str().unwrap().replacen("response.", "", 1);
    let mut kinds = Vec::from_iter(events.iter().map(kind));
    kinds.dedup();
    (plain, kinds)
}

#[test]
fn text_and_calls_are_items_whole_and_streamed() {
    let (server, case) = (Server::start(""), expected("idefics3", 0));
    let input = json!({ "input": case["messages"][0]["content"][0]["text"] });
    let fields = json!({ "max_output_tokens": 12, "metadata": { "job": "7" } });
    let (response, kinds) = both_ways(&server, with(input.clone(), fields));
    assert_eq!(response["output"][0]["content"][0]["text"], case["text"]);
    let expected = json!({
        "status": "incomplete", "incomplete_details": { "reason": "max_output_tokens" },
        "metadata": { "job": "7" }, "max_output_tokens": 12, "store": false, "warnings": [],
    });
    assert_eq!(with(response.clone(), expected), response);
    assert_eq!(response["usage"]["total_tokens"], 35);
    assert_eq!(
        kinds.join(" "),
        "created in_progress output_item.added content_part.added output_text.delta \
         output_text.done content_part.done output_item.done incomplete"
    );

    let tools = json!([{ "type": "function", "name": "lamp", "parameters": switch_schema() }]);
    let fields = json!({ "tools": tools, "tool_choice": { "type": "function", "name": "lamp" } });
    let (response, kinds) = both_ways(&server, with(input.clone(), fields.clone()));
    let call = &response["output"][0];
    let arguments: Value = call["arguments"].as_str().unwrap().parse().unwrap();
    assert!(call["name"] == "lamp" && arguments["on"].is_boolean(), "{call}");
    assert_eq!(response["tool_choice"], fields["tool_choice"]);
    assert_eq!(
        kinds.join(" "),
        "created in_progress output_item.added function_call_arguments.delta \
         function_call_arguments.done output_item.done completed"
    );

    for (name, value) in [
        ("previous_response_id", json!("resp_1")),
        ("conversation", json!("conv_1")),
        ("background", json!(true)),
    ] {
        let reply = server.post(RESPONSES, &with(input.clone(), json!({ name: value }))).reply();
        reply.assert_refused(400, "invalid_argument", name);
    }
}

#[test]
fn a_failure_after_the_first_token_is_an_event_of_either_protocol() {
    let server = Server::start("");
    // The model is made to want a list, with 31 February in it.
    let biases = biases_for("31/2-45").into_iter().chain([(4, 23_500)]);
    let biases = Value::from_iter(biases.map(|(id, bias)| (id.to_string(), bias)));
    let schema = json!({ "type": "array", "minItems": 1, "items": DATE.parse::<Value>().unwrap() });
    let fields = json!({
        "json_schema": schema, "logit_bias": biases, "repetition_penalty": 10,
        "stop_token_ids": [DICTATED_STOP], "stream": true,
    });
    let chat = with(saying(json!("?")), fields.clone());
    let reply = server.post(CHAT, &chat).reply();
    assert_eq!(reply.events().last().unwrap()["error"]["code"], "invalid_answer", "{}", reply.body);
    assert!(!reply.body.contains("[DONE]"));
    let plain = server.post(CHAT, &with(chat, json!({ "stream": false }))).reply();
    plain.assert_refused(422, "invalid_answer", "");

    let events = server.post(RESPONSES, &with(fields, json!({ "input": "?" }))).reply().events();
    let [.., error, failed] = &events[..] else { panic!("{events:?}") };
    assert!(error["type"] == "error" && error["error"]["code"] == "invalid_answer", "{error}");
    assert!(failed["type"] == "response.failed" && failed["response"]["status"] == "failed");
}
