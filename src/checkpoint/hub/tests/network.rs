//! Downloads from a mock hub.

use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::mock::{Request, Response, Server};
use super::*;
use crate::concurrency::threads::lock;
use crate::feedback::Task;

pub(super) const WEIGHTS: &str = "onnx/model.onnx";
const SIZE: usize = 1_000_000;
/// FIPS 180-2's digest of a million times `a`.
const SHA256: &str = "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";
/// `git hash-object` of `{}`.
const CONFIG_ETAG: &str = "9e26dfeeb6e641a33dae4961196235bdb965b21b";

pub(super) fn weights() -> Vec<u8> {
    vec![b'a'; SIZE]
}

/// A hub with a configuration and weights.
pub(super) fn answer(request: &Request) -> Response {
    let file =
        request.path.strip_prefix("/acme/tiny/resolve/").and_then(|rest| rest.split_once('/'));
    let (contents, etag) = match file {
        Some((_, "config.json")) => (b"{}".to_vec(), CONFIG_ETAG),
        Some((_, WEIGHTS)) => (weights(), SHA256),
        Some(_) => return Response::new(404).with("X-Error-Code", "EntryNotFound"),
        None => return Response::new(401),
    };
    let etag = format!("W/\"{etag}\"");
    Response::file(request, &contents).with("ETag", &etag).with("X-Repo-Commit", COMMIT)
}

fn gets_weights(request: &Request) -> bool {
    request.method == "GET" && request.path.ends_with(WEIGHTS)
}

pub(super) struct Hub {
    pub(super) server: Server,
    pub(super) cache: TempDir,
    /// They come before the usual ones.
    pub(super) variables: Vec<(&'static str, String)>,
    /// The waits between tries, which are recorded and not made.
    pub(super) waits: Arc<Mutex<Vec<Duration>>>,
    pub(super) reports: Arc<Mutex<Vec<(u64, u64)>>>,
}

impl Hub {
    pub(super) fn new(answer: impl Fn(&Request) -> Response + Send + 'static) -> Self {
        Self {
            server: Server::start(answer),
            cache: tempfile::tempdir().unwrap(),
            variables: Vec::new(),
            waits: Arc::default(),
            reports: Arc::default(),
        }
    }

    pub(super) fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// A hub whose downloads of the weights go wrong as `spoil` says.
    fn spoiling(spoil: impl Fn(&Request, &mut Response) + Send + 'static) -> Self {
        Self::new(move |request| {
            let mut response = answer(request);
            if gets_weights(request) {
                spoil(request, &mut response);
            }
            response
        })
    }

    pub(super) fn settings(&self) -> Settings {
        let endpoint = format!("{}/", self.server.url());
        let cache = self.cache.path().to_str().unwrap();
        let usual = [("HF_HUB_CACHE", cache), ("HF_ENDPOINT", &endpoint), ("HF_TOKEN", "secret")];
        let own = self.variables.iter().map(|(name, value)| (*name, value.as_str()));
        settings_from(&Vec::from_iter(own.chain(usual)))
    }

    pub(super) fn open(&self, name: &str) -> Result<Repo> {
        let (mut settings, waits) = (self.settings(), Arc::clone(&self.waits));
        settings.sleep = Arc::new(move |wait, _| {
            lock(&waits).push(wait);
            Ok(())
        });
        let reports = Arc::clone(&self.reports);
        let reporter = Reporter::new(move |progress| {
            if (progress.task, progress.name) == (Task::Download, WEIGHTS) {
                lock(&reports).push((progress.done, progress.total));
            }
        });
        Repo::open_with(name, reporter, settings)
    }

    pub(super) fn fetch_weights(&self) -> Result<()> {
        let path = self.open(NAME)?.fetch(WEIGHTS)?.unwrap();
        assert!(fs::read(path).unwrap() == weights(), "the contents differ");
        Ok(())
    }

    fn offsets(&self) -> Vec<usize> {
        let downloads = self.server.take_requests().into_iter().filter(gets_weights);
        downloads.map(|request| request.offset.unwrap_or(0)).collect()
    }

    pub(super) fn path(&self, inner: &str) -> PathBuf {
        self.cache.path().join(FOLDER).join(inner)
    }

