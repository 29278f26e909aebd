//! Pictures as people save them, made here, against a clean copy of what the person sees.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba, RgbaImage};
use serde_json::json;

use crate::tests::support::*;
use crate::{Backend, ErrorKind, Image, PixelFormat};

const QUADRANTS: [[u8; 3]; 4] = [[220, 30, 30], [30, 200, 30], [30, 30, 220], [230, 220, 40]];

fn upright(x: u32, y: u32) -> Rgb<u8> {
    Rgb(QUADRANTS[(y / 16 * 2 + x / 32) as usize])
}

fn saved(picture: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// The 64x32 picture as a camera stores it. By EXIF's table, each code says on which sides the
/// first row and the first column belong.
fn stored_as(code: u8) -> RgbImage {
    let (width, height) = if code < 5 { (64, 32) } else { (32, 64) };
    RgbImage::from_fn(width, height, |column, row| {
        let (across, down) = if code < 5 { (column, row) } else { (row, column) };
        let (from_right, from_bottom) =
            ([2, 3, 6, 7].contains(&code), [3, 4, 7, 8].contains(&code));
        upright(
            if from_right { 63 - across } else { across },
            if from_bottom { 31 - down } else { down },
        )
    })
}

#[test]
fn every_orientation_comes_out_upright_and_a_broken_one_unturned() {
    let exif =
        |code| [b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0", &[code][..], &[0; 6]].concat();
    let photos = (1..=8).map(|code| (stored_as(code), exif(code)));
    for (stored, exif) in photos.chain([(stored_as(1), b"MM\0*\xff\xff\xff\xf0broken".to_vec())]) {
        let mut file = Vec::new();
        let mut encoder = JpegEncoder::new_with_quality(&mut file, 95);
        encoder.set_exif_metadata(exif.clone()).unwrap();
        stored.write_with_encoder(encoder).unwrap();
        let seen = Image::from_bytes(file).unwrap().decode().unwrap().into_owned();
        assert_eq!(seen.dimensions(), (64, 32), "{exif:?}");
        for (x, y, Rgb(levels)) in seen.enumerate_pixels() {
            let gaps = levels.iter().zip(upright(x, y).0).map(|(seen, level)| seen.abs_diff(level));
            assert!(gaps.max() <= Some(4), "{exif:?} at {x}, {y}");
        }
    }
}

#[test]
fn every_lossless_form_gets_the_clean_copys_answer() {
    let model = load_exact(fixture("idefics3"), Backend::Auto);
    let answer = |image| {
        ask(
            &model,
            &[about(image, "Well?")],
            json!({ "max_new_tokens": 3, "logprobs": 0, "ignore_eos": true }),
        )
    };
    // Grey stripes on the left, and on the right a colour that nobody sees.
    let hiding = |[red, green, blue]: [u8; 3]| {
        DynamicImage::from(RgbaImage::from_fn(40, 24, |x, y| match x < 20 {
            true => Rgba([y as u8 * 9, y as u8 * 9, y as u8 * 9, 255]),
            false => Rgba([red, green, blue, 0]),
        }))
    };
    let clean = RgbImage::from_fn(40, 24, |x, y| Rgb([if x < 20 { y as u8 * 9 } else { 255 }; 3]));
    let expected = answer(Image::from_pixels(PixelFormat::Rgb, 40, 24, &clean, 120).unwrap());

    use ImageFormat::{Bmp, Gif, Png, WebP};
    let mut files = vec![saved(hiding([0; 3]).into_luma_alpha8(), Png)];
    for hidden in [[255, 0, 0], [0, 0, 255]] {
        files.extend([Png, WebP, Gif, Bmp].map(|format| saved(hiding(hidden), format)));
        files.push(saved(hiding(hidden).into_rgba16(), Png));
    }
    files.extend([Png, WebP, Bmp].map(|format| saved(clean.clone(), format)));
    let tiff = |bits| std::fs::read(fixture("formats").join(format!("stripes-{bits}.tiff")));
    files.extend([8, 16].map(|bits| tiff(bits).unwrap()));
    let folder = tempfile::tempdir().unwrap();
    for file in files {
        let path = folder.path().join("صورة 1.jpg");
        std::fs::write(&path, &file).unwrap();
        let image = Image::open(&path).unwrap();
        assert!(*image.decode().unwrap() == clean, "{image:?}");
        assert_same(&answer(image), &expected);

        let cut = Image::from_bytes(&file[..file.len() / 2]).and_then(|image| {
            model.generate(&[about(image, "Well?")], &options(json!({})))?.finish()
        });
        assert_fails(cut, ErrorKind::InvalidImage, &["truncated"]);
    }
}
