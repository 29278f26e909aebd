use std::collections::BTreeMap;

use serde::Deserialize;

use super::distribution::portable_exp;
use super::test_tokenizers::{byte_level, generate};
use super::*;
use crate::error::ErrorKind;

#[derive(Deserialize)]
struct References {
    prompt: Vec<u32>,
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
    expected: BTreeMap<u32, f64>,
}

impl Case {
    fn settings(&self) -> SamplerSettings {
        SamplerSettings {
            temperature: self.temperature,
            top_k: self.top_k,
            top_p: self.top_p,
            min_p: self.min_p,
            repetition_penalty: self.repetition_penalty,
            ..seeded(1)
        }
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
    assert!(references.cases.len() > 40);
    for case in &references.cases {
        let mut sampler = sampler(case.settings(), &references.prompt);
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
    // A penalty would change the distribution with every draw.
    for case in references.cases.iter().filter(|case| case.repetition_penalty == 1.0) {
        let mut sampler = sampler(case.settings(), &[]);
        let ids = generate(&mut sampler, &references.logits[&case.logits], DRAWS).unwrap();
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
        SamplerSettings { repetition_penalty: 1e-38, ..seeded(1) },
        SamplerSettings { top_k: usize::MAX, ..seeded(1) },
    ] {
        assert_eq!(sampler(settings, &[1, 2]).sample(&logits).unwrap(), 2);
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
        let report = sampler(settings, &references.prompt).logprobs(logits, 7).unwrap();
        assert!((report.logprob - expected[7]).abs() < 1e-5);

        let mut ranked: Vec<u32> = (0..logits.len() as u32).collect();
        ranked.sort_by(|&a, &b| expected[b as usize].total_cmp(&expected[a as usize]));
        assert_eq!(report.top.iter().map(|other| other.id).collect::<Vec<_>>(), ranked[..3]);
        for other in report.top {
            assert!((other.logprob - expected[other.id as usize]).abs() < 1e-5);
        }
    }
    assert_eq!(sampler(seeded(1), &[]).logprobs(&[0.0], 0), None);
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
            ids.extend(sampler.logprobs(&logits, 0).unwrap().top.iter().map(|other| other.id));
            assert!(ids.len() >= 22 && ids.iter().all(|&id| (id as usize) < size.min(width)));
        }
    }
}

#[test]
fn the_portable_exponential_is_accurate() {
    for x in (0..79_000).map(|step| step as f32 / -1000.0) {
        assert!((f64::from(portable_exp(x)) / f64::from(x).exp() - 1.0).abs() < 4e-7, "{x}");
    }
    assert_eq!([portable_exp(0.0), portable_exp(f32::NEG_INFINITY)], [1.0, 0.0]);
}

const _: () = {
    const fn is_send<T: Send>() {}
    is_send::<Sampler>();
    is_send::<std::sync::Arc<Vocabulary>>();
};
