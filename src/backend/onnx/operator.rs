//! Our kernels as an operator of the engine: choosing them, their node, and the panic guard.

use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ort::operator::{
    BoxedKernel, ComputeContext, KernelContext, Operator, OperatorDomain, OperatorInput,
    OperatorOutput, ShapeInferenceContext,
};
use ort::value::{Shape, SymbolicDimensions, TensorElementType as Element, ValueType};
use ort::{AsPointer, ortsys, sys};

use crate::backend::ports::weights_beside;
use crate::backend::{Engine, KERNELS, Placement, Precision};
use crate::concurrency::Cancel;
use crate::concurrency::threads::{catch, lock, text_of};
use crate::error::{Result, bail};
use crate::kernels::allocate::OutOfMemory;
use crate::kernels::{
    CachedRow, Chain, Crew, InstructionSet, NewTokens, Operand, Weights, Workspace,
};

pub(crate) const DOMAIN: &str = "ocelli";
/// The node's type, and its one attribute, which is a [`Chain`] in JSON.
pub(crate) const NODE: &str = "Kernels";
pub(crate) const CHAIN: &str = "chain";

/// `None` leaves everything to the engine.
pub(crate) fn chosen(placement: &Placement) -> Result<Option<InstructionSet>> {
    let chosen = match placement.property(KERNELS) {
        None => InstructionSet::available().next(),
        Some("off") => None,
        Some(name) => match InstructionSet::available().find(|set| set.name() == name) {
            None => {
                let names = InstructionSet::available().map(InstructionSet::name).chain(["off"]);
                let names = Vec::from_iter(names).join(", ");
                bail!(InvalidArgument, "{KERNELS} is {name:?}; on this processor it takes {names}")
            }
            found => found,
        },
    };
    let is_cpu = Engine::for_device(&placement.device).is_none();
    Ok(chosen.filter(|_| is_cpu && placement.precision != Precision::F32))
}

/// What one session's nodes share. A session runs one node at a time.
pub(super) struct Kernels {
    instructions: InstructionSet,
    threads: usize,
    weights: Weights,
    workspace: Mutex<Workspace>,
}

impl Kernels {
    pub(super) fn new(instructions: InstructionSet, threads: usize, graph: &Path) -> Arc<Self> {
        let weights = Weights::open(&weights_beside(graph));
        Arc::new(Self { instructions, threads, weights, workspace: Mutex::default() })
    }

    pub(super) fn domain(self: &Arc<Self>) -> ort::Result<OperatorDomain> {
        OperatorDomain::new(DOMAIN)?.add(ChainOperator(Arc::clone(self)))
    }

    /// The engine looks for a cancel only between nodes, and one of ours may be most of a graph.
    pub(super) fn watch(&self, cancel: &Cancel) {
        lock(&self.workspace).cancel = cancel.clone();
    }

    /// Has the attention of `run` work on these rows. Their lengths stay as they are.
    pub(super) fn lend<T>(
        &self,
        rows: &mut Vec<CachedRow>,
        feeds: Vec<NewTokens>,
        run: impl FnOnce() -> T,
    ) -> T {
        struct Loan<'a>(&'a Kernels, &'a mut Vec<CachedRow>);
        impl Drop for Loan<'_> {
            fn drop(&mut self) {
                *self.1 = lock(&self.0.workspace).swap_rows(Vec::new(), Vec::new());
            }
        }
        lock(&self.workspace).swap_rows(std::mem::take(rows), feeds);
        let _loan = Loan(self, rows);
        run()
    }

    fn compute(&self, chain: &Chain, context: &ComputeContext) -> ort::Result<()> {
        let inputs = (0..context.num_inputs()?).map(|index| input(context, index));
        let inputs = inputs.collect::<ort::Result<Vec<_>>>()?;
        with_output(context, chain.output_shape(&inputs), |output| {
            let mut started = Ok(());
            let start = |join: &(dyn Fn() + Sync)| {
                started = context.par_for(self.threads, 0, |_| join());
            };
            let outcome = Crew::gather(self.threads, start, |crew| {
                let workspace = &mut lock(&self.workspace);
                chain.run((self.instructions, crew), &self.weights, workspace, &inputs, output)
            });
            started?;
            (outcome.expect("the calling thread joins"))
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                .map_err(|error| ort::Error::new(error.to_string()))
        })
    }
}

/// A panic must not unwind into the engine.
fn guarded<T>(work: impl FnOnce() -> ort::Result<T>) -> ort::Result<T> {
    catch(work).unwrap_or_else(|panic| {
        Err(ort::Error::new(match panic.is::<OutOfMemory>() {
            true => "cannot allocate an operator's cache or buffers".into(),
            false => format!("a kernel panicked: {}", text_of(&*panic)),
        }))
    })
}

