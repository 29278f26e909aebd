//! The features of the views that a model has lately seen, by their pixels.

use std::sync::{Arc, Mutex};

use lru::LruCache;

use super::Features;
use crate::concurrency::threads::lock;
use crate::error::Result;
use crate::image::RgbImage;
use crate::storage::hash::{Hash, hash};

pub(super) struct FeatureCache(Mutex<Entries>);

struct Entries {
    by_pixels: LruCache<Hash, Arc<Features>>,
    bytes: usize,
    budget: usize,
}

impl FeatureCache {
    pub(super) fn new(budget: usize) -> Self {
        Self(Mutex::new(Entries { by_pixels: LruCache::unbounded(), bytes: 0, budget }))
    }

    pub(super) fn get_or_encode(
        &self,
        frames: &[RgbImage],
        encode: impl FnOnce() -> Result<Features>,
    ) -> Result<Arc<Features>> {
        let width = frames[0].width().to_le_bytes();
        let key = hash([&width[..]].into_iter().chain(frames.iter().map(|view| &**view)));
        if let Some(features) = lock(&self.0).by_pixels.get(&key) {
            return Ok(Arc::clone(features));
        }
        // Without the lock, so that other requests are not held up.
        let features = Arc::new(encode()?);
        let mut entries = lock(&self.0);
        if size(&features) <= entries.budget
            && entries.by_pixels.put(key, Arc::clone(&features)).is_none()
        {
            entries.bytes += size(&features);
        }
        while entries.bytes > entries.budget
            && let Some((_, oldest)) = entries.by_pixels.pop_lru()
        {
            entries.bytes -= size(&oldest);
        }
        Ok(features)
    }
}

fn size(features: &Features) -> usize {
    let extras: usize = features.extras.iter().map(|(_, values)| values.len()).sum();
    (features.embeddings.len() + extras) * size_of::<f32>()
}
