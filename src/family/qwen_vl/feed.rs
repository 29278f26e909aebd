//! A view as the inputs of the tower's graphs, and their outputs as features.

use ndarray::{Array1, Array2, Array3, Axis, arr2, concatenate, s};

use super::tower::{CHANGE_ROWS, CHANGES, CORNERS, ROTARY_PORTS, SHARES, Tower};
use crate::backend::ports;
use crate::backend::tensor::Tensor;
use crate::concurrency::Cancel;
use crate::error::{Result, bail, error};
use crate::family::{Encoders, Features, GraphOrigin};
use crate::network::{PATCHES, frequencies};

/// An export's mask for its windows has a number for each pair of patches: here, 1 GiB of them.
const MOST_MASKED_PATCHES: usize = 1 << 14;

type Inputs = Vec<(&'static str, Tensor)>;

struct Grid<'a> {
    tower: &'a Tower,
    columns: usize,
    rows: usize,
    /// The row and column of each patch, in the tower's order.
    places: Vec<[usize; 2]>,
}

/// Each frame's patches come row by row. The last frame stands in for any that are missing.
pub(super) fn encode(
    tower: &Tower,
    frames: impl Iterator<Item = Array2<f32>>,
    (columns, rows): (usize, usize),
    encoders: &Encoders,
    cancel: &Cancel,
) -> Result<Features> {
    let grid = Grid::new(tower, columns, rows);
    let order = Vec::from_iter(grid.places.iter().map(|[row, column]| row * columns + column));
    let frames = Vec::from_iter(frames.map(|patches| patches.select(Axis(0), &order)));
    let last_stage = tower.stages(encoders.origin).last().expect("this layout was loaded");
    let inputs = match encoders.origin {
        GraphOrigin::Built if frames.len() > 1 && !encoders.takes(last_stage, CHANGES) => bail!(
            UnsupportedModel,
            "this folder was prepared by an earlier release, and its tower takes only pictures; \
             prepare the model again to show it clips"
        ),
        GraphOrigin::Built => grid.for_built(frames),
        GraphOrigin::OptimumIntel => grid.for_merger(&frames, encoders, cancel)?,
        GraphOrigin::HubOnnx => {
            let sizes = arr2(&[[1, rows as i64, columns as i64]]);
            vec![
                ("pixel_values", grid.with_frames(&frames).into()),
                ("grid_thw", sizes.clone().into()),
                ("image_grid_thw", sizes.into()),
            ]
        }
    };
    let (embeddings, taps) = encoders.run_for_all(last_stage, &inputs, cancel)?;
    if tower.taps.is_empty() {
        return Ok(embeddings.into());
    }
    // An export stacks them in one output.
    let taps = taps.iter().flat_map(|taps| taps.axis_chunks_iter(Axis(0), embeddings.nrows()));
    let expected = (embeddings.nrows(), tower.taps.len() * embeddings.ncols());
    let additions =
        concatenate(Axis(1), &Vec::from_iter(taps)).ok().filter(|all| all.dim() == expected);
    let additions = additions.ok_or_else(|| {
        error!(InvalidModel, "the vision graph's outputs do not match deepstack_visual_indexes")
    })?;
    Ok(Features { embeddings, extras: vec![(ports::LAYER_ADDITIONS.into(), additions)] })
}

impl<'a> Grid<'a> {
    fn new(tower: &'a Tower, columns: usize, rows: usize) -> Self {
        let (merge, cells) = (tower.merge, columns / tower.merge);
        let place = |index: usize| {
            let (cell, within) = (index / (merge * merge), index % (merge * merge));
            [cell / cells * merge + within / merge, cell % cells * merge + within % merge]
        };
        Self { tower, columns, rows, places: (0..rows * columns).map(place).collect() }
    }

    fn for_built(&self, mut frames: Vec<Array2<f32>>) -> Inputs {
        let (angles, changes) = (self.angles(), self.changes(&frames));
        let rows = (0..self.places.len()).map(|patch| (patch % changes.nrows()) as i64);
        let mut inputs = vec![
            (PATCHES, frames.swap_remove(0).insert_axis(Axis(0)).into()),
            (CHANGE_ROWS, Array1::from_iter(rows).into()),
            (CHANGES, changes.insert_axis(Axis(0)).into()),
            (ROTARY_PORTS[0], angles.cos().insert_axis(Axis(0)).into()),
            (ROTARY_PORTS[1], angles.sin().insert_axis(Axis(0)).into()),
        ];
        if let Some(grid) = &self.tower.windows {
            inputs.extend(grid.windows.inputs(&self.windows(grid.cells)));
        }
        if let Some(side) = self.tower.table_side {
            let (corners, shares) = self.corners(side);
            inputs.push((CORNERS, corners.into_flat().into()));
            inputs.push((
                SHARES,
                shares.into_flat().insert_axis(Axis(0)).insert_axis(Axis(2)).into(),
            ));
        }
        inputs
    }

