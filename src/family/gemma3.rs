//! Gemma 3: one square view, a SigLIP tower that is pooled, and a decoder in which a picture's
//! tokens attend to each other both ways.

use super::{
    Encoders, Features, GraphOrigin, ImageLayout, ImageOptions, InputsEmbedder, View, Vision,
    decoders,
};
use crate::checkpoint::{Checkpoint, Config, Weights};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::graph::{Graph, Op};
use crate::image::{Filter, Normalization, RgbImage, resize};
use crate::network::{
    ClipTower, DecoderConfig, Norm, TokenGrid, space_to_depth, sum_parts, transposed_linear,
};

const START: &str = "<start_of_image>";
const FEATURE: &str = "<image_soft_token>";

struct Gemma3 {
    decoder: DecoderConfig,
    tower: ClipTower,
    view: View,
    /// Patches along a side of the block that becomes one token.
    factor: usize,
    filter: Filter,
    normalization: Normalization,
}

pub(super) fn open(checkpoint: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    let mut decoder =
        decoders::nested(config, "text_config", "gemma3_text", decoders::LANGUAGE_MODEL)?;
    decoder.two_way_images = true;
    let tower = ClipTower::siglip(&config.section("vision_config")?)?;
    let tokens = config.size_or("mm_tokens_per_image", 256)?;
    let (side, factor) = (tower.image_size as u32, tower.side() / tokens.isqrt());
    // The references disagree on a window that is narrower than a picture.
    if factor * factor * tokens != tower.side().pow(2)
        || decoder.window().is_some_and(|w| w < tokens)
    {
        bail!(
            InvalidModel,
            "mm_tokens_per_image in {} does not suit its tower or its sliding window",
            config.place()
        );
    }
    let processor = checkpoint.image_processor_config()?;
    Ok(Box::new(Gemma3 {
        decoder,
        tower,
        view: View { width: side, height: side, tokens },
        factor,
        filter: Filter::from_pillow_code(processor.get_or("resample", 2)?)?,
        normalization: Normalization::from_config(&processor, Normalization::HALF)?,
    }))
}

impl InputsEmbedder for Gemma3 {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, _: &str) -> Vec<&str> {
        vec!["<end_of_turn>"]
    }

    fn vision(&self) -> Option<&dyn Vision> {
        Some(self)
    }
}

impl Vision for Gemma3 {
    fn placeholder(&self) -> &str {
        START
    }

    fn feature_token(&self) -> &str {
        FEATURE
    }

    fn lay_out(&self, _: (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        options.most_views(self.view.tokens)?;
        Ok(ImageLayout::single(self.view))
    }

    fn spell(&self, _: &ImageLayout, _: usize, _: &ImageOptions) -> String {
        format!("\n\n{START}{}<end_of_image>\n\n", FEATURE.repeat(self.view.tokens))
    }

    fn cut(&self, image: &RgbImage, _: &ImageLayout) -> Vec<RgbImage> {
        vec![resize(image, self.view.width, self.view.height, self.filter)]
    }

    fn stages(&self, origin: GraphOrigin) -> &'static [&'static str] {
        match origin {
            GraphOrigin::Built => &["vision"],
            GraphOrigin::OptimumIntel => &["vision_embeddings"],
            // Its decoder cannot be told which tokens attend both ways.
            GraphOrigin::HubOnnx => &[],
        }
    }

    fn build(&self, _: &str, weights: &Weights) -> Result<Graph> {
        let (mut graph, count) = (Graph::default(), self.factor * self.factor);
        let patches = self.tower.build(&mut graph, &weights.first_of(ClipTower::PLACES), None)?;
        let grid = TokenGrid { skipped: 0, side: self.tower.side() };
        let blocks = space_to_depth(&mut graph, patches, grid, self.factor, false);
        let sums = sum_parts(&mut graph, blocks, count);
        let (values, width) = (vec![1.0 / count as f32; sums.width], sums.width);
        let share = graph.add("pool", Op::Constant { values, width });
        let means = graph.add("pool", Op::Multiply(sums, share));

        let projector = weights.first_of(&["multi_modal_projector", "model.multi_modal_projector"]);
        let norm = Norm::RmsFromZero(self.tower.blocks.norm.epsilon());
        let normed = norm.apply(&mut graph, &projector.at("mm_soft_emb_norm"), means)?;
        let (name, width) = ("mm_input_projection_weight", self.decoder.width);
        let features = transposed_linear(&mut graph, &projector, name, normed, width)?;
        graph.output("features", features);
        Ok(graph)
    }

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features> {
        let patches = || self.normalization.patches(view, self.tower.patch_size);
        let input = encoders.plain_input(patches, || self.normalization.planes(view));
        encoders.run(self.stages(encoders.origin)[0], &[input], cancel).map(Features::from)
    }
}
