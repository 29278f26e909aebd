//! A fuzzer's bytes as choices, so that most inputs get past the first check.

use serde_json::{Map, Value, json};

/// Pieces of prompts, patterns and grammars.
const WORDS: &[&str] = &[
    "a",
    "é",
    "🦀",
    " ",
    "\n",
    "\r\n",
    "\0",
    "\u{feff}",
    "\u{fdd0}",
    "<",
    ">",
    "<image>",
    "<|im_",
    "end|>",
    "<|image_pad|>",
    "<start_of_image>",
    "</s>",
    "[INST]",
    "{{",
    "{%",
    "start: ",
    "\nx: ",
    "X",
    "x",
    ":",
    "\"",
    "\"a\"",
    "/",
    "\\",
    "|",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "*",
    "+",
    "?",
    "~",
    "&",
    "..",
    ",",
    "=",
    "->",
    "#",
    "//",
    "{2,9}",
    "{99999}",
    "[a-z]",
    "\\d",
    ".",
    "^",
    "$",
    "0",
    "%import common",
    ".ESCAPED_STRING",
    ".NUMBER",
    "%ignore ",
    "%json ",
    "%regex ",
    "%llguidance ",
    "{\"type\":\"array\"}",
    "{\"substring_words\":\"a b\"}",
    "lazy",
    "#/$defs/a",
];

/// Keywords of schemas, and their usual values.
const KEYS: &[&str] = &[
    "type",
    "a",
    "b",
    "properties",
    "required",
    "items",
    "prefixItems",
    "additionalProperties",
    "patternProperties",
    "$ref",
    "$defs",
    "$id",
    "allOf",
    "anyOf",
    "oneOf",
    "enum",
    "const",
    "pattern",
    "format",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "x-guidance",
    "object",
    "array",
    "string",
    "integer",
    "number",
    "date",
    "#",
    "#/$defs/a",
    "1",
    "4294967295",
];

const NUMBERS: &[f64] = &[
    0.0,
    1.0,
    2.0,
    3.0,
    5.0,
    16.0,
    17.0,
    64.0,
    255.0,
    256.0,
    1e3,
    4096.0,
    65_536.0,
    1e6,
    16_777_216.0,
    4_294_967_295.0,
    4_294_967_296.0,
    9e18,
    1.8e19,
    -1.0,
    -2.0,
    -9e18,
    0.5,
    0.001,
    1e-40,
    1e38,
    1e300,
];

/// Gives zeros once its bytes run out.
pub struct Dice<'a>(pub &'a [u8]);

impl<'a> Dice<'a> {
    pub fn bytes(&mut self, count: usize) -> &'a [u8] {
        self.0.split_off(..count.min(self.0.len())).unwrap()
    }

    pub fn below(&mut self, end: usize) -> usize {
        let bytes = self.bytes(if end > 256 { 2 } else { 1 });
        bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)) % end
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Fewer than `end` things.
    pub fn some<T>(&mut self, end: usize, mut each: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(end)).map(|_| each(self)).collect()
    }

    pub fn text(&mut self) -> String {
        let piece = |dice: &mut Self| match WORDS.get(dice.below(WORDS.len() + 8)) {
            Some(word) => word.to_string(),
            None => String::from_utf8_lossy(dice.bytes(3)).into(),
        };
        self.some(16, piece).concat()
    }

    pub fn number(&mut self) -> Value {
        match self.pick(NUMBERS) {
            whole if whole.fract() != 0.0 || whole > 1e20 => json!(whole),
            whole if whole < 0.0 => json!(whole as i64),
            whole => json!(whole as u64),
        }
    }

    pub fn json(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 7 } else { 10 }) {
            0..=2 => self.number(),
            3 => self.pick(&[json!(true), json!(false), Value::Null]),
            4 => self.text().into(),
            5 | 6 => self.pick(KEYS).into(),
            7 => self.some(4, |dice| dice.json(depth - 1)).into(),
            _ => self.object(depth),
        }
    }

    pub fn object(&mut self, depth: usize) -> Value {
        Map::from_iter(self.some(4, |dice| (dice.pick(KEYS).into(), dice.json(depth - 1)))).into()
    }

    /// Replaces or removes one of the document's values, or gives an object one of `new_keys`.
    pub fn edit(&mut self, document: &mut Value, new_keys: &[&str]) {
        let mut pointers = vec![String::new()];
        for at in 0.. {
            let Some(pointer) = pointers.get(at).cloned() else { break };
            let keys = match document.pointer(&pointer) {
                Some(Value::Object(fields)) => Vec::from_iter(fields.keys().take(60).cloned()),
                Some(Value::Array(items)) => {
                    (0..items.len().min(6)).map(|at| at.to_string()).collect()
                }
                _ => continue,
            };
            pointers.extend(keys.iter().map(|key| format!("{pointer}/{key}")));
        }
        let Some(place) = document.pointer_mut(&self.pick(&pointers)) else { return };
        match place {
            Value::Object(fields) if self.below(4) > 0 => {
                let key = self.pick(new_keys);
                if fields.remove(key).is_none() {
                    fields.insert(key.into(), self.json(1));
                }
            }
            Value::String(text) if self.below(2) > 0 => {
                let at = text.floor_char_boundary(self.below(text.len() + 1));
                text.insert_str(at, &self.text());
            }
            _ => *place = self.json(2),
        }
    }
}
