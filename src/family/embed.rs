//! The embedder's second step: text embeddings, with the features of the views merged in.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ndarray::{Array2, ArrayD, s};

use super::feature_cache::FeatureCache;
use super::{Features, InputsEmbedder, Plan, Span};
use crate::backend::Encoder;
use crate::cancel::Cancel;
use crate::error::{Result, bail};
use crate::image::RgbImage;
use crate::tensor::{Tensor, TokenInputs};

/// Who made a model's graphs, which decides their names and ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// ocelli, from safetensors.
    Built,
    /// optimum-intel.
    OptimumIntel,
    /// The hub's `onnx/` folders.
    HubOnnx,
}

/// The graphs that run before the decoder.
pub(crate) struct Encoders {
    pub(crate) layout: Layout,
    /// `None` when the decoder looks ids up itself.
    text: Option<Box<dyn Encoder>>,
    vision: HashMap<&'static str, Box<dyn Encoder>>,
    features: FeatureCache,
}

impl Encoders {
    pub(crate) fn new(
        layout: Layout,
        text: Option<Box<dyn Encoder>>,
        vision: HashMap<&'static str, Box<dyn Encoder>>,
        cache_bytes: usize,
    ) -> Self {
        Self { layout, text, vision, features: FeatureCache::new(cache_bytes) }
    }

    #[cfg(test)]
    pub(crate) fn wrap_vision(&mut self, wrap: impl Fn(Box<dyn Encoder>) -> Box<dyn Encoder>) {
        self.vision = self.vision.drain().map(|(stage, encoder)| (stage, wrap(encoder))).collect();
    }

    /// A stage's first output, as one row for each token.
    pub(super) fn run(
        &self,
        stage: &str,
        inputs: &[(&str, Tensor)],
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        first_as_rows(self.vision[stage].run(inputs, cancel)?)
    }

    /// The decoder's inputs for tokens that are not part of a picture.
    pub(crate) fn text(
        &self,
        ids: &[u32],
        positions: Array2<i64>,
        cancel: &Cancel,
    ) -> Result<TokenInputs> {
        let embeddings = match &self.text {
            None => Array2::zeros((ids.len(), 0)),
            Some(table) => {
                let row = Array2::from_shape_fn((1, ids.len()), |(_, at)| i64::from(ids[at]));
                // Exporters differ in what they call the one input.
                let port = table.input_names().first().copied().unwrap_or_default();
                first_as_rows(table.run(&[(port, row.into())], cancel)?)?
            }
        };
        Ok(TokenInputs { ids: ids.to_vec(), embeddings, positions, ..Default::default() })
    }
}

fn first_as_rows(outputs: Vec<(String, ArrayD<f32>)>) -> Result<Array2<f32>> {
    let Some((_, output)) = outputs.into_iter().next().filter(|(_, output)| !output.is_empty())
    else {
        bail!(InvalidModel, "one of the model's graphs gives no output");
    };
    let width = output.shape().last().copied().unwrap_or(1);
    let shape = (output.len() / width, width);
    Ok(output.into_shape_with_order(shape).expect("engines return row-major tensors"))
}

/// Embeds one plan, range by range.
pub(crate) struct Embedding<'a> {
    embedder: &'a dyn InputsEmbedder,
    encoders: &'a Encoders,
    plan: &'a Plan,
    /// Neighbouring ranges share a picture, and often a view too.
    last_image: Option<(usize, Vec<RgbImage>)>,
    last_view: Option<(&'a Span, Arc<Features>)>,
    /// Spent on decoding, cutting and encoding pictures.
    pub(crate) vision_time: Duration,
}

impl<'a> Embedding<'a> {
    pub(crate) fn new(
        embedder: &'a dyn InputsEmbedder,
        encoders: &'a Encoders,
        plan: &'a Plan,
    ) -> Self {
        let vision_time = Duration::ZERO;
        Self { embedder, encoders, plan, last_image: None, last_view: None, vision_time }
    }

    /// Encodes only those views in `range` that are not cached.
    pub(crate) fn embed(&mut self, range: Range<usize>, cancel: &Cancel) -> Result<TokenInputs> {
        let plan = self.plan;
        let positions = plan.positions.slice(s![range.clone(), ..]).to_owned();
        let mut inputs = self.encoders.text(&plan.ids[range.clone()], positions, cancel)?;
        for span in &plan.spans {
            let shared = span.tokens.start.max(range.start)..span.tokens.end.min(range.end);
            if shared.is_empty() {
                continue;
            }
            let started = Instant::now();
            let features = self.features(span, cancel);
            self.vision_time += started.elapsed();
            let features = features?;
            let expected = (span.tokens.len(), inputs.embeddings.ncols());
            if features.embeddings.dim() != expected {
                bail!(
                    InvalidModel,
                    "the vision graph gives features of shape {:?} where config.json calls for \
                     {expected:?}; check that both belong to one model",
                    features.embeddings.dim()
                );
            }
            let from = |start: usize| shared.start - start..shared.end - start;
            let values = (&features.embeddings, &features.extras[..]);
            inputs.set_values(from(range.start), values, from(span.tokens.start));
            if span.two_way {
                inputs.two_way.push(from(range.start));
            }
        }
        Ok(inputs)
    }

    fn features(&mut self, span: &'a Span, cancel: &Cancel) -> Result<Arc<Features>> {
        if let Some((_, features)) = self.last_view.as_ref().filter(|(last, _)| *last == span) {
            return Ok(Arc::clone(features));
        }
        cancel.check()?;
        let vision = self.embedder.vision().expect("only a family with vision plans spans");
        let views = match &mut self.last_image {
            Some((index, views)) if *index == span.image => views,
            last => {
                let (image, layout) = &self.plan.images[span.image];
                &last.insert((span.image, vision.cut(&*image.decode()?, layout))).1
            }
        };
        let view = &views[span.view];
        let encode = || vision.encode(view, self.encoders, cancel);
        let features = self.encoders.features.get_or_encode(view, encode)?;
        self.last_view = Some((span, Arc::clone(&features)));
        Ok(features)
    }
}
