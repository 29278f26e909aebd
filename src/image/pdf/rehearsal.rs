//! Carrying out a page's instructions without painting, to learn what painting would take and lose.
//! The rates below are estimates of the renderer's.

use std::collections::HashSet;

use hayro::hayro_interpret::font::{Glyph, GlyphRun};
use hayro::hayro_interpret::pattern::{Pattern, TilingPattern};
use hayro::hayro_interpret::shading::ShadingType;
use hayro::hayro_interpret::{
    BlendMode, CacheKey, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, Paint, SoftMask, interpret_page,
};
use hayro::hayro_syntax::page::Page;
use hayro::kurbo::{Affine, BezPath, PathSeg, Rect, Shape, Size, Vec2};

use super::budget::{Budget, check_nesting};
use super::canvas::{Canvas, Placed};
use super::glyphs::StandIns;
use super::loss::{self, Loss, Losses};
use super::pictures;
use super::survey::Survey;
use crate::concurrency::threads::lock;
use crate::image::fault::{Decoded, Fault};

const FILLED_PIXELS_PER_STEP: f64 = 4096.0;
/// Of a mask, a tile or a shading, where each pixel is worked out on its own.
const SAMPLED_PIXELS_PER_STEP: f64 = 128.0;
const EDGE_PIXELS_PER_STEP: f64 = 128.0;
const BYTES_PER_EDGE_PIXEL: f64 = 8.0;
const BYTES_PER_DASH: f64 = 1024.0;
const BYTES_PER_LINE: f64 = 192.0;
const BYTES_PER_MARK: f64 = 128.0;
/// Dashes that repeat within fewer pixels are drawn as a line.
const SHORTEST_DASH_PERIOD: f64 = 0.09;
/// In a glyph's own units.
const EM: Rect = Rect::new(0.0, 0.0, 1000.0, 1000.0);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pictures {
    Measured,
    Decoded,
}

pub(super) struct Rehearsal<'s> {
    pub(super) budget: Budget,
    pub(super) losses: Losses,
    survey: &'s Survey,
    pictures: Pictures,
    stand_ins: StandIns,
    /// The interpreter cannot be stopped, so it runs out with nothing more being done.
    fault: Option<Fault>,
    /// Of the page, or of the tile that is being drawn.
    surface: Size,
    depth: usize,
    masks: HashSet<u128>,
    /// For each open clip, the pixels along its edge, and the bytes of all up to it.
    clips: Vec<(f64, f64)>,
    /// For each open group, whether what is drawn in it hides what lies beneath.
    opaque_groups: Vec<bool>,
    picture_count: usize,
    /// The last picture, if nothing was drawn after it.
    topmost: Option<Placed>,
    /// Shapes and runs of text.
    mark_count: usize,
}

impl<'s> Rehearsal<'s> {
    pub(super) fn run(
        page: &Page<'_>,
        canvas: &Canvas,
        survey: &'s Survey,
        pictures: Pictures,
    ) -> Decoded<Self> {
        survey.budget.check_memory()?;
        let mut rehearsal = Self {
            budget: survey.budget,
            losses: Losses::new(),
            survey,
            pictures,
            stand_ins: StandIns::default(),
            fault: None,
            surface: canvas.rect().size(),
            depth: 0,
            masks: HashSet::new(),
            clips: Vec::new(),
            opaque_groups: Vec::new(),
            picture_count: 0,
            topmost: None,
            mark_count: 0,
        };
        let ((mut settings, warnings), cache) = (loss::listening(), InterpreterCache::new());
        rehearsal.stand_ins.watch(&mut settings);
        let mut context =
            Context::new(canvas.transform, canvas.rect(), &cache, page.xref(), settings);
        interpret_page(page, &mut context, &mut rehearsal);
        rehearsal.losses.append(&mut lock(&warnings));
        rehearsal.fault.take().map_or(Ok(rehearsal), Err)
    }

