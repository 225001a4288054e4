//! The frozen network, conditioned on some trials.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    excerpt::{Excerpt, FOLDS},
    profile::condition,
};
use crate::{
    engine::{Engine, Plan},
    model::{Constants, Model, OUTPUTS, Standard},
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

impl Conditioned {
    pub fn new(model: &Model, excerpt: &Excerpt, trials: &[Trial]) -> Self {
        let (conditioning, scale) = condition(excerpt, trials, model.config(), &model.description().behavior);
        Self { constants: model.fold(&conditioning), scale }
    }

    /// Each trial decoded with profiles from the other folds, shaped like the excerpt's labels.
    pub fn held_out(plan: &Plan, excerpt: &Excerpt) -> Vec<f32> {
        let decode_fold = |fold: usize| {
            let others = excerpt.trials.iter().enumerate().filter(|(at, _)| at % FOLDS != fold);
            let fitted =
                Self::new(plan.model(), excerpt, &others.map(|(_, trial)| *trial).collect::<Vec<_>>());
            let all: Vec<usize> = (0..excerpt.units).collect();
            let mut stream =
                NetworkStream::new(plan, &fitted, &all, excerpt.bin_s, excerpt.bins.len() / FOLDS);
            let mut decoded = Vec::new();
            for trial in excerpt.trials[fold..].iter().step_by(FOLDS) {
                for (row, afresh) in excerpt.rows_for(trial, LEAD_IN_S) {
                    if afresh {
                        stream.reset();
                    }
                    let (velocity, _) = stream.step(excerpt.counts_at(row));
                    decoded.extend((row >= trial.first).then_some((row, velocity)));
                }
            }
            decoded
        };
        let decoded: Vec<_> =
            (0..FOLDS.min(excerpt.trials.len())).into_par_iter().flat_map_iter(decode_fold).collect();
        let mut held_out = vec![[f32::NAN; OUTPUTS]; excerpt.bins.len()];
        decoded.into_iter().for_each(|(row, velocity)| held_out[row] = velocity);
        held_out.into_flattened()
    }

    pub fn fits(&self, model: &Model, units: usize) -> bool {
        let (config, constants) = (model.config(), &self.constants);
        let readouts = config.profile.readouts();
        self.scale.fits(OUTPUTS)
            && constants.means.len() == units
            && constants.unit_bias.len() == units * config.token_width
            && constants.readouts.len() == units * readouts
            && constants.population_bias.len() == readouts.min(1) * config.width
    }
}

pub struct NetworkStream {
    pub engine: Engine,
    scale: Standard,
    smoothing: f32,
    previous: Option<[f32; OUTPUTS]>,
}

impl NetworkStream {
    pub fn new(plan: &Plan, conditioned: &Conditioned, active: &[usize], bin_s: f32, horizon: usize) -> Self {
        Self {
            engine: Engine::new(plan, &conditioned.constants, active, bin_s, horizon),
            scale: conditioned.scale.clone(),
            smoothing: plan.model().config().smoothing,
            previous: None,
        }
    }

    pub fn reset(&mut self) {
        self.engine.reset();
        self.previous = None;
    }

    /// Velocity, and the heading if the network has one.
    pub fn step(&mut self, counts: &[u8]) -> ([f32; OUTPUTS], Option<[f32; 2]>) {
        let outputs = self.engine.step(counts);
        let velocity = [0, 1].map(|axis| {
            let fresh = outputs[axis] * self.scale.spreads[axis] + self.scale.means[axis];
            self.previous.map_or(fresh, |previous| fresh + self.smoothing * (previous[axis] - fresh))
        });
        self.previous = Some(velocity);
        (velocity, outputs[OUTPUTS..].try_into().ok())
    }
}
