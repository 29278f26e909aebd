//! One HTTP request and its reply. This is the part that the `hub` feature switches on.

use std::io::Read;
use std::time::Duration;

use super::settings::Settings;

#[cfg_attr(not(feature = "hub"), allow(dead_code))]
pub(super) struct Request<'a> {
    pub(super) method: &'static str,
    pub(super) url: &'a str,
    pub(super) token: Option<&'a str>,
    /// The first byte wanted.
    pub(super) offset: u64,
    /// The longest silence. There is no limit on the whole, which may take hours.
    pub(super) timeout: Duration,
}

pub(super) struct Reply {
    pub(super) status: u16,
    headers: Vec<(String, String)>,
    pub(super) body: Box<dyn Read>,
}

impl Reply {
    /// `name` is in lower case.
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

#[cfg(feature = "hub")]
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Transport {
    #[cfg(feature = "hub")]
    agent: ureq::Agent,
    #[cfg(feature = "hub")]
    proxies: super::proxy::Proxies,
}

#[cfg(feature = "hub")]
impl Transport {
    pub(super) fn new(settings: &Settings) -> Self {
        // The provider is ours alone: the process-wide default belongs to the host.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is quick to build")]
        let provider = std::sync::Arc::new(rustls::crypto::ring::default_provider());
        let tls = ureq::tls::TlsConfig::builder()
            .root_certs(ureq::tls::RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider)
            .build();
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            // Each request chooses its own.
            .proxy(None)
            .user_agent(concat!("ocelli/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT));
        Self { agent: config.build().new_agent(), proxies: settings.proxies.clone() }
    }

    /// Redirects and error statuses are replies like any other.
    pub(super) fn send(&self, request: &Request) -> Result<Reply, String> {
        let mut builder = ureq::http::Request::builder()
            .method(request.method)
            .uri(request.url)
            // Sizes and ranges must count the file's own bytes.
            .header("accept-encoding", "identity");
        if let Some(token) = request.token {
            builder = builder.header("authorization", format!("Bearer {token}"));
        }
        if request.offset > 0 {
            builder = builder.header("range", format!("bytes={}-", request.offset));
        }
        let built = builder.body(()).map_err(|cause| cause.to_string())?;
        let (proxy, variable) = self.proxies.choose(built.uri())?.unzip();
        let configured = (self.agent.configure_request(built))
            .proxy(proxy)
            .timeout_per_read(Some(request.timeout))
            .timeout_per_write(Some(request.timeout))
            .build();
        let response = self.agent.run(configured).map_err(|cause| match variable {
            Some(variable) => format!("{cause}, through the proxy that {variable} names"),
            None => cause.to_string(),
        })?;
        let (head, body) = response.into_parts();
        let headers = (head.headers.iter())
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())))
            .collect();
        Ok(Reply { status: head.status.as_u16(), headers, body: Box::new(body.into_reader()) })
    }
}

#[cfg(not(feature = "hub"))]
impl Transport {
    pub(super) fn new(_: &Settings) -> Self {
        Self {}
    }

    pub(super) fn send(&self, _: &Request) -> Result<Reply, String> {
        Err("this build has no `hub` feature".to_owned())
    }
}
