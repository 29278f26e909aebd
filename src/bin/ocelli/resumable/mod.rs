//! What the commands share whose output is also their record of how far they have come.

pub mod fault;
pub mod journal;
pub mod lines;
pub mod origin;
pub mod output;
pub mod tally;
