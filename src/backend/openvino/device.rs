//! OpenVINO's device names, checked against the devices that are there.

use super::api::Core;
use crate::error::{Error, Result, error};

/// The plugins that hand the work on to other devices.
const COMPOSITES: [&str; 4] = ["AUTO", "HETERO", "MULTI", "BATCH"];

pub(super) struct Device {
    /// As the engine spells it.
    pub(super) name: String,
    /// The real devices that may do the work.
    pub(super) members: Vec<String>,
}

impl Device {
    pub(super) fn find(core: &Core, typed: &str) -> Result<Self> {
        let name = typed.to_uppercase().replace(' ', "");
        // Listing the devices starts the drivers of all the others.
        if name == "CPU" {
            return match core.property("CPU", "FULL_DEVICE_NAME") {
                Ok(_) => Ok(Self { members: vec![name.clone()], name }),
                Err(cause) if cause.is_out_of_memory() => Err(cause),
                Err(cause) => {
                    Err(unavailable(core, &format!("the CPU plugin does not start: {cause}")))
                }
            };
        }
        match members(&name, usable(core)?) {
            Ok(members) => Ok(Self { name, members }),
            Err(missing) if is_npu(missing) => Err(unavailable(
                core,
                &format!(
                    "ocelli cannot run on {missing}: an NPU needs fixed shapes, and those of its \
                     graphs change with the prompt and the picture"
                ),
            )),
            Err(missing) => Err(unavailable(core, &format!("OpenVINO has no device {missing:?}"))),
        }
    }

    /// `AUTO` of `AUTO:GPU,CPU`, and `None` for a real device.
    pub(super) fn composite(&self) -> Option<&str> {
        self.name.split(':').next().filter(|plugin| COMPOSITES.contains(plugin))
    }
}

/// The devices that are there and can run our graphs.
pub(super) fn usable(core: &Core) -> Result<Vec<String>> {
    let present = core.devices()?;
    // The engine leaves out a plugin that does not start, and keeps the reason to itself.
    if !present.iter().any(|device| device == "CPU")
        && let Err(cause) = core.property("CPU", "FULL_DEVICE_NAME")
        && cause.is_out_of_memory()
    {
        return Err(cause);
    }
    Ok(present.into_iter().filter(|device| !is_npu(device)).collect())
}

fn is_npu(device: &str) -> bool {
    device.split('.').next() == Some("NPU")
}

/// The error is the first name that is not among those `present`. `AUTO` would pass over it.
fn members(name: &str, mut present: Vec<String>) -> Result<Vec<String>, &str> {
    let listed = match name.split_once(':') {
        Some((plugin, list)) if COMPOSITES.contains(&plugin) => list.split(',').collect(),
        None if name == "AUTO" => Vec::new(),
        _ => vec![name],
    };
    let mut members = Vec::new();
    for entry in listed {
        // A count may follow, as in `BATCH:GPU(4)`.
        let wanted = entry.split('(').next().unwrap_or(entry);
        match wanted.strip_prefix('-').filter(|_| name.contains(':')) {
            Some(excluded) => present.retain(|device| !answers_to(device, excluded)),
            None if present.iter().any(|device| answers_to(device, wanted)) => {
                members.push(wanted.into());
            }
            None => return Err(wanted),
        }
    }
    Some(if members.is_empty() { present } else { members })
        .filter(|all| !all.is_empty())
        .ok_or(name)
}

/// GPUs are listed with numbers only when there are several, and `GPU` is `GPU.0`.
fn answers_to(device: &str, name: &str) -> bool {
    let first = |name: &str| if name == "GPU" { "GPU.0".into() } else { name.to_owned() };
    first(device) == first(name)
}

pub(super) fn unavailable(core: &Core, problem: &str) -> Error {
    let present = match usable(core) {
        Ok(devices) if !devices.is_empty() => devices.join(", "),
        _ => "none".into(),
    };
    error!(DeviceUnavailable, "{problem}; OpenVINO's devices on this machine: {present}")
}

#[cfg(test)]
mod tests {
    use super::members;

    #[test]
    fn names_resolve_to_the_devices_that_are_there() {
        let present = || ["CPU", "GPU.0", "GPU.1"].map(String::from).to_vec();
        for (name, expected) in [
            ("GPU", Ok("GPU")),
            ("GPU.1", Ok("GPU.1")),
            ("AUTO", Ok("CPU GPU.0 GPU.1")),
            ("AUTO:-CPU", Ok("GPU.0 GPU.1")),
            ("HETERO:GPU.1,CPU", Ok("GPU.1 CPU")),
            ("BATCH:GPU(4)", Ok("GPU")),
            ("GPU.2", Err("GPU.2")),
            ("AUTO:NPU,CPU", Err("NPU")),
            ("HETERO", Err("HETERO")),
            ("-CPU", Err("-CPU")),
            ("", Err("")),
        ] {
            let found = members(name, present()).map(|members| members.join(" "));
            assert_eq!(found, expected.map(String::from), "{name}");
        }
    }
}
