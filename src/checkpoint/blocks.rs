//! ggml's block types: runs of 32 or 256 weights, each stored with its own scales.

use half::f16;

use crate::quantized::{OwnGrid, Quantized, Table};

const LONGEST_BLOCK: usize = 256;
const SMALLEST_GROUP: usize = 16;

/// What the levels of the IQ4 types stand for.
const IQ4_STEPS: Table = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// Each has the name that ggml gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(non_camel_case_types)]
pub(crate) enum BlockType {
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q8_0,
    Q2_K,
    Q3_K,
    Q4_K,
    Q5_K,
    Q6_K,
    IQ4_NL,
    IQ4_XS,
}

/// One block, taken apart. Only the types with offsets have minimums: what level 0 stands for.
struct Unpacked {
    levels: [u8; LONGEST_BLOCK],
    scales: [f32; LONGEST_BLOCK / SMALLEST_GROUP],
    minimums: [f32; LONGEST_BLOCK / SMALLEST_GROUP],
}

impl BlockType {
    /// The weights and the bytes of one block.
    pub(super) fn size(self) -> (usize, usize) {
        match self {
            Self::Q4_0 | Self::IQ4_NL => (32, 18),
            Self::Q4_1 => (32, 20),
            Self::Q5_0 => (32, 22),
            Self::Q5_1 => (32, 24),
            Self::Q8_0 => (32, 34),
            Self::Q2_K => (256, 84),
            Self::Q3_K => (256, 110),
            Self::Q4_K => (256, 144),
            Self::Q5_K => (256, 176),
            Self::Q6_K => (256, 210),
            Self::IQ4_XS => (256, 136),
        }
    }

    pub(super) fn grid(self) -> OwnGrid {
        let (bits, group, has_offsets) = match self {
            Self::Q2_K => (2, 16, true),
            Self::Q3_K => (3, 16, false),
            Self::Q4_0 | Self::IQ4_NL | Self::IQ4_XS => (4, 32, false),
            Self::Q4_1 | Self::Q4_K => (4, 32, true),
            Self::Q5_0 => (5, 32, false),
            Self::Q5_1 | Self::Q5_K => (5, 32, true),
            Self::Q6_K => (6, 16, false),
            Self::Q8_0 => (8, 32, false),
        };
        let table = matches!(self, Self::IQ4_NL | Self::IQ4_XS).then_some(IQ4_STEPS);
        OwnGrid { bits, group, has_offsets, table }
    }

    /// The weights of whole blocks, rounded as ggml rounds them.
    pub(super) fn values(self, bytes: &[u8]) -> Vec<f32> {
        let (grid, (weights, size)) = (self.grid(), self.size());
        let mut values = Vec::with_capacity(bytes.len() / size * weights);
        for block in bytes.chunks_exact(size).map(|block| self.unpack(block)) {
            for (group, levels) in block.levels[..weights].chunks(grid.group).enumerate() {
                let (scale, minimum) = (block.scales[group], block.minimums[group]);
                values.extend(levels.iter().map(|&level| match grid.has_offsets {
                    true => scale * f32::from(level) + minimum,
                    false => scale * grid.steps(level),
                }));
            }
        }
        values
    }

    /// Appends whole blocks to a matrix that has this type's grid.
    pub(super) fn append_levels(self, bytes: &[u8], matrix: &mut Quantized) {
        let (grid, (weights, size)) = (self.grid(), self.size());
        for block in bytes.chunks_exact(size).map(|block| self.unpack(block)) {
            for (group, levels) in block.levels[..weights].chunks(grid.group).enumerate() {
                let scale = block.scales[group];
                let offset = || block.minimums[group] - scale * grid.steps(0);
                matrix.push_group(levels, scale, grid.has_offsets.then(offset));
            }
        }
    }

