//! Reading a page's instructions and all that they use, without carrying them out. A form is read
//! once, and counted as often as it is drawn.

use std::collections::{HashMap, HashSet};

use hayro::hayro_syntax::content::TypedIter;
use hayro::hayro_syntax::content::ops::TypedInstruction as Op;
use hayro::hayro_syntax::object::{Array, Dict, MaybeRef, Name, ObjRef, Object, Stream};
use hayro::hayro_syntax::page::{Page, Resources};
use hayro::hayro_syntax::xref::XRef;

use super::budget::{Budget, REMEDY, check_nesting};
use super::loss::{Loss, Losses};
use super::{fields, streams};
use crate::image::fault::{Decoded, Fault};
use crate::limits::PDF_STREAM_BYTES;
use crate::limits::memory::check_memory;

/// The parser stops without a word at what it cannot read, so it has to reach this.
const LAST_OPERATOR: &[u8] = b"ocelliEnd";
const BYTES_PER_STEP: u64 = 32;
/// Finding, unpacking and clipping a form.
const STEPS_PER_CALL: u64 = 16;
/// The most that the interpreter holds for a piece of a path, a character or a saved state.
const PENDING_BYTES: u64 = 768;
/// Levels of dictionaries and arrays in a font, colour space or function.
const RESOURCE_DEPTH: usize = 100;
/// What leads away from a resource, is never drawn, or is surveyed as instructions.
const OTHER_KEYS: [&[u8]; 10] = [
    b"Alternates",
    b"CharProcs",
    b"G",
    b"Metadata",
    b"OC",
    b"OPI",
    b"P",
    b"Parent",
    b"PieceInfo",
    b"Resources",
];

#[derive(Default)]
pub(super) struct Survey {
    pub(super) budget: Budget,
    /// Steps of the longest tiling pattern, and of the longest glyph of a Type 3 font. How often
    /// those are drawn shows only in the rehearsal.
    pub(super) pattern_steps: u64,
    pub(super) glyph_steps: u64,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    steps: u64,
    levels: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Colours,
    Font,
    Pattern,
    Shading,
    State,
    XObject,
}

struct Surveyor<'a> {
    survey: Survey,
    losses: Losses,
    xref: &'a XRef,
    checked: HashSet<ObjRef>,
    /// The steps spent on checks, which drawing a form again does not repeat.
    check_steps: u64,
    /// By where a stream and the resources that it sees lie in memory.
    costs: HashMap<[*const u8; 7], Cost>,
}

impl Survey {
    pub(super) fn of(page: &Page<'_>) -> Decoded<(Self, Losses)> {
        let (survey, losses, checked, costs) = Default::default();
        let mut surveyor =
            Surveyor { survey, losses, xref: page.xref(), checked, check_steps: 0, costs };
        surveyor.instructions(page.page_stream().unwrap_or_default(), page.resources(), 0)?;
        for annotation in fields::annotations(page) {
            surveyor.survey.budget.spend(STEPS_PER_CALL)?;
            if let Some(appearance) = fields::appearance(&annotation) {
                surveyor.form(&appearance, page.resources(), 1)?;
            }
        }
        Ok((surveyor.survey, surveyor.losses))
    }
}

/// The bytes of a page's own instructions. The parser may unpack them only after this.
pub(super) fn content_length(page: &Page<'_>) -> Decoded<usize> {
    let (mut length, mut room) = (0, PDF_STREAM_BYTES);
    let mut add = |part: Option<Object<'_>>| {
        match part {
            Some(Object::Stream(stream)) => {
                let (bytes, handled) = streams::read(&stream, room)?;
                (length, room) = (length + bytes.len(), room.saturating_sub(handled));
            }
            Some(Object::Null(_)) => {}
            _ => return Err(Fault::damaged("the page's content is missing")),
        }
        Ok(())
    };
    match page.raw().get("Contents") {
        Some(Object::Array(parts)) => {
            let mut resolved = parts.iter();
            parts.raw_iter().try_for_each(|_| add(resolved.next()))?;
        }
        None if !page.raw().contains_key("Contents") => {}
        one => add(one)?,
    }
    check_memory(4 * length as u64, "the PDF page", REMEDY)?;
    Ok(length)
}

