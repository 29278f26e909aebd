//! Stamps the code that writes graphs, and sets the shared library's link options.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

/// Any change to these may change a graph, so it must not meet one that was cached before.
const GRAPH_BUILDERS: [&str; 10] = [
    "src/backend/onnx/operator.rs",
    "src/backend/ports.rs",
    "src/backend/rotary.rs",
    "src/checkpoint",
    "src/family",
    "src/graph",
    "src/kernels",
    "src/network",
    "src/prepare",
    "src/quantized",
];

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for path in GRAPH_BUILDERS {
        println!("cargo::rerun-if-changed={path}");
        hash_sources(Path::new(path), &mut hasher)?;
    }
    println!("cargo::rustc-env=OCELLI_BUILDER_VERSION={:016x}", hasher.finish());

    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // llguidance has a C interface of its own, which is no part of ours.
        println!("cargo::rustc-link-arg-cdylib=-Wl,--exclude-libs,ALL");
        // The engines' threads outlive `dlclose`, and call back into this library.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
    Ok(())
}

fn hash_sources(path: &Path, hasher: &mut impl Hasher) -> io::Result<()> {
    if path.is_file() {
        fs::read(path)?.hash(hasher);
        return Ok(());
    }
    let mut entries: Vec<_> = fs::read_dir(path)?.collect::<io::Result<_>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    entries.iter().try_for_each(|entry| hash_sources(&entry.path(), hasher))
}
