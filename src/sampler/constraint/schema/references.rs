//! Finds what a `$ref` points to.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use referencing::{Uri, uri};

use super::json::{Json, below};

const DEFAULT_BASE: &str = "json-schema:///";
/// Their values are data, in which `$id` means nothing.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];
/// Their keys are names, and never keywords.
const MAPS: [&str; 4] = ["$defs", "definitions", "patternProperties", "properties"];

pub(super) struct References {
    /// The pointer to each schema that has an address or an anchor, by its whole URI.
    places: HashMap<String, String>,
    /// The address of each schema that has one, by its pointer.
    bases: HashMap<String, Uri<String>>,
    /// `id` up to draft 4.
    pub(super) id_keyword: &'static str,
}

impl References {
    pub(super) fn of(root: &Json) -> Self {
        let draft = root.get("$schema").and_then(Json::as_str).unwrap_or_default();
        let is_old = draft.contains("draft-04") || draft.contains("draft-03");
        let base = uri::from_str(DEFAULT_BASE).expect("the default base is a URI");
        let mut references = Self {
            places: HashMap::from([(DEFAULT_BASE.into(), String::new())]),
            bases: HashMap::from([(String::new(), base.clone())]),
            id_keyword: if is_old { "id" } else { "$id" },
        };
        references.index(root, "", &base);
        references
    }

    /// The pointer that `reference` stands for in the schema at `from`, if it is in this document.
    pub(super) fn resolve(&self, reference: &str, from: &str) -> Option<String> {
        let mut around = std::iter::successors(Some(from), |path| Some(path.rsplit_once('/')?.0));
        let (resource, base) = around.find_map(|path| self.bases.get_key_value(path))?;
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        let address = if address.is_empty() { base.clone() } else { joined(base, address)? };
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self.places.get(&format!("{address}#{fragment}")).cloned();
        }
        let resource =
            if address == *base { resource } else { self.places.get(address.as_str())? };
        Some(format!("{resource}{fragment}"))
    }

    fn index(&mut self, schema: &Json, path: &str, base: &Uri<String>) {
        for (index, item) in schema.as_array().into_iter().flatten().enumerate() {
            self.index(item, &below(path, index), base);
        }
        let Some(keywords) = schema.as_object() else { return };
        let id = schema.get(self.id_keyword).and_then(Json::as_str).unwrap_or_default();
        let (address, anchor) = id.split_once('#').unwrap_or((id, ""));
        let own = Some(address).filter(|address| !address.is_empty());
        let own = own.and_then(|address| joined(base, address)).filter(|own| own != base);
        if let Some(own) = &own {
            self.places.entry(own.to_string()).or_insert_with(|| path.into());
            self.bases.insert(path.into(), own.clone());
        }
        let base = own.as_ref().unwrap_or(base);
        for anchor in [anchor].into_iter().chain(schema.get("$anchor").and_then(Json::as_str)) {
            self.places.entry(format!("{base}#{anchor}")).or_insert_with(|| path.into());
        }
        for (keyword, value) in keywords.iter().filter(|(name, _)| !DATA.contains(&name.as_str())) {
            let path = below(path, keyword);
            match value.as_object().filter(|_| MAPS.contains(&keyword.as_str())) {
                Some(map) => {
                    map.iter().for_each(|(name, s)| self.index(s, &below(&path, name), base))
                }
                None => self.index(value, &path, base),
            }
        }
    }
}

fn joined(base: &Uri<String>, address: &str) -> Option<Uri<String>> {
    uri::resolve_against(&base.borrow(), address).ok()
}
