//! The flags of `ocelli serve`.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use axum::http::Uri;
use axum::http::uri::Authority;
use clap::{Args, value_parser};

use super::Asking;

#[derive(Args)]
#[command(mut_args(hide_if_refused))]
pub struct Serve {
    /// Folders, GGUF files or hub names; a request that names none gets the first
    #[arg(value_name = "MODEL", required = true)]
    pub models: Vec<String>,
    /// Where to listen; any address but loopback needs --api-key-file
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    pub host: IpAddr,
    /// 0 picks a free one
    #[arg(short, long, value_name = "N", default_value = "8000")]
    pub port: u16,
    /// Holds the key that clients must send
    #[arg(long, value_name = "FILE")]
    pub api_key_file: Option<PathBuf>,
    /// A further name for a model, or for the first, such as gpt-4o; may be repeated
    #[arg(long = "alias", value_name = "NAME[=MODEL]")]
    pub aliases: Vec<String>,
    /// A further name by which clients may reach the server; may be repeated
    #[arg(long = "allow-host", value_name = "NAME", value_parser = host_name)]
    pub allowed_hosts: Vec<String>,
    /// A site whose pages may call the server, such as http://localhost:3000; may be repeated
    #[arg(long = "allow-origin", value_name = "ORIGIN", value_parser = origin)]
    pub allowed_origins: Vec<String>,
    /// How many answers each model writes together
    #[arg(long, value_name = "N", default_value = "16", value_parser = value_parser!(u16).range(1..=256))]
    pub batch_size: u16,
    /// How many more answers the server takes on, before it answers 429
    #[arg(long, value_name = "N", default_value = "64")]
    pub queue_size: u16,
    /// The largest request
    #[arg(long, value_name = "BYTES", default_value = "33554432", value_parser = value_parser!(u32).range(1..))]
    pub max_body_bytes: u32,
    /// How many connections are open at once; more wait
    #[arg(long, value_name = "N", default_value = "512", value_parser = value_parser!(u16).range(1..))]
    pub max_connections: u16,
    /// How long a client may take over its headers, or leave its connection idle or unread
    #[arg(long, value_name = "MILLISECONDS", default_value = "30000", value_parser = value_parser!(u32).range(1..))]
    pub client_timeout_ms: u32,
    #[command(flatten)]
    pub asking: Asking,
}

fn address(text: &str) -> Result<IpAddr, &'static str> {
    if text == "localhost" {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.trim_matches(['[', ']']).parse().map_err(|_| "give an IP address, such as 127.0.0.1")
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let name = text.parse::<Authority>().ok().filter(|_| !text.contains(['*', '@']));
    name.map(|name| name.host().to_ascii_lowercase())
        .ok_or("give one name without a scheme, such as ocelli.example.org")
}

/// As a browser writes it.
fn origin(text: &str) -> Result<String, &'static str> {
    let origin = text.parse::<Uri>().ok().filter(|uri| uri.path() == "/" && !text.contains('*'));
    origin
        .and_then(|uri| Some(format!("{}://{}", uri.scheme()?, uri.authority()?).to_lowercase()))
        .ok_or("give one scheme and host without a path, such as http://localhost:3000")
}

fn hide_if_refused(flag: clap::Arg) -> clap::Arg {
    let is_refused = matches!(flag.get_long(), Some("raw" | "num-return-sequences"));
    if is_refused { flag.hide(true) } else { flag }
}
