//! Finding and loading the engines' native libraries.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{Engine, Runtime, installation, native};
use crate::concurrency::fork::Owner;
use crate::concurrency::threads::lock;
use crate::error::{Result, bail, error};
use crate::storage::cache_folder;

/// An engine that is loaded, and where it came from.
pub(crate) struct Located {
    pub(crate) runtime: Box<dyn Runtime>,
    pub(crate) library: PathBuf,
    pub(crate) origin: String,
}

type Open = fn(&Path) -> Result<Box<dyn Runtime>>;

struct Library {
    open: Option<Open>,
    loaded: Mutex<Option<&'static Located>>,
    variable: &'static str,
    /// The file's name without `lib`, version and extension.
    stem: &'static str,
    /// Where the makers' wheels and archives keep it.
    subfolders: &'static [&'static str],
    /// Run-time packages have no unversioned name on Linux.
    sonames: &'static [&'static str],
}

static ONNX: Library = Library {
    #[cfg(feature = "onnx")]
    open: Some(super::onnx::open),
    #[cfg(not(feature = "onnx"))]
    open: None,
    loaded: Mutex::new(None),
    variable: "OCELLI_ONNXRUNTIME",
    stem: "onnxruntime",
    subfolders: &["", "lib", "capi", "onnxruntime/capi"],
    sonames: &["libonnxruntime.so.1"],
};

static OPENVINO: Library = Library {
    #[cfg(feature = "openvino")]
    open: Some(super::openvino::open),
    #[cfg(not(feature = "openvino"))]
    open: None,
    loaded: Mutex::new(None),
    variable: "OCELLI_OPENVINO",
    stem: "openvino_c",
    subfolders: &[
        "",
        "lib",
        "libs",
        "openvino/libs",
        "runtime/lib/intel64",
        "runtime/lib/aarch64",
        "runtime/lib/arm64/Release",
        "runtime/bin/intel64/Release",
    ],
    sonames: &["libopenvino_c.so.2641"],
};

/// Loads an engine, or returns the one that the process already has. `option` is the caller's own
/// choice of file or folder. A failure leaves nothing behind, so the call can be repeated.
pub(crate) fn locate(engine: Engine, option: Option<&Path>) -> Result<&'static Located> {
    let library = Library::of(engine);
    let Some(open) = library.open else {
        bail!(
            EngineNotFound,
            "this build of ocelli has no {engine} support; build it with the `{}` feature",
            engine.key()
        );
    };
    static OWNER: Owner = Owner::new();
    OWNER.claim("an engine was loaded")?;
    let mut loaded = lock(&library.loaded);
    let located = match *loaded {
        Some(located) => located,
        None => *loaded.insert(Box::leak(Box::new(library.search(engine, option, open)?))),
    };
    if let Some(option) = option
        && library.find_in(option).as_ref() != Some(&located.library)
    {
        bail!(
            InvalidArgument,
            "cannot use {} as {engine}: this process has already loaded {}, and can hold only one",
            option.display(),
            located.library.display()
        );
    }
    Ok(located)
}

/// Whether the caller or the environment says where the engine is.
pub(crate) fn is_named(engine: Engine, option: Option<&Path>) -> bool {
    Library::of(engine).named(engine, option).is_some()
}

impl Library {
    fn of(engine: Engine) -> &'static Self {
        match engine {
            Engine::Onnx => &ONNX,
            Engine::OpenVino => &OPENVINO,
        }
    }

    /// The place, and what names it.
    fn named(&self, engine: Engine, option: Option<&Path>) -> Option<(PathBuf, String)> {
        let variable = std::env::var_os(self.variable).filter(|value| !value.is_empty());
        let option =
            option.map(|path| (path.into(), format!("the {}_library option", engine.key())));
        option.or(variable.map(|value| (value.into(), self.variable.into())))
    }

    fn search(&self, engine: Engine, option: Option<&Path>, open: Open) -> Result<Located> {
        let load = |library: PathBuf, origin: &str| {
            Ok(Located { runtime: open(&library)?, library, origin: origin.into() })
        };

        // Before any engine is loaded, because this also pins our library.
        let bundled = installation::engine_folders().into_iter();

        // A place that someone named is final: falling back would hide their mistake.
        if let Some((place, origin)) = self.named(engine, option) {
            let found =
                self.find_in(&place).ok_or(error!(EngineNotFound, "no such library is there"));
            return found.and_then(|library| load(library, &origin)).map_err(|cause| {
                if cause.is_out_of_memory() {
                    return cause;
                }
                error!(
                    EngineNotFound,
                    "cannot load {engine} from {}, which {origin} names: {cause}. Point it at {} or \
                     its folder, or leave it unset and run `ocelli setup`",
                    place.display(),
                    self.file_name()
                )
            });
        }

        let cache = cache_folder::root().ok().map(|root| root.join("engines").join(engine.key()));
        let mut tried = Vec::new();
        let bundled = bundled.map(|folder| (folder, "ocelli's folder"));
        for (folder, origin) in bundled.chain(cache.map(|folder| (folder, "ocelli's cache"))) {
            match self.find_in(&folder).map(|library| load(library, origin)) {
                Some(Ok(located)) => return Ok(located),
                Some(Err(cause)) if cause.is_out_of_memory() => return Err(cause),
                Some(Err(cause)) => tried.push(format!("{} ({cause})", folder.display())),
                None => tried.push(folder.display().to_string()),
            }
        }
        let mut on_system = String::from("the system's library path");
        for name in self.sonames.iter().map(ToString::to_string).chain([self.file_name()]) {
            if native::open(name.as_ref()).is_err() {
                continue;
            }
            match load(name.into(), "the system") {
                Ok(located) => return Ok(located),
                Err(cause) => on_system = format!("the system's library path ({cause})"),
            }
        }
        bail!(
            EngineNotFound,
            "{engine} was not found in {} or {on_system}. Run `ocelli setup` to install it, or set \
             {} to {} or its folder",
            tried.join(", "),
            self.variable,
            self.file_name()
        )
    }

    fn file_name(&self) -> String {
        use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
        format!("{DLL_PREFIX}{}{DLL_SUFFIX}", self.stem)
    }

    /// `place` itself if it is a file, or else the library inside it, with or without a version.
    fn find_in(&self, place: &Path) -> Option<PathBuf> {
        use std::env::consts::{DLL_EXTENSION, DLL_PREFIX};
        let start = format!("{DLL_PREFIX}{}.", self.stem);
        let is_library = |path: &PathBuf| {
            let name = path.file_name().and_then(|name| name.to_str());
            let rest = name.and_then(|name| name.strip_prefix(&start));
            rest.is_some_and(|rest| rest.split('.').any(|part| part == DLL_EXTENSION))
        };
        let found = if place.is_file() {
            place.to_owned()
        } else {
            self.subfolders.iter().find_map(|subfolder| {
                let entries = std::fs::read_dir(place.join(subfolder)).ok()?;
                entries.flatten().map(|entry| entry.path()).filter(is_library).min()
            })?
        };
        std::path::absolute(found).ok()
    }
}
