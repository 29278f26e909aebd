//! Expected pixels come from `tools/fixtures/pdf.py`.

use ::image::imageops::{crop_imm, rotate90};

use super::pdf_writer::*;
use super::*;
use crate::tests::support::{fixture, load_exact};
use crate::{Backend, GenerationOptions, Message, Role};

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(fixture("pdfs").join(name)).unwrap()
}

/// Each page's pixels, of a file that loses nothing.
fn pages_of(file: Vec<u8>) -> Vec<RgbImage> {
    let pixels = |page: &Image| {
        let pixels = page.decode().unwrap().into_owned();
        assert_eq!((page.width(), page.height()), pixels.dimensions());
        assert_eq!(page.omitted(), None);
        pixels
    };
    Image::from_bytes(file).unwrap().pages().unwrap().iter().map(pixels).collect()
}

fn picture(name: &str) -> RgbImage {
    pages_of(bytes_of(name)).remove(0)
}

/// The most that the mean of a channel differs in any square of 16 pixels. Renderers smooth edges
/// differently, but a missing letter or a shift of a few pixels shows.
fn distance(ours: &RgbImage, theirs: &RgbImage) -> u32 {
    assert_eq!(ours.dimensions(), theirs.dimensions());
    let mut sums = std::collections::HashMap::<_, i32>::new();
    for ((x, y, ours), theirs) in ours.enumerate_pixels().zip(theirs.pixels()) {
        for channel in 0..3 {
            *sums.entry((x / 16, y / 16, channel)).or_default() +=
                i32::from(ours[channel]) - i32::from(theirs[channel]);
        }
    }
    sums.values().map(|sum| sum.unsigned_abs() / 256).max().unwrap()
}

const CLOSE: u32 = 24;

#[test]
fn drawn_pages_look_as_in_pdfium() {
    for (name, count) in [("drawn", 2), ("boxes", 4), ("nested", 1), ("form", 1)] {
        let pages = pages_of(bytes_of(&format!("{name}.pdf")));
        assert_eq!(pages.len(), count);
        for (number, page) in (1..).zip(&pages) {
            let distance = distance(page, &picture(&format!("{name}-{number}.png")));
            assert!(distance <= CLOSE, "page {number} of {name} is {distance} off");
        }
    }
    let mut without_a_letter = picture("drawn-1.png");
    (35..65).for_each(|x| (20..65).for_each(|y| without_a_letter[(x, y)] = Rgb([255; 3])));
    assert!(distance(&without_a_letter, &picture("drawn-1.png")) > 2 * CLOSE);
}

#[test]
fn digits_after_a_euro_sign_stand_where_the_standard_metrics_put_them() {
    // The built-in sign is wider than those metrics. PDFium narrows it, and here it is left as it is.
    let digits = |name| crop_imm(&picture(name), 80, 0, 420, 350).to_image();
    assert!(distance(&digits("euro.pdf"), &digits("euro-1.png")) <= CLOSE);
}

#[test]
fn a_filled_field_without_an_appearance_shows_its_value() {
    // The place of the text is the viewer's choice, so only its extent and ink are compared.
    let ink = |page: &RgbImage| {
        let field = crop_imm(page, 25, 25, 450, 75).to_image();
        let columns = field.enumerate_pixels().filter(|it| it.2[0] < 128).map(|it| it.0);
        let columns = Vec::from_iter(columns);
        [
            columns.len() as f64,
            f64::from(columns.iter().max().unwrap() - columns.iter().min().unwrap()),
        ]
    };
    for (ours, theirs) in
        ink(&picture("form-unset.pdf")).into_iter().zip(ink(&picture("form-1.png")))
    {
        assert!((ours / theirs - 1.0).abs() < 0.1, "{ours} against {theirs}");
    }
}

#[test]
fn a_scan_has_the_pixels_of_its_picture() {
    let paper = picture("paper.png");
    assert!(
        pages_of(bytes_of("scan-deflate.pdf")) == [paper.clone(), paper.clone(), rotate90(&paper)]
    );
    for (scan, source) in [("jpeg", "paper.jpg"), ("fax", "fax.png"), ("jpeg2000", "paper.png")] {
        assert!(picture(&format!("scan-{scan}.pdf")) == picture(source), "{scan}");
    }
}

#[test]
fn text_over_a_coarse_background_is_not_drawn_as_a_scan() {
    let resources = format!("/Resources<</XObject<</X 5 0 R>>{HELVETICA}>>");
    let content = stream("", "q 72 0 0 72 0 0 cm /X Do Q BT /F 9 Tf 9 9 Td (Total) Tj ET");
    let slide = page(&resources, content, &[grey_picture(2, "", [200; 4])]);
    assert_eq!(pages_of(slide)[0].dimensions(), (200, 200));
    let resources =
        format!("/Resources<</XObject<</X 5 0 R>>/ExtGState<</G<</ca 0.15>>>>{HELVETICA}>>");
    let content = stream("", "BT /F 9 Tf 9 9 Td (Total) Tj ET /G gs 72 0 0 72 0 0 cm /X Do");
    let watermarked = page(&resources, content, &[grey_picture(100, "", [200; 10_000])]);
    assert_eq!(pages_of(watermarked)[0].dimensions(), (200, 200));
    let banner = Image::from_bytes(page("/MediaBox[0 0 7200 900]", stream("", ""), &[])).unwrap();
    assert_eq!((banner.width(), banner.height()), (4096, 512));
}

