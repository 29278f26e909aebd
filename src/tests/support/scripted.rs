//! A model with a real tokenizer and template, whose networks are made up and need no engine.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::{Arc, Mutex};

use ndarray::{Array2, ArrayD};
use rand::rngs::ChaCha12Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::{description_of, read_json};
use crate::backend::tensor::Tensor;
use crate::backend::{Decoder, DecoderState, Encoder, RowStep, Traits};
use crate::family::{Encoders, GraphOrigin};
use crate::prepare::Networks;
use crate::{Cancel, FolderLayout, LoadOptions, Model, Result};

/// What the networks have run, in order.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<Work>>>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Work {
    View,
    Step(Vec<RowWork>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RowWork {
    pub(crate) held: usize,
    pub(crate) fed: usize,
    pub(crate) is_answering: bool,
}

impl Log {
    pub(crate) fn take(&self) -> Vec<Work> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub(crate) fn take_steps(&self) -> Vec<Vec<RowWork>> {
        let step = |work| if let Work::Step(rows) = work { Some(rows) } else { None };
        self.take().into_iter().filter_map(step).collect()
    }

    /// How many tokens each step after a prompt was fed.
    pub(crate) fn answering(&self) -> Vec<usize> {
        let rows = self.take_steps().into_iter().flatten();
        rows.filter(|row| row.is_answering).map(|row| row.fed).collect()
    }
}

/// What a made-up decoder has seen when it gives logits.
pub(crate) struct Seen<'a> {
    pub(crate) prompt: &'a [u32],
    pub(crate) answer: &'a [u32],
    /// Of every token so far, with its position, its features and its rotary frequencies.
    digest: u64,
}

