use std::collections::BTreeMap;

use serde::Deserialize;

use super::distribution::portable_exp2;
use super::test_tokenizers::{byte_level, generate};
use super::*;
use crate::error::ErrorKind;

#[derive(Deserialize)]
struct References {
    prompt: Vec<u32>,
    answer: Vec<u32>,
    stop_ids: Vec<u32>,
    logits: BTreeMap<String, Vec<f32>>,
    logprobs: BTreeMap<String, Vec<f32>>,
    cases: Vec<Case>,
}

#[derive(Debug, Deserialize)]
struct Case {
    logits: String,
    temperature: f32,
    top_k: usize,
    top_p: f32,
    min_p: f32,
    repetition_penalty: f32,
    presence_penalty: Option<f32>,
    frequency_penalty: Option<f32>,
    no_repeat_ngram_size: Option<usize>,
    min_new_tokens: Option<usize>,
    logit_bias: Option<BTreeMap<u32, f32>>,
    expected: BTreeMap<u32, f64>,
}

impl Case {
    /// After the prompt and the answer of the references.
    fn sampler(&self, references: &References) -> Sampler {
        let settings = SamplerSettings {
            temperature: self.temperature,
            top_k: self.top_k,
            top_p: self.top_p,
            min_p: self.min_p,
            repetition_penalty: self.repetition_penalty,
            presence_penalty: self.presence_penalty.unwrap_or(0.0),
            frequency_penalty: self.frequency_penalty.unwrap_or(0.0),
            no_repeat_ngram_size: self.no_repeat_ngram_size.unwrap_or(0),
            min_new_tokens: self.min_new_tokens.unwrap_or(0),
            logit_bias: self.logit_bias.clone().unwrap_or_default(),
            stop_token_ids: references.stop_ids.clone(),
            ..seeded(1)
        };
        let mut sampler = sampler(settings, &references.prompt);
        // A token that was taken back must leave no trace.
        references.answer.iter().chain(&[0, 5]).for_each(|&id| sampler.accept(id).unwrap());
        sampler.rollback(2).unwrap();
        sampler
    }
}

fn references() -> References {
    serde_json::from_str(include_str!("../../tests/references/logits-processors.json")).unwrap()
}

fn seeded(seed: u64) -> SamplerSettings {
    SamplerSettings { temperature: 1.0, seed: Some(seed), ..SamplerSettings::default() }
}

fn sampler(settings: SamplerSettings, prompt: &[u32]) -> Sampler {
    Sampler::new(&byte_level(&[]).vocabulary, settings, None, prompt).unwrap()
}

#[test]
fn processors_match_transformers() {
    let references = references();
    assert!(references.cases.len() > 70);
    for case in &references.cases {
        let mut sampler = case.sampler(&references);
        sampler.sample(&references.logits[&case.logits]).unwrap();
        let actual: BTreeMap<u32, f64> = sampler.distribution.probabilities().collect();
        assert!(actual.keys().all(|id| case.expected.contains_key(id)), "{actual:?} in {case:?}");
        for (id, expected) in &case.expected {
            let actual = actual.get(id).unwrap_or(&0.0);
            assert!(
                (actual - expected).abs() < 2e-5 * expected + 2e-12,
                "{id}: {actual} in {case:?}"
            );
        }
    }
}

#[test]
fn frequencies_follow_the_distribution() {
    const DRAWS: usize = 20_000;
    let references = references();
    for case in &references.cases {
        let (mut sampler, logits) = (case.sampler(&references), &references.logits[&case.logits]);
        let ids = Vec::from_iter((0..DRAWS).map(|_| sampler.choose(logits).unwrap()));
        assert!(ids.iter().all(|id| case.expected.contains_key(id)), "{case:?}");
        for (id, share) in &case.expected {
            let count = ids.iter().filter(|&drawn| drawn == id).count() as f64;
            let mean = DRAWS as f64 * share;
            let deviation = (mean * (1.0 - share)).sqrt();
            assert!((count - mean).abs() < 4.5 * deviation + 2.0, "{id}: {count} in {case:?}");
        }
    }
}

#[test]
fn a_seed_fixes_the_tokens() {
    let draw = |settings| generate(&mut sampler(settings, &[]), &[0.0; 256], 8).unwrap();
    // The top byte of each 64-bit word of ChaCha12's first block, from a separate implementation.
    assert_eq!(draw(seeded(42)), [110, 41, 172, 175, 17, 36, 69, 20]);
    let unseeded = SamplerSettings { seed: None, ..seeded(0) };
    assert_ne!(draw(unseeded.clone()), draw(unseeded));
}

#[test]
fn greedy_takes_the_first_highest_and_penalises_its_own_tokens() {
    let settings = SamplerSettings { repetition_penalty: 2.0, ..SamplerSettings::default() };
    let ids = generate(&mut sampler(settings, &[3, 9999]), &[2.5, 3.0, 3.0, 4.0], 4).unwrap();
    assert_eq!(ids, [1, 2, 0, 3]);
}

#[test]
fn top_p_cuts_equal_tokens_by_id() {
    let mut sampler = sampler(SamplerSettings { top_p: 0.3, ..seeded(1) }, &[]);
    sampler.sample(&[1.0; 8]).unwrap();
    assert!(sampler.distribution.probabilities().map(|(id, _)| id).eq(0..3));
}

