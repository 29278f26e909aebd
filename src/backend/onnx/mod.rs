//! The ONNX Runtime backend.

mod in_place;
pub(crate) mod operator;
mod paged;
mod pass_through;
mod provider;
mod session;
mod states;
mod value;

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::Arc;

use ort::environment::Environment;
use ort::logging::LogLevel;

use self::provider::Provider;
use self::session::LoadedGraph;
use self::states::StatePorts;
use super::native::{self, unusable};
use super::{Decoder, DecoderSpec, Encoder, Placement, Rotary, Runtime, ports};
use crate::error::{Error, Result, bail, error};
use crate::limits::memory::shortage_in;

/// The first release whose attention takes padded rows.
const OLDEST_VERSION: (u32, u32) = (1, 32);

struct OnnxRuntime {
    environment: Environment,
    version: String,
}

pub(super) fn open(library: &Path) -> Result<Box<dyn Runtime>> {
    // `ort` keeps the first library that it accepts for good, so ours is checked first.
    let version = read_version(library)?;
    disable_telemetry();
    let environment = ort::init_from(library)
        .map_err(|cause| error!(EngineNotFound, "{cause}"))?
        .with_name("ocelli")
        .with_telemetry(false)
        // Without a logger the engine prints. Its failures also come back as errors.
        .with_logger(Arc::new(|_, _, _, _, message| log::debug!("ONNX Runtime: {message}")))
        .build()?;
    environment.set_log_level(LogLevel::Warning);
    Ok(Box::new(OnnxRuntime { environment, version }))
}

fn read_version(path: &Path) -> Result<String> {
    #[repr(C)]
    struct ApiBase {
        get_api: *const c_void,
        get_version: unsafe extern "system" fn() -> *const c_char,
    }
    let library = native::open(path)?;
    // SAFETY: engines are trusted code, and the entry point and its table have had this layout in
    // every release. The library is never unloaded, so its version string stays valid.
    let version = unsafe {
        let base = library.get::<unsafe extern "system" fn() -> *const ApiBase>(c"OrtGetApiBase");
        CStr::from_ptr(((*base.map_err(unusable)?()).get_version)()).to_string_lossy().into_owned()
    };
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST_VERSION {
        let (major, minor) = OLDEST_VERSION;
        bail!(EngineNotFound, "it is version {version}, and {major}.{minor} or later is needed");
    }
    Ok(version)
}

/// The engine's own switch acts only after it has made a device id and sent a first event. This
/// variable is the one way to prevent both.
fn disable_telemetry() {
    const SWITCH: &str = "ORT_DISABLE_TELEMETRY";
    if std::env::var_os(SWITCH).is_none() {
        // SAFETY: this races only with C code that reads the environment at the same moment. It
        // happens at most once, and the manual tells hosts to set the variable to avoid it.
        unsafe { std::env::set_var(SWITCH, "1") };
    }
}

impl Runtime for OnnxRuntime {
    fn version(&self) -> &str {
        &self.version
    }

    fn devices(&self) -> Result<Vec<String>> {
        provider::usable(&self.environment)
    }

    fn check_device(&self, device: &str) -> Result<()> {
        Provider::parse(&self.environment, device)?.attach(&self.environment, &[]).map(drop)
    }

    fn encoder(&self, graph: &Path, placement: &Placement) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(LoadedGraph::load(&self.environment, graph, placement)?))
    }

    fn decoder(
        &self,
        graph: &Path,
        spec: &DecoderSpec,
        placement: &Placement,
    ) -> Result<Box<dyn Decoder>> {
        let session = LoadedGraph::load(&self.environment, graph, placement)?;
        let has_cache = session.inputs.iter().any(|port| port.name.starts_with(ports::PAST));
        if let Some(kernels) = session.kernels.clone()
            && session.takes(ports::LOGIT_INDICES)
            && !has_cache
        {
            return Ok(Box::new(paged::Paged::new(session, kernels, spec, placement)?));
        }
        let graph = Arc::new(DecoderGraph::new(session, spec)?);
        Ok(if graph.session.takes(ports::LAST_SLOTS) {
            Box::new(in_place::InPlace(graph))
        } else {
            Box::new(pass_through::PassThrough(graph))
        })
    }
}

/// A decoder's session, with its cache ports paired up.
struct DecoderGraph {
    session: LoadedGraph,
    rotary: Vec<Rotary>,
    caches: Vec<CachePort>,
    states: StatePorts,
}

/// One layer's keys or values: `[rows, heads, slots, head_width]`.
struct CachePort {
    past: session::Port,
    present: String,
    heads: usize,
    head_width: usize,
}

impl DecoderGraph {
    fn new(session: LoadedGraph, spec: &DecoderSpec) -> Result<Self> {
        let mut caches = Vec::new();
        for port in &session.inputs {
            let Some(layer) = port.name.strip_prefix(ports::PAST) else { continue };
            let &[_, Some(heads), _, Some(head_width)] = port.shape.as_slice() else {
                bail!(UnsupportedModel, "the decoder's input {} is not a KV cache", port.name);
            };
            let present = format!("{}{layer}", ports::PRESENT);
            caches.push(CachePort { past: port.clone(), present, heads, head_width });
        }
        if caches.is_empty() {
            bail!(
                UnsupportedModel,
                "the decoder's graph has no {}* inputs; export it with its KV cache",
                ports::PAST
            );
        }
        let states = StatePorts::of(&session, spec)?;
        Ok(Self { session, rotary: spec.rotaries.clone(), caches, states })
    }

    /// The inputs other than the caches and states.
    fn token_ports(&self) -> impl Iterator<Item = &session::Port> {
        let is_kept =
            |name: &str| name.starts_with(ports::PAST) || ports::number_of_state(name).is_some();
        self.session.inputs.iter().filter(move |port| !is_kept(&port.name))
    }
}

impl<R> From<ort::Error<R>> for Error {
    fn from(cause: ort::Error<R>) -> Self {
        let message = format!("ONNX Runtime failed: {}", cause.message().trim());
        shortage_in(&message).unwrap_or_else(|| error!(Engine, "{message}"))
    }
}
