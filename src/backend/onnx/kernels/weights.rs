//! The kernels' weights, read in place from the file beside the graph.
//!
//! The engine would map each tensor by itself. One mapping of the whole file can have huge pages,
//! and with small ones a step spends much of its time waiting for addresses to be translated.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use bytemuck::AnyBitPattern;
use memmap2::Mmap;

use crate::backend::ports::weights_beside;

/// A graph that has none of our nodes need not have the file.
pub(super) struct Weights(io::Result<Mmap>);

impl Weights {
    pub(super) fn beside(graph: &Path) -> Self {
        // SAFETY: a cache entry's files are replaced whole, and never written again.
        let map = File::open(weights_beside(graph)).and_then(|file| unsafe { Mmap::map(&file) });
        #[cfg(target_os = "linux")]
        if let Ok(map) = &map {
            // Only a hint, which not every kernel takes.
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        Self(map)
    }

    pub(super) fn tensor<T: AnyBitPattern>(
        &self,
        bytes: &Option<Range<usize>>,
    ) -> ort::Result<Option<&[T]>> {
        let Some(bytes) = bytes.clone() else { return Ok(None) };
        let fault = |what: String| ort::Error::new(format!("the file of weights {what}"));
        let map = self.0.as_ref().map_err(|cause| fault(format!("cannot be mapped: {cause}")))?;
        let tensor = map.get(bytes).and_then(|bytes| bytemuck::try_cast_slice(bytes).ok());
        tensor.map(Some).ok_or_else(|| fault("does not fit the graph".into()))
    }
}
