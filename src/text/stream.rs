//! An answer's text as its tokens arrive: whole characters only, and no part of a stop string.

/// Held text is searched again with each token, so it must stay short.
const MOST_HELD_BLANKS: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct TextStream {
    stop_strings: Vec<String>,
    keeps_stop_string: bool,
    drops_leading_space: bool,
    skips_newlines: bool,
    /// Blanks at the end are held, since they may yet be [trimmed](Self::trim_end).
    holds_blanks: bool,
    /// Text that comes first, and in which no stop string counts.
    opening: String,
    /// The start of a character whose other bytes are still to come.
    partial: Vec<u8>,
    /// Text that has not been handed out.
    held: String,
    /// The bytes before `held`.
    passed: usize,
    stopped: bool,
}

impl TextStream {
    pub(crate) fn new(opening: String, drops_leading_space: bool) -> Self {
        Self { passed: opening.len(), opening, drops_leading_space, ..Self::default() }
    }

    pub(crate) fn stopping_at(self, stop_strings: Vec<String>, keeps_stop_string: bool) -> Self {
        Self { stop_strings, keeps_stop_string, ..self }
    }

    pub(crate) fn holding_blanks(self, holds_blanks: bool) -> Self {
        Self { holds_blanks, ..self }
    }

    /// Leaves out the newlines that come next.
    pub(crate) fn skip_newlines(&mut self) {
        self.skips_newlines = true;
    }

    pub(crate) fn trim_end(&mut self) {
        self.held.truncate(self.held.trim_ascii_end().len());
    }

    /// The bytes so far, handed out or not. Only a stop string or a trim makes it fall.
    pub(crate) fn len(&self) -> usize {
        self.passed + self.held.len() + self.partial.len()
    }

    pub(crate) fn push(&mut self, mut bytes: &[u8]) {
        if !bytes.is_empty() && std::mem::take(&mut self.drops_leading_space) {
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        }
        if self.skips_newlines {
            bytes = &bytes[bytes.iter().take_while(|byte| b"\r\n".contains(byte)).count()..];
            self.skips_newlines = bytes.is_empty();
        }
        self.partial.extend(bytes);
        let tail = self.partial.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let whole = self.partial.len() - if is_unfinished { tail.len() } else { 0 };
        self.held.push_str(&String::from_utf8_lossy(&self.partial[..whole]));
        self.partial.drain(..whole);

        // The one that ends first, so that it does not matter where tokens divide the text.
        let matches = self
            .stop_strings
            .iter()
            .filter_map(|stop| self.held.find(stop).map(|start| (start + stop.len(), start)));
        if let Some((end, start)) = matches.min() {
            self.held.truncate(if self.keeps_stop_string { end } else { start });
            self.partial.clear();
            self.stopped = true;
        }
    }

    /// Whether a stop string has appeared.
    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// The text that no later token can change.
    pub(crate) fn take_settled(&mut self) -> String {
        let could_stop =
            |&at: &usize| self.stop_strings.iter().any(|stop| stop.starts_with(&self.held[at..]));
        let unsettled = self.held.char_indices().map(|(at, _)| at).find(could_stop);
        let settled = &self.held[..unsettled.unwrap_or(self.held.len())];
        let blanks =
            if self.holds_blanks { settled.len() - settled.trim_ascii_end().len() } else { 0 };
        self.take(settled.len() - blanks.min(MOST_HELD_BLANKS))
    }

    /// All that is left. A character that was cut short becomes one U+FFFD.
    pub(crate) fn take_rest(&mut self) -> String {
        let partial = std::mem::take(&mut self.partial);
        self.held.push_str(&String::from_utf8_lossy(&partial));
        self.take(self.held.len())
    }

    fn take(&mut self, bytes: usize) -> String {
        self.passed += bytes;
        std::mem::take(&mut self.opening) + self.held.drain(..bytes).as_str()
    }
}
