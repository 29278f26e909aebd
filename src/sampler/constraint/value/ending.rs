//! Ends a string, a number or a word: takes its best reading, and converts it if that is printed.

use std::ops::Range;
use std::sync::Arc;

use super::parser::Parser;
use super::state::{Level, Progress, Reader, Scalar, State};
use crate::sampler::constraint::printed::{self, Conversion, Moment, NO_MATCH, Refusal, number};
use crate::sampler::constraint::schema::{self, Numeral, json};
use crate::sampler::constraint::shape::{Kind, Printed, ShapeId, Text};
use crate::sampler::constraint::transcript::Remark;

const OUT_OF_RANGE: Refusal =
    "is outside the schema's bounds, enum or multipleOf; widen them if it is right";
const NO_ZONE: Refusal =
    "has no time zone, and the pattern demands one; let the pattern take a local time";

/// How well a reader fits what was written, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    Converted,
    /// Another value takes its place.
    Adjusted,
    None,
}

struct Ending {
    shape: ShapeId,
    fit: Fit,
    /// Where its content ends. Any bytes after that are no part of it.
    end: usize,
    /// The value's new spelling, with any quotes.
    spelling: Option<String>,
    remarks: Vec<Remark>,
}

impl Parser<'_> {
    /// The closing quote is at `at`.
    pub(super) fn end_quoted(
        &mut self,
        level: &Option<Arc<Level>>,
        scalar: &Scalar,
        at: usize,
    ) -> Option<State> {
        let endings = self.best_endings(level.as_deref(), scalar, at)?;
        self.commit(level, scalar.start..at + 1, endings)
    }

    /// The value ends before `at`. If `goes_on`, the byte there is read as what follows it.
    pub(super) fn end_unquoted(
        &mut self,
        level: &Option<Arc<Level>>,
        scalar: &Scalar,
        at: usize,
        goes_on: bool,
    ) -> Option<State> {
        let endings = self.best_endings(level.as_deref(), scalar, at)?;
        let end = endings[0].end;
        let state = self.commit(level, scalar.start..end, endings)?;
        let (ended, last) = (self.cursor(state), at + usize::from(goes_on));
        // The comma of `3,` was taken for the number's. Either it is the object's, or it goes.
        let replayed = (end..last).try_fold(ended.state.clone(), |state, at| self.read(&state, at));
        let replayed =
            replayed.filter(|state| end == at || self.has_way_on(&self.cursor(state.clone())));
        if replayed.is_some() || end == at {
            return replayed;
        }
        self.rewind(&ended);
        self.transcript.replace(end..at, "");
        (at..last).try_fold(ended.state, |state, at| self.read(&state, at))
    }

    /// The readers that fit best, which agree on the text. Never empty.
    fn best_endings(
        &mut self,
        level: Option<&Level>,
        scalar: &Scalar,
        at: usize,
    ) -> Option<Vec<Ending>> {
        let mut endings: Vec<Ending> = Vec::new();
        for reader in &scalar.readers {
            let Some(ending) = self.ending(level, scalar, reader, at) else { continue };
            if ending.fit <= Fit::Converted
                && ending.end < at
                && self.shapes.kind(reader.shape).number_forms().is_some()
            {
                // `[0-9.]+` would take the full stop of the model's sentence for the number's.
                endings.retain(|exact| exact.shape != ending.shape);
            }
            endings.push(ending);
        }
        let best = endings.iter().min_by_key(|ending| ending.fit)?;
        let (end, spelling, has_fit) = (best.end, best.spelling.clone(), best.fit != Fit::None);
        endings.retain(|ending| {
            ending.end == end && ending.spelling == spelling && has_fit == (ending.fit != Fit::None)
        });
        endings.sort_by_key(|ending| ending.fit);
        Some(endings)
    }

    fn ending(
        &mut self,
        level: Option<&Level>,
        scalar: &Scalar,
        reader: &Reader,
        at: usize,
    ) -> Option<Ending> {
        let (shapes, length) = (self.shapes, at - scalar.content());
        let exact = Ending {
            shape: reader.shape,
            fit: Fit::Exact,
            end: at,
            spelling: None,
            remarks: Vec::new(),
        };
        match (reader.progress, shapes.kind(reader.shape)) {
            (Progress::Text { run, .. }, Kind::Text(text)) => {
                let is_long_enough = text.length.least == 0 || {
                    let quoted = &self.transcript.printed[scalar.start..=at];
                    serde_json::from_slice::<String>(quoted).ok()?.chars().count()
                        >= text.length.least
                };
                (self.automata.accepts(run) && is_long_enough).then_some(exact)
            }
            (Progress::Numeral, Kind::Number(number)) => number
                .range
                .has_numeral(str::from_utf8(&self.transcript.printed[scalar.start..at]).ok()?)
                .then_some(exact),
            (Progress::Word(span), Kind::Words(words)) => {
                let member = words.member(span, length)?;
                if !span.is_folded {
                    return Some(exact);
                }
                let spelling = Some(self.spelt(member, words.is_string));
                (length > 0 || !self.leads()).then_some(Ending {
                    fit: Fit::Converted,
                    spelling,
                    ..exact
                })
            }
            (Progress::Printed { whole, .. }, kind) => {
                let end =
                    whole.filter(|&end| printed::is_dangling(&self.transcript.printed[end..at]))?;
                let text =
                    String::from_utf8(self.transcript.printed[scalar.content()..end].to_vec())
                        .ok()?;
                let (fit, conversion) = match self.convert(kind, &text) {
                    Ok(converted) => converted,
                    // The pattern can still be met, with more digits.
                    Err(why)
                        if why != NO_ZONE
                            && scalar.readers.iter().any(|other| {
                                other.shape == reader.shape
                                    && matches!(other.progress, Progress::Text { .. })
                            }) =>
                    {
                        return None;
                    }
                    Err(why) => {
                        let fault =
                            printed::fault(text.as_bytes(), self.path(level).as_deref(), why);
                        (Fit::None, Conversion { text, remarks: vec![Remark::Fault(fault)] })
                    }
                };
                let Conversion { text, mut remarks } = conversion;
                if level.is_some_and(|level| level.is_array) && !scalar.is_quoted {
                    remarks.extend(self.split_number(level?, scalar.start..end));
                }
                let spelling = self.spelt(&text, matches!(kind, Kind::Text(_)));
                let written = &self.transcript.printed
                    [scalar.start..if scalar.is_quoted { at + 1 } else { end }];
                let is_exact = fit == Fit::Converted && spelling.as_bytes() == written;
                let (fit, spelling) =
                    if is_exact { (Fit::Exact, None) } else { (fit, Some(spelling)) };
                Some(Ending { fit, end, spelling, remarks, ..exact })
            }
            _ => None,
        }
    }

    fn convert(&mut self, kind: &Kind, text: &str) -> Result<(Fit, Conversion), Refusal> {
        match kind {
            Kind::Number(number) => convert_number(text, &number.range),
            Kind::Text(Text { automaton, printed: Some(Printed::Moment { kind, .. }), .. }) => {
                let order = self.converting.and_then(|converting| converting.date_order);
                let mut conversion =
                    kind.read(text, order.or_else(|| self.transcript.date_order()))?;
                let in_minutes =
                    conversion.text.strip_suffix(":00").filter(|_| *kind != Moment::Date);
                let spellings = [Some(conversion.text.clone()), in_minutes.map(String::from)];
                match spellings
                    .into_iter()
                    .flatten()
                    .find(|text| self.automata.matches(*automaton, text))
                {
                    Some(spelling) => conversion.text = spelling,
                    None if self.automata.matches(*automaton, &format!("{}Z", conversion.text)) => {
                        return Err(NO_ZONE);
                    }
                    None => return Err(NO_MATCH),
                }
                Ok((Fit::Converted, conversion))
            }
            Kind::Text(Text { automaton, .. }) => {
                let mut reading = number::read(text, false)?;
                if let Some(text) =
                    reading.joined.take().filter(|text| self.automata.matches(*automaton, text))
                {
                    return Ok((Fit::Converted, Conversion { text, remarks: Vec::new() }));
                }
                let text = number::spellings(&reading)
                    .into_iter()
                    .find(|text| self.automata.matches(*automaton, text));
                Ok((
                    Fit::Converted,
                    Conversion { text: text.ok_or(NO_MATCH)?, ..reading.conversion },
                ))
            }
            Kind::Words(_) | Kind::Array(_) | Kind::Object(_) => Err(NO_MATCH),
        }
    }

    /// Warns where the item at `range` and the one before it look like one number, as in `[3,126.29]`.
    fn split_number(&self, level: &Level, range: Range<usize>) -> Option<Remark> {
        let printed = &self.transcript.printed;
        let before = printed[level.start..range.start].strip_suffix(b",")?;
        let digits = before.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        let item = str::from_utf8(&printed[range.clone()]).ok()?;
        let (whole, has_fraction) =
            item.split_once('.').map_or((item, false), |(whole, _)| (whole, true));
        let is_odd =
            has_fraction || whole.starts_with('0') || before.windows(2).any(|pair| pair == b", ");
        let is_split = (1..=3).contains(&digits)
            && before[before.len() - digits - 1] != b'.'
            && whole.len() == 3
            && whole.bytes().all(|byte| byte.is_ascii_digit());
        (is_split && is_odd).then(|| {
            let both = String::from_utf8_lossy(&printed[range.start - digits - 1..range.end]);
            let message =
                format!("{both:?} is read as two items, but could be {}", both.replace(',', ""));
            Remark::Warning(printed::warning("ambiguous_number", message))
        })
    }

    fn commit(
        &mut self,
        level: &Option<Arc<Level>>,
        range: Range<usize>,
        mut endings: Vec<Ending>,
    ) -> Option<State> {
        if let Some(spelling) = &endings[0].spelling {
            self.transcript.replace(range.clone(), spelling);
        }
        for remark in std::mem::take(&mut endings[0].remarks) {
            self.remark(level.as_deref(), remark);
        }
        let all = smallvec::SmallVec::<[ShapeId; 4]>::from_iter(
            endings.iter().map(|ending| ending.shape),
        );
        let (mut shapes, mut violation) = (all.clone(), None);
        if endings[0].fit != Fit::None {
            shapes.retain(|shape| {
                self.check(*shape, range.clone()).map_err(|found| violation = Some(found)).is_ok()
            });
        }
        // Forbidding its end would make the model add to the value.
        if let Some(violation) =
            violation.filter(|_| shapes.is_empty() && self.converting.is_some())
        {
            let path = self.path(level.as_deref());
            let fault = printed::fault(
                &self.transcript.printed[range.clone()],
                path.as_deref(),
                &violation.why(),
            );
            self.transcript.remark(Remark::Fault(fault));
            shapes = all;
        }
        self.end_value(level, range, &shapes)
    }

    /// Gives a warning the path of the value that is being written in `level`.
    pub(super) fn remark(&mut self, level: Option<&Level>, mut remark: Remark) {
        if let Remark::Warning(warning) | Remark::WarningBesideDecimalComma(warning) = &mut remark {
            warning.path = self.path(level);
        }
        self.transcript.remark(remark);
    }

    pub(super) fn path(&self, level: Option<&Level>) -> Option<String> {
        self.shapes.is_json().then(|| Level::path(level))
    }

    fn spelt(&self, content: &str, is_string: bool) -> String {
        if is_string && self.shapes.is_json() { format!("\"{content}\"") } else { content.into() }
    }
}

