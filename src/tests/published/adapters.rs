//! An adapter that PEFT saved for real weights, against the answer of PEFT's merged model.

use crate::Backend;
use crate::tests::support::{all_cores, cases, fixture, load_exact};

/// For log-probabilities.
const TOLERANCE: f32 = 0.005;

/// It changes the decoder and the tower, and names its base on the hub.
#[test]
#[ignore = "downloads a model"]
fn smolvlm_with_an_adapter_matches_peft() {
    let (_cores, folder) = (all_cores(), fixture("adapters/smolvlm-256m"));
    let model = load_exact(&folder, Backend::Auto);
    for case in cases::read(&folder.join("expected.json")) {
        case.check(&model, TOLERANCE);
    }
}