#[test]
fn extreme_settings_still_give_the_likeliest_token() {
    let logits = [-1.0, f32::NEG_INFINITY, 30.0, 2.0];
    for settings in [
        SamplerSettings { temperature: f32::MIN_POSITIVE, ..seeded(1) },
        SamplerSettings { temperature: 1e-45, top_p: 0.5, ..seeded(1) },
        SamplerSettings { repetition_penalty: 1e-38, ..seeded(1) },
        SamplerSettings { top_k: usize::MAX, ..seeded(1) },
    ] {
        assert_eq!(sampler(settings, &[1, 2]).sample(&logits).unwrap(), 2);
    }
}

#[test]
fn no_temperature_revives_a_token_that_is_ruled_out() {
    for top_p in [0.99, 1.0] {
        let mut sampler =
            sampler(SamplerSettings { temperature: f32::MAX, top_p, ..seeded(1) }, &[]);
        sampler.choose(&[-1.0, f32::NEG_INFINITY, 30.0]).unwrap();
        assert!(sampler.distribution.probabilities().eq([(0, 0.5), (2, 0.5)]));
    }
}

#[test]
fn unusable_logits_are_an_engine_error() {
    let cases: [&[f32]; 4] = [&[0.0, f32::NAN], &[f32::INFINITY], &[f32::NEG_INFINITY], &[]];
    for logits in cases {
        for settings in [SamplerSettings::default(), seeded(1)] {
            let fault = sampler(settings, &[]).sample(logits).unwrap_err();
            assert_eq!(fault.kind(), ErrorKind::Engine, "{logits:?}");
        }
    }
}

#[test]
fn logprobs_match_transformers_and_ignore_the_processors() {
    let references = references();
    for (name, logits) in &references.logits {
        let expected = &references.logprobs[name];
        let settings = SamplerSettings { logprobs: Some(3), repetition_penalty: 2.0, ..seeded(1) };
        let report = sampler(settings, &references.prompt).logprobs(logits, 7, 0..0).unwrap();
        assert!((report.logprob - expected[7]).abs() < 1e-5);

        let mut ranked: Vec<u32> = (0..logits.len() as u32).collect();
        ranked.sort_by(|&a, &b| expected[b as usize].total_cmp(&expected[a as usize]));
        assert_eq!(report.top.iter().map(|other| other.id).collect::<Vec<_>>(), ranked[..3]);
        for other in report.top {
            assert!((other.logprob - expected[other.id as usize]).abs() < 1e-5);
        }
    }
    assert_eq!(sampler(seeded(1), &[]).logprobs(&[0.0], 0, 0..0), None);
}

#[test]
fn only_ids_in_both_the_logits_and_the_vocabulary_are_sampled() {
    let tokens = byte_level(&[]);
    let size = tokens.pieces.len();
    let constraints = [
        None,
        Some(Constraint::Regex("(?s).*".into())),
        Some(Constraint::Regex("( the total)+".into())),
    ];
    // The narrowest has no logits for the merged tokens, which would be forced.
    for width in [size + 20, size - 1, 256] {
        let logits: Vec<f32> = (0..width).map(|id| id as f32).collect();
        for constraint in &constraints {
            let settings = SamplerSettings { logprobs: Some(2), ..seeded(1) };
            let mut sampler =
                Sampler::new(&tokens.vocabulary, settings, constraint.as_ref(), &[]).unwrap();
            let mut ids = generate(&mut sampler, &logits, 20).unwrap();
            ids.extend(sampler.take_forced_tokens(20).unwrap());
            ids.extend(
                sampler.logprobs(&logits, 0, 0..0).unwrap().top.iter().map(|other| other.id),
            );
            assert!(ids.len() >= 22 && ids.iter().all(|&id| (id as usize) < size.min(width)));
        }
    }
}

#[test]
fn the_portable_exp2onential_is_accurate() {
    for x in (0..119_000).map(|step| step as f32 / -1000.0) {
        assert!((f64::from(portable_exp2(x)) / f64::from(x).exp2() - 1.0).abs() < 4e-7, "{x}");
    }
    assert_eq!([portable_exp2(0.0), portable_exp2(f32::NEG_INFINITY)], [1.0, 0.5f32.powi(120)]);
}

/// The references are one or two blocks wide, so they cannot show a block wrongly skipped.
#[test]
fn filters_on_wide_logits_keep_what_a_full_sort_keeps() {
    let vocabulary = Vocabulary::from_tokens(vec![Vec::new(); 5003]).unwrap();
    let mut random = Random::new(Some(1)).unwrap();
    for (slope, top_k, top_p) in
        [(2.0, 0, 0.9), (1.0, 0, 0.9), (0.3, 0, 0.5), (1.0, 40, 1.0), (1.0, 900, 0.8)]
    {
        let mut ranked = Vec::from_iter(0..5003);
        ranked.sort_by_cached_key(|_| random.draw());
        let mut logits = vec![0.0; ranked.len()];
        for (rank, &id) in ranked.iter().enumerate() {
            logits[id as usize] = -slope * (rank as f32 + 1.0).ln();
        }
        ranked.truncate(if top_k == 0 { usize::MAX } else { top_k });
        let weight = |id: &u32| f64::from(logits[*id as usize]).exp();
        let mut wanted = f64::from(top_p) * ranked.iter().map(weight).sum::<f64>();
        ranked.retain(|id| {
            let is_needed = wanted > 0.0;
            wanted -= weight(id);
            is_needed
        });
        ranked.sort_unstable();

        let settings = SamplerSettings { top_k, top_p, ..seeded(1) };
        let mut sampler = Sampler::new(&vocabulary, settings, None, &[]).unwrap();
        sampler.choose(&logits).unwrap();
        assert_eq!(Vec::from_iter(sampler.distribution.probabilities().map(|(id, _)| id)), ranked);
    }
}
