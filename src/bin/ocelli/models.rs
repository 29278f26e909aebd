//! `ocelli models`.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{DecimalBytes, HumanDuration};
use ocelli::caches::{CachedModel, Caches, Freed, Listing};

use crate::arguments::{Models, ModelsVerb};
use crate::failure::Result;
use crate::run::load;
use crate::terminal::note;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn models(arguments: &Models) -> Result<()> {
    let caches = Caches::open()?;
    match &arguments.verb {
        None | Some(ModelsVerb::List) => {
            let (listing, mut output) = (caches.list()?, io::stdout().lock());
            if arguments.json {
                serde_json::to_writer(&mut output, &listing).map_err(io::Error::from)?;
                return Ok(writeln!(output)?);
            }
            describe(&listing, &mut output)?;
        }
        // Only a load knows which of a repository's files are needed.
        Some(ModelsVerb::Pull { models, loading }) => {
            for model in models {
                load(model, loading)?;
                note(format_args!("{} is ready, and runs without the network", model.display()));
            }
        }
        Some(ModelsVerb::Remove { models }) => {
            // A slip in one name leaves all in place.
            let names = models.iter().map(|typed| caches.find(typed));
            for name in names.collect::<ocelli::Result<Vec<_>>>()? {
                match caches.remove(&name)? {
                    Freed { download: 0, graphs } => {
                        note(format_args!("removed the graphs of {name}: {}", DecimalBytes(graphs)))
                    }
                    Freed { download, graphs } => {
                        note(format_args!("removed {name}: {}", DecimalBytes(download + graphs)))
                    }
                }
            }
        }
        Some(ModelsVerb::Prune { days }) => match caches.prune(DAY * *days)? {
            0 => note(format_args!("no graph has lost its model, or gone unused for {days} days")),
            bytes => note(format_args!("removed {} of graphs", DecimalBytes(bytes))),
        },
    }
    Ok(())
}

fn describe(listing: &Listing, output: &mut impl Write) -> io::Result<()> {
    let size = |bytes| if bytes == 0 { "-".into() } else { DecimalBytes(bytes).to_string() };
    let mut row = |[download, graphs, used, name]: [&str; 4]| {
        writeln!(output, "{download:>10}  {graphs:>10}  {used:<14}  {name}")
    };
    row(["DOWNLOAD", "GRAPHS", "LAST USED", "MODEL"])?;
    for CachedModel { name, download_bytes, graph_bytes, idle_seconds } in &listing.models {
        let ago = |seconds| format!("{} ago", HumanDuration(Duration::from_secs(seconds)));
        let (used, name) = (idle_seconds.map_or("-".into(), ago), name.as_deref());
        row([&size(*download_bytes), &size(*graph_bytes), &used, name.unwrap_or("(not known)")])?;
    }
    let total = |part: fn(&CachedModel) -> u64| size(listing.models.iter().map(part).sum());
    row([&total(|model| model.download_bytes), &total(|model| model.graph_bytes), "", "in all"])?;
    writeln!(output, "\ndownloads: {}, shared with other programs", listing.hub_cache.display())?;
    writeln!(output, "graphs: {}", listing.graph_cache.display())
}
