//! Qwen2-VL: one view at the picture's own resolution, a tower with 2-D rotary positions, and a
//! decoder whose positions have three axes.

use ndarray::{Array2, Array3, Axis, arr2};
use serde_json::json;

use super::{
    Encoders, Features, ImageLayout, ImageOptions, InputsEmbedder, Layout, Span, View, Vision,
    decoders,
};
use crate::cancel::Cancel;
use crate::checkpoint::{Checkpoint, Config, Weights};
use crate::error::{Result, bail};
use crate::graph::{Activation, Graph, Matrix, Op, Role};
use crate::image::{Filter, Normalization, RgbImage, resize};
use crate::network::{
    BlockNames, Blocks, DecoderConfig, DecoderPlace, PATCHES, Qkv, frequencies, mlp,
};

const IMAGE: &str = "<|image_pad|>";
/// The reference refuses a picture that is thinner than this.
const THINNEST: f64 = 200.0;
const ROTARY_PORTS: [&str; 2] = ["rotary_cos", "rotary_sin"];

const PLACE: DecoderPlace =
    DecoderPlace { body: &["model.language_model", "model"], head: &["lm_head"] };
const NAMES: BlockNames = BlockNames {
    norms: ["norm1", "norm2"],
    attention: "attn",
    qkv: Qkv::Fused("qkv"),
    output: "proj",
    scales: None,
};

struct Qwen2Vl {
    decoder: DecoderConfig,
    blocks: Blocks,
    patch: usize,
    /// Patches along a side of the cell that becomes one token.
    merge: usize,
    /// The tower was made for video, and sees a picture as this many equal frames.
    frames: usize,
    min_pixels: f64,
    max_pixels: f64,
    filter: Filter,
    normalization: Normalization,
}

pub(super) fn open(checkpoint: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    // Released configs are flat, and those that transformers saved again are nested.
    let text = Some(config.section("text_config")?).filter(|nested| !nested.is_empty());
    let text = text.as_ref().unwrap_or(config).with_defaults(json!({
        "hidden_size": 8192, "intermediate_size": 29_568, "num_attention_heads": 64,
        "num_hidden_layers": 80, "num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6,
        "vocab_size": 152_064, "max_window_layers": 80,
    }));
    let mut decoder = decoders::of_kind("qwen2", &text, PLACE)?;
    decoder.tied |= config.get_or("tie_word_embeddings", false)?;
    if decoder.position_axes() == 1 {
        decoder.set_position_axes(&[16, 24, 24]).map_err(|error| error.within(text.place()))?;
    }

    let vision = config.section("vision_config")?;
    let width = vision.size_or("embed_dim", 1280)?;
    let blocks = Blocks::new(
        &vision.with_only(json!({
            "hidden_act": vision.get_or("hidden_act", "quick_gelu".to_owned())?,
            "hidden_size": width,
            "intermediate_size": (width as f64 * vision.get_or("mlp_ratio", 4.0)?) as usize,
            "num_attention_heads": vision.size_or("num_heads", 16)?,
            "num_hidden_layers": vision.size_or("depth", 32)?,
        })),
        &NAMES,
    )?;
    if !blocks.head_width.is_multiple_of(4) {
        bail!(InvalidModel, "the heads in {} must be a multiple of 4 wide", vision.place());
    }

    let processor = checkpoint.image_processor_config()?;
    let size = processor.section("size")?;
    let area = |key: &str, newer_key: &str, default| {
        let area = processor.get(key)?.or(size.get(newer_key)?).or(size.get(key)?);
        Ok(area.unwrap_or(default))
    };
    let max_pixels: Result<f64> = area("max_pixels", "longest_edge", 1_003_520.0);
    Ok(Box::new(Qwen2Vl {
        decoder,
        blocks,
        patch: vision.size_or("patch_size", 14)?,
        merge: vision.size_or("spatial_merge_size", 2)?,
        frames: vision.size_or("temporal_patch_size", 2)?,
        min_pixels: area("min_pixels", "shortest_edge", 3136.0)?,
        max_pixels: max_pixels?,
        filter: Filter::from_pillow_code(processor.get_or("resample", 3)?)?,
        normalization: Normalization::from_config(&processor, Normalization::CLIP)?,
    }))
}

