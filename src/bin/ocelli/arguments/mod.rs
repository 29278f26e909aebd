//! The commands and their flags.

mod examples;
mod flags;
mod generation;
mod loading;
mod models;
#[cfg(feature = "server")]
mod serving;
mod words;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use ocelli::GenerationOptions;

use self::generation::{Generating, Prompting};
pub use self::loading::Loading;
use self::loading::{ModelFiles, Target};
pub use self::models::{Models, ModelsVerb};
#[cfg(feature = "server")]
pub use self::serving::Serve;
use self::words::Words;
pub use self::words::{STDIN, Sorted};
use crate::failure::Result;
use crate::progress;

const BACKENDS: [&str; 3] = ["auto", "onnx", "openvino"];

/// Ask a vision-language model about pictures and video, on your own machine.
#[derive(Parser)]
#[command(name = "ocelli", version, after_help = examples::OCELLI)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Say which engine and device run each stage, and why
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Move a limit on input, such as image_pixels or context_tokens; may be repeated
    #[arg(long = "limit", value_name = "NAME=N", global = true, value_parser = limit)]
    pub limits: Vec<(String, u64)>,
}

fn limit(text: &str) -> std::result::Result<(String, u64), &'static str> {
    let pair =
        text.split_once('=').and_then(|(name, value)| Some((name.into(), value.parse().ok()?)));
    pair.ok_or("write it as NAME=N, such as context_tokens=4096")
}

fn output() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path == *STDIN {
        true => Err("it would be a file of that name; name another, or /dev/stdout for rows"),
        false => Ok(path),
    })
}

#[derive(Subcommand)]
pub enum Command {
    /// Answer one prompt
    #[command(after_help = examples::RUN, override_usage = "ocelli run [OPTIONS] <MODEL> <PROMPT> [-]")]
    Run(Box<Run>),
    /// Have a conversation in the terminal
    #[command(after_help = examples::CHAT, override_usage = "ocelli chat [OPTIONS] <MODEL>")]
    Chat(Box<Chat>),
    /// Answer each row of a JSON Lines file; run it again to carry on
    #[command(after_help = examples::BATCH)]
    Batch(Box<Batch>),
    /// Read a schema's values from pictures, PDF files and video into a table; run it again to carry on
    #[command(after_help = examples::EXTRACT)]
    Extract(Box<Extract>),
    /// Answer requests in OpenAI's protocol, over HTTP
    #[cfg(feature = "server")]
    #[command(after_help = examples::SERVE)]
    Serve(Box<Serve>),
    /// Show a model's stop tokens and what it would be fed, without weights or an engine
    #[command(after_help = examples::INSPECT, override_usage = "ocelli inspect [OPTIONS] <MODEL> [PROMPT] [-]")]
    Inspect(Inspect),
    /// Write a self-contained folder to ship
    #[command(after_help = examples::PREPARE)]
    Prepare {
        /// A folder, a file or a hub name, with weights in safetensors or GGUF
        model: PathBuf,
        /// A new or empty folder
        #[arg(short, long, value_name = "DIR", value_parser = output())]
        out: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// List, download and remove models, with their sizes
    #[command(after_help = examples::MODELS)]
    Models(Models),
    /// Install ONNX Runtime and OpenVINO into ocelli's cache, with pip
    #[command(after_help = examples::SETUP)]
    Setup {
        /// Install only this engine
        #[arg(short, long, value_parser = BACKENDS, default_value = "auto")]
        backend: String,
    },
    /// Report the engines and devices that were found
    #[command(after_help = examples::DOCTOR)]
    Doctor {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print the script that lets a shell complete ocelli's commands and flags
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// The shell that is to load it
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub words: Words<true>,
    /// Print one JSON object, with token ids, usage and timings
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub context: Context,
    #[command(flatten)]
    pub asking: Asking,
}

#[derive(Args)]
pub struct Chat {
    #[command(flatten)]
    pub words: Words<false>,
    /// Instructions for the whole conversation
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "raw")]
    pub system: Option<String>,
    #[command(flatten)]
    pub asking: Asking,
}

