//! The start of one GGUF file: its metadata, and where its tensors lie.
//!
//! No length is believed before the file has been seen to have room for it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value};

use crate::checkpoint::blocks::BlockType;
use crate::checkpoint::encoded::Encoding;
use crate::checkpoint::file::ModelFile;
use crate::error::{Error, Result, bail, error, shortened};
use crate::limits::{GGUF_ENTRIES, GGUF_LIST_ITEMS, MODEL_TEXT_BYTES};

pub(super) const OTHER_TYPES: &str =
    "take a file in F16, BF16, Q4_0 to Q8_0, Q2_K to Q6_K, IQ4_NL or IQ4_XS";

const READ_AHEAD: u64 = 1 << 16;
const MOST_AXES: u32 = 4;
const USUAL_ALIGNMENT: u64 = 32;

/// The types of a value that are not numbers.
const BOOL: u32 = 7;
const TEXT: u32 = 8;
const LIST: u32 = 9;

#[derive(Default)]
pub(super) struct Header {
    pub(super) scalars: Map<String, Value>,
    /// Lists of numbers, or of booleans as 0 and 1.
    pub(super) numbers: BTreeMap<String, Vec<f64>>,
    pub(super) texts: BTreeMap<String, Vec<String>>,
    pub(super) tensors: Vec<TensorInfo>,
}

pub(super) struct TensorInfo {
    pub(super) name: String,
    /// The slowest axis first, as in PyTorch.
    pub(super) shape: Vec<usize>,
    pub(super) encoding: Encoding,
    /// From the file's start, once the header has been read.
    pub(super) offset: u64,
    bytes: u64,
}

pub(super) struct Glance {
    pub(super) scalars: Map<String, Value>,
    /// Of each tensor, the fastest axis first.
    pub(super) sizes: BTreeMap<String, Vec<u64>>,
}

/// As the file states it.
struct ListedTensor {
    name: String,
    sizes: Vec<u64>,
    kind: u32,
    offset: u64,
}

impl Header {
    pub(super) fn read(file: &ModelFile, path: &Path) -> Result<Self> {
        let (mut header, mut reader, tensors) = Self::up_to_tensors(file, path)?;
        for _ in 0..tensors {
            header.tensors.push(reader.tensor()?);
        }
        header.place_tensors(&reader)?;
        Ok(header)
    }

    /// For a file that need not run: it may be cut short, or have types that we refuse.
    pub(super) fn glance(file: &ModelFile, path: &Path) -> Result<Glance> {
        let (header, mut reader, tensors) = Self::up_to_tensors(file, path)?;
        let sizes = (0..tensors).map(|_| reader.listed_tensor().map(|it| (it.name, it.sizes)));
        Ok(Glance { scalars: header.scalars, sizes: sizes.collect::<Result<_>>()? })
    }

    /// Also gives the number of tensors.
    fn up_to_tensors<'a>(file: &'a ModelFile, path: &'a Path) -> Result<(Self, Reader<'a>, u64)> {
        let mut reader = Reader { file, path, position: 0, ahead: Vec::new(), used: 0, items: 0 };
        reader.check_version()?;
        let (tensors, keys) = (reader.entries("tensors")?, reader.entries("keys")?);
        let mut header = Self::default();
        for _ in 0..keys {
            header.read_entry(&mut reader)?;
        }
        Ok((header, reader, tensors))
    }

    fn read_entry(&mut self, reader: &mut Reader<'_>) -> Result<()> {
        let key = reader.text()?;
        let is_new = match reader.u32()? {
            LIST => {
                let (kind, items) = (reader.u32()?, 0..reader.list_items()?);
                if kind == TEXT {
                    let texts = items.map(|_| reader.text()).collect::<Result<_>>()?;
                    self.texts.insert(key.clone(), texts).is_none()
                } else {
                    let numbers = items.map(|_| reader.number(kind)).collect::<Result<_>>()?;
                    self.numbers.insert(key.clone(), numbers).is_none()
                }
            }
            kind => self.scalars.insert(key.clone(), reader.scalar(kind)?).is_none(),
        };
        if is_new {
            Ok(())
        } else {
            Err(reader.broken(format!("it sets {} twice", shortened(&key))))
        }
    }

    /// Writers put each tensor straight after the last, so any other offset shows damage.
    fn place_tensors(&mut self, reader: &Reader<'_>) -> Result<()> {
        let stated = self.scalars.get("general.alignment");
        let alignment = stated.map_or(Some(USUAL_ALIGNMENT), Value::as_u64);
        let Some(alignment) = alignment.filter(|it| it.is_power_of_two() && *it <= 1 << 30) else {
            return Err(reader.broken("its general.alignment is no power of two"));
        };
        let (start, len) = (reader.position.next_multiple_of(alignment), reader.file.len());
        let mut end = start;
        self.tensors.sort_by_key(|tensor| tensor.offset);
        for tensor in &mut self.tensors {
            let (name, expected) = (shortened(&tensor.name), end.next_multiple_of(alignment));
            if tensor.offset != expected - start {
                return Err(reader.broken(format!("tensor {name} does not follow the one before")));
            }
            (tensor.offset, end) = (expected, expected.saturating_add(tensor.bytes));
            if end > len {
                return Err(reader.broken(format!("it ends at byte {len}, within tensor {name}")));
            }
        }
        Ok(())
    }
}

