//! The tower's graph. Its patches come cell by cell, so that a token's are neighbours.

use ndarray::Array2;
use serde_json::json;

use crate::checkpoint::{Config, Scope, Weights};
use crate::error::{Result, bail};
use crate::family::GraphOrigin;
use crate::graph::{Activation, Graph, Matrix, MatrixRole, Op, Value};
use crate::network::{BlockNames, Blocks, PATCHES, TokenPlacement, Windows, mlp, sum_parts};

pub(super) const ROTARY_PORTS: [&str; 2] = ["rotary_cos", "rotary_sin"];
/// i64 `[4 * patches]`: the rows of the position table that lie around each patch.
pub(super) const CORNERS: &str = "position_corners";
/// f32 `[1, 4 * patches, 1]`: how much each of those counts.
pub(super) const SHARES: &str = "position_shares";
/// f32 `[1, n, width]`: for a patch, how each later frame differs from the first. A picture's patches
/// share one row of zeros. Folders that were prepared without it take only pictures.
pub(super) const CHANGES: &str = "frame_changes";
/// i64 `[patches]`: which of those rows each patch has.
pub(super) const CHANGE_ROWS: &str = "frame_change_rows";

const ROLE: MatrixRole = MatrixRole::TowerEnd;

pub(super) struct Tower {
    pub(super) blocks: Blocks,
    pub(super) patch: usize,
    /// Patches along a side of the cell that becomes one token.
    pub(super) merge: usize,
    /// The tower was made for video, and sees a picture as this many equal frames.
    pub(super) frames: usize,
    /// Where the decoder's positions count a clip's time.
    pub(super) positions_in_a_second: Option<f32>,
    /// The base of its rotary frequencies.
    pub(super) theta: f32,
    /// A merger's norm and its two layers.
    pub(super) merger_parts: [&'static str; 3],
    pub(super) windows: Option<WindowGrid>,
    /// Of a learned table of positions, which is stretched over the view.
    pub(super) table_side: Option<usize>,
    /// The blocks whose results are added to the decoder's first layers.
    pub(super) taps: Vec<usize>,
}

pub(super) struct WindowGrid {
    /// Along a window's side.
    pub(super) cells: usize,
    pub(super) windows: Windows,
}

impl Tower {
    pub(super) fn new(vision: &Config, names: &'static BlockNames) -> Result<Self> {
        let usual_keys = vision.with(json!({
            "num_attention_heads": vision.size_or("num_heads", 16)?,
            "num_hidden_layers": vision.size_or("depth", 32)?,
        }));
        let blocks = Blocks::new(&usual_keys, names)?;
        if !blocks.head_width.is_multiple_of(4) {
            bail!(InvalidModel, "the heads in {} must be a multiple of 4 wide", vision.place());
        }
        let rope = vision.section("rope_parameters")?;
        if let Some(kind) = rope.get::<String>("rope_type")?
            && !["axial", "default"].contains(&kind.as_str())
        {
            bail!(UnsupportedModel, "the rope_type {kind:?} in {} is not supported", rope.place());
        }
        Ok(Self {
            blocks,
            theta: rope.get_or("rope_theta", vision.get_or("rope_theta", 10_000.0)?)?,
            patch: vision.size_or("patch_size", 14)?,
            merge: vision.size_or("spatial_merge_size", 2)?,
            frames: vision.size_or("temporal_patch_size", 2)?,
            merger_parts: ["ln_q", "mlp.0", "mlp.2"],
            positions_in_a_second: None,
            windows: None,
            table_side: None,
            taps: Vec::new(),
        })
    }

    /// Pixels along the side of one token.
    pub(super) fn cell(&self) -> usize {
        self.patch * self.merge
    }

    pub(super) fn stages(&self, origin: GraphOrigin) -> &'static [&'static str] {
        match (origin, self.table_side) {
            (GraphOrigin::Built, _) => &["vision"],
            (GraphOrigin::OptimumIntel, None) => &["vision_embeddings", "vision_embeddings_merger"],
            (GraphOrigin::OptimumIntel, Some(_)) => {
                &["vision_embeddings", "vision_embeddings_pos", "vision_embeddings_merger"]
            }
            (GraphOrigin::HubOnnx, None) => &["vision_encoder"],
            // That layout leaves out what the taps add.
            (GraphOrigin::HubOnnx, Some(_)) => &[],
        }
    }

