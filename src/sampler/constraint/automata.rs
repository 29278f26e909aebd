//! The regular languages of one constraint, as automata that grow as they are used.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use llguidance::derivre::{Regex, RegexAst, RegexBuilder, StateID};
use llguidance::toktrie::{Recognizer, SimpleVob, TokTrie};
use lru::LruCache;

use super::failure;
use crate::concurrency::Cancel;
use crate::error::Result;

/// Steps spent on finding whether a language is empty.
const FUEL: u64 = 1_000_000;
/// Steps spent on all the languages that one constraint starts with.
const TOTAL_FUEL: u64 = 64 * FUEL;
const MOST_BYTES: usize = 256 << 20;
const KEPT_MASKS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// One character of a JSON string, however it is escaped. A surrogate must have its partner.
const JSON_CHARACTER: &str = r#"[^"\\\x00-\x1F]|\\["\\/bfnrt]|\\u(?:[0-9a-cefA-CEF][0-9a-fA-F]{3}|[dD][0-7][0-9a-fA-F]{2}|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Automaton(u32);

/// An automaton, and where it stands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Run {
    pub automaton: Automaton,
    state: StateID,
}

#[derive(Clone)]
pub(super) struct Automata {
    all: Vec<Regex>,
    by_name: HashMap<String, Automaton>,
    masks: LruCache<Run, Arc<SimpleVob>>,
    spent_fuel: u64,
    /// That of the request which is compiling them.
    pub cancel: Cancel,
}

impl Automaton {
    /// Any text between a JSON string's quotes. It accepts after each whole character.
    pub const ANY_STRING: Self = Self(0);
}

impl Automata {
    pub fn new() -> Result<Self> {
        let mut automata = Self {
            all: Vec::new(),
            by_name: HashMap::new(),
            masks: LruCache::new(KEPT_MASKS),
            spent_fuel: 0,
            cancel: Cancel::new(),
        };
        automata.named("string", || RegexAst::Regex(format!("(?:{JSON_CHARACTER})*")))?;
        Ok(automata)
    }

    /// The error is the compiler's own report.
    pub fn try_add(&mut self, language: &RegexAst) -> Result<Automaton, String> {
        let mut builder = RegexBuilder::new();
        let regex = builder.mk(language).and_then(|root| builder.into_regex_limited(root, FUEL));
        let regex = regex.map_err(|report| format!("{report:#}"))?;
        self.spent_fuel += regex.cost();
        self.all.push(regex);
        Ok(Automaton(self.all.len() as u32 - 1))
    }

    pub fn add(&mut self, language: &RegexAst) -> Result<Automaton> {
        let automaton = self.try_add(language).map_err(|report| failure::too_complex(&report))?;
        self.check_budget()?;
        Ok(automaton)
    }

    /// Compiles a language only the first time that it is asked for.
    pub fn named(&mut self, name: &str, language: impl FnOnce() -> RegexAst) -> Result<Automaton> {
        if let Some(&automaton) = self.by_name.get(name) {
            return Ok(automaton);
        }
        let automaton = self.add(&language())?;
        self.by_name.insert(name.into(), automaton);
        Ok(automaton)
    }

    /// `None` if its language is empty.
    pub fn start(&mut self, automaton: Automaton) -> Option<Run> {
        let state = self.all[automaton.0 as usize].initial_state();
        (!state.is_dead()).then_some(Run { automaton, state })
    }

    /// `None` if no text of the language goes on with `byte`.
    #[inline]
    pub fn step(&mut self, run: Run, byte: u8) -> Option<Run> {
        let state = self.all[run.automaton.0 as usize].transition(run.state, byte);
        (!state.is_dead()).then_some(Run { state, ..run })
    }

    pub fn accepts(&mut self, run: Run) -> bool {
        self.all[run.automaton.0 as usize].is_accepting(run.state)
    }

    pub fn after(&mut self, automaton: Automaton, text: &[u8]) -> Option<Run> {
        let start = self.start(automaton)?;
        text.iter().try_fold(start, |run, &byte| self.step(run, byte))
    }

    pub fn matches(&mut self, automaton: Automaton, text: &str) -> bool {
        // Patterns take DEL only in its escaped form.
        let text = text.replace('\x7f', r"\u007f");
        self.after(automaton, text.as_bytes()).is_some_and(|run| self.accepts(run))
    }

    /// The length of some text of the language that is all digits, if one is easy to find.
    pub fn length_in_digits(&mut self, automaton: Automaton) -> Option<usize> {
        let mut run = self.start(automaton)?;
        for length in 0..1000 {
            if self.accepts(run) {
                return Some(length);
            }
            run = (b'0'..=b'9').find_map(|digit| self.step(run, digit))?;
        }
        None
    }

    /// All the texts of a language, if they are few and short.
    pub fn texts(
        &mut self,
        automaton: Automaton,
        most: usize,
        longest: usize,
    ) -> Option<Vec<String>> {
        let (mut texts, mut pending) = (Vec::new(), vec![(Vec::new(), self.start(automaton)?)]);
        while let Some((text, run)) = pending.pop() {
            if text.len() > longest || texts.len() + pending.len() >= most {
                return None;
            }
            for byte in (0..=u8::MAX).rev() {
                pending
                    .extend(self.step(run, byte).map(|next| ([&text[..], &[byte]].concat(), next)));
            }
            if self.accepts(run) {
                texts.push(String::from_utf8(text).ok()?);
            }
        }
        Some(texts)
    }

    /// The tokens that `run` can go on with.
    pub fn tokens(&mut self, run: Run, trie: &TokTrie) -> Arc<SimpleVob> {
        let regex = &mut self.all[run.automaton.0 as usize];
        Arc::clone(self.masks.get_or_insert(run, || {
            let mut tokens = trie.alloc_token_set();
            trie.add_bias(&mut Walk { regex, states: vec![run.state] }, &mut tokens, &[]);
            Arc::new(tokens)
        }))
    }

    /// Whether it has no pattern of a caller's, and so cannot grow far.
    pub fn are_all_ours(&self) -> bool {
        self.all.len() == self.by_name.len()
    }

    pub fn check_budget(&self) -> Result<()> {
        self.cancel.check()?;
        if self.spent_fuel > TOTAL_FUEL
            || self.all.iter().map(Regex::num_bytes).sum::<usize>() > MOST_BYTES
        {
            return Err(failure::too_complex("its patterns have too many states"));
        }
        Ok(())
    }
}

struct Walk<'a> {
    regex: &'a mut Regex,
    states: Vec<StateID>,
}

impl Recognizer for Walk<'_> {
    fn try_push_byte(&mut self, byte: u8) -> bool {
        let state = self.regex.transition(self.states[self.states.len() - 1], byte);
        if !state.is_dead() {
            self.states.push(state);
        }
        !state.is_dead()
    }

    fn pop_bytes(&mut self, count: usize) {
        self.states.truncate(self.states.len() - count);
    }

    fn collapse(&mut self) {
        self.states.drain(..self.states.len() - 1);
    }

    fn trie_finished(&mut self) {
        self.states.truncate(1);
    }
}
