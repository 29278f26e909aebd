//! Moves an answer past its tokens, and from one section into the next.

use std::sync::Arc;

use super::bare::Verdict;
use super::{Channel, Next, Place, Reasoning, Sections, WrittenCall};
use crate::error::Result;
use crate::sampler::constraint::Matcher;

/// Tokens that may pass while it is open whether a call starts.
const MOST_UNDECIDED: usize = 96;

impl Sections {
    /// Moves past one token that is allowed, or several that are forced.
    pub(in crate::sampler) fn advance(
        &mut self,
        ids: &[u32],
        matcher: &mut Option<Matcher>,
    ) -> Result<()> {
        let (id, forms, granted) = (ids[0], Arc::clone(&self.forms), self.granted.take());
        let is_turning = self.turnings().any(|turning| turning == id);
        let is_opener = forms.layout.calls.as_ref().is_some_and(|calls| calls.opener == Some(id));
        if is_turning && !is_opener {
            self.add(Channel::Marker, 1);
            (self.place, *matcher) = (Place::Reasoning { tokens: 0 }, None);
            return Ok(());
        } else if is_turning {
            self.settle();
            self.add(Channel::Call, 1);
            self.enter(Next::Head, matcher);
            return Ok(());
        }
        match &mut self.place {
            Place::Reasoning { tokens } => {
                *tokens += 1;
                let tokens = *tokens;
                self.reason(id, tokens, matcher);
            }
            Place::Fixed(tokens, next) => {
                let (rest, next) = (tokens.split_off(ids.len()), *next);
                self.add(
                    if next == Next::Answer { Channel::Marker } else { Channel::Call },
                    ids.len(),
                );
                self.enter_after(rest, next, matcher);
            }
            Place::Text { undecided: None } => {
                matcher.as_mut().map_or(Ok(()), |matcher| matcher.accept(ids))?;
                self.add(Channel::Text, ids.len());
            }
            Place::Text { undecided: Some(bytes) } | Place::Trial { bytes } => {
                let bytes = [bytes, forms.bodies[0].bytes_of(id)].concat();
                self.open_text(id, bytes, granted == Some(id), matcher)?;
            }
            Place::Head { bodies, taken } => {
                let (mut bodies, taken) = (std::mem::take(bodies), *taken);
                bodies.retain(|&body| self.head(body)[taken..].starts_with(ids));
                self.add(Channel::Call, ids.len());
                self.enter_head(bodies, taken + ids.len(), matcher);
            }
            Place::Json { .. } => {
                matcher.as_mut().map_or(Ok(()), |matcher| matcher.accept(ids))?;
                self.add(Channel::Call, ids.len());
                self.end_json_if_whole(matcher)?;
            }
            Place::AfterCall { bytes, tokens } => {
                bytes.extend(forms.bodies[0].bytes_of(id));
                *tokens += 1;
                let (bytes, may_wait) = (bytes.clone(), *tokens < MOST_UNDECIDED);
                match self.judge(&bytes) {
                    Verdict::Undecided if may_wait => self.add(Channel::Call, 1),
                    Verdict::Call(json) if self.open_json(&json, id, matcher)? => {}
                    _ => self.place = Place::End { has_left: true },
                }
            }
            Place::End { .. } => {}
        }
        Ok(())
    }

    fn reason(&mut self, id: u32, tokens: usize, matcher: &mut Option<Matcher>) {
        let forms = Arc::clone(&self.forms);
        let Reasoning { close, budget, before_close, after_close, .. } =
            forms.layout.reasoning.as_ref().expect("it is reasoning");
        if id == *close {
            self.add(Channel::Marker, 1);
            // A form would refuse the blanks that the model puts here.
            let gap = if self.owes_a_form() { after_close.clone() } else { Vec::new() };
            return self.enter_after(gap, Next::Answer, matcher);
        }
        self.add(Channel::Reasoning, 1);
        if budget.is_some_and(|budget| tokens >= budget) {
            self.has_spent_budget = true;
            self.enter_after(
                [before_close, &[*close][..], after_close].concat(),
                Next::Answer,
                matcher,
            );
        }
    }

