//! A model's Jinja chat template, rendered as transformers renders it.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind, State};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::bounded::Bounded;
use super::namespaces;
use super::python_json::Dumps;
use crate::checkpoint::{Checkpoint, Config};
use crate::error::{Error, Result, error};
use crate::limits::TEMPLATE_STEPS;

/// Bytes of `tojson`'s indent, and of each of its separators.
const WIDEST_GAP: usize = 64;

pub(super) struct ChatTemplate {
    pub(super) source: String,
    /// Takes its place where there are tools.
    for_tools: Option<String>,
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
    pub(super) fn new(source: String) -> Self {
        Self { source, for_tools: None }
    }

    /// Looks where transformers' processors look, in their order.
    pub(super) fn find(checkpoint: &Checkpoint, tokenizer_config: &Config) -> Result<Option<Self>> {
        if let Some(source) = checkpoint.text("chat_template.jinja")? {
            return Ok(Some(Self::new(source)));
        }
        let stored = match checkpoint.config("chat_template.json")?.get("chat_template")? {
            None => tokenizer_config.get("chat_template")?,
            stored => stored,
        };
        Ok(stored.and_then(|stored| match stored {
            Stored::One(source) => Some(Self::new(source)),
            Stored::Several(all) => {
                let named =
                    |name| all.iter().find(|it| it.name == name).map(|it| it.template.clone());
                Some(Self { source: named("default")?, for_tools: named("tool_use") })
            }
        }))
    }

    pub(super) fn mentions(&self, text: &str) -> bool {
        self.source.contains(text) || self.for_tools.as_ref().is_some_and(|it| it.contains(text))
    }

    pub(super) fn has_word(&self, word: &str) -> bool {
        let sources = self.for_tools.iter().chain([&self.source]);
        sources
            .flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'))
            .any(|it| it == word)
    }

    /// With `has_callers_data`, the context has tools or variables that the template may not suit.
    pub(super) fn render(
        &self,
        context: Map<String, Value>,
        has_callers_data: bool,
    ) -> Result<String> {
        let has_tools = context.get("tools").is_some_and(Value::is_array);
        let source = self.for_tools.as_ref().filter(|_| has_tools).unwrap_or(&self.source);
        let render = || {
            let source = namespaces::guard(&for_minijinja(source), syntax()?)?;
            let (engine, mut text) = (environment()?, Bounded::default());
            engine.template_from_str(&source)?.render_captured_to(Serde(context), &mut text)?;
            Ok(text.into_text())
        };
        render().map_err(|cause| explain(&cause, has_callers_data))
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
    engine.add_filter("string", to_string);
    // minijinja takes none for an empty list here, and Python does not.
    engine.add_test("iterable", |value: &minijinja::Value| {
        !value.is_none() && minijinja::tests::is_iterable(value)
    });
    engine.add_function("raise_exception", |message: String| -> Result<(), minijinja::Error> {
        Err(invalid(message).with_source(Refusal))
    });
    engine.add_function("strftime_now", |format: &str| {
        jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(invalid)
    });
    Ok(engine)
}

/// Python writes very small and very large floats with an exponent.
fn to_string(
    state: &State,
    value: &minijinja::Value,
) -> Result<minijinja::Value, minijinja::Error> {
    let is_float = value.is_number() && !value.is_integer();
    match f64::try_from(value.clone()) {
        Ok(float) if is_float && float.is_finite() => {
            Dumps::default().write(&float).map(Into::into).map_err(invalid)
        }
        _ => minijinja::filters::string(state, value),
    }
}

/// transformers' filter, which keeps the order of keys and does not escape for HTML.
fn to_json(
    value: &minijinja::Value,
    ensure_ascii: Option<minijinja::Value>,
    options: Kwargs,
) -> Result<String, minijinja::Error> {
    let option = |name| options.get::<Option<minijinja::Value>>(name);
    let gap = |gap: minijinja::Value| match (gap.as_str(), gap.as_i64()) {
        (Some(text), _) if text.len() <= WIDEST_GAP => Ok(text.to_owned()),
        (_, Some(spaces)) => Ok(" ".repeat(spaces.clamp(0, WIDEST_GAP as i64) as usize)),
        _ => Err(invalid("tojson's indent and separators must be short texts")),
    };
    let pair = |pair: minijinja::Value| -> Result<_, minijinja::Error> {
        Ok([gap(pair.get_item_by_index(0)?)?, gap(pair.get_item_by_index(1)?)?])
    };
    let dumps = Dumps {
        indent: option("indent")?.map(gap).transpose()?,
        separators: option("separators")?.map(pair).transpose()?,
        ensure_ascii: ensure_ascii.or(option("ensure_ascii")?).is_some_and(|it| it.is_true()),
        sort_keys: option("sort_keys")?.is_some_and(|it| it.is_true()),
    };
    dumps.write(value).map_err(invalid)
}

fn invalid(cause: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

fn explain(cause: &minijinja::Error, has_callers_data: bool) -> Error {
    if std::error::Error::source(cause).is_some_and(|source| source.is::<Refusal>()) {
        let reason = cause.detail().unwrap_or_default();
        error!(InvalidArgument, "the model's chat template refuses these messages: {reason}")
    } else if cause.kind() == ErrorKind::OutOfFuel {
        error!(
            LimitExceeded,
            "the chat template ran past {TEMPLATE_STEPS}; send fewer messages, or raise that limit"
        )
    } else if cause.kind() == ErrorKind::WriteFailure {
        let most = Bounded::most_bytes();
        error!(
            LimitExceeded,
            "the chat template wrote over {most} bytes; send fewer messages or tools"
        )
    } else if has_callers_data {
        error!(
            InvalidArgument,
            "the model's chat template failed with these tools or template_variables: {cause}"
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
