//! The verbs of `ocelli models`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{Loading, examples};

#[derive(Args)]
pub struct Models {
    #[command(subcommand)]
    pub verb: Option<ModelsVerb>,
    /// Print the list as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum ModelsVerb {
    /// List downloaded models and cached graphs, with their sizes; the default
    #[command(alias = "ls", after_help = examples::LIST)]
    List,
    /// Download models and write their graphs, so that they start quickly and work offline
    #[command(after_help = examples::PULL)]
    Pull {
        /// Hub names; a tag such as :Q4_K_M picks a GGUF file, and @main asks for the newest commit
        #[arg(value_name = "MODEL", required = true)]
        models: Vec<PathBuf>,
        #[command(flatten)]
        loading: Loading,
    },
    /// Delete these models' downloads and graphs; a model's own folder or file is never deleted
    #[command(alias = "rm", after_help = examples::REMOVE)]
    Remove {
        /// Names as `ocelli models` lists them
        #[arg(value_name = "MODEL", required = true)]
        models: Vec<String>,
    },
    /// Delete the graphs that have not been used lately, or whose model is gone; downloads stay
    #[command(after_help = examples::PRUNE)]
    Prune {
        /// Keep the graphs that were used within this many days; 0 keeps none
        #[arg(long, value_name = "N", default_value = "30")]
        days: u32,
    },
}
