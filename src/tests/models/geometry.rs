//! Seeded sizes through every family: there are as many placeholders as feature rows.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::tests::models::families::families_with_vision;
use crate::tests::support::*;
use crate::{Backend, ErrorKind, Image, PixelFormat};

const SIZES: usize = 150;
/// One size in this many also goes through the tower.
const ENCODED: usize = 15;

/// Even in the logarithm, so that specks and strips are as common as photos.
fn size(random: &mut ChaCha8Rng) -> (u32, u32) {
    let long = 2f64.powf(random.random_range(0.0..12.5));
    let short = 2f64.powf(random.random_range(0.0..=long.log2().min(17.0 - long.log2())));
    if random.random() { (long as u32, short as u32) } else { (short as u32, long as u32) }
}

#[test]
fn any_size_has_as_many_placeholders_as_feature_rows() {
    for (seed, name) in families_with_vision().enumerate() {
        let (model, mut random) =
            (load_exact(fixture(name), Backend::Auto), ChaCha8Rng::seed_from_u64(seed as u64));
        let (embedder, tokenizer) =
            (&*model.0.description.embedder, &model.0.description.tokenizer);
        let vision = embedder.vision().unwrap();
        let feature = tokenizer.id(vision.feature_token()).unwrap();
        for round in 0..SIZES {
            let (width, height) = size(&mut random);
            let most = random.random::<bool>().then(|| random.random_range(16..200_usize));
            let case = format!("{name} {width}x{height} {most:?}");
            let levels = vec![round as u8; (width * height) as usize];
            let image =
                Image::from_pixels(PixelFormat::Grey, width, height, &levels, width as usize);
            let (messages, options) =
                ([about(image.unwrap(), "")], options(json!({ "max_image_tokens": most })));
            let plan = embedder.plan(tokenizer, &messages, &options.for_plan());
            if name.starts_with("qwen") && width.max(height) > 200 * width.min(height) {
                assert_fails(plan, ErrorKind::InvalidImage, &[&format!("{width}x{height}")]);
                continue;
            }
            let plan = plan.unwrap_or_else(|error| panic!("{case}: {error}"));
            let placeholders = (0..plan.ids.len()).filter(|&at| plan.ids[at] == feature);
            assert!(
                placeholders.eq(plan.spans.iter().flat_map(|span| span.tokens.clone())),
                "{case}"
            );
            assert!(
                plan.spans
                    .iter()
                    .all(|span| span.first_row + span.tokens.len() <= span.size.tokens),
                "{case}"
            );
            assert_eq!(plan.positions.nrows(), plan.ids.len(), "{case}");

            let (source, layout) = &plan.images[0];
            assert!((1..=most.unwrap_or(usize::MAX)).contains(&layout.tokens()), "{case}");
            let cut = source.cut(vision, layout, &crate::Cancel::new()).unwrap().concat();
            let planned = layout.views.iter().map(|view| (view.width, view.height));
            assert!(planned.eq(cut.iter().map(|view| view.dimensions())), "{case}");
            if round % ENCODED == 0 {
                // It refuses features that have another number of rows than was planned.
                let inputs = embedded(&model, &plan);
                assert_eq!(inputs.expect(&case).embeddings.nrows(), plan.ids.len());
            }
        }
    }
}
