//! A closed set of words: an enum, a list of choices, the booleans or null.

use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

use bigdecimal::BigDecimal;

use crate::sampler::constraint::Lexicon;

/// Past this many words, a word's longest first token stands in for the tokenizer's own.
const MOST_TOKENISED: usize = 1000;

pub(in crate::sampler::constraint) struct Words {
    /// In JSON they stand between quotes.
    pub is_string: bool,
    /// As the caller spells them, and escaped if the answer is JSON.
    members: Vec<String>,
    exact: Vec<Entry>,
    /// The members and their synonyms in any letter case, but for those that two would share.
    folded: Vec<Entry>,
    openings: OnceLock<HashSet<Vec<u8>>>,
}

struct Entry {
    key: Vec<u8>,
    text: String,
    member: usize,
}

/// The entries that start with the bytes so far.
#[derive(Clone, Copy)]
pub(in crate::sampler::constraint) struct Span {
    from: u32,
    to: u32,
    pub is_folded: bool,
}

impl Words {
    pub fn of_strings(members: Vec<String>) -> Self {
        Self::new(true, members, &[])
    }

    pub fn of_booleans(flags: &[bool]) -> Self {
        let synonyms = flags.iter().map(|&flag| if flag { "yes" } else { "no" }).zip(0..);
        Self::new(false, flags.iter().map(bool::to_string).collect(), &Vec::from_iter(synonyms))
    }

    pub fn of_null() -> Self {
        Self::new(false, vec!["null".into()], &[("none", 0), ("n/a", 0), ("", 0)])
    }

    pub fn of_number(number: &BigDecimal) -> Self {
        Self::new(false, vec![number.to_plain_string()], &[])
    }

    fn new(is_string: bool, members: Vec<String>, synonyms: &[(&str, usize)]) -> Self {
        let own = members.iter().map(String::as_str).zip(0..);
        let exact = BTreeMap::from_iter(own);
        let mut folded: BTreeMap<Vec<u8>, Option<(String, usize)>> = BTreeMap::new();
        for (text, member) in
            exact.iter().map(|(&text, &member)| (text, member)).chain(synonyms.iter().copied())
        {
            // Bytes are compared without ASCII case. Other letters need an entry for each case.
            for text in cases(text) {
                let entry =
                    folded.entry(text.to_ascii_lowercase().into()).or_insert(Some((text, member)));
                entry.take_if(|(_, other)| *other != member);
            }
        }
        let folded = folded
            .into_iter()
            .filter_map(|(key, entry)| entry.map(|(text, member)| Entry { key, text, member }));
        let exact = exact.into_iter().map(|(text, member)| Entry {
            key: text.into(),
            text: text.into(),
            member,
        });
        Self {
            is_string,
            exact: exact.collect(),
            folded: folded.collect(),
            members,
            openings: OnceLock::new(),
        }
    }

    pub fn is_null(&self) -> bool {
        !self.is_string && self.members == ["null"]
    }

    pub fn members(&self) -> &[String] {
        &self.members
    }

    pub fn start(&self, is_folded: bool) -> Option<Span> {
        let entries = if is_folded { &self.folded } else { &self.exact };
        (!entries.is_empty()).then_some(Span { from: 0, to: entries.len() as u32, is_folded })
    }

    /// `depth` is how many bytes came before.
    pub fn step(&self, span: Span, depth: usize, byte: u8) -> Option<Span> {
        let byte = Some(if span.is_folded { byte.to_ascii_lowercase() } else { byte });
        let entries = self.entries(span);
        let from = entries.partition_point(|entry| entry.key.get(depth).copied() < byte);
        let to = entries.partition_point(|entry| entry.key.get(depth).copied() <= byte);
        (from < to).then_some(Span {
            from: span.from + from as u32,
            to: span.from + to as u32,
            ..span
        })
    }

    /// Whether some entry has `byte` there in that very case.
    pub fn spells(&self, span: Span, depth: usize, byte: u8) -> bool {
        self.entries(span).iter().any(|entry| entry.text.as_bytes().get(depth) == Some(&byte))
    }

    /// The member that the `length` bytes so far stand for.
    pub fn member(&self, span: Span, length: usize) -> Option<&str> {
        let first = self.entries(span).first().filter(|entry| entry.key.len() == length)?;
        Some(&self.members[first.member])
    }

    pub fn members_in(&self, span: Span) -> impl Iterator<Item = &str> {
        self.entries(span).iter().map(|entry| self.members[entry.member].as_str())
    }

    /// Whether a model that means one of the words would start it with this token. A shorter
    /// token starts many other words too, and its probability says little about these.
    pub fn opens_with(&self, token: &[u8], lexicon: &Lexicon) -> bool {
        let openings = self.openings.get_or_init(|| {
            let (trie, mut openings) = (lexicon.trie(), HashSet::new());
            for entry in self.exact.iter().chain(&self.folded) {
                let is_own = entry.text == self.members[entry.member];
                for (index, text) in cases(&entry.text).into_iter().enumerate() {
                    for text in [format!(" {text}"), text].map(String::into_bytes) {
                        let longest = trie.all_prefixes(&text).pop();
                        let own = (self.members.len() <= MOST_TOKENISED)
                            .then(|| lexicon.canonical_tokens(&text));
                        let tokens = longest.into_iter().chain(own.into_iter().flatten().take(1));
                        // A lone space counts only for the caller's own spelling, and one capital
                        // not for a word in capitals.
                        let least = [0, 1, 1, 2][index].max(usize::from(!is_own));
                        let is_telling = |token: &&[u8]| token.trim_ascii().len() >= least;
                        openings.extend(
                            tokens.map(|id| trie.token(id)).filter(is_telling).map(Vec::from),
                        );
                    }
                }
            }
            openings
        });
        openings.contains(token)
    }

    fn entries(&self, span: Span) -> &[Entry] {
        &(if span.is_folded { &self.folded } else { &self.exact })
            [span.from as usize..span.to as usize]
    }
}

/// As it is, in lower case, capitalised, and in capitals.
fn cases(text: &str) -> [String; 4] {
    let (first, rest) = text.split_at(text.ceil_char_boundary(1.min(text.len())));
    [
        text.into(),
        text.to_lowercase(),
        first.to_uppercase() + &rest.to_lowercase(),
        text.to_uppercase(),
    ]
}
