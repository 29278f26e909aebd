//! The arguments that have no flag of their own: the model, the prompt, and the files that follow the
//! first after `--image` or `--video`.
//!
//! Those two flags take all that follows them, as a glob gives it. So the model and the prompt, where
//! they come after one, are taken back from its files.

use std::path::{Path, PathBuf};

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint};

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
    /// It follows the only value of a flag that may be repeated, so it may be meant as the second.
    continues_list: bool,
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
        // Unlike a path, a prompt may be empty, and any of these may turn out to be the prompt.
        let word = || OsStringValueParser::new().map(PathBuf::from);
        let one = |id, name| {
            Arg::new(id).value_name(name).value_parser(word()).value_hint(ValueHint::AnyPath)
        };
        let several = |id, name| one(id, name).num_args(1..).action(ArgAction::Append);
        let place = if TAKES_PROMPT { "put before the prompt" } else { "for the first message" };
        let piped = if TAKES_PROMPT { "; - reads one from standard input" } else { "" };
        let model = one("model", "MODEL").required_unless_present_any(["images", "videos"]).help(
            "A folder, a GGUF file, or a hub name such as HuggingFaceTB/SmolVLM-256M-Instruct; a \
             tag such as :Q4_K_M picks one of its GGUF files",
        );
        let prompt = several("prompt", "PROMPT")
            .value_hint(ValueHint::Other)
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
        let lists =
            matches.ids().filter(|id| ["choice", "pages", "stop_strings"].contains(&id.as_str()));
        let lists =
            lists.filter_map(|id| matches.indices_of(id.as_str()).filter(|all| all.len() == 1));
        let (after_lists, mut words) =
            (Vec::from_iter(lists.flatten().map(|place| place + 1)), Vec::new());
        for (id, role) in ids.into_iter().chain(TAKES_PROMPT.then_some(("prompt", Role::Free))) {
            let uses = matches.get_occurrences::<PathBuf>(id).into_iter().flatten();
            let places = matches.indices_of(id).into_iter().flatten();
            words.extend(places.zip(uses.flat_map(Iterator::enumerate)).map(
                |(place, (at, text))| {
                    let continues_list = after_lists.contains(&place);
                    (place, Word { text: text.clone(), role, is_further: at > 0, continues_list })
                },
            ));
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
        let words = self.taken_back()?;
        let with = |role| words.iter().filter(move |word| word.role == role);
        let refuse = |why: &str| Err(Failure::Input(why.into()));
        let prompt = Vec::from_iter(with(Role::Free).skip(1));
        let is_prompt = |word: &Word| {
            let has_words =
                word.text.to_string_lossy().contains(' ') && word.text.components().count() == 1;
            word.is_stdin() || has_words && prompt.is_empty() && !word.text.exists()
        };
        let Some(model) = with(Role::Free).next().filter(|word| !is_prompt(word)) else {
            return refuse(
                "there is no model; name one first, such as HuggingFaceTB/SmolVLM-256M-Instruct",
            );
        };
        // Beside a piped prompt, a word that was meant for a flag would join it unnoticed.
        let is_piped = prompt.iter().any(|word| word.is_stdin());
        let is_stray = |&(at, word): &(usize, &&Word)| {
            at >= TAKES_PROMPT.into()
                || is_named_as_media(&word.text) && word.text.is_file()
                || is_piped && (word.continues_list || is_media(&word.text))
        };
        if let Some((_, word)) =
            prompt.iter().filter(|word| !word.is_stdin()).enumerate().find(is_stray)
        {
            return Err(stray(&word.text, TAKES_PROMPT));
        }
        match words.iter().filter(|word| word.is_stdin()).count() {
            1.. if !TAKES_PROMPT => {
                return refuse(
                    "chat reads your messages from standard input, so - cannot stand for a file",
                );
            }
            2.. => return refuse("standard input can be read only once, so give - once"),
            _ => {}
        }
        let Some(prompt) = prompt.iter().map(|word| word.text.to_str().map(String::from)).collect()
        else {
            return refuse("the prompt is not UTF-8");
        };
        let [images, videos] = [Role::Image, Role::Video]
            .map(|role| with(role).map(|word| word.text.clone()).collect());
        Ok(Sorted { model: model.text.clone(), prompt, images, videos })
    }

    /// With the last further words set free, as far as the model or the prompt is lacking.
    fn taken_back(&self) -> Result<Vec<Word>> {
        let is_free = |word: &Word| word.role == Role::Free && !word.is_stdin();
        let free = self.0.iter().filter(|word| is_free(word)).count();
        let mut lacking = (1 + usize::from(TAKES_PROMPT)).saturating_sub(free);
        let mut words = self.0.clone();
        for (at, word) in words.iter_mut().enumerate().rev() {
            if word.role == Role::Free || !word.is_further {
                continue;
            }
            // A glob may give a folder, which can be the model but never the prompt.
            let is_file =
                is_media(&word.text) || word.text.exists() && self.0[..at].iter().any(is_free);
            if word.is_stdin() {
                word.role = Role::Free;
            } else if !is_file && lacking > 0 {
                (word.role, lacking) = (Role::Free, lacking - 1);
            } else if !is_file && !word.text.exists() {
                return Err(stray(&word.text, TAKES_PROMPT));
            }
        }
        Ok(words)
    }
}

impl Word {
    fn is_stdin(&self) -> bool {
        self.text == *STDIN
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
            "if it is a file, check its path; put a prompt in quotes, straight after the model; and repeat a flag for each of its values, as in --choice a --choice b"
        }
        false => {
            "if it is a file, check its path; and type your messages once the chat has started"
        }
    };
    Failure::Input(format!("unexpected argument '{}'; {remedy}", word.display()))
}
