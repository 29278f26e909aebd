//! Allocations that grow with a prompt. When one fails, its request ends and the process lives.

use std::panic::resume_unwind;

use bytemuck::Zeroable;

/// What a kernel unwinds with. That takes no memory, and runs no panic hook.
pub(crate) struct OutOfMemory;

pub(crate) fn zeroed<T: Zeroable>(len: usize) -> Box<[T]> {
    bytemuck::try_zeroed_slice_box(len).unwrap_or_else(|()| resume_unwind(Box::new(OutOfMemory)))
}

pub(super) fn copied<T: Zeroable + Copy>(items: &[T]) -> Box<[T]> {
    let mut copy = zeroed(items.len());
    copy.copy_from_slice(items);
    copy
}

pub(crate) fn grow<T: Zeroable + Clone>(items: &mut Vec<T>, len: usize) {
    if items.try_reserve(len.saturating_sub(items.len())).is_err() {
        resume_unwind(Box::new(OutOfMemory));
    }
    items.resize(items.len().max(len), T::zeroed());
}
