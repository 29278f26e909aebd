//! PDF files that no ordinary program would write.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;

pub const HELVETICA: &str = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>";

/// Its objects are numbered from 1, and the first is the catalog.
pub fn file(objects: &[Vec<u8>]) -> Vec<u8> {
    let mut file = b"%PDF-1.7\n".to_vec();
    let mut index = format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1);
    for (number, object) in (1..).zip(objects) {
        index += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{number} 0 obj\n").as_bytes(), object, b"\nendobj\n"].concat());
    }
    index += &format!("trailer <</Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len());
    [file, index.into()].concat()
}

/// A page of an inch square, unless `entries` say otherwise. `others` are numbered from 5.
pub fn page(entries: &str, content: Vec<u8>, others: &[Vec<u8>]) -> Vec<u8> {
    let first = [
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        "<</Type/Pages/Kids[3 0 R]/Count 1/MediaBox[0 0 72 72]>>".into(),
        format!("<</Type/Page/Contents 4 0 R{entries}>>").into(),
        content,
    ];
    file(&[&first, others].concat())
}

/// A page that `object`, a picture or a form, fills.
pub fn showing(object: Vec<u8>) -> Vec<u8> {
    page("/Resources<</XObject<</X 5 0 R>>>>", stream("", "72 0 0 72 0 0 cm /X Do"), &[object])
}

pub fn stream(entries: &str, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!("<<{entries}/Length {}>>\nstream\n", bytes.as_ref().len());
    [head.as_bytes(), bytes.as_ref(), b"\nendstream"].concat()
}

pub fn grey_picture(side: u32, entries: &str, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let size = format!("/Width {side}/Height {side}");
    stream(
        &format!("/Subtype/Image/ColorSpace/DeviceGray/BitsPerComponent 8{size}{entries}"),
        bytes,
    )
}

pub fn deflated(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}
