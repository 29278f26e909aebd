//! Lark text for the compiler: written for patterns, vetted for callers' grammars.

use serde_json::Value;

use super::inline_schema::{self, Patterns};
use crate::error::{Result, bail};
use crate::limits::{CONSTRAINT_CHAIN, CONSTRAINT_NESTING};
use crate::sampler::constraint::pattern_size::{self, Words};

pub(super) const JSON_CAPTURE: &str = "%json ";

/// What Lark means by `common.ESCAPED_STRING`. llguidance's own lets newlines in.
const ESCAPED_STRING: &str = r#"/"([^"\\\n]|\\.)*"/"#;

pub(in crate::sampler::constraint) fn from_regex(pattern: &str) -> Result<Lark> {
    // `regex_to_lark` would drop it without a word.
    if pattern.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
        bail!(InvalidConstraint, "the regular expression ends in a lone backslash; double it");
    }
    pattern_size::check(pattern_size::size(pattern, Words::Unicode, ""))?;
    // Two slashes with nothing between them start a comment.
    let pattern = if pattern.is_empty() { "()" } else { pattern };
    Ok(Lark {
        text: format!("start: /{}/", llguidance::regex_to_lark(pattern, "")),
        schemas: Vec::new(),
    })
}

/// A grammar for the compiler.
pub(in crate::sampler::constraint) struct Lark {
    pub text: String,
    /// Its `%json` schemas as the caller wrote them. Each is captured under its index.
    pub schemas: Vec<String>,
}

/// The schema, if the grammar is nothing but `start: %json` and that.
pub(in crate::sampler::constraint) fn lone_schema(grammar: &str) -> Option<&str> {
    let body = grammar.trim_start().trim_start_matches('?').strip_prefix("start")?;
    let schema = body.trim_start().strip_prefix(':')?.trim_start().strip_prefix("%json")?;
    serde_json::from_str::<serde::de::IgnoredAny>(schema).ok().map(|_| schema)
}

/// Bounds the grammar, refuses the extensions that act on tokens rather than text, and readies
/// its inline schemas. Faults of syntax are left to the compiler, which says where they are.
pub(in crate::sampler::constraint) fn prepare(grammar: &str) -> Result<Lark> {
    let (mut schemas, mut owed_lines, mut patterns) = (Vec::new(), 0, Patterns::default());
    let mut prepared = String::with_capacity(grammar.len());
    let mut depth = Depth::default();
    let mut definitions = String::new();
    let mut previous = "";
    let mut rest = grammar;
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(piece_length(rest));
        rest = after;
        if piece == "%import" {
            let end = ["\n", "#", "//"].iter().filter_map(|end| rest.find(end)).min();
            let (import, after) = rest.split_at(end.unwrap_or(rest.len()));
            if let Some((name, others)) = take_escaped_string(import) {
                // At the end, so that errors give the caller's line numbers.
                definitions += &format!("\n{name}: {ESCAPED_STRING}");
                prepared += &others;
                rest = after;
                continue;
            }
        }
        if piece == "%json" {
            let (schema, text, after) = take_json(piece, rest)?;
            patterns.add(&schema);
            let schema =
                inline_schema::prepare(&schema).map_err(|fault| fault.within("in %json"))?;
            let index = schemas.len();
            prepared += &format!(" inline_json_{index} ");
            definitions += &format!(
                "\ninline_json_{index}[capture=\"{JSON_CAPTURE}{index}\"]: %json {schema}"
            );
            schemas.push(text.into());
            (rest, owed_lines) = (after, owed_lines + text.matches('\n').count());
            continue;
        }
        prepared.push_str(piece);
        match piece {
            // As many lines as before, so that errors further down give the caller's line numbers.
            "\n" => prepared += &"\n".repeat(std::mem::take(&mut owed_lines)),
            "%llguidance" | "%regex" => {
                let (settings, text, after) = take_json(piece, rest)?;
                if settings["allow_invalid_utf8"] == true {
                    bail!(
                        InvalidConstraint,
                        "answers are always UTF-8; remove \"allow_invalid_utf8\""
                    );
                }
                prepared += text;
                rest = after;
            }
            "<" => bail!(
                InvalidConstraint,
                "a grammar cannot name tokens with <...>; put the text in double quotes"
            ),
            "=" if matches!(previous, "stop" | "max_tokens" | "temperature") => bail!(
                InvalidConstraint,
                "the rule attribute {previous:?} cannot be enforced; remove it from the grammar"
            ),
            _ => depth.follow(piece)?,
        }
        if piece.starts_with('/') && !piece.starts_with("//") {
            let flags = rest.split(|letter: char| !letter.is_ascii_lowercase()).next();
            patterns.size += pattern_size::size(piece, Words::Unicode, flags.unwrap_or_default());
        }
        if !piece.trim().is_empty() {
            previous = piece;
        }
    }
    patterns.check()?;
    Ok(Lark { text: prepared + &definitions, schemas })
}

