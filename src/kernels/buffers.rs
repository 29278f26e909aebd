//! Room for the values between a chain's steps, kept from one run to the next.

use bytemuck::{Pod, Zeroable};

use super::allocate::zeroed;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; 16]);

#[derive(Default)]
pub(super) struct Buffer(Box<[CacheLine]>);

impl Buffer {
    pub(super) fn values(&self) -> &[f32] {
        bytemuck::must_cast_slice(&self.0)
    }

    pub(super) fn values_mut(&mut self) -> &mut [f32] {
        bytemuck::must_cast_slice_mut(&mut self.0)
    }
}

/// From the smallest to the largest.
#[derive(Default)]
pub(super) struct Buffers(Vec<Buffer>);

impl Buffers {
    /// The smallest that holds `len` values. If none does, a new one takes the largest's place.
    pub(super) fn take(&mut self, len: usize) -> Buffer {
        if let Some(found) = self.0.iter().position(|buffer| buffer.values().len() >= len) {
            return self.0.remove(found);
        }
        self.0.pop();
        Buffer(zeroed(len.div_ceil(size_of::<CacheLine>() / size_of::<f32>())))
    }

    pub(super) fn give_back(&mut self, buffer: Buffer) {
        let place = self.0.partition_point(|other| other.0.len() < buffer.0.len());
        self.0.insert(place, buffer);
    }
}
