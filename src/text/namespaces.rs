//! Keeps a template from building a value that has no end.
//!
//! A namespace is the one value that a template can change. If it held itself, or ever deeper
//! lists, then printing or dropping it would overflow any stack, and no count of steps stops that.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Value};

/// The name of [`storable`] in a template.
pub(super) const FILTER: &str = "ocelli_storable";
/// A list of messages is four levels deep.
const DEEPEST: usize = 32;
const MOST_VALUES: usize = 1 << 20;

/// Sends the value of each `{% set name.field = value %}` through [`FILTER`].
pub(super) fn guard(source: &str, syntax: SyntaxConfig) -> Result<String, Error> {
    let tokens = tokenize(source, false, syntax).collect::<Result<Vec<_>, _>>()?;
    let (mut guarded, mut copied) = (String::new(), 0);
    for tag in tokens.split(|(token, _)| matches!(token, Token::BlockStart | Token::BlockEnd)) {
        let [(Token::Ident("set"), _), .., (_, last)] = tag else { continue };
        let Some(sign) = tag.iter().position(|(token, _)| matches!(token, Token::Assign)) else {
            continue;
        };
        let is_target = |token: &Token<'_>| !matches!(token, Token::Pipe);
        let targets = tag[..sign].iter().map(|(token, _)| token);
        if targets.clone().all(is_target)
            && targets.clone().any(|token| matches!(token, Token::Dot))
        {
            let [start, end] = [tag[sign].1.end_offset, last.end_offset].map(|at| at as usize);
            guarded += &format!("{}({})|{FILTER}", &source[copied..start], &source[start..end]);
            copied = end;
        }
    }
    Ok(guarded + &source[copied..])
}

pub(super) fn storable(value: Value) -> Result<Value, Error> {
    let (mut pending, mut seen) = (vec![(value.clone(), 0)], 0);
    while let Some((value, depth)) = pending.pop() {
        let Some(object) = value.as_object() else { continue };
        let before = pending.len();
        let items = value.try_iter().into_iter().flatten().take(MOST_VALUES + 1);
        for item in items {
            if value.kind() == ValueKind::Map {
                pending.extend(value.get_item(&item).map(|field| (field, depth + 1)));
            }
            pending.push((item, depth + 1));
        }
        seen += pending.len() - before;
        if object.type_name().ends_with("::Namespace") || depth > DEEPEST || seen > MOST_VALUES {
            let why = "a namespace cannot hold a namespace, or a value this large or deep";
            return Err(Error::new(ErrorKind::InvalidOperation, why));
        }
    }
    Ok(value)
}
