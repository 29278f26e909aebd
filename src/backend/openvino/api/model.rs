//! A compiled graph, and the requests that run it.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use ndarray::{Array2, ArrayD};
use openvino_sys::{self as sys, ov_status_e as Status};

use super::mapped::MappedWeights;
use super::value::{Element, Value};
use super::{Owned, check, take_string};
use crate::backend::tensor::Tensor;
use crate::concurrency::Cancel;
use crate::error::Result;

type Handle = sys::ov_compiled_model_t;

pub(crate) struct CompiledModel {
    handle: Owned<Handle>,
    mapped: MappedWeights,
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
}

// SAFETY: a compiled model belongs to no thread.
unsafe impl Send for CompiledModel {}
// SAFETY: all that it does through `&self` is make requests, which the engine allows concurrently.
unsafe impl Sync for CompiledModel {}

pub(crate) struct Port {
    /// Empty if the graph gives it none.
    pub(crate) name: String,
    pub(super) element: Element,
}

impl CompiledModel {
    pub(super) fn new(handle: Owned<Handle>, mapped: MappedWeights) -> Result<Self> {
        use sys::{
            ov_compiled_model_input_by_index as input, ov_compiled_model_inputs_size as inputs,
            ov_compiled_model_output_by_index as output, ov_compiled_model_outputs_size as outputs,
        };
        let (inputs, outputs) = (ports(&handle, inputs, input)?, ports(&handle, outputs, output)?);
        // SAFETY: they were mapped for `handle`. With fixed shapes, the copies are made by now.
        unsafe { mapped.release() };
        Ok(Self { handle, mapped, inputs, outputs })
    }

    pub(crate) fn takes(&self, name: &str) -> bool {
        self.inputs.iter().any(|port| port.name == name)
    }

    /// Runs an inference, and gives back the mapped weights that it copies. `is_whole` says that no
    /// part of the graph is idle in it.
    pub(crate) fn releasing_weights(
        &self,
        is_whole: bool,
        infer: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // SAFETY: this is the model that they were mapped for.
        unsafe { self.mapped.release_during(is_whole, infer) }
    }

    /// Each request of a stateful graph has a state of its own, which starts empty.
    pub(crate) fn request(self: &Arc<Self>) -> Result<InferRequest> {
        // SAFETY: the two calls are a pair.
        let handle = unsafe {
            Owned::new(sys::ov_infer_request_free, |out| {
                sys::ov_compiled_model_create_infer_request(self.handle.get(), out)
            })
        }?;
        Ok(InferRequest { handle: Arc::new(RequestHandle(handle)), model: Arc::clone(self) })
    }
}

fn ports(
    model: &Owned<Handle>,
    count: unsafe fn(*const Handle, *mut usize) -> Status,
    by_index: unsafe fn(*const Handle, usize, *mut *mut sys::ov_output_const_port_t) -> Status,
) -> Result<Vec<Port>> {
    let mut len = 0;
    // SAFETY: the model is alive.
    check(unsafe { count(model.get(), &mut len) })?;
    // SAFETY: the index is below the count, and the port and its name are ours to free. The
    // element type is a C enumeration, and is read as the integer that it is.
    let port = |index| unsafe {
        let port =
            Owned::new(sys::ov_output_const_port_free, |out| by_index(model.get(), index, out))?;
        let (mut name, mut element) = (ptr::null_mut(), 0_u32);
        check(sys::ov_port_get_element_type(port.get(), (&raw mut element).cast()))?;
        // This fails for a port without a name, and leaves the null in place.
        let _ = sys::ov_port_get_any_name(port.get(), &mut name);
        Ok(Port { name: take_string(name), element: Element::from_code(element) })
    };
    (0..len).map(port).collect()
}

pub(crate) struct InferRequest {
    /// Before `model`, so that it is freed first.
    handle: Arc<RequestHandle>,
    model: Arc<CompiledModel>,
}

struct RequestHandle(Owned<sys::ov_infer_request_t>);

