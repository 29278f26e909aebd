//! JSON as Python's `json.dumps` writes it, since models were trained on that.

use std::io::{Result, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use super::bounded::Bounded;

/// The arguments of `json.dumps`. Unlike there, the default leaves characters beyond ASCII as they are.
#[derive(Default)]
pub(super) struct Dumps {
    pub(super) indent: Option<String>,
    /// Between items, and after a key.
    pub(super) separators: Option<[String; 2]>,
    pub(super) ensure_ascii: bool,
    pub(super) sort_keys: bool,
}

impl Dumps {
    pub(super) fn write(&self, value: &impl Serialize) -> serde_json::Result<String> {
        let [between, after_key] = match &self.separators {
            Some([between, after_key]) => [&**between, after_key],
            None if self.indent.is_some() => [",", ": "],
            None => [", ", ": "],
        };
        let layout = Layout { dumps: self, between, after_key, depth: 0, has_items: false };
        let mut writer = serde_json::Serializer::with_formatter(Bounded::default(), layout);
        if self.sort_keys {
            let mut sorted = serde_json::to_value(value)?;
            sorted.sort_all_objects();
            sorted.serialize(&mut writer)?;
        } else {
            value.serialize(&mut writer)?;
        }
        Ok(writer.into_inner().into_text())
    }
}

struct Layout<'a> {
    dumps: &'a Dumps,
    between: &'a str,
    after_key: &'a str,
    depth: usize,
    /// Whether the innermost open list or object has any.
    has_items: bool,
}

impl Layout<'_> {
    fn open(&mut self, out: &mut (impl Write + ?Sized), bracket: &[u8]) -> Result<()> {
        (self.depth, self.has_items) = (self.depth + 1, false);
        out.write_all(bracket)
    }

    fn item(&self, out: &mut (impl Write + ?Sized), is_first: bool) -> Result<()> {
        out.write_all(if is_first { b"" } else { self.between.as_bytes() })?;
        self.new_line(out)
    }

    fn close(&mut self, out: &mut (impl Write + ?Sized), bracket: &[u8]) -> Result<()> {
        self.depth -= 1;
        if self.has_items {
            self.new_line(out)?;
        }
        out.write_all(bracket)
    }

    fn new_line(&self, out: &mut (impl Write + ?Sized)) -> Result<()> {
        let Some(indent) = &self.dumps.indent else { return Ok(()) };
        write!(out, "\n{}", indent.repeat(self.depth))
    }
}

impl Formatter for Layout<'_> {
    fn write_f64<W: Write + ?Sized>(&mut self, out: &mut W, number: f64) -> Result<()> {
        // Rust turns to an exponent at the same sizes, and gives it no plus and no leading zero.
        let text = format!("{number:?}");
        match text
            .split_once('e')
            .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
        {
            Some((digits, power)) => write!(out, "{digits}e{power:+03}"),
            None => out.write_all(text.as_bytes()),
        }
    }

    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> Result<()> {
        if !self.dumps.ensure_ascii {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|character| {
            // An escaped marker would stay in the prompt.
            if character <= '~' || super::escape::may_be_marker(character) {
                return write!(out, "{character}");
            }
            character.encode_utf16(&mut [0; 2]).iter().try_for_each(|it| write!(out, "\\u{it:04x}"))
        })
    }

    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> Result<()> {
        self.open(out, b"[")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, is_first: bool) -> Result<()> {
        self.item(out, is_first)
    }

    fn end_array_value<W: Write + ?Sized>(&mut self, _: &mut W) -> Result<()> {
        self.has_items = true;
        Ok(())
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> Result<()> {
        self.close(out, b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> Result<()> {
        self.open(out, b"{")
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, is_first: bool) -> Result<()> {
        self.item(out, is_first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> Result<()> {
        out.write_all(self.after_key.as_bytes())
    }

    fn end_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> Result<()> {
        self.end_array_value(out)
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> Result<()> {
        self.close(out, b"}")
    }
}
