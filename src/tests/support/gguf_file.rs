//! A sound GGUF file taken apart, to be changed and written again. The fuzz target has it too.

use std::path::Path;

const ALIGNMENT: usize = 32;
const TEXT: u32 = 8;
const LIST: u32 = 9;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Field {
    /// A number or a boolean: its type, and its bytes.
    Plain(u32, Vec<u8>),
    Text(String),
    /// The type of its items, and those.
    List(u32, Vec<Field>),
}

#[derive(Clone)]
pub(crate) struct Tensor {
    pub(crate) name: String,
    /// The fastest axis first.
    pub(crate) sizes: Vec<u64>,
    pub(crate) kind: u32,
    pub(crate) bytes: Vec<u8>,
    /// Added to the offset that the header states.
    pub(crate) misplaced_by: u64,
}

#[derive(Clone)]
pub(crate) struct GgufFile {
    pub(crate) keys: Vec<(String, Field)>,
    pub(crate) tensors: Vec<Tensor>,
}

macro_rules! plain_fields {
    ($($type:ty = $kind:literal),*) => {$(
        impl From<$type> for Field {
            fn from(value: $type) -> Self {
                Self::Plain($kind, value.to_le_bytes().into())
            }
        }
    )*};
}

plain_fields!(u32 = 4, i32 = 5, f32 = 6, u64 = 10, i64 = 11, f64 = 12);

impl From<bool> for Field {
    fn from(value: bool) -> Self {
        Self::Plain(7, vec![value.into()])
    }
}

impl From<&str> for Field {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl Field {
    pub(crate) fn kind(&self) -> u32 {
        match self {
            Self::Plain(kind, _) => *kind,
            Self::Text(_) => TEXT,
            Self::List(..) => LIST,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Plain(_, bytes) => out.extend(bytes),
            Self::Text(text) => write_text(text, out),
            Self::List(kind, items) => {
                out.extend(kind.to_le_bytes());
                out.extend((items.len() as u64).to_le_bytes());
                items.iter().for_each(|item| item.write(out));
            }
        }
    }
}

impl GgufFile {
    pub(crate) fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap();
        let mut rest = Rest(&bytes[8..]);
        let (tensors, keys) = (rest.number(8), rest.number(8));
        let keys = Vec::from_iter((0..keys).map(|_| {
            let (key, kind) = (rest.text(), rest.number(4));
            (key, rest.field(kind as u32))
        }));
        let mut placed = Vec::from_iter((0..tensors).map(|_| {
            let name = rest.text();
            let sizes = (0..rest.number(4)).map(|_| rest.number(8)).collect();
            let kind = rest.number(4) as u32;
            (Tensor { name, sizes, kind, bytes: Vec::new(), misplaced_by: 0 }, rest.number(8))
        }));
        let start = (bytes.len() - rest.0.len()).next_multiple_of(ALIGNMENT);
        let mut end = bytes.len();
        for (tensor, offset) in placed.iter_mut().rev() {
            let first = start + *offset as usize;
            (tensor.bytes, end) = (bytes[first..end].into(), first);
        }
        Self { keys, tensors: placed.into_iter().map(|(tensor, _)| tensor).collect() }
    }

    pub(crate) fn header(&self) -> Vec<u8> {
        let mut out = b"GGUF\x03\0\0\0".to_vec();
        out.extend(
            [self.tensors.len(), self.keys.len()].map(|n| (n as u64).to_le_bytes()).concat(),
        );
        for (key, field) in &self.keys {
            write_text(key, &mut out);
            out.extend(field.kind().to_le_bytes());
            field.write(&mut out);
        }
        let mut offset = 0_u64;
        for tensor in &self.tensors {
            write_text(&tensor.name, &mut out);
            out.extend((tensor.sizes.len() as u32).to_le_bytes());
            out.extend(tensor.sizes.iter().flat_map(|size| size.to_le_bytes()));
            out.extend(tensor.kind.to_le_bytes());
            out.extend(offset.wrapping_add(tensor.misplaced_by).to_le_bytes());
            offset += tensor.bytes.len().next_multiple_of(ALIGNMENT) as u64;
        }
        out
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut out = self.header();
        for tensor in &self.tensors {
            out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
            out.extend_from_slice(&tensor.bytes);
        }
        out
    }

    pub(crate) fn set(&mut self, key: &str, field: impl Into<Field>) {
        self.remove(key);
        self.keys.push((key.into(), field.into()));
    }

    /// A key or a tensor.
    pub(crate) fn remove(&mut self, name: &str) {
        self.keys.retain(|(key, _)| key != name);
        self.tensors.retain(|tensor| tensor.name != name);
    }

    pub(crate) fn field(&mut self, key: &str) -> &mut Field {
        &mut self.keys.iter_mut().find(|(own, _)| own == key).expect(key).1
    }

    pub(crate) fn list(&mut self, key: &str) -> &mut Vec<Field> {
        let Field::List(_, items) = self.field(key) else { panic!("{key} is no list") };
        items
    }

    pub(crate) fn tensor(&mut self, name: &str) -> &mut Tensor {
        self.tensors.iter_mut().find(|tensor| tensor.name == name).expect(name)
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    out.extend((text.len() as u64).to_le_bytes());
    out.extend(text.as_bytes());
}

struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    fn take(&mut self, count: usize) -> &[u8] {
        self.0.split_off(..count).unwrap()
    }

    fn number(&mut self, bytes: usize) -> u64 {
        self.take(bytes).iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    fn text(&mut self) -> String {
        let len = self.number(8) as usize;
        String::from_utf8(self.take(len).into()).unwrap()
    }

    fn field(&mut self, kind: u32) -> Field {
        let bytes = match kind {
            TEXT => return Field::Text(self.text()),
            LIST => {
                let (kind, count) = (self.number(4) as u32, self.number(8));
                return Field::List(kind, (0..count).map(|_| self.field(kind)).collect());
            }
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            _ => 8,
        };
        Field::Plain(kind, self.take(bytes).into())
    }
}
