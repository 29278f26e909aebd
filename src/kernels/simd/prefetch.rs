//! Asking for memory before it is read. Any address will do, since these never fault.

const LINE_BYTES: usize = 64;

/// Into the first-level cache if `IS_NEAR`, and otherwise into the second.
#[inline(always)]
fn request<const IS_NEAR: bool>(address: *const i8) {
    // SAFETY: every such processor has the instruction, and it changes nothing.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match IS_NEAR {
            true => _mm_prefetch::<_MM_HINT_T0>(address),
            false => _mm_prefetch::<_MM_HINT_T1>(address),
        }
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        use std::arch::asm;
        match IS_NEAR {
            true => asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack)),
            false => asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack)),
        }
    }
}

#[inline(always)]
fn request_all<T, const IS_NEAR: bool>(items: &[T], bytes_ahead: usize) {
    let (start, mut at) = (items.as_ptr().cast::<i8>().wrapping_add(bytes_ahead), 0);
    while at < size_of_val(items) {
        request::<IS_NEAR>(start.wrapping_add(at));
        request::<IS_NEAR>(start.wrapping_add(at + LINE_BYTES));
        at += 2 * LINE_BYTES;
    }
}

/// Asks for all of a short slice.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T]) {
    request_all::<T, true>(items, 0);
}

/// Asks for as much as `items`, some way past them, so that memory keeps coming while the
/// arithmetic is done.
#[inline(always)]
pub(crate) fn stream<T>(items: &[T]) {
    request_all::<T, false>(items, 2048);
}

/// As [`stream`], for a loop with so little arithmetic that it only waits for memory.
#[inline(always)]
pub(crate) fn stream_closely<T>(items: &[T]) {
    request_all::<T, true>(items, 1024);
}
