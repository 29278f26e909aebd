//! The environment variables that Python's hub client reads, read here and nowhere else.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "hub")]
use super::proxy::Proxies;
use super::retry;
use crate::concurrency::Cancel;
use crate::error::{Result, error};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT_SECONDS: u64 = 30;
/// Keeps deadlines within what a clock can hold.
const LONGEST_TIMEOUT_SECONDS: u64 = 24 * 60 * 60;

type Sleep = Arc<dyn Fn(Duration, &Cancel) -> Result<()> + Send + Sync>;

/// Not `Debug`, so that the token cannot reach a log.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) cache: PathBuf,
    /// Without a final slash.
    pub(super) endpoint: String,
    pub(super) token: Option<String>,
    /// The user has asked that no token be sent.
    pub(super) withholds_token: bool,
    /// Why the network may not be used, if so.
    pub(super) offline: Option<String>,
    /// The longest silence while asking about a file.
    pub(super) probe_timeout: Duration,
    /// The longest silence during a download.
    pub(super) download_timeout: Duration,
    /// Waits between two tries. Tests put another in its place.
    pub(super) sleep: Sleep,
    #[cfg(feature = "hub")]
    pub(super) proxies: Proxies,
}

impl Settings {
    pub(super) fn from_environment() -> Result<Self> {
        Self::from_variables(|name| std::env::var_os(name), dirs::home_dir())
    }

    pub(super) fn from_variables(
        variable: impl Fn(&str) -> Option<OsString>,
        user_home: Option<PathBuf>,
    ) -> Result<Self> {
        let text = |name: &str| variable(name)?.to_str().and_then(trimmed);
        let path = |name: &str| {
            let value = variable(name).filter(|value| !value.is_empty())?;
            Some(match (Path::new(&value).strip_prefix("~"), &user_home) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => PathBuf::from(value),
            })
        };
        let timeout = |name: &str| {
            let seconds = text(name).and_then(|text| text.parse().ok()).filter(|&given| given > 0);
            Duration::from_secs(
                seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).min(LONGEST_TIMEOUT_SECONDS),
            )
        };

        // Python uses `~/.cache` on every system, macOS and Windows included.
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(user_home.as_ref()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let cache = path("HF_HUB_CACHE")
            .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
            .or_else(|| Some(home.as_ref()?.join("hub")))
            .ok_or_else(|| error!(Io, "there is no home folder to keep models in; set HF_HOME"))?;
        let token = text("HF_TOKEN").or_else(|| {
            let file = path("HF_TOKEN_PATH").or_else(|| Some(home?.join("token")))?;
            trimmed(&fs::read_to_string(file).ok()?)
        });
        let withholds_token = text("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(|on| is_true(&on));
        let offline = if cfg!(feature = "hub") {
            ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]
                .into_iter()
                .find_map(|name| Some((name, text(name)?)))
                .filter(|(_, value)| is_true(value))
                .map(|(name, _)| format!("{name} is set; unset it to allow downloads"))
        } else {
            Some("this build cannot download; build ocelli with its `hub` feature".to_owned())
        };
        let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned());
        Ok(Self {
            // The host may change its working folder while a model is open.
            cache: std::path::absolute(&cache).unwrap_or(cache),
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: token.filter(|_| !withholds_token),
            withholds_token,
            offline,
            probe_timeout: timeout("HF_HUB_ETAG_TIMEOUT"),
            download_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
            sleep: Arc::new(retry::sleep),
            #[cfg(feature = "hub")]
            proxies: Proxies::from_variables(text),
        })
    }
}

fn is_true(value: &str) -> bool {
    ["1", "on", "yes", "true"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
