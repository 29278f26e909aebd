//! The boxes of an ISO media file, and the big-endian fields in them.

use crate::image::fault::{Decoded, Fault};

pub(super) type Code = [u8; 4];

#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn bytes(&mut self, count: u64) -> Decoded<&'a [u8]> {
        usize::try_from(count).ok().and_then(|end| self.0.split_off(..end)).ok_or(Fault::Truncated)
    }

    pub(super) fn number(&mut self, bytes: u64) -> Decoded<u64> {
        Ok(self.bytes(bytes)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub(super) fn u32(&mut self) -> Decoded<u32> {
        Ok(self.number(4)? as u32)
    }

    pub(super) fn code(&mut self) -> Decoded<Code> {
        Ok(self.u32()?.to_be_bytes())
    }

    pub(super) fn version_and_flags(&mut self) -> Decoded<(u64, u64)> {
        Ok((self.number(1)?, self.number(3)?))
    }

    /// An item's id or a count of items, which later versions of a box have in four bytes.
    pub(super) fn id(&mut self, is_wide: bool) -> Decoded<u64> {
        self.number(if is_wide { 4 } else { 2 })
    }

    /// The type and contents of each box, up to the first that is cut short.
    pub(super) fn boxes(mut self) -> impl Iterator<Item = (Code, Self)> {
        std::iter::from_fn(move || {
            let (length, code) = (self.number(4).ok()?, self.code().ok()?);
            let length = match length {
                0 => self.0.len() as u64,
                1 => self.number(8).ok()?.checked_sub(16)?,
                _ => length.checked_sub(8)?,
            };
            Some((code, Self(self.bytes(length).ok()?)))
        })
    }

    pub(super) fn find(self, wanted: &Code) -> Option<Self> {
        self.boxes().find(|(code, _)| code == wanted).map(|(_, contents)| contents)
    }
}
