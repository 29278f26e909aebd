//! Expected values come from `tools/fixtures/images.py`.

mod formats;
mod jpegs;
#[cfg(feature = "pdf")]
mod pdf_writer;
#[cfg(feature = "pdf")]
mod pdfs;
#[cfg(unix)]
mod pipes;
mod videos;

use std::fs;
use std::path::{Path, PathBuf};

use ::image::Rgb;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::*;
use crate::error::ErrorKind;
use crate::limits::IMAGE_BYTES;
use crate::tests::support::assert_fails;

const IMAGENET: Normalization = Normalization::IMAGENET;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/images").join(name)
}

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

fn decoded(name: &str) -> RgbImage {
    Image::open(fixture(name)).unwrap().decode().unwrap().into_owned()
}

fn expected(test: &str) -> Vec<Value> {
    let rows: Vec<Value> = (fs::read_to_string(fixture("expected.jsonl")).unwrap().lines())
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|row| row["test"] == test)
        .collect();
    assert!(!rows.is_empty(), "no reference for {test}");
    rows
}

fn size(value: &Value) -> (u32, u32) {
    serde_json::from_value(value.clone()).unwrap()
}

fn noise((width, height): (u32, u32)) -> RgbImage {
    let level = |i: u64| (i.wrapping_mul(i).wrapping_mul(2_654_435_761) >> 13) as u8;
    let levels = (0..u64::from(width * height * 3)).map(level).collect();
    RgbImage::from_raw(width, height, levels).unwrap()
}

#[track_caller]
fn assert_matches(picture: &RgbImage, row: &Value) {
    assert_eq!(picture.dimensions(), size(&row["size"]), "{row}");
    assert_eq!(hex::encode(Sha256::digest(picture.as_raw())), row["sha256"], "{row}");
}

#[track_caller]
fn assert_resizes(source: &RgbImage, row: &Value) {
    let filter = Filter::from_pillow_code(row["filter"].as_u64().unwrap() as u32).unwrap();
    let (width, height) = size(&row["size"]);
    assert_matches(&resize(source, width, height, filter), row);
}

