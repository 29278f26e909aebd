//! The OpenVINO backend.

pub(super) fn open(_: &std::path::Path) -> crate::Result<Box<dyn super::Runtime>> {
    crate::error::bail!(EngineNotFound, "OpenVINO is not supported yet")
}
