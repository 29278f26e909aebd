//! Keys and values in 16 bits, in pages that forked rows share until one of them writes.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytemuck::{Pod, Zeroable};

use crate::kernels::allocate::{copied, zeroed};
use crate::kernels::simd::{Line, PANEL, Simd, Work, prefetch};
use crate::kernels::{Rows, row};

/// Tokens in a page.
pub(super) const PAGE: usize = 64;
pub(crate) const WIDEST_HEAD: usize = 512;
/// Pairs that one turn of the inner loop takes. A key is padded to whole turns.
pub(super) const STEPS_AT_ONCE: usize = 4;
/// The length that queries and keys are scaled to. No product of two can then overflow.
const LENGTH: f32 = 32_000.0;
/// A page of these, weighted by up to `i16::MAX`, still fits 32 bits.
const TOP_VALUE: f32 = 1023.0;

/// Two 16-bit numbers for each output of a panel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Pairs(pub(super) [Line; 2]);

pub(super) struct Page {
    /// For each panel of tokens, each pair of channels.
    pub(super) keys: Box<[Pairs]>,
    /// For each panel of channels, each pair of tokens.
    pub(super) values: Box<[Pairs]>,
    pub(super) key_scales: [f32; PAGE],
    /// The base-2 logarithm of each value's scale. Added to a score, it weights the value's levels.
    pub(super) value_powers: [f32; PAGE],
    /// One over each value's scale, which takes it out of that weight again.
    pub(super) value_inverses: [f32; PAGE],
}

fn key_steps(width: usize) -> usize {
    width.div_ceil(2).next_multiple_of(STEPS_AT_ONCE)
}

impl Page {
    pub(super) fn new(width: usize) -> Self {
        Self {
            keys: zeroed(PAGE / PANEL * key_steps(width)),
            values: zeroed(width.div_ceil(PANEL) * PAGE / 2),
            key_scales: [0.0; PAGE],
            value_powers: [0.0; PAGE],
            value_inverses: [0.0; PAGE],
        }
    }
}

impl Clone for Page {
    fn clone(&self) -> Self {
        Self { keys: copied(&self.keys), values: copied(&self.values), ..*self }
    }
}

/// One key head of one row. Slots past the row's length are unused.
#[derive(Clone, Default)]
pub(super) struct Head(pub(super) Vec<Arc<Page>>);

impl Head {
    pub(super) fn truncate(&mut self, tokens: usize) {
        self.0.truncate(tokens.div_ceil(PAGE));
    }

    /// Frees the whole pages among its first `tokens` tokens. Returns how many tokens those hold.
    pub(super) fn free_before(&mut self, tokens: usize) -> usize {
        static FREED: LazyLock<Arc<Page>> = LazyLock::new(|| Arc::new(Page::new(0)));
        let pages = self.0[..tokens / PAGE].iter_mut().rev();
        pages.take_while(|page| !page.keys.is_empty()).for_each(|page| *page = Arc::clone(&FREED));
        tokens / PAGE * PAGE
    }
}

/// The queries or keys of one head or several, with the cosines and sines that turn them.
#[derive(Clone, Copy)]
pub(super) struct Unrotated<'a> {
    pub(super) values: Rows<'a>,
    pub(super) rotary: Option<[Rows<'a>; 2]>,
}

