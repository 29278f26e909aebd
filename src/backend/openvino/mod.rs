//! The OpenVINO backend.

mod api;
mod compile;
mod compiled_cache;
mod decoder;
mod device;
mod encoder;
mod history;
mod properties;
mod state;
mod states;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use self::api::Core;
use self::decoder::DecoderGraph;
use self::device::Device;
use self::encoder::EncoderGraph;
use super::{Decoder, DecoderSpec, Encoder, Placement, Runtime};
use crate::error::Result;

struct OpenVino {
    core: Arc<Core>,
}

pub(super) fn open(library: &Path) -> Result<Box<dyn Runtime>> {
    Ok(Box::new(OpenVino { core: Arc::new(Core::open(library)?) }))
}

impl Runtime for OpenVino {
    fn version(&self) -> &str {
        &self.core.version
    }

    fn devices(&self) -> Result<Vec<String>> {
        device::usable(&self.core)
    }

    fn check_device(&self, device: &str) -> Result<()> {
        Device::find(&self.core, device).map(drop)
    }

    fn encoder(&self, graph: &Path, placement: &Placement) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(EncoderGraph::load(&self.core, graph, placement)?))
    }

    fn decoder(
        &self,
        graph: &Path,
        spec: &DecoderSpec,
        placement: &Placement,
    ) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(Arc::new(DecoderGraph::load(&self.core, graph, spec, placement)?)))
    }
}
