//! The embedder's first step: token ids, positions and image spans, without weights or engines.

use std::ops::Range;

use ndarray::Array2;

use super::{ImageLayout, ImageOptions, InputsEmbedder, Run, View, Vision};
use crate::error::{Result, bail, error};
use crate::feedback::Warning;
use crate::image::Image;
use crate::limits::VIEW_PIXELS;
use crate::storage::hash::{Hash, hash};
use crate::text::{ChatOptions, Message, PromptText, Tokenizer, with_results_paired};

#[derive(Default)]
pub(crate) struct PlanOptions {
    pub(crate) raw: bool,
    /// Refuses a prompt that is far longer than the context, without tokenising all of it.
    pub(crate) must_fit: bool,
    pub(crate) images: ImageOptions,
    pub(crate) chat: ChatOptions,
}

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) ids: Vec<u32>,
    /// `[tokens, axes]`.
    pub(crate) positions: Array2<i64>,
    pub(crate) images: Vec<(Image, ImageLayout)>,
    /// In the order of their tokens.
    pub(crate) spans: Vec<Span>,
    /// What of the messages the model will not see.
    pub(crate) warnings: Vec<Warning>,
}

/// The tokens that some rows of one view's features fill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) tokens: Range<usize>,
    pub(crate) image: usize,
    pub(crate) view: usize,
    pub(crate) first_row: usize,
    pub(crate) size: View,
    /// Of the picture and of how it is cut: equal hashes mean equal features.
    pub(crate) content: Hash,
    /// Its tokens attend to each other in both directions, so they must run in one step.
    pub(crate) two_way: bool,
}

impl dyn InputsEmbedder {
    /// Renders the template, so it needs the large stack.
    pub(crate) fn plan(
        &self,
        tokenizer: &Tokenizer,
        messages: &[Message],
        options: &PlanOptions,
    ) -> Result<Plan> {
        // It may move results, and with them their pictures.
        let has_tools = !options.raw && messages.iter().any(Message::is_about_tools);
        let paired = has_tools.then(|| with_results_paired(messages)).transpose()?;
        let messages = paired.as_deref().unwrap_or(messages);
        let images = self.lay_out_what_fits(messages, options)?;
        let mut prompt = match options.raw {
            true => tokenizer.raw_prompt(messages),
            false => tokenizer.chat_prompt(messages, &options.chat),
        }?;
        if let Some(vision) = self.vision() {
            expand(&mut prompt, vision, &images, options)?;
        }
        if options.must_fit && tokenizer.is_far_over(&prompt, self.decoder().context()) {
            let context = self.decoder().context_in_words();
            bail!(
                ContextOverflow,
                "the prompt is over twice as long as {context}; shorten the prompt"
            );
        }
        let ids = tokenizer.encode(&prompt)?;
        let spans = match self.vision() {
            Some(vision) => self.spans(vision, tokenizer, &ids, &images)?,
            None => Vec::new(),
        };
        self.check_ids(&ids, &spans, tokenizer)?;
        let earlier = messages.iter().flat_map(|message| message.warnings.clone());
        let omitted = images.iter().filter_map(|(image, _)| image.omitted());
        let omitted = omitted.map(|message| Warning::about_request("dropped_frames", message));
        let warnings = earlier.chain(omitted).chain(prompt.warnings).collect();
        Ok(Plan { positions: self.positions(ids.len(), &spans), ids, images, spans, warnings })
    }

    /// How a picture is cut, which needs no tokenizer.
    pub(crate) fn lay_out(&self, image: &Image, options: &PlanOptions) -> Result<ImageLayout> {
        let Some(vision) = self.vision() else {
            let other = "use a vision-language model such as HuggingFaceTB/SmolVLM-256M-Instruct";
            let remedy = self.how_to_add_a_tower().unwrap_or(other);
            bail!(
                InvalidArgument,
                "this model reads only text; leave the pictures out, or {remedy}"
            );
        };
        options.images.check(vision)?;
        let (width, height) = (image.width(), image.height());
        let layout = vision.lay_out((width, height), &options.images)?;
        let pixels = layout.views.iter().map(|view| u64::from(view.width) * u64::from(view.height));
        if pixels.fold(0, u64::saturating_add) > VIEW_PIXELS {
            bail!(
                LimitExceeded,
                "this model's settings would scale the picture of {width}x{height} past the limit \
                 of {VIEW_PIXELS} pixels; set max_image_tokens"
            );
        }
        Ok(layout)
    }

    /// Comes before the pictures are spelt out, so that a flood of them is refused quickly.
    fn lay_out_what_fits(
        &self,
        messages: &[Message],
        options: &PlanOptions,
    ) -> Result<Vec<(Image, ImageLayout)>> {
        let (images, mut fitting) = (|| messages.iter().flat_map(Message::images), Vec::new());
        let mut room = self.decoder().context();
        for image in images() {
            let layout = self.lay_out(image, options)?;
            room = room.saturating_sub(layout.tokens());
            if room == 0 {
                bail!(
                    ContextOverflow,
                    "only {} of the {} pictures fit {}; send fewer, or lower max_image_tokens",
                    fitting.len(),
                    images().count(),
                    self.decoder().context_in_words()
                );
            }
            fitting.push((image.clone(), layout));
        }
        Ok(fitting)
    }

