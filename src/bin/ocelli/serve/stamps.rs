//! The ids and times that the protocol's objects carry.

use std::hash::{BuildHasher, RandomState};

/// It is unique, and no secret. Each `RandomState` has keys of its own.
pub fn id(prefix: &str) -> String {
    let random = RandomState::new();
    format!("{prefix}{:016x}{:016x}", random.hash_one(0), random.hash_one(1))
}

/// In seconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
