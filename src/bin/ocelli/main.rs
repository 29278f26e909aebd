//! The `ocelli` command.

mod arguments;
mod batch;
mod chat;
mod clip;
mod doctor;
mod extract;
mod failure;
mod inspect;
mod models;
mod not_json;
mod progress;
mod question;
mod resumable;
mod run;
#[cfg(feature = "server")]
mod serve;
mod setup;
mod showing;
mod terminal;
mod text_file;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::arguments::{Arguments, Command};
use self::failure::Result;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    terminal::start_logging(arguments.verbose);
    match execute(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn execute(arguments: Arguments) -> Result<()> {
    for (name, value) in &arguments.limits {
        ocelli::set_limit(name, *value)?;
    }
    match arguments.command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Chat(arguments) => chat::chat(&arguments),
        Command::Batch(arguments) => batch::batch(&arguments),
        Command::Extract(arguments) => extract::extract(&arguments),
        #[cfg(feature = "server")]
        Command::Serve(arguments) => serve::serve(&arguments),
        Command::Inspect(arguments) => inspect::inspect(&arguments),
        Command::Prepare { model, out, target } => {
            ocelli::prepare(model, &out, &target.to_options()?)?;
            terminal::note(format_args!("wrote {}", out.display()));
            Ok(())
        }
        Command::Models(arguments) => models::models(&arguments),
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "ocelli", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        Command::Setup { backend } => setup::setup(&backend),
        Command::Doctor { json } => doctor::doctor(json),
    }
}
