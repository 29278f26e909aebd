//! Asks the library about one file, and makes lines of what it gives.

use std::num::NonZeroUsize;

use indexmap::IndexMap;
use ocelli::{ErrorKind, Extraction, Field, Message, Model, Role};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Job;
use super::plan::Reading;
use super::row::Part;
use crate::clip::{Footage, Media};
use crate::failure::Result;
use crate::resumable::fault::Fault;
use crate::resumable::origin::{Origin, Weights, Window, digest_of_file};

pub struct Worker<'a> {
    job: &'a Job<'a>,
    model: &'a Model,
    pub weights: Weights,
    /// Kept between its readings, since opening a clip means reading all of it.
    last: Option<OpenFile>,
}

struct OpenFile {
    index: usize,
    digest: Option<String>,
    media: std::result::Result<Media, Fault>,
}

/// What one row asks about, and a warning if that is damaged.
type Subject = std::result::Result<(Message, Option<String>), Fault>;

#[derive(Serialize)]
struct Line<'a> {
    source: &'a str,
    #[serde(flatten)]
    place: Place,
    #[serde(flatten)]
    outcome: Outcome<'a>,
    produced_by: &'a Origin,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Place {
    #[serde(skip_serializing_if = "Option::is_none")]
    page: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<f64>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome<'a> {
    Read { value: &'a RawValue, fields: IndexMap<&'a str, &'a Field>, warnings: Vec<Value> },
    Failed { error: Value },
}

impl<'a> Worker<'a> {
    pub fn new(job: &'a Job<'a>, model: &'a Model) -> Result<Self> {
        Ok(Self { job, model, weights: Weights::of(&job.arguments.model, model)?, last: None })
    }

    /// `show` gets each row's name as it begins, and `write` its line.
    pub fn read(
        &mut self,
        reading: &Reading,
        show: impl Fn(&str),
        mut write: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (input, arguments) = (&self.job.inputs.files[reading.file], self.job.arguments);
        let kept = self.last.take().filter(|file| file.index == reading.file);
        let mut file = kept.unwrap_or_else(|| OpenFile {
            index: reading.file,
            digest: digest_of_file(&input.path),
            media: Media::open(&input.path, arguments.window, &self.job.options),
        });
        let digest = file.digest.clone().map(|digest| (input.source.clone().into(), digest));
        let origin = Origin {
            model: self.weights.clone(),
            settings: self.job.settings.clone(),
            pictures: digest.into_iter().collect(),
            constrained: true,
            ..Origin::default()
        };
        let mut read = |place: Place, produced_by: &Origin, subject: Subject| {
            show(&Part::of(place.page, place.start).name(&input.source));
            let is_clip = place.start.is_some();
            let answered =
                subject.and_then(|(message, damage)| Ok((self.ask(message, is_clip)?, damage)));
            let outcome = Outcome::of(&answered);
            let line = Line { source: &input.source, place, outcome, produced_by };
            // A value's own line breaks can only be blanks between its tokens.
            let line = serde_json::to_string(&line).expect("a row's keys are strings");
            write(&(line.replace(['\n', '\r'], " ") + "\n"))
        };
        let numbers = |count: usize| {
            (*reading.pages.start()..=count.min(*reading.pages.end())).filter_map(NonZeroUsize::new)
        };
        let about = |pictures| (Message::new(Role::User).image(pictures), None);
        match &mut file.media {
            Err(fault) => read(Place::default(), &origin, Err(fault.clone()))?,
            Ok(Media::Pictures(pictures)) if !arguments.each_page => {
                read(Place::default(), &origin, Ok(about(pictures.clone())))?
            }
            Ok(Media::Pictures(pictures)) => {
                let origin = Origin { pages: Some(pictures.page_count()), ..origin };
                for page in numbers(pictures.page_count()) {
                    let subject = pictures.page(page.get() - 1).map(about).map_err(Fault::from);
                    read(Place { page: Some(page), ..Place::default() }, &origin, subject)?;
                }
            }
            Ok(Media::Clip(windows)) => {
                let (of, seconds) = (windows.times.len(), arguments.window);
                for number in numbers(of) {
                    let (start, end) = windows.times[number.get() - 1];
                    let subject =
                        windows.read(number.get() - 1).map(|Footage { video, warning }| {
                            (Message::new(Role::User).video(video), warning)
                        });
                    let window = Some(Window { number, of, seconds });
                    let place = Place { page: None, start: Some(start), end };
                    read(place, &Origin { window, ..origin.clone() }, subject)?;
                }
            }
        }
        self.last = Some(file);
        Ok(())
    }

    fn ask(&self, message: Message, is_clip: bool) -> std::result::Result<Extraction, Fault> {
        let message = self.job.arguments.prompt.iter().fold(message, Message::text);
        self.model.extract(&[message], &self.job.options).map_err(|error| {
            let mut fault = Fault::from(error);
            if fault.kind == ErrorKind::ContextOverflow {
                fault.message += match self.job.arguments.each_page {
                    _ if is_clip => " (the flag is --max-video-tokens)",
                    true => " (with --each-page given, what is left is --max-image-tokens)",
                    false => " (the flags are --max-image-tokens and --each-page)",
                };
            }
            fault
        })
    }
}

impl<'a> Outcome<'a> {
    fn of(answered: &'a std::result::Result<(Extraction, Option<String>), Fault>) -> Self {
        match answered {
            Ok((Extraction { value, fields, warnings, .. }, damage)) => {
                let fields = fields.iter().map(|(pointer, field)| (&**pointer, field)).collect();
                let damage = (damage.iter())
                    .map(|why| json!({ "code": "damaged_video", "message": why, "path": null }));
                let warnings = warnings.iter().map(|warning| json!(warning)).chain(damage);
                Self::Read { value, fields, warnings: warnings.collect() }
            }
            Err(Fault { kind, message }) => {
                Self::Failed { error: json!({ "kind": kind, "message": message }) }
            }
        }
    }
}
