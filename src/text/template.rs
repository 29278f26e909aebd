//! A model's Jinja chat template, rendered as transformers renders it.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Message, Part, namespaces};
use crate::checkpoint::{Checkpoint, Config};
use crate::error::{Error, Result, error};
use crate::limits::TEMPLATE_STEPS;

const WIDEST_INDENT: usize = 64;

/// The form in which a family's templates take a message's content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    /// One string, with `image` for each picture and `between` between the parts.
    Joined { image: &'static str, between: &'static str },
    /// A list of `{"type": "text", "text": ..}` and `{"type": "image"}`.
    Parts,
}

pub(super) struct ChatTemplate {
    pub(super) source: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    One(String),
    Several(Vec<Named>),
}

#[derive(Deserialize)]
struct Named {
    name: String,
    template: String,
}

/// Marks an error that the template raised on purpose.
#[derive(Debug)]
struct Refusal;

impl ChatTemplate {
    /// Looks where transformers' processors look, in their order.
    pub(super) fn find(checkpoint: &Checkpoint, tokenizer_config: &Config) -> Result<Option<Self>> {
        if let Some(source) = checkpoint.text("chat_template.jinja")? {
            return Ok(Some(Self { source }));
        }
        let stored = match checkpoint.config("chat_template.json")?.get("chat_template")? {
            None => tokenizer_config.get("chat_template")?,
            stored => stored,
        };
        let source = stored.and_then(|stored| match stored {
            Stored::One(source) => Some(source),
            Stored::Several(all) => {
                all.into_iter().find(|t| t.name == "default").map(|t| t.template)
            }
        });
        Ok(source.map(|source| Self { source }))
    }

    /// The prompt for the assistant's next turn. `variables` holds `bos_token` and its like.
    pub(super) fn render(
        &self,
        messages: &[Message],
        content: Content,
        escape: impl Fn(&str) -> String,
        variables: &Map<String, Value>,
    ) -> Result<String> {
        let turn = |message: &Message| {
            let part = |part: &Part| match part {
                Part::Text(text) => json!({ "type": "text", "text": escape(text) }),
                Part::Image(_) => json!({ "type": "image" }),
            };
            let content = match content {
                Content::Joined { image, between } => {
                    let parts = message.parts.iter().map(|part| match part {
                        Part::Text(text) => escape(text),
                        Part::Image(_) => image.into(),
                    });
                    Vec::from_iter(parts).join(between).into()
                }
                Content::Parts if message.parts.is_empty() => json!([part(&Part::Text("".into()))]),
                Content::Parts => message.parts.iter().map(part).collect(),
            };
            json!({ "role": message.role.name(), "content": content })
        };
        let mut context = variables.clone();
        context.insert("messages".into(), messages.iter().map(turn).collect());
        context.insert("add_generation_prompt".into(), true.into());
        context.extend(["tools", "documents"].map(|name| (name.into(), Value::Null)));
        let render = || {
            let source = namespaces::guard(&for_minijinja(&self.source), syntax()?)?;
            environment()?.render_str(&source, Serde(context))
        };
        render().map_err(explain)
    }
}

/// Jinja2 reads every line ending as `\n`. transformers' own `generation` tag only marks text for
/// training, so a block that does nothing takes its place.
fn for_minijinja(source: &str) -> String {
    let mut source = source.replace("\r\n", "\n");
    for (tag, neutral) in [("endgeneration", "endwith"), ("generation", "with")] {
        for open in ["{% ", "{%- "] {
            source = source.replace(&format!("{open}{tag} "), &format!("{open}{neutral} "));
        }
    }
    source
}

fn syntax() -> Result<SyntaxConfig, minijinja::Error> {
    SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()
}

fn environment() -> Result<Environment<'static>, minijinja::Error> {
    let mut engine = Environment::new();
    engine.set_syntax(syntax()?);
    engine.set_fuel(Some(TEMPLATE_STEPS.get()));
    engine.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    engine.add_filter(namespaces::FILTER, namespaces::storable(TEMPLATE_STEPS.get()));
    engine.add_filter("tojson", to_json);
    engine.add_function("raise_exception", |message: String| -> Result<(), minijinja::Error> {
        Err(invalid(message).with_source(Refusal))
    });
    engine.add_function("strftime_now", |format: &str| {
        jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(invalid)
    });
    Ok(engine)
}

/// Python's `json.dumps`, which keeps the order of keys and does not escape for HTML.
fn to_json(value: &minijinja::Value, options: Kwargs) -> Result<String, minijinja::Error> {
    let indent: Option<usize> = options.get("indent")?;
    let spaces = " ".repeat(indent.unwrap_or(0).min(WIDEST_INDENT));
    let formatter = serde_json::ser::PrettyFormatter::with_indent(spaces.as_bytes());
    let mut writer = serde_json::Serializer::with_formatter(Vec::new(), formatter);
    value.serialize(&mut writer).map_err(invalid)?;
    let text = String::from_utf8(writer.into_inner()).map_err(invalid)?;
    // A newline inside a string is escaped, so each one here is layout.
    Ok(if indent.is_some() { text } else { text.replace(",\n", ", ").replace('\n', "") })
}

fn invalid(cause: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

fn explain(cause: minijinja::Error) -> Error {
    if std::error::Error::source(&cause).is_some_and(|source| source.is::<Refusal>()) {
        let reason = cause.detail().unwrap_or_default();
        error!(InvalidArgument, "the model's chat template refuses these messages: {reason}")
    } else if cause.kind() == ErrorKind::OutOfFuel {
        error!(
            LimitExceeded,
            "the chat template ran past {TEMPLATE_STEPS}; send fewer messages, or raise that limit"
        )
    } else {
        error!(
            InvalidModel,
            "the model's chat template failed: {cause}; write the prompt yourself with the raw \
             option (--raw)"
        )
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("raised by the template")
    }
}

impl std::error::Error for Refusal {}
