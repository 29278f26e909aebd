//! Keeps a template from building a value that has no end.
//!
//! A namespace is the one value that a template can change. If it held itself, or ever deeper
//! lists, then printing or dropping it would overflow any stack, and no count of steps stops that.

use std::sync::atomic::{AtomicU64, Ordering};

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Value};

/// The name of [`storable`] in a template.
pub(super) const FILTER: &str = "ocelli_storable";
/// A list of messages is four levels deep.
const DEEPEST: usize = 32;
const MOST_VALUES: u64 = 1 << 20;

/// Sends the value of each `{% set name.field = value %}` through [`FILTER`].
pub(super) fn guard(source: &str, syntax: SyntaxConfig) -> Result<String, Error> {
    let tokens = tokenize(source, false, syntax).collect::<Result<Vec<_>, _>>()?;
    let (mut guarded, mut copied) = (String::new(), 0);
    for tag in tokens.split(|(token, _)| matches!(token, Token::BlockStart | Token::BlockEnd)) {
        let [(Token::Ident("set"), _), .., (_, last)] = tag else { continue };
        let ends_target =
            |(token, _): &(Token<'_>, _)| matches!(token, Token::Assign | Token::Pipe);
        let Some(sign) = tag.iter().position(ends_target) else { continue };
        if !tag[..sign].iter().any(|(token, _)| matches!(token, Token::Dot)) {
            continue;
        }
        let [start, end] = [tag[sign].1.end_offset, last.end_offset].map(|at| at as usize);
        guarded += &match tag[sign].0 {
            Token::Assign => {
                format!("{}({})|{FILTER}", &source[copied..start], &source[start..end])
            }
            // A block, whose text goes through filters that may return anything.
            _ => format!("{}|{FILTER}", &source[copied..end]),
        };
        copied = end;
    }
    Ok(guarded + &source[copied..])
}

/// The filter for one rendering, which copies at most `most` values in all.
pub(super) fn storable(most: u64) -> impl Fn(Value) -> Result<Value, Error> {
    let copied = AtomicU64::new(0);
    move |value| {
        let mut count = 0;
        let copy = plain_copy(&value, 0, &mut count)?;
        if copied.fetch_add(count, Ordering::Relaxed) > most {
            return Err(ErrorKind::OutOfFuel.into());
        }
        Ok(copy)
    }
}

/// A copy, because a lazy value such as a slice keeps alive more than it shows.
fn plain_copy(value: &Value, depth: usize, count: &mut u64) -> Result<Value, Error> {
    *count += 1;
    let is_namespace = value.as_object().is_some_and(|it| it.type_name().ends_with("::Namespace"));
    if is_namespace || depth > DEEPEST || *count > MOST_VALUES {
        let why = "a namespace cannot hold a namespace, or a value this large or deep";
        return Err(Error::new(ErrorKind::InvalidOperation, why));
    }
    if value.as_object().is_none() {
        return Ok(value.clone());
    }
    let mut copy = |inner: &Value| plain_copy(inner, depth + 1, count);
    let items = value.try_iter()?;
    if value.kind() == ValueKind::Map {
        let fields = items.map(|key| Ok((copy(&key)?, copy(&value.get_item(&key)?)?)));
        return fields.collect::<Result<Vec<_>, _>>().map(Value::from_pairs);
    }
    items.map(|item| copy(&item)).collect::<Result<Vec<_>, _>>().map(Value::from)
}
