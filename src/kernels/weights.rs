//! The kernels' weights, read in place from one file.
//!
//! An engine would map each tensor by itself. One mapping of the whole file can have huge pages,
//! and with small ones a step spends much of its time waiting for addresses to be translated.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use bytemuck::AnyBitPattern;
use memmap2::Mmap;

use crate::error::{Result, error};

/// A graph that has none of our nodes need not have the file.
pub(crate) struct Weights(io::Result<Mmap>);

impl Weights {
    pub(crate) fn open(path: &Path) -> Self {
        // SAFETY: a cache entry's files are replaced whole, and never written again.
        let map = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        #[cfg(target_os = "linux")]
        if let Ok(map) = &map {
            // Only a hint, which not every kernel takes.
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        Self(map)
    }

    pub(super) fn tensor<T: AnyBitPattern>(&self, bytes: &Range<u64>) -> Result<&[T]> {
        let unmapped = |cause| error!(Engine, "the file of weights cannot be mapped: {cause}");
        let bytes =
            self.0.as_ref().map_err(unmapped)?.get(bytes.start as usize..bytes.end as usize);
        (bytes.and_then(|bytes| bytemuck::try_cast_slice(bytes).ok()))
            .ok_or_else(|| error!(Engine, "the file of weights does not fit the graph"))
    }
}
