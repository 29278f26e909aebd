//! Bringing one file into the cache: resumed, checked, and never seen half-written.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::cache::{HubCache, open_to_append, unwritable};
use super::client::{Client, Failure, RemoteFile};
use super::name::is_hex;
use super::retry::RETRIES;
use crate::error::{Error, Result, bail};
use crate::feedback::{Reporter, Task};

/// Bytes between two writes, and so between two progress reports.
const CHUNK_BYTES: u64 = 256 << 10;

pub(super) struct Download<'a> {
    pub(super) client: &'a Client,
    pub(super) cache: &'a HubCache,
    pub(super) reporter: &'a Reporter,
    pub(super) file: &'a str,
    pub(super) remote: &'a RemoteFile,
}

impl Download<'_> {
    /// Returns the file's path in its snapshot.
    pub(super) fn run(&self) -> Result<PathBuf> {
        let RemoteFile { commit, etag, size } = self.remote;
        let path = self.cache.snapshot(commit).join(self.file);
        if path.is_file() {
            return Ok(path);
        }
        let _lock = self.cache.lock(etag, &self.reporter.cancel)?;
        // Whoever held the lock may have done the work.
        if !path.is_file() {
            let blob = self.cache.blob(etag);
            let is_new = !blob.metadata().is_ok_and(|blob| blob.len() == *size);
            if is_new {
                self.write_blob(&blob)?;
            }
            self.cache.link(commit, self.file, etag, is_new)?;
        }
        Ok(path)
    }

    fn write_blob(&self, blob: &Path) -> Result<()> {
        let mut partial = Partial::open(blob.with_added_extension("incomplete"))?;
        loop {
            let is_resumed = partial.len > 0;
            self.fill(&mut partial)?;
            let Some(fault) = self.fault(&mut partial)? else { break };
            partial.clear()?;
            // What an earlier run left may be the bad part, so that earns a start from nothing.
            if !is_resumed {
                let _ = fs::remove_file(&partial.path);
                bail!(Download, "{fault}; try again, and check for a proxy that alters files");
            }
        }
        partial.persist(blob)?;
        self.report(self.remote.size)
    }

    /// Gives up only after several tries in a row that got no further.
    fn fill(&self, partial: &mut Partial) -> Result<()> {
        let (mut retry, mut furthest) = (0, partial.len);
        while partial.len < self.remote.size {
            let Some(failure) = self.receive(partial)? else { break };
            if partial.len > furthest {
                (retry, furthest) = (0, partial.len);
            }
            self.client.pause(retry, RETRIES, self.file, failure)?;
            retry += 1;
        }
        Ok(())
    }

    /// One request. The network's failure, which may pass, is kept apart from the disk's.
    fn receive(&self, partial: &mut Partial) -> Result<Option<Failure>> {
        let size = self.remote.size;
        self.report(partial.len)?;
        let (start, body) = match self.client.get(&self.remote.commit, self.file, partial.len) {
            Ok(reply) => reply,
            Err(failure) => return Ok(Some(failure)),
        };
        if start == 0 {
            partial.clear()?;
        }
        // One byte too many shows that the size is wrong, without filling the disk.
        let mut body = body.take((size - start).saturating_add(1));
        let mut chunk = Vec::new();
        loop {
            chunk.clear();
            let outcome = body.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
            partial.append(&chunk)?;
            let cause = match outcome {
                _ if partial.len >= size => return Ok(None),
                Ok(0) => "the connection closed".to_owned(),
                Err(cause) => cause.to_string(),
                Ok(_) => {
                    self.report(partial.len)?;
                    continue;
                }
            };
            let progress = format!("cut off at {} of {size} bytes: {cause}", partial.len);
            return Ok(Some(Failure::Unreachable(progress)));
        }
    }

    fn fault(&self, partial: &mut Partial) -> Result<Option<String>> {
        let RemoteFile { etag, size, .. } = self.remote;
        let (length, digest) =
            partial.measure().map_err(|cause| Error::io("read", &partial.path, &cause))?;
        Ok(if length != *size {
            Some(format!("its size is not the {size} bytes that the hub announced"))
        } else if is_hex(etag, 64) && digest != *etag {
            Some(format!("its SHA-256 checksum is {digest}, and should be {etag}"))
        } else {
            None
        })
    }

    fn report(&self, done: u64) -> Result<()> {
        self.reporter.report(Task::Download, self.file, done, self.remote.size)
    }
}

/// The bytes received so far, which outlive the process so that the next one can go on.
struct Partial {
    path: PathBuf,
    file: File,
    len: u64,
}

impl Partial {
    fn open(path: PathBuf) -> Result<Self> {
        let file = open_to_append(&path)?;
        let len = file.metadata().map_err(|cause| Error::io("read", &path, &cause))?.len();
        Ok(Self { path, file, len })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.len += bytes.len() as u64;
        self.file.write_all(bytes).map_err(|cause| unwritable(&self.path, &cause))
    }

    fn clear(&mut self) -> Result<()> {
        self.len = 0;
        // Windows cannot shorten a file through a handle that only appends.
        File::create(&self.path).map(drop).map_err(|cause| unwritable(&self.path, &cause))
    }

    /// The length and SHA-256 of what is really on disk.
    fn measure(&mut self) -> io::Result<(u64, String)> {
        self.file.rewind()?;
        let mut reader = BufReader::with_capacity(CHUNK_BYTES as usize, &self.file);
        let (mut length, mut hasher) = (0, Sha256::new());
        while !reader.fill_buf()?.is_empty() {
            let count = reader.buffer().len();
            hasher.update(reader.buffer());
            reader.consume(count);
            length += count as u64;
        }
        Ok((length, hex::encode(hasher.finalize())))
    }

    fn persist(self, blob: &Path) -> Result<()> {
        // Without the sync, a power cut could leave a short file under the final name.
        self.file.sync_all().map_err(|cause| unwritable(&self.path, &cause))?;
        drop(self.file);
        fs::rename(&self.path, blob).map_err(|cause| unwritable(blob, &cause))
    }
}
