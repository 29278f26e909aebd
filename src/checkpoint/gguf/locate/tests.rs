//! The names are in the styles of the best-known publishers. The files are headers and no more.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::ErrorKind::{InvalidArgument, InvalidModel, ModelNotFound};
use crate::checkpoint::FilesUsed;
use crate::tests::support::assert_fails;

/// The parts and then the tower, with spaces between.
fn shown(files: Result<Files>, root: &Path) -> Result<String> {
    let Files { parts, tower, .. } = files?;
    let inner =
        |path: &PathBuf| path.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/");
    Ok(Vec::from_iter(parts.iter().chain(&tower).map(inner)).join(" "))
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

fn on_hub(files: &str, tag: Option<&str>, mmproj: Option<&str>) -> Result<String> {
    let fetch = |file: &str| Ok(file.into());
    shown(in_repository("a/b", &words(files), tag, mmproj.map(Path::new), fetch), Path::new(""))
}

/// Texts and whole numbers as metadata, and tensors of zeros by their shapes.
fn gguf(entries: Value) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let (mut keys, mut tensors, mut data) = (Vec::new(), Vec::new(), 0_u64);
    for (name, value) in entries.as_object().unwrap() {
        let mut entry = text(name);
        if let Some(shape) = value.as_array() {
            let sizes = Vec::from_iter(shape.iter().rev().map(|size| size.as_u64().unwrap()));
            entry.extend((sizes.len() as u32).to_le_bytes());
            entry.extend(sizes.iter().flat_map(|size| size.to_le_bytes()));
            entry.extend([0; 4].into_iter().chain(data.to_le_bytes()));
            data += (4 * sizes.iter().product::<u64>()).next_multiple_of(32);
            tensors.push(entry);
            continue;
        }
        let (kind, bytes) = match value.as_str() {
            Some(value) => (8_u32, text(value)),
            None => (10, value.as_u64().unwrap().to_le_bytes().to_vec()),
        };
        keys.push([entry, kind.to_le_bytes().into(), bytes].concat());
    }
    let counts = [tensors.len(), keys.len()].map(|count| (count as u64).to_le_bytes()).concat();
    let mut file = [b"GGUF\x03\0\0\0".to_vec(), counts, keys.concat(), tensors.concat()].concat();
    file.resize(file.len().next_multiple_of(32) + data as usize, 0);
    file
}

fn model(architecture: &str, width: u64, name: &str) -> Vec<u8> {
    let key = format!("{architecture}.embedding_length");
    gguf(json!({ "general.architecture": architecture, "general.name": name, key: width }))
}

fn tower(projector: &str, width: u64, name: &str) -> Vec<u8> {
    gguf(json!({
        "general.architecture": "clip", "general.type": "mmproj", "general.name": name,
        "clip.projector_type": projector, "clip.vision.projection_dim": width,
    }))
}

fn llava_tower(width: u64) -> Vec<u8> {
    gguf(json!({
        "general.architecture": "clip", "general.name": "vit-large336-custom",
        "clip.projector_type": "mlp", "clip.vision.projection_dim": 768, "mm.2.weight": [width, 2],
    }))
}

struct Disk(TempDir);

impl Disk {
    fn of<const N: usize>(files: [(&str, Vec<u8>); N]) -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        files.into_iter().fold(disk, |disk, (name, bytes)| disk.with(name, bytes))
    }

    fn named(files: &str) -> Self {
        words(files).iter().fold(Self::of([]), |disk, name| disk.with(name, Vec::new()))
    }

    fn with(self, name: &str, bytes: Vec<u8>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, name: &str) -> Result<String> {
        shown(beside(&self.path(name), None), self.0.path())
    }

    fn folder(&self, name: &str, tag: Option<&str>) -> Result<String> {
        shown(in_folder(&self.path(name), tag, None), self.0.path())
    }

    #[track_caller]
    fn assert_tower(&self, model: &str, tower: Option<&str>) {
        assert_eq!(self.file(model).unwrap().split(' ').nth(1), tower, "for {model}");
    }
}

