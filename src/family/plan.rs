//! The embedder's first step: token ids, positions and image spans, without weights or engines.

use std::ops::Range;

use ndarray::Array2;

use super::{ImageLayout, InputsEmbedder, Vision};
use crate::error::{Result, bail, error};
use crate::hash::{Hash, hash};
use crate::image::Image;
use crate::text::{Content, Message, PromptText, Tokenizer};

#[derive(Default)]
pub(crate) struct PlanOptions {
    pub(crate) raw: bool,
    pub(crate) max_image_tokens: Option<usize>,
}

pub(crate) struct Plan {
    pub(crate) ids: Vec<u32>,
    /// `[tokens, axes]`.
    pub(crate) positions: Array2<i64>,
    pub(crate) images: Vec<(Image, ImageLayout)>,
    /// In the order of their tokens.
    pub(crate) spans: Vec<Span>,
}

/// The tokens that one view's features fill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) tokens: Range<usize>,
    pub(crate) image: usize,
    pub(crate) view: usize,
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
        let images = self.lay_out(messages, options)?;
        let mut prompt = match (options.raw, self.vision()) {
            (true, _) => tokenizer.raw_prompt(messages),
            (false, Some(_)) => tokenizer.chat_prompt(messages, Content::Parts),
            (false, None) => tokenizer.chat_prompt(messages, Content::Text),
        }?;
        if let Some(vision) = self.vision() {
            expand(&mut prompt, vision.placeholder(), &images, options.raw)?;
        }
        let ids = tokenizer.encode(&prompt)?;
        self.check_ids(&ids, tokenizer)?;
        let spans = match self.vision() {
            Some(vision) => self.spans(vision, tokenizer, &ids, &images)?,
            None => Vec::new(),
        };
        Ok(Plan { positions: self.positions(ids.len(), &spans), ids, images, spans })
    }

    fn lay_out(
        &self,
        messages: &[Message],
        options: &PlanOptions,
    ) -> Result<Vec<(Image, ImageLayout)>> {
        let all = || messages.iter().flat_map(Message::images);
        let (mut images, mut tokens) = (Vec::new(), 0);
        for image in all() {
            let Some(vision) = self.vision() else {
                bail!(
                    InvalidArgument,
                    "this model reads only text; leave the pictures out, or use a vision-language \
                     model such as HuggingFaceTB/SmolVLM-256M-Instruct"
                );
            };
            let layout = vision.lay_out(image.width(), image.height(), options.max_image_tokens)?;
            tokens += layout.views.iter().map(|view| view.tokens).sum::<usize>();
            // Checked as we go, so that a flood of pictures is refused before it is spelt out.
            if tokens >= self.decoder().context {
                bail!(
                    ContextOverflow,
                    "only {} of the {} pictures fit the model's context of {} tokens; send fewer, \
                     or lower max_image_tokens",
                    images.len(),
                    all().count(),
                    self.decoder().context
                );
            }
            images.push((image.clone(), layout));
        }
        Ok(images)
    }

    fn check_ids(&self, ids: &[u32], tokenizer: &Tokenizer) -> Result<()> {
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
        let mut slots = (0..ids.len()).filter(|&at| Some(ids[at]) == id);
        let mut spans = Vec::new();
        for (index, (image, layout)) in images.iter().enumerate() {
            let cut = format!("{:?}", (layout.scaled, layout.grid, &layout.views));
            let content = hash([&image.hash(), cut.as_bytes()]);
            for (view, size) in layout.views.iter().enumerate() {
                let run = Vec::from_iter(slots.by_ref().take(size.tokens));
                let tokens = run.first().map(|&start| start..start + size.tokens);
                let tokens = tokens.filter(|tokens| tokens.clone().eq(run)).ok_or_else(|| {
                    error!(
                        InvalidModel,
                        "the tokenizer does not keep {token} as one token; check that it belongs \
                         to the model"
                    )
                })?;
                let two_way = self.decoder().two_way_images;
                spans.push(Span { tokens, image: index, view, content, two_way });
            }
        }
        Ok(spans)
    }
}

fn expand(
    prompt: &mut PromptText,
    placeholder: &str,
    images: &[(Image, ImageLayout)],
    raw: bool,
) -> Result<()> {
    let between = Vec::from_iter(prompt.text.split(placeholder));
    if between.len() != images.len() + 1 {
        let remedy = match raw {
            true => "write it once where each picture belongs",
            false => "the model's chat template may take pictures only in the user's turns",
        };
        bail!(
            InvalidArgument,
            "the prompt has {placeholder} {} times for {} pictures; {remedy}",
            between.len() - 1,
            images.len()
        );
    }
    let expansions = images.iter().map(|(_, layout)| layout.text.as_str()).chain([""]);
    prompt.text = between.into_iter().zip(expansions).flat_map(<[&str; 2]>::from).collect();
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

    /// The position of the first token of the answer.
    pub(crate) fn next_position(&self) -> i64 {
        self.positions.iter().max().map_or(0, |last| last + 1)
    }
}