/// If what follows `%import` takes `ESCAPED_STRING`: its local name, and the import without it.
fn take_escaped_string(import: &str) -> Option<(&str, String)> {
    const NAME: &str = "ESCAPED_STRING";
    let imported = import.trim().strip_prefix("common")?.trim_start();
    if let Some(list) = imported.strip_prefix('(') {
        let names = list.strip_suffix(')')?.split(',').map(str::trim);
        let (taken, others): (Vec<_>, Vec<_>) = names.partition(|&name| name == NAME);
        let others =
            (!others.is_empty()).then(|| format!("%import common ({})", others.join(", ")));
        return Some((taken.first()?, others.unwrap_or_default()));
    }
    match imported.strip_prefix('.')?.strip_prefix(NAME)?.trim_start() {
        "" => Some((NAME, String::new())),
        alias => Some((alias.strip_prefix("->")?.trim_start(), String::new())),
    }
}

/// The length of the comment, string, pattern, word or single character that starts `text`.
fn piece_length(text: &str) -> usize {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if text.starts_with('#') || text.starts_with("//") {
        text.find('\n').unwrap_or(text.len())
    } else if text.starts_with(['"', '/']) {
        quoted_length(text.as_bytes())
    } else if text.starts_with(|c| c == '%' || is_word(c)) {
        text[1..].find(|c| !is_word(c)).map_or(text.len(), |length| length + 1)
    } else {
        text.ceil_char_boundary(1)
    }
}

fn quoted_length(text: &[u8]) -> usize {
    let mut end = 1;
    while end < text.len() && text[end] != text[0] {
        end += if text[end] == b'\\' { 2 } else { 1 };
    }
    text.len().min(end + 1)
}

/// The JSON value that follows a directive, its text, and the text after it.
fn take_json<'a>(directive: &str, text: &'a str) -> Result<(Value, &'a str, &'a str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let Some(Ok(value)) = values.next() else {
        bail!(
            InvalidConstraint,
            "{directive} in the grammar needs valid JSON after it; correct it"
        );
    };
    let (json, rest) = text.split_at(values.byte_offset());
    Ok((value, json, rest))
}

/// How deep the compiler could recurse on the text so far.
#[derive(Default)]
struct Depth {
    /// For each open bracket, the levels that it and the `~`s just before it add.
    brackets: Vec<usize>,
    negations: usize,
    deepest_in_rule: usize,
    chain_levels: usize,
}

impl Depth {
    fn follow(&mut self, piece: &str) -> Result<()> {
        match piece {
            " " | "\t" => return Ok(()),
            "~" => self.negations += 1,
            "(" | "[" | "{" => self.brackets.push(1 + self.negations),
            ")" | "]" | "}" => _ = self.brackets.pop(),
            ":" => {
                self.chain_levels += 1;
                self.deepest_in_rule = 0;
            }
            _ => {}
        }
        if piece != "~" {
            self.negations = 0;
        }
        let nesting = self.brackets.iter().sum::<usize>() + self.negations;
        self.chain_levels += nesting.saturating_sub(self.deepest_in_rule);
        self.deepest_in_rule = self.deepest_in_rule.max(nesting);
        CONSTRAINT_NESTING.check(
            nesting as u64,
            format_args!("the grammar is nested {nesting} levels deep"),
            "move inner parts to rules of their own",
        )?;
        CONSTRAINT_CHAIN.check(
            self.chain_levels as u64,
            format_args!("the grammar's rules could form a chain of {} levels", self.chain_levels),
            "use fewer rules",
        )
    }
}
