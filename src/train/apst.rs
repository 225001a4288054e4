//! Training APST on recordings and simulated sessions.

use std::borrow::Cow;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{Draw, Recipe, Run, Stepper, TrainError, check_alike, loss, sessions, training_part};
use crate::{
    calibration::{
        associations::{associations, fit_basis},
        excerpt::Excerpt,
        screen::Survey,
        usable_trials,
    },
    model::{Apst, Config, Description, PLANAR, Standard, TUNING_COLUMNS, Tuning},
    recording::Recording,
};

/// Draws from one pool of sessions before the next is made.
const DRAWS_PER_POOL: usize = 12 * sessions::POOL;
/// The bin widths that a general model serves.
const GENERAL_BIN_US: [u32; 2] = [10_000, 50_000];

pub enum Start<'a> {
    Random(Config),
    From(&'a Apst),
}

pub struct Job<'a> {
    pub start: Start<'a>,
    pub recipe: Recipe,
    /// Serve bins of 10 to 50 ms, not only the recordings' own.
    pub general: bool,
}

/// The profile that suits some recordings' behaviour. EMG dips a little below zero, and is not signed for that.
pub fn tuning_for(recordings: &[Recording]) -> Tuning {
    let squares =
        |values: &mut dyn Iterator<Item = &f32>| values.map(|&value| f64::from(value).powi(2)).sum::<f64>();
    let labels =
        recordings.iter().flat_map(|recording| &recording.behavior).filter(|value| value.is_finite());
    let signed =
        squares(&mut labels.clone().filter(|&&value| value < 0.0)) > 0.02 * squares(&mut labels.clone());
    match recordings.first().map_or(0, |first| first.outputs) {
        PLANAR if signed => Tuning::Directional,
        outputs => Tuning::Svd { outputs, signed },
    }
}

pub fn train(recordings: &[Recording], job: &Job, run: &mut Run) -> Result<Apst, TrainError> {
    let config = match &job.start {
        Start::From(model) => model.config(),
        Start::Random(config) => config,
    };
    let (first, outputs) = (check_alike(recordings)?, config.profile.outputs());
    if let Some(other) = recordings.iter().find(|recording| recording.outputs != outputs || outputs == 0) {
        return Err(TrainError::Outputs {
            name: other.name.clone(),
            found: other.outputs,
            outputs: outputs.max(1),
        });
    }
    let sources = recordings.iter().map(training_part).collect::<Result<Vec<_>, _>>()?;
    let recipe = &if config.profile.tuning == Tuning::Directional {
        job.recipe.clone()
    } else {
        job.recipe.clone().for_other_behavior()
    };
    let (rng, bin_us) =
        (&mut StdRng::seed_from_u64(run.seed), if job.general { GENERAL_BIN_US } else { [first.bin_us; 2] });
    let Apst { mut description, network } = match job.start {
        Start::From(model) => model.clone(),
        Start::Random(_) => Apst::untrained(describe(config, &sources, recipe, bin_us, rng)?, run.seed),
    };
    description.training.bin_us = bin_us;
    description.training.extend(recipe.schedule.steps, sources.iter().map(|source| source.name.as_str()));

    let mut stepper =
        Stepper::new(&network, &recipe.schedule, |_| true, &run.device).resume(run.checkpoint)?;
    let (mut pool_seeds, mut pool) = (Vec::new(), None);
    for step in 0..recipe.schedule.steps {
        if step % DRAWS_PER_POOL.div_ceil(recipe.shards * recipe.draws) == 0 {
            (pool_seeds, pool) = (sessions::seeds(rng), None);
        }
        let seeds: Vec<u64> = (0..recipe.shards).map(|_| rng.random()).collect();
        // After an interruption the seeds are drawn again, so that the result is the same.
        if step >= stepper.done() {
            let pool =
                &*pool.get_or_insert_with(|| sessions::pool(&sources, recipe, bin_us, pool_seeds.clone()));
            let shard = |at: usize| {
                draws(pool, &description, recipe, recipe.draws, &mut StdRng::seed_from_u64(seeds[at]))
            };
            let loss =
                stepper.step(recipe.shards, |at, network| Ok(loss(network, &description, &shard(at)?)))?;
            run.stepped(&stepper, loss)?;
        }
    }
    Ok(Apst { description, network: stepper.finish() })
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
fn describe(
    config: &Config,
    sources: &[Recording],
    recipe: &Recipe,
    bin_us: [u32; 2],
    rng: &mut StdRng,
) -> Result<Description, TrainError> {
    let (mut description, tuning) = (Description::new(config.clone(), bin_us), config.profile.tuning);
    let labels = sources.iter().flat_map(|source| {
        usable_trials(source)
            .into_iter()
            .flat_map(|trial| trial.bins())
            .filter_map(|bin| source.label_at(bin))
            .flatten()
    });
    description.behavior = Standard::of(&labels.copied().collect::<Vec<f32>>(), config.profile.outputs());
    if tuning != Tuning::Directional {
        let of_session = |source: &Recording| {
            let trials = usable_trials(source);
            let screen = Some(Survey::new(source, &trials, &[], false).screen)
                .filter(|screen| !screen.kept.is_empty())?;
            let excerpt = Excerpt::new(source, &trials, &screen, 0.0, None);
            let (means, _) = excerpt.moments(&excerpt.rows_by_fold(&excerpt.trials).0);
            Some(associations(&excerpt, &excerpt.trials, &means, &description))
        };
        let sessions: Vec<_> = sources.iter().filter_map(of_session).collect();
        description.svd_basis = fit_basis(&sessions).ok_or(TrainError::NothingToDraw)?;
    }
    let mut rows = Vec::new();
    for _ in 0..4 {
        let pool = sessions::pool(sources, recipe, bin_us, sessions::seeds(rng));
        rows.extend(
            draws(&pool, &description, recipe, sessions::POOL, rng)?
                .into_iter()
                .flat_map(|draw| draw.conditioning.profiles),
        );
    }
    description.profiles = Standard::of(&rows, config.profile.columns());
    if let Tuning::Svd { signed: false, .. } = tuning {
        // The four columns of an EMG profile share one scale.
        let spreads = &mut description.profiles.spreads[..TUNING_COLUMNS.min(tuning.svd_states())];
        let shared =
            (spreads.iter().map(|spread| spread * spread).sum::<f32>() / spreads.len() as f32).sqrt();
        spreads.fill(shared);
    }
    Ok(description)
}