    /// The picture that is all there is to see, if one is. Recognised text may lie under
    /// an opaque one.
    pub(super) fn lone_picture(&self) -> Option<Placed> {
        self.topmost.filter(|_| self.picture_count == 1)
    }

    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Decoded<()>) {
        if self.fault.is_none() {
            let outcome = work(self);
            self.fault = self.fault.take().or(outcome.err());
        }
    }

    fn nested(&mut self, steps: u64, draw: impl FnOnce(&mut Self)) -> Decoded<()> {
        check_nesting(self.depth + 1)?;
        self.budget.spend(steps)?;
        self.depth += 1;
        draw(self);
        self.depth -= 1;
        Ok(())
    }

    /// The most pixels that something of this size covers.
    fn covered(&self, bounds: Rect) -> f64 {
        bounds.width().min(self.surface.width) * bounds.height().min(self.surface.height)
    }

    /// The pixels along a path, on the surface and in all.
    fn lengths(&self, path: &BezPath, transform: Affine) -> (f64, f64) {
        path.segments().fold((0.0, 0.0), |(shown, all), segment| {
            let Size { width, height } = (transform * segment).bounding_box().size();
            let on_surface = width.min(self.surface.width) + height.min(self.surface.height);
            (shown + on_surface, all + width + height)
        })
    }

    /// A curve is cut into lines by the root of its size, also where it is off the surface.
    fn flatten(&mut self, path: &BezPath, transform: Affine) -> Decoded<()> {
        let curves = path.segments().filter(|segment| !matches!(segment, PathSeg::Line(_)));
        let lines: f64 = curves
            .map(|curve| 2.0 * (transform * curve).bounding_box().size().max_side().sqrt())
            .sum();
        self.budget.spend((lines / 16.0) as u64)?;
        Ok(self.budget.borrow((lines * BYTES_PER_LINE) as u64)?)
    }

    fn mark(&mut self, edge: f64, filled: f64) -> Decoded<()> {
        self.budget
            .spend((edge / EDGE_PIXELS_PER_STEP + filled / FILLED_PIXELS_PER_STEP) as u64)?;
        Ok(self.budget.keep((BYTES_PER_MARK + edge * BYTES_PER_EDGE_PIXEL) as u64)?)
    }

    fn paint(&mut self, paint: &Paint<'_>, bounds: Rect) -> Decoded<()> {
        let Paint::Pattern(pattern) = paint else { return Ok(()) };
        let pixels = self.covered(bounds);
        match &**pattern {
            Pattern::Tiling(tiling) => self.tile(tiling, bounds),
            Pattern::Shading(it)
                if matches!(*it.shading.shading_type, ShadingType::RadialAxial { .. }) =>
            {
                Ok(self.budget.spend(100 + (8.0 * pixels / FILLED_PIXELS_PER_STEP) as u64)?)
            }
            Pattern::Shading(_) => self.sample(pixels, 4.0),
        }
    }

    fn sample(&mut self, pixels: f64, kept_bytes_each: f64) -> Decoded<()> {
        self.budget.spend((pixels / SAMPLED_PIXELS_PER_STEP) as u64)?;
        self.budget.borrow((8.0 * pixels) as u64)?;
        Ok(self.budget.keep((kept_bytes_each * pixels) as u64)?)
    }

    /// Each use of a pattern draws a tile anew, with every copy of the cell that reaches into it.
    fn tile(&mut self, tiling: &TilingPattern<'_>, bounds: Rect) -> Decoded<()> {
        let shown =
            (bounds.width().min(self.surface.width), bounds.height().min(self.surface.height));
        let visible = tiling.matrix.inverse().transform_rect_bbox(Size::from(shown).to_rect());
        let [a, b, c, d, ..] = tiling.matrix.as_coeffs();
        let scale = Vec2::new(a.hypot(b), c.hypot(d));
        let step = Vec2::new(tiling.x_step.abs().into(), tiling.y_step.abs().into());
        let side =
            |step: f64, visible: f64, scale: f64| (step.min(visible) * scale).ceil().max(1.0);
        let tile = Size::new(
            side(step.x, visible.width(), scale.x),
            side(step.y, visible.height(), scale.y),
        );
        let copies = (tiling.bbox.width() / step.x).ceil() * (tiling.bbox.height() / step.y).ceil();
        self.sample(tile.area(), 4.0)?;

        let (before, outer) = (self.budget, std::mem::replace(&mut self.surface, tile));
        let masks = std::mem::take(&mut self.masks);
        self.nested(self.survey.pattern_steps, |it| {
            tiling.interpret(it, Affine::scale_non_uniform(scale.x, scale.y));
        })?;
        (self.surface, self.masks) = (outer, masks);
        let (steps, bytes) = (self.budget.steps - before.steps, self.budget.kept - before.kept);
        self.budget.spend(steps.saturating_mul((copies as u64).saturating_sub(1)))?;
        self.budget.kept = before.kept;
        Ok(self.budget.borrow(bytes.saturating_mul(copies as u64))?)
    }

    fn mask(&mut self, mask: Option<&SoftMask<'_>>) -> Decoded<()> {
        let Some(mask) = mask.filter(|mask| self.masks.insert(mask.cache_key())) else {
            return Ok(());
        };
        self.sample(self.surface.area(), 1.0)?;
        let masks = std::mem::take(&mut self.masks);
        self.nested(0, |it| mask.interpret(it))?;
        self.masks = masks;
        Ok(())
    }
}

