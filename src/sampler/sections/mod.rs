//! An answer in sections: reasoning, then text, then calls of tools.
//!
//! Control tokens divide them by their ids, so text that only spells such a token divides nothing.
//! Each section has its own matcher, or none, which this puts in the sampler's place for it.

mod advancing;
mod bare;
mod layout;

use std::sync::Arc;

use bare::Verdict;
pub(crate) use layout::{BareOpening, CallBody, Calls, Layout, Reasoning};

use super::constraint::{Converting, Matcher};
use super::{SamplerSettings, Vocabulary};
use crate::error::{Result, bail};
use crate::feedback::Warning;

/// What a token is a part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channel {
    Reasoning,
    /// What opens and closes the reasoning.
    Marker,
    Text,
    Call,
}

/// JSON that is whole, and fits its body's constraint.
#[derive(Clone)]
pub(crate) struct WrittenCall {
    pub body: usize,
    pub json: String,
    pub warnings: Vec<Warning>,
    /// How many tokens the answer has with it.
    pub end: usize,
}

#[derive(Clone)]
pub(crate) struct Sections {
    forms: Arc<Forms>,
    place: Place,
    tokens: usize,
    /// For each token, but those at the end that are undecided.
    channels: Vec<Channel>,
    /// How many tokens come before the text.
    text_start: usize,
    calls: Vec<WrittenCall>,
    has_spent_budget: bool,
    /// A token that the text's constraint may refuse, and that leads into a call.
    granted: Option<u32>,
}

/// The layout, with each matcher at its start.
struct Forms {
    layout: Layout,
    text: Option<Matcher>,
    bodies: Vec<Matcher>,
}

#[derive(Clone)]
enum Place {
    Reasoning {
        tokens: usize,
    },
    /// Tokens that must come next. Never empty.
    Fixed(Vec<u32>, Next),
    /// With its bytes, while it may be the start of a call.
    Text {
        undecided: Option<Vec<u8>>,
    },
    /// The same, once the text's constraint has refused it. Unless it becomes a call, it is taken back.
    Trial {
        bytes: Vec<u8>,
    },
    /// The bodies whose heads start with the tokens since the opener.
    Head {
        bodies: Vec<usize>,
        taken: usize,
    },
    Json {
        body: usize,
    },
    /// What is not the start of another call ends the answer.
    AfterCall {
        bytes: Vec<u8>,
        tokens: usize,
    },
    End {
        has_left: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    Answer,
    Head,
    AfterCall,
}

impl Sections {
    /// `matcher` is the text's, and becomes that of the first section.
    pub(super) fn new(
        layout: Layout,
        vocabulary: &Vocabulary,
        settings: &SamplerSettings,
        matcher: &mut Option<Matcher>,
    ) -> Result<Self> {
        // A schema orders an answer's fields, but no model expects that of a function's arguments.
        let converting = settings.converting.map(|it| Converting { any_order: true, ..it });
        let compile = |body: &CallBody| {
            vocabulary.matcher(&body.json, body.is_tagged, converting, &settings.cancel)
        };
        let bodies = layout.calls.iter().flat_map(|calls| &calls.bodies).map(compile);
        let forms = Forms { bodies: bodies.collect::<Result<_>>()?, text: matcher.take(), layout };
        let mut sections = Self {
            forms: Arc::new(forms),
            place: Place::Reasoning { tokens: 0 },
            tokens: 0,
            channels: Vec::new(),
            text_start: 0,
            calls: Vec::new(),
            has_spent_budget: false,
            granted: None,
        };
        if !sections.reasoning().is_some_and(|reasoning| reasoning.is_open) {
            sections.enter(Next::Answer, matcher);
        }
        Ok(sections)
    }

    /// `None` while that is undecided.
    pub(crate) fn channel(&self, token: usize) -> Option<Channel> {
        self.channels.get(token).copied()
    }

    pub(crate) fn text_start(&self) -> usize {
        self.text_start
    }

    pub(crate) fn calls(&self) -> &[WrittenCall] {
        &self.calls
    }

    pub(crate) fn has_spent_budget(&self) -> bool {
        self.has_spent_budget
    }

    pub(crate) fn is_in_call(&self) -> bool {
        matches!(self.place, Place::Head { .. } | Place::Json { .. } | Place::Trial { .. })
    }

    pub(crate) fn is_in_reasoning(&self) -> bool {
        matches!(self.place, Place::Reasoning { .. } | Place::Fixed(_, Next::Answer))
    }

    /// Whether the sampler's matcher is the text's, and its tokens are known to be text.
    pub(super) fn is_in_text(&self) -> bool {
        matches!(self.place, Place::Text { undecided: None })
    }

    pub(super) fn text_matcher(&self) -> Option<&Matcher> {
        self.forms.text.as_ref()
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.place, Place::End { .. })
    }

    /// Whether the last token ended the answer, and is no part of it.
    pub(super) fn has_left(&self) -> bool {
        matches!(self.place, Place::End { has_left: true })
    }

