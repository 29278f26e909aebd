//! Whether a document shows a field at all. Asked for a value, a model always finds one.

use super::reader::{Pending, Reader};
use super::reading::Reading;
use super::vote::gist;
use super::wording::Subject;
use crate::sampler::outline::{Kind, Outline};

/// Without a label, how likely the model must find it that a field is there: to read it at all, and
/// to keep even a doubtful reading. Names and addresses often have no label; numbers and dates seldom.
const UNLABELLED_TEXT: [f32; 2] = [0.15, 0.5];
const UNLABELLED_OTHER: [f32; 2] = [0.5, 0.9];

impl Reader<'_, '_> {
    pub(super) fn read_if_shown(&mut self, outline: &Outline, subject: &Subject) -> Pending {
        let medium = self.interview.medium();
        let questions = [subject.whether_labelled(medium), subject.whether_there(medium)];
        let [labelled, there] = questions.map(|question| self.probability_of_yes(question));
        let (labelled, there) = (labelled?, there?);
        let absent = Reading::absent(1.0 - labelled.midpoint(there));
        let [to_read, to_keep] = match outline.kind {
            Kind::Text | Kind::Object(_) => UNLABELLED_TEXT,
            _ => UNLABELLED_OTHER,
        };
        let is_labelled = labelled > 0.5;
        if !is_labelled && there < to_read {
            return Some(Ok(absent));
        }
        Some(self.read_shown(outline, subject, true)?.map(|reading| {
            match is_labelled || there >= to_keep || reading.confidence() >= 0.5 {
                true => reading.scaled(labelled.max(there).max(0.5)).labelled(is_labelled),
                false => absent,
            }
        }))
    }

    pub(super) fn list_if_shown(
        &mut self,
        outline: &Outline,
        subject: &Subject,
        may_be_absent: bool,
    ) -> Pending {
        match self.probability_of_yes(subject.whether_any())? {
            0.5.. => self.read_shown(outline, subject, may_be_absent),
            any if may_be_absent => Some(Ok(Reading::absent(1.0 - any))),
            any => Some(Ok(Reading::empty_list(1.0 - any))),
        }
    }
}

/// A value with no label of its own, which a surer field has too, was only borrowed from that one.
pub(super) fn drop_borrowed(members: &mut [Reading]) {
    let gists = Vec::from_iter(members.iter().map(|member| gist(&member.json)));
    for at in 0..members.len() {
        let own = &members[at];
        let is_lender = |other: usize| {
            other != at
                && gists[other] == gists[at]
                && !members[other].is_absent
                && (!members[other].is_unlabelled
                    || members[other].confidence() >= own.confidence())
        };
        if own.is_unlabelled && !own.is_absent && (0..members.len()).any(is_lender) {
            members[at] = Reading::absent(0.5);
        }
    }
}
