//! The embedder's second step: text embeddings, with the features of the views merged in.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::{Encoders, Features, InputsEmbedder, Plan, Span};
use crate::backend::tensor::TokenInputs;
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::image::{Player, RgbImage};

/// The views of one plan's pictures, as far as they are encoded and still needed.
#[derive(Default)]
pub(crate) struct Views {
    /// The picture that was cut last, and its views' pixels in each frame so far.
    cut: Option<(usize, Vec<Vec<RgbImage>>)>,
    player: Player,
    /// By picture and view.
    features: BTreeMap<(usize, usize), Arc<Features>>,
}

impl Views {
    /// The first span among these tokens whose view is not encoded.
    pub(crate) fn missing<'a>(&self, plan: &'a Plan, tokens: &Range<usize>) -> Option<&'a Span> {
        plan.spans_among(tokens).find(|span| !self.features.contains_key(&(span.image, span.view)))
    }

    /// How many of the plan's views come before the first that is missing from this token on, and
    /// how many it has. A view may fill several spans.
    pub(crate) fn progress(&self, plan: &Plan, token: usize) -> (usize, usize) {
        let count = |end| {
            BTreeSet::from_iter(plan.spans_among(&(0..end)).map(|it| (it.image, it.view))).len()
        };
        let next = self.missing(plan, &(token..usize::MAX));
        (count(next.map_or(usize::MAX, |span| span.tokens.start)), count(usize::MAX))
    }

    /// One piece of work towards a span's features: playing its animation, cutting its picture, or
    /// encoding its view.
    pub(crate) fn advance(
        &mut self,
        (embedder, encoders): (&dyn InputsEmbedder, &Encoders),
        plan: &Plan,
        span: &Span,
        cancel: &Cancel,
    ) -> Result<()> {
        cancel.check()?;
        let vision = embedder.vision().expect("only a family with vision plans spans");
        let (source, layout) = &plan.images[span.image];
        self.cut.take_if(|(image, _)| *image != span.image);
        let uncut = || (span.image, vec![Vec::new(); layout.views.len()]);
        let (_, views) = self.cut.get_or_insert_with(uncut);
        if views[span.view].len() < source.frame_count() {
            return source.cut_further((vision, layout), views, &mut self.player, cancel);
        }
        let frames = &views[span.view];
        let features = encoders.features.get_or_encode(frames, || match vision.clips() {
            Some(rule) if frames.len() > 1 => rule.encode_together(frames, encoders, cancel),
            _ => vision.encode(&frames[0], encoders, cancel),
        })?;
        let expected = (span.size.tokens, embedder.decoder().width);
        if features.embeddings.dim() != expected {
            bail!(
                InvalidModel,
                "the vision graph gives features of shape {:?} where config.json calls for \
                 {expected:?}; check that both belong to one model",
                features.embeddings.dim()
            );
        }
        self.features.insert((span.image, span.view), features);
        Ok(())
    }

    /// The decoder's inputs for some tokens of the plan and of the `answer` that follows it. This
    /// first encodes any of their views that are missing.
    pub(crate) fn embed(
        &mut self,
        model @ (embedder, encoders): (&dyn InputsEmbedder, &Encoders),
        (plan, answer): (&Plan, &[u32]),
        tokens: Range<usize>,
        cancel: &Cancel,
    ) -> Result<TokenInputs> {
        while let Some(span) = self.missing(plan, &tokens) {
            self.advance(model, plan, span, cancel)?;
        }
        let ids = plan.ids.iter().chain(answer).skip(tokens.start).take(tokens.len());
        let positions = plan.positions_of(tokens.clone());
        // The token that features replace may have no row in the table.
        let ids = ids.map(|&id| if (id as usize) < embedder.decoder().vocabulary { id } else { 0 });
        let mut inputs = encoders.text(&Vec::from_iter(ids), positions, cancel)?;
        for span in plan.spans_among(&tokens) {
            let shared = span.tokens.start.max(tokens.start)..span.tokens.end.min(tokens.end);
            let from = |start: usize| shared.start - start..shared.end - start;
            let Features { embeddings, extras } = &*self.features[&(span.image, span.view)];
            if embeddings.ncols() != inputs.embeddings.ncols() {
                bail!(InvalidModel, "the model's text and vision embeddings differ in width");
            }
            let rows = from(span.tokens.start);
            let rows = span.first_row + rows.start..span.first_row + rows.end;
            inputs.set_values(from(tokens.start), (embeddings, extras), rows);
            if span.two_way {
                inputs.two_way.push(from(tokens.start));
            }
        }
        Ok(inputs)
    }

    /// Frees the pictures that end before this token.
    pub(crate) fn forget_before(&mut self, plan: &Plan, token: usize) {
        let next = plan.spans_among(&(token..usize::MAX)).next();
        let first = next.map_or(usize::MAX, |span| span.image);
        self.features.retain(|&(image, _), _| image >= first);
        self.cut.take_if(|(image, _)| *image < first);
        if next.is_none() {
            self.player.stop();
        }
    }
}
