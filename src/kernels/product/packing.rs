//! Moving quantised weights into the kernel's [`Layout`].

use bytemuck::{Zeroable, cast_slice, must_cast_slice};

use super::layout::Layout;
use super::words;
use crate::kernels::simd::{BLOCK, PANEL, STEP, STEPS};
use crate::quantized::Quantized;

/// One step's levels for each output of a panel.
type Plane = [[u8; STEP]; PANEL];

/// A matrix, or a gate and the matrix that it gates, each with any bias.
pub(crate) struct Packer {
    layout: Layout,
    matrices: Vec<(Quantized, Option<Vec<f32>>)>,
}

impl Packer {
    /// The matrices have one shape, which [`Layout::takes`]. 8-bit levels are around the middle.
    pub(crate) fn new(mut matrices: Vec<(Quantized, Option<Vec<f32>>)>) -> Self {
        matrices.iter_mut().for_each(|(matrix, _)| matrix.make_summable());
        let first = &matrices[0].0;
        let has_groups = first.groups() > 1 || first.bits < 8 || first.group != first.columns;
        let layout = Layout {
            inputs: first.columns,
            outputs: first.rows(),
            bits: first.bits,
            group: has_groups.then_some(first.group / BLOCK),
            is_gated: matrices.len() == 2,
            has_bias: matrices.iter().any(|(_, bias)| bias.is_some()),
        };
        Self { layout, matrices }
    }

    pub(crate) fn layout(&self) -> Layout {
        self.layout
    }

    /// The bytes of each panel in turn.
    pub(crate) fn panels(&self) -> impl Iterator<Item = Vec<u8>> {
        (0..self.layout.panels()).map(|panel| self.panel(panel))
    }

    fn panel(&self, panel: usize) -> Vec<u8> {
        let (layout, groups) = (self.layout, self.matrices[0].0.groups());
        let middle = layout.middle_level() as u8;
        let mut steps = vec![[[middle; STEP]; PANEL]; layout.blocks() * STEPS];
        let mut words = vec![[0_u16; PANEL]; groups];
        let [mut largest, mut biases] = [[0.0_f32; PANEL]; 2];
        let each = layout.outputs_per_panel();
        for lane in 0..PANEL {
            let ((matrix, bias), output) =
                (&self.matrices[lane / each], panel * each + lane % each);
            if output >= layout.outputs {
                continue;
            }
            let row = &matrix.levels[output * groups * matrix.group..][..groups * matrix.group];
            let (whole, rest) = row.as_chunks();
            steps.iter_mut().zip(whole).for_each(|(step, levels)| step[lane] = *levels);
            if let Some(last) = steps.get_mut(whole.len()) {
                last[lane][..rest.len()].copy_from_slice(rest);
            }
            let scales = &matrix.scales[output * groups..][..groups];
            largest[lane] = scales.iter().fold(f32::MIN_POSITIVE, |most, scale| scale.max(most));
            for (group, scale) in scales.iter().enumerate() {
                let zero_point =
                    (layout.bits < 8).then(|| matrix.zero_points[output * groups + group]);
                words[group][lane] = words::encode(scale / largest[lane], zero_point);
            }
            biases[lane] = bias.as_ref().map_or(0.0, |bias| bias[output]);
        }

        let mut bytes = Vec::new();
        for (block, steps) in steps.as_chunks().0.iter().enumerate() {
            if let Some(group) = layout.group.filter(|&group| block.is_multiple_of(group)) {
                bytes.extend_from_slice(must_cast_slice(&words[block / group]));
            }
            match layout.bits {
                8 => bytes.extend_from_slice(cast_slice::<Plane, u8>(steps)),
                bits => bytes.extend_from_slice(cast_slice(&narrowed(steps, bits)[..bits.into()])),
            }
        }
        bytes.extend_from_slice(must_cast_slice(&largest));
        if layout.has_bias {
            bytes.extend_from_slice(must_cast_slice(&biases));
        }
        bytes
    }
}

/// The first `bits` planes are used.
fn narrowed(steps: &[Plane; STEPS], bits: u8) -> [Plane; 6] {
    let (mut planes, high_bits) = (<[Plane; 6]>::zeroed(), usize::from(bits - 4));
    for (step, levels) in steps.iter().enumerate() {
        let (high_plane, high_place) = (4 + step * high_bits / 8, step * high_bits % 8);
        for (at, level) in levels.as_flattened().iter().enumerate() {
            planes[step % 4].as_flattened_mut()[at] |= (level & 15) << (step / 4 * 4);
            planes[high_plane].as_flattened_mut()[at] |= level >> 4 << high_place;
        }
    }
    planes
}
