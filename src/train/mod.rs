//! Training APST on recordings and simulated sessions.

mod draw;
mod loss;
mod recipe;
mod sessions;
mod stepper;

use std::borrow::Cow;

use burn::tensor::Device;
pub use draw::Draw;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
pub use recipe::Recipe;
pub use stepper::Stepper;

use crate::{
    calibration::usable_trials,
    model::{Config, Description, Model, Network, OUTPUTS, Standard},
    recording::Recording,
};

const FEWEST_TRIALS: usize = 12;
/// The share of each recording's trials that is kept back for validation.
const KEPT_BACK: f32 = 0.1;
/// Draws from one pool of sessions before the next is made.
const DRAWS_PER_POOL: usize = 12 * sessions::POOL;
/// The bin widths that a general model serves.
const GENERAL_BIN_US: [u32; 2] = [10_000, 50_000];

#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    #[error("{name} has {outputs} columns of behaviour, and the network learns velocity in the plane (2)")]
    Outputs { name: String, outputs: usize },
    #[error("{name} has {usable} rewarded trials with behaviour, and training needs {FEWEST_TRIALS}")]
    TooFewTrials { name: String, usable: usize },
    #[error("{name} has bins of {bin_us} µs, and {first} has bins of {first_bin_us} µs")]
    MixedBins { name: String, bin_us: u32, first: String, first_bin_us: u32 },
    #[error("no calibration could be drawn from the recordings; do their units fire during the trials?")]
    NothingToDraw,
    #[error("the loss is no longer finite at step {0}; check the behaviour for absurd values")]
    Diverged(usize),
}

pub enum Start<'a> {
    Random(Config),
    From(&'a Model),
}

pub struct Job<'a> {
    pub start: Start<'a>,
    pub recipe: Recipe,
    /// Serve bins of 10 to 50 ms, not only the recordings' own.
    pub general: bool,
    pub seed: u64,
}

/// How many of a recording's usable trials training sees. The later ones are for validation.
pub fn trained_trials(recording: &Recording) -> usize {
    let usable = usable_trials(recording).len();
    usable - (usable as f32 * KEPT_BACK).ceil() as usize
}

/// `progress` is told each step's loss.
pub fn train(
    recordings: &[Recording],
    job: &Job,
    mut progress: impl FnMut(f32),
) -> Result<Model, TrainError> {
    let first = recordings.first().ok_or(TrainError::NothingToDraw)?;
    let sources =
        recordings.iter().map(|recording| training_part(recording, first)).collect::<Result<Vec<_>, _>>()?;
    let (recipe, rng) = (&job.recipe, &mut StdRng::seed_from_u64(job.seed));
    let bin_us = if job.general { GENERAL_BIN_US } else { [first.bin_us; 2] };
    let (mut description, network) = match &job.start {
        Start::From(model) => {
            (Description { bin_us, ..model.description().clone() }, model.network().clone())
        }
        Start::Random(config) => (
            describe(config, &sources, recipe, bin_us, rng)?,
            Network::new(config, job.seed, &Device::flex()),
        ),
    };
    description.steps += recipe.steps;
    description.sources.extend(sources.iter().map(|source| source.name.clone()));
    description.sources.sort();
    description.sources.dedup();

    let mut stepper = Stepper::new(&network, recipe);
    let mut pool = Vec::new();
    for step in 0..recipe.steps {
        if step % DRAWS_PER_POOL.div_ceil(recipe.shards * recipe.draws) == 0 {
            pool = sessions::pool(&sources, recipe, bin_us, rng);
        }
        let seeds: Vec<u64> = (0..recipe.shards).map(|_| rng.random()).collect();
        let shard = |at: usize| {
            draws(&pool, &description, recipe, recipe.draws, &mut StdRng::seed_from_u64(seeds[at]))
        };
        let loss = stepper.step(&description, recipe.learning_rate_at(step), recipe.shards, shard)?;
        if !loss.is_finite() {
            return Err(TrainError::Diverged(step));
        }
        progress(loss);
    }
    Ok(Model::new(description, &stepper.finish()))
}

/// A recording up to its first trial that is kept back.
fn training_part(recording: &Recording, first: &Recording) -> Result<Recording, TrainError> {
    let (name, usable) = (recording.name.clone(), usable_trials(recording));
    if recording.outputs != OUTPUTS {
        return Err(TrainError::Outputs { name, outputs: recording.outputs });
    }
    if recording.bin_us != first.bin_us {
        return Err(TrainError::MixedBins {
            name,
            bin_us: recording.bin_us,
            first: first.name.clone(),
            first_bin_us: first.bin_us,
        });
    }
    if usable.len() < FEWEST_TRIALS {
        return Err(TrainError::TooFewTrials { name, usable: usable.len() });
    }
    let (mut part, end) = (recording.clone(), usable[trained_trials(recording)].first);
    part.counts.truncate(end * part.units);
    part.behavior.truncate(end * part.outputs);
    part.run_starts.retain(|&start| start < end);
    part.trials.retain(|trial| trial.end <= end);
    Ok(part)
}

fn draws(
    pool: &[Cow<Recording>],
    description: &Description,
    recipe: &Recipe,
    count: usize,
    rng: &mut StdRng,
) -> Result<Vec<Draw>, TrainError> {
    let tries = (0..100 * count).filter_map(|_| Draw::new(pool.choose(rng)?, description, recipe, rng));
    Some(tries.take(count).collect::<Vec<_>>())
        .filter(|draws| draws.len() == count)
        .ok_or(TrainError::NothingToDraw)
}

/// A new model's description, with the statistics of the sessions that it will learn from.
pub fn describe(
    config: &Config,
    sources: &[Recording],
    recipe: &Recipe,
    bin_us: [u32; 2],
    rng: &mut StdRng,
) -> Result<Description, TrainError> {
    let labels = sources.iter().flat_map(|source| {
        usable_trials(source)
            .into_iter()
            .flat_map(|trial| trial.bins())
            .filter_map(|bin| source.label_at(bin))
            .flatten()
    });
    let behavior = Standard::of(&labels.copied().collect::<Vec<f32>>(), OUTPUTS);
    let profiles = Standard::of(&[], config.profile.columns());
    let mut description =
        Description { config: config.clone(), bin_us, profiles, behavior, sources: Vec::new(), steps: 0 };
    let mut rows = Vec::new();
    for _ in 0..4 {
        let sample =
            draws(&sessions::pool(sources, recipe, bin_us, rng), &description, recipe, sessions::POOL, rng)?;
        rows.extend(sample.into_iter().flat_map(|draw| draw.conditioning.profiles));
    }
    description.profiles = Standard::of(&rows, config.profile.columns());
    Ok(description)
}
