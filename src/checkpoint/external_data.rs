//! The files that an ONNX graph keeps its weights in, which may have any names.
//!
//! A graph may hold 2 GB of weights itself, so its fields are stepped over and not decoded.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use prost::Message;

use crate::error::{Error, Result, error};

/// The field numbers that lead to an entry: `graph`, `initializer` and `external_data`.
const WAY_TO_ENTRIES: [u64; 3] = [7, 5, 13];
/// Far longer than any path.
const LONGEST_ENTRY_BYTES: u64 = 1 << 20;

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

/// Relative to the graph's folder.
pub(crate) fn named_by(graph: &Path) -> Result<BTreeSet<String>> {
    let found = File::open(graph).and_then(|file| locations(file.metadata()?.len(), file));
    found.map_err(|cause| match cause.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
            error!(InvalidModel, "{} is damaged: {cause}", graph.display())
        }
        _ => Error::io("read", graph, &cause),
    })
}

fn locations(len: u64, source: impl Read + Seek) -> io::Result<BTreeSet<String>> {
    let mut walk = Walk { source: BufReader::new(source), at: 0, locations: BTreeSet::new() };
    walk.message(len, &WAY_TO_ENTRIES)?;
    Ok(walk.locations)
}

struct Walk<R> {
    source: BufReader<R>,
    at: u64,
    locations: BTreeSet<String>,
}

impl<R: Read + Seek> Walk<R> {
    /// Reads up to `end`, and goes into the fields on the `way`.
    fn message(&mut self, end: u64, way: &[u64]) -> io::Result<()> {
        let Some((&wanted, rest)) = way.split_first() else { return self.entry(end) };
        while self.at < end {
            let key = self.varint()?;
            let (number, wire_type) = (key >> 3, key & 7);
            let len = match wire_type {
                _ if number == 0 => return Err(damaged("a field has no number")),
                0 => self.varint().map(|_| 0)?,
                1 => 8,
                2 => self.varint()?,
                5 => 4,
                _ => return Err(damaged("a field is of no known type")),
            };
            let field_end = self.at.saturating_add(len);
            if field_end > end {
                return Err(damaged("a field is cut short"));
            }
            if (number, wire_type) == (wanted, 2) {
                self.message(field_end, rest)?;
            } else {
                self.source.seek_relative(len as i64)?;
                self.at = field_end;
            }
        }
        Ok(())
    }

    fn entry(&mut self, end: u64) -> io::Result<()> {
        if end - self.at > LONGEST_ENTRY_BYTES {
            return Err(damaged("the name of a file is too long"));
        }
        let mut bytes = vec![0; (end - self.at) as usize];
        self.source.read_exact(&mut bytes)?;
        self.at = end;
        let entry = Entry::decode(&*bytes).map_err(|cause| damaged(&cause.to_string()))?;
        self.locations.extend((entry.key == "location").then_some(entry.value));
        Ok(())
    }

    fn varint(&mut self) -> io::Result<u64> {
        let (mut value, mut byte) = (0, [0]);
        for shift in (0..64).step_by(7) {
            self.source.read_exact(&mut byte)?;
            self.at += 1;
            value |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 {
                return Ok(value);
            }
        }
        Err(damaged("a number has no end"))
    }
}

fn damaged(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, SeekFrom};

    use super::*;

    struct Counted<'a>(Cursor<&'a [u8]>, usize);

    impl Read for Counted<'_> {
        fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
            self.0.read(bytes).inspect(|count| self.1 += count)
        }
    }

    impl Seek for Counted<'_> {
        fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
            self.0.seek(to)
        }
    }

    fn field(number: u32, bytes: Vec<u8>) -> Vec<u8> {
        let mut encoded = Vec::new();
        prost::encoding::bytes::encode(number, &bytes, &mut encoded);
        encoded
    }

    #[test]
    fn weights_inside_a_graph_are_stepped_over() {
        let entry = |key: &str, value: &str| {
            field(13, Entry { key: key.into(), value: value.into() }.encode_to_vec())
        };
        let inline = field(5, field(9, vec![7; 4 << 20]));
        let external = field(5, [entry("offset", "0"), entry("location", "weights")].concat());
        let model = field(7, [inline, external].concat());
        let mut source = Counted(Cursor::new(&model), 0);
        let found = locations(model.len() as u64, &mut source).unwrap();
        assert_eq!(Vec::from_iter(found), ["weights"]);
        assert!(source.1 < 64 << 10, "{} bytes were read", source.1);

        for damaged in [&model[..1], &model[..1000], &[0xff; 20], &[0; 20]] {
            locations(damaged.len() as u64, Cursor::new(damaged)).unwrap_err();
        }
    }
}
