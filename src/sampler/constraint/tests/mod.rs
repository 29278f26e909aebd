mod json;
mod keywords;
mod limits;
mod moments;
mod numbers;
mod rollback;
mod text;
mod words;
mod writer;

use super::Constraint;
use crate::error::ErrorKind;
use crate::sampler::test_tokenizers::TestTokenizer;

fn schema(keywords: serde_json::Value) -> Constraint {
    Constraint::JsonSchema(keywords)
}

fn regex(pattern: &str) -> Constraint {
    Constraint::Regex(pattern.into())
}

fn grammar(text: &str) -> Constraint {
    Constraint::Grammar(text.into())
}

fn choice(choices: &[&str]) -> Constraint {
    Constraint::Choice(choices.iter().map(|&choice| choice.into()).collect())
}

/// The refusal must be of this kind, mention `cause`, and fit on one line with a remedy.
#[track_caller]
fn assert_refused(tokens: &TestTokenizer, constraint: &Constraint, kind: ErrorKind, cause: &str) {
    let Err(fault) = tokens.sampler(constraint) else { panic!("compiled, despite {cause}") };
    let message = fault.to_string();
    assert_eq!(fault.kind(), kind, "{message}");
    assert!(message.contains(cause) && message.contains("; "), "{message}");
    assert!(!message.contains('\n') && message.len() < 1000, "{message}");
}
