//! Finding out that a tower takes views of one size, which lets the plugins plan for it.

use std::ops::Range;

use crate::graph::{Graph, MatrixRole, Op, Value};

pub(super) struct FixedView {
    pub(super) patches: usize,
    /// The nodes from the first product of the tower's blocks to the last after a norm. The patch
    /// embedding comes before these, and the projector after.
    pub(super) blocks: Range<usize>,
}

impl FixedView {
    /// A view must fill the table of positions that is added to it. Any other port could bring
    /// another size.
    pub(super) fn of(graph: &Graph) -> Option<Self> {
        let ops = || graph.nodes.iter().map(|node| &node.op);
        if ops().filter(|op| matches!(op, Op::Input { .. } | Op::Select { .. })).count() != 1 {
            return None;
        }
        let source = |value: &Value| &graph.nodes[value.node].op;
        let patches = ops().find_map(|op| {
            let Op::Add(embedded, table) = op else { return None };
            let (Op::Linear { input, .. }, Op::Constant { values, width }) =
                (source(embedded), source(table))
            else {
                return None;
            };
            matches!(source(input), Op::Input { .. }).then(|| values.len() / width)
        });
        let is_in_a_block = |op: &Op| matches!(op, Op::Linear { role: MatrixRole::Tower, .. });
        let blocks = ops().position(is_in_a_block)?..ops().rposition(is_in_a_block)? + 1;
        // A table of one row would be added to any number.
        Some(Self { patches: patches.filter(|&patches| patches > 1)?, blocks })
    }
}
