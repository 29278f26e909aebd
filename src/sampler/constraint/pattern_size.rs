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

/// The number of plain characters that would cost as much.
pub(super) fn size(pattern: &str, words: Words, ignores_case: bool) -> usize {
    let sets_the_flag =
        |group: &str| group.chars().take_while(char::is_ascii_alphabetic).any(|flag| flag == 'i');
    let ignores_case = ignores_case || pattern.split("(?").skip(1).any(sets_the_flag);
    let (mut size, mut brackets, mut characters) = (0, 0usize, pattern.chars().peekable());
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|_| character == '\\');
        let may_be_wide = match (character, escaped) {
            (_, Some('p' | 'P')) => true,
            _ if brackets == 0 => false,
            (_, Some(letter)) => "DSWUuwx".contains(letter),
            ('-', _) => characters.peek().is_some_and(|end| !end.is_ascii()),
            _ => character == '[',
        };
        size += match (character, escaped) {
            _ if ignores_case && may_be_wide => FOLDED_CLASS,
            (_, Some('p' | 'P')) => UNICODE_CLASS,
            (_, Some('w' | 'W')) if words == Words::Unicode => UNICODE_CLASS,
            (_, Some('d' | 'D' | 's' | 'S' | 'w' | 'W')) => 4 * OPERATOR,
            _ if ignores_case || ".?*+{[(".contains(character) => OPERATOR,
            _ => 1,
        };
        match character {
            '[' => brackets += 1,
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
