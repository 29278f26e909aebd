//! Facts about a model, as JSON. Later releases may add fields.

use std::path::Path;

use serde_json::{Value, json};

use super::model::LoadedModel;
use crate::checkpoint::{Checkpoint, FilesUsed};
use crate::concurrency::threads::on_large_stack;
use crate::error::{ErrorKind, Result};
use crate::family::{Clip, Description, ImageLayout, PlanOptions};
use crate::image::Image;
use crate::prepare::{self, LoadOptions};
use crate::request::{GenerationOptions, plan_whole, with_instructions};
use crate::text::{Message, check_sizes};

/// What a model is, and what it would be fed for `messages`, without its weights or an engine.
///
/// The object has `family`, `context_length`, `image_placeholder`, `video_placeholder`,
/// `tool_format`, `has_reasoning`, `stop_token_ids`, and
/// `stop_tokens` with the `id`, `text` and `sources` of each. With messages it also has
/// `images`, with the `width`, `height`, `grid` and `views` of each, and `prompt_token_ids` unless
/// the folder lacks the tokenizer's vocabulary or the pictures alone overflow the context. With clips
/// it has `videos`, with the `frame_count`, `duration`, `tokens` and `shots` of each. A shot has the
/// `frames` that are encoded together, their `times`, and its `views`.
///
/// For a model in GGUF, `gguf` has the paths that were chosen: a list in `model`, and `mmproj`,
/// which may be null. Those files hold the weights too, so a hub model's are downloaded whole.
///
/// # Errors
///
/// When the model's config files are missing or not supported, or the messages are not valid.
pub fn inspect(
    model: impl AsRef<Path>,
    messages: &[Message],
    options: &GenerationOptions,
) -> Result<Value> {
    inspect_with(model, messages, options, &LoadOptions::default())
}

/// [`inspect`], for the files that `loading` picks. That also follows and cancels a download.
///
/// # Errors
///
/// As [`inspect`].
pub fn inspect_with(
    model: impl AsRef<Path>,
    messages: &[Message],
    options: &GenerationOptions,
    loading: &LoadOptions,
) -> Result<Value> {
    let model = model.as_ref();
    options.check()?;
    on_large_stack(|| {
        let checkpoint = Checkpoint::open(model, &loading.for_checkpoint())?;
        prepare::check_format(&checkpoint)?;
        if !messages.is_empty() {
            // Only its weights show that the tokens which an adapter adds have embeddings.
            checkpoint.fetch_adapter()?;
        }
        let description = Description::read_configs(&checkpoint)?;
        let mut report = of_description(&description, &checkpoint.files_used());
        let messages = &*with_instructions(messages, options)?;
        let (embedder, planning) = (&description.embedder, options.for_plan());
        if !messages.is_empty() {
            check_sizes(messages)?;
            let images = messages.iter().flat_map(Message::images);
            let images =
                images.map(|image| Ok(of_image(image, &embedder.lay_out(image, &planning)?)));
            report["images"] = images.collect::<Result<_>>()?;
            let plan = (description.tokenizer.require_vocabulary())
                .map(|()| plan_whole(&description, messages, options));
            let clips = plan.as_ref().map_or(planning.clips, |(_, clips)| *clips);
            let planning = PlanOptions { clips, ..planning };
            let videos = messages.iter().flat_map(Message::videos);
            let videos = videos.map(|video| Ok(of_clip(&embedder.lay_out_clip(video, &planning)?)));
            let videos = videos.collect::<Result<Vec<_>>>()?;
            if !videos.is_empty() {
                report["videos"] = videos.into();
            }
            match plan.map(|(plan, _)| plan) {
                Ok(Ok(plan)) => {
                    plan.warnings.iter().for_each(|warning| log::warn!("{warning}"));
                    report["prompt_token_ids"] = json!(plan.ids);
                }
                Ok(Err(error)) if error.kind() != ErrorKind::ContextOverflow => return Err(error),
                Ok(Err(why)) | Err(why) => log::warn!("the prompt is not tokenised: {why}"),
            }
        }
        Ok(report)
    })
}

pub(super) fn of_model(model: &LoadedModel) -> Value {
    let mut report = of_description(&model.description, &model.networks.files);
    report["layout"] = json!(model.networks.layout);
    report["stages"] = json!(model.networks.stages);
    report
}

fn of_description(model: &Description, files: &FilesUsed) -> Value {
    let stop_tokens = (model.stop_tokens.iter()).map(
        |(&id, sources)| json!({ "id": id, "text": model.tokenizer.token(id), "sources": sources }),
    );
    let video_placeholder = model.embedder.vision().map(|vision| {
        let own = vision.clips().and_then(|clips| clips.clip_placeholder());
        own.map_or(vision.raw_placeholder(), |own| own.raw)
    });
    let mut report = json!({
        "family": model.family,
        "context_length": model.embedder.decoder().context(),
        "image_placeholder": model.embedder.vision().map(|vision| vision.raw_placeholder()),
        "video_placeholder": video_placeholder,
        "tool_format": model.tokenizer.tool_format().ok().map(|format| format.name()),
        "has_reasoning": model.tokenizer.reasoning_format().is_some(),
        "stop_token_ids": Vec::from_iter(model.stop_tokens.keys()),
        "stop_tokens": Vec::from_iter(stop_tokens),
    });
    if let Some(chosen) = files.gguf() {
        report["gguf"] = chosen;
    }
    report
}

fn of_image(image: &Image, layout: &ImageLayout) -> Value {
    json!({
        "width": image.width(),
        "height": image.height(),
        "grid": { "columns": layout.grid.0, "rows": layout.grid.1 },
        "views": layout.costs(),
    })
}

fn of_clip(clip: &Clip) -> Value {
    let shots = clip.shots.iter().map(|shot| {
        let times = Vec::from_iter(shot.frames.iter().map(|&frame| clip.video.times()[frame]));
        json!({ "frames": shot.frames, "times": times, "views": shot.layout.costs() })
    });
    json!({
        "frame_count": clip.video.frame_count(),
        "duration": clip.video.duration(),
        "tokens": clip.tokens(),
        "shots": Vec::from_iter(shots),
    })
}
