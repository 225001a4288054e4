//! APST's step. An `Engine` holds one calibration's constants and the state of one stream.

use fearless_simd::{Simd, dispatch};

use super::{
    Packed,
    dense::{Dense, Mlp},
    layer::{Layer, LayerWeights},
    shortcut::Shortcut,
    simd::{Buffer, Norm},
    slots::{SlotWeights, Slots},
    tokens::{TokenWeights, Tokens},
};
use crate::model::{Apst, BLANK, Constants};

/// The bins that a live decoder's token cache is sized for: ten minutes at 50 Hz.
pub const LIVE_HORIZON: usize = 30_000;

pub struct ApstWeights {
    pub model: Apst,
    tokens: TokenWeights,
    slots: SlotWeights,
    shortcut: Option<Dense>,
    layers: Vec<LayerWeights>,
    final_norm: Norm,
    head: Mlp,
}

impl ApstWeights {
    pub(super) fn new(model: &Apst) -> Self {
        let (config, network) = (model.config(), &model.network);
        Self {
            model: model.clone(),
            tokens: TokenWeights::new(config, &network.population),
            slots: SlotWeights::new(config, &network.population),
            shortcut: network.population.shortcut.as_ref().map(|shortcut| Dense::new(&shortcut.projection)),
            layers: network
                .layers
                .iter()
                .map(|layer| LayerWeights::new(layer, config.heads, config.activation))
                .collect(),
            final_norm: Norm::new(&network.final_norm),
            head: Mlp::new(&network.head, config.activation),
        }
    }
}

pub struct Engine {
    plan: Packed<ApstWeights>,
    tokens: Tokens,
    slots: Slots,
    shortcut: Option<Shortcut>,
    layers: Vec<Layer>,
    population_bias: Buffer,
    token: Buffer,
    normed: Buffer,
    hidden: Buffer,
    outputs: Buffer,
    /// An engine of one unit on the same weights, whose steps are only for warming.
    understudy: Option<Box<Self>>,
}

impl Engine {
    /// Decodes the `active` units of each frame. Tokens are cached if they are likely to come up
    /// within `horizon` bins.
    pub fn new(
        plan: &Packed<ApstWeights>,
        constants: &Constants,
        active: &[usize],
        bin_s: f32,
        horizon: usize,
    ) -> Self {
        let understudy = Some(Self::alone(plan, constants, &[0], bin_s, 0).into());
        Self { understudy, ..Self::alone(plan, constants, active, bin_s, horizon) }
    }

    fn alone(
        plan: &Packed<ApstWeights>,
        constants: &Constants,
        active: &[usize],
        bin_s: f32,
        horizon: usize,
    ) -> Self {
        let (weights, config) = (&*plan.weights, plan.model.config());
        let mut population_bias = Buffer::zeros(config.width);
        population_bias[..constants.population_bias.len()].copy_from_slice(&constants.population_bias);
        Self {
            plan: plan.clone(),
            tokens: dispatch!(plan.level, simd => Tokens::new(simd, &weights.tokens, constants, active, horizon)),
            slots: Slots::new(&weights.slots, &weights.tokens),
            shortcut: weights.shortcut.as_ref().map(|_| Shortcut::new(config, constants, active, bin_s)),
            layers: config.windows.iter().map(|&window| Layer::new(config, window)).collect(),
            population_bias,
            token: Buffer::zeros(config.width),
            normed: Buffer::zeros(config.width),
            hidden: Buffer::zeros(config.head_width),
            outputs: Buffer::zeros(config.network_outputs()),
            understudy: None,
        }
    }

    pub fn reset(&mut self) {
        self.tokens.reset();
        self.shortcut.iter_mut().for_each(Shortcut::reset);
        self.layers.iter_mut().for_each(Layer::reset);
    }

    /// The network's outputs for one more bin of counts.
    pub fn step(&mut self, counts: &[u8]) -> &[f32] {
        dispatch!(self.plan.level, simd => self.step_with(simd, counts));
        &self.outputs[..self.plan.model.config().network_outputs()]
    }

    /// The head's hidden layer, as the last step left it.
    pub fn features(&self) -> &[f32] {
        &self.hidden[..self.plan.model.config().head_width]
    }

    #[inline(always)]
    fn step_with<S: Simd>(&mut self, simd: S, counts: &[u8]) {
        let weights = &*self.plan.weights;
        self.token.copy_from_slice(&self.population_bias);
        let (entries, starts) = self.tokens.step(simd, &weights.tokens, counts);
        self.slots.step(simd, &weights.slots, entries, starts, &mut self.token);
        if let (Some(shortcut), Some(projection)) = (&mut self.shortcut, &weights.shortcut) {
            shortcut.step(simd, projection, counts, &mut self.token);
        }
        for (layer, weights) in self.layers.iter_mut().zip(&weights.layers) {
            layer.step(simd, weights, &mut self.token);
        }
        weights.final_norm.apply(simd, &self.token, &mut self.normed);
        weights.head.apply::<S, false>(simd, &self.normed, &mut self.hidden, &mut self.outputs);
    }

    /// Brings the next step's code, weights and state near the core. No output changes.
    pub fn warm(&mut self) {
        if let Some(understudy) = &mut self.understudy {
            understudy.step(&[BLANK]);
        }
        self.layers.iter().for_each(Layer::warm);
        self.shortcut.iter().for_each(Shortcut::warm);
        self.tokens.warm(&self.plan.tokens);
    }
}
