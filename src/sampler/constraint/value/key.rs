//! Reads the name of a property.

use std::sync::Arc;

use super::parser::{Parser, Writer};
use super::state::{Branch, Expected, Level, Place, Progress, Reader, Scalar, State, Taken};
use crate::sampler::constraint::schema::json::{Json, escaped};
use crate::sampler::constraint::shape::{Kind, Object, Property, Shapes};

impl Parser<'_> {
    pub(super) fn begin_key(&mut self, level: &Arc<Level>, at: usize) -> Option<State> {
        let mut key = Scalar::new(at, true);
        if upcoming(self.shapes, level).next().is_some() {
            key.readers.push(Reader { shape: level.branches[0].shape, progress: Progress::Name });
        }
        for (branch, object) in objects(self.shapes, level) {
            let extras =
                object.extras.iter().filter(|_| object.takes_extra(branch.next, level.count));
            for run in extras.filter_map(|&(names, _)| self.automata.start(names)) {
                key.readers.push(Reader {
                    shape: branch.shape,
                    progress: Progress::Text { run, room: usize::MAX },
                });
            }
        }
        (!key.readers.is_empty())
            .then(|| State { level: Some(Arc::clone(level)), place: Place::Key(key) })
    }

    pub(super) fn read_key(
        &mut self,
        level: &Arc<Level>,
        key: &Scalar,
        at: usize,
    ) -> Option<State> {
        let byte = self.transcript.printed[at];
        if key.is_closed_by(byte) {
            return self.end_key(level, key, at);
        }
        let (mut next, mut is_allowed) = (key.after(byte), !self.leads());
        for &reader in &key.readers {
            let progress = match reader.progress {
                Progress::Text { run, room } => {
                    let run = self.automata.step(run, byte);
                    is_allowed |= run.is_some();
                    run.map(|run| Progress::Text { run, room })
                }
                _ => {
                    let written = &self.transcript.printed[key.content()..=at];
                    let depth = written.len() - 1;
                    // A model that wants no declared name is given the next one, and skips none.
                    let most =
                        if self.writer == Writer::Mask && depth == 0 { 1 } else { usize::MAX };
                    let mut is_alive = false;
                    for (branch, object) in objects(self.shapes, level) {
                        for (rank, (_, property)) in
                            object.upcoming(branch.next, level.count).enumerate()
                        {
                            let start = property.spelling.as_bytes().get(..=depth);
                            if start.is_some_and(|start| self.is_same_name(start, written)) {
                                is_alive = true;
                                is_allowed |=
                                    rank < most && property.spelling.as_bytes()[depth] == byte;
                            }
                        }
                    }
                    is_alive.then_some(Progress::Name)
                }
            };
            next.readers.extend(progress.map(|progress| Reader { progress, ..reader }));
        }
        (is_allowed && !next.readers.is_empty())
            .then(|| State { level: Some(Arc::clone(level)), place: Place::Key(next) })
    }

    /// Where values are converted, `Order number` is `order_number`.
    fn is_same_name(&self, declared: &[u8], written: &[u8]) -> bool {
        let fold = |byte: &u8| if b" -".contains(byte) { b'_' } else { byte.to_ascii_lowercase() };
        declared == written
            || self.converting.is_some() && declared.iter().map(fold).eq(written.iter().map(fold))
    }

    fn end_key(&mut self, level: &Level, key: &Scalar, at: usize) -> Option<State> {
        let spelling = self.transcript.printed[key.start..=at].to_vec();
        let name: String = serde_json::from_slice(&spelling).ok()?;
        let mut next = self.with_property(level, key, &name);
        if next.branches.is_empty() {
            let written = &spelling[1..spelling.len() - 1];
            let meant = upcoming(self.shapes, level)
                .find(|p| self.is_same_name(p.spelling.as_bytes(), written))?;
            next = self.with_property(level, &Scalar::new(key.start, true), &meant.name);
            self.transcript.replace(key.content()..at, &escaped(&meant.name));
        } else if key.readers.iter().any(|reader| matches!(reader.progress, Progress::Text { .. }))
        {
            self.taken.push(Taken { owner: level.start, value: Json::String(name), spelling });
            next.has_taken = true;
        }
        Some(State::before(Some(next.into()), Expected::Colon))
    }

    /// The level with those branches in which `name` may come next.
    fn with_property(&mut self, level: &Level, key: &Scalar, name: &str) -> Level {
        let is_new = !self
            .taken_in(level)
            .any(|taken| matches!(&taken.value, Json::String(own) if own == name));
        let mut branches = smallvec::SmallVec::new();
        for (&branch, object) in objects(self.shapes, level) {
            let declared = object
                .upcoming(branch.next, level.count)
                .find(|(_, property)| property.name == name);
            let declared =
                declared.map(|(at, property)| (object.after(at, branch.next), property.value));
            let own = key.readers.iter().filter(|reader| reader.shape == branch.shape);
            let mut extra = own.filter_map(|reader| match reader.progress {
                Progress::Text { run, .. }
                    if is_new && self.automata.accepts(run) && !object.declares(name) =>
                {
                    let &(_, value) =
                        object.extras.iter().find(|(names, _)| *names == run.automaton)?;
                    Some((object.properties.len(), value))
                }
                _ => None,
            });
            let found = declared.or_else(|| extra.next());
            branches.extend(found.map(|(next, value)| Branch {
                next,
                value: Some(value),
                ..branch
            }));
        }
        Level { branches, name: name.into(), parent: level.parent.clone(), ..*level }
    }
}

fn objects<'a>(
    shapes: &'a Shapes,
    level: &'a Level,
) -> impl Iterator<Item = (&'a Branch, &'a Object)> {
    level.branches.iter().filter_map(|branch| match shapes.kind(branch.shape) {
        Kind::Object(object) => Some((branch, object)),
        _ => None,
    })
}

fn upcoming<'a>(shapes: &'a Shapes, level: &'a Level) -> impl Iterator<Item = &'a Property> {
    let all = objects(shapes, level)
        .flat_map(|(branch, object)| object.upcoming(branch.next, level.count));
    all.map(|(_, property)| property)
}
