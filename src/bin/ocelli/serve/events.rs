//! Answers as server-sent events.

use std::convert::Infallible;
use std::fmt::Write;

use axum::http::header;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::answers::Answers;
use super::refusal::Result;
use super::worker::News;

/// Without the charset, Python's `requests` reads Latin-1.
pub const CONTENT_TYPE: &str = "text/event-stream; charset=utf-8";

/// `tell` turns each piece of news into events. The headers wait for the first, so that a request
/// that fails before its first token, as with a damaged picture, gets the status that says so.
pub async fn stream(
    mut answers: Answers,
    mut tell: impl FnMut(Result<News>) -> Vec<Event> + Send + 'static,
) -> Result<Response> {
    let first = answers.next().await?;
    // The places are given back before the last events go out.
    let unless_over = |answers: Answers| Some(answers).filter(|answers| !answers.is_over());
    let later = stream::unfold(unless_over(answers), move |answers| async move {
        let mut answers = answers?;
        Some((answers.next().await, unless_over(answers)))
    });
    let news = stream::iter([Ok(first)]).chain(later);
    let events = news.flat_map(move |news| stream::iter(tell(news))).map(Ok::<_, Infallible>);
    let events = Sse::new(events).keep_alive(KeepAlive::default());
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], events).into_response())
}

/// JSON in ASCII. Some clients misread other bytes, or split lines at U+2028.
pub fn ascii(value: &Value) -> String {
    let mut text = String::new();
    for letter in value.to_string().chars() {
        if letter.is_ascii() {
            text.push(letter);
            continue;
        }
        for unit in letter.encode_utf16(&mut [0; 2]) {
            write!(text, "\\u{unit:04x}").expect("a string takes any text");
        }
    }
    text
}