impl InputsEmbedder for Qwen2Vl {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, _: &str) -> Vec<&str> {
        vec!["<|im_end|>"]
    }

    fn vision(&self) -> Option<&dyn Vision> {
        Some(self)
    }

    /// Time, row and column. A picture takes up as many positions as its longer side has cells.
    fn positions(&self, tokens: usize, spans: &[Span]) -> Array2<i64> {
        let (mut positions, mut next) = (Vec::<[usize; 3]>::with_capacity(tokens), 0);
        for span in spans.iter().map(Some).chain([None]) {
            for _ in positions.len()..span.map_or(tokens, |span| span.tokens.start) {
                positions.push([next; 3]);
                next += 1;
            }
            let Some(Span { size, .. }) = span else { break };
            let columns = size.width as usize / self.cell();
            positions.extend(
                (0..size.tokens).map(|at| [next, next + at / columns, next + at % columns]),
            );
            next += columns.max(size.tokens / columns);
        }
        Array2::from(positions).mapv(|position| position as i64)
    }
}

impl Qwen2Vl {
    /// Pixels along the side of one token.
    fn cell(&self) -> usize {
        self.patch * self.merge
    }

    /// The row and column of each patch, cell by cell, so that a token's patches are neighbours.
    fn patch_order(&self, columns: usize, rows: usize) -> Vec<(usize, usize)> {
        let (merge, cells) = (self.merge, columns / self.merge);
        let place = |index: usize| {
            let (cell, within) = (index / (merge * merge), index % (merge * merge));
            (cell / cells * merge + within / merge, cell % cells * merge + within % merge)
        };
        (0..rows * columns).map(place).collect()
    }

    /// For each patch, the angles of its row and then those of its column.
    fn angles(&self, order: &[(usize, usize)]) -> Array2<f32> {
        let quarter = self.blocks.head_width / 4;
        let frequencies = Vec::from_iter(frequencies(10_000.0, quarter));
        Array2::from_shape_fn((order.len(), 2 * quarter), |(patch, pair)| {
            let (row, column) = order[patch];
            (if pair < quarter { row } else { column }) as f32 * frequencies[pair % quarter]
        })
    }

    /// Columns by channel, frame and pixel, as exported graphs take them.
    fn with_frames(&self, patches: &Array2<f32>) -> Array2<f32> {
        let plane = self.patch * self.patch;
        Array2::from_shape_fn((patches.nrows(), patches.ncols() * self.frames), |(patch, at)| {
            patches[[patch, at / (plane * self.frames) * plane + at % plane]]
        })
    }
}

impl Vision for Qwen2Vl {
    fn placeholder(&self) -> &str {
        IMAGE
    }

    fn raw_placeholder(&self) -> &str {
        "<|vision_start|><|image_pad|><|vision_end|>"
    }

    fn feature_token(&self) -> &str {
        IMAGE
    }

    fn lay_out(&self, (width, height): (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        let (sides, cell) = ([width, height].map(f64::from), self.cell() as f64);
        if sides[0].max(sides[1]) / sides[0].min(sides[1]) > THINNEST {
            bail!(
                InvalidImage,
                "the picture is {width}x{height}, and this model takes none that is over {THINNEST} \
                 times as long as it is wide; crop or pad it"
            );
        }
        let most = options.max_image_tokens.map_or(f64::INFINITY, |tokens| tokens as f64);
        let max_pixels = self.max_pixels.min(most * cell * cell);
        let min_pixels = self.min_pixels.min(max_pixels);

        let mut cells = sides.map(|side| (side / cell).round_ties_even());
        let (area, snapped_area) = (sides[0] * sides[1], cells[0] * cells[1] * cell * cell);
        if snapped_area > max_pixels {
            cells = sides.map(|side| (side / (area / max_pixels).sqrt() / cell).floor());
        } else if snapped_area < min_pixels {
            cells = sides.map(|side| (side * (min_pixels / area).sqrt() / cell).ceil());
        }
        // Rounding a side up can pass the caller's bound, which the longer side then makes good.
        let (longer, shorter) = if width >= height { (0, 1) } else { (1, 0) };
        cells[shorter] = cells[shorter].clamp(1.0, most);
        cells[longer] = cells[longer].clamp(1.0, (most / cells[shorter]).floor());

        let [width, height] = cells.map(|cells| (cells * cell) as u32);
        let view = View { width, height, tokens: (cells[0] * cells[1]) as usize };
        Ok(ImageLayout { views: vec![view], grid: (1, 1), scaled: (width, height) })
    }

    fn spell(&self, layout: &ImageLayout, _: usize, _: &ImageOptions) -> String {
        IMAGE.repeat(layout.tokens())
    }

    fn cut(&self, image: &RgbImage, layout: &ImageLayout) -> Vec<RgbImage> {
        vec![resize(image, layout.scaled.0, layout.scaled.1, self.filter)]
    }

    fn stages(&self, layout: Layout) -> &'static [&'static str] {
        match layout {
            Layout::Built => &["vision"],
            Layout::OptimumIntel => &["vision_embeddings", "vision_embeddings_merger"],
            Layout::HubOnnx => &["vision_encoder"],
        }
    }