    fn partial(&self) -> PathBuf {
        self.path(&format!("blobs/{SHA256}.incomplete"))
    }
}

#[test]
fn a_download_fills_the_cache_as_python_does() {
    let hub = Hub::new(answer);
    let repo = hub.open(NAME).unwrap();
    assert!(repo.has(WEIGHTS).unwrap());
    assert!(hub.offsets().is_empty());
    assert_eq!(repo.fetch("no such.json").unwrap(), None);
    let path = repo.fetch(WEIGHTS).unwrap().unwrap();

    assert_eq!(path, hub.path(&format!("snapshots/{COMMIT}/{WEIGHTS}")));
    #[cfg(unix)]
    assert_eq!(path.read_link().unwrap(), Path::new("../../../blobs").join(SHA256));
    assert_eq!(fs::read_to_string(repo.dir().join("config.json")).unwrap(), "{}");
    assert_eq!(fs::read_to_string(hub.path("refs/main")).unwrap(), COMMIT);
    assert!(hub.path(&format!(".no_exist/{COMMIT}/no such.json")).is_file());
    assert!(hub.cache.path().join(format!(".locks/{FOLDER}/{SHA256}.lock")).is_file());
    assert!(!hub.partial().exists());
    assert_eq!(repo.absence_note(), None);
    let reports = lock(&hub.reports);
    assert!(reports.len() > 2 && reports.is_sorted_by(|a, b| a.0 < b.0), "{reports:?}");
    assert_eq!(reports.last(), Some(&(SIZE as u64, SIZE as u64)));
}

#[test]
fn a_cached_model_makes_no_request() {
    let hub = Hub::new(answer);
    for is_cached in [false, true] {
        hub.fetch_weights().unwrap();
        assert!(!hub.open(NAME).unwrap().has("tokenizer.model").unwrap());
        assert!(hub.open(&format!("{NAME}@{COMMIT}")).unwrap().has(WEIGHTS).unwrap());
        assert_eq!(hub.server.take_requests().is_empty(), is_cached);
    }
}

#[test]
fn a_revision_is_resolved_once() {
    let hub = Hub::new(answer);
    hub.open("acme/tiny@refs/pr/7").unwrap();
    let paths: Vec<_> = hub.server.take_requests().into_iter().map(|asked| asked.path).collect();
    let path = |revision| format!("/acme/tiny/resolve/{revision}/config.json");
    assert_eq!(paths, [path("refs%2Fpr%2F7"), path(COMMIT)]);
    assert_eq!(fs::read_to_string(hub.path("refs/refs/pr/7")).unwrap(), COMMIT);
}

#[test]
fn a_download_resumes_for_as_long_as_it_advances() {
    let hub = Hub::spoiling(|_, response| response.cut_after = Some(150_000));
    hub.fetch_weights().unwrap();
    assert_eq!(hub.offsets(), [0, 150_000, 300_000, 450_000, 600_000, 750_000, 900_000]);
}

#[test]
fn a_stalled_download_times_out_and_resumes() {
    let hub = Hub::spoiling(|request, response| {
        if request.offset.is_none() {
            (response.cut_after, response.stalls) = (Some(1000), true);
        }
    });
    let hub = hub.with("HF_HUB_DOWNLOAD_TIMEOUT", "1");
    hub.fetch_weights().unwrap();
    assert_eq!(hub.offsets().last(), Some(&1000));
}

#[test]
fn a_failed_download_is_kept_for_the_next_run() {
    let broken = Hub::spoiling(|request, response| {
        response.cut_after = Some(if request.offset.is_none() { 1000 } else { 0 });
    });
    assert_refused(broken.fetch_weights(), ErrorKind::Download, &[WEIGHTS, "cut off at 1000 of"]);
    assert_eq!(broken.offsets(), [0, 1000, 1000, 1000]);
    assert!(!broken.path(&format!("snapshots/{COMMIT}/{WEIGHTS}")).exists());

    let mended = Hub { cache: broken.cache, ..Hub::new(answer) };
    mended.fetch_weights().unwrap();
    assert_eq!(mended.offsets(), [1000]);
}

#[test]
fn a_server_without_ranges_starts_the_file_again() {
    let hub = Hub::new(|request| answer(&Request { offset: None, ..request.clone() }));
    put(&hub.partial(), "aaa");
    hub.fetch_weights().unwrap();
    assert_eq!(hub.offsets(), [3]);
}

#[test]
fn a_damaged_partial_file_is_replaced() {
    let hub = Hub::new(answer);
    put(&hub.partial(), "bad");
    hub.fetch_weights().unwrap();
    assert_eq!(hub.offsets(), [3, 0]);
}

#[test]
fn wrong_contents_never_reach_the_cache() {
    let altered = Hub::spoiling(|_, response| response.body[7] = b'b');
    let longer = Hub::spoiling(|_, response| response.body.push(b'a'));
    for (hub, phrase) in [(altered, "SHA-256"), (longer, "size")] {
        assert_refused(hub.fetch_weights(), ErrorKind::Download, &[WEIGHTS, phrase]);
        assert!(!hub.partial().exists() && !hub.path("blobs").join(SHA256).exists());
    }
}

#[cfg(unix)]
#[test]
fn a_deleted_blob_or_link_is_restored() {
    let hub = Hub::new(answer);
    hub.fetch_weights().unwrap();
    for lost in [format!("snapshots/{COMMIT}/{WEIGHTS}"), format!("blobs/{SHA256}")] {
        fs::remove_file(hub.path(&lost)).unwrap();
        hub.fetch_weights().unwrap();
    }
    assert_eq!(hub.offsets(), [0, 0]);
}

#[test]
fn loaders_that_race_download_once() {
    let hub = Hub::new(answer);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| hub.fetch_weights().unwrap());
        }
    });
    assert_eq!(hub.offsets(), [0]);
}

