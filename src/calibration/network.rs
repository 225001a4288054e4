//! The frozen network, conditioned on some trials.

use faer::Mat;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    excerpt::{Excerpt, FOLDS},
    profile::condition,
};
use crate::{
    engine::{ApstWeights, Engine, Packed},
    model::{Apst, Constants, Standard},
    recording::Trial,
};

/// What the network sees before a held-out trial: most of its memory, for little time.
pub const LEAD_IN_S: f32 = 0.4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conditioned {
    constants: Constants,
    /// From the network's outputs to the behaviour's units.
    scale: Standard,
}

/// Each trial decoded with profiles from the other folds.
pub struct HeldOut {
    /// Shaped like the excerpt's labels.
    pub values: Vec<f32>,
    /// `[features, rows]`
    pub features: Mat<f32>,
}

impl Conditioned {
    pub fn new(model: &Apst, excerpt: &Excerpt, trials: &[Trial]) -> Self {
        let (conditioning, scale) = condition(excerpt, trials, &model.description);
        Self { constants: model.fold(&conditioning), scale }
    }

    pub fn held_out(plan: &Packed<ApstWeights>, excerpt: &Excerpt) -> HeldOut {
        let decode_fold = |fold: usize| {
            let others = excerpt.trials.iter().enumerate().filter(|(at, _)| at % FOLDS != fold);
            let fitted =
                Self::new(&plan.model, excerpt, &others.map(|(_, trial)| *trial).collect::<Vec<_>>());
            let all: Vec<usize> = (0..excerpt.units).collect();
            let mut stream =
                NetworkStream::new(plan, &fitted, &all, excerpt.bin_s, excerpt.bins.len() / FOLDS);
            let mut decoded = Vec::new();
            for trial in excerpt.trials[fold..].iter().step_by(FOLDS) {
                for (row, afresh) in excerpt.rows_for(trial, LEAD_IN_S) {
                    if afresh {
                        stream.reset();
                    }
                    let NetworkStep { values, features, .. } = stream.step(excerpt.counts_at(row));
                    if row >= trial.first {
                        decoded.push((row, [values, features].concat()));
                    }
                }
            }
            decoded
        };
        let decoded: Vec<_> =
            (0..FOLDS.min(excerpt.trials.len())).into_par_iter().flat_map_iter(decode_fold).collect();
        let mut held_out = HeldOut {
            values: vec![f32::NAN; excerpt.labels.len()],
            features: Mat::zeros(plan.model.config().head_width, excerpt.bins.len()),
        };
        for (row, both) in decoded {
            let (values, features) = both.split_at(excerpt.outputs);
            held_out.values[row * excerpt.outputs..][..excerpt.outputs].copy_from_slice(values);
            held_out.features.col_as_slice_mut(row).copy_from_slice(features);
        }
        held_out
    }

    pub fn fits(&self, model: &Apst, units: usize) -> bool {
        let (config, constants) = (model.config(), &self.constants);
        let readouts = config.profile.readouts();
        self.scale.fits(config.profile.outputs())
            && constants.means.len() == units
            && constants.unit_bias.len() == units * config.token_width
            && constants.readouts.len() == units * readouts
            && constants.population_bias.len() == readouts.min(1) * config.width
    }
}

#[derive(Default)]
pub struct NetworkStep<'a> {
    pub values: &'a [f32],
    /// Where the network has a direction head.
    pub heading: Option<[f32; 2]>,
    pub features: &'a [f32],
}

pub struct NetworkStream {
    pub engine: Engine,
    scale: Standard,
    smoothing: f32,
    values: Vec<f32>,
    /// No bin has come since the reset.
    fresh: bool,
}

impl NetworkStream {
    pub fn new(
        plan: &Packed<ApstWeights>,
        conditioned: &Conditioned,
        active: &[usize],
        bin_s: f32,
        horizon: usize,
    ) -> Self {
        Self {
            engine: Engine::new(plan, &conditioned.constants, active, bin_s, horizon),
            scale: conditioned.scale.clone(),
            smoothing: plan.model.config().smoothing,
            values: conditioned.scale.means.clone(),
            fresh: true,
        }
    }

    pub fn reset(&mut self) {
        self.engine.reset();
        self.fresh = true;
    }

    pub fn step(&mut self, counts: &[u8]) -> NetworkStep<'_> {
        let (outputs, heading) = self.engine.step(counts).split_at(self.values.len());
        for (at, (value, output)) in self.values.iter_mut().zip(outputs).enumerate() {
            let new = output * self.scale.spreads[at] + self.scale.means[at];
            *value =
                if self.fresh || self.smoothing == 0.0 { new } else { new + self.smoothing * (*value - new) };
        }
        self.fresh = false;
        NetworkStep {
            values: &self.values,
            heading: heading.try_into().ok(),
            features: self.engine.features(),
        }
    }
}
