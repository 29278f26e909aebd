//! Annotations that leave their looks to the viewer. Many programs fill in a form so, and the
//! renderer draws only stored appearances, so their text is set here, as a page to lay over theirs.

use std::fmt::Write;

use hayro::hayro_syntax::content::TypedIter;
use hayro::hayro_syntax::content::ops::TypedInstruction as Op;
use hayro::hayro_syntax::object::{self, Array, Dict, MaybeRef, Name, Object, Rect, Stream};
use hayro::hayro_syntax::page::Page;

use super::glyphs::{from_pdf_doc, win_ansi};
use super::loss::{Loss, Losses};
use crate::image::fault::{Decoded, Fault};

/// An annotation's flags `Hidden` and `NoView`.
const UNSEEN: u32 = 1 << 1 | 1 << 5;
const MULTILINE: u32 = 1 << 12;
const PASSWORD: u32 = 1 << 13;
/// Of the text in all of a page's fields.
const LONGEST_TEXT: usize = 100_000;
const DEEPEST_FIELD: usize = 32;
const USUAL_FONT_SIZE: f64 = 12.0;
/// Helvetica's widths and line spacing, roughly, in ems.
const LETTER_WIDTH: f64 = 0.58;
const LINE_HEIGHT: f64 = 1.15;
const PADDING: f64 = 2.0;

#[derive(Default)]
pub(super) struct Fields {
    instructions: String,
    pub(super) losses: Losses,
}

/// Those that are meant to be seen.
pub(super) fn annotations<'a>(page: &Page<'a>) -> impl Iterator<Item = Dict<'a>> + use<'a> {
    let all = page.raw().get::<Array<'a>>("Annots").into_iter();
    let xref = page.xref();
    all.flat_map(|all| all.raw_iter())
        .filter_map(move |item| match item {
            MaybeRef::Ref(id) => xref.get(id.into()),
            MaybeRef::NotRef(object) => object.into_dict(),
        })
        .filter(|annotation| annotation.get::<u32>("F").unwrap_or(0) & UNSEEN == 0)
}

/// The form that the renderer draws for an annotation.
pub(super) fn appearance<'a>(annotation: &Dict<'a>) -> Option<Stream<'a>> {
    match annotation.get::<Dict<'a>>("AP")?.get("N")? {
        Object::Dict(states) => {
            let chosen = annotation.get::<Name<'_>>("AS").and_then(|state| states.get(state));
            chosen.or_else(|| states.get("Off"))
        }
        other => other.into_stream(),
    }
}

impl Fields {
    /// The page's appearances have been surveyed.
    pub(super) fn of(page: &Page<'_>) -> Decoded<Self> {
        let (mut fields, mut length) = (Self::default(), 0);
        for annotation in annotations(page) {
            let stored = appearance(&annotation);
            let text = match annotation.get::<Name<'_>>("Subtype").as_deref() {
                Some(b"Widget") => unshown_value(&annotation, stored.as_ref()),
                _ if stored.is_some() => None,
                Some(b"FreeText") => annotation.get("Contents").and_then(text_of),
                Some(b"Link" | b"Popup") => None,
                _ => {
                    fields.losses.insert(Loss::Annotation);
                    None
                }
            };
            if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
                length += text.len();
                if length > LONGEST_TEXT {
                    return Err(Fault::unsupported("form fields with over 100,000 bytes of text"));
                }
                fields.set(&annotation, &text);
            }
        }
        Ok(fields)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.instructions.is_empty()
    }

    /// A file of one page, in the coordinates of `page`.
    pub(super) fn into_overlay(self, page: &Page<'_>) -> Option<Vec<u8>> {
        let (Rect { x0, y0, x1, y1 }, text) = (page.intersected_crop_box(), &self.instructions);
        let file = format!(
            "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n\
             2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n\
             3 0 obj <</Type/Page/MediaBox[{x0} {y0} {x1} {y1}]/Contents 4 0 R/Resources<</Font<</F\
             <</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>>> endobj\n\
             4 0 obj <</Length {}>> stream\n{text}\nendstream endobj\ntrailer <</Root 1 0 R>>\n",
            text.len()
        );
        (!self.is_empty()).then(|| file.into_bytes())
    }

    /// At the size that the field asks for, or smaller so that all of it fits.
    fn set(&mut self, annotation: &Dict<'_>, text: &str) {
        let Some(Rect { x0, y0, x1, y1 }) = annotation.get("Rect") else { return };
        let turn = annotation.get::<Dict<'_>>("MK").and_then(|looks| looks.get::<i32>("R"));
        let (matrix, width, height) = match turn.unwrap_or(0).rem_euclid(360) {
            90 => (format!("0 1 -1 0 {x1} {y0}"), y1 - y0, x1 - x0),
            180 => (format!("-1 0 0 -1 {x1} {y1}"), x1 - x0, y1 - y0),
            270 => (format!("0 -1 1 0 {x0} {y1}"), y1 - y0, x1 - x0),
            _ => (format!("1 0 0 1 {x0} {y0}"), x1 - x0, y1 - y0),
        };
        // Forms keep their own records in fields of no size.
        if width.min(height) <= PADDING {
            return;
        }
        let wraps = flags(annotation) & MULTILINE != 0 || inherited(annotation, "FT").is_none();
        let mut size = font_size(annotation).unwrap_or(USUAL_FONT_SIZE).min(height);
        let lines = loop {
            let columns = ((width - PADDING) / (LETTER_WIDTH * size)) as usize;
            let lines = lines(text, if wraps { columns } else { usize::MAX });
            let fits = lines.len() as f64 * LINE_HEIGHT * size <= height
                && lines.iter().all(|line| line.chars().count() <= columns);
            if fits || size < 2.0 {
                break lines;
            }
            size *= 0.9;
        };
        let leading = LINE_HEIGHT * size;
        let top = if wraps { height } else { (height + lines.len() as f64 * leading) / 2.0 };
        let start = top + 0.2 * size;
        let mut set = format!("q {matrix} cm BT /F {size} Tf {leading} TL {PADDING} {start} Td");
        for line in lines {
            let codes = Vec::from_iter(line.chars().map(|letter| {
                win_ansi(letter).unwrap_or_else(|| {
                    self.losses.insert(Loss::Characters);
                    b' '
                })
            }));
            let _ = write!(set, " <{}> '", hex::encode(codes));
        }
        self.instructions += &(set + " ET Q\n");
    }
}

