//! Pictures and clips that stand beside the content, which may say where each belongs.

use crate::error::{Result, bail};
use crate::text::Part;

#[derive(Clone, Copy)]
pub(super) enum Medium {
    Picture,
    Clip,
}

impl Medium {
    /// In words, and as the type of a part. The name of its list is the plural of that.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Picture => ("picture", "image"),
            Self::Clip => ("clip", "video"),
        }
    }
}

/// The `images` and `videos` of a request or a message.
#[derive(Default)]
pub(super) struct Listed([List; 2]);

#[derive(Default)]
struct List {
    /// Each with whether the content has placed it.
    parts: Vec<(Part, bool)>,
    next: usize,
}

impl Listed {
    pub fn add(&mut self, medium: Medium, part: Part) {
        self.0[medium as usize].parts.push((part, false));
    }

    pub fn has(&self, medium: Medium) -> bool {
        !self.0[medium as usize].parts.is_empty()
    }

    /// The one at `index`, or else the next.
    pub fn place(&mut self, medium: Medium, index: Option<usize>) -> Result<Part> {
        let (list, (noun, kind)) = (&mut self.0[medium as usize], medium.names());
        let (at, count) = (index.unwrap_or(list.next), list.parts.len());
        let Some((part, is_placed)) = list.parts.get_mut(at) else {
            bail!(
                InvalidArgument,
                "this part has no {noun}, and \"{kind}s\" has {count}; give the part its \"{kind}\", or add to that list"
            );
        };
        (*is_placed, list.next) = (true, at + 1);
        Ok(part.clone())
    }

    /// Of each list, all if the content placed none, and none if it placed them all.
    pub fn unplaced(self) -> Result<Vec<Part>> {
        let mut unplaced = Vec::new();
        for (list, medium) in self.0.into_iter().zip([Medium::Picture, Medium::Clip]) {
            let ((noun, kind), count) = (medium.names(), list.parts.len());
            match list.parts.iter().filter(|(_, is_placed)| *is_placed).count() {
                0 => unplaced.extend(list.parts.into_iter().map(|(part, _)| part)),
                placed if placed == count => {}
                placed => bail!(
                    InvalidArgument,
                    "\"{kind}s\" has {count} {noun}s, and the content places {placed}; add a {{\"type\": \"{kind}\"}} for each"
                ),
            }
        }
        Ok(unplaced)
    }
}
