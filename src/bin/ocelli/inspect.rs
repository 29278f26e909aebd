//! `ocelli inspect`.

use std::collections::HashSet;
use std::io::{self, Write};

use serde_json::Value;

use crate::arguments::Inspect;
use crate::failure::Result;
use crate::question;

pub fn inspect(arguments: &Inspect) -> Result<()> {
    let Inspect { words, context, prompting, files, json } = arguments;
    let (words, options) = (words.sort()?, prompting.to_options()?);
    let has_media = !words.images.is_empty() || !words.videos.is_empty();
    let messages = match has_media || !words.prompt.is_empty() || context.system.is_some() {
        true => question::messages(&words, context, &options)?,
        false => Vec::new(),
    };
    let report = ocelli::inspect_with(&words.model, &messages, &options, &files.to_options()?)?;
    let mut output = io::stdout().lock();
    Ok(if *json { writeln!(output, "{report}") } else { describe(&report, &mut output) }?)
}

fn describe(report: &Value, output: &mut impl Write) -> io::Result<()> {
    writeln!(output, "family: {}", plain(&report["family"]))?;
    if let Some(files) = report.get("gguf") {
        writeln!(output, "model: {}", plain(&files["model"]))?;
        writeln!(output, "mmproj: {}", files["mmproj"].as_str().unwrap_or("none"))?;
    }
    writeln!(output, "context: {} tokens", report["context_length"])?;
    writeln!(output, "tool format: {}", report["tool_format"].as_str().unwrap_or("none"))?;
    writeln!(output, "reasoning: {}", if report["has_reasoning"] == true { "yes" } else { "no" })?;
    for token in items(&report["stop_tokens"]) {
        let (id, text, sources) = (&token["id"], &token["text"], plain(&token["sources"]));
        writeln!(output, "stop token: {id} {text}, from {sources}")?;
    }
    for image in items(&report["images"]) {
        let (grid, views) = (&image["grid"], items(&image["views"]));
        let tokens: u64 = views.iter().filter_map(|view| view["tokens"].as_u64()).sum();
        writeln!(
            output,
            "image: {}x{} pixels, {}x{} tiles, {} views, {tokens} tokens",
            image["width"],
            image["height"],
            grid["columns"],
            grid["rows"],
            views.len()
        )?;
    }
    for video in items(&report["videos"]) {
        let frames = items(&video["shots"]).iter().flat_map(|shot| items(&shot["frames"]));
        let (shown, seconds) = (HashSet::<_>::from_iter(frames).len(), &video["duration"]);
        let (kept, tokens) = (&video["frame_count"], &video["tokens"]);
        writeln!(output, "video: {seconds} s, {shown} of {kept} frames, {tokens} tokens")?;
    }
    if let Some(ids) = report["prompt_token_ids"].as_array() {
        writeln!(output, "prompt: {} tokens (--json lists them)", ids.len())?;
    }
    Ok(())
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A string without its quotes, or a list of them with commas between.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) => Vec::from_iter(values.iter().map(plain)).join(", "),
        other => other.to_string(),
    }
}
