//! PDF files that are small and would take much, in a process that may have 1 GB and a few minutes.
#![cfg(all(target_os = "linux", feature = "pdf"))]

use std::fs;

use serde_json::json;

use self::pdf_writer::*;
use super::batch::Job;
use super::*;

#[path = "../../src/image/tests/pdf_writer.rs"]
mod pdf_writer;

const TWICE: &str = "/Filter[/FlateDecode/FlateDecode]";

/// The rows of a batch that has a message for each of `parts`.
fn answers(files: &[Vec<u8>], parts: impl Iterator<Item = Value>) -> Vec<Value> {
    let row = |part| json!({ "messages": [{ "role": "user", "content": [part] }] });
    let job = Job::new(String::from_iter(parts.map(|part| format!("{}\n", row(part)))));
    for (index, file) in files.iter().enumerate() {
        fs::write(job.path(&format!("{index}.pdf")), file).unwrap();
    }
    let batch = job.command_for(
        "qwen2_vl",
        "out",
        &["--threads", "1", "--max-image-tokens", "1", "--max-new-tokens", "1"],
    );
    let mut capped = Command::new("sh");
    capped.args(["-c", "ulimit -v 1000000 && ulimit -t 300 && exec \"$@\"", "sh"]);
    let outcome = run(capped.arg(batch.get_program()).args(batch.get_args()));
    assert!(matches!(outcome.code, Some(0 | 2)), "{:?}: {}", outcome.code, outcome.stderr);
    job.rows("out")
}

/// Two gigabytes of zeros, deflated twice. Each flushed block stands alone, so it can be repeated.
fn bomb() -> Vec<u8> {
    let mut block = Vec::with_capacity(1 << 20);
    let mut deflater = flate2::Compress::new(flate2::Compression::best(), false);
    deflater.compress_vec(&vec![0; 1 << 20], &mut block, flate2::FlushCompress::Full).unwrap();
    deflated([&[0x78, 0x9C], &block.repeat(2048)[..]].concat())
}

/// Objects that each use the next, by the name `X` among their resources of this `kind`.
fn chain(kind: &str, entries: &str, content: &str, levels: usize) -> Vec<u8> {
    let resources = |next: usize| format!("/Resources<</{kind}<</X {next} 0 R>>>>");
    let link = |level| stream(&format!("{entries}{}", resources(level + 6)), content);
    let links = Vec::from_iter((0..levels).map(link).chain([stream(entries, "0 0 9 9 re f")]));
    page(&resources(5), stream("", content), &links)
}

