//! MiniCPM-V 2.6, and MiniCPM-o 2.6 for pictures: an overview and slices of any shape, a SigLIP
//! tower, and a resampler that makes each view the same number of tokens.

use ndarray::{Array1, Array2, Array3, Axis};

use super::{
    Encoders, Features, GraphOrigin, ImageLayout, ImageOptions, InputsEmbedder, View, Vision,
    decoders,
};
use crate::checkpoint::{Checkpoint, Config, Weights};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::graph::Graph;
use crate::image::{Filter, Normalization, RgbImage, resize, tiles};
use crate::network::{ClipTower, DecoderConfig, DecoderPlace, PATCHES, Resampler, buckets};
use crate::text::Content;

const PLACEHOLDER: &str = "(<image>./</image>)";
const FEATURE: &str = "<unk>";
const POSITIONS: &str = "position_ids";

struct MiniCpmV {
    decoder: DecoderConfig,
    tower: ClipTower,
    resampler: Resampler,
    /// Each view has about this many pixels, squared.
    resolution: f64,
    max_slices: usize,
    numbers_images: bool,
    normalization: Normalization,
}

pub(super) fn open(checkpoint: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    let version = config.get_or("version", serde_json::Value::Null)?;
    if version != 2.6 && version != "2.6" {
        bail!(
            UnsupportedModel,
            "{} has the model type {:?} in version {version}; only 2.6 is supported",
            config.place(),
            config.require::<String>("model_type")?
        );
    }
    let place = DecoderPlace { body: &["llm.model"], head: &["llm.lm_head"] };
    let decoder = decoders::of_kind("qwen2", config, place)?;
    if !decoder.width.is_multiple_of(Resampler::HEAD_WIDTH) {
        bail!(InvalidModel, "hidden_size in {} must be a multiple of 128", config.place());
    }
    let mut tower = ClipTower::siglip(&config.section("vision_config")?)?;
    tower.blocks.layers -= usize::from(config.get_or("drop_vision_last_layer", true)?);

    let processor = checkpoint.image_processor_config()?;
    let half = Normalization::HALF;
    let slices = if processor.get_or("slice_mode", true)? {
        processor.size_or("max_slice_nums", 9)?
    } else {
        1
    };
    Ok(Box::new(MiniCpmV {
        resampler: Resampler { queries: config.size_or("query_num", 64)?, width: decoder.width },
        decoder,
        tower,
        resolution: processor.size_or("scale_resolution", 448)? as f64,
        max_slices: slices,
        numbers_images: processor.get_or("use_image_id", false)?,
        normalization: Normalization {
            mean: processor.get_or("norm_mean", half.mean)?,
            std: processor.get_or("norm_std", half.std)?,
            ..half
        },
    }))
}

impl InputsEmbedder for MiniCpmV {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, _: &str) -> Vec<&str> {
        vec!["<|im_end|>", "<|endoftext|>"]
    }

    fn content(&self) -> Content {
        Content::Joined { image: PLACEHOLDER, between: "\n" }
    }

    fn vision(&self) -> Option<&dyn Vision> {
        Some(self)
    }
}

/// The nearest multiple of `step`, and at least `step`.
fn snap(length: f64, step: f64) -> f64 {
    (length / step).round_ties_even().max(1.0) * step
}

/// The grid of about `count` slices whose shape is nearest the picture's.
fn best_grid(aspect: f64, count: usize, most: usize) -> (usize, usize) {
    let counts = (count - 1..=count + 1).filter(|count| (2..=most).contains(count));
    let grids = counts.flat_map(|count| {
        (1..=count)
            .filter(move |columns| count % columns == 0)
            .map(move |columns| (columns, count / columns))
    });
    let error = |&(columns, rows): &(usize, usize)| {
        (aspect.ln() - (columns as f64 / rows as f64).ln()).abs()
    };
    grids.min_by(|one, other| error(one).total_cmp(&error(other))).unwrap_or((1, 1))
}

impl MiniCpmV {
    /// A view of this shape with the model's area, in whole patches.
    fn view(&self, width: f64, height: f64) -> View {
        let (aspect, patch) = (width / height, self.tower.patch_size as f64);
        // The reference gives a strip that is under one pixel high no width at all.
        let height = (self.resolution / aspect.sqrt()).trunc().max(1.0);
        let [width, height] =
            [(height * aspect).trunc(), height].map(|side| snap(side, patch) as u32);
        View { width, height, tokens: self.resampler.queries }
    }
}

impl Vision for MiniCpmV {
    fn placeholder(&self) -> &str {
        PLACEHOLDER
    }

