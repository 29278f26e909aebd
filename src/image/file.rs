//! Reading a picture's file, which may be a pipe.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::bounds::{check_length, check_memory};
use crate::error::{Error, Result, bail, error};
use crate::limits::IMAGE_BYTES;

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let metadata =
        path.metadata().map_err(|cause| match path.to_string_lossy().contains("://") {
            true => {
                error!(InvalidImage, "ocelli fetches no URL; download the file, and give its path")
            }
            false => unreadable(cause),
        })?;
    if metadata.is_dir() {
        bail!(InvalidImage, "this is a folder, not a picture; name a file inside it");
    }
    #[cfg(unix)]
    if std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type()) {
        return pipe::read(path, pipe::PATIENCE);
    }
    if !metadata.is_file() {
        bail!(InvalidImage, "this is a device or a socket, not a picture; name a file or a pipe");
    }
    check_length(metadata.len()).and_then(|()| check_memory(metadata.len()))?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    File::open(path).and_then(|file| read_on(&file, &mut bytes)).map_err(unreadable)?;
    Ok(bytes)
}

/// Stops one byte past the limit, since a pipe has no length to check and a file may grow.
fn read_on(file: &File, bytes: &mut Vec<u8>) -> io::Result<usize> {
    file.take((IMAGE_BYTES.get() + 1).saturating_sub(bytes.len() as u64)).read_to_end(bytes)
}

fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => error!(InvalidImage, "no such picture file; check the path"),
        _ => error!(
            InvalidImage,
            "cannot read the picture: {cause}; check the path and its permissions"
        ),
    }
}

#[cfg(unix)]
pub(super) mod pipe {
    use std::os::unix::fs::OpenOptionsExt;
    use std::time::{Duration, Instant};

    use super::*;

    /// A writer that was started beside this process may not have opened the pipe yet.
    const WAIT_FOR_A_WRITER: Duration = Duration::from_secs(2);
    /// How long a writer may send nothing. A scanner takes a minute over a large page.
    pub(super) const PATIENCE: Duration = Duration::from_secs(120);

    pub(in crate::image) fn read(path: &Path, patience: Duration) -> Result<Vec<u8>> {
        // An ordinary open waits for a writer without end.
        let pipe = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let pipe = pipe.map_err(unreadable)?;
        let (mut bytes, mut last_heard) = (Vec::new(), Instant::now());
        loop {
            let length = bytes.len();
            let has_writer = match read_on(&pipe, &mut bytes) {
                Ok(_) if !bytes.is_empty() => return Ok(bytes),
                Ok(_) => false,
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => true,
                Err(cause) => return Err(unreadable(cause)),
            };
            if bytes.len() > length {
                last_heard = Instant::now();
            }
            let silence = last_heard.elapsed();
            if !has_writer && silence > WAIT_FOR_A_WRITER {
                bail!(
                    InvalidImage,
                    "this is a pipe (FIFO) that no program writes to; start its writer first, \
                     or name a file"
                );
            }
            if silence > patience {
                bail!(
                    InvalidImage,
                    "this is a pipe (FIFO) whose writer has sent nothing for {patience:?}; \
                     write the picture to a file first"
                );
            }
            std::thread::sleep(silence.clamp(Duration::from_micros(50), Duration::from_millis(20)));
        }
    }
}
