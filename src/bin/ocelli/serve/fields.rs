//! A request's fields. The server takes its own out, and the library reads the rest.

use ocelli::{ChatRequest, FileAccess, GenerationOptions};
use serde::de::DeserializeOwned;

use super::refusal::{Refusal, Result};

/// Of a list or an object that the server reads itself. As a tree it takes many times that.
const MOST_BYTES: usize = 2 << 20;

pub struct Fields<'a>(Vec<(String, &'a str)>);

impl<'a> Fields<'a> {
    pub fn of(body: &'a str) -> Result<Self> {
        let mut fields = ChatRequest::fields(body.trim_start_matches('\u{feff}'))?;
        fields.retain(|(_, json)| *json != "null");
        Ok(Self(fields))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(own, _)| own == name)
    }

    /// `expected` completes "it must be ...".
    pub fn get<T: DeserializeOwned>(
        &self,
        name: &'static str,
        expected: &str,
    ) -> Result<Option<T>> {
        let refusal = |fault: &str| Refusal::invalid(format!("{name} {fault}")).about(name);
        let mut uses = self.0.iter().filter(|(own, _)| own == name).map(|(_, json)| *json);
        let Some(json) = uses.next() else { return Ok(None) };
        if uses.any(|other| other != json) {
            return Err(refusal("is given twice; remove one"));
        } else if json.len() > MOST_BYTES && !json.starts_with('"') {
            return Err(refusal(&format!("is over the limit of {MOST_BYTES} bytes")));
        }
        serde_json::from_str(json).map(Some).map_err(|_| refusal(&format!("must be {expected}")))
    }

    pub fn take<T: DeserializeOwned>(
        &mut self,
        name: &'static str,
        expected: &str,
    ) -> Result<Option<T>> {
        let value = self.get(name, expected);
        self.0.retain(|(own, _)| own != name);
        value
    }

    pub fn take_switch(&mut self, name: &'static str) -> Result<bool> {
        self.take(name, "true or false").map(Option::unwrap_or_default)
    }

    pub fn to_request(&self, defaults: &GenerationOptions) -> Result<ChatRequest> {
        Ok(ChatRequest::from_fields(&self.0, defaults, &FileAccess::None)?)
    }
}
