//! What happens to a value when the model wants text that the constraint refuses.

use super::ValueFollower;
use super::parser::Writer;
use super::state::{Expected, Place, Progress, Reader, Scalar};
use crate::feedback::Warning;
use crate::sampler::constraint::follower::Follower;
use crate::sampler::constraint::printed;
use crate::sampler::constraint::transcript::Remark;

/// What a model writes for a value that the document does not show.
const ABSENT: [&str; 6] = ["null", "none", "n/a", "nan", "unknown", "\"\""];

impl ValueFollower {
    /// Ends the value if it is whole, and says whether it did. Warns where the value is then not
    /// what the model meant.
    pub(super) fn leave_value(&mut self, wanted: &[u8], may_end: bool) -> bool {
        let state = self.cursor.state.clone();
        let (has_left, warning) = match &state.place {
            Place::Value(scalar) => {
                self.leave_scalar(scalar, wanted, may_end || state.level.is_some())
            }
            Place::Before(Expected::Value, _) => (false, is_absent(wanted).then(|| forced(""))),
            _ => (false, None),
        };
        if let Some(warning) = warning {
            self.parse(Writer::Model, |parser, cursor| {
                parser.remark(state.level.as_deref(), Remark::Warning(warning));
                cursor.mark = parser.transcript.mark();
            });
        }
        has_left
    }

    fn leave_scalar(
        &mut self,
        scalar: &Scalar,
        wanted: &[u8],
        may_end: bool,
    ) -> (bool, Option<Warning>) {
        let written =
            String::from_utf8_lossy(&self.transcript.printed[scalar.content()..]).into_owned();
        let wants_end = wanted.trim_ascii().first().is_none_or(|first| b"\",}]".contains(first));
        let has = |is_so: &dyn Fn(Progress) -> bool| {
            scalar.readers.iter().any(|&Reader { progress, .. }| is_so(progress))
        };
        let is_word = !has(&|progress| !matches!(progress, Progress::Word(_)));
        let is_full =
            has(&|progress| matches!(progress, Progress::Text { room, .. } if room < wanted.len()));
        let is_printed = has(&|progress| matches!(progress, Progress::Printed { .. }));
        let is_after_digit = written.ends_with(|last: char| last.is_ascii_digit());
        let wants_digit = wanted.first().is_some_and(u8::is_ascii_digit);
        // Inside quotes, a comma after a digit is a separator.
        let splits_a_number =
            is_after_digit && wanted == b"," && scalar.is_quoted && !is_printed && !is_word;

        let has_left = if written.is_empty() && !wanted.starts_with(b"\"") {
            false
        } else if scalar.is_quoted {
            let is_whole = !scalar.is_escaping && self.admitted(b"\"") == 1;
            self.cursor.state.scalar_mut().into_iter().for_each(|scalar| scalar.is_left = is_whole);
            is_whole
        } else {
            may_end && self.end_unquoted(false)
        };
        let is_cut =
            has_left && (wants_digit && (is_after_digit || !is_word) || is_full && !wants_end);
        let is_forced = !has_left
            && !is_word
            && (wants_end && (scalar.is_quoted || !written.is_empty())
                || is_printed && wanted.starts_with(b"/"))
            && !self.is_satisfied();
        let warning = if is_cut || splits_a_number {
            Some(printed::cut(&written))
        } else {
            is_forced.then(|| forced(&written))
        };
        (has_left, warning)
    }
}

pub(super) fn is_absent(wanted: &[u8]) -> bool {
    let word = wanted.trim_ascii().strip_suffix(b",").unwrap_or(wanted.trim_ascii());
    ABSENT.iter().any(|absent| word.eq_ignore_ascii_case(absent.as_bytes()))
}

fn forced(written: &str) -> Warning {
    let message = if written.is_empty() {
        "the model wanted to give no value; the constraint made it write one".into()
    } else {
        format!(
            "the model wanted to leave the value at {written:?}; the constraint made it write the rest"
        )
    };
    printed::warning("value_incomplete", message)
}