const MANY: &str = "README.md config.json imatrix_acme.gguf M-4B-imatrix.gguf M-4B-BF16.gguf \
    M-4B-fp16.gguf M-4B-Q4_K.gguf M-4B-Q4_K_M.gguf M-4B-Q4_K_XL.gguf M-4B-UD-Q4_K_XL.gguf \
    M-4B-UD-Q5_K_XL.gguf M-4B-Q4_0.gguf M-4B-Q4_0_4_4.gguf M-4B-IQ4_XS-imatrix.gguf M-4B.Q8_0.gguf \
    M-4B-f16-q6_k.gguf Q5_1/M-4B-Q5_1-00002-of-00002.gguf Q5_1/M-4B-Q5_1-00001-of-00002.gguf \
    M-4B-Q3_K_L.gguf M-4B-Q3_K_L-00001-of-00002.gguf M-4B-Q3_K_L-00002-of-00002.gguf";

#[test]
fn a_tag_takes_the_file_that_it_fits_best() {
    let split = "Q5_1/M-4B-Q5_1-00001-of-00002.gguf Q5_1/M-4B-Q5_1-00002-of-00002.gguf";
    for (tag, expected) in [
        ("q4_k_m", "M-4B-Q4_K_M.gguf"),
        ("Q4_K", "M-4B-Q4_K.gguf"),
        ("Q4_K_XL", "M-4B-Q4_K_XL.gguf"),
        ("UD-Q4_K_XL", "M-4B-UD-Q4_K_XL.gguf"),
        ("Q5_K_XL", "M-4B-UD-Q5_K_XL.gguf"),
        ("Q4_0", "M-4B-Q4_0.gguf"),
        ("F16", "M-4B-fp16.gguf"),
        ("BF16", "M-4B-BF16.gguf"),
        ("IQ4_XS", "M-4B-IQ4_XS-imatrix.gguf"),
        ("Q8_0", "M-4B.Q8_0.gguf"),
        ("M-4B-Q4_K.gguf", "M-4B-Q4_K.gguf"),
        ("Q5_1", split),
        ("M-4B-Q5_1-00002-of-00002.gguf", split),
        ("Q3_K_L", "M-4B-Q3_K_L.gguf"),
    ] {
        assert_eq!(on_hub(MANY, Some(tag), None).unwrap(), expected);
    }
    for absent in ["Q5_K", "Q4", "K_M", "imatrix_acme"] {
        assert_fails(on_hub(MANY, Some(absent), None), ModelNotFound, &[absent, "M-4B-BF16.gguf"]);
    }
    let several = on_hub("A-Q4_0.gguf B-Q4_0.gguf B-Q8_0.gguf", Some("Q4_0"), None);
    assert_fails(several, InvalidArgument, &["A-Q4_0.gguf, B-Q4_0.gguf;", "a/b:A-Q4_0.gguf"]);
}

#[test]
fn only_a_repository_has_a_usual_quantisation() {
    assert_eq!(on_hub(MANY, None, None).unwrap(), "M-4B-Q4_K_M.gguf");
    assert_eq!(on_hub("m-f16.gguf m-q8_0.gguf", None, None).unwrap(), "m-q8_0.gguf");
    assert_eq!(on_hub("m-f16.gguf m-imatrix.gguf", None, None).unwrap(), "m-f16.gguf");
    assert_eq!(on_hub("m-q8_0.gguf mtp-m-q8_0.gguf", None, None).unwrap(), "m-q8_0.gguf");
    let neither = on_hub("m-f16.gguf m-q4.gguf", None, None);
    assert_fails(neither, InvalidArgument, &["m-f16.gguf, m-q4.gguf", "a/b:F16"]);
    assert_fails(on_hub("mmproj.gguf", None, None), ModelNotFound, &["only towers: mmproj.gguf"]);

    let disk = Disk::named("m-Q4_K_M.gguf ._m-Q4_K_M.gguf m-Q8_0.GGUF");
    assert_fails(disk.folder("", None), InvalidArgument, &[": m-Q4_K_M.gguf, m-Q8_0.GGUF;"]);
    assert_eq!(disk.folder("", Some("q8_0")).unwrap(), "m-Q8_0.GGUF");
}

