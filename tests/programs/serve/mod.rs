//! `ocelli serve`, on loopback and with tiny models.

mod chat;
mod client;
mod clips;
mod lifetime;
mod responses;
mod safety;

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use base64::Engine;
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use self::client::{Call, Reply};
use super::*;

const MODEL: &str = "tests/fixtures/idefics3";
const CHAT: &str = "/v1/chat/completions";
/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

struct Server {
    child: Child,
    address: SocketAddr,
    log: NamedTempFile,
}

fn command(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
    command.args(words.split_whitespace()).args(["--precision=f32", "--threads=1"]);
    command.current_dir(ROOT);
    command
}

impl Server {
    fn start(flags: &str) -> Self {
        Self::of(MODEL, flags)
    }

    fn of(models: &str, flags: &str) -> Self {
        let (log, mut line) = (NamedTempFile::new().unwrap(), String::new());
        let mut command = command(&format!("serve {models} --port 0 {flags}"));
        let mut child =
            command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let mut server = Self { child, address: (Ipv4Addr::LOCALHOST, 0).into(), log };
        let host = if flags.contains("--host") { "0.0.0.0" } else { "127.0.0.1" };
        let port = line.strip_prefix(&format!("listening on http://{host}:"));
        let port = port.and_then(|rest| rest.strip_suffix("/v1\n")?.parse().ok());
        server.address.set_port(port.unwrap_or_else(|| panic!("{line}{}", server.log())));
        server
    }

    fn call(&self, method: &str, path: &str) -> Call {
        Call::new(self.address, method, path)
    }

    fn post(&self, path: &str, body: &Value) -> Call {
        self.call("POST", path).body(body.to_string())
    }

    fn get(&self, path: &str) -> Reply {
        self.call("GET", path).reply()
    }

    fn chat(&self, fields: Value) -> Reply {
        self.post(CHAT, &asking(fields)).reply()
    }

    /// A counter that has never counted is not listed.
    fn metric(&self, name: &str) -> f64 {
        let (text, start) = (self.get("/metrics").body, format!("ocelli_{name} "));
        text.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok()).unwrap_or(0.0)
    }

    #[track_caller]
    fn wait_for(&self, metric: &str, value: u8) {
        until(|| self.metric(metric) == f64::from(value));
    }

    fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())])).text();
    }

    #[track_caller]
    fn exit_code(&mut self) -> Option<i32> {
        until(|| self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[track_caller]
fn until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn with(mut body: Value, fields: Value) -> Value {
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

/// The fixture's first case, but for `fields`.
fn asking(fields: Value) -> Value {
    with(json!({ "messages": expected("idefics3", 0)["messages"], "max_tokens": 12 }), fields)
}

fn saying(content: Value) -> Value {
    json!({ "messages": [{ "role": "user", "content": content }] })
}

fn picture_at(url: &str) -> Value {
    json!({ "type": "image_url", "image_url": { "url": url } })
}

fn picture(bytes: &[u8]) -> Value {
    let letters = base64::engine::general_purpose::STANDARD.encode(bytes);
    picture_at(&format!("data:image/png;base64,{letters}"))
}

fn file(path: &str) -> Vec<u8> {
    fs::read(format!("{ROOT}/{path}")).unwrap()
}

/// Whatever a model writes under it is short.
fn switch_schema() -> Value {
    json!({
        "type": "object", "properties": { "on": { "type": "boolean" } }, "required": ["on"],
        "additionalProperties": false,
    })
}

/// The tiny model, with a context that no test lives to see filled.
fn tireless_model() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(format!("{ROOT}/{MODEL}")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let mut config: Value = serde_json::from_slice(&file(&format!("{MODEL}/config.json"))).unwrap();
    config["text_config"]["max_position_embeddings"] = json!(500_000);
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    folder
}

fn endless(is_streamed: bool) -> Value {
    asking(json!({ "max_tokens": null, "ignore_eos": true, "stream": is_streamed }))
}

fn joined<'a>(pieces: impl IntoIterator<Item = &'a Value>) -> String {
    pieces.into_iter().filter_map(Value::as_str).collect()
}
