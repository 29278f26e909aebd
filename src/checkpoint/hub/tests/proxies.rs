//! The choice of proxy, by the rules in curl's manual, and downloads through one.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use super::mock::{Response, Server};
use super::network::{Hub, WEIGHTS, answer, weights};
use super::*;
use crate::concurrency::threads::lock;

/// An HTTP and SOCKS5 proxy that leads only to ports of the loopback interface.
struct Relay {
    port: u16,
    ports_asked: Arc<Mutex<Vec<u16>>>,
}

impl Relay {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Self { port: listener.local_addr().unwrap().port(), ports_asked: Arc::default() };
        let ports_asked = Arc::clone(&relay.ports_asked);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let ports_asked = Arc::clone(&ports_asked);
                thread::spawn(move || relay_for(&client, &ports_asked));
            }
        });
        relay
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    fn led_to(&self, server: &Server) -> usize {
        let is_its = |port: &&u16| server.url().ends_with(&format!(":{port}"));
        lock(&self.ports_asked).iter().filter(is_its).count()
    }
}

fn relay_for(mut client: &TcpStream, ports_asked: &Mutex<Vec<u16>>) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    let is_socks = reader.fill_buf()?.first() == Some(&5);
    let (port, granted): (u16, &[u8]) = if is_socks {
        // RFC 1928: the ways to log in, and then a request with an IPv4 address.
        let (mut greeting, mut request) = ([0; 2], [0; 10]);
        reader.read_exact(&mut greeting)?;
        reader.read_exact(&mut vec![0; greeting[1].into()])?;
        client.write_all(&[5, 0])?;
        reader.read_exact(&mut request)?;
        (u16::from_be_bytes([request[8], request[9]]), &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
    } else {
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let (_, port) = head[0].split(' ').nth(1).unwrap().rsplit_once(':').unwrap();
        (port.parse().unwrap(), b"HTTP/1.1 200 OK\r\n\r\n")
    };
    lock(ports_asked).push(port);
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.write_all(granted)?;
    // The mock speaks no TLS, and would wait for the end of a line.
    if reader.fill_buf()?.first() == Some(&0x16) {
        return Ok(());
    }
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut reader, &mut &server));
        io::copy(&mut &server, &mut client)?;
        client.shutdown(Shutdown::Both)
    })
}

/// Nothing is sent: this only asks which proxy would be taken.
fn chosen(variables: &[(&str, &str)], url: &str) -> Option<String> {
    let proxies = settings_from(variables).proxies;
    proxies.choose(&url.parse().unwrap()).unwrap().map(|(proxy, _)| proxy.host().to_owned())
}

#[test]
fn the_schemes_own_proxy_comes_first_and_lower_case_before_upper() {
    for (scheme, lower, upper, other) in [
        ("https", "https_proxy", "HTTPS_PROXY", "http_proxy"),
        ("http", "http_proxy", "HTTP_PROXY", "https_proxy"),
    ] {
        let variables = [
            (lower, "a:1"),
            (upper, "b:1"),
            ("all_proxy", "c:1"),
            ("ALL_PROXY", "d:1"),
            (other, "e:1"),
        ];
        let url = format!("{scheme}://hub.example/");
        for (first, host) in [Some("a"), Some("b"), Some("c"), Some("d"), None].iter().enumerate() {
            assert_eq!(chosen(&variables[first..], &url).as_deref(), *host);
        }
        assert_eq!(chosen(&[(lower, ""), ("ALL_PROXY", "d:1")], &url).unwrap(), "d");
    }
    let under_cgi = [("HTTP_PROXY", "a:1"), ("REQUEST_METHOD", "GET")];
    assert_eq!(chosen(&under_cgi, "http://hub.example/"), None);
}

#[test]
fn no_proxy_covers_domains_addresses_and_ranges() {
    for (list, host, is_direct) in [
        ("*", "hub.example", true),
        ("other.example, HUB.example", "hub.example", true),
        ("hub.example", "cdn.hub.example", true),
        (".hub.example", "hub.example.", true),
        ("*.hub.example", "cdn.hub.example", true),
        ("hub.example", "nothub.example", false),
        ("other.example,,", "hub.example", false),
        ("hub.example:443", "hub.example", true),
        ("hub.example:443", "hub.example:8443", false),
        ("192.0.2.7", "192.0.2.7:8443", true),
        ("2.7", "192.0.2.7", false),
        ("192.0.2.0/25", "192.0.2.127", true),
        ("192.0.2.0/25", "192.0.2.128", false),
        ("::1", "[::1]:8443", true),
        ("2001:db8::/32", "[2001:db8::5]", true),
        ("0.0.0.0/0", "[2001:db8::5]", false),
    ] {
        for name in ["no_proxy", "NO_PROXY"] {
            let proxy = chosen(&[("ALL_PROXY", "a:1"), (name, list)], &format!("https://{host}/"));
            assert_eq!(proxy.is_none(), is_direct, "{list} and {host}");
        }
    }
}

#[test]
fn downloads_go_through_http_and_socks_proxies() {
    for scheme in ["http", "socks5", "socks5h"] {
        let (own, general) = (Relay::start(), Relay::start());
        let hub = Hub::new(answer).with("ALL_PROXY", &general.url(scheme));
        hub.open(NAME).unwrap();
        assert_eq!(general.led_to(&hub.server), hub.server.take_requests().len());

        let hub = hub.with("http_proxy", &own.url(scheme));
        hub.fetch_weights().unwrap();
        assert_eq!(own.led_to(&hub.server), hub.server.take_requests().len());
    }
}

#[test]
fn a_redirect_chooses_its_proxy_again() {
    let storage = Server::start(|request| Response::file(request, &weights()));
    let redirecting = |location: String| {
        Hub::new(move |request| match request.method == "GET" && request.path.ends_with(WEIGHTS) {
            true => Response::new(302).with("Location", &location),
            false => answer(request),
        })
    };
    let (plain, secure) = (Relay::start(), Relay::start());

    let hub = redirecting(storage.url().replace("127.0.0.1", "localhost"));
    let hub = hub.with("http_proxy", &plain.url("http")).with("NO_PROXY", "127.0.0.1");
    hub.fetch_weights().unwrap();
    assert_eq!((plain.led_to(&hub.server), plain.led_to(&storage)), (0, 1));

    let hub = redirecting(storage.url().replace("http", "https"));
    let hub = hub.with("ALL_PROXY", &plain.url("http")).with("HTTPS_PROXY", &secure.url("http"));
    assert_refused(hub.fetch_weights(), ErrorKind::Download, &["that HTTPS_PROXY names"]);
    assert_eq!((secure.led_to(&hub.server), plain.led_to(&storage)), (0, 1));
    assert!(plain.led_to(&hub.server) > 0 && secure.led_to(&storage) > 0);
}

#[test]
fn a_proxy_that_cannot_be_read_is_not_gone_round() {
    let hub = Hub::new(answer).with("http_proxy", "gopher://ada:hunter2@127.0.0.1");
    let message = hub.open(NAME).unwrap_err().to_string();
    assert!(message.contains("http_proxy is not") && !message.contains("hunter2"), "{message}");
    assert!(hub.server.take_requests().is_empty());
}
