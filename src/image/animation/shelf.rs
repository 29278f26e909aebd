//! The canvases that nobody draws on, kept so that a later window goes on where the last one ended.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::canvas::Canvas;

/// Four canvases of 4K.
const MOST_BYTES: usize = 128 << 20;
const MOST_CANVASES: usize = 64;

/// One for the process, since a bound on each animation would not bound many of them.
pub(super) static SHELF: Mutex<Shelf> = Mutex::new(Shelf(VecDeque::new()));

/// By their animations' numbers, the oldest first.
pub(super) struct Shelf(VecDeque<(u64, Canvas)>);

impl Shelf {
    pub(super) fn take(&mut self, animation: u64) -> Option<Canvas> {
        let at = self.0.iter().position(|(owner, _)| *owner == animation)?;
        self.0.remove(at).map(|(_, canvas)| canvas)
    }

    pub(super) fn put(&mut self, animation: u64, canvas: Canvas) {
        if canvas.bytes() > MOST_BYTES {
            return;
        }
        self.take(animation);
        self.0.push_back((animation, canvas));
        while self.0.len() > MOST_CANVASES
            || self.0.iter().map(|(_, canvas)| canvas.bytes()).sum::<usize>() > MOST_BYTES
        {
            self.0.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_canvases_are_kept_within_a_total() {
        let mut shelf = Shelf(VecDeque::new());
        for animation in 0..6 {
            shelf.put(animation, Canvas::new((3840, 2160)).unwrap());
        }
        shelf.put(6, Canvas::new((6000, 6000)).unwrap());
        let kept = (0..7).filter(|&animation| shelf.take(animation).is_some());
        assert_eq!(Vec::from_iter(kept), [2, 3, 4, 5]);
    }
}
