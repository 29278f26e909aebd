//! A row's messages and options, in OpenAI's spelling or in Oumi's.

use std::error::Error;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use indexmap::IndexMap;
use ocelli::{GenerationOptions, Image, Message, Role};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::row::{Fault, Row};

#[derive(Deserialize)]
struct Request {
    messages: Vec<Turn>,
    options: Option<IndexMap<String, Box<RawValue>>>,
    response_format: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Turn {
    role: Speaker,
    content: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Speaker {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text {
        #[serde(alias = "content")]
        text: String,
    },
    ImageUrl {
        #[serde(alias = "content")]
        image_url: Url,
    },
    ImagePath {
        content: String,
    },
    ImageBinary {
        binary: String,
    },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a text, or an object with a \"url\"")]
enum Url {
    Bare(String),
    Wrapped { url: String },
}

/// Paths are relative to `folder`. The row's own options go over `common`.
pub fn parse(
    row: &Row,
    folder: &Path,
    common: &GenerationOptions,
) -> Result<(Vec<Message>, GenerationOptions), Fault> {
    row.end_of_messages.clone()?;
    let parse = || -> Result<_, Box<dyn Error>> {
        let request: Request = serde_json::from_str(&row.text)?;
        let mut options = common.clone();
        if let Some(format) = request.response_format {
            set_format(&mut options, &format)?;
        }
        for (name, json) in request.options.unwrap_or_default() {
            set(&mut options, &name, &json)?;
        }
        let messages = request.messages.into_iter().map(|turn| message(turn, folder));
        Ok((messages.collect::<Result<_, _>>()?, options))
    };
    parse().map_err(|error| match error.downcast::<ocelli::Error>() {
        Ok(error) => Fault::from(*error),
        Err(other) => Fault::invalid(other.to_string()),
    })
}

fn set(options: &mut GenerationOptions, name: &str, json: &RawValue) -> Result<(), Box<dyn Error>> {
    // A `Value` would round any number beyond 64 bits.
    let is_schema = name == "json_schema" && json.get().starts_with('{');
    let value: Value =
        if is_schema { json.get().into() } else { serde_json::from_str(json.get())? };
    Ok(options.set(name, value)?)
}

/// OpenAI's way to give a constraint.
fn set_format(options: &mut GenerationOptions, format: &RawValue) -> Result<(), Box<dyn Error>> {
    match serde_json::from_str::<Value>(format.get())?["type"].as_str() {
        Some("json_schema") => set(options, "json_schema", format)?,
        Some("json_object") => options.set("json_object", true)?,
        Some("text") => (options.constraint, options.schema_in_prompt) = (None, false),
        _ => {
            return Err("response_format needs a \"type\": json_schema, json_object or text".into());
        }
    }
    Ok(())
}

fn message(turn: Turn, folder: &Path) -> Result<Message, Box<dyn Error>> {
    let mut message = Message::new(match turn.role {
        Speaker::System => Role::System,
        Speaker::User => Role::User,
        Speaker::Assistant => Role::Assistant,
    });
    let parts = match turn.content {
        Value::String(text) => vec![Part::Text { text }],
        parts => serde_json::from_value(parts)
            .map_err(|cause| format!("a message's content: {cause}"))?,
    };
    for part in parts {
        message = match part {
            Part::Text { text } => message.text(text),
            Part::ImageUrl { image_url: Url::Bare(url) | Url::Wrapped { url } } => {
                message.image(at_url(&url, folder)?)
            }
            Part::ImagePath { content } => message.image(Image::open(folder.join(content))?),
            Part::ImageBinary { binary } => message.image(from_base64(&binary)?),
        };
    }
    Ok(message)
}

fn at_url(url: &str, folder: &Path) -> Result<Image, Box<dyn Error>> {
    if let Some(data) = url.strip_prefix("data:") {
        return from_base64(data.split_once(";base64,").ok_or("a data: URI must be in base64")?.1);
    }
    let path = url.strip_prefix("file://").unwrap_or(url);
    if path.contains("://") {
        return Err(format!("ocelli does not fetch {url}; download it, and give its path").into());
    }
    Ok(Image::open(folder.join(path))?)
}

fn from_base64(text: &str) -> Result<Image, Box<dyn Error>> {
    let bytes = STANDARD_PAD_INDIFFERENT.decode(String::from_iter(text.split_ascii_whitespace()));
    Ok(Image::from_bytes(bytes.map_err(|cause| format!("a picture is not in base64: {cause}"))?)?)
}
