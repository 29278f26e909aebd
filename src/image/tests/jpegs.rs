//! JPEGs that lack an end or a middle.

use super::formats::{assert_group_is_read, file};
use super::*;

const LONG: [&str; 5] = [
    "long.jpg",
    "long-restarts.jpg",
    "long-progressive.jpg",
    "long-optimised.jpg",
    "long-webcam.jpg",
];

fn pixels(bytes: &[u8]) -> crate::Result<Vec<u8>> {
    Image::from_bytes(bytes)?.to_rgb()
}

#[test]
fn a_whole_jpeg_needs_no_end_marker_and_may_be_padded() {
    assert_group_is_read("jpegs");
    for name in LONG {
        let whole = file(name);
        let (body, end) = whole.split_at(whole.len() - 2);
        let stray = [b"from a webcam's buffer", end].concat();
        for ending in [&[][..], &[0; 512], &[0xFF], &stray, &[&[0; 512], end].concat()] {
            let found = pixels(&[body, ending].concat()).unwrap();
            assert!(found == pixels(&whole).unwrap(), "{name} with {} bytes", ending.len());
        }
    }
}

#[test]
fn a_jpeg_with_a_zeroed_or_missing_middle_is_an_error() {
    for name in LONG {
        let whole = file(name);
        for start in (700..whole.len() - 600).step_by(97) {
            let (before, after) = (&whole[..start], &whole[start + 512..]);
            let zeroed_to_the_end = vec![0; whole.len() - start];
            let cases = [
                ("missing", [before, after].concat()),
                ("zeroed", [before, &[0; 512], after].concat()),
                ("unfinished", [before, &zeroed_to_the_end].concat()),
            ];
            for (damage, bytes) in cases {
                let error =
                    pixels(&bytes).err().unwrap_or_else(|| panic!("{name} {damage} at {start}"));
                assert_eq!(error.kind(), ErrorKind::InvalidImage, "{error}");
            }
        }
    }
}
