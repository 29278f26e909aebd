//! HTTP written out, since a library would not send a wrong header or leave in mid-request.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use indexmap::IndexMap;
use serde_json::Value;

use super::PATIENCE;

pub struct Call {
    address: SocketAddr,
    line: String,
    headers: IndexMap<&'static str, String>,
    body: Vec<u8>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

pub fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

impl Call {
    pub fn new(address: SocketAddr, method: &str, path: &str) -> Self {
        let line = format!("{method} {path} HTTP/1.1\r\n");
        let call = Self { address, line, headers: IndexMap::new(), body: Vec::new() };
        call.header("host", address).header("connection", "close")
    }

    /// An empty value leaves the header out.
    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.insert(name, value.to_string());
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        let (body, call) = (body.into(), self.header("content-type", "application/json"));
        let call = call.header("content-length", body.len());
        Self { body, ..call }
    }

    /// Dropping the stream leaves.
    pub fn send(self) -> TcpStream {
        let headers = self.headers.iter().filter(|(_, value)| !value.is_empty());
        let head =
            headers.fold(self.line, |head, (name, value)| format!("{head}{name}: {value}\r\n"));
        let mut stream = connect(self.address);
        stream.write_all(&[head.as_bytes(), b"\r\n", &self.body].concat()).unwrap();
        stream
    }

    pub fn reply(self) -> Reply {
        Reply::read(self.send())
    }
}

impl Reply {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        let reply =
            Self { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() };
        if reply.header("transfer-encoding").is_none() {
            return reply;
        }
        // Sizes and chunks take turns, and no event has a carriage return.
        assert!(body.ends_with("0\r\n\r\n"), "the stream broke off: {body}");
        Self { body: body.split("\r\n").skip(1).step_by(2).collect(), ..reply }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    /// Without `[DONE]`.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let kind = self.header("content-type");
        assert_eq!(kind, Some("text/event-stream; charset=utf-8"), "{}", self.body);
        assert!(self.body.is_ascii(), "{}", self.body);
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data: "));
        data.filter(|data| *data != "[DONE]")
            .map(|data| serde_json::from_str(data).unwrap())
            .collect()
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, code: &str, words: &str) {
        assert_eq!(self.status, status, "{}", self.body);
        let error = &serde_json::from_str::<Value>(&self.body).unwrap()["error"];
        assert!(error.as_object().unwrap().keys().eq(["message", "type", "param", "code"]));
        assert_eq!(error["code"], code, "{error}");
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
        let may_help_to_repeat = [408, 429].contains(&status);
        assert_eq!(self.header("x-should-retry"), (!may_help_to_repeat).then_some("false"));
    }
}
