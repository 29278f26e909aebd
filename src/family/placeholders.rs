//! Spelling pictures and clips out, where a prompt has their placeholders.

use super::clips::{AsPictures, Clips};
use super::visual::Visual;
use super::{PlanOptions, Vision};
use crate::error::{Result, bail};

/// Returns the visuals in the order of the text.
pub(super) fn expand(
    text: &mut String,
    vision: &dyn Vision,
    visuals: Vec<Visual>,
    options: &PlanOptions,
) -> Result<Vec<Visual>> {
    let as_pictures = AsPictures(vision);
    let rule: &dyn Clips = vision.clips().unwrap_or(&as_pictures);
    let own = rule.clip_placeholder().filter(|_| visuals.iter().any(Visual::is_clip));
    let (clips, others) = visuals.into_iter().partition(|it| own.is_some() && it.is_clip());
    let mut places = find(text, [vision.placeholder(), vision.raw_placeholder()], others, options)?;
    if let Some(own) = own {
        places.extend(find(text, [own.text, own.raw], clips, options)?);
        places.sort_by_key(|(place, _)| place.start);
    }

    let (mut expanded, mut done, mut counts) = (String::new(), 0, [0; 2]);
    for (place, visual) in &places {
        let index = &mut counts[usize::from(visual.is_clip())];
        let spelt = match visual {
            Visual::Picture(_, layout) => vision.spell(layout, *index, &options.images),
            Visual::Clip(clip) => rule.spell_clip(clip, *index, &options.images),
        };
        expanded.extend([&text[done..place.start], &spelt]);
        (done, *index) = (place.end, *index + 1);
    }
    *text = expanded + &text[done..];
    Ok(places.into_iter().map(|(_, visual)| visual).collect())
}

/// Each visual with the bytes of its placeholder.
fn find(
    text: &str,
    [placeholder, raw_placeholder]: [&str; 2],
    visuals: Vec<Visual>,
    options: &PlanOptions,
) -> Result<Vec<(std::ops::Range<usize>, Visual)>> {
    let places = text.match_indices(placeholder).map(|(at, _)| at..at + placeholder.len());
    let places = Vec::from_iter(places);
    if places.len() != visuals.len() {
        let (one, several) = match visuals.iter().filter(|it| it.is_clip()).count() {
            0 => ("picture", "pictures"),
            clips if clips == visuals.len() => ("clip", "clips"),
            _ => ("picture or clip", "pictures and clips"),
        };
        let remedy = match options.raw {
            true => format!("write {raw_placeholder} where each {one} belongs"),
            false => {
                format!("the model's chat template may take {several} only in the user's turns")
            }
        };
        bail!(
            InvalidArgument,
            "the prompt has {placeholder} {} times for {} {several}; {remedy}",
            places.len(),
            visuals.len()
        );
    }
    Ok(places.into_iter().zip(visuals).collect())
}
