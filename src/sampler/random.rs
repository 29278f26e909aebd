//! Random numbers that a seed fixes on every platform and in every release.

use rand::rngs::{ChaCha12Rng, SysRng};
use rand::{Rng, SeedableRng, TryRng};

use crate::error::{Result, error};

/// A named cipher with a key that we lay out, because `rand` lets its standard generator change.
#[derive(Clone)]
pub(super) struct Random {
    key: [u8; 32],
    draws: u64,
}

impl Random {
    pub(super) fn new(seed: Option<u64>) -> Result<Self> {
        let mut key = [0; 32];
        match seed {
            Some(seed) => key[..8].copy_from_slice(&seed.to_le_bytes()),
            None => SysRng.try_fill_bytes(&mut key).map_err(|cause| {
                error!(Io, "the system gave no random seed ({cause}); set a seed")
            })?,
        }
        Ok(Self { key, draws: 0 })
    }

    pub(super) fn draw(&mut self) -> u64 {
        let mut cipher = ChaCha12Rng::from_seed(self.key);
        cipher.set_word_pos(2 * u128::from(self.draws));
        self.draws += 1;
        cipher.next_u64()
    }
}