    /// The tokens that features fill need no embedding.
    fn check_ids(&self, ids: &[u32], spans: &[Span], tokenizer: &Tokenizer) -> Result<()> {
        let mut ids = ids.to_vec();
        spans.iter().for_each(|span| ids[span.tokens.clone()].fill(0));
        match ids.iter().max() {
            None => bail!(InvalidArgument, "the prompt is empty; give it some text"),
            Some(&id) if id as usize >= self.decoder().vocabulary => bail!(
                InvalidModel,
                "the prompt has the token {:?} (id {id}), for which the model has no embedding; \
                 check that the tokenizer belongs to the model",
                tokenizer.token(id).unwrap_or_default()
            ),
            Some(_) => Ok(()),
        }
    }

    fn spans(
        &self,
        vision: &dyn Vision,
        tokenizer: &Tokenizer,
        ids: &[u32],
        images: &[(Image, ImageLayout)],
    ) -> Result<Vec<Span>> {
        let token = vision.feature_token();
        let id = tokenizer.id(token);
        let (mut spans, mut next) = (Vec::new(), 0);
        for (index, (image, layout)) in images.iter().enumerate() {
            let content = hash([&image.hash(), format!("{layout:?}").as_bytes()]);
            for &Run { view, ref rows } in &layout.runs {
                // A shorter run is text: a raw prompt may hold the token for its other meanings.
                let is_run = |run: &[u32]| run.iter().all(|&other| Some(other) == id);
                let start = next + ids[next..].windows(rows.len()).position(is_run).ok_or_else(|| {
                    error!(
                        InvalidModel,
                        "the tokenizer does not keep {token} as one token; check that it belongs \
                         to the model"
                    )
                })?;
                next = start + rows.len();
                let two_way = self.decoder().two_way_images;
                spans.push(Span {
                    tokens: start..next,
                    image: index,
                    view,
                    first_row: rows.start,
                    size: layout.views[view],
                    content,
                    two_way,
                });
            }
        }
        Ok(spans)
    }
}

fn expand(
    prompt: &mut PromptText,
    vision: &dyn Vision,
    images: &[(Image, ImageLayout)],
    options: &PlanOptions,
) -> Result<()> {
    let placeholder = vision.placeholder();
    let between = Vec::from_iter(prompt.text.split(placeholder));
    if between.len() != images.len() + 1 {
        let remedy = match options.raw {
            true => &format!("write {} where each picture belongs", vision.raw_placeholder()),
            false => "the model's chat template may take pictures only in the user's turns",
        };
        bail!(
            InvalidArgument,
            "the prompt has {placeholder} {} times for {} pictures; {remedy}",
            between.len() - 1,
            images.len()
        );
    }
    let mut text = between[0].to_owned();
    for (index, ((_, layout), after)) in images.iter().zip(&between[1..]).enumerate() {
        text.extend([&vision.spell(layout, index, &options.images), *after]);
    }
    prompt.text = text;
    Ok(())
}

impl Plan {
    /// `at`, or else the start of the two-way span that it would cut.
    pub(crate) fn boundary_before(&self, at: usize) -> usize {
        self.two_way_span_around(at).map_or(at, |tokens| tokens.start)
    }

    /// `at`, or else the end of the two-way span that it would cut.
    pub(crate) fn boundary_after(&self, at: usize) -> usize {
        self.two_way_span_around(at).map_or(at, |tokens| tokens.end)
    }

    fn two_way_span_around(&self, at: usize) -> Option<&Range<usize>> {
        let two_way = self.spans.iter().filter(|span| span.two_way).map(|span| &span.tokens);
        two_way.into_iter().find(|tokens| tokens.start < at && at < tokens.end)
    }

    pub(super) fn spans_among(&self, tokens: &Range<usize>) -> std::slice::Iter<'_, Span> {
        let spans = &self.spans[self.spans.partition_point(|s| s.tokens.end <= tokens.start)..];
        spans[..spans.partition_point(|span| span.tokens.start < tokens.end)].iter()
    }

    /// Tokens past the plan's end are those of its answer.
    pub(super) fn positions_of(&self, tokens: Range<usize>) -> Array2<i64> {
        let first_of_answer = self.positions.iter().max().map_or(0, |last| last + 1);
        Array2::from_shape_fn((tokens.len(), self.positions.ncols()), |(at, axis)| {
            match (tokens.start + at).checked_sub(self.ids.len()) {
                None => self.positions[[tokens.start + at, axis]],
                Some(in_answer) => first_of_answer + in_answer as i64,
            }
        })
    }

    /// How many of their first tokens it and its `answer` have in common with another sequence, by
    /// ids and by pictures.
    pub(crate) fn shared_tokens(&self, answer: &[u32], (ids, spans): (&[u32], &[Span])) -> usize {
        let same_ids = self.ids.iter().chain(answer).zip(ids).take_while(|(a, b)| a == b).count();
        let same_spans = self.spans.iter().zip(spans).take_while(|(a, b)| a == b).count();
        let first_unlike = [&self.spans, spans].into_iter().filter_map(|all| all.get(same_spans));
        first_unlike.map(|span| span.tokens.start).fold(same_ids, usize::min)
    }
}

/// Text counts up on every axis alike.
pub(super) fn text_positions(first: i64, tokens: usize, axes: usize) -> Array2<i64> {
    Array2::from_shape_fn((tokens, axes), |(token, _)| first + token as i64)
}
