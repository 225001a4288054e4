//! CNN-Trans-DA's step: it classifies the trailing window. Only each bin's projections outlast the
//! step, because attention here looks both ways.

use fearless_simd::{dispatch, prelude::*};

use super::{
    Packed,
    dense::{Dense, Mlp},
    layer::LayerWeights,
    simd::{Buffer, Norm, activate, add_scaled, weighted_sum},
    window_attention::WindowAttention,
};
use crate::model::{Activation, Classifier, classifier::KERNEL};

pub struct ClassifierWeights {
    pub model: Classifier,
    /// The residual path, then the convolution's taps.
    projections: Dense,
    convolution_norm: Option<Norm>,
    positions: Buffer,
    layers: Vec<LayerWeights>,
    final_norm: Norm,
    head: Mlp,
}

impl ClassifierWeights {
    pub(super) fn new(model: &Classifier) -> Self {
        let (config, network) = (model.config(), &model.network);
        let mut parts =
            vec![(network.input.weight.val(), network.input.bias.as_ref().map(|bias| bias.val()))];
        parts.extend(network.convolution.iter().map(|convolution| (convolution.taps.weight.val(), None)));
        Self {
            model: model.clone(),
            projections: Dense::joined(&parts),
            convolution_norm: network.convolution.as_ref().map(|convolution| Norm::new(&convolution.norm)),
            positions: Buffer::from(&config.positions()),
            layers: network
                .layers
                .iter()
                .map(|layer| LayerWeights::new(layer, config.heads, Activation::Gelu))
                .collect(),
            final_norm: Norm::new(&network.final_norm),
            head: Mlp::new(&network.head, Activation::Gelu),
        }
    }
}

pub struct ClassifierEngine {
    plan: Packed<ClassifierWeights>,
    /// `[window, projections]`, the oldest at `oldest`.
    ring: Buffer,
    oldest: usize,
    /// The projections of a bin at its mean, which fill the window after a reset.
    at_rest: Buffer,
    /// Each `[window, its width]`.
    tokens: Buffer,
    normed: Buffer,
    projected: Buffer,
    hidden: Buffer,
    attention: WindowAttention,
    logits: Buffer,
}

impl ClassifierEngine {
    pub fn new(plan: &Packed<ClassifierWeights>) -> Self {
        let config = plan.model.config();
        let rows = |width: usize| Buffer::zeros(config.window * width);
        let mut at_rest = Buffer::zeros(plan.projections.outputs());
        dispatch!(plan.level, simd => plan.projections.apply_rows::<_, false>(simd, &vec![0.0; config.channels], &mut at_rest));
        let mut engine = Self {
            plan: plan.clone(),
            ring: rows(at_rest.len()),
            oldest: 0,
            at_rest,
            tokens: rows(config.width),
            normed: rows(config.width),
            projected: rows(3 * config.width),
            hidden: rows(config.ffn),
            attention: WindowAttention::new(config.window, config.width, config.heads),
            logits: Buffer::zeros(config.directions),
        };
        engine.reset();
        engine
    }

    pub fn reset(&mut self) {
        self.ring.chunks_exact_mut(self.at_rest.len()).for_each(|row| row.copy_from_slice(&self.at_rest));
    }

    /// Classifies the window as it stands. Between steps, that brings the code and the weights near the core.
    pub fn classify(&mut self) {
        dispatch!(self.plan.level, simd => self.classify_with(simd));
    }

    /// The directions' logits, after one more bin of standardised channels.
    pub fn step(&mut self, channels: &[f32]) -> &[f32] {
        let newest = &mut self.ring[self.oldest * self.at_rest.len()..];
        dispatch!(self.plan.level, simd => self.plan.projections.apply_rows::<_, false>(simd, channels, newest));
        self.oldest = (self.oldest + 1) % self.plan.model.config().window;
        self.classify();
        &self.logits[..self.plan.model.config().directions]
    }

    #[inline(always)]
    fn classify_with<S: Simd>(&mut self, simd: S) {
        let (weights, config) = (&*self.plan.weights, self.plan.model.config());
        let (bins, width, stride) = (config.window, config.width, self.at_rest.len());

        let projected =
            |bin: usize, part: usize| &self.ring[(self.oldest + bin) % bins * stride + part * width..];

        self.tokens.fill(0.0);
        if let Some(norm) = &weights.convolution_norm {
            self.normed.fill(0.0);
            for (bin, sum) in self.normed.chunks_exact_mut(width).enumerate() {
                for tap in (0..KERNEL).filter(|tap| (1..=bins).contains(&(bin + tap))) {
                    add_scaled(simd, sum, 1.0, projected(bin + tap - 1, 1 + tap));
                }
            }
            norm.apply(simd, &self.normed, &mut self.tokens);
            activate(simd, Activation::Relu, &mut self.tokens);
        }
        for (bin, token) in self.tokens.chunks_exact_mut(width).enumerate() {
            add_scaled(simd, token, 1.0, projected(bin, 0));
        }
        add_scaled(simd, &mut self.tokens, 1.0, &weights.positions);

        for layer in &weights.layers {
            layer.attention_norm.apply(simd, &self.tokens, &mut self.normed);
            layer.projections.apply_rows::<S, false>(simd, &self.normed, &mut self.projected);
            self.attention.apply(simd, &self.projected, &mut self.normed);
            layer.output.apply_rows::<S, true>(simd, &self.normed, &mut self.tokens);
            layer.ffn_norm.apply(simd, &self.tokens, &mut self.normed);
            layer.ffn.add_rows(simd, &self.normed, &mut self.hidden, &mut self.tokens);
        }
        weights.final_norm.apply(simd, &self.tokens, &mut self.normed);
        let (mean, hidden) = self.projected.split_at_mut(width);
        weighted_sum(simd, mean, &self.normed, (0..bins).map(|bin| ((bins as f32).recip(), bin * width)));
        weights.head.apply::<S, false>(simd, mean, hidden, &mut self.logits);
    }
}
