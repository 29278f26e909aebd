//! A model or a tower in GGUF, from one file or from the parts that it was split into.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::header::Header;
use crate::checkpoint::encoded::Encoded;
use crate::checkpoint::file::ModelFile;
use crate::checkpoint::{Config, StoredTensor};
use crate::error::{Error, Result, bail, error, shortened};

pub(super) struct Container {
    /// The path of its first file, for messages.
    pub(super) name: String,
    /// The values that are not lists.
    pub(super) metadata: Config,
    numbers: BTreeMap<String, Vec<f64>>,
    texts: BTreeMap<String, Vec<String>>,
    pub(super) tensors: BTreeMap<String, StoredTensor>,
    pub(super) files: Vec<Arc<ModelFile>>,
}

impl Container {
    /// Only the first part has the metadata.
    pub(super) fn open(parts: &[PathBuf]) -> Result<Self> {
        let (mut tensors, mut files, mut first) = (BTreeMap::new(), Vec::new(), None);
        for (number, path) in parts.iter().enumerate() {
            let file = Arc::new(ModelFile::open(path)?);
            let mut header = Header::read(&file, path)?;
            check_part(&header, path, number, parts.len())?;
            for info in header.tensors.drain(..) {
                let name = format!("{} of {}", shortened(&info.name), path.display());
                let (offset, encoding) = (info.offset, info.encoding);
                let source = Encoded { file: Arc::clone(&file), offset, encoding };
                let tensor = StoredTensor::new(name.clone(), info.shape, source);
                if tensors.insert(info.name, tensor).is_some() {
                    bail!(InvalidModel, "tensor {name} is there twice; download or copy it again");
                }
            }
            files.push(file);
            first.get_or_insert(header);
        }
        let Header { scalars, numbers, texts, .. } = first.expect("there is a part");
        let name = parts[0].display().to_string();
        let metadata = Config::new(format!("the metadata of {name}"), scalars);
        let container = Self { name, metadata, numbers, texts, tensors, files };
        let found = container.tensors.len();
        match container.metadata.get::<usize>("split.tensors.count")? {
            Some(stated) if stated != found => {
                Err(container.inconsistent(format!("its parts have {found} tensors, not {stated}")))
            }
            _ => Ok(container),
        }
    }

    /// A list of numbers, or of booleans as 0 and 1.
    pub(super) fn numbers(&self, key: &str) -> Option<&[f64]> {
        self.numbers.get(key).map(Vec::as_slice)
    }

    pub(super) fn texts(&self, key: &str) -> Option<&[String]> {
        self.texts.get(key).map(Vec::as_slice)
    }

    pub(super) fn tensor(&self, name: &str) -> Result<&StoredTensor> {
        self.tensors.get(name).ok_or_else(|| self.inconsistent(format!("it has no tensor {name}")))
    }

    pub(super) fn inconsistent(&self, cause: impl Display) -> Error {
        error!(
            InvalidModel,
            "{} is inconsistent ({cause}); download or convert it again", self.name
        )
    }

    /// `what` completes "it has".
    pub(super) fn unsupported(&self, what: impl Display) -> Error {
        error!(UnsupportedModel, "{} has {what}, which ocelli cannot run", self.name)
    }
}

fn check_part(header: &Header, path: &Path, number: usize, count: usize) -> Result<()> {
    let stated = |key| header.scalars.get(key).and_then(Value::as_u64).unwrap_or(0);
    let (own_number, own_count) = (stated("split.no"), stated("split.count").max(1));
    if (own_number, own_count) != (number as u64, count as u64) {
        bail!(
            InvalidModel,
            "{} is part {} of {own_count}, but its name makes it part {} of {count}; keep the \
             parts together, under names that end like -00001-of-{own_count:05}.gguf",
            path.display(),
            own_number.saturating_add(1),
            number + 1
        );
    }
    Ok(())
}
