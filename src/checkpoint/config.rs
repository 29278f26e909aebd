//! A model's JSON files, read key by key so that an error can name the key.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Result, bail, error};
use crate::limits::SLICES;

/// Far above any real model's, and low enough that nothing large is allocated for a size before the
/// weights have confirmed it, and that products cannot overflow.
fn largest(key: &str) -> usize {
    match key {
        "downsample_factor"
        | "pooling_kernel_size"
        | "spatial_merge_size"
        | "temporal_patch_size" => 16,
        "max_slice_nums" | "max_tiles" | "patch_size" => SLICES,
        "num_patches" | "tile_size" => 1 << 12,
        "depth" | "num_hidden_layers" | "window_size" => 1 << 10,
        "head_dim" | "image_size" | "force_image_size" | "scale_resolution" | "shortest_edge" => {
            1 << 12
        }
        "embed_dim" | "hidden_size" | "query_num" => 1 << 16,
        _ => 1 << 24,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    place: String,
    values: Map<String, Value>,
}

impl Config {
    pub(crate) fn parse(place: String, text: &str) -> Result<Self> {
        let values = serde_json::from_str(text)
            .map_err(|cause| error!(InvalidModel, "{place} is not a JSON object: {cause}"))?;
        Ok(Self { place, values })
    }

    pub(super) fn new(place: String, values: Map<String, Value>) -> Self {
        Self { place, values }
    }

    pub(super) fn into_value(self) -> Value {
        self.values.into()
    }

    /// The file, and the section within it.
    pub(crate) fn place(&self) -> &str {
        &self.place
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The keys that are set. Python writes `null` for an unset one.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        let set = self.values.iter().filter(|(_, value)| !value.is_null());
        set.map(|(key, value)| (key.as_str(), value))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.values.get(key).filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        T::deserialize(value)
            .map(Some)
            .map_err(|cause| error!(InvalidModel, "{key} in {}: {cause}", self.place))
    }

    pub(crate) fn get_or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    pub(crate) fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| error!(InvalidModel, "{} does not set {key}", self.place))
    }

    /// For a key that is supported only where it is unset, or has the value `usual`.
    pub(crate) fn refuse_unless(&self, key: &str, usual: impl Into<Value>) -> Result<()> {
        let usual = usual.into();
        match self.get::<Value>(key)? {
            Some(value) if value != usual => {
                bail!(
                    UnsupportedModel,
                    "{key} in {} is {value}, which is not supported",
                    self.place
                )
            }
            _ => Ok(()),
        }
    }

    /// A width or a count, which is safe to divide by and to allocate for.
    pub(crate) fn size(&self, key: &str) -> Result<Option<usize>> {
        self.get(key)?.map(|size| self.checked_size(key, size)).transpose()
    }

    pub(crate) fn size_or(&self, key: &str, default: usize) -> Result<usize> {
        self.checked_size(key, self.get_or(key, default)?)
    }

    pub(crate) fn require_size(&self, key: &str) -> Result<usize> {
        self.checked_size(key, self.require(key)?)
    }

    pub(crate) fn checked_size(&self, key: &str, size: usize) -> Result<usize> {
        let (place, largest) = (&self.place, largest(key));
        if size == 0 {
            bail!(InvalidModel, "{key} in {place} is 0; it must be from 1 to {largest}");
        }
        if size > largest {
            bail!(LimitExceeded, "{key} in {place} is {size}, over the limit of {largest}");
        }
        Ok(size)
    }

    /// Fills in the keys that the file leaves out. One that it sets to `null` stays unset.
    pub(crate) fn with_defaults(&self, defaults: Value) -> Self {
        let mut filled = self.with_only(defaults);
        filled.values.extend(self.values.clone());
        filled
    }

    /// With these keys in place of the file's.
    pub(crate) fn with(&self, overrides: Value) -> Self {
        self.with_only(overrides).with_defaults(self.values.clone().into())
    }

    /// Other values under the same place, for a file that has its own names for the usual keys.
    pub(crate) fn with_only(&self, values: Value) -> Self {
        Self { place: self.place.clone(), values: values.as_object().cloned().unwrap_or_default() }
    }

    /// Refuses the keys that transformers heeds in any model's config, and that no network here has.
    pub(crate) fn refuse_general_keys(&self) -> Result<()> {
        self.refuse_unless("is_causal", true)?;
        self.refuse_unless("per_layer_config", Map::new())
    }

    /// The keys that start with `prefix` and a dot, without those.
    pub(super) fn under(&self, prefix: &str) -> Self {
        let own = self.values.iter().filter_map(|(key, value)| {
            Some((key.strip_prefix(prefix)?.strip_prefix('.')?.to_owned(), value.clone()))
        });
        Self { place: self.place.clone(), values: own.collect() }
    }

    /// A nested object; an absent one is empty.
    pub(crate) fn section(&self, key: &str) -> Result<Self> {
        let values = self.get(key)?.unwrap_or_default();
        Ok(Self { place: format!("{key} of {}", self.place), values })
    }
}
