//! Tokens and rate limits.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::mock::{Request, Response};
use super::network::{Hub, WEIGHTS, answer};
use super::*;
use crate::concurrency::threads::lock;

fn refusing_tokens(request: &Request) -> Response {
    match request.authorization {
        Some(_) => Response::new(401).with("X-Error-Message", "Invalid credentials"),
        None => answer(request),
    }
}

fn tokens_sent(hub: &Hub) -> usize {
    hub.server.take_requests().iter().filter(|asked| asked.authorization.is_some()).count()
}

fn seconds_waited(hub: &Hub) -> Vec<u64> {
    lock(&hub.waits).iter().map(|wait| wait.as_secs()).collect()
}

#[test]
fn an_expired_token_does_not_keep_a_public_model_away() {
    let hub = Hub::new(refusing_tokens);
    hub.fetch_weights().unwrap();
    assert_eq!(tokens_sent(&hub), 1);
    assert_refused(
        hub.open("acme/private"),
        ErrorKind::ModelNotFound,
        &["refused the access token"],
    );
}

#[test]
fn no_token_is_sent_when_the_user_says_so() {
    const SWITCH: &str = "HF_HUB_DISABLE_IMPLICIT_TOKEN";
    let home = tempfile::tempdir().unwrap();
    put(&home.path().join("token"), "saved");
    for variable in ["secret", ""] {
        let hub = Hub::new(answer).with(SWITCH, "1").with("HF_TOKEN", variable);
        let hub = hub.with("HF_HOME", home.path().to_str().unwrap());
        hub.fetch_weights().unwrap();
        assert_refused(hub.open("acme/private"), ErrorKind::ModelNotFound, &[SWITCH]);
        assert_eq!(tokens_sent(&hub), 0);
    }
}

#[test]
fn a_rate_limit_is_waited_out_as_the_headers_say() {
    // The dates follow RFC 9110, section 10.2.3, and the quotas huggingface_hub's documentation.
    let cases: [(&[(&str, &str)], u64); 6] = [
        (&[("Retry-After", "120")], 120),
        (&[("RateLimit", "\"api\";r=0;t=55")], 55),
        (&[("RateLimit", "\"api\";r=9;t=280, \"resolvers\"; r=0; t=300")], 300),
        (&[("RateLimit", "\"api\";r=0;t=55"), ("Retry-After", "7")], 55),
        (
            &[
                ("Date", "Fri, 31 Dec 1999 23:58:29 GMT"),
                ("Retry-After", "Fri, 31 Dec 1999 23:59:59 GMT"),
            ],
            90,
        ),
        (&[("Retry-After", "Fri, 31 Dec 1999 23:59:59 GMT")], 0),
    ];
    for (headers, seconds) in cases {
        let asked = AtomicUsize::new(0);
        // The weights' first probe and first download are turned away.
        let hub = Hub::new(move |request| {
            if request.path.ends_with(WEIGHTS)
                && asked.fetch_add(1, Ordering::SeqCst).is_multiple_of(2)
            {
                return headers.iter().fold(Response::new(429), |it, (k, v)| it.with(k, v));
            }
            answer(request)
        });
        hub.fetch_weights().unwrap();
        assert_eq!(seconds_waited(&hub), [seconds + 1; 2], "{headers:?}");
    }
}

#[test]
fn waiting_for_a_rate_limit_is_bounded() {
    let silent = Hub::new(|_| Response::new(429));
    assert_refused(silent.open(NAME), ErrorKind::Download, &["limiting requests (HTTP 429)"]);
    assert!((300..400).contains(&seconds_waited(&silent).iter().sum::<u64>()));

    for (asked, waits) in [("300", 3), ("3600", 0), ("18446744073709551615", 0)] {
        let hub = Hub::new(move |_| Response::new(429).with("Retry-After", asked));
        assert_refused(hub.open(NAME), ErrorKind::Download, &[&format!("again in {asked} s")]);
        assert_eq!(seconds_waited(&hub).len(), waits);
    }
}

#[test]
fn a_cancel_ends_the_wait_for_a_rate_limit() {
    let reporter = Reporter::default();
    let cancel = reporter.cancel.clone();
    let hub = Hub::new(move |_| {
        cancel.cancel();
        Response::new(429).with("Retry-After", "300")
    });
    assert_refused(Repo::open_with(NAME, reporter, hub.settings()), ErrorKind::Cancelled, &[]);
    assert_eq!(hub.server.take_requests().len(), 1);
}
