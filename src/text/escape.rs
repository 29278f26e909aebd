//! Keeps users' text from spelling control tokens.
//!
//! A marker character goes inside each would-be control token before the template is rendered, and
//! comes out once the real control tokens have been cut from the prompt. What is left is tokenised
//! whole, so merges still cross the border between the template's text and the user's.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use crate::error::{Result, error};

/// Noncharacters, and private-use characters.
const MARKERS: [RangeInclusive<char>; 2] = ['\u{fdd0}'..='\u{fdef}', '\u{f0000}'..=char::MAX];

pub(super) struct Escaper {
    /// Sorted, and none starts with another, so a binary search finds the only possible match.
    controls: Vec<String>,
}

impl Escaper {
    pub(super) fn new(controls: impl Iterator<Item = String>) -> Self {
        let mut controls: Vec<_> = controls.filter(|control| !control.is_empty()).collect();
        controls.sort();
        controls.dedup_by(|later, earlier| later.starts_with(earlier.as_str()));
        Self { controls }
    }

    pub(super) fn escape(&self, text: &str, marker: char) -> String {
        // Templates trim and join texts, so a control token could be finished by what follows.
        let end = text.trim_end().len();
        let mut escaped = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            escaped.push(character);
            if self.starts(&text[at..]) || (at < end && self.could_start(&text[at..end])) {
                escaped.push(marker);
            }
        }
        escaped
    }

    fn starts(&self, text: &str) -> bool {
        let after = self.controls.partition_point(|control| control.as_str() <= text);
        self.controls[..after].last().is_some_and(|control| text.starts_with(control))
    }

    fn could_start(&self, text: &str) -> bool {
        let first = self.controls.partition_point(|control| control.as_str() < text);
        self.controls.get(first).is_some_and(|control| control.starts_with(text))
    }
}

pub(super) fn may_be_marker(character: char) -> bool {
    MARKERS.iter().any(|markers| markers.contains(&character))
}

/// The first marker that none of the texts holds.
pub(super) fn unused_marker<'a>(texts: impl Iterator<Item = &'a str>) -> Result<char> {
    let used: HashSet<char> = texts.flat_map(str::chars).filter(|&c| c >= '\u{fdd0}').collect();
    MARKERS.into_iter().flatten().find(|marker| !used.contains(marker)).ok_or_else(|| {
        error!(InvalidArgument, "the messages hold every private-use character; remove some")
    })
}
