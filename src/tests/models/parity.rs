//! Each family's tiny checkpoint against its PyTorch oracle, step by step.

use ndarray::{Array2, Array3, Axis};

use crate::family::Plan;
use crate::tests::support::cases::{self, Case, Tensors};
use crate::tests::support::*;
use crate::{Backend, Model, Precision};

/// The logits are of the order of 10, and f32 sums in another order differ by about 1e-5.
pub(crate) const EXACT: f32 = 5e-4;

/// Mean KL divergences. Random weights bear no bound of the manual's: these only show that levels,
/// scales and zero points are laid out as the engine reads them.
pub(crate) const QUANTISED: [(Precision, f64); 2] =
    [(Precision::Int8, 0.02), (Precision::Int4, 0.6)];

on_each_engine!(f32_matches_the_oracle, quantised_graphs_stay_near_the_oracle);

fn f32_matches_the_oracle(backend: Backend) {
    for family in cases::families() {
        check_against_oracle(&load_exact(fixture(family), backend), family);
    }
}

pub(crate) fn check_against_oracle(model: &Model, family: &str) {
    let tensors = Tensors::of_fixture(family);
    for case in cases::of_fixture(family) {
        let name = format!("{family} {}", case.name);
        let plan = plan(model, &case.messages(), &case.options().for_plan());
        assert_eq!(plan.ids, case.prompt_token_ids, "{name}");
        // An oracle that records none has left them to transformers, which counts from zero.
        let counted = || Array2::from_shape_fn((plan.ids.len(), 1), |(at, _)| at as i64);
        let positions = tensors.matrix(&case, "positions").unwrap_or_else(counted);
        assert_eq!(plan.positions, positions, "{name}");
        if !plan.images.is_empty() {
            assert!(views(model, &plan) == expected_views(&tensors, &case), "{name}: pixels");
            let merged = embedded(model, &plan).unwrap().embeddings;
            let expected = tensors.matrix(&case, "embeddings").unwrap();
            assert_close(&merged, &expected, EXACT, &format!("{name}: embeddings"));
        }
        let expected = tensors.matrix(&case, "logits").unwrap();
        let logits = logits_along(model, &plan, &case.token_ids);
        assert_close(&logits, &expected, EXACT, &format!("{name}: logits"));
        case.check(model, EXACT);
    }
}

/// Each `[height, width, 3]`.
fn views(model: &Model, plan: &Plan) -> Vec<Array3<u8>> {
    let vision = model.0.description.embedder.vision().unwrap();
    let views = (plan.images.iter())
        .flat_map(|(source, layout)| source.cut(vision, layout, &crate::Cancel::new()).unwrap())
        .flatten();
    let array = |view: crate::image::RgbImage| {
        Array3::from_shape_vec((view.height() as usize, view.width() as usize, 3), view.into_raw())
    };
    views.map(|view| array(view).unwrap()).collect()
}

fn expected_views(tensors: &Tensors, case: &Case) -> Vec<Array3<u8>> {
    let views: Vec<_> = match tensors.get::<u8>(case, "pixels") {
        Some(stack) => stack.axis_iter(Axis(0)).map(|view| view.to_owned()).collect(),
        None => (0..)
            .map_while(|view| tensors.get::<u8>(case, &format!("pixels.{view}")))
            .map(|planes| planes.permuted_axes(&[1, 2, 0][..]))
            .collect(),
    };
    views.into_iter().map(|view| view.into_dimensionality().unwrap()).collect()
}

fn quantised_graphs_stay_near_the_oracle(backend: Backend) {
    for (precision, bound) in QUANTISED {
        for family in cases::families() {
            let model = Model::load(fixture(family), &load_options(backend, precision)).unwrap();
            let divergence = divergence_from_oracle(&model, family);
            assert!(divergence > 1e-7 && divergence < bound, "{family} {precision}: {divergence}");
        }
    }
}

/// As much of the above as `scripts/test_arm.sh` has time for on an emulator.
#[cfg(feature = "onnx")]
#[test]
fn one_family_stays_near_its_oracle_in_int8() {
    let (precision, bound) = QUANTISED[0];
    let model = load_fixture("idefics3", &load_options(Backend::Onnx, precision));
    let divergence = divergence_from_oracle(&model, "idefics3");
    assert!(divergence > 1e-7 && divergence < bound, "{divergence}");
}

pub(crate) fn divergence_from_oracle(model: &Model, family: &str) -> f64 {
    let tensors = Tensors::of_fixture(family);
    let divergences = cases::of_fixture(family).into_iter().flat_map(|case| {
        let plan = plan(model, &case.messages(), &case.options().for_plan());
        let logits = logits_along(model, &plan, &case.token_ids);
        kl_divergences(&tensors.matrix(&case, "logits").unwrap(), &logits)
    });
    mean(&Vec::from_iter(divergences))
}
