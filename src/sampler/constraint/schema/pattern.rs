//! A schema's `pattern` as an expression over the text between a JSON string's quotes.

use fancy_regex::{Assertion, Expr, LookAround};
use llguidance::derivre::{JsonQuoteOptions, RegexAst};

/// Each alternative that holds an anchor or a look-ahead repeats what follows it.
const MOST_PARTS: usize = 20_000;

/// The strings in which `pattern` finds a match. The error says why there is no such expression.
pub(in crate::sampler::constraint) fn searching(pattern: &str) -> Result<RegexAst, String> {
    // As in ECMAScript, `\d` and `\w` are ASCII.
    let pattern = llguidance::regex_to_lark(pattern, "dw");
    let tree = Expr::parse_tree(&pattern).map_err(|cause| cause.to_string())?;
    let mut translation = Translation { parts: 0 };
    let from_start = translation.then(&tree.expr, true, whole("(?s:.*)"))?;
    let from_later = translation.then(&tree.expr, false, whole("(?s:.*)"))?;
    Ok(RegexAst::Or(vec![from_start, RegexAst::Concat(vec![whole("(?s:.+)"), from_later])]))
}

/// The strings that `regex` matches from start to end.
pub(in crate::sampler::constraint) fn whole(regex: &str) -> RegexAst {
    in_json(RegexAst::Regex(regex.into()))
}

pub(super) fn one_of<'a>(texts: impl Iterator<Item = &'a str>) -> RegexAst {
    in_json(RegexAst::Or(texts.map(|text| RegexAst::Literal(text.into())).collect()))
}

pub(super) fn all_but(strings: RegexAst) -> RegexAst {
    RegexAst::And(vec![whole("(?s:.*)"), RegexAst::Not(Box::new(strings))])
}

fn in_json(text: RegexAst) -> RegexAst {
    RegexAst::JsonQuote(Box::new(text), JsonQuoteOptions::with_unicode_raw())
}

struct Translation {
    parts: usize,
}

impl Translation {
    /// The texts that start with a match of `expression` and go on with `rest`. A look-ahead is
    /// then an intersection with `rest`.
    fn then(
        &mut self,
        expression: &Expr,
        at_start: bool,
        rest: RegexAst,
    ) -> Result<RegexAst, String> {
        if is_regular(expression) {
            let mut regex = String::new();
            expression.to_str(&mut regex, 0);
            return Ok(RegexAst::Concat(vec![whole(&regex), rest]));
        }
        Ok(match expression {
            Expr::Assertion(Assertion::StartText) if at_start => rest,
            Expr::Assertion(Assertion::StartText) => RegexAst::NoMatch,
            Expr::Assertion(Assertion::EndText) => RegexAst::And(vec![RegexAst::EmptyString, rest]),
            Expr::Group(inner) => self.then(inner, at_start, rest)?,
            Expr::LookAround(inner, kind @ (LookAround::LookAhead | LookAround::LookAheadNeg)) => {
                let ahead = self.then(inner, at_start, whole("(?s:.*)"))?;
                let ahead = if *kind == LookAround::LookAhead { ahead } else { all_but(ahead) };
                RegexAst::And(vec![ahead, rest])
            }
            Expr::Concat(parts) => {
                let is_empty =
                    |part: &&Expr| matches!(part, Expr::Assertion(_) | Expr::LookAround(..));
                let leading = parts.iter().take_while(is_empty).count();
                let mut runs =
                    Vec::from_iter(parts.chunk_by(|a, b| is_regular(a) && is_regular(b)));
                let mut rest = rest;
                while let Some(run) = runs.pop() {
                    let joined = Expr::Concat(run.to_vec());
                    let part = if let [part] = run { part } else { &joined };
                    self.spend(1)?;
                    rest = self.then(part, at_start && runs.len() <= leading, rest)?;
                }
                rest
            }
            Expr::Alt(parts) => {
                self.spend(parts.len() * size(&rest))?;
                let parts = parts.iter().map(|part| self.then(part, at_start, rest.clone()));
                RegexAst::Or(parts.collect::<Result<_, _>>()?)
            }
            Expr::Repeat { child, lo: 0, hi: 1, .. } => {
                self.spend(size(&rest))?;
                RegexAst::Or(vec![self.then(child, at_start, rest.clone())?, rest])
            }
            Expr::Repeat { .. } => return Err("it repeats an anchor or a look-ahead".into()),
            Expr::LookAround(..) => return Err("it has a look-behind".into()),
            Expr::Assertion(_) => return Err("it has a word or line boundary".into()),
            _ => return Err("it has a backreference or another extension".into()),
        })
    }

    fn spend(&mut self, parts: usize) -> Result<(), String> {
        self.parts += parts;
        if self.parts > MOST_PARTS {
            return Err("it has too many anchors and look-aheads".into());
        }
        Ok(())
    }
}

fn size(expression: &RegexAst) -> usize {
    1 + expression.get_args().iter().map(size).sum::<usize>()
}

fn is_regular(expression: &Expr) -> bool {
    match expression {
        Expr::Empty | Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. } => true,
        Expr::Concat(parts) | Expr::Alt(parts) => parts.iter().all(is_regular),
        Expr::Group(child) | Expr::Repeat { child, .. } => is_regular(child),
        _ => false,
    }
}
