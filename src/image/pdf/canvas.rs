//! The pixels that a page is drawn on.

use hayro::hayro_interpret::TransformExt;
use hayro::hayro_syntax::page::Page;
use hayro::kurbo::{Affine, Rect};

use super::budget::REMEDY;
use crate::error::error;
use crate::image::bounds::area;
use crate::image::fault::{Decoded, Fault};
use crate::limits::PDF_PAGE_INCHES;

const POINTS_PER_INCH: f64 = 72.0;
const PIXELS_PER_INCH: f64 = 200.0;
const LONGEST_SIDE: f64 = 4096.0;
/// A4 or legal paper at 600 dpi passes.
const LARGEST_SCAN: u64 = 50_000_000;
const LONGEST_SCAN_SIDE: u32 = 16_384;
/// Writers round a page's size to whole points, which are under this many pixels.
const SLACK: f64 = 3.0;

pub(super) struct Canvas {
    pub(super) size: (u32, u32),
    /// From the page's own coordinates to pixels.
    pub(super) transform: Affine,
}

/// A picture on a canvas.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub(super) size: (u32, u32),
    /// From its pixels to those of the canvas.
    pub(super) transform: Affine,
}

impl Canvas {
    pub(super) fn of_drawing(page: &Page<'_>) -> Self {
        let (width, height) = page.render_dimensions();
        let (width, height) = (f64::from(width), f64::from(height));
        let scale = (inches_per_unit(page) * PIXELS_PER_INCH).min(LONGEST_SIDE / width.max(height));
        let pixels = |side: f64| ((side * scale).round() as u32).clamp(1, LONGEST_SIDE as u32);
        let size = (pixels(width), pixels(height));
        let fit = Affine::scale_non_uniform(f64::from(size.0) / width, f64::from(size.1) / height);
        Self { size, transform: fit * page.initial_transform(true).to_kurbo() }
    }

    /// The same page on the picture's own pixels, if they are square, upright or turned by quarters,
    /// and fill it.
    pub(super) fn of_scan(&self, scan: Placed) -> Option<Self> {
        let [a, b, c, d, ..] = scan.transform.as_coeffs().map(f64::abs);
        let (columns, rows) = (f64::from(scan.size.0), f64::from(scan.size.1));
        let upright = match (b + c < 1e-6 * (a + d), a + d < 1e-6 * (b + c)) {
            (true, _) => Rect::new(0.0, 0.0, columns, rows),
            (_, true) => Rect::new(0.0, 0.0, rows, columns),
            _ => return None,
        };
        let place = scan.transform.transform_rect_bbox(Rect::new(0.0, 0.0, columns, rows));
        let (across, down) = (upright.width() / place.width(), upright.height() / place.height());
        let fills = place.inflate(SLACK, SLACK).contains_rect(self.rect());
        if !fills || !(0.98..1.02).contains(&(across / down)) {
            return None;
        }
        let to_scan =
            Affine::scale_non_uniform(across, down) * Affine::translate((-place.x0, -place.y0));
        let shown = to_scan.transform_rect_bbox(self.rect()).round().intersect(upright);
        let size = (shown.width() as u32, shown.height() as u32);
        let transform = Affine::translate((-shown.x0, -shown.y0)) * to_scan * self.transform;
        ((1..=LARGEST_SCAN).contains(&area(size)) && size.0.max(size.1) <= LONGEST_SCAN_SIDE)
            .then_some(Self { size, transform })
    }

    pub(super) fn rect(&self) -> Rect {
        Rect::new(0.0, 0.0, self.size.0.into(), self.size.1.into())
    }
}

/// The renderer would make it a blank sheet of A4.
pub(super) fn check_box(page: &Page<'_>) -> Decoded<()> {
    let shown = page.intersected_crop_box();
    if shown.width() >= 1.0 && shown.height() >= 1.0 {
        return Ok(());
    }
    Err(Fault::damaged("the page has no area"))
}

/// Nothing could be read on a page that is scaled down further.
pub(super) fn check_length(page: &Page<'_>) -> Decoded<()> {
    let (width, height) = page.render_dimensions();
    let inches = (f64::from(width.max(height)) * inches_per_unit(page)).round();
    if inches <= PDF_PAGE_INCHES.into() {
        return Ok(());
    }
    Err(Fault::Other(error!(
        LimitExceeded,
        "the PDF page is {inches} inches long, over the limit of {PDF_PAGE_INCHES}; {REMEDY}"
    )))
}

fn inches_per_unit(page: &Page<'_>) -> f64 {
    page.raw().get::<f64>("UserUnit").filter(|&unit| unit > 0.0).unwrap_or(1.0) / POINTS_PER_INCH
}