#[test]
fn any_part_stands_for_all_and_a_missing_one_is_named() {
    let parts = "m-00001-of-00003.gguf m-00002-of-00003.gguf m-00003-of-00003.gguf";
    let disk = Disk::named(parts);
    assert_eq!(disk.folder("", None).unwrap(), parts);
    for part in words(parts) {
        assert_eq!(disk.file(&part).unwrap(), parts);
        let others = parts.replace(&part, "");
        assert_fails(Disk::named(&others).file(&words(&others)[1]), InvalidModel, &[&part]);
        assert_fails(on_hub(&others, None, None), InvalidModel, &[&part]);
    }
}

#[test]
fn a_tower_comes_in_the_same_precision_or_the_nearest() {
    for (tag, towers, expected) in [
        ("Q8_0", "f16 Q8_0", "Q8_0"),
        ("Q4_K_M", "f16 Q8_0", "Q8_0"),
        ("Q4_K_M", "BF16 F16 F32", "F16"),
        ("BF16", "BF16 F16 F32", "BF16"),
        ("F32", "f16 Q8_0", "f16"),
        ("Q6_K", "Q4_0 Q8_0", "Q8_0"),
    ] {
        let towers = String::from_iter(words(towers).iter().map(|it| format!(" mmproj-{it}.gguf")));
        let found = on_hub(&format!("m-{tag}.gguf{towers}"), None, None).unwrap();
        assert_eq!(found, format!("m-{tag}.gguf mmproj-{expected}.gguf"));
    }
    let twins = "m-Q8_0.gguf m.mmproj-f16.gguf mmproj-m-f16.gguf";
    assert_fails(
        on_hub(twins, None, None),
        InvalidArgument,
        &["m.mmproj-f16.gguf, mmproj-m-f16.gguf"],
    );
    assert_eq!(on_hub(twins, None, Some("none")).unwrap(), "m-Q8_0.gguf");
    assert_eq!(
        on_hub(twins, None, Some("mmproj-m-f16.gguf")).unwrap(),
        "m-Q8_0.gguf mmproj-m-f16.gguf"
    );
    assert_fails(
        on_hub(twins, None, Some("x.gguf")),
        ModelNotFound,
        &["x.gguf", "mmproj-m-f16.gguf"],
    );
}

#[test]
fn a_repository_pairs_its_files_by_names_and_folders() {
    for (files, tag, expected) in [
        ("acme_v2-Q8_0.gguf mmproj-other-f16.gguf", "Q8_0", Some("mmproj-other-f16.gguf")),
        ("a-Q8_0.gguf b-Q8_0.gguf mmproj-a.gguf b.mmproj.gguf", "b", Some("b.mmproj.gguf")),
        ("a-Q8_0.gguf b-Q8_0.gguf mmproj-a.gguf", "b", None),
        ("a-Q8_0.gguf b-Q8_0.gguf mmproj-F16.gguf", "b", None),
        ("Q8_0/a-Q8_0.gguf mmproj-F16.gguf", "Q8_0", Some("mmproj-F16.gguf")),
        ("a/model.gguf a/mmproj.gguf b/model.gguf b/mmproj.gguf", "b", Some("b/mmproj.gguf")),
        ("a/model.gguf a/mmproj.gguf b/model.gguf", "b", None),
    ] {
        assert_eq!(on_hub(files, Some(tag), None).unwrap().split(' ').nth(1), expected, "{files}");
    }
}

#[test]
fn a_model_never_gets_the_tower_that_is_named_after_another() {
    let disk = Disk::of([
        ("Eye-2B-Q8_0.gguf", model("llama", 64, "Eye")),
        ("Eye-2B-tuned-Q8_0.gguf", model("llama", 64, "Eye")),
        ("Eye-2B-UD-Q4_K_XL.gguf", model("llama", 64, "Eye")),
        ("Ear-2B.Q8_0.gguf", model("llama", 64, "Ear")),
        ("Text-2B-Q8_0.gguf", model("llama", 64, "Text")),
        ("mmproj-Eye-2B-f16.gguf", tower("idefics3", 64, "Eye")),
        ("Ear-2B.mmproj-Q8_0.gguf", tower("idefics3", 64, "Ear")),
        ("mmproj-Orphan-2B-Q8_0.gguf", tower("idefics3", 64, "Orphan")),
    ]);
    disk.assert_tower("Eye-2B-Q8_0.gguf", Some("mmproj-Eye-2B-f16.gguf"));
    disk.assert_tower("Eye-2B-UD-Q4_K_XL.gguf", Some("mmproj-Eye-2B-f16.gguf"));
    disk.assert_tower("Ear-2B.Q8_0.gguf", Some("Ear-2B.mmproj-Q8_0.gguf"));
    disk.assert_tower("Eye-2B-tuned-Q8_0.gguf", None);
    disk.assert_tower("Text-2B-Q8_0.gguf", None);
}

