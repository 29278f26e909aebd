//! When a file counts as absent, and when a cached model moves to another commit.

use serde_json::json;

use super::mock::{Request, Response};
use super::network::{Hub, WEIGHTS, answer};
use super::*;

const GENERATION: &str = "generation_config.json";
const TEMPLATE: &str = "chat_template.jinja";
pub(super) const NEWER: &str = "fedcba9876543210fedcba9876543210fedcba98";

/// It sends no error codes. `listed` is its list of files, if it has one.
fn mirror(listed: Option<&'static [&str]>) -> Hub {
    Hub::new(move |request| match listed {
        Some(files) if request.path == format!("/api/models/{NAME}/revision/{COMMIT}") => {
            let siblings = Vec::from_iter(files.iter().map(|file| json!({ "rfilename": file })));
            let listing = json!({ "sha": COMMIT, "siblings": siblings });
            Response::file(request, listing.to_string().as_bytes())
        }
        _ if request.path.ends_with("/config.json") || request.path.ends_with(WEIGHTS) => {
            answer(request)
        }
        _ => Response::new(404),
    })
}

pub(super) fn failing(status: u16, cache: tempfile::TempDir) -> Hub {
    Hub { cache, ..Hub::new(move |_| Response::new(status)) }
}

fn with_weights(cache: tempfile::TempDir) -> tempfile::TempDir {
    put(&cache.path().join(FOLDER).join("snapshots").join(COMMIT).join("model.safetensors"), "");
    cache
}

#[test]
fn a_failed_probe_never_makes_a_file_absent() {
    for status in [403, 404, 429, 503] {
        let phrase = format!("HTTP {status}");
        let hub = failing(status, cache_from_python());
        let repo = hub.open(NAME).unwrap();
        assert_refused(repo.has("ocelli.json"), ErrorKind::Download, &[&phrase]);
        assert_refused(repo.fetch(GENERATION), ErrorKind::Download, &[GENERATION, &phrase]);

        let hub = failing(status, with_weights(hub.cache));
        let repo = hub.open(NAME).unwrap();
        for file in [GENERATION, TEMPLATE, "model-00002-of-00002.safetensors"] {
            assert_refused(repo.fetch(file), ErrorKind::Download, &[file, &phrase]);
        }
        assert_eq!(fs::read_dir(hub.path(".no_exist").join(COMMIT)).unwrap().count(), 1);
        assert!(!hub.path(".ocelli").exists());
    }
}

#[test]
fn offline_a_generation_config_is_not_taken_for_absent() {
    let cache = with_weights(cache_from_python());
    let refusal = open_offline(cache.path()).unwrap().fetch(GENERATION);
    assert_refused(refusal, ErrorKind::Download, &[GENERATION, "HF_HUB_OFFLINE", COMMIT]);
}

#[test]
fn a_model_that_has_loaded_outlives_an_outage() {
    let cache = with_weights(cache_from_python());
    for file in [GENERATION, TEMPLATE] {
        put(&cache.path().join(FOLDER).join(".no_exist").join(COMMIT).join(file), "");
    }
    let hub = failing(503, cache);
    for repo in [hub.open(NAME).unwrap(), open_offline(hub.cache.path()).unwrap()] {
        for file in [GENERATION, TEMPLATE, "adapter_config.json"] {
            assert_eq!(repo.fetch(file).unwrap(), None);
        }
        assert!(!repo.has(WEIGHTS).unwrap());
        assert!(repo.absence_note().unwrap().contains(WEIGHTS));
    }
    assert_eq!(hub.server.take_requests().len(), 1);

    let recovered = Hub { cache: hub.cache, ..Hub::new(answer) };
    assert!(recovered.open(NAME).unwrap().has(WEIGHTS).unwrap());
}

#[test]
fn a_mirrors_404_serves_offline_and_stays_out_of_pythons_marks() {
    for listed in [Some(&["config.json", WEIGHTS][..]), None] {
        let hub = mirror(listed);
        assert_eq!(hub.open(NAME).unwrap().fetch(GENERATION).unwrap(), None);
        assert!(!hub.path(".no_exist").exists());
        hub.server.take_requests();
        assert_eq!(hub.open(NAME).unwrap().fetch(GENERATION).unwrap(), None);
        assert_eq!(hub.server.take_requests().is_empty(), listed.is_some());

        assert_eq!(open_offline(hub.cache.path()).unwrap().fetch(GENERATION).unwrap(), None);
        let down = failing(503, hub.cache);
        assert_eq!(down.open(NAME).unwrap().fetch(GENERATION).unwrap(), None);

        let complete = |request: &Request| {
            answer(&Request { path: request.path.replace("generation_", ""), ..request.clone() })
        };
        let hub = Hub { cache: down.cache, ..Hub::new(complete) };
        assert!(hub.open(NAME).unwrap().fetch(GENERATION).unwrap().is_some());
    }
}

#[test]
fn a_mirror_without_a_list_is_confirmed_once_for_each_load() {
    let hub = Hub { cache: cache_from_python(), ..mirror(None) };
    for _ in 0..2 {
        let repo = hub.open(NAME).unwrap();
        for file in [GENERATION, TEMPLATE, "ocelli.json"] {
            assert!(!repo.has(file).unwrap());
        }
        let requests = hub.server.take_requests();
        assert_eq!(requests.iter().filter(|asked| asked.path.ends_with("/config.json")).count(), 1);
    }
}

#[test]
fn a_404_for_a_listed_file_is_an_error() {
    let hub = mirror(Some(&["config.json", GENERATION]));
    assert_refused(hub.open(NAME).unwrap().fetch(GENERATION), ErrorKind::Download, &["404"]);
}

#[test]
fn a_named_branch_is_followed_and_a_bare_name_stays() {
    let moved_on = |request: &Request| {
        Response::file(request, b"[]").with("ETag", "newer").with("X-Repo-Commit", NEWER)
    };
    let hub = Hub { cache: cache_from_python(), ..Hub::new(moved_on) };
    let config = |name: &str| fs::read(hub.open(name).unwrap().dir().join("config.json")).unwrap();
    assert_eq!(config(NAME), b"{}");
    assert!(hub.server.take_requests().is_empty());
    assert_eq!(config("acme/tiny@main"), b"[]");
    assert_eq!(config(NAME), b"{}");
    hub.open("acme/tiny@main").unwrap().move_ref();
    assert_eq!(fs::read_to_string(hub.path("refs/main")).unwrap(), NEWER);
    assert_eq!(config(NAME), b"[]");
    assert_eq!(config(&format!("{NAME}@{COMMIT}")), b"{}");
}

#[test]
fn a_named_branch_falls_back_on_the_cache_unless_it_is_gone() {
    for status in [401, 404, 429, 503] {
        let hub = failing(status, cache_from_python());
        assert!(hub.open("acme/tiny@main").unwrap().dir().ends_with(COMMIT));
    }
    let gone = |_: &Request| Response::new(404).with("X-Error-Code", "RevisionNotFound");
    let hub = Hub { cache: cache_from_python(), ..Hub::new(gone) };
    assert_refused(
        hub.open("acme/tiny@main"),
        ErrorKind::ModelNotFound,
        &["no such branch", COMMIT],
    );

    hub.server.take_requests();
    let hub = hub.with("HF_HUB_OFFLINE", "1");
    assert!(hub.open("acme/tiny@main").unwrap().dir().ends_with(COMMIT));
    assert!(hub.server.take_requests().is_empty());
}
