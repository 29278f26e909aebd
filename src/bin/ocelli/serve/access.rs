//! Who may call the server: its key, and the hosts and origins that it answers.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Server;
use super::refusal::{Refusal, Result};
use super::routes::HEALTH;
use crate::arguments::Serve;
use crate::failure::{self, Failure};
use crate::text_file;

pub struct Access {
    /// Digests are compared, so that the time taken does not even tell the key's length.
    key_digest: Option<[u8; 32]>,
    is_on_loopback: bool,
    hosts: Vec<String>,
    origins: Vec<String>,
}

pub async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let (access, headers) = (&server.access, request.headers());
    if let Err(refusal) = access.check_host(headers).and_then(|()| access.check_origin(headers)) {
        return refusal.into_response();
    }
    let origin = headers.get(header::ORIGIN).cloned();
    let mut response = if origin.is_some() && request.method() == Method::OPTIONS {
        preflight(headers)
    } else {
        match access.check_key(headers) {
            Err(refusal) if request.uri().path() != HEALTH => refusal.into_response(),
            _ => next.run(request).await,
        }
    };
    if let Some(origin) = origin {
        let exposed = HeaderValue::from_static("retry-after, x-should-retry");
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed),
            (header::VARY, HeaderValue::from_static("origin")),
        ]);
    }
    response
}

/// A browser sends no key with it.
fn preflight(headers: &HeaderMap) -> Response {
    let methods = [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST")];
    let wanted = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let allowed = wanted.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone())]);
    (StatusCode::NO_CONTENT, methods, allowed, ()).into_response()
}

impl Access {
    pub fn new(arguments: &Serve) -> failure::Result<Self> {
        let key_digest = arguments.api_key_file.as_deref().map(digest_of_key).transpose()?;
        let is_on_loopback = arguments.host.to_canonical().is_loopback();
        if !is_on_loopback && key_digest.is_none() {
            return Err(Failure::Input(format!(
                "other machines could reach {}; give a key with --api-key-file, or leave --host out",
                arguments.host
            )));
        }
        let (hosts, origins) = (arguments.allowed_hosts.clone(), arguments.allowed_origins.clone());
        Ok(Self { key_digest, is_on_loopback, hosts, origins })
    }

    /// A web page can point its own name at this machine, and then read what the server says.
    fn check_host(&self, headers: &HeaderMap) -> Result<()> {
        let is_ours = |value: &HeaderValue| {
            let Ok(authority) = Authority::try_from(value.as_bytes()) else { return false };
            let host = authority.host().to_ascii_lowercase();
            let is_address = (host.trim_matches(['[', ']']).parse::<IpAddr>())
                .is_ok_and(|address| !self.is_on_loopback || address.to_canonical().is_loopback());
            !authority.as_str().contains('@')
                && (is_address || host == "localhost" || self.hosts.contains(&host))
        };
        if headers.contains_key(header::HOST) && headers.get_all(header::HOST).iter().all(is_ours) {
            return Ok(());
        }
        let message = "the Host header does not name this server; use its address, or start it \
            with --allow-host";
        Err(Refusal::new(StatusCode::FORBIDDEN, "host_not_allowed", message))
    }

    fn check_origin(&self, headers: &HeaderMap) -> Result<()> {
        let is_listed = |value: &HeaderValue| self.origins.iter().any(|origin| origin == value);
        if headers.get_all(header::ORIGIN).iter().all(is_listed) {
            return Ok(());
        }
        let message = "pages of this Origin may not call the server; start it with --allow-origin";
        Err(Refusal::new(StatusCode::FORBIDDEN, "origin_not_allowed", message))
    }

    fn check_key(&self, headers: &HeaderMap) -> Result<()> {
        let Some(expected) = &self.key_digest else { return Ok(()) };
        let given = (headers.get(header::AUTHORIZATION))
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let message = match given {
            Some((_, key)) if Sha256::digest(key.trim())[..].ct_eq(expected).into() => {
                return Ok(());
            }
            Some(_) => "the API key is wrong",
            None => "the server needs its API key; send it as \"Authorization: Bearer KEY\"",
        };
        Err(Refusal::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message))
    }
}

fn digest_of_key(path: &Path) -> failure::Result<[u8; 32]> {
    let text = text_file::read(path, "constraint_bytes")?;
    let fault = match text.trim() {
        "" => "is empty",
        key if !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
            "has more than one word, or letters that a header cannot carry"
        }
        key => return Ok(Sha256::digest(key).into()),
    };
    Err(Failure::Input(format!("{} {fault}; put one key in it, in ASCII", path.display())))
}