    fn build(&self, _: &str, weights: &Weights) -> Result<Graph> {
        let (mut graph, tower) = (Graph::default(), weights.first_of(&["visual", "model.visual"]));
        let (width, plane) = (self.blocks.width, self.patch * self.patch);

        // The frames are equal, so their kernels add up to one.
        let shape = [width, 3, self.frames, self.patch, self.patch];
        let kernels = tower.tensor("patch_embed.proj.weight", &shape)?.to_vec();
        let kernel = Array2::from_shape_fn((width, 3 * plane), |(row, at)| {
            let first = (row * 3 + at / plane) * self.frames * plane + at % plane;
            kernels[first..].iter().step_by(plane).take(self.frames).sum()
        });
        let (input, role) = (graph.input(PATCHES, 3 * plane), Role::TowerWithOutliers);
        let weight = Matrix::computed(kernel);
        let hidden = graph.add(tower.path(), Op::Linear { input, weight, bias: None, role });

        let rotary = ROTARY_PORTS.map(|port| graph.input(port, self.blocks.head_width / 2));
        let hidden = self.blocks.build(&mut graph, &tower.at("blocks"), hidden, Some(rotary))?;

        let merger = tower.at("merger").biased(true);
        let input = self.blocks.norm.apply(&mut graph, &merger.at("ln_q"), hidden)?;
        let cells = graph.add(merger.path(), Op::Join { input, count: self.merge * self.merge });
        let layers = [(merger.at("mlp.0"), cells.width), (merger.at("mlp.2"), self.decoder.width)];
        let features = mlp(&mut graph, cells, layers, Activation::Gelu, role)?;
        graph.output("features", features);
        Ok(graph)
    }

    fn encode(&self, view: &RgbImage, encoders: &Encoders, cancel: &Cancel) -> Result<Features> {
        let [columns, rows] = [view.width(), view.height()].map(|side| side as usize / self.patch);
        let order = self.patch_order(columns, rows);
        let indices = Vec::from_iter(order.iter().map(|(row, column)| row * columns + column));
        let patches = self.normalization.patches(view, self.patch).select(Axis(0), &indices);
        let (angles, stages) = (self.angles(&order), self.stages(encoders.layout));

        let inputs = match encoders.layout {
            Layout::Built => vec![
                (PATCHES, patches.insert_axis(Axis(0)).into()),
                (ROTARY_PORTS[0], angles.cos().insert_axis(Axis(0)).into()),
                (ROTARY_PORTS[1], angles.sin().insert_axis(Axis(0)).into()),
            ],
            Layout::OptimumIntel => {
                let pixels = [("hidden_states", self.with_frames(&patches).into())];
                vec![
                    ("hidden_states", encoders.run(stages[0], &pixels, cancel)?.into()),
                    // One row serves every patch, where the full mask would grow with the square.
                    ("attention_mask", Array3::<f32>::zeros((1, 1, order.len())).into()),
                    ("rotary_pos_emb", angles.into()),
                ]
            }
            Layout::HubOnnx => {
                let grid = arr2(&[[1, rows as i64, columns as i64]]);
                vec![
                    ("pixel_values", self.with_frames(&patches).into()),
                    ("grid_thw", grid.clone().into()),
                    ("image_grid_thw", grid.into()),
                ]
            }
        };
        encoders.run(stages[stages.len() - 1], &inputs, cancel).map(Features::from)
    }
}
