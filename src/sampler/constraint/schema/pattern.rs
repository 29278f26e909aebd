//! A schema's `pattern` as an expression over the text between a JSON string's quotes.

use std::sync::LazyLock;

use fancy_regex::{Assertion, Expr, LookAround};
use llguidance::derivre::{JsonQuoteOptions, RegexAst};

use crate::sampler::constraint::pattern_size::{self, Words};

/// Each alternative that holds an anchor or a look-ahead repeats what follows it.
const MOST_PARTS: usize = 20_000;

const SPACES: &str = r"\t-\r\p{Zs}\x{2028}\x{2029}\x{FEFF}";

static ESCAPE: LazyLock<regex::Regex> =
    LazyLock::new(|| regex::Regex::new(r"\\.").expect("the pattern is valid"));

/// The strings in which `pattern` finds a match. The error says why there is no such expression.
pub(in crate::sampler::constraint) fn searching(pattern: &str) -> Result<RegexAst, String> {
    // As in ECMAScript, `\d` and `\w` are ASCII, and `\s` has the byte order mark.
    let pattern = ESCAPE.replace_all(pattern, |escape: &regex::Captures<'_>| match &escape[0] {
        r"\s" => format!("[{SPACES}]"),
        r"\S" => format!("[^{SPACES}]"),
        other => other.into(),
    });
    let pattern = llguidance::regex_to_lark(&pattern, "dw");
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

pub(in crate::sampler::constraint) fn all_but(strings: RegexAst) -> RegexAst {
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
            Expr::Concat(parts) => self.in_turn(parts, at_start, rest)?,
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

    fn in_turn(
        &mut self,
        parts: &[Expr],
        at_start: bool,
        rest: RegexAst,
    ) -> Result<RegexAst, String> {
        let Some(run) = parts.chunk_by(|a, b| is_regular(a) && is_regular(b)).next() else {
            return Ok(rest);
        };
        let (joined, later) = (Expr::Concat(run.to_vec()), &parts[run.len()..]);
        let first = if let [first] = run { first } else { &joined };
        self.spend(1)?;
        let is_empty = matches!(first, Expr::Assertion(_) | Expr::LookAround(..));
        if is_empty || !at_start || !later.iter().any(has_caret) {
            let rest = self.in_turn(later, at_start && is_empty, rest)?;
            return self.then(first, at_start, rest);
        }
        // A later `^` holds if the first part matches nothing.
        self.spend(size(&rest))?;
        if !is_regular(first) {
            return Err("it has a \"^\" after another anchor's group".into());
        }
        let nothing = RegexAst::And(vec![
            self.then(first, true, RegexAst::EmptyString)?,
            RegexAst::EmptyString,
        ]);
        let after_nothing =
            RegexAst::Concat(vec![nothing, self.in_turn(later, true, rest.clone())?]);
        let rest = self.in_turn(later, false, rest)?;
        Ok(RegexAst::Or(vec![after_nothing, self.then(first, true, rest)?]))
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
    let own = match expression {
        RegexAst::Regex(regex) => pattern_size::size(regex, Words::Ascii, "") / 32,
        _ => 0,
    };
    1 + own + expression.get_args().iter().map(size).sum::<usize>()
}

fn has_caret(expression: &Expr) -> bool {
    match expression {
        Expr::Concat(parts) | Expr::Alt(parts) => parts.iter().any(has_caret),
        Expr::Group(child) | Expr::Repeat { child, .. } | Expr::LookAround(child, _) => {
            has_caret(child)
        }
        _ => *expression == Expr::Assertion(Assertion::StartText),
    }
}

fn is_regular(expression: &Expr) -> bool {
    match expression {
        Expr::Empty | Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. } => true,
        Expr::Concat(parts) | Expr::Alt(parts) => parts.iter().all(is_regular),
        Expr::Group(child) | Expr::Repeat { child, .. } => is_regular(child),
        _ => false,
    }
}