/// A plain number outside the range gives way to the nearest inside it, as under a mask, and so
/// does a fraction where integers are wanted. Any other that had to be converted is an error.
fn convert_number(text: &str, range: &schema::Range) -> Result<(Fit, Conversion), Refusal> {
    let number::Reading { mut conversion, is_plain, .. } = number::read(text, range.is_integer)?;
    let value = json::number(&conversion.text).ok_or(OUT_OF_RANGE)?;
    if range.contains(&value) {
        if range.is_integer
            && !Numeral::parse(&conversion.text).is_some_and(|numeral| numeral.is_integer())
        {
            conversion.text = value.with_scale(0).to_plain_string();
        }
        return Ok((Fit::Converted, conversion));
    }
    let rounded =
        Some(value.round(0)).filter(|rounded| range.is_integer && range.contains(rounded));
    let nearest =
        rounded.or_else(|| range.nearest(&value).filter(|_| is_plain)).ok_or(OUT_OF_RANGE)?;
    let nearest = nearest.normalized().to_plain_string();
    let message = format!(
        "the model wrote {text:?}, which the schema does not allow; {nearest} is the nearest that it does"
    );
    let remarks = vec![Remark::Warning(printed::warning("out_of_range", message))];
    Ok((Fit::Adjusted, Conversion { text: nearest, remarks }))
}
