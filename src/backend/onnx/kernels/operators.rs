//! The kernels as operators of the engine: their nodes' inputs and attributes, and the panic guard.

use std::cell::Cell;
use std::path::Path;
use std::ptr;
use std::sync::{Arc, Mutex};

use ndarray::s;
use ort::operator::{
    BoxedKernel, ComputeContext, KernelContext, Operator, OperatorDomain, OperatorInput,
    OperatorOutput, ShapeInferenceContext,
};
use ort::value::{Shape, SymbolicDimensions, TensorElementType as Element, ValueType};
use ort::{AsPointer, ortsys, sys};

use super::activation::Activation;
use super::allocate::OutOfMemory;
use super::attention::{Attention, RowKeys};
use super::cache::{CachedRow, NewTokens};
use super::inputs::{Norm, TileBlock};
use super::linear::Linear;
use super::pages::{Head, Unrotated, WIDEST_HEAD};
use super::pool::Pool;
use super::simd::InstructionSet;
use super::weights::Weights;
use super::{Rows, RowsMut};
use crate::concurrency::threads::{catch, lock, text_of};

pub(crate) const DOMAIN: &str = "ocelli";

/// Its inputs are the tokens, and a residual.
pub(crate) mod linear_node {
    pub(crate) const NAME: &str = "Linear";
    pub(crate) const INPUTS: &str = "inputs";
    pub(crate) const OUTPUTS: &str = "outputs";
    /// Blocks of inputs that share a scale.
    pub(crate) const GROUP: &str = "group";
    pub(crate) const EPSILON: &str = "epsilon";
    pub(crate) const GATED: &str = "gated";
    /// These five are where tensors start and end in the file of weights beside the graph.
    pub(crate) const LEVELS: &str = "levels";
    pub(crate) const SHARES: &str = "shares";
    pub(crate) const SCALES_AND_BIASES: &str = "scales_and_biases";
    pub(crate) const NORM_WEIGHT: &str = "norm_weight";
    pub(crate) const NORM_BIAS: &str = "norm_bias";
    /// At most one of these three is set.
    pub(crate) const SWISH_SLOPE: &str = "swish_slope";
    pub(crate) const GELU: &str = "gelu";
    pub(crate) const GELU_TANH: &str = "gelu_tanh";
}

/// Its inputs are queries, keys and values, and the cosines and sines that turn the first two.
pub(crate) mod attention_node {
    pub(crate) const NAME: &str = "Attention";
    pub(crate) const HEAD_WIDTH: &str = "head_width";
    /// Where each of the first three inputs starts and ends within its tensor's width.
    pub(crate) const COLUMNS: &str = "columns";
    /// Makes it causal, over this layer of the rows that are lent to the step.
    pub(crate) const LAYER: &str = "layer";
    pub(crate) const WINDOW: &str = "window";
}

/// What one session's operators share. A session runs one node at a time.
pub(crate) struct Kernels {
    instructions: InstructionSet,
    threads: usize,
    weights: Weights,
    workspace: Mutex<Workspace>,
}

#[derive(Default)]
struct Workspace {
    tiles: Vec<TileBlock>,
    /// For attention that has no cache.
    heads: Vec<Head>,
    rows: Vec<CachedRow>,
    feeds: Vec<NewTokens>,
}

impl Kernels {
    pub(crate) fn new(instructions: InstructionSet, threads: usize, graph: &Path) -> Arc<Self> {
        let weights = Weights::beside(graph);
        Arc::new(Self { instructions, threads, weights, workspace: Mutex::default() })
    }

    pub(crate) fn domain(self: &Arc<Self>) -> ort::Result<OperatorDomain> {
        let operator = |name| Custom { name, kernels: Arc::clone(self) };
        OperatorDomain::new(DOMAIN)?
            .add(operator(linear_node::NAME))?
            .add(operator(attention_node::NAME))
    }

