//! Asks the library about one file, and makes lines of what it gives.

use std::num::NonZeroUsize;

use indexmap::IndexMap;
use ocelli::{ErrorKind, Extraction, Field, Image, Message, Model, Role, Warning};
use serde::Serialize;
use serde_json::value::RawValue;

use super::plan::Reading;
use super::{Job, row};
use crate::failure::Result;
use crate::resumable::fault::Fault;
use crate::resumable::origin::{Origin, Weights, digest_of_file};

pub struct Worker<'a> {
    job: &'a Job<'a>,
    model: &'a Model,
    pub weights: Weights,
}

#[derive(Serialize)]
struct Line<'a> {
    source: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    page: Option<NonZeroUsize>,
    #[serde(flatten)]
    outcome: Outcome<'a>,
    produced_by: &'a Origin,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome<'a> {
    Read { value: &'a RawValue, fields: IndexMap<&'a str, &'a Field>, warnings: &'a [Warning] },
    Failed { error: serde_json::Value },
}

impl<'a> Worker<'a> {
    pub fn new(job: &'a Job<'a>, model: &'a Model) -> Result<Self> {
        Ok(Self { job, model, weights: Weights::of(&job.arguments.model, model)? })
    }

    /// `show` gets each row's name as it begins, and `write` its line.
    pub fn read(
        &self,
        reading: &Reading,
        show: impl Fn(&str),
        mut write: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let input = &self.job.inputs.files[reading.file];
        let digest =
            digest_of_file(&input.path).map(|digest| (input.source.clone().into(), digest));
        let file = Image::open(&input.path);
        let pages =
            file.as_ref().ok().filter(|_| self.job.arguments.each_page).map(Image::page_count);
        let origin = Origin {
            model: self.weights.clone(),
            settings: self.job.settings.clone(),
            pictures: digest.into_iter().collect(),
            constrained: true,
            pages,
        };
        let mut read = |page, pictures: ocelli::Result<Image>| {
            show(&row::name(&input.source, page));
            let extraction = pictures.map_err(Fault::from).and_then(|pictures| self.ask(pictures));
            let outcome = Outcome::of(&extraction);
            let line = Line { source: &input.source, page, outcome, produced_by: &origin };
            // A value's own line breaks can only be blanks between its tokens.
            let line = serde_json::to_string(&line).expect("a row's keys are strings");
            write(&(line.replace(['\n', '\r'], " ") + "\n"))
        };
        match (file, pages) {
            (Ok(file), Some(pages)) => (*reading.pages.start()..=pages.min(*reading.pages.end()))
                .try_for_each(|page| read(NonZeroUsize::new(page), file.page(page - 1))),
            (file, _) => read(None, file),
        }
    }

    fn ask(&self, pictures: Image) -> std::result::Result<Extraction, Fault> {
        let message = Message::new(Role::User).image(pictures);
        let message = self.job.arguments.prompt.iter().fold(message, Message::text);
        self.model.extract(&[message], &self.job.options).map_err(|error| {
            let mut fault = Fault::from(error);
            if fault.kind == ErrorKind::ContextOverflow {
                fault.message += match self.job.arguments.each_page {
                    true => " (with --each-page given, what is left is --max-image-tokens)",
                    false => " (the flags are --max-image-tokens and --each-page)",
                };
            }
            fault
        })
    }
}

impl<'a> Outcome<'a> {
    fn of(extraction: &'a std::result::Result<Extraction, Fault>) -> Self {
        match extraction {
            Ok(Extraction { value, fields, warnings, .. }) => {
                let fields = fields.iter().map(|(pointer, field)| (&**pointer, field)).collect();
                Self::Read { value, fields, warnings }
            }
            Err(Fault { kind, message }) => {
                Self::Failed { error: serde_json::json!({ "kind": kind, "message": message }) }
            }
        }
    }
}