impl<'a> Device<'a> for Rehearsal<'_> {
    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, mode: &DrawMode) {
        self.attempt(|it| {
            let mut bounds = props.transform.transform_rect_bbox(path.control_box());
            it.flatten(path, props.transform)?;
            let (edge, length) = it.lengths(path, props.transform);
            if matches!(mode, DrawMode::Fill(_) | DrawMode::FillAndStroke(..)) {
                it.mark(edge, it.covered(bounds))?;
            }
            if let DrawMode::Stroke(pen) | DrawMode::FillAndStroke(_, pen) = mode {
                let [a, b, c, d, ..] = props.transform.as_coeffs();
                let scale = a.hypot(b).max(c.hypot(d));
                let width = (f64::from(pen.line_width) * scale).min(it.surface.max_side());
                bounds = bounds.inflate(width, width);
                it.mark(2.0 * (edge + width), (edge * width).min(it.covered(bounds)))?;
                let period =
                    scale * f64::from(pen.dash_array.iter().map(|it| it.abs()).sum::<f32>());
                if period >= SHORTEST_DASH_PERIOD {
                    let dashes = length / period * pen.dash_array.len() as f64 / 2.0;
                    it.budget.spend(dashes as u64)?;
                    it.budget.borrow(
                        (dashes * (BYTES_PER_DASH + width * BYTES_PER_EDGE_PIXEL)) as u64,
                    )?;
                }
            }
            it.mask(props.soft_mask.as_ref())?;
            it.paint(&props.paint, bounds)?;
            (it.topmost, it.mark_count) = (None, it.mark_count + 1);
            Ok(())
        });
    }

    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        if matches!(mode, DrawMode::Invisible) {
            return;
        }
        self.attempt(|it| {
            it.mask(props.soft_mask.as_ref())?;
            for glyph in run.glyphs() {
                match &**glyph {
                    Glyph::Outline(outline) => {
                        let bounds = (props.transform * glyph.transform()).transform_rect_bbox(EM);
                        if bounds.size().max_side() > it.surface.max_side() {
                            it.flatten(&outline.outline(), props.transform * glyph.transform())?;
                        }
                        let pixels = it.covered(bounds);
                        it.mark(4.0 * pixels.sqrt(), pixels)?;
                        it.paint(&props.paint, bounds)?;
                        if it.stand_ins.is_missing(outline) {
                            it.losses.insert(Loss::Characters);
                        }
                    }
                    Glyph::Type3(drawn) => it.nested(it.survey.glyph_steps, |it| {
                        drawn.interpret(it, props.transform, glyph.transform(), &props.paint);
                    })?,
                }
            }
            (it.topmost, it.mark_count) = (None, it.mark_count + 1);
            Ok(())
        });
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        self.attempt(|it| {
            let (size, transform) = ((image.width(), image.height()), props.transform);
            let bounds =
                transform.transform_rect_bbox(Rect::new(0.0, 0.0, size.0.into(), size.1.into()));
            pictures::measure(&image, bounds.area().ceil() as u64, &mut it.budget)?;
            it.mark(0.0, 8.0 * it.covered(bounds))?;
            if it.pictures == Pictures::Decoded {
                pictures::check(&image, &mut it.budget)?;
                if let Image::Stencil(stencil) = &image {
                    let mut pattern = None;
                    stencil.with_stencil(|_, paint| pattern = Some(paint.clone()), None);
                    if let Some(paint @ Paint::Pattern(_)) = pattern {
                        it.sample(it.surface.area(), 1.0)?;
                        it.paint(&paint, bounds)?;
                    }
                }
            }
            let is_opaque = pictures::is_opaque(&image) && !it.opaque_groups.contains(&false);
            let hides_all = is_opaque || it.mark_count == 0;
            it.topmost = (it.depth == 0 && hides_all).then_some(Placed { size, transform });
            it.picture_count += 1;
            Ok(())
        });
    }

    /// Each open clip is kept, as its overlap with the one before.
    fn push_clip_path(&mut self, clip: &ClipPath) {
        self.attempt(|it| {
            it.flatten(&clip.path, Affine::IDENTITY)?;
            let own = it.lengths(&clip.path, Affine::IDENTITY).0;
            let (outer, bytes) = it.clips.last().copied().unwrap_or_default();
            let edge = own.max(outer);
            let bytes = bytes + BYTES_PER_MARK + edge * BYTES_PER_EDGE_PIXEL;
            it.clips.push((edge, bytes));
            it.budget.spend((edge / EDGE_PIXELS_PER_STEP) as u64)?;
            // They share a buffer that doubles.
            Ok(it.budget.borrow((3.0 * bytes) as u64)?)
        });
    }

    fn push_transparency_group(
        &mut self,
        alpha: f32,
        mask: Option<SoftMask<'a>>,
        blend: BlendMode,
        _: bool,
        _: bool,
    ) {
        self.opaque_groups.push(alpha >= 1.0 && mask.is_none() && blend == BlendMode::Normal);
        self.attempt(|it| it.mark(0.0, 0.0).and_then(|()| it.mask(mask.as_ref())));
    }

    fn pop_clip(&mut self) {
        self.clips.pop();
    }

    fn pop_transparency_group(&mut self) {
        self.opaque_groups.pop();
    }
}
