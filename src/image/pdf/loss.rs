//! What a page can lack and still be shown, with a warning.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use hayro::hayro_interpret::{InterpreterSettings, InterpreterWarning};

use crate::concurrency::threads::lock;

pub(super) type Losses = BTreeSet<Loss>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    Characters,
    Font,
    Picture,
    Resource,
    Instructions,
    Annotation,
}

impl Loss {
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Characters => "characters whose font is not embedded or lacks them",
            Self::Font => "text in a font that cannot be read",
            Self::Picture => "a picture that cannot be decoded",
            Self::Resource => "a picture, pattern or other part that is missing or unusable",
            Self::Instructions => "drawing instructions that cannot be read",
            Self::Annotation => "an annotation that has no stored appearance",
        }
    }
}

/// Settings under which the renderer's own warnings are gathered.
pub(super) fn listening() -> (InterpreterSettings, Arc<Mutex<Losses>>) {
    let losses = Arc::new(Mutex::new(Losses::new()));
    let heard = losses.clone();
    let warning_sink = Arc::new(move |warning| {
        lock(&heard).insert(match warning {
            InterpreterWarning::UnsupportedFont => Loss::Font,
            InterpreterWarning::ImageDecodeFailure => Loss::Picture,
            // Also said of every box that is not ticked, so `fields` judges annotations.
            InterpreterWarning::UnresolvedAnnotationAppearance => return,
            _ => Loss::Instructions,
        });
    });
    (InterpreterSettings { warning_sink, ..Default::default() }, losses)
}
