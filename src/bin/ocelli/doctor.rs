//! `ocelli doctor`.

use std::io::{self, Write};

use ocelli::LoadOptions;
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::inspect::{items, plain};

pub fn doctor(json: bool) -> Result<()> {
    let report = ocelli::engines(&LoadOptions::default());
    let mut output = io::stdout().lock();
    if json { writeln!(output, "{report}") } else { describe(&report, &mut output) }?;
    match items(&report["engines"]) {
        engines if engines.iter().any(is_found) => Ok(()),
        engines if engines.iter().any(lacks_memory) => {
            Err(Failure::Other("out of memory while loading the engines".into()))
        }
        _ => Err(Failure::Other("no engine was found; run `ocelli setup`".into())),
    }
}

pub fn is_found(engine: &Value) -> bool {
    engine["error"].is_null()
}

/// Then nothing is wrong with the engine's installation.
pub fn lacks_memory(engine: &Value) -> bool {
    engine["error"].as_str().is_some_and(|error| error.starts_with("out of memory"))
}

fn describe(report: &Value, output: &mut impl Write) -> io::Result<()> {
    writeln!(output, "ocelli {}", plain(&report["version"]))?;
    writeln!(output, "cache: {}", report["cache"].as_str().unwrap_or("none; set OCELLI_CACHE"))?;
    for engine in items(&report["engines"]) {
        let field = |name| plain(&engine[name]);
        if is_found(engine) {
            writeln!(output, "{} {}", field("name"), field("version"))?;
            writeln!(output, "  library: {} (from {})", field("library"), field("origin"))?;
            writeln!(output, "  devices: {}", field("devices"))?;
        } else {
            writeln!(output, "{}: not usable\n  {}", field("name"), field("error"))?;
        }
    }
    Ok(())
}
