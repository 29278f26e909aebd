//! Expected values come from `tools/fixtures/formats.py`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;
use crate::tests::support::{folder_from, in_repository};

pub(super) fn file(name: &str) -> Vec<u8> {
    fs::read(in_repository("tests/fixtures/formats").join(name)).unwrap()
}

fn rows(list: &str) -> Vec<Value> {
    let text = String::from_utf8(file(list)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn name(row: &Value) -> &str {
    row["file"].as_str().unwrap()
}

/// The feature that the file needs and this build lacks.
fn missing_feature(row: &Value) -> Option<&'static str> {
    let features = [
        ("avif", cfg!(feature = "avif")),
        ("heic", cfg!(feature = "heic")),
        ("jxl", cfg!(feature = "jxl")),
    ];
    features
        .into_iter()
        .find(|(suffix, is_on)| !is_on && name(row).ends_with(suffix))
        .map(|it| it.0)
}

/// What is wrong with the page, if anything.
fn difference(page: &Image, expected: &Value) -> Option<String> {
    let pixels = match page.decode() {
        Ok(pixels) => pixels,
        Err(error) => return Some(error.to_string()),
    };
    if [pixels.dimensions(), (page.width(), page.height())] != [size(&expected["size"]); 2] {
        return Some(format!("{:?} for {}", pixels.dimensions(), expected["size"]));
    }
    let Some(within) = expected["within"].as_u64() else {
        let is_same = hex::encode(Sha256::digest(pixels.as_raw())) == expected["sha256"];
        return (!is_same).then(|| "other pixels".into());
    };
    let levels = BASE64_STANDARD.decode(expected["pixels"].as_str().unwrap()).unwrap();
    let ours = pixels.chunks(3).step_by(expected["step"].as_u64().unwrap() as usize).flatten();
    let gap = ours.zip(levels).map(|(ours, level)| ours.abs_diff(level)).max().unwrap();
    (u64::from(gap) > within).then(|| format!("{gap} levels off"))
}

/// On a small stack, which is all that a caller may have.
fn assert_read(rows: &[Value], bytes_of: impl Fn(&str) -> Vec<u8> + Sync) {
    let check = |row: &Value| {
        let image = Image::from_bytes(bytes_of(name(row)));
        if let Some(cause) = missing_feature(row).or(row["refused"].as_str()) {
            let outcome = image.and_then(|image| image.to_rgb());
            assert_fails(outcome, ErrorKind::InvalidImage, &["cannot be read", cause]);
            return None;
        }
        let (pages, expected) = match image {
            Ok(image) => (image.pages().unwrap(), row["pages"].as_array().unwrap()),
            Err(error) => return Some(error.to_string()),
        };
        assert_eq!(pages.len(), expected.len(), "{}", name(row));
        let warnings = Vec::from_iter(pages.iter().filter_map(Image::omitted));
        let warning =
            if row["group"] == "animations" { Some("frames") } else { row["warns"].as_str() };
        assert_eq!(warnings.len(), warning.iter().len(), "{}: {warnings:?}", name(row));
        assert!(warning.is_none_or(|words| warnings[0].contains(words)), "{warnings:?}");
        pages.iter().zip(expected).find_map(|(page, expected)| difference(page, expected))
    };
    let wrong = std::thread::scope(|scope| {
        let all = || Vec::from_iter(rows.iter().filter_map(|row| Some((name(row), check(row)?))));
        let thread = std::thread::Builder::new().stack_size(256 << 10);
        thread.spawn_scoped(scope, all).unwrap().join().unwrap()
    });
    assert!(!rows.is_empty() && wrong.is_empty(), "{wrong:#?}");
}

pub(super) fn assert_group_is_read(group: &str) {
    let mut rows = rows("expected.jsonl");
    rows.retain(|row| row["group"] == group);
    assert_read(&rows, file);
}

#[test]
fn orientation_is_found_in_prefixed_exif_xmp_and_png_text() {
    assert_group_is_read("orientations");
}

#[test]
fn a_tiff_gives_its_pages_in_order_without_thumbnails() {
    assert_group_is_read("pages");
}

#[test]
fn pages_are_pictures_of_their_own() {
    let whole = Image::from_bytes(file("pages.tiff")).unwrap();
    let pages = whole.pages().unwrap();
    assert_eq!(whole.page_count(), 3);
    assert_eq!(std::collections::HashSet::<_>::from_iter(pages.iter().map(Image::hash)).len(), 3);
    assert_eq!(pages[2].page_count(), 1);
    assert_eq!(pages[2].page(0).unwrap().hash(), whole.page(2).unwrap().hash());
    assert_fails(whole.page(3), ErrorKind::InvalidArgument, &["index 3", "has 3"]);
    assert_fails(pages[2].page(1), ErrorKind::InvalidArgument, &["index 1", "has 1"]);
    let mut damaged = file("pages.tiff");
    let middle = damaged.len() * 2 / 5;
    damaged[middle..middle + 8].fill(0);
    let damaged = Image::from_bytes(damaged).unwrap().page(1).unwrap();
    assert_fails(damaged.decode(), ErrorKind::InvalidImage, &["page 2", "damaged"]);
}

#[test]
fn a_chain_of_pages_that_leads_back_ends() {
    let mut looped = file("grey-12.tiff");
    looped.truncate(looped.len() - 4);
    looped.extend_from_within(4..8);
    assert_eq!(Image::from_bytes(looped).unwrap().page_count(), 1);
}

#[test]
fn an_animation_gives_its_first_frame_and_says_so() {
    assert_group_is_read("animations");
    let image = Image::open(fixture("animated.gif")).unwrap();
    assert!(image.omitted().unwrap().contains("animated.gif has several frames"));
    for name in ["plain.gif", "plain.png", "plain.webp"] {
        assert_eq!(Image::open(fixture(name)).unwrap().omitted(), None);
    }
}

#[test]
fn premultiplied_alpha_and_reversed_bits_are_read() {
    assert_group_is_read("alpha_and_fill_order");
}

#[test]
fn faxes_palettes_jpeg_tiles_planes_and_odd_depths_are_read() {
    assert_group_is_read("tiffs");
}

#[test]
fn a_sensors_range_is_stretched_unless_its_samples_exceed_it() {
    assert_group_is_read("sensors");
}

#[test]
fn floats_and_32_bit_samples_far_off_their_scale_are_shown_or_refused() {
    assert_group_is_read("ranges");
}

#[test]
fn a_chain_that_leads_nowhere_keeps_its_pages_unless_more_are_promised() {
    assert_group_is_read("loose_ends");
    let outcome = Image::from_bytes(file("next-promised.tiff"));
    assert_fails(outcome, ErrorKind::InvalidImage, &["truncated"]);
}

#[test]
fn a_bad_line_of_a_group_3_fax_is_replaced_and_told() {
    assert_group_is_read("noisy_faxes");
    let outcome = Image::from_bytes(file("fax-3-ruined.tiff")).unwrap().to_rgb();
    assert_fails(outcome, ErrorKind::InvalidImage, &["does not add up"]);
}

#[test]
fn portable_maps_are_read() {
    assert_group_is_read("portable_maps");
}

#[test]
fn heic_and_avif_are_read() {
    assert_group_is_read("heifs");
}

#[test]
fn jpeg_xl_is_read() {
    assert_group_is_read("jpeg_xls");
}

#[test]
fn rare_kinds_are_refused_by_name() {
    let with_tag = |tag: u16, value: u16| {
        let mut bytes = file("ycbcr.tiff");
        let start = [tag.to_le_bytes(), [3, 0], [1, 0], [0, 0]].concat();
        let at = bytes.windows(8).position(|entry| entry == start).unwrap() + 8;
        bytes[at..at + 2].copy_from_slice(&value.to_le_bytes());
        bytes
    };
    let mut arithmetic = bytes_of("plain.jpg");
    let frame = arithmetic.windows(2).position(|pair| pair == [0xFF, 0xC0]).unwrap();
    arithmetic[frame + 1] = 0xC9;
    let cases = [
        (with_tag(259, 50000), "Zstandard"),
        (with_tag(262, 8), "Lab"),
        (with_tag(262, 32803), "raw data"),
        (b"II*\0\x10\0\0\0CR\x02\0".into(), "raw data"),
        (with_tag(273, 0), "sparse"),
        (arithmetic, "arithmetic"),
    ];
    for (bytes, kind) in cases {
        let outcome = Image::from_bytes(bytes).and_then(|image| image.to_rgb());
        assert_fails(outcome, ErrorKind::InvalidImage, &["cannot be read", kind]);
    }
}

#[test]
fn a_cut_in_any_kind_is_reported_or_loses_no_pixel() {
    for row in rows("expected.jsonl") {
        let Some(expected) = row["pages"].as_array() else { continue };
        let whole = file(name(&row));
        // WebP's orientation follows its pixels, and each cut through that is a file without one.
        let end = whole.windows(4).position(|code| matches!(code, b"EXIF" | b"XMP "));
        let end = end.filter(|_| name(&row).ends_with("webp")).unwrap_or(whole.len());
        for length in (1..end).step_by(1 + whole.len() / 150) {
            let pages = Image::from_bytes(&whole[..length]).and_then(|image| image.pages());
            match pages.and_then(|pages| {
                pages.iter().try_for_each(|it| it.decode().map(drop)).map(|()| pages)
            }) {
                Ok(pages) => {
                    let is_told =
                        pages.last().unwrap().omitted().is_some_and(|it| it.contains("not there"));
                    assert!(pages.len() == expected.len() || is_told, "{} at {length}", name(&row));
                    for (page, expected) in pages.iter().zip(expected) {
                        assert_eq!(difference(page, expected), None, "{} at {length}", name(&row));
                    }
                }
                Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidImage, "{error}"),
            }
        }
    }
}

#[test]
#[ignore = "needs OCELLI_SHARED_DATA"]
fn shared_data_pictures_are_read_as_pillow_shows_them() {
    let folder = folder_from("OCELLI_SHARED_DATA");
    assert_read(&rows("public.jsonl"), |name| fs::read(folder.join(name)).unwrap());
}
