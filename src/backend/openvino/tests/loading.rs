use std::fs;
use std::path::{Path, PathBuf};

use ndarray::{Array2, ArrayD};

use super::{assert_close, exact, fixture, on_cpu, runtime};
use crate::backend::{Engine, Placement, Precision, locate};
use crate::concurrency::Cancel;
use crate::error::{Error, ErrorKind, Result};

const TOWER: &str = "exports/idefics3-openvino/openvino_vision_embeddings_model.xml";

fn run(placement: &Placement) -> Result<ArrayD<f32>> {
    let tower = runtime().encoder(&fixture(TOWER), placement)?;
    super::encoder::encode(&*tower, 1, &Cancel::new())
}

#[track_caller]
fn assert_exact(placement: &Placement) {
    assert_close(run(placement).unwrap().view(), run(&exact()).unwrap().view());
}

#[track_caller]
fn assert_error(error: Option<Error>, kind: ErrorKind, words: &[&str]) {
    let error = error.expect("it should have failed");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

fn with(device: &str, key: &str, value: &str) -> Placement {
    Placement { device: device.into(), properties: vec![(key.into(), value.into())], ..exact() }
}

fn cached_in(folder: &Path, precision: Precision) -> Placement {
    Placement { compiled_cache: Some(folder.into()), ..on_cpu(precision) }
}

fn blobs(cache: &Path) -> Vec<PathBuf> {
    let list = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = list(cache).flat_map(|folder| list(&folder));
    files.filter(|file| file.extension().is_some_and(|extension| extension == "blob")).collect()
}

/// For each mapping of a file under `folder`, the KiB that are in this process's memory.
#[cfg(target_os = "linux")]
fn resident_under(folder: &Path) -> Vec<usize> {
    let list = fs::read_to_string("/proc/self/smaps").unwrap();
    let folder = folder.canonicalize().unwrap();
    let sizes = list.split(folder.to_str().unwrap()).skip(1).map(|rest| {
        rest.split_once("\nRss:").unwrap().1.split_whitespace().next().unwrap().parse::<usize>()
    });
    sizes.map(Result::unwrap).collect()
}

#[cfg(target_os = "linux")]
#[test]
fn mapped_weights_are_released_and_still_give_the_same_features() {
    let folder = tempfile::tempdir().unwrap();
    let graph = folder.path().join("tower.xml");
    for kind in ["xml", "bin"] {
        fs::copy(fixture(TOWER).with_extension(kind), graph.with_extension(kind)).unwrap();
    }
    let placement = cached_in(&folder.path().join("cache"), Precision::F32);
    let expected = run(&exact()).unwrap();
    // The first maps the graph's weights, and the second what the first has left in the cache.
    let towers = [(); 2].map(|()| runtime().encoder(&graph, &placement).unwrap());
    let encode_with_each = || {
        for tower in &towers {
            let found = super::encoder::encode(&**tower, 1, &Cancel::new()).unwrap();
            assert_close(found.view(), expected.view());
        }
    };
    encode_with_each();
    let resident = resident_under(folder.path());
    assert!(resident.len() >= 2 && resident.iter().all(|&size| size == 0), "{resident:?}");
    encode_with_each();
}

#[test]
fn a_wrong_library_is_an_error_and_a_good_one_works_after_it() {
    let mut wrong = vec![fixture("llama/config.json"), fixture("missing")];
    if cfg!(all(target_os = "linux", target_env = "gnu")) {
        wrong.push("libm.so.6".into());
    }
    for path in wrong {
        assert_error(super::super::open(&path).err(), ErrorKind::EngineNotFound, &[]);
    }
    let good = super::super::open(&locate(Engine::OpenVino, None).unwrap().library).unwrap();
    assert!(good.version().starts_with("20"));
    assert!(good.devices().unwrap().contains(&"CPU".into()));
}

#[test]
fn a_missing_device_is_an_error_that_lists_the_others() {
    for device in ["gpu.99", "tpu", "auto:gpu.99,cpu", "HETERO:CPU,TPU", ""] {
        let words = ["has no device", "this machine: CPU"];
        assert_error(runtime().check_device(device).err(), ErrorKind::DeviceUnavailable, &words);
        let placement = Placement { device: device.into(), ..exact() };
        assert_error(run(&placement).err(), ErrorKind::DeviceUnavailable, &words);
    }
}

#[test]
fn an_npu_is_refused_with_the_reason() {
    for device in ["npu", "NPU.1", "AUTO:NPU,CPU"] {
        let words = ["cannot run on NPU", "fixed shapes", "this machine: CPU"];
        assert_error(runtime().check_device(device).err(), ErrorKind::DeviceUnavailable, &words);
    }
    runtime().check_device("AUTO:-NPU").unwrap();
}

#[test]
fn f32_stays_exact_behind_a_composite_device() {
    for device in ["CPU", "auto:cpu", "Hetero:CPU"] {
        assert_exact(&Placement { device: device.into(), ..exact() });
        assert_exact(&with(device, "DEVICE_PROPERTIES", "{CPU:{NUM_STREAMS:1}}"));
    }
}

#[test]
fn a_bad_property_is_an_error_that_names_it() {
    for (device, key, value) in [
        ("cpu", "NO_SUCH_PROPERTY", "1"),
        ("auto:cpu", "NO_SUCH_PROPERTY", "1"),
        ("cpu", "KV_CACHE_PRECISION", "plenty"),
        ("cpu", "CACHE_ENCRYPTION_CALLBACKS", "text"),
    ] {
        assert_error(run(&with(device, key, value)).err(), ErrorKind::InvalidArgument, &[key]);
    }
}

#[test]
fn the_callers_properties_override_ours() {
    let expected = run(&exact()).unwrap();
    for device in ["cpu", "auto:cpu", "hetero:cpu"] {
        let mut placement = with(device, "INFERENCE_PRECISION_HINT", "f32");
        placement.precision = Precision::Int8;
        assert_close(run(&placement).unwrap().view(), expected.view());
    }
    let (theirs, ours) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut placement = with("cpu", "CACHE_DIR", theirs.path().to_str().unwrap());
    placement.compiled_cache = Some(ours.path().into());
    assert_exact(&placement);
    assert_eq!([theirs, ours].map(|folder| fs::read_dir(folder.path()).unwrap().count()), [1, 0]);
}

#[test]
fn a_file_that_is_not_the_right_graph_is_refused() {
    let error = runtime().encoder(&fixture("llama/config.json"), &exact()).err();
    assert_error(error, ErrorKind::InvalidModel, &["config.json"]);
    let folder = tempfile::tempdir().unwrap();
    let half = folder.path().join("half.xml");
    fs::write(&half, &fs::read(fixture(TOWER)).unwrap()[..5000]).unwrap();
    assert_error(runtime().encoder(&half, &exact()).err(), ErrorKind::InvalidModel, &["half.xml"]);
    let error = runtime().decoder(&fixture(TOWER), &Default::default(), &exact()).err();
    assert_error(error, ErrorKind::UnsupportedModel, &["stateful"]);
}

#[test]
fn the_compiled_cache_is_written_and_reused() {
    let (model, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let original = fixture("exports/idefics3-openvino/openvino_text_embeddings_model.xml");
    let graph = model.path().join("graph.xml");
    for extension in ["xml", "bin"] {
        fs::copy(original.with_extension(extension), graph.with_extension(extension)).unwrap();
    }
    let embed = |placement: &Placement| {
        let inputs = [("input", Array2::from_elem((1, 1), 7_i64).into())];
        runtime().encoder(&graph, placement)?.run(&inputs, &Cancel::new())
    };
    let placement = cached_in(cache.path(), Precision::F32);
    let expected = embed(&placement).unwrap();
    assert_eq!(blobs(cache.path()).len(), 1);

    // Now only the cache has the weights.
    fs::remove_file(graph.with_extension("bin")).unwrap();
    assert!(embed(&exact()).is_err());
    assert_eq!(embed(&placement).unwrap(), expected);
}

#[test]
fn a_graph_compiled_for_another_precision_is_not_reused() {
    let cache = tempfile::tempdir().unwrap();
    run(&cached_in(cache.path(), Precision::Int8)).unwrap();
    assert_exact(&cached_in(cache.path(), Precision::F32));
    assert_eq!(blobs(cache.path()).len(), 2);
}

#[test]
fn a_damaged_cache_is_replaced() {
    let cache = tempfile::tempdir().unwrap();
    let placement = cached_in(cache.path(), Precision::F32);
    assert_exact(&placement);
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.clear(),
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes[4096..40_960].fill(0x7f),
    ];
    for damage in damages {
        let blob = blobs(cache.path()).remove(0);
        let mut bytes = fs::read(&blob).unwrap();
        damage(&mut bytes);
        fs::remove_file(&blob).unwrap();
        fs::write(&blob, &bytes).unwrap();
        assert_exact(&placement);
        assert_ne!(fs::read(&blob).unwrap(), bytes);
    }
}

#[test]
fn a_cache_that_cannot_be_written_is_done_without() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_exact(&cached_in(&file.path().join("below a file"), Precision::F32));
}
