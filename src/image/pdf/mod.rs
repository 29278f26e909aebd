//! PDF pages, drawn by `hayro`.
//!
//! The renderer has no limits, and passes over what it cannot read. So it sees a file only after
//! `structure`, and draws a page only after `survey` and `rehearsal`.

mod budget;
mod canvas;
mod fields;
mod glyphs;
mod loss;
mod pictures;
mod rehearsal;
mod streams;
mod structure;
mod survey;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};

use ::image::RgbImage;
use hayro::hayro_interpret::InterpreterSettings;
use hayro::hayro_syntax::Pdf;
use hayro::hayro_syntax::page::Page;
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::vello_cpu::{Pixmap, RasterizerSettings, RenderContext, Resources, TargetInit};
use hayro::{RenderCache, RenderSettings, render_into};

use self::canvas::Canvas;
use self::fields::Fields;
use self::loss::{Loss, Losses};
use self::rehearsal::{Pictures, Rehearsal};
use self::structure::Bytes;
use self::survey::Survey;
use super::bounds::{area, check_size};
use super::decode::guarded;
use super::fault::{Decoded, Fault};
use super::format::Format;
use crate::concurrency::threads::lock;
use crate::error::Result;

/// The parser keeps the instructions of every page that it has read. Past this many bytes of them
/// it is replaced, which is seldom enough for the time to stay linear.
const KEPT_BYTES: usize = 8 << 20;

pub(super) struct Document {
    bytes: Arc<Bytes>,
    parser: Mutex<Parser>,
    pages: Vec<Sheet>,
}

struct Parser {
    pdf: Arc<Pdf>,
    kept_pages: HashSet<usize>,
    kept_bytes: usize,
}

struct Sheet {
    /// For a page that has no plan, and so will not be drawn.
    nominal_size: (u32, u32),
    plan: OnceLock<Result<Plan>>,
}

/// What a page's instructions tell, before any of its pictures is decoded.
struct Plan {
    canvas: Canvas,
    survey: Survey,
    losses: Losses,
}

impl Document {
    pub(super) fn open(file: Vec<u8>) -> Result<Self> {
        guarded(Format::Pdf, || {
            let bytes = Arc::new(structure::checked(file)?);
            let pdf = structure::parse(&bytes)?;
            let pages = Vec::from_iter(pdf.pages().iter().map(|page| Sheet {
                nominal_size: Canvas::of_drawing(page).size,
                plan: OnceLock::new(),
            }));
            Ok(Self { bytes, parser: Mutex::new(Parser::new(pdf)), pages })
        })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.bytes.whole()
    }

    pub(super) fn page_count(&self) -> usize {
        self.pages.len()
    }

    pub(super) fn size(&self, index: usize) -> (u32, u32) {
        self.plan(index).map_or(self.pages[index].nominal_size, |plan| plan.canvas.size)
    }

    /// What `render` leaves out of a page. Any other fault is for `render` to report.
    pub(super) fn losses(&self, index: usize) -> Option<String> {
        let losses = &self.plan(index).ok()?.losses;
        let names = Vec::from_iter(losses.iter().map(|loss| loss.description()));
        (!names.is_empty()).then(|| names.join("; "))
    }

    pub(super) fn render(&self, index: usize) -> Result<RgbImage> {
        let Plan { canvas, survey, .. } = self.plan(index)?;
        check_size(canvas.size)?;
        self.with_page(index, |page| {
            let mut budget = Rehearsal::run(page, canvas, survey, Pictures::Decoded)?.budget;
            budget.keep(8 * area(canvas.size))?;
            budget.check_memory()?;
            draw(page, canvas)
        })
    }

    fn plan(&self, index: usize) -> Result<&Plan> {
        let plan = self.pages[index].plan.get_or_init(|| self.with_page(index, Plan::of));
        plan.as_ref().map_err(Clone::clone)
    }

    fn with_page<T>(&self, index: usize, work: impl FnOnce(&Page<'_>) -> Decoded<T>) -> Result<T> {
        guarded(Format::Pdf, || {
            let pdf = {
                let mut parser = lock(&self.parser);
                if parser.kept_bytes > KEPT_BYTES && !parser.kept_pages.contains(&index) {
                    *parser = Parser::new(structure::parse(&self.bytes)?);
                }
                parser.pdf.clone()
            };
            let page = &pdf.pages()[index];
            let length = survey::content_length(page)?;
            let mut parser = lock(&self.parser);
            if parser.kept_pages.insert(index) {
                parser.kept_bytes += length;
            }
            drop(parser);
            work(page)
        })
    }
}

impl Parser {
    fn new(pdf: Pdf) -> Self {
        Self { pdf: Arc::new(pdf), kept_pages: HashSet::new(), kept_bytes: 0 }
    }
}

impl Plan {
    fn of(page: &Page<'_>) -> Decoded<Self> {
        canvas::check_box(page)?;
        let (survey, mut losses) = Survey::of(page)?;
        let drawing = Canvas::of_drawing(page);
        let rehearsal = Rehearsal::run(page, &drawing, &survey, Pictures::Measured)?;
        let fields = Fields::of(page)?;
        let scan = rehearsal.lone_picture().filter(|_| fields.is_empty());
        let canvas = match scan.and_then(|scan| drawing.of_scan(scan)) {
            Some(canvas) => canvas,
            None => canvas::check_length(page).map(|()| drawing)?,
        };
        losses.extend(rehearsal.losses.into_iter().chain(fields.losses));
        Ok(Self { canvas, survey, losses })
    }
}

fn draw(page: &Page<'_>, canvas: &Canvas) -> Decoded<RgbImage> {
    let (width, height) = canvas.size;
    let mut context = RenderContext::new(width as u16, height as u16);
    // Hinting suits a screen, and a model resizes the page.
    let style = RenderSettings { hinting: false, ..Default::default() };
    let (settings, warnings) = loss::listening();
    render_into(page, &RenderCache::new(), &settings, &style, &mut context, canvas.transform);
    if lock(&warnings).contains(&Loss::Picture) {
        return Err(pictures::undecodable());
    }
    if let Some(overlay) = Fields::of(page)?.into_overlay(page) {
        let overlay = Pdf::new(overlay).map_err(Fault::damaged)?;
        let (page, settings) = (&overlay.pages()[0], InterpreterSettings::default());
        render_into(page, &RenderCache::new(), &settings, &style, &mut context, canvas.transform);
    }
    context.flush();
    let mut pixmap = Pixmap::new(context.width(), context.height());
    let on_white =
        RasterizerSettings { target_init: TargetInit::Clear(WHITE), ..Default::default() };
    context.render_with(&mut pixmap, &mut Resources::default(), on_white);
    drop(context);
    let mut picture = RgbImage::new(width, height);
    for (to, from) in picture.as_chunks_mut().0.iter_mut().zip(pixmap.data()) {
        *to = [from.r, from.g, from.b];
    }
    Ok(picture)
}
