//! The rules by which several families fit a picture to whole tiles, or to whole tokens.

use std::ops::RangeInclusive;

/// The columns and rows of square tiles, within `counts`, whose shape is nearest the picture's. Of
/// equal shapes it takes the largest that the picture fills by half.
pub(super) fn nearest_grid(
    (width, height): (u32, u32),
    tile: usize,
    counts: RangeInclusive<usize>,
) -> (u32, u32) {
    let (width, height) = (f64::from(width), f64::from(height));
    let half_tile = 0.5 * (tile as f64).powi(2);
    let (mut best, mut least_error) = ((1, 1), f64::INFINITY);
    for count in counts.map(|count| count as u32) {
        for columns in (1..=count).filter(|columns| count % columns == 0) {
            let error = (width / height - f64::from(columns) / f64::from(count / columns)).abs();
            if error < least_error
                || (error == least_error && width * height > half_tile * f64::from(count))
            {
                (best, least_error) = ((columns, count / columns), error);
            }
        }
    }
    best
}

/// The columns and rows of square cells for a picture with these `sides`. They are the `nearest`
/// if those have an area within `pixels`, or else the picture is scaled until it has. There are
/// never more than `most` cells.
pub(super) fn cells_within(
    sides: [f64; 2],
    cell: f64,
    nearest: [f64; 2],
    pixels: RangeInclusive<f64>,
    most: f64,
) -> [f64; 2] {
    let (area, nearest_area) = (sides[0] * sides[1], nearest[0] * nearest[1] * cell * cell);
    let mut cells = nearest;
    if nearest_area > *pixels.end() {
        cells = sides.map(|side| (side / (area / pixels.end()).sqrt() / cell).floor());
    } else if nearest_area < *pixels.start() {
        cells = sides.map(|side| (side * (pixels.start() / area).sqrt() / cell).ceil());
    }
    // Rounding a side up can pass the bound, which the longer side then makes good.
    let (longer, shorter) = if sides[0] >= sides[1] { (0, 1) } else { (1, 0) };
    cells[shorter] = cells[shorter].clamp(1.0, most);
    cells[longer] = cells[longer].clamp(1.0, (most / cells[shorter]).floor());
    cells
}