#[test]
fn costly_pdfs_are_refused_by_name_and_the_batch_goes_on() {
    let bomb = bomb();
    let drawing = |content: &str| {
        page("/MediaBox[0 0 900 900]", stream("/Filter/FlateDecode", deflated(content)), &[])
    };
    let form = "/Subtype/Form/BBox[0 0 72 72]";
    let tile = |step: &str| {
        format!("/PatternType 1/PaintType 1/TilingType 1/BBox[0 0 9 9]/XStep {step}/YStep {step}")
    };
    let tiled = |times: usize| format!("/Pattern cs /X scn {}", "0 0 9 9 re f ".repeat(times));
    let font = "/Resources<</Font<</F<</Subtype/TrueType/FontDescriptor<</FontFile2 5 0 R>>>>>>>>";
    let tree = |entries: String| {
        file(&["<</Type/Catalog/Pages 2 0 R>>".into(), format!("<</Type/Pages{entries}>>").into()])
    };
    let jpeg_2000 =
        [&b"\xFF\x4F\xFF\x51\0\x29\0\0\0\0\xEA\x60\0\0\xEA\x60"[..], &[0; 30], b"\xFF\xD9"]
            .concat();
    let wide_fax = "/Filter/CCITTFaxDecode/DecodeParms<</K -1/Columns 2000000000>>";
    let cases = [
        (page("/MediaBox[0 0 1000000 1000000]", stream("", ""), &[]), "inches"),
        (page("/UserUnit 75000", stream("", ""), &[]), "inches"),
        (showing(grey_picture(60_000, "", [0])), "image_pixels"),
        (showing(grey_picture(15_000, "/Filter/JBIG2Decode", [0])), "memory"),
        (showing(grey_picture(9, "/Filter/JPXDecode", jpeg_2000)), "image_pixels"),
        (showing(grey_picture(9, wide_fax, [0xFF; 9])), "image_pixels"),
        (showing(grey_picture(9, TWICE, &bomb)), "unpacks to over"),
        (page("", stream(TWICE, &bomb), &[]), "unpacks to over"),
        (
            page(font, stream("", "BT /F 9 Tf (a) Tj ET"), &[stream(TWICE, &bomb)]),
            "unpacks to over",
        ),
        (
            page("", stream("", ""), &[stream(&format!("/Type/ObjStm{TWICE}"), &bomb)]),
            "unpacks to over",
        ),
        (
            page("", stream("", ""), &[stream(&format!("/W[1 2 1]{TWICE}"), &bomb)]),
            "unpacks to over",
        ),
        (chain("XObject", form, "/X Do", 1000), "24 levels"),
        (showing(stream(form, "/X Do")), "24 levels"),
        (chain("XObject", form, &"/X Do ".repeat(10), 20), "pdf_page_steps"),
        (chain("Pattern", &tile("9"), &tiled(1), 1000), "24 levels"),
        (chain("Pattern", &tile("9"), &tiled(10), 20), "pdf_page_steps"),
        (chain("Pattern", &tile("0.005"), &tiled(1), 0), "pdf_page_steps"),
        (drawing(&"0 0 900 900 re f ".repeat(20_000)), "pdf_page_steps"),
        (drawing("[0.1] 0 d 0 0 m 900000000 9 l S"), "pdf_page_steps"),
        (drawing(&format!("BT ({}) Tj ET", "a".repeat(4_000_000))), "pdf_page_bytes"),
        (drawing("0 0 m 99999999999999 5 5 99999999999999 9 9 c S"), "drawing the PDF page"),
        (
            drawing(&format!("0 0 m {}f", "2000000000 5 5 2000000000 9 9 c ".repeat(20_000))),
            "drawing the PDF page",
        ),
        (drawing(&"0 0 m 600 9 l 300 700 l W n ".repeat(200_000)), "drawing the PDF page"),
        (tree("/Kids[]/Count 2000000000".into()), "65536 pages"),
        (tree(format!("/Count 1/Kids[{}]", "<<>>".repeat(70_000))), "65536 pages"),
        (tree(format!("/Count 1/Kids[{}]", "<<>>".repeat(2_100_000))), "2000000 objects"),
    ];
    let sound =
        page(&format!("/Resources<<{HELVETICA}>>"), stream("", "BT /F 9 Tf (a) Tj ET"), &[]);
    let files = Vec::from_iter(cases.iter().map(|(file, _)| file.clone()).chain([sound]));
    let parts =
        (0..files.len()).map(|index| json!({ "type": "image", "path": format!("{index}.pdf") }));
    let rows = answers(&files, parts);
    for (row, (_, words)) in rows.iter().zip(&cases) {
        assert!(
            row["error"]["message"].as_str().is_some_and(|it| it.contains(words)),
            "{words}: {row}"
        );
    }
    assert!(rows[cases.len()]["result"].is_object(), "{}", rows[cases.len()]);
}

#[test]
fn the_pages_of_a_long_file_are_not_kept() {
    // A comment of 6 MB on each page is 1.2 GB in all.
    let content =
        stream("/Filter/FlateDecode", deflated(format!("0 0 9 9 re f %{}", "a".repeat(6 << 20))));
    let kids = "<</Type/Page/Contents 3 0 R>>".repeat(200);
    let tree = format!("<</Type/Pages/Count 200/MediaBox[0 0 18 18]/Kids[{kids}]>>");
    let long = file(&["<</Type/Catalog/Pages 2 0 R>>".into(), tree.into(), content]);
    let rows = answers(&[long], [json!({ "type": "image", "path": "0.pdf" })].into_iter());
    assert!(rows[0]["result"].is_object(), "{}", rows[0]);
}
