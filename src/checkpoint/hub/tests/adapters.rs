//! Adapters and their bases on a mock hub, and weights that are refused before they are downloaded.

use serde_json::json;

use super::mock::Response;
use super::network::Hub;
use super::*;
use crate::checkpoint::{Checkpoint, Location, OpenOptions};
use crate::family::Description;
use crate::tests::models::adapters::check_against_peft;
use crate::tests::support::{Edited, assert_fails, fixture, load_options};
use crate::{Backend, Model, Precision, prepare};

const TUNED: &str = "acme/tuned";
const TUNED_FOLDER: &str = "models--acme--tuned";

/// Serves `NAME` and `TUNED` at any revision. A mirror says only 404 of a file that it lacks.
fn serving(base: Edited, tuned: Edited, is_mirror: bool) -> Hub {
    Hub::new(move |request| {
        let folder = [(NAME, &base), (TUNED, &tuned)].into_iter().find_map(|(name, folder)| {
            let rest = request.path.strip_prefix(&format!("/{name}/resolve/"))?;
            Some((folder, rest.split_once('/')?.1))
        });
        let Some((folder, file)) = folder else { return Response::new(404) };
        match fs::read(folder.as_ref().join(file)) {
            Ok(bytes) => {
                Response::file(request, &bytes).with("ETag", file).with("X-Repo-Commit", COMMIT)
            }
            Err(_) if is_mirror => Response::new(404),
            Err(_) => Response::new(404).with("X-Error-Code", "EntryNotFound"),
        }
    })
}

fn tuned_on(base: &str) -> Edited {
    Edited::of("adapters/mistral-resized")
        .json(adapter::CONFIG, |config| config["base_model_name_or_path"] = json!(base))
}

fn open(hub: &Hub, given: &str, adapter: Option<&str>) -> Result<Checkpoint> {
    let options = OpenOptions { adapter: adapter.map(Into::into), ..OpenOptions::default() };
    adapter::open(given.as_ref(), &options, &|name, options| {
        let name = name.to_str().unwrap();
        let source = match Path::new(name).is_dir() {
            true => Location::Folder(name.into()),
            false => Location::Hub(model::open_model_with(name, options, hub.settings())?.0.into()),
        };
        Ok(Checkpoint::new(name.into(), source))
    })
}

fn load(hub: &Hub, model: &str, adapter: Option<&str>) -> Result<Model> {
    let checkpoint = open(hub, model, adapter)?;
    let options = load_options(Backend::Auto, Precision::F32);
    let description = Description::read(&checkpoint)?;
    let networks = prepare::load(&checkpoint, &*description.embedder, &options)?;
    Ok(Model::of(description, networks, &options, Default::default()))
}

fn downloads_weights(hub: &Hub) -> bool {
    let mut requests = hub.server.take_requests().into_iter();
    requests.any(|request| request.method == "GET" && request.path.ends_with(".safetensors"))
}

#[test]
fn an_adapter_brings_its_base_and_then_loads_without_the_hub() {
    let (base, tuned) = (fixture("mistral"), tuned_on(NAME));
    for has_config in [false, true] {
        let served = if has_config { tuned_on(NAME).with(CONFIG, "{}") } else { tuned_on(NAME) };
        let hub = serving(Edited::of("mistral"), served, false);
        Description::read_configs(&open(&hub, TUNED, None).unwrap()).unwrap();
        assert!(!downloads_weights(&hub));
        let model = load(&hub, TUNED, None).unwrap();
        check_against_peft(&model, "mistral-resized");
        assert!(downloads_weights(&hub));

        let local = (base.to_str().unwrap(), tuned.as_ref().to_str());
        for (name, adapter) in [(TUNED, None), (NAME, Some(TUNED)), local] {
            let again = load(&hub, name, adapter).unwrap();
            assert_eq!(again.fingerprint().unwrap(), model.fingerprint().unwrap());
        }
        assert!(hub.server.take_requests().is_empty());
    }
}

#[test]
fn an_adapter_loads_from_a_mirror_and_from_pythons_download() {
    let hub = serving(Edited::of("mistral"), tuned_on(NAME), true);
    check_against_peft(&load(&hub, TUNED, None).unwrap(), "mistral-resized");

    // That leaves no record of absent files.
    let hub = serving(Edited::of("mistral"), tuned_on(NAME), false);
    load(&hub, TUNED, None).unwrap();
    fs::remove_dir_all(hub.cache.path().join(TUNED_FOLDER).join(".no_exist")).unwrap();
    let offline = hub.with("HF_HUB_OFFLINE", "1");
    check_against_peft(&load(&offline, TUNED, None).unwrap(), "mistral-resized");
}

#[test]
fn the_base_is_taken_at_the_adapters_revision() {
    let tuned = tuned_on(NAME).json(adapter::CONFIG, |config| config["revision"] = json!("v2"));
    let hub = serving(Edited::of("mistral"), tuned, false);
    for _ in 0..2 {
        open(&hub, &format!("{TUNED}@main"), None).unwrap();
    }
    assert_eq!(fs::read_to_string(hub.path("refs/v2")).unwrap(), COMMIT);
    assert!(!hub.path("refs/main").exists());
}

#[test]
fn a_base_that_the_hub_lacks_is_named() {
    let hub = serving(Edited::of("mistral").without(CONFIG), tuned_on(NAME), false);
    assert_fails(open(&hub, TUNED, None), ErrorKind::ModelNotFound, &[TUNED, NAME, "--adapter"]);
    assert_fails(open(&hub, NAME, None), ErrorKind::ModelNotFound, &["check the spelling"]);
}

#[test]
fn an_adapter_beside_its_base_is_merged_when_it_is_named() {
    let both = Edited::of("llama");
    crate::tests::support::copy_folder(&fixture("adapters/llama"), both.as_ref());
    let hub = serving(both, tuned_on(NAME), false);
    assert_fails(load(&hub, TUNED, None), ErrorKind::UnsupportedModel, &["beside full weights"]);
    assert!(!downloads_weights(&hub));
    check_against_peft(&load(&hub, NAME, Some(NAME)).unwrap(), "llama");
}

#[test]
fn quantised_safetensors_are_refused_before_any_weights_are_downloaded() {
    for method in ["awq", "gptq", "fp8"] {
        for section in ["", "/text_config"] {
            let base = Edited::of("idefics3").json(CONFIG, |config| {
                config.pointer_mut(section).unwrap()["quantization_config"] =
                    json!({ "quant_method": method });
            });
            let hub = serving(base, tuned_on(NAME), false);
            for (model, adapter) in [(NAME, None), (TUNED, None), (NAME, Some(TUNED))] {
                let words = [NAME, method, "original"];
                assert_fails(load(&hub, model, adapter), ErrorKind::UnsupportedModel, &words);
            }
            assert!(!downloads_weights(&hub));
        }
    }
}