// SAFETY: a request belongs to no thread.
unsafe impl Send for RequestHandle {}
// SAFETY: the one call that may overlap another is `cancel`, which is made for that. The others
// need a `&mut Request`.
unsafe impl Sync for RequestHandle {}

impl RequestHandle {
    fn get(&self) -> *mut sys::ov_infer_request_t {
        self.0.get()
    }

    fn cancel(&self) {
        // SAFETY: the request is alive, and cancelling an idle one does nothing.
        let _ = unsafe { sys::ov_infer_request_cancel(self.get()) };
    }
}

impl InferRequest {
    /// Takes a tensor for each input port, in their order, and copies it.
    pub(crate) fn set_inputs<'a>(
        &mut self,
        tensors: impl IntoIterator<Item = &'a Tensor>,
    ) -> Result<()> {
        for (index, (port, tensor)) in self.model.inputs.iter().zip(tensors).enumerate() {
            let value = Value::for_port(port, tensor)?;
            // SAFETY: both are alive, and the request takes its own share of the value's memory.
            check(unsafe {
                sys::ov_infer_request_set_input_tensor_by_index(
                    self.handle.get(),
                    index,
                    value.get(),
                )
            })?;
        }
        Ok(())
    }

    pub(crate) fn infer(&mut self) -> Result<()> {
        self.start_and_wait(|_| ())
    }

    /// The engine stops between two of the graph's nodes.
    pub(crate) fn infer_unless(&mut self, cancel: &Cancel) -> Result<()> {
        let handle = Arc::clone(&self.handle);
        // A cancel that came just before the start found nothing to stop.
        let catch_up = |handle: &RequestHandle| cancel.check().unwrap_or_else(|_| handle.cancel());
        cancel.interruptible(move || handle.cancel(), || self.start_and_wait(catch_up))
    }

    /// The blocking call will not do: on one CPU thread it cannot be cancelled, and reports a
    /// failure as success, with the outputs of the run before.
    fn start_and_wait(&mut self, started: impl FnOnce(&RequestHandle)) -> Result<()> {
        // SAFETY: the request is alive and idle, and is idle again when this returns.
        unsafe {
            check(sys::ov_infer_request_start_async(self.handle.get()))?;
            started(&self.handle);
            check(sys::ov_infer_request_wait(self.handle.get()))
        }
    }

    /// What the graph was compiled into. It needs the property `PERF_COUNT`.
    #[cfg(test)]
    pub(crate) fn node_types(&mut self) -> Result<Vec<String>> {
        let mut list = sys::ov_profiling_info_list_t { profiling_infos: ptr::null_mut(), size: 0 };
        // SAFETY: on success the list holds `size` entries, which are copied before it is freed.
        unsafe {
            check(sys::ov_infer_request_get_profiling_info(self.handle.get(), &mut list))?;
            let node_type =
                |index| super::copy_string((*list.profiling_infos.add(index)).node_type);
            let types = (0..list.size).map(node_type).collect();
            sys::ov_profiling_info_list_free(&mut list);
            Ok(types)
        }
    }

    /// A copy, because the next run reuses the engine's memory.
    pub(crate) fn output(&mut self, index: usize) -> Result<ArrayD<f32>> {
        self.output_value(index)?.to_f32(&self.model.outputs[index])
    }

    pub(crate) fn output_rows(
        &mut self,
        index: usize,
        choose: impl FnOnce(&[usize]) -> Result<Vec<usize>>,
    ) -> Result<Array2<f32>> {
        self.output_value(index)?.rows_to_f32(&self.model.outputs[index], choose)
    }

    /// Some of an output's elements.
    pub(crate) fn output_span(&mut self, index: usize, span: Range<usize>) -> Result<Vec<f32>> {
        self.output_value(index)?.floats(&self.model.outputs[index], span)
    }

    fn output_value(&mut self, index: usize) -> Result<Value> {
        // SAFETY: the calls are a pair, and the engine checks the index.
        let handle = unsafe {
            Owned::new(sys::ov_tensor_free, |out| {
                sys::ov_infer_request_get_output_tensor_by_index(self.handle.get(), index, out)
            })
        }?;
        Ok(Value::new(handle))
    }
}