/// The renderer paints nothing with a pattern that lacks these, or repeats too closely.
fn can_tile(pattern: &Dict<'_>) -> bool {
    let advances = |key| pattern.get::<f32>(key).is_some_and(|step| step.abs() > 1.0 / 256.0);
    advances("XStep")
        && advances("YStep")
        && pattern.contains_key("BBox")
        && pattern.contains_key("PaintType")
}

impl<'a> Surveyor<'a> {
    fn instructions(
        &mut self,
        bytes: &[u8],
        resources: &Resources<'a>,
        depth: usize,
    ) -> Decoded<Cost> {
        let start = self.drawing_steps();
        self.survey.budget.spend(STEPS_PER_CALL + bytes.len() as u64 / BYTES_PER_STEP)?;
        self.survey.budget.keep(3 * bytes.len() as u64)?;
        self.check_memory_for(bytes.len())?;
        let marked = [bytes, b"\n", LAST_OPERATOR].concat();
        let mut operations = TypedIter::new(&marked);
        let mut used = HashMap::<(Kind, Vec<u8>), Cost>::new();
        let (mut levels, mut path, mut saved, mut most_pending) = (0, 0, 0_u64, 0);
        let (mut is_whole, mut allows_unknown) = (false, false);
        while let Some(operation) = operations.next() {
            let (mut text, mut named) = (0, None);
            is_whole = false;
            match operation {
                Op::MoveTo(_) | Op::LineTo(_) | Op::RectPath(_) | Op::ClosePath(_) => path += 1,
                Op::CubicTo(_) | Op::CubicStartTo(_) | Op::CubicEndTo(_) => path += 1,
                Op::StrokePath(_) | Op::CloseAndStrokePath(_) | Op::EndPath(_) => path = 0,
                Op::FillPathNonZero(_) | Op::FillPathEvenOdd(_) => path = 0,
                Op::FillAndStrokeNonZero(_) | Op::FillAndStrokeEvenOdd(_) => path = 0,
                Op::CloseFillAndStrokeNonZero(_) | Op::CloseFillAndStrokeEvenOdd(_) => path = 0,
                Op::SaveState(_) => saved += 1,
                Op::RestoreState(_) => saved = saved.saturating_sub(1),
                Op::ShowText(shown) => text = shown.0.as_bytes().len(),
                Op::ShowTexts(shown) => text = shown.0.data().len(),
                Op::NextLineAndShowText(shown) => text = shown.0.as_bytes().len(),
                Op::ShowTextWithParameters(shown) => text = shown.2.as_bytes().len(),
                Op::XObject(it) => named = Some((Kind::XObject, it.0)),
                Op::TextFont(it) => named = Some((Kind::Font, it.0)),
                Op::SetGraphicsState(it) => named = Some((Kind::State, it.0)),
                Op::Shading(it) => named = Some((Kind::Shading, it.0)),
                Op::ColorSpaceStroke(it) => named = Some((Kind::Colours, it.0)),
                Op::ColorSpaceNonStroke(it) => named = Some((Kind::Colours, it.0)),
                Op::StrokeColorNamed(it) => named = it.1.map(|name| (Kind::Pattern, name)),
                Op::NonStrokeColorNamed(it) => named = it.1.map(|name| (Kind::Pattern, name)),
                Op::InlineImage(it) => self.picture(it.0.dict(), resources)?,
                Op::BeginCompatibility(_) => allows_unknown = true,
                Op::EndCompatibility(_) => allows_unknown = false,
                Op::Fallback(operator) if **operator == *LAST_OPERATOR => is_whole = true,
                Op::Fallback(_) if !allows_unknown => drop(self.losses.insert(Loss::Instructions)),
                _ => {}
            }
            most_pending = most_pending.max(path + saved + text as u64);
            self.survey.budget.spend(1 + text as u64)?;
            let Some((kind, name)) = named else { continue };
            let cost = match used.get(&(kind, name.to_vec())) {
                Some(&cost) => self.survey.budget.spend(cost.steps).map(|()| cost)?,
                None => self.named(kind, name, resources, depth + 1)?,
            };
            used.insert((kind, name.to_vec()), cost);
            levels = levels.max(cost.levels);
        }
        if !is_whole {
            return Err(Fault::damaged("the page's instructions break off"));
        }
        self.survey.budget.borrow(most_pending * PENDING_BYTES)?;
        Ok(Cost { steps: self.drawing_steps() - start, levels: levels + 1 })
    }

