//! Qwen2-VL, Qwen2.5-VL, Qwen3-VL and Qwen3.5: one view at the picture's own resolution, a tower
//! with 2-D rotary positions, and a decoder whose positions have three axes.

mod clips;
mod feed;
mod tower;
mod versions;

use ndarray::Array2;

pub(super) use versions::{version_2, version_2_5, version_3, version_3_5};

use self::clips::{Clock, Sampling};
use self::tower::Tower;
use super::fitting::cells_within;
use super::{
    Clips, Encoders, Features, GraphOrigin, ImageLayout, ImageOptions, InputsEmbedder, Span, View,
    Vision,
};
use crate::checkpoint::{Config, Weights};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::graph::Graph;
use crate::image::{Filter, Normalization, RgbImage, resize};
use crate::network::DecoderConfig;

const IMAGE: &str = "<|image_pad|>";
/// The reference refuses a picture that is thinner than this.
const THINNEST: f64 = 200.0;

struct QwenVl {
    decoder: DecoderConfig,
    tower: Tower,
    area: Area,
    filter: Filter,
    normalization: Normalization,
    turn_ends: &'static [&'static str],
    has_exports: bool,
    clock: Clock,
    /// A fault in the settings for clips concerns no picture.
    sampling: Result<Sampling>,
}

/// Bounds on the pixels of a view.
#[derive(Clone, Copy)]
struct Area {
    least: f64,
    most: f64,
}

impl Area {
    fn read(processor: &Config, default: Self) -> Result<Self> {
        let size = processor.section("size")?;
        let area = |key: &str, newer_key: &str, default: f64| -> Result<f64> {
            let area = processor.get(key)?.or(size.get(newer_key)?).or(size.get(key)?);
            Ok(area.unwrap_or(default).max(1.0))
        };
        Ok(Self {
            least: area("min_pixels", "shortest_edge", default.least)?,
            most: area("max_pixels", "longest_edge", default.most)?,
        })
    }
}

impl InputsEmbedder for QwenVl {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, _: &str) -> Vec<&str> {
        self.turn_ends.to_vec()
    }

    fn vision(&self) -> Option<&dyn Vision> {
        Some(self)
    }

    /// Time, row and column. A picture takes up as many positions as its longer side has cells.
    /// The shots of a clip that no text parts have the same rows and columns, at later times.
    fn positions(&self, tokens: usize, spans: &[Span]) -> Array2<i64> {
        let (mut positions, mut next) = (Vec::<[usize; 3]>::with_capacity(tokens), 0);
        let mut corner = 0;
        for span in spans.iter().map(Some).chain([None]) {
            for _ in positions.len()..span.map_or(tokens, |span| span.tokens.start) {
                positions.push([next; 3]);
                next += 1;
            }
            let Some(Span { size, time_offset, .. }) = span else { break };
            let columns = size.width as usize / self.tower.cell();
            corner = if time_offset.is_some() { corner } else { next };
            let time = corner + time_offset.unwrap_or(0);
            positions.extend(
                (0..size.tokens).map(|at| [time, corner + at / columns, corner + at % columns]),
            );
            next = next.max(time + 1).max(corner + columns.max(size.tokens / columns));
        }
        Array2::from(positions).mapv(|position| position as i64)
    }
}

impl QwenVl {
    fn one_view(
        &self,
        (width, height): (u32, u32),
        area: Area,
        options: &ImageOptions,
    ) -> Result<ImageLayout> {
        let (sides, cell) = ([width, height].map(f64::from), self.tower.cell() as f64);
        if sides[0].max(sides[1]) / sides[0].min(sides[1]) > THINNEST {
            bail!(
                InvalidImage,
                "the picture is {width}x{height}, and this model takes none that is over {THINNEST} \
                 times as long as it is wide; crop or pad it"
            );
        }
        let most = options.max_image_tokens.map_or(f64::INFINITY, |tokens| tokens as f64);
        let max_pixels = area.most.min(most * cell * cell);
        let min_pixels = area.least.min(max_pixels);

        let nearest = sides.map(|side| (side / cell).round_ties_even());
        let cells = cells_within(sides, cell, nearest, min_pixels..=max_pixels, most);
        let [width, height] = cells.map(|cells| (cells * cell) as u32);
        Ok(ImageLayout::single(View { width, height, tokens: (cells[0] * cells[1]) as usize }))
    }

    /// One view in each of its frames.
    fn encode_frames(
        &self,
        views: &[&RgbImage],
        encoders: &Encoders,
        cancel: &Cancel,
    ) -> Result<Features> {
        let frames = views.iter().map(|view| self.normalization.patches(view, self.tower.patch));
        let [columns, rows] =
            [views[0].width(), views[0].height()].map(|side| side as usize / self.tower.patch);
        feed::encode(&self.tower, frames, (columns, rows), encoders, cancel)
    }
}

impl Vision for QwenVl {
    fn placeholder(&self) -> &str {
        IMAGE
    }

    fn raw_placeholder(&self) -> &str {
        "<|vision_start|><|image_pad|><|vision_end|>"
    }

    fn feature_token(&self) -> &str {
        IMAGE
    }

    fn lay_out(&self, size: (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        self.one_view(size, self.area, options)
    }

    fn spell(&self, layout: &ImageLayout, _: usize, _: &ImageOptions) -> String {
        IMAGE.repeat(layout.tokens())
    }

    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage> {
        vec![resize(image, layout.scaled.0, layout.scaled.1, self.filter)]
    }

    fn clips(&self) -> Option<&dyn Clips> {
        Some(self)
    }

    fn stages(&self, origin: GraphOrigin) -> &'static [&'static str] {
        if self.has_exports || origin == GraphOrigin::Built {
            self.tower.stages(origin)
        } else {
            &[]
        }
    }

    fn build(&self, _: &str, weights: &Weights) -> Result<Graph> {
        self.tower.build(weights, self.decoder.width)
    }

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features> {
        self.encode_frames(&[view], encoders, cancel)
    }
}
