//! The queue, clients that leave, and shutting down.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

const RUNNING: &str = "answers_running";
const QUEUED: &str = "answers_queued";
const CANCELLED: &str = r#"answers_total{outcome="cancelled"}"#;

fn tireless(flags: &str) -> (TempDir, Server) {
    let model = tireless_model();
    let server = Server::of(model.path().to_str().unwrap(), flags);
    (model, server)
}

#[track_caller]
fn assert_is_the_known_answer(reply: &Reply) {
    assert_eq!(reply.json()["choices"][0]["message"]["content"], expected("idefics3", 0)["text"]);
}

#[test]
fn a_client_that_leaves_cancels_its_own_request_and_no_other() {
    let (_model, server) = tireless("");
    let schema = json!({
        "type": "object", "required": ["a"], "properties": { "a": { "type": "string" } },
    });
    let fields =
        json!({ "json_schema": schema, "logit_bias": { "67": 100 }, "max_tokens": 400_000 });
    let clients = [
        server.post(CHAT, &endless(true)).send(),
        server.post(CHAT, &endless(false)).send(),
        server.post("/v1/extract", &asking(fields)).send(),
    ];
    server.wait_for(RUNNING, 3);
    for (client, gone) in clients.into_iter().zip(1..) {
        assert_is_the_known_answer(&server.chat(json!({})));
        drop(client);
        server.wait_for(CANCELLED, gone);
        server.wait_for(RUNNING, 3 - gone);
    }
    server.wait_for(r#"requests_total{route="/v1/extract",status="499"}"#, 1);
}

#[test]
fn a_full_queue_answers_429_until_somebody_leaves() {
    let (_model, server) = tireless("--batch-size 1 --queue-size 2");
    let running = server.post(CHAT, &endless(true)).send();
    server.wait_for(RUNNING, 1);
    let patient = server.post(CHAT, &asking(json!({}))).send();
    server.wait_for(QUEUED, 1);
    server.chat(json!({ "n": 2 })).assert_refused(429, "queue_full", "queue");
    server.chat(json!({ "n": 4 })).assert_refused(400, "invalid_argument", "1 to 3");
    let impatient = server.post(CHAT, &endless(false)).send();
    server.wait_for(QUEUED, 2);

    // It is refused before its body has come.
    let refused = server.call("POST", CHAT).body("").header("content-length", 100).reply();
    refused.assert_refused(429, "queue_full", "queue");
    assert_eq!(refused.header("retry-after"), Some("1"));
    server.get("/health").json();

    drop(impatient);
    server.wait_for(CANCELLED, 1);
    server.wait_for(QUEUED, 1);
    let next = server.post(CHAT, &asking(json!({}))).send();
    server.wait_for(QUEUED, 2);
    drop(running);
    [patient, next].map(Reply::read).iter().for_each(assert_is_the_known_answer);
}

#[test]
fn a_client_that_stops_reading_is_dropped() {
    // Such large events soon fill what the system holds for a connection.
    let (_model, server) = tireless("--client-timeout-ms 1000 --logprobs 400");
    let _stalled = server.post(CHAT, &endless(true)).send();
    server.wait_for(CANCELLED, 1);
    assert_is_the_known_answer(&server.chat(json!({})));
}

#[test]
fn a_signal_lets_the_answers_that_were_taken_on_finish() {
    let (_model, mut server) = tireless("--batch-size 1");
    let mut running = server.post(CHAT, &endless(true)).send();
    server.wait_for(RUNNING, 1);
    let waiting = server.post(CHAT, &asking(json!({}))).send();
    let _idle = server.call("GET", "/health").header("connection", "").send();
    server.wait_for(QUEUED, 1);
    server.signal("TERM");
    until(|| server.log().contains("shutting down"));
    assert!(TcpStream::connect(server.address).is_err());

    running.read_exact(&mut [0; 20_000]).unwrap();
    drop(running);
    assert_is_the_known_answer(&Reply::read(waiting));
    assert_eq!(server.exit_code(), Some(0));
}

#[test]
fn a_body_that_trickles_in_does_not_hold_up_the_shutdown() {
    let mut server = Server::start("--client-timeout-ms 1000 --max-body-bytes 4000000000");
    let call = server.call("POST", CHAT).header("content-type", "application/json");
    let mut upload = call.header("transfer-encoding", "chunked").send();
    // Each chunk earns more time than passes before the next.
    let mut send = || write!(upload, "2000\r\n{:8192}\r\n", "").is_ok();
    assert!(send());
    server.get("/health").json();
    server.signal("TERM");
    until(|| !send());
    assert_eq!(server.exit_code(), Some(0));
}

#[test]
fn a_second_signal_does_not_wait() {
    let (_model, mut server) = tireless("");
    let _running = server.post(CHAT, &endless(false)).send();
    server.wait_for(RUNNING, 1);
    server.signal("INT");
    until(|| server.log().contains("shutting down"));
    server.signal("INT");
    assert_eq!(server.exit_code(), Some(1), "{}", server.log());
}
