//! Idefics3, SmolVLM and SmolVLM2: square tiles and an overview, a SigLIP tower, and a Llama decoder.

mod clips;

use ndarray::{Array2, Array3, Array4, Axis};
use serde_json::json;

use self::clips::Sampling;
use super::{
    Clips, Encoders, Features, GraphOrigin, ImageLayout, ImageOptions, InputsEmbedder, View,
    Vision, decoders,
};
use crate::backend::tensor::Tensor;
use crate::checkpoint::{Checkpoint, Config, Weights};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::graph::{Graph, MatrixRole};
use crate::image::{Filter, Normalization, RgbImage, resize, tiles};
use crate::network::{
    ClipTower, DecoderConfig, DecoderPlace, PATCHES, TokenGrid, linear, space_to_depth,
};

const IMAGE: &str = "<image>";
const FENCE: &str = "<fake_token_around_image>";
/// The reference processor never scales a side past this.
const LONGEST_SIDE: usize = 4096;

struct Idefics3 {
    decoder: DecoderConfig,
    tower: ClipTower,
    /// Patches along a side of the block that becomes one token.
    factor: usize,
    /// What the longer side is first scaled to. `None` keeps the picture's own size.
    longest_edge: Option<u32>,
    splits: bool,
    filter: Filter,
    normalization: Normalization,
    /// Only SmolVLM2 was trained on clips. A fault in their settings concerns no picture.
    sampling: Option<Result<Sampling>>,
}

pub(super) fn open(checkpoint: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    Ok(Box::new(read(checkpoint, config)?))
}

pub(super) fn smolvlm2(
    checkpoint: &Checkpoint,
    config: &Config,
) -> Result<Box<dyn InputsEmbedder>> {
    let model = read(checkpoint, config)?;
    Ok(Box::new(Idefics3 { sampling: Some(Sampling::read(checkpoint)), ..model }))
}

fn read(checkpoint: &Checkpoint, config: &Config) -> Result<Idefics3> {
    let place = DecoderPlace { body: &["model.text_model"], head: &["lm_head"] };
    let decoder = decoders::nested(config, "text_config", "llama", place)?;
    let defaults = json!({ "hidden_size": 1152, "num_attention_heads": 16, "patch_size": 32 });
    let tower = ClipTower::siglip(&config.section("vision_config")?.with_defaults(defaults))?;
    let factor = config.size_or("scale_factor", 2)?;

    let processor = checkpoint.image_processor_config()?;
    let tile = processor.section("max_image_size")?.size_or("longest_edge", tower.image_size)?;
    if tile != tower.image_size || !tower.side().is_multiple_of(factor) {
        bail!(
            InvalidModel,
            "{} asks for tiles of {tile} pixels, which do not suit a tower of {} pixels with \
             patches of {} and a scale_factor of {factor}",
            processor.place(),
            tower.image_size,
            tower.patch_size
        );
    }
    let longest_edge = processor.section("size")?.size_or("longest_edge", 4 * tile)?;
    Ok(Idefics3 {
        decoder,
        tower,
        factor,
        longest_edge: (processor.get_or("do_resize", true)?)
            .then_some(longest_edge.min(LONGEST_SIDE) as u32),
        splits: processor.get_or("do_image_splitting", true)?,
        filter: Filter::from_pillow_code(processor.get_or("resample", 1)?)?,
        normalization: Normalization::from_config(&processor, Normalization::HALF)?,
        sampling: None,
    })
}

impl InputsEmbedder for Idefics3 {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, _: &str) -> Vec<&str> {
        vec!["<end_of_utterance>"]
    }

    fn vision(&self) -> Option<&dyn Vision> {
        Some(self)
    }
}

impl Idefics3 {
    fn view(&self) -> View {
        let side = self.tower.image_size as u32;
        View { width: side, height: side, tokens: (self.tower.side() / self.factor).pow(2) }
    }

    fn layout_at(&self, scaled: (u32, u32)) -> ImageLayout {
        let view = self.view();
        let whole_tiles = |side: u32| side.max(1).next_multiple_of(view.width);
        let (width, height) = fit(scaled, whole_tiles(scaled.0.max(scaled.1)), whole_tiles);
        let grid = if self.splits { (width / view.width, height / view.height) } else { (1, 1) };

        let overview = usize::from(grid != (1, 1));
        ImageLayout::new(vec![view; (grid.0 * grid.1) as usize + overview], grid, scaled)
    }
}

/// The size whose longer side is `longest`, with the shorter one truncated and then `snap`ped. The
/// order of the arithmetic is the reference's, since it decides which way a side rounds.
fn fit((width, height): (u32, u32), longest: u32, snap: impl Fn(u32) -> u32) -> (u32, u32) {
    let aspect = f64::from(width) / f64::from(height);
    if width >= height {
        (longest, snap((f64::from(longest) / aspect) as u32))
    } else {
        (snap((f64::from(longest) * aspect) as u32), longest)
    }
}

