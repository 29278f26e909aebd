//! Threads that stay together for a whole chain.
//!
//! A decoding step has hundreds of small operators, and an engine's pool takes longer to hand out
//! each than the threads can afford to leave memory idle. So the pool's threads join a crew once:
//! the first leads, and the others spin for its shares. Nothing waits for a thread to join.

use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::time::Duration;

use crate::concurrency::threads::{catch, lock};

type Share<'a> = &'a (dyn Fn(usize) + Sync);

/// Keeps what one thread writes often out of the others' cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

pub(crate) struct Crew {
    /// For each member, the shares that it has left: the first, and above it the end. Neighbouring
    /// shares read neighbouring memory, so it takes the first, and others take the last.
    queues: Vec<Apart<AtomicU64>>,
    /// Points to a `Share` for as long as any of its indices is unfinished.
    share: AtomicPtr<()>,
    posts: AtomicUsize,
    is_over: AtomicBool,
    unfinished: Apart<AtomicUsize>,
}

impl Crew {
    /// Runs `lead` with a crew. `start` has up to `size` threads call what it is given, at once or
    /// in turn, and returns when they have. `None` means that none did.
    pub(crate) fn gather<T: Send>(
        size: usize,
        start: impl FnOnce(&(dyn Fn() + Sync)),
        lead: impl FnOnce(&Self) -> T + Send,
    ) -> Option<std::thread::Result<T>> {
        let crew = Self {
            queues: (0..size).map(|_| Apart::default()).collect(),
            share: AtomicPtr::new(null_mut()),
            posts: AtomicUsize::new(0),
            is_over: AtomicBool::new(false),
            unfinished: Apart::default(),
        };
        let (members, lead, outcome) =
            (AtomicUsize::new(0), Mutex::new(Some(lead)), Mutex::new(None));
        start(&|| match members.fetch_add(1, Relaxed) {
            0 => {
                *lock(&outcome) = lock(&lead).take().map(|lead| catch(|| lead(&crew)));
                crew.is_over.store(true, Release);
            }
            member => crew.help(member),
        });
        lock(&outcome).take()
    }

    pub(super) fn size(&self) -> usize {
        self.queues.len()
    }

    /// Calls `share` with each index below `count`, and returns when all are done. Only the leader
    /// calls this, and `share` does not panic.
    pub(super) fn spread(&self, count: usize, share: Share<'_>) {
        assert!(u32::try_from(count).is_ok());
        self.share.store(std::ptr::from_ref(&share).cast_mut().cast(), Relaxed);
        self.unfinished.0.store(count, Relaxed);
        for (member, queue) in self.queues.iter().enumerate() {
            let [first, end] = [member, member + 1].map(|part| (part * count / self.size()) as u64);
            queue.0.store(first | end << 32, Release);
        }
        self.posts.fetch_add(1, Release);
        self.work(0);
        wait_until(|| self.unfinished.0.load(Acquire) == 0);
    }

    fn help(&self, member: usize) {
        while !self.is_over.load(Acquire) {
            let seen = self.posts.load(Acquire);
            self.work(member);
            wait_until(|| self.posts.load(Acquire) != seen || self.is_over.load(Acquire));
        }
    }

    fn work(&self, member: usize) {
        let mut done = 0;
        for other in 0..self.size() {
            while let Some(index) = self.take((member + other) % self.size(), other == 0) {
                // SAFETY: the leader set this before it queued the index, and stays in `spread`
                // until the index is counted below.
                unsafe { (*self.share.load(Relaxed).cast::<Share<'_>>())(index) };
                done += 1;
            }
        }
        if done > 0 {
            self.unfinished.0.fetch_sub(done, Release);
        }
    }

    fn take(&self, queue: usize, is_own: bool) -> Option<usize> {
        let ends = |both: u64| (both as u32, (both >> 32) as u32);
        let shorter = |both: u64| {
            let (first, end) = ends(both);
            (first < end).then(|| if is_own { both + 1 } else { both - (1 << 32) })
        };
        let (first, end) = ends(self.queues[queue].0.fetch_update(AcqRel, Acquire, shorter).ok()?);
        Some(if is_own { first } else { end - 1 } as usize)
    }
}

/// Waits are microseconds long, unless the thread that is waited for has lost its core.
fn wait_until(is_due: impl Fn() -> bool) {
    const SPINS: usize = 2000;
    const YIELDS: usize = 200;
    let mut tries = 0;
    while !is_due() {
        match tries {
            ..SPINS => std::hint::spin_loop(),
            _ if tries < SPINS + YIELDS => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(50)),
        }
        tries += 1;
    }
}
