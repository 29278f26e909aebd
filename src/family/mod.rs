//! Model families: how each turns messages into what its decoder reads.
//!
//! A family implements [`InputsEmbedder`], and [`Vision`] if it takes pictures. The two steps that
//! the pipeline calls, `plan` and `embed`, are written once on top of those.

mod description;
mod embed;
mod feature_cache;
mod idefics3;
mod plan;
mod text_only;

use ndarray::{Array1, Array2, Axis};

pub(crate) use description::Description;
pub(crate) use embed::{Embedding, Encoders, Layout};
pub(crate) use plan::{Plan, PlanOptions, Span};

use crate::cancel::Cancel;
use crate::checkpoint::{Checkpoint, Config, Weights};
use crate::error::{Result, bail};
use crate::graph::Graph;
use crate::image::RgbImage;
use crate::network::DecoderConfig;

type Open = fn(&Checkpoint, &Config) -> Result<Box<dyn InputsEmbedder>>;

/// Each `model_type` of config.json, with its family.
const REGISTRY: &[(&str, Open)] =
    &[("idefics3", idefics3::open), ("llama", text_only::llama), ("mistral", text_only::mistral)];

fn open(
    checkpoint: &Checkpoint,
    config: &Config,
) -> Result<(&'static str, Box<dyn InputsEmbedder>)> {
    let model_type: String = config.require("model_type")?;
    let Some((name, open)) = REGISTRY.iter().find(|(name, _)| *name == model_type) else {
        bail!(
            UnsupportedModel,
            "{} has the model type {model_type:?}, which ocelli cannot run; use a model of one of \
             these types: {}",
            checkpoint.name(),
            Vec::from_iter(REGISTRY.iter().map(|(name, _)| *name)).join(", ")
        );
    };
    Ok((name, open(checkpoint, config)?))
}

/// What is particular to one family. It holds no state, and knows no engine.
pub(crate) trait InputsEmbedder: Send + Sync {
    fn decoder(&self) -> &DecoderConfig;

    /// The tokens that end a turn under the model's chat template.
    fn end_of_turn(&self, template: &str) -> Vec<&str>;

    fn vision(&self) -> Option<&dyn Vision> {
        None
    }

    /// `[tokens, axes]`. An answer goes on from the highest of them, on every axis.
    fn positions(&self, tokens: usize, _spans: &[Span]) -> Array2<i64> {
        Array1::from_iter(0..tokens as i64).insert_axis(Axis(1))
    }
}

/// How a family sees pictures.
pub(crate) trait Vision: Send + Sync {
    /// What stands for one picture in a rendered or raw prompt.
    fn placeholder(&self) -> &str;

    /// The token whose embeddings the features replace.
    fn feature_token(&self) -> &str;

    /// How a picture of this size is cut and announced, in at most `max_tokens` feature tokens.
    fn lay_out(&self, width: u32, height: u32, max_tokens: Option<usize>) -> Result<ImageLayout>;

    /// The pixels of each of the layout's views.
    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage>;

    /// The graphs that [`encode`](Self::encode) runs, by the names that they have in `layout`.
    fn stages(&self, layout: Layout) -> &'static [&'static str];

    /// One of the stages of [`Layout::Built`].
    fn build(&self, stage: &str, weights: &Weights) -> Result<Graph>;

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features>;
}

#[derive(Clone, Debug)]
pub(crate) struct ImageLayout {
    /// Replaces the placeholder. It holds the feature token once for each token of each view.
    pub(crate) text: String,
    pub(crate) views: Vec<View>,
    /// Columns and rows of tiles.
    pub(crate) grid: (u32, u32),
    /// The size that the picture is first scaled to.
    pub(crate) scaled: (u32, u32),
}

/// A part of a picture that the tower encodes on its own.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub(crate) struct View {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) tokens: usize,
}

/// One view's features, with a row for each of its tokens.
pub(crate) struct Features {
    pub(crate) embeddings: Array2<f32>,
    /// Further inputs of the decoder, by port name. Text tokens get zeros there.
    pub(crate) extras: Vec<(String, Array2<f32>)>,
}

impl From<Array2<f32>> for Features {
    fn from(embeddings: Array2<f32>) -> Self {
        Self { embeddings, extras: Vec::new() }
    }
}
