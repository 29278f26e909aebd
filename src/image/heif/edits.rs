//! The crops, turns and mirrorings that a HEIF picture asks for. They replace EXIF's orientation.

use ::image::{RgbImage, imageops};

use super::boxes::Fields;
use super::items::Item;
use crate::image::fault::{Decoded, Fault};

/// A file may have one of each kind.
const EDITS: usize = 3;

pub(super) enum Edit {
    Crop { corner: (u32, u32), size: (u32, u32) },
    Anticlockwise { quarters: u64 },
    Mirror { left_to_right: bool },
}

/// The item's edits in order, and the size that they leave.
pub(super) fn of(item: &Item<'_>) -> Decoded<(Vec<Edit>, (u32, u32))> {
    let (mut edits, mut size) = (Vec::new(), item.size()?);
    for (code, mut fields) in item.properties.iter().copied() {
        let edit = match &code {
            b"clap" => crop(fields, size)?,
            b"irot" => Edit::Anticlockwise { quarters: fields.number(1)? & 3 },
            b"imir" => Edit::Mirror { left_to_right: fields.number(1)? & 1 == 1 },
            _ => continue,
        };
        size = match edit {
            Edit::Crop { size, .. } => size,
            Edit::Anticlockwise { quarters: 1 | 3 } => (size.1, size.0),
            _ => size,
        };
        edits.push(edit);
    }
    if edits.len() > EDITS {
        return Err(Fault::damaged("it is turned or cropped twice"));
    }
    Ok((edits, size))
}

/// The box has the width, the height, and how far the middle moves, each as a fraction.
fn crop(mut fields: Fields<'_>, whole: (u32, u32)) -> Decoded<Edit> {
    let mut fraction =
        || Ok::<_, Fault>(f64::from(fields.u32()?.cast_signed()) / f64::from(fields.u32()?));
    let (width, height, across, down) = (fraction()?, fraction()?, fraction()?, fraction()?);
    let span = |whole: u32, length: f64, shift: f64| {
        let start = ((f64::from(whole) - length) / 2.0 + shift) as u32;
        let length = (length.round() as u32).min(whole.saturating_sub(start));
        if length == 0 { Err(Fault::damaged("its crop is empty")) } else { Ok((start, length)) }
    };
    let ((left, width), (top, height)) =
        (span(whole.0, width, across)?, span(whole.1, height, down)?);
    Ok(Edit::Crop { corner: (left, top), size: (width, height) })
}

impl Edit {
    pub(super) fn apply(&self, picture: RgbImage) -> RgbImage {
        match *self {
            Self::Crop { corner: (left, top), size: (width, height) } => {
                imageops::crop_imm(&picture, left, top, width, height).to_image()
            }
            Self::Anticlockwise { quarters: 1 } => imageops::rotate270(&picture),
            Self::Anticlockwise { quarters: 2 } => imageops::rotate180(&picture),
            Self::Anticlockwise { quarters: 3 } => imageops::rotate90(&picture),
            Self::Anticlockwise { .. } => picture,
            Self::Mirror { left_to_right: true } => imageops::flip_horizontal(&picture),
            Self::Mirror { left_to_right: false } => imageops::flip_vertical(&picture),
        }
    }
}
