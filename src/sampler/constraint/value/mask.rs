//! Finds the tokens that may come next.

use llguidance::toktrie::{Recognizer, SimpleVob, TokTrie};

use super::parser::{Parser, Writer};
use super::state::{Cursor, Expected, Place, Progress};
use crate::sampler::constraint::Lexicon;
use crate::sampler::constraint::shape::Kind;

/// Tries bytes from a cursor, as a walk over the token trie offers them.
pub(super) struct Walk<'a, 'b> {
    parser: &'a mut Parser<'b>,
    cursors: Vec<Cursor>,
}

impl<'a, 'b> Walk<'a, 'b> {
    pub fn new(parser: &'a mut Parser<'b>, from: Cursor) -> Self {
        Self { parser, cursors: vec![from] }
    }
}

impl Recognizer for Walk<'_, '_> {
    fn try_push_byte(&mut self, byte: u8) -> bool {
        let next = self.parser.step(&self.cursors[self.cursors.len() - 1], byte);
        next.map(|next| self.cursors.push(next)).is_some()
    }

    fn pop_bytes(&mut self, count: usize) {
        self.cursors.truncate(self.cursors.len() - count);
    }

    fn collapse(&mut self) {
        self.cursors.drain(..self.cursors.len() - 1);
    }

    fn trie_finished(&mut self) {
        self.cursors.truncate(1);
    }
}

impl Parser<'_> {
    /// The cursor after as many of `bytes` as are allowed, and how many those are.
    pub fn try_bytes(&mut self, from: &Cursor, bytes: &[u8]) -> (Cursor, usize) {
        let mut cursor = from.clone();
        for (count, &byte) in bytes.iter().enumerate() {
            match self.step(&cursor, byte) {
                Some(next) => cursor = next,
                None => return (cursor, count),
            }
        }
        (cursor, bytes.len())
    }

    /// With `drops_space`, a token's opening space is no part of its text.
    pub fn mask(&mut self, from: &Cursor, lexicon: &Lexicon, drops_space: bool) -> SimpleVob {
        let trie = lexicon.trie();
        if let Some(allowed) = self.mask_in_string(from, lexicon).filter(|_| !drops_space) {
            return allowed;
        }
        let mut allowed = self.walk(from, trie, &[]);
        if drops_space {
            allowed.sub(lexicon.spaced_tokens());
            allowed.or(&self.walk(from, trie, b" "));
        }
        if self.leads() && self.may_open_a_value(from) {
            for id in allowed.to_list() {
                allowed
                    .set(id as usize, !self.is_stray(from, trie.token(id), lexicon, drops_space));
            }
        }
        allowed
    }

    /// The walk takes `start` as given, and shows the parser only what follows it.
    fn walk(&mut self, from: &Cursor, trie: &TokTrie, start: &[u8]) -> SimpleVob {
        let mut allowed = trie.alloc_token_set();
        trie.add_bias(&mut Walk::new(self, from.clone()), &mut allowed, start);
        allowed
    }

    /// Inside a string nearly all tokens are allowed, and only those with a quote or an escape
    /// need the parser. An automaton judges the others, once for each of its states.
    pub fn mask_in_string(&mut self, from: &Cursor, lexicon: &Lexicon) -> Option<SimpleVob> {
        let scalar = from
            .state
            .scalar()
            .filter(|scalar| !scalar.is_left && !self.is_in_escape(&from.state))?;
        let (trie, quoting) = (lexicon.trie(), lexicon.quoting());
        let mut allowed: Option<SimpleVob> = None;
        for reader in &scalar.readers {
            let Progress::Text { run, room } = reader.progress else { continue };
            let is_between_characters = self.automata.accepts(run);
            let mut tokens = match Self::is_any_string(run) && is_between_characters {
                true => lexicon.string_tokens(|| self.automata.tokens(run, trie)).clone(),
                false if room == usize::MAX => SimpleVob::clone(&self.automata.tokens(run, trie)),
                false => return None,
            };
            if let Some(short) = lexicon.tokens_of_at_most(room) {
                tokens.and(short);
            }
            allowed.iter().for_each(|others| tokens.or(others));
            allowed = Some(tokens);
        }
        let mut allowed = allowed?;
        let mut others = from.clone();
        let readers = &mut others.state.scalar_mut()?.readers;
        readers.retain(|reader| !matches!(reader.progress, Progress::Text { .. }));
        if !readers.is_empty() {
            allowed.or(&self.walk(&others, trie, &[]));
        }
        allowed.sub(&quoting.tokens);
        allowed.or(&self.walk(from, &quoting.trie, &[]));

        self.rewind(from);
        for id in self.rests_of_repeats(&from.state).iter().flat_map(|rest| trie.all_prefixes(rest))
        {
            allowed
                .set(id as usize, self.try_bytes(from, trie.token(id)).1 == trie.token(id).len());
        }
        Some(allowed)
    }

    /// Whether the next token could hold the first byte of a value's content.
    pub fn may_open_a_value(&self, from: &Cursor) -> bool {
        match &from.state.place {
            Place::Before(..) => true,
            Place::Value(scalar) => scalar.content() == from.mark.printed,
            Place::Key(_) | Place::End => false,
        }
    }

    /// Whether `token`, which is allowed, fits so many texts that the model's probability for it
    /// says nothing about the value: a lone space, or a stray first letter of a word.
    pub fn is_stray(
        &mut self,
        from: &Cursor,
        token: &[u8],
        lexicon: &Lexicon,
        drops_space: bool,
    ) -> bool {
        let text = token.strip_prefix(b" ").filter(|_| drops_space).unwrap_or(token);
        let (after, _) = self.try_bytes(from, text);
        let shapes = self.shapes;
        match &after.state.place {
            Place::Before(Expected::Value | Expected::ValueOrEnd, _) if token == b" " => {
                let is_alone = after.state.level.is_none();
                let is_blank =
                    matches!(from.state.place, Place::Before(_, blank) if blank.is_indent());
                // Digits follow a lone space. Before a string it does no harm, if the model wants it.
                let is_wanted = self.writer == Writer::Model;
                let may_follow = |shape| match shapes.kind(shape) {
                    Kind::Words(words) if is_alone || !words.is_string => {
                        words.opens_with(token, lexicon)
                    }
                    Kind::Number(_) => true,
                    Kind::Text(text) if is_alone && text.printed.is_some() => true,
                    _ => is_wanted,
                };
                !is_blank
                    && !self.candidates(after.state.level.as_deref()).into_iter().any(may_follow)
            }
            Place::Value(scalar)
                if (from.mark.printed..after.mark.printed).contains(&scalar.content()) =>
            {
                let length = after.mark.printed - scalar.content();
                let (before, content) = token.split_at(token.len() - length);
                let opening =
                    if before.ends_with(b" ") { &token[before.len() - 1..] } else { content };
                !scalar.readers.iter().any(|reader| {
                    match (reader.progress, shapes.kind(reader.shape)) {
                        (Progress::Word(span), Kind::Words(words)) => {
                            words.member(span, length).is_some()
                                || words.opens_with(opening, lexicon)
                        }
                        _ => true,
                    }
                })
            }
            _ => false,
        }
    }
}
