//! The embedder's first step: token ids, positions and image spans, without weights or engines.

use std::ops::Range;

use ndarray::Array2;

use super::clips::{self, AsPictures};
use super::placeholders::expand;
use super::visual::{Source, Visual};
use super::{Clip, ClipOptions, ImageLayout, ImageOptions, InputsEmbedder, Run, View, Vision};
use crate::error::{Result, bail, error};
use crate::feedback::Warning;
use crate::image::{Image, Video};
use crate::limits::VIEW_PIXELS;
use crate::storage::hash::{Hash, hash};
use crate::text::{ChatOptions, Message, Part, Tokenizer, with_results_paired};

#[derive(Default)]
pub(crate) struct PlanOptions {
    pub(crate) raw: bool,
    /// Refuses a prompt that is far longer than the context, without tokenising all of it.
    pub(crate) must_fit: bool,
    pub(crate) images: ImageOptions,
    pub(crate) clips: ClipOptions,
    pub(crate) chat: ChatOptions,
}

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) ids: Vec<u32>,
    /// `[tokens, axes]`.
    pub(crate) positions: Array2<i64>,
    /// Each picture, and each shot of a clip.
    pub(crate) images: Vec<(Source, ImageLayout)>,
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
    /// Where it goes on with the clip of the span before, and positions tell the time: how far its own
    /// lies past that of the clip's first shot.
    pub(crate) time_offset: Option<usize>,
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
        let mut visuals = self.lay_out_what_fits(messages, options)?;
        let mut prompt = match options.raw {
            true => tokenizer.raw_prompt(messages),
            false => tokenizer.chat_prompt(messages, &options.chat),
        }?;
        if let Some(vision) = self.vision() {
            visuals = expand(&mut prompt.text, vision, visuals, options)?;
        }
        if options.must_fit && tokenizer.is_far_over(&prompt, self.decoder().context()) {
            let context = self.decoder().context_in_words();
            bail!(
                ContextOverflow,
                "the prompt is over twice as long as {context}; shorten the prompt"
            );
        }
        let ids = tokenizer.encode(&prompt)?;
        let (mut images, mut spans) = (Vec::new(), Vec::new());
        for visual in &visuals {
            self.place(visual, (tokenizer, &ids), &mut images, &mut spans)?;
        }
        self.check_ids(&ids, &spans, tokenizer)?;
        let earlier = messages.iter().flat_map(|message| message.warnings.clone());
        let omitted = visuals.iter().flat_map(Visual::warnings);
        let warnings = earlier.chain(omitted).chain(prompt.warnings).collect();
        Ok(Plan { positions: self.positions(ids.len(), &spans), ids, images, spans, warnings })
    }

    /// How a picture is cut, which needs no tokenizer.
    pub(crate) fn lay_out(&self, image: &Image, options: &PlanOptions) -> Result<ImageLayout> {
        let size = (image.width(), image.height());
        let layout = self.vision_for("pictures", options)?.lay_out(size, &options.images)?;
        check_pixels(&layout, size).map(|()| layout)
    }

    /// Which of a clip's frames are shown and how they are cut, which needs no tokenizer.
    pub(crate) fn lay_out_clip(&self, video: &Video, options: &PlanOptions) -> Result<Clip> {
        let as_pictures = AsPictures(self.vision_for("clips", options)?);
        let rule = as_pictures.0.clips().unwrap_or(&as_pictures);
        let context = self.decoder().context();
        let clip = clips::lay_out(rule, video, (&options.clips, &options.images), context)?;
        for shot in &clip.shots {
            check_pixels(&shot.layout, video.size(shot.frames[0]))?;
        }
        Ok(clip)
    }

    fn vision_for(&self, visuals: &str, options: &PlanOptions) -> Result<&dyn Vision> {
        let Some(vision) = self.vision() else {
            let other = "use a vision-language model such as HuggingFaceTB/SmolVLM-256M-Instruct";
            let remedy = self.how_to_add_a_tower().unwrap_or(other);
            bail!(
                InvalidArgument,
                "this model reads only text; leave the {visuals} out, or {remedy}"
            );
        };
        options.images.check(vision).map(|()| vision)
    }

    /// Comes before the pictures are spelt out, so that a flood of them is refused quickly.
    fn lay_out_what_fits(
        &self,
        messages: &[Message],
        options: &PlanOptions,
    ) -> Result<Vec<Visual>> {
        Video::check_together(messages.iter().flat_map(Message::videos))?;
        let (mut room, mut fitting) = (self.decoder().context(), Vec::new());
        for part in messages.iter().flat_map(Message::visuals) {
            let visual = match part {
                Part::Image(image) => Visual::Picture(image.clone(), self.lay_out(image, options)?),
                Part::Video(video) => Visual::Clip(self.lay_out_clip(video, options)?),
                Part::Text(_) => continue,
            };
            room = room.saturating_sub(visual.tokens());
            if room == 0 {
                let (kinds, bounds) = kinds_and_bounds(messages).expect("there is one");
                bail!(
                    ContextOverflow,
                    "only {} of the {} {kinds} fit {}; send fewer, or lower {bounds}",
                    fitting.len(),
                    messages.iter().flat_map(Message::visuals).count(),
                    self.decoder().context_in_words()
                );
            }
            fitting.push(visual);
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

    /// Adds a visual's sources and spans to those of the visuals before it.
    fn place(
        &self,
        visual: &Visual,
        (tokenizer, ids): (&Tokenizer, &[u32]),
        images: &mut Vec<(Source, ImageLayout)>,
        spans: &mut Vec<Span>,
    ) -> Result<()> {
        let vision = self.vision().expect("only a family with vision lays anything out");
        let clip = match visual {
            Visual::Clip(clip) => vision.clips().map(|rule| (rule, clip)),
            Visual::Picture(..) => None,
        };
        let token = clip.and_then(|(rule, _)| rule.frame_token());
        let token = token.unwrap_or(vision.feature_token());
        let id = tokenizer.id(token);
        for (shot, (source, layout)) in visual.sources().into_iter().enumerate() {
            let content = hash([&source.hash(), format!("{layout:?}").as_bytes()]);
            for &Run { view, ref rows } in &layout.runs {
                let next = spans.last().map_or(0, |span| span.tokens.end);
                // A shorter run is text: a raw prompt may hold the token for its other meanings.
                let is_run = |run: &[u32]| run.iter().all(|&other| Some(other) == id);
                let start = next + ids[next..].windows(rows.len()).position(is_run).ok_or_else(|| {
                    error!(
                        InvalidModel,
                        "the tokenizer does not keep {token} as one token; check that it belongs \
                         to the model"
                    )
                })?;
                spans.push(Span {
                    tokens: start..start + rows.len(),
                    image: images.len(),
                    view,
                    first_row: rows.start,
                    size: layout.views[view],
                    content,
                    time_offset: clip.and_then(|(rule, clip)| rule.time_offset(clip, shot)),
                    two_way: self.decoder().two_way_images,
                });
            }
            images.push((source, layout));
        }
        Ok(())
    }
}

fn check_pixels(layout: &ImageLayout, (width, height): (u32, u32)) -> Result<()> {
    let pixels = layout.views.iter().map(|view| u64::from(view.width) * u64::from(view.height));
    if pixels.fold(0, u64::saturating_add) > VIEW_PIXELS {
        bail!(
            LimitExceeded,
            "this model's settings would scale the picture of {width}x{height} past the limit of \
             {VIEW_PIXELS} pixels; set max_image_tokens"
        );
    }
    Ok(())
}

/// For an error: what the messages show, if anything, and the options that bound its tokens.
pub(crate) fn kinds_and_bounds(messages: &[Message]) -> Option<(&'static str, &'static str)> {
    let has_pictures = messages.iter().flat_map(Message::images).next().is_some();
    match (has_pictures, messages.iter().flat_map(Message::videos).next().is_some()) {
        (false, false) => None,
        (true, false) => Some(("pictures", "max_image_tokens")),
        (false, true) => Some(("clips", "max_video_tokens")),
        (true, true) => Some(("pictures and clips", "max_image_tokens or max_video_tokens")),
    }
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
