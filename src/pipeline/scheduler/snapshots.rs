//! Where a prompt's steps end for a snapshot, in a decoder that can be cut back nowhere else.

use super::{Entry, KvRows};
use crate::pipeline::model::LoadedModel;

/// Fewer tokens than this cost less to feed again than the further step that a snapshot takes.
const WORTH_A_STEP: usize = 32;

impl Entry {
    /// Chooses the places that later requests are likely to go back to, before `row` is cut to
    /// `usable` tokens.
    pub(super) fn plan_snapshots(
        &mut self,
        model: &LoadedModel,
        rows: &KvRows,
        row: usize,
        usable: usize,
    ) {
        let plan = &self.request.plan;
        if !rows.traits().needs_snapshots || usable >= plan.ids.len() {
            return;
        }
        // Another question about the same pictures.
        let after_pictures = plan.spans.last().map(|span| span.tokens.end);
        // The next turn, where a template may write this answer's header differently.
        let turn_end =
            plan.ids.iter().rposition(|id| model.description.stop_tokens.contains_key(id));
        let before_answer = turn_end.map_or(plan.ids.len() - 1, |at| at + 1);
        // A third request that parts from the others where these two did.
        let parting = rows.shared(row, self.goal(model, 0));

        let mut places = Vec::from_iter([parting, before_answer].into_iter().chain(after_pictures));
        places.sort_unstable();
        let mut last = rows.kept_by_cut(row, usable.min(rows.len(row).saturating_sub(1)));
        places.retain(|&at| {
            let is_worth = at >= last + WORTH_A_STEP || Some(at) == after_pictures;
            let is_kept = is_worth && at > usable && at < plan.ids.len();
            if is_kept {
                last = at;
            }
            is_kept
        });
        // Each of the choices that are scored starts there. A step ends there anyway.
        places.extend((self.request.job.width() > 1).then_some(plan.ids.len()));
        self.snapshots = places;
    }
}
