//! A queue for something that only so many may use at once.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::ThreadId;

use crate::concurrency::Cancel;
use crate::concurrency::threads::lock;
use crate::error::Result;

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
    /// Each ticket that holds a place, with the thread that is to give it back, if that is known.
    inside: Vec<(u64, Option<ThreadId>)>,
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
        let is_inside = holder.is_some() && queue.inside.iter().any(|(_, other)| *other == holder);
        if is_inside || (queue.waiting.is_empty() && queue.inside.len() < self.0.places) {
            queue.inside.push((ticket, holder));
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
            let mut queue = lock(&self.0.queue);
            while queue.waiting.front() != Some(&ticket) || queue.inside.len() >= self.0.places {
                cancel.check()?;
                queue = self.0.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
            queue.waiting.pop_front();
            queue.inside.push((ticket, holder));
            self.0.changed.notify_all();
            Ok(pass)
        })
    }
}

impl Pass {
    pub(crate) fn hand_to(&self, holder: ThreadId) {
        let mut queue = lock(&self.gate.queue);
        let own = queue.inside.iter_mut().filter(|(ticket, _)| *ticket == self.ticket);
        own.for_each(|(_, held_by)| *held_by = Some(holder));
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut queue = lock(&self.gate.queue);
        queue.waiting.retain(|&ticket| ticket != self.ticket);
        queue.inside.retain(|&(ticket, _)| ticket != self.ticket);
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
