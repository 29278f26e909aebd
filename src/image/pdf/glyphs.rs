//! Which characters the built-in fonts have, and which glyphs of a page will not show.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use hayro::hayro_interpret::InterpreterSettings;
use hayro::hayro_interpret::font::{FontData, OutlineGlyph};
use hayro::hayro_interpret::hayro_cmap::BfString;

use crate::concurrency::threads::lock;

/// Codes 0x80 to 0x9F of WinAnsiEncoding, and 0x80 to 0xA0 of PDFDocEncoding. The other printable
/// codes are Latin-1's.
const WIN_ANSI: &str = "€\0‚ƒ„…†‡ˆ‰Š‹Œ\0Ž\0\0‘’“”•–—˜™š›œ\0žŸ";
const PDF_DOC: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\0€";

/// The built-in fonts that the renderer has asked for, by the address of their bytes.
#[derive(Default)]
pub(super) struct StandIns(Arc<Mutex<HashSet<usize>>>);

impl StandIns {
    pub(super) fn watch(&self, settings: &mut InterpreterSettings) {
        let (resolve, asked) = (settings.font_resolver.clone(), self.0.clone());
        settings.font_resolver = Arc::new(move |query| {
            resolve(query).inspect(|(font, _)| _ = lock(&asked).insert(address(font)))
        });
    }

    /// A font gives glyph 0 for a character that it lacks, and many lack tabs and spaces. A stand-in
    /// for a composite font gives whichever glyph has the character's number.
    pub(super) fn is_missing(&self, glyph: &OutlineGlyph) -> bool {
        let is_lacking = glyph.glyph_id().to_u32() == 0;
        let stands_in =
            || glyph.font_data().is_some_and(|it| lock(&self.0).contains(&address(&it.data)));
        if !is_lacking && !stands_in() {
            return false;
        }
        let is_lost = |letter: char| {
            let is_ink = !letter.is_whitespace() && !letter.is_control();
            is_ink && (is_lacking || (win_ansi(letter).is_none() && !PDF_DOC.contains(letter)))
        };
        match glyph.as_unicode() {
            Some(BfString::Char(letter)) => is_lost(letter),
            Some(BfString::String(letters)) => !letters.trim().is_empty(),
            None => !matches!(glyph.char_code(), 0x09 | 0x0A | 0x0D | 0x20 | 0xA0),
        }
    }
}

fn address(font: &FontData) -> usize {
    (**font).as_ref().as_ptr().addr()
}

pub(super) fn from_pdf_doc(code: u8) -> char {
    let special = code.checked_sub(0x80).and_then(|at| PDF_DOC.chars().nth(at.into()));
    special.unwrap_or(code.into())
}

pub(super) fn win_ansi(letter: char) -> Option<u8> {
    match letter {
        ' '..='~' | '¡'..='ÿ' => Some(letter as u8),
        _ if letter.is_whitespace() || letter.is_control() => Some(b' '),
        _ => WIN_ANSI.chars().position(|special| special == letter).map(|at| 0x80 + at as u8),
    }
}
