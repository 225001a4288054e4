//! How each preset is trained.

use std::ops::RangeInclusive;

#[derive(Clone, Debug)]
pub struct Schedule {
    pub steps: usize,
    pub learning_rate: f64,
    pub weight_decay: f32,
    /// Orthogonalise the updates of the hidden matrices.
    pub muon: bool,
    /// The decay of the weights' running average, which is then what is saved.
    pub average: Option<f32>,
}

impl Schedule {
    pub(super) fn brisk(steps: usize, learning_rate: f64) -> Self {
        Self { steps, learning_rate, weight_decay: 0.05, muon: true, average: None }
    }

    /// A linear warm-up, then a cosine down to nothing.
    pub fn learning_rate_at(&self, step: usize) -> f64 {
        let progress = (step as f64 + 0.5) / self.steps as f64;
        self.learning_rate * (progress / 0.03).min(0.5 + 0.5 * (std::f64::consts::PI * progress).cos())
    }
}

#[derive(Clone, Debug)]
pub struct Recipe {
    pub schedule: Schedule,
    /// Parts of a batch, each on its own thread. Fixed, so that a seed means the same on any machine.
    pub shards: usize,
    /// Fresh calibrations in each shard.
    pub draws: usize,
    /// Windows decoded with each calibration.
    pub windows: usize,
    pub window_bins: usize,
    /// The share of a session's units that a draw keeps.
    pub unit_share: RangeInclusive<f32>,
    /// The most units that the slots see in training.
    pub pooled_units: usize,
    /// The share of draws that come from the simulator.
    pub simulated: f64,
    /// The share of draws whose labels are rotated and reflected.
    pub turned: f64,
    /// Also play the recordings faster, slower, and without their gaps.
    pub vary: bool,
    /// The share of draws whose calibration labels get a wrong gain and offset, as EMG does before it settles.
    pub mislevelled: f64,
    /// Each output of a session is scaled by up to the exponential of this, as EMG is from day to day.
    pub rescaled: f32,
}

impl Recipe {
    pub fn paper() -> Self {
        Self {
            schedule: Schedule {
                steps: 76_000,
                learning_rate: 3e-4,
                weight_decay: 0.01,
                muon: false,
                average: Some(0.9995),
            },
            shards: 2,
            draws: 2,
            windows: 8,
            window_bins: 50,
            unit_share: 0.9..=0.9,
            pooled_units: usize::MAX,
            simulated: 0.0,
            turned: 0.0,
            vary: false,
            mislevelled: 0.0,
            rescaled: 0.0,
        }
    }

    /// The `small` preset from random weights.
    pub fn small() -> Self {
        Self {
            schedule: Schedule::brisk(1500, 3e-3),
            shards: 2,
            draws: 3,
            windows: 4,
            window_bins: 40,
            unit_share: 0.5..=1.0,
            pooled_units: 24,
            simulated: 0.33,
            turned: 0.3,
            vary: true,
            mislevelled: 0.0,
            rescaled: 0.0,
        }
    }

    /// The `small` preset from a trained model.
    pub fn fine_tune() -> Self {
        Self { schedule: Schedule::brisk(1500, 1e-3), simulated: 0.17, ..Self::small() }
    }

    /// The `small` preset for any animal and bin width: the bundled model.
    pub fn general() -> Self {
        Self { schedule: Schedule::brisk(90_000, 2e-3), simulated: 0.83, turned: 1.0, ..Self::small() }
    }

    /// Only velocity in the plane can be simulated alongside, or turned.
    pub fn for_other_behavior(self) -> Self {
        let (mislevelled, rescaled) = if self.vary { (0.5, 0.3) } else { (0.0, 0.0) };
        Self { simulated: 0.0, turned: 0.0, mislevelled, rescaled, ..self }
    }
}
