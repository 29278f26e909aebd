//! A video as the families' rules take it: slots at even times, as many as it has frames.

use crate::image::Video;

/// Times are trusted to a microsecond, so that a sum of thirtieths makes whole seconds.
const STEPS_IN_A_SECOND: f64 = 1e6;

pub(crate) struct Timeline<'a> {
    times: &'a [f64],
    seconds: f64,
}

impl<'a> Timeline<'a> {
    pub(in crate::family) fn of(video: &'a Video) -> Self {
        let times = video.times();
        let steps = ((video.duration() - times[0]) * STEPS_IN_A_SECOND).round();
        Self { times, seconds: steps.max(1.0) / STEPS_IN_A_SECOND }
    }

    pub(in crate::family) fn slots(&self) -> usize {
        self.times.len()
    }

    /// From its first frame to its end.
    pub(in crate::family) fn seconds(&self) -> f64 {
        self.seconds
    }

    /// Its own slots in a second. A rate such as 12.5 comes out exactly.
    pub(in crate::family) fn fps(&self) -> f64 {
        let fps = self.slots() as f64 / self.seconds;
        let usual = (fps * 1000.0).round() / 1000.0;
        let is_off_by_a_step = (fps - usual).abs() * self.seconds * STEPS_IN_A_SECOND <= fps;
        if is_off_by_a_step { usual } else { fps }
    }

    /// How many frames that rate makes of it.
    pub(in crate::family) fn frames_at(&self, fps: f64) -> f64 {
        without_noise(self.seconds * fps)
    }

    /// Whether each frame lies in its own slot.
    pub(super) fn is_even(&self) -> bool {
        let gap = self.seconds / self.slots() as f64;
        let mut times = self.times.iter().enumerate();
        times.all(|(slot, time)| (time - self.times[0] - slot as f64 * gap).abs() < gap / 2.0)
    }

    /// The frame that is nearest in time to each slot, once. Where frames come in bursts, most slots
    /// are nearest to a burst's edge, and others of the frames make up the number.
    pub(super) fn frames_in(&self, mut slots: Vec<usize>) -> Vec<usize> {
        let (times, last) = (self.times, self.slots() - 1);
        slots.dedup();
        if slots.len() == times.len() || times[last] == times[0] {
            return slots;
        }
        let gap = (self.seconds / times.len() as f64).max((times[last] - times[0]) / last as f64);
        let nearest = |slot: usize| {
            let time = times[0] + slot as f64 * gap;
            let after = times.partition_point(|&other| other < time).clamp(1, last);
            if time - times[after - 1] <= times[after] - time { after - 1 } else { after }
        };
        let mut frames = Vec::from_iter(slots.iter().copied().map(nearest));
        frames.dedup();
        if 2 * frames.len() <= slots.len() {
            let unused = Vec::from_iter((0..=last).filter(|it| frames.binary_search(it).is_err()));
            let spread = middles(unused.len(), slots.len() - frames.len());
            frames.extend(spread.into_iter().map(|at| unused[at]));
            frames.sort_unstable();
        }
        frames
    }
}

/// The whole number that a product only just misses, or else the product.
fn without_noise(product: f64) -> f64 {
    if (product - product.round()).abs() < 1e-5 * product.min(10.0) {
        product.round()
    } else {
        product
    }
}

/// The middles of `count` equal parts of `0..slots`, or all slots if those are fewer.
pub(in crate::family) fn middles(slots: usize, count: usize) -> Vec<usize> {
    let count = count.clamp(1, slots);
    (0..count).map(|part| (2 * part + 1) * slots / (2 * count)).collect()
}
