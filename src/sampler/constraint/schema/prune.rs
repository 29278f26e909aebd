//! Removes the shapes that no value has, so that the parser never starts what it cannot finish.

use crate::sampler::constraint::shape::{Kind, ROOT, Shape, ShapeId, UnionId};

/// The error is the innermost union that leaves the root without a value.
pub(super) fn prune(shapes: &mut [Shape], unions: &mut [Vec<ShapeId>]) -> Result<(), UnionId> {
    let (mut has_value, mut is_inhabited) = (vec![false; shapes.len()], vec![false; unions.len()]);
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        // Inner unions come later, so this order needs few rounds.
        for (union, members) in unions.iter().enumerate().rev() {
            for &shape in members {
                has_value[shape] =
                    has_value[shape] || can_be_written(&shapes[shape].kind, &is_inhabited);
                has_grown |= has_value[shape] && !std::mem::replace(&mut is_inhabited[union], true);
            }
        }
    }
    if !is_inhabited[ROOT] {
        let inner = |&union: &UnionId| {
            let mut needed = unions[union].iter().flat_map(|&shape| needs(&shapes[shape].kind));
            needed.find(|&inner| inner > union && !is_inhabited[inner])
        };
        return Err(std::iter::successors(Some(ROOT), inner).last().unwrap_or(ROOT));
    }
    unions.iter_mut().for_each(|members| members.retain(|&shape| has_value[shape]));
    for shape in shapes {
        match &mut shape.kind {
            Kind::Array(array) => {
                let barred =
                    array.prefix.iter().chain([&array.rest]).position(|&item| !is_inhabited[item]);
                array.count.most = array.count.most.min(barred.unwrap_or(usize::MAX));
            }
            Kind::Object(object) => {
                let barred =
                    object.properties.extract_if(.., |property| !is_inhabited[property.value]);
                object.barred.extend(barred.map(|property| property.name));
                object.extras.retain(|&(_, value)| is_inhabited[value]);
            }
            Kind::Words(_) | Kind::Number(_) | Kind::Text(_) => {}
        }
    }
    Ok(())
}

/// The unions of which any value of this kind holds one.
fn needs(kind: &Kind) -> Vec<UnionId> {
    match kind {
        Kind::Array(array) => {
            array.prefix.iter().chain([&array.rest]).take(array.count.least).copied().collect()
        }
        Kind::Object(object) => {
            object.properties.iter().filter(|p| p.is_required).map(|p| p.value).collect()
        }
        Kind::Words(_) | Kind::Number(_) | Kind::Text(_) => Vec::new(),
    }
}

fn can_be_written(kind: &Kind, is_inhabited: &[bool]) -> bool {
    let needed = needs(kind);
    let has_room = match kind {
        Kind::Array(array) => array.count.least <= array.count.most,
        Kind::Object(object) => {
            let declared = object.properties.iter().filter(|property| is_inhabited[property.value]);
            let has_extras = object.extras.iter().any(|&(_, value)| is_inhabited[value]);
            object.count.least.max(needed.len()) <= object.count.most
                && (has_extras || declared.count() >= object.count.least)
        }
        Kind::Words(_) | Kind::Number(_) | Kind::Text(_) => true,
    };
    has_room && needed.into_iter().all(|union| is_inhabited[union])
}
