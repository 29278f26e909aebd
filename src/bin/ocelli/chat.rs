//! `ocelli chat`.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use ocelli::{
    Cancel, FinishReason, GenerationOptions, Image, Message, Role, Session, ToolCall, Video,
};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::arguments::Chat;
use crate::clip;
use crate::failure::{Failure, Result};
use crate::progress::Status;
use crate::question::picture;
use crate::run::{load, requires_a_call};
use crate::showing::{show, spent_on_reasoning};
use crate::terminal::note;

const HELP: &str = "/image PATH adds a picture to your next message, and /video PATH a clip. /reset \
                    starts over, and /exit or Ctrl-D leaves. Ctrl-C stops an answer.";

struct OpenChat {
    session: Session,
    options: GenerationOptions,
    system: Option<String>,
    turns: Vec<Message>,
    /// The last question, and the calls and results since, until the model answers it in words.
    exchange: Vec<Message>,
    /// The calls whose results the user has yet to type.
    waiting: VecDeque<ToolCall>,
    /// For the next message.
    pictures: Vec<Image>,
    clips: Vec<Video>,
    /// What Ctrl-C cancels.
    answering: Arc<Mutex<Cancel>>,
}

pub fn chat(arguments: &Chat) -> Result<()> {
    let (words, mut options) = (arguments.words.sort()?, arguments.asking.with_status()?);
    options.drop_oldest_turns = true;
    let pictures = words.images.iter().map(|path| picture(path)).collect::<Result<_>>()?;
    let clips = words.videos.iter().map(|path| Ok(clip::open(path, &options)?));
    let clips = clips.collect::<Result<_>>()?;
    let session = load(&words.model, &arguments.asking.loading)?.session()?;
    let (system, answering) = (arguments.system.clone(), Arc::<Mutex<Cancel>>::default());
    let (turns, exchange, waiting) = Default::default();
    let mut conversation =
        OpenChat { session, options, system, turns, exchange, waiting, pictures, clips, answering };

    let unusable =
        |cause: &dyn std::error::Error| Failure::Other(format!("cannot use the terminal: {cause}"));
    let answering = Arc::clone(&conversation.answering);
    ctrlc::set_handler(move || answering.lock().unwrap_or_else(PoisonError::into_inner).cancel())
        .map_err(|cause| unusable(&cause))?;
    let settings = rustyline::Config::builder().auto_add_history(true).build();
    let mut editor = DefaultEditor::with_config(settings).map_err(|cause| unusable(&cause))?;
    note(format_args!("{HELP}"));
    loop {
        let call = conversation.waiting.front();
        let prompt = call.map_or("> ".into(), |call| format!("result of {}> ", call.name));
        let line = match editor.readline(&prompt) {
            Ok(line) if line.trim() != "/exit" => line,
            Ok(_) | Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Interrupted) => continue,
            Err(cause) => return Err(unusable(&cause)),
        };
        match conversation.take(line.trim()) {
            Err(Failure::Input(message) | Failure::Other(message)) => {
                note(format_args!("error: {message}"))
            }
            outcome => outcome?,
        }
    }
}

impl OpenChat {
    fn take(&mut self, line: &str) -> Result<()> {
        match line.split_once(' ').unwrap_or((line, "")) {
            ("", _) => {}
            ("/image", path) if !path.is_empty() => {
                let image = Image::open(typed_path(path))?;
                match image.page_count() {
                    1 => note(format_args!(
                        "added a picture of {}x{}",
                        image.width(),
                        image.height()
                    )),
                    pages => note(format_args!("added {pages} pages")),
                }
                self.pictures.push(image);
            }
            ("/video", path) if !path.is_empty() => {
                let video = clip::open(&typed_path(path), &self.options)?;
                note(format_args!("added a clip of {:.1} s", video.duration()));
                self.clips.push(video);
            }
            ("/reset", "") => {
                (self.turns, self.exchange, self.waiting, self.pictures, self.clips) =
                    Default::default()
            }
            // A tool's result may well be a path.
            (command, "") if command.starts_with('/') && self.waiting.is_empty() => {
                note(format_args!("{HELP}"))
            }
            (slip, _) if is_slip_for_a_command(slip) => note(format_args!("{HELP}")),
            _ => self.add(line)?,
        }
        Ok(())
    }

    /// A question, or the result of the first call that waits for one.
    fn add(&mut self, text: &str) -> Result<()> {
        let call = self.waiting.pop_front();
        let turn = call.map_or(Message::new(Role::User), |call| Message::tool_result(call.id));
        let turn = self.pictures.drain(..).fold(turn, Message::image);
        self.exchange.push(self.clips.drain(..).fold(turn, Message::video).text(text));
        if self.waiting.is_empty() { self.answer() } else { Ok(()) }
    }

    /// An exchange that fails is dropped with its pictures, so that the next can succeed.
    fn answer(&mut self) -> Result<()> {
        let mut exchange = std::mem::take(&mut self.exchange);
        let system = self.system.iter().map(|text| Message::new(Role::System).text(text));
        let messages = Vec::from_iter(system.chain(self.turns.iter().chain(&exchange).cloned()));
        let mut options = self.options.clone();
        // If results too required a call, no question would ever get its answer.
        if exchange.len() > 1 && requires_a_call(&options) {
            options.tool_choice = None;
        }
        options.cancel = Cancel::new();
        *self.answering.lock().unwrap_or_else(PoisonError::into_inner) = options.cancel.clone();

        let status = Status::show("preparing the request");
        let mut generation = self.session.generate(&messages, &options)?;
        show(&mut generation, status, str::trim_start)?;
        let answer = generation.answer();
        if answer.finish_reason == Some(FinishReason::Cancelled) {
            note(format_args!("(stopped)"));
        } else {
            self.waiting.extend(answer.tool_calls.iter().cloned());
        }
        if let Some(empty) = spent_on_reasoning(answer) {
            log::warn!("{empty}");
        } else if answer.finish_reason == Some(FinishReason::Length) {
            log::warn!("the answer was cut off, by --max-new-tokens or the context");
        }
        self.turns.drain(..answer.dropped_messages.min(self.turns.len()));
        // What was on the screen stays in the conversation, also when it was stopped.
        let turn = Message::new(Role::Assistant).reasoning(&answer.reasoning);
        let turn = turn.text(answer.text.trim_start());
        exchange.push(self.waiting.iter().cloned().fold(turn, Message::tool_call));
        if self.waiting.is_empty() {
            self.turns.append(&mut exchange);
        } else {
            note(format_args!("Type the result of each call, on one line."));
        }
        self.exchange = exchange;
        Ok(())
    }
}

fn is_slip_for_a_command(word: &str) -> bool {
    let is_near = |command| word.len() < 8 && strsim::damerau_levenshtein(word, command) == 1;
    word.starts_with('/') && ["/image", "/video"].into_iter().any(is_near)
}

/// Terminals put quotes or backslashes in the path of a file that is dragged in.
fn typed_path(typed: &str) -> PathBuf {
    let path = typed.trim().trim_matches(['\'', '"']).replace("\\ ", " ");
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
