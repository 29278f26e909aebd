//! The weights that the engine has mapped from a file.
//!
//! The CPU plugin copies them into its kernels' layouts at their first use, and reads only the copy
//! from then on. The mapped pages would still count as the process's memory.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::concurrency::threads::lock;
use crate::error::Result;

struct Mapping {
    addresses: Range<usize>,
    file: PathBuf,
}

/// They stay mapped for as long as the model whose compilation mapped them.
#[derive(Default)]
pub(super) struct MappedWeights(Mutex<Vec<Mapping>>);

impl MappedWeights {
    /// Runs `load`, and finds what it left mapped of the graph's weights or of a file in `cache`,
    /// which no other loader may be using.
    pub(super) fn left_by<T>(
        graph: &Path,
        cache: Option<&Path>,
        load: impl FnOnce() -> T,
    ) -> (T, Self) {
        let Ok(weights) = graph.with_extension("bin").canonicalize() else {
            return (load(), Self::default());
        };
        let cache = cache.and_then(|folder| folder.canonicalize().ok());
        let _alone = lock(turn_for(&weights));
        let before = read_only_mappings();
        let loaded = load();
        let Some((before, mut after)) = before.zip(read_only_mappings()) else {
            return (loaded, Self::default());
        };
        after.retain(|Mapping { addresses, file }| {
            let overlaps = |old: &Mapping| {
                old.addresses.start < addresses.end && addresses.start < old.addresses.end
            };
            (*file == weights || file.parent() == cache.as_deref())
                && !before.iter().any(|old| old.file == *file && overlaps(old))
        });
        (loaded, Self(Mutex::new(after)))
    }

    /// Gives the pages back. Any that the engine does read again return from the file.
    ///
    /// # Safety
    /// The model that the compilation made must be alive.
    pub(super) unsafe fn release(&self) {
        let mappings = lock(&self.0);
        if mappings.is_empty() {
            return;
        }
        // The engine cuts a mapping into parts when it binds some of its pages to a NUMA node.
        let is_ours = |part: &Mapping| {
            mappings.iter().any(|Mapping { addresses, file }| {
                *file == part.file
                    && addresses.start <= part.addresses.start
                    && part.addresses.end <= addresses.end
            })
        };
        #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
        for Mapping { addresses, .. } in read_only_mappings().into_iter().flatten().filter(is_ours)
        {
            // SAFETY: the model maps its file there, and cannot have written to the pages.
            #[cfg(target_os = "linux")]
            unsafe {
                libc::madvise(addresses.start as _, addresses.len(), libc::MADV_DONTNEED);
            }
        }
    }

    /// Releases the pages as `run` goes on, so that a graph is never there twice, until a run has
    /// been through the whole graph. What the engine reads after that, it reads in place.
    ///
    /// # Safety
    /// The model that the compilation made must be alive.
    pub(super) unsafe fn release_during(
        &self,
        is_whole: bool,
        run: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        const INTERVAL: Duration = Duration::from_millis(100);
        if lock(&self.0).is_empty() {
            return run();
        }
        // SAFETY: the caller's promise, and the scope ends within this call.
        let release = || unsafe { self.release() };
        let outcome = std::thread::scope(|scope| {
            // Dropped with the end of the run, which wakes the thread.
            let (_running, ended) = mpsc::channel::<()>();
            // Without the thread, only the peak is higher.
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    release();
                }
            });
            run()
        });
        release();
        if is_whole && outcome.is_ok() {
            lock(&self.0).clear();
        }
        outcome
    }
}

/// Two loads of one graph take turns, or one could take the other's mapping for its own.
fn turn_for(weights: &Path) -> &'static Mutex<()> {
    static TURNS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];
    let mut hasher = DefaultHasher::new();
    weights.hash(&mut hasher);
    &TURNS[hasher.finish() as usize % TURNS.len()]
}

/// `None` where the system does not list them.
fn read_only_mappings() -> Option<Vec<Mapping>> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    let list = std::fs::read("/proc/self/maps").ok()?;
    let parse = |line: &str| {
        let (addresses, rest) = line.split_once(" r--")?;
        let (start, end) = addresses.split_once('-')?;
        let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).ok());
        Some(Mapping { addresses: start?..end?, file: rest[rest.find('/')?..].into() })
    };
    Some(String::from_utf8_lossy(&list).lines().filter_map(parse).collect())
}
