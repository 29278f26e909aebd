//! Names, settings and the cache. The paths expected here are those of `huggingface_hub` 2.8.

#[cfg(feature = "hub")]
mod absence;
#[cfg(feature = "hub")]
mod access;
#[cfg(feature = "hub")]
mod adapters;
#[cfg(feature = "hub")]
mod gguf;
#[cfg(feature = "hub")]
mod loading;
#[cfg(feature = "hub")]
mod mock;
#[cfg(feature = "hub")]
mod network;
#[cfg(feature = "hub")]
mod proxies;

use std::fs;
use std::path::Path;

use super::*;
use crate::error::ErrorKind;

const NAME: &str = "acme/tiny";
const FOLDER: &str = "models--acme--tiny";
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

fn settings_from(variables: &[(&str, &str)]) -> Settings {
    let variable =
        |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into());
    Settings::from_variables(variable, Some("/home/ada".into())).unwrap()
}

fn open_offline(cache: &Path) -> Result<Repo> {
    let variables = [("HF_HUB_CACHE", cache.to_str().unwrap()), ("HF_HUB_OFFLINE", "1")];
    Repo::open_with(NAME, Reporter::default(), settings_from(&variables))
}

fn put(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// A cache in which Python has fetched the configuration and looked for one other file.
fn cache_from_python() -> tempfile::TempDir {
    let cache = tempfile::tempdir().unwrap();
    let model = cache.path().join(FOLDER);
    put(&model.join("refs/main"), COMMIT);
    put(&model.join("snapshots").join(COMMIT).join("config.json"), "{}");
    put(&model.join(".no_exist").join(COMMIT).join("added_tokens.json"), "");
    cache
}

#[track_caller]
fn assert_refused<T: fmt::Debug>(outcome: Result<T>, kind: ErrorKind, phrases: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in: {error}");
    }
}

#[test]
fn hub_names_are_told_from_paths() {
    for name in ["Qwen/Qwen2.5-VL-3B", "a/b_c@v1.0", "a/b@refs/pr/7", "a/b:Q8_0", "a/b:c/d.gguf@v1"]
    {
        assert!(is_hub_name(name), "{name}");
    }
    for name in [
        "", "a", "./a", "../a", "/a", "a/", "a/b/c", "a/b c", "a/b--c", "a/b@", "a/b@../c", "a/b:",
        "a:b/c",
    ] {
        assert!(!is_hub_name(name), "{name}");
    }
}

#[cfg(unix)]
#[test]
fn the_most_specific_variable_places_the_cache() {
    let variables = [("HF_HUB_CACHE", "~/a"), ("HF_HOME", "/b"), ("XDG_CACHE_HOME", "/c")];
    let places =
        ["/home/ada/a", "/b/hub", "/c/huggingface/hub", "/home/ada/.cache/huggingface/hub"];
    for (first, place) in places.into_iter().enumerate() {
        assert_eq!(settings_from(&variables[first..]).cache, Path::new(place));
    }
    assert_eq!(settings_from(&[("HF_HOME", "")]).cache, Path::new(places[3]));
}

#[test]
fn the_token_variable_comes_before_the_file() {
    let home = tempfile::tempdir().unwrap();
    put(&home.path().join("token"), "from-file\r\n");
    let variables = [("HF_HOME", home.path().to_str().unwrap()), ("HF_TOKEN", "from-variable")];
    assert_eq!(settings_from(&variables).token.unwrap(), "from-variable");
    assert_eq!(settings_from(&variables[..1]).token.unwrap(), "from-file");
}

#[cfg(feature = "hub")]
#[test]
fn offline_takes_the_spellings_that_python_takes() {
    for (value, is_offline) in
        [("1", true), ("True", true), ("ON", true), ("0", false), ("", false)]
    {
        assert_eq!(settings_from(&[("HF_HUB_OFFLINE", value)]).offline.is_some(), is_offline);
    }
}

#[test]
fn offline_serves_the_cache_and_says_what_it_cannot_know() {
    let reason = if cfg!(feature = "hub") { "HF_HUB_OFFLINE is set" } else { "`hub` feature" };
    let empty = tempfile::tempdir().unwrap();
    assert_refused(open_offline(empty.path()), ErrorKind::ModelNotFound, &[NAME, "folder", reason]);

    let cache = cache_from_python();
    let repo = open_offline(cache.path()).unwrap();
    assert_eq!(repo.dir(), cache.path().join(FOLDER).join("snapshots").join(COMMIT));
    assert_eq!(repo.fetch("config.json").unwrap(), Some(repo.dir().join("config.json")));
    assert!(!repo.has("added_tokens.json").unwrap());
    assert_eq!(repo.absence_note(), None);
    assert_eq!(repo.fetch("model.safetensors").unwrap(), None);
    let note = repo.absence_note().unwrap();
    assert!(note.contains("model.safetensors") && note.contains(reason), "{note}");
}

#[test]
fn file_names_cannot_leave_the_snapshot() {
    let cache = cache_from_python();
    let repo = open_offline(cache.path()).unwrap();
    for file in ["../../refs/main", "/config.json", "a\\..\\b", "C:b", ""] {
        assert_refused(repo.fetch(file), ErrorKind::InvalidModel, &["not inside"]);
    }
}

#[test]
fn without_links_a_new_blob_is_moved_and_an_old_one_copied() {
    let folder = tempfile::tempdir().unwrap();
    let blob = folder.path().join("blob");
    put(&blob, "contents");
    for is_new in [false, true] {
        let path = folder.path().join(is_new.to_string());
        cache::place_without_link(&blob, &path, is_new).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "contents");
        assert_eq!(blob.exists(), !is_new);
    }
}

#[test]
fn redirects_are_resolved_and_never_drop_encryption() {
    // The pairs follow the examples in RFC 3986, section 5.4.
    let from = "https://a/b/c/d;p?q";
    for (location, url) in [("g", "https://a/b/c/g"), ("/g", "https://a/g"), ("//g", "https://g")] {
        assert_eq!(client::redirected(from, location).unwrap(), url);
    }
    assert!(client::redirected(from, "http://a/g").is_err());
}
