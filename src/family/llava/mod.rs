//! LLaVA 1.5 and NeXT: a CLIP tower and an MLP, over the picture's middle or over its tiles.

mod tiling;

use ndarray::ArrayView1;
use serde_json::json;

use self::tiling::Tiling;
use super::{
    Encoders, Features, GraphOrigin, ImageLayout, ImageOptions, InputsEmbedder, View, Vision,
    decoders,
};
use crate::checkpoint::{Checkpoint, Config, Weights};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::graph::{Activation, Graph, MatrixRole, Op};
use crate::image::{Filter, Normalization, RgbImage, resize_and_crop};
use crate::network::{ClipTower, DecoderConfig, TokenGrid, activation, mlp, space_to_depth};

const IMAGE: &str = "<image>";
/// NeXT's feature that ends each row. An export keeps it in config.json under the same name.
const NEWLINE: &str = "image_newline";

struct Llava {
    decoder: DecoderConfig,
    tower: ClipTower,
    projector_activation: Activation,
    projector_bias: bool,
    /// What the shorter side is scaled to, before the middle is cut out.
    shortest_edge: usize,
    /// NeXT's.
    tiling: Option<Tiling>,
    exported_newline: Vec<f32>,
    filter: Filter,
    normalization: Normalization,
}

pub(super) fn one_view(
    checkpoint: &Checkpoint,
    config: &Config,
) -> Result<Box<dyn InputsEmbedder>> {
    let processor = checkpoint.image_processor_config()?;
    processor.refuse_unless("do_pad", false)?;
    processor.refuse_unless("do_center_crop", true)?;
    Ok(Box::new(Llava::new(config, &processor)?))
}

pub(super) fn next(checkpoint: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    let model = Llava::new(config, &checkpoint.image_processor_config()?)?;
    Ok(Box::new(Llava {
        tiling: Some(Tiling::new(config, &model.tower)?),
        exported_newline: config.get_or(NEWLINE, Vec::new())?,
        ..model
    }))
}

impl Llava {
    fn new(config: &Config, processor: &Config) -> Result<Self> {
        let mut vision = config.section("vision_config")?;
        if vision.is_empty() {
            vision = vision.with(json!({
                "hidden_size": 1024, "image_size": 336, "intermediate_size": 4096,
                "num_attention_heads": 16, "num_hidden_layers": 24, "patch_size": 14,
            }));
        }
        for (config, key, supported) in [
            (&vision, "model_type", "clip_vision_model"),
            (config, "vision_feature_select_strategy", "default"),
        ] {
            if let Some(other) = config.get::<String>(key)?.filter(|value| value != supported) {
                let place = config.place();
                bail!(
                    UnsupportedModel,
                    "{key} in {place} is {other:?}; only {supported:?} is supported"
                );
            }
        }
        let mut tower = ClipTower::clip(&vision)?;
        tower.blocks.end_at(config.get_or("vision_feature_layer", -2)?, config)?;
        let shortest_edge =
            processor.section("size")?.size_or("shortest_edge", tower.image_size)?;
        if shortest_edge < tower.image_size {
            bail!(InvalidModel, "size in {} is smaller than the tower's", processor.place());
        }
        Ok(Self {
            decoder: decoders::nested(config, "text_config", "llama", decoders::LANGUAGE_MODEL)?,
            tower,
            projector_activation: activation(config, "projector_hidden_act", Activation::Gelu)?,
            projector_bias: config.get_or("multimodal_projector_bias", true)?,
            shortest_edge,
            tiling: None,
            exported_newline: Vec::new(),
            filter: Filter::from_pillow_code(processor.get_or("resample", 3)?)?,
            normalization: Normalization::from_config(processor, Normalization::CLIP)?,
        })
    }
}

impl InputsEmbedder for Llava {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, template: &str) -> Vec<&str> {
        decoders::turn_ends_in(template).chain(["</s>"]).collect()
    }

    fn vision(&self) -> Option<&dyn Vision> {
        Some(self)
    }
}

impl Vision for Llava {
    fn placeholder(&self) -> &str {
        IMAGE
    }

    fn feature_token(&self) -> &str {
        IMAGE
    }

    fn lay_out(&self, (width, height): (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        if let Some(tiling) = &self.tiling {
            return tiling.lay_out((width, height), options);
        }
        let (side, tokens) = (self.tower.image_size as u32, self.tower.side().pow(2));
        options.most_views(tokens)?;
        let scale = |length: u32| {
            (self.shortest_edge as f64 * f64::from(length) / f64::from(width.min(height))) as u32
        };
        let view = View { width: side, height: side, tokens };
        Ok(ImageLayout::new(vec![view], (1, 1), (scale(width), scale(height))))
    }

    fn spell(&self, layout: &ImageLayout, _: usize, _: &ImageOptions) -> String {
        IMAGE.repeat(layout.tokens())
    }

    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage> {
        let side = self.tower.image_size as u32;
        match &self.tiling {
            Some(tiling) => tiling.cut(image, layout, self.filter),
            None => vec![resize_and_crop(image, layout.scaled, (side, side), self.filter)],
        }
    }

    fn stages(&self, origin: GraphOrigin) -> &'static [&'static str] {
        match origin {
            GraphOrigin::Built => &["vision"],
            GraphOrigin::OptimumIntel => &["vision_embeddings"],
            GraphOrigin::HubOnnx => &[],
        }
    }

    fn build(&self, _: &str, weights: &Weights) -> Result<Graph> {
        let (mut graph, width) = (Graph::default(), self.decoder.width);
        let hidden = self.tower.build(&mut graph, &weights.first_of(ClipTower::PLACES), None)?;
        let grid = TokenGrid { skipped: 1, side: self.tower.side() };
        let patches = space_to_depth(&mut graph, hidden, grid, 1, false);
        let projector = weights.first_of(&["multi_modal_projector", "model.multi_modal_projector"]);
        let layers = ["linear_1", "linear_2"]
            .map(|name| (projector.biased(self.projector_bias).at(name), width));
        let features =
            mlp(&mut graph, patches, layers, self.projector_activation, MatrixRole::TowerEnd)?;
        graph.output("features", features);
        if self.tiling.is_some() {
            let nested = Some(weights.root().at("model")).filter(|model| model.has(NEWLINE));
            let values = nested.unwrap_or(weights.root()).vector(NEWLINE, width)?;
            let newline = graph.add(NEWLINE, Op::Constant { values, width });
            graph.output(NEWLINE, newline);
        }
        Ok(graph)
    }

    /// For NeXT, the newline follows a view's own rows.
    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features> {
        let patches = || self.normalization.patches_after_a_blank(view, self.tower.patch_size);
        let input = encoders.plain_input(patches, || self.normalization.planes(view));
        let (mut features, further) =
            encoders.run_for_all(self.stages(encoders.origin)[0], &[input], cancel)?;
        if self.tiling.is_some() {
            let newline =
                further.first().and_then(|row| row.as_slice()).unwrap_or(&self.exported_newline);
            if features.push_row(ArrayView1::from(newline)).is_err() {
                bail!(InvalidModel, "config.json lacks the model's {NEWLINE}; export it again");
            }
        }
        Ok(features.into())
    }
}
