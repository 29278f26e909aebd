//! Which engines this machine has, as JSON. Later releases may add fields.

use serde_json::{Value, json};

use super::LoadOptions;
use crate::backend::{Engine, is_named, locate};
use crate::concurrency::threads::on_large_stack;
use crate::storage::cache_folder;

/// The engines of this build, as a load with `options` would find them. It loads their libraries.
///
/// The object has `version`, `cache` and `engines`. Each engine has its `backend` and `name`,
/// whether its place was `named` by an option or variable, and either its `version`, `library`,
/// `origin` and `devices`, or an `error`.
pub fn engines(options: &LoadOptions) -> Value {
    let of_engine = |engine: Engine| {
        let option = options.library(engine);
        let found = on_large_stack(|| {
            let located = locate(engine, option)?;
            Ok(json!({
                "version": located.runtime.version(),
                "library": located.library.to_string_lossy(),
                "origin": located.origin,
                "devices": located.runtime.devices()?,
            }))
        });
        let mut report = found.unwrap_or_else(|error| json!({ "error": error.to_string() }));
        report["backend"] = json!(engine);
        report["name"] = json!(engine.to_string());
        report["named"] = json!(is_named(engine, option));
        report
    };
    let built_in = Engine::ALL.into_iter().filter(|engine| engine.is_compiled_in());
    json!({
        "version": crate::VERSION,
        "cache": cache_folder::root().ok().map(|root| root.to_string_lossy().into_owned()),
        "engines": Vec::from_iter(built_in.map(of_engine)),
    })
}
