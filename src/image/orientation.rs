//! Which way up a picture is stored, by its metadata. EXIF counts before XMP, as in Pillow.

use ::image::metadata::Orientation;

pub(super) fn in_exif(mut exif: &[u8]) -> Option<Orientation> {
    // Only JPEG calls for this prefix, but many programs copy it into other formats.
    while let Some(rest) = exif.strip_prefix(b"Exif\0\0") {
        exif = rest;
    }
    Orientation::from_exif_chunk(exif)
}

/// The property may be an attribute or an element.
pub(super) fn in_xmp(xmp: &[u8]) -> Option<Orientation> {
    let text = String::from_utf8_lossy(xmp);
    text.split("tiff:Orientation").skip(1).find_map(|after| {
        let value = ["=\"", "='", ">"].iter().find_map(|opening| after.strip_prefix(opening))?;
        Orientation::from_exif(value.trim_start().chars().next()?.to_digit(10)? as u8)
    })
}
