//! A web server on the loopback interface, which answers as a test tells it to.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) authorization: Option<String>,
    pub(super) offset: Option<usize>,
}

#[derive(Default)]
pub(super) struct Response {
    status: u16,
    headers: String,
    pub(super) body: Vec<u8>,
    /// Sends only this many bytes of the body.
    pub(super) cut_after: Option<usize>,
    /// Stays silent afterwards, until the client hangs up.
    pub(super) stalls: bool,
}

impl Response {
    pub(super) fn new(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    /// The part of `contents` that the request asks for.
    pub(super) fn file(request: &Request, contents: &[u8]) -> Self {
        let Some(offset) = request.offset else {
            return Self { body: contents.to_vec(), ..Self::new(200) };
        };
        let range = format!("bytes {offset}-{}/{}", contents.len() - 1, contents.len());
        Self { body: contents[offset..].to_vec(), ..Self::new(206) }.with("Content-Range", &range)
    }

    pub(super) fn with(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

pub(super) struct Server {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub(super) fn start(answer: impl Fn(&Request) -> Response + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = Self { address, requests: Arc::default(), stopped: Arc::default() };
        let (requests, stopped) = (Arc::clone(&server.requests), Arc::clone(&server.stopped));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if stopped.load(Ordering::SeqCst) {
                    break;
                }
                if let Some(request) = read(&stream) {
                    requests.lock().unwrap().push(request.clone());
                    let response = answer(&request);
                    thread::spawn(move || write(&stream, &request, &response));
                }
            }
        });
        server
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The requests since the last call.
    pub(super) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let first = lines.next()?;
    let mut words = first.split(' ').map(str::to_owned);
    let mut headers: HashMap<String, String> = lines
        .map_while(|line| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned())))
        .collect();
    let offset = (headers.get("range"))
        .and_then(|range| range.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok());
    let authorization = headers.remove("authorization");
    Some(Request { method: words.next()?, path: words.next()?, authorization, offset })
}

fn write(mut stream: &TcpStream, request: &Request, response: &Response) -> io::Result<()> {
    let Response { status, headers, body, .. } = response;
    let head = format!("HTTP/1.1 {status} Mock\r\nConnection: close\r\n{headers}");
    stream.write_all(format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes())?;
    if request.method == "GET" {
        stream.write_all(&body[..response.cut_after.unwrap_or(usize::MAX).min(body.len())])?;
    }
    if response.stalls {
        io::copy(&mut stream, &mut io::sink())?;
    }
    Ok(())
}
