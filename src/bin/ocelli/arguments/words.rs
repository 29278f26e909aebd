//! The arguments that have no flag of their own: the model, the prompt, and the files that follow the
//! first after `--image` or `--video`.
//!
//! Those two flags take all that follows them, as a glob gives it. So the model and the prompt, where
//! they come after one, are taken back from its files.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};

use crate::clip::is_named_as_media;
use crate::failure::{Failure, Result};

/// Stands for standard input.
pub const STDIN: &str = "-";

pub struct Words<const TAKES_PROMPT: bool>(Vec<Word>);

#[derive(Clone)]
struct Word {
    text: PathBuf,
    role: Role,
    /// It is not the first after its flag, so it may be the model or the prompt.
    is_further: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Free,
    Image,
    Video,
}

pub struct Sorted {
    pub model: PathBuf,
    /// A text, [`STDIN`], both or neither, in the order given.
    pub prompt: Vec<String>,
    pub images: Vec<PathBuf>,
    pub videos: Vec<PathBuf>,
}

impl<const TAKES_PROMPT: bool> Args for Words<TAKES_PROMPT> {
    fn augment_args(command: Command) -> Command {
        let one = |id, name| Arg::new(id).value_name(name).value_parser(value_parser!(PathBuf));
        let several = |id, name| one(id, name).num_args(1..).action(ArgAction::Append);
        let place = if TAKES_PROMPT { "put before the prompt" } else { "for the first message" };
        let piped = if TAKES_PROMPT { "; - reads one from standard input" } else { "" };
        let model = one("model", "MODEL").required_unless_present_any(["images", "videos"]).help(
            "A folder, a GGUF file, or a hub name such as HuggingFaceTB/SmolVLM-256M-Instruct; a \
             tag such as :Q4_K_M picks one of its GGUF files",
        );
        // Unlike a path, a prompt may be empty.
        let prompt = several("prompt", "PROMPT")
            .value_parser(clap::builder::TypedValueParser::map(
                clap::builder::StringValueParser::new(),
                PathBuf::from,
            ))
            .help("What to ask, in quotes; - reads it from standard input, or adds that to it");
        let images = several("images", "FILE").long("image").short('i');
        let videos = several("videos", "FILE").long("video");
        (command.arg(model).args(TAKES_PROMPT.then_some(prompt)))
            .arg(images.help(format!("Pictures or PDF files, {place}{piped}")))
            .arg(videos.help(
                "Clips, put after any pictures; all but an animated GIF, WebP or PNG need ffmpeg",
            ))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const TAKES_PROMPT: bool> FromArgMatches for Words<TAKES_PROMPT> {
    fn from_arg_matches(matches: &ArgMatches) -> clap::error::Result<Self> {
        let ids = [("model", Role::Free), ("images", Role::Image), ("videos", Role::Video)];
        let mut words = Vec::new();
        for (id, role) in ids.into_iter().chain(TAKES_PROMPT.then_some(("prompt", Role::Free))) {
            let uses = matches.get_occurrences::<PathBuf>(id).into_iter().flatten();
            let word =
                |(at, text): (_, &PathBuf)| Word { text: text.clone(), role, is_further: at > 0 };
            let places = matches.indices_of(id).into_iter().flatten();
            words.extend(places.zip(uses.flat_map(Iterator::enumerate).map(word)));
        }
        words.sort_by_key(|&(place, _)| place);
        Ok(Self(words.into_iter().map(|(_, word)| word).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> clap::error::Result<()> {
        Self::from_arg_matches(matches).map(|words| *self = words)
    }
}

impl<const TAKES_PROMPT: bool> Words<TAKES_PROMPT> {
    pub fn sort(&self) -> Result<Sorted> {
        let mut words = self.0.clone();
        let free = words.iter().filter(|it| it.role == Role::Free && it.text != *STDIN).count();
        let mut lacking = (1 + usize::from(TAKES_PROMPT)).saturating_sub(free);
        for word in words.iter_mut().rev().filter(|it| it.is_further && it.role != Role::Free) {
            if word.text == *STDIN {
                word.role = Role::Free;
            } else if lacking > 0 && !is_media(&word.text) {
                (word.role, lacking) = (Role::Free, lacking - 1);
            } else if !is_media(&word.text) && !word.text.exists() {
                return Err(stray(&word.text, TAKES_PROMPT));
            }
        }
        let with = |role| words.iter().filter(move |it| it.role == role).map(|it| it.text.clone());
        let mut free = with(Role::Free);
        let model = free.next().filter(|model| model != STDIN).ok_or_else(|| {
            Failure::Input(
                "there is no model; name one first, such as HuggingFaceTB/SmolVLM-256M-Instruct"
                    .into(),
            )
        })?;
        let rest = Vec::from_iter(free);
        if let Some(word) = rest.iter().filter(|it| *it != STDIN).nth(TAKES_PROMPT.into()) {
            return Err(stray(word, TAKES_PROMPT));
        }
        match words.iter().filter(|word| word.text == *STDIN).count() {
            1.. if !TAKES_PROMPT => {
                return Err(Failure::Input(
                    "chat reads your messages from standard input, so - cannot stand for a file"
                        .into(),
                ));
            }
            2.. => {
                return Err(Failure::Input(
                    "standard input can be read only once, so give - once".into(),
                ));
            }
            _ => {}
        }
        let text = |word: PathBuf| word.into_os_string().into_string();
        let prompt = rest.into_iter().map(text).collect::<std::result::Result<_, _>>();
        let prompt = prompt.map_err(|_| Failure::Input("the prompt is not UTF-8".into()))?;
        Ok(Sorted {
            model,
            prompt,
            images: with(Role::Image).collect(),
            videos: with(Role::Video).collect(),
        })
    }
}

/// Such a word is never taken back, or a forgotten prompt would turn the last file's name into one.
fn is_media(word: &Path) -> bool {
    let is_model =
        word.is_dir() || word.extension().is_some_and(|it| it.eq_ignore_ascii_case("gguf"));
    let text = word.to_string_lossy();
    let is_one_name = !text.contains(char::is_whitespace);
    (word.exists() && !is_model)
        || (is_one_name
            && (is_named_as_media(word) || text.starts_with("http") && text.contains("://")))
}

fn stray(word: &Path, takes_prompt: bool) -> Failure {
    let remedy = match takes_prompt {
        _ if is_media(word) => "put --image before pictures, and --video before clips",
        true => {
            "if it is a file, check its path; put a prompt in quotes; and repeat a flag for each of its values, as in --choice a --choice b"
        }
        false => {
            "if it is a file, check its path; and type your messages once the chat has started"
        }
    };
    Failure::Input(format!("unexpected argument '{}'; {remedy}", word.display()))
}
