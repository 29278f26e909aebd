//! Version 2.6's tower, whose resampler makes each view the same number of tokens.

use ndarray::{Array1, Array2, Array3, Axis};

use super::POSITIONS;
use crate::backend::tensor::Tensor;
use crate::checkpoint::Weights;
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::family::{Encoders, GraphOrigin};
use crate::graph::Graph;
use crate::image::{Normalization, RgbImage};
use crate::network::{ClipTower, PATCHES, Resampler, buckets};

pub(super) const EXPORTED_STAGES: [&str; 2] = ["vision_embeddings", "resampler"];

pub(super) struct ResamplingTower {
    pub(super) siglip: ClipTower,
    pub(super) resampler: Resampler,
}

impl ResamplingTower {
    pub(super) fn build(&self, weights: &Weights) -> Result<Graph> {
        let (mut graph, root) = (Graph::default(), weights.root());
        let patches = self.siglip.build(&mut graph, &root.at("vpm"), Some(POSITIONS))?;
        let features = self.resampler.build(&mut graph, &root.at("resampler"), patches)?;
        graph.output("features", features);
        Ok(graph)
    }

    /// Those of the last stage. It runs any stage before that.
    pub(super) fn inputs(
        &self,
        view: &RgbImage,
        normalization: &Normalization,
        encoders: &Encoders,
        cancel: &Cancel,
    ) -> Result<Vec<(&'static str, Tensor)>> {
        let (patch, side) = (self.siglip.patch_size, self.siglip.side());
        let [columns, rows] = [view.width(), view.height()].map(|length| length as usize / patch);
        let count = rows * columns;
        // The view is stretched over the position table, whatever its shape.
        let [across, down] = [columns, rows].map(|patches| buckets(patches, side));
        let position = |at: usize| down[at / columns] * side + across[at % columns];
        let positions = Array1::from_shape_fn(count, |at| position(at) as i64);
        let patches = normalization.patches(view, patch);
        let waves = self.resampler.waves(columns, rows);
        if encoders.origin == GraphOrigin::Built {
            return Ok(vec![
                (PATCHES, patches.insert_axis(Axis(0)).into()),
                (POSITIONS, positions.into()),
                (Resampler::WAVES, waves.insert_axis(Axis(0)).into()),
            ]);
        }

        // The export takes the patches side by side, in one strip.
        let strip = Array3::from_shape_fn((3, patch, patch * count), |(channel, y, x)| {
            patches[[x / patch, (channel * patch + y) * patch + x % patch]]
        });
        let inputs = [
            ("pixel_values", strip.insert_axis(Axis(0)).into()),
            ("patch_attention_mask", Array3::<f32>::ones((1, 1, count)).into()),
            (POSITIONS, positions.insert_axis(Axis(0)).into()),
        ];
        let hidden = encoders.run(EXPORTED_STAGES[0], &inputs, cancel)?;
        Ok(vec![
            ("image_feature", hidden.insert_axis(Axis(0)).into()),
            ("pos_embed", waves.insert_axis(Axis(1)).into()),
            ("key_padding_mask", Array2::<f32>::zeros((1, count)).into()),
        ])
    }
}
