//! What produced a row's answer, which a later run compares with its own model, flags and pictures.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use ocelli::{GenerationOptions, Model};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::arguments::Loading;
use crate::failure::{Failure, Result};

/// A longer value, such as a schema, is recorded by its digest.
const LONGEST_SETTING: usize = 80;

/// The `produced_by` of a result.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Origin {
    pub model: Weights,
    /// The flags that shape answers, where they are not the defaults.
    pub settings: Map<String, Value>,
    /// A digest of each file that the row names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pictures: BTreeMap<PathBuf, String>,
    pub constrained: bool,
    /// How many pages the file has, where each has a row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pages: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

/// Which of a clip's rows this is.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Window {
    pub number: NonZeroUsize,
    pub of: usize,
    pub seconds: f64,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct Weights {
    /// For people. A copy under another name is the same model.
    name: String,
    fingerprint: String,
    precision: String,
}

impl Weights {
    pub fn of(name: &Path, model: &Model) -> Result<Self> {
        let info = model.info();
        let stages = info["stages"].as_array().into_iter().flatten();
        let precisions =
            BTreeSet::from_iter(stages.filter_map(|stage| stage["precision"].as_str()));
        Ok(Self {
            // A whole path would tell whoever gets the output about the user's folders.
            name: name.file_name().unwrap_or(name.as_os_str()).to_string_lossy().into(),
            fingerprint: model.fingerprint()?,
            precision: Vec::from_iter(precisions).join("+"),
        })
    }

    pub fn difference_from(&self, now: &Self) -> Option<String> {
        if self.fingerprint != now.fingerprint {
            let [was, is] =
                [self, now].map(|model| format!("{} ({})", model.name, model.fingerprint));
            return Some(format!("the model was {was}, and is now {is}"));
        }
        (self.precision != now.precision)
            .then(|| format!("the precision was {}, and is now {}", self.precision, now.precision))
    }
}

/// `own` are the command's own flags, each null if it is unset.
pub fn settings(
    loading: &Loading,
    options: &GenerationOptions,
    own: &[(&str, Value)],
) -> Map<String, Value> {
    // Through text, since `to_value` would widen each f32.
    let by_name = |options| -> Map<String, Value> {
        let text = serde_json::to_string(options).expect("the options' keys are strings");
        // A schema may be nested too deeply to be read back, and is then refused with its first row.
        serde_json::from_str(&text).unwrap_or_default()
    };
    let (mut settings, defaults) = (by_name(options), by_name(&GenerationOptions::default()));
    // More time changes no answer that had enough.
    settings.retain(|name, value| name != "timeout_ms" && defaults.get(name) != Some(value));
    let variant = [("variant", json!(loading.text("variant")))];
    let others = variant.iter().chain(own).filter(|(_, value)| !value.is_null());
    settings.extend(others.map(|(name, value)| ((*name).into(), value.clone())));
    for value in settings.values_mut() {
        let text = value.to_string();
        if text.len() > LONGEST_SETTING {
            *value = digest(text.as_bytes()).expect("memory can be read").into();
        }
    }
    settings
}

impl Origin {
    pub fn settings_that_differ(&self, now: &Map<String, Value>) -> Vec<String> {
        let shown = |value: Option<&Value>| value.map_or("unset".into(), Value::to_string);
        let names = BTreeSet::from_iter(self.settings.keys().chain(now.keys()));
        let pairs = names.into_iter().map(|name| (name, self.settings.get(name), now.get(name)));
        let changed = pairs.filter(|(_, was, is)| was != is);
        changed
            .map(|(name, was, is)| format!("{name} was {}, and is now {}", shown(was), shown(is)))
            .collect()
    }

    /// A picture that is gone leaves its answer as true as it was.
    pub fn pictures_that_differ(&self, folder: &Path) -> Vec<String> {
        let changed = self
            .pictures
            .iter()
            .filter(|(name, was)| digest_of_file(&folder.join(name)).is_some_and(|is| is != **was));
        changed.map(|(name, _)| format!("{} is now another picture", name.display())).collect()
    }
}

/// `differences` are those between this run and the one that wrote this line of the output.
pub fn check_mix(mix: bool, output: &Path, line: u64, differences: &[String]) -> Result<()> {
    if differences.is_empty() || mix {
        return Ok(());
    }
    Err(Failure::Input(format!(
        "line {line} of {} was answered otherwise: {}. Name another output, or give --mix to carry on all the same",
        output.display(),
        differences.join("; ")
    )))
}

pub fn digest_of_file(path: &Path) -> Option<String> {
    path.is_file().then(|| File::open(path).and_then(digest).ok())?
}

/// The first 64 bits of the SHA-256.
pub fn digest(bytes: impl Read) -> io::Result<String> {
    let (mut reader, mut hasher) = (BufReader::with_capacity(1 << 16, bytes), Sha256::new());
    while let block @ [_, ..] = reader.fill_buf()? {
        let length = block.len();
        hasher.update(block);
        reader.consume(length);
    }
    Ok(format!("sha256:{}", hex::encode(&hasher.finalize()[..8])))
}
