//! Training both networks, and adapting the classifier to a new session.

pub mod alignment;
pub mod apst;
mod checkpoint;
pub mod classifier;
mod draw;
mod examples;
mod loss;
mod recipe;
mod sessions;
mod stepper;

use burn::{module::Module, tensor::Device};
pub use checkpoint::Checkpoint;
pub use draw::Draw;
pub use loss::loss;
pub use recipe::{Recipe, Schedule};
pub use stepper::Stepper;

use crate::{
    calibration::{Refusal, usable_trials},
    recording::Recording,
};

const FEWEST_TRIALS: usize = 12;
/// The share of each recording's trials that is kept back for validation.
const KEPT_BACK: f32 = 0.1;

#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    #[error("{name} has {found} columns of behaviour, and the model needs {outputs}")]
    Outputs { name: String, found: usize, outputs: usize },
    #[error("{name} has {usable} usable trials, and training needs {least}")]
    TooFewTrials { name: String, usable: usize, least: usize },
    #[error("{name} has bins of {bin_us} µs, and {first} has bins of {first_bin_us} µs")]
    MixedBins { name: String, bin_us: u32, first: String, first_bin_us: u32 },
    #[error("{name}: {refusal}")]
    Channels { name: String, refusal: Refusal },
    #[error("no trial has a direction, or a movement in the plane to take one from")]
    NoDirections,
    #[error("no calibration could be drawn from the recordings; do their units fire during the trials?")]
    NothingToDraw,
    #[error("the loss is no longer finite at step {0}; check the behaviour for absurd values")]
    Diverged(usize),
    #[error("cannot use the checkpoint {0}")]
    Checkpoint(String),
}

/// How a training is run, as against what it learns.
pub struct Run<'a> {
    pub seed: u64,
    pub device: Device,
    pub checkpoint: Option<&'a Checkpoint>,
    /// Told the steps done and the last loss.
    pub progress: Box<dyn FnMut(usize, f32) + 'a>,
}

impl Run<'_> {
    /// On the CPU, in silence.
    pub fn seeded(seed: u64) -> Self {
        Self { seed, device: Device::flex(), checkpoint: None, progress: Box::new(|_, _| {}) }
    }

    fn stepped<M: Module + Sync>(&mut self, stepper: &Stepper<M>, loss: f32) -> Result<(), TrainError> {
        (self.progress)(stepper.done(), loss);
        stepper.save_if_due(self.checkpoint)
    }
}

/// How many of a recording's usable trials training sees. The later ones are for validation.
pub fn trained_trials(recording: &Recording) -> usize {
    let usable = usable_trials(recording).len();
    usable - (usable as f32 * KEPT_BACK).ceil() as usize
}

/// A recording up to its first trial that is kept back.
pub fn training_part(recording: &Recording) -> Result<Recording, TrainError> {
    let usable = usable_trials(recording);
    if usable.len() < FEWEST_TRIALS {
        return Err(TrainError::TooFewTrials {
            name: recording.name.clone(),
            usable: usable.len(),
            least: FEWEST_TRIALS,
        });
    }
    Ok(recording.before(usable[trained_trials(recording)].first))
}

/// The first recording, if all have its bin width.
fn check_alike(recordings: &[Recording]) -> Result<&Recording, TrainError> {
    let first = recordings.first().ok_or(TrainError::NothingToDraw)?;
    match recordings.iter().find(|recording| recording.bin_us != first.bin_us) {
        None => Ok(first),
        Some(other) => Err(TrainError::MixedBins {
            name: other.name.clone(),
            bin_us: other.bin_us,
            first: first.name.clone(),
            first_bin_us: first.bin_us,
        }),
    }
}