    fn changes(&self, frames: &[Array2<f32>]) -> Array2<f32> {
        let (patches, width) = frames[0].dim();
        let rows = if frames.len() > 1 { patches } else { 1 };
        Array2::from_shape_fn((rows, (self.tower.frames - 1) * width), |(patch, at)| {
            let later = &frames[(1 + at / width).min(frames.len() - 1)];
            later[[patch, at % width]] - frames[0][[patch, at % width]]
        })
    }

    /// Runs the export's graphs that come before its last.
    fn for_merger(
        &self,
        frames: &[Array2<f32>],
        encoders: &Encoders,
        cancel: &Cancel,
    ) -> Result<Inputs> {
        let (stages, count) = (self.tower.stages(encoders.origin), self.places.len());
        let mut inputs = match &self.tower.windows {
            Some(grid) => self.masked_windows(grid.cells)?,
            None => Vec::new(),
        };
        let pixels = [("hidden_states", self.with_frames(frames).into())];
        let mut hidden = encoders.run(stages[0], &pixels, cancel)?;
        if let Some(side) = self.tower.table_side {
            let (corners, shares) = self.corners(side);
            let rows =
                encoders.run(stages[1], &[("input", corners.reversed_axes().into())], cancel)?;
            if rows.dim() != (4 * count, hidden.ncols()) || hidden.nrows() != count {
                bail!(InvalidModel, "the export's vision graphs do not belong together");
            }
            for (corner, shares) in rows.axis_chunks_iter(Axis(0), count).zip(shares.columns()) {
                hidden += &(&corner * &shares.insert_axis(Axis(1)));
            }
        }
        inputs.extend([
            ("hidden_states", hidden.into()),
            // One row serves every patch, where the full mask would grow with the square.
            ("attention_mask", Array3::<f32>::zeros((1, 1, count)).into()),
            ("rotary_pos_emb", self.angles().into()),
        ]);
        Ok(inputs)
    }

    /// The export puts the cells in the windows' order itself, and takes a mask for that order.
    fn masked_windows(&self, cells: usize) -> Result<Inputs> {
        let (count, unit) = (self.places.len(), self.tower.merge.pow(2));
        if count > MOST_MASKED_PATCHES {
            bail!(
                LimitExceeded,
                "the picture has {} tokens, and the limit for this export is {}; set \
                 max_image_tokens, or load the model's safetensors",
                count / unit,
                MOST_MASKED_PATCHES / unit
            );
        }
        let (windows, mut start) = (self.windows(cells), 0);
        let mut mask = Array3::from_elem((1, count, count), f32::NEG_INFINITY);
        for window in &windows {
            let own = start..start + window.len();
            mask.slice_mut(s![0, own.clone(), own]).fill(0.0);
            start += window.len();
        }
        let order = windows.iter().flatten().step_by(unit).map(|patch| (patch / unit) as i64);
        Ok(vec![
            ("window_index", Array1::from_iter(order).into()),
            ("window_attention_mask", mask.into()),
        ])
    }

    /// The patches of each window of `cells` by `cells` cells.
    fn windows(&self, cells: usize) -> Vec<Vec<usize>> {
        let side = cells * self.tower.merge;
        let across = self.columns.div_ceil(side);
        let mut windows = vec![Vec::new(); across * self.rows.div_ceil(side)];
        for (patch, [row, column]) in self.places.iter().enumerate() {
            windows[row / side * across + column / side].push(patch);
        }
        windows
    }

    /// For each patch, the four rows of the table around it and their bilinear shares. The view's
    /// corners lie on the table's.
    fn corners(&self, side: usize) -> (Array2<i64>, Array2<f32>) {
        let tap = |index: usize, length: usize, step: usize| {
            let exact = (index * (side - 1)) as f32 / (length - 1).max(1) as f32;
            let share = if step == 0 { 1.0 - exact.fract() } else { exact.fract() };
            ((exact as usize + step).min(side - 1), share)
        };
        let taps = Array2::from_shape_fn((self.places.len(), 4), |(patch, corner)| {
            let [row, column] = self.places[patch];
            let (row, column) =
                (tap(row, self.rows, corner / 2), tap(column, self.columns, corner % 2));
            ((row.0 * side + column.0) as i64, row.1 * column.1)
        });
        (taps.mapv(|tap| tap.0), taps.mapv(|tap| tap.1))
    }

    /// For each patch, the angles of its row and then those of its column.
    fn angles(&self) -> Array2<f32> {
        let quarter = self.tower.blocks.head_width / 4;
        let frequencies = Vec::from_iter(frequencies(self.tower.theta, quarter));
        Array2::from_shape_fn((self.places.len(), 2 * quarter), |(patch, pair)| {
            self.places[patch][pair / quarter] as f32 * frequencies[pair % quarter]
        })
    }

    /// Columns by channel, frame and pixel, as exported graphs take them.
    fn with_frames(&self, frames: &[Array2<f32>]) -> Array2<f32> {
        let (plane, count) = (self.tower.patch.pow(2), self.tower.frames);
        Array2::from_shape_fn((frames[0].nrows(), frames[0].ncols() * count), |(patch, at)| {
            let frame = &frames[(at / plane % count).min(frames.len() - 1)];
            frame[[patch, at / (plane * count) * plane + at % plane]]
        })
    }
}
