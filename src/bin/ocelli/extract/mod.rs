//! `ocelli extract`: files and folders in, a row of values for each out, resumably.

mod accuracy;
mod cells;
mod expected;
mod inputs;
mod labels;
mod plan;
mod row;
mod store;
mod table;
mod values;
mod worker;

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Map, Value, json};

use self::inputs::Inputs;
use self::labels::Labels;
use self::plan::{Plan, Step};
use self::row::Row;
use self::store::{Paths, Store};
use self::worker::Worker;
use crate::arguments::Extract;
use crate::failure::Result;
use crate::progress::{self, Status};
use crate::resumable::origin;
use crate::resumable::tally::{Place, Recorded, Tally};
use crate::terminal::note;

/// What the flags ask for.
struct Job<'a> {
    arguments: &'a Extract,
    options: ocelli::GenerationOptions,
    inputs: Inputs,
    /// As each row records them.
    settings: Map<String, Value>,
}

/// What is said of all the rows at the end.
struct Summary {
    tally: Tally,
    labels: Option<Labels>,
}

pub fn extract(arguments: &Extract) -> Result<()> {
    // The caller's own files come first, so that a slip in them does not wait for a download.
    let paths = arguments.output.as_deref().map(Paths::of).transpose()?;
    let job = Job::new(arguments, paths.as_ref())?;
    let labels = arguments.expect.as_deref().map(|path| Labels::read(path, &job)).transpose()?;
    let mut summary = Summary { tally: Tally::default(), labels };
    let mut store = paths.as_ref().map(Store::open).transpose()?;
    job.run(store.as_mut(), &mut summary)
        .inspect_err(|_| store.iter().for_each(Store::remove_if_unused))?;

    if let Some(report) = summary.labels.map(|labels| labels.report(&job.inputs)) {
        match &paths {
            Some(_) => writeln!(io::stdout(), "{report}")?,
            None => note(format_args!("{report}")),
        }
    }
    let output = arguments.output.as_deref().unwrap_or(Path::new("the output"));
    note(format_args!("rows in {}: {}", output.display(), summary.tally.rows));
    if let Some(Paths { record, table: Some(_) }) = &paths {
        note(format_args!("{} has them in full, with their warnings", record.display()));
    }
    summary.tally.report(output)
}

impl<'a> Job<'a> {
    fn new(arguments: &'a Extract, paths: Option<&Paths>) -> Result<Self> {
        let options = arguments.asking.with_status()?;
        let written = paths.into_iter().flat_map(|paths| paths.table.iter().chain([&paths.record]));
        let ours = written.chain(&arguments.expect).chain(arguments.asking.files());
        let own = [
            ("prompt", json!(arguments.prompt)),
            ("each_page", json!(arguments.each_page.then_some(true))),
        ];
        Ok(Self {
            inputs: Inputs::list(&arguments.inputs, ours, arguments.shard)?,
            settings: origin::settings(&arguments.asking.loading, &options, &own),
            arguments,
            options,
        })
    }

    fn run(&self, mut store: Option<&mut Store>, summary: &mut Summary) -> Result<()> {
        let mut plan = Plan::new(self, store.as_deref().map(|store| &store.record))?;
        let model = crate::run::load(&self.arguments.model, &self.arguments.asking.loading)?;
        let fields = model.check_extraction(&self.options)?;
        let mut worker = Worker::new(self, &model)?;
        summary.labels.iter_mut().for_each(|labels| labels.set_fields(&fields));
        if let Some(store) = store.as_deref_mut() {
            plan.check_models(self, &store.record, &worker.weights)?;
            store.take_up(&fields, &plan.tail)?;
            if store.record.has_journal() {
                store.apply_journal()?;
                plan = Plan::new(self, Some(&store.record))?;
                plan.check_models(self, &store.record, &worker.weights)?;
            }
            plan.announce();
            for line in store.record.lines_after(0, 0) {
                let line = line?;
                if let Some(text) = line.text().filter(|_| plan.keeps(line.number)) {
                    summary.add(&self.inputs, text);
                }
            }
        }

        let readings = plan.steps.iter().filter_map(Step::reading).chain(&plan.appended).count();
        let (bar, mut begun) = (progress::through(readings as u64, 0), 0);
        let mut read = |reading: &plan::Reading, write: &mut dyn FnMut(&str) -> Result<()>| {
            begun += 1;
            let _status = Status::beside(&bar);
            let show = |name: &str| match bar.is_hidden() {
                true => note(format_args!("reading {begun} of {readings}: {name}")),
                false => bar.set_prefix(format!("{}: ", name.rsplit('/').next().unwrap_or(name))),
            };
            let written = worker.read(reading, show, |line| {
                summary.add(&self.inputs, line);
                progress::without_bars(|| write(line))
            });
            bar.inc(1);
            written
        };
        if let Some(store) = store.as_deref_mut().filter(|_| !plan.steps.is_empty()) {
            let mut journal = store.record.start_journal()?;
            let failure = |cause| store.record.failure(&cause);
            for step in &plan.steps {
                match step {
                    Step::Remove(number) => journal.replace(*number, "").map_err(failure)?,
                    Step::Insert(number, reading) => {
                        read(reading, &mut |line| journal.insert(*number, line).map_err(failure))?
                    }
                }
            }
            drop(journal);
            store.apply_journal()?;
        }
        for reading in &plan.appended {
            read(reading, &mut |line| match &mut store {
                Some(store) => store.append(line),
                None => Ok(io::stdout().write_all(line.as_bytes())?),
            })?;
        }
        bar.finish_and_clear();
        Ok(())
    }
}

impl Summary {
    /// A blank line is no row.
    fn add(&mut self, inputs: &Inputs, line: &str) {
        let Some(row) = Row::parse(line) else { return };
        let place = Place { order: self.tally.rows, name: row.part().name(&row.source) };
        match (&row.error, serde_json::from_str::<Recorded>(line)) {
            (Some(error), _) => self.tally.add_fault(&place, &error.kind, &error.message),
            (None, recorded) => self.tally.add_answer(&place, &recorded.unwrap_or_default()),
        }
        if let Some((labels, file)) = self.labels.as_mut().zip(inputs.find(&row.source)) {
            labels.judge(file, &row);
        }
    }
}
