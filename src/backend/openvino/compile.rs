//! From a graph's file and a placement to a compiled model, or to an error that names the cause.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::api::{CompiledModel, Core};
use super::compiled_cache::CompiledCache;
use super::device::{self, Device};
use super::properties::{self, Properties, Stage};
use crate::backend::Placement;
use crate::concurrency::threads::on_large_stack;
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::storage::hash::hash;

pub(super) fn compile(
    core: &Core,
    graph: &Path,
    placement: &Placement,
    stage: Stage,
) -> Result<Arc<CompiledModel>> {
    check_header(graph)?;
    // The engine's passes recurse along the graph.
    on_large_stack(|| {
        let device = Device::find(core, &placement.device)?;
        let properties = properties::choose(core, &device, placement, stage)?;
        let cache =
            placement.compiled_cache.as_ref().filter(|_| !properties::sets(placement, "CACHE_DIR"));
        if let Some(root) = cache {
            let folder = root.join(cache_key(core, &device, &properties));
            match through_cache(core, graph, &device, properties.clone(), &folder) {
                Ok(model) => return Ok(Arc::new(model)),
                Err(cause) => {
                    log::debug!("compiling {} without its cache: {cause}", graph.display())
                }
            }
        }
        let compiled = core.compile(graph, &device.name, &properties, None);
        compiled.map(Arc::new).map_err(|cause| explain(core, graph, &device, placement, cause))
    })
}

/// The engine would offer any other file to its readers of foreign formats, and those print.
fn check_header(graph: &Path) -> Result<()> {
    const HEADER_BYTES: u64 = 512;
    let mut header = Vec::new();
    File::open(graph)
        .and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut header))
        .map_err(|cause| Error::io("read", graph, &cause))?;
    if !String::from_utf8_lossy(&header).contains("<net ") {
        bail!(
            InvalidModel,
            "{} is not an OpenVINO graph; download or copy it again",
            graph.display()
        );
    }
    Ok(())
}

fn through_cache(
    core: &Core,
    graph: &Path,
    device: &Device,
    mut properties: Properties,
    folder: &Path,
) -> Result<CompiledModel> {
    let cache = CompiledCache::open(folder).map_err(|cause| Error::io("use", folder, &cause))?;
    let name = folder.to_str().ok_or_else(|| error!(Io, "{} is not UTF-8", folder.display()))?;
    properties.push(("CACHE_DIR".into(), name.into()));
    let model = core.compile(graph, &device.name, &properties, Some(folder))?;
    if let Err(cause) = cache.close() {
        log::debug!("cannot keep the compiled graph in {}: {cause}", folder.display());
    }
    Ok(model)
}

/// The engine's own key leaves out the precision and the processor's instruction set, though
/// both shape the compiled graph. The number of threads does not.
fn cache_key(core: &Core, device: &Device, properties: &Properties) -> String {
    let hardware = device.members.iter().map(|member| {
        ["FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES"].map(|key| core.property(member, key).ok())
    });
    let settings = properties.iter().filter(|(key, _)| key != "INFERENCE_NUM_THREADS");
    let key = (&core.version, &device.name, Vec::from_iter(hardware), Vec::from_iter(settings));
    hex::encode(&hash([format!("{key:?}")])[..8])
}

/// The engine has one status for a bad property, a bad file and a device that lacks an operation.
fn explain(
    core: &Core,
    graph: &Path,
    device: &Device,
    placement: &Placement,
    cause: Error,
) -> Error {
    if cause.kind() != ErrorKind::Engine || cause.is_out_of_memory() {
        return cause;
    }
    if let Err(cause) = core.check_graph(graph) {
        if cause.is_out_of_memory() {
            return cause;
        }
        return error!(InvalidModel, "cannot read the graph {}: {cause}", graph.display());
    }
    let message = cause.to_string();
    let words = || message.split(|c: char| !c.is_alphanumeric() && c != '_');
    match placement.properties.iter().find(|(key, _)| words().any(|word| word == key)) {
        Some((key, value)) => error!(InvalidArgument, "cannot set {key} to {value:?}: {cause}"),
        None => {
            let given = match placement.properties.as_slice() {
                [] => String::new(),
                properties => format!(" with the properties {properties:?}"),
            };
            let problem = format!("{} cannot run {}{given}: {cause}", device.name, graph.display());
            device::unavailable(core, &problem)
        }
    }
}
