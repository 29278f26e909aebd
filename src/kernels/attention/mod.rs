//! Attention in 16-bit integers, a span of keys at a time.
//!
//! Spans start at fixed slots, so a token's result does not depend on which others run with it.

mod band;
mod cache;
mod pages;
mod tile;

use std::iter::repeat_n;
use std::ops::Range;

use ndarray::{Axis, s};
use serde::{Deserialize, Serialize};

pub(crate) use cache::{CachedRow, NewTokens};
pub(crate) use pages::WIDEST_HEAD;

use self::band::{Band, Whole, by_span};
use self::pages::{Head, PAGE, Storing, Unrotated};
use super::chain::{Operand, require};
use super::pool::Pool;
use super::{Rows, RowsMut};
use crate::error::Result;

/// Queries of one share, counting each head's.
const SHARE_QUERIES: usize = 48;

/// Its inputs are queries, keys and values, and any cosines and sines that turn the first two.
#[derive(Serialize, Deserialize)]
pub(crate) struct AttentionStep {
    pub(crate) head_width: usize,
    /// Where each of the first three inputs lies within its tensor's width.
    pub(crate) columns: [Range<usize>; 3],
    /// Makes it causal, over this layer of the workspace's rows.
    pub(crate) layer: Option<usize>,
    pub(crate) window: Option<usize>,
}

#[derive(Default)]
pub(super) struct Caches {
    /// For attention that keeps nothing.
    heads: Vec<Head>,
    pub(super) rows: Vec<CachedRow>,
    pub(super) feeds: Vec<NewTokens>,
}

impl Caches {
    /// Each row that has tokens in the step, with those tokens' place and their part of `output`.
    pub(super) fn fed<'a>(
        &mut self,
        mut output: RowsMut<'a>,
    ) -> Result<Vec<(&mut CachedRow, Range<usize>, RowsMut<'a>)>> {
        require(
            self.feeds.iter().map(|feed| feed.tokens).sum::<usize>() == output.nrows(),
            "tokens",
        )?;
        let (mut fed, mut first) = (Vec::new(), 0);
        for (row, feed) in self.rows.iter_mut().zip(&self.feeds).filter(|(_, feed)| feed.tokens > 0)
        {
            let (own, later) = output.split_at(Axis(0), feed.tokens);
            fed.push((row, first..first + feed.tokens, own));
            (output, first) = (later, first + feed.tokens);
        }
        Ok(fed)
    }
}

impl AttentionStep {
    pub(super) fn width(&self) -> usize {
        self.columns[0].len()
    }

    pub(super) fn run(
        &self,
        pool: Pool<'_>,
        Caches { heads, rows, feeds }: &mut Caches,
        operands: &[Operand<'_>],
        output: RowsMut<'_>,
    ) -> Result<()> {
        let Self { head_width, window, .. } = *self;
        let [queries, keys, values] = [0, 1, 2]
            .map(|index| operands[index].tokens().slice_move(s![.., self.columns[index].clone()]));
        let rotary = operands.get(3..5).map(|tables| [tables[0].tokens(), tables[1].tokens()]);
        let kv_heads = keys.ncols() / head_width;

        let mut sequences = Vec::new();
        if let Some(layer) = self.layer {
            let fed = rows.iter_mut().zip(&*feeds).filter(|(_, feed)| feed.tokens > 0);
            sequences.extend(fed.map(|(row, feed)| row.sequence(layer, kv_heads, window, feed)));
        } else if keys.nrows() > 0 {
            // The rows lie end to end, so that many short ones share their pages.
            let (count, new_keys) = (operands[0].shape[0], keys.nrows());
            let (length, asking) = (new_keys / count, queries.nrows() / count);
            let own_row = |row: usize| repeat_n(row * length..(row + 1) * length, asking);
            heads.resize(kv_heads, Head::default());
            let visible = (0..count).flat_map(own_row).collect();
            sequences.push(RowKeys { heads, past: 0, new_keys, visible });
        }
        let asking: usize = sequences.iter().map(|sequence| sequence.visible.len()).sum();
        require(asking == queries.nrows() && keys.dim() == values.dim(), "tokens")?;
        let [queries, keys] = [queries, keys].map(|values| Unrotated { values, rotary });
        Attention { queries, keys, values, head_width }.run(pool, &mut sequences, output);
        Ok(())
    }
}

/// One row of a step. Its tokens follow those of the rows before it.
struct RowKeys<'a> {
    heads: &'a mut [Head],
    /// Tokens that the heads hold already.
    past: usize,
    new_keys: usize,
    /// For each query, the slots that it sees.
    visible: Vec<Range<usize>>,
}

struct Attention<'a> {
    queries: Unrotated<'a>,
    keys: Unrotated<'a>,
    values: Rows<'a>,
    head_width: usize,
}

impl Attention<'_> {
    fn run(&self, pool: Pool<'_>, sequences: &mut [RowKeys<'_>], mut output: RowsMut<'_>) {
        let (width, mut first, mut stores) = (self.head_width, 0, Vec::new());
        for RowKeys { heads, past, new_keys, .. } in &mut *sequences {
            stores.extend(heads.iter_mut().enumerate().map(|(index, head)| Storing {
                head,
                first_slot: *past,
                tokens: first..first + *new_keys,
                channels: index * width..(index + 1) * width,
                keys: &self.keys,
                values: self.values,
            }));
            first += *new_keys;
        }
        // Waking the other threads takes longer than a few tokens do.
        let is_decoding = first < PAGE / 4;
        match is_decoding {
            true => stores.into_iter().for_each(|store| pool.instructions.run(store)),
            false => pool.run(stores),
        }

        let group = output.ncols() / self.values.ncols();
        let tokens_per_share = SHARE_QUERIES.div_ceil(group);
        let (mut first_token, mut bands) = (0, Vec::new());
        for RowKeys { heads, visible, .. } in &*sequences {
            for visible in visible.chunks(tokens_per_share) {
                let (mut all_heads, later) = output.split_at(Axis(0), visible.len());
                output = later;
                for (index, Head(pages)) in heads.iter().enumerate() {
                    let (output, rest) = all_heads.split_at(Axis(1), group * width);
                    all_heads = rest;
                    let heads = index * group..(index + 1) * group;
                    bands.push((Band { of: self, pages, heads, first_token, visible }, output));
                }
                first_token += visible.len();
            }
        }
        if is_decoding && bands.len() < 4 * pool.crew.size() {
            return by_span(pool, bands);
        }
        // A thread takes neighbouring shares, so it then stays with one head's keys.
        bands.sort_by_key(|(band, _)| band.heads.start);
        pool.run(bands.into_iter().map(|(band, output)| Whole(band, output)));
    }
}
