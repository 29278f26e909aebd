//! Whole loads from a mock hub: when a branch moves in the cache, and adapters beside weights.

use std::cell::Cell;

use super::absence::{NEWER, failing};
use super::mock::Response;
use super::network::Hub;
use super::*;
use crate::checkpoint::{Checkpoint, Location};
use crate::family::Description;
use crate::tests::support::{Edited, assert_fails};
use crate::{LoadOptions, prepare};

const BRANCH: &str = "acme/tiny@main";
const WEIGHTS: &str = "model.safetensors";

/// Its `main` is `commit`, with the files of `folder`. It refuses to send the `withheld` one.
fn serving(folder: Edited, commit: &'static str, withheld: &'static str) -> Hub {
    Hub::new(move |request| {
        let file = request.path.splitn(6, '/').last().unwrap();
        match fs::read(folder.as_ref().join(file)) {
            Ok(_) if file == withheld && request.method == "GET" => Response::new(403),
            Ok(bytes) => Response::file(request, &bytes)
                .with("ETag", &format!("{commit}-{file}"))
                .with("X-Repo-Commit", commit),
            Err(_) => Response::new(404).with("X-Error-Code", "EntryNotFound"),
        }
    })
}

fn checkpoint(repo: Repo) -> Result<Checkpoint> {
    let files = Cell::new(Some(Checkpoint::new(NAME.into(), Location::Hub(repo.into()))));
    adapter::open(NAME.as_ref(), &Default::default(), &|_, _| Ok(files.take().unwrap()))
}

fn inspect(repo: Result<Repo>) -> Result<()> {
    Description::read(&checkpoint(repo?)?).map(drop)
}

fn load(repo: Result<Repo>) -> Result<()> {
    let checkpoint = checkpoint(repo?)?;
    let description = Description::read(&checkpoint)?;
    prepare::load(&checkpoint, &*description.embedder, &LoadOptions::default()).map(drop)
}

fn loaded_cache() -> tempfile::TempDir {
    let hub = serving(Edited::of("mistral"), COMMIT, "");
    load(hub.open(NAME)).unwrap();
    hub.cache
}

fn main_of(hub: &Hub) -> String {
    fs::read_to_string(hub.path("refs/main")).unwrap()
}

fn with_adapter() -> Edited {
    Edited::of("mistral").with(adapter::CONFIG, "{}")
}

/// Its model was loaded without a question about an adapter.
fn older_cache() -> tempfile::TempDir {
    let cache = loaded_cache();
    let marks = cache.path().join(FOLDER).join(".no_exist").join(COMMIT);
    fs::remove_file(marks.join(adapter::CONFIG)).unwrap();
    cache
}

#[test]
fn a_branch_moves_only_once_a_load_has_all_its_files() {
    let hub = Hub { cache: loaded_cache(), ..serving(Edited::of("mistral"), NEWER, WEIGHTS) };
    inspect(hub.open(BRANCH)).unwrap();
    assert_fails(load(hub.open(BRANCH)), ErrorKind::Download, &[WEIGHTS]);
    assert_eq!(main_of(&hub), COMMIT);
    load(open_offline(hub.cache.path())).unwrap();

    let hub = Hub { cache: hub.cache, ..serving(Edited::of("mistral"), NEWER, "") };
    load(hub.open(BRANCH)).unwrap();
    assert_eq!(main_of(&hub), NEWER);
    load(open_offline(hub.cache.path())).unwrap();
}

#[test]
fn a_cache_that_cannot_be_written_stays_on_its_commit() {
    for has_newer_config in [false, true] {
        let hub = Hub { cache: loaded_cache(), ..serving(Edited::of("mistral"), NEWER, "") };
        if has_newer_config {
            hub.open(BRANCH).unwrap();
        }
        // Permissions would not stop root.
        let locks = hub.cache.path().join(".locks");
        fs::remove_dir_all(&locks).unwrap();
        put(&locks, "");
        assert!(hub.open(BRANCH).unwrap().dir().ends_with(COMMIT));
        load(hub.open(BRANCH)).unwrap();
        assert_eq!(main_of(&hub), COMMIT);
    }
}

#[test]
fn an_adapter_beside_weights_is_refused_whatever_is_cached() {
    for (cache, has_weights) in [(tempfile::tempdir().unwrap(), false), (older_cache(), true)] {
        let hub = Hub { cache, ..serving(with_adapter(), COMMIT, "") };
        let words = ["--adapter acme/tiny", "hf download acme/tiny", COMMIT];
        assert_fails(load(hub.open(NAME)), ErrorKind::UnsupportedModel, &words);
        if !has_weights {
            // Offline, nothing shows that there are any.
            assert_fails(load(open_offline(hub.cache.path())), ErrorKind::InvalidModel, &[NAME]);
            continue;
        }
        hub.server.take_requests();
        for repo in [hub.open(NAME), open_offline(hub.cache.path())] {
            assert_fails(load(repo), ErrorKind::UnsupportedModel, &words);
        }
        assert!(hub.server.take_requests().is_empty());
    }
}

#[test]
fn an_older_cache_loads_without_the_hub_and_asks_it_once() {
    let down = failing(503, older_cache());
    load(open_offline(down.cache.path())).unwrap();
    load(down.open(NAME)).unwrap();
    assert_eq!(down.server.take_requests().len(), 1);

    let hub = Hub { cache: down.cache, ..serving(Edited::of("mistral"), COMMIT, "") };
    for requests in [1, 0] {
        load(hub.open(NAME)).unwrap();
        assert_eq!(hub.server.take_requests().len(), requests);
    }
}

#[test]
fn without_weights_only_a_load_needs_the_answer_about_an_adapter() {
    let down = failing(503, older_cache());
    fs::remove_file(down.path("snapshots").join(COMMIT).join(WEIGHTS)).unwrap();
    inspect(down.open(NAME)).unwrap();
    let files = checkpoint(down.open(NAME).unwrap()).unwrap().safetensors();
    assert_fails(files, ErrorKind::Download, &[adapter::CONFIG]);
}
