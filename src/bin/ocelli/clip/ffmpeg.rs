//! One run of the installed ffmpeg, which may open the one file that it is given.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use ocelli::ErrorKind;

use super::packets::{Packet, Packets};
use super::report::Report;
use super::{Result, is_named_as_motion_jpeg, unreadable};
use crate::resumable::fault::Fault;

/// The formats that hold their own frames. Playlists and numbered pictures lead to other files.
pub const SELF_CONTAINED: &str = "asf,avi,dhav,dv,flv,h264,hevc,ivf,m4v,matroska,mjpeg,mov,mpeg,\
                                  mpegts,mpegvideo,mpjpeg,mxf,nut,obu,ogg,rm,wtv,yuv4mpegpipe";

/// In seconds. ffmpeg closes a longer gap in formats whose clock may jump, such as MPEG-TS. That
/// one's wraps after 26.5 hours, so a gap of over half of that is more likely a step back.
const LONGEST_GAP: &str = "46800";

/// It is killed when this is dropped. If we are killed first, it ends at its next write.
pub struct Ffmpeg {
    path: PathBuf,
    child: Child,
    pub output: Packets<BufReader<ChildStdout>>,
    report: Arc<Mutex<Report>>,
    listener: Option<JoinHandle<()>>,
}

impl Ffmpeg {
    /// `input` and `output` are options, with spaces between their words.
    pub fn start(path: &Path, formats: &str, input: &str, output: &str) -> Result<Self> {
        // Without the prefix, a name such as `concat:a|b` would choose a protocol.
        let mut source = OsString::from("file:");
        source.push(path);
        let most_pixels = ocelli::limit("image_pixels")?.min(i32::MAX as u64).to_string();
        // Most raw Motion JPEG is probed as this, but so is a photo.
        let jpegs = if is_named_as_motion_jpeg(path) { ",jpeg_pipe" } else { "" };
        let formats = format!("{formats}{jpegs}");
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+warning"]);
        command.args(["-protocol_whitelist", "file", "-format_whitelist", &formats]);
        command.args(["-dts_delta_threshold", LONGEST_GAP]);
        command.args(["-max_pixels", &most_pixels]).args(input.split_whitespace());
        // The capital passes over cover art.
        command.arg("-i").arg(source).args(["-map", "0:V:0"]).args(output.split_whitespace());
        command.env_remove("FFREPORT").env("AV_LOG_FORCE_NOCOLOR", "1");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| not_started(path, &cause))?;

        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let (output, report) = (Packets::new(BufReader::new(stdout)), Arc::default());
        let mut ffmpeg = Self { path: path.into(), child, output, report, listener: None };
        let report = Arc::clone(&ffmpeg.report);
        let listener = thread::Builder::new().spawn(move || listen(stderr, &report));
        ffmpeg.listener = Some(listener.map_err(|cause| not_started(path, &cause))?);
        Ok(ffmpeg)
    }

    /// `None` once ffmpeg has ended well.
    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        match self.output.read() {
            Ok(None) => self.finish().map(|()| None),
            read => read.map_err(|cause| self.garbled(&cause)),
        }
    }

    /// The packet's own bytes, where they follow its line.
    pub fn contents(&mut self, packet: &Packet) -> Result<Vec<u8>> {
        let mut bytes = vec![0; packet.bytes as usize];
        match self.output.reader.read_exact(&mut bytes) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                self.finish().and(Err(self.garbled(&cause)))
            }
            read => read.map(|()| bytes).map_err(|cause| self.garbled(&cause)),
        }
    }

    /// What it has said since the last call.
    pub fn take_report(&self) -> Report {
        std::mem::take(&mut self.report.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn finish(&mut self) -> Result<()> {
        let status = self.child.wait().map_err(|cause| self.garbled(&cause))?;
        self.listener.take().map(JoinHandle::join);
        if status.success() {
            return Ok(());
        }
        // With the other codes, it was told to stop.
        let has_given_up = !matches!(status.code(), None | Some(123 | 255));
        let Some(cause) = self.take_report().cause().filter(|_| has_given_up) else {
            return Err(failed(&self.path, &format!("ffmpeg stopped early, with {status}")));
        };
        let why = if cause.contains("matches no streams") {
            "the file has no video"
        } else if cause.contains("not on whitelist") {
            let why = "this is not video in a format that is read, such as MP4, Matroska, AVI or \
                       MPEG-TS; a playlist is not, so name the files that it lists";
            return Err(unreadable(&self.path, why));
        } else {
            "the file cannot be read as video"
        };
        Err(unreadable(&self.path, &format!("{why}; ffmpeg says: {cause}")))
    }

    fn garbled(&self, cause: &io::Error) -> Fault {
        failed(&self.path, &format!("cannot read ffmpeg's output: {cause}"))
    }
}

impl Drop for Ffmpeg {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn listen(stderr: ChildStderr, report: &Mutex<Report>) {
    for line in BufReader::new(stderr).split(b'\n').map_while(io::Result::ok) {
        report.lock().unwrap_or_else(PoisonError::into_inner).add(&String::from_utf8_lossy(&line));
    }
}

fn not_started(path: &Path, cause: &io::Error) -> Fault {
    if cause.kind() != io::ErrorKind::NotFound {
        return failed(path, &format!("cannot start ffmpeg: {cause}"));
    }
    let why = "reading this as video needs ffmpeg, which is not on the PATH; install it, as with \
               `apt install ffmpeg`, `brew install ffmpeg` or `winget install ffmpeg`. Only an \
               animated GIF, WebP or PNG is read without it";
    failed(path, why)
}

/// Through no fault of the file.
fn failed(path: &Path, why: &str) -> Fault {
    Fault { kind: ErrorKind::Io, ..unreadable(path, why) }
}
