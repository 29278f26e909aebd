//! What a pattern will cost to compile, judged from its text.
//!
//! The compiler writes out every class of a pattern before it counts anything: `\w` alone becomes
//! 6 KB. Where case is ignored, it also visits each character of a class.

use crate::error::Result;
use crate::limits::CONSTRAINT_BYTES;

/// Each in plain characters.
const OPERATOR: usize = 4;
const UNICODE_CLASS: usize = 64;
const FOLDED_CLASS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Words {
    /// `\w` has the letters of every script.
    Unicode,
    Ascii,
}

/// The number of plain characters that would cost as much. `flags` are those that follow it in a grammar.
pub(super) fn size(pattern: &str, words: Words, flags: &str) -> usize {
    let has_flag = |flag: char| {
        let is_set = |group: &str| {
            group.chars().take_while(char::is_ascii_alphabetic).any(|set| set == flag)
        };
        pattern.split("(?").skip(1).any(is_set)
    };
    let (ignores_case, has_comments) =
        (flags.contains('i') || has_flag('i'), flags.contains('x') || has_flag('x'));
    let (mut size, mut brackets, mut characters) = (0, 0usize, pattern.char_indices());
    while let Some((at, character)) = characters.next() {
        let escaped =
            if character == '\\' { characters.next().map(|(_, letter)| letter) } else { None };
        let may_be_wide = match escaped {
            Some('p' | 'P') => true,
            Some(letter) => brackets > 0 && "DSWUuwx".contains(letter),
            None => brackets > 0 && character == '[',
        };
        size += match (character, escaped) {
            _ if ignores_case && may_be_wide => FOLDED_CLASS,
            (_, Some('p' | 'P')) => UNICODE_CLASS,
            (_, Some('w' | 'W')) if words == Words::Unicode => UNICODE_CLASS,
            (_, Some('d' | 'D' | 's' | 'S' | 'w' | 'W')) => 4 * OPERATOR,
            // It may end a range.
            _ if ignores_case => {
                OPERATOR + escaped.unwrap_or(character) as usize * FOLDED_CLASS / (1 << 20)
            }
            _ if ".?*+{[(".contains(character) => OPERATOR,
            _ => 1,
        };
        match character {
            '[' => brackets += 1,
            // In a comment, or first in its class, it closes nothing.
            ']' if has_comments || pattern[..at].ends_with(['[', '^']) => {}
            ']' => brackets = brackets.saturating_sub(1),
            _ => {}
        }
    }
    size
}

/// For the sum of one constraint's patterns.
pub(super) fn check(size: usize) -> Result<()> {
    CONSTRAINT_BYTES.check(
        size as u64,
        format_args!(
            "the constraint's patterns come to {size} bytes once their classes are written out"
        ),
        r"shorten them, as with \w{100} for a hundred of \w",
    )
}
