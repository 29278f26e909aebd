use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::concurrency::Cancel;
use crate::error::ErrorKind;
use crate::kernels::AttentionStep;

fn spreads_each_share_once(crew: &Crew) {
    for count in (0..400).map(|turn| turn * 7 % 23) {
        let calls = Vec::from_iter((0..count).map(|_| AtomicUsize::new(0)));
        crew.spread(count, &|index| _ = calls[index].fetch_add(1, Relaxed));
        assert!(calls.into_iter().all(|calls| calls.into_inner() == 1));
    }
}

#[test]
fn every_share_runs_once_however_the_threads_come() {
    for size in [1, 2, 5] {
        with_crew(size, spreads_each_share_once);
        let in_turn = |join: &(dyn Fn() + Sync)| (0..size).for_each(|_| join());
        Crew::gather(size, in_turn, spreads_each_share_once).unwrap().unwrap();
    }
}

/// Neither share ends until both have started.
#[test]
fn a_second_thread_takes_shares() {
    let both = std::sync::Barrier::new(2);
    with_crew(2, |crew| crew.spread(2, &|_| _ = both.wait()));
}

#[test]
fn a_leaders_panic_lets_the_others_go() {
    let start = |join: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| {
            [scope.spawn(join), scope.spawn(join)].into_iter().for_each(drop)
        });
    };
    assert!(Crew::gather(2, start, |_| panic!("oh")).unwrap().is_err());
}

#[test]
fn a_cancel_stops_a_chain() {
    let step =
        AttentionStep { head_width: 8, columns: [0..8, 0..8, 0..8], layer: None, window: None };
    let (chain, weights) = (only_step(Operation::Attention(step), 3), Weights::open("".as_ref()));
    let (inputs, mut output) = ([Operand { shape: [1, 1, 8], values: &[1.0; 8] }; 3], [0.0; 8]);
    let (cancel, mut workspace) = (Cancel::new(), Workspace::default());
    workspace.cancel = cancel.clone();
    cancel.cancel();
    let outcome = with_crew(1, |crew| {
        chain.run((PORTABLE, crew), &weights, &mut workspace, &inputs, &mut output)
    });
    assert_eq!((outcome.unwrap_err().kind(), output), (ErrorKind::Cancelled, [0.0; 8]));
}