fn unshown_value(widget: &Dict<'_>, stored: Option<&Stream<'_>>) -> Option<String> {
    let value = inherited(widget, "V")?;
    match &*inherited(widget, "FT")?.into_name()? {
        b"Btn" => {
            let state = widget.get::<Name<'_>>("AS").or(value.into_name())?;
            (stored.is_none() && *state != *b"Off").then(|| "X".into())
        }
        _ if flags(widget) & PASSWORD != 0 || stored.is_some_and(shows_something) => None,
        b"Tx" => text_of(value),
        b"Ch" => {
            let chosen = text_of(value)?;
            // A choice may be a pair: what is stored, and what is shown.
            let choices = inherited(widget, "Opt").and_then(Object::into_array);
            let shown = choices.iter().flat_map(Array::filter_iter::<Array<'_>>).find_map(|pair| {
                let mut pair = pair.iter().map(text_of);
                pair.next()?.filter(|stored| *stored == chosen).and(pair.next()?)
            });
            shown.or(Some(chosen))
        }
        _ => None,
    }
}

/// A program that fills a field in may leave it the appearance of an empty one.
fn shows_something(appearance: &Stream<'_>) -> bool {
    let bytes = appearance.decoded_data().unwrap_or_default();
    let mut operations = TypedIter::new(&bytes);
    while let Some(operation) = operations.next() {
        match operation {
            Op::ShowText(text) if text.0.as_bytes().is_empty() => {}
            Op::ShowText(_) | Op::ShowTexts(_) | Op::XObject(_) | Op::InlineImage(_) => {
                return true;
            }
            Op::NextLineAndShowText(_) | Op::ShowTextWithParameters(_) => return true,
            _ => {}
        }
    }
    false
}

fn inherited<'a>(field: &Dict<'a>, key: &str) -> Option<Object<'a>> {
    let family = std::iter::successors(Some(field.clone()), |field| field.get("Parent"));
    family.take(DEEPEST_FIELD).find_map(|field| field.get(key))
}

fn flags(field: &Dict<'_>) -> u32 {
    inherited(field, "Ff").and_then(Object::into_i32).unwrap_or(0) as u32
}

fn font_size(field: &Dict<'_>) -> Option<f64> {
    let style: object::String<'_> = inherited(field, "DA")?.into_string()?;
    let mut operations = TypedIter::new(style.as_bytes());
    loop {
        if let Op::TextFont(font) = operations.next()? {
            return Some(font.1.as_f64()).filter(|size| (1.0..1000.0).contains(size));
        }
    }
}

fn text_of(value: Object<'_>) -> Option<String> {
    if let Object::Array(several) = &value {
        let texts = several.iter::<object::String<'_>>().map(Object::String).filter_map(text_of);
        return Some(Vec::from_iter(texts).join(", "));
    }
    Some(match value.into_string()?.as_bytes() {
        [0xFE, 0xFF, pairs @ ..] => {
            let units = pairs.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair));
            String::from_utf16_lossy(&Vec::from_iter(units))
        }
        [0xEF, 0xBB, 0xBF, text @ ..] => String::from_utf8_lossy(text).into(),
        codes => codes.iter().copied().map(from_pdf_doc).collect(),
    })
}

/// Broken at spaces.
fn lines(text: &str, columns: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in text.replace("\r\n", "\n").split(['\r', '\n']) {
        let (mut line, mut length) = (String::new(), 0);
        for word in paragraph.split_inclusive(' ') {
            if length > 0 && length + word.chars().count() > columns {
                lines.push(std::mem::take(&mut line));
                length = 0;
            }
            line += word;
            length += word.chars().count();
        }
        lines.push(line);
    }
    lines
}
