//! The sizes of a picture's overview and slices.

use crate::family::fitting::cells_within;
use crate::family::{ImageLayout, View};

pub(super) struct Slicing {
    /// Each view has about this many pixels, squared.
    pub(super) resolution: f64,
    /// A view's sides are whole cells of this many pixels.
    pub(super) cell: f64,
    /// What any view costs. Without it, each cell is a token.
    pub(super) view_tokens: Option<usize>,
}

impl Slicing {
    pub(super) fn lay_out(&self, size: (u32, u32), most_slices: usize) -> ImageLayout {
        let (width, height) = (f64::from(size.0), f64::from(size.1));
        let count = self.slices_to_cover(size).min(most_slices);
        let overview = self.view(self.cells(width, height));
        if count <= 1 {
            return ImageLayout::single(overview);
        }
        let (columns, rows) = best_grid(width / height, count, most_slices);
        let part = |side: f64, parts: usize| whole_steps(side, parts as f64);
        let slice = self.view(self.cells(part(width, columns), part(height, rows)));
        let grid = (columns as u32, rows as u32);
        let views = [vec![overview], vec![slice; columns * rows]].concat();
        ImageLayout::new(views, grid, (grid.0 * slice.width, grid.1 * slice.height))
    }

    /// Under the highest limit on slices that keeps within `most_tokens`. If not even the overview
    /// does, that is made smaller.
    pub(super) fn lay_out_within(
        &self,
        size: (u32, u32),
        most_slices: usize,
        most_tokens: Option<usize>,
    ) -> ImageLayout {
        let Some(most) = most_tokens else { return self.lay_out(size, most_slices) };
        // No grid has more slices than one over those that cover the picture.
        let limits = 1..=most_slices.min(self.slices_to_cover(size) + 1);
        let mut layouts = limits.rev().map(|limit| self.lay_out(size, limit));
        layouts.find(|layout| layout.tokens() <= most).unwrap_or_else(|| {
            let (sides, most) = ([size.0, size.1].map(f64::from), most as f64);
            let (usual, pixels) = (self.cells(sides[0], sides[1]), most * self.cell.powi(2));
            ImageLayout::single(self.view(cells_within(
                sides,
                self.cell,
                usual,
                0.0..=pixels,
                most,
            )))
        })
    }

    fn slices_to_cover(&self, (width, height): (u32, u32)) -> usize {
        (f64::from(width) * f64::from(height) / self.resolution.powi(2)).ceil() as usize
    }

    /// The columns and rows of a view of this shape with the model's area.
    fn cells(&self, width: f64, height: f64) -> [f64; 2] {
        let aspect = width / height;
        // The reference gives a strip that is under one pixel high no width at all.
        let height = (self.resolution / aspect.sqrt()).trunc().max(1.0);
        [(height * aspect).trunc(), height].map(|side| whole_steps(side, self.cell))
    }

    fn view(&self, cells: [f64; 2]) -> View {
        let [width, height] = cells.map(|cells| (cells * self.cell) as u32);
        View { width, height, tokens: self.view_tokens.unwrap_or((cells[0] * cells[1]) as usize) }
    }
}

/// The nearest number of them, and at least one.
fn whole_steps(length: f64, step: f64) -> f64 {
    (length / step).round_ties_even().max(1.0)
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
