//! What a run has to do, found by comparing its inputs with its output before any work.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

use indexmap::IndexMap;

use super::Job;
use super::row::{Row, is_half_written};
use crate::failure::{Failure, Result};
use crate::resumable::origin::{Origin, Weights, check_mix, digest_of_file};
use crate::resumable::output::{Output, Tail};
use crate::resumable::tally::Recorded;
use crate::terminal::note;

#[derive(Default)]
pub struct Plan {
    /// Changes among the output's lines, in their order.
    pub steps: Vec<Step>,
    pub appended: Vec<Reading>,
    pub tail: Tail,
    /// Lines that failed, or whose file has changed.
    stale: BTreeSet<u64>,
    /// The models that wrote the values, each with the first line that it wrote.
    models: IndexMap<Weights, u64>,
    /// By the file's index.
    done: HashMap<usize, Done>,
    /// Rows of files that are no inputs now.
    kept_strays: u64,
    failed_strays: u64,
}

pub enum Step {
    /// Its rows go before this line.
    Insert(u64, Reading),
    Remove(u64),
}

pub struct Reading {
    pub file: usize,
    /// Under `--each-page`, or a clip's windows. They may run past the file's end.
    pub pages: RangeInclusive<usize>,
}

/// A file's rows that stay.
#[derive(Default)]
struct Done {
    /// By page or window. A whole document is page 1 of 1.
    lines: BTreeMap<usize, u64>,
    pages: usize,
}

impl Step {
    pub fn reading(&self) -> Option<&Reading> {
        match self {
            Self::Insert(_, reading) => Some(reading),
            Self::Remove(_) => None,
        }
    }
}

impl Plan {
    pub fn new(job: &Job<'_>, output: Option<&Output>) -> Result<Self> {
        let mut plan = Self::default();
        if let Some(output) = output {
            plan.survey(job, output)?;
        }
        // From the end, since a missing row goes before the next one that is there.
        let (mut missing, mut next_line) = (Vec::new(), None);
        for (file, _) in
            job.inputs.files.iter().enumerate().rev().filter(|(_, input)| input.is_in_shard)
        {
            let done = plan.done.get(&file);
            let mut last = done.map_or(usize::MAX, |done| done.pages);
            for (&page, &line) in done.iter().flat_map(|done| done.lines.iter().rev()) {
                if page < last {
                    // A clip whose reading broke off may have more windows than its rows say.
                    let is_end = done.is_some_and(|done| last == done.pages);
                    let pages = page + 1..=if is_end { usize::MAX } else { last };
                    missing.push((next_line, Reading { file, pages }));
                }
                (last, next_line) = (page - 1, Some(line));
            }
            if last > 0 {
                missing.push((next_line, Reading { file, pages: 1..=last }));
            }
        }
        plan.steps.extend(plan.stale.iter().copied().map(Step::Remove));
        for (line, reading) in missing.into_iter().rev() {
            match line {
                Some(line) => plan.steps.push(Step::Insert(line, reading)),
                None => plan.appended.push(reading),
            }
        }
        plan.steps.sort_by_key(|(Step::Insert(line, _) | Step::Remove(line))| *line);
        Ok(plan)
    }

    fn survey(&mut self, job: &Job<'_>, output: &Output) -> Result<()> {
        // A file's pages follow each other, and share one reading of its bytes.
        let mut hashed = None;
        for line in output.lines_after(0, 0) {
            let line = line?;
            let refusal = |why: &str| {
                let (number, path) = (line.number, output.path.display());
                Failure::Input(format!("line {number} of {path} {why}; name another output"))
            };
            if !line.bytes.ends_with(b"\n") {
                if is_half_written(&line.bytes) {
                    self.tail = Tail::CutAt(line.end - line.bytes.len() as u64);
                    break;
                }
                self.tail = Tail::LacksNewline;
            }
            if line.text() == Some("") {
                continue;
            }
            let foreign = || refusal("is not a row that extract wrote");
            let row = line.text().and_then(Row::parse).ok_or_else(foreign)?;
            let origin: Origin =
                serde_json::from_str(row.produced_by.get()).map_err(|_| foreign())?;
            let file = job.inputs.find(&row.source);
            if file.is_some_and(|file| !job.inputs.files[file].is_in_shard) {
                return Err(refusal("belongs to another shard"));
            }
            if row.error.is_some() {
                self.stale.insert(line.number);
                self.failed_strays += u64::from(file.is_none());
                continue;
            }
            if origin.settings.get("each_page") != job.settings.get("each_page") {
                let was = if job.arguments.each_page { "without" } else { "with" };
                return Err(refusal(&format!("was written {was} --each-page")));
            }
            if let Some(was) = origin.window.filter(|was| was.seconds != job.arguments.window) {
                return Err(refusal(&format!("was written with --window {}", was.seconds)));
            }
            let mut differences = origin.settings_that_differ(&job.settings);
            let digest = file.and_then(|file| {
                hashed.take_if(|(own, _)| *own != file);
                hashed
                    .get_or_insert_with(|| (file, digest_of_file(&job.inputs.files[file].path)))
                    .1
                    .clone()
            });
            let has_changed =
                digest.is_some_and(|now| origin.pictures.values().any(|was| *was != now));
            differences.extend(has_changed.then(|| format!("{} has changed", row.source)));
            check_mix(job.arguments.mix, &output.path, line.number, &differences)?;
            let recorded = line.text().and_then(|text| serde_json::from_str::<Recorded>(text).ok());
            // Its limit may have been raised.
            let is_cut = recorded.is_some_and(|recorded| recorded.is_cut_inside_constraint());
            if has_changed || is_cut && job.arguments.mix && file.is_some() {
                self.stale.insert(line.number);
                continue;
            }
            self.models.entry(origin.model).or_insert(line.number);
            let Some(file) = file else {
                self.kept_strays += 1;
                continue;
            };
            let done = self.done.entry(file).or_default();
            done.pages = origin.window.map(|window| window.of).or(origin.pages).unwrap_or(1);
            let page = origin.window.map(|window| window.number).or(row.page);
            done.lines.insert(page.map_or(1, NonZeroUsize::get), line.number);
        }
        Ok(())
    }

    pub fn check_models(&self, job: &Job<'_>, output: &Output, now: &Weights) -> Result<()> {
        self.models.iter().try_for_each(|(earlier, &line)| {
            check_mix(
                job.arguments.mix,
                &output.path,
                line,
                earlier.difference_from(now).as_slice(),
            )
        })
    }

    pub fn keeps(&self, line: u64) -> bool {
        !self.stale.contains(&line)
    }

    pub fn announce(&self) {
        let counts = [
            ("rows already done", self.done.values().map(|done| done.lines.len() as u64).sum()),
            ("rows to try again", self.stale.len() as u64 - self.failed_strays),
            ("rows that stay, though their files are no longer inputs", self.kept_strays),
            ("failed rows that leave, as their files are no longer inputs", self.failed_strays),
        ];
        for (what, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            note(format_args!("{what}: {count}"));
        }
    }
}
