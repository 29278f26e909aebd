//! Devices, which ONNX Runtime calls execution providers.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::ptr;

use ort::environment::Environment;
use ort::ep::{self, ArbitrarilyConfigurableExecutionProvider, ExecutionProvider};
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::session::builder::SessionBuilder;
use ort::{AsPointer, ortsys};

use crate::error::{Error, Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Provider {
    Cpu,
    Cuda(u8),
    CoreMl,
    DirectMl(u8),
}

const NAMED: [(&str, Provider); 4] = [
    ("cpu", Provider::Cpu),
    ("cuda", Provider::Cuda(0)),
    ("coreml", Provider::CoreMl),
    ("directml", Provider::DirectMl(0)),
];

/// The providers that this build of the engine has, and that start on this machine.
pub(super) fn usable(environment: &Environment) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (name, provider) in NAMED {
        if provider.is_built()?
            && provider.register(&mut Session::builder(environment)?, &[]).is_ok()
        {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

pub(super) fn unavailable(environment: &Environment, problem: &str) -> Error {
    let devices = usable(environment).unwrap_or_default().join(", ");
    error!(DeviceUnavailable, "{problem}. The devices that ONNX Runtime has here: {devices}")
}

impl Provider {
    /// A name, with an index after a colon where there can be several: `cuda:1`.
    pub(super) fn parse(environment: &Environment, device: &str) -> Result<Self> {
        let (name, index) = device.split_once(':').unwrap_or((device, "0"));
        let named = NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        match (named.map(|(_, provider)| *provider), index.parse()) {
            (Some(Self::Cuda(_)), Ok(index)) => Ok(Self::Cuda(index)),
            (Some(Self::DirectMl(_)), Ok(index)) => Ok(Self::DirectMl(index)),
            (Some(provider), Ok(0)) => Ok(provider),
            _ => Err(unavailable(environment, &format!("there is no device {device:?}"))),
        }
    }

    /// Session options that run on this provider.
    pub(super) fn attach(
        self,
        environment: &Environment,
        options: &[&(String, String)],
    ) -> Result<SessionBuilder> {
        let mut builder = Session::builder(environment)?;
        let problem = if !self.is_built()? {
            format!(
                "this build of ONNX Runtime has no {self} provider; set OCELLI_ONNXRUNTIME to one that has"
            )
        } else if let Err(cause) = self.register(&mut builder, options) {
            format!("the {self} provider does not start: {}", cause.message().trim())
        } else {
            return Ok(builder);
        };
        Err(unavailable(environment, &problem))
    }

    pub(super) fn takes_options(self) -> bool {
        matches!(self, Self::Cuda(_) | Self::CoreMl)
    }

    /// Where tensors that only the graph reads are best kept between runs.
    pub(super) fn memory(self) -> Result<MemoryInfo<'static>> {
        let (device, index) = match self {
            Self::Cuda(index) => (AllocationDevice::CUDA, index),
            _ => (AllocationDevice::CPU, 0),
        };
        Ok(MemoryInfo::new(device, index.into(), AllocatorType::Device, MemoryType::Default)?)
    }

    fn is_built(self) -> ort::Result<bool> {
        match self {
            Self::Cpu => Ok(true),
            Self::Cuda(_) => ep::CUDA::is_available(),
            Self::CoreMl => ep::CoreML::is_available(),
            Self::DirectMl(_) => ep::DirectML::is_available(),
        }
    }

    fn register(
        self,
        builder: &mut SessionBuilder,
        options: &[&(String, String)],
    ) -> ort::Result<()> {
        fn with<P: ArbitrarilyConfigurableExecutionProvider>(
            provider: P,
            options: &[&(String, String)],
        ) -> P {
            options.iter().fold(provider, |p, (key, value)| p.with_arbitrary_config(key, value))
        }
        match self {
            // Naming the CPU keeps `ort` from letting the engine choose another device.
            Self::Cpu => ep::CPU::default().with_arena_allocator(true).register(builder),
            Self::Cuda(index) => {
                // TF32 would silently round every f32 product to ten bits.
                let cuda = ep::CUDA::default().with_device_id(index.into()).with_tf32(false);
                with(cuda, options).register(builder)
            }
            Self::CoreMl => with(ep::CoreML::default(), options).register(builder),
            Self::DirectMl(index) => {
                ep::DirectML::default().with_device_id(index.into()).register(builder)
            }
        }
    }
}

impl std::fmt::Display for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Cpu => "CPU",
            Self::Cuda(_) => "CUDA",
            Self::CoreMl => "Core ML",
            Self::DirectMl(_) => "DirectML",
        })
    }
}

/// Makes a session remember which provider took each node.
pub(super) const RECORD_ASSIGNMENT: &str = "session.record_ep_graph_assignment_info";

/// The costly operators that the engine gave to the CPU, as it does without a word when a
/// provider lacks them. Arithmetic on shapes belongs there, and does not count.
pub(super) fn left_to_the_cpu(session: &Session) -> ort::Result<BTreeSet<String>> {
    /// # Safety
    /// Unless `len` is zero, `items` points to `len` items.
    unsafe fn list<T: Copy>(items: *const T, len: usize) -> Vec<T> {
        // SAFETY: as the caller promises.
        (0..len).map(|index| unsafe { *items.add(index) }).collect()
    }

    let mut operators = BTreeSet::new();
    let (mut parts, mut count) = (ptr::null(), 0);
    ortsys![unsafe Session_GetEpGraphAssignmentInfo(session.ptr(), &mut parts, &mut count)?];
    // SAFETY: here and below, the engine has just filled in lists and strings that the session owns.
    for part in unsafe { list(parts, count) } {
        let (mut name, mut nodes, mut count) = (ptr::null(), ptr::null(), 0);
        ortsys![unsafe EpAssignedSubgraph_GetEpName(part, &mut name)?];
        // SAFETY: as above.
        if unsafe { CStr::from_ptr(name) } != c"CPUExecutionProvider" {
            continue;
        }
        ortsys![unsafe EpAssignedSubgraph_GetNodes(part, &mut nodes, &mut count)?];
        // SAFETY: as above.
        for node in unsafe { list(nodes, count) } {
            ortsys![unsafe EpAssignedNode_GetOperatorType(node, &mut name)?];
            // SAFETY: as above.
            let operator = unsafe { CStr::from_ptr(name) }.to_string_lossy();
            if ["MatMul", "Gemm", "Conv", "Attention"].iter().any(|kind| operator.contains(kind)) {
                operators.insert(operator.into_owned());
            }
        }
    }
    Ok(operators)
}
