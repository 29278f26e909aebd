//! A line of the output, as it is read back.

use std::num::NonZeroUsize;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::values::is_within;

const START: &[u8] = br#"{"source":"#;

#[derive(Deserialize)]
pub struct Row<'a> {
    pub source: String,
    pub page: Option<NonZeroUsize>,
    pub start: Option<f64>,
    pub end: Option<f64>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    pub value: Option<&'a RawValue>,
    #[serde(default)]
    fields: IndexMap<String, Field>,
    pub error: Option<Account>,
    #[serde(borrow)]
    pub produced_by: &'a RawValue,
}

/// What a row is about, of its file.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Part {
    Whole,
    Page(NonZeroUsize),
    /// By its start, in microseconds.
    Window(i64),
}

impl Part {
    pub fn of(page: Option<NonZeroUsize>, start: Option<f64>) -> Self {
        let window = start.map(|seconds| Self::Window((seconds * 1e6).round() as i64));
        window.or(page.map(Self::Page)).unwrap_or(Self::Whole)
    }

    /// For messages.
    pub fn name(self, source: &str) -> String {
        match self {
            Self::Whole => source.into(),
            Self::Page(page) => format!("page {page} of {source}"),
            Self::Window(start) => format!("{source} at {} s", start as f64 / 1e6),
        }
    }
}

#[derive(Deserialize)]
struct Field {
    confidence: Option<f64>,
}

/// Why a row failed.
#[derive(Deserialize)]
pub struct Account {
    pub kind: String,
    pub message: String,
}

impl<'a> Row<'a> {
    /// It has a value or an error. A value that somebody has filled in goes over the error.
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut row: Self = serde_json::from_str(line).ok()?;
        row.error.take_if(|_| row.value.is_some());
        Some(row).filter(|row| row.value.is_some() || row.error.is_some())
    }

    /// That of the value's least sure part, or else of the absent whole that it is a part of.
    pub fn confidence(&self, pointer: &str) -> Option<f64> {
        let least = |is_chosen: &dyn Fn(&str) -> bool| {
            let chosen = self.fields.iter().filter(|(own, _)| is_chosen(own));
            chosen.filter_map(|(_, field)| field.confidence).reduce(f64::min)
        };
        least(&|own| is_within(own, pointer)).or_else(|| least(&|own| is_within(pointer, own)))
    }

    pub fn part(&self) -> Part {
        Part::of(self.page, self.start)
    }

    pub fn is_of_only_part(&self) -> bool {
        serde_json::from_str::<serde_json::Value>(self.produced_by.get())
            .is_ok_and(|origin| origin["pages"] == 1 || origin["window"]["of"] == 1)
    }
}

/// Whether `part` is a row that was cut off.
pub fn is_half_written(part: &[u8]) -> bool {
    START.iter().zip(part).all(|(expected, found)| expected == found)
        && serde_json::from_slice::<serde::de::IgnoredAny>(part).is_err()
}

pub fn even_null<'a, D: Deserializer<'a>>(from: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}
