//! The slots' softmax over units, and the layers that make one population token of them.

use fearless_simd::prelude::*;

use super::{
    dense::{Dense, Mlp},
    simd::{Buffer, Norm, exp, load, splat, update},
    tokens::TokenWeights,
};
use crate::model::{Config, SLOTS, layers::floats, population::Population};

/// Units pooled together, few enough that their entries stay in the first-level cache.
const BLOCK: usize = 16;

pub struct SlotWeights {
    heads: usize,
    attention: Option<Attention>,
    projection: Dense,
}

struct Attention {
    residual: Buffer,
    output: Dense,
    ffn_norm: Norm,
    ffn: Mlp,
}

impl SlotWeights {
    pub fn new(config: &Config, population: &Population) -> Self {
        let attention = population.attention.as_ref().map(|attention| Attention {
            residual: Buffer::from(&floats(attention.residual())),
            output: Dense::new(&attention.output),
            ffn_norm: Norm::new(&attention.ffn_norm),
            ffn: Mlp::new(&attention.ffn, config.activation),
        });
        Self { heads: config.slots.heads(), attention, projection: Dense::new(&population.projection) }
    }
}

/// Working memory; nothing lasts from one bin to the next.
pub struct Slots {
    peaks: Buffer,
    totals: Buffer,
    shares: Buffer,
    /// `[slots, token width]`
    pooled: Buffer,
    refined: Buffer,
    hidden: Buffer,
}

impl Slots {
    pub fn new(weights: &SlotWeights, tokens: &TokenWeights) -> Self {
        let hidden = weights.attention.as_ref().map_or(0, |attention| attention.ffn.up.outputs());
        let slots = |width: usize| Buffer::zeros(SLOTS * width);
        Self {
            peaks: Buffer::zeros(tokens.logits),
            totals: Buffer::zeros(tokens.logits),
            shares: Buffer::zeros(BLOCK * tokens.logits),
            pooled: slots(tokens.entry - tokens.logits),
            refined: slots(tokens.entry - tokens.logits),
            hidden: slots(hidden),
        }
    }

    /// Adds the slots' part to the population token.
    #[inline(always)]
    pub fn step<S: Simd>(
        &mut self,
        simd: S,
        weights: &SlotWeights,
        entries: &[f32],
        starts: &[usize],
        token: &mut [f32],
    ) {
        self.pool(simd, weights.heads, entries, starts);
        let Some(Attention { residual, output, ffn_norm, ffn }) = &weights.attention else {
            return weights.projection.apply::<S, true>(simd, &self.pooled, token);
        };
        self.refined.copy_from_slice(residual);
        output.apply_rows::<S, true>(simd, &self.pooled, &mut self.refined);
        ffn_norm.apply(simd, &self.refined, &mut self.pooled);
        ffn.add_rows(simd, &self.pooled, &mut self.hidden, &mut self.refined);
        weights.projection.apply::<S, true>(simd, &self.refined, token);
    }

    #[inline(always)]
    fn pool<S: Simd>(&mut self, simd: S, heads: usize, entries: &[f32], starts: &[usize]) {
        let lanes = S::f32s::LEN;
        let (logits, width) = (self.peaks.len(), self.pooled.len() / SLOTS);
        let (pooled, shares) = (&mut *self.pooled, &mut *self.shares);
        update!(simd, self.peaks, |_old, at| {
            let mut peak = splat(simd, f32::MIN);
            for start in starts {
                peak = peak.max(load(simd, entries, start + at));
            }
            peak
        });
        self.totals.fill(f32::MIN_POSITIVE);
        pooled.fill(0.0);
        for block in starts.chunks(BLOCK) {
            update!(simd, self.totals, |total, at| {
                let (mut total, peak) = (total, load(simd, &self.peaks, at));
                for (start, shares) in block.iter().zip(shares.chunks_exact_mut(logits)) {
                    let share = exp(simd, load(simd, entries, start + at) - peak);
                    share.store_slice(&mut shares[at..at + lanes]);
                    total += share;
                }
                total
            });
            for head in 0..heads {
                for at in (head * width / heads..(head + 1) * width / heads).step_by(lanes) {
                    let mut sums = [splat(simd, 0.0); SLOTS];
                    for (start, shares) in block.iter().zip(shares.chunks_exact(logits)) {
                        let values = load(simd, entries, start + logits + at);
                        for (sum, &share) in sums.iter_mut().zip(&shares[head * SLOTS..][..SLOTS]) {
                            *sum = values.mul_add(splat(simd, share), *sum);
                        }
                    }
                    for (slot, sum) in sums.into_iter().enumerate() {
                        let target = &mut pooled[slot * width + at..][..lanes];
                        (sum + load(simd, target, 0)).store_slice(target);
                    }
                }
            }
        }
        for (part, values) in pooled.chunks_exact_mut(width / heads).enumerate() {
            let scale = self.totals[part % heads * SLOTS + part / heads].recip();
            update!(simd, values, |sum, _| sum * scale);
        }
    }
}