    fn feature_token(&self) -> &str {
        FEATURE
    }

    fn options(&self) -> &[&str] {
        &["max_slice_nums", "use_image_id"]
    }

    fn lay_out(&self, (width, height): (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        let (width, height) = (f64::from(width), f64::from(height));
        let beside_overview = options.most_views(self.resampler.queries)? - 1;
        let most = options.max_slice_nums.unwrap_or(self.max_slices).min(beside_overview);
        let count = ((width * height / self.resolution.powi(2)).ceil() as usize).min(most);

        let overview = self.view(width, height);
        if count <= 1 {
            return Ok(ImageLayout::single(overview));
        }
        let (columns, rows) = best_grid(width / height, count, most);
        let part = |side: f64, parts: usize| snap(side, parts as f64) / parts as f64;
        let slice = self.view(part(width, columns), part(height, rows));
        let grid = (columns as u32, rows as u32);
        let views = [vec![overview], vec![slice; columns * rows]].concat();
        Ok(ImageLayout::new(views, grid, (grid.0 * slice.width, grid.1 * slice.height)))
    }

    fn spell(&self, layout: &ImageLayout, index: usize, options: &ImageOptions) -> String {
        let features = FEATURE.repeat(self.resampler.queries);
        let mut text = format!("<image>{features}</image>");
        if options.use_image_id.unwrap_or(self.numbers_images) {
            text.insert_str(0, &format!("<image_id>{index}</image_id>"));
        }
        if layout.views.len() > 1 {
            let row = format!("<slice>{features}</slice>").repeat(layout.grid.0 as usize);
            text += &vec![row; layout.grid.1 as usize].join("\n");
        }
        text
    }

    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage> {
        let scaled = |(width, height)| resize(image, width, height, Filter::Bicubic);
        let mut views = vec![scaled((layout.views[0].width, layout.views[0].height))];
        if let Some(slice) = layout.views.get(1) {
            views.extend(tiles(&scaled(layout.scaled), slice.width, slice.height));
        }
        views
    }

    fn stages(&self, origin: GraphOrigin) -> &'static [&'static str] {
        match origin {
            GraphOrigin::Built => &["vision"],
            GraphOrigin::OptimumIntel => &["vision_embeddings", "resampler"],
            GraphOrigin::HubOnnx => &[],
        }
    }

    fn build(&self, _: &str, weights: &Weights) -> Result<Graph> {
        let (mut graph, root) = (Graph::default(), weights.root());
        let patches = self.tower.build(&mut graph, &root.at("vpm"), Some(POSITIONS))?;
        let features = self.resampler.build(&mut graph, &root.at("resampler"), patches)?;
        graph.output("features", features);
        Ok(graph)
    }

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features> {
        let (patch, side) = (self.tower.patch_size, self.tower.side());
        let [columns, rows] = [view.width(), view.height()].map(|length| length as usize / patch);
        let count = rows * columns;
        // The view is stretched over the position table, whatever its shape.
        let [across, down] = [columns, rows].map(|patches| buckets(patches, side));
        let position = |at: usize| down[at / columns] * side + across[at % columns];
        let positions = Array1::from_shape_fn(count, |at| position(at) as i64);
        let patches = self.normalization.patches(view, patch);
        let waves = self.resampler.waves(columns, rows);

        let stages = self.stages(encoders.origin);
        let inputs = if encoders.origin == GraphOrigin::Built {
            vec![
                (PATCHES, patches.insert_axis(Axis(0)).into()),
                (POSITIONS, positions.into()),
                (Resampler::WAVES, waves.insert_axis(Axis(0)).into()),
            ]
        } else {
            // The export takes the patches side by side, in one strip.
            let strip = Array3::from_shape_fn((3, patch, patch * count), |(channel, y, x)| {
                patches[[x / patch, (channel * patch + y) * patch + x % patch]]
            });
            let inputs = [
                ("pixel_values", strip.insert_axis(Axis(0)).into()),
                ("patch_attention_mask", Array3::<f32>::ones((1, 1, count)).into()),
                (POSITIONS, positions.insert_axis(Axis(0)).into()),
            ];
            vec![
                (
                    "image_feature",
                    encoders.run(stages[0], &inputs, cancel)?.insert_axis(Axis(0)).into(),
                ),
                ("pos_embed", waves.insert_axis(Axis(1)).into()),
                ("key_padding_mask", Array2::<f32>::zeros((1, count)).into()),
            ]
        };
        encoders.run(stages[stages.len() - 1], &inputs, cancel).map(Features::from)
    }
}