#[test]
fn a_model_answers_about_a_scan_as_about_its_png() {
    let model = load_exact(fixture("idefics3"), Backend::Auto);
    let ask = |name: &str| {
        let image = Image::from_bytes(bytes_of(name)).unwrap();
        let messages = [Message::new(Role::User).image(image).text("Total?")];
        let options = GenerationOptions { max_new_tokens: Some(8), ..Default::default() };
        let answer = model.generate(&messages, &options).unwrap().finish().unwrap();
        let state = model.embed(&messages, &Default::default()).unwrap().values;
        (model.count_tokens(&messages, &options).unwrap(), answer.text, state)
    };
    assert_eq!(ask("scan-one-page.pdf"), ask("paper.png"));
    assert_ne!(ask("scan-fax.pdf"), ask("paper.png"));
}

#[test]
fn packing_an_empty_password_and_junk_change_no_pixel() {
    let plain = pages_of(bytes_of("boxes.pdf"));
    for name in ["boxes-packed.pdf", "boxes-aes.pdf", "boxes-rc4.pdf"] {
        assert!(pages_of(bytes_of(name)) == plain, "{name}");
        let before = b"\xEF\xBB\xBFHTTP/1.1 200 OK\r\nContent-Type: application/pdf\r\n\r\n";
        let wrapped = [before, &bytes_of(name)[..], b"\0\0<html></html>"].concat();
        assert!(pages_of(wrapped) == plain, "{name} in junk");
    }
    let locked = Image::from_bytes(bytes_of("password.pdf"));
    assert_fails(locked, ErrorKind::InvalidImage, &["needs a password"]);
}

#[test]
fn each_page_has_its_own_hash_and_outlasts_the_parser() {
    // Together their instructions are more than the parser may keep.
    let kids = String::from_iter((0..6).map(|page| format!("{} 0 R ", 3 + 2 * page)));
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        format!("<</Type/Pages/Kids[{kids}]/Count 6/MediaBox[0 0 9 9]>>").into(),
    ];
    for page in 0..6 {
        let content = format!("{} g 0 0 9 9 re f{}", f64::from(page) / 5.0, " ".repeat(3 << 20));
        objects.push(format!("<</Type/Page/Contents {} 0 R>>", 4 + 2 * page).into());
        objects.push(stream("/Filter/FlateDecode", deflated(content)));
    }
    let pages = Image::from_bytes(file(&objects)).unwrap().pages().unwrap();
    assert_eq!(std::collections::HashSet::<_>::from_iter(pages.iter().map(Image::hash)).len(), 6);
    for page in [0, 1, 2, 3, 4, 5, 0] {
        assert_eq!(pages[page].decode().unwrap()[(9, 9)], Rgb([51 * page as u8; 3]));
    }
}

#[test]
fn a_cut_anywhere_before_the_end_mark_is_an_error() {
    for name in ["boxes.pdf", "boxes-packed.pdf", "scan-jpeg.pdf"] {
        let whole = bytes_of(name);
        for length in 5..whole.len() - "9\n%%EOF\n".len() {
            assert_fails(
                Image::from_bytes(&whole[..length]),
                ErrorKind::InvalidImage,
                &["truncated"],
            );
        }
    }
}

#[test]
fn every_filter_is_read() {
    let square = "0 0 36 72 re f";
    let lzw = weezl::encode::Encoder::with_tiff_size_switch(weezl::BitOrder::Msb, 8)
        .encode(square.as_bytes());
    let packed = deflated(square);
    let cases = [
        ("/LZWDecode", lzw.unwrap()),
        ("/RunLengthDecode", [&[13], square.as_bytes(), &[250, b' ', 128]].concat()),
        ("[/ASCIIHexDecode/FlateDecode]", (hex::encode(&packed) + ">").into()),
        ("/FlateDecode", packed[..packed.len() - 4].to_vec()),
    ];
    let half = RgbImage::from_fn(200, 200, |x, _| Rgb([if x < 100 { 0 } else { 255 }; 3]));
    for (filter, bytes) in cases {
        let content = stream(&format!("/Filter{filter}"), bytes);
        assert!(pages_of(page("", content, &[]))[0] == half, "{filter}");
    }
}

