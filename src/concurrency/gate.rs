//! A queue for something that only so many may use at once.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use crate::concurrency::Cancel;
use crate::concurrency::threads::lock;
use crate::error::Result;

/// How long a waiter respects a place whose holder does nothing. That holder may be waiting for it.
const PATIENCE: Duration = Duration::from_secs(1);

/// Unlike a mutex it lets its waiters in by their order, and they can be cancelled.
pub(crate) struct Gate(Arc<Shared>);

struct Shared {
    places: usize,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    next_ticket: u64,
    waiting: VecDeque<u64>,
    inside: Vec<Place>,
}

struct Place {
    ticket: u64,
    /// The thread that is to give it back, if that is known.
    holder: Option<ThreadId>,
    resting_since: Option<Instant>,
    /// It has rested for too long, and does not count until it is used again.
    has_lapsed: bool,
}

impl Queue {
    fn taken(&self) -> usize {
        self.inside.iter().filter(|place| !place.has_lapsed).count()
    }

    /// Lets the places lapse that a waiter has seen rest for too long. Returns when the next might.
    fn lapse(&mut self, waiting_since: Instant) -> Duration {
        let mut next = PATIENCE;
        for place in self.inside.iter_mut().filter(|place| !place.has_lapsed) {
            let Some(since) = place.resting_since else { continue };
            match PATIENCE.checked_sub(since.max(waiting_since).elapsed()) {
                Some(left) => next = next.min(left),
                None => place.has_lapsed = true,
            }
        }
        next
    }
}

/// A place, or a turn in the queue for one, which is given up on being dropped.
pub(crate) struct Pass {
    gate: Arc<Shared>,
    ticket: u64,
}

impl Gate {
    pub(crate) fn new(places: usize) -> Self {
        Self(Arc::new(Shared { places, queue: Mutex::default(), changed: Condvar::new() }))
    }

    /// A `holder` that has a place gets another at once, since it would wait for itself.
    pub(crate) fn enter(&self, holder: Option<ThreadId>, cancel: &Cancel) -> Result<Pass> {
        let mut queue = lock(&self.0.queue);
        let ticket = queue.next_ticket;
        queue.next_ticket += 1;
        let pass = Pass { gate: Arc::clone(&self.0), ticket };
        let place = Place { ticket, holder, resting_since: None, has_lapsed: false };
        let is_inside = holder.is_some() && queue.inside.iter().any(|other| other.holder == holder);
        if is_inside || (queue.waiting.is_empty() && queue.taken() < self.0.places) {
            queue.inside.push(place);
            return Ok(pass);
        }
        queue.waiting.push_back(ticket);
        drop(queue);

        let gate = Arc::clone(&self.0);
        let wake = move || {
            // Under the lock, so that it cannot fall between a waiter's check and its wait.
            let _queue = lock(&gate.queue);
            gate.changed.notify_all();
        };
        cancel.interruptible(wake, || {
            let (mut queue, since) = (lock(&self.0.queue), Instant::now());
            loop {
                cancel.check()?;
                let wait = queue.lapse(since);
                if queue.waiting.front() == Some(&ticket) && queue.taken() < self.0.places {
                    break;
                }
                let woken = self.0.changed.wait_timeout(queue, wait);
                queue = woken.unwrap_or_else(PoisonError::into_inner).0;
            }
            queue.waiting.pop_front();
            queue.inside.push(place);
            self.0.changed.notify_all();
            Ok(pass)
        })
    }
}

impl Pass {
    /// Its holder has left for now, and may never come back.
    pub(crate) fn rest(&self) {
        self.update(|place| place.resting_since = Some(Instant::now()));
    }

    /// Never waits, even if the place has lapsed: work that has begun is finished first.
    pub(crate) fn resume(&self, holder: ThreadId) {
        self.update(|place| {
            (place.holder, place.resting_since, place.has_lapsed) = (Some(holder), None, false);
        });
    }

    fn update(&self, change: impl FnMut(&mut Place)) {
        let mut queue = lock(&self.gate.queue);
        queue.inside.iter_mut().filter(|place| place.ticket == self.ticket).for_each(change);
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut queue = lock(&self.gate.queue);
        queue.waiting.retain(|&ticket| ticket != self.ticket);
        queue.inside.retain(|place| place.ticket != self.ticket);
        self.gate.changed.notify_all();
    }
}

#[cfg(test)]
#[test]
fn waiters_get_in_by_their_order_and_a_cancelled_one_leaves() {
    let (gate, order) = (Gate::new(1), Mutex::new(Vec::new()));
    let cancels = [(); 5].map(|()| Cancel::new());
    let first = gate.enter(None, &Cancel::new()).unwrap();
    let until_waiting = |count| {
        while lock(&gate.0.queue).waiting.len() != count {
            std::thread::yield_now();
        }
    };
    std::thread::scope(|scope| {
        for (index, cancel) in cancels.iter().enumerate() {
            let (gate, order) = (&gate, &order);
            scope.spawn(move || gate.enter(None, cancel).map(|_pass| lock(order).push(index)));
            until_waiting(index + 1);
        }
        cancels[2].cancel();
        until_waiting(4);
        drop(first);
    });
    assert_eq!(*lock(&order), [0, 1, 3, 4]);
}
