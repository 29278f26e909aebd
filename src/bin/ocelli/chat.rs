//! `ocelli chat`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use ocelli::{Cancel, FinishReason, GenerationOptions, Image, Message, Role, Session};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::arguments::Chat;
use crate::failure::{Failure, Result};
use crate::terminal::note;

const HELP: &str = "/image PATH adds a picture to your next message, /reset starts over, and /exit \
                    or Ctrl-D leaves. Ctrl-C stops an answer.";

struct OpenChat {
    session: Session,
    options: GenerationOptions,
    system: Option<String>,
    turns: Vec<Message>,
    /// For the next message.
    pictures: Vec<Image>,
    /// What Ctrl-C cancels.
    answering: Arc<Mutex<Cancel>>,
}

pub fn chat(arguments: &Chat) -> Result<()> {
    let mut options = arguments.asking.to_options()?;
    options.drop_oldest_turns = true;
    let pictures = arguments.images.iter().map(Image::open).collect::<ocelli::Result<_>>()?;
    let session = crate::run::load(&arguments.model, &arguments.asking.loading)?.session()?;
    let (system, answering) = (arguments.system.clone(), Arc::<Mutex<Cancel>>::default());
    let mut conversation =
        OpenChat { session, options, system, turns: Vec::new(), pictures, answering };

    let unusable =
        |cause: &dyn std::error::Error| Failure::Other(format!("cannot use the terminal: {cause}"));
    let answering = Arc::clone(&conversation.answering);
    ctrlc::set_handler(move || answering.lock().unwrap_or_else(PoisonError::into_inner).cancel())
        .map_err(|cause| unusable(&cause))?;
    let settings = rustyline::Config::builder().auto_add_history(true).build();
    let mut editor = DefaultEditor::with_config(settings).map_err(|cause| unusable(&cause))?;
    note(format_args!("{HELP}"));
    loop {
        let line = match editor.readline("> ") {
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
            ("/reset", "") => (self.turns, self.pictures) = (Vec::new(), Vec::new()),
            (command, "") if command.starts_with('/') => note(format_args!("{HELP}")),
            _ => self.answer(line)?,
        }
        Ok(())
    }

    /// A message that fails is dropped with its pictures, so that the next can succeed.
    fn answer(&mut self, text: &str) -> Result<()> {
        let question =
            self.pictures.drain(..).fold(Message::new(Role::User), Message::image).text(text);
        let system = self.system.iter().map(|text| Message::new(Role::System).text(text));
        let messages = Vec::from_iter(system.chain(self.turns.iter().chain([&question]).cloned()));
        self.options.cancel = Cancel::new();
        *self.answering.lock().unwrap_or_else(PoisonError::into_inner) =
            self.options.cancel.clone();

        let mut generation = self.session.generate(&messages, &self.options)?;
        crate::run::show(&mut generation, str::trim_start)?;
        let answer = generation.answer();
        if answer.finish_reason == Some(FinishReason::Cancelled) {
            note(format_args!("(stopped)"));
        }
        self.turns.drain(..answer.dropped_messages);
        // What was on the screen stays in the conversation, also when it was stopped.
        self.turns.extend([question, Message::new(Role::Assistant).text(answer.text.trim_start())]);
        Ok(())
    }
}

/// Terminals put quotes or backslashes in the path of a file that is dragged in.
fn typed_path(typed: &str) -> PathBuf {
    let path = typed.trim().trim_matches(['\'', '"']).replace("\\ ", " ");
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
