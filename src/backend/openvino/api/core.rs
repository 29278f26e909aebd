//! The engine's root object, which knows the devices and compiles graphs for them.

use std::path::Path;
use std::ptr;

use openvino_sys as sys;

use super::mapped::MappedWeights;
use super::{CompiledModel, Owned, c_string, check, copy_string, library, take_string};
use crate::error::{Result, bail};

pub(crate) struct Core {
    handle: Owned<sys::ov_core_t>,
    pub(crate) version: String,
}

// SAFETY: a core belongs to no thread.
unsafe impl Send for Core {}
// SAFETY: a core locks its own plugins and caches, and we never change its settings.
unsafe impl Sync for Core {}

impl Core {
    /// Every other object comes from a core, so none exists before the library is loaded.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let version = library::load(path)?;
        // SAFETY: the two calls are a pair.
        let handle = unsafe { Owned::new(sys::ov_core_free, |out| sys::ov_core_create(out)) }?;
        Ok(Self { handle, version })
    }

    /// This loads every plugin and its driver.
    pub(crate) fn devices(&self) -> Result<Vec<String>> {
        let mut list = sys::ov_available_devices_t { devices: ptr::null_mut(), size: 0 };
        // SAFETY: on success the list holds `size` C strings, which are copied before it is freed.
        unsafe {
            check(sys::ov_core_get_available_devices(self.handle.get(), &mut list))?;
            let names = (0..list.size).map(|index| copy_string(*list.devices.add(index))).collect();
            sys::ov_available_devices_free(&mut list);
            Ok(names)
        }
    }

    /// Lists come as words with spaces between.
    pub(crate) fn property(&self, device: &str, key: &str) -> Result<String> {
        let (device, key) = (c_string(device)?, c_string(key)?);
        let (core, mut value) = (self.handle.get(), ptr::null_mut());
        // SAFETY: the strings outlive the call, and on success the value is ours to free.
        unsafe {
            check(sys::ov_core_get_property(core, device.as_ptr(), key.as_ptr(), &mut value))?;
            Ok(take_string(value))
        }
    }

    /// Whether the file is a graph at all, whatever the device.
    pub(crate) fn check_graph(&self, graph: &Path) -> Result<()> {
        let name = c_string(graph.as_os_str().as_encoded_bytes())?;
        // SAFETY: the calls are a pair. Without a second path, the weights lie beside the graph.
        let read = || unsafe {
            Owned::new(sys::ov_model_free, |out| {
                sys::ov_core_read_model(self.handle.get(), name.as_ptr(), ptr::null(), out)
            })
        };
        // This maps the weights too.
        MappedWeights::left_by(graph, None, || read().map(drop)).0
    }

    /// `own_cache` is the folder of `CACHE_DIR`, if no other loader can be using it.
    pub(crate) fn compile(
        &self,
        graph: &Path,
        device: &str,
        properties: &[(String, String)],
        own_cache: Option<&Path>,
    ) -> Result<CompiledModel> {
        let (handle, mapped) = MappedWeights::left_by(graph, own_cache, || {
            self.compile_file(graph, device, properties)
        });
        // A composite device may drop a member's model at any time. And where the engine maps
        // nothing, a new mapping of the user's file is the host's.
        let maps = !properties.iter().any(|(key, value)| key == "ENABLE_MMAP" && value != "YES");
        CompiledModel::new(
            handle?,
            if device == "CPU" && maps { mapped } else { MappedWeights::default() },
        )
    }

    fn compile_file(
        &self,
        graph: &Path,
        device: &str,
        properties: &[(String, String)],
    ) -> Result<Owned<sys::ov_compiled_model_t>> {
        let (graph, device) = (c_string(graph.as_os_str().as_encoded_bytes())?, c_string(device)?);
        let texts = properties.iter().map(|(key, value)| Ok((c_string(key)?, c_string(value)?)));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let mut properties = Vec::new();
        for (key, value) in &texts {
            refuse_pointer_property(&key.to_string_lossy())?;
            properties.push(sys::ov_property_t { key: key.as_ptr(), value: value.as_ptr().cast() });
        }
        // SAFETY: the calls are a pair, the strings outlive the call, and the engine reads each of
        // these values as a string.
        unsafe {
            Owned::new(sys::ov_compiled_model_free, |out| {
                sys::ov_core_compile_model_from_file_props(
                    self.handle.get(),
                    graph.as_ptr(),
                    device.as_ptr(),
                    properties.len(),
                    properties.as_ptr(),
                    out,
                )
            })
        }
    }
}

/// The engine would take the text of these for function pointers or a driver's handle.
fn refuse_pointer_property(key: &str) -> Result<()> {
    if key.starts_with("OCL_")
        || ["CACHE_ENCRYPTION_CALLBACKS", "VA_DEVICE", "MEM_HANDLE", "DEV_OBJECT_HANDLE"]
            .contains(&key)
    {
        bail!(InvalidArgument, "the property {key} takes a pointer, not text");
    }
    Ok(())
}
