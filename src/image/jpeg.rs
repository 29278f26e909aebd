//! Finding out whether a JPEG is whole, since the decoder fills a missing end with grey.

const MARKER: u8 = 0xFF;
const END_OF_IMAGE: u8 = 0xD9;

/// Whether the main picture's end marker is there. Segments are skipped by their length, because
/// a thumbnail inside one has an end marker of its own. Whatever follows the end is ignored: phones
/// put videos and depth maps there.
pub(super) fn is_complete(mut rest: &[u8], pixels: u64) -> bool {
    // Each block of 64 pixels takes at least a bit.
    if (rest.len() as u64) < pixels / (64 * 8) {
        return false;
    }
    while let Some(at) = rest.iter().position(|&byte| byte == MARKER) {
        rest = &rest[at + 1..];
        match *rest {
            [END_OF_IMAGE, ..] => return true,
            // Escaped data, padding, and the markers that have no segment.
            [0x00 | 0x01 | 0xD0..=0xD8 | MARKER, ..] => {}
            [_, high, low, ..] => {
                let length = usize::from(u16::from_be_bytes([high, low]));
                rest = rest.get(1 + length..).unwrap_or_default();
            }
            _ => return false,
        }
    }
    false
}