    /// Has the attention nodes of `run` work on these rows. Their lengths stay as they are.
    pub(crate) fn lend<T>(
        &self,
        rows: &mut Vec<CachedRow>,
        feeds: Vec<NewTokens>,
        run: impl FnOnce() -> T,
    ) -> T {
        struct Loan<'a>(&'a Kernels, &'a mut Vec<CachedRow>);
        impl Drop for Loan<'_> {
            fn drop(&mut self) {
                *self.1 = std::mem::take(&mut lock(&self.0.workspace).rows);
            }
        }
        let mut workspace = lock(&self.workspace);
        (workspace.rows, workspace.feeds) = (std::mem::take(rows), feeds);
        drop(workspace);
        let _loan = Loan(self, rows);
        run()
    }

    fn compute(
        &self,
        context: &ComputeContext,
        work: impl FnOnce(Pool<'_>, &mut Workspace) -> ort::Result<()>,
    ) -> ort::Result<()> {
        let failure = Cell::new(Ok(()));
        let spread = |count: usize, share: &(dyn Fn(usize) + Sync)| {
            if let Err(error) = context.par_for(count, 0, share) {
                failure.set(Err(error));
            }
        };
        let pool = Pool { instructions: self.instructions, threads: self.threads, spread: &spread };
        guarded(|| work(pool, &mut lock(&self.workspace))).and(failure.into_inner())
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

fn require(holds: bool, what: &str) -> ort::Result<()> {
    if holds { Ok(()) } else { Err(ort::Error::new(format!("the node's {what} do not fit"))) }
}

struct Custom {
    name: &'static str,
    kernels: Arc<Kernels>,
}

impl Operator for Custom {
    type Kernel<'node> = BoxedKernel<'node>;

    fn name(&self) -> &str {
        self.name
    }

    fn inputs(&self) -> impl IntoIterator<Item = OperatorInput> {
        let (required, optional) = if self.name == linear_node::NAME { (1, 1) } else { (3, 2) };
        let required = (0..required).map(|_| OperatorInput::required(Element::Float32));
        required.chain((0..optional).map(|_| OperatorInput::optional(Element::Float32)))
    }

    fn outputs(&self) -> impl IntoIterator<Item = OperatorOutput> {
        [OperatorOutput::required(Element::Float32)]
    }

    fn infer_shape(&self, context: &mut ShapeInferenceContext) -> ort::Result<()> {
        // Each name stands for one size throughout a graph, so no two nodes may share any.
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let node = NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let names = ["rows", "tokens", "width"].map(|axis| format!("{axis}{node}"));
        let output = ValueType::Tensor {
            ty: Element::Float32,
            shape: Shape::new([-1; 3]),
            dimension_symbols: SymbolicDimensions::new(names),
        };
        context.set_output(0, &output)
    }

    fn create_kernel<'node>(&self, node: &KernelContext<'node>) -> ort::Result<BoxedKernel<'node>> {
        let kernels = Arc::clone(&self.kernels);
        guarded(|| match self.name {
            linear_node::NAME => linear(node, kernels),
            _ => attention(node, kernels),
        })
    }
}

fn size(node: &KernelContext<'_>, name: &str) -> Option<usize> {
    node.get::<i64>(name)?.try_into().ok()
}

fn linear<'node>(
    node: &KernelContext<'node>,
    kernels: Arc<Kernels>,
) -> ort::Result<BoxedKernel<'node>> {
    use linear_node::*;
    let is_set = |name| size(node, name).is_some();
    let (epsilon, is_gated) = (node.get(EPSILON).unwrap_or(0.0), is_set(GATED));
    let [inputs, outputs, group] =
        [INPUTS, OUTPUTS, GROUP].map(|name| size(node, name).unwrap_or(0));
    let activation = (node.get(SWISH_SLOPE).map(Activation::Swish))
        .or(is_set(GELU).then_some(Activation::Gelu))
        .or(is_set(GELU_TANH).then_some(Activation::GeluTanh));
    let [levels, shares, scales_and_biases, norm_weight, norm_bias] =
        [LEVELS, SHARES, SCALES_AND_BIASES, NORM_WEIGHT, NORM_BIAS].map(|name| {
            let &[start, end] = node.get::<Vec<i64>>(name)?.as_array()?;
            Some(start as usize..end as usize)
        });
    Ok(Box::new(move |context: &ComputeContext| {
        kernels.compute(context, |pool, workspace| {
            let (file, bias) = (&kernels.weights, kernels.weights.tensor(&norm_bias)?);
            let linear = Linear {
                inputs,
                outputs,
                levels: file.tensor(&levels)?.unwrap_or_default(),
                shares: file.tensor(&shares)?,
                scales_and_biases: file.tensor(&scales_and_biases)?.unwrap_or_default(),
                norm: file.tensor(&norm_weight)?.map(|weight| Norm { weight, bias, epsilon }),
                group,
                activation,
                is_gated,
            };
            require(linear.is_whole(), "weights")?;
            let (input, residual) = (required(context, 0)?, input(context, 1)?);
            require(input.tokens.ncols() == linear.inputs, "inputs")?;
            let residual = residual.map(|residual| residual.tokens);
            with_output(context, &input, linear.outputs, |output| {
                require(residual.is_none_or(|added| added.dim() == output.dim()), "residuals")?;
                linear.run(pool, &mut workspace.tiles, input.tokens, residual, output);
                Ok(())
            })
        })
    }))
}

