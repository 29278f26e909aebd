//! `ocelli models`, on caches of its own and a mock of the hub.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use super::mock_hub::{Response, Server};
use super::*;

/// What other programs keep in the hub's cache.
const THEIRS: [&str; 3] = [
    "hub/models--acme--tiny-too/blobs/1",
    "hub/datasets--acme--tiny/blobs/2",
    "cache/graphs/notes/3",
];

struct Machine {
    home: tempfile::TempDir,
    hub: Server,
}

impl Machine {
    fn new() -> Self {
        let hub = Server::start(|request| {
            let name = request.path.rsplit('/').next().unwrap();
            match fs::read(Path::new(ROOT).join("tests/fixtures/llama").join(name)) {
                Ok(contents) if request.path.starts_with("/acme/tiny/") => {
                    Response::file(request, &contents).with("ETag", name)
                }
                _ => Response::new(404).with("X-Error-Code", "EntryNotFound"),
            }
            .with("X-Repo-Commit", &"a".repeat(40))
        });
        let machine = Self { home: tempfile::tempdir().unwrap(), hub };
        cache_with_engines(&machine.path("cache"));
        THEIRS.into_iter().for_each(|file| machine.put(file));
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().canonicalize().unwrap().join(name)
    }

    fn put(&self, file: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), [0; 1000]).unwrap();
    }

    fn ocelli(&self, line: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
        for name in ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"] {
            command.env_remove(name);
        }
        command.env("HF_HOME", self.path("")).env("HF_HUB_CACHE", self.path("hub"));
        command.env("HF_ENDPOINT", self.hub.url()).envs([("NO_PROXY", "*"), ("no_proxy", "*")]);
        command.env("OCELLI_CACHE", self.path("cache")).current_dir(self.path(""));
        Outcome::of(command.args(line.split(' ')).output().unwrap())
    }

    /// The bytes of its download and of its graphs, if it is listed.
    fn sizes(&self, name: &str) -> Option<[u64; 2]> {
        let listing = self.ocelli("models --json").json();
        let model = listing["models"].as_array().unwrap().iter().find(|it| it["name"] == name)?;
        Some(["download_bytes", "graph_bytes"].map(|key| model[key].as_u64().unwrap()))
    }

    /// By `find`, which counts no links.
    fn bytes_in(&self, folder: &str) -> u64 {
        let mut find = Command::new("find");
        let sizes = run(find.arg(self.path(folder)).args(["-type", "f", "-printf", "%s\n"])).text();
        sizes.lines().map(|size| size.parse::<u64>().unwrap()).sum()
    }

    /// A model in a folder of the user's, with its graphs written. Gives its listed name.
    fn own_model(&self, folder: &str) -> String {
        let fixture = Path::new(ROOT).join("tests/fixtures/idefics3");
        run(Command::new("cp").arg("-r").arg(fixture).arg(self.path(folder))).text();
        self.ocelli(&format!("run ./hub/../{folder}/ Well? -n 1")).text();
        self.path(folder).to_str().unwrap().into()
    }

    fn assert_theirs_is_kept(&self) {
        assert_eq!(THEIRS.map(|file| self.path(file).exists()), [true; 3]);
    }
}

