//! How long to wait before asking the hub again.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use super::client::Failure;
use crate::concurrency::Cancel;
use crate::error::Result;

pub(super) const RETRIES: u32 = 3;
/// The hub counts requests in windows of five minutes.
const LONGEST_WAIT_SECONDS: u64 = 300;

/// The wait before retry number `retry`, from 0, or `None` to give up.
pub(super) fn wait_before(retry: u32, failure: &Failure) -> Option<Duration> {
    match *failure {
        _ if retry >= RETRIES => None,
        Failure::Unreachable(_) => Some(Duration::from_millis(500 << retry)),
        // The server rounds down to whole seconds.
        Failure::Busy { seconds: Some(seconds), .. } => {
            (seconds <= LONGEST_WAIT_SECONDS).then(|| Duration::from_secs(seconds + 1))
        }
        // Together these outlast a window.
        Failure::Busy { seconds: None, .. } => Some(Duration::from_secs(15 << (2 * retry))),
        _ => None,
    }
}

/// The longer of the waits that `Retry-After` and `RateLimit` ask for.
pub(super) fn seconds_asked<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Option<u64> {
    let date = |text| DateTimeParser::new().parse_timestamp(text).ok();
    let retry_after = header("retry-after").and_then(|text| {
        text.trim().parse().ok().or_else(|| {
            // By the server's own clock, since ours may be wrong.
            let now = header("date").and_then(date).unwrap_or_else(Timestamp::now);
            Some((date(text)?.as_second() - now.as_second()).try_into().unwrap_or(0))
        })
    });
    // A list of quotas such as `"api";r=0;t=55`: none remains, and it is renewed in 55 seconds.
    let renewals = header("ratelimit").unwrap_or_default().split(',').filter_map(|quota| {
        let field = |name: &str| {
            let mut pairs = quota.split(';').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| key.trim() == name)?.1.trim().parse::<u64>().ok()
        };
        field("t").filter(|_| field("r") == Some(0))
    });
    renewals.chain(retry_after).max()
}

pub(super) fn sleep(wait: Duration, cancel: &Cancel) -> Result<()> {
    let end = Instant::now() + wait;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        cancel.check()?;
        std::thread::sleep(left.min(Duration::from_millis(20)));
    }
    cancel.check()
}
