//! Follows one answer through a constraint, and says which tokens may come next.
//!
//! It drives llguidance's byte parser directly. The layers above that one wrap the process's panic
//! hook for good, fix the stop tokens per vocabulary, and expand forced text without a bound.

use std::sync::Arc;

use llguidance::Logger;
use llguidance::api::{GrammarInit, ParserLimits};
use llguidance::earley::{BiasComputer, Parser, ParserRecognizer};
use llguidance::toktrie::{INVALID_TOKEN, Recognizer, SimpleVob, TokTrie};

use super::{Lexicon, Source, failure, guarded};
use crate::error::{Result, bail};

/// Forced text is found this far ahead at a time; `a{1000000000}` is a valid pattern.
const LOOKAHEAD_BYTES: usize = 512;

#[derive(Clone)]
pub(in crate::sampler) struct Matcher {
    lexicon: Arc<Lexicon>,
    parser: Parser,
    drops_leading_space: bool,
    last_token: Option<u32>,
    satisfied: bool,
    allowed: SimpleVob,
    forced: Vec<u32>,
}

impl Matcher {
    /// Needs the large stack.
    pub(in crate::sampler) fn compile(lexicon: Arc<Lexicon>, source: &Source) -> Result<Self> {
        let limits = ParserLimits::default();
        let tokens = Arc::clone(&lexicon.tokens);
        let silent = &mut Logger::new(0, 0);
        let mut parser = GrammarInit::Serialized(source.to_grammar()?)
            .to_cgrammar(
                Some(tokens.clone()),
                silent,
                limits.clone(),
                lexicon.slicer.extra_lexemes(),
            )
            .and_then(|grammar| Parser::new(tokens, grammar, limits, Arc::default()))
            .map_err(|report| failure::not_compiled(source.kind, &format!("{report:#}")))?;

        // Many models open with a space, and rank the words without one badly. So they may, unless
        // that space could be taken for the constraint's own.
        let drops_leading_space = lexicon.strips_leading_space
            || lexicon.forgives_leading_space
                && !speculate(&mut parser, |recognizer| recognizer.byte_allowed(b' '));
        let mut matcher = Self {
            lexicon,
            parser,
            drops_leading_space,
            last_token: None,
            satisfied: false,
            allowed: SimpleVob::new(),
            forced: Vec::new(),
        };
        matcher.find_first_allowed()?;
        Ok(matcher)
    }

    /// A plain clone shares the lexer, and with it the lexer's growth and its failures.
    pub(in crate::sampler) fn independent_copy(&self) -> Self {
        Self { parser: self.parser.deep_clone(), ..self.clone() }
    }

    pub(in crate::sampler) fn drops_leading_space(&self) -> bool {
        self.drops_leading_space
    }

    /// Whether the text so far is a whole match.
    pub(in crate::sampler) fn is_satisfied(&self) -> bool {
        self.satisfied
    }

    /// The text tokens that may come next.
    pub(in crate::sampler) fn allowed(&self) -> &SimpleVob {
        &self.allowed
    }

    /// The tokens of the text that must come next. Empty before the first token.
    pub(in crate::sampler) fn forced_tokens(&self) -> &[u32] {
        &self.forced
    }

    /// Moves past text tokens: one that is allowed, or several that are forced.
    pub(in crate::sampler) fn accept(&mut self, ids: &[u32]) -> Result<()> {
        guarded(|| {
            for &id in ids {
                self.apply(id)?;
            }
            self.find_allowed()?;
            if self.forced.len() > ids.len() && self.forced.starts_with(ids) {
                self.forced.drain(..ids.len());
            } else {
                self.forced = self.find_forced();
            }
            self.check_budgets()
        })
    }

    /// Goes back to where it stood after the first `kept` of `accepted`, which is all its tokens.
    pub(in crate::sampler) fn rollback(&mut self, accepted: &[u32], kept: usize) -> Result<()> {
        guarded(|| {
            let lengths = (kept..accepted.len()).map(|at| {
                text_of(&self.lexicon, accepted[at], self.drops_leading_space && at == 0).len()
            });
            let undone = self.parser.rollback(lengths.sum());
            undone.map_err(|report| failure::too_complex(&report.to_string()))?;
            self.parser.invalidate_bias_cache();
            self.last_token = accepted[..kept].last().copied();
            self.forced.clear();
            if kept == 0 {
                return self.find_first_allowed();
            }
            self.find_allowed()?;
            self.forced = self.find_forced();
            self.check_budgets()
        })
    }

    fn apply(&mut self, id: u32) -> Result<()> {
        let bytes =
            text_of(&self.lexicon, id, self.drops_leading_space && self.last_token.is_none());
        self.last_token = Some(id);
        if let Err(report) = self.parser.apply_token(bytes, id) {
            // The token was allowed, so only a budget can have stopped it.
            self.check_budgets()?;
            return Err(failure::too_complex(&report.to_string()));
        }
        Ok(())
    }

