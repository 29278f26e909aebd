//! Which views a picture becomes.

use crate::checkpoint::Config;
use crate::error::{Result, bail};
use crate::family::fitting::{cells_within, nearest_grid};
use crate::family::{ImageLayout, View};

pub(super) struct Tiling {
    /// Pixels along the side of a patch, of one token's cell, and of a tile.
    patch: usize,
    cell: usize,
    tile: usize,
    /// The fewest and the most that a view of the whole picture aims at.
    tokens: (usize, usize),
    /// The most that any view may have: the reference pads them all to this.
    longest: usize,
    /// The fewest and the most, for a picture of more than `tolerance` times the most tokens.
    tiles: (usize, usize),
    tolerance: f64,
    adds_thumbnail: bool,
}

impl Tiling {
    pub(super) fn new(processor: &Config, patch: usize, factor: usize) -> Result<Self> {
        let place = processor.place();
        for (key, default, towers) in
            [("encoder_patch_size", 16, patch), ("downsample_factor", 2, factor)]
        {
            let own = processor.size_or(key, default)?;
            if own != towers {
                bail!(InvalidModel, "{key} in {place} is {own}, but the tower's is {towers}");
            }
        }
        let range = |[fewest, most]: [&str; 2], defaults: [usize; 2]| -> Result<_> {
            Ok((processor.size_or(fewest, defaults[0])?, processor.size_or(most, defaults[1])?))
        };
        let tokens = range(["min_image_tokens", "max_image_tokens"], [64, 256])?;
        let (cell, tile) = (patch * factor, processor.size_or("tile_size", 512)?);
        let (mut tiles, mut longest) = ((1, 1), tokens.1);
        if processor.get_or("do_image_splitting", true)? {
            tiles = range(["min_tiles", "max_tiles"], [2, 10])?;
            longest = longest.max((tile / cell).pow(2));
            if tiles.0 > tiles.1 {
                bail!(InvalidModel, "min_tiles in {place} is more than max_tiles");
            }
            if !tile.is_multiple_of(cell) {
                bail!(InvalidModel, "tile_size in {place} must be a multiple of {cell}");
            }
        }
        Ok(Self {
            patch,
            cell,
            tile,
            tokens,
            longest,
            tiles,
            tolerance: processor.get_or("max_pixels_tolerance", 2.0)?,
            adds_thumbnail: processor.get_or("use_thumbnail", true)?,
        })
    }

    /// To stay within `most` tokens it takes fewer tiles, then none, and then a smaller view.
    pub(super) fn lay_out(&self, size: (u32, u32), most: usize) -> ImageLayout {
        let whole = self.whole(size, usize::MAX);
        if self.is_large(size) {
            let (side, tokens) = (self.tile as u32, (self.tile / self.cell).pow(2));
            let thumbnail = self.adds_thumbnail.then_some(whole);
            let room = most.saturating_sub(thumbnail.map_or(0, |view| view.tokens));
            let most_tiles = self.tiles.1.min(room / tokens.max(1));
            let (columns, rows) = nearest_grid(size, self.tile, self.tiles.0..=most_tiles);
            if columns * rows > 1 {
                let tile = View { width: side, height: side, tokens };
                let mut views = vec![tile; (columns * rows) as usize];
                views.extend(thumbnail);
                return ImageLayout::new(views, (columns, rows), (columns * side, rows * side));
            }
        }
        ImageLayout::single(if whole.tokens <= most { whole } else { self.whole(size, most) })
    }

    fn nearest_cells(&self, (width, height): (u32, u32)) -> [f64; 2] {
        [width, height].map(|side| (f64::from(side) / self.cell as f64).round_ties_even())
    }

    fn is_large(&self, size: (u32, u32)) -> bool {
        let (cell, patch) = (self.cell as f64, self.patch as f64);
        let [width, height] = self.nearest_cells(size).map(|cells| (cells * cell).max(patch));
        width * height > self.tokens.1 as f64 * cell * cell * self.tolerance
    }

    /// The whole picture as one view of at most `most` tokens.
    fn whole(&self, size: (u32, u32), most: usize) -> View {
        let (sides, cell) = ([size.0, size.1].map(f64::from), self.cell as f64);
        let nearest = self.nearest_cells(size).map(|cells| cells.max(1.0));
        let area = |tokens: usize| tokens.min(most) as f64 * cell * cell;
        let pixels = area(self.tokens.0)..=area(self.tokens.1);
        let cells = cells_within(sides, cell, nearest, pixels, most.min(self.longest) as f64);
        let [width, height] = cells.map(|cells| (cells * cell) as u32);
        View { width, height, tokens: (cells[0] * cells[1]) as usize }
    }
}
