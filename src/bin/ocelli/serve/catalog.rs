//! The models that were named at the start, and the names that find them.

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use axum::http::StatusCode;
use indexmap::IndexMap;
use ocelli::Model;
use serde_json::{Value, json};

use super::fields::Fields;
use super::metrics::Metrics;
use super::policy::Policy;
use super::refusal::{Refusal, Result};
use super::worker::Worker;
use super::{cannot_start, stamps};
use crate::arguments::Serve;
use crate::failure::{self, Failure};

/// Each id and alias, with its model's place on the command line.
pub struct Names(IndexMap<String, usize>);

pub struct Catalog {
    names: Names,
    models: Vec<Arc<Served>>,
    created: i64,
}

pub struct Served {
    pub id: String,
    pub model: Model,
    pub worker: Worker,
}

impl Names {
    pub fn new(ids: &[String], aliases: &[String]) -> failure::Result<Self> {
        let mut names = Self(IndexMap::new());
        ids.iter().enumerate().try_for_each(|(place, id)| names.add(id, place))?;
        for alias in aliases {
            let (name, model) = alias.split_once('=').unwrap_or((alias, &ids[0]));
            let place = names.find(model).ok_or_else(|| {
                Failure::Input(format!("--alias {alias} names none of: {}", ids.join(", ")))
            })?;
            names.add(name, place)?;
        }
        Ok(names)
    }

    fn add(&mut self, name: &str, place: usize) -> failure::Result<()> {
        match self.0.insert(name.into(), place) {
            _ if name.is_empty() => Err(Failure::Input("a model's name cannot be empty".into())),
            Some(_) => Err(Failure::Input(format!("the name {name} is given twice; remove one"))),
            None => Ok(()),
        }
    }

    /// By a whole name, or by the last part of only one model's.
    fn find(&self, name: &str) -> Option<usize> {
        let ends_so = |whole: &str| Path::new(whole).file_name().is_some_and(|last| last == name);
        let mut places = self.0.iter().filter(|(whole, _)| ends_so(whole)).map(|(_, place)| *place);
        let by_last_part = places.next().filter(|first| places.all(|other| other == *first));
        self.0.get(name).copied().or(by_last_part)
    }
}

impl Catalog {
    /// The threads end once the catalog is gone, and they have no answer left to write.
    pub fn load(
        names: Names,
        arguments: &Serve,
        policy: &Policy,
        metrics: &Arc<Metrics>,
    ) -> failure::Result<(Self, Vec<JoinHandle<()>>)> {
        let (mut models, mut threads) = (Vec::new(), Vec::new());
        for id in &arguments.models {
            let model = crate::run::load(Path::new(id), &arguments.asking.loading)?;
            model.check(&policy.defaults)?;
            let (worker, thread) = Worker::start(&model, arguments.batch_size.into(), metrics)
                .map_err(cannot_start)?;
            models.push(Arc::new(Served { id: id.clone(), model, worker }));
            threads.push(thread);
        }
        Ok((Self { names, models, created: stamps::now() }, threads))
    }

    /// The model that a request names, or else the first.
    pub fn choose(&self, fields: &mut Fields<'_>) -> Result<Arc<Served>> {
        let name = fields.take::<String>("model", "a string")?.filter(|name| !name.is_empty());
        name.map_or(Ok(&self.models[0]), |name| self.find(&name)).cloned()
    }

    pub fn describe(&self, name: &str) -> Result<Value> {
        let id = &self.find(name)?.id;
        Ok(self.entry(if self.names.0.contains_key(name) { name } else { id }))
    }

    pub fn describe_all(&self) -> Vec<Value> {
        self.names.0.keys().map(|name| self.entry(name)).collect()
    }

    fn entry(&self, name: &str) -> Value {
        json!({ "id": name, "object": "model", "created": self.created, "owned_by": "ocelli" })
    }

    fn find(&self, name: &str) -> Result<&Arc<Served>> {
        self.names.find(name).map(|place| &self.models[place]).ok_or_else(|| {
            let served = Vec::from_iter(self.names.0.keys().map(String::as_str)).join(", ");
            let message = format!(
                "the model \"{name:.200}\" is not served; use one of {served}, or start the server \
                 with --alias"
            );
            Refusal::new(StatusCode::NOT_FOUND, "model_not_found", message).about("model")
        })
    }
}
