//! Gemma 4: one view in the picture's own shape, scaled to fill a budget of tokens. Its tower for
//! sound is never read.

mod tower;

use self::tower::Tower;
use super::{
    Encoders, Features, GraphOrigin, ImageLayout, ImageOptions, InputsEmbedder, View, Vision,
    decoders,
};
use crate::checkpoint::{Checkpoint, Config, Weights};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::graph::Graph;
use crate::image::{Filter, Normalization, RgbImage, resize};
use crate::network::DecoderConfig;
use crate::text::Content;

const IMAGE: &str = "<|image|>";
/// The numbers of tokens that its processor fits a picture into.
const BUDGETS: [usize; 5] = [70, 140, 280, 560, 1120];

struct Gemma4 {
    decoder: DecoderConfig,
    pictures: Option<Pictures>,
}

struct Pictures {
    tower: Tower,
    /// The checkpoint's, of [`BUDGETS`].
    budget: usize,
    filter: Filter,
    normalization: Normalization,
}

pub(super) fn open(checkpoint: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    let mut decoder =
        decoders::nested(config, "text_config", "gemma4_text", decoders::LANGUAGE_MODEL)?;
    let text = config.section("text_config")?;
    let padding: u32 = text.get_or("pad_token_id", 0)?;
    if padding as usize >= decoder.vocabulary {
        bail!(InvalidModel, "pad_token_id in {} must be below vocab_size", text.place());
    }
    decoder.embed_as(config.get_or("image_token_id", 258_880)?, padding);
    let vision = config.section("vision_config")?;
    let pictures = match vision.is_empty() {
        true => None,
        false => {
            let tower = Tower::new(&vision, decoder.width)?;
            Some(Pictures::new(tower, &checkpoint.image_processor_config()?)?)
        }
    };
    Ok(Box::new(Gemma4 { decoder, pictures }))
}

impl InputsEmbedder for Gemma4 {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, _: &str) -> Vec<&str> {
        vec!["<turn|>", "<|tool_response>"]
    }

    fn content(&self) -> Content {
        Content::PartsButForSystem
    }

    fn vision(&self) -> Option<&dyn Vision> {
        Some(self.pictures.as_ref()?)
    }
}

impl Pictures {
    fn new(tower: Tower, processor: &Config) -> Result<Self> {
        processor.refuse_unless("do_resize", true)?;
        let place = processor.place();
        for (key, usual, towers) in
            [("patch_size", 16, tower.patch), ("pooling_kernel_size", 3, tower.pool)]
        {
            if processor.size_or(key, usual)? != towers {
                bail!(InvalidModel, "{key} in {place} must be the tower's, which is {towers}");
            }
        }
        let budget = processor.size_or("max_soft_tokens", 280)?;
        if !BUDGETS.contains(&budget) || budget * tower.pool > tower.places {
            bail!(
                InvalidModel,
                "max_soft_tokens in {place} is {budget}; it must be one of {BUDGETS:?}, and fit \
                 the tower's position_embedding_size"
            );
        }
        let unchanged = Normalization { mean: [0.0; 3], std: [1.0; 3], ..Normalization::HALF };
        let keys = processor.with_defaults(serde_json::json!({ "do_normalize": false }));
        let Normalization { scale, mean, std } = Normalization::from_config(&keys, unchanged)?;
        // The tower itself then stretches 0..=1 to -1..=1.
        let std = std.map(|std| std / 2.0);
        let mean = std::array::from_fn(|channel| mean[channel] + std[channel]);
        Ok(Self {
            tower,
            budget,
            filter: Filter::from_pillow_code(processor.get_or("resample", 3)?)?,
            normalization: Normalization { scale, mean, std },
        })
    }

    /// The largest view of about the picture's shape that has at most `budget` tokens.
    fn fit(&self, (width, height): (u32, u32), budget: usize) -> View {
        let (sides, cell) = ([width, height].map(f64::from), self.tower.patch * self.tower.pool);
        let factor = ((budget * cell * cell) as f64 / (sides[0] * sides[1])).sqrt();
        let along = |long: u32, short: u32| ((long / short) as usize).clamp(1, budget);
        let [columns, rows] = match sides.map(|side| (factor * side / cell as f64) as usize) {
            [_, 0] => [along(width, height), 1],
            [0, _] => [1, along(height, width)],
            cells => cells,
        };
        let [width, height] = [columns, rows].map(|cells| (cells * cell) as u32);
        View { width, height, tokens: columns * rows }
    }
}

impl Vision for Pictures {
    fn placeholder(&self) -> &str {
        IMAGE
    }

    fn feature_token(&self) -> &str {
        IMAGE
    }

    /// Keeps to the processor's budgets as long as one of them is low enough.
    fn lay_out(&self, size: (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        let most = options.most_views(1)?;
        let budgets = BUDGETS.into_iter().rev().filter(|&budget| budget <= self.budget);
        let view = budgets.map(|budget| self.fit(size, budget)).find(|view| view.tokens <= most);
        Ok(ImageLayout::single(view.unwrap_or_else(|| self.fit(size, most))))
    }

    fn spell(&self, layout: &ImageLayout, _: usize, _: &ImageOptions) -> String {
        format!("<|image>{}<image|>", IMAGE.repeat(layout.tokens()))
    }

    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage> {
        vec![resize(image, layout.scaled.0, layout.scaled.1, self.filter)]
    }

    fn stages(&self, origin: GraphOrigin) -> &'static [&'static str] {
        match origin {
            GraphOrigin::Built => &["vision"],
            GraphOrigin::OptimumIntel | GraphOrigin::HubOnnx => &[],
        }
    }

    fn build(&self, _: &str, weights: &Weights) -> Result<Graph> {
        self.tower.build(weights)
    }

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features> {
        let patches = self.normalization.patches(view, self.tower.patch);
        let inputs = self.tower.inputs(&patches, view.width() as usize / self.tower.patch);
        encoders.run("vision", &inputs, cancel).map(Features::from)
    }
}
