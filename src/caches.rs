//! What each model takes on the disk: its download in the hub's cache, and its graphs in ocelli's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::checkpoint::hub::Downloads;
use crate::checkpoint::suggestion::nearest;
use crate::checkpoint::whole_path;
use crate::error::{Result, bail};
use crate::prepare::graph_cache::{GraphCache, Stored};
use crate::storage::bytes_in;

pub struct Caches {
    downloads: Downloads,
    graphs: GraphCache,
}

#[derive(Serialize)]
pub struct Listing {
    pub hub_cache: PathBuf,
    pub graph_cache: PathBuf,
    pub models: Vec<CachedModel>,
}

#[derive(Default, Serialize)]
pub struct CachedModel {
    /// A hub name or a whole path. `None` gathers the graphs whose model is not on record.
    pub name: Option<String>,
    pub download_bytes: u64,
    pub graph_bytes: u64,
    /// Since ocelli last loaded one of its graphs.
    pub idle_seconds: Option<u64>,
}

/// The bytes that were freed.
pub struct Freed {
    pub download: u64,
    pub graphs: u64,
}

impl Caches {
    pub fn open() -> Result<Self> {
        Ok(Self { downloads: Downloads::open()?, graphs: GraphCache::open("")? })
    }

    pub fn list(&self) -> Result<Listing> {
        let mut models = BTreeMap::<String, CachedModel>::new();
        for name in self.downloads.names()? {
            models.entry(name.clone()).or_default().download_bytes =
                bytes_in(&self.downloads.folder(&name));
        }
        for graph in self.graphs.stored()? {
            let model = models.entry(graph.model()).or_default();
            model.graph_bytes += graph.bytes;
            model.idle_seconds = Some(idle(&graph).as_secs());
        }
        let named = |(name, model): (String, _)| CachedModel {
            name: Some(name).filter(|name| !name.is_empty()),
            ..model
        };
        Ok(Listing {
            hub_cache: self.downloads.root.clone(),
            graph_cache: self.graphs.root.clone(),
            models: models.into_iter().map(named).collect(),
        })
    }

    /// The listed name for `typed`. As in a load, a path that exists wins over a hub name. Nothing
    /// looser than that is taken, since other programs keep their models in the same cache.
    pub fn find(&self, typed: &str) -> Result<String> {
        let names = Vec::from_iter(self.list()?.models.into_iter().filter_map(|model| model.name));
        let (path, is_here) = (whole_path(typed.as_ref()), Path::new(typed).exists());
        let is_listed = |name: &str| names.iter().any(|listed| listed == name);
        match typed.split([':', '@']).next().unwrap_or(typed) {
            _ if is_listed(typed) && !is_here => Ok(typed.into()),
            _ if is_listed(&path) => Ok(path),
            _ if is_here => bail!(
                ModelNotFound,
                "no graphs are cached for {path}, and ocelli never removes a model's own folder or file"
            ),
            whole if is_listed(whole) => bail!(
                InvalidArgument,
                "one tag or revision cannot be removed alone; name {whole} to remove all of them"
            ),
            _ => match nearest(typed, &names) {
                Some(meant) => {
                    bail!(ModelNotFound, "{typed} is in neither cache. Did you mean {meant}?")
                }
                None => {
                    bail!(ModelNotFound, "{typed} is in neither cache; `ocelli models` lists them")
                }
            },
        }
    }

    /// The download and graphs of a name from [`find`](Self::find).
    pub fn remove(&self, name: &str) -> Result<Freed> {
        let mut download = 0;
        if self.downloads.names()?.iter().any(|listed| listed == name) {
            download = bytes_in(&self.downloads.folder(name));
            self.downloads.remove(name)?;
        }
        Ok(Freed { download, graphs: self.remove_graphs(|graph| graph.model() == name)? })
    }

    /// Removes the graphs that have been unused for this long, or whose model is gone, and gives
    /// their bytes.
    pub fn prune(&self, longest: Duration) -> Result<u64> {
        let downloaded = self.downloads.names()?;
        let is_gone = |model: String| match Path::new(&model) {
            path if path.is_absolute() => path.try_exists().is_ok_and(|exists| !exists),
            _ => !model.is_empty() && !downloaded.contains(&model),
        };
        self.remove_graphs(|graph| idle(graph) >= longest || is_gone(graph.model()))
    }

    fn remove_graphs(&self, is_chosen: impl Fn(&Stored) -> bool) -> Result<u64> {
        let chosen = self.graphs.stored()?.into_iter().filter(is_chosen);
        // One that cannot be removed, as on Windows while it is loaded, does not keep the others.
        let freed = Vec::from_iter(chosen.map(|it| Ok(if it.remove()? { it.bytes } else { 0 })));
        freed.into_iter().sum()
    }
}

fn idle(graph: &Stored) -> Duration {
    graph.used.elapsed().unwrap_or_default()
}
