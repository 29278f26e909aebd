//! Finding and fetching GGUF files on a mock hub. Each file holds its own name.

use serde_json::json;

use super::absence::{NEWER, failing};
use super::mock::{Request, Response};
use super::network::Hub;
use super::*;
use crate::checkpoint::hub::model::open_model_with;
use crate::checkpoint::{OpenOptions, TakeGguf};
use crate::storage::hash::hash;

const TOWER: &str = "mmproj-F16.gguf";
const USUAL: &str = "tiny-Q4_K_M.gguf";
const PARTS: [&str; 2] =
    ["Q8_0/tiny-Q8_0-00001-of-00002.gguf", "Q8_0/tiny-Q8_0-00002-of-00002.gguf"];
const GGUF: &[&str] = &["README.md", "mmproj-F32.gguf", TOWER, USUAL, PARTS[0], PARTS[1]];

fn answer(request: &Request, commit: &str, files: &[&str]) -> Response {
    if request.path.starts_with("/api/models/") {
        let siblings = Vec::from_iter(files.iter().map(|file| json!({ "rfilename": file })));
        let listing = json!({ "sha": commit, "siblings": siblings });
        return Response::file(request, listing.to_string().as_bytes());
    }
    match request.path.splitn(6, '/').last().filter(|file| files.contains(file)) {
        Some(file) => Response::file(request, file.as_bytes())
            .with("ETag", &hex::encode(&hash([file, commit])[..20]))
            .with("X-Repo-Commit", commit),
        None => Response::new(404).with("X-Error-Code", "EntryNotFound"),
    }
}