#[test]
fn headers_say_whose_a_tower_without_a_name_is() {
    const TOWER: &str = "mmproj-model-f16.gguf";
    let eye = || ("eye-Q8_0.gguf", model("llama", 64, "Eye 2B"));
    for (text, tower) in [
        (model("llama", 32, "Text"), llava_tower(64)),
        (model("gemma3", 64, "Text"), llava_tower(64)),
        (model("llama", 64, "Text"), tower("idefics3", 64, "eye-2b")),
        (b"cut short".to_vec(), tower("idefics3", 64, "eye-2b")),
    ] {
        let is_whole = text.starts_with(b"GGUF");
        let disk = Disk::of([("text-Q8_0.gguf", text), (TOWER, tower)]);
        if is_whole {
            disk.assert_tower("text-Q8_0.gguf", None);
        }
        let disk = disk.with(eye().0, eye().1);
        disk.assert_tower("eye-Q8_0.gguf", Some(TOWER));
        disk.assert_tower("text-Q8_0.gguf", None);
    }
    let disk = Disk::of([eye(), (TOWER, llava_tower(64))]);
    disk.assert_tower("eye-Q8_0.gguf", Some(TOWER));
    let disk = disk.with("ear-Q8_0.gguf", model("llama", 64, "Ear"));
    disk.assert_tower("eye-Q8_0.gguf", None);
    disk.assert_tower("ear-Q8_0.gguf", None);
    let disk = disk.with("mmproj-ear-f16.gguf", llava_tower(64));
    disk.assert_tower("eye-Q8_0.gguf", Some(TOWER));
    disk.assert_tower("ear-Q8_0.gguf", Some("mmproj-ear-f16.gguf"));
}

#[test]
fn a_tower_goes_only_with_its_own_architectures() {
    let tapped = gguf(json!({
        "general.architecture": "clip", "clip.projector_type": "qwen3vl_merger",
        "v.deepstack.5.fc1.weight": [2, 2],
    }));
    let plain = ["qwen3vl_merger", "minicpmv4_6", "gemma4v", "lfm2"].map(|it| tower(it, 64, "Eye"));
    let owners = [&["qwen35", "qwen3vl"][..], &["qwen35"], &["gemma4"], &["lfm2"]];
    for (tower, owners) in plain.into_iter().zip(owners).chain([(tapped, &["qwen3vl"][..])]) {
        for kind in ["gemma3", "gemma4", "lfm2", "qwen3", "qwen35", "qwen3vl"] {
            let files = [("eye.gguf", model(kind, 64, "Eye")), ("mmproj.gguf", tower.clone())];
            Disk::of(files)
                .assert_tower("eye.gguf", owners.contains(&kind).then_some("mmproj.gguf"));
        }
    }
}

#[test]
fn a_neighbour_that_cannot_run_still_shows_that_the_tower_is_not_its_own() {
    let mut cut_short = gguf(json!({
        "general.architecture": "llama", "llama.embedding_length": 32, "token_embd.weight": [9, 32],
    }));
    cut_short.truncate(cut_short.len() - 100);
    let eye = ("eye-Q8_0.gguf", model("llama", 64, "Eye"));
    let disk = Disk::of([eye, ("text-Q8_0.gguf", cut_short), ("mmproj.gguf", llava_tower(64))]);
    disk.assert_tower("eye-Q8_0.gguf", Some("mmproj.gguf"));
}