fn attention<'node>(
    node: &KernelContext<'node>,
    kernels: Arc<Kernels>,
) -> ort::Result<BoxedKernel<'node>> {
    use attention_node::*;
    let (layer, window) = (size(node, LAYER), size(node, WINDOW));
    let head_width = size(node, HEAD_WIDTH).unwrap_or(0);
    let columns: Vec<i64> = node.get(COLUMNS).unwrap_or_default();
    require(columns.len() == 6 && (1..=WIDEST_HEAD).contains(&head_width), "heads")?;
    Ok(Box::new(move |context: &ComputeContext| {
        kernels.compute(context, |pool, Workspace { heads, rows, feeds, .. }| {
            let operands = [required(context, 0)?, required(context, 1)?, required(context, 2)?];
            let [queries, keys, values] = [0, 1, 2].map(|index| {
                let own = columns[2 * index] as usize..columns[2 * index + 1] as usize;
                operands[index].tokens.slice_move(s![.., own])
            });
            let tables = input(context, 3)?.zip(input(context, 4)?);
            let rotary = tables.map(|(cos, sin)| [cos.tokens, sin.tokens]);
            let kv_heads = keys.ncols() / head_width;

            let mut sequences = Vec::new();
            if let Some(layer) = layer {
                let fed = rows.iter_mut().zip(&*feeds).filter(|(_, feed)| feed.tokens > 0);
                sequences
                    .extend(fed.map(|(row, feed)| row.sequence(layer, kv_heads, window, feed)));
            } else if keys.nrows() > 0 {
                let count = operands[0].rows;
                let (new_keys, asking) = (keys.nrows() / count, queries.nrows() / count);
                heads.resize(count * kv_heads, Head::default());
                sequences.extend(heads.chunks_mut(kv_heads).map(|heads| RowKeys {
                    heads,
                    past: 0,
                    new_keys,
                    visible: vec![0..new_keys; asking],
                }));
            }
            let asking: usize = sequences.iter().map(|sequence| sequence.visible.len()).sum();
            require(asking == queries.nrows() && keys.dim() == values.dim(), "tokens")?;
            with_output(context, &operands[0], queries.ncols(), |output| {
                let [queries, keys] = [queries, keys].map(|values| Unrotated { values, rotary });
                Attention { queries, keys, values, head_width }.run(pool, &mut sequences, output);
                Ok(())
            })
        })
    }))
}

/// A tensor `[rows, tokens, width]`, with its rows end to end.
struct Operand<'a> {
    rows: usize,
    tokens: Rows<'a>,
}

fn required(context: &ComputeContext, index: usize) -> ort::Result<Operand<'_>> {
    input(context, index)?.ok_or_else(|| ort::Error::new("the node lacks an input"))
}

/// The calls are raw because `ort`'s values ask the engine for all their facts, which shows in the
/// time of a step.
fn input(context: &ComputeContext, index: usize) -> ort::Result<Option<Operand<'_>>> {
    let mut value = ptr::null();
    if index < context.num_inputs()? {
        ortsys![unsafe KernelContext_GetInput(context.ptr(), index, &mut value)?];
    }
    if value.is_null() {
        return Ok(None);
    }
    let (mut element, mut sizes, mut rank) = (Element::Undefined.into(), ptr::null(), 0);
    ortsys![unsafe GetTensorElementTypeAndShapeDataReference(value, &mut element, &mut sizes, &mut rank)?];
    require(rank == 3 && element == Element::Float32.into(), "shapes")?;
    // SAFETY: the engine lends `rank` sizes.
    let [rows, tokens, width] =
        unsafe { sizes.cast::<[i64; 3]>().read() }.map(|size| size as usize);
    // SAFETY: it keeps an input unchanged while its node runs.
    let values = unsafe { contents(value, rows * tokens * width)?.as_ref() };
    let tokens = Rows::from_shape((rows * tokens, width), values);
    Ok(Some(Operand { rows, tokens: tokens.expect("a tensor is as large as its shape") }))
}

fn with_output(
    context: &ComputeContext,
    like: &Operand<'_>,
    width: usize,
    fill: impl FnOnce(RowsMut<'_>) -> ort::Result<()>,
) -> ort::Result<()> {
    let (tokens, mut value) = (like.tokens.nrows(), ptr::null_mut());
    let shape = [like.rows, tokens / like.rows.max(1), width].map(|size| size as i64);
    ortsys![unsafe KernelContext_GetOutput(context.ptr().cast_mut(), 0, shape.as_ptr(), 3, &mut value)?];
    if tokens == 0 {
        return Ok(());
    }
    // SAFETY: the output is an f32 tensor that only this node has.
    let values = unsafe { contents(value, tokens * width)?.as_mut() };
    fill(RowsMut::from_shape((tokens, width), values).expect("it has the shape asked for"))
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
    use super::super::allocate::{grow, zeroed};
    use super::guarded;
    use crate::backend::{Engine, locate};
    use crate::error::Error;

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
