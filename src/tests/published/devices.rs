//! The checks to run on a machine that has the device which `OCELLI_DEVICE` names.

use crate::backend::Engine;
use crate::tests::models::parity::{check_against_oracle, divergence_from_oracle};
use crate::tests::published::precision::{ABOUT_PICTURES, INT8_BOUND, divergence};
use crate::tests::published::real_models::{SMOLVLM, check_reference};
use crate::tests::requests::sessions::ask_as_if_fresh;
use crate::tests::support::cases;
use crate::tests::support::*;
use crate::{LoadOptions, Model, Precision};

fn device() -> String {
    std::env::var("OCELLI_DEVICE").expect("OCELLI_DEVICE is not set")
}

fn load(model: impl AsRef<std::path::Path>, precision: Precision) -> Model {
    let options =
        LoadOptions { device: Some(device()), precision: Some(precision), ..Default::default() };
    Model::load(model, &options).unwrap()
}

#[test]
#[ignore = "needs OCELLI_DEVICE"]
fn by_hand_every_family_matches_its_oracle() {
    for family in cases::families() {
        check_against_oracle(&load(fixture(family), Precision::F32), family);
        for (precision, bound) in crate::tests::models::parity::QUANTISED {
            let divergence = divergence_from_oracle(&load(fixture(family), precision), family);
            assert!(divergence < bound, "{family} {precision}: {divergence}");
        }
    }
}

#[test]
#[ignore = "needs OCELLI_DEVICE"]
fn by_hand_exports_match_their_oracle() {
    let engine = Engine::for_device(&device()).unwrap().key();
    for family in ["idefics3", "llama", "qwen2_vl"] {
        let folder = fixture(&format!("exports/{family}-{engine}"));
        check_against_oracle(&load(folder, Precision::F32), family);
    }
}

#[test]
#[ignore = "needs OCELLI_DEVICE"]
fn by_hand_a_session_cuts_its_cache_back() {
    let model = load(fixture("idefics3"), Precision::F32);
    let session = model.session().unwrap();
    let reused = ["What is it?", "What is that?"]
        .map(|text| ask_as_if_fresh(&model, &session, &[about(picture("sign.png"), text)]) > 0);
    assert_eq!(reused, [false, true]);
}

#[test]
#[ignore = "needs OCELLI_DEVICE"]
fn by_hand_real_weights_match_transformers_and_keep_the_kl_bound() {
    check_reference(&load(SMOLVLM, Precision::F32), "smolvlm-256m");
    assert!(divergence(&device(), &load(SMOLVLM, Precision::Int8), &ABOUT_PICTURES) <= INT8_BOUND);
}
