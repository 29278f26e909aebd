//! What an answer may have beside its text, in token ids and constraints.

use crate::sampler::Constraint;

#[derive(Default)]
pub(crate) struct Layout {
    pub reasoning: Option<Reasoning>,
    pub calls: Option<Calls>,
}

pub(crate) struct Reasoning {
    pub open: u32,
    pub close: u32,
    /// The prompt has opened it. Otherwise the model may, with its first token.
    pub is_open: bool,
    pub budget: Option<usize>,
    /// What the model would write around `close`, for where it is not left to.
    pub before_close: Vec<u32>,
    pub after_close: Vec<u32>,
}

pub(crate) struct Calls {
    pub is_required: bool,
    /// The control token that starts a call.
    pub opener: Option<u32>,
    /// Empty where a call needs the opener.
    pub bare_openings: Vec<BareOpening>,
    /// No head starts with another.
    pub bodies: Vec<CallBody>,
    pub tail: Vec<u32>,
    /// Whether another call may follow the tail.
    pub repeats: bool,
}

/// JSON with which an answer shows itself to be a call. Neither text has blanks.
pub(crate) struct BareOpening {
    pub written: String,
    /// The same, as the first body's constraint has it.
    pub meant: String,
}

pub(crate) struct CallBody {
    /// The tokens between the opener and the JSON.
    pub head: Vec<u32>,
    /// For an object or a list.
    pub json: Constraint,
    /// The model writes the object's properties in tags, which the matcher turns into JSON.
    pub is_tagged: bool,
}
