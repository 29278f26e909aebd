//! JSON that is taken apart one level at a time. A whole tree could take 80 times its text's memory.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result, bail, error, shortened};
use crate::feedback::Warning;
use crate::limits::MESSAGE_PARTS;
use crate::options::{self, near_miss};

/// More would hide the others.
const MOST_UNUSED: usize = 16;

/// The text of one value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Json<'a>(pub &'a str);

impl<'a> Json<'a> {
    pub fn is_text(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn is_list(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    /// Whether it is an empty text, list or object.
    pub fn is_empty(self) -> bool {
        let inside = self.0.strip_prefix(['[', '{']).and_then(|rest| rest.strip_suffix([']', '}']));
        self.0 == "\"\"" || inside.is_some_and(|inside| inside.trim().is_empty())
    }

    /// For a text, a number or a switch.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_str(self.0).map_err(|cause| {
            // Its position counts from the start of this value, and would mislead.
            let cause = cause.to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            error!(InvalidArgument, "{}", shortened(cause))
        })
    }

    /// A list's items. Any other value stands for a list of itself.
    pub fn items(self) -> Result<Vec<Self>> {
        if !self.is_list() {
            return Ok(vec![self]);
        }
        Ok(self.split()?.into_iter().map(|(_, item)| item).collect())
    }

    /// As [`items`](Self::items), each with its place. An error has this value's `place`.
    pub fn placed_items(self, place: &str) -> Result<impl Iterator<Item = (String, Self)>> {
        let items = self.items().map_err(|error| error.within(place))?.into_iter().enumerate();
        Ok(items.map(move |(index, item)| {
            (if self.is_list() { format!("{place}[{index}]") } else { place.into() }, item)
        }))
    }

    pub fn members(self) -> Result<Vec<(String, Self)>> {
        if !self.0.trim_start().starts_with('{') {
            bail!(InvalidArgument, "{:?} is not a JSON object", shortened(self.0));
        }
        self.split()
    }

    pub fn object(self) -> Result<Object<'a>> {
        Object::new(self.members()?)
    }

    fn split(self) -> Result<Vec<(String, Self)>> {
        let mut reader = serde_json::Deserializer::from_str(self.0);
        let parts = reader.deserialize_any(Splitter).and_then(|parts| reader.end().map(|()| parts));
        parts.map_err(|cause| match cause.is_data() {
            true => {
                error!(LimitExceeded, "a list or object is over the limit of {MESSAGE_PARTS} parts")
            }
            false => error!(InvalidArgument, "this is not a JSON object or list: {cause}"),
        })
    }
}

/// A list's items have no names.
struct Splitter;

impl Splitter {
    fn collect<'a, E: serde::de::Error>(
        mut next: impl FnMut() -> Result<Option<(String, &'a RawValue)>, E>,
    ) -> Result<Vec<(String, Json<'a>)>, E> {
        let mut parts = Vec::new();
        while let Some((name, value)) = next()? {
            if parts.len() == MESSAGE_PARTS {
                return Err(E::custom("too many parts"));
            }
            parts.push((name, Json(value.get())));
        }
        Ok(parts)
    }
}

impl<'a> Visitor<'a> for Splitter {
    type Value = Vec<(String, Json<'a>)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        Self::collect(|| Ok(items.next_element()?.map(|item| (String::new(), item))))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        Self::collect(|| members.next_entry())
    }
}

/// The members of an object that have not been used yet. One that is null counts as absent.
#[derive(Default)]
pub(super) struct Object<'a>(IndexMap<String, Json<'a>>);

impl<'a> Object<'a> {
    pub fn new(members: impl IntoIterator<Item = (String, Json<'a>)>) -> Result<Self> {
        let mut object = IndexMap::new();
        for (name, value) in members.into_iter().filter(|(_, value)| value.0 != "null") {
            if *object.entry(name.clone()).or_insert(value) != value {
                bail!(InvalidArgument, "{:?} is given twice; remove one", shortened(&name));
            }
        }
        Ok(Self(object))
    }

    pub fn take(&mut self, name: &str) -> Option<Json<'a>> {
        self.0.shift_remove(name)
    }

    /// The members that have these names, in their own order.
    pub fn take_all(&mut self, names: &[&str]) -> Self {
        let members = std::mem::take(&mut self.0).into_iter();
        let (taken, rest) = members.partition(|(name, _)| names.contains(&name.as_str()));
        self.0 = rest;
        Self(taken)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn take_count(&mut self, name: &str) -> Result<Option<usize>> {
        self.take_parsed::<f64>(name)?.map(|count| options::parse(name, count.into())).transpose()
    }

    pub fn take_if(&mut self, name: &str, is_taken: impl Fn(Json<'_>) -> bool) -> Option<Json<'a>> {
        self.0.get(name).copied().filter(|&value| is_taken(value)).and_then(|_| self.take(name))
    }

    pub fn take_parsed<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        self.take(name).map(Json::parse).transpose().map_err(|error| error.within(name))
    }

    /// The one member that has any of these names, and is not empty if others are.
    pub fn take_any(&mut self, names: &[&'static str]) -> Result<Option<(&'static str, Json<'a>)>> {
        let mut found =
            Vec::from_iter(names.iter().filter_map(|&name| Some((name, self.take(name)?))));
        found.sort_by_key(|(_, value)| value.is_empty());
        match found[..] {
            [(one, _), (other, value), ..] if !value.is_empty() => {
                bail!(InvalidArgument, "{one:?} and {other:?} are both given; remove one")
            }
            _ => Ok(found.first().copied()),
        }
    }

    pub fn require(&mut self, name: &str) -> Result<Json<'a>> {
        self.take(name).ok_or_else(|| self.lacks(name))
    }

    pub fn require_parsed<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.take_parsed(name)?.ok_or_else(|| self.lacks(name))
    }

    pub fn lacks(&self, name: &str) -> Error {
        match self.0.keys().find(|key| near_miss(key, &[name]).is_some()) {
            Some(slip) => {
                error!(InvalidArgument, "there is no {name:?}; is {slip:?} meant as that?")
            }
            None => error!(InvalidArgument, "there is no {name:?}"),
        }
    }

    pub fn pass_over(&mut self, names: &[&str]) {
        self.0.retain(|name, _| !names.contains(&name.as_str()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_members(self) -> impl Iterator<Item = (String, Json<'a>)> {
        self.0.into_iter()
    }
}

/// The names that were not understood, each with what to say of its first use.
#[derive(Default)]
pub(super) struct Unused(IndexMap<String, String>);

impl Unused {
    pub fn note(&mut self, rest: Object<'_>, place: &str, known: &[&str]) {
        let names = rest.into_members().filter(|(_, value)| !value.is_empty());
        for (name, _) in names.take(MOST_UNUSED - self.0.len()) {
            let hint = near_miss(&name, known).filter(|meant| *meant != name);
            let hint = hint.map(|meant| format!("; did you mean {meant:?}?"));
            let message =
                format!("{:?} in {place} is ignored{}", shortened(&name), hint.unwrap_or_default());
            self.0.entry(name).or_insert(message);
        }
    }

    pub fn into_warnings(self) -> Vec<Warning> {
        self.0
            .into_values()
            .map(|message| Warning::about_request("ignored_field", message))
            .collect()
    }
}
