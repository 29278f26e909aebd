//! LFM2-VL and LFM2.5-VL: one view in the picture's own shape, after square tiles if the picture is
//! large; a SigLIP2 tower; and a decoder that is mostly convolutions.

mod tiling;
mod tower;

use self::tiling::Tiling;
use self::tower::Tower;
use super::{
    Encoders, Features, GraphOrigin, ImageLayout, ImageOptions, InputsEmbedder, Vision, decoders,
};
use crate::checkpoint::{Checkpoint, Config, Weights};
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::graph::Graph;
use crate::image::{Filter, Normalization, RgbImage, resize_as_torchvision, tiles};
use crate::network::DecoderConfig;

const IMAGE: &str = "<image>";
const START: &str = "<|image_start|>";
const THUMBNAIL: &str = "<|img_thumbnail|>";
const END: &str = "<|image_end|>";
const STAGE: &str = "vision";

struct Lfm2Vl {
    decoder: DecoderConfig,
    tower: Tower,
    tiling: Tiling,
    filter: Filter,
    normalization: Normalization,
}

pub(super) fn open(checkpoint: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    let mut decoder = decoders::nested(config, "text_config", "lfm2", decoders::LANGUAGE_MODEL)?;
    decoder.tied |= config.get_or("tie_embedding", config.get_or("tie_word_embeddings", true)?)?;
    let tower = Tower::new(config)?;
    checkpoint.config("processor_config.json")?.refuse_unless("use_image_special_tokens", true)?;
    let processor = checkpoint.image_processor_config()?;
    Ok(Box::new(Lfm2Vl {
        decoder,
        tiling: Tiling::new(&processor, tower.patch(), tower.factor)?,
        tower,
        filter: Filter::from_pillow_code(processor.get_or("resample", 2)?)?,
        normalization: Normalization::from_config(&processor, Normalization::HALF)?,
    }))
}

impl InputsEmbedder for Lfm2Vl {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, _: &str) -> Vec<&str> {
        vec!["<|im_end|>"]
    }

    fn vision(&self) -> Option<&dyn Vision> {
        Some(self)
    }
}

/// How many of the layout's first views are tiles.
fn tile_count(layout: &ImageLayout) -> usize {
    if layout.grid == (1, 1) { 0 } else { (layout.grid.0 * layout.grid.1) as usize }
}

impl Vision for Lfm2Vl {
    fn placeholder(&self) -> &str {
        IMAGE
    }

    fn feature_token(&self) -> &str {
        IMAGE
    }

    fn is_marker(&self, token: &str) -> bool {
        token.starts_with("<|img_row_") || [START, THUMBNAIL, END].contains(&token)
    }

    fn lay_out(&self, size: (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        Ok(self.tiling.lay_out(size, options.most_views(1)?))
    }

    fn spell(&self, layout: &ImageLayout, _: usize, _: &ImageOptions) -> String {
        let (tiles, columns) = (tile_count(layout), layout.grid.0 as usize);
        let views = layout.views.iter().enumerate().map(|(at, view)| {
            let marker = match tiles {
                0 => String::new(),
                _ if at == tiles => THUMBNAIL.into(),
                _ => format!("<|img_row_{}_col_{}|>", at / columns + 1, at % columns + 1),
            };
            marker + &IMAGE.repeat(view.tokens)
        });
        format!("{START}{}{END}", String::from_iter(views))
    }

    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage> {
        let resized = |width, height| resize_as_torchvision(image, width, height, self.filter);
        let first = layout.views[0];
        let mut views =
            tiles(&resized(layout.scaled.0, layout.scaled.1), first.width, first.height);
        views.extend(layout.views.get(views.len()).map(|last| resized(last.width, last.height)));
        views
    }

    fn stages(&self, origin: GraphOrigin) -> &'static [&'static str] {
        match origin {
            GraphOrigin::Built => &[STAGE],
            GraphOrigin::OptimumIntel | GraphOrigin::HubOnnx => &[],
        }
    }

    fn build(&self, _: &str, weights: &Weights) -> Result<Graph> {
        self.tower.build(weights, self.decoder.width)
    }

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features> {
        let patches = self.normalization.patches(view, self.tower.patch());
        let inputs = self.tower.inputs(&patches, view.width() as usize / self.tower.patch());
        encoders.run(STAGE, &inputs, cancel).map(Features::from)
    }
}
