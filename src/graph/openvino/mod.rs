//! The OpenVINO IR writer.

pub(crate) fn write(
    _: &super::Graph,
    _: &std::path::Path,
    _: &super::WriteOptions,
) -> crate::Result<()> {
    crate::error::bail!(EngineNotFound, "OpenVINO is not supported yet")
}
