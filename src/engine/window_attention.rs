//! Attention of every bin of a window to every other. Queries lie along the lanes, so no softmax needs
//! a sum across lanes.

use fearless_simd::prelude::*;

use super::simd::{Buffer, exp, load, splat, update};
use crate::model::LANES;

/// A head's columns that are held in registers together.
const BLOCK: usize = 8;

/// Working memory for one head and one vector of queries.
pub struct WindowAttention {
    width: usize,
    /// `[head size, lanes]`: the queries, and later their outputs.
    columns: Buffer,
    /// `[keys, lanes]`
    shares: Buffer,
}

impl WindowAttention {
    pub fn new(window: usize, width: usize, heads: usize) -> Self {
        Self { width, columns: Buffer::zeros(width / heads * LANES), shares: Buffer::zeros(window * LANES) }
    }

    /// `projected` has a row of key, value and query for each bin.
    #[inline(always)]
    pub fn apply<S: Simd>(&mut self, simd: S, projected: &[f32], target: &mut [f32]) {
        let (lanes, width, size) = (S::f32s::LEN, self.width, self.columns.len() / LANES);
        for head in (0..width).step_by(size) {
            for (sources, targets) in
                projected.chunks(3 * width * lanes).zip(target.chunks_mut(width * lanes))
            {
                for (lane, row) in sources.chunks_exact(3 * width).enumerate() {
                    let columns = self.columns.chunks_exact_mut(lanes);
                    columns
                        .zip(&row[2 * width + head..][..size])
                        .for_each(|(column, &query)| column[lane] = query);
                }
                self.attend(simd, projected, head);
                for (lane, row) in targets.chunks_exact_mut(width).enumerate() {
                    let columns = self.columns.chunks_exact(lanes);
                    columns.zip(&mut row[head..][..size]).for_each(|(column, output)| *output = column[lane]);
                }
            }
        }
    }

    /// Replaces the queries in `columns` with their outputs, for the head that starts at a column.
    #[inline(always)]
    fn attend<S: Simd>(&mut self, simd: S, projected: &[f32], head: usize) {
        let (lanes, width, size) = (S::f32s::LEN, self.width, self.columns.len() / LANES);
        let (keys, columns) = (self.shares.len() / LANES, &mut *self.columns);
        let (shares, rows) = (&mut self.shares[..keys * lanes], projected.chunks_exact(3 * width));
        shares.fill(0.0);
        for first in (0..size).step_by(BLOCK) {
            let mut queries = [splat(simd, 0.0); BLOCK];
            for (at, query) in queries.iter_mut().enumerate() {
                *query = load(simd, columns, (first + at) * lanes);
            }
            for (logits, row) in shares.chunks_exact_mut(lanes).zip(rows.clone()) {
                let mut sum = load(simd, logits, 0);
                for (query, &key) in queries.iter().zip(&row[head + first..][..BLOCK]) {
                    sum = query.mul_add(splat(simd, key), sum);
                }
                sum.store_slice(logits);
            }
        }

        let (mut peak, mut total) = (splat(simd, f32::MIN), splat(simd, 0.0));
        for logits in shares.chunks_exact(lanes) {
            peak = peak.max(load(simd, logits, 0));
        }
        update!(simd, shares, |logit, _| {
            let share = exp(simd, logit - peak);
            total += share;
            share
        });

        for first in (0..size).step_by(BLOCK) {
            let mut sums = [splat(simd, 0.0); BLOCK];
            for (shares, row) in shares.chunks_exact(lanes).zip(rows.clone()) {
                let share = load(simd, shares, 0);
                for (sum, &value) in sums.iter_mut().zip(&row[width + head + first..][..BLOCK]) {
                    *sum = share.mul_add(splat(simd, value), *sum);
                }
            }
            for (sum, column) in sums.into_iter().zip(columns[first * lanes..].chunks_exact_mut(lanes)) {
                (sum / total).store_slice(column);
            }
        }
    }
}
