//! What the server refuses, and what it keeps to itself.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpListener;

use super::client::connect;
use super::*;

#[test]
fn another_address_than_loopback_needs_a_key() {
    let key = NamedTempFile::new().unwrap();
    let flags = format!("--host 0.0.0.0 --api-key-file {}", key.path().display());
    let refused = |flags: &str| run(&mut command(&format!("serve {MODEL} --port 0 {flags}")));
    refused("--host 0.0.0.0").assert_fails(2, &["--api-key-file"]);
    for (text, words) in [("\u{feff} \r\n", "is empty"), ("one\ntwo\n", "more than one")] {
        fs::write(&key, text).unwrap();
        refused(&flags).assert_fails(2, &[words]);
    }

    fs::write(&key, "\u{feff}sesame\r\n").unwrap();
    let server = Server::start(&flags);
    let with_key = |call: Call, value| call.header("authorization", value).reply();
    for wrong in ["", "Bearer", "Bearer sesam", "Bearer sesame2", "Basic sesame"] {
        for path in ["/v1/models", "/metrics", "/absent"] {
            with_key(server.call("GET", path), wrong).assert_refused(401, "invalid_api_key", "key");
        }
    }
    server.chat(json!({})).assert_refused(401, "invalid_api_key", "Bearer");
    with_key(server.post(CHAT, &asking(json!({}))), "bearer sesame").json();
    let health = |host| server.call("GET", "/health").header("host", host).reply();
    assert_eq!(health("192.0.2.1:8000").json()["status"], "ok");
    health("site.example").assert_refused(403, "host_not_allowed", "--allow-host");
}

#[test]
fn a_foreign_host_or_origin_is_refused_unless_it_is_listed() {
    let (site, name) = ("https://site.example", "Site.example:8000");
    for flags in ["", "--allow-host site.example --allow-origin https://site.example/"] {
        let server = Server::start(flags);
        let get = |header, value| server.call("GET", "/v1/models").header(header, value).reply();
        for host in ["localhost", "LOCALHOST:1", "127.0.0.2:80", "[::1]:8000"] {
            assert_eq!(get("host", host).header("access-control-allow-origin"), None);
            get("host", host).json();
        }
        let (mut hosts, mut origins) = (
            vec![
                "",
                "localhost.example",
                "127.0.0.1.example",
                "x@localhost",
                "0.0.0.0",
                "192.0.2.1",
            ],
            vec![
                "null",
                "http://localhost:3000",
                "http://site.example",
                "https://site.example.org",
            ],
        );
        let preflight = server.call("OPTIONS", CHAT).header("origin", site);
        let preflight = preflight.header("access-control-request-headers", "authorization").reply();
        if flags.is_empty() {
            hosts.push(name);
            origins.push(site);
            assert_eq!(preflight.status, 403);
        } else {
            get("host", name).json();
            assert_eq!(get("origin", site).header("access-control-allow-origin"), Some(site));
            assert_eq!(preflight.status, 204);
            assert_eq!(preflight.header("access-control-allow-headers"), Some("authorization"));
        }
        for host in hosts {
            get("host", host).assert_refused(403, "host_not_allowed", "--allow-host");
        }
        for origin in origins {
            let reply = get("origin", origin);
            reply.assert_refused(403, "origin_not_allowed", "--allow-origin");
            assert_eq!(reply.header("access-control-allow-origin"), None);
        }
    }
}