    /// For a token of a text that may yet be a call. `bytes` are all that it has.
    fn open_text(
        &mut self,
        id: u32,
        bytes: Vec<u8>,
        is_granted: bool,
        matcher: &mut Option<Matcher>,
    ) -> Result<()> {
        let is_text = !self.is_on_trial()
            && (!is_granted || matcher.as_mut().map_or(Ok(true), |it| it.admits(id))?);
        let verdict = self.judge(&bytes);
        if let Verdict::Call(json) = &verdict
            && self.open_json(json, id, matcher)?
        {
            return Ok(());
        }
        self.tokens += 1;
        let is_undecided =
            verdict == Verdict::Undecided && self.tokens - self.text_start < MOST_UNDECIDED;
        if is_text {
            matcher.as_mut().map_or(Ok(()), |matcher| matcher.accept(&[id]))?;
            self.place = Place::Text { undecided: Some(bytes) };
            if !is_undecided {
                self.settle();
            }
        } else if is_undecided && !self.forms.bodies[0].bytes_of(id).is_empty() {
            self.place = Place::Trial { bytes };
        } else {
            (self.place, self.tokens) = (Place::Text { undecided: None }, self.text_start);
            matcher.clone_from(&self.forms.text);
        }
        Ok(())
    }

    /// Goes on with a call that `id` has shown to be one, if its constraint takes the JSON so far.
    fn open_json(&mut self, json: &[u8], id: u32, matcher: &mut Option<Matcher>) -> Result<bool> {
        let Some(begun) = self.forms.bodies[0].after(json, id)? else { return Ok(false) };
        self.add(Channel::Call, 1);
        (self.place, *matcher) = (Place::Json { body: 0 }, Some(begun));
        self.end_json_if_whole(matcher).map(|()| true)
    }

    fn end_json_if_whole(&mut self, matcher: &mut Option<Matcher>) -> Result<()> {
        let (Place::Json { body }, Some(whole)) =
            (&self.place, matcher.take_if(|it| it.is_satisfied()))
        else {
            return Ok(());
        };
        let (json, warnings) = whole.into_text()?;
        self.calls.push(WrittenCall { body: *body, json, warnings, end: self.tokens });
        match self.forms.layout.calls.as_ref().filter(|calls| calls.repeats) {
            Some(calls) => self.enter_after(calls.tail.clone(), Next::AfterCall, matcher),
            None => self.place = Place::End { has_left: false },
        }
        Ok(())
    }

    fn enter_after(&mut self, tokens: Vec<u32>, next: Next, matcher: &mut Option<Matcher>) {
        if tokens.is_empty() {
            return self.enter(next, matcher);
        }
        (self.place, *matcher) = (Place::Fixed(tokens, next), None);
    }

    pub(super) fn enter(&mut self, next: Next, matcher: &mut Option<Matcher>) {
        let forms = Arc::clone(&self.forms);
        let is_bare = !self.bare_openings().is_empty();
        if next == Next::Answer {
            self.text_start = self.tokens;
        }
        match (next, forms.layout.calls.as_ref().filter(|calls| calls.is_required)) {
            (Next::Answer, Some(calls)) => {
                let opener = calls.opener.filter(|_| !is_bare);
                self.enter_after(Vec::from_iter(opener), Next::Head, matcher);
            }
            (Next::Answer, None) => {
                self.place = Place::Text { undecided: is_bare.then(Vec::new) };
                matcher.clone_from(&forms.text);
            }
            (Next::Head, _) => self.enter_head((0..forms.bodies.len()).collect(), 0, matcher),
            (Next::AfterCall, _) => self.place = Place::AfterCall { bytes: Vec::new(), tokens: 0 },
        }
    }

    fn enter_head(&mut self, bodies: Vec<usize>, taken: usize, matcher: &mut Option<Matcher>) {
        (self.place, *matcher) = match bodies.iter().find(|&&body| self.head(body).len() == taken) {
            Some(&body) => (Place::Json { body }, Some(self.forms.bodies[body].clone())),
            None => (Place::Head { bodies, taken }, None),
        };
    }
}