    /// Whether a stop token may come, where there is no matcher to say.
    pub(super) fn may_stop(&self) -> bool {
        !self.is_in_reasoning() || !self.owes_a_form()
    }

    /// The only tokens that may come, but for the [turnings](Self::turnings).
    pub(super) fn choices(&self) -> Option<Vec<u32>> {
        match &self.place {
            Place::Fixed(tokens, _) => Some(vec![tokens[0]]),
            Place::Head { bodies, taken } => {
                Some(bodies.iter().map(|&body| self.head(body)[*taken]).collect())
            }
            Place::End { .. } => Some(Vec::new()),
            _ => None,
        }
    }

    /// The tokens that must come next. `None` where the matcher says.
    pub(super) fn forced(&self) -> Option<&[u32]> {
        match &self.place {
            Place::Fixed(tokens, _) => Some(tokens),
            Place::Head { bodies, taken } if bodies.len() == 1 => {
                Some(&self.head(bodies[0])[*taken..])
            }
            Place::Text { undecided: None } | Place::Json { .. } => None,
            _ => Some(&[]),
        }
    }

    /// The tokens that lead into another section, and that any mask must let through.
    pub(super) fn turnings(&self) -> impl Iterator<Item = u32> + use<> {
        let reasoning = self.reasoning().filter(|it| self.tokens == 0 && !it.is_open);
        let may_call = match self.place {
            Place::Text { .. } => self.forms.text.is_none() || self.tokens == self.text_start,
            Place::AfterCall { .. } => true,
            _ => false,
        };
        let opener = self.forms.layout.calls.as_ref().and_then(|calls| calls.opener);
        [reasoning.map(|it| it.open), opener.filter(|_| may_call), self.granted]
            .into_iter()
            .flatten()
    }

    /// Whether a mask stands between the model and a section that it may want.
    pub(super) fn awaits_a_wish(&self) -> bool {
        match self.place {
            Place::Reasoning { .. } => self.owes_a_form(),
            Place::Text { undecided: Some(_) } | Place::Trial { .. } => self.forms.text.is_some(),
            _ => self.tokens == self.text_start && self.owes_a_form(),
        }
    }

    /// The token to take, if the one that the model ranks first leads into another section.
    pub(super) fn grant(&mut self, wish: u32, is_stop: bool) -> Option<u32> {
        if self.turnings().any(|id| id == wish) {
            return Some(wish);
        }
        match &self.place {
            Place::Reasoning { .. } if is_stop => return self.reasoning().map(|it| it.close),
            Place::Trial { .. } => self.granted = Some(wish),
            Place::Text { undecided: Some(bytes) } if !is_stop => {
                let token = self.forms.bodies[0].bytes_of(wish);
                let leads_on = !token.trim_ascii().is_empty()
                    && self.judge(&[bytes, token].concat()) != Verdict::Text;
                self.granted = leads_on.then_some(wish);
            }
            _ => {}
        }
        self.granted
    }

    pub(super) fn is_on_trial(&self) -> bool {
        matches!(self.place, Place::Trial { .. })
    }

    /// How many tokens the answer has. It falls when a trial fails.
    pub(super) fn tokens(&self) -> usize {
        self.tokens
    }

    /// For a stop token.
    pub(super) fn stop(&mut self) -> Result<()> {
        if self.is_in_call()
            || matches!(self.place, Place::Fixed(_, Next::Head))
            || !self.may_stop()
        {
            bail!(
                InvalidConstraint,
                "the answer can only go on with a stop token; remove that stop token id"
            );
        }
        self.settle();
        Ok(())
    }

    /// Tokens that have not become a call are text, if they can be.
    pub(super) fn settle(&mut self) {
        if let Place::Text { undecided } = &mut self.place {
            *undecided = None;
            self.add(Channel::Text, 0);
        } else if self.is_on_trial() {
            self.add(Channel::Call, 0);
        }
    }

    /// Also decides the tokens that were undecided.
    fn add(&mut self, channel: Channel, tokens: usize) {
        self.tokens += tokens;
        self.channels.resize(self.tokens, channel);
    }

    /// Whether what follows the reasoning is not free text.
    fn owes_a_form(&self) -> bool {
        let calls = self.forms.layout.calls.as_ref();
        self.forms.text.is_some() || calls.is_some_and(|calls| calls.is_required)
    }

    fn judge(&self, bytes: &[u8]) -> Verdict {
        bare::judge(bytes, self.bare_openings())
    }

    fn reasoning(&self) -> Option<&Reasoning> {
        self.forms.layout.reasoning.as_ref()
    }

    fn bare_openings(&self) -> &[BareOpening] {
        self.forms.layout.calls.as_ref().map_or(&[], |calls| &calls.bare_openings)
    }

    fn head(&self, body: usize) -> &[u32] {
        self.forms.layout.calls.as_ref().map_or(&[], |calls| &calls.bodies[body].head)
    }
}