#[test]
fn a_header_may_have_the_owner_before_the_name() {
    let eye = ("eye-Q8_0.gguf", model("llama", 64, "Acme_Eye 2B"));
    let disk = Disk::of([eye, ("mmproj-F16.gguf", tower("idefics3", 64, "Eye 2B"))]);
    disk.assert_tower("eye-Q8_0.gguf", Some("mmproj-F16.gguf"));
}

#[test]
fn a_type_that_the_name_shows_is_refused_before_any_download() {
    let files = words("m-UD-IQ2_XXS.gguf mmproj-F16.gguf");
    let outcome = in_repository("a/b", &files, None, None, |file| panic!("fetched {file}"));
    assert_fails(outcome, crate::ErrorKind::UnsupportedModel, &["IQ2_XXS"]);
}

#[test]
fn a_damaged_tower_of_its_own_is_not_passed_over() {
    let disk = Disk::of([("a.gguf", model("llama", 64, "A")), ("mmproj-a.gguf", b"GGUF".into())]);
    disk.assert_tower("a.gguf", Some("mmproj-a.gguf"));
}

#[test]
fn a_quantisations_folder_shares_the_tower_above_it() {
    let both = "repo/m-Q8_0/m-Q8_0.gguf repo/mmproj-F16.gguf";
    let disk = Disk::named(&format!("{both} repo/F16/m-F16.gguf repo/other/x.gguf"));
    assert_eq!(disk.folder("repo", Some("Q8_0")).unwrap(), both);
    assert_eq!(disk.folder("repo/m-Q8_0", None).unwrap(), both);
    assert_eq!(disk.file("repo/m-Q8_0/m-Q8_0.gguf").unwrap(), both);
    disk.assert_tower("repo/other/x.gguf", None);
}

#[cfg(unix)]
#[test]
fn a_file_is_told_by_its_start_and_a_link_by_its_own_name() {
    let disk = Disk::of([
        ("blobs/1", model("llama", 64, "Eye")),
        ("blobs/2", tower("idefics3", 64, "Eye")),
        ("snapshot/notes", b"GG".into()),
    ]);
    for (blob, link) in [("1", "eye.gguf"), ("2", "mmproj-eye.gguf")] {
        std::os::unix::fs::symlink(format!("../blobs/{blob}"), disk.path("snapshot").join(link))
            .unwrap();
    }
    disk.assert_tower("snapshot/eye.gguf", Some("snapshot/mmproj-eye.gguf"));
    assert!(is_gguf_file(&disk.path("blobs/1")) && !is_gguf_file(&disk.path("snapshot/notes")));
    assert_eq!(disk.file("blobs/1").unwrap(), "blobs/1");
}

#[test]
fn other_weights_go_before_gguf() {
    for (others, is_gguf) in [
        ("", true),
        ("config.json tokenizer.json model.safetensors.index.json pytorch_model.bin", true),
        ("unrelated.safetensors", true),
        ("config.json model-00001-of-00002.safetensors", false),
        ("config.json ocelli.json", false),
        ("config.json onnx/model_q4.onnx", false),
        ("config.json openvino_model.xml", false),
        ("adapter_config.json", false),
    ] {
        assert_eq!(
            is_gguf_folder(Disk::named(&format!("m.gguf {others}")).0.path()),
            is_gguf,
            "{others}"
        );
    }
    assert!(!is_gguf_folder(Disk::named("config.json mmproj.gguf").0.path()));
}

#[test]
fn the_fingerprint_goes_by_the_towers_content() {
    let towers = [("a", b"1".into()), ("copy", b"1".into()), ("b", b"2".into())];
    let disk = Disk::of(towers).with("m.gguf", Vec::new());
    let [a, copy, b, none] = [disk.path("a"), disk.path("copy"), disk.path("b"), NO_TOWER.into()]
        .map(|mmproj| {
            let mut used = FilesUsed::default();
            used.add_gguf(&beside(&disk.path("m.gguf"), Some(&mmproj)).unwrap());
            used.fingerprint().unwrap()
        });
    assert!(a == copy && a != b && a != none && b != none);
    assert_fails(beside(&disk.path("m.gguf"), Some(&disk.path("c"))), ModelNotFound, &["mmproj"]);
}