struct ChainOperator(Arc<Kernels>);

impl Operator for ChainOperator {
    type Kernel<'node> = BoxedKernel<'node>;

    fn name(&self) -> &str {
        NODE
    }

    fn inputs(&self) -> impl IntoIterator<Item = OperatorInput> {
        [OperatorInput::variadic(1).homogenous(Element::Float32)]
    }

    fn outputs(&self) -> impl IntoIterator<Item = OperatorOutput> {
        [OperatorOutput::required(Element::Float32)]
    }

    fn infer_shape(&self, context: &mut ShapeInferenceContext) -> ort::Result<()> {
        // Each name stands for one size throughout a graph, so no two nodes may share any.
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let node = NEXT.fetch_add(1, Ordering::Relaxed);
        let names = ["rows", "tokens", "width"].map(|axis| format!("{axis}{node}"));
        let output = ValueType::Tensor {
            ty: Element::Float32,
            shape: Shape::new([-1; 3]),
            dimension_symbols: SymbolicDimensions::new(names),
        };
        context.set_output(0, &output)
    }

    fn create_kernel<'node>(&self, node: &KernelContext<'node>) -> ort::Result<BoxedKernel<'node>> {
        let (kernels, json) = (Arc::clone(&self.0), node.get::<String>(CHAIN).unwrap_or_default());
        let chain: Chain = serde_json::from_str(&json)
            .map_err(|cause| ort::Error::new(format!("the node's chain is damaged: {cause}")))?;
        Ok(Box::new(move |context: &ComputeContext| guarded(|| kernels.compute(&chain, context))))
    }
}

/// The calls are raw because `ort`'s values ask the engine for all their facts, which shows in the
/// time of a step.
fn input(context: &ComputeContext, index: usize) -> ort::Result<Operand<'_>> {
    let mut value = ptr::null();
    ortsys![unsafe KernelContext_GetInput(context.ptr(), index, &mut value)?];
    let (mut element, mut sizes, mut rank) = (Element::Undefined.into(), ptr::null(), 0);
    if !value.is_null() {
        ortsys![unsafe GetTensorElementTypeAndShapeDataReference(value, &mut element, &mut sizes, &mut rank)?];
    }
    if rank != 3 || element != Element::Float32.into() {
        return Err(ort::Error::new("the node's inputs are not f32 tensors with three axes"));
    }
    // SAFETY: the engine lends `rank` sizes.
    let shape = unsafe { sizes.cast::<[i64; 3]>().read() }.map(|size| size as usize);
    // SAFETY: it keeps an input unchanged while its node runs.
    Ok(Operand { shape, values: unsafe { contents(value, shape.iter().product())?.as_ref() } })
}

fn with_output(
    context: &ComputeContext,
    shape: [usize; 3],
    fill: impl FnOnce(&mut [f32]) -> ort::Result<()>,
) -> ort::Result<()> {
    let (sizes, mut value) = (shape.map(|size| size as i64), ptr::null_mut());
    ortsys![unsafe KernelContext_GetOutput(context.ptr().cast_mut(), 0, sizes.as_ptr(), 3, &mut value)?];
    // SAFETY: the output is an f32 tensor that only this node has.
    fill(unsafe { contents(value, shape.iter().product())?.as_mut() })
}

/// # Safety
/// `value` is a live f32 tensor of `len` elements in the host's memory.
unsafe fn contents(value: *const sys::OrtValue, len: usize) -> ort::Result<ptr::NonNull<[f32]>> {
    let mut data = ptr::null_mut();
    ortsys![unsafe GetTensorMutableData(value.cast_mut(), &mut data)?];
    let data = ptr::NonNull::new(data.cast()).unwrap_or(ptr::NonNull::dangling());
    Ok(ptr::NonNull::slice_from_raw_parts(data, len))
}

#[cfg(test)]
mod tests {
    use super::guarded;
    use crate::backend::{Engine, locate};
    use crate::error::Error;
    use crate::kernels::allocate::{grow, zeroed};

    #[test]
    fn a_failed_allocation_is_out_of_memory_and_a_panic_is_not() {
        const TOO_MANY: usize = isize::MAX as usize;
        // The engine makes the errors.
        locate(Engine::Onnx, None).unwrap();
        let failure = |work: fn()| {
            let outcome = guarded(|| {
                work();
                Ok(())
            });
            Error::from(outcome.unwrap_err())
        };
        assert!(failure(|| drop(std::hint::black_box(zeroed::<u8>(TOO_MANY)))).is_out_of_memory());
        assert!(failure(|| grow::<u64>(&mut Vec::new(), TOO_MANY)).is_out_of_memory());
        assert!(failure(|| panic!("oh")).to_string().ends_with("a kernel panicked: oh"));
    }
}
