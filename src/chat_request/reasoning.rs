//! How long a request lets the model think.

use super::json::{Json, Object, Unused};
use crate::error::{Result, bail, error, shortened};
use crate::request::GenerationOptions;

/// Tokens. `None` is no limit.
type Budget = Option<usize>;

pub(super) const NAMES: &[&str] = &["reasoning_effort", "reasoning", "think", "thinking"];
const EFFORTS: [(&str, Budget); 7] = [
    ("none", Some(0)),
    ("minimal", Some(128)),
    ("low", Some(512)),
    ("medium", Some(2048)),
    ("high", None),
    ("xhigh", None),
    ("max", None),
];
/// The reasoning is always given whole.
const DISPLAYS: &[&str] = &["display", "generate_summary", "summary"];

pub(super) fn read(
    request: &mut Object<'_>,
    options: &mut GenerationOptions,
    unused: &mut Unused,
) -> Result<()> {
    let mut earlier: Option<(&str, Budget)> = None;
    for &name in NAMES {
        // Under the everyday names, any other text is somebody's data.
        let is_setting = |value: Json<'_>| {
            name == "reasoning_effort" || value.is_object() || of_word(value).is_ok()
        };
        let Some(value) = request.take_if(name, is_setting) else { continue };
        let budget = match value.is_object() {
            true => of_object(value, name, unused),
            false => of_word(value).map(Some),
        };
        let Some(budget) = budget.map_err(|error| error.within(name))? else { continue };
        if let Some((other, _)) = earlier.replace((name, budget)).filter(|(_, it)| *it != budget) {
            bail!(
                InvalidArgument,
                "{other} and {name} both set the reasoning_budget, and differ; remove one"
            );
        }
        options.reasoning_budget = budget;
    }
    Ok(())
}

/// A switch or an effort.
fn of_word(word: Json<'_>) -> Result<Budget> {
    let effort = match word.0 {
        "true" => "high",
        "false" => "none",
        text => text.trim_matches('"'),
    };
    let known = EFFORTS.into_iter().find(|(name, _)| *name == effort);
    known.map(|(_, budget)| budget).ok_or_else(|| {
        error!(
            InvalidArgument,
            "there is no effort {}; use none, minimal, low, medium or high",
            shortened(word.0)
        )
    })
}

/// OpenAI's has an `effort`, and Anthropic's a `type`. It may say nothing about the budget.
fn of_object(object: Json<'_>, name: &str, unused: &mut Unused) -> Result<Option<Budget>> {
    let mut members = object.object()?;
    let effort = members.take("effort").map(of_word).transpose()?;
    let tokens = members.take_count("budget_tokens")?;
    let budget = match members.take_parsed::<String>("type")?.as_deref() {
        Some("disabled") => Some(Some(0)),
        Some("enabled" | "adaptive") => Some(tokens.or(effort.flatten())),
        None => tokens.map(Some).or(effort),
        Some(kind) => bail!(
            InvalidArgument,
            "there is no type {:?}; use enabled, adaptive or disabled",
            shortened(kind)
        ),
    };
    members.pass_over(DISPLAYS);
    unused.note(members, name, &["effort", "budget_tokens"]);
    Ok(budget)
}
