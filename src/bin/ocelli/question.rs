//! The messages that a command's prompt, pictures and clips make.

use std::io::{self, IsTerminal, Read};
use std::num::NonZeroUsize;
use std::path::Path;

use ocelli::{GenerationOptions, Image, Message, Role, Video};

use crate::arguments::{Context, STDIN, Sorted};
use crate::failure::{Failure, Result};
use crate::terminal::note;
use crate::{clip, text_file};

pub fn messages(
    words: &Sorted,
    context: &Context,
    options: &GenerationOptions,
) -> Result<Vec<Message>> {
    let mut question = Message::new(Role::User);
    for path in &words.images {
        question = pages(path, &context.pages)?.into_iter().fold(question, Message::image);
    }
    for path in &words.videos {
        question = question.video(match path == STDIN {
            true => piped(Video::from_bytes, ". Give any other video by its path")?,
            false => clip::open(path, options)?,
        });
    }
    let part = |word: &String| if word == STDIN { piped_text() } else { Ok(word.clone()) };
    let prompt = words.prompt.iter().map(part).collect::<Result<Vec<_>>>()?.join("\n\n");
    let system = context.system.iter().map(|text| Message::new(Role::System).text(text));
    Ok(system.chain([question.text(prompt)]).collect())
}

pub fn picture(path: &Path) -> Result<Image> {
    if path == STDIN {
        return piped(Image::from_bytes, "");
    }
    Image::open(path).map_err(|error| match path.exists() {
        false if path.to_string_lossy().contains("://") => Failure::Input(format!(
            "{error}, or pipe it in: curl -sL URL | ocelli run MODEL PROMPT --image -"
        )),
        false if path.to_string_lossy().contains('*') => Failure::Input(format!(
            "{error}. {}",
            match cfg!(windows) {
                true => "This shell expands no pattern; in PowerShell, write (Get-Item *.jpg)",
                false => "No file matches the pattern, or it is in quotes",
            }
        )),
        true if clip::is_named_as_video(path) => {
            Failure::Input(format!("{error}. If it is a clip, give it with --video"))
        }
        _ => error.into(),
    })
}

/// With none chosen, the whole file.
fn pages(path: &Path, chosen: &[NonZeroUsize]) -> Result<Vec<Image>> {
    let file = picture(path)?;
    let page = |page: &NonZeroUsize| {
        file.page(page.get() - 1).map_err(|_| {
            let (path, count) = (path.display(), file.page_count());
            Failure::Input(format!("{path} has no page {page}; it has {count}"))
        })
    };
    if chosen.is_empty() { Ok(vec![file]) } else { chosen.iter().map(page).collect() }
}

fn piped<T>(decode: impl FnOnce(Vec<u8>) -> ocelli::Result<T>, advice: &str) -> Result<T> {
    let mut bytes = Vec::new();
    if !io::stdin().is_terminal() {
        // One byte more lets the library say that it is over the limit.
        (io::stdin().take(ocelli::limit("image_bytes")? + 1).read_to_end(&mut bytes))
            .map_err(|cause| Failure::Input(format!("cannot read standard input: {cause}")))?;
    }
    if bytes.is_empty() {
        return Err(Failure::Input(
            "nothing came on standard input; pipe a file in, or name one in place of -".into(),
        ));
    }
    decode(bytes).map_err(|error| Failure::Input(format!("standard input: {error}{advice}")))
}

/// As if it had been typed: without the last line's end, and with plain line ends.
fn piped_text() -> Result<String> {
    if io::stdin().is_terminal() {
        let end = if cfg!(windows) { "Ctrl-Z and Enter" } else { "Ctrl-D" };
        note(format_args!("Type the text, and then {end} on a line of its own."));
    }
    let text = text_file::read_all(io::stdin(), "standard input", "prompt_bytes", |cause| {
        Failure::Input(format!(
            "cannot read standard input as UTF-8 text: {cause}; for a picture, write --image -"
        ))
    })?;
    if text.trim().is_empty() {
        return Err(Failure::Input(
            "no text came on standard input; pipe some in, or leave out the -".into(),
        ));
    }
    Ok(Vec::from_iter(text.lines()).join("\n"))
}
