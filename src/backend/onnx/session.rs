//! One loaded graph, and running it.

use std::ffi::CString;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex};

use ndarray::ArrayD;
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::memory::Allocator;
use ort::session::builder::SessionBuilder;
use ort::session::{IoBinding, RunOptions};
use ort::value::{DynTensor, Outlet, TensorElementType, ValueType};
use ort::{AsPointer, ortsys};

use super::operator::{self, Kernels};
use super::provider::{self, Provider};
use super::value;
use crate::backend::tensor::Tensor;
use crate::backend::{Encoder, Placement};
use crate::concurrency::Cancel;
use crate::concurrency::Gate;
use crate::concurrency::threads::{check_room_for, lock};
use crate::error::{Result, bail, error};
use crate::limits::memory::shortage_in;

pub(super) struct LoadedGraph {
    /// One run at a time, since each uses all the cores.
    turns: Gate,
    engine: Mutex<ort::session::Session>,
    provider: Provider,
    pub(super) kernels: Option<Arc<Kernels>>,
    pub(super) inputs: Vec<Port>,
    outputs: Vec<Port>,
}

#[derive(Clone)]
pub(super) struct Port {
    pub(super) name: String,
    pub(super) element: TensorElementType,
    /// `None` is a dimension of any size.
    pub(super) shape: Vec<Option<usize>>,
}

/// Where an output goes.
pub(super) enum Destination<'a> {
    Host,
    /// The provider's own memory, for a value that only the next run reads.
    Device,
    /// Over a value that exists. It may be an input too.
    Into(&'a DynTensor),
}

impl LoadedGraph {
    pub(super) fn load(
        environment: &Environment,
        graph: &Path,
        placement: &Placement,
    ) -> Result<Self> {
        let provider = Provider::parse(environment, &placement.device)?;
        // Two threads on one core only get in each other's way in these kernels.
        let all_cores = || num_cpus::get().min(num_cpus::get_physical());
        let threads = placement.threads.unwrap_or_else(all_cores);
        let mut builder =
            configure(environment, provider, placement)?.with_intra_threads(threads)?;
        let kernels =
            operator::chosen(placement)?.map(|chosen| Kernels::new(chosen, threads, graph));
        if let Some(kernels) = &kernels {
            builder = builder.with_operators(kernels.domain()?)?;
        }
        // The engine hangs when only some of its threads start.
        check_room_for(threads.saturating_sub(1))?;
        let loaded = builder.commit_from_file(graph);
        let cannot_run = |why: &str| {
            let problem = format!("the {provider} provider cannot run {}: {why}", graph.display());
            provider::unavailable(environment, &problem)
        };
        let engine = match loaded {
            Ok(engine) => engine,
            Err(cause) if shortage_in(cause.message()).is_some() => return Err(cause.into()),
            Err(cause) if provider == Provider::Cpu => bail!(
                InvalidModel,
                "ONNX Runtime cannot load {}: {}; check that the model's files are whole",
                graph.display(),
                cause.message().trim()
            ),
            Err(cause) => return Err(cannot_run(cause.message().trim())),
        };
        if provider != Provider::Cpu {
            let lacking = Vec::from_iter(provider::left_to_the_cpu(&engine)?).join(", ");
            if !lacking.is_empty() {
                return Err(cannot_run(&format!("it lacks {lacking}; try the precision f32")));
            }
        }
        let (inputs, outputs) = (ports(engine.inputs())?, ports(engine.outputs())?);
        Ok(Self {
            turns: Gate::new(1),
            engine: Mutex::new(engine),
            provider,
            kernels,
            inputs,
            outputs,
        })
    }

    pub(super) fn takes(&self, name: &str) -> bool {
        self.inputs.iter().any(|port| port.name == name)
    }

