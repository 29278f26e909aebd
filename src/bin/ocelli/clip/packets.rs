//! The list that ffmpeg's `framecrc` format writes: some headers, then a line for each packet.

use std::io::{self, BufRead, Read};

/// A time or a length, in microseconds.
pub type Micros = i64;

/// The latest time that a clip may have.
const LATEST: Micros = 1_000_000_000_000_000;
const LONGEST_LINE: u64 = 4096;

pub fn micros(seconds: f64) -> Micros {
    (seconds * 1e6).round() as Micros
}

pub fn seconds(time: Micros) -> f64 {
    time as f64 / 1e6
}

pub struct Packet {
    pub decoded_at: Option<Micros>,
    pub shown_at: Option<Micros>,
    pub duration: Micros,
    pub bytes: u32,
    pub is_key: bool,
    /// It is cut off by an edit, and only serves to decode others.
    pub is_hidden: bool,
}

pub struct Packets<R> {
    pub reader: R,
    /// The major version of libavformat.
    pub version: Option<u32>,
    /// The seconds of one tick, as a fraction.
    tick: Option<(u32, u32)>,
}

impl<R: BufRead> Packets<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, version: None, tick: None }
    }

    pub fn read(&mut self) -> io::Result<Option<Packet>> {
        loop {
            let mut line = String::new();
            if self.reader.by_ref().take(LONGEST_LINE).read_line(&mut line)? == 0 {
                return Ok(None);
            } else if let Some(tick) = line.strip_prefix("#tb 0: ") {
                let parts = tick.trim().split_once('/');
                self.tick = parts.and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
            } else if let Some(version) = line.strip_prefix("#software: Lavf") {
                self.version = version.split('.').next().and_then(|major| major.parse().ok());
            } else if !line.starts_with('#') {
                let unknown = || io::Error::other(format!("{line:?} does not describe a frame"));
                return self.parse(&line).map(Some).ok_or_else(unknown);
            }
        }
    }

    fn parse(&self, line: &str) -> Option<Packet> {
        const KEY: u32 = 1;
        const DISCARD: u32 = 4;
        let (above, below) = self.tick.filter(|&(_, below)| below > 0)?;
        let time = |ticks: &str| {
            let ticks = ticks.parse::<i64>().ok().filter(|&ticks| ticks != i64::MIN)?;
            let (exact, below) =
                (i128::from(ticks) * i128::from(above) * 1_000_000, i128::from(below));
            let time = Micros::try_from((exact + below / 2).div_euclid(below)).ok()?;
            (-LATEST..=LATEST).contains(&time).then_some(time)
        };
        let fields = Vec::from_iter(line.split(',').map(str::trim));
        let ["0", decoded_at, shown_at, duration, bytes, _checksum, rest @ ..] = &*fields else {
            return None;
        };
        let flags = rest.first().and_then(|field| field.strip_prefix("F=0x"));
        let flags = flags.map_or(Some(KEY), |flags| u32::from_str_radix(flags, 16).ok())?;
        Some(Packet {
            decoded_at: time(decoded_at),
            shown_at: time(shown_at),
            duration: time(duration).unwrap_or(0).max(0),
            bytes: bytes.parse().ok()?,
            is_key: flags & KEY != 0,
            is_hidden: flags & DISCARD != 0,
        })
    }
}
