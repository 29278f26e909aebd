//! What ffmpeg writes to standard error, cut down to its cause.

use std::sync::LazyLock;

use regex::Regex;

/// The first say what went wrong, and the rest what followed from that.
const MOST_ERRORS: usize = 3;
const LONGEST_ERROR: usize = 300;

/// The parts that speak, such as `[h264 @ 0x55d0]`, then the level and the text.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:\[([^\]]+) @ \w+\] )*\[(warning|error|fatal|panic)\] (.*)")
        .expect("a fixed pattern")
});
/// ffmpeg takes a file that stops short for one that has ended, and says only this. In a transport
/// stream, a corrupt packet is one that was lost on the air.
static TRUNCATION: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        "partial file$",
        "File ended prematurely",
        r"^(?:avi|flv|mov\S*): Packet corrupt",
        "Error during demuxing",
    ];
    Regex::new(&signs.join("|")).expect("a fixed pattern")
});

#[derive(Default)]
pub struct Report {
    errors: Vec<String>,
    /// The first sign that the file could not be read to its end.
    pub truncation: Option<String>,
}

impl Report {
    pub fn add(&mut self, line: &str) {
        // The system's loader has no levels.
        let (part, level, text) = LINE.captures(line).map_or((None, "error", line), |found| {
            let group = |index| found.get(index).map(|group| group.as_str());
            (group(1), group(2).unwrap_or_default(), group(3).unwrap_or_default())
        });
        let part = part.and_then(|part| part.rsplit('/').next());
        let said = part.map_or(text.into(), |part| format!("{part}: {text}"));
        let said = String::from_iter(said.chars().filter(|c| !c.is_control()).take(LONGEST_ERROR));
        let said = said.trim().trim_end_matches('.').to_owned();
        // In older versions, an error that ends the reading goes by the file's name.
        let is_end = TRUNCATION.is_match(&said) || level == "error" && said.starts_with("file:");
        if is_end && self.truncation.is_none() {
            self.truncation = Some(said.clone());
        }
        let is_news = !said.is_empty() && !self.errors.contains(&said);
        if level != "warning" && is_news && self.errors.len() < MOST_ERRORS {
            self.errors.push(said);
        }
    }

    pub fn cause(&self) -> Option<String> {
        (!self.errors.is_empty()).then(|| self.errors.join("; "))
    }
}
