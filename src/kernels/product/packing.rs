//! Moving quantised weights into the kernel's [`Layout`]. No level changes.

use bytemuck::must_cast_slice;
use half::f16;

use super::layout::{Layout, STRIPES};
use super::{narrow, words};
use crate::kernels::simd::{BLOCK, Line, PANEL, STEP, STEPS};
use crate::quantized::Quantized;

/// What an output's largest own scale or offset is stored as, within a factor of two. It leaves
/// half precision the most room below.
const LARGEST_HALF: f32 = 16_384.0;

/// With any bias.
type Matrix = (Quantized, Option<Vec<f32>>);

/// A matrix, or a gate and the matrix that it gates.
pub(crate) struct Packer {
    layout: Layout,
    matrices: Vec<Matrix>,
}

impl Packer {
    /// The matrices have one shape and grid, which the [`Layout`] takes. 8-bit levels are around the middle.
    pub(crate) fn new(matrices: Vec<Matrix>) -> Self {
        let first = &matrices[0].0;
        let has_groups = first.own.is_some() || first.bits < 8 || first.group != first.columns;
        let layout = Layout {
            inputs: first.columns,
            outputs: first.rows(),
            bits: first.bits,
            group: has_groups.then_some(first.group.div_ceil(BLOCK)),
            is_gated: matrices.len() == 2,
            has_bias: matrices.iter().any(|(_, bias)| bias.is_some()),
            is_summable: matrices.iter().all(|(matrix, _)| matrix.is_summable()),
            own: first.own,
        };
        Self { layout, matrices }
    }

    pub(crate) fn layout(&self) -> Layout {
        self.layout
    }

    /// All the bytes, a piece at a time.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Vec<u8>> {
        let scales = Vec::from_iter((0..self.layout.panels()).map(|panel| self.scales(panel)));
        let biases = (0..self.layout.panels()).map(|panel| self.biases(panel));
        let ends = scales.clone().into_iter().zip(biases).map(|(scales, biases)| {
            must_cast_slice(&[scales, biases])[..self.layout.lines_of_scales() * size_of::<Line>()]
                .to_vec()
        });
        let (in_stripe, in_panel) =
            (self.layout.groups_per_stripe(), self.layout.groups_per_panel());
        let groups = (0..STRIPES * in_stripe).map(move |place| {
            let group = place % in_stripe * STRIPES + place / in_stripe;
            // The last stripes may end in padding.
            let scales = scales.get(group / in_panel).unwrap_or(&[0.0; PANEL]);
            self.group(group / in_panel, group % in_panel, scales)
        });
        groups.chain(ends)
    }

    /// The matrix and the output of each lane that a panel uses.
    fn lanes(&self, panel: usize) -> impl Iterator<Item = (usize, &Matrix, usize)> {
        let each = self.layout.outputs_per_panel();
        let lanes = (0..PANEL)
            .map(move |lane| (lane, &self.matrices[lane / each], panel * each + lane % each));
        lanes.filter(|&(.., output)| output < self.layout.outputs)
    }

    /// The unit of each output's scales: their largest or, for own ones, a power of two. So those
    /// that the checkpoint has in half precision stay exact.
    fn scales(&self, panel: usize) -> [f32; PANEL] {
        let mut units = [0.0; PANEL];
        for (lane, (matrix, _), output) in self.lanes(panel) {
            let own = output * matrix.groups()..(output + 1) * matrix.groups();
            let all = matrix.scales[own.clone()]
                .iter()
                .chain(matrix.offsets.get(own).unwrap_or_default());
            let largest = all.fold(f32::MIN_POSITIVE, |most, scale| scale.abs().max(most));
            units[lane] = match self.layout.own {
                Some(_) => 2_f32.powi((largest / LARGEST_HALF).log2().floor().max(-100.0) as i32),
                None => largest,
            };
        }
        units
    }

    fn biases(&self, panel: usize) -> [f32; PANEL] {
        let mut biases = [0.0; PANEL];
        for (lane, (_, bias), output) in self.lanes(panel) {
            biases[lane] = bias.as_ref().map_or(0.0, |bias| bias[output]);
        }
        biases
    }

    fn group(&self, panel: usize, group: usize, units: &[f32; PANEL]) -> Vec<u8> {
        let (layout, middle) = (self.layout, 1 << (self.layout.bits - 1));
        let mut steps = vec![[[middle; STEP]; PANEL]; layout.blocks_per_group() * STEPS];
        let mut header = vec![[0_u16; PANEL]; layout.header_lines()];
        // The matrix's groups in one of the layout's.
        let parts = if layout.is_halved() { 2 } else { 1 };
        for (lane, (matrix, _), output) in self.lanes(panel) {
            let first = output * matrix.groups() + group * parts;
            let levels = &matrix.levels[first * matrix.group..][..parts * matrix.group];
            let (whole, rest) = levels.as_chunks();
            steps.iter_mut().zip(whole).for_each(|(step, levels)| step[lane] = *levels);
            if let Some(last) = steps.get_mut(whole.len()) {
                last[lane][..rest.len()].copy_from_slice(rest);
            }
            if layout.own.is_some() {
                let of_part = |at| [matrix.scales.get(at), matrix.offsets.get(at)];
                for (line, value) in header.iter_mut().zip((first..).flat_map(of_part).flatten()) {
                    line[lane] = f16::from_f32(value / units[lane]).to_bits();
                }
            } else if let [words] = &mut header[..] {
                let zero_point = (layout.bits < 8).then(|| matrix.zero_points[first]);
                words[lane] = words::encode(matrix.scales[first] / units[lane], zero_point);
            }
        }

        let mut bytes = must_cast_slice(&header).to_vec();
        match layout.bits {
            8 => bytes.extend_from_slice(must_cast_slice(&steps)),
            bits => bytes.extend_from_slice(must_cast_slice(&narrow::pack(&steps, bits.into()))),
        }
        bytes
    }
}
