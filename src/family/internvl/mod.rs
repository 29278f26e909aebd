//! InternVL 2 to 3.5 in both of their forms, and NVLM-D, which is built on them: square tiles
//! and a thumbnail, an InternViT tower, and one of several decoders.

mod chat_format;
mod clips;
mod forms;
mod tower;

pub(super) use forms::{chat, native, nvlm};

use self::chat_format::ChatFormat;
use self::tower::Tower;
use super::fitting::nearest_grid;
use super::{
    Clips, Encoders, Features, GraphOrigin, ImageLayout, ImageOptions, InputsEmbedder, View, Vision,
};
use crate::checkpoint::Weights;
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::graph::Graph;
use crate::image::{Filter, Normalization, RgbImage, resize, tiles};
use crate::network::DecoderConfig;
use crate::text::Content;

const CONTEXT_TOKEN: &str = "<IMG_CONTEXT>";
const PAD_TOKEN: &str = "<|vision_pad|>";

struct InternVl {
    decoder: DecoderConfig,
    tower: Tower,
    /// The template that the model was trained on. The native form's own files have it right.
    chat_format: Option<ChatFormat>,
    /// NVLM-D announces each tile with a tag.
    tags_tiles: bool,
    /// The fewest and the most.
    tiles: (usize, usize),
    adds_thumbnail: bool,
    filter: Filter,
    normalization: Normalization,
}

impl InputsEmbedder for InternVl {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, _: &str) -> Vec<&str> {
        self.chat_format.as_ref().map_or(vec!["<|im_end|>"], |own| own.stop_tokens.to_vec())
    }

    fn template(&self) -> Option<String> {
        self.chat_format.as_ref().map(ChatFormat::to_jinja)
    }

    fn content(&self) -> Content {
        match self.chat_format {
            Some(_) => Content::Joined { image: "<image>\n", between: "" },
            None => Content::Parts,
        }
    }

    fn vision(&self) -> Option<&dyn Vision> {
        Some(self)
    }
}

impl Vision for InternVl {
    fn placeholder(&self) -> &str {
        if self.chat_format.is_some() { "<image>" } else { CONTEXT_TOKEN }
    }

    fn feature_token(&self) -> &str {
        if self.tags_tiles { PAD_TOKEN } else { CONTEXT_TOKEN }
    }

    fn lay_out(&self, size: (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        let (tile, tokens) = (self.tower.tile as u32, self.tower.tokens());
        let affordable = options.most_views(tokens)? - usize::from(self.adds_thumbnail);
        let most = self.tiles.1.min(affordable).max(1);
        let grid = nearest_grid(size, self.tower.tile, self.tiles.0.min(most)..=most);
        let count = (grid.0 * grid.1) as usize + usize::from(self.adds_thumbnail && grid != (1, 1));
        let views = vec![View { width: tile, height: tile, tokens }; count];
        Ok(ImageLayout::new(views, grid, (grid.0 * tile, grid.1 * tile)))
    }

    fn spell(&self, layout: &ImageLayout, _: usize, _: &ImageOptions) -> String {
        if !self.tags_tiles {
            return format!("<img>{}</img>", CONTEXT_TOKEN.repeat(layout.tokens()));
        }
        let features = PAD_TOKEN.repeat(self.tower.tokens());
        let tiles = Vec::from_iter(
            (1..layout.views.len()).map(|number| format!("<tile_{number}>{features}")),
        );
        format!("<Image>{}<tile_global_thumbnail>{features}</Image>", tiles.concat())
    }

    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage> {
        let tile = self.tower.tile as u32;
        let mut views =
            tiles(&resize(image, layout.scaled.0, layout.scaled.1, self.filter), tile, tile);
        if views.len() < layout.views.len() {
            views.push(resize(image, tile, tile, self.filter));
        }
        views
    }

    fn clips(&self) -> Option<&dyn Clips> {
        (!self.tags_tiles).then_some(self)
    }

    fn stages(&self, origin: GraphOrigin) -> &'static [&'static str] {
        match origin {
            GraphOrigin::Built => &["vision"],
            GraphOrigin::OptimumIntel => &["vision_embeddings"],
            GraphOrigin::HubOnnx => &[],
        }
    }

    fn build(&self, _: &str, weights: &Weights) -> Result<Graph> {
        self.tower.build(weights, self.decoder.width)
    }

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features> {
        let patches = || self.normalization.patches_after_a_blank(view, self.tower.patch);
        let input = encoders.plain_input(patches, || self.normalization.planes(view));
        encoders.run(self.stages(encoders.origin)[0], &[input], cancel).map(Features::from)
    }
}
