//! An answer in the terminal: its text and calls on standard output, and the rest on standard error.

use std::io::{self, Write};

use ocelli::{Answer, FinishReason, Generation};

use crate::failure::Result;
use crate::progress::Status;
use crate::terminal;

/// Streams the answer and ends its line, so that its warnings or its error start on a new one.
/// `opening` picks what to show of each piece until something has been shown.
pub fn show(generation: &mut Generation, status: Status, opening: fn(&str) -> &str) -> Result<()> {
    let (mut output, mut thoughts) = (io::stdout().lock(), Thoughts::default());
    let (mut has_begun, mut status) = (false, Some(status));
    let streamed = std::iter::from_fn(|| generation.next_delta()).try_for_each(|delta| {
        status = None;
        let delta = delta?;
        thoughts.add(&delta.reasoning);
        let piece = if has_begun { &delta.text } else { opening(&delta.text) };
        if !piece.is_empty() {
            thoughts.end_line();
            has_begun = true;
            output.write_all(piece.as_bytes())?;
            output.flush()?;
        }
        Result::Ok(())
    });
    drop(status);
    thoughts.end_line();
    let answer = generation.answer();
    let is_empty_line = streamed.is_ok() && answer.tool_calls.is_empty();
    let ended = if has_begun || is_empty_line { writeln!(output) } else { Ok(()) };
    streamed?;
    ended?;
    for call in &answer.tool_calls {
        writeln!(output, "{}", serde_json::to_string(call).map_err(io::Error::from)?)?;
    }
    for warning in &answer.warnings {
        log::warn!("{warning}");
    }
    Ok(())
}

/// What to say of an answer that is empty because a limit came before its reasoning had ended.
pub fn spent_on_reasoning(answer: &Answer) -> Option<String> {
    let tokens = answer.usage.completion_tokens;
    let is_cut = answer.finish_reason == Some(FinishReason::Length);
    (is_cut && tokens > 0 && answer.usage.reasoning_tokens == tokens).then(|| {
        format!(
            "the answer is empty, since the reasoning took all of its {tokens} tokens; raise \
             --max-new-tokens, or set a --reasoning-budget well below that"
        )
    })
}

#[derive(Default)]
struct Thoughts {
    is_line_open: bool,
}

impl Thoughts {
    fn add(&mut self, piece: &str) {
        if !piece.is_empty() {
            terminal::aside(piece);
            self.is_line_open = true;
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_line_open) {
            terminal::note(format_args!(""));
        }
    }
}