#[test]
fn a_model_is_pulled_listed_run_offline_and_removed_alone() {
    let machine = Machine::new();
    for backend in BACKENDS {
        machine.ocelli(&format!("models pull acme/tiny -b {backend}")).text();
        machine.hub.take_requests();
        let outcome = machine.ocelli(&format!("run acme/tiny Well? -n 1 -b {backend}"));
        assert!(
            outcome.code == Some(0) && !outcome.stderr.contains("preparing"),
            "{}",
            outcome.stderr
        );
        assert_eq!(machine.hub.take_requests().len(), 0);
    }
    let graphs = machine.bytes_in("cache/graphs") - 1000;
    assert!(graphs > 0);
    assert_eq!(
        machine.sizes("acme/tiny"),
        Some([machine.bytes_in("hub/models--acme--tiny"), graphs])
    );
    let table = machine.ocelli("models").text();
    assert!(
        table.lines().any(|row| row.contains("1.00 kB") && row.ends_with(" acme/tiny-too")),
        "{table}"
    );

    machine.ocelli("run acme/tinny Well?").assert_fails(2, &["Did you mean acme/tiny?"]);
    for (names, words) in [
        ("acme/tinny", "Did you mean acme/tiny?"),
        ("tiny", "Did you mean acme/tiny?"),
        ("acme/tiny acme/absent", "neither cache"),
        ("acme/tiny:Q4_K_M", "name acme/tiny to remove all"),
        ("acme/tiny@main", "name acme/tiny to remove all"),
        ("acme/*", "neither cache"),
        ("acme", "neither cache"),
        ("hub/models--acme--tiny", "never removes"),
        ("..", "never removes"),
    ] {
        machine.ocelli(&format!("models remove {names}")).assert_fails(2, &[words]);
    }
    machine.put("hub/.locks/models--acme--tiny/1.lock");
    let download = File::open(machine.path("hub/.locks/models--acme--tiny/1.lock")).unwrap();
    download.lock().unwrap();
    machine.ocelli("models remove acme/tiny").assert_fails(1, &["is downloading"]);
    download.unlock().unwrap();
    assert_eq!(machine.sizes("acme/tiny").unwrap()[1], graphs);

    machine.ocelli("models remove acme/tiny").text();
    assert!(!machine.path("hub/models--acme--tiny").exists());
    assert_eq!(machine.bytes_in("cache/graphs"), 1000);
    machine.assert_theirs_is_kept();
}

#[test]
fn nothing_outside_the_caches_is_removed() {
    let machine = Machine::new();
    let (name, bytes) = (machine.own_model("mine"), machine.bytes_in("mine"));
    assert!(matches!(machine.sizes(&name), Some([0, graphs]) if graphs > 0));
    machine.ocelli("models remove mine").text();
    assert_eq!((machine.sizes(&name), machine.bytes_in("mine")), (None, bytes));

    symlink(machine.path("mine"), machine.path("hub/models--acme--moved")).unwrap();
    machine.ocelli("models remove acme/moved").assert_fails(2, &["is a link"]);
    symlink(machine.path("mine"), machine.path("hub/models--acme--tiny-too/snapshots")).unwrap();
    machine.ocelli("models remove acme/tiny-too").text();
    assert_eq!(machine.bytes_in("mine"), bytes);
}

#[test]
fn pruning_takes_idle_and_orphaned_graphs_and_no_download() {
    let machine = Machine::new();
    machine.ocelli("models pull acme/tiny").text();
    let (pulled, own) = (machine.sizes("acme/tiny").unwrap(), machine.own_model("mine"));
    // As the first release left them: with no model's name.
    let [old, written] = ["0", "1"].map(|digit| format!("cache/graphs/{}", digit.repeat(32)));
    for folder in [&old, &format!("{written}.partial")] {
        machine.put(&format!("{folder}/decoder.onnx"));
        let used = File::create(machine.path(folder).join("used")).unwrap();
        used.set_modified(SystemTime::now() - Duration::from_secs(31 * 24 * 3600)).unwrap();
    }
    let writer = File::create(machine.path(&format!("{written}.lock"))).unwrap();
    writer.lock().unwrap();

    machine.ocelli("models prune --days 32").text();
    assert!(machine.path(&old).exists() && machine.sizes(&own).is_some());
    fs::remove_dir_all(&own).unwrap();
    machine.ocelli("models prune").text();
    assert!(!machine.path(&old).exists());
    assert_eq!((machine.sizes("acme/tiny"), machine.sizes(&own)), (Some(pulled), None));

    machine.ocelli("models prune --days 0").text();
    assert_eq!(machine.sizes("acme/tiny"), Some([pulled[0], 0]));
    assert!(machine.path(&format!("{written}.partial")).exists());
    machine.assert_theirs_is_kept();
}
