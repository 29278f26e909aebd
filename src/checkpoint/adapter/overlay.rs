//! The tokenizer, template, processor and generation files that stand in for the base's.
//!
//! Files that belong together are taken together: half of each tokenizer would be neither.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::checkpoint::Checkpoint;
use crate::error::Result;

/// A prepared folder's, whose graphs do not have the adapter.
pub(super) const MANIFEST: &str = "ocelli.json";

const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const JINJA_TEMPLATE: &str = "chat_template.jinja";
const JSON_TEMPLATE: &str = "chat_template.json";
const TEMPLATE_KEY: &str = "chat_template";

/// In the order in which they are looked for.
const VOCABULARIES: [&[&str]; 3] =
    [&["tokenizer.json"], &["tokenizer.model"], &["vocab.json", "merges.txt"]];

/// By name. `None` hides the base's file.
pub(super) type Overlay = BTreeMap<&'static str, Option<Vec<u8>>>;

pub(super) fn read(adapter: &Checkpoint, base: &Checkpoint) -> Result<Overlay> {
    let mut overlay = Overlay::from([(MANIFEST, None)]);
    for vocabulary in VOCABULARIES {
        if adapter.has(vocabulary[0])? {
            overlay.extend(VOCABULARIES.concat().into_iter().map(|file| (file, None)));
            take(&mut overlay, adapter, vocabulary)?;
            break;
        }
    }
    let has_tokenizer_config = adapter.has(TOKENIZER_CONFIG)?;
    for file in [TOKENIZER_CONFIG, "special_tokens_map.json", "added_tokens.json"] {
        if has_tokenizer_config || adapter.has(file)? {
            take(&mut overlay, adapter, &[file])?;
        }
    }
    let processor = ["preprocessor_config.json", "processor_config.json"];
    if adapter.has(processor[0])?
        || !adapter.config(processor[1])?.section("image_processor")?.is_empty()
    {
        take(&mut overlay, adapter, &processor)?;
    }
    if adapter.has("generation_config.json")? {
        take(&mut overlay, adapter, &["generation_config.json"])?;
    }
    if let Some(template) = template(adapter, base)? {
        let file = json!({ TEMPLATE_KEY: template }).to_string().into_bytes();
        overlay.extend([(JINJA_TEMPLATE, None), (JSON_TEMPLATE, Some(file))]);
    }
    Ok(overlay)
}

fn take(overlay: &mut Overlay, adapter: &Checkpoint, files: &[&'static str]) -> Result<()> {
    files.iter().try_for_each(|file| adapter.bytes(file).map(|it| drop(overlay.insert(file, it))))
}

/// `None` leaves it to the base's template files.
fn template(adapter: &Checkpoint, base: &Checkpoint) -> Result<Option<Value>> {
    let own = match adapter.text(JINJA_TEMPLATE)? {
        Some(source) => Some(source.into()),
        None => match adapter.config(JSON_TEMPLATE)?.get(TEMPLATE_KEY)? {
            None => adapter.config(TOKENIZER_CONFIG)?.get(TEMPLATE_KEY)?,
            stored => stored,
        },
    };
    if let (Some(Value::String(source)), Some(model)) = (&own, &base.gguf) {
        return Ok(Some(model.fitted_template(source.clone()).into()));
    }
    let of_tokenizer: Option<Value> = base.config(TOKENIZER_CONFIG)?.get(TEMPLATE_KEY)?;
    // A tokenizer that is saved alone takes its template along, which may know nothing of pictures.
    // Unchanged, that is no reason to set the processor's aside.
    if own.is_some() && own != of_tokenizer {
        return Ok(own);
    }
    let has_file = base.has(JINJA_TEMPLATE)? || base.has(JSON_TEMPLATE)?;
    Ok(of_tokenizer.filter(|_| !has_file))
}

/// The base's config.json, for an embedding table of so many rows.
pub(super) fn with_vocabulary(base: &Checkpoint, rows: usize) -> Result<Vec<u8>> {
    let config = base.required_config("config.json")?;
    let size = json!({ "vocab_size": rows });
    let mut resized = config.with(size.clone());
    for key in ["text_config", "llm_config"] {
        let section = config.section(key)?;
        if !section.is_empty() {
            resized = resized.with(json!({ key: section.with(size.clone()).into_value() }));
        }
    }
    Ok(resized.into_value().to_string().into_bytes())
}