fn serving(others: &[&'static str]) -> Hub {
    let files = [GGUF, others].concat();
    Hub::new(move |request| answer(request, COMMIT, &files))
}

impl Hub {
    /// The contents of the parts and then of the tower; nothing for a model that is not in GGUF.
    fn chosen_with(&self, name: &str, options: &OpenOptions) -> Result<Vec<String>> {
        let mut settings = self.settings();
        settings.sleep = std::sync::Arc::new(|_, _| Ok(()));
        let (repo, files) = open_model_with(name, options, settings)?;
        repo.move_ref();
        let paths = files.iter().flat_map(|files| files.parts.iter().chain(&files.tower));
        Ok(paths.map(|path| fs::read_to_string(path).unwrap()).collect())
    }

    fn chosen(&self, name: &str) -> Result<Vec<String>> {
        self.chosen_with(name, &OpenOptions::default())
    }

    fn asked(&self) -> Vec<String> {
        let requests = self.server.take_requests().into_iter();
        requests.map(|request| format!("{} {}", request.method, request.path)).collect()
    }
}

fn with_mmproj(mmproj: impl Into<PathBuf>) -> OpenOptions {
    OpenOptions { mmproj: Some(mmproj.into()), ..OpenOptions::default() }
}

#[test]
fn a_tag_fetches_only_its_files_and_only_once() {
    let hub = serving(&[]);
    let expected = [PARTS[0], PARTS[1], TOWER];
    assert_eq!(hub.chosen("acme/tiny:q8_0").unwrap(), expected);
    let downloads = [TOWER, PARTS[0], PARTS[1]]
        .map(|file| ["HEAD", "GET"].map(|verb| format!("{verb} /{NAME}/resolve/{COMMIT}/{file}")));
    let listing = [format!("GET /api/models/{NAME}/revision/main")];
    assert_eq!(hub.asked(), [&listing, downloads.as_flattened()].concat());
    assert_eq!(fs::read_to_string(hub.path("refs/main")).unwrap(), COMMIT);
    assert!(hub.path("snapshots").join(COMMIT).join(PARTS[1]).is_file());

    for name in [
        "acme/tiny:Q8_0".into(),
        format!("acme/tiny:Q8_0@{COMMIT}"),
        format!("acme/tiny@{COMMIT}:Q8_0"),
    ] {
        assert_eq!(hub.chosen(&name).unwrap(), expected);
    }
    assert_refused(hub.chosen("acme/tiny:Q5_0"), ErrorKind::ModelNotFound, &[USUAL, "tiny@main"]);
    let hub = hub.with("HF_HUB_OFFLINE", "1");
    assert_eq!(hub.chosen("acme/tiny:Q8_0@main").unwrap(), expected);
    assert_refused(hub.chosen(NAME), ErrorKind::Download, &[USUAL, PARTS[0], "HF_HUB_OFFLINE"]);
    assert_eq!(hub.asked(), [""; 0]);
}

#[test]
fn a_repository_of_gguf_alone_needs_no_tag() {
    let whole = &["config.json", "tokenizer.json"][..];
    for (name, others) in [(NAME, &[][..]), (NAME, &["config.json"]), ("acme/tiny-GGUF", whole)] {
        let hub = serving(others);
        assert_eq!(hub.chosen(name).unwrap(), [USUAL, TOWER]);
        hub.asked();
        assert_eq!(hub.chosen(name).unwrap(), [USUAL, TOWER]);
        assert_eq!(hub.asked(), [""; 0]);
    }
}

#[test]
fn other_weights_are_read_as_ever_unless_gguf_is_asked_for() {
    let hub = serving(&["config.json", "tokenizer_config.json", "model.safetensors"]);
    let (repo, files) = open_model_with(NAME, &OpenOptions::default(), hub.settings()).unwrap();
    assert!(files.is_none() && repo.fetch("tokenizer_config.json").unwrap().is_some());
    // One question and one download for each of the two files.
    assert_eq!(hub.asked().len(), 4);

    let always = OpenOptions { gguf: TakeGguf::Always, ..OpenOptions::default() };
    assert_eq!(hub.chosen_with(NAME, &always).unwrap(), [USUAL, TOWER]);
    hub.asked();
    assert_eq!(hub.chosen(NAME).unwrap(), [""; 0]);
    assert_eq!(hub.asked(), [""; 0]);
    assert_eq!(hub.chosen("acme/tiny-gguf").unwrap(), [""; 0]);

    let never = OpenOptions { gguf: TakeGguf::Never, ..OpenOptions::default() };
    assert_refused(
        hub.chosen_with("acme/tiny:Q8_0", &never),
        ErrorKind::InvalidArgument,
        &["layout"],
    );
}

#[test]
fn mmproj_is_a_path_or_a_file_of_the_repository() {
    let hub = serving(&[]);
    let own = hub.cache.path().join("own");
    put(&own, "own");
    assert_eq!(hub.chosen_with(NAME, &with_mmproj("none")).unwrap(), [USUAL]);
    assert_eq!(hub.chosen_with(NAME, &with_mmproj(own)).unwrap(), [USUAL, "own"]);
    assert!(!hub.asked().concat().contains("mmproj"));
    let wider = "mmproj-F32.gguf";
    assert_eq!(hub.chosen_with(NAME, &with_mmproj(wider)).unwrap(), [USUAL, wider]);
    // What the cache happens to hold decides nothing.
    let hub = hub.with("HF_HUB_OFFLINE", "1");
    assert_refused(hub.chosen(NAME), ErrorKind::Download, &[TOWER]);
}

#[test]
fn a_download_that_fails_leaves_no_model_without_a_file() {
    const TAGGED: &str = "acme/tiny:Q8_0";
    for withheld in [TOWER, PARTS[0], PARTS[1]] {
        let hub = Hub::new(move |request| {
            match request.method == "GET" && request.path.ends_with(withheld) {
                true => Response::new(403),
                false => answer(request, COMMIT, GGUF),
            }
        });
        assert_refused(hub.chosen(TAGGED), ErrorKind::Download, &[withheld]);
        let hub = hub.with("HF_HUB_OFFLINE", "1");
        assert_refused(hub.chosen(&format!("{TAGGED}@{COMMIT}")), ErrorKind::Download, &[withheld]);
        let hub = Hub { cache: hub.cache, ..serving(&[]) };
        assert_eq!(hub.chosen(TAGGED).unwrap(), [PARTS[0], PARTS[1], TOWER]);
    }
}

#[test]
fn a_named_branch_is_followed_and_outlives_an_outage() {
    let hub = serving(&[]);
    hub.chosen(NAME).unwrap();
    let down = failing(503, hub.cache);
    assert_eq!(down.chosen("acme/tiny@main").unwrap(), [USUAL, TOWER]);
    assert_eq!(down.asked().len(), 1);

    let newer = Hub::new(|request| answer(request, NEWER, &["new-Q4_K_M.gguf"]));
    let hub = Hub { cache: down.cache, ..newer };
    assert_eq!(hub.chosen(NAME).unwrap(), [USUAL, TOWER]);
    for name in ["acme/tiny@main", NAME] {
        assert_eq!(hub.chosen(name).unwrap(), ["new-Q4_K_M.gguf"]);
    }
}

#[test]
fn a_cache_that_python_has_filled_is_not_taken_for_whole() {
    let cache = cache_from_python();
    put(&cache.path().join(FOLDER).join("snapshots").join(COMMIT).join(USUAL), USUAL);
    let down = failing(503, cache);
    assert_refused(down.chosen(NAME), ErrorKind::Download, &["HF_HUB_OFFLINE=1"]);
    let offline = down.with("HF_HUB_OFFLINE", "1");
    assert_eq!(offline.chosen(NAME).unwrap(), [USUAL]);

    let file = json!({ "size": 1, "blob_id": "0" });
    let tree = json!({ "format_version": 1, "files": { USUAL: file, TOWER: file } });
    put(&offline.path(&format!("trees/{COMMIT}.json")), tree.to_string());
    assert_refused(offline.chosen(NAME), ErrorKind::Download, &[TOWER]);
    let hub = Hub { cache: offline.cache, ..serving(&[]) };
    assert_eq!(hub.chosen(NAME).unwrap(), [USUAL, TOWER]);
    assert_eq!(hub.asked().len(), 2);
}

#[test]
fn refusals_name_their_cause() {
    let gated = Hub::new(|request| match request.authorization.as_deref() {
        _ if request.path.starts_with("/api/") => answer(request, COMMIT, GGUF),
        Some("Bearer right") => answer(request, COMMIT, GGUF),
        _ => Response::new(403).with("X-Error-Code", "GatedRepo"),
    });
    for name in [NAME, "acme/tiny:Q8_0"] {
        assert_refused(gated.chosen(name), ErrorKind::ModelNotFound, &["gated", "HF_TOKEN"]);
    }
    assert_eq!(gated.with("HF_TOKEN", "right").chosen(NAME).unwrap(), [USUAL, TOWER]);

    for (status, kind, phrase) in [
        (401, ErrorKind::ModelNotFound, "spelling"),
        (404, ErrorKind::ModelNotFound, "no list"),
        (503, ErrorKind::Download, "cannot be reached"),
    ] {
        let hub = Hub::new(move |_| Response::new(status));
        assert_refused(hub.chosen("acme/tiny:Q8_0"), kind, &[NAME, phrase]);
    }
}

#[test]
fn a_download_is_reported_and_can_be_cancelled() {
    let cancel = crate::Cancel::new();
    let trigger = cancel.clone();
    let reporter = Reporter::new(move |progress| {
        if progress.name == USUAL {
            trigger.cancel();
        }
    });
    let options = OpenOptions { reporter: reporter.until(&cancel), ..OpenOptions::default() };
    assert_refused(serving(&[]).chosen_with(NAME, &options), ErrorKind::Cancelled, &[]);
}
