//! What a constraint adds to the question, so that the model knows what is wanted of it.

use std::borrow::Cow;

use serde_json::Value;

use crate::error::{Result, bail};
use crate::request::GenerationOptions;
use crate::sampler::Constraint;
use crate::text::{Message, Part, Role, with_each_page};

const SCHEMA_INTRODUCTION: &str = "\n\nAnswer with JSON that fits this JSON Schema:\n";
/// A longer list would crowd out the question.
const MOST_LISTED_BYTES: usize = 1000;

/// The messages as the model is to read them.
pub(crate) fn with_instructions<'a>(
    messages: &'a [Message],
    options: &GenerationOptions,
) -> Result<Cow<'a, [Message]>> {
    let mut messages = with_each_page(messages)?;
    if options.pictures_first == Some(true) && messages.iter().any(has_text_first) {
        for message in messages.to_mut().iter_mut().filter(|message| has_text_first(message)) {
            message.parts.sort_by_key(|part| matches!(part, Part::Text(_)));
        }
    }
    let schema = options.constraint.as_ref().map(Constraint::schema).transpose()?.flatten();
    let at =
        messages.iter().rposition(|message| message.role == Role::User).filter(|_| !options.raw);
    let addition = match (options.schema_in_prompt, &schema, at) {
        (true, Some(schema), Some(_)) => Some(format!("{SCHEMA_INTRODUCTION}{schema}")),
        (true, None, _) => {
            bail!(
                InvalidArgument,
                "schema_in_prompt needs a json_schema; give one, or leave it off"
            )
        }
        (true, _, None) => bail!(
            InvalidArgument,
            "schema_in_prompt needs a user's message, and cannot go with raw; write the schema \
             into the prompt yourself"
        ),
        (false, _, Some(at)) if !options.exact_mask => {
            choices(options.constraint.as_ref(), schema.as_deref())
                .and_then(|all| listing(&all, &messages[at]))
        }
        (false, ..) => None,
    };
    let (Some(addition), Some(at)) = (addition, at) else { return Ok(messages) };
    let mut messages = messages.into_owned();
    match messages[at].parts.last_mut() {
        // Some templates put a separator between parts.
        Some(Part::Text(text)) => text.push_str(&addition),
        _ => messages[at].parts.push(Part::Text(addition.trim_start().into())),
    }
    Ok(messages.into())
}

/// Whether it is a question with pictures, none of which has words after it.
fn has_text_first(message: &Message) -> bool {
    let mut rest = message.parts.iter().skip_while(|part| matches!(part, Part::Text(_))).peekable();
    let has_words = |part: &Part| matches!(part, Part::Text(text) if !text.trim().is_empty());
    message.role == Role::User && rest.peek().is_some() && !rest.any(has_words)
}

/// The words of which the whole answer is one.
fn choices<'a>(
    constraint: Option<&'a Constraint>,
    schema: Option<&'a Value>,
) -> Option<Vec<&'a str>> {
    match (constraint?, schema) {
        (Constraint::Choice(choices), _) => Some(choices.iter().map(String::as_str).collect()),
        (Constraint::Regex(pattern), _) => {
            let list = pattern
                .trim_start_matches(['^', '('])
                .trim_start_matches("?:")
                .trim_end_matches([')', '$']);
            list.chars()
                .all(|c| c.is_alphanumeric() || "| _-".contains(c))
                .then(|| list.split('|').collect())
        }
        (_, Some(schema)) if schema["type"] == "boolean" => Some(vec!["yes", "no"]),
        (_, schema) => schema?["enum"].as_array()?.iter().map(Value::as_str).collect(),
    }
}

/// `None` where the question names the choices already, or there is nothing to choose.
fn listing(choices: &[&str], question: &Message) -> Option<String> {
    if choices.len() < 2
        || choices.iter().map(|choice| choice.len() + 2).sum::<usize>() > MOST_LISTED_BYTES
    {
        return None;
    }
    let list =
        Vec::from_iter(choices.iter().map(|choice| as_in_a_sentence(choice, choices))).join(", ");
    let in_words = |text: &str| {
        format!(" {} ", text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " "))
    };
    let asked = in_words(&Vec::from_iter(question.texts()).join(" "));
    if choices.iter().all(|choice| asked.contains(&in_words(choice))) {
        None
    } else if ["yes, no", "no, yes"].contains(&list.to_lowercase().as_str()) {
        Some(" Answer yes or no.".into())
    } else {
        // The second line is that of the question sets which most such models are trained on.
        Some(format!("\nOptions: {list}.\nAnswer the question using a single word or phrase."))
    }
}

/// Without a leading capital, unless case tells it from another. Small models read such a list better.
fn as_in_a_sentence(choice: &str, all: &[&str]) -> String {
    let lower = choice.to_lowercase();
    let is_capitalised = choice.chars().nth(1).is_some_and(char::is_lowercase)
        && !choice.chars().skip(1).any(char::is_uppercase);
    if is_capitalised && !all.contains(&lower.as_str()) { lower } else { choice.into() }
}
