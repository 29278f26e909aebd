//! Beam search on real weights, against the sequences that `tools/references/beams.py` records.

use crate::Backend;
use crate::tests::requests::beams::Reference;
use crate::tests::support::*;

on_each_engine!(
    #[ignore = "downloads a model"]
    real_weights_give_transformers_sequences,
);

fn real_weights_give_transformers_sequences(backend: Backend) {
    let _cores = all_cores();
    for references in Reference::all("beams-real").chunk_by(|a, b| a.model == b.model) {
        let model = load_exact(&references[0].model, backend);
        for reference in references {
            reference.check_search(&model.session().unwrap(), true);
        }
    }
}