    /// Checks a resource, and returns what each further use of it costs.
    fn named(
        &mut self,
        kind: Kind,
        name: &Name<'_>,
        resources: &Resources<'a>,
        depth: usize,
    ) -> Decoded<Cost> {
        let list = match kind {
            Kind::Colours => &resources.color_spaces,
            Kind::Font => &resources.fonts,
            Kind::Pattern => &resources.patterns,
            Kind::Shading => &resources.shadings,
            Kind::State => &resources.ext_g_states,
            Kind::XObject => &resources.x_objects,
        };
        let Some(object) = list.get::<Object<'a>>(name) else {
            if list.contains_key(name) {
                return Err(Fault::damaged("something that the page draws is missing"));
            }
            match kind {
                Kind::Colours if name.starts_with(b"Device") || **name == *b"Pattern" => {}
                Kind::Font => drop(self.losses.insert(Loss::Font)),
                _ => drop(self.losses.insert(Loss::Resource)),
            }
            return Ok(Cost::default());
        };
        match (kind, object) {
            (Kind::XObject, Object::Stream(stream)) => {
                match stream.dict().get::<Name<'_>>("Subtype").as_deref() {
                    Some(b"Form") => return self.form(&stream, resources, depth),
                    Some(b"Image") => self.picture(stream.dict(), resources)?,
                    _ => drop(self.losses.insert(Loss::Resource)),
                }
            }
            (Kind::XObject, _) => return Err(Fault::damaged("a picture or form has no content")),
            (Kind::Pattern, Object::Stream(stream)) => {
                let cost = self.stream(&stream, &Resources::new(Dict::empty()), depth)?;
                self.survey.pattern_steps = self.survey.pattern_steps.max(cost.steps);
                if !can_tile(stream.dict()) {
                    self.losses.insert(Loss::Resource);
                }
                return Ok(Cost { steps: 0, ..cost });
            }
            (Kind::Font, Object::Dict(font)) => return self.font(&font, resources, depth),
            (Kind::State, Object::Dict(state)) => {
                self.entries(&state, 0)?;
                let font = state.get::<Array<'a>>("Font");
                if let Some(font) = font.and_then(|font| font.flex_iter().next::<Dict<'a>>()) {
                    self.font(&font, resources, depth)?;
                }
                if let Some(mask) = state.get::<Dict<'a>>("SMask").and_then(|mask| mask.get("G")) {
                    return self.form(&mask, resources, depth);
                }
            }
            (_, object) => {
                self.resource(list.get_raw(name).unwrap_or(MaybeRef::NotRef(object)), 0)?
            }
        }
        Ok(Cost::default())
    }

    fn form(
        &mut self,
        form: &Stream<'a>,
        inherited: &Resources<'a>,
        depth: usize,
    ) -> Decoded<Cost> {
        if form.dict().get::<[f32; 4]>("BBox").is_none() && !form.raw_data().is_empty() {
            self.losses.insert(Loss::Resource);
        }
        if let Some(group) = form.dict().get_raw("Group") {
            self.resource(group, 0)?;
        }
        self.stream(form, inherited, depth)
    }

    fn stream(
        &mut self,
        stream: &Stream<'a>,
        inherited: &Resources<'a>,
        depth: usize,
    ) -> Decoded<Cost> {
        check_nesting(depth)?;
        let own = stream.dict().get("Resources").map(Resources::new);
        let seen = own.as_ref().unwrap_or(inherited);
        let Resources { ext_g_states, fonts, color_spaces, x_objects, patterns, shadings, .. } =
            seen;
        let key = [stream.dict(), ext_g_states, fonts, color_spaces, x_objects, patterns, shadings]
            .map(|dict| dict.data().as_ptr());
        if let Some(&cost) = self.costs.get(&key) {
            check_nesting(depth + cost.levels - 1)?;
            return Ok(self.survey.budget.spend(cost.steps).map(|()| cost)?);
        }
        let (bytes, handled) = streams::read(stream, PDF_STREAM_BYTES)?;
        let unpacking = (handled - bytes.len() as u64) / BYTES_PER_STEP;
        self.survey.budget.spend(unpacking)?;
        let mut cost = self.instructions(&bytes, seen, depth)?;
        cost.steps += unpacking;
        self.costs.insert(key, cost);
        Ok(cost)
    }

    fn font(&mut self, font: &Dict<'a>, inherited: &Resources<'a>, depth: usize) -> Decoded<Cost> {
        self.entries(font, 0)?;
        let own = font.get("Resources").map(Resources::new);
        let (glyphs, mut levels) = (font.get::<Dict<'a>>("CharProcs").unwrap_or_default(), 0);
        for name in glyphs.keys() {
            let glyph = glyphs.get(name).ok_or_else(|| Fault::damaged("a font lacks a glyph"))?;
            let cost = self.stream(&glyph, own.as_ref().unwrap_or(inherited), depth)?;
            self.survey.glyph_steps = self.survey.glyph_steps.max(cost.steps);
            self.check_steps += cost.steps;
            levels = levels.max(cost.levels);
        }
        Ok(Cost { steps: 0, levels })
    }

    /// All but the pixels, which wait until the page is drawn.
    fn picture(&mut self, picture: &Dict<'_>, resources: &Resources<'a>) -> Decoded<()> {
        if super::pictures::stated_size(picture).is_none() {
            return Err(Fault::damaged("a picture has no size"));
        }
        let masks = ["SMask", "Mask"].map(|key| picture.get::<Stream<'_>>(key));
        for dict in masks.iter().flatten().map(Stream::dict).chain([picture]) {
            for key in ["CS", "ColorSpace", "DP", "DecodeParms"] {
                let named =
                    dict.get::<Name<'_>>(key).and_then(|it| resources.color_spaces.get_raw(it));
                named.map_or(Ok(()), |colours| self.resource(colours, 0))?;
                dict.get_raw(key).map_or(Ok(()), |value| self.resource(value, 0))?;
            }
        }
        Ok(())
    }

    /// Checks every stream that a font, colour space, shading or function leads to.
    fn resource(&mut self, value: MaybeRef<Object<'_>>, depth: usize) -> Decoded<()> {
        self.spend_on_check(1)?;
        if depth > RESOURCE_DEPTH {
            return Err(Fault::damaged("a font or colour space is nested without end"));
        }
        match value {
            MaybeRef::Ref(id) if !self.checked.insert(id) => {}
            MaybeRef::Ref(id) => match self.xref.get(id.into()) {
                Some(object) => self.resource(MaybeRef::NotRef(object), depth)?,
                None => drop(self.losses.insert(Loss::Resource)),
            },
            MaybeRef::NotRef(Object::Array(items)) => {
                items.raw_iter().try_for_each(|item| self.resource(item, depth + 1))?;
            }
            MaybeRef::NotRef(Object::Dict(dict)) => self.entries(&dict, depth)?,
            MaybeRef::NotRef(Object::Stream(stream)) => {
                let handled = streams::unpack(&stream, PDF_STREAM_BYTES)?.handled;
                self.spend_on_check(handled / BYTES_PER_STEP)?;
                self.survey.budget.keep(4 * handled)?;
                self.entries(stream.dict(), depth)?;
            }
            MaybeRef::NotRef(_) => {}
        }
        Ok(())
    }

    fn entries(&mut self, dict: &Dict<'_>, depth: usize) -> Decoded<()> {
        let keys = dict.keys().filter(|key| !OTHER_KEYS.contains(&&**key));
        keys.filter_map(|key| dict.get_raw(key))
            .try_for_each(|value| self.resource(value, depth + 1))
    }

    fn spend_on_check(&mut self, steps: u64) -> Decoded<()> {
        self.check_steps += steps;
        Ok(self.survey.budget.spend(steps)?)
    }

    fn drawing_steps(&self) -> u64 {
        self.survey.budget.steps - self.check_steps
    }

    /// A trial for every glyph would take longer than the glyph.
    fn check_memory_for(&self, bytes: usize) -> Decoded<()> {
        if bytes > 1 << 20 {
            self.survey.budget.check_memory()?;
        }
        Ok(())
    }
}