#[derive(Args)]
pub struct Batch {
    /// A folder, a GGUF file or a hub name
    pub model: PathBuf,
    /// One conversation on each line
    #[arg(short, long, value_name = "IN.jsonl")]
    pub input: PathBuf,
    /// Gets each line with its answer, in order
    #[arg(short, long, value_name = "OUT.jsonl", value_parser = output())]
    pub output: PathBuf,
    /// How many rows run together
    #[arg(long, value_name = "N", default_value = "8", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub batch_size: u16,
    /// Take only every Nth row, from row I; the first is 1
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = Shard::parse)]
    pub shard: Shard,
    /// Which picture files the rows may name
    #[arg(long, value_enum, default_value = "any")]
    pub files: Files,
    /// A key beside "messages" that is part of the request, such as max_tokens; may be repeated
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    pub request_key: Vec<String>,
    /// A key beside "messages" that is your own data, whatever it is called; may be repeated
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    pub own_key: Vec<String>,
    /// Put this before the "result" and "error" that the output adds
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub key_prefix: String,
    /// Carry on although the output's rows come from another model, other flags or other pictures
    #[arg(long)]
    pub mix: bool,
    #[command(flatten)]
    pub asking: Asking,
}

#[derive(Args)]
#[command(mut_arg("json_schema", |flag| flag.required(true).help_heading(None)))]
#[command(mut_args(hide_if_refused))]
pub struct Extract {
    /// A folder, a GGUF file or a hub name
    pub model: PathBuf,
    /// Pictures, PDF files, clips, and folders of them
    #[arg(value_name = "INPUT", required = true)]
    pub inputs: Vec<PathBuf>,
    /// An instruction for every field
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Gets a row for each input, in place of standard output
    #[arg(short, long, value_name = "OUT.jsonl|OUT.csv")]
    pub output: Option<PathBuf>,
    /// Give each page a row of its own
    #[arg(long)]
    pub each_page: bool,
    /// Give a clip a row for each stretch of this length
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = window)]
    pub window: f64,
    /// Report how many values are right, by this JSON Lines file of "source" and "value"
    #[arg(long, value_name = "FILE")]
    pub expect: Option<PathBuf>,
    /// Take only part I of the files, which their names divide into N parts; the first is 1
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = Shard::parse)]
    pub shard: Shard,
    /// Carry on although the output's rows come from another model, other flags or changed files
    #[arg(long, requires = "output")]
    pub mix: bool,
    #[command(flatten)]
    pub asking: Asking,
}

fn window(text: &str) -> std::result::Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.ok_or("it must be a number of seconds from 0.001 to 1000000")
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Files {
    /// Any that you can read
    Any,
    /// Those inside the input's folder
    Within,
    /// Pictures must be inside the rows
    None,
}

#[derive(Clone, Copy)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// 0 is the same as N, so that machines may be numbered from either.
    fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let shard = numbers.filter(|&(index, count)| count > 0 && index <= count);
        shard
            .map(|(index, count)| Self { index, count })
            .ok_or("write it as I/N, with I from 1 to N")
    }

    pub fn is_whole(self) -> bool {
        self.count == 1
    }

    pub fn has(self, row: u64) -> bool {
        row % self.count == self.index % self.count
    }
}

/// The flags of every command that generates.
#[derive(Args)]
pub struct Asking {
    #[command(flatten)]
    pub loading: Loading,
    #[command(flatten)]
    generating: Generating,
}

impl Asking {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.generating.files()
    }

    pub fn to_options(&self) -> Result<GenerationOptions> {
        self.generating.to_options()
    }

    /// For a command that shows a status line.
    pub fn with_status(&self) -> Result<GenerationOptions> {
        let mut options = self.to_options()?;
        options.on_progress(progress::of_request);
        Ok(options)
    }
}

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    pub words: Words<true>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub context: Context,
    #[command(flatten)]
    pub prompting: Prompting,
    #[command(flatten)]
    pub files: ModelFiles,
}

/// What goes with the prompt's text.
#[derive(Args)]
pub struct Context {
    /// Show only this page of each picture file, counting from 1; may be repeated
    #[arg(long = "page", value_name = "N", value_delimiter = ',', requires = "images")]
    pub pages: Vec<NonZeroUsize>,
    /// Instructions that come before the prompt
    #[arg(short, long, value_name = "TEXT", conflicts_with = "raw", allow_hyphen_values = true)]
    pub system: Option<String>,
}

/// These do not apply to an extraction.
fn hide_if_refused(flag: clap::Arg) -> clap::Arg {
    const REFUSED: &str = "choice choice-probabilities drop-oldest-turns echo exact-mask grammar \
        ignore-eos include-stop-string length-penalty logprobs num-beams num-return-sequences \
        parallel-tool-calls raw reasoning-budget regex schema-in-prompt stop tool-choice tools";
    let is_refused = REFUSED.split(' ').any(|name| flag.get_long() == Some(name));
    if is_refused { flag.hide(true) } else { flag }
}
