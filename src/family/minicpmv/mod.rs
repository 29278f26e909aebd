//! MiniCPM-V 2.6 and 4.6, and MiniCPM-o 2.6 for pictures: an overview and slices of any shape, each
//! through a SigLIP tower.

mod clips;
mod merging;
mod resampling;
mod slicing;
mod versions;

pub(super) use versions::{version_2_6, version_4_6};

use self::clips::Sampling;
use self::merging::MergingTower;
use self::resampling::ResamplingTower;
use self::slicing::Slicing;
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

const PLACEHOLDER_2_6: &str = "(<image>./</image>)";
const IMAGE_4_6: &str = "<|image_pad|>";
/// i64 `[patches]`: each patch's row of the position table.
const POSITIONS: &str = "position_ids";

struct MiniCpmV {
    decoder: DecoderConfig,
    tower: Tower,
    slicing: Slicing,
    max_slices: usize,
    numbers_images: bool,
    filter: Filter,
    normalization: Normalization,
    /// 2.6 has no settings for clips. A fault in 4.6's concerns no picture.
    sampling: Option<Result<Sampling>>,
}

enum Tower {
    /// 2.6.
    Resampling(ResamplingTower),
    /// 4.6.
    Merging(MergingTower),
}

impl InputsEmbedder for MiniCpmV {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, _: &str) -> Vec<&str> {
        vec!["<|im_end|>", "<|endoftext|>"]
    }

    fn content(&self) -> Content {
        match self.tower {
            Tower::Resampling(_) => Content::Joined { image: PLACEHOLDER_2_6, between: "\n" },
            Tower::Merging(_) => Content::Parts,
        }
    }

    fn vision(&self) -> Option<&dyn Vision> {
        Some(self)
    }
}

impl MiniCpmV {
    /// What announces a picture or a clip, if anything does.
    fn number(&self, index: usize, options: &ImageOptions) -> String {
        match options.use_image_id.unwrap_or(self.numbers_images) {
            true => format!("<image_id>{index}</image_id>"),
            false => String::new(),
        }
    }
}

impl Vision for MiniCpmV {
    fn placeholder(&self) -> &str {
        match self.tower {
            Tower::Resampling(_) => PLACEHOLDER_2_6,
            Tower::Merging(_) => IMAGE_4_6,
        }
    }

    fn feature_token(&self) -> &str {
        match self.tower {
            Tower::Resampling(_) => "<unk>",
            Tower::Merging(_) => IMAGE_4_6,
        }
    }

    fn options(&self) -> &[&str] {
        &["max_slice_nums", "use_image_id"]
    }

    fn lay_out(&self, size: (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        let slices = options.max_slice_nums.unwrap_or(self.max_slices);
        Ok(match self.slicing.view_tokens {
            Some(tokens) => self.slicing.lay_out(size, slices.min(options.most_views(tokens)? - 1)),
            None => self.slicing.lay_out_within(size, slices, options.max_image_tokens),
        })
    }

    fn spell(&self, layout: &ImageLayout, index: usize, options: &ImageOptions) -> String {
        let features = |view: &View| self.feature_token().repeat(view.tokens);
        let mut text = self.number(index, options);
        text += &format!("<image>{}</image>", features(&layout.views[0]));
        if let Some(slice) = layout.views.get(1) {
            let row = format!("<slice>{}</slice>", features(slice)).repeat(layout.grid.0 as usize);
            text += &vec![row; layout.grid.1 as usize].join("\n");
        }
        text
    }

    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage> {
        let scaled = |(width, height)| resize(image, width, height, self.filter);
        let mut views = vec![scaled((layout.views[0].width, layout.views[0].height))];
        if let Some(slice) = layout.views.get(1) {
            views.extend(tiles(&scaled(layout.scaled), slice.width, slice.height));
        }
        views
    }

    fn clips(&self) -> Option<&dyn Clips> {
        Some(self)
    }

    fn stages(&self, origin: GraphOrigin) -> &'static [&'static str] {
        match (&self.tower, origin) {
            (_, GraphOrigin::Built) => &["vision"],
            (Tower::Resampling(_), GraphOrigin::OptimumIntel) => &resampling::EXPORTED_STAGES,
            _ => &[],
        }
    }

    fn build(&self, _: &str, weights: &Weights) -> Result<Graph> {
        match &self.tower {
            Tower::Resampling(tower) => tower.build(weights),
            Tower::Merging(tower) => tower.build(weights, self.decoder.width),
        }
    }

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features> {
        let inputs = match &self.tower {
            Tower::Resampling(tower) => {
                tower.inputs(view, &self.normalization, encoders, cancel)?
            }
            Tower::Merging(tower) => tower.inputs(view, &self.normalization),
        };
        let last_stage = self.stages(encoders.origin).last().expect("this layout was loaded");
        encoders.run(last_stage, &inputs, cancel).map(Features::from)
    }
}
