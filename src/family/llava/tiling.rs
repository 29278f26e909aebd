//! NeXT's views: an overview, then tiles whose features are read as one map, row by row, without
//! the padding and with a newline after each row.

use std::cmp::Reverse;
use std::ops::Range;

use crate::checkpoint::Config;
use crate::error::{Result, bail};
use crate::family::{ImageLayout, ImageOptions, Run, View};
use crate::image::{Filter, RgbImage, centre_on_black, resize, tiles};
use crate::limits::SLICES;
use crate::network::ClipTower;

const USUAL_SIZES: [[u32; 2]; 5] = [[336, 672], [672, 336], [672, 672], [1008, 336], [336, 1008]];

pub(super) struct Tiling {
    /// Pixels along a tile's side.
    tile: u32,
    /// Patches along a tile's side.
    side: usize,
    /// Columns and rows.
    grids: Vec<(u32, u32)>,
}

impl Tiling {
    pub(super) fn new(config: &Config, tower: &ClipTower) -> Result<Self> {
        let tile = tower.image_size as u32;
        let grid = |[height, width]: [u32; 2]| {
            let count = u64::from(width / tile) * u64::from(height / tile);
            let is_whole = width % tile == 0 && height % tile == 0;
            (is_whole && (1..=SLICES as u64).contains(&count))
                .then_some((width / tile, height / tile))
        };
        let sizes = config.get_or("image_grid_pinpoints", USUAL_SIZES.to_vec())?;
        let grids: Option<Vec<_>> = sizes.into_iter().map(grid).collect();
        let Some(grids) = grids.filter(|grids| (1..=SLICES).contains(&grids.len())) else {
            bail!(
                InvalidModel,
                "image_grid_pinpoints in {} must list 1 to {SLICES} sizes, each of 1 to {SLICES} \
                 whole tiles of {tile} pixels",
                config.place()
            );
        };
        Ok(Self { tile, side: tower.side(), grids })
    }

    /// Takes the grid that shows the most pixels, and of those the smallest. Where none is within
    /// `max_image_tokens`, the overview stands alone.
    pub(super) fn lay_out(&self, size: (u32, u32), options: &ImageOptions) -> Result<ImageLayout> {
        options.most_views(self.view().tokens)?;
        let (width, height) = (f64::from(size.0), f64::from(size.1));
        let shown = |grid: (u32, u32)| {
            let [across, down] = self.scales(size, grid);
            let scale = across.min(down);
            ((width * scale).trunc() * (height * scale).trunc()).min(width * height) as u64
        };
        let mut grids = self.grids.clone();
        grids.sort_by_key(|&grid| (Reverse(shown(grid)), grid.0 * grid.1));
        let most = options.max_image_tokens.unwrap_or(usize::MAX);
        let fitting =
            grids.into_iter().map(|grid| self.on_grid(size, grid)).find(|on| on.tokens() <= most);
        Ok(fitting.unwrap_or_else(|| ImageLayout::single(self.view())))
    }

    pub(super) fn cut(
        &self,
        image: &RgbImage,
        layout: &ImageLayout,
        filter: Filter,
    ) -> Vec<RgbImage> {
        let mut views = vec![resize(image, self.tile, self.tile, filter)];
        if layout.views.len() > 1 {
            let scaled = resize(image, layout.scaled.0, layout.scaled.1, filter);
            let whole =
                centre_on_black(&scaled, layout.grid.0 * self.tile, layout.grid.1 * self.tile);
            views.extend(tiles(&whole, self.tile, self.tile));
        }
        views
    }

    /// Its last row is the newline.
    fn view(&self) -> View {
        View { width: self.tile, height: self.tile, tokens: self.side.pow(2) + 1 }
    }

    /// What would make the picture fill the grid's width, and its height.
    fn scales(&self, (width, height): (u32, u32), (columns, rows): (u32, u32)) -> [f64; 2] {
        [(columns, width), (rows, height)]
            .map(|(tiles, own)| f64::from(tiles * self.tile) / f64::from(own))
    }

    fn on_grid(&self, size: (u32, u32), grid @ (columns, rows): (u32, u32)) -> ImageLayout {
        let [across, down] = self.scales(size, grid);
        let fit = |own: u32, scale: f64, tiles: u32| {
            ((f64::from(own) * scale).ceil() as u32).min(tiles * self.tile)
        };
        let scaled = match across < down {
            true => (columns * self.tile, fit(size.1, across, rows)),
            false => (fit(size.0, down, columns), rows * self.tile),
        };

        let (side, columns, patches) = (self.side, columns as usize, self.side.pow(2));
        let [kept_columns, kept_rows] = unpadded(size, [columns * side, rows as usize * side]);
        let mut runs = vec![Run { view: 0, rows: 0..patches }];
        for row in kept_rows {
            for tile in 0..columns {
                let [start, end] = [kept_columns.start, kept_columns.end]
                    .map(|column| row % side * side + column.saturating_sub(tile * side).min(side));
                if start < end {
                    runs.push(Run { view: 1 + row / side * columns + tile, rows: start..end });
                }
            }
            runs.push(Run { view: 0, rows: patches..patches + 1 });
        }
        ImageLayout { views: vec![self.view(); 1 + columns * rows as usize], grid, scaled, runs }
    }
}

/// The columns and rows of the map that show the picture. The order of the arithmetic, and the
/// rounding to seven decimals, are the reference's.
fn unpadded(size: (u32, u32), map: [usize; 2]) -> [Range<usize>; 2] {
    let (own, cells) = ([size.0, size.1].map(f64::from), map.map(|cells| cells as f64));
    let (filled, padded) = if own[0] / own[1] > cells[0] / cells[1] { (0, 1) } else { (1, 0) };
    let shown = ((own[padded] * (cells[filled] / own[filled]) * 1e7).round() / 1e7) as usize;
    let padding = map[padded].saturating_sub(shown) / 2;
    let mut kept = map.map(|cells| 0..cells);
    kept[padded] = padding..map[padded] - padding;
    kept
}