type Logits = Arc<dyn Fn(Seen<'_>, &mut [f32]) + Send + Sync>;

/// For each position of the answer, its tokens from the likeliest down, as the vocabulary spells
/// them. The last ranking repeats.
pub(crate) fn scripted(folder: impl AsRef<Path>, rankings: &[&str]) -> (Model, Log) {
    let tokenizer = description_of(&folder).tokenizer;
    let id = |token| tokenizer.id(token).unwrap_or_else(|| panic!("no {token}")) as usize;
    let rankings: Vec<Vec<_>> =
        rankings.iter().map(|all| all.split(' ').map(id).collect()).collect();
    made_up(folder, &LoadOptions::default(), Traits::default(), move |seen, logits| {
        let ranking = &rankings[seen.answer.len().min(rankings.len() - 1)];
        ranking.iter().enumerate().rev().for_each(|(rank, &id)| logits[id] = 20.0 - rank as f32);
    })
}

/// Any change to what a row holds gives it quite other logits.
pub(crate) fn chaotic(
    folder: impl AsRef<Path>,
    options: &LoadOptions,
    traits: Traits,
) -> (Model, Log) {
    made_up(folder, options, traits, |seen, logits| {
        let mut random = ChaCha12Rng::seed_from_u64(seen.digest);
        (0..8).for_each(|_| {
            logits[random.random_range(0..logits.len())] = random.random_range(4.0..9.0)
        });
    })
}

/// `logits` gets zeros to change.
pub(crate) fn made_up(
    folder: impl AsRef<Path>,
    options: &LoadOptions,
    traits: Traits,
    logits: impl Fn(Seen<'_>, &mut [f32]) + Send + Sync + 'static,
) -> (Model, Log) {
    let (description, log) = (description_of(&folder), Log::default());
    let config = description.embedder.decoder();
    let file = Some(folder.as_ref().join("config.json")).filter(|file| file.is_file());
    let merged = file.and_then(|file| read_json::<Value>(&file)["scale_factor"].as_u64());
    let stage = |patches_per_token, log| -> Box<dyn Encoder> {
        Box::new(Stage { width: config.width, patches_per_token, log })
    };
    let tower = ("vision", stage(merged.unwrap_or(2).pow(2) as usize, Some(log.clone())));
    let networks = Networks {
        encoders: Encoders::new(
            GraphOrigin::Built,
            Some(stage(1, None)),
            [tower].into(),
            vec![],
            0,
        ),
        decoder: Box::new(Rows {
            logits: Arc::new(logits),
            vocabulary: config.vocabulary,
            controls: description.tokenizer.control_ids(),
            traits,
            log: log.clone(),
            rows: vec![Row::default()],
        }),
        layout: FolderLayout::Safetensors,
        stages: Vec::new(),
        files: Default::default(),
    };
    (Model::of(description, networks, options, Default::default()), log)
}

/// The embedding table or the tower. All it gives is the sum of a view's pixels.
struct Stage {
    width: usize,
    patches_per_token: usize,
    log: Option<Log>,
}

impl Encoder for Stage {
    fn input_names(&self) -> Vec<&str> {
        Vec::new()
    }

    fn run(&self, inputs: &[(&str, Tensor)], _: &Cancel) -> Result<Vec<(String, ArrayD<f32>)>> {
        self.log.iter().for_each(|log| log.0.lock().unwrap().push(Work::View));
        let input = &inputs[0].1;
        let sum = if let Tensor::F32(patches) = input { patches.sum() } else { 0.0 };
        let shape = vec![input.shape()[1] / self.patches_per_token, self.width];
        Ok(vec![(String::new(), ArrayD::from_elem(shape, sum))])
    }
}

#[derive(Clone)]
struct Rows {
    logits: Logits,
    vocabulary: usize,
    controls: Vec<u32>,
    traits: Traits,
    log: Log,
    rows: Vec<Row>,
}

#[derive(Clone, Default)]
struct Row {
    ids: Vec<u32>,
    digests: Vec<u64>,
    /// The length at which it was first asked for logits.
    prompt: Option<usize>,
}

impl Decoder for Rows {
    fn new_state(&self) -> Result<Box<dyn DecoderState>> {
        Ok(Box::new(self.clone()))
    }
}

impl DecoderState for Rows {
    fn step(&mut self, steps: &[RowStep<'_>], _: &Cancel) -> Result<Array2<f32>> {
        assert_eq!(steps.len(), self.rows.len());
        let (mut all, mut work) = (Array2::zeros((0, self.vocabulary)), Vec::new());
        for (row, &RowStep { inputs, logits }) in self.rows.iter_mut().zip(steps) {
            // A new turn.
            if inputs.len() > 1 && inputs.ids.iter().any(|id| self.controls.contains(id)) {
                row.prompt = None;
            }
            let is_answering = row.prompt.is_some() && inputs.len() > 0;
            work.push(RowWork { held: row.ids.len(), fed: inputs.len(), is_answering });
            for (at, &id) in inputs.ids.iter().enumerate() {
                let mut hasher = DefaultHasher::new();
                let features = inputs.embeddings[[at, 0]].to_bits();
                (row.digests.last(), id, inputs.positions.row(at), features).hash(&mut hasher);
                let run = inputs.two_way.iter().find(|run| run.contains(&at));
                (inputs.extras.len(), run.map(|run| run.len())).hash(&mut hasher);
                row.ids.push(id);
                row.digests.push(hasher.finish());
            }
            for end in row.ids.len() + 1 - logits..=row.ids.len() {
                let (prompt, answer) =
                    row.ids[..end].split_at(end.min(*row.prompt.get_or_insert(end)));
                let mut logits = vec![0.0; self.vocabulary];
                (self.logits)(Seen { prompt, answer, digest: row.digests[end - 1] }, &mut logits);
                all.push_row(logits.as_slice().into()).unwrap();
            }
        }
        self.log.0.lock().unwrap().push(Work::Step(work));
        Ok(all)
    }

    fn select_rows(&mut self, sources: &[usize]) -> Result<()> {
        self.rows = sources.iter().map(|&source| self.rows[source].clone()).collect();
        Ok(())
    }

    fn truncate(&mut self, row: usize, len: usize) -> Result<usize> {
        let row = &mut self.rows[row];
        let len = if self.traits.frees_windows && row.ids.len() > len + 10 { 0 } else { len };
        row.ids.truncate(len);
        row.digests.truncate(len);
        row.prompt.take_if(|prompt| *prompt > len);
        Ok(row.ids.len())
    }

    fn traits(&self) -> Traits {
        self.traits
    }
}
