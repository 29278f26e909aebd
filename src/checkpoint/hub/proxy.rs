//! Which proxy an address is reached through, by the variables and rules that curl has.

use std::net::IpAddr;

use ureq::Proxy;
use ureq::http::Uri;

/// Not `Debug`, since a proxy's address may hold a password.
#[derive(Clone)]
pub(super) struct Proxies {
    http: Option<Variable>,
    https: Option<Variable>,
    exceptions: String,
}

#[derive(Clone)]
struct Variable {
    name: String,
    value: String,
}

impl Proxies {
    pub(super) fn from_variables(text: impl Fn(&str) -> Option<String>) -> Self {
        // Under CGI, whoever sends the request sets HTTP_PROXY.
        let is_trusted = |name: &String| name != "HTTP_PROXY" || text("REQUEST_METHOD").is_none();
        let variable = |name: &str| {
            let mut names = [name.to_owned(), name.to_uppercase()].into_iter().filter(is_trusted);
            names.find_map(|name| Some(Variable { value: text(&name)?, name }))
        };
        Self {
            http: variable("http_proxy").or_else(|| variable("all_proxy")),
            https: variable("https_proxy").or_else(|| variable("all_proxy")),
            exceptions: variable("no_proxy").map_or_else(String::new, |list| list.value),
        }
    }

    /// The proxy, and the variable that names it. One that cannot be read is an error, since going
    /// round it would send traffic where the user does not want it.
    pub(super) fn choose(&self, url: &Uri) -> Result<Option<(Proxy, &str)>, String> {
        let (variable, usual_port) =
            if url.scheme_str() == Some("https") { (&self.https, 443) } else { (&self.http, 80) };
        let host = url.host().unwrap_or_default().to_ascii_lowercase();
        let port = url.port_u16().unwrap_or(usual_port);
        let exceptions = self.exceptions.to_ascii_lowercase();
        let is_excepted = exceptions.split([',', ' ']).any(|entry| covers(entry, &host, port));
        let Some(Variable { name, value }) = variable.as_ref().filter(|_| !is_excepted) else {
            return Ok(None);
        };
        match Proxy::new(value) {
            Ok(proxy) => Ok(Some((proxy, name))),
            Err(_) => Err(format!(
                "{name} is not a proxy's address, such as http://host:3128 or socks5h://host:1080"
            )),
        }
    }
}

/// An entry is `*`, a domain with all below it, an address, or a range such as `10.0.0.0/8`.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let address = |text: &str| text.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let entry = match address(entry) {
        // The last group of an IPv6 address is no port.
        Some(_) => entry,
        None => entry.strip_suffix(&format!(":{port}")).unwrap_or(entry),
    };
    if entry == "*" {
        return true;
    }
    if let Some(host) = address(host) {
        return match entry.split_once('/') {
            Some((network, bits)) => (address(network).zip(bits.parse().ok()))
                .is_some_and(|(network, bits)| shared_bits(host, network) >= Some(bits)),
            None => address(entry) == Some(host),
        };
    }
    let domain = entry.trim_start_matches('*').trim_matches('.');
    let below = host.trim_end_matches('.').strip_suffix(domain);
    !domain.is_empty() && below.is_some_and(|below| below.is_empty() || below.ends_with('.'))
}

fn shared_bits(one: IpAddr, other: IpAddr) -> Option<u32> {
    match (one, other) {
        (IpAddr::V4(one), IpAddr::V4(other)) => {
            Some((one.to_bits() ^ other.to_bits()).leading_zeros())
        }
        (IpAddr::V6(one), IpAddr::V6(other)) => {
            Some((one.to_bits() ^ other.to_bits()).leading_zeros())
        }
        _ => None,
    }
}