    /// Returns the outputs in the order given, without those that went [`Destination::Into`].
    ///
    /// The binding calls are raw because `ort`'s own copy borrowed tensors, which would undo
    /// updating a cache in place.
    pub(super) fn run_bound(
        &self,
        inputs: &[(&str, &DynTensor)],
        outputs: &[(&str, Destination<'_>)],
        cancel: &Cancel,
    ) -> Result<Vec<DynTensor>> {
        let c_name = |name: &str| CString::new(name).expect("port names come from C strings");
        let _turn = self.turns.enter(None, cancel)?;
        let mut engine = lock(&self.engine);
        self.kernels.iter().for_each(|kernels| kernels.watch(cancel));
        let mut binding = engine.create_binding()?;
        for (name, value) in inputs {
            ortsys![unsafe BindInput(binding.ptr_mut(), c_name(name).as_ptr(), value.ptr())?];
        }
        for (name, destination) in outputs {
            let provider = match destination {
                Destination::Host => Provider::Cpu,
                Destination::Device => self.provider,
                Destination::Into(value) => {
                    ortsys![unsafe BindOutput(binding.ptr_mut(), c_name(name).as_ptr(), value.ptr())?];
                    continue;
                }
            };
            binding.bind_output_to_device(*name, &provider.memory()?)?;
        }
        binding.synchronize_inputs()?;

        let options = Arc::new(RunOptions::new()?);
        let interrupted = Arc::clone(&options);
        cancel.interruptible(
            move || drop(interrupted.terminate()),
            || {
                ortsys![unsafe RunWithBinding(engine.ptr_mut(), options.ptr(), binding.ptr())?];
                Ok(())
            },
        )?;
        binding.synchronize_outputs()?;
        let is_new = outputs.iter().map(|(_, to)| !matches!(to, Destination::Into(_)));
        take_outputs(&binding, is_new.collect(), engine.allocator())
    }
}

fn take_outputs(
    binding: &IoBinding,
    wanted: Vec<bool>,
    owner: &Allocator,
) -> Result<Vec<DynTensor>> {
    let allocator = Allocator::default();
    let (mut list, mut count) = (ptr::null_mut(), 0);
    ortsys![unsafe GetBoundOutputValues(binding.ptr(), allocator.ptr().cast_mut(), &mut list, &mut count)?];
    let mut values = Vec::new();
    for (index, wanted) in wanted.into_iter().enumerate().take(count) {
        // SAFETY: the list holds `count` values in the order of binding, each ours to release.
        let value = unsafe { *list.add(index) };
        match NonNull::new(value).filter(|_| wanted) {
            // SAFETY: as above, and every output of these graphs is a tensor.
            Some(value) => values.push(unsafe { DynTensor::from_ptr(value, Some(owner)) }),
            None => ortsys![unsafe ReleaseValue(value)],
        }
    }
    // SAFETY: the list came from this allocator and is not used again.
    unsafe { allocator.free(list) };
    Ok(values)
}

fn configure(
    environment: &Environment,
    provider: Provider,
    placement: &Placement,
) -> Result<SessionBuilder> {
    // Session settings have dotted names, such as `session.x`; providers' options do not.
    let (settings, options): (Vec<_>, Vec<_>) =
        placement.properties.iter().partition(|(key, _)| key.contains('.'));
    if let Some((key, _)) = options.first().filter(|_| !provider.takes_options()) {
        bail!(
            InvalidArgument,
            "{key:?} is not a session setting of ONNX Runtime, whose names have a dot, and the \
             {provider} provider takes no options"
        );
    }
    let mut builder = provider
        .attach(environment, &options)?
        .with_log_level(LogLevel::Warning)?
        // Shapes change with every step, so a plan made for one would never be used again.
        .with_memory_pattern(false)?
        // An idle graph's threads must not spin against the graph that runs next.
        .with_config_entry("session.force_spinning_stop", "1")?;
    // Without VNNI, products of full-range 8-bit numbers would overflow their 16-bit sums. The
    // kernels that prevent it are slower.
    #[cfg(target_arch = "x86_64")]
    if !is_x86_feature_detected!("avx512vnni") && !is_x86_feature_detected!("avxvnni") {
        builder = builder.with_precise_qmm()?;
    }
    if provider != Provider::Cpu {
        builder = builder.with_config_entry(provider::RECORD_ASSIGNMENT, "1")?;
    }
    for (key, value) in settings {
        builder = builder.with_config_entry(key, value)?;
    }
    Ok(builder)
}

fn ports(outlets: &[Outlet]) -> Result<Vec<Port>> {
    let port = |outlet: &Outlet| match outlet.dtype() {
        ValueType::Tensor { ty, shape, .. } => Ok(Port {
            name: outlet.name().into(),
            element: *ty,
            shape: shape.iter().map(|&size| size.try_into().ok()).collect(),
        }),
        _ => Err(error!(UnsupportedModel, "the graph's port {} is not a tensor", outlet.name())),
    };
    outlets.iter().map(port).collect()
}

impl Encoder for LoadedGraph {
    fn input_names(&self) -> Vec<&str> {
        self.inputs.iter().map(|port| port.name.as_str()).collect()
    }

    fn run(
        &self,
        inputs: &[(&str, Tensor)],
        cancel: &Cancel,
    ) -> Result<Vec<(String, ArrayD<f32>)>> {
        let mut values = Vec::new();
        for port in &self.inputs {
            let Some((name, tensor)) = inputs.iter().find(|(name, _)| *name == port.name) else {
                bail!(
                    UnsupportedModel,
                    "the graph has an input {:?} that ocelli cannot feed",
                    port.name
                );
            };
            values.push((*name, value::for_port(port, tensor)?));
        }
        let inputs: Vec<_> = values.iter().map(|(name, value)| (*name, value)).collect();
        let names = self.outputs.iter().map(|port| port.name.as_str());
        let outputs: Vec<_> = names.clone().map(|name| (name, Destination::Host)).collect();
        let results = self.run_bound(&inputs, &outputs, cancel)?;
        names.zip(&results).map(|(name, value)| Ok((name.into(), value::to_f32(value)?))).collect()
    }
}
