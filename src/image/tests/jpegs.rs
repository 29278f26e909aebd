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
fn white_paper_that_is_coded_as_zeros_is_no_hole() {
    assert_group_is_read("papers");
    for (width, kind) in
        (0..4).flat_map(|width| ["blank", "sparse", "progressive"].map(|it| (width, it)))
    {
        let whole = file(&format!("paper-{kind}-{width}.jpg"));
        let (body, end) = whole.split_at(whole.len() - 2);
        let expected = pixels(&whole).unwrap();
        for ending in [&[0; 100][..], b"23 bytes from a buffer."] {
            for end in [end, &[]] {
                assert!(
                    pixels(&[body, ending, end].concat()).unwrap() == expected,
                    "{kind} {width}"
                );
            }
        }
    }
}

#[test]
fn rows_below_the_stated_height_are_left_out() {
    assert_group_is_read("short_jpegs");
}

#[test]
fn the_memory_of_a_progressive_jpeg_goes_by_its_components() {
    let components = |name| jpeg::progressive_components(&file(name));
    assert_eq!(
        ["progressive-cmyk.jpg", "long-progressive.jpg", "long.jpg"].map(components),
        [4, 3, 0]
    );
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
