//! Model families: how each turns messages into what its decoder reads.
//!
//! A family implements [`InputsEmbedder`], and [`Vision`] if it takes pictures. The two steps that
//! the pipeline calls, `plan` and `embed`, are written once on top of those.

mod clips;
mod decoders;
mod description;
mod embed;
mod encoders;
mod feature_cache;
mod fitting;
mod gemma3;
mod gemma4;
mod idefics3;
mod image_options;
mod internvl;
mod layout;
mod lfm2_vl;
mod llava;
mod minicpmv;
mod placeholders;
mod plan;
mod qwen_vl;
mod text_only;
mod visual;

use ndarray::Array2;

pub(crate) use clips::{Clip, ClipOptions, Clips};
pub(crate) use description::Description;
pub(crate) use embed::Views;
pub(crate) use encoders::{Encoders, GraphOrigin};
pub(crate) use image_options::ImageOptions;
pub(crate) use layout::{ImageLayout, Run, View};
pub(crate) use plan::{Plan, PlanOptions, Span, kinds_and_bounds};

use crate::checkpoint::{Checkpoint, Config, Weights};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::graph::Graph;
use crate::image::RgbImage;
use crate::network::DecoderConfig;
use crate::text::Content;

type Open = fn(&Checkpoint, &Config) -> Result<Box<dyn InputsEmbedder>>;

/// Each `model_type` of config.json, with its family.
const REGISTRY: &[(&str, Open)] = &[
    ("gemma3", gemma3::open),
    ("gemma3_text", text_only::open),
    ("gemma4", gemma4::open),
    ("gemma4_text", text_only::open),
    ("idefics3", idefics3::open),
    ("internvl", internvl::native),
    ("internvl_chat", internvl::chat),
    ("lfm2", text_only::open),
    ("lfm2_vl", lfm2_vl::open),
    ("llama", text_only::open),
    ("llava", llava::one_view),
    ("llava_next", llava::next),
    ("minicpmo", minicpmv::version_2_6),
    ("minicpmv", minicpmv::version_2_6),
    ("minicpmv4_6", minicpmv::version_4_6),
    ("mistral", text_only::open),
    ("NVLM_D", internvl::nvlm),
    ("phi3", text_only::open),
    ("qwen2", text_only::open),
    ("qwen2_5_vl", qwen_vl::version_2_5),
    ("qwen2_vl", qwen_vl::version_2),
    ("qwen3", text_only::open),
    ("qwen3_5", qwen_vl::version_3_5),
    ("qwen3_5_text", text_only::open),
    ("qwen3_vl", qwen_vl::version_3),
    ("smolvlm", idefics3::smolvlm2),
];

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
    let embedder = open(checkpoint, config)?;
    // A language model's own config has been through its decoder, which may know some of them.
    if embedder.vision().is_some() {
        config.refuse_general_keys()?;
    }
    let (needed, given) = (embedder.decoder().position_axes(), embedder.positions(1, &[]).ncols());
    if needed > given {
        bail!(
            InvalidModel,
            "mrope_section in {} has {needed} axes instead of {given}",
            config.place()
        );
    }
    Ok((name, embedder))
}

/// What is particular to one family. It holds no state, and knows no engine.
pub(crate) trait InputsEmbedder: Send + Sync {
    fn decoder(&self) -> &DecoderConfig;

    /// The tokens that end a turn under the model's chat template.
    fn end_of_turn(&self, template: &str) -> Vec<&str>;

    /// Jinja to use instead of the checkpoint's template, where that is not the one it was trained on.
    fn template(&self) -> Option<String> {
        None
    }

    /// The form in which the template takes a message.
    fn content(&self) -> Content {
        if self.vision().is_some() {
            Content::Parts
        } else {
            Content::Joined { image: "", between: "" }
        }
    }

    fn vision(&self) -> Option<&dyn Vision> {
        None
    }

    /// Advice for a model whose tower could come in a file of its own.
    fn how_to_add_a_tower(&self) -> Option<&str> {
        None
    }

    /// `[tokens, axes]`. An answer goes on from the highest of them, on every axis.
    fn positions(&self, tokens: usize, _spans: &[Span]) -> Array2<i64> {
        plan::text_positions(0, tokens, 1)
    }
}

/// How a family sees pictures.
pub(crate) trait Vision: Send + Sync {
    /// What stands for one picture in a rendered or raw prompt.
    fn placeholder(&self) -> &str;

    /// The placeholder with what the template puts around it, for a raw prompt to copy.
    fn raw_placeholder(&self) -> &str {
        self.placeholder()
    }

    /// The token whose embeddings the features replace.
    fn feature_token(&self) -> &str;

    /// Whether a special token marks a part of a picture in some prompt, though maybe not in this one.
    fn is_marker(&self, _token: &str) -> bool {
        false
    }

    /// The [`ImageOptions`] that it heeds, beside `max_image_tokens`.
    fn options(&self) -> &[&str] {
        &[]
    }

    /// How a picture of this width and height is cut.
    fn lay_out(&self, size: (u32, u32), options: &ImageOptions) -> Result<ImageLayout>;

    /// What replaces the placeholder of the prompt's picture number `index`. It holds the feature
    /// token once for each of the layout's tokens.
    fn spell(&self, layout: &ImageLayout, index: usize, options: &ImageOptions) -> String;

    /// The pixels of each of the layout's views.
    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage>;

    /// Only if it was trained on clips. Otherwise it gets their frames as pictures, with their times.
    fn clips(&self) -> Option<&dyn Clips> {
        None
    }

    /// The graphs that [`encode`](Self::encode) runs, by the names that `origin` gives them.
    /// None means that the family has no such export.
    fn stages(&self, origin: GraphOrigin) -> &'static [&'static str];

    /// One of the stages of [`GraphOrigin::Built`].
    fn build(&self, stage: &str, weights: &Weights) -> Result<Graph>;

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features>;
}

/// One view's features, with as many rows as [`View::tokens`] says.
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