fn scaled_to(size: (u32, u32), longest: u32) -> (u32, u32) {
    fit(size, longest, |side| side.next_multiple_of(2).max(1))
}

impl Vision for Idefics3 {
    fn placeholder(&self) -> &str {
        IMAGE
    }

    fn feature_token(&self) -> &str {
        IMAGE
    }

    fn lay_out(&self, (width, height): (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        let view = self.view();
        let scale_to = |edge| scaled_to((width, height), edge);
        let own = match self.longest_edge {
            None if width.max(height) as usize <= LONGEST_SIDE => (width, height),
            edge => scale_to(edge.unwrap_or(LONGEST_SIDE as u32)),
        };
        // A tile less along the longer side each time, as a lower `longest_edge` would give.
        let fewer_tiles = (1..own.0.max(own.1).div_ceil(view.width)).rev();
        let sizes = [own].into_iter().chain(fewer_tiles.map(|tiles| scale_to(tiles * view.width)));
        let most = options.most_views(view.tokens)?;
        let mut layouts = sizes.map(|scaled| self.layout_at(scaled));
        Ok(layouts.find(|layout| layout.views.len() <= most).expect("the last has a single view"))
    }

    fn is_marker(&self, token: &str) -> bool {
        token.starts_with("<row_") || [FENCE, "<global-img>"].contains(&token)
    }

    fn spell(&self, layout: &ImageLayout, _: usize, _: &ImageOptions) -> String {
        let (features, mut text) = (IMAGE.repeat(self.view().tokens), String::new());
        if layout.views.len() > 1 {
            for row in 1..=layout.grid.1 {
                let tile = |column| format!("{FENCE}<row_{row}_col_{column}>{features}");
                text.extend((1..=layout.grid.0).map(tile));
                text.push('\n');
            }
            text.push('\n');
        }
        format!("{text}{FENCE}<global-img>{features}{FENCE}")
    }

    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage> {
        let (tile, (columns, rows)) = (self.view().width, layout.grid);
        let scaled = resize(image, layout.scaled.0, layout.scaled.1, self.filter);
        let whole = resize(&scaled, columns * tile, rows * tile, self.filter);
        let mut views = tiles(&whole, tile, tile);
        if views.len() > 1 {
            views.push(resize(&whole, tile, tile, self.filter));
        }
        views
    }

    fn clips(&self) -> Option<&dyn Clips> {
        self.sampling.is_some().then_some(self)
    }

    fn stages(&self, origin: GraphOrigin) -> &'static [&'static str] {
        match origin {
            GraphOrigin::Built => &["vision"],
            GraphOrigin::OptimumIntel => &["vision_embeddings"],
            GraphOrigin::HubOnnx => &["vision_encoder"],
        }
    }

    fn build(&self, _: &str, weights: &Weights) -> Result<Graph> {
        let (mut graph, model) = (Graph::default(), weights.root().at("model"));
        let patches = self.tower.build(&mut graph, &model.at("vision_model"), None)?;
        let grid = TokenGrid { skipped: 0, side: self.tower.side() };
        let blocks = space_to_depth(&mut graph, patches, grid, self.factor, false);
        let projector = model.at("connector.modality_projection.proj");
        let width = self.decoder.width;
        let features = linear(&mut graph, &projector, blocks, width, MatrixRole::TowerEnd)?;
        graph.output("features", features);
        Ok(graph)
    }

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features> {
        let (side, tile) = (self.tower.side(), self.tower.image_size);
        let pixels = || self.normalization.planes(view).insert_axis(Axis(0));
        let inputs: Vec<(&str, Tensor)> = match encoders.origin {
            GraphOrigin::Built => {
                let patches = self.normalization.patches(view, self.tower.patch_size);
                vec![(PATCHES, patches.insert_axis(Axis(0)).into())]
            }
            GraphOrigin::OptimumIntel => {
                let positions = Array2::from_shape_fn((1, side * side), |(_, patch)| patch as i64);
                vec![
                    ("pixel_values", pixels().into()),
                    ("patch_attention_mask", Array3::from_elem((1, side, side), true).into()),
                    ("patch_position_ids", positions.into()),
                ]
            }
            GraphOrigin::HubOnnx => vec![
                ("pixel_values", pixels().insert_axis(Axis(0)).into()),
                ("pixel_attention_mask", Array4::from_elem((1, 1, tile, tile), true).into()),
            ],
        };
        encoders.run(self.stages(encoders.origin)[0], &inputs, cancel).map(Features::from)
    }
}
