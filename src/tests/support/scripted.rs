//! A decoder that returns chosen logits, in a model that is otherwise real.

use std::path::Path;
use std::sync::{Arc, Mutex};

use ndarray::Array2;

use crate::backend::{Decoder, DecoderState, RowStep};
use crate::tests::support::load_exact;
use crate::{Backend, Cancel, Model, Result};

/// The ids of each step that the decoder has run after a prompt.
pub(crate) type Steps = Arc<Mutex<Vec<Vec<u32>>>>;

/// For each position of the answer, its tokens from the likeliest down. The last entry repeats.
#[derive(Clone)]
struct Script {
    rankings: Vec<Vec<u32>>,
    width: usize,
    steps: Steps,
    /// Tokens fed since the prompt's end.
    answered: Option<usize>,
}

/// Each word of a ranking is a token as the vocabulary spells it.
pub(crate) fn scripted(folder: impl AsRef<Path>, rankings: &[&str]) -> (Model, Steps) {
    let mut model = load_exact(folder, Backend::Auto);
    let loaded = Arc::get_mut(&mut model.0).unwrap();
    let id = |token| loaded.description.tokenizer.id(token).unwrap_or_else(|| panic!("no {token}"));
    let script = Script {
        rankings: rankings.iter().map(|ranking| ranking.split(' ').map(id).collect()).collect(),
        width: loaded.description.embedder.decoder().vocabulary,
        steps: Steps::default(),
        answered: None,
    };
    let steps = Arc::clone(&script.steps);
    loaded.networks.decoder = Box::new(script);
    (model, steps)
}

impl Decoder for Script {
    fn new_state(&self) -> Result<Box<dyn DecoderState>> {
        Ok(Box::new(self.clone()))
    }
}

impl DecoderState for Script {
    fn step(&mut self, rows: &[RowStep<'_>], _: &Cancel) -> Result<Array2<f32>> {
        let [RowStep { inputs, logits }] = *rows else { unreachable!("a script has one row") };
        self.answered = match self.answered {
            None => (logits > 0).then_some(0),
            Some(answered) => {
                self.steps.lock().unwrap().push(inputs.ids.clone());
                Some(answered + inputs.len())
            }
        };
        Ok(Array2::from_shape_fn((logits, self.width), |(row, id)| {
            let position = self.answered.unwrap() + 1 + row - logits;
            let ranking = &self.rankings[position.min(self.rankings.len() - 1)];
            ranking
                .iter()
                .position(|&token| token as usize == id)
                .map_or(0.0, |rank| 20.0 - rank as f32)
        }))
    }

    fn select_rows(&mut self, _: &[usize]) -> Result<()> {
        unreachable!("a script has one row")
    }

    fn truncate(&mut self, _: usize, _: usize) -> Result<()> {
        self.answered = None;
        Ok(())
    }
}