struct Reader<'a> {
    file: &'a ModelFile,
    path: &'a Path,
    position: u64,
    /// The bytes from `position` on are `ahead[used..]`.
    ahead: Vec<u8>,
    used: usize,
    /// In all the lists so far.
    items: u64,
}

impl Reader<'_> {
    fn broken(&self, cause: impl std::fmt::Display) -> Error {
        let path = self.path.display();
        error!(InvalidModel, "{path} is not a whole GGUF file ({cause}); download or copy it again")
    }

    fn over_limit(&self, count: u64, what: &str, limit: u64) -> Error {
        if count > self.file.len() {
            return self.broken(format!("it is too short for its {count} {what}"));
        }
        error!(
            LimitExceeded,
            "{} has {count} {what}, over the limit of {limit}",
            self.path.display()
        )
    }

    fn take(&mut self, count: u64) -> Result<&[u8]> {
        let (end, len) = (self.position.saturating_add(count), self.file.len());
        if end > len {
            return Err(self.broken(format!("it ends at byte {len}, within its header")));
        }
        if end > MODEL_TEXT_BYTES {
            return Err(self.over_limit(end, "bytes of header or more", MODEL_TEXT_BYTES));
        }
        if count > (self.ahead.len() - self.used) as u64 {
            self.ahead.resize(count.max(READ_AHEAD).min(len - self.position) as usize, 0);
            self.file.read_at(self.position, &mut self.ahead)?;
            self.used = 0;
        }
        let start = self.used;
        (self.position, self.used) = (end, start + count as usize);
        Ok(&self.ahead[start..self.used])
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(*self.take(N as u64)?.first_chunk().expect("it took that many"))
    }

    fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn text(&mut self) -> Result<String> {
        let len = self.u64()?;
        Ok(String::from_utf8_lossy(self.take(len)?).into_owned())
    }

    fn check_version(&mut self) -> Result<()> {
        if self.array()? != *b"GGUF" {
            return Err(
                self.broken("it does not start as one; it may be a Git LFS pointer or a web page")
            );
        }
        let form = match self.u32()? {
            2 | 3 => return Ok(()),
            version if (1..=3).contains(&version.swap_bytes()) => "in big-endian order".to_owned(),
            version => format!("of version {version}"),
        };
        bail!(
            UnsupportedModel,
            "{} is a GGUF file {form}; ocelli reads little-endian ones of versions 2 and 3",
            self.path.display()
        )
    }

    fn entries(&mut self, what: &str) -> Result<u64> {
        let count = self.u64()?;
        if count > GGUF_ENTRIES {
            Err(self.over_limit(count, what, GGUF_ENTRIES))
        } else {
            Ok(count)
        }
    }

    fn list_items(&mut self) -> Result<u64> {
        let count = self.u64()?;
        self.items = self.items.saturating_add(count);
        if self.items > GGUF_LIST_ITEMS {
            return Err(self.over_limit(self.items, "items in lists", GGUF_LIST_ITEMS));
        }
        Ok(count)
    }

    fn scalar(&mut self, kind: u32) -> Result<Value> {
        macro_rules! read {
            ($type:ty) => {
                <$type>::from_le_bytes(self.array()?)
            };
        }
        let float = |value: f64| {
            // As JSON's null, it would pass for a key that is not set.
            if value.is_finite() { value.into() } else { value.to_string().into() }
        };
        Ok(match kind {
            0 => read!(u8).into(),
            1 => read!(i8).into(),
            2 => read!(u16).into(),
            3 => read!(i16).into(),
            4 => read!(u32).into(),
            5 => read!(i32).into(),
            6 => float(read!(f32).into()),
            BOOL => (read!(u8) != 0).into(),
            TEXT => self.text()?.into(),
            10 => read!(u64).into(),
            11 => read!(i64).into(),
            12 => float(read!(f64)),
            _ => return Err(self.broken(format!("it has a value of the unknown type {kind}"))),
        })
    }

    fn number(&mut self, kind: u32) -> Result<f64> {
        Ok(match self.scalar(kind)? {
            Value::Bool(flag) => flag.into(),
            Value::String(not_finite) => not_finite.parse().unwrap_or(f64::NAN),
            number => number.as_f64().unwrap_or(f64::NAN),
        })
    }

    fn listed_tensor(&mut self) -> Result<ListedTensor> {
        let (name, axes) = (self.text()?, self.u32()?);
        if !(1..=MOST_AXES).contains(&axes) {
            return Err(self.broken(format!("tensor {} has {axes} axes", shortened(&name))));
        }
        let sizes = (0..axes).map(|_| self.u64()).collect::<Result<Vec<_>>>()?;
        Ok(ListedTensor { name, sizes, kind: self.u32()?, offset: self.u64()? })
    }

    fn tensor(&mut self) -> Result<TensorInfo> {
        let ListedTensor { name, sizes, kind, offset } = self.listed_tensor()?;
        let Some(encoding) = encoding(kind) else {
            bail!(
                UnsupportedModel,
                "{} stores tensor {} as {}, which ocelli cannot read; {OTHER_TYPES}",
                self.path.display(),
                shortened(&name),
                refused_type(kind)
            );
        };
        let (unit, unit_bytes) = encoding.unit();
        let count = sizes.iter().try_fold(1_u64, |count, &size| count.checked_mul(size));
        let count = count.filter(|&count| count > 0 && usize::try_from(count).is_ok());
        let Some(count) = count.filter(|_| sizes[0].is_multiple_of(unit as u64)) else {
            return Err(self.broken(format!("tensor {} has the sizes {sizes:?}", shortened(&name))));
        };
        let bytes = (count / unit as u64).saturating_mul(unit_bytes as u64);
        let shape = sizes.iter().rev().map(|&size| size as usize).collect();
        Ok(TensorInfo { name, shape, encoding, offset, bytes })
    }
}