#[test]
fn damage_inside_a_page_is_an_error() {
    let packed = deflated(String::from_iter((0..99).map(|at| format!("{at} 0 1 1 re f "))));
    let mut changed = packed.clone();
    *changed.last_mut().unwrap() ^= 1;
    let content = |entries: &str, bytes: &[u8]| page("", stream(entries, bytes), &[]);
    let jpeg = bytes_of("paper.jpg");
    let in_colour = "/Subtype/Image/ColorSpace/DeviceRGB/BitsPerComponent 8/Width 203/Height 151";
    let as_jpeg = |bytes: &[u8]| showing(stream(&format!("{in_colour}/Filter/DCTDecode"), bytes));
    let fax = "/Filter/CCITTFaxDecode/DecodeParms<</K -1/Columns 64>>";
    let catalog = b"<</Type/Catalog/Pages 2 0 R>>".to_vec();
    let tree = b"<</Type/Pages/Kids[3 0 R 9 0 R]/Count 2>>".to_vec();
    let cases = [
        (content("/Filter/FlateDecode", &packed[..packed.len() / 2]), "cannot be unpacked"),
        (content("/Filter/FlateDecode", &changed), "cannot be unpacked"),
        (content("/Filter/BrotliDecode", b"0"), "unknown filter"),
        (content("", b"0 0 m 5 l 0 0 9 9 re f"), "break off"),
        (page("", "(no stream)".into(), &[]), "content is missing"),
        (page("/CropBox[80 80 90 90]", stream("", ""), &[]), "no area"),
        (page("/Resources<</XObject<</X 9 0 R>>>>", stream("", "/X Do"), &[]), "is missing"),
        (as_jpeg(&jpeg[..jpeg.len() / 2]), "truncated"),
        (as_jpeg(b"not a picture"), "cannot be decoded"),
        (showing(grey_picture(64, "", [0; 2000])), "cut short"),
        (showing(stream(in_colour, vec![0; 203 * 151 * 2])), "cut short"),
        (showing(grey_picture(64, fax, [0xFF])), "cut short"),
        (showing(grey_picture(64, "/Filter/JBIG2Decode", [7; 40])), "cannot be decoded"),
        (file(&[catalog, tree, "<</Type/Page>>".into()]), "1 of its 2 pages"),
    ];
    for (file, words) in cases {
        let pixels = Image::from_bytes(file).and_then(|image| image.to_rgb()).map(|_| words);
        assert_fails(pixels, ErrorKind::InvalidImage, &["PDF", words]);
    }
}

#[test]
fn what_cannot_be_drawn_is_reported() {
    let with_font = |font: &str, text: &str| {
        let content = stream("", format!("BT /F 9 Tf 9 9 Td {text} Tj ET"));
        page(&format!("/Resources<</Font<</F<</Type/Font{font}>>>>>>"), content, &[])
    };
    let japanese = "/Subtype/Type0/BaseFont/HeiseiMin-W3/Encoding/UniJIS-UCS2-H/DescendantFonts[<<\
        /Type/Font/Subtype/CIDFontType0/BaseFont/HeiseiMin-W3/FontDescriptor<</Flags 6>>\
        /CIDSystemInfo<</Registry(Adobe)/Ordering(Japan1)/Supplement 2>>>>]";
    let numbered = "/Subtype/Type0/BaseFont/Calibri/Encoding/Identity-H\
        /DescendantFonts[<</Type/Font/Subtype/CIDFontType2/BaseFont/Calibri>>]";
    let annotated = |entries: &str| {
        page(&format!("/Annots[<</Rect[0 0 50 20]{entries}>>]"), stream("", ""), &[])
    };
    let cases = [
        (with_font(japanese, "<54088A08>"), "characters"),
        (with_font(numbered, "<002A002B>"), "characters"),
        (with_font("/Subtype/Type9", "(Total)"), "a font that cannot be read"),
        (page("", stream("", "/Gone Do"), &[]), "missing or unusable"),
        (
            page(
                "/Resources<</Pattern<</P 5 0 R>>>>",
                stream("", "/Pattern cs /P scn 0 0 9 9 re f"),
                &[stream("/PaintType 1/BBox[0 0 9 9]/XStep 0.001/YStep 9", "0 0 9 9 re f")],
            ),
            "missing or unusable",
        ),
        (page("", stream("", "0 0 9 9 re paint"), &[]), "instructions"),
        (annotated("/Subtype/Ink"), "annotation"),
        (annotated("/Subtype/Widget/FT/Tx/V<FEFF54088A08>"), "characters"),
    ];
    for (file, words) in cases {
        let image = Image::from_bytes(file).unwrap();
        image.decode().unwrap();
        let warning = image.omitted().unwrap_or_default();
        assert!(
            warning.contains("page 1 of the PDF") && warning.contains(words),
            "{words}: {warning}"
        );
    }
    pages_of(with_font(japanese, "<00410042>"));
    for name in ["Arial", "Calibri"] {
        let font = format!("/Subtype/TrueType/BaseFont/{name}/Encoding/WinAnsiEncoding");
        assert!(pages_of(with_font(&font, "(Total\t1)"))[0].contains(&0), "{name}");
    }
    pages_of(annotated("/Subtype/Link"));
    pages_of(annotated("/Subtype/Widget/FT/Btn/V/Off/AS/Off/AP<</N<<>>>>"));
}