    fn find_first_allowed(&mut self) -> Result<()> {
        self.find_allowed()?;
        if self.drops_leading_space && !self.allowed.is_zero() {
            self.allow_leading_space()?;
        }
        Ok(())
    }

    fn find_allowed(&mut self) -> Result<()> {
        self.allowed = self.parser.compute_bias(&self.lexicon.slicer, &[]);
        self.satisfied = self.parser.is_accepting();
        self.check_budgets()?;
        if self.satisfied || !self.allowed.is_zero() {
            return Ok(());
        }
        match next_bytes(&mut self.parser).first() {
            Some(byte) => bail!(
                InvalidConstraint,
                "the constraint needs the byte 0x{byte:02X}, which this model's vocabulary cannot \
                 spell; remove the character that has it"
            ),
            None => bail!(
                InvalidConstraint,
                "no text can complete the constraint; look for parts that contradict each other, \
                 and for a rule or \"$ref\" that only leads back to itself"
            ),
        }
    }

    /// In the first mask, judges each token that starts with a space by the rest of its bytes.
    fn allow_leading_space(&mut self) -> Result<()> {
        let trie = self.lexicon.trie();
        for id in self.allowed.to_list() {
            self.allowed.set(id as usize, !trie.token(id).starts_with(b" "));
        }
        // The parser remembers its last mask by position alone.
        self.parser.invalidate_bias_cache();
        self.allowed.or(&self.parser.compute_bias(&AfterSpace(trie), &[]));
        self.parser.invalidate_bias_cache();
        self.check_budgets()
    }

    fn find_forced(&mut self) -> Vec<u32> {
        // Most positions offer a choice, and are spared the copy.
        if forced_byte(&mut self.parser).is_none() {
            return Vec::new();
        }
        let mut ahead = self.parser.clone();
        let mut bytes = Vec::new();
        while bytes.len() < LOOKAHEAD_BYTES
            && let Some(byte) = forced_byte(&mut ahead)
            && ahead.apply_token(&[byte], INVALID_TOKEN).is_ok()
        {
            bytes.push(byte);
        }

        let trie = self.lexicon.trie();
        let mut tokens = self.tokens_after_last(&bytes);
        if tokens.iter().map(|&id| trie.token(id).len()).sum::<usize>() == bytes.len() {
            // The last tokens stay open if one token could span them and what follows, as `":` does.
            let (open, _) = ahead.with_recognizer(|next| trie.chop_tokens(next, &tokens));
            tokens.truncate(tokens.len() - open);
        }
        tokens
    }

    /// Tokenises `bytes` behind the last token where that leaves it whole, since context decides
    /// where a tokenizer splits words.
    fn tokens_after_last(&self, bytes: &[u8]) -> Vec<u32> {
        let in_context = self.last_token.and_then(|last| {
            let text = [self.lexicon.trie().token(last), bytes].concat();
            self.lexicon.canonical_tokens(&text).strip_prefix(&[last]).map(<[u32]>::to_vec)
        });
        in_context.unwrap_or_else(|| self.lexicon.canonical_tokens(bytes))
    }

    fn check_budgets(&self) -> Result<()> {
        self.parser.get_error().map_or(Ok(()), |fault| Err(failure::too_complex(&fault.message())))
    }
}

fn text_of(lexicon: &Lexicon, id: u32, drops_space: bool) -> &[u8] {
    let bytes = lexicon.trie().token(id);
    bytes.strip_prefix(b" ").filter(|_| drops_space).unwrap_or(bytes)
}

/// Tries bytes on the parser, and leaves it as it was.
fn speculate<T>(parser: &mut Parser, trial: impl FnOnce(&mut ParserRecognizer) -> T) -> T {
    parser.with_recognizer(|recognizer| {
        recognizer.trie_started("speculate");
        let outcome = trial(recognizer);
        recognizer.trie_finished();
        outcome
    })
}

/// Up to two of the bytes that may come next.
fn next_bytes(parser: &mut Parser) -> Vec<u8> {
    speculate(parser, |recognizer| {
        let text_bytes = 0..TokTrie::SPECIAL_TOKEN_MARKER;
        text_bytes.filter(|&byte| recognizer.byte_allowed(byte)).take(2).collect()
    })
}

fn forced_byte(parser: &mut Parser) -> Option<u8> {
    match next_bytes(parser)[..] {
        [byte] if !parser.is_accepting() => Some(byte),
        _ => None,
    }
}

/// Computes the mask of the tokens that are a space and then text that the parser allows.
struct AfterSpace<'a>(&'a TokTrie);

impl BiasComputer for AfterSpace<'_> {
    fn compute_bias(&self, recognizer: &mut ParserRecognizer<'_>, _start: &[u8]) -> SimpleVob {
        let mut allowed = self.0.alloc_token_set();
        // The walk takes its start as given, and shows the recognizer only what follows it.
        self.0.add_bias(recognizer, &mut allowed, b" ");
        allowed
    }

    fn trie(&self) -> &TokTrie {
        self.0
    }
}
