//! An answer's text as its tokens arrive: whole characters only, and no part of a stop string.

pub(crate) struct TextStream {
    stop_strings: Vec<String>,
    drops_leading_space: bool,
    /// The start of a character whose other bytes are still to come.
    partial: Vec<u8>,
    /// Text that has not been handed out.
    held: String,
    stopped: bool,
}

impl TextStream {
    pub(crate) fn new(stop_strings: Vec<String>, drops_leading_space: bool) -> Self {
        let (partial, held) = (Vec::new(), String::new());
        Self { stop_strings, drops_leading_space, partial, held, stopped: false }
    }

    pub(crate) fn push(&mut self, mut bytes: &[u8]) {
        if !bytes.is_empty() && std::mem::take(&mut self.drops_leading_space) {
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        }
        self.partial.extend(bytes);
        let tail = self.partial.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let whole = self.partial.len() - if is_unfinished { tail.len() } else { 0 };
        self.held.push_str(&String::from_utf8_lossy(&self.partial[..whole]));
        self.partial.drain(..whole);

        if let Some(start) = self.stop_strings.iter().filter_map(|stop| self.held.find(stop)).min()
        {
            self.held.truncate(start);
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
        self.held.drain(..unsettled.unwrap_or(self.held.len())).collect()
    }

    /// All that is left. A character that was cut short becomes one U+FFFD.
    pub(crate) fn take_rest(&mut self) -> String {
        let partial = std::mem::take(&mut self.partial);
        std::mem::take(&mut self.held) + &*String::from_utf8_lossy(&partial)
    }
}
