//! Reads a string, a number or a word, in its exact form and in its printed ones side by side.

use std::sync::Arc;

use super::parser::{Parser, Writer};
use super::state::{Level, Place, Progress, Reader, Scalar, State};
use crate::sampler::constraint::automata::{Automaton, Run};
use crate::sampler::constraint::printed::number;
use crate::sampler::constraint::shape::{Kind, Number, Printed, ShapeId, Text};

impl Parser<'_> {
    pub(super) fn begin_scalar(&mut self, level: &Option<Arc<Level>>, at: usize) -> Option<State> {
        let is_quoted = self.shapes.is_json() && self.transcript.printed[at] == b'"';
        let mut scalar = Scalar::new(at, is_quoted);
        for shape in self.candidates(level.as_deref()) {
            self.add_readers(&mut scalar, shape, level.is_none());
        }
        if !is_quoted {
            return self
                .advance(level, &scalar, at)
                .and_then(|(state, is_allowed)| is_allowed.then_some(state));
        }
        let mut kinds = scalar.readers.iter().map(|reader| self.shapes.kind(reader.shape));
        let is_allowed = kinds.any(|kind| match kind {
            Kind::Words(words) => words.is_string || !self.leads() && !words.is_null(),
            // A model copies a printed number more faithfully into a property's string than bare.
            Kind::Number(_) => !self.leads() || level.as_ref().is_some_and(|level| !level.is_array),
            _ => true,
        });
        is_allowed.then(|| State { level: level.clone(), place: Place::Value(scalar) })
    }

    /// Where the value is the whole answer, a model leaves out the quotes of a word or a date.
    fn add_readers(&mut self, scalar: &mut Scalar, shape: ShapeId, is_alone: bool) {
        let (is_quoted, converts) = (scalar.is_quoted, self.converting.is_some());
        let is_string = is_quoted || !self.shapes.is_json();
        let printed = |run, sound| Progress::Printed { run, sound, whole: None };
        let (exact, converted) = match self.shapes.kind(shape) {
            Kind::Words(words) => (
                words.start(false).filter(|_| is_string == words.is_string).map(Progress::Word),
                words
                    .start(true)
                    .filter(|_| is_quoted || is_alone || !words.is_string)
                    .map(Progress::Word),
            ),
            Kind::Number(Number { printed: None, .. }) => {
                ((!is_quoted).then_some(Progress::Numeral), None)
            }
            Kind::Number(Number { printed: Some(forms), .. }) => {
                (None, self.automata.start(forms.automaton).map(|run| printed(run, None)))
            }
            Kind::Text(text) => {
                let exact = self.automata.start(text.automaton).filter(|_| is_string);
                let (common, sound) = match &text.printed {
                    Some(Printed::Number(forms)) => (Some(forms.automaton), None),
                    Some(Printed::Moment { common, sound, .. }) => (Some(*common), *sound),
                    None => (None, None),
                };
                let [common, sound] =
                    [common, sound].map(|automaton| self.automata.start(automaton?));
                (
                    exact.map(|run| Progress::Text { run, room: text.length.most }),
                    common.filter(|_| is_quoted || is_alone).map(|run| printed(run, sound)),
                )
            }
            Kind::Array(_) | Kind::Object(_) => (None, None),
        };
        let all = exact.into_iter().chain(converted.filter(|_| converts));
        scalar.readers.extend(all.map(|progress| Reader { shape, progress }));
    }

    pub(super) fn read_scalar(
        &mut self,
        level: &Option<Arc<Level>>,
        scalar: &Scalar,
        at: usize,
    ) -> Option<State> {
        let byte = self.transcript.printed[at];
        if scalar.is_closed_by(byte) {
            return self.end_quoted(level, scalar, at);
        }
        // Such a token closes a string far more often than it opens one, as `");` does.
        let is_string = |reader: &Reader| match self.shapes.kind(reader.shape) {
            Kind::Words(words) => words.is_string,
            kind => matches!(kind, Kind::Text(_)),
        };
        let opens_with_content = scalar.is_quoted
            && scalar.start >= self.token_start
            && self.leads()
            && scalar.readers.iter().any(is_string);
        if scalar.is_left || opens_with_content && self.writer == Writer::Mask {
            return None;
        }
        let next = self.advance(level, scalar, at);
        let may_follow = !scalar.is_quoted
            && level.as_ref().is_some_and(|level| {
                let is_after_comma = self.transcript.printed[at - 1] == b',';
                b",]} \n".contains(&byte) || is_after_comma && (level.is_array || byte == b'"')
            });
        match next {
            Some((state, true)) => Some(state),
            // It is no way on in the value, but may be what follows the value. Later bytes tell.
            Some((state, false)) if may_follow => {
                let here = self.cursor(state);
                self.end_unquoted(level, scalar, at, true)?;
                self.rewind(&here);
                Some(here.state)
            }
            None if may_follow => self.end_unquoted(level, scalar, at, true),
            _ => None,
        }
    }

    /// The state if some reader takes the byte at `at`, and whether this writer may give it that.
    fn advance(
        &mut self,
        level: &Option<Arc<Level>>,
        scalar: &Scalar,
        at: usize,
    ) -> Option<(State, bool)> {
        let (mut next, mut is_allowed) = (scalar.after(self.transcript.printed[at]), !self.leads());
        for reader in &scalar.readers {
            if let Some(progress) = self.advance_reader(level.as_deref(), scalar, reader, at) {
                let reader = Reader { progress, ..*reader };
                is_allowed = is_allowed || self.is_led_by(scalar, &reader, at);
                next.readers.push(reader);
            }
        }
        (!next.readers.is_empty())
            .then(|| (State { level: level.clone(), place: Place::Value(next) }, is_allowed))
    }

    fn advance_reader(
        &mut self,
        level: Option<&Level>,
        scalar: &Scalar,
        reader: &Reader,
        at: usize,
    ) -> Option<Progress> {
        let (content, byte) =
            (&self.transcript.printed[scalar.content()..=at], self.transcript.printed[at]);
        let kind = self.shapes.kind(reader.shape);
        Some(match (reader.progress, kind) {
            (Progress::Text { run, room }, _) => {
                let is_counted = room != usize::MAX && self.automata.accepts(run);
                Progress::Text {
                    room: room.checked_sub(is_counted.into())?,
                    run: self.automata.step(run, byte)?,
                }
            }
            (Progress::Word(span), Kind::Words(words)) => {
                Progress::Word(words.step(span, content.len() - 1, byte)?)
            }
            (Progress::Numeral, Kind::Number(Number { range, .. })) => {
                let is_numeric = byte.is_ascii_digit() || b"+-.eE".contains(&byte);
                (is_numeric && range.has_numeral_starting(str::from_utf8(content).ok()?))
                    .then_some(Progress::Numeral)?
            }
            (Progress::Printed { run, sound, whole }, _) => {
                let run = self.automata.step(run, byte)?;
                if let Some(forms) = kind.number_forms() {
                    // In an array a bare comma separates items.
                    let is_bare = !scalar.is_quoted && b"+-.0123456789".contains(&content[0]);
                    let separates =
                        byte == b',' && is_bare && level.is_some_and(|level| level.is_array);
                    if separates || byte.is_ascii_digit() && forms.is_too_long(content) {
                        return None;
                    }
                    if let Kind::Text(text) = kind
                        && let Some(digits) = number::leading_digits(content)
                    {
                        // The pattern says how many digits a code or an amount has.
                        let signed = [b"-", digits].concat();
                        [digits, &signed]
                            .into_iter()
                            .find_map(|start| self.automata.after(text.automaton, start))?;
                    }
                }
                let whole = if self.automata.accepts(run) { Some(at + 1) } else { whole };
                Progress::Printed {
                    run,
                    whole,
                    sound: sound.and_then(|sound| self.automata.step(sound, byte)),
                }
            }
            _ => return None,
        })
    }

    /// Whether a mask may offer the byte at `at` for the sake of `reader`, which has taken it.
    fn is_led_by(&mut self, scalar: &Scalar, reader: &Reader, at: usize) -> bool {
        let (before, byte) =
            (&self.transcript.printed[scalar.content()..at], self.transcript.printed[at]);
        match (reader.progress, self.shapes.kind(reader.shape)) {
            (Progress::Word(span), Kind::Words(words)) if span.is_folded => match self.writer {
                Writer::Constraint => words.spells(span, before.len(), byte),
                _ => !(words.is_null() && before.is_empty()),
            },
            (Progress::Printed { .. }, Kind::Number(number)) => {
                number::leads_to(before, byte, &number.range)
            }
            (Progress::Printed { sound: Some(_), .. }, _) => true,
            (
                Progress::Printed { .. },
                Kind::Text(Text { automaton, printed: Some(Printed::Number(_)), .. }),
            ) => {
                // While the text is the start of a match, the pattern leads.
                let is_string = scalar.is_quoted || !self.shapes.is_json();
                let pattern_leads = before.is_empty()
                    || is_string && self.automata.after(*automaton, before).is_some();
                !pattern_leads && number::leads_to(before, byte, &Default::default())
            }
            (Progress::Printed { .. }, _) => false,
            _ => true,
        }
    }

    pub(super) fn is_any_string(run: Run) -> bool {
        run.automaton == Automaton::ANY_STRING
    }

    /// Whether `scalar` may be a string with no pattern.
    pub(super) fn is_plain_string(scalar: &Scalar) -> bool {
        let is_plain = |reader: &Reader| matches!(reader.progress, Progress::Text { run, .. } if Self::is_any_string(run));
        scalar.readers.iter().any(is_plain)
    }
}
