//! Fuzz targets for what ocelli parses itself, and for sequences of C calls.
//!
//! `scripts/fuzz.sh` runs one under libFuzzer. As an ordinary test, each gets seeded random inputs.
//! A panic, an `Internal` error, a hang and a large allocation are findings.

mod calls;
mod dice;
mod ffmpeg;
mod folders;
mod gguf;
mod messages;
mod options;
mod pictures;
mod rows;
mod tools;
mod values;
mod videos;

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../src/bin/ocelli/batch"]
mod batch {
    pub mod keys;
    pub mod row;
}

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../src/bin/ocelli/clip"]
mod clip {
    pub mod packets;
    pub mod report;
}

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../src/bin/ocelli/extract"]
mod extract {
    pub mod accuracy;
    pub mod cells;
    pub mod expected;
    pub mod row;
    pub mod values;
}

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../src/bin/ocelli/resumable"]
mod resumable {
    pub mod fault;
}

#[path = "../../src/bin/ocelli/not_json.rs"]
mod not_json;

#[allow(dead_code, reason = "the library's tests use the rest")]
#[path = "../../src/tests/support/gguf_file.rs"]
mod gguf_file;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ocelli::{ErrorKind, GenerationOptions, Image, LoadOptions, Message, Model, PixelFormat, Role};

use self::dice::Dice;

type Target = fn(&mut Dice<'_>);

const TARGETS: [(&str, Target); 12] = [
    ("options", options::fuzz),
    ("values", values::fuzz),
    ("messages", messages::fuzz),
    ("tools", tools::fuzz),
    ("rows", rows::fuzz),
    ("ffmpeg", ffmpeg::fuzz),
    ("pictures", pictures::fuzz),
    ("videos", videos::fuzz),
    ("configs", folders::configs),
    ("manifests", folders::manifests),
    ("gguf", gguf::fuzz),
    ("calls", calls::fuzz),
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn one_thread() -> LoadOptions {
    let mut options = LoadOptions::default();
    options.threads = Some(1);
    options
}

static MODELS: LazyLock<[Model; 4]> = LazyLock::new(|| {
    ["idefics3", "mistral", "gemma3", "qwen3_vl"]
        .map(|name| Model::load(fixture(name), &one_thread()).unwrap())
});

/// Any input may be refused, but never as a fault of our own.
fn allowed<T>(outcome: ocelli::Result<T>) -> Option<T> {
    // A panic in a constraint is caught, and reported as the constraint's.
    let is_ours = |error: &ocelli::Error| {
        error.kind() == ErrorKind::Internal
            || error.to_string().contains("constraint engine failed")
    };
    outcome.inspect_err(|error| assert!(!is_ours(error), "{error}")).ok()
}

fn question(dice: &mut Dice<'_>) -> Message {
    let [width, height] = [(); 2].map(|()| dice.pick(&[40, 1, 7, 300]));
    let image = Image::from_pixels(PixelFormat::Grey, width, height, &[90; 90_000], 300).unwrap();
    let message = Message::new(Role::User).text("Hi");
    if dice.below(4) == 3 { message } else { message.image(image) }
}

fn answer(
    model: &Model,
    messages: &[Message],
    mut options: GenerationOptions,
) -> Option<ocelli::Answer> {
    options.max_new_tokens = options.max_new_tokens.map_or(Some(4), |tokens| Some(tokens.min(12)));
    allowed(model.generate(messages, &options).and_then(ocelli::Generation::finish))
}

/// Edited models must not fill the user's cache.
fn with_own_cache(work: impl FnOnce()) {
    let (cache, report) = (tempfile::tempdir().unwrap(), ocelli::engines(&LoadOptions::default()));
    let mut variables = vec![("OCELLI_CACHE", cache.path().to_str().unwrap())];
    for engine in report["engines"].as_array().unwrap() {
        let name =
            if engine["backend"] == "onnx" { "OCELLI_ONNXRUNTIME" } else { "OCELLI_OPENVINO" };
        variables.push((name, engine["library"].as_str().expect("run `ocelli setup` first")));
    }
    for (name, value) in variables {
        // SAFETY: no model is loaded yet, so no other thread reads the environment.
        unsafe { std::env::set_var(name, value) };
    }
    // Pictures and prompts within the usual limits may take seconds, which would starve the search.
    ocelli::set_limit("image_pixels", 1 << 20).unwrap();
    ocelli::set_limit("context_tokens", 2048).unwrap();
    work();
}

#[cfg(not(fuzzing))]
fn main() {
    use rand::{Rng, SeedableRng};

    const INPUTS: u64 = 150;
    // As other tests do, it takes names to run, and others after `--skip`.
    let words = Vec::from_iter(std::env::args());
    let names = words.windows(2).filter(|pair| pair[0] != "--skip" && !pair[1].starts_with('-'));
    let filters = Vec::from_iter(names.map(|pair| &*pair[1]));
    let is_wanted = |name: &str| filters.is_empty() || filters.contains(&name);
    with_own_cache(|| {
        for (name, target) in TARGETS.into_iter().filter(|(name, _)| is_wanted(name)) {
            for seed in 0..INPUTS {
                let mut bytes = vec![0; 4 + seed as usize];
                rand::rngs::ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
                target(&mut Dice(&bytes));
            }
            println!("fuzz target {name}: {INPUTS} inputs passed");
        }
    });
}

#[cfg(fuzzing)]
fn main() {
    use std::ffi::{CString, c_char, c_int};

    type Callback = extern "C" fn(*const u8, usize) -> c_int;
    unsafe extern "C" {
        fn LLVMFuzzerRunDriver(
            argc: &mut c_int,
            argv: &mut *mut *mut c_char,
            one: Callback,
        ) -> c_int;
    }
    static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
        let name = std::env::var("OCELLI_FUZZ").unwrap_or_default();
        TARGETS.into_iter().find(|target| target.0 == name).expect("there is no such target").1
    });
    extern "C" fn one(data: *const u8, length: usize) -> c_int {
        // SAFETY: libFuzzer lends this many bytes.
        CHOSEN(&mut Dice(unsafe { std::slice::from_raw_parts(data, length) }));
        0
    }
    let mut words =
        Vec::from_iter(std::env::args().map(|word| CString::new(word).unwrap().into_raw()));
    // SAFETY: the words outlive the call.
    with_own_cache(|| {
        _ = unsafe {
            LLVMFuzzerRunDriver(&mut (words.len() as c_int), &mut words.as_mut_ptr(), one)
        }
    });
}
