//! The model that a name which was not found may have been meant for.

use std::fs;
use std::path::Path;

use super::hub;
use crate::error::{Error, ErrorKind, error};

/// The smallest of the families, which people try first.
const WELL_KNOWN: &str = "HuggingFaceTB/SmolVLM-256M-Instruct HuggingFaceTB/SmolVLM-500M-Instruct \
    HuggingFaceTB/SmolVLM2-256M-Video-Instruct HuggingFaceTB/SmolLM2-135M-Instruct \
    HuggingFaceTB/SmolLM2-360M-Instruct ibm-granite/granite-docling-258M Qwen/Qwen2-VL-2B-Instruct \
    Qwen/Qwen2.5-VL-3B-Instruct Qwen/Qwen3-VL-4B-Instruct Qwen/Qwen3.5-0.8B google/gemma-3-4b-it \
    llava-hf/llava-1.5-7b-hf";
const MOST_SLIPS: usize = 2;
/// A folder with more entries is not searched to its end.
const MOST_NEIGHBOURS: usize = 10_000;

pub(super) fn with_suggestion(error: Error, name: &str) -> Error {
    if error.kind() != ErrorKind::ModelNotFound || Path::new(name).exists() {
        return error;
    }
    let meant = of_web_page(name).or_else(|| {
        let known = WELL_KNOWN.split_whitespace().map(String::from);
        let candidates = neighbours(Path::new(name)).into_iter().chain(hub::downloaded());
        nearest(name, &Vec::from_iter(candidates.chain(known))).map(String::from)
    });
    meant.map_or(error.clone(), |meant| error!(ModelNotFound, "{error}. Did you mean {meant}?"))
}

/// People paste the address of a model's page.
fn of_web_page(name: &str) -> Option<String> {
    let address = name.split_once("://").map_or(name, |(_, address)| address);
    let mut parts = address.split(['/', '?', '#']);
    let [host, owner, model] = [parts.next()?, parts.next()?, parts.next()?];
    Some(format!("{owner}/{model}"))
        .filter(|id| ["huggingface.co", "hf.co"].contains(&host) && hub::is_hub_name(id))
}

fn neighbours(model: &Path) -> Vec<String> {
    let parent = model.parent().unwrap_or(model);
    let entries = fs::read_dir(Path::new(".").join(parent)).into_iter().flatten().flatten();
    let is_model = |path: &Path| {
        path.extension().is_some_and(|it| it == "gguf") || path.join("config.json").is_file()
    };
    let paths = entries.take(MOST_NEIGHBOURS).map(|entry| parent.join(entry.file_name()));
    paths.filter(|path| is_model(path)).map(|path| path.display().to_string()).collect()
}

/// Goes by the last part of each name, so the owner may be wrong or left out. A name that is only
/// the start of another counts too. Of equals, the first wins.
pub(crate) fn nearest<'a>(name: &str, candidates: &'a [String]) -> Option<&'a str> {
    fn letters(name: &str) -> String {
        let last = name.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or(name);
        let untagged = last.split([':', '@']).next().unwrap_or(last);
        untagged.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
    }
    let typed = letters(name);
    let is_meant = |it: &String| {
        name.strip_prefix(it).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '@']))
    };
    if typed.len() > 128 || candidates.iter().any(is_meant) {
        return None;
    }
    let distance = |candidate: &&String| {
        let known = letters(candidate);
        match strsim::damerau_levenshtein(&typed, &known) {
            slips if slips <= MOST_SLIPS.min(typed.len() / 4) => Some(slips),
            _ => (typed.len() >= 5 && known.starts_with(&typed)).then_some(MOST_SLIPS + 1),
        }
    };
    candidates.iter().filter(|it| distance(it).is_some()).min_by_key(distance).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_and_parts_of_a_name_lead_to_it_and_other_names_to_nothing() {
        let known =
            ["acme/Reader-256M-Instruct", "acme/Reader-500M-Instruct", "a/b"].map(String::from);
        for (typed, meant) in [
            ("acme/Raeder-256M-Instruct", Some(0)),
            ("acne/Reader-500M-Instruct", Some(1)),
            ("reader_500m_instruct", Some(1)),
            ("acme/Reader-500M:Q8_0", Some(1)),
            ("reader", Some(0)),
            ("acme/Reader-500M-Instruct", None),
            ("acme/Reader-500M-Instruct@gone", None),
            ("acme/Writer-7B", None),
            ("c", None),
            ("", None),
        ] {
            assert_eq!(nearest(typed, &known), meant.map(|at: usize| &*known[at]), "{typed}");
        }
    }

    #[test]
    fn a_models_page_leads_to_its_name() {
        for page in ["https://huggingface.co/acme/tiny/tree/main", "hf.co/acme/tiny?library=gguf"] {
            assert_eq!(of_web_page(page).as_deref(), Some("acme/tiny"));
        }
        assert_eq!(of_web_page("https://example.org/acme/tiny"), None);
    }
}