#[test]
fn an_unwritable_cache_names_the_remedy() {
    let hub = Hub::new(answer);
    put(&hub.cache.path().join(FOLDER), "a file where a folder should be");
    assert_refused(hub.open(NAME), ErrorKind::Io, &["cannot write", "HF_HOME"]);
}

#[test]
fn refusals_name_their_cause() {
    let not_found = ErrorKind::ModelNotFound;
    let cases = [
        (401, "", not_found, "no such model"),
        (404, "", not_found, "without a config.json"),
        (404, "RevisionNotFound", not_found, "no such branch"),
        (401, "GatedRepo", not_found, "gated; accept its terms on its hub page, and set HF_TOKEN"),
        (403, "", not_found, "HTTP 403"),
        (200, "", not_found, "no valid commit"),
        (503, "", ErrorKind::Download, "cannot be reached (HTTP 503)"),
    ];
    for (status, code, kind, phrase) in cases {
        let hub = Hub::new(move |_| Response::new(status).with("X-Error-Code", code));
        let hub = hub.with("HF_TOKEN", "");
        assert_refused(hub.open(NAME), kind, &[NAME, "neither a folder", phrase]);
        let requests = match (status, code) {
            (503, _) => 4,
            // The second asks whether it is an adapter.
            (404, "") => 2,
            _ => 1,
        };
        assert_eq!(hub.server.take_requests().len(), requests);
        assert_eq!(fs::read_dir(hub.cache.path()).unwrap().count(), 0);
    }
}

#[test]
fn an_etag_cannot_name_a_path() {
    let hub = Hub::new(|_| Response::new(200).with("X-Repo-Commit", COMMIT).with("ETag", "../x"));
    assert_refused(hub.open(NAME), ErrorKind::ModelNotFound, &["no valid ETag"]);
}

#[test]
fn the_token_stays_with_the_hub_across_redirects() {
    let storage = Server::start(|request| Response::file(request, &weights()));
    let signed = format!("{}/blob?signature=1", storage.url());
    let hub = Hub::new(move |request| match request.path.strip_prefix("/moved") {
        Some(path) => answer(&Request { path: path.to_owned(), ..request.clone() }),
        None if request.path.ends_with(WEIGHTS) => Response::new(302)
            .with("Location", &signed)
            .with("X-Repo-Commit", COMMIT)
            .with("X-Linked-ETag", &format!("\"{SHA256}\""))
            .with("X-Linked-Size", &SIZE.to_string()),
        None => Response::new(307).with("Location", &format!("/moved{}", request.path)),
    });
    put(&hub.partial(), "aaa");
    hub.fetch_weights().unwrap();

    let at_hub = hub.server.take_requests();
    assert!(at_hub.iter().all(|asked| asked.authorization.as_deref() == Some("Bearer secret")));
    let [download] = &storage.take_requests()[..] else { panic!("not exactly one request") };
    assert_eq!((download.authorization.as_deref(), download.offset), (None, Some(3)));
}

#[test]
fn an_outage_during_a_first_download_is_an_error() {
    let hub = Hub::new(|request| {
        if request.path.ends_with("config.json") { answer(request) } else { Response::new(503) }
    });
    assert_refused(hub.open(NAME).unwrap().has(WEIGHTS), ErrorKind::Download, &["HTTP 503"]);
}