fn encoding(kind: u32) -> Option<Encoding> {
    Some(Encoding::Blocks(match kind {
        0 => return Some(Encoding::F32),
        1 => return Some(Encoding::F16),
        30 => return Some(Encoding::Bf16),
        2 => BlockType::Q4_0,
        3 => BlockType::Q4_1,
        6 => BlockType::Q5_0,
        7 => BlockType::Q5_1,
        8 => BlockType::Q8_0,
        10 => BlockType::Q2_K,
        11 => BlockType::Q3_K,
        12 => BlockType::Q4_K,
        13 => BlockType::Q5_K,
        14 => BlockType::Q6_K,
        20 => BlockType::IQ4_NL,
        23 => BlockType::IQ4_XS,
        _ => return None,
    }))
}

fn refused_type(kind: u32) -> String {
    const NAMES: [(u32, &str); 24] = [
        (9, "Q8_1"),
        (15, "Q8_K"),
        (16, "IQ2_XXS"),
        (17, "IQ2_XS"),
        (18, "IQ3_XXS"),
        (19, "IQ1_S"),
        (21, "IQ3_S"),
        (22, "IQ2_S"),
        (24, "I8"),
        (25, "I16"),
        (26, "I32"),
        (27, "I64"),
        (28, "F64"),
        (29, "IQ1_M"),
        (31, "Q4_0_4_4"),
        (32, "Q4_0_4_8"),
        (33, "Q4_0_8_8"),
        (34, "TQ1_0"),
        (35, "TQ2_0"),
        (39, "MXFP4"),
        (40, "NVFP4"),
        (41, "Q1_0"),
        (42, "Q2_0"),
        (43, "F8_E4M3"),
    ];
    let known = NAMES.iter().find(|(id, _)| *id == kind);
    known.map_or_else(|| format!("type {kind}"), |(_, name)| (*name).into())
}
