//! Drives llguidance's byte parser directly. The layers above that one wrap the process's panic
//! hook for good, fix the stop tokens per vocabulary, and expand forced text without a bound.

use std::sync::Arc;

use llguidance::Logger;
use llguidance::api::{GrammarInit, ParserLimits, TopLevelGrammar};
use llguidance::earley::{BiasComputer, Parser, ParserRecognizer};
use llguidance::toktrie::{INVALID_TOKEN, Recognizer, SimpleVob, TokTrie};

use crate::error::Result;
use crate::sampler::constraint::follower::LOOKAHEAD_BYTES;
use crate::sampler::constraint::{Kind, Lexicon, failure};

/// A plain clone shares the lexer.
#[derive(Clone)]
pub(super) struct Earley(Parser);

impl Earley {
    pub fn compile(lexicon: &Lexicon, kind: Kind, lark: String) -> Result<Self> {
        let limits = ParserLimits::default();
        let (tokens, silent) = (Arc::clone(&lexicon.tokens), &mut Logger::new(0, 0));
        GrammarInit::Serialized(TopLevelGrammar::from_lark(lark))
            .to_cgrammar(
                Some(tokens.clone()),
                silent,
                limits.clone(),
                lexicon.slicer()?.extra_lexemes(),
            )
            .and_then(|grammar| Parser::new(tokens, grammar, limits, Arc::default()))
            .map(Self)
            .map_err(|report| failure::not_compiled(kind, &format!("{report:#}")))
    }

    pub fn deep_clone(&self) -> Self {
        Self(self.0.deep_clone())
    }

    /// For bytes that are admitted, so that only a budget can stop them.
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        let pushed = self.0.apply_token(bytes, INVALID_TOKEN);
        self.check_budgets()?;
        pushed.map(drop).map_err(|report| failure::too_complex(&report.to_string()))
    }

    pub fn rollback(&mut self, bytes: usize) -> Result<()> {
        self.0.rollback(bytes).map_err(|report| failure::too_complex(&report.to_string()))?;
        self.0.invalidate_bias_cache();
        Ok(())
    }

    pub fn allowed(&mut self, lexicon: &Lexicon, drops_space: bool) -> Result<SimpleVob> {
        let mut allowed = self.0.compute_bias(lexicon.slicer()?, &[]);
        if drops_space && !allowed.is_zero() {
            allowed.sub(lexicon.spaced_tokens());
            // The parser remembers its last mask by position alone.
            self.0.invalidate_bias_cache();
            allowed.or(&self.0.compute_bias(&AfterSpace(lexicon.trie()), &[]));
            self.0.invalidate_bias_cache();
        }
        self.check_budgets()?;
        Ok(allowed)
    }

    /// What the rules with a `capture` have matched, if the text ended here.
    pub fn captures(&self) -> Vec<(String, Vec<u8>)> {
        let mut ended = self.0.clone();
        ended.scan_eos();
        ended.captures().to_vec()
    }

    pub fn is_accepting(&mut self) -> bool {
        self.0.is_accepting()
    }

    pub fn admitted(&mut self, bytes: &[u8]) -> usize {
        let text = bytes.iter().take_while(|&&byte| byte != TokTrie::SPECIAL_TOKEN_MARKER);
        self.speculate(|recognizer| {
            text.take_while(|&&byte| recognizer.try_push_byte(byte)).count()
        })
    }

    pub fn forced_tokens(
        &mut self,
        trie: &TokTrie,
        tokenise: &dyn Fn(&[u8]) -> Vec<u32>,
    ) -> Vec<u32> {
        // Most positions offer a choice, and are spared the copy.
        if self.forced_byte().is_none() {
            return Vec::new();
        }
        let (mut ahead, mut bytes) = (self.clone(), Vec::new());
        while bytes.len() < LOOKAHEAD_BYTES
            && let Some(byte) = ahead.forced_byte()
            && ahead.push(&[byte]).is_ok()
        {
            bytes.push(byte);
        }
        let mut tokens = tokenise(&bytes);
        if tokens.iter().map(|&id| trie.token(id).len()).sum::<usize>() == bytes.len() {
            // The last tokens stay open if one token could span them and what follows, as `":` does.
            let (open, _) = ahead.0.with_recognizer(|next| trie.chop_tokens(next, &tokens));
            tokens.truncate(tokens.len() - open);
        }
        tokens
    }

    fn forced_byte(&mut self) -> Option<u8> {
        let only = self.speculate(|recognizer| {
            let mut allowed =
                (0..TokTrie::SPECIAL_TOKEN_MARKER).filter(|&byte| recognizer.byte_allowed(byte));
            allowed.next().filter(|_| allowed.next().is_none())
        });
        only.filter(|_| !self.is_accepting())
    }

    /// Tries bytes on the parser, and leaves it as it was.
    fn speculate<T>(&mut self, trial: impl FnOnce(&mut ParserRecognizer) -> T) -> T {
        self.0.with_recognizer(|recognizer| {
            recognizer.trie_started("speculate");
            let outcome = trial(recognizer);
            recognizer.trie_finished();
            outcome
        })
    }

    fn check_budgets(&self) -> Result<()> {
        self.0.get_error().map_or(Ok(()), |fault| Err(failure::too_complex(&fault.message())))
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