#[test]
fn no_file_is_read_and_no_url_fetched() {
    let (server, site) = (Server::start(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let path = "tests/pictures/window.png";
    for url in [
        path.into(),
        format!("{ROOT}/{path}"),
        format!("file://{ROOT}/{path}"),
        format!("http://{}/window.png", site.local_addr().unwrap()),
    ] {
        let chat =
            with(saying(json!([picture_at(&url)])), json!({ "json_schema": switch_schema() }));
        let parts = json!([{ "type": "input_image", "image_url": url }]);
        let response = json!({ "input": saying(parts)["messages"] });
        for (route, body) in [(CHAT, &chat), ("/v1/extract", &chat), ("/v1/responses", &response)] {
            server.post(route, body).reply().assert_refused(400, "invalid_argument", "data: URI");
        }
        for clip in [json!({ "video_url": { "url": url } }), json!({ "video": [url] })] {
            server.chat(saying(json!([clip]))).assert_refused(400, "invalid_argument", "data: URI");
        }
    }
    site.set_nonblocking(true).unwrap();
    assert_eq!(site.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_body_must_be_json_and_within_its_limit() {
    let server = Server::start("--max-body-bytes 1000");
    let typed = |kind| server.post(CHAT, &asking(json!({}))).header("content-type", kind).reply();
    for kind in
        ["", "text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"]
    {
        typed(kind).assert_refused(415, "unsupported_media_type", "application/json");
    }
    typed("Application/JSON; charset=utf-8").json();

    let padded = |bytes: usize| {
        let text = asking(json!({})).to_string();
        " ".repeat(bytes - text.len()) + &text
    };
    server.call("POST", CHAT).body(padded(1000)).reply().json();
    // The larger is more than the system holds, so it is still being sent when it is refused.
    for bytes in [1001, 16 << 20] {
        let reply = server.call("POST", CHAT).body(padded(bytes)).reply();
        reply.assert_refused(413, "body_too_large", "1000");
    }
    let chunked = server.call("POST", CHAT).body(format!("3e9\r\n{}\r\n0\r\n\r\n", padded(1001)));
    let reply = chunked.header("content-length", "").header("transfer-encoding", "chunked").reply();
    reply.assert_refused(413, "body_too_large", "1000");

    let unasked = Server::start("");
    unasked.call("POST", CHAT).body(padded(3 << 20)).reply().json();
    let announced = unasked.call("POST", CHAT).body("").header("content-length", (32 << 20) + 1);
    announced.reply().assert_refused(413, "body_too_large", "33554432");
}

#[test]
fn slow_and_idle_clients_lose_their_connections() {
    let server = Server::start("--client-timeout-ms 1000 --max-connections 4");
    let (silent, mut halting) = (connect(server.address), connect(server.address));
    halting.write_all(b"GET /health HTTP/1.1\r\nhost: local").unwrap();
    let idle = server.call("GET", "/health").header("connection", "").send();
    let unfinished = server.call("POST", CHAT).body("{").header("content-length", 100).send();
    // This has to wait until one of those is gone.
    server.get("/health").json();
    let is_closed = |stream: &std::net::TcpStream| {
        stream.set_nonblocking(true).unwrap();
        let is_closed = stream.peek(&mut [0]).is_ok();
        stream.set_nonblocking(false).unwrap();
        is_closed
    };
    assert!([&silent, &halting, &unfinished].into_iter().any(is_closed));

    for mut stream in [silent, halting] {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    Reply::read(idle).json();
    Reply::read(unfinished).assert_refused(408, "body_too_slow", "slowly");
}

#[test]
fn a_request_cannot_take_more_than_the_flags_allow() {
    run(&mut command(&format!("serve {MODEL} --port 0 --raw"))).assert_fails(2, &["raw"]);
    run(&mut command(&format!("serve {MODEL} --port 0 --num-beams 17"))).assert_fails(2, &["16"]);
    let server = Server::start("--max-image-tokens 16");
    for (fields, words) in [
        (json!({ "raw": true }), "raw"),
        (json!({ "options": { "raw": true } }), "raw"),
        (json!({ "use_cache": false }), "use_cache"),
        (json!({ "logprobs": true, "top_logprobs": 21 }), "at most 20"),
        (json!({ "n": 17 }), "1 to 16"),
        (json!({ "n": 2, "num_beams": 9 }), "1 to 16"),
        (json!({ "num_beams": 2, "num_return_sequences": 2 }), "num_return_sequences"),
    ] {
        server.chat(fields).assert_refused(400, "invalid_argument", words);
    }
    let question = saying(json!([picture(&file("tests/pictures/window.png"))]));
    let tokens = |most| {
        let answer =
            server.chat(with(question.clone(), json!({ "max_image_tokens": most }))).json();
        answer["usage"]["prompt_tokens"].clone()
    };
    assert_eq!(tokens(100_000), tokens(16));

    let model = tireless_model();
    let server = Server::of(model.path().to_str().unwrap(), "--timeout-ms 20");
    for timeout in [json!(u32::MAX), Value::Null] {
        let body = with(endless(false), json!({ "options": { "timeout_ms": timeout } }));
        server.post(CHAT, &body).reply().assert_refused(504, "deadline_exceeded", "time");
    }
}

#[test]
fn the_log_has_a_line_for_each_request_and_nothing_that_was_said() {
    let mut server = Server::start("--verbose");
    let secret = "zanzibar";
    let replies = [
        server.chat(with(saying(json!(secret)), json!({ secret: 1 }))),
        server.chat(json!({ "choice": [secret], "stream": true, "max_tokens": 20 })),
        server.chat(json!({ "choice": [secret], "max_tokens": 20 })),
        server.chat(json!({ "messages": [{ "role": secret, "content": "" }] })),
        server.chat(json!({ "model": secret })),
        server.get(&format!("/v1/models/{secret}")),
        server.call(secret, &format!("/{secret}?{secret}")).header("authorization", secret).reply(),
    ];
    assert!(replies[..6].iter().all(|reply| reply.body.contains(secret)), "{replies:?}");
    assert!(!server.get("/metrics").body.contains(secret));
    server.signal("TERM");
    assert_eq!(server.exit_code(), Some(0));
    let log = server.log();
    assert!(!log.contains(secret), "{log}");
    assert_eq!(log.lines().filter(|line| line.contains(" ms")).count(), replies.len() + 1, "{log}");
    assert!(log.contains("POST /v1/chat/completions 404 "), "{log}");
}
