//! Compiles a JSON Schema into shapes.

mod document;
mod envelope;
mod format;
pub(super) mod json;
mod merge;
mod node;
mod objects;
pub(crate) mod outline;
pub(super) mod pattern;
mod prune;
mod range;
mod references;
pub(super) mod size;
mod validate;

use super::Converting;
use super::automata::Automata;
use super::printed::fault;
use super::shape::Shapes;
use crate::error::{Error, Result, error, shortened};
use json::Json;
use merge::{Merger, Style};
pub(super) use node::{Count, Node, NodeId};
pub(super) use range::{Numeral, Range};
pub(super) use validate::{Violation, validate};

/// `text` has passed the checks of [`size`]. Needs the large stack.
pub(super) fn compile(
    text: &str,
    converting: Option<Converting>,
    automata: &mut Automata,
) -> Result<Shapes> {
    let given = Json::parse(text.as_bytes()).map_err(not_json)?;
    let (converts, any_order) = (converting.is_some(), converting.is_some_and(|it| it.any_order));
    let nodes = document::read(envelope::unwrapped(&given)?, converts, automata)?;
    let mut style = Style { converts, narrows: converts, any_order };
    loop {
        let Merger { mut shapes, mut unions, origins, .. } =
            Merger::merge(&nodes, automata, style)?;
        match prune::prune(&mut shapes, &mut unions) {
            Ok(()) => return Ok(Shapes { shapes, unions, nodes }),
            // Narrowing must never take away the last value.
            Err(_) if style.narrows => style.narrows = false,
            Err(union) => {
                return Err(error!(
                    InvalidConstraint,
                    "no value fits the JSON Schema {}; look for keywords that contradict each other, \
                     such as a minimum above a maximum, and for a \"$ref\" that only leads back to itself",
                    place(&nodes[origins[union]].path)
                ));
            }
        }
    }
}

/// Fails unless `answer` is valid under the schema in `text`.
pub(super) fn judge(text: &str, answer: &[u8]) -> Result<()> {
    let mut automata = Automata::new()?;
    let nodes =
        document::read(&Json::parse(text.as_bytes()).map_err(not_json)?, false, &mut automata)?;
    judge_by(&nodes, &mut automata, answer)
}

pub(super) fn judge_by(nodes: &[Node], automata: &mut Automata, answer: &[u8]) -> Result<()> {
    let value = Json::parse(answer).map_err(|cause| {
        fault(answer, None, &format!("cannot be read: {cause}; give its numbers bounds"))
    })?;
    validate(nodes, automata, document::ROOT, &value)
        .map_err(|violation| fault(answer, Some(&violation.path), &violation.why()))
}

pub(super) fn not_json(cause: serde_json::Error) -> Error {
    error!(InvalidConstraint, "the schema is not valid JSON: {cause}; correct it there")
}

fn unfit_for_names(path: &str) -> Error {
    error!(
        InvalidConstraint,
        "the JSON Schema's \"propertyNames\" cannot be enforced with the \"not\", \"if\" or \"oneOf\" \
         {}; use \"pattern\", \"enum\" or \"anyOf\"",
        place(path)
    )
}

fn place(path: &str) -> String {
    if path.is_empty() {
        "at its root".into()
    } else {
        format!("at {}", shortened(path).escape_debug())
    }
}
