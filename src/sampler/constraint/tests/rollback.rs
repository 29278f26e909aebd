//! Rolling back, against a sampler that never went further.

use serde_json::json;

use super::*;
use crate::sampler::random::Random;
use crate::sampler::test_tokenizers::every_kind;
use crate::sampler::{Sampler, SamplerSettings};

fn outlook(sampler: &Sampler) -> (Vec<u32>, bool, bool) {
    (sampler.mask().words().to_vec(), sampler.is_satisfied(), sampler.is_complete())
}

#[test]
fn rolling_back_leaves_no_trace() {
    let item = json!({"properties": {"total": {"enum": [1, "shop"]}}, "required": ["total"]});
    let constraints = [
        Constraint::JsonSchema(json!({"type": "array", "items": item, "minItems": 1})),
        regex("( yes|🦀|no the cat)+"),
        grammar("start: \"(\" start* \")\" | /[0-9]+/\n%ignore \" \""),
    ];
    let mut random = Random::new(Some(1)).unwrap();
    for (tokens, constraint) in
        every_kind().iter().flat_map(|t| constraints.iter().map(move |c| (t, c)))
    {
        let settings = SamplerSettings { temperature: 1.0, seed: Some(2), ..tokens.settings() };
        let fresh =
            || Sampler::new(&tokens.vocabulary, settings.clone(), Some(constraint), &[]).unwrap();
        let (mut sampler, mut ids) = (fresh(), Vec::new());
        for _ in 0..25 {
            for _ in 0..random.draw() % 8 {
                if !sampler.is_complete() {
                    ids.push(sampler.sample(&tokens.preferring(&[tokens.end])).unwrap());
                }
            }
            let count = ids.len().min(random.draw() as usize % 6);
            sampler.rollback(count).unwrap();
            ids.truncate(ids.len() - count);

            let mut expected = fresh();
            ids.iter().for_each(|&id| expected.accept(id).unwrap());
            assert_eq!(outlook(&sampler), outlook(&expected), "{constraint:?} after {ids:?}");
        }
    }
}