    fn unpack(self, bytes: &[u8]) -> Unpacked {
        let mut block =
            Unpacked { levels: [0; LONGEST_BLOCK], scales: [0.0; _], minimums: [0.0; _] };
        let Unpacked { levels, scales, minimums } = &mut block;
        let half = |at: usize| f16::from_le_bytes([bytes[at], bytes[at + 1]]).to_f32();
        // The K types give each group a small whole number, by which it multiplies the block's scale.
        let mut factors = [0; LONGEST_BLOCK / SMALLEST_GROUP];
        match self {
            Self::Q4_0 | Self::Q4_1 | Self::Q5_0 | Self::Q5_1 | Self::IQ4_NL => {
                let (start, nibbles) = bytes.split_at(bytes.len() - 16);
                Plane { bits: 4, run: 16, lowest: 0 }.add(nibbles, levels);
                if matches!(self, Self::Q5_0 | Self::Q5_1) {
                    Plane { bits: 1, run: 1, lowest: 4 }.add(&start[start.len() - 4..], levels);
                }
                scales[0] = half(0);
                if matches!(self, Self::Q4_1 | Self::Q5_1) {
                    minimums[0] = half(2);
                }
            }
            Self::Q8_0 => {
                levels.iter_mut().zip(&bytes[2..]).for_each(|(level, byte)| *level = byte ^ 0x80);
                scales[0] = half(0);
            }
            Self::Q2_K => {
                Plane { bits: 2, run: 32, lowest: 0 }.add(&bytes[16..80], levels);
                *scales = std::array::from_fn(|group| half(80) * f32::from(bytes[group] & 15));
                *minimums = std::array::from_fn(|group| -(half(82) * f32::from(bytes[group] >> 4)));
            }
            Self::Q3_K => {
                Plane { bits: 2, run: 32, lowest: 0 }.add(&bytes[32..96], levels);
                Plane { bits: 1, run: 32, lowest: 2 }.add(&bytes[..32], levels);
                Plane { bits: 4, run: 8, lowest: 0 }.add(&bytes[96..104], &mut factors);
                Plane { bits: 2, run: 4, lowest: 4 }.add(&bytes[104..108], &mut factors);
                *scales = factors.map(|factor| half(108) * (f32::from(factor) - 32.0));
            }
            Self::Q4_K | Self::Q5_K => {
                Plane { bits: 4, run: 32, lowest: 0 }.add(&bytes[bytes.len() - 128..], levels);
                if self == Self::Q5_K {
                    Plane { bits: 1, run: 32, lowest: 4 }.add(&bytes[16..48], levels);
                }
                for group in 0..8 {
                    let [scale, minimum] = six_bit_factors(&bytes[4..16], group).map(f32::from);
                    (scales[group], minimums[group]) = (half(0) * scale, -(half(2) * minimum));
                }
            }
            Self::Q6_K => {
                Plane { bits: 4, run: 64, lowest: 0 }.add(&bytes[..128], levels);
                Plane { bits: 2, run: 32, lowest: 4 }.add(&bytes[128..192], levels);
                *scales = std::array::from_fn(|at| half(208) * f32::from(bytes[192 + at] as i8));
            }
            Self::IQ4_XS => {
                Plane { bits: 4, run: 16, lowest: 0 }.add(&bytes[8..], levels);
                Plane { bits: 4, run: 1, lowest: 0 }.add(&bytes[4..8], &mut factors);
                Plane { bits: 2, run: 1, lowest: 4 }.add(&bytes[2..4], &mut factors);
                *scales = factors.map(|factor| half(0) * (f32::from(factor) - 32.0));
            }
        }
        block
    }
}

/// Some bits of many numbers. Each `run` of bytes holds as many runs of numbers as fit, laid over
/// each other with the first lowest.
struct Plane {
    bits: usize,
    run: usize,
    /// Where its bits go in a number.
    lowest: usize,
}

impl Plane {
    fn add(self, bytes: &[u8], numbers: &mut [u8]) {
        let (mut runs, mask) = (numbers.chunks_mut(self.run), (1 << self.bits) - 1);
        for bytes in bytes.chunks(self.run) {
            for (place, run) in (0..8).step_by(self.bits).zip(&mut runs) {
                for (number, byte) in run.iter_mut().zip(bytes) {
                    *number |= (byte >> place & mask) << self.lowest;
                }
            }
        }
    }
}

/// Those of a group's scale and minimum. The first four groups have a byte for each, and lend the
/// top two bits to the last four.
fn six_bit_factors(bytes: &[u8], group: usize) -> [u8; 2] {
    let (own, low) = ([bytes[group % 4], bytes[4 + group % 4]], bytes[8 + group % 4]);
    match group < 4 {
        true => own.map(|byte| byte & 63),
        false => [low & 15 | own[0] >> 6 << 4, low >> 4 | own[1] >> 6 << 4],
    }
}