#[test]
fn every_format_decodes_as_pillow_does_on_a_small_stack() {
    let check = || {
        for row in expected("decode") {
            let image = Image::from_bytes(bytes_of(row["file"].as_str().unwrap())).unwrap();
            assert_eq!((image.width(), image.height()), size(&row["size"]), "{row}");
            assert_matches(&image.decode().unwrap(), &row);
        }
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn colours_under_transparency_stay_hidden() {
    let on_white = RgbImage::from_fn(8, 4, |x, _| Rgb([if x < 4 { 90 } else { 255 }; 3]));
    for name in ["hides-red", "hides-blue", "palette", "grey"] {
        assert_eq!(decoded(&format!("alpha-{name}.png")), on_white, "{name}");
    }
}

#[test]
fn sixteen_bits_are_scaled_to_the_nearest_level() {
    // 0, 128, 129, 32768, 65406 and 65535, each divided by 257.
    let levels = [0, 0, 1, 128, 254, 255].map(|level| [level; 3]);
    assert_eq!(decoded("sixteen-bit.png").as_raw(), levels.as_flattened());
}

#[test]
fn resizing_matches_pillow() {
    for row in expected("resize") {
        assert_resizes(&noise(size(&row["from"])), &row);
    }
}

#[test]
fn each_filter_matches_pillow_on_fine_stripes() {
    let stripes =
        RgbImage::from_fn(301, 173, |x, y| Rgb([x, y, x + y].map(|n| 255 * (n % 2) as u8)));
    for row in expected("stripes") {
        assert_resizes(&stripes, &row);
    }
}

#[test]
fn other_filters_are_refused() {
    assert_fails(Filter::from_pillow_code(0), ErrorKind::UnsupportedModel, &["filter 0"]);
}

#[test]
fn tiles_go_row_by_row() {
    let (tiles, rows) = (tiles(&noise((23, 14)), 7, 5), expected("tiles"));
    assert_eq!(tiles.len(), rows.len());
    for (tile, row) in tiles.iter().zip(&rows) {
        assert_matches(tile, row);
    }
}

#[test]
fn planes_and_patches_match_transformers() {
    let picture = noise((23, 14));
    let planes = IMAGENET.planes(&picture).into_dyn();
    let patches = IMAGENET.patches(&picture, 4).into_dyn();
    for (name, values) in [("planes", planes), ("patches", patches)] {
        let row = &expected(name)[0];
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        assert_eq!(json!(values.shape()), row["shape"]);
        assert_eq!(hex::encode(Sha256::digest(bytes)), row["sha256"], "{name}");
    }
}

#[test]
fn sizes_of_zero_give_empty_results() {
    let picture = noise((3, 2));
    assert_eq!(resize(&picture, 0, 5, Filter::Lanczos).dimensions(), (0, 5));
    assert!(tiles(&picture, 0, 1).is_empty());
    assert_eq!(IMAGENET.patches(&picture, 4).dim(), (0, 48));
    assert_eq!(IMAGENET.patches(&picture, 0).dim(), (0, 0));
}

#[test]
fn content_decides_format_and_hash() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("写真 1.jpg");
    fs::copy(fixture("plain.png"), &path).unwrap();
    let image = Image::open(&path).unwrap();
    assert!(format!("{image:?}").starts_with(r#"Image { format: "PNG", width: 27, height: 21"#));
    assert_eq!(image.hash(), Image::from_bytes(bytes_of("plain.png")).unwrap().hash());
    assert_ne!(image.hash(), Image::from_bytes(bytes_of("palette.png")).unwrap().hash());
}

#[test]
fn faults_of_a_file_name_its_path() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("photo.jpg");
    let invalid = ErrorKind::InvalidImage;
    assert_fails(Image::open(&path), invalid, &["photo.jpg", "no such"]);
    assert_fails(Image::open(folder.path()), invalid, &["is a folder"]);
    fs::write(&path, b"").unwrap();
    assert_fails(Image::open(&path), invalid, &["photo.jpg", "empty"]);
    let whole = bytes_of("plain.jpg");
    fs::write(&path, &whole[..whole.len() - 50]).unwrap();
    assert_fails(Image::open(&path).unwrap().decode(), invalid, &["photo.jpg", "truncated"]);
    fs::File::create(&path).unwrap().set_len(IMAGE_BYTES.get() + 1).unwrap();
    assert_fails(Image::open(&path), ErrorKind::LimitExceeded, &["photo.jpg", "image_bytes"]);
}

#[test]
fn other_formats_are_named() {
    let cases: [(&[u8], &[&str]); 6] = [
        (b"\0\0\0\x0CjP  \r\n\x87\n", &["JPEG 2000", "convert"]),
        (b"P2P notes", &["not a picture"]),
        (
            b"%PDF-1.7\n",
            &["PDF", if cfg!(feature = "pdf") { "truncated" } else { "feature `pdf`" }],
        ),
        (b"\xEF\xBB\xBF<?xml version=\"1.0\"?>\n<svg/>", &["SVG", "render"]),
        (b"<html><svg/></html>", &["not a picture"]),
        (b"hello", &["not a picture", "JPEG, PNG, WebP, GIF, BMP, TIFF, PNM"]),
    ];
    for (bytes, phrases) in cases {
        assert_fails(Image::from_bytes(bytes), ErrorKind::InvalidImage, phrases);
    }
}

#[test]
fn absurd_sizes_are_refused_from_the_header() {
    let png = |width: u32, height: u32| {
        let mut bytes = bytes_of("plain.png");
        bytes.splice(16..24, [width.to_be_bytes(), height.to_be_bytes()].concat());
        Image::from_bytes(bytes)
    };
    let jpeg = |width: u16, height: u16| {
        let mut bytes = bytes_of("plain.jpg");
        let frame = bytes.windows(2).position(|pair| pair == [0xFF, 0xC0]).unwrap();
        bytes.splice(frame + 5..frame + 9, [height.to_be_bytes(), width.to_be_bytes()].concat());
        Image::from_bytes(bytes)
    };
    assert_fails(png(0, 0), ErrorKind::InvalidImage, &["0x0"]);
    assert_fails(jpeg(0, 0), ErrorKind::InvalidImage, &["zero"]);
    assert_fails(png(9_000_000, 1), ErrorKind::LimitExceeded, &["9000000x1", "on a side"]);
    assert_fails(jpeg(60000, 60000), ErrorKind::LimitExceeded, &["60000x60000", "image_pixels"]);
    // The size passes, and the file is far too short for it.
    assert_fails(jpeg(16320, 12240).unwrap().decode(), ErrorKind::InvalidImage, &["truncated"]);
}

#[test]
fn a_cut_anywhere_is_an_error_or_loses_no_pixel() {
    for row in expected("decode") {
        let name = row["file"].as_str().unwrap();
        if name.starts_with("alpha") || name.starts_with("orientation") || name.starts_with("rot") {
            continue;
        }
        let whole = bytes_of(name);
        for length in 1..whole.len() {
            match Image::from_bytes(&whole[..length])
                .and_then(|image| Ok(image.decode()?.into_owned()))
            {
                Ok(picture) => assert_matches(&picture, &row),
                Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidImage, "{name}: {error}"),
            }
        }
    }
}

#[test]
fn only_the_main_picture_decides_whether_a_jpeg_is_whole() {
    let plain = bytes_of("plain.jpg");
    let thumbnail = b"\xFF\xE5\0\x06\xFF\xD8\xFF\xD9";
    let photo = [&plain[..2], thumbnail, &plain[2..]].concat();
    let with_video = [&photo[..], b"\0\0\0\x18ftypmp42\xFF\xD8\xFF"].concat();
    assert_eq!(
        Image::from_bytes(with_video).unwrap().decode().unwrap().into_owned(),
        decoded("plain.jpg")
    );
    let cut = Image::from_bytes(&photo[..photo.len() - 50]).unwrap();
    assert_fails(cut.decode(), ErrorKind::InvalidImage, &["JPEG picture is truncated"]);
}

#[test]
fn a_crop_has_the_pixels_of_the_whole_resize() {
    for (from, to) in
        [((37, 23), (16, 9)), ((3, 90), (8, 240)), ((90, 9), (90, 9)), ((9, 99), (9, 30))]
    {
        let whole = resize(&noise(from), to.0, to.1, Filter::Bicubic);
        let middle = ::image::imageops::crop_imm(&whole, (to.0 - 7) / 2, (to.1 - 6) / 2, 7, 6);
        assert_eq!(resize_and_crop(&noise(from), to, (7, 6), Filter::Bicubic), middle.to_image());
    }
}