impl Unrotated<'_> {
    /// Writes some channels of a token as `levels`, and returns their scale. Past the channels,
    /// `scratch` holds zeros.
    #[inline(always)]
    pub(super) fn round<S: Simd>(
        &self,
        simd: S,
        token: usize,
        channels: Range<usize>,
        scratch: &mut [f32; WIDEST_HEAD],
        levels: &mut [i16],
    ) -> f32 {
        let mut head = &row(&self.values, token)[channels];
        if let Some([cos, sin]) = &self.rotary {
            let (cos, sin, half) = (row(cos, token), row(sin, token), head.len() / 2);
            for at in (0..half).step_by(S::LANES) {
                let (cos, sin) = (simd.load_part(&cos[at..]), simd.load_part(&sin[at..]));
                let low = simd.load_part(&head[at..half]);
                let high = simd.load_part(&head[half + at..]);
                let turned = simd.sub(simd.mul(low, cos), simd.mul(high, sin));
                simd.store_part(turned, &mut scratch[at..half]);
                let turned = simd.mul_add(high, cos, simd.mul(low, sin));
                simd.store_part(turned, &mut scratch[half + at..head.len()]);
            }
            head = &scratch[..head.len()];
        }
        let scale = simd.sum_of_squares(head).sqrt() / LENGTH;
        to_levels(simd, head, scale.max(SMALLEST_SCALE), levels);
        scale
    }
}

const SMALLEST_SCALE: f32 = 1e-12;

#[inline(always)]
fn to_levels<S: Simd>(simd: S, values: &[f32], scale: f32, levels: &mut [i16]) {
    let inverse = simd.splat(scale.recip());
    for pair in 0..values.len().div_ceil(2 * S::LANES) {
        let at = 2 * pair * S::LANES;
        let first = simd.mul(simd.load_part(&values[at..]), inverse);
        let second = simd.mul(simd.load_part(&values[values.len().min(at + S::LANES)..]), inverse);
        simd.store_shorts([simd.round(first), simd.round(second)], &mut levels[at..]);
    }
}

/// Writes some tokens of one head into its slots from `first_slot` on.
pub(super) struct Storing<'a> {
    pub(super) head: &'a mut Head,
    pub(super) first_slot: usize,
    pub(super) tokens: Range<usize>,
    pub(super) channels: Range<usize>,
    pub(super) keys: &'a Unrotated<'a>,
    pub(super) values: Rows<'a>,
}

impl Work for Storing<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { head: Head(pages), first_slot, tokens, channels, keys, values } = self;
        let (width, steps) = (channels.len(), key_steps(channels.len()));
        let (mut scratch, mut pairs) = ([0.0; WIDEST_HEAD], [0_i32; WIDEST_HEAD / 2]);
        for (slot, token) in (first_slot..).zip(tokens) {
            // A head's tokens lie too far apart for the processor to guess the next.
            let later = (token + 8).min(values.nrows() - 1);
            prefetch(&row(&keys.values, later)[channels.clone()]);
            prefetch(&row(&values, later)[channels.clone()]);
            if slot / PAGE == pages.len() {
                pages.push(Arc::new(Page::new(width)));
            }
            let (page, slot) = (Arc::make_mut(&mut pages[slot / PAGE]), slot % PAGE);

            let levels = bytemuck::must_cast_slice_mut(&mut pairs);
            page.key_scales[slot] = keys.round(simd, token, channels.clone(), &mut scratch, levels);
            for (step, &pair) in page.keys[slot / PANEL * steps..][..steps].iter_mut().zip(&pairs) {
                step.0.as_flattened_mut()[slot % PANEL] = pair;
            }

            let value = &row(&values, token)[channels.clone()];
            // Finite even for a NaN, since an unused slot's is still multiplied by zero.
            #[allow(clippy::manual_clamp)]
            let scale = (simd.largest_magnitude(value) / TOP_VALUE).max(SMALLEST_SCALE).min(1e12);
            (page.value_powers[slot], page.value_inverses[slot]) = (scale.log2(), scale.recip());
            let levels = bytemuck::must_cast_slice_mut(&mut pairs);
            to_levels(simd, value, scale, levels);
            let panels = page.values.chunks_exact_mut(PAGE / 2);
            for (panel, levels) in panels.zip(levels.as_chunks::<PANEL>().0) {
                let step: &mut [[i16; 2]; PANEL] = bytemuck::must_cast_mut(&mut panel[slot / 2].0);
                step.iter_mut().zip(levels).for_each(|(pair, &level)| pair[slot % 2] = level);
            }
        }
    }
}