    /// The outputs are the features, and then each tap's.
    pub(super) fn build(&self, weights: &Weights, width: usize) -> Result<Graph> {
        let (mut graph, tower) = (
            Graph::default(),
            weights.first_of(&["visual", "model.visual", "model.language_model.visual"]),
        );
        let hidden = self.embed(&mut graph, &tower)?;
        let surroundings = TokenPlacement {
            rotary: Some(ROTARY_PORTS.map(|port| graph.input(port, self.blocks.head_width / 2))),
            windows: self.windows.as_ref().map(|grid| &grid.windows),
        };
        let results =
            self.blocks.build_each(&mut graph, &tower.at("blocks"), hidden, surroundings)?;

        let ([norm, first, second], count) = (self.merger_parts, self.merge * self.merge);
        let project = |graph: &mut Graph, merger: Scope<'_>, cells: Value| {
            let layers = [(first, cells.width), (second, width)];
            let layers = layers.map(|(name, width)| (merger.biased(true).at(name), width));
            mlp(graph, cells, layers, Activation::Gelu, ROLE)
        };
        let merger = tower.at("merger");
        let input =
            self.blocks.norm.apply(&mut graph, &merger.at(norm), results[results.len() - 1])?;
        let cells = graph.add(merger.path(), Op::Join { input, count });
        let features = project(&mut graph, merger, cells)?;
        graph.output("features", features);

        for (index, &block) in self.taps.iter().enumerate() {
            let merger = tower.at("deepstack_merger_list").at(index);
            let cells = graph.add(merger.path(), Op::Join { input: results[block], count });
            let cells = self.blocks.norm.apply(&mut graph, &merger.at(norm), cells)?;
            let addition = project(&mut graph, merger, cells)?;
            graph.output(&format!("addition_{index}"), addition);
        }
        Ok(graph)
    }

    fn embed(&self, graph: &mut Graph, tower: &Scope<'_>) -> Result<Value> {
        let (layer, width, plane) =
            (tower.at("patch_embed.proj"), self.blocks.width, self.patch.pow(2));
        // Where the frames are equal, their kernels add up to one.
        let kernels =
            layer.tensor("weight", &[width, 3, self.frames, self.patch, self.patch])?.to_vec();
        let kernel = Array2::from_shape_fn((width, 3 * plane), |(row, at)| {
            let first = (row * 3 + at / plane) * self.frames * plane + at % plane;
            kernels[first..].iter().step_by(plane).take(self.frames).sum()
        });
        let (input, weight) = (graph.input(PATCHES, 3 * plane), Matrix::computed(kernel));
        let bias = layer.bias("bias", width)?;
        let mut patches = graph.add(layer.path(), Op::Linear { input, weight, bias, role: ROLE });
        if let later @ 1.. = (self.frames - 1) * 3 * plane {
            let kernel = Array2::from_shape_fn((width, later), |(row, at)| {
                let (frame, channel) = (1 + at / (3 * plane), at / plane % 3);
                kernels[((row * 3 + channel) * self.frames + frame) * plane + at % plane]
            });
            let (input, weight) = (graph.input(CHANGES, later), Matrix::computed(kernel));
            let input =
                graph.add(layer.path(), Op::Linear { input, weight, bias: None, role: ROLE });
            let changes = graph.add(layer.path(), Op::Select { input, port: CHANGE_ROWS });
            patches = graph.add(layer.path(), Op::Add(changes, patches));
        }
        let Some(side) = self.table_side else { return Ok(patches) };

        let (name, shares) = (tower.path(), graph.input(SHARES, 1));
        let values = tower.tensor("pos_embed.weight", &[side * side, width])?.to_vec();
        let table = graph.add(name, Op::Constant { values, width });
        let corners = graph.add(name, Op::Select { input: table, port: CORNERS });
        let input = graph.add(name, Op::Multiply(corners, shares));
        let by_patch = graph.add(name, Op::Join { input, count: 4 });
        let positions = sum_parts(graph, by_patch, 4);
        Ok(graph.add(name, Op::Add(patches, positions)))
    }
}
