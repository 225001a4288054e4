//! One sliding-window transformer layer, with its keys and values cached in a ring.

use fearless_simd::prelude::*;

use super::{
    dense::{Dense, Mlp},
    simd::{Buffer, Norm, dot, exp, touch, update, weighted_sum},
};
use crate::model::{Activation, Config, LANES, layers::floats, transformer};

pub struct LayerWeights {
    pub attention_norm: Norm,
    /// Key, value and query; the query is already divided by the root of the head's size.
    pub projections: Dense,
    slopes: Vec<f32>,
    pub output: Dense,
    pub ffn_norm: Norm,
    pub ffn: Mlp,
}

impl LayerWeights {
    pub fn new(layer: &transformer::Layer, heads: usize, activation: Activation) -> Self {
        let root = ((layer.key.weight.dims()[0] / heads) as f32).sqrt();
        let parts =
            [(&layer.key, 1.0), (&layer.value, 1.0), (&layer.query, root)].map(|(linear, divisor)| {
                (linear.weight.val() / divisor, linear.bias.as_ref().map(|bias| bias.val() / divisor))
            });
        Self {
            attention_norm: Norm::new(&layer.attention_norm),
            projections: Dense::joined(&parts),
            slopes: layer.log_slopes.as_ref().map(|logs| floats(logs.val().exp())).unwrap_or_default(),
            output: Dense::new(&layer.output),
            ffn_norm: Norm::new(&layer.ffn_norm),
            ffn: Mlp::new(&layer.ffn, activation),
        }
    }
}

pub struct Layer {
    /// `[window, key + value + query]`
    ring: Buffer,
    window: usize,
    /// Where each bin in the window starts in the ring, by age.
    rows: Vec<usize>,
    /// `[heads, window]`, each padded to whole vectors.
    shares: Buffer,
    normed: Buffer,
    hidden: Buffer,
}

impl Layer {
    pub fn new(config: &Config, window: usize) -> Self {
        Self {
            ring: Buffer::zeros(window * 3 * config.width),
            window,
            rows: Vec::with_capacity(window),
            shares: Buffer::zeros(config.heads * window.next_multiple_of(LANES)),
            normed: Buffer::zeros(config.width),
            hidden: Buffer::zeros(config.ffn),
        }
    }

    pub fn reset(&mut self) {
        self.rows.clear();
    }

    pub fn warm(&self) {
        touch(&self.ring);
    }

    #[inline(always)]
    pub fn step<S: Simd>(&mut self, simd: S, weights: &LayerWeights, token: &mut [f32]) {
        let (width, heads) = (token.len(), weights.slopes.len());
        let (size, stride) = (width / heads, self.shares.len() / heads);
        if self.rows.len() < self.window {
            self.rows.push(self.rows.len() * 3 * width);
        }
        self.rows.rotate_right(1);
        let (ring, rows, shares) = (&mut *self.ring, &self.rows, &mut *self.shares);

        weights.attention_norm.apply(simd, token, &mut self.normed);
        weights.projections.apply::<S, false>(simd, &self.normed, &mut ring[rows[0]..]);
        for (head, (shares, slope)) in shares.chunks_exact_mut(stride).zip(&weights.slopes).enumerate() {
            let query = &ring[rows[0] + 2 * width + head * size..][..size];
            for (age, (share, row)) in shares.iter_mut().zip(rows).enumerate() {
                *share = dot(simd, query, &ring[row + head * size..]) - slope * age as f32;
            }
        }
        for (head, (shares, target)) in
            shares.chunks_exact_mut(stride).zip(self.normed.chunks_exact_mut(size)).enumerate()
        {
            let peak = shares[..rows.len()]
                .iter()
                .fold(f32::MIN, |peak, &logit| if logit > peak { logit } else { peak });
            update!(simd, shares, |logits, _| exp(simd, logits - peak));
            let scale = shares[..rows.len()].iter().sum::<f32>().recip();
            weighted_sum(
                simd,
                target,
                &ring[width + head * size..],
                shares.iter().copied().zip(rows.iter().copied()),
            );
            update!(simd, target, |sum, _| sum * scale);
        }
        weights.output.apply::<S, true>(simd, &self.normed, token);

        weights.ffn_norm.apply(simd, token, &mut self.normed);
        weights.ffn.apply::<S, true>(simd, &self.normed, &mut self.hidden, token);
    }
}
