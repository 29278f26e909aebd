//! Where values are converted, fits the mask to the token that the model ranks first.
//!
//! A mask alone makes a model that is done with a value go on with it, as any digit beats a token
//! that is ruled out. So what the model wants decides whether a value goes on, and in what form.

use std::sync::Arc;

use super::{Matcher, text_of};
use crate::error::Result;
use crate::sampler::constraint::follower::Leaving;
use crate::sampler::constraint::guarded;
use crate::sampler::constraint::printed::number::MOST_DIGITS;

/// The token that the model ranks first, before the mask.
#[derive(Clone, Copy)]
pub(in crate::sampler) struct Wish {
    pub id: u32,
    pub is_stop: bool,
    /// The token that it ranks second, if that is nearly as likely.
    pub rival: Option<u32>,
    /// The answer has the tokens that it must have.
    pub may_end: bool,
}

impl Matcher {
    /// Returns a token to take the wished one's score, which is now allowed: the same, or the
    /// nearest to it. It may also end the value, or the answer.
    pub(in crate::sampler) fn steer(&mut self, wish: Wish) -> Result<Option<u32>> {
        guarded(|| {
            let lexicon = Arc::clone(&self.lexicon);
            let wanted = if wish.is_stop {
                &[]
            } else {
                text_of(&lexicon, wish.id, self.is_dropping_space())
            };
            let is_endless = self.is_endless(wanted);
            if wish.is_stop && self.satisfied {
                return Ok(None);
            } else if self.is_torn_over_a_sign(wish) {
                for id in self.allowed.to_list() {
                    self.allowed.set(id as usize, !lexicon.trie().token(id).contains(&b'"'));
                }
                return Ok(None);
            } else if let Some(id) = self.stand_in(wish).filter(|_| !is_endless) {
                self.allowed.allow_token(id);
                return Ok(Some(id));
            } else if !is_endless && self.goes_on_in_other_letters(wanted) {
                return Ok(None);
            }
            match self.follower.leave(wanted, wish.may_end)? {
                Leaving::Ended => self.mark_ended(),
                Leaving::Released => {
                    self.find_allowed()?;
                    return if self.has_ended { Ok(None) } else { self.steer(wish) };
                }
                Leaving::Left => {
                    self.find_allowed()?;
                    // What the model wanted may be what follows the value.
                    let id = self.stand_in(wish).filter(|_| !self.has_ended);
                    id.inspect(|&id| self.allowed.allow_token(id));
                    return Ok(id);
                }
                Leaving::Stayed => self.end_digits(wanted, is_endless),
            }
            Ok(None)
        })
    }

    /// The wished token if it is admitted. If not, its start, where only punctuation is refused:
    /// `.",` stands for `."` after an object's last property. In a pattern, ` +` stands for `+`.
    fn stand_in(&mut self, wish: Wish) -> Option<u32> {
        let (lexicon, drops_space) = (Arc::clone(&self.lexicon), self.is_dropping_space());
        let token = Some(lexicon.trie().token(wish.id))
            .filter(|token| !wish.is_stop && !token.is_empty())?;
        let text = text_of(&lexicon, wish.id, drops_space);
        let (dropped, admitted) = (token.len() - text.len(), self.follower.admitted(text));
        let is_minus = ["minus", "negative"]
            .iter()
            .any(|word| text.trim_ascii().eq_ignore_ascii_case(word.as_bytes()));
        let is_punctuation = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_punctuation);
        let start = match text.get(admitted) {
            None => token,
            Some(_) if is_minus && !self.follower.is_in_pattern() => {
                if token[0] == b' ' {
                    b" -"
                } else {
                    &b"-"[..]
                }
            }
            Some(b' ')
                if admitted == 0
                    && is_punctuation(text.get(1))
                    && self.follower.is_in_pattern() =>
            {
                &text[1..]
            }
            // A run such as `###` is no sign with something after it.
            Some(refused) if admitted > 0 && text[admitted - 1] == *refused => return None,
            Some(refused) if refused.is_ascii() && !refused.is_ascii_alphanumeric() => {
                &token[..dropped + admitted]
            }
            Some(_) => return None,
        };
        let id = if start == token { wish.id } else { lexicon.trie().all_prefixes(start).pop()? };
        let (token, text) = (lexicon.trie().token(id), text_of(&lexicon, id, drops_space));
        let is_fit = id == wish.id
            || !token.trim_ascii().is_empty() && self.follower.admitted(text) == text.len();
        (is_fit && !self.follower.is_stray(token, &lexicon, drops_space)).then_some(id)
    }

    /// Vocabularies have one token for a quote and a minus, so a bare quote would rule the minus
    /// out. Without a quote, the model weighs the sign by itself.
    fn is_torn_over_a_sign(&mut self, wish: Wish) -> bool {
        let text = |id| self.lexicon.trie().token(id).trim_ascii();
        let is_torn =
            text(wish.id) == b"\"" && wish.rival.is_some_and(|rival| text(rival) == b"\"-");
        let is_minus = |id| self.lexicon.trie().token(id).trim_ascii() == b"-";
        // Only before a number are a minus and a quoted minus allowed, and a letter is not.
        is_torn
            && self.allowed.iter().any(is_minus)
            && self.follower.admitted(b"\"-1") == 3
            && self.follower.admitted(b"x") == 0
    }

    /// Under `[a-z ]+`, a model has not left the value if it wants ` United`, or the `é` of `café`.
    fn goes_on_in_other_letters(&mut self, wanted: &[u8]) -> bool {
        let Some(at) = wanted.iter().position(|byte| *byte != b' ') else { return false };
        let is_in_word =
            self.follower.transcript().printed.last().is_some_and(u8::is_ascii_alphabetic)
                && String::from_utf8_lossy(wanted)
                    .starts_with(|c: char| c.is_alphabetic() || c == '\'');
        let mut cases =
            [wanted[..=at].to_ascii_lowercase(), wanted[..=at].to_ascii_uppercase()].into_iter();
        self.follower.is_in_pattern()
            && !self.allowed.is_zero()
            && (is_in_word
                || wanted[at].is_ascii_alphabetic()
                    && cases.any(|other| self.follower.admitted(&other) > at))
    }

    /// Whether the model wants to add to a run of digits that no number has.
    fn is_endless(&self, wanted: &[u8]) -> bool {
        let is_digit = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
        let written = self.follower.transcript().printed.iter().rev();
        wanted.first().as_ref().is_some_and(is_digit)
            && written.take_while(is_digit).nth(MOST_DIGITS - 1).is_some()
            && self.follower.is_in_pattern()
    }

    /// Ends a number inside a pattern, if the model has left it and the pattern lets it end.
    fn end_digits(&mut self, wanted: &[u8], is_endless: bool) {
        let is_after_digit = self.follower.transcript().ends_in_digit();
        let has_left = is_after_digit && !wanted.first().is_some_and(u8::is_ascii_digit);
        if !self.follower.is_in_pattern() || !(has_left || is_endless) {
            return;
        }
        let mut others = self.allowed.clone();
        self.allowed.iter_set_entries(|id| {
            let first = self.lexicon.trie().token(id as u32)[0];
            // A long code of letters and digits is no number.
            let goes_on = first.is_ascii_digit()
                || is_endless && (first.is_ascii_alphabetic() || first == b'.');
            others.set(id, !goes_on);
        });
        if !others.is_zero() {
            self.allowed = others;
        }
    }
}
